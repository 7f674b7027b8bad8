"""A table's time column as seconds since the epoch, in a table `times` that lines up with `Sheet`'s cells."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime, timedelta, tzinfo
from itertools import pairwise

from stream.recordings.arrivals import DAY
from stream.recordings.options import ReadOptions
from stream.recordings.sheet import Sheet

TIMED_CELLS = "cells POSITIONAL JOIN times"

_SHORT_DATE = r"^(\d\d?)[./-] ?(\d\d?)[./-] ?(\d{4}|\d\d)\b,?"
_DIGITS_ONLY = r"(19|20)\d\d[01]\d[0-3]\d(\d{6})?"
_AS_ISO = {"dmy": r"\3-\2-\1", "mdy": r"\3-\1-\2", "ymd": r"\1-\2-\3"}
_ZONED = r":\d\d(\.\d+)? ?(Z|UTC|GMT|[A-Z]{3,4}|[+-]\d\d(:?\d\d)?)$"
_DATES = ("%Y-%m-%d", "%d %b %Y", "%d-%b-%Y", "%b %d %Y", "%d %B %Y", "%B %d %Y")
_CLOCKS = (" %H:%M:%S", " %H:%M:%S.%f", " %H:%M", " %I:%M:%S %p", " %I:%M %p", "")
_FORMATS = [date + clock for date in _DATES for clock in _CLOCKS] + ["%Y%m%d", "%Y%m%d%H%M%S", "%Y%m%dT%H%M%S"]
_SPREADSHEET_1970 = 25_569
_QUARTER_HOUR = 900


def read_times(sheet: Sheet, name: str, cell: str, options: ReadOptions, zone: tzinfo, keys: Sequence[str]) -> None:
    """Creates `times(time)`, with NULL where the cell is blank or unreadable. `keys` tell entities apart."""
    sample = f"(SELECT {cell} AS cell FROM cells WHERE cell IS NOT NULL LIMIT 2000)"
    number = "TRY_CAST(replace(cell, ',', '.') AS DOUBLE)"
    counts = f"count({number}) FILTER (NOT regexp_full_match(cell, '{_DIGITS_ONLY}'))"
    numeric, typical = sheet.one(f"SELECT {counts} > count(*) / 2, median({number}) FROM {sample}")
    if numeric:
        time, local = _from_number(sheet, name, number, typical, options)
    else:
        time, local = _from_text(sheet, name, cell, options), f"NOT regexp_matches(cell, '{_ZONED}')"
    # Without ORDER BY, a large table can come out shuffled, and rows would get each other's times.
    sheet.database.execute(
        f"""
        CREATE OR REPLACE TABLE times AS
        SELECT {time} AS time, {local} AS local FROM (SELECT rowid AS position, {cell} AS cell FROM cells)
        ORDER BY position
        """
    )
    if str(zone) not in ("UTC", "Etc/UTC"):
        _from_local(sheet, zone, keys)


def _from_number(sheet: Sheet, name: str, number: str, typical: float, options: ReadOptions) -> tuple[str, str]:
    place = f"column {name!r}"
    if not options.time_unit and 30_000 < typical < 60_000:
        (least,) = sheet.one(f"SELECT min(TRY_CAST(replace({sheet.columns[name]}, ',', '.') AS DOUBLE)) FROM cells")
        if least > 30_000:
            cause = f"{typical:g} may be a spreadsheet's count of days, or seconds; give --time-unit days or seconds"
            raise sheet.file.error(cause, place)
    finite = f"CASE WHEN isfinite({number}) THEN {number} END"
    if options.time_unit == "days":
        return f"round(({finite} - {_SPREADSHEET_1970}) * {DAY}, 3)", "true"
    per_second = next(unit for unit in (1e9, 1e6, 1e3, 1) if unit == 1 or abs(typical) >= unit * 1e8)
    return f"{finite} / {per_second}", "false"


def _from_text(sheet: Sheet, name: str, cell: str, options: ReadOptions) -> str:
    rows = f"(SELECT {cell} AS cell FROM cells)"
    plain = r"regexp_matches(cell, '^\d{4}-\d\d-\d\d([T ][\d:.]+(Z|[+-][\d:]+)?)?$')"
    if sheet.one(f"SELECT bool_and({plain}) FROM {rows}")[0] is not False:
        return "epoch(TRY_CAST(cell AS TIMESTAMPTZ))"
    if options.date_order:
        return _parsed(options.date_order)
    # The order is in the date alone, and there are few of those.
    dates = f"(SELECT DISTINCT regexp_extract(cell, '{_SHORT_DATE}') AS cell FROM {rows})"
    day_first, month_first, doubtful = sheet.one(
        f"""
        SELECT count(dmy), count(mdy), min(cell) FILTER (dmy <> mdy AND NOT contains(cell, '.'))
        FROM (SELECT cell, {_parsed("dmy")} AS dmy, {_parsed("mdy")} AS mdy FROM {dates})
        """
    )
    if day_first == month_first and doubtful:
        cause = f"{doubtful!r} may have the day or the month first; give --date-order dmy or mdy"
        raise sheet.file.error(cause, f"column {name!r}")
    return _parsed("dmy" if day_first >= month_first else "mdy")


def _parsed(order: str) -> str:
    text = f"regexp_replace(cell, '{_SHORT_DATE}', '{_AS_ISO[order]}')"
    text = rf"regexp_replace({text}, '^(\d\d-\d\d?-\d\d?)\b', '20\1')"
    text = rf"regexp_replace({text}, '^(\d{{4}})[./](\d\d?)[./]', '\1-\2-')"
    text = rf"regexp_replace({text}, '(:\d\d),(\d)', '\1.\2')"
    text = rf"regexp_replace({text}, 'Z([+-])', '\1')"  # as mosquitto_sub writes it
    spelled_out = rf"try_strptime(regexp_replace(upper({text}), '[,\p{{Zs}}]+', ' ', 'g'), {_FORMATS})"
    return f"coalesce(epoch(TRY_CAST({text} AS TIMESTAMPTZ)), epoch({spelled_out}))"


def _from_local(sheet: Sheet, zone: tzinfo, keys: Sequence[str]) -> None:
    """Subtracts the zone's offset. In the hour that autumn repeats, the order of the rows says which pass is which."""
    query = f"SELECT DISTINCT floor(time / {_QUARTER_HOUR})::BIGINT FROM times WHERE local AND abs(time) < 6e10"
    quarters = [quarter for (quarter,) in sheet.database.execute(query).fetchall()]
    if not quarters:
        return
    moments = [datetime(1970, 1, 1, tzinfo=zone) + timedelta(seconds=quarter * _QUARTER_HOUR) for quarter in quarters]
    first, second = ([_offset(moment.replace(fold=fold)) for moment in moments] for fold in (0, 1))
    repeated = {quarter: a - b for quarter, a, b in zip(quarters, first, second, strict=True) if a > b}
    rows, shifts = _second_passes(sheet, repeated, keys) if repeated else ([], [])
    sheet.database.execute(
        f"""
        CREATE OR REPLACE TABLE times AS
        SELECT time - coalesce(utc_offset, 0) + coalesce(shift, 0) AS time FROM times
        LEFT JOIN (SELECT unnest($1::BIGINT[]) AS quarter, unnest($2::DOUBLE[]) AS utc_offset)
            ON quarter = CASE WHEN local THEN floor(time / {_QUARTER_HOUR}) END
        LEFT JOIN (SELECT unnest($3::BIGINT[]) AS position, unnest($4::DOUBLE[]) AS shift) ON position = times.rowid
        ORDER BY times.rowid
        """,
        # As text, a long list reaches DuckDB far sooner.
        [str(quarters), str(first), str(rows), str(shifts)],
    )


