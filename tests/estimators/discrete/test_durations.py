"""States with a typical length."""

import itertools

import numpy as np
import pytest
from pytest import approx
from scipy.stats import gamma

from stream.inference.chains.durations import expand
from tests.estimators.discrete.oracles import gaussian_logs, path_of, seconds
from tests.support import replay

LOW, HIGH = {"mean": 1, "sd": 2}, {"mean": 1500, "sd": 700}
POWER = {0: [{"gaussian": LOW}], 1: [{"weight": 0.4, "gaussian": LOW}, {"weight": 0.6, "gaussian": HIGH}]}


def machine(dwell, source, **keys):
    estimator = {"kind": "hmm", "topic": "in/{entity}", "states": {0: 1, 1: 0}, "dwell": dwell, "inputs": {"v": source}}
    return {"estimators": {"e": estimator | keys}}


@pytest.mark.parametrize("mean, sd", [(720, 90), (10, 3), (30, 1), (50, 45), (20, 0.01)])
def test_the_length_has_the_mean_and_sd_that_were_asked_for(mean, sd):
    chain = expand(np.array([1.0, 0]), np.array([[0.5, 0.5], [0, 1]]), {0: (mean, sd)})
    assert np.bincount(chain.sources, chain.chances) == approx(1) and chain.prior.sum() == approx(1)
    belief, ended = np.eye(len(chain.owner))[0], []
    for _ in range(int(mean + 15 * sd) + 5):
        belief = np.bincount(chain.targets, belief[chain.sources] * chain.chances, len(belief))
        ended.append(belief[-1])
    lengths, chances = np.arange(1, len(ended) + 1), np.diff(ended, prepend=0)
    assert lengths @ chances == approx(mean, rel=0.01)
    assert np.sqrt((lengths - mean) ** 2 @ chances) == approx(sd, rel=0.03, abs=0.1)


@pytest.mark.parametrize("seed", range(5))
def test_the_filter_and_the_path_agree_with_every_way_to_cut_the_time(seed):
    values = np.random.default_rng(seed).normal(1, 1.5, 11)
    logs, lengths = gaussian_logs(values, 2, 1.5), gamma.pdf(np.arange(200), (4 / 2) ** 2, scale=2**2 / 4)
    lengths /= lengths.sum()

    def chance(path):
        runs = [(state, len(list(run))) for state, run in itertools.groupby(path)]
        ended = [lengths[size] if state else 0.8 ** (size - 1) * 0.2 for state, size in runs[:-1]]
        state, size = runs[-1]
        return np.prod(ended) * (lengths[size:].sum() if state else 0.8 ** (size - 1))

    paths = np.array([(0, *rest) for rest in itertools.product((0, 1), repeat=10)])
    weights = np.array([chance(path) for path in paths]) * np.exp(logs[np.arange(11), paths].sum(axis=1))
    source = {"gaussian": {state: {"mean": 2 * state, "sd": 1.5} for state in (0, 1)}}
    config = machine({0: "5s", 1: {"mean": "4s", "sd": "2s"}}, source, step="1s", evidence="each")
    result = replay(config, [("in/a", value) for value in values.tolist()])
    assert result.last("e/a")["probabilities"]["1"] == approx(weights @ paths[:, -1] / weights.sum())
    assert path_of(result.on("e/a/segments")).tolist() == paths[weights.argmax()].tolist()


def test_a_quiet_phase_does_not_end_the_cycle():
    feed = [
        ("in/a", watts, 60 * minute) for minute, watts in ((0, 1), (60, 1900), (95, 1), (135, 1900), (180, 1), (600, 1))
    ]

    def cycles(running):
        result = replay(machine({0: "20h", 1: running}, {"mixture": POWER}, step="30s"), feed)
        segments = result.on("e/a/segments")
        assert all(each["exact"] for each in segments)
        return [(seconds(s["start"]) / 60, seconds(s["end"]) / 60) for s in segments if s["state"] == "1"]

    assert cycles("2h") == [(60, 95), (135, 180)]
    assert cycles({"mean": "2h", "sd": "15min"}) == [(60, 180)]


def test_months_of_rest_between_cycles_are_skipped_exactly():
    minutes = [(0, 1), (60, 1900), (180, 1), (200_000, 1900), (200_120, 1), (200_600, 1)]
    config = machine({0: "20h", 1: {"mean": "2h", "sd": "15min"}}, {"mixture": POWER}, step="1min")
    result = replay(config, [("in/a", watts, 60 * minute) for minute, watts in minutes])
    ends = [(each["last"], each["exact"]) for each in result.on("e/a/segments")]
    assert ends == [(60, True), (180, True), (200_000, True), (200_120, True), (200_601, True)]
    assert len(result.on("e/a")) < 2000
