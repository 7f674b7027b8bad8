"""The local time of day and of the week, for inputs that weigh it."""

from datetime import datetime, tzinfo
from functools import cache

import numpy as np

from stream.inference.arrays import Floats, Ints

QUARTER = 900
"""The clock moves on each quarter of an hour. Every zone is a whole number of them from UTC."""
QUARTERS_A_WEEK = 7 * 96
MONDAY = 4 * 96
"""The first quarter of the first Monday of 1970."""

_LAST_YEAR = 2100


@cache
def zone_offsets(zone: tzinfo) -> tuple[Ints, Ints]:
    """The quarters since 1970 from which each of the zone's offsets holds, and those offsets, in quarters."""

    def offset(quarter: int) -> int:
        difference = datetime.fromtimestamp(quarter * QUARTER, zone).utcoffset()
        return round(difference.total_seconds() / QUARTER) if difference else 0

    starts, offsets = [0], [offset(0)]
    for week in range(1, (_LAST_YEAR - 1970) * 52):
        low, high = (week - 1) * QUARTERS_A_WEEK, week * QUARTERS_A_WEEK
        if (new := offset(high)) != offsets[-1]:
            while high - low > 1:
                middle = (low + high) // 2
                low, high = (low, middle) if offset(middle) == new else (middle, high)
            starts.append(high)
            offsets.append(new)
    return np.array(starts), np.array(offsets)


def quarters_of_week(times: Floats, zone: tzinfo) -> Ints:
    """From 0, which begins at the local midnight before a Monday."""
    starts, offsets = zone_offsets(zone)
    quarters = (times // QUARTER).astype(np.int64)
    local: Ints = quarters + offsets[np.maximum(starts.searchsorted(quarters, "right") - 1, 0)]
    return (local - MONDAY) % QUARTERS_A_WEEK


def clock_values(clock: str, quarters: Ints) -> Floats:
    """The `hour`, from 0 to 23.75, or the `weekday`, from 1 for Monday to 7."""
    return np.asarray(quarters % 96 / 4 if clock == "hour" else quarters // 96 + 1, np.float64)
