"""Reads a table of labelled intervals, through the same code as any other table."""

import math
from contextlib import ExitStack
from dataclasses import replace
from datetime import tzinfo
from pathlib import Path

from stream.errors import suggestion
from stream.learning.labels import LabelInterval
from stream.recordings.dates import TIMED_CELLS, read_times
from stream.recordings.options import ReadOptions
from stream.recordings.sheet import open_sheet
from stream.recordings.source import File, open_content

_COLUMNS = ("start", "end", "state", "label", "entity")


def read_intervals(path: Path, options: ReadOptions, zone: tzinfo) -> list[LabelInterval]:
    file, options = File(path), replace(options, columns=(), separator=None, skip_bad_lines=False)
    with open_content(file, options.encoding) as content, ExitStack() as stack:
        if not content.head.decode(content.encoding, errors="ignore").strip():
            raise file.error("it is empty; labels need the columns start, end and state")
        sheet = stack.enter_context(open_sheet(content, file, options, _COLUMNS))
        columns = {"state": sheet.columns.get("label")} | sheet.columns
        for name in "start", "state":
            if not columns.get(name):
                hint = suggestion(name, sheet.columns)
                raise file.error(f"labels need the columns start, end and state, and there is no {name!r}; {hint}")
        times = {}
        for name in filter(columns.get, ("start", "end")):
            cell = sheet.columns[name]
            read_times(sheet, name, cell, options, zone, [])
            needed = "true" if name == "start" else f"{cell} IS NOT NULL"
            unreadable, example = sheet.first(f"coalesce({cell}, '')", f"time IS NULL AND {needed}", TIMED_CELLS)
            if unreadable:
                raise file.error(f"{example} is not a time; use ISO 8601 or seconds since 1970", f"column {name!r}")
            times[name] = [time for (time,) in sheet.database.execute("SELECT time FROM times").fetchall()]
        query = f"SELECT nfc_normalize({columns.get('entity', 'NULL')}), nfc_normalize({columns['state']}) FROM cells"
        rows = sheet.database.execute(query).fetchall()
    # A row with no end lasts until the next row of its entity begins.
    starts, following = times["start"], dict[str | None, float]()
    ends = times.get("end", [None] * len(rows))
    intervals = []
    for row in sorted(range(len(rows)), key=starts.__getitem__, reverse=True):
        entity, state = rows[row]
        end = following.get(entity, math.inf) if ends[row] is None else ends[row]
        if end < starts[row]:
            raise file.error(f"the interval in data row {row + 1} ends before it starts")
        following[entity] = starts[row]
        intervals.append(LabelInterval(entity, starts[row], end, state))
    return intervals
