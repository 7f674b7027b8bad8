"""Notices inputs that never match anything, and guesses why."""

import reprlib
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import islice
from typing import Any

from stream.config.base import format_duration
from stream.errors import UnreadableError, suggestion
from stream.readings.fields import ABSENT, Field, paths_in
from stream.readings.messages import Readings
from stream.readings.router import Router
from stream.readings.sources import Selector
from stream.readings.topics import TopicPattern


@dataclass(frozen=True, slots=True)
class Unheard:
    """An input that gets no readings, with a guess at the cause."""

    estimator: str
    input: str
    topic: str
    hint: str
    nearest_topic: str | None = None
    entity: str | None = None
    """Given if the input works for other entities."""


class UnheardInputs:
    """Follows each input until its first reading."""

    def __init__(self, router: Router) -> None:
        self._router = router
        # Each source that is still unheard, with the last record that lacked its field.
        self._waiting = {name: dict.fromkeys(range(len(each)), ABSENT) for name, each in router.selectors.items()}

    def note(self, estimator: str, readings: Readings) -> None:
        waiting = self._waiting[estimator]
        if not waiting:
            return
        concerned = set[int]().union(*{match.sources for match in readings.matches if not match.availability})
        for position in concerned & waiting.keys():
            selector = self._router.selectors[estimator][position]
            matches = enumerate(readings.matches)
            rows = [row for row, match in matches if position in match.sources and not match.availability]
            waiting[position] = readings.records[rows[-1]]
            columns = (field.column(readings.records) for field in selector.values)
            if selector.values and all(column.count(ABSENT) == len(column) for column in columns):
                continue
            hold = selector.source.evidence == "latest" and selector.source.hold
            for row in rows:
                if selector.content(readings.records[row]):
                    if not hold or (age := readings.clock[row] - readings.time[row]) < hold:
                        del waiting[position]
                        break
                    waiting[position] = UnreadableError("late", _too_old(age, hold))

    def unheard(self) -> Iterator[Unheard]:
        for estimator, waiting in self._waiting.items():
            for position, record in waiting.items():
                selector = self._router.selectors[estimator][position]
                topic = selector.source.topic or ""
                if record is ABSENT:
                    record = self._router.passed_over.get((estimator, position), ABSENT)
                if record is not ABSENT:
                    yield Unheard(estimator, selector.name, topic, why_not_read(selector, record))
                else:
                    nearest = self._nearest_topic(topic)
                    hint = "no message on this topic" + (f"; the nearest was {nearest!r}" if nearest else "")
                    yield Unheard(estimator, selector.name, topic, hint, nearest)

    def _nearest_topic(self, pattern: str) -> str | None:
        wanted = TopicPattern(pattern).levels
        likeness = {seen: _likeness(wanted, seen) for seen in sorted(self._router.stray_topics)}
        return max((seen for seen in likeness if likeness[seen] > 0.7), key=likeness.__getitem__, default=None)


def _too_old(age: float, hold: float) -> str:
    return (
        f"its readings are {format_duration(age)} old when they arrive, and `hold` is {format_duration(hold)}; "
        "check the device's clock and `timezone`, or leave out `time`"
    )


def _likeness(wanted: list[str], topic: str) -> float:
    levels = topic.casefold().split("/")
    filled = [
        "/".join(levels[depth : depth + 1 if level == "+" else None]) if level in ("+", "#") else level.casefold()
        for depth, level in enumerate(wanted)
    ]
    return SequenceMatcher(None, "/".join(filled), topic.casefold()).ratio()


def why_not_read(selector: Selector, record: Any) -> str:
    """Why a record on the right topic holds nothing for this input."""
    if isinstance(record, UnreadableError):
        return str(record)
    paths = list(islice(paths_in(record), 500))
    if field := selector.failed_condition(record):
        if (value := field.get(record)) is not ABSENT:
            return f"`where` turns it away: {field.path} is {reprlib.repr(value)}"
        if advice := _records_advice(selector, record, paths):
            return advice
        return f"`where` needs the field {field.path!r}; {suggestion(field.path, paths)}"
    if selector.content(record):
        return "its entity or its time cannot be read"
    path = selector.values[0].path
    if advice := _records_advice(selector, record, paths):
        return advice
    if type(record) is not dict:
        return f"the payload is the bare value {reprlib.repr(record)}, so leave out `field: {path}`"
    leaf = path.rpartition(".")[2].casefold()
    nested = [other for other in paths if other.rpartition(".")[2].casefold() == leaf]
    return f"the payload has no field {path!r}; " + (
        f"did you mean {nested[0]!r}?" if nested else suggestion(path, paths)
    )


def _records_advice(selector: Selector, record: Any, paths: list[str]) -> str | None:
    """For a record that holds a list of objects. An index into it would read another tag when the order changes."""
    for path in () if selector.source.records else paths:
        items = Field(path).get(record)
        if type(items) is not list or not items or type(items[0]) is not dict:
            continue
        wanted = selector.values[0].path if selector.values else ""
        named = [item for item in items[:500] if wanted.casefold() in reprlib.repr(item).casefold()]
        item = next((item for item in named if type(item) is dict), items[0])
        fields = {name: Field(name).get(item) for name in islice(paths_in(item), 50)}
        advice = f"{path} is a list of records, so write `records: {path}`"
        if key := next((name for name, value in fields.items() if type(value) is str), None):
            advice += f", pick one with `where: {{{key}: {reprlib.repr(fields.pop(key))}}}`"
        return f"{advice}, and give one of its fields as `field`: {', '.join(list(fields)[:8])}"
    return None
