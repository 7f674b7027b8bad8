"""Works out, once for each topic, which inputs it concerns and which entity it names.

Inputs of one estimator that agree on the format, the entity, the time and the id share a route, so that what they
find in one record is one reading.
"""

from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

import msgspec

from stream.config.home_assistant import OWN_SENSOR
from stream.config.root import Config
from stream.config.source import SPARKPLUG_STATUS, captures_of
from stream.readings.decoder import Decoder
from stream.readings.fields import Field
from stream.readings.messages import Match
from stream.readings.sources import EntityTemplate, Selector
from stream.readings.topics import FilterTree, TopicPattern

_CACHED_TOPICS = 1 << 19
_CACHED_CONDITIONS = 1 << 16
_CACHED_LENGTH = 256
_STRAY_TOPICS = 256
_HOME_ASSISTANT_STATUS = "homeassistant/status"


class TopicRoute(msgspec.Struct, gc=False, eq=False):
    """How records on a topic reach one estimator."""

    estimator: str
    match: Match
    entity: str
    template: EntityTemplate | None
    """None when the captures alone give a valid `entity`."""
    decoder: Decoder | None
    """None for plain JSON."""
    conditions: tuple[Field, ...]
    """What the sources' `where` looks at."""
    plain: bool
    """Whether a record becomes a reading just as it is."""


class _Listener(NamedTuple):
    estimator: str
    position: int
    availability: bool
    pattern: TopicPattern


class RouteTable:
    """The routes of each topic, and of each value of the fields in `where`."""

    def __init__(self, config: Config, selectors: Mapping[str, Sequence[Selector]]) -> None:
        self._config, self._selectors = config, selectors
        self.filters: set[str] = set()
        self.stray_topics: set[str] = set()
        """A sample of the topics that no estimator wanted."""
        self.by_topic: dict[str, tuple[TopicRoute, ...]] = {}
        self._by_values: dict[tuple[Any, ...], tuple[TopicRoute, ...]] = {}
        self._tree: FilterTree[_Listener] = FilterTree()
        self._shared: dict[tuple[Any, ...], tuple[Any, ...]] = {}
        self._decoders: dict[tuple[str, str | None], Decoder] = {}
        for name, listed in selectors.items():
            for position, selector in enumerate(listed):
                self._listen(name, position, selector)

    def _listen(self, name: str, position: int, selector: Selector) -> None:
        source = selector.source
        topics = [(False, source.topic or "", source.format != "sparkplug")]
        if source.availability:
            topics.append((True, source.availability, True))
        if source.format == "sparkplug" and set(captures_of(source.entity_template())) <= set(
            captures_of(topics[0][1])
        ):
            topics.append((True, SPARKPLUG_STATUS + topics[0][1], False))
        for availability, written, subscribed in topics:
            pattern = TopicPattern(written)
            self._tree.add(pattern.levels, _Listener(name, position, availability, pattern))
            if subscribed:
                self.filters.add(pattern.filter)
        if (key := (source.format, source.records)) != ("json", None):
            decoder = self._decoders.setdefault(key, Decoder(*key, self._config.limits))
            decoder.bare_names.update(field.path for field in selector.values if source.field is None)

    def routes(self, topic: str) -> tuple[TopicRoute, ...]:
        routes = self.by_topic.get(topic)
        if routes is None:
            routes = () if self._config.is_own_topic(topic) else self._find_routes(topic)
            if len(topic) <= _CACHED_LENGTH:
                _remember(self.by_topic, topic, routes, _CACHED_TOPICS)
        return routes

    def _find_routes(self, topic: str) -> tuple[TopicRoute, ...]:
        levels = topic.split("/")
        # A published topic holds no wildcard, and one in a file must not act as one.
        literal = [f"{level} " if level in ("+", "#") else level for level in levels]
        hits = [
            (listener, captures)
            for listener in sorted(self._tree.overlapping(literal), key=lambda listener: listener[:3])
            if (captures := listener.pattern.captures(levels)) is not None
            # ESPHome's devices say `{entity}/status`, and Home Assistant is not one of them.
            and not (captures and topic == _HOME_ASSISTANT_STATUS)
        ]
        if OWN_SENSOR.search(topic):  # It has come back from Home Assistant, and is only for an input that names it.
            hits = [hit for hit in hits if OWN_SENSOR.search(hit[0].pattern.filter)]
        elif not hits and len(self.stray_topics) < _STRAY_TOPICS and not topic.startswith(SPARKPLUG_STATUS):
            self.stray_topics.add(topic[:_CACHED_LENGTH])
        announcing = {listener[:2] for listener, _ in hits if listener.availability}
        wanted = [(*each[:3], captures) for each, captures in hits if each.availability or each[:2] not in announcing]
        return self._grouped(wanted, conditional=True)

    def admitted(self, route: TopicRoute, record: Any) -> tuple[TopicRoute, ...]:
        """What is left of a route once `where` has turned some of its sources away, and captured for others."""
        key: tuple[Any, ...] = (route,)
        for field in route.conditions:
            value = field.get(record)
            # True and 1 are equal as keys, and differ as symbols.
            key += (value if type(value) is str else (type(value), None if type(value) in (dict, list) else value),)
        routes = self._by_values.get(key)
        if routes is None:
            selectors, match = self._selectors[route.estimator], route.match
            hits = [
                (route.estimator, position, False, match.captures | captures)
                for position in match.sources
                if (captures := selectors[position].where_captures(record)) is not None
            ]
            routes = self._grouped(hits, conditional=False)
            if all(type(value) is not str or len(value) <= _CACHED_LENGTH for value in key):
                _remember(self._by_values, key, routes, _CACHED_CONDITIONS)
        return routes

    def _grouped(self, hits: list[tuple[str, int, bool, dict[str, str]]], conditional: bool) -> tuple[TopicRoute, ...]:
        groups: dict[Any, tuple[list[int], dict[str, str], EntityTemplate]] = {}
        for name, position, availability, captures in hits:
            selector = self._selectors[name][position]
            source, template = selector.source, EntityTemplate(selector.entity, captures)
            decoder = None if availability else self._decoders.get((source.format, source.records))
            key = name, availability, decoder, selector.time_paths, source.time_format, source.id, template.key
            positions, merged, _ = groups.setdefault(key, ([], {}, template))
            positions.append(position)
            merged.update(captures)
        routes = []
        for (name, availability, decoder, times, *_), (positions, captures, template) in groups.items():
            entity = template.constant or ""
            named = 0 < len(entity) <= self._config.limits.entity_name
            where = [each for p in positions for each in self._selectors[name][p].where if conditional]
            conditions = () if availability else tuple({each.field.path: each.field for each in where}.values())
            match = Match(self._share(tuple(positions)), captures, availability)
            plain = named and not (availability or times or conditions or decoder)
            routes.append(
                TopicRoute(name, match, entity, None if named else template, decoder, self._share(conditions), plain)
            )
        return tuple(routes)

    def _share(self, values: tuple[Any, ...]) -> tuple[Any, ...]:
        return self._shared.setdefault(values, values)


def _remember(cache: dict[Any, Any], key: Any, value: Any, most: int) -> None:
    if len(cache) >= most:
        for oldest in list(islice(cache, most // 4)):
            del cache[oldest]
    cache[key] = value
