"""The families of distributions over one number.

To add a family, write its class and name it in `DENSITIES`. Its fields become its keys in the config, on an input and
in a mixture, and `fit` learns it through `estimate`.
"""

import math
from abc import abstractmethod
from dataclasses import dataclass, fields
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from stream.inference.arrays import Bools, Floats
from stream.inference.jit.compiled import no_alloc
from stream.inference.likelihoods.base import Likelihood

_LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)


@dataclass(frozen=True)
class Density(Likelihood):
    """Each field is a parameter, with one value for each state."""

    positive: ClassVar[tuple[str, ...]]
    """The parameters that must be above zero."""
    counts: ClassVar[bool] = False
    """Whether it gives the probabilities of whole numbers, which cannot be compared with densities."""

    @staticmethod
    def supports(values: Floats) -> Bools:
        return np.isfinite(values)

    @classmethod
    @abstractmethod
    def estimate(cls, values: Floats, weights: Floats, least_sd: float) -> Self:
        """The likeliest parameters, where `weights` (values by states) says how much each value counts."""

    def parameters(self) -> dict[str, Floats]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def split(self) -> list[Self]:
        """Each state as a density of its own."""
        return [type(self)(*column[:, None]) for column in np.array(list(self.parameters().values())).T]

    def grid(self) -> Floats:
        """Rising values that trace the shape of a density of one state."""
        mean, sd = self.moments()
        return mean + sd * np.linspace(-8, 8, 161)

    def average(self, of: Likelihood) -> float:
        """The mean log likelihood, under `of`, of values drawn from this density. Each has one state."""
        values = self.grid()
        masses = np.exp(self.log_likelihoods(values)[:, 0]) * np.gradient(values)
        if not (kept := masses > 0).any():
            return 0.0
        return float(np.average(of.log_likelihoods(values[kept])[:, 0], weights=masses[kept]))

    def entropy(self) -> Floats:
        return np.array([-one.average(one) for one in self.split()])


def _mean_and_sd(values: Floats, weights: Floats) -> tuple[Floats, Floats]:
    centre, powers = values.mean(), np.ones((3, len(values)))
    np.square(np.subtract(values, centre, out=powers[1]), out=powers[2])
    total, first, second = powers @ weights
    return centre + first / total, np.sqrt(np.maximum(second / total - np.square(first / total), 0))


@no_alloc
def _parabolas(values: Floats, shape: Floats, result: Floats) -> None:
    """A kernel, because numpy is slow across rows as short as a few states."""
    for first in range(0, len(values), 256):
        for state in range(shape.shape[1]):
            mean, sharpness, peak = shape[0, state], shape[1, state], shape[2, state]
            for row in range(first, min(first + 256, len(values))):
                deviations = (values[row] - mean) * sharpness
                result[row, state] = peak - 0.5 * deviations * deviations


@dataclass(frozen=True)
class Gaussian(Density):
    """The normal distribution."""

    mean: Floats
    sd: Floats
    positive = ("sd",)

    @cached_property
    def _shape(self) -> Floats:
        return np.array([self.mean, 1 / self.sd, -np.log(self.sd) - _LOG_ROOT_TWO_PI], np.float64)

    def log_likelihoods(self, values: Floats) -> Floats:
        result = np.empty((len(values), len(self.mean)))
        _parabolas(np.ascontiguousarray(values, np.float64), self._shape, result)
        return result

    def entropy(self) -> Floats:
        entropy: Floats = 0.5 - self._shape[2]
        return entropy

    def moments(self) -> tuple[Floats, Floats]:
        return self.mean, self.sd

    @classmethod
    def estimate(cls, values: Floats, weights: Floats, least_sd: float) -> Self:
        mean, sd = _mean_and_sd(values, weights)
        return cls(mean, np.maximum(sd, least_sd))


