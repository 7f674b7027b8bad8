"""What every likelihood offers."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from stream.inference.arrays import Floats

PLAUSIBLE_DEVIATIONS = 50


class Likelihood(ABC):
    """How likely a value is in each state."""

    joint: ClassVar[bool] = False
    """Whether each value is a row of several fields."""

    @abstractmethod
    def log_likelihoods(self, values: Floats) -> Floats:
        """Values by states."""

    @abstractmethod
    def entropy(self) -> Floats:
        """What minus the log likelihood comes to on average in each state, when that state is true."""

    def moments(self) -> tuple[Floats, Floats]:
        """The mean and standard deviation of each state, or of each of its parts, on the last axis."""
        return np.zeros(1), np.full(1, np.inf)

    def plausible(self) -> tuple[Floats, Floats]:
        """Lows and highs, fields by parts. A number within no part's ends is a fault of the sensor."""
        mean, sd = np.atleast_2d(*self.moments())
        return mean - PLAUSIBLE_DEVIATIONS * sd, mean + PLAUSIBLE_DEVIATIONS * sd


def log(values: Floats) -> Floats:
    """The logarithm, with minus infinity at zero and no warning."""
    with np.errstate(divide="ignore"):
        return np.log(values)
