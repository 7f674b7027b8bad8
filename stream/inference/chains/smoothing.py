"""Hindsight: the filter forwards, then one pass back that needs only the filtered beliefs.

Steps are cut into independent sequences at `bounds`, which begin with 0 and end with the number of steps.
"""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from stream.inference.arrays import Bools, Floats, Ints
from stream.inference.chains.filtering import add_logs, filter_step, log_of
from stream.inference.chains.forward import run_filter
from stream.inference.chains.sequences import forward
from stream.inference.chains.transitions import Transitions, matrix_transitions
from stream.inference.jit.compiled import inlined, internal, no_alloc
from stream.inference.jit.registers import local_array

_SAFE = 1e-180
_LONG = 500
_BLOCK = 2048


class Smoothed(NamedTuple):
    """Each step's probabilities given all the evidence, before it and after."""

    probabilities: Floats
    moves: Floats
    """How many times each transition is expected to have been made."""
    log_likelihood: float
    """Not finite if the evidence is impossible, and then the rest means nothing."""


def smooth(initial: ArrayLike, transitions: ArrayLike, log_likelihoods: ArrayLike) -> tuple[Floats, float]:
    """Each state's probability at each step, given all of the steps, and the log likelihood of the evidence."""
    filtered, log_likelihood = forward(initial, transitions, log_likelihoods)  # which says what is wrong, if anything
    if not len(filtered):
        return filtered, log_likelihood
    prior, matrix, logs = (np.ascontiguousarray(one, np.float64) for one in (initial, transitions, log_likelihoods))
    return run_smoother(prior, matrix, logs, np.array([0, len(logs)])).probabilities, log_likelihood


def filter_sequences(initial: Floats, matrix: Floats, log_likelihoods: Floats, bounds: Ints) -> tuple[Floats, float]:
    """The beliefs and the log likelihood. A belief too small for a float is held as its logarithm, if it can matter."""
    moves, logs = matrix_transitions(matrix), np.ascontiguousarray(log_likelihoods)
    if len(bounds) == 2 or len(logs) >= _LONG * len(bounds):
        runs = [run_filter(moves, initial, logs[first:last]) for first, last in pairwise(bounds)]
        beliefs = runs[0][0] if len(runs) == 1 else np.concatenate([run[0] for run in runs])
        # Where every move is allowed, a state that has underflowed is refilled from the others at the next step.
        if matrix.min() > _SAFE or beliefs.min() > 0:
            return beliefs, sum(run[1] for run in runs)
    tops, beliefs = np.maximum(logs.max(axis=1, keepdims=True), -1e300), np.zeros(logs.shape)
    shifted = logs - tops
    return beliefs, float(tops.sum()) + _forward(moves, initial.copy(), np.exp(shifted), shifted, bounds, beliefs)


def run_smoother(initial: Floats, matrix: Floats, log_likelihoods: Floats, bounds: Ints) -> Smoothed:
    beliefs, log_likelihood = filter_sequences(initial, matrix, log_likelihoods, bounds)
    smoothed, last = np.zeros_like(beliefs), beliefs[bounds[1:] - 1]
    smoothed[bounds[1:] - 1] = np.where(last < 0, np.exp(np.minimum(last, 0)), last)
    return Smoothed(smoothed, carry_back(matrix, beliefs, bounds, smoothed), log_likelihood)


def carry_back(matrix: Floats, beliefs: Floats, bounds: Ints, carried: Floats) -> Floats:
    """From the last step to the first, shares out what each state carries among the states that led to it.

    Adds to `carried` in place, and returns how much went back along each transition. Carrying the last belief gives
    the smoothed ones. Carrying the gradient of a loss at each belief gives its gradient at the log likelihoods.
    """
    into, ratios, exact = matrix.T.copy(), np.zeros(matrix.shape), np.zeros(matrix.shape)
    ends, spare = np.zeros(len(beliefs), np.bool_), np.empty(len(matrix))
    ends[bounds[1:] - 1] = True
    # Only the sharing must go step by step. The rest is matrix products, on blocks that stay in the cache.
    for last in range(len(beliefs) - 1, 0, -_BLOCK):
        first = max(last - _BLOCK, 0)
        plain = np.maximum(beliefs[first:last], 0)
        shares = plain @ matrix
        _backward(into, beliefs[first:last], ends[first:last], shares, carried[first : last + 1], exact, spare)
        ratios += plain.T @ shares
    return ratios * matrix + exact


@no_alloc
def _forward(
    moves: Transitions, initial: Floats, likelihoods: Floats, logs: Floats, bounds: Ints, beliefs: Floats
) -> float:
    total, size = 0.0, len(initial)
    for sequence in range(len(bounds) - 1):
        for step in range(bounds[sequence], bounds[sequence + 1]):
            moving = step > bounds[sequence]
            before = beliefs[step - 1] if moving else initial
            total += filter_step(moves, moving, before, likelihoods[step], logs[step], beliefs[step], size)
    return total


@no_alloc
def _backward(
    into: Floats, beliefs: Floats, ends: Bools, shares: Floats, carried: Floats, exact: Floats, spare: Floats
) -> None:
    """`shares` comes with each next step's predicted belief, and leaves with what it carries, divided by that."""
    # With a constant size, the compiler unrolls the loops over states.
    if len(into) == 2:
        _backward_sized(into, beliefs, ends, shares, carried, exact, local_array(2, spare), 2)
    elif len(into) == 4:
        _backward_sized(into, beliefs, ends, shares, carried, exact, local_array(4, spare), 4)
    else:
        _backward_sized(into, beliefs, ends, shares, carried, exact, spare, len(into))


@inlined
def _backward_sized(
    into: Floats, beliefs: Floats, ends: Bools, shares: Floats, carried: Floats, exact: Floats, sums: Floats, size: int
) -> None:
    for step in range(len(beliefs) - 1, -1, -1):
        for source in range(size):
            sums[source] = 0.0
        for target in range(size):
            load, predicted, share = carried[step + 1, target], shares[step, target], 0.0
            if not ends[step]:
                if predicted >= _SAFE:
                    share = load * (1 / predicted)
                elif load != 0:
                    _share_in_logs(into, beliefs, carried, exact, step, target)
            shares[step, target] = share
            for source in range(size):
                sums[source] += into[target, source] * share
        for source in range(size):
            carried[step, source] += max(beliefs[step, source], 0.0) * sums[source]


@internal
def _share_in_logs(into: Floats, beliefs: Floats, carried: Floats, exact: Floats, step: int, target: int) -> None:
    predicted = -math.inf
    for source in range(len(into)):
        predicted = add_logs(predicted, log_of(beliefs[step, source]) + log_of(into[target, source]))
    if predicted > -math.inf:
        for source in range(len(into)):
            log_share = log_of(beliefs[step, source]) + log_of(into[target, source]) - predicted
            share = carried[step + 1, target] * math.exp(log_share)
            carried[step, source] += share
            exact[source, target] += share
