"""How each family of likelihoods is learned from weighted values, and written into a config."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby, pairwise
from operator import itemgetter
from typing import Any

import numpy as np

from stream.config.likelihoods import OTHERS
from stream.inference.arrays import Bools, Floats
from stream.inference.likelihoods.base import Likelihood
from stream.inference.likelihoods.binning import telling_edges
from stream.inference.likelihoods.densities import DENSITIES, Density, Gaussian
from stream.inference.likelihoods.joint import JointGaussian
from stream.inference.likelihoods.logistic import Logistic
from stream.inference.likelihoods.mixture import Mixture
from stream.inference.likelihoods.regression import choose_knots
from stream.inference.likelihoods.tables import Table
from stream.learning.rounding import figures, shares, to_places

_DOUBT = 0.01
"""The chance that a value has nothing to do with the state."""
_NAMES = {family: name for name, family in DENSITIES.items()}


class Family(ABC):
    """A kind of likelihood that can be learned."""

    name: str
    """Its key in the config."""

    def supports(self, values: Floats) -> Bools:
        return ~np.isnan(values)

    def learn(self, values: Floats, weights: Floats, least_sd: Any) -> Likelihood:
        """`weights` is values by states. A state with next to none is given the values of all states."""
        usable = self.supports(values) & (weights @ np.ones(weights.shape[1]) > 0)
        if not usable.all():
            values, weights = values[usable], weights[usable]
        if not len(values):
            values, weights = np.ones((1, *values.shape[1:])), np.ones((1, weights.shape[1]))
        if (lacking := np.ones(len(values)) @ weights < 0.5).any():
            weights = weights + np.outer(weights.sum(axis=1) / weights.sum(), 2 * lacking)
        return self._learn(values, weights, least_sd)

    @abstractmethod
    def _learn(self, values: Floats, weights: Floats, least_sd: Any) -> Likelihood: ...

    @abstractmethod
    def write(self, learned: Any) -> list[Any]:
        """What each state has under the family's key."""


def _parameters(density: Density) -> dict[str, float]:
    """A location is rounded by the spread, since 101,325 give or take 2 needs six figures."""
    mean, sd = (float(moment[0]) for moment in density.moments())
    spread = sd if math.isfinite(sd) else mean
    written = {}
    for position, (name, (value,)) in enumerate(density.parameters().items()):
        least = min(spread, value) if name in density.positive else spread
        written[name] = figures(value) if position else figures(value, of=least)
    return written


@dataclass
class DensityFamily(Family):
    """One density of the same kind for each state."""

    name: str

    def supports(self, values: Floats) -> Bools:
        return DENSITIES[self.name].supports(values)

    def _learn(self, values: Floats, weights: Floats, least_sd: float) -> Likelihood:
        return DENSITIES[self.name].estimate(values, weights, least_sd)

    def write(self, learned: Density) -> list[Any]:
        return [_parameters(one) for one in learned.split()]


@dataclass
class SharedSpread(DensityFamily):
    """Gaussians with one sd, whose evidence grows steadily with the value and never turns round in a tail."""

    name: str = "gaussian"

    def _learn(self, values: Floats, weights: Floats, least_sd: float) -> Likelihood:
        own = Gaussian.estimate(values, weights, least_sd)
        return Gaussian(own.mean, np.full_like(own.sd, math.sqrt(np.average(own.sd**2, weights=weights.sum(axis=0)))))


