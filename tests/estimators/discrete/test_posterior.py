import math

import numpy as np
import pytest
from pytest import approx

import stream
from stream import Message
from tests.estimators.discrete.oracles import probabilities, seconds
from tests.support import START, replay

COLOUR = {"lake": {"black": 0.6, "blue": 0.4}, "bog": {"black": 0.3, "blue": 0.7}}
MOTION = {"categorical": {"in": {"on": 0.8, "off": 0.2}, "out": {"on": 0.4, "off": 0.6}}}


def posterior(states, inputs, evidence, **keys):
    common = {"kind": "posterior", "topic": "in/{entity}", "publish": "every"}
    return {"estimators": {"e": common | {"states": states, "inputs": inputs, "evidence": evidence} | keys}}


def berries(**keys):
    return posterior({"lake": 0.45, "bog": 0.55}, {"colour": {"categorical": COLOUR}}, "each", **keys)


def room(motion=None, **keys):
    return posterior({"in": 0.2, "out": 0.8}, {"motion": MOTION | (motion or {})}, "latest", **keys)


def dial(**keys):
    """The value p sets the probability of `on` to p percent."""
    table = {state: {p: (p if state == "on" else 100 - p) / 100 for p in range(101)} for state in ("on", "off")}
    return posterior(["off", "on"], {"p": {"categorical": table, "ignore": ["*"]}}, "latest", **keys)


def estimates(config, values):
    return replay(config, [("in/a", value) for value in values]).on("e/a")


def test_the_berries_of_liukkonen():
    rows = estimates(berries(decide_at=0.9), ["blue" if c == "S" else "black" for c in "SSMMMMMMMSSSSSMMSSMM"])
    lake = [rows[n - 1]["probabilities"]["lake"] for n in (1, 2, 3, 8, 14, 20)]
    assert lake == approx([0.3185841, 0.2108346, 0.3482467, 0.9447463, 0.6756932, 0.9158619], abs=1e-7)
    assert [row["decision"] for row in rows] == [None] * 7 + ["lake"] * 13


def test_the_sequential_test_has_its_known_errors_and_lengths():
    model, rng = stream.Posterior(list(COLOUR), categorical=COLOUR, decide_at=0.99), np.random.default_rng(0)
    for truth, error, length in (("lake", 0.007842, 25.2457), ("bog", 0.007353, 26.0130)):
        colours, trials = iter(np.where(rng.random(150_000) < COLOUR[truth]["black"], "black", "blue").tolist()), []
        for _ in range(4000):
            model.reset()
            while model.decision is None:
                model.update(next(colours))
            trials.append((model.decision != truth, model.readings))
        assert np.mean(trials, axis=0).tolist() == [approx(error, abs=0.004), approx(length, abs=0.8)]


def test_it_recovers_from_near_certainty():
    last = estimates(berries(publish="changes"), [["black"] * 5000, ["blue"] * 6200])[-1]
    odds = math.log(0.45 / 0.55) + 5000 * math.log(2) + 6200 * math.log(4 / 7)
    assert last["probabilities"]["lake"] == approx(1 / (1 + math.exp(-odds)), rel=1e-7)


def test_each_and_latest_mix_and_their_evidence_adds_up():
    knock = {"evidence": "each", "categorical": {"in": {1: 0.5, 0: 0.5}, "out": {1: 0.25, 0: 0.75}}}
    config = posterior({"in": 0.2, "out": 0.8}, {"motion": MOTION, "knock": knock}, "latest")
    last = estimates(config, [{"motion": "off", "knock": 1}, {"motion": "on"}, {"knock": 1, "motion": "on"}] * 2)[-1]
    assert last["probability"] == approx(8 / 9)
    assert last["evidence"] == approx({"motion": math.log(2), "knock": math.log(16)}, abs=1e-4)


def test_a_held_value_goes_quiet_on_time():
    result = replay(room({"hold": "10s"}), [("in/a", "on", 0), ("in/a", "on", 5), ("in/b", "on", 99)])
    shown = [(seconds(row["time"]), row["probabilities"]["in"], row.get("quiet")) for row in result.on("e/a")]
    assert shown == [(0, approx(1 / 3), None), (5, approx(1 / 3), None), (15, approx(0.2), ["motion"])]


def test_silence_is_evidence_and_missing_is_not():
    config = room({"hold": "10s", "silence": {"in": 0.1, "out": 0.9}})
    feed = [("in/a", "on", 0), ("in/a", "unavailable", 20), ("in/b", "on", 99)]
    _, quiet, missing = replay(config, feed).on("e/a")
    assert quiet["probabilities"]["in"] == approx(0.02 / 0.74) and quiet["evidence"]["motion"] == approx(2.1972)
    assert missing["probabilities"]["in"] == approx(0.2) and missing["missing"] == ["motion"]


def test_offline_ends_a_held_value():
    feed = [("in/a", "on"), ("up/a", "offline"), ("up/a", "online"), ("up/a", "online"), ("in/a", "on")]
    rows = replay(room(availability="up/{entity}"), feed).on("e/a")
    assert [(row["probabilities"]["in"], row.get("offline"), row["readings"]) for row in rows] == [
        (approx(1 / 3), None, 1),
        (approx(0.2), ["motion"], 1),
        (approx(0.2), None, 1),
        (approx(1 / 3), None, 2),
    ]


