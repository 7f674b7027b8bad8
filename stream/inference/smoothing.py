"""Hindsight: the filter forwards, then one pass back that needs only the filtered beliefs.

Steps are cut into independent sequences at `bounds`, which begin with 0 and end with the number of steps.
"""

import math
from typing import NamedTuple

import numpy as np

from stream.inference.arrays import Floats, Ints
from stream.inference.compiled import fused, lean, part
from stream.inference.filtering import add_logs, filter_step, largest, log_of
from stream.inference.moves import Moves, matrix_moves

_SAFE = 1e-180


class Smoothed(NamedTuple):
    probabilities: Floats
    moves: Floats
    """How many times each transition is expected to have been made."""
    log_likelihood: float
    """Minus infinity if the evidence is impossible, and then the rest means nothing."""


def filter_sequences(initial: Floats, matrix: Floats, log_likelihoods: Floats, bounds: Ints) -> tuple[Floats, float]:
    """Beliefs as the filter holds them, with the tiniest as logarithms, and the log likelihood."""
    logs, beliefs = np.empty(log_likelihoods.shape), np.zeros(log_likelihoods.shape)
    total = _shift(np.ascontiguousarray(log_likelihoods), logs)
    return beliefs, total + _forward(matrix_moves(matrix), initial.copy(), np.exp(logs), logs, bounds, beliefs)


def run_smoother(initial: Floats, matrix: Floats, log_likelihoods: Floats, bounds: Ints) -> Smoothed:
    beliefs, log_likelihood = filter_sequences(initial, matrix, log_likelihoods, bounds)
    smoothed, last = np.zeros_like(beliefs), beliefs[bounds[1:] - 1]
    smoothed[bounds[1:] - 1] = np.where(last < 0, np.exp(last), last)
    return Smoothed(smoothed, carry_back(matrix, beliefs, bounds, smoothed), log_likelihood)


def carry_back(matrix: Floats, beliefs: Floats, bounds: Ints, carried: Floats) -> Floats:
    """From the last step to the first, shares out what each state carries among the states that led to it.

    Adds to `carried` in place, and returns how much went back along each transition. Carrying the last belief gives
    the smoothed ones. Carrying the gradient of a loss at each belief gives its gradient at the log likelihoods.
    """
    matrix = np.array(matrix, order="C")
    ratios, exact = np.zeros_like(matrix), np.zeros_like(matrix)
    _backward(matrix, matrix.T.copy(), beliefs, bounds, carried, ratios, exact, np.empty(len(matrix)))
    return ratios * matrix + exact


@lean
def _shift(logs: Floats, shifted: Floats) -> float:
    total = 0.0
    for step in range(len(logs)):
        top = largest(logs[step])
        top = top if top > -math.inf else 0.0
        for state in range(logs.shape[1]):
            shifted[step, state] = logs[step, state] - top
        total += top
    return total


@lean
def _forward(moves: Moves, initial: Floats, likelihoods: Floats, logs: Floats, bounds: Ints, beliefs: Floats) -> float:
    total, size = 0.0, len(initial)
    for sequence in range(len(bounds) - 1):
        for step in range(bounds[sequence], bounds[sequence + 1]):
            moving = step > bounds[sequence]
            before = beliefs[step - 1] if moving else initial
            total += filter_step(moves, moving, before, likelihoods[step], logs[step], beliefs[step], size)
    return total


@lean
def _backward(
    matrix: Floats,
    into: Floats,
    beliefs: Floats,
    bounds: Ints,
    carried: Floats,
    ratios: Floats,
    exact: Floats,
    shares: Floats,
) -> None:
    size = len(matrix)
    for sequence in range(len(bounds) - 1):
        for step in range(bounds[sequence + 1] - 2, bounds[sequence] - 1, -1):
            for target in range(size):
                shares[target] = 0.0
            for source in range(size):
                belief = _plain(beliefs[step, source])
                for target in range(size):
                    shares[target] += belief * matrix[source, target]
            for target in range(size):
                load, predicted = carried[step + 1, target], shares[target]
                shares[target] = load / predicted if predicted >= _SAFE else 0.0
                if predicted < _SAFE and load != 0:
                    _share_in_logs(into[target], beliefs[step], load, carried[step], exact, target)
            for source in range(size):
                belief, total = _plain(beliefs[step, source]), 0.0
                for target in range(size):
                    total += matrix[source, target] * shares[target]
                    ratios[source, target] += belief * shares[target]
                carried[step, source] += belief * total


@fused
def _plain(held: float) -> float:
    return held if held > 0 else 0.0


@part
def _share_in_logs(chances: Floats, belief: Floats, load: float, carried: Floats, exact: Floats, target: int) -> None:
    predicted = -math.inf
    for source in range(len(belief)):
        predicted = add_logs(predicted, log_of(belief[source]) + log_of(chances[source]))
    if predicted > -math.inf:
        for source in range(len(belief)):
            share = load * math.exp(log_of(belief[source]) + log_of(chances[source]) - predicted)
            carried[source] += share
            exact[source, target] += share
