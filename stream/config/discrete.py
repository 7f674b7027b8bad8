"""The two kinds of estimator over named states: `posterior` and `hmm`."""

import math
from collections import Counter
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, PositiveInt, TypeAdapter, ValidationInfo, WrapValidator, model_validator

from stream.config.base import Duration, DurationOrZero, Model, Name, Probability, Problem, format_duration
from stream.config.entities import EntityNumbers
from stream.config.events import Alert, Cycle
from stream.config.inputs import Input
from stream.config.likelihoods import check_states, check_sum
from stream.config.limits import Limits
from stream.config.source import EstimatorConfig
from stream.inference.arrays import Floats
from stream.inference.chains.durations import count_ages

DEFAULT_WINDOW = 256
MOST_AGES = 200_000
MOST_LEARNED_STATES = 8
LATENESS = 5.0
MINUTE = 60.0
SAMPLES_IN_A_STAY = 10
"""A held value must give so many in a usual stay, or the shorter stays would be taken for noise."""
_STEPS_IN_A_LEARNERS_SAMPLE = 6
_FIRST_STAY = 20
"""In steps: what a model that learns takes each state to last, until it has seen better."""
_LONGEST_UNDECIDED = 7200.0
"""In seconds: a model that learns may have to wait out a long pause before it can end a segment."""


def _by_shape(mapping: Any, otherwise: Any) -> WrapValidator:
    """Validates a union by the value's shape, so that an error speaks only of the form that was meant."""
    adapters: dict[bool, TypeAdapter[Any]] = {}

    def validate(value: Any, _: Any, info: ValidationInfo) -> Any:
        keyed = isinstance(value, Mapping | Model)
        if keyed not in adapters:
            adapters[keyed] = TypeAdapter(mapping if keyed else otherwise)
        return adapters[keyed].validate_python(value, context=info.context)

    return WrapValidator(validate)


class Length(Model):
    """A typical duration."""

    mean: Duration
    sd: Duration


_Chance = Annotated[Probability, Field(allow_inf_nan=False)]
_Chances = dict[Name, _Chance]
_Weights = dict[Name, Annotated[float, Field(ge=0, allow_inf_nan=False)]]
_Mean = Annotated[Duration, Field(allow_inf_nan=False)]


class DiscreteConfig(EstimatorConfig):
    """What the kinds with named states share."""

    states: Annotated[_Chances | list[Name], _by_shape(_Chances, list[Name])]
    inputs: Annotated[dict[Name, Input], Field(min_length=1)]
    threshold: Annotated[_Chances | float, _by_shape(_Chances, _Chance)] | None = None
    hysteresis: Annotated[float, Field(ge=0, lt=1)] = 0.0
    confidence: Annotated[float, Field(gt=0, le=1)] = 1.0
    require_all: bool = False
    """Whether an estimate is stale until every input has been heard."""
    alerts: dict[Name, Alert] = Field(default_factory=dict)
    entities: dict[Name, EntityNumbers] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _states_agree(self) -> Self:
        if not self.states:
            raise Problem("there must be at least one state", "states")
        if twice := [name for name, count in Counter(self.names).items() if count > 1]:
            raise Problem(f"the state {twice[0]!r} is listed twice", "states")
        if isinstance(self.states, dict):
            check_sum(self.states, "states")
        for name, source in self.sources().items():
            source.check(self.names, "inputs", name)
        for entity in self.entities:
            for name, source in self.own_inputs(entity).items():
                likelihood = getattr(source, str(source.family))
                check_states(likelihood, self.names, "entities", entity, "inputs", name, str(source.family))
        for name, alert in self.alerts.items():
            check_states(alert.state or (), self.names, "alerts", name, "state", complete=False)
        if isinstance(self.threshold, dict):
            check_states(self.threshold, self.names, "threshold", complete=False)
            if len(self.threshold) == len(self.names):
                raise Problem("leave out a state, to be shown when none reaches its threshold", "threshold")
            if any(0 < level <= self.hysteresis for level in self.threshold.values()):
                raise Problem("it must be less than the threshold, or the state would never end", "hysteresis")
        elif self.threshold is not None and self.threshold < 0.5 and len(self.names) == 2:
            example = f"{{{self.names[0]}: {self.threshold:g}}}"
            raise Problem(f"both states could be past it, so say whose threshold it is: {example}", "threshold")
        return self

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.states)

    def rest_states(self) -> list[str]:
        """Those between cycles, or none if it reports no cycles."""
        return []

    def learned_inputs(self) -> list[str]:
        """Those whose likelihoods each entity learns as it runs."""
        return []

    def prior(self) -> Floats:
        weights = np.array([*self.states.values()]) if isinstance(self.states, dict) else np.ones(len(self.states))
        return weights / math.fsum(weights)

    def sources(self) -> dict[str, Input]:
        heard = {name: self.inherit(one, "inputs", name) for name, one in self.inputs.items() if not one.clock}
        if not heard:
            raise Problem("a clock cannot be the only input: entities begin with a reading", "inputs")
        lead = min(heard.items(), key=lambda pair: pair[1].entity_template() == "main")
        sources = {name: heard.get(name) or one.beside(*lead) for name, one in self.inputs.items()}
        return {
            name: source if source.evidence else source.model_copy(update={"evidence": self._default_evidence(name)})
            for name, source in sources.items()
        }

    def own_inputs(self, entity: str) -> dict[str, Input]:
        """The inputs for which this entity has numbers of its own, with those numbers. Nothing is inherited."""
        own = self.entities.get(entity)
        return own.applied_to(self.inputs, "entities", entity) if own else {}

    def _default_evidence(self, name: str) -> str:
        choice = "`each` if every reading is a new sample, or `latest` if only the current value counts"
        raise Problem(f"a posterior needs `evidence`, here or on the estimator: {choice}", "inputs", name)

    def independent_after(self, source: Input) -> float:
        """How long a `latest` value must be held to weigh as one sample."""
        return source.independent_after or MINUTE

    def check_limits(self, limits: Limits) -> None:
        if len(self.states) > limits.states:
            raise Problem(f"{len(self.states):,} states are more than limits.states, {limits.states:,}", "states")


