"""Times as devices write them, and as we publish them."""

import math
import reprlib
from collections.abc import Sequence
from datetime import datetime, tzinfo
from functools import lru_cache
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from stream.errors import UnreadableError
from stream.inference.arrays import Floats

LAST_TIME = 1e11
"""In the year 5138. A larger epoch count is in a finer unit, and no clock goes past it."""

CLOCK_AHEAD = 300.0
CLOCK_BEHIND = 365 * 86_400.0
"""A reading's own time that is further than these from its arrival comes from a wrong clock."""

_QUARTER, _SOON = 900, 3 * 3600

ISO_OPTIONS = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NAIVE_UTC | orjson.OPT_UTC_Z


class RepeatedTime(float):
    """A local time in the hour that repeats when the clocks go back, or shortly before it.

    As a number it is the likelier of the two.
    """

    first: float
    second: float


def parse_time(value: Any, zone: tzinfo, near: float | None = None, written_as: str | None = None) -> float:
    """Seconds since the epoch, from ISO 8601, an epoch count of seconds to nanoseconds, or a `strptime` format."""
    if type(value) is float and 0 <= value < LAST_TIME:
        return value
    if written_as:
        try:
            return _seconds(datetime.strptime(str(value).strip(), written_as), zone, near)
        except (ValueError, OverflowError):
            raise UnreadableError(
                "bad_time", f"the time {reprlib.repr(value)} is not written as {written_as}"
            ) from None
    try:
        if isinstance(value, str) and (":" in value or value.count("-") > 1 or "T" in value):
            # mosquitto_sub writes local time, then a Z that means nothing, then the offset.
            written = value.strip().upper().replace("Z+", "+").replace("Z-", "-")
            return _seconds(datetime.fromisoformat(written), zone, near)
        count = float(value)
        if isinstance(value, bool) or not math.isfinite(count):
            raise ValueError
    except (TypeError, ValueError, OverflowError):
        reason = f"the time {reprlib.repr(value)} is neither ISO 8601 nor a count since the epoch"
        raise UnreadableError("bad_time", reason) from None
    if count < LAST_TIME:
        return count
    return count / (1e3 if count < LAST_TIME * 1e3 else 1e6 if count < LAST_TIME * 1e6 else 1e9)


def _seconds(moment: datetime, zone: tzinfo, near: float | None) -> float:
    if moment.tzinfo is not None:
        return moment.timestamp()
    first = datetime.combine(moment, moment.time(), zone).timestamp()
    if near is None:
        return first
    second = max(first, moment.replace(tzinfo=zone, fold=1).timestamp())
    if second == first and not _clocks_go_back_soon(zone, first // _QUARTER):
        return first
    repeated = RepeatedTime(second if abs(second - near) < abs(first - near) else first)
    repeated.first, repeated.second = first, second
    return repeated


@lru_cache(256)
def _clocks_go_back_soon(zone: tzinfo, quarter: float) -> bool:
    if not 0 <= quarter < LAST_TIME / _QUARTER:
        return False
    now, soon = (datetime.fromtimestamp(quarter * _QUARTER + wait, zone).utcoffset() for wait in (0, _SOON))
    return now is not None and soon is not None and soon < now


def as_moments(seconds: Floats | Sequence[float]) -> NDArray[np.datetime64]:
    """What orjson writes as ISO 8601, given `ISO_OPTIONS`."""
    return np.rint(np.multiply(seconds, 1e6)).astype(np.int64).view("datetime64[us]")


def iso_times(seconds: Floats | Sequence[float]) -> list[str]:
    written: list[str] = orjson.loads(orjson.dumps(as_moments(seconds), option=ISO_OPTIONS))
    return written


def iso_time(seconds: float) -> str:
    return iso_times([seconds])[0]
