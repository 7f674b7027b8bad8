"""The true state over time: from a field of the readings, from another topic, or from a file of intervals."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from stream.config.root import Config
from stream.errors import BeliefstreamError, UnreadableError, suggestion
from stream.inference.arrays import Bools, Floats, Ints
from stream.readings.fields import ABSENT, Field, symbol, text
from stream.readings.messages import Message
from stream.readings.payloads import parse_payload
from stream.readings.sources import EntityTemplate, Selector
from stream.readings.times import iso_time, parse_time
from stream.readings.topics import TopicPattern

UNLABELLED = -1

_STRAY_SHARE = 0.02
_STEADY_GAPS = 100
OUTAGE = 60
"""A gap this many times longer than all but one in `_STEADY_GAPS` is not a device that has nothing new to say."""


@dataclass(frozen=True, slots=True)
class LabelInterval:
    """A span of time in which the true state is known."""

    entity: str | None
    """None for every entity."""
    start: float
    end: float
    """Infinite if it lasts until the next begins."""
    state: Any


@dataclass(frozen=True, slots=True)
class LabelSource:
    """Where the labels come from."""

    field: str | None = None
    """In the readings, or with `topic`, in that topic's payload."""
    topic: str | None = None
    intervals: Sequence[LabelInterval] | None = None
    otherwise: str | None = None
    """The state wherever there is no label."""


def _listed(entities: Iterable[str | None]) -> str:
    names = sorted(map(repr, entities))
    return ", ".join(names[:5]) + (", ..." if names[5:] else "")


@lru_cache(256, typed=True)
def _spellings(value: Any) -> tuple[str | None, str]:
    """A label as a symbol, and as a state's name, which may be a word that elsewhere means missing."""
    word = symbol(value)
    return word, word or text(value).strip().casefold()


def _span(start: float, end: float) -> str:
    return f"from {iso_time(start)}" + (f" to {iso_time(end)}" if end < math.inf else " on")


