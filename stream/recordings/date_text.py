"""Reads a block of a column's dates and times at once.

Cells that differ only in their digits have one shape. The shape says where the year, the month and so on are in all
of them, and the rest is arithmetic on arrays.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime, timedelta, tzinfo
from functools import cache
from typing import NamedTuple
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
from numpy.typing import NDArray

from stream.inference.arrays import Bools, Floats, Ints
from stream.recordings.sheet import MARK, split

_MONTHS = "JANUARY FEBRUARY MARCH APRIL MAY JUNE JULY AUGUST SEPTEMBER OCTOBER NOVEMBER DECEMBER".split()  # noqa: SIM905
_MONTH_NUMBERS = {name[:length]: number for number, name in enumerate(_MONTHS, 1) for length in (3, len(name))}
_ZONE_HOURS = {"Z": 0, "UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "BST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3}
_ZONE_HOURS |= {"EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}
_ZONE_HOURS |= {"HST": -10, "MSK": 3, "JST": 9, "KST": 9, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13}
# People write these three in summer too, and mean the clock on the wall.
_REGION = re.compile(rf" (CET|EET|WET|[A-Za-z]+/[A-Za-z][\w/+-]*)(?![^{MARK}])")
_regions = cache(available_timezones)
_TO_SHAPE = bytes.maketrans(b"123456789", b"0" * 9)

# The patterns are for shapes, in which every digit is 0.
_YEAR, _MONTH, _DAY = "(?P<year>0000|00)", "(?P<month>00?)", "(?P<day>00?)"
_MONTH_NAME = f"(?P<month_name>{'|'.join(_MONTH_NUMBERS)})"
_FRACTION = r"(?:[.,](?P<fraction>0{1,6})0*)?"
_ZONE = " *(?P<zone>Z|[A-Z]{3,4})?(?:(?P<sign>[+-])(?P<zone_hour>00?)(?::?(?P<zone_minute>00)(?::00)?)?)?"
_TIME = rf"(?P<hour>00?)(?P<mark>:|\.(?=00))(?P<minute>00?)(?:(?P=mark)(?P<second>00?){_FRACTION})? *(?P<half>[AP]M)?"
_ZONE_IN_WORDS = r"(?(sign)(?: [A-Z]{3,4}| \([A-Z ]+\)|\[[A-Z_/]+\])?)"
"""Go, JavaScript and Java name the zone after its offset."""
_CLOCK = rf"(?:(?:T|[ ,]+(?:AT |KLO |KL\.? )?){_TIME}{_ZONE}{_ZONE_IN_WORDS})?"
_WEEKDAY = "(?:(?:MON|TUE|WED|THU|FRI|SAT|SUN)[A-Z]*,? +)?"
_SHORT = {
    "dmy": (_DAY, _MONTH, _YEAR),
    "mdy": (_MONTH, _DAY, _YEAR),
    "ymd": ("(?P<year>00)", _MONTH, _DAY),
}
_UNAMBIGUOUS = [
    f"(?P<year>0000)[ ./-]{_MONTH}[ ./-]{_DAY}{_CLOCK}",
    f"{_WEEKDAY}{_DAY}[ -]+{_MONTH_NAME}[ ,-]+{_YEAR}{_CLOCK}",
    f"{_WEEKDAY}{_MONTH_NAME} +{_DAY}[ ,]+{_YEAR}{_CLOCK}",
    f"{_WEEKDAY}{_MONTH_NAME} +{_DAY} +{_TIME}{_ZONE} +(?P<year>0000)",
    f"(?P<year>0000)(?P<month>00)(?P<day>00)(?:[T _]?(?P<hour>00)(?P<minute>00)(?P<second>00){_FRACTION}{_ZONE})?",
]
_LONGEST = 96
_HOUR = timedelta(hours=1)


class Dates(NamedTuple):
    """What a block's cells say."""

    seconds: Floats
    """Since 1970, or NaN."""
    local: Bools
    """Whether the cell names no zone, so that `seconds` are as if it were in UTC."""
    depends_on_order: bool


