"""One posterior or HMM for use from Python, without MQTT, on the kernels that the service runs."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from stream.config.base import as_name
from stream.config.discrete import DiscreteConfig
from stream.config.inputs import FAMILIES
from stream.config.loading import parse_config
from stream.errors import ConfigError, UnreadableError, suggestion
from stream.estimators.discrete.inputs import Inputs
from stream.estimators.discrete.model import build_model
from stream.estimators.discrete.online.driver import FINISH, READ, REJECTED, RESET
from stream.estimators.discrete.online.memory import Rows
from stream.estimators.discrete.online.paths import open_runs
from stream.estimators.discrete.online.records import VALUE
from stream.estimators.discrete.online.table import NONE_RETAINED, EntityTable
from stream.estimators.output import Output
from stream.inference.arrays import Floats
from stream.readings.messages import Match, Message, Readings

States = Sequence[Any] | Mapping[Any, float]

_LIKELIHOOD_KEYS = [family for family in FAMILIES if family != "joint_gaussian"] + ["ignore"]
_SETTINGS = ["threshold", "hysteresis", "confidence"]
_VALUES_KEPT = 4096
_LARGEST = 1e100


class Segment(NamedTuple):
    """A run of one state, from step `first` to step `last`, counted from 1."""

    state: str
    first: int
    last: int
    exact: bool
    broken: bool


class _Belief:
    def __init__(self, settings: dict[str, Any], options: dict[str, Any]) -> None:
        if unknown := options.keys() - {*_LIKELIHOOD_KEYS, *_SETTINGS}:
            key = min(unknown)
            raise ConfigError(f"unknown argument {key!r}; {suggestion(key, _LIKELIHOOD_KEYS + _SETTINGS)}")
        likelihood = {key: options.pop(key) for key in _LIKELIHOOD_KEYS if key in options}
        self._has_likelihood = bool(likelihood)
        if not likelihood:
            likelihood = {"categorical": {state: {"*": 1} for state in settings["states"]}}
        written = settings | options | {"topic": "value", "evidence": "each", "inputs": {"value": likelihood}}
        config = parse_config({"estimators": {"model": written}}).estimators["model"]
        assert isinstance(config, DiscreteConfig)

        self.states = config.names
        self._inputs = Inputs(config.sources(), self.states, "model")
        self._lowest, self._highest = math.inf, -math.inf
        """Numbers between these need no reading or checking."""
        if (source := config.inputs["value"]).categorical is None:
            self._likelihood = source.likelihood(self.states)
            (lows,), (highs,) = self._likelihood.plausible()
            widest = np.argmax(highs - lows)
            self._lowest, self._highest = max(float(lows[widest]), -_LARGEST), min(float(highs[widest]), _LARGEST)
        self._store = EntityTable(build_model(config, self._inputs), self._drain)
        self._store.take_slots(1)
        self._segments: list[Segment] = []
        self._known: dict[Any, Floats] = {}

        # One row that is refilled for each reading. Memory views are the quickest way to single numbers.
        slots, zero, logs = np.zeros(1, np.int64), np.zeros(1), np.zeros((1, 1, len(self.states)))
        self._row = Rows(slots, zero, zero, NONE_RETAINED, np.full((1, 1), VALUE, np.int8), np.zeros((1, 1)), logs)
        self._slot, self._logs, self._state = slots.data, logs[0], self._store.memory.estimates["state"].data
        self._number = np.zeros(1)
        self.reset()

    def update(self, value: Any) -> str:
        """Takes one reading, or None for a missing one, and returns the state. An error changes nothing."""
        if isinstance(value, float) and self._lowest <= value <= self._highest:
            self._number[0] = value
            self._logs[...] = self._likelihood.log_likelihoods(self._number)
        else:
            logs = self._known.get(value) if type(value) in (str, int) else None
            self._logs[...] = self._read(value) if logs is None else logs
        self._store.work(READ)
        if self._slot[0] == REJECTED:
            self._slot[0] = 0
            raise UnreadableError("impossible", f"{value!r} is impossible in every state that is still possible")
        return self.states[self._state[0]]

    def _read(self, value: Any) -> Floats:
        if value is None:
            return np.zeros(len(self.states))
        if not self._has_likelihood:
            return self._checked(value)
        value = value.item() if isinstance(value, np.generic) else value
        out, zero = Output(), np.zeros(1)
        readings = Readings(["main"], [value], [Match((0,), {})], [Message("value", "", 0)], zero, zero)
        evidence = self._inputs.read(readings, out)
        if not len(evidence.rows):
            reason = out.rejections[0].reason if out.rejections else f"{value!r} is neither a number nor a symbol"
            raise UnreadableError(out.rejections[0].code if out.rejections else "unreadable", reason)
        logs: Floats = evidence.log_likelihoods[0]
        if type(value) in (str, int) and len(self._known) < _VALUES_KEPT:
            self._known[value] = logs
        return logs

    def _checked(self, value: Any) -> Floats:
        try:
            logs = np.asarray(value, np.float64)
        except (TypeError, ValueError):
            logs = np.zeros(0)
        if logs.shape != (len(self.states),) or not logs.max() < math.inf:
            wanted = f"a log likelihood for each of the {len(self.states)} states"
            raise UnreadableError("unreadable", f"a model with no likelihood takes {wanted}, not {value!r}")
        return logs

    def reset(self) -> None:
        """Goes back to the prior."""
        self._run(RESET)

    def _run(self, task: int) -> None:
        self._store.run(task, np.zeros(1, np.int64), 0)
        self._store.load(self._row)

    def _drain(self) -> None:
        tally = self._store.tally
        segments = self._store.memory.segments[: tally["settled"]][list(Segment._fields)].tolist()
        self._segments += [Segment(self.states[state], *rest) for state, *rest in segments]
        tally["sent"] = tally["settled"] = tally["events"] = 0

    @property
    def state(self) -> str:
        return self.states[self._state[0]]

    @property
    def probability(self) -> float:
        return float(self._store.memory.figures[0, self._state[0]])

    @property
    def probabilities(self) -> dict[str, float]:
        return dict(zip(self.states, self._store.memory.figures[0].tolist(), strict=False))

    @property
    def readings(self) -> int:
        return int(self._store.memory.estimates["readings"][0])


class Posterior(_Belief):
    """Which of some fixed states is true, from readings that are each a new sample.

    Give one likelihood as in a config, such as `gaussian={...}`. With none, `update` takes log likelihoods.
    """

    def __init__(self, states: States, *, decide_at: float | None = None, **likelihood: Any) -> None:
        super().__init__({"kind": "posterior", "states": _plain(states), "decide_at": decide_at}, likelihood)

    @property
    def decision(self) -> str | None:
        decision = self._store.memory.estimates["decision"][0]
        return self.states[decision] if decision >= 0 else None


class HMM(_Belief):
    """A filter and an online Viterbi decoder, in which each reading is a step.

    `transitions` is a matrix, or a mapping from state to state to probability. The likelihood is as in `Posterior`.
    """

    def __init__(
        self,
        states: States,
        transitions: ArrayLike | Mapping[Any, Mapping[Any, float]],
        *,
        window: int | None = None,
        **likelihood: Any,
    ) -> None:
        if not isinstance(transitions, Mapping):
            matrix, names = np.asarray(transitions, np.float64), [as_name(state) for state in _plain(states)]
            if matrix.shape != (len(names), len(names)):
                raise ConfigError(f"transitions must be {len(names)} by {len(names)}, but its shape is {matrix.shape}")
            transitions = {
                name: {names[target]: float(row[target]) for target in row.nonzero()[0]}
                for name, row in zip(names, matrix, strict=True)
            }
        settings = {"kind": "hmm", "states": _plain(states), "transitions": transitions, "window": window}
        super().__init__(settings, likelihood)

    @property
    def decoded(self) -> str:
        """The last state of the most probable path."""
        return self.states[int(self._store.memory.estimates["decoded"][0])]

    @property
    def undecided(self) -> list[str]:
        """The best path over the steps that are not settled yet."""
        return [self.states[run.state] for run in open_runs(self._store, 0)[1] for _ in range(run.first, run.last + 1)]

    def take_segments(self) -> list[Segment]:
        """Those that have been settled since the last call."""
        self._drain()
        segments, self._segments = self._segments, []
        return segments

    def finish(self) -> list[Segment]:
        """Settles the rest along the best path, and takes the segments."""
        self._run(FINISH)
        return self.take_segments()


def _plain(states: States) -> States:
    if isinstance(states, Mapping):
        return states
    return [state.item() if isinstance(state, np.generic) else state for state in states]
