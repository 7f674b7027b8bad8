"""Likelihoods given as a table of probabilities: of symbols, or of ranges of a number."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stream.inference.arrays import Floats, Ints
from stream.inference.likelihoods.base import Likelihood, log


@dataclass(frozen=True)
class Table(Likelihood):
    """Outcomes are closed intervals of floats that rise and do not overlap. A symbol is an interval of one code.

    An open edge is the next float inwards.
    """

    lows: Floats
    highs: Floats
    probabilities: Floats
    """Outcomes by states, with a last row for every other value. A row of ones says nothing."""

    @cached_property
    def _logs(self) -> Floats:
        return log(self.probabilities)

    def outcomes(self, values: Floats) -> Ints:
        """Each value's row, which is -1 for the last."""
        if not len(self.lows):
            return np.full(len(values), -1)
        found = self.lows.searchsorted(values, side="right") - 1
        return np.where(values <= self.highs[found], found, -1)

    def log_likelihoods(self, values: Floats) -> Floats:
        return self._logs.take(self.outcomes(values), axis=0)

    def entropy(self) -> Floats:
        """Given an outcome that says something."""
        telling = self.probabilities[(self.probabilities != 1).any(axis=1)]
        sums = (telling * np.log(np.where(telling > 0, telling, 1))).sum(axis=0)
        entropy: Floats = -sums / np.maximum(telling.sum(axis=0), 1e-300)
        return entropy

    def plausible(self) -> tuple[Floats, Floats]:
        return super().plausible() if self.probabilities[-1].any() else (self.lows[None], self.highs[None])
