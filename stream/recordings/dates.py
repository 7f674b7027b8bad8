"""A table's time column as seconds since the epoch, which `Sheet` keeps under the name `SECONDS`."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta, tzinfo
from functools import lru_cache
from itertools import chain, islice, pairwise

import numpy as np

from stream.inference.arrays import Bools, Floats
from stream.recordings.arrivals import DAY
from stream.recordings.date_text import read_dates
from stream.recordings.numbers import as_float
from stream.recordings.options import ReadOptions
from stream.recordings.sheet import MARK, NO_VALUE, Sheet, joined, split

# No column has such a name, since headers are trimmed.
SECONDS, WRITTEN, _LOCAL = " seconds", " written", " local"

_SHORT_DATE = re.compile(MARK + r"(\d\d?[./-] ?\d\d?[./-] ?(?:\d{4}|\d\d))(?!\d)")
_DIGITS_ONLY = re.compile(r"(19|20)\d\d[01]\d[0-3]\d(\d{6})?")
_CLOCK = re.compile(r"\d\d?:\d\d")
_CLOCK_WITH_POINTS = re.compile(r"[012]?\d(\.[0-5]\d){1,2}")
_SPREADSHEET_1970 = 25_569
_QUARTER_HOUR = 900
_STEPS_SEEN = 20_000


def read_times(sheet: Sheet, name: str, options: ReadOptions, zone: tzinfo, keys: Sequence[str]) -> str:
    """A time that is blank or unreadable is NaN. `keys` are columns that tell entities apart.

    Returns the name under which the sheet has the times as they were written.
    """
    written, place = _with_date(sheet, name), f"column {name!r}"
    sample = sheet.sample(written)
    numbers = _as_numbers(joined([cell for cell in sample if not _DIGITS_ONLY.fullmatch(cell)]))
    if 2 * len(numbers := np.sort(numbers[~np.isnan(numbers)])) > len(sample):
        _from_numbers(sheet, written, numbers[len(numbers) // 2], options, place)
    else:
        _from_text(sheet, written, options, zone, place)
    if str(zone) not in ("UTC", "Etc/UTC"):
        _from_local(sheet, zone, keys)
    return written


def unreadable(sheet: Sheet, written: str) -> Iterator[Bools]:
    """For each block, the rows that have no time, though their cell is not blank."""
    for block, times in enumerate(sheet.blocks(SECONDS)):
        if (rows := np.isnan(times)).any():
            rows &= [cell not in NO_VALUE for cell in split(sheet.get(written, block))]
        yield rows


def newest_first(sheet: Sheet) -> bool:
    known = chain.from_iterable(times[~np.isnan(times)].tolist() for times in sheet.blocks(SECONDS))
    return bool(np.sign(np.diff(list(islice(known, _STEPS_SEEN)))).sum() < 0)


def _with_date(sheet: Sheet, name: str) -> str:
    """The time column, joined with its other half if the date and the time of day have a column each."""
    if not (name in ("date", "time") and {"date", "time"} <= set(sheet.columns)):
        return name
    clocks = sheet.sample("time")
    if 2 * len(list(filter(_CLOCK.match, clocks))) <= len(clocks) and not _are_clocks_with_points(clocks):
        return name
    halves = zip(map(split, sheet.blocks("date")), map(split, sheet.blocks("time")), strict=True)
    sheet.set_blocks(WRITTEN, (joined([a and b and f"{a} {b}" for a, b in zip(*h, strict=True)]) for h in halves))
    return WRITTEN


def _are_clocks_with_points(cells: Sequence[str]) -> bool:
    """One such as 11.30 may be a count of seconds, so all that start with a digit must agree."""
    numbers = [cell for cell in cells if cell[:1].isdigit()]
    return bool(numbers) and all(map(_CLOCK_WITH_POINTS.fullmatch, numbers))


def _as_numbers(text: str) -> Floats:
    return np.fromiter(map(as_float, split(text.replace(",", "."))), np.float64)


def _from_numbers(sheet: Sheet, written: str, typical: float, options: ReadOptions, place: str) -> None:
    may_be_days = not options.time_unit and 30_000 < typical < 60_000
    if may_be_days and not any((_as_numbers(text) <= 30_000).any() for text in sheet.blocks(written)):
        cause = f"{typical:g} may be a spreadsheet's count of days, or seconds; give --time-unit days or seconds"
        raise sheet.file.error(cause, place)
    counts = map(_as_numbers, sheet.blocks(written))
    if options.time_unit == "days":
        sheet.set_blocks(SECONDS, (((days - _SPREADSHEET_1970) * DAY).round(3) for days in counts))
    else:
        per_second = next(unit for unit in (1e9, 1e6, 1e3, 1) if unit == 1 or abs(typical) >= unit * 1e8)
        sheet.set_blocks(SECONDS, (each / per_second for each in counts))
    sheet.set_blocks(_LOCAL, (np.full(size, options.time_unit == "days") for size in sheet.sizes))


def _from_text(sheet: Sheet, written: str, options: ReadOptions, zone: tzinfo, place: str) -> None:
    def read(order: str) -> set[str]:
        """Returns the dates that depend on the order, if that is not known."""
        short = set[str]()
        for block, text in enumerate(sheet.blocks(written)):
            dates = read_dates(text, order, zone)
            sheet.put(SECONDS, block, dates.seconds)
            sheet.put(_LOCAL, block, dates.local)
            if dates.depends_on_order and not options.date_order:
                short.update(_SHORT_DATE.findall(text))
        return short

    if not (short := sorted(read(options.date_order or "dmy"))):
        return
    dmy, mdy = (read_dates(joined(short), order, zone).seconds for order in ("dmy", "mdy"))
    day_first, month_first = (np.count_nonzero(~np.isnan(each)) for each in (dmy, mdy))
    doubtful = [date for date, gap in zip(short, abs(dmy - mdy), strict=True) if gap > 0 and "." not in date]
    if day_first == month_first and doubtful:
        cause = f"{doubtful[0]!r} may have the day or the month first; give --date-order dmy or mdy"
        raise sheet.file.error(cause, place)
    if month_first > day_first:
        read("mdy")


@lru_cache(maxsize=1 << 16)
def _offsets(zone: tzinfo, quarter: float) -> tuple[float, float]:
    """From UTC, the first time that the clocks show this quarter of an hour, and the second."""
    moment = datetime(1970, 1, 1, tzinfo=zone) + timedelta(seconds=quarter * _QUARTER_HOUR)
    first, second = (moment.replace(fold=fold).utcoffset() or timedelta() for fold in (0, 1))
    return first.total_seconds(), second.total_seconds()


def _from_local(sheet: Sheet, zone: tzinfo, keys: Sequence[str]) -> None:
    """Subtracts the zone's offset. In the hour that autumn repeats, the order of the rows says which pass is which."""
    backwards, hours = newest_first(sheet), defaultdict(list)
    for block, (times, local) in enumerate(zip(sheet.blocks(SECONDS), sheet.blocks(_LOCAL), strict=True)):
        if not len(rows := np.flatnonzero(local & (abs(times) < 6e10))):
            continue
        quarters, which = np.unique(times[rows] // _QUARTER_HOUR, return_inverse=True)
        first, second = np.array([_offsets(zone, quarter) for quarter in quarters.tolist()])[which].T
        if (repeated := first > second).any():
            owners = [split(sheet.get(key, block)) for key in keys]
            for row, offset in zip(rows[repeated].tolist(), second[repeated].tolist(), strict=True):
                autumn = math.floor(times[row] / (30 * DAY) + 0.5)
                hours[autumn, *(cells[row] for cells in owners)].append((times[row], block, row, offset))
        times[rows] -= first
        sheet.put(SECONDS, block, times)
    later: defaultdict[int, dict[int, float]] = defaultdict(dict)
    for hour in (each[::-1] if backwards else each for each in hours.values()):
        steps = [after[0] - before[0] for before, after in pairwise(hour)]
        if steps and (min(steps) < 0 or steps == [0]):
            for time, block, row, offset in hour[steps.index(min(steps)) + 1 :]:
                later[block][row] = time - offset
    for block, second_pass in later.items():
        times = sheet.get(SECONDS, block)
        times[list(second_pass)] = list(second_pass.values())
        sheet.put(SECONDS, block, times)
