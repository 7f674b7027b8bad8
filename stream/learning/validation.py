"""Cross-validation in time: each stretch of the history is judged by what the others teach."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from stream.inference.arrays import Floats, Ints
from stream.inference.chains.calibration import Calibration
from stream.learning.families import Family
from stream.learning.features import Feature, learn
from stream.learning.history import Steps

FOLDS = 5
LEAST_GAIN = 0.03
NEGLIGIBLE_LOSS = 0.002
_BLOCKS = 10

_FAILING = 0.005
"""The share of the time for which each sensor is taken to be wrong."""
_FAILURES = 40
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


def is_clear_gain(before: Calibration, after: Calibration, standard_errors: float) -> bool:
    """Whether the loss falls by enough to matter, and by so many of its standard errors across stretches of time."""
    gains = np.array([block.sum() for block in np.array_split(before.losses - after.losses, _BLOCKS)])
    standard_error = gains.std(ddof=1) * np.sqrt(_BLOCKS)
    return bool(gains.sum() > max(standard_errors * standard_error, LEAST_GAIN * before.loss, NEGLIGIBLE_LOSS / 2))


class Validation:
    """The steps that choices are judged on.

    Given several `sensors`, it goes through them a second time, in which one sensor after another reports what it
    did at some other time. That counts for little, but a model that stakes everything on one sensor pays for it.
    """

    def __init__(self, steps: Steps, beliefs: Floats, sensors: Sequence[str] = (), whole: bool = False) -> None:
        self._chosen = np.arange(len(beliefs)) if whole else excerpt(beliefs)
        self.steps, self.beliefs = steps.take(self._chosen), beliefs[self._chosen]
        self.folds, self.truth = _folds(self.beliefs), self.steps.truth(beliefs.shape[1])
        labels = self.steps.labels
        self._stays = np.count_nonzero((self.steps.first | (np.diff(labels, prepend=-2) != 0)) & (labels >= 0))
        self.copies = 2 if len(sensors) > 1 else 1
        if self.copies > 1:
            size, rng = len(self._chosen), np.random.default_rng(0)
            stretch = np.arange(size) // max(size // (_FAILURES * len(sensors)), 5)
            self._failing = np.array(sensors)[rng.permutation(stretch[-1] + 1) % len(sensors)][stretch]
            self._elsewhen = self._chosen[(np.arange(size) + rng.integers(size, size=size)[stretch]) % size]
            self.steps, self.folds = self.steps.take(np.tile(np.arange(size), 2)), np.tile(self.folds, 2)
            self.beliefs = np.vstack([self.beliefs, 0 * self.beliefs])
            self.truth = np.vstack([self.truth, _FAILING * min(len(sensors), 5) * self.truth])

    def discounted(self, result: Calibration, choices: float = 0) -> Calibration:
        """Allows for the weights, and any other `choices`, having been made on the very steps that judge them.

        Errors last about as long as a state does, so the stays are the sample's true size. The loss rises, and the
        confidence falls, by the share of them that the tuning used up.
        """
        tuned = len(result.weights) / self._stays
        confidence = result.confidence / (1 + tuned) if result.confidence < 1 else 1.0
        return result._replace(losses=result.losses * (1 + tuned + choices / self._stays), confidence=confidence)

    def narrowed(self, feature: Feature) -> Feature:
        """The feature over the steps that are used."""
        chosen = self._chosen
        if self.copies > 1:
            chosen = np.r_[chosen, np.where(self._failing == feature.sensor, self._elsewhen, chosen)]
        return replace(feature, series=feature.series.take(chosen))

    def held_out(self, narrowed: Feature, family: Family) -> Floats:
        """Each step's log likelihoods, under a family that was learned without that step's fold."""
        evidence = np.zeros_like(self.beliefs)
        for fold in range(FOLDS):
            inside = self.folds == fold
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
