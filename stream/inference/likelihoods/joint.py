"""Several correlated numbers as one Gaussian for each state."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stream.inference.arrays import Floats
from stream.inference.likelihoods.base import Likelihood


@dataclass(frozen=True)
class JointGaussian(Likelihood):
    """The multivariate normal distribution."""

    mean: Floats
    """States by fields."""
    covariance: Floats
    """States by fields by fields."""
    joint = True

    @cached_property
    def _whitening(self) -> tuple[Floats, Floats]:
        root = np.linalg.cholesky(self.covariance)
        log_determinants = np.log(np.diagonal(root, axis1=1, axis2=2)).sum(axis=1)
        return np.linalg.inv(root), -log_determinants - self.mean.shape[1] / 2 * math.log(2 * math.pi)

    def log_likelihoods(self, values: Floats) -> Floats:
        """Fields that are NaN are left out, and the rest are weighed by their marginal distribution."""
        known = ~np.isnan(values)
        if known.all():
            return self._of_whole_rows(values)
        result = np.zeros((len(values), len(self.mean)))
        patterns, pattern_of = np.unique(known, axis=0, return_inverse=True)
        for number, kept in enumerate(patterns):
            rows = pattern_of.ravel() == number
            marginal = JointGaussian(self.mean[:, kept], self.covariance[:, kept][:, :, kept])
            result[rows] = marginal._of_whole_rows(values[rows][:, kept])
        return result

    def _of_whole_rows(self, values: Floats) -> Floats:
        # Sums run in a fixed order: a matrix product would round differently for each size of batch.
        inverse_root, peak = self._whitening
        offsets = [values[:, field] - self.mean[:, field, None] for field in range(values.shape[1])]
        squares = np.zeros((len(peak), len(values)))
        for row in range(len(offsets)):
            squares += np.square(sum(inverse_root[:, row, field, None] * offsets[field] for field in range(row + 1)))
        return peak - 0.5 * squares.T

    def entropy(self) -> Floats:
        entropy: Floats = self.mean.shape[1] / 2 - self._whitening[1]
        return entropy

    def moments(self) -> tuple[Floats, Floats]:
        return self.mean.T, np.sqrt(np.diagonal(self.covariance, axis1=1, axis2=2)).T