def test_an_early_offline_is_remembered_and_publishes_nothing():
    config, offline = room(availability="up/{entity}"), Message("up/a", b"offline", START, True)
    alone = replay(config, [offline, ("up/b", "online")])
    assert not alone.publications and not alone.engine.estimators["e"].entities
    for batch in (1, 9):
        stale, fresh = replay(config, [offline, Message("in/a", b"on", START, True), ("in/a", "on")], batch).on("e/a")
        assert (stale["offline"], stale["probabilities"]["in"]) == (["motion"], approx(0.2))
        assert "offline" not in fresh and fresh["probabilities"]["in"] == approx(1 / 3)


@pytest.mark.parametrize("ahead", [0, 8, 100])
def test_an_old_value_does_not_replace_a_newer_one(ahead):
    feed = [("in/a", {"motion": value, "t": START + ahead + time}, 9) for value, time in (("on", 5), ("off", 2))]
    result = replay(room(time="t"), feed)
    assert result.last("e/a")["probabilities"]["in"] == approx(1 / 3)
    assert not result.counts["e", "late"] and result.last("e/a")["readings"] == 2


@pytest.mark.parametrize("later, expected", [(1, 1 / 13), (195, 1 / 13), (-30, 1 / 3)])
def test_a_clock_that_was_ahead_blocks_only_what_is_older_than_its_message(later, expected):
    feed = [
        ("in/a", {"motion": "on", "t": START + 200}, 0),
        ("in/a", {"motion": "off", "t": START + later}, abs(later)),
    ]
    assert replay(room(time="t"), feed).last("e/a")["probabilities"]["in"] == approx(expected)


def test_a_value_whose_hold_is_over_when_it_arrives_is_late():
    result = replay(room(time="t", hold="5min"), [("in/a", {"motion": "on", "t": START - 3600}, 0)])
    assert result.counts["e", "late"] == 1 and "motion" in result.last("e/a")["quiet"]


def test_what_is_impossible_by_now_is_rejected():
    sure = {"v": {"categorical": {"a": {"x": 0.5, "z": 0.5}, "b": {"y": 0.5, "z": 0.5}}}}
    result = replay(posterior(["a", "b"], sure, "each"), [("in/a", value) for value in "xyz"])
    assert [(row["readings"], row["probability"]) for row in result.on("e/a")] == [(1, 1), (2, 1)]
    assert [(each.code, each.reason.split(" is")[0]) for each in result.rejections] == [("impossible", "v = y")]
    assert [row["state"] for row in estimates(posterior(["a", "b"], sure, "latest"), "xy")] == ["a", "b"]
    assert not replay(posterior({"a": 1, "b": 0}, sure, "each"), [("in/a", "y")]).engine.estimators["e"].entities


@pytest.mark.parametrize(
    "keys, values, wanted",
    [
        ({}, [40, 60, 50, 49], "-++-"),
        ({"threshold": {"on": 0.3}}, [29, 30, 29, 80], "-+-+"),
        ({"threshold": {"on": 0.8}, "hysteresis": 0.2}, [79, 80, 60, 59, 79], "-++--"),
        ({"threshold": 0.9}, [60, 11, 10, 89, 90], "++--+"),
        ({"hysteresis": 0.2}, [45, 59, 61, 41, 39], "--++-"),
    ],
)
def test_thresholds_change_only_the_state(keys, values, wanted):
    rows = estimates(dial(**keys), values)
    assert "".join("+" if row["state"] == "on" else "-" for row in rows) == wanted
    assert [row["probabilities"]["on"] for row in rows] == approx([value / 100 for value in values])
    assert all(row["probability"] == row["probabilities"][row["state"]] for row in rows)


def test_the_first_reading_too_must_reach_the_threshold():
    assert estimates(berries(), ["black"])[0]["state"] == "lake"
    assert [row["state"] for row in estimates(berries(threshold=0.8), ["black"] * 3)] == ["bog", "bog", "lake"]


def test_since_is_when_the_state_began():
    assert [seconds(row["since"]) for row in estimates(dial(), [10, 20, 70, 90, 30])] == [0, 0, 2, 2, 4]


def test_confidence_tempers_even_what_has_underflowed():
    last = estimates(berries(confidence=0.001), [["black"] * 2000])[-1]
    odds = math.exp(0.001 * (math.log(0.45 / 0.55) + 2000 * math.log(2)))
    assert probabilities(last) == approx([odds / (1 + odds), 1 / (1 + odds)])


def test_changes_are_merged_but_a_new_state_is_not():
    feed = [("in/a", p, time) for p, time in ((10, 0), (11, 0.1), (12, 0.2), (13, 1.5), (80, 1.6), (81, 1.7))]
    result = replay(dial(publish="changes"), [*feed, ("in/b", 1, 9)])
    sent = [(each.time - START) for each in result.publications if each.entity == "a"]
    assert sent == approx([0, 1, 1.6, 2.6]) and [row["readings"] for row in result.on("e/a")] == [1, 3, 5, 6]


def test_a_reset_begins_a_later_epoch():
    feed = [("in/a", ["black"] * 9, 0), ("beliefs/_command/e/a/reset", "", 0), ("beliefs/_command/e/nobody/reset", "")]
    result = replay(berries(decide_at=0.9), feed)
    *_, before, after = result.on("e/a")
    assert (before["decision"], after["decision"], after["readings"]) == ("lake", None, 0)
    assert after["epoch"] > before["epoch"] and probabilities(after) == approx([0.45, 0.55])
    assert "no entity 'nobody'" in result.rejections[0].reason


def test_any_text_can_name_a_state():
    names = ['a "b"', "c\\d", "é\n"]
    last = estimates(posterior(names, {"v": {"categorical": {name: {"*": 1} for name in names}}}, "each"), ["x"])[-1]
    assert list(last["probabilities"]) == names