def read_dates(text: str, order: str, zone: tzinfo) -> Dates:
    """`order` is for dates such as 01/02/2024. `zone` says what an abbreviation such as CST means, if it uses it."""
    seasons = (datetime(2024, month, 1, tzinfo=zone) for month in (1, 7))
    zones = _ZONE_HOURS | {str(each.tzname()): (each.utcoffset() or timedelta()) / _HOUR for each in seasons}
    size, short = text.count(MARK), "[./-] ?".join(_SHORT[order]) + _CLOCK
    seconds, local, depends_on_order = np.full(size, np.nan), np.zeros(size, np.bool_), False
    if "/" in str(zone):  # A time that names this zone in full is a local one.
        text = text.replace(f" {zone}", "")
    written, text = text, _REGION.sub("", text) if "ET" in text or "/" in text else text
    in_ascii = (text if text.isascii() else re.sub(r"\s", " ", text)).encode("ascii", "replace")
    for shape, rows, characters in _by_shape(in_ascii, size):
        for pattern in (*_UNAMBIGUOUS, short):
            if found := re.fullmatch(pattern, shape.decode().upper()):
                if (hours := zones.get(found["zone"] or "Z")) is not None:
                    seconds[rows] = _seconds(found, characters, hours)
                    local[rows] = not (found["zone"] or found["sign"])
                depends_on_order |= pattern is short
                break
    for row, cell in enumerate(split(written) if written != text else ()):
        if local[row] and (region := _REGION.search(cell)):
            seconds[row], local[row] = _in_region(seconds[row], region[1]), False
    return Dates(seconds, local, depends_on_order)


def _in_region(seconds: float, name: str) -> float:
    """In the hour that autumn repeats, a name such as CET says that this is the second pass."""
    if name not in _regions() or not abs(seconds) < 6e10:
        return np.nan
    clock = datetime(1970, 1, 1, tzinfo=ZoneInfo(name)) + timedelta(seconds=seconds)
    return clock.replace(fold="/" not in name).timestamp()


def _by_shape(text: bytes, size: int) -> Iterator[tuple[bytes, slice | list[int], NDArray[np.uint8]]]:
    """Each shape, the rows that have it, and a row of characters for each."""
    shapes, mark = text.translate(_TO_SHAPE), MARK.encode()
    if size and shapes == (first := shapes[: len(text) // size]) * size:
        yield first[1:], slice(None), np.frombuffer(text, np.uint8).reshape(size, -1)[:, 1:]
        return
    groups, cells = defaultdict(list), text.split(mark)[1:]
    for row, shape in enumerate(shapes.split(mark)[1:]):
        groups[shape].append(row)
    for shape, rows in groups.items():
        if 0 < len(shape) <= _LONGEST:
            yield shape, rows, np.frombuffer(b"".join([cells[row] for row in rows]), np.uint8).reshape(len(rows), -1)


def _seconds(found: re.Match[str], characters: NDArray[np.uint8], zone_hours: float) -> Floats:
    named = found.groupdict()

    def number(part: str) -> Ints:
        value = np.zeros(len(characters), np.int64)
        for place in range(*found.span(part)) if named.get(part) else ():
            value *= 10
            value += characters[:, place] - ord("0")
        return value

    year = number("year") + (2000 if len(named["year"]) == 2 else 0)
    month = number("month") + _MONTH_NUMBERS.get(named.get("month_name", ""), 0)
    day, hour, minute, second = map(number, ("day", "hour", "minute", "second"))
    months = (year - 1970) * 12 + month - 1
    starts = np.arange(months.min(), months.max() + 2).astype("datetime64[M]").astype("datetime64[D]").astype(np.int64)
    months -= months.min()
    days = starts[months] + day - 1
    valid = (month >= 1) & (month <= 12) & (day >= 1) & (days < starts[months + 1]) & (minute < 60) & (second < 60)
    if half := named.get("half"):
        valid &= hour <= 12
        hour = hour % 12 + (12 if half == "PM" else 0)
    minutes = hour * 60 + minute
    valid &= minutes <= 24 * 60
    minutes -= round(60 * zone_hours)
    if named["sign"]:
        minutes -= (number("zone_hour") * 60 + number("zone_minute")) * (-1 if named["sign"] == "-" else 1)
    microseconds = number("fraction") * 10 ** (6 - len(named["fraction"] or ""))
    return np.where(valid, ((days * 86_400 + minutes * 60 + second) * 1_000_000 + microseconds) / 1e6, np.nan)
