"""Recognises readings that were counted before: a publisher's retry, or a broker's retained copy.

A retry has the id and the content of a recent reading. A device whose counter starts again sends such readings too,
and they must count. So an entity's ids are forgotten when its counter is seen to restart: a lower whole number comes
back with other content, or 0 or 1 comes back after higher ones and more than `RESTART_AFTER` after it first came.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import count
from typing import Any

import msgspec
from xxhash import xxh3_64_digest

from stream.config.source import captures_of
from stream.readings.fields import ABSENT, is_missing
from stream.readings.messages import Match, Message, Readings
from stream.readings.repeated_hour import PlacedReading, RepeatedHourMatch
from stream.readings.sources import Selector

RESTART_AFTER = 60.0
TOPICS_PER_ENTITY = 16_384
_LONGEST_TOPIC = 256
_DIGEST = 8
_ENTRY = 2 * _DIGEST

_as_msgpack = msgspec.msgpack.Encoder(enc_hook=str, order="deterministic").encode


def _pack(value: Any) -> bytes:
    try:
        return _as_msgpack(value)
    except OverflowError:  # a whole number beyond 64 bits, in a payload that came already parsed
        return msgspec.json.encode(value, enc_hook=str, order="deterministic")


class RecentIds(msgspec.Struct, array_like=True, gc=False):
    """The ids of an entity's latest readings, for the inputs that share a counter."""

    entries: bytearray = msgspec.field(default_factory=bytearray)
    """The digest of an id, then the digest of its content, oldest first."""
    highest: int = 0
    began: float = 0.0

    def is_repeat(self, identity: Any, content: bytes, clock: float) -> bool:
        """Remembers the reading if it is new."""
        counter = _as_counter(identity)
        key = xxh3_64_digest(_pack(identity if counter is None else counter))
        repeat = (counter is None or counter <= self.highest) and key + content in self.entries
        went_back = counter is not None and counter < self.highest and (repeat or key in self.entries)
        if went_back and (not repeat or (counter in (0, 1) and clock - self.began > RESTART_AFTER)):
            self.entries.clear()
            self.highest, repeat = 0, False
        if not repeat:
            # The earlier 0 or 1 may be beyond the horizon, so that the restart itself went unseen.
            if not self.entries or counter in (0, 1):
                self.began = clock
            self.entries += key + content
            if counter and counter > self.highest:
                self.highest = counter
        return repeat


def _as_counter(identity: Any) -> int | None:
    """Numbers from a billion up are times or random, and those do not start again."""
    if type(identity) is int:
        return identity if 0 <= identity < 1_000_000_000 else None
    if type(identity) is str and len(identity) < 10 and identity.isdecimal():
        return int(identity)
    if type(identity) is float and 0 <= identity < 1e9 and identity == int(identity):
        return int(identity)
    return None


class RepeatMemory(msgspec.Struct, array_like=True, gc=False):
    """What is remembered of one entity's messages."""

    last_payloads: dict[str, bytes] = msgspec.field(default_factory=dict)
    """A digest by topic."""
    ids: dict[str, RecentIds] | None = None
    """By the inputs that share a counter."""
    local_times: dict[str, PlacedReading] | None = None
    """By topic, the last reading in an hour that repeats."""


def _digest(message: Message) -> bytes:
    payload = message.payload
    if type(payload) is str:
        payload = payload.encode(errors="surrogatepass")
    return xxh3_64_digest(payload if type(payload) is bytes else _pack(payload))


def _topic_key(topic: str) -> str:
    return topic if len(topic) <= _LONGEST_TOPIC else xxh3_64_digest(topic.encode(errors="surrogatepass")).hex()


def _topics_may_share(selectors: Sequence[Selector]) -> bool:
    """Whether one topic can be about several entities, as when the payload names them."""
    first = selectors[0].source
    plans = {(each.source.topic, each.source.availability, each.source.entity_template()) for each in selectors}
    return len(plans) > 1 or not set(captures_of(first.entity_template())) <= set(captures_of(first.topic or ""))


