"""An input of a posterior or an HMM: where its values come from, and what they say about each state."""

import math
from collections.abc import Callable, Sequence
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field, PrivateAttr, model_validator

from stream.config import likelihoods
from stream.config.base import Duration, Model, Name, Probability, Problem
from stream.config.likelihoods import OTHERS, DensityByState, Joint, Part, Rows
from stream.config.source import Source
from stream.inference.likelihoods.base import Likelihood
from stream.inference.likelihoods.densities import DENSITIES
from stream.inference.likelihoods.tables import Table

FAMILIES = ("categorical", "bins", *DENSITIES, "mixture", "logistic", "joint_gaussian")
MOST_WEIGHT = 1000

_SMOOTHED_TWICE = "a rate is already smoothed, by its `over`"


class Rate(Model):
    """Turns a counter or a level into its change: measured `over` a span, and given `per` another."""

    over: Duration = 60.0
    per: Duration = 60.0


class Measure(Model):
    """How one number is made from a field: scaled, held to its range, and perhaps smoothed or turned into a rate."""

    field: Name | None = None
    scale: float = 1.0
    offset: float = 0.0
    range: tuple[float, float] | None = None
    rate: Rate | None = None
    smooth: Duration | None = None

    @model_validator(mode="after")
    def _is_smoothed_once(self) -> Self:
        if self.rate and self.smooth:
            raise Problem(_SMOOTHED_TWICE, "smooth")
        return self

    @property
    def remembers(self) -> bool:
        """Whether it depends on the entity's earlier readings."""
        return bool(self.rate or self.smooth)


def _as_measure(value: Any) -> Any:
    return value if isinstance(value, dict | Measure) else {"field": value}


