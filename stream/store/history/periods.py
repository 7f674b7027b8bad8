"""Hours, days, weeks and shifts by the local clock, so that a day may have 23 or 25 hours."""

from bisect import bisect_left, bisect_right
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, time, timedelta, tzinfo

import numpy as np

from stream.errors import BeliefstreamError, UnreadableError, suggestion
from stream.inference.arrays import Ints
from stream.readings.times import LAST_TIME, parse_time
from stream.store.history.schema import ALWAYS, microseconds

PERIODS = ("hour", "day", "week", "shift")
_MOST = 100_000


@dataclass(frozen=True, slots=True)
class Periods:
    """Consecutive hours, days, weeks or shifts."""

    edges: Ints
    """In microseconds, one more than there are periods. The first and the last are cut to the span asked for."""
    starts: list[str]
    """Each one's own start, as local ISO 8601."""
    shifts: list[str]


def parse_span(start: str | None, end: str | None, zone: tzinfo, prefix: str = "") -> tuple[int, int]:
    """In microseconds. Each end is a date, a local or zoned time, or seconds since the epoch."""
    first = microseconds(_moment(start, zone, f"{prefix}from")) if start else 0
    last = microseconds(_moment(end, zone, f"{prefix}to")) if end else ALWAYS
    if first >= last:
        raise BeliefstreamError(f"{prefix}to must be later than {prefix}from; a date means its start")
    return first, last


def _moment(text: str, zone: tzinfo, name: str) -> float:
    try:
        moment = parse_time(text, zone)
    except UnreadableError:
        moment = -1.0
    # 2027 and 20270102 would otherwise be seconds in 1970.
    if not 0 <= moment < LAST_TIME or (text.strip().isdigit() and len(text.strip()) in (4, 6, 8)):
        raise BeliefstreamError(f"{name}: {text[:50]!r} is not a time such as 2027-01-31 or 2027-01-31T06:00")
    return moment


def check_period(by: str, shifts: Mapping[str, time]) -> None:
    if by not in PERIODS:
        raise BeliefstreamError(f"unknown period {by[:50]!r}; {suggestion(by[:50], PERIODS)}")
    if by == "shift" and not shifts:
        raise BeliefstreamError('totals by shift need `shifts` in the config, such as {day: "06:00", night: "18:00"}')


def periods(by: str, start: int, end: int, zone: tzinfo, shifts: Mapping[str, time]) -> Periods:
    """Those that reach into the span, which is in microseconds."""
    check_period(by, shifts)
    first, last = (datetime.fromtimestamp(moment / 1e6, zone).date() for moment in (start, end))
    clock = {"hour": [("", time(hour)) for hour in range(24)], "shift": list(shifts.items())}.get(by, [("", time())])
    if (last - first).days * len(clock) > _MOST:
        raise BeliefstreamError(f"from {first} to {last} there are over {_MOST:,} periods; ask for a shorter span")
    names: dict[int, str] = {}
    for days in range(-8, (last - first).days + 9):
        day = first + timedelta(days)
        if by == "week" and day.weekday():
            continue
        for name, moment in sorted(clock, key=lambda each: each[1]):
            local = datetime.combine(day, moment, zone)
            names[int(local.timestamp())] = name
            if by == "hour" and (repeated := local.replace(fold=1).timestamp()) > local.timestamp():
                names[int(repeated)] = name
    edges = sorted(names)
    edges = edges[bisect_right(edges, start / 1e6) - 1 : bisect_left(edges, end / 1e6) + 1]
    return Periods(
        (np.array(edges) * 10**6).clip(start, end),
        [datetime.fromtimestamp(edge, zone).isoformat() for edge in edges[:-1]],
        [names[edge] for edge in edges[:-1]],
    )