@dataclass(frozen=True)
class Lognormal(Density):
    """For positive values whose logarithm is normal."""

    median: Floats
    sigma: Floats
    positive = ("median", "sigma")

    @staticmethod
    def supports(values: Floats) -> Bools:
        return values > 0

    @cached_property
    def _of_logs(self) -> Gaussian:
        return Gaussian(np.log(self.median), self.sigma)

    def log_likelihoods(self, values: Floats) -> Floats:
        supported = self.supports(values)
        logs = np.log(np.where(supported, values, 1))
        return self._of_logs.log_likelihoods(logs) - np.where(supported, logs, np.inf)[:, None]

    def moments(self) -> tuple[Floats, Floats]:
        variance = np.minimum(np.square(self.sigma), 100)
        mean = self.median * np.exp(variance / 2)
        return mean, mean * np.sqrt(np.expm1(variance))

    def grid(self) -> Floats:
        return np.exp(np.clip(self._of_logs.grid(), -700, 700))

    @classmethod
    def estimate(cls, values: Floats, weights: Floats, least_sd: float) -> Self:
        mean, sd = _mean_and_sd(np.log(values), weights)
        return cls(np.exp(mean), np.maximum(sd, np.log1p(least_sd / np.exp(mean))))


@dataclass(frozen=True)
class StudentT(Density):
    """Like the normal, with heavier tails the lower `df` is."""

    mean: Floats
    scale: Floats
    df: Floats
    positive = ("scale", "df")

    @cached_property
    def _peak(self) -> Floats:
        gammas: Floats = np.array([math.lgamma((df + 1) / 2) - math.lgamma(df / 2) for df in self.df])
        return gammas - np.log(self.scale * np.sqrt(self.df * math.pi))

    def _squares(self, values: Floats) -> Floats:
        squares: Floats = np.square((values[:, None] - self.mean) / self.scale)
        return squares

    def log_likelihoods(self, values: Floats) -> Floats:
        result: Floats = self._peak - (self.df + 1) / 2 * np.log1p(self._squares(values) / self.df)
        return result

    def moments(self) -> tuple[Floats, Floats]:
        ratio = np.divide(self.df, self.df - 2, out=np.full_like(self.df, np.inf), where=self.df > 2)
        return self.mean, self.scale * np.sqrt(ratio)

    def grid(self) -> Floats:
        return self.mean + self.scale * np.sinh(np.linspace(-16, 16, 321))

    @classmethod
    def estimate(cls, values: Floats, weights: Floats, least_sd: float) -> Self:
        """By reweighted least squares, with four degrees of freedom: the customary choice for a robust fit."""
        start = Gaussian.estimate(values, weights, least_sd)
        fitted, total = cls(start.mean, start.sd, np.full_like(start.sd, 4)), weights.sum(axis=0)
        for _ in range(12):
            trusted = weights * (fitted.df + 1) / (fitted.df + fitted._squares(values))
            mean, sd = _mean_and_sd(values, trusted)
            fitted = cls(mean, np.maximum(sd * np.sqrt(trusted.sum(axis=0) / total), least_sd), fitted.df)
        return fitted


@dataclass(frozen=True)
class Poisson(Density):
    """For counts."""

    mean: Floats
    positive = ("mean",)
    counts = True

    @staticmethod
    def supports(values: Floats) -> Bools:
        whole: Bools = values == np.floor(np.abs(values))
        return whole

    def log_likelihoods(self, values: Floats) -> Floats:
        from scipy.special import gammaln

        log_factorials: Floats = np.where(self.supports(values), gammaln(values + 1), np.inf)
        return values[:, None] * np.log(self.mean) - self.mean - log_factorials[:, None]

    def moments(self) -> tuple[Floats, Floats]:
        return self.mean, np.sqrt(self.mean)

    def grid(self) -> Floats:
        return np.union1d(np.maximum(super().grid().round(), 0), np.arange(8.0))

    @classmethod
    def estimate(cls, values: Floats, weights: Floats, least_sd: float) -> Self:
        # Half a count is Jeffreys' prior. It keeps a state that only ever showed zero from ruling out a one.
        return cls((values @ weights + 0.5) / weights.sum(axis=0))


DENSITIES: dict[str, type[Density]] = {
    "gaussian": Gaussian,
    "lognormal": Lognormal,
    "student_t": StudentT,
    "poisson": Poisson,
}
