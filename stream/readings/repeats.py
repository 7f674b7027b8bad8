"""Recognises readings that were counted before: a publisher's retry, or a broker's retained copy.

A retry has the id and the content of a recent reading. A device whose counter starts again sends such readings too,
and they must count. So an entity's ids are forgotten when its counter is seen to restart: a lower whole number comes
back with other content, or 0 or 1 comes back after higher ones and more than `RESTART_AFTER` after it first came.
"""

from collections.abc import Sequence
from typing import Any

import msgspec
from xxhash import xxh3_64_digest

from stream.readings.fields import ABSENT, is_missing
from stream.readings.messages import Match, Message, Readings
from stream.readings.sources import Selector

RESTART_AFTER = 60.0
_TOPICS_PER_ENTITY = 256
_DIGEST = 8
_ENTRY = 2 * _DIGEST

_pack = msgspec.msgpack.Encoder(enc_hook=str, order="deterministic").encode


class RecentIds(msgspec.Struct, array_like=True, gc=False):
    entries: bytearray = msgspec.field(default_factory=bytearray)
    """The digest of an id, then the digest of its content, oldest first."""
    highest: int = 0
    began: float = 0.0

    def is_repeat(self, identity: Any, content: bytes, clock: float) -> bool:
        """Remembers the reading if it is new."""
        counter = _as_counter(identity)
        key = xxh3_64_digest(_pack(identity if counter is None else counter))
        known = key in self.entries
        repeat = known and key + content in self.entries
        went_back = known and counter is not None and counter < self.highest
        if went_back and (not repeat or (counter in (0, 1) and clock - self.began > RESTART_AFTER)):
            self.entries.clear()
            self.highest, repeat = 0, False
        if not repeat:
            self.began = self.began if self.entries else clock
            self.entries += key + content
            self.highest = max(self.highest, counter or 0)
        return repeat


def _as_counter(identity: Any) -> int | None:
    if type(identity) is str and len(identity) < 10 and identity.isdecimal():
        return int(identity)
    # Larger numbers are times or random, and those do not start again.
    if type(identity) in (int, float) and 0 <= identity < 1e9 and identity == int(identity):
        return int(identity)
    return None


class Memory(msgspec.Struct, array_like=True, gc=False):
    """What is remembered of one entity's messages."""

    last_payloads: dict[str, bytes] = msgspec.field(default_factory=dict)
    """A digest by topic."""
    ids: dict[str, RecentIds] | None = None
    """By the inputs that share a counter."""


def _digest(message: Message) -> bytes:
    payload = message.payload
    if type(payload) is str:
        payload = payload.encode(errors="surrogatepass")
    return xxh3_64_digest(payload if type(payload) is bytes else _pack(payload))


class Repeats:
    """One estimator's memory of its entities' messages."""

    def __init__(self, selectors: Sequence[Selector], recent_ids: int) -> None:
        self._selectors = selectors
        self._recent_ids = recent_ids
        self._has_ids = any(selector.id for selector in selectors)
        self._counter_names: dict[tuple[int, ...], str] = {}
        self.memories: dict[str, Memory] = {}

    def drop(self, readings: Readings) -> Readings:
        """The readings that have not been counted before."""
        any_retained = True in [message.retained for message in readings.messages]
        kept = self._without_retained_repeats(readings) if any_retained else readings
        self._note_payloads(readings)
        return self._without_retries(kept) if self._has_ids else kept

    def _note_payloads(self, readings: Readings) -> None:
        topics = [message.topic for message in readings.messages]
        newest = dict(zip(zip(readings.entities, topics, strict=True), readings.messages, strict=True))
        for (entity, topic), message in newest.items():
            memory = self.memories.get(entity)
            if memory is None:
                memory = self.memories[entity] = Memory()
            memory.last_payloads[topic] = _digest(message)
            if len(memory.last_payloads) > _TOPICS_PER_ENTITY:
                del memory.last_payloads[next(iter(memory.last_payloads))]

    def _without_retained_repeats(self, readings: Readings) -> Readings:
        """On a topic heard before, a retained copy can only be news to a `latest` input, and only if it differs."""
        rows, earlier = [], dict[tuple[str, str], tuple[Message, Message | None]]()
        for row, (entity, message) in enumerate(zip(readings.entities, readings.messages, strict=True)):
            current, before = earlier.get((entity, message.topic), (None, None))
            before = before if current is message else current
            earlier[entity, message.topic] = message, before
            match = readings.matches[row]
            if message.retained and not match.availability:
                stored = self.memories[entity].last_payloads if entity in self.memories else {}
                if last := _digest(before) if before else stored.get(message.topic):
                    latest = tuple(p for p in match.sources if self._selectors[p].source.evidence == "latest")
                    if not latest or last == _digest(message):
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
                content = [self._selectors[position].content(record) for position in match.sources]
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