class Repeats:
    """One estimator's memory of its entities' messages."""

    def __init__(self, selectors: Sequence[Selector], recent_ids: int) -> None:
        self._selectors = selectors
        self._recent_ids = recent_ids
        self._has_ids = any(selector.id for selector in selectors)
        self._has_times = any(selector.times for selector in selectors)
        self._several_entities_a_topic = _topics_may_share(selectors)
        self._counter_names: dict[tuple[int, ...], str] = {}
        self.memories: dict[str, RepeatMemory] = {}

    def drop(self, readings: Readings) -> Readings:
        """The readings that have not been counted before."""
        if self._has_times and RepeatedHourMatch in map(type, readings.matches):
            readings = self._with_hours_placed(readings)
        if any([message.retained for message in readings.messages]):  # noqa: C419 - a generator is slower
            readings = self._without_retained_repeats(readings)
        else:
            self._note_newest(readings)
        return self._without_retries(readings) if self._has_ids else readings

    def _with_hours_placed(self, readings: Readings) -> Readings:
        matches, time, clock = list(readings.matches), readings.time.copy(), readings.clock.copy()
        for row, match in enumerate(readings.matches):
            if type(match) is RepeatedHourMatch:
                memory = self.memories.setdefault(readings.entities[row], RepeatMemory())
                placed = memory.local_times = memory.local_times or {}
                key = _topic_key(readings.messages[row].topic)
                if key in placed or len(placed) < TOPICS_PER_ENTITY:
                    placed[key] = match.place(placed.get(key))
                    if clock[row] == time[row]:  # In a backlog, the reading's time is also the clock.
                        clock[row] = min(placed[key].time, clock[row])
                    time[row] = placed[key].time
                matches[row] = match.usual
        return replace(readings, matches=matches, time=time, clock=clock)

    def _note_newest(self, readings: Readings) -> None:
        entities, messages = readings.entities, readings.messages
        keys: Iterable[Any] = [message.topic for message in messages]
        if self._several_entities_a_topic:
            keys = zip(entities, keys, strict=True)
        for row in dict(zip(keys, count(), strict=False)).values():
            self._note(entities[row], messages[row].topic, _digest(messages[row]))

    def _note(self, entity: str, topic: str, digest: bytes) -> bytes | None:
        """Returns the digest before this one: None on a new topic, and empty where there is no room to know."""
        memory = self.memories.get(entity)
        if memory is None:
            memory = self.memories[entity] = RepeatMemory()
        before = memory.last_payloads.get(key := _topic_key(topic))
        if before is None and len(memory.last_payloads) >= TOPICS_PER_ENTITY:
            return b""
        memory.last_payloads[key] = digest
        return before

    def _without_retained_repeats(self, readings: Readings) -> Readings:
        """On a topic heard before, a retained copy can only be news to a `latest` input, and only if it differs."""
        rows, current, digest, before = [], None, b"", dict[str, bytes | None]()
        for row, (entity, message) in enumerate(zip(readings.entities, readings.messages, strict=True)):
            if message is not current:
                current, digest, before = message, _digest(message), {}
            if entity not in before:
                before[entity] = self._note(entity, message.topic, digest)
            match = readings.matches[row]
            if message.retained and not match.availability and before[entity] is not None:
                latest = tuple(p for p in match.sources if self._selectors[p].source.evidence == "latest")
                if not latest or before[entity] == digest:
                    continue
                readings.matches[row] = Match(latest, match.captures)
            rows.append(row)
        return readings.take(rows)

    def _without_retries(self, readings: Readings) -> Readings:
        rows, longest = [], self._recent_ids * _ENTRY
        trimmed_for: dict[int, Message] = {}
        columns = readings.entities, readings.records, readings.matches, readings.messages, readings.clock.tolist()
        for row, (entity, record, match, message, clock) in enumerate(zip(*columns, strict=True)):
            first = self._selectors[match.sources[0]]
            identity = first.id.get(record) if first.id else ABSENT
            if identity is not ABSENT and not is_missing(identity):
                recent = self._recent(entity, match.sources)
                content = []
                for position in match.sources:
                    content.append(self._selectors[position].content(record))
                digest = xxh3_64_digest(_pack([content, first.written_time(record)]))
                if recent.is_repeat(identity, digest, clock):
                    continue
                # Trimming only as a message begins keeps the whole of a long array, which may be sent again.
                if trimmed_for.get(id(recent)) is not message:
                    trimmed_for[id(recent)] = message
                    del recent.entries[:-longest]
            rows.append(row)
        return readings.take(rows)

    def _recent(self, entity: str, sources: tuple[int, ...]) -> RecentIds:
        name = self._counter_names.get(sources)
        if name is None:
            name = self._counter_names[sources] = " ".join(sorted(self._selectors[p].name for p in sources))
        memory = self.memories[entity]
        if memory.ids is None:
            memory.ids = {}
        return memory.ids.get(name) or memory.ids.setdefault(name, RecentIds())
