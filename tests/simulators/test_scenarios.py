import json
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest

from benchmarks import appliances, flapping
from simulators import SCENARIOS
from simulators.base import CONFIGS
from simulators.chain import StateScenario
from simulators.feed import Faults, paced, spoilt, steps
from stream import load_config
from stream.cli.playing import as_bytes
from tests.support import START, replay

OVER_STATES = [name for name, kind in SCENARIOS.items() if issubclass(kind, StateScenario)]


def scenario(name, entities=3, seed=0):
    return SCENARIOS[name](np.random.default_rng(seed), entities)


def as_feed(run):
    return [(each.topic, as_bytes(each), elapsed) for elapsed, sent in run for each in sent]


def beliefs_and_truth(name, entities, seconds):
    """Each estimate's state and probability, with the state that was true when it was published."""
    world, truth, feed = scenario(name, entities), [], []
    for elapsed, sent in steps(world, seconds):
        truth.append(world.truth())
        feed += as_feed([(elapsed, sent)])
    config = load_config(world.config_file()).portable()
    config["estimators"][name]["publish"] = "every"
    result = replay(config, feed)
    assert not result.rejections and not result.engine.unheard()
    estimates = [(each, json.loads(each.payload)) for each in result.publications if each.kind == "estimate"]
    at = [truth[int((each.time - START) / world.interval)][each.entity]["state"] for each, _ in estimates]
    right = np.array([estimate["state"] == state for (_, estimate), state in zip(estimates, at, strict=True)])
    return np.array([estimate["probability"] for _, estimate in estimates]), right


def test_simulators_do_not_import_the_product():
    code = "import sys, simulators, simulators.feed; sys.exit('stream' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize("name", OVER_STATES)
def test_a_seed_fixes_the_feed(name):
    first, again, other = (as_feed(steps(scenario(name, seed=seed), 600)) for seed in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize(
    ("name", "entities", "seconds"), [("berries", 600, 40), ("coins", 80, 300), ("machines", 80, 300)]
)
def test_states_reported_at_90_percent_are_right_that_often(name, entities, seconds):
    stated, right = beliefs_and_truth(name, entities, seconds)
    near = np.abs(stated - 0.9) < 0.05
    assert near.sum() > 500
    assert right[near].mean() == pytest.approx(stated[near].mean(), abs=0.03)


@pytest.mark.parametrize(("name", "hours"), [("washer", 4), ("occupancy", 12), ("rooms", 1)])
def test_the_home_examples_are_mostly_right_and_know_it(name, hours):
    stated, right = beliefs_and_truth(name, 3, hours * 3600)
    assert right.mean() > 0.88
    assert stated.mean() == pytest.approx(right.mean(), abs=0.05)


@pytest.mark.parametrize(("name", "hours"), [("washer", 5), ("occupancy", 12), ("rooms", 1)])
def test_at_most_a_fifth_of_the_false_switches_of_the_plain_rule(name, hours):
    (changes, ours, _, missed), (_, plain, _, _), _ = flapping.measure(name, hours, entities=3, seed=5).values()
    assert 5 * ours <= plain
    assert missed <= changes / 5


def test_switches_are_scored_as_documented():
    truth = [(0, "a"), (10, "b"), (20, "a"), (30, "b"), (40, "a")]
    answers = [(0, "a"), (12, "b"), (14, "a"), (15, "b"), (23, "a")]
    assert flapping.score(truth, answers, end=50) == (2, [2, 3, 0], 1)


def test_a_dishwasher_that_is_quiet_while_it_dries_is_still_one_cycle():
    phases = [(1, 30), (90, 6), (1900, 15), (90, 20), (1, 3), (90, 8), (1900, 12), (20, 1), (1, 35), (25, 1), (1, 200)]
    starts = np.cumsum([0, *(60 * minutes for _, minutes in phases)]).tolist()
    feed = [("tele/d/SENSOR", {"ENERGY": {"Power": w}}, t) for (w, _), t in zip([*phases, (1, 0)], starts, strict=True)]
    segments = replay(load_config(CONFIGS / "dishwasher.yaml"), feed).on("dishwasher/d/segments")
    [(start, end)] = appliances.cycles(segments)
    assert (end - start).total_seconds() == pytest.approx(101 * 60, abs=30)


def test_faults_happen_as_often_as_asked_and_spare_commands():
    def run(**faults):
        return as_feed(spoilt(steps(scenario("berries", 20), 200), Faults(**faults), np.random.default_rng(0)))

    clean = run()
    assert clean == as_feed(steps(scenario("berries", 20), 200))
    for fault, change in ("drop", -400), ("duplicate", 400), ("garbage", 400):
        assert len(run(**{fault: 0.1})) - len(clean) == pytest.approx(change, rel=0.2)
    delayed = run(delay=0.1)
    assert delayed != clean and Counter(each[:2] for each in delayed) == Counter(each[:2] for each in clean)
    assert [each[2] for each in delayed] == sorted(each[2] for each in delayed)
    assert {topic.rpartition("/")[2] for topic, _, _ in run(drop=1)} == {"reset"}


def test_duplicates_and_garbage_change_no_belief():
    faults, config = Faults(duplicate=0.2, garbage=0.1), load_config(CONFIGS / "machines.yaml")
    clean = replay(config, as_feed(steps(scenario("machines"), 100)))
    noisy = replay(config, as_feed(spoilt(steps(scenario("machines"), 100), faults, np.random.default_rng(0))))
    assert noisy.rejections
    assert noisy.on("machines/press-2") == clean.on("machines/press-2")


def test_pace():
    assert [time for time, _ in paced(steps(scenario("coins", 2), 3), speed=4)] == [0, 0.25, 0.5]
    assert [time for time, _ in paced(steps(scenario("coins", 2), 2), rate=10)] == [0, 0.1, 0.2, 0.3]
