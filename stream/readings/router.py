"""Sorts a batch of messages into each estimator's readings.

Whatever depends on the topic alone is worked out once, as routes. Inputs of one estimator that agree on the entity,
the time and the id share a route, so that what they find in one record is one reading.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, Protocol

import msgspec
import numpy as np

from stream.config.root import Config
from stream.errors import UnreadableError
from stream.inference.arrays import Floats
from stream.readings.messages import Match, Message, Readings
from stream.readings.payloads import is_online, parse_payload
from stream.readings.sources import EntityTemplate, Selector
from stream.readings.times import LAST_TIME, parse_time
from stream.readings.topics import FilterTree, TopicPattern

CLOCK_AHEAD = 300.0
CLOCK_BEHIND = 365 * 86_400.0
"""A reading's own time that is further than these from its arrival comes from a wrong clock."""

_CACHED_TOPICS = 1 << 19
_CACHED_TOPIC_LENGTH = 256
_STRAY_TOPICS = 256


class Reporter(Protocol):
    def reject(self, message: Message, code: str, reason: str, estimator: str | None = None) -> None: ...

    def count(self, estimator: str, event: str, times: int = 1) -> None: ...


class TopicRoute(msgspec.Struct, gc=False):
    estimator: str
    match: Match
    entity: str
    template: EntityTemplate | None
    """None when the topic alone gives a valid `entity`."""
    plain: bool
    """Whether a record becomes a reading just as it is."""


@dataclass(slots=True)
class _Rows:
    entities: list[str] = field(default_factory=list)
    records: list[Any] = field(default_factory=list)
    matches: list[Match] = field(default_factory=list)
    messages: list[Message] = field(default_factory=list)
    arrivals: list[float] = field(default_factory=list)
    timed_rows: list[int] = field(default_factory=list)
    own_times: list[float] = field(default_factory=list)

    def add(self, entity: str, records: list[Any], match: Match, message: Message, arrival: float) -> None:
        self.records += records
        self.entities += [entity] * len(records)
        self.matches += [match] * len(records)
        self.messages += [message] * len(records)
        self.arrivals += [arrival] * len(records)

    def as_readings(self, estimator: str, backlog: bool, out: Reporter) -> Readings:
        clock = time = np.fromiter(self.arrivals, np.float64, len(self.arrivals))
        if self.own_times:
            time = self._times(clock, estimator, out)
            clock = np.minimum(time, clock) if backlog else clock
        return Readings(self.entities, self.records, self.matches, self.messages, time, clock)

    def _times(self, arrivals: Floats, estimator: str, out: Reporter) -> Floats:
        times = arrivals.copy()
        times[self.timed_rows] = self.own_times
        wrong = (times > arrivals + CLOCK_AHEAD) | (times < np.maximum(arrivals - CLOCK_BEHIND, 0))
        if wrong.any():
            times[wrong] = arrivals[wrong]
            out.count(estimator, "bad_clock", int(wrong.sum()))
        return times


def latest_arrival(messages: Sequence[Message], clock: float) -> float:
    for message in messages:
        if message.time > clock and message.time < LAST_TIME:
            clock = message.time
    return clock


