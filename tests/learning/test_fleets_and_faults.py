from itertools import groupby

import numpy as np
import pytest

import stream
from stream.config.loading import parse_config
from tests.support import replay


def chain(rng, states, steps, leave=0.05):
    return np.cumsum((rng.random(steps) < leave) * rng.integers(1, states, steps)) % states


def published(model, messages, topic="h/a"):
    result = replay({"timezone": "UTC", "estimators": {"h": model | {"publish": "every"}}}, messages)
    assert not result.rejections
    return [next(same) for _, same in groupby(result.on(topic), lambda one: one["readings"])]


def test_a_dark_room_full_of_people_is_not_surely_empty():
    rng = np.random.default_rng(0)
    path = chain(rng, 2, 3000, leave=0.01)
    data = {
        "light": np.abs(400 * path + rng.normal(0, 15, 3000)),
        "sound": rng.normal(40 + 6 * path, 3),
        "motion": np.where(rng.random(3000) < 0.02 + 0.5 * path, "on", "off"),
    }
    model = stream.fit(data, ["empty", "occupied"], labels=np.array(["empty", "occupied"])[path])
    lit, dark, empty = (
        published(model, [("readings/a", {"light": light, "sound": sound, "motion": motion})] * 20)[-1]["probabilities"]
        for light, sound, motion in [(400, 48, "on"), (5, 48, "on"), (5, 40, "off")]
    )
    assert lit["occupied"] > 0.99 and empty["empty"] > 0.99 and dark["empty"] < 0.9


@pytest.mark.parametrize("labelled", [True, False])
@pytest.mark.parametrize("sizes, own", [([1, 3, 9, 27], True), ([1, 1.02, 0.98, 1], False)])
def test_entities_get_their_own_numbers_where_one_model_does_not_suit_them(sizes, own, labelled):
    rng = np.random.default_rng(1)
    path, names = chain(rng, 3, 1600), np.repeat(["m0", "m1", "m2", "m3"], 400)
    current = np.repeat(sizes, 400) * rng.normal(np.array([1, 3, 9])[path], 0.3)
    model = stream.fit(current, 3, labels=path if labelled else None, entities=names, starts=2)
    assert list(model.get("entities", ())) == ["m0", "m1", "m2", "m3"] * own
    messages = [(f"readings/{name}", value) for name, value in zip(names, current.tolist(), strict=True)]
    for name in "m0", "m3":
        estimates = published(model, messages, f"h/{name}")
        assert np.mean([int(one["state"]) for one in estimates] == path[names == name]) > 0.98
        assert np.median([one["surprise"] for one in estimates]) < 0.5


@pytest.mark.parametrize(
    "family", [{}, {"gaussian": {}}, {"lognormal": {}}, {"bins": {"0": {"< 9": 1}, "1": {"[9, 99)": 1}}}]
)
def test_a_fitted_config_takes_every_real_reading_that_it_was_learned_from(family):
    rng = np.random.default_rng(2)
    path = chain(rng, 2, 900)
    power = rng.normal(2 + 60 * path, 0.2 + path).round(1)
    power[[100, 300, 500, 700]] = 9000, 9100, 9000, 0
    labels = np.where(np.arange(900) % 100 == 0, np.nan, path)
    model = stream.fit(power, 2, labels=labels, inputs={"x": family})
    assert len(published(model, [("readings/a", value) for value in power.tolist()])) == 900


def test_the_time_of_day_is_learned_from_a_sensor_that_seldom_speaks():
    rng = np.random.default_rng(3)
    times = 1.8e9 // 86_400 * 86_400 + np.sort(rng.uniform(0, 8 * 86_400, 500))
    hours = times % 86_400 / 3600
    inputs = {"x": {}, "hour": {"clock": "hour"}}
    data = {"x": rng.normal(size=500)}
    model = stream.fit(data, 2, labels=1 * ((hours > 8) & (hours < 18)), times=times, step="15min", inputs=inputs)
    source = parse_config({"estimators": {"h": model}}).estimators["h"].inputs["hour"]
    assert source.likelihood(["0", "1"]).log_likelihoods(np.array([2.0, 13, 23])).argmax(axis=1).tolist() == [0, 1, 0]


def test_smoothing_and_log_odds_are_as_worked_out_by_hand():
    source = {"smooth": "1s", "logistic": {"a": {0: 0}, "b": {0: -2, 10: 3}}}
    model = {"kind": "posterior", "topic": "t", "evidence": "latest", "states": ["a", "b"], "inputs": {"x": source}}
    estimates = published(model, [("t", 0, 0), ("t", 10, 1), ("t", 99, 900)], "h/main")
    odds = [np.log(one["probabilities"]["b"] / one["probabilities"]["a"]) for one in estimates]
    assert odds == pytest.approx([-2, -2 + 5 / (1 + np.exp(-1)), 3])


@pytest.mark.parametrize(
    "own, cause",
    [
        ({"y": {"gaussian": {}}}, "unknown input 'y'"),
        ({"x": {"weight": 2}}, "give one family"),
        ({"x": {"gaussian": {"a": {"mean": 0, "sd": 1}}}}, "nothing is given for the state 'b'"),
        ({"x": {"gaussian": {"a": {"mean": 0, "sd": -1}}}}, "sd"),
    ],
)
def test_an_entitys_numbers_are_checked(own, cause):
    model = {"kind": "hmm", "topic": "t/{entity}", "states": ["a", "b"], "inputs": {"x": {}}}
    with pytest.raises(stream.ConfigError, match=cause):
        parse_config({"estimators": {"h": model | {"entities": {"m": {"inputs": own}}}}})


def test_without_labels_a_cycle_that_pauses_is_one_cycle():
    rng = np.random.default_rng(4)
    day = [(1, 2500), (2000, 60), (80, 60), (1, 60), (80, 40), (1, 90), (2000, 60)]
    levels = np.concatenate([np.full(steps, watts) for watts, steps in day * 6 + day[:1]])
    power, times = (levels * rng.uniform(0.9, 1.1, len(levels))).round(1), 10.0 * np.arange(len(levels))
    model = stream.fit(power, ["off", "running"], times=times, step="10s", starts=2)
    feed = [("readings/a", *reading) for reading in zip(power.tolist(), times.tolist(), strict=True)]
    events = replay({"estimators": {"h": model}}, feed).on("h/a/events")
    assert [one["event"] for one in events] == ["started", "finished"] * 6