class Input(Source, DensityByState):
    """One input: its source, and its likelihood in each state, from one of the families."""

    categorical: Rows | None = None
    bins: Rows | None = None
    ignore: list[Name] = Field(default_factory=list)
    mixture: dict[Name, list[Part]] | None = None
    logistic: dict[Name, dict[Name, Annotated[float, Field(ge=-1e6, le=1e6)]]] | None = None
    joint_gaussian: dict[Name, Joint] | None = None
    fields: Annotated[list[Annotated[Measure, BeforeValidator(_as_measure)]], Field(min_length=1)] | None = None
    scale: float = 1.0
    offset: float = 0.0
    rate: Rate | None = None
    smooth: Duration | None = None
    clock: Literal["hour", "weekday"] | None = None
    weight: Annotated[float, Field(ge=0, le=MOST_WEIGHT)] = 1.0
    independent_after: Duration | None = None
    silence: dict[Name, Probability] | None = None
    unreadable: Literal["reject", "missing"] = "reject"

    _paths: tuple[str, ...] = PrivateAttr(())

    @model_validator(mode="before")
    @classmethod
    def _empty_is_an_outline(cls, data: Any) -> Any:
        return {} if data is None else data

    @model_validator(mode="after")
    def _keys_agree(self) -> Self:
        given = [name for name in FAMILIES if getattr(self, name) is not None]
        if len(given) > 1:
            raise Problem(f"an input has one likelihood, not both {given[0]} and {given[1]}", given[1])
        if self.ignore and self.family not in ("categorical", "bins"):
            raise Problem("it lists symbols or bins that say nothing, so it goes with categorical or bins", "ignore")
        if self.categorical is not None or self.fields:
            for key in sorted(self.model_fields_set & {"scale", "offset", "rate", "smooth"}):
                cause = "give it on each of the fields" if self.fields else "symbols are not numbers: use bins"
                raise Problem(f"{key} cannot be used here; {cause}", key)
        if self.rate and self.smooth:
            raise Problem(_SMOOTHED_TWICE, "smooth")
        if self.clock:
            allowed = {"clock", "weight", "independent_after", "ignore", *FAMILIES} - {"categorical", "joint_gaussian"}
            for key in sorted(self.model_fields_set - allowed):
                raise Problem(f"a clock is a number that needs no message, so it takes no {key}", key)
        self._check_fields()
        if OTHERS not in self.ignore:
            for state, row in (self.categorical or self.bins or {}).items():
                if row:
                    likelihoods.check_sum(row, str(self.family), state)
        if self.bins:
            likelihoods.check_bins(self.bins, self.ignore)
        if self.mixture:
            likelihoods.check_mixture(self.mixture)
        for state, points in (self.logistic or {}).items():
            likelihoods.log_odds_points(points, "logistic", state)
        return self

    def _check_fields(self) -> None:
        if self.fields is None:
            if self.joint_gaussian is not None:
                raise Problem("it needs `fields`: the list of the numbers that it describes", "joint_gaussian")
            return
        if self.family not in (None, "joint_gaussian"):
            raise Problem(f"several fields take a joint_gaussian, not {self.family}", "fields")
        for state, joint in (self.joint_gaussian or {}).items():
            if len(joint.mean) != len(self.fields):
                cause = f"there are {len(joint.mean)} means for {len(self.fields)} fields"
                raise Problem(cause, "joint_gaussian", state, "mean")

    @property
    def family(self) -> str | None:
        return next((name for name in FAMILIES if getattr(self, name) is not None), None)

    @property
    def is_outline(self) -> bool:
        """Whether its numbers are left for `fit` to learn, as in `{}` or `gaussian: {}`."""
        return not (getattr(self, self.family) if self.family else self.silence)

    @property
    def is_symbolic(self) -> bool:
        """One that has only a `silence` takes any value, as a symbol."""
        return self.categorical is not None or (self.family is None and not self.is_outline)

    def check(self, states: Sequence[str], *keys: str | int) -> None:
        """What can only be checked against its estimator. Call it on the input as inherited."""
        if self.family and not self.is_outline:
            likelihoods.check_states(getattr(self, self.family), states, *keys, self.family)
        for state, row in (self.categorical or self.bins or {}).items():
            if not row:
                raise Problem(f"the row {state!r} is empty", *keys, str(self.family), state)
        if self.silence is not None:
            likelihoods.check_states(self.silence, states, *keys, "silence", complete=bool(self.silence))
            if self.hold is None:
                raise Problem("it needs `hold`: how long the input is unheard before it is silent", *keys, "silence")

    def beside(self, name: str, other: "Input") -> "Input":
        """A clock is routed as another input is, and so is no new topic or field to anything that reads messages."""
        keys = {key: getattr(other, key) for key in Source.model_fields}
        clock = self.model_copy(update=keys | {"evidence": "latest", "hold": None, "availability": None, "range": None})
        clock._paths = other.value_paths(name)
        return clock

    def measures(self) -> list[Measure]:
        own = Measure.model_construct(**{key: getattr(self, key) for key in Measure.model_fields})
        return [one.model_copy(update={"range": one.range or self.range}) for one in self.fields or [own]]

    def value_paths(self, name: str) -> tuple[str, ...]:
        return self._paths or tuple(dict.fromkeys(measure.field or name for measure in self.measures()))

    def table(self, states: Sequence[str], spelling: Callable[[str], str] = str) -> dict[str, list[float]] | None:
        """Each symbol's or bin's probability in each state. Symbols are the same if `spelling` makes them so.

        What a row leaves out has the probability of its "*", or else none. What is ignored has 1 in every state.
        """
        rows = self.categorical or self.bins
        if not rows or not states:
            return None
        spelled: list[dict[str, float]] = [{} for _ in states]
        for row, state in zip(spelled, states, strict=True):
            total = 1 if OTHERS in self.ignore else math.fsum(rows[state].values())
            for text, probability in rows[state].items():
                row[spelling(text)] = row.get(spelling(text), 0) + probability / total
        outcomes = dict.fromkeys(text for row in spelled for text in row)
        table = {text: [row.get(text, row.get(OTHERS, 0.0)) for row in spelled] for text in outcomes}
        return table | {spelling(text): [1.0] * len(states) for text in self.ignore}

    def likelihood(self, states: Sequence[str]) -> Likelihood:
        """The likelihood of a numeric input. That of symbols is in `table`."""
        if table := self.table(states):
            others = table.pop(OTHERS, [0.0] * len(states))
            bins = sorted(table, key=likelihoods.parse_bin)
            lows, highs = np.array([likelihoods.parse_bin(text) for text in bins]).reshape(-1, 2).T
            return Table(lows.copy(), highs, np.array([*(table[text] for text in bins), others]))
        family = str(self.family)
        by_state = [getattr(self, family)[state] for state in states]
        if family in DENSITIES:
            return likelihoods.density(family, by_state)
        if self.logistic:
            return likelihoods.logistic(by_state)
        return likelihoods.mixture(by_state) if self.mixture else likelihoods.joint_gaussian(by_state)