class Labels:
    """One estimator's labels. Each holds until the next, but one in a field only for as long as the readings go on."""

    def __init__(self, config: Config, name: str, states: Sequence[str], source: LabelSource) -> None:
        self._config, self._name, self._states, self._source = config, name, states, source
        self._codes = {_spellings(state)[1]: code for code, state in enumerate(states)}
        self._counts: defaultdict[str | None, Counter[int | str]] = defaultdict(Counter)
        self._changes: defaultdict[str | None, list[tuple[float, int]]] = defaultdict(list)
        self._field = Field(source.field) if source.field else None
        self._pattern = TopicPattern(source.topic) if source.topic else None
        self._matches: dict[str, dict[str, str] | None] = {}
        self._carriers: set[str] = set()
        self._selector = Selector(*next(iter(config.estimators[name].sources().items())))
        self._step = getattr(config.estimators[name], "step", None) or 1e-3
        """How long a last reading's label lasts: to the end of the step that holds it."""
        self._otherwise = UNLABELLED
        if source.otherwise is not None:
            if source.otherwise not in states:
                raise BeliefstreamError(f"unknown state {source.otherwise!r}; {suggestion(source.otherwise, states)}")
            self._otherwise = states.index(source.otherwise)
        self._add_intervals(source.intervals or ())

    def of_readings(
        self, entities: Sequence[str], records: Sequence[Any], messages: Sequence[Message], times: Floats
    ) -> list[int | None]:
        """Each reading's own label, or None if its topic carries none. A topic that did may stop, which ends it."""
        found: list[int | None] = [None] * len(records)
        if self._field and not self._pattern:
            for row, (record, message, time) in enumerate(zip(records, messages, times.tolist(), strict=True)):
                if (value := self._field.get(record)) is not ABSENT:
                    self._carriers.add(message.topic)
                if message.topic in self._carriers:
                    found[row] = code = self._code(entities[row], value)
                    self._changes[entities[row]].append((time, code))
        return found

    def hear(self, messages: Iterable[Message]) -> None:
        """Takes the labels from the messages on their own topic."""
        for message in messages if self._pattern else ():
            if message.topic not in self._matches and self._pattern:
                self._matches[message.topic] = self._pattern.match(message.topic)
            if (captures := self._matches[message.topic]) is not None:
                try:
                    self._hear_one(message, captures)
                except UnreadableError as error:
                    self._counts[None][str(error)] += 1

    def _hear_one(self, message: Message, captures: dict[str, str]) -> None:
        parsed = parse_payload(message.payload, self._config.limits)
        source = self._selector.source
        named = "entity" in captures and not source.entity
        template = EntityTemplate("{entity}" if named else source.entity_template(), captures)
        for record in parsed if isinstance(parsed, list) else [parsed]:
            value = (self._field or Field("state")).column([record])[0]
            if value is ABSENT:
                continue
            try:
                entity: str | None = template.fill(record)
            except UnreadableError:
                if captures:
                    raise
                entity = None
            own = self._selector.written_time(record)
            time = message.time if own is None else parse_time(own, self._config.timezone, message.time)
            self._changes[entity].append((time, self._code(entity, value)))

    def _add_intervals(self, intervals: Sequence[LabelInterval]) -> None:
        """One that lies within another interrupts it."""
        by_entity = defaultdict(list)
        for interval in sorted(intervals, key=lambda interval: (interval.start, -interval.end)):
            by_entity[interval.entity].append((interval, self._code(interval.entity, interval.state)))
        for entity, own in by_entity.items():
            if entity is not None and None in by_entity:
                own = sorted(own + by_entity[None], key=lambda pair: (pair[0].start, -pair[0].end))
            begun, open_ = 0, list[tuple[LabelInterval, int]]()
            for time in sorted({end for one, _ in own for end in (one.start, one.end)} - {math.inf}):
                while begun < len(own) and own[begun][0].start <= time:
                    open_.append(own[begun])
                    begun += 1
                while open_ and open_[-1][0].end <= time:
                    open_.pop()
                self._changes[entity].append((time, open_[-1][1] if open_ else self._otherwise))

    def _code(self, entity: str | None, value: Any) -> int:
        if value is ABSENT or value is None:
            return self._otherwise
        if isinstance(value, dict | list):
            value = str(value)[:60]
        word, spelling = _spellings(value)
        if (code := self._codes.get(spelling)) is not None:
            self._counts[entity][code] += 1
            return code
        if word is None:
            return self._otherwise
        self._counts[entity][text(value)[:60]] += 1
        return UNLABELLED

    def lacking(self, entities: Set[str], times: Floats) -> str | None:
        """Why none of the labels concerns these readings, if that is so."""
        source = self._source
        if not self._counts:
            place = f"on {source.topic}" if source.topic else f"in a field {source.field!r} of its readings"
            return f"there are no labels {'in the file' if source.intervals is not None else place}"
        if not self._counts.keys() & {None, *entities}:
            return f"the labels are for {_listed(self._counts)}, and the readings are for {_listed(entities)}"
        if source.intervals:
            start, end = min(one.start for one in source.intervals), max(one.end for one in source.intervals)
            if start > times.max() or end <= times.min():
                return f"the labels run {_span(start, end)}, and the readings {_span(times.min(), times.max())}"
        return None

    def check(self, entities: Set[str], every_state: bool = True) -> list[str]:
        """Raises if these entities' labels cannot be used, and returns notes on a few stray ones.

        Where `every_state` is expected and one has no label, a stray is probably that one, misspelled.
        """
        counts, notes = Counter[int | str](), []
        for entity in self._counts:
            counts.update(self._counts[entity] if entity is None or entity in entities else ())
        if others := self._counts.keys() - {None, *entities}:
            notes.append(f"{self._name}: there are labels but no readings for {_listed(others)}")
        if not (strays := {label: count for label, count in counts.most_common() if isinstance(label, str)}):
            return notes
        listed = ", ".join(f"{label!r} ({count:,})" for label, count in list(strays.items())[:5])
        cause = f"{self._name}: these labels match no state: {listed}; the states are {', '.join(self._states[:20])}"
        unseen = every_state and len(counts) - len(strays) < len(self._states)
        if unseen or sum(strays.values()) > _STRAY_SHARE * counts.total():
            raise BeliefstreamError(cause)
        return [*notes, f"{cause}. They count as unlabelled"]

    def changes(self, entity: str) -> tuple[Floats, Ints]:
        """When the label changed, and to what, from the beginning of time."""
        own = self._changes.get(entity) or self._changes.get(None, [])
        times, codes = np.array([(-math.inf, self._otherwise), *own]).T
        order = np.argsort(times, kind="stable")
        times, codes = times[order], codes[order]
        if own and self._field and not self._pattern:
            last = 1 + np.flatnonzero(_is_last_before_silence(times[1:], codes[1:]))
            times = np.insert(times, last + 1, times[last] + self._step)
            times, codes = np.minimum.accumulate(times[::-1])[::-1], np.insert(codes, last + 1, UNLABELLED)
        kept = np.diff(codes, prepend=math.nan) != 0
        return times[kept], codes[kept].astype(np.int64)


def _is_last_before_silence(times: Floats, codes: Floats) -> Bools:
    """An entity's last reading, and each one after which a device that had kept a steady pace fell silent."""
    gaps = np.diff(times, append=math.inf)
    last = np.isinf(gaps)
    for code in np.unique(codes):
        own = (codes == code) & (gaps > 0) & np.isfinite(gaps)
        if np.count_nonzero(own) >= _STEADY_GAPS:
            last |= own & (gaps > OUTAGE * np.quantile(gaps[own], 1 - 1 / _STEADY_GAPS, method="lower"))
    return last
