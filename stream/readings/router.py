"""Sorts a batch of messages into each estimator's readings: decode, apply `where`, name the entity, read the time."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import TYPE_CHECKING, Any

import numpy as np

from stream.config.root import Config
from stream.errors import UnreadableError
from stream.inference.arrays import Floats
from stream.readings.messages import Match, Message, Readings
from stream.readings.payloads import is_online, parse_payload, parse_single_records
from stream.readings.repeated_hour import RepeatedHourMatch
from stream.readings.reporter import Reporter
from stream.readings.routes import RouteTable, TopicRoute
from stream.readings.sources import EntityTemplate, Selector
from stream.readings.times import CLOCK_AHEAD, CLOCK_BEHIND, LAST_TIME, RepeatedTime, parse_time

if TYPE_CHECKING:
    from stream.readings.formats.sparkplug import SparkplugHost

_UNDECODED: Any = object()
_WORTH_COLUMNS = 32
_NOT_ONE_RECORD = frozenset([list, UnreadableError])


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

    def as_readings(self, estimator: str, selectors: list[Selector], backlog: bool, out: Reporter) -> Readings:
        clock = time = np.fromiter(self.arrivals, np.float64, len(self.arrivals))
        if self.own_times:
            time = self._times(clock, estimator, selectors, out)
            clock = np.minimum(time, clock) if backlog else clock
        return Readings(self.entities, self.records, self.matches, self.messages, time, clock)

    def _times(self, arrivals: Floats, estimator: str, selectors: list[Selector], out: Reporter) -> Floats:
        times = arrivals.copy()
        times[self.timed_rows] = self.own_times
        wrong = (times > arrivals + CLOCK_AHEAD) | (times < np.maximum(arrivals - CLOCK_BEHIND, 0))
        for row in np.flatnonzero(wrong).tolist():  # A forecast is rightly dated ahead.
            wrong[row] = not 0 < times[row] - arrivals[row] <= selectors[self.matches[row].sources[0]].source.horizon()
        if wrong.any():
            times[wrong] = arrivals[wrong]
            out.count(estimator, "bad_clock", int(wrong.sum()))
        return times


def latest_arrival(messages: Sequence[Message], clock: float) -> float:
    for message in messages:
        if message.time > clock and message.time < LAST_TIME:
            clock = message.time
    return clock


def _all_plain(by_topic: set[tuple[TopicRoute, ...]]) -> bool:
    """Whether each topic has one plain route at most, and they lead to the same estimator."""
    estimators = {
        route.estimator if route.plain and len(routes) == 1 else None for routes in by_topic for route in routes
    }
    return len(estimators) <= 1 and None not in estimators


class Router:
    """It has no state that changes a result, but for `sparkplug`. With that, each message must be read only once."""

    def __init__(self, config: Config) -> None:
        self._config, self._zone, self._longest_name = config, config.timezone, config.limits.entity_name
        self.selectors = {
            name: [Selector(*named) for named in estimator.sources().items()]
            for name, estimator in config.estimators.items()
        }
        self._table = table = RouteTable(config, self.selectors)
        self.routes, self.filters, self.stray_topics = table.routes, table.filters, table.stray_topics
        self.passed_over: dict[tuple[str, int], Any] = {}
        """By estimator and source: the last record on its topic that got no further, or why a payload gave none."""
        self.sparkplug: SparkplugHost | None = None
        sources = [(name, each.source) for name, listed in self.selectors.items() for each in listed]
        if sources := [(name, source) for name, source in sources if source.format == "sparkplug"]:
            from stream.readings.formats import sparkplug

            self.sparkplug = sparkplug.SparkplugHost(sources, config.limits)
            self.filters |= self.sparkplug.filters

    def read(self, messages: Sequence[Message], clock: float, backlog: bool, out: Reporter) -> dict[str, Readings]:
        """`clock` is the latest arrival before these."""
        if len(messages) >= _WORTH_COLUMNS and not self.sparkplug and (at_once := self._read_at_once(messages, clock)):
            return at_once
        found: dict[str, _Rows] = {}
        known, limits = self._table.by_topic, self._config.limits
        for message in self.sparkplug.translate(messages, out) if self.sparkplug else messages:
            if clock < message.time < LAST_TIME:
                clock = message.time
            decoder = _UNDECODED
            for route in known.get(message.topic) or self.routes(message.topic):
                if route.decoder is not decoder:
                    decoder = route.decoder
                    try:
                        parsed = parse_payload(message.payload, limits) if decoder is None else decoder.decode(message)
                    except UnreadableError as error:
                        out.reject(message, error.code, str(error), route.estimator)
                        parsed = UnreadableError(error.code, str(error))
                rows = found.get(route.estimator)
                if rows is None:
                    rows = found[route.estimator] = _Rows()
                if not route.plain or type(parsed) in _NOT_ONE_RECORD:
                    self._add_all(rows, route, parsed, message, clock, out)
                else:
                    rows.entities.append(route.entity)
                    rows.records.append(parsed)
                    rows.matches.append(route.match)
                    rows.messages.append(message)
                    rows.arrivals.append(clock)
        return {
            name: rows.as_readings(name, self.selectors[name], backlog, out)
            for name, rows in found.items()
            if rows.records
        }

    def _read_at_once(self, messages: Sequence[Message], clock: float) -> dict[str, Readings] | None:
        """The same a column at a time, if each message is one reading or none, and all are for one estimator."""
        known, find = self._table.by_topic.get, self.routes
        if not _all_plain({find(messages[0].topic), find(messages[1].topic), find(messages[-1].topic)}):
            return None
        found = [known(message.topic) or find(message.topic) for message in messages]
        if not _all_plain(distinct := set(found)) or distinct == {()}:
            return None
        times = np.fromiter([message.time for message in messages], np.float64, len(messages))
        times = np.maximum.accumulate(np.where((clock < times) & (times < LAST_TIME), times, clock))
        if () in distinct:
            heard = list(map(bool, found))
            found, messages, times = list(compress(found, heard)), list(compress(messages, heard)), times[heard]
        if (records := parse_single_records([message.payload for message in messages], self._config.limits)) is None:
            return None
        entities, matches = [route.entity for [route] in found], [route.match for [route] in found]
        return {found[0][0].estimator: Readings(entities, records, matches, list(messages), times, times)}

    def own_time(self, message: Message) -> float | None:
        """The latest own time among a message's readings, to stand in for an arrival that was not recorded."""
        times = []
        for route in self.routes(message.topic):
            selector = self.selectors[route.estimator][route.match.sources[0]]
            if selector.times and not route.match.availability:
                try:
                    written = map(selector.written_time, self.records(route, message))
                    times += [self.time_of(selector, time) for time in written if time is not None]
                except UnreadableError:
                    continue  # `read` reports it
        return max(times, default=None)

    def records(self, route: TopicRoute, message: Message) -> Sequence[Any]:
        """All of a message's records, before `where`."""
        if route.decoder:
            return route.decoder.decode(message)
        parsed = parse_payload(message.payload, self._config.limits)
        return parsed if type(parsed) is list else (parsed,)

    def time_of(self, selector: Selector, written: Any, arrival: float | None = None) -> float:
        return parse_time(written, self._zone, arrival, selector.source.time_format)

    def _add_all(
        self, rows: _Rows, route: TopicRoute, parsed: Any, message: Message, arrival: float, out: Reporter
    ) -> None:
        if type(parsed) is UnreadableError:
            self._pass_over(route, parsed)
            return
        records = parsed if type(parsed) is list else [parsed]
        if route.plain:
            rows.add(route.entity, records, route.match, message, arrival)
            return
        admitted, only, refused = self._table.admitted, (route,), _UNDECODED
        for record in records:
            if type(record) is UnreadableError:
                out.reject(message, record.code, str(record), route.estimator)
                continue
            if not (routes := admitted(route, record) if route.conditions else only):
                refused = record
            for each in routes:
                try:
                    self._add(rows, each, record, message, arrival)
                except UnreadableError as error:
                    out.reject(message, error.code, str(error), route.estimator)
        if route.conditions and records:
            self._pass_over(route, records[-1] if refused is _UNDECODED else refused)

    def _add(self, rows: _Rows, route: TopicRoute, record: Any, message: Message, arrival: float) -> None:
        selectors, match = self.selectors[route.estimator], route.match
        try:
            entity = self._name_entity(route.template, record) if route.template else route.entity
            first = selectors[match.sources[0]]
            written = first.written_time(record) if first.times and not match.availability else None
            own_time = None if written is None else parse_time(written, self._zone, arrival, first.source.time_format)
        except UnreadableError:
            self._pass_over(route, record)
            # Other kinds of device may share the topic, and their records are no mistake.
            if match.availability or any(selectors[position].content(record) for position in match.sources):
                raise
            return
        if match.availability and (record := is_online(record)) is None:
            return
        if own_time is not None:
            if type(own_time) is RepeatedTime and own_time.first - CLOCK_AHEAD <= arrival <= own_time + CLOCK_BEHIND:
                times = {"first": own_time.first, "second": own_time.second, "arrival": arrival}
                match = RepeatedHourMatch(match.sources, match.captures, False, usual=match, **times)
            rows.timed_rows.append(len(rows.records))
            rows.own_times.append(own_time)
        rows.entities.append(entity)
        rows.records.append(record)
        rows.matches.append(match)
        rows.messages.append(message)
        rows.arrivals.append(arrival)

    def _pass_over(self, route: TopicRoute, record: Any) -> None:
        if not route.match.availability:
            for position in route.match.sources:
                self.passed_over[route.estimator, position] = record

    def _name_entity(self, template: EntityTemplate, record: Any) -> str:
        entity, longest = template.fill(record), self._longest_name
        if not entity:
            raise UnreadableError("bad_entity", "the entity's name is empty")
        if len(entity) > longest:
            reason = f"the entity's name has {len(entity):,} characters; limits.entity_name is {longest}"
            raise UnreadableError("bad_entity", reason)
        return entity
