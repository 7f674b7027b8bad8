import itertools

import numpy as np
import pytest

import stream
from stream.inference.chains.calibration import Trial
from stream.inference.chains.smoothing import run_smoother


def random_model(rng, states, steps):
    matrix = rng.random((states, states)) * (rng.random((states, states)) > 0.4) + 0.2 * np.eye(states)
    return rng.dirichlet(np.ones(states)), matrix / matrix.sum(axis=1)[:, None], rng.normal(0, 2, (steps, states))


@pytest.mark.parametrize("states", [2, 3, 4])
def test_smoothing_and_expected_moves_match_every_path(states):
    initial, matrix, logs = random_model(np.random.default_rng(states), states, 5)
    marginals, moves = np.zeros_like(logs), np.zeros_like(matrix)
    for path in map(np.array, itertools.product(range(states), repeat=5)):
        chance = initial[path[0]] * matrix[path[:-1], path[1:]].prod() * np.exp(logs[range(5), path].sum())
        marginals[range(5), path] += chance
        np.add.at(moves, (path[:-1], path[1:]), chance)
    total = marginals[0].sum()
    for copies in 1, 3:
        found = run_smoother(initial, matrix, np.tile(logs, (copies, 1)), 5 * np.arange(copies + 1))
        assert found.probabilities == pytest.approx(np.tile(marginals / total, (copies, 1)))
        assert found.moves == pytest.approx(copies * moves / total)
        assert found.log_likelihood == pytest.approx(copies * np.log(total))


def test_the_umbrella_example_smooths_to_rain():
    logs = np.log([[0.9, 0.2] if umbrella else [0.1, 0.8] for umbrella in (1, 0, 1, 0, 1)])
    assert stream.smooth([0.5, 0.5], [[0.7, 0.3], [0.3, 0.7]], logs)[0][2, 0] == pytest.approx(0.6072, abs=1e-4)


def test_hindsight_revives_a_state_that_had_underflowed():
    logs = np.array([[0.0, -1]] * 3000 + [[-1, 0.0]] * 3001)
    smoothed, _ = stream.smooth([0.5, 0.5], np.eye(2), logs)
    assert smoothed[:, 1] == pytest.approx(np.full(6001, 1 / (1 + np.exp(-1))))


def test_impossible_evidence_is_named():
    with pytest.raises(stream.BeliefstreamError, match=r"log_likelihoods\[1\] rules out"):
        stream.smooth([1, 0], np.eye(2), [[0, 0], [-np.inf, 0]])


def test_calibration_finds_the_weight_of_copied_evidence():
    rng = np.random.default_rng(0)
    path = np.cumsum(rng.random(20_000) < 0.05) % 2
    logs = -0.5 * np.square((path + rng.normal(size=len(path)))[:, None] - [0, 1])
    truth = np.eye(2)[path].T / len(path)
    trial = Trial(np.full(2, 0.5), np.array([[0.95, 0.05], [0.05, 0.95]]), np.array([0, len(path)]), truth, True)
    found = trial.calibrate(np.array([4 * logs, rng.normal(size=logs.shape)]), np.full(2, 0.5), np.ones(2))
    assert found.weights == pytest.approx([0.25, 0], abs=0.04) and found.confidence > 0.93
