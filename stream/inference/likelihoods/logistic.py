"""A likelihood that says only which states a number favours, and not how the number is distributed."""

import math
from dataclasses import dataclass

import numpy as np

from stream.inference.arrays import Floats
from stream.inference.likelihoods.base import Likelihood


@dataclass(frozen=True)
class Logistic(Likelihood):
    """Each state's log odds, as straight lines between knots. Beyond the ends they stay level, so no value is proof.

    The log odds of several inputs add up, as the terms of a logistic regression do.
    """

    knots: Floats
    """Rising."""
    log_odds: Floats
    """Knots by states."""

    def log_likelihoods(self, values: Floats) -> Floats:
        odds = np.array([np.interp(values, self.knots, own) for own in self.log_odds.T])
        # What is taken from every state alike changes no belief. It makes a value far beyond the knots surprising.
        beyond = (values - np.clip(values, self.knots[0], self.knots[-1])) / self.moments()[1]
        return np.ascontiguousarray((odds - odds.max(axis=0) - 2 * np.log1p(beyond * beyond)).T)

    def entropy(self) -> Floats:
        """As though the values were spread over the knots, for want of a distribution."""
        entropy: Floats = -self.log_likelihoods(self.knots).mean(axis=0)
        return entropy

    def moments(self) -> tuple[Floats, Floats]:
        return np.array([self.knots.mean()]), np.array([np.ptp(self.knots) / 2 or 1.0])

    def plausible(self) -> tuple[Floats, Floats]:
        return np.full((1, 1), -math.inf), np.full((1, 1), math.inf)
