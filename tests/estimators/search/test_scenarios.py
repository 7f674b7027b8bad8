import math

import numpy as np
import pytest
from pytest import approx

from benchmarks import search_calibration
from simulators import SCENARIOS
from simulators.raft import LifeRaft, Raft
from simulators.walker import LostWalker, Walker
from stream import Engine, load_config
from stream.cli.playing import as_bytes
from stream.cli.simulate import record_scenario
from tests.support import as_messages


def recorded(name, entities=1, seed=0):
    scenario = SCENARIOS[name](np.random.default_rng(seed), entities)
    steps = list(record_scenario(scenario, scenario.duration))
    return scenario, [(each.topic, as_bytes(each), time - steps[0][0]) for time, sent in steps for each in sent]


@pytest.mark.parametrize(
    ("name", "axes", "near"), [("sonar", "xy", 0.5), ("walker", ("lat", "lon"), 5e-4), ("raft", ("lat", "lon"), 0.02)]
)
def test_searchers_find_their_target_and_the_map_then_shows_it(name, axes, near):
    scenario, feed = recorded(name, seed=5 if name == "raft" else 0)  # A raft that is soon found.
    ((entity, truth),) = scenario.truth().items()
    engine = Engine(load_config(scenario.config_file()))
    engine.estimators[name].publishes = False  # The searchers have already followed every estimate.
    rejections, estimate = engine.process(as_messages(feed)).rejections, engine.estimate(name, entity)
    assert truth["found"] and estimate["found"] and not rejections
    assert math.dist(*([place[axis] for axis in axes] for place in (truth, estimate["peak"]))) <= near


def test_a_seed_fixes_a_search():
    assert recorded("sonar", seed=1)[1] == recorded("sonar", seed=1)[1] != recorded("sonar", seed=2)[1]


def test_live_a_new_wreck_is_hidden_after_a_find():
    scenario, _ = recorded("sonar")
    before = scenario.truth()
    assert [each.topic for _ in range(24) for each in scenario.step(1)] == ["beliefs/_command/sonar/wreck-1/reset"]
    assert scenario.truth() != before and not scenario.truth()["wreck-1"]["found"]


@pytest.mark.parametrize(
    ("scenario", "hunt", "curve"), [(Walker, LostWalker, "exponential"), (Raft, LifeRaft, "inverse_cube")]
)
def test_the_share_found_is_the_published_success(scenario, hunt, curve):
    published, seen = search_calibration.sweep(scenario, hunt, curve, seconds=1200, targets=5000, seed=0)
    assert published > 0.15
    assert seen.mean() == approx(published, abs=3 * math.sqrt(published * (1 - published) / 5000))
