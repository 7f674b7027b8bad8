"""From a topic's messages to series: one for each field of each device, with all that a config needs to read it."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import tzinfo
from itertools import islice
from typing import Any, NamedTuple

from stream.config.limits import Limits
from stream.config.source import DEFAULT, SPARKPLUG
from stream.errors import UnreadableError
from stream.learning.discovery import words
from stream.readings.decoder import Decoder
from stream.readings.fields import Field, is_missing, text
from stream.readings.messages import Message
from stream.readings.payloads import parse_payload
from stream.readings.times import parse_time

_LIMITS = Limits()
_LOOKED_AT = 20
_MOST_FIELDS = 200
_MOST_DEVICES = 5000
_DEEPEST = 6
_LEAST_MOMENTS = 8
_CLOCK_ERROR = 300.0
_LINE = re.compile(r"(?:\\.|[^\\ ,{\[\"])+((?:,(?:\\.|[^\\ ,])+)*) (?:\\.|[^\\ =])+=")
"""How a line of InfluxDB's protocol begins. The group is its tags."""


class Reading(NamedTuple):
    """The keys of a config that find a series within a topic's messages."""

    format: str = "json"
    records: str | None = None
    tag: str | None = None
    """The field whose value says what a record is about."""
    entity: tuple[str, ...] = ()
    """Placeholders for the fields that name the device."""
    good: str | None = None
    """A field that is true while the value can be trusted."""


@dataclass(slots=True)
class DeviceSeries:
    """One field of one device. A bare value has no `path`."""

    topic: str
    reading: Reading
    tag: str
    device: tuple[str, ...]
    path: str
    time: str | None
    """The field that holds its own time, if that can be trusted."""
    times: list[float] = field(default_factory=list)
    values: list[Any] = field(default_factory=list)


Flat = dict[str, Any]


def series_of(topic: str, messages: Sequence[Message], zone: tzinfo, passed: dict[str, str]) -> Iterator[DeviceSeries]:
    """Adds what it cannot use to `passed`, with the reason."""
    for format, records in _layouts(topic, messages[-_LOOKED_AT:]):
        decoder, rows, lists = Decoder(format, records, _LIMITS), list[tuple[int, float, Flat]](), set[str]()
        around = set[str]()
        for number, message in enumerate(messages):
            with suppress(UnreadableError):
                for record in decoder.decode(message):
                    if record is not None and type(record) is not UnreadableError:
                        rows.append((number, message.time, dict(islice(_flat(record, "", lists), _MOST_FIELDS))))
                if records and number >= len(messages) - _LOOKED_AT:
                    around |= {path for path, _ in _flat(parse_payload(message.payload, _LIMITS), "", set())}
        if not rows:
            passed[topic] = "it is empty, or in no format that could be recognised"
        for path in sorted(lists) if records is None else ():
            passed.setdefault(f"{topic} {path}", "a list whose items have neither names nor times")
        reading, time = _reading(format, records, rows, messages[-1], around), _time_field(rows, zone)
        if records:
            if not (reading.tag or reading.entity or (time and time not in around)):
                continue
            passed.pop(f"{topic} {records}", None)
        yield from _split(topic, reading, time, rows, around, zone, passed)


def _layouts(topic: str, messages: Sequence[Message]) -> list[tuple[str, str | None]]:
    """The format, alone and with the path of each list of objects."""
    if topic.startswith(SPARKPLUG + "/"):
        return [("sparkplug", None)]
    payloads = []
    for message in messages:
        with suppress(UnreadableError):
            payloads.append(parse_payload(message.payload, _LIMITS))
    if any(type(one) is str and _LINE.match(one) for one in payloads):
        return [("influx", None)]
    firsts = [one[0] for one in payloads if type(one) is list and one and type(one[0]) is dict]
    if any("bn" in one or ("n" in one and one.keys() <= {"n", "v", "vs", "vb", "u", "t", "bt"}) for one in firsts):
        return [("senml", None)]
    lists: set[str] = set()
    for one in payloads:
        for _ in _flat(one, "", lists) if type(one) is dict else ():
            pass
    holds_objects = (
        path
        for path in sorted(lists)
        if any(type(items := Field(path).get(one)) is list and items and type(items[0]) is dict for one in payloads)
    )
    return [("json", None), *(("json", path) for path in islice(holds_objects, 4))]


def _flat(value: Any, path: str, lists: set[str], depth: int = 0) -> Iterator[tuple[str, Any]]:
    """The plain values by their paths. An index is never a path, since a list's order may change."""
    if type(value) is dict:
        for key, child in value.items() if depth < _DEEPEST else ():
            if key:
                yield from _flat(child, f"{path}.{key}" if path else key, lists, depth + 1)
    elif type(value) is list:
        lists.update([path] if path and len(lists) < _MOST_FIELDS else [])
    elif not is_missing(value):
        yield path, value


def _named(paths: Sequence[str], names: Sequence[str]) -> list[str]:
    """The paths that end in one of the names, in the order of the names."""
    known = [path for path in paths if words.last_key(path) in names and not set(path) & set("{}" + DEFAULT)]
    return sorted(known, key=lambda path: (names.index(words.last_key(path)), path.count(".")))