@dataclass
class MixtureFamily(Family):
    """Several densities for each state."""

    parts: Sequence[Sequence[str]]
    """For each state, the families of its parts, which start from rising shares of its values."""
    wary: bool = False
    """Whether every state gets the same faint, wide part too, so that a value far from all of them says nothing."""
    name: str = "mixture"

    def supports(self, values: Floats) -> Bools:
        names = {name for own in self.parts for name in own}
        supported: Bools = np.logical_or.reduce([DENSITIES[name].supports(values) for name in names])
        return supported

    def _learn(self, values: Floats, weights: Floats, least_sd: float) -> Likelihood:
        alone = [self._of_one_state(own, values, weights[:, state], least_sd) for state, own in enumerate(self.parts)]
        if self.wary:
            everything = Gaussian.estimate(values, weights @ (1 / weights.sum(axis=0))[:, None], least_sd)
            wide = Gaussian(everything.mean, 3 * everything.sd)
            alone = [
                Mixture((*one.densities, wide), np.append((1 - _DOUBT) * one.weights, _DOUBT), one.states)
                for one in alone
            ]
        return Mixture(
            tuple(density for one in alone for density in one.densities),
            np.concatenate([one.weights for one in alone]),
            np.repeat(np.arange(len(alone)), [len(one.weights) for one in alone]),
        )

    @staticmethod
    def _of_one_state(names: Sequence[str], values: Floats, weights: Floats, least_sd: float) -> Mixture:
        values, position = np.unique(values[weights > 1e-9], return_inverse=True)
        weights = np.bincount(position, weights[weights > 1e-9]).astype(float)
        ranks = (np.cumsum(weights) - weights / 2) / weights.sum()
        owed = np.eye(len(names))[np.minimum((ranks * len(names)).astype(int), len(names) - 1)] + 1e-6
        before, runs = (
            -math.inf,
            [(name, [n for n, _ in run]) for name, run in groupby(enumerate(names), itemgetter(1))],
        )
        for _ in range(40):
            masses = owed * weights[:, None]
            densities = [DensityFamily(name).learn(values, masses[:, own], least_sd) for name, own in runs]
            totals = masses.sum(axis=0) + 0.5
            mixture = Mixture(tuple(densities), totals / totals.sum(), np.zeros(len(names), np.int64))  # type: ignore[arg-type]
            logs = np.maximum(mixture.log_parts(values), -1e6)
            sums = np.logaddexp.reduce(logs, axis=1)
            owed, gained = np.exp(logs - sums[:, None]), sums @ weights / weights.sum()
            if gained - before < 1e-4:
                break
            before = gained
        return replace(mixture, densities=tuple(one for run in mixture.densities for one in run.split()))

    def write(self, learned: Mixture) -> list[Any]:
        written = []
        for state in range(len(self.parts)):
            own = np.flatnonzero(learned.states == state).tolist()
            weights = shares(map(str, own), learned.weights[own]).values()
            densities = [learned.densities[part] for part in own]
            parts = zip(weights, densities, strict=True)
            written.append([{"weight": weight, _NAMES[type(one)]: _parameters(one)} for weight, one in parts])
        return written


@dataclass
class FixedTable(Family):
    """Symbols or bins that are already known, by their names and closed ends."""

    name: str
    outcomes: dict[str, tuple[float, float]]
    others: bool = True
    """Whether to leave a chance for anything else."""
    ignored: Sequence[str] = ()
    _names: list[str] = field(init=False)

    def __post_init__(self) -> None:
        self._names = [*sorted(self.outcomes, key=self.outcomes.__getitem__), OTHERS]

    def _learn(self, values: Floats, weights: Floats, least_sd: float) -> Likelihood:
        lows, highs = np.array(sorted(self.outcomes.values())).reshape(-1, 2).T
        blend = _DOUBT if self.name == "bins" else 0
        table = _counted(Table(lows, highs, np.empty(0)), values, weights, self.others, blend)
        table.probabilities[[name in self.ignored for name in self._names]] = 1
        return table

    def write(self, learned: Table) -> list[Any]:
        # Ignored outcomes have lost their own shares, so the rest are written as they are, and one takes up the slack.
        order = [*self.outcomes, *[OTHERS] * self.others]
        telling = [name for name in order if name not in self.ignored]
        columns = learned.probabilities[[self._names.index(name) for name in telling]].T
        if OTHERS in self.ignored:
            return [dict(zip(telling, map(figures, column), strict=True)) for column in columns]
        slack = list(self.ignored[:1])
        return [shares(telling + slack, [*column, *[1 - column.sum()] * len(slack)]) for column in columns]


def _counted(empty: Table, values: Floats, weights: Floats, others: bool, blend: float) -> Table:
    size = len(empty.lows) + 1
    outcomes = empty.outcomes(values) % size
    counts = np.array([np.bincount(outcomes, own, size) for own in weights.T]).T + 0.5
    unseen = others and (counts[-1] == 0.5).all()
    counts[-1] *= others and not unseen
    probabilities = counts / counts.sum(axis=0)
    probabilities += blend * probabilities.mean(axis=1, keepdims=True)
    # What was never seen is equally rare in every state, and so says nothing.
    probabilities[-1] += 1e-4 * unseen
    return Table(empty.lows, empty.highs, probabilities / probabilities.sum(axis=0))


