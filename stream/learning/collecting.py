"""Gathers an estimator's values from a feed, through the router and the inputs that the service uses."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from stream.config.discrete import DiscreteConfig
from stream.config.inputs import Input
from stream.config.root import Config
from stream.config.shared_inputs import shared_inputs
from stream.engine.standing import EVERY_ENTITY, StandingReadings
from stream.errors import BeliefstreamError, UnreadableError, suggestion
from stream.estimators.discrete.inputs import Inputs
from stream.estimators.output import Output
from stream.inference.arrays import Bools, Floats, Ints
from stream.learning.labels import Labels, LabelSource
from stream.readings.fields import ABSENT, Field, is_missing, number
from stream.readings.messages import Message, Readings, Row
from stream.readings.repeats import Repeats
from stream.readings.router import Router, latest_arrival
from stream.readings.sources import Selector

NOT_CARRIED = -2

_SAMPLE = 200


@dataclass(frozen=True, slots=True)
class Collected:
    """A row for each reading that was kept."""

    name: str
    config: DiscreteConfig
    inputs: Inputs
    symbolic: frozenset[str]
    bare: frozenset[str]
    """The inputs whose values came as whole payloads."""
    labels: Labels | None
    entities: list[str]
    time: Floats
    clock: Floats
    retained: Bools
    own_labels: Ints
    status: NDArray[np.int8]
    values: Floats
    fixed: frozenset[str] = frozenset()
    """The inputs of which no rate can be added, since it is not known how their messages held them."""


def choose_estimators(config: Config, names: Sequence[str] = ()) -> dict[str, DiscreteConfig]:
    discrete = {name: one for name, one in config.estimators.items() if isinstance(one, DiscreteConfig)}
    for name in names:
        if name not in discrete:
            raise BeliefstreamError(f"the config has no posterior or hmm called {name!r}; {suggestion(name, discrete)}")
    if not discrete:
        raise BeliefstreamError("the config has no posterior or hmm; a search has no states to learn or to score")
    return {name: discrete[name] for name in names} or discrete


class Collector:
    """If it `weighs`, readings are rejected by the config's likelihoods too. Otherwise those are passed over."""

    def __init__(self, config: Config, name: str, source: LabelSource | None, weighs: bool) -> None:
        self.name, self.config = name, choose_estimators(config, [name])[name]
        self._sources, self._zone = self.config.sources(), config.timezone
        self.labels = Labels(config, name, self.config.names, source) if source else None
        is_fixed = not self.config.learned_inputs()
        self._inputs = Inputs.of(self.config, name, config.timezone) if weighs and is_fixed else None
        self._waiting: list[Readings] = []
        self._kinds = {key: Counter[bool]() for key, one in self._sources.items() if _is_untyped(one)}
        shared = shared_inputs(self.config)
        self._shared = {position for position, key in enumerate(self._sources) if key in shared}
        self._standing = StandingReadings([Selector(*named) for named in self._sources.items()], shared)
        self._weighs = weighs
        self._begun: dict[str, None] = {}
        self._bare: set[str] = set()
        self._entities: list[str] = []
        self._columns: list[tuple[NDArray[np.generic], ...]] = []

    def add(self, readings: Readings, out: Output) -> None:
        """Holds readings back until it has seen whether each untyped input sends numbers or symbols."""
        if self._shared:
            if not (rows := list(self._shared_out(readings))):
                return
            readings = Readings.of(rows)
        self._waiting.append(readings)
        if self._inputs is None:
            self._sample(readings)
            if all(kinds.total() >= _SAMPLE for kinds in self._kinds.values()):
                self._settle()
        if self._inputs:
            self._read_waiting(self._inputs, out)

    def finish(self, out: Output) -> Collected | None:
        inputs = self._inputs or self._settle()
        self._read_waiting(inputs, out)
        if not self._entities:
            return None
        time, clock, retained, own_labels, status, values = [
            np.concatenate(column) for column in zip(*self._columns, strict=True)
        ]
        symbolic = frozenset(name for name, one in self._sources.items() if one.is_symbolic)
        known = self.name, self.config, inputs, symbolic, frozenset(self._bare), self.labels, self._entities
        return Collected(*known, time, clock, retained, own_labels, status, values)

    def _shared_out(self, readings: Readings) -> Iterator[Row]:
        """As the engine does, gives a shared input's readings to every entity, and its latest to each new one."""
        for row in readings.rows():
            if self._weighs:  # the engine has done it
                yield from [row] * (row.entity != EVERY_ENTITY)
                continue
            if row.match.sources[0] in self._shared:
                self._standing.note(row._replace(entity=EVERY_ENTITY))
                yield from (row._replace(entity=name) for name in self._begun)
                continue
            if row.entity not in self._begun and not row.match.availability:
                self._begun[row.entity] = None
                yield from self._standing.hand_over(row.entity, row.clock)
            yield row

    def _sample(self, readings: Readings) -> None:
        for position, (name, source) in enumerate(self._sources.items()):
            if (kinds := self._kinds.get(name)) is None or kinds.total() >= 10 * _SAMPLE:
                continue
            pairs = zip(readings.records, readings.matches, strict=True)
            records = [record for record, match in pairs if position in match.sources and not match.availability]
            records = records[:: len(records) // (2 * _SAMPLE) + 1]
            values = Field(source.field or name).column(records, source.field is None)
            for record, value in zip(records, values, strict=True):
                if value is not ABSENT and not is_missing(value):
                    kinds[_is_number(value)] += 1
                    if value is record:
                        self._bare.add(name)

    def _settle(self) -> Inputs:
        for name, kinds in self._kinds.items():
            if kinds[False] > kinds[True]:
                self._sources[name] = self._sources[name].model_copy(update={"categorical": {}})
        self._inputs = Inputs(self._sources, (), self.name, self._zone)
        return self._inputs

    def _read_waiting(self, inputs: Inputs, out: Output) -> None:
        for readings in self._waiting:
            found = inputs.read(readings, out)
            own = np.full(len(readings), NOT_CARRIED)
            if self.labels:
                rows = [row for row, match in enumerate(readings.matches) if not match.availability]
                heard = readings.take(rows)
                codes = self.labels.of_readings(heard.entities, heard.records, heard.messages, heard.time)
                own[rows] = [NOT_CARRIED if code is None else code for code in codes]
            kept = readings.take(found.rows.tolist())
            retained = np.array([message.retained for message in kept.messages], np.bool_)
            self._entities += kept.entities
            self._columns.append((kept.time, kept.clock, retained, own[found.rows], found.status, found.values))
        self._waiting.clear()


def _is_untyped(source: Input) -> bool:
    numeric_keys = {"fields", "scale", "offset", "rate", "smooth", "clock"} & source.model_fields_set
    return source.family is None and source.is_outline and not numeric_keys


def _is_number(value: object) -> bool:
    try:
        number(value)
    except UnreadableError:
        return False
    return not isinstance(value, bool)


def collect(
    config: Config,
    names: Iterable[str],
    batches: Iterable[list[Message]],
    source: LabelSource | None,
    out: Output,
    weighs: bool = False,
) -> dict[str, Collected | None]:
    router, clock = Router(config), 0.0
    collectors = {name: Collector(config, name, source, weighs) for name in names}
    repeats = {name: Repeats(router.selectors[name], config.limits.recent_ids) for name in collectors}
    for batch in batches:
        found = router.read(batch, clock, False, out)
        clock = latest_arrival(batch, clock)
        for name, collector in collectors.items():
            if collector.labels:
                collector.labels.hear(batch)
            if name in found:
                collector.add(repeats[name].drop(found[name]), out)
    return {name: collector.finish(out) for name, collector in collectors.items()}


def usable(
    config: Config, found: Mapping[str, Collected | None], all_wanted: bool
) -> tuple[list[Collected], list[str]]:
    """Those that have readings, and labels if any were given, with a note on each of the others."""
    kept, causes = [], []
    for name, one in found.items():
        if one is None:
            sources = list(config.estimators[name].sources().items())[:5]
            wanted = ", ".join(f"{source.value_paths(key)[0]} on {source.topic}" for key, source in sources)
            causes.append(f"{name}: too little data: the files hold no readings for it; it reads {wanted}")
        elif one.labels and (cause := one.labels.lacking(set(one.entities), one.time)):
            causes.append(f"{name}: {cause}")
        else:
            kept.append(one)
    if causes and (all_wanted or not kept):
        raise BeliefstreamError("\n".join(causes))
    return kept, [f"passed over {cause}" for cause in causes]
