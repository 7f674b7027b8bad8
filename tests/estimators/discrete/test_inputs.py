import math

import numpy as np
import pytest
from pydantic import ValidationError
from scipy import stats

from stream.config.base import Problem
from stream.config.inputs import Input
from stream.errors import ConfigError
from stream.estimators.discrete.inputs import ABSENT, MISSING, OFFLINE, ONLINE, VALUE, Inputs
from stream.estimators.output import Output
from stream.readings.messages import Match, Message, Readings
from tests.support import replay

STATES = ["a", "b"]
GAUSSIAN = {"gaussian": {"a": {"mean": 0, "sd": 1}, "b": {"mean": 1000, "sd": 2}}}
WIDE = {"gaussian": {"a": {"mean": 0, "sd": 1}, "b": {"mean": 3, "sd": 2}}}
SWITCH = {"categorical": {"a": {"on": 0.8, "off": 0.2}, "b": {"ON": 0.4, "Off": 0.6}}}


def build(**inputs):
    parsed = {name: Input.model_validate(keys) for name, keys in inputs.items()}
    for one in parsed.values():
        one.check(STATES)
    return Inputs(parsed, STATES, "e")


def read(inputs, records, times=None, entities=None, matches=None):
    times = np.array(range(len(records)) if times is None else times, dtype=float)
    matches = matches or [Match(tuple(range(len(inputs.names))), {})] * len(records)
    messages = [Message("t", record, time) for record, time in zip(records, times, strict=True)]
    out = Output()
    found = inputs.read(Readings(entities or ["x"] * len(records), records, matches, messages, times, times), out)
    return found, out.rejections


def likelihoods(keys, records):
    found, rejections = read(build(v=keys), records)
    assert not rejections
    return np.exp(found.log_likelihoods[:, 0])


@pytest.mark.parametrize(
    "family, parameters, peer",
    [
        ("gaussian", {"mean": 2, "sd": 3}, stats.norm(2, 3)),
        ("lognormal", {"median": 2, "sigma": 0.7}, stats.lognorm(0.7, scale=2)),
        ("student_t", {"mean": 2, "scale": 3, "df": 1.5}, stats.t(1.5, 2, 3)),
        ("poisson", {"mean": 2.5}, stats.poisson(2.5)),
    ],
)
def test_families_match_scipy(family, parameters, peer):
    values = [1, 2, 7, 19]
    keys = {family: dict.fromkeys(STATES, parameters)}
    assert likelihoods(keys, values)[:, 1] == pytest.approx((peer.pmf if family == "poisson" else peer.pdf)(values))
    for same in keys, {"mixture": {state: [{"weight": 0.5, family: parameters}] * 2 for state in STATES}}:
        assert build(v=same).entropy[0] == pytest.approx([peer.entropy()] * 2, abs=1e-3)


def test_a_mixture_may_join_families():
    tail = {"weight": 0.7, "lognormal": {"median": 2, "sigma": 1}}
    parts = {"a": [tail, {"weight": 0.3, "gaussian": {"mean": 0, "sd": 1}}], "b": [{"gaussian": {"mean": 1, "sd": 2}}]}
    x = [-1, 0, 3]
    expected = np.c_[0.7 * stats.lognorm(1, scale=2).pdf(x) + 0.3 * stats.norm.pdf(x), stats.norm(1, 2).pdf(x)]
    assert likelihoods({"mixture": parts}, x) == pytest.approx(expected)


def test_a_joint_gaussian_weighs_the_fields_that_are_there():
    one = {"mean": [1, 2], "sd": [2, 3], "correlation": [[1, 0.5], [0.5, 1]]}
    keys = {"fields": ["x", {"field": "y", "scale": 2}], "joint_gaussian": dict.fromkeys(STATES, one)}
    found = likelihoods(keys, [{"x": 0, "y": 2}, {"x": None, "y": 2}, {"x": 0}, {"x": None}])[:, 0]
    both = stats.multivariate_normal([1, 2], [[4, 3], [3, 9]]).pdf([0, 4])
    assert found == pytest.approx([both, stats.norm(2, 3).pdf(4), stats.norm(1, 2).pdf(0), 1])


def test_symbols_match_whatever_their_case_or_type():
    rows = {"a": {"true": 0.1, 1: 0.2, "On": 0.3, "*": 0.4}, "b": {"*": 1}}
    inputs = build(v={"categorical": rows})
    for _ in range(2):  # The second time, spellings are remembered.
        found, _ = read(inputs, [True, 1, 1.0, "1.0", "TRUE", "ON", "else", False])
        assert np.exp(found.log_likelihoods[:, 0, 0]) == pytest.approx([0.1, 0.2, 0.2, 0.2, 0.1, 0.3, 0.4, 0.4])
    assert [inputs.shown(0, row) for row in found.values[4:7]] == ["true", "on", "*"]


