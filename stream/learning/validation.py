"""Cross-validation in time: each stretch of the history is judged by what the others teach."""

from dataclasses import replace

import numpy as np

from stream.inference.arrays import Floats, Ints
from stream.learning.families import Family
from stream.learning.features import Feature, learn
from stream.learning.history import Steps

FOLDS = 5
_MOST_CELLS = 200_000
_PIECES = 24
_DENSITY_MARGIN = 0.01
"""What a family must gain, in nats a value, to be preferred to a simpler one."""


def excerpt(wanted: Floats) -> Ints:
    """Steps to make choices on: all of them, or long pieces from across a history that is too large.

    `wanted`, steps by states, is zero where there is nothing to learn. Each state's best piece is among them.
    """
    size, states = wanted.shape
    most = max(_MOST_CELLS // states, 20_000)
    if size <= most:
        return np.arange(size)
    length = most // _PIECES
    sums = np.add.reduceat(wanted, np.arange(0, size, length))
    useful = np.flatnonzero(sums.any(axis=1))
    pieces = np.union1d(useful[np.linspace(0, len(useful) - 1, _PIECES).astype(int)], sums.argmax(axis=0))
    steps: Ints = (pieces[:, None] * length + np.arange(length)).ravel()
    return np.extract(steps < size, steps)


def _folds(beliefs: Floats) -> Ints:
    """Equal stretches of time, unless one holds nearly all of a state. Then each state's time is cut on its own."""
    known = beliefs.any(axis=1)
    folds: Ints = np.maximum(np.cumsum(known) - 1, 0) * FOLDS // known.sum()
    by_fold = np.array([beliefs[folds == fold].sum(axis=0) for fold in range(FOLDS)])
    if (by_fold.max(axis=0) > 0.8 * by_fold.sum(axis=0)).any():
        for state in range(beliefs.shape[1]):
            own = np.flatnonzero(known & (beliefs.argmax(axis=1) == state))
            folds[own] = np.arange(len(own)) * FOLDS // max(len(own), 1)
    return folds


class Validation:
    def __init__(self, steps: Steps, beliefs: Floats) -> None:
        self._chosen = excerpt(beliefs)
        self.steps, self.beliefs = steps.take(self._chosen), beliefs[self._chosen]
        self._folds = _folds(self.beliefs)

    def narrowed(self, feature: Feature) -> Feature:
        """The feature over the steps that are used."""
        return replace(feature, series=feature.series.take(self._chosen))

    def held_out(self, narrowed: Feature, family: Family) -> Floats:
        """Each step's log likelihoods, under a family that was learned without that step's fold."""
        evidence = np.zeros_like(self.beliefs)
        for fold in range(FOLDS):
            inside = self._folds == fold
            if inside.any() and len(narrowed.series.values):
                evidence[inside] = learn(narrowed, family, self.beliefs * ~inside[:, None]).evidence()[inside]
        return evidence

    def best_description(self, narrowed: Feature, evidence: list[Floats]) -> int:
        """Which of the held-out `evidence`, simplest first, makes the values likeliest."""
        total = max(narrowed.series.weights(self.beliefs).sum(), 1)
        best, most = 0, -np.inf
        for index, one in enumerate(evidence):
            if (mean := np.vdot(one, self.beliefs) / total) > most + _DENSITY_MARGIN:
                best, most = index, mean
        return best
