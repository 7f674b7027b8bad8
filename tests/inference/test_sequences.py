"""`stream.viterbi` and `stream.forward`."""

import numpy as np
import pytest
from hmmlearn import _hmmc
from pytest import approx
from scipy.special import logsumexp

import stream
from stream.inference.arrays import aligned
from tests.estimators.discrete.oracles import every_path, filtered, log, random_chain, score

UMBRELLA = [0.5, 0.5], [[0.7, 0.3], [0.3, 0.7]]


def umbrellas(days):
    return np.log([[0.9, 0.2] if day == "T" else [0.1, 0.8] for day in days])


def test_the_fever_example():
    logs = np.log([[0.5, 0.1], [0.4, 0.3], [0.1, 0.6]])
    path, log_probability = stream.viterbi([0.6, 0.4], [[0.7, 0.3], [0.4, 0.6]], logs)
    assert path.tolist() == [0, 0, 1] and np.exp(log_probability) == approx(0.01512)


def test_the_umbrella_example():
    rain = stream.forward(*UMBRELLA, umbrellas("TTFTT"))[0][:, 0]
    assert rain == approx([0.818182, 0.883357, 0.190668, 0.730794, 0.867339], abs=1e-6)
    assert stream.viterbi(*UMBRELLA, umbrellas("TFTFT"))[0][2] == 1


@pytest.mark.parametrize("size", [1, 2, 3, 4, 5])
def test_against_every_path(size):
    rng = np.random.default_rng(size)
    for _ in range(6):
        prior, matrix = random_chain(rng, size)
        logs = -rng.exponential(rng.choice([1, 400]), (4, size))
        paths, scores = every_path(prior, matrix, logs)
        path, best = stream.viterbi(prior, matrix, logs)
        assert best == approx(scores.max()) and score(prior, matrix, logs, path) == approx(best)
        beliefs, total = stream.forward(prior, matrix, logs)
        assert total == approx(logsumexp(scores))
        assert beliefs[-1] == approx(np.bincount(paths[:, -1], np.exp(scores - total), size), abs=1e-12)


@pytest.mark.parametrize("spread", [2, 300])
@pytest.mark.parametrize(
    "size, density, steps",
    [(2, 1, 20_000), (4, 0.5, 9000), (9, 0.5, 3000), (67, 1, 300), (300, 0.02, 80), (257, 1, 20)],
)
def test_against_hmmlearn(size, density, steps, spread):
    rng = np.random.default_rng(size)
    prior, matrix = random_chain(rng, size, 0.5, density)
    logs = 900 - rng.exponential(spread, (steps, size))
    path, best = stream.viterbi(prior, matrix, logs)
    assert best == approx(_hmmc.viterbi(prior, matrix, logs)[0]) == score(prior, matrix, logs, path)
    beliefs, total = stream.forward(prior, matrix, logs)
    assert total == approx(_hmmc.forward_log(prior, matrix, logs)[0], rel=1e-10)
    assert np.allclose(beliefs, filtered(prior, matrix, logs), rtol=1e-5, atol=1e-290)


@pytest.mark.parametrize("spread", [2, 300])
@pytest.mark.parametrize("offsets", [[0, 1], [-7, -1, 0, 1, 7], [3]])
def test_moves_to_neighbours_against_hmmlearn(offsets, spread):
    rng = np.random.default_rng(0)
    matrix = sum(np.roll(np.diag(rng.random(49)), offset, axis=1) for offset in offsets)
    given = rng.dirichlet(np.ones(49)), matrix / matrix.sum(axis=1, keepdims=True), -rng.exponential(spread, (200, 49))
    path, best = stream.viterbi(*given)
    assert best == approx(_hmmc.viterbi(*given)[0]) == score(*given, path)
    assert np.allclose(stream.forward(*given)[0], filtered(*given), rtol=1e-5, atol=1e-290)


def test_a_left_to_right_model_comes_back_from_far_below_the_smallest_float():
    matrix, logs = [[0.9, 0.1], [0, 1]], np.array([[-5.0, 0]] * 1000 + [[0, -5.0]] * 1050)
    beliefs = stream.forward([1, 0], matrix, logs)[0]
    assert beliefs[999, 0] == 0 and beliefs[-1, 0] > 0.99


def test_the_shift_looks_at_the_prior_too():
    beliefs, total = stream.forward([1, 0], np.eye(2), [[-800, 0]])
    assert beliefs.tolist() == [[1, 0]] and total == approx(-800)


def test_any_layout_of_array_will_do():
    logs = umbrellas("TTFTFFT")
    wanted = stream.viterbi(*UMBRELLA, logs)[0].tolist()
    frozen = logs.copy()
    frozen.flags.writeable = False
    for given in (np.asfortranarray(logs), logs.astype("f4"), logs.tolist(), np.repeat(logs, 2, axis=0)[::2], frozen):
        assert stream.viterbi(*UMBRELLA, given)[0].tolist() == wanted
    assert stream.viterbi(*UMBRELLA, [])[0].shape == (0,) and stream.forward(*UMBRELLA, [])[0].shape == (0, 2)


@pytest.mark.parametrize("function", ["viterbi", "forward"])
@pytest.mark.parametrize(
    "initial, transitions, logs, cause",
    [
        ([0.5, 0.4], np.eye(2), [[0, 0]], "initial sums to 0.9"),
        ([0.5, 0.5], [[1, 0], [0.5, 0.2]], [[0, 0]], "row 1 of transitions sums to 0.7"),
        ([0.5, 0.5], np.log(UMBRELLA[1]), [[0, 0]], "not their logarithms"),
        ([0.5, 0.5], np.eye(3), [[0, 0]], "2 by 2"),
        ([0.5, 0.5], np.eye(2), [[0, 0, 0]], "steps by 2 states"),
        ([0.5, 0.5], np.eye(2), [[0, 0], [0, "x"]], "not an array of numbers"),
        ([0.5, 0.5], np.eye(2), log([[1, 0], [1, 1], [0, 1]]), r"log_likelihoods\[2\] rules out"),
        ([0.5, 0.5], np.eye(2), log([[1, 1], [0, 0], [1, 1]]), r"log_likelihoods\[1\] rules out"),
        (*UMBRELLA, [[0, 0], [0, np.inf], [0, 0]], r"\[1, 1\] is inf"),
    ],
)
def test_mistakes_are_named(function, initial, transitions, logs, cause):
    with pytest.raises(stream.BeliefstreamError, match=cause):
        getattr(stream, function)(initial, transitions, logs)


@pytest.mark.parametrize("function", ["viterbi", "forward"])
@pytest.mark.parametrize("size", [2, 3, 9, 40])
def test_nan_is_refused_wherever_it_is(function, size):
    prior, matrix = random_chain(np.random.default_rng(0), size, 0.5, 0.05)
    for step in range(3):
        for state in (0, 1, size - 1):
            logs = np.zeros((3, size))
            logs[step, state] = np.nan
            with pytest.raises(stream.BeliefstreamError, match=rf"\[{step}, {state}\] is nan"):
                getattr(stream, function)(prior, matrix, logs)


@pytest.mark.parametrize("given", [np.arange(12.0).reshape(3, 4).T, np.arange(7)[1:], np.zeros((0, 3))])
def test_an_aligned_copy(given):
    copy = aligned(given)
    assert copy.ctypes.data % 64 == 0 or not copy.size
    assert copy.flags.c_contiguous and copy.dtype == given.dtype and np.array_equal(copy, given)
