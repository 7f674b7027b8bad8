"""The service's own history, as a feed and labels for `fit` and `evaluate`.

The store keeps values and not messages. They are sent again on one topic, to a copy of the estimator that reads it.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from stream.config.discrete import DiscreteConfig
from stream.config.inputs import Input, Measure
from stream.config.loading import parse_config
from stream.config.packed import PackedConfig
from stream.config.root import Config
from stream.config.source import Source
from stream.errors import BeliefstreamError
from stream.estimators.discrete.inputs import MISSING, OFFLINE, ONLINE, VALUE
from stream.learning.labels import LabelInterval
from stream.readings.messages import Message
from stream.store.database import Store
from stream.store.history.sources import StoredReadings, stored_readings

_BATCH = 4096
_ROUTING = Source.model_fields.keys() - {"evidence", "hold", "range"}
_MADE = {"scale", "offset", "rate", "smooth", "range"}


@dataclass(frozen=True, slots=True)
class _Column:
    """A stored column, and how a field's value is had back from it."""

    input: int
    position: int
    measure: Measure


@dataclass(frozen=True)
class StoredFeed:
    """One estimator's stored readings and labels."""

    config: Config
    """It has that estimator alone, reading `batches`."""
    fixed: frozenset[str]
    """As in `Collected`."""
    labels: list[LabelInterval]
    _stored: StoredReadings
    _columns: dict[str, _Column]
    _inputs: dict[str, int]

    def batches(self) -> Iterator[list[Message]]:
        stored = self._stored
        for first in range(0, len(stored.time), _BATCH):
            part = slice(first, first + _BATCH)
            columns = stored.time[part].tolist(), stored.status[part].tolist(), stored.values[part].tolist()
            rows = zip(stored.entities[part], *columns, strict=True)
            yield [message for row in rows for message in self._messages(*row)]

    def _messages(self, entity: str, time: float, status: list[int], values: list[float]) -> Iterator[Message]:
        record: dict[str, Any] = {}
        for key, column in self._columns.items():
            if status[column.input] == MISSING:
                record[key] = None
            elif status[column.input] == VALUE:
                value, measure = values[column.position], column.measure
                if (words := self._stored.words.get(self._stored.channels[column.position][1])) is not None:
                    record[key] = words.get(value, "*")
                else:
                    record[key] = value if measure.remembers else (value - measure.offset) / (measure.scale or 1)
        if record:
            yield Message("values", record | {"entity": entity}, time)
        for topic, input in self._inputs.items():
            if status[input] in (OFFLINE, ONLINE):
                yield Message(topic, {"entity": entity, "online": status[input] == ONLINE}, time)


def _origin(name: str, source: Input, measure: Measure) -> str:
    return repr((source.topic, source.records, source.where, measure.field or name))


def stored_feed(config: Config, name: str, start: float, end: float | None) -> StoredFeed:
    """An input is matched to what was stored by its topic and field, so that it may be new, or have a new name."""
    stored = stored_readings(config, name, start, end)
    with Store.reading(config.store) as store:
        kept = store.fact("config", PackedConfig)
    running, own = kept.config().estimators.get(name) if kept else None, config.estimators[name]
    assert isinstance(own, DiscreteConfig)
    offered = _offered(stored, running if isinstance(running, DiscreteConfig) else own)
    written = config.portable()
    estimator = {key: value for key, value in written["estimators"][name].items() if key not in _ROUTING}
    inputs, columns, announcing, fixed = dict(estimator["inputs"]), dict[str, _Column](), dict[str, int](), set[str]()
    sources = own.sources()
    for key, source in ((key, source) for key, source in sources.items() if not source.clock):
        measures = []
        for measure in source.measures():
            found = offered.get(_origin(key, source, measure), [])
            plain = next((one for one in found if not one.measure.remembers), None)
            made = measure.model_dump(include=_MADE)
            if not (
                column := plain or next((one for one in found if one.measure.model_dump(include=_MADE) == made), None)
            ):
                cause = f"the store has no {measure.field or key} from {source.topic}, as the input {key!r} reads it"
                raise BeliefstreamError(f"{name}: {cause}; it keeps only what the running config read")
            columns[field := f"column {column.position}"] = column
            measures.append({"field": field} | (measure.model_dump(include=_MADE, exclude_none=True) if plain else {}))
            announcing[availability := f"availability/{column.input}"] = column.input
            # A lone input on its topic may have been a bare value, which an input with a `field` could not read.
            alone = sum(other.topic == source.topic and not other.clock for other in sources.values()) == 1
            fixed.update([key] * (not plain or (alone and source.field is None)))
        keys = {part: value for part, value in (inputs[key] or {}).items() if part not in _ROUTING | _MADE}
        reads = {"fields": measures} if source.fields else measures[0]
        if not source.fields:
            reads = {part: value for part, value in reads.items() if part in {"field", *source.model_fields_set}}
        inputs[key] = keys | reads | {"availability": availability}
    estimator |= {"topic": "values", "entity": "{entity}", "inputs": inputs}
    copy = parse_config(written | {"estimators": {name: estimator}}, config.folder)
    labels = [LabelInterval(entity, begun, ended, state) for entity, state, begun, ended in stored.labels]
    return StoredFeed(copy, frozenset(fixed), labels, stored, columns, announcing)


def _offered(stored: StoredReadings, running: DiscreteConfig) -> dict[str, list[_Column]]:
    """The stored columns by where they were read from."""
    inputs, sources = list(dict.fromkeys(name for name, _ in stored.channels)), running.sources()
    offered: dict[str, list[_Column]] = {}
    for input, name in enumerate(inputs):
        if (source := sources.get(name)) and not source.clock:
            positions = [position for position, (owner, _) in enumerate(stored.channels) if owner == name]
            for position, measure in zip(positions, source.measures(), strict=False):
                offered.setdefault(_origin(name, source, measure), []).append(_Column(input, position, measure))
    return offered
