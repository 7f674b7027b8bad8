"""Reads a table of labelled intervals, through the same code as any other table."""

import math
from contextlib import ExitStack
from dataclasses import replace
from datetime import tzinfo
from itertools import repeat
from pathlib import Path

from stream.errors import suggestion
from stream.learning.labels import LabelInterval
from stream.recordings.dates import SECONDS, read_times
from stream.recordings.options import ReadOptions
from stream.recordings.sheet import shown
from stream.recordings.source import File, open_content
from stream.recordings.table_files import open_sheet

_COLUMNS = ("start", "end", "state", "label", "entity")


def read_intervals(path: Path, options: ReadOptions, zone: tzinfo) -> list[LabelInterval]:
    file, options = File(path), replace(options, columns=(), separator=None, skip_bad_lines=False)
    with open_content(file, options.encoding) as content, ExitStack() as stack:
        if not content.head.decode(content.encoding, errors="ignore").strip():
            raise file.error("it is empty; labels need the columns start, end and state")
        sheet = stack.enter_context(open_sheet(content, file, options, _COLUMNS))
        labelled = "label" if "label" in sheet.columns and "state" not in sheet.columns else "state"
        for name in "start", labelled:
            if name not in sheet.columns:
                hint = suggestion(name, sheet.columns)
                raise file.error(f"labels need the columns start, end and state, and there is no {name!r}; {hint}")
        times = {}
        for name in filter(sheet.columns.__contains__, ("start", "end")):
            read_times(sheet, name, options, zone, [])
            times[name] = [time for block in sheet.blocks(SECONDS) for time in block.tolist()]
            for row, (cell, time) in enumerate(zip(sheet.cells(name), times[name], strict=True)):
                if math.isnan(time) and (cell or name == "start"):
                    cause = f"{shown(cell, row)} is not a time; use ISO 8601 or seconds since 1970"
                    raise file.error(cause, f"column {name!r}")
        entities = sheet.cells("entity") if "entity" in sheet.columns else repeat("")
        rows = [(entity or None, state or None) for entity, state in zip(entities, sheet.cells(labelled), strict=False)]
    # A row with no end lasts until the next row of its entity begins.
    starts, following = times["start"], dict[str | None, float]()
    ends = times.get("end", [math.nan] * len(rows))
    intervals = []
    for row in sorted(range(len(rows)), key=starts.__getitem__, reverse=True):
        entity, state = rows[row]
        end = following.get(entity, math.inf) if math.isnan(ends[row]) else ends[row]
        if end < starts[row]:
            raise file.error(f"the interval in data row {row + 1} ends before it starts")
        following[entity] = starts[row]
        intervals.append(LabelInterval(entity, starts[row], end, state))
    return intervals