def _offset(moment: datetime) -> float:
    return (moment.utcoffset() or timedelta()).total_seconds()


def newest_first(sheet: Sheet) -> bool:
    steps = "SELECT sign(time - lag(time) OVER ()) AS step FROM (FROM times WHERE time IS NOT NULL LIMIT 20000)"
    return bool(sheet.one(f"SELECT sum(step) < 0 FROM ({steps})")[0])


def _second_passes(sheet: Sheet, repeated: dict[int, float], keys: Sequence[str]) -> tuple[list[int], list[float]]:
    order = "DESC" if newest_first(sheet) else "ASC"
    found = sheet.database.execute(
        f"""
        SELECT cells.rowid, time, round(time / {30 * DAY}), {", ".join(keys) or "0"} FROM {TIMED_CELLS}
        WHERE local AND list_contains(?, floor(time / {_QUARTER_HOUR})) ORDER BY 1 {order}
        """,
        [list(repeated)],
    ).fetchall()
    hours = defaultdict(list)
    for row, time, *key in found:
        hours[tuple(key)].append((row, time))
    later = []
    for hour in hours.values():
        steps = [after[1] - before[1] for before, after in pairwise(hour)]
        if steps and (min(steps) < 0 or len(steps) == 1 and steps[0] == 0):  # noqa: RUF021
            later += hour[steps.index(min(steps)) + 1 :]
    return [row for row, _ in later], [repeated[int(time // _QUARTER_HOUR)] for _, time in later]
