"""How each family of likelihoods is written in the config, and how it becomes arrays."""

import dataclasses
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from pydantic import create_model, model_validator

from stream.config.base import Model, Name, Positive, Probability, Problem
from stream.errors import suggestion
from stream.inference.likelihoods.densities import DENSITIES, Density
from stream.inference.likelihoods.joint import JointGaussian
from stream.inference.likelihoods.logistic import Logistic
from stream.inference.likelihoods.mixture import Mixture

OTHERS = "*"
Rows = dict[Name, dict[Name, Probability]]

# Room for probabilities that were rounded to three places, such as six of 0.167.
_SUM_TOLERANCE = 0.005


def check_sum(row: Mapping[Any, float], *keys: str | int) -> None:
    if abs((total := math.fsum(row.values())) - 1) > _SUM_TOLERANCE:
        raise Problem(f"the row{f' {keys[-1]!r}' if keys else ''} sums to {total:.6g}, not 1", *keys)


def check_states(given: Iterable[str], states: Sequence[str], *keys: str | int, complete: bool = True) -> None:
    known, named = set(states), dict.fromkeys(given)
    for state in named:
        if state not in known:
            raise Problem(f"unknown state {state!r}; {suggestion(state, states)}", *keys, state)
    if complete and (lacking := [state for state in states if state not in named]):
        raise Problem(f"nothing is given for the state {lacking[0]!r}", *keys)


def _parameters(family: type[Density]) -> type[Model]:
    names = [field.name for field in dataclasses.fields(family)]
    fields: dict[str, Any] = {name: (Positive if name in family.positive else float, ...) for name in names}
    return create_model(family.__name__, __base__=Model, **fields)


_PARAMETERS: dict[str, Any] = {name: _parameters(family) for name, family in DENSITIES.items()}

if TYPE_CHECKING:
    OneDensity = Model
    DensityByState = Model
else:
    OneDensity = create_model(
        "OneDensity", __base__=Model, **{name: (model | None, None) for name, model in _PARAMETERS.items()}
    )
    DensityByState = create_model(
        "DensityByState",
        __base__=Model,
        **{name: (dict[Name, model] | None, None) for name, model in _PARAMETERS.items()},
    )


def density(family: str, columns: Sequence[Model]) -> Density:
    names = _PARAMETERS[family].model_fields
    return DENSITIES[family](**{name: np.array([getattr(column, name) for column in columns]) for name in names})


class Part(OneDensity):
    """One part of a state's mixture."""

    weight: Probability = 1.0

    @model_validator(mode="after")
    def _has_one_family(self) -> Self:
        if sum(getattr(self, name) is not None for name in DENSITIES) != 1:
            raise Problem(f"a part of a mixture takes exactly one of {', '.join(DENSITIES)}")
        return self

    @property
    def family(self) -> str:
        return next(name for name in DENSITIES if getattr(self, name) is not None)


def check_mixture(parts: Mapping[str, Sequence[Part]]) -> None:
    for state, own in parts.items():
        check_sum(dict(enumerate(part.weight for part in own)), "mixture", state)
    if len({DENSITIES[part.family].counts for own in parts.values() for part in own}) > 1:
        raise Problem("probabilities of counts and densities of measurements cannot be compared", "mixture")


def mixture(by_state: Sequence[Sequence[Part]]) -> Mixture:
    totals = [sum(part.weight for part in own) for own in by_state]
    parts = sorted(((part, state) for state, own in enumerate(by_state) for part in own), key=lambda p: p[0].family)
    families = dict.fromkeys(part.family for part, _ in parts)
    return Mixture(
        tuple(density(name, [getattr(part, name) for part, _ in parts if part.family == name]) for name in families),
        np.array([part.weight / totals[state] for part, state in parts]),
        np.array([state for _, state in parts]),
    )


class Joint(Model):
    """One state of a joint Gaussian."""

    mean: list[float]
    sd: list[Positive]
    correlation: list[list[float]] | None = None

    @model_validator(mode="after")
    def _is_a_distribution(self) -> Self:
        size = len(self.mean)
        if len(self.sd) != size:
            raise Problem(f"there are {len(self.sd)} standard deviations for {size} means", "sd")
        if self.correlation is not None:
            if [len(row) for row in self.correlation] != [size] * size or not size:
                raise Problem(f"for {size} means it needs {size} rows of {size} numbers", "correlation")
            matrix = np.array(self.correlation)
            if not (np.allclose(matrix, matrix.T) and np.allclose(np.diag(matrix), 1)):
                raise Problem("it must be symmetric, with ones on the diagonal", "correlation")
            if np.linalg.eigvalsh(matrix)[0] < 1e-12:
                raise Problem("these correlations cannot all hold, or make one field a copy of others", "correlation")
        return self


def joint_gaussian(by_state: Sequence[Joint]) -> JointGaussian:
    covariances = [np.outer(one.sd, one.sd) * (one.correlation or np.eye(len(one.sd))) for one in by_state]
    return JointGaussian(np.array([one.mean for one in by_state]), np.array(covariances))


def log_odds_points(row: Mapping[str, float], *keys: str) -> list[tuple[float, float]]:
    """One state's values and their log odds, in rising order of the value."""
    points: dict[float, float] = {}
    for text, odds in row.items():
        try:
            value = float(text)
        except ValueError:
            value = math.nan
        if not math.isfinite(value) or value in points:
            raise Problem(f"{text!r} is not a new number; write values and their log odds, as {{0: -2, 400: 3}}", *keys)
        points[value] = odds
    if not points:
        raise Problem("give at least one value and its log odds, such as {0: 0}", *keys)
    return sorted(points.items())


def logistic(by_state: Sequence[Mapping[str, float]]) -> Logistic:
    lines = [np.array(log_odds_points(row)).T for row in by_state]
    knots = np.unique(np.concatenate([values for values, _ in lines]))
    return Logistic(knots, np.array([np.interp(knots, values, odds) for values, odds in lines]).T)


_ONE_SIDED = {"<": "(-inf,{})", "<=": "(-inf,{}]", ">": "({},inf)", ">=": "[{},inf)", "": "[{0},{0}]"}


def parse_bin(text: str, *keys: str) -> tuple[float, float]:
    """The least and the greatest float in a bin."""
    interval = text.strip()
    if one_sided := re.fullmatch(r"([<>]=?|)([^,]*)", interval):
        interval = _ONE_SIDED[one_sided[1]].format(one_sided[2])
    try:
        low, high = map(float, interval[1:-1].split(","))
        low = {"[": low, "(": math.nextafter(low, math.inf)}[interval[0]]
        high = {"]": high, ")": math.nextafter(high, -math.inf)}[interval[-1]]
    except (ValueError, KeyError):
        raise Problem(f"{text!r} is not a bin such as '< 5', '[5, 10)', '(10, 20]', '> 20' or '0'", *keys) from None
    if not low <= high:
        raise Problem(f"no number lies in the bin {text!r}", *keys)
    return low, high


def check_bins(rows: Mapping[str, Mapping[str, float]], ignored: Sequence[str]) -> None:
    places: dict[str, tuple[str, ...]] = dict.fromkeys(ignored, ("ignore",))
    places |= {text: ("bins", state, text) for state, row in rows.items() for text in row}
    bins = sorted((parse_bin(text, *keys), text) for text, keys in places.items() if text != OTHERS)
    for ((_, high), earlier), ((low, _), later) in pairwise(bins):
        if low <= high:
            raise Problem(f"the bins {earlier!r} and {later!r} overlap", *places[later])
