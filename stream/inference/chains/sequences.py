"""The library's functions over a whole sequence. They run the same steps as the estimators."""

import math

import numpy as np
from numpy.typing import ArrayLike

from stream.errors import BeliefstreamError
from stream.inference.arrays import Floats, Ints
from stream.inference.chains.forward import run_filter
from stream.inference.chains.transitions import Transitions, matrix_transitions
from stream.inference.chains.viterbi import run_viterbi

_SUM_TOLERANCE = 0.005


class ModelError(BeliefstreamError, ValueError):
    """Arrays that are no model, or evidence that the model rules out."""


def viterbi(initial: ArrayLike, transitions: ArrayLike, log_likelihoods: ArrayLike) -> tuple[Ints, float]:
    """The most probable path, as a state for each step, and the log probability of that path with the evidence.

    `transitions[i, j]` is the chance of going from i to j, and `log_likelihoods` is steps by states.
    """
    prior, moves, logs = _checked(initial, transitions, log_likelihoods)
    if not len(logs):
        return np.zeros(0, np.int64), 0.0
    path, score = run_viterbi(moves, prior, logs)
    if score == -math.inf:
        raise _ruled_out(run_filter(moves, prior, logs)[2])
    return path, score


def forward(initial: ArrayLike, transitions: ArrayLike, log_likelihoods: ArrayLike) -> tuple[Floats, float]:
    """Each state's probability at each step, given the steps so far, and the log likelihood of all the evidence."""
    prior, moves, logs = _checked(initial, transitions, log_likelihoods)
    filtered, log_likelihood, done = run_filter(moves, prior, logs)
    if done < len(logs):
        raise _ruled_out(done)
    return filtered, log_likelihood


def _checked(
    initial: ArrayLike, transitions: ArrayLike, log_likelihoods: ArrayLike
) -> tuple[Floats, Transitions, Floats]:
    prior, matrix = _as_array("initial", initial), _as_array("transitions", transitions)
    logs = _as_array("log_likelihoods", log_likelihoods)
    if prior.ndim != 1 or not (size := len(prior)):
        raise ModelError(f"initial must have one probability for each state, but its shape is {prior.shape}")
    if matrix.shape != (size, size):
        raise ModelError(f"transitions must be {size} by {size}, to match initial, but its shape is {matrix.shape}")
    if logs.shape != (0,) and (logs.ndim != 2 or logs.shape[1] != size):
        raise ModelError(f"log_likelihoods must be steps by {size} states, but its shape is {logs.shape}")
    _check_logs(logs)
    _check_rows("initial", prior, prior.sum(keepdims=True))
    with np.errstate(invalid="ignore"):
        moves = matrix_transitions(matrix)
    totals = np.bincount(moves.sources, moves.chances[0], size) if len(moves.starts) else matrix.sum(axis=1)
    _check_rows("transitions", moves.chances, totals)
    return prior, moves, logs.reshape(-1, size)


def _as_array(name: str, given: ArrayLike) -> Floats:
    try:
        return np.ascontiguousarray(given, np.float64)
    except (TypeError, ValueError) as error:
        raise ModelError(f"{name} is not an array of numbers: {error}") from None


def _check_rows(name: str, chances: Floats, totals: ArrayLike) -> None:
    if not chances.min(initial=0) >= 0:
        raise ModelError(f"{name} must hold probabilities, not their logarithms, but it has {chances.min():g}")
    totals = np.asarray(totals)
    if len(wrong := np.flatnonzero(abs(totals - 1) > _SUM_TOLERANCE)):
        row = f"row {wrong[0]} of {name}" if name == "transitions" else name
        raise ModelError(f"{row} sums to {totals[wrong[0]]:.6g}, not 1")


def _check_logs(logs: Floats) -> None:
    if not logs.max(initial=0) < math.inf:
        step, state = np.argwhere(~(logs < math.inf))[0]
        raise ModelError(f"log_likelihoods[{step}, {state}] is {logs[step, state]}; a missing value is a row of 0")


def _ruled_out(step: int) -> ModelError:
    return ModelError(f"log_likelihoods[{step}] rules out every state still possible")