class PosteriorConfig(DiscreteConfig):
    """States that never change."""

    kind: Literal["posterior"]
    decide_at: Annotated[float, Field(gt=0, le=1)] | None = None


class HmmConfig(DiscreteConfig):
    """States that change, by `transitions` or by `dwell` and `next`."""

    kind: Literal["hmm"]
    transitions: dict[Name, _Chances] | None = None
    step: Annotated[Duration, Field(ge=0.001)] | None = None
    dwell: dict[Name, Annotated[Length | float, _by_shape(Length, _Mean)]] | None = None
    next: dict[Name, Annotated[_Weights | list[Name], _by_shape(_Weights, list[Name])]] | None = None
    lateness: DurationOrZero = LATENESS
    window: PositiveInt | None = None
    cycle: Cycle | None = None
    learn: bool = False

    @model_validator(mode="after")
    def _can_learn(self) -> Self:
        if not self.learn:
            return self
        if not 2 <= len(self.states) <= MOST_LEARNED_STATES:
            raise Problem(
                f"`learn` tells apart from 2 to {MOST_LEARNED_STATES} states, not {len(self.states)}", "states"
            )
        learned = self.learned_inputs()
        for position, (name, source) in enumerate(self.inputs.items()):
            if not position and (name not in learned or not source.weight):
                cause = "with `learn`, the first input must be one number with some weight, by which the states rise"
                if source.is_symbolic:
                    cause += "; for symbols, leave out `learn`, and give their chances or let `fit` find them"
                raise Problem(cause, "inputs", name)
            if name not in learned and source.is_outline:
                cause = (
                    "`learn` finds the numbers of inputs that are one number; give this one's, or let `fit` find them"
                )
                raise Problem(cause, "inputs", name)
        for name, alert in self.alerts.items():
            if "false_alarm_every" in alert.model_fields_set:
                cause = "with `learn`, `abnormal` has a test of its own, whose rate cannot be set; `for` makes it rarer"
                raise Problem(cause, "alerts", name, "false_alarm_every")
        return self

    @model_validator(mode="after")
    def _moves_agree(self) -> Self:
        if self.transitions is not None:
            for key in ("dwell", "next"):
                if getattr(self, key) is not None:
                    raise Problem("give either `transitions`, or `dwell` and `next`", key)
            check_states(self.transitions, self.names, "transitions")
            for state, row in self.transitions.items():
                check_states(row, self.names, "transitions", state, complete=False)
                check_sum(row, "transitions", state)
        check_states(self.next or (), self.names, "next", complete=False)
        for state, targets in (self.next or {}).items():
            check_states(targets, self.names, "next", state, complete=False)
            if state in targets:
                raise Problem(
                    f"it lists where {state!r} goes when it ends; `dwell` says how long it stays", "next", state
                )
        if self.dwell is not None:
            self._check_dwell(self.dwell)
        if self.cycle:
            self.cycle.check(self.names)
        return self

    def rest_states(self) -> list[str]:
        return self.cycle.rest if self.cycle else list(self.names[: self.learn])

    def learned_inputs(self) -> list[str]:
        if not self.learn:
            return []
        return [name for name, one in self.inputs.items() if not (one.is_symbolic or one.fields or one.clock)]

    def _check_dwell(self, dwell: Mapping[str, Length | float]) -> None:
        if self.step is None:
            raise Problem("it needs `step`, such as 10s: how often the model moves on", "dwell")
        check_states(dwell, self.names, "dwell", complete=False)
        for state in self.names:
            if not self._exits(state):
                if state in dwell:
                    raise Problem(f"{state!r} has no next state, so it never ends and takes no dwell", "dwell", state)
            elif state not in dwell:
                raise Problem(f"nothing is given for the state {state!r}", "dwell")
            elif (mean := self.mean_dwell(state)) < self.step:
                cause = f"{format_duration(mean)} is shorter than the step, {format_duration(self.step)}"
                raise Problem(cause, "dwell", state)
        if (ages := self._ages()) > MOST_AGES:
            cause = f"the typical lengths span {ages:,} steps, and the limit is {MOST_AGES:,}: use a longer step"
            raise Problem(cause, "dwell")

    def _default_evidence(self, name: str) -> str:
        return "latest" if self.step else "each"

    def independent_after(self, source: Input) -> float:
        return source.independent_after or max(min(MINUTE, self._longest_sample()), self.step or 0)

    def _longest_sample(self) -> float:
        """The longest that the briefest state allows. Large weights and `confidence` are tuned to the minute."""
        if not self.step or self.confidence < 1 or any(one.weight > 1 for one in self.inputs.values()):
            return math.inf
        if not self.has_moves:
            return _STEPS_IN_A_LEARNERS_SAMPLE * self.step if self.learn else math.inf
        leave = 1 - float(self.matrix().diagonal().min())
        return round(self.step / leave / SAMPLES_IN_A_STAY, 3) if leave else math.inf

    @property
    def has_moves(self) -> bool:
        """False in an outline, which leaves them for `fit` to learn."""
        return self.transitions is not None or self.dwell is not None

    def mean_dwell(self, state: str) -> float:
        length = (self.dwell or {}).get(state, math.inf)
        return length.mean if isinstance(length, Length) else length

    def _exits(self, state: str) -> dict[str, float]:
        if (targets := (self.next or {}).get(state)) is None:
            return {other: 1.0 for other in self.names if other != state}
        weights = targets if isinstance(targets, dict) else dict.fromkeys(targets, 1.0)
        return {target: weight for target, weight in weights.items() if weight}

    def matrix(self) -> Floats:
        """The chance of each move in one step, from row to column. A typical length counts by its mean."""
        position = {name: index for index, name in enumerate(self.names)}
        matrix = np.zeros((len(position), len(position)))
        for state, index in position.items():
            row = self.transitions[state] if self.transitions else self._exits(state)
            leave = 1.0 if self.transitions else (self.step or 1) / self.mean_dwell(state)
            if self.learn and not self.has_moves and row:
                leave = 1 / _FIRST_STAY
            matrix[index, index] = 1 - leave
            total = math.fsum(row.values())
            matrix[index, [position[target] for target in row]] = [leave * weight / total for weight in row.values()]
        return matrix

    def lengths(self) -> dict[int, tuple[float, float]]:
        """The mean and sd, in steps, of each state that has a typical length, by its position."""
        dwell, step = self.dwell or {}, self.step or 1
        return {
            index: (length.mean / step, length.sd / step)
            for index, name in enumerate(self.names)
            if isinstance(length := dwell.get(name), Length)
        }

    def _ages(self) -> int:
        return sum(count_ages(*length) for length in self.lengths().values())

    def window_steps(self) -> int:
        """Paths disagree for as long as a typical length may last, so the default leaves room for that."""
        if self.learn:
            return self.window or DEFAULT_WINDOW + math.ceil(_LONGEST_UNDECIDED / (self.step or 1))
        return self.window or DEFAULT_WINDOW + self._ages()
