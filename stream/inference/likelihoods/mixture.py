"""Each state as a weighted sum of parts, which may be of different families."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stream.inference.arrays import Floats, Ints
from stream.inference.likelihoods.base import Likelihood, log
from stream.inference.likelihoods.densities import Density


@dataclass(frozen=True)
class Mixture(Likelihood):
    """A weighted sum of densities for each state."""

    densities: tuple[Density, ...]
    """Their columns, side by side, are the parts."""
    weights: Floats
    states: Ints
    """The state that each part belongs to. Every state has one at least."""

    @cached_property
    def _by_state(self) -> tuple[Ints, Ints]:
        order = np.argsort(self.states, kind="stable")
        return order, np.flatnonzero(np.diff(self.states[order], prepend=-1))

    @cached_property
    def _log_weights(self) -> Floats:
        return log(self.weights)

    def log_parts(self, values: Floats) -> Floats:
        """Each part's weighted log likelihood, values by parts."""
        return np.hstack([density.log_likelihoods(values) for density in self.densities]) + self._log_weights

    def log_likelihoods(self, values: Floats) -> Floats:
        order, starts = self._by_state
        return np.logaddexp.reduceat(self.log_parts(values)[:, order], starts, axis=1)

    def entropy(self) -> Floats:
        parts = [one for density in self.densities for one in density.split()]
        order, starts = self._by_state
        result = []
        for own in np.split(order, starts[1:]):
            alone = Mixture(tuple(parts[part] for part in own), self.weights[own], np.zeros_like(own))
            result.append(-sum(self.weights[part] * parts[part].average(alone) for part in own if self.weights[part]))
        return np.array(result)

    def moments(self) -> tuple[Floats, Floats]:
        mean, sd = np.hstack([density.moments() for density in self.densities])
        return mean, sd