def test_bin_edges_are_open_or_closed_and_gaps_can_say_nothing():
    rows = {"a": {"(5, 10]": 0.9, "< 0": 0.8, "0": 0.7}, "b": {"(5, 10]": 0.1, "< 0": 0.2, "0": 0.3}}
    found = likelihoods({"bins": rows, "ignore": ["*"]}, [-1e-300, 0, 1e-300, 5, 5.000001, 10, 10.000001])
    assert found[:, 0] == pytest.approx([0.8, 0.7, 1, 1, 0.9, 0.9, 1])


def test_statuses():
    inputs = build(x=WIDE, s=SWITCH)
    both, second = Match((0, 1), {}), Match((1,), {})
    records = [{"x": "1.5"}, {"other": 1}, {"x": None, "s": "on"}, "unavailable", {"x": 1, "s": "off"}, False, True]
    found, rejections = read(inputs, records, matches=[both] * 3 + [second] * 2 + [Match((0,), {}, True)] * 2)
    assert found.rows.tolist() == [0, 2, 3, 4, 5, 6] and not rejections
    assert found.status.tolist() == [
        [VALUE, ABSENT], [MISSING, VALUE], [ABSENT, MISSING], [ABSENT, VALUE], [OFFLINE, ABSENT], [ONLINE, ABSENT]
    ]  # fmt: skip
    assert not found.log_likelihoods[found.status != VALUE].any()


@pytest.mark.parametrize(
    "keys, value, reason",
    [
        (GAUSSIAN, 500, "v: 500 is more than 50 standard deviations from every state"),
        (GAUSSIAN, "warm", "'warm' is not a number"),
        (GAUSSIAN, [1], "is not a number"),
        (GAUSSIAN, "inf", "not a finite number"),
        (GAUSSIAN, 1e200, "outside the range"),
        (GAUSSIAN | {"range": [0, 10], "scale": 10}, 2, "20 is outside the range 0 to 10"),
        (SWITCH, "onn", "did you mean 'on'?"),
        (SWITCH, {"a": 1}, "not a single word"),
        ({"poisson": {"a": {"mean": 1}, "b": {"mean": 2}}}, 1.5, "no state allows v = 1.5"),
        ({"bins": {"a": {"< 1": 1}, "b": {"> 2": 1}}}, 1.5, "in none of the bins"),
        ({"student_t": {s: {"mean": 0, "scale": 1e-200, "df": 1} for s in STATES}}, 1e100, "no state allows"),
    ],
)
def test_a_bad_value_rejects_the_whole_reading(keys, value, reason):
    found, rejections = read(build(w=WIDE, v=keys), [{"w": 1}, {"w": 1, "v": value}])
    assert found.rows.tolist() == [0] and reason in rejections[0].reason


def test_an_unreadable_value_can_count_as_missing():
    found, rejections = read(build(v=WIDE | {"unreadable": "missing"}), ["warm", 1])
    assert found.status[:, 0].tolist() == [MISSING, VALUE] and not rejections


def test_weight_and_silence():
    inputs = build(v=SWITCH | {"weight": 0.5, "hold": "1min", "silence": {"a": 0.1, "b": 0.9}})
    assert build(v=SWITCH).entropy[0] == pytest.approx([stats.entropy([0.8, 0.2]), stats.entropy([0.4, 0.6])])
    assert np.exp(2 * inputs.silence[0]) == pytest.approx([0.1, 0.9])
    assert np.exp(2 * read(inputs, ["on"])[0].log_likelihoods[0, 0]) == pytest.approx([0.8 * 0.9, 0.4 * 0.1])
    assert likelihoods({"hold": 60, "silence": {"a": 0.1, "b": 0.9}}, [-71])[0] == pytest.approx([0.9, 0.1])
    assert likelihoods({"categorical": {"a": {"x": 1}, "b": {"y": 1}}, "weight": 0}, ["x"]).tolist() == [[1, 1]]


def test_a_rate_does_not_depend_on_how_often_the_level_is_reported():
    keys = WIDE | {"rate": {"over": "5min", "per": "1min"}}
    for times in [0, 600], range(0, 601, 10):
        found, _ = read(build(v=keys), [t / 30 for t in times], times)
        assert found.status[0, 0] == MISSING and found.values[-1, 0] == pytest.approx(2 * (1 - math.exp(-2)))


def test_a_rate_ignores_an_error_code_and_recovers_from_a_meter_reset():
    keys = WIDE | {"rate": {"over": "1min"}}
    clean, _ = read(build(v=keys), [1, 2, 3], [0, 60, 120])
    spiked, rejections = read(build(v=keys), [1, 2, 65535, 3], [0, 60, 90, 120])
    assert spiked.values[-1] == clean.values[-1] and "a rate of" in rejections[0].reason
    reset, _ = read(build(v=keys), [1e6, *range(9)], range(0, 600, 60))
    assert reset.values[-1, 0] == pytest.approx(1, abs=0.01)


