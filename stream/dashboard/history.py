"""Recent history, in a fixed amount of memory whatever the number of entities.

A few entities are followed, each with a trail of its own: the first to appear, which in a home is all of them, and
those that somebody has opened. For the rest there is one shared log of the latest publications, from which a trail
is filled in when it is first asked for. Nothing is parsed until somebody looks.
"""

from collections import OrderedDict, deque
from collections.abc import Mapping
from typing import Any, NamedTuple

from stream.config.discrete import DiscreteConfig
from stream.config.inputs import Input, Measure
from stream.config.root import Config
from stream.estimators.output import Output, Publication
from stream.readings.fields import Field
from stream.readings.messages import Readings

FIRST_FOLLOWED = 96
FIRST_FOLLOWED_PER_ESTIMATOR = 32
OPENED_FOLLOWED = 32
SHARED_BYTES = 16 << 20
TRAIL_ESTIMATES = 600
TRAIL_SEGMENTS = 200
TRAIL_READINGS = 1200
_BATCH_READINGS = 200
"""In a flood, only the end of each batch is kept, so that history costs next to nothing when time is short."""
_TRAIL_BYTES = 256 << 10
_TRAIL_VALUES = 6000
_OVERHEAD = 250
"""About what Python adds to each publication kept."""
_LONGEST_VALUE = 40


class Channel(NamedTuple):
    """One value that an input takes from a record."""

    name: str
    input_name: str
    position: int
    source: Input
    measure: Measure
    field: Field


class Trail:
    def __init__(self, channels: int) -> None:
        self.estimates: deque[bytes] = deque(maxlen=TRAIL_ESTIMATES)
        self.segments: deque[bytes] = deque(maxlen=TRAIL_SEGMENTS)
        self.readings: deque[tuple[Any, ...]] = deque(maxlen=min(TRAIL_READINGS, _TRAIL_VALUES // channels))
        """The time, the positions of the inputs that the record was for, and a value for each channel."""

    def add(self, publication: Publication) -> None:
        if publication.kind == "segment":
            self.segments.append(publication.payload)
        elif publication.kind != "estimate":
            return
        elif not publication.payload:  # it expired, and what follows is another life
            self.estimates.clear()
            self.segments.clear()
        else:
            if len(self.estimates) * len(publication.payload) > _TRAIL_BYTES:
                self.estimates.popleft()
            self.estimates.append(publication.payload)


class RecentHistory:
    """Of posteriors and HMMs. A search keeps its own, in its ledger."""

    def __init__(self, config: Config) -> None:
        self.channels = {
            name: _channels(each.sources())
            for name, each in config.estimators.items()
            if isinstance(each, DiscreteConfig)
        }
        self._trails: dict[str, dict[str, Trail]] = {name: {} for name in self.channels}
        self._first: set[tuple[str, str]] = set()
        self._opened: OrderedDict[tuple[str, str], None] = OrderedDict()
        self._shared: deque[tuple[list[Publication], int]] = deque()
        self._shared_bytes = 0

    def observe(self, out: Output) -> None:
        trails = self._trails
        for estimator, readings in out.readings:
            if estimator in trails:
                self._follow_first(estimator, readings.entities)
                self._keep_readings(estimator, readings, out)
        if publications := [each for each in out.publications if each.estimator in trails]:
            self._share(publications)
            for each in [each for each in publications if each.entity in trails[each.estimator]]:
                if not each.payload:
                    self._forget(each.estimator, each.entity)
                elif trail := trails[each.estimator].get(each.entity):
                    trail.add(each)

    def trail(self, estimator: str, entity: str) -> Trail:
        """The entity's history. It is followed from now on, until enough others have been opened."""
        key = estimator, entity
        if entity not in self._trails[estimator]:
            trail = self._begin(estimator, entity)
            for each in [each for batch, _ in self._shared for each in batch if each.entity == entity]:
                if each.estimator == estimator:
                    trail.add(each)
        if key not in self._first:
            self._opened[key] = None
            self._opened.move_to_end(key)
            if len(self._opened) > OPENED_FOLLOWED:
                self._forget(*next(iter(self._opened)))
        return self._trails[estimator][entity]

    def _begin(self, estimator: str, entity: str) -> Trail:
        trail = self._trails[estimator][entity] = Trail(len(self.channels[estimator]))
        return trail

    def _forget(self, estimator: str, entity: str) -> None:
        self._trails[estimator].pop(entity, None)
        self._opened.pop((estimator, entity), None)
        self._first.discard((estimator, entity))

    def _follow_first(self, estimator: str, entities: list[str]) -> None:
        trails = self._trails[estimator]
        room = min(FIRST_FOLLOWED - len(self._first), FIRST_FOLLOWED_PER_ESTIMATOR - len(trails))
        if room > 0:
            for entity in [entity for entity in dict.fromkeys(entities) if entity not in trails][:room]:
                self._first.add((estimator, entity))
                self._begin(estimator, entity)

    def _share(self, publications: list[Publication]) -> None:
        size = sum([len(each.payload) for each in publications]) + _OVERHEAD * len(publications)
        self._shared.append((publications, size))
        self._shared_bytes += size
        while self._shared_bytes > SHARED_BYTES:
            self._shared_bytes -= self._shared.popleft()[1]

    def _keep_readings(self, estimator: str, readings: Readings, out: Output) -> None:
        trails = self._trails[estimator]
        rows = [row for row, entity in enumerate(readings.entities) if entity in trails][-_BATCH_READINGS:]
        if rows and out.rejections:
            rejected = {(each.topic, each.time) for each in out.rejections if each.estimator == estimator}
            rows = [row for row in rows if (readings.messages[row].topic, readings.messages[row].time) not in rejected]
        if not (rows := [row for row in rows if not readings.matches[row].availability]):
            return
        records = [readings.records[row] for row in rows]
        columns = [
            _small(channel.field.column(records, bare=channel.measure.field is None))
            for channel in self.channels[estimator]
        ]
        sources = [readings.matches[row].sources for row in rows]
        for row, reading in zip(rows, zip(readings.time[rows].tolist(), sources, *columns, strict=True), strict=True):
            trails[readings.entities[row]].readings.append(reading)


def _channels(inputs: Mapping[str, Input]) -> list[Channel]:
    return [
        Channel(f"{name}: {path}" if source.fields else name, name, position, source, measure, Field(path))
        for position, (name, source) in enumerate(inputs.items())
        for path, measure in {measure.field or name: measure for measure in source.measures()}.items()
    ]


def _small(values: list[Any]) -> list[Any]:
    """A payload can be a megabyte, and is not to be kept alive."""
    return [
        value[:_LONGEST_VALUE] if type(value) is str else None if type(value) in (dict, list) else value
        for value in values
    ]
