"""Expectation-maximisation for an HMM whose states are not labelled."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

from stream.inference.arrays import Bools, Floats, Ints
from stream.inference.chains.smoothing import run_smoother


class Iteration(NamedTuple):
    """One round's chain, with the hindsight probabilities that it gives."""

    initial: Floats
    matrix: Floats
    smoothed: Floats
    log_likelihood: float


def likeliest_matrix(counts: Floats, allowed: Bools) -> Floats:
    """Half a count, shared among a row's allowed moves, keeps each of them possible."""
    padded = allowed * (counts + 0.5 / allowed.sum(axis=1, keepdims=True))
    matrix: Floats = padded / padded.sum(axis=1, keepdims=True)
    return matrix


def baum_welch(
    initial: Floats, matrix: Floats, log_likelihoods: Floats, bounds: Ints, relearn: Callable[[Floats], Floats]
) -> Iterator[Iteration]:
    """Yields ever better models without end. Zeros in `initial` and `matrix` stay zeros.

    `relearn` fits the likelihoods to the smoothed beliefs, and returns the new log likelihoods, steps by states.
    """
    possible, allowed = initial > 0, matrix > 0
    while True:
        smoothed, moves, log_likelihood = run_smoother(initial, matrix, log_likelihoods, bounds)
        yield Iteration(initial, matrix, smoothed, log_likelihood)
        initial = likeliest_matrix(smoothed[bounds[:-1]].sum(axis=0)[None], possible[None])[0]
        matrix, log_likelihoods = likeliest_matrix(moves, allowed), relearn(smoothed)


def converged(iterations: Iterator[Iteration], most: int, tolerance: float = 1e-6) -> Iteration:
    """Runs until the log likelihood gains less than `tolerance` a step."""
    before = -math.inf
    for count, iteration in enumerate(iterations, 1):
        if count >= most or not iteration.log_likelihood - before > tolerance * len(iteration.smoothed):
            break
        before = iteration.log_likelihood
    return iteration
