"""Saved state, taken back under another config."""

import copy

import numpy as np
import pytest
from pytest import approx

from stream import Engine, parse_config
from tests.estimators.discrete.oracles import gaussian_logs, hmm, path_of, probabilities, random_chain
from tests.estimators.discrete.test_posterior import MOTION, berries, room
from tests.examples import OVEN, PRESS, config_of
from tests.support import START, Result, as_messages, replay

BEACON = {"beacon": {"hold": 5, "silence": dict.fromkeys(OVEN["states"], 0.5)}}


def across(old, before, new, after, downtime=0):
    first = replay(old, before, finish=False)
    engine = Engine(parse_config(new))
    assert engine.restore(first.engine.take_changes(), first.engine.clock) == []
    for entity in first.engine.estimators["e"].entities:
        kept, was = engine.estimate("e", entity), first.engine.estimate("e", entity)
        assert all(kept[key] == was[key] for key in ("probabilities", "state", "readings", "revision", "epoch"))
    result = Result(engine, first.publications).add(engine.resume(engine.clock + downtime))
    result.add(engine.process([], tick=engine.clock))
    return result.add(engine.process(as_messages(after))).add(engine.finish())


def oven_feed():
    rng = np.random.default_rng(0)
    loads = rng.normal(np.tile(np.repeat([0, 3, 6], [30, 12, 20]), 3), 1).tolist()
    return [("oven/a", {"load": load, "at": START + time - 1}, time) for time, load in enumerate(loads)]


@pytest.mark.parametrize("keys", [{}, {"time": "at", "lateness": "3s"}])
def test_reordered_states_change_nothing(keys):
    feed, old = oven_feed(), OVEN | keys | {"publish": "every"}
    changed = across(config_of(old), feed[:97], config_of(old | {"states": ["run", "idle", "warm"]}), feed[97:])
    unchanged = replay(config_of(old), feed)
    assert changed.on("e/a/segments") == unchanged.on("e/a/segments")
    for one, other in zip(changed.on("e/a"), unchanged.on("e/a"), strict=True):
        assert one["probabilities"] == approx(other["probabilities"]) and one["evidence"] == other["evidence"]


@pytest.mark.parametrize("cut", [20, 35, 97, 103])
@pytest.mark.parametrize(
    "old, new",
    [
        ({}, {"window": 3}),
        ({}, {"dwell": OVEN["dwell"] | {"warm": "12s"}}),
        ({}, {"dwell": OVEN["dwell"] | {"warm": {"mean": "13s", "sd": "5s"}, "run": {"mean": "20s", "sd": "9s"}}}),
        ({}, {"step": "1s"}),
        ({}, {"step": "3s", "time": "at"}),
        ({"time": "at", "lateness": "7s"}, {}),
        ({"time": "at", "lateness": "7s"}, {"time": "at", "lateness": "1s", "inputs": BEACON | OVEN["inputs"]}),
        ({}, {"step": None, "dwell": None, "next": None, "transitions": PRESS["transitions"]}),
    ],
)
def test_the_timeline_goes_on_through_other_changes(old, new, cut):
    feed = oven_feed()
    result = across(config_of(OVEN | old), feed[:cut], config_of(OVEN | new), feed[cut:])
    segments = result.on("e/a/segments")
    assert [each["state"] for each in segments] == ["idle", "warm", "run"] * 3
    assert [each["first"] for each in segments[1:]] == [each["last"] + 1 for each in segments[:-1]]
    assert result.last("e/a")["readings"] == len(feed)


def test_new_numbers_apply_only_to_new_readings():
    rng = np.random.default_rng(0)
    (prior, old), (_, new) = random_chain(rng, 3, 0.5), random_chain(rng, 3, 0.5)
    before = [("in/a", value) for value in rng.uniform(0, 4, 30).tolist()]
    result = across(hmm(prior, old, 1), before, hmm(prior, new, 3), [("in/a", 1.0, 40)])
    wanted = probabilities(replay(hmm(prior, old, 1), before).last("e/a")) @ new * np.exp(gaussian_logs([1], 3, 3)[0])
    assert probabilities(result.last("e/a")) == approx(wanted / wanted.sum())
    assert len(path_of(result.on("e/a/segments"))) == 31


def test_a_sleeping_entity_spends_its_past_under_the_old_numbers():
    old, new = (hmm([0.5, 0.5], [[0.9, 0.1], [leave, 1 - leave]], step="10s") for leave in (0.01, 0.9))
    result = across(old, [("in/a", 3, 0), ("in/b", 3, 50_000)], new, [("in/b", 3, 50_100)], downtime=1)
    first = result.on("e/a/segments")[0]
    assert first["state"] == "1" and 4990 < first["last"] <= 5001


def test_a_corrected_likelihood_applies_to_a_held_value_and_a_removed_input_goes():
    old = room()
    old["estimators"]["e"]["inputs"]["gone"] = MOTION
    new = room({"categorical": {"in": {"on": 0.5, "off": 0.5}, "out": {"on": 0.1, "off": 0.9}}})
    new["estimators"]["e"]["inputs"] = {"added": MOTION} | new["estimators"]["e"]["inputs"]
    after = [("in/a", {"added": None}, 5), ("in/a", {"motion": "on"}, 6)]
    rows = across(old, [("in/a", {"motion": "on", "gone": "on"})], new, after).on("e/a")
    assert [row["probabilities"]["in"] for row in rows] == approx([1 / 2, 5 / 9, 5 / 9, 5 / 9])


def test_a_new_hold_ends_a_value_that_was_held_for_ever():
    result = across(room(), [("in/a", "on", 0)], room({"hold": "1min"}), [("in/b", "on", 61)])
    assert result.last("e/a")["quiet"] == ["motion"]


def test_a_new_prior_applies_only_where_no_reading_has_entered_the_belief():
    feed, even = [("in/a", None, 1)], {"states": ["in", "out"]}
    new = copy.deepcopy(room())
    new["estimators"]["e"] |= even
    assert probabilities(across(room(), [("in/a", "on")], new, feed).last("e/a")) == approx([0.5, 0.5])
    new = berries()
    new["estimators"]["e"]["states"] = ["lake", "bog"]
    assert across(berries(), [("in/a", "blue")], new, feed).last("e/a")["probabilities"]["lake"] == approx(0.3185841)


def test_a_posterior_that_becomes_all_latest_drops_what_repeats_had_piled_up():
    old = copy.deepcopy(room())
    old["estimators"]["e"]["evidence"] = "each"
    result = across(old, [("in/a", "on")] * 50, room(), [("in/a", "off", 60)])
    assert result.last("e/a")["probabilities"]["in"] == approx(1 / 13)


def test_other_states_do_not_fit():
    first = replay(hmm([0.5, 0.5], np.eye(2)), [("in/a", 1)])
    engine = Engine(parse_config(hmm([0.5, 0.25, 0.25], np.eye(3))))
    (misfit,) = engine.restore(first.engine.take_changes(), START)
    assert misfit.reason == "the states have changed: 2 added" and not engine.estimators["e"].entities


def test_equal_states_are_saved_as_equal_bytes():
    config, feed = config_of(OVEN | {"time": "at"}), oven_feed()
    crowded = [row for topic, *rest in feed for row in (("oven/z", *rest), (topic, *rest))]
    alone, among = (replay(config, each, 9, finish=False).engine.estimators["e"] for each in (feed, crowded))
    assert alone.save(["a"]) == among.save(["z", "a"])[1:]