@dataclass
class ChosenBins(Family):
    """Bins that cover every number. No bin is taken as proof, which is what lets them outlast a sensor's drift."""

    most: int
    name: str = "bins"

    def _learn(self, values: Floats, weights: Floats, least_sd: float) -> Likelihood:
        edges = telling_edges(values, weights, self.most)
        empty = Table(np.r_[-np.inf, edges], np.r_[np.nextafter(edges, -np.inf), np.inf], np.empty(0))
        return _counted(empty, values, weights, others=False, blend=_DOUBT)

    def write(self, learned: Table) -> list[Any]:
        edges = [to_places(edge, 300) for edge in learned.lows[1:]]
        inner = [f"[{low}, {high})" for low, high in pairwise(edges)]
        names = [f"< {edges[0]}", *inner, f">= {edges[-1]}"] if edges else [OTHERS]
        return [shares(names, column) for column in learned.probabilities[:-1].T]


@dataclass
class LogisticFamily(Family):
    """Log odds at a few values. Alone, an input has them from its own counts; see `logistic.py` for all together."""

    name: str = "logistic"

    def _learn(self, values: Floats, weights: Floats, least_sd: float) -> Likelihood:
        knots = choose_knots(values, weights, 3 * weights.shape[1])
        counts = np.array([np.interp(values, knots, peak) for peak in np.eye(len(knots))]) @ weights + 0.5
        chances = counts / counts.sum(axis=0)
        return Logistic(knots, np.log(chances + _DOUBT * chances.mean(axis=1, keepdims=True)))

    def write(self, learned: Logistic) -> list[Any]:
        """With two states, the first is the zero that the second is measured from."""
        odds, knots = learned.log_odds, [str(to_places(knot, 300)) for knot in learned.knots]
        odds = odds - (odds[:, :1] if odds.shape[1] == 2 else odds.mean(axis=1, keepdims=True))
        size = np.abs(odds).max()
        return [
            {knot: figures(value, of=size) for knot, value in zip(knots, own, strict=True) if own.any()}
            or {knots[0]: 0}
            for own in odds.T
        ]


@dataclass
class JointFamily(Family):
    """A multivariate normal for each state."""

    shared: bool
    """Whether all states have the same covariance."""
    name: str = "joint_gaussian"

    def supports(self, values: Floats) -> Bools:
        return np.asarray(~np.isnan(values).any(axis=1))

    def _learn(self, values: Floats, weights: Floats, least_sd: Floats) -> Likelihood:
        totals, size = weights.sum(axis=0), values.shape[1]
        means = weights.T @ values / totals[:, None]
        pairs = zip(means, weights.T, strict=True)
        scatter = np.array([(values - mean).T * own @ (values - mean) for mean, own in pairs])
        if self.shared:
            scatter, totals = scatter.sum(axis=0) + 0 * scatter, np.full_like(totals, totals.sum())
        covariance = scatter / totals[:, None, None]
        variances = np.maximum(np.diagonal(covariance, axis1=1, axis2=2), least_sd**2)
        # Weaker correlations keep the matrix sound after rounding, and when one field nearly copies another.
        covariance *= 0.95 if self.shared else 0.995
        covariance[:, range(size), range(size)] = variances
        return JointGaussian(means, covariance)

    def write(self, learned: JointGaussian) -> list[Any]:
        written = []
        for mean, covariance in zip(learned.mean, learned.covariance, strict=True):
            sd = np.sqrt(np.diag(covariance))
            correlation = (covariance + covariance.T) / 2 / np.outer(sd, sd)
            places = 3 if self.shared or len(sd) < 10 else 5
            written.append(
                {
                    "mean": [figures(value, of=spread) for value, spread in zip(mean, sd, strict=True)],
                    "sd": [figures(spread) for spread in sd],
                    "correlation": [[to_places(value, places) for value in row] for row in correlation],
                }
            )
        return written