def _reading(
    format: str, records: str | None, rows: Sequence[tuple[int, float, Flat]], last: Message, around: set[str]
) -> Reading:
    counts = Counter(path for _, _, row in rows for path in row)
    paths = [path for path in counts if path not in around]
    seen = {
        path: {text(row[path]) for _, _, row in rows if path in row}
        for path in _named(paths, [*words.TAGS, *words.DEVICES])
    }
    messages = len({number for number, _, _ in rows})
    # A value that hardly ever comes again is a message's id.
    lasting = [
        path for path, values in seen.items() if len(values) <= max(counts[path] / 2, (messages < 4) * counts[path])
    ]
    good = next(
        (path for path in _named(paths, words.QUALITY) if any(row.get(path) is True for _, _, row in rows)), None
    )
    if format == "influx":
        written = parse_payload(last.payload, _LIMITS)
        tags = re.findall(r",(\w+)=", line[1]) if type(written) is str and (line := _LINE.match(written)) else []
        return Reading(
            format, None, "measurement", tuple(f"{tag}{DEFAULT}none" * (counts[tag] < len(rows)) or tag for tag in tags)
        )
    if format == "senml":
        return Reading(format, None, "n")
    tags = [path for path in _named(lasting, words.TAGS) if counts[path] >= 0.9 * len(rows)]
    is_list = records is not None or len(rows) > messages
    unnamed = any(words.last_key(path) in words.UNNAMED - {"state", "status"} for path in paths)
    if tags := [path for path in tags if len(seen[path]) > 1 or (is_list and unnamed)] if is_list or unnamed else []:
        return Reading(format, records, tags[0], (), good)
    # Only as many fields as it takes to tell the devices apart.
    chosen, told = list[str](), 1
    for path in _named(lasting, words.DEVICES):
        if (apart := len({tuple(str(row.get(one)) for one in (*chosen, path)) for _, _, row in rows})) > told and len(
            seen[path]
        ) > 1:
            chosen, told = [*chosen, path], apart
    chosen = chosen or _once_at_each_time(rows, paths)
    entity = tuple(path if counts[path] == len(rows) else f"{path}{DEFAULT}none" for path in chosen)
    return Reading(format, records, None, entity, good)


def _once_at_each_time(rows: Sequence[tuple[int, float, Flat]], paths: Sequence[str]) -> list[str]:
    """A field of any name whose every value comes once at each time names the device, as in a table of a fleet."""
    moments = len({moment for _, moment, _ in rows})
    for path in paths if len(rows) >= 1.5 * moments and moments >= _LEAST_MOMENTS else ():
        pairs = {(moment, text(row[path])) for _, moment, row in rows if path in row}
        is_few = len({value for _, value in pairs}) * moments <= 1.25 * len(rows)
        if is_few and len(pairs) >= 0.95 * len(rows) and path and not set(path) & set("{}" + DEFAULT):
            return [path]
    return []


def _time_field(rows: Sequence[tuple[int, float, Flat]], zone: tzinfo) -> str | None:
    """One that agrees with the arrivals. A clock that is wrong, or in another zone, would do harm."""
    latest = rows[-10 * _LOOKED_AT :]
    for path in _named(list({path: None for _, _, row in latest for path in row}), words.TIMES):
        newest: dict[int, float] = {}
        for number, arrival, row in latest:
            with suppress(UnreadableError):
                if path in row:
                    age = arrival - parse_time(row[path], zone, arrival)
                    newest[number] = min(newest.get(number, age), age)
        if newest and sum(abs(age) < _CLOCK_ERROR for age in newest.values()) >= 0.9 * len(newest):
            return path
    return None


def _split(
    topic: str,
    reading: Reading,
    time: str | None,
    rows: Sequence[tuple[int, float, Flat]],
    around: set[str],
    zone: tzinfo,
    passed: dict[str, str],
) -> Iterator[DeviceSeries]:
    devices = [one.partition(DEFAULT)[0] for one in reading.entity]
    used = {reading.tag, reading.good, *devices, *around, *(["u"] if reading.format == "senml" else [])}
    found: dict[tuple[str, tuple[str, ...]], dict[str, DeviceSeries]] = {}
    for _, moment, row in rows:
        if (reading.good and row.get(reading.good) is not True) or (reading.tag and reading.tag not in row):
            continue
        key = text(row[reading.tag]) if reading.tag else "", tuple(text(row.get(path, "")) for path in devices)
        if key not in found and len(found) >= _MOST_DEVICES:
            passed[topic] = f"its devices beyond the first {_MOST_DEVICES:,}"
            continue
        with suppress(UnreadableError):
            moment = parse_time(row[time], zone, moment) if time and time in row else moment
        own = found.setdefault(key, {})
        for path, value in row.items():
            if (
                path not in own
                and path not in used
                and words.last_key(path) not in words.TIMES
                and len(own) < _MOST_FIELDS
            ):
                own[path] = DeviceSeries(topic, reading, *key, path, time if reading.format == "json" else None)
            if series := own.get(path):
                series.times.append(moment)
                series.values.append(value)
    return (series for own in found.values() for series in own.values())