class Router:
    def __init__(self, config: Config) -> None:
        self._config, self._zone, self._longest_name = config, config.timezone, config.limits.entity_name
        self.selectors = {
            name: [Selector(*named) for named in estimator.sources().items()]
            for name, estimator in config.estimators.items()
        }
        self.filters: set[str] = set()
        self.stray_topics: set[str] = set()
        """A sample of the topics that no estimator wanted."""
        self.passed_over: dict[tuple[str, int], Any] = {}
        """By estimator and source: the last record on its topic that got no further, or why a payload gave none."""
        self._tree: FilterTree[tuple[str, int, bool, TopicPattern]] = FilterTree()
        self._routes: dict[str, tuple[TopicRoute, ...]] = {}
        self._shared: dict[tuple[int, ...], tuple[int, ...]] = {}
        for name, selectors in self.selectors.items():
            for position, selector in enumerate(selectors):
                for availability, written in (False, selector.source.topic), (True, selector.source.availability):
                    if written:
                        pattern = TopicPattern(written)
                        self.filters.add(pattern.filter)
                        self._tree.add(pattern.levels, (name, position, availability, pattern))

    def read(self, messages: Sequence[Message], clock: float, backlog: bool, out: Reporter) -> dict[str, Readings]:
        """`clock` is the latest arrival before these."""
        found: dict[str, _Rows] = {}
        known, limits = self._routes, self._config.limits
        for message in messages:
            if clock < message.time < LAST_TIME:
                clock = message.time
            routes = known.get(message.topic) or self.routes(message.topic)
            if not routes:
                continue
            try:
                parsed = parse_payload(message.payload, limits)
            except UnreadableError as error:
                out.reject(message, error.code, str(error), routes[0].estimator)
                for route in routes:
                    self._pass_over(route.estimator, route.match, UnreadableError(error.code, str(error)))
                continue
            for route in routes:
                rows = found.get(route.estimator)
                if rows is None:
                    rows = found[route.estimator] = _Rows()
                if not route.plain:
                    for record in parsed if type(parsed) is list else (parsed,):
                        try:
                            self._add(rows, route, record, message, clock)
                        except UnreadableError as error:
                            out.reject(message, error.code, str(error), route.estimator)
                elif type(parsed) is list:
                    rows.add(route.entity, parsed, route.match, message, clock)
                else:
                    rows.entities.append(route.entity)
                    rows.records.append(parsed)
                    rows.matches.append(route.match)
                    rows.messages.append(message)
                    rows.arrivals.append(clock)
        return {name: rows.as_readings(name, backlog, out) for name, rows in found.items() if rows.records}

    def own_time(self, message: Message) -> float | None:
        """The latest own time among a message's readings, to stand in for an arrival that was not recorded."""
        times = []
        for route in self.routes(message.topic):
            selector = self.selectors[route.estimator][route.match.sources[0]]
            if selector.times and not route.match.availability:
                try:
                    parsed = parse_payload(message.payload, self._config.limits)
                    written = map(selector.written_time, parsed if type(parsed) is list else (parsed,))
                    times += [parse_time(time, self._config.timezone) for time in written if time is not None]
                except UnreadableError:
                    continue  # `read` reports it
        return max(times, default=None)

    def routes(self, topic: str) -> tuple[TopicRoute, ...]:
        routes = self._routes.get(topic)
        if routes is None:
            routes = () if self._config.is_own_topic(topic) else self._find_routes(topic)
            if len(self._routes) >= _CACHED_TOPICS:
                for stale in list(islice(self._routes, _CACHED_TOPICS // 4)):
                    del self._routes[stale]
            if len(topic) <= _CACHED_TOPIC_LENGTH:
                self._routes[topic] = routes
        return routes

    def _find_routes(self, topic: str) -> tuple[TopicRoute, ...]:
        levels = topic.split("/")
        # A published topic holds no wildcard, and one in a file must not act as one.
        literal = [f"{level} " if level in ("+", "#") else level for level in levels]
        hits = sorted(self._tree.overlapping(literal), key=lambda hit: hit[:3])
        if not hits and len(self.stray_topics) < _STRAY_TOPICS:
            self.stray_topics.add(topic[:_CACHED_TOPIC_LENGTH])
        announcing = {(name, position) for name, position, availability, _ in hits if availability}
        groups: dict[Any, tuple[list[int], dict[str, str], EntityTemplate]] = {}
        for name, position, availability, pattern in hits:
            if availability or (name, position) not in announcing:
                source, captures = self.selectors[name][position].source, pattern.captures(levels)
                template = EntityTemplate(source.entity_template(), captures)
                key = name, availability, template.key, source.time_paths(), source.id
                positions, merged, _ = groups.setdefault(key, ([], {}, template))
                positions.append(position)
                merged.update(captures)
        routes = []
        for (name, availability, _, time_paths, _), (positions, captures, template) in groups.items():
            entity = template.constant or ""
            named = 0 < len(entity) <= self._longest_name
            plain = named and not (availability or time_paths or any(self.selectors[name][p].where for p in positions))
            match = Match(self._share(positions), captures, availability)
            routes.append(TopicRoute(name, match, entity, None if named else template, plain))
        return tuple(routes)

    def _share(self, positions: list[int]) -> tuple[int, ...]:
        return self._shared.setdefault(tuple(positions), tuple(positions))

    def _add(self, rows: _Rows, route: TopicRoute, record: Any, message: Message, arrival: float) -> None:
        selectors, match = self.selectors[route.estimator], route.match
        if not match.availability:
            for position in match.sources:
                if selectors[position].where and selectors[position].failed_condition(record):
                    self.passed_over[route.estimator, position] = record
                    match = Match(self._share([other for other in match.sources if other != position]), match.captures)
            if not match.sources:
                return
        try:
            entity = self._name_entity(route.template, record) if route.template else route.entity
            first = selectors[match.sources[0]]
            written = first.written_time(record) if first.times and not match.availability else None
            own_time = None if written is None else parse_time(written, self._zone, arrival)
        except UnreadableError:
            self._pass_over(route.estimator, match, record)
            # Other kinds of device may share the topic, and their records are no mistake.
            if match.availability or any(selectors[position].content(record) for position in match.sources):
                raise
            return
        if match.availability and (record := is_online(record)) is None:
            return
        if own_time is not None:
            rows.timed_rows.append(len(rows.records))
            rows.own_times.append(own_time)
        rows.entities.append(entity)
        rows.records.append(record)
        rows.matches.append(match)
        rows.messages.append(message)
        rows.arrivals.append(arrival)

    def _pass_over(self, estimator: str, match: Match, record: Any) -> None:
        if not match.availability:
            self.passed_over.update({(estimator, position): record for position in match.sources})

    def _name_entity(self, template: EntityTemplate, record: Any) -> str:
        entity, longest = template.fill(record), self._longest_name
        if not entity:
            raise UnreadableError("bad_entity", "the entity's name is empty")
        if len(entity) > longest:
            reason = f"the entity's name has {len(entity):,} characters; limits.entity_name is {longest}"
            raise UnreadableError("bad_entity", reason)
        return entity