def test_batch_cuts_and_restarts_change_nothing():
    rng = np.random.default_rng(0)
    joint = {"mean": [0, 0], "sd": [1, 1], "correlation": [[1, 0.3], [0.3, 1]]}
    keys = {
        "x": WIDE | {"rate": {}},
        "s": SWITCH,
        "j": {"fields": ["x", {"field": "y", "rate": {}}], "joint_gaussian": dict.fromkeys(STATES, joint)},
    }
    choices = {"x": [0.5, 1, "2", None, 1e9, "+nan"], "y": [0.1, 3, 1e4], "s": ["on", "OFF", "off", "?", None]}
    records = [{k: v[rng.integers(len(v))] for k, v in choices.items() if rng.random() < 0.7} for _ in range(300)]
    times, entities = np.cumsum(rng.integers(0, 30, 300)), rng.choice(["p", "q"], 300).tolist()
    whole, rejections = read(build(**keys), records, times, entities)
    saved, parts = {}, []
    for record, time, entity in zip(records, times, entities, strict=True):
        inputs = build(**keys)
        inputs.restore(entity, saved.get(entity, b""))
        parts.append(read(inputs, [record], [time], [entity])[0])
        saved[entity] = inputs.save(entity)
    assert len(rejections) > 50 and len(whole.rows) > 50
    for name in "status", "values", "log_likelihoods":
        np.testing.assert_array_equal(np.concatenate([getattr(p, name) for p in parts]), getattr(whole, name))


@pytest.mark.parametrize(
    "keys, cause",
    [
        ({"categorical": {"a": {"x": 0.5, "y": 0.4}, "b": {"x": 1}}}, "'a' sums to 0.9"),
        ({"poisson": {"a": {"mean": 1}, "bb": {"mean": 1}}}, "unknown state 'bb'; did you mean 'b'"),
        ({"poisson": {"a": {"mean": 1}}}, "nothing is given for the state 'b'"),
        ({"gaussian": {"a": {"mean": 1, "sd": 0}}}, "greater than 0"),
        ({"gausian": {}}, "did you mean 'gaussian'"),
        (WIDE | SWITCH, "not both"),
        ({"bins": {"a": {"<= 5": 0.5, ">= 5": 0.5}}}, "overlap"),
        ({"bins": {"a": {"5-10": 1}}}, "is not a bin"),
        (SWITCH | {"scale": 2}, "symbols are not numbers"),
        (SWITCH | {"silence": {"a": 0.1, "b": 0.2}}, "needs `hold`"),
        ({"categorical": {state: {"unknown": 1} for state in STATES}}, "can never be read"),
        ({}, "beliefstream fit"),
    ],
)
def test_mistakes_are_named(keys, cause):
    with pytest.raises((ValidationError, Problem, ConfigError), match=cause):
        build(v=keys)


@pytest.mark.parametrize("batch", [1, 2, None])
@pytest.mark.parametrize("ruled_out_by", ["the belief", "its own rate"])
def test_a_rejected_reading_leaves_the_rates_as_they_were(batch, ruled_out_by):
    signs = {"a": {"< 5": 0.7, ">= 5": 0.3}, "b": {"< 5": 1}}
    door = {"a": {"open": 0.5, "shut": 0.5}, "b": {"shut": 0.5, "gone": 0.5}}
    slope = WIDE if ruled_out_by == "the belief" else {"bins": signs}
    inputs = {"x": slope | {"rate": {}}, "again": WIDE | {"field": "x", "rate": {}}, "door": {"categorical": door}}
    keys = {"kind": "posterior", "topic": "t/{entity}", "evidence": "each", "states": STATES, "inputs": inputs}
    first = "open" if ruled_out_by == "the belief" else "shut"
    sound = [("t/e", {"x": x, "door": "shut" if x else first}, 60 * x) for x in range(4)]
    feeds = sound, [*sound[:2], ("t/e", {"x": 20, "door": "gone"}, 90), *sound[2:]]
    clean, spoiled = (replay({"estimators": {"p": keys}}, feed, batch) for feed in feeds)
    assert [one.code for one in spoiled.rejections] == ["impossible"]
    assert spoiled.last("p/e") == clean.last("p/e") and spoiled.engine.take_changes() == clean.engine.take_changes()


def test_a_rate_that_must_be_positive_recovers_from_a_fall():
    keys = {"lognormal": {state: {"median": 1, "sigma": 1} for state in STATES}, "rate": {}}
    model = {"kind": "posterior", "topic": "t", "evidence": "latest", "states": STATES, "inputs": {"x": keys}}
    levels = [30, 31, 32, *range(10)]
    result = replay({"estimators": {"p": model}}, [("t", level, 60 * n) for n, level in enumerate(levels)])
    assert len(result.rejections) == 2
