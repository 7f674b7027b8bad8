"""Tables: a message for each row, sorted by time, whether the file is newest first or grouped by entity."""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import compress, repeat
from typing import Any

import numpy as np

from stream.config.root import Config
from stream.config.source import PLACEHOLDER, captures_of
from stream.errors import suggestion
from stream.inference.arrays import Bools, Floats
from stream.readings.messages import Message
from stream.readings.times import LAST_TIME
from stream.recordings.arrivals import UNSET_BEFORE, WILD_NOTE, plausible_span
from stream.recordings.dates import SECONDS, newest_first, read_times, unreadable
from stream.recordings.numbers import as_float, converters
from stream.recordings.options import ReadOptions, Wanted
from stream.recordings.row_topics import topic_template
from stream.recordings.sheet import Sheet, shown, split
from stream.recordings.source import Content, File
from stream.recordings.spill import sorted_by_time
from stream.recordings.table_files import open_sheet

_TIME_NAMES = ("timestamp", "datetime", "date_time", "time", "last_changed", "tst", "ts", "_time", "date")
_HISTORY_EXPORT = ("entity_id", "state", "last_changed")
_USUAL_BASE = "ha"
_RECORDING = ("topic", "payload")
_SUMMARY = re.compile("(grand )?(totals?|sum|average|mean):?", re.IGNORECASE)
_TRUE = frozenset(["1", "true", "t", "yes", "y"])
_ARRIVAL = " arrival"
_SAMPLE = 10_000

_Cells = Mapping[str, list[str]]


def read_table(content: Content, file: File, config: Config, options: ReadOptions) -> Iterator[list[Message]]:
    """If it has no time column, the times are NaN."""
    wanted = Wanted.by(config)
    read = [*wanted.values, *options.fields, *filter(None, [options.payload_column])]
    names = [*wanted.names, *captures_of(options.topic or "")]
    times = [options.time_column] if options.time_column else [*wanted.times, *_TIME_NAMES]
    with open_sheet(content, file, options, [*read, *names, *times, *_HISTORY_EXPORT, *_RECORDING]) as sheet:
        for name in filter(None, [options.time_column, options.payload_column, *options.fields]):
            if name not in sheet.columns:
                raise file.error(f"there is no column {name!r}; {suggestion(name, sheet.columns)}")
        topics, bare = _routing(sheet, options, wanted)
        if options.every_column:
            read += sheet.columns
        elif not bare and set(sheet.columns).isdisjoint(wanted.values):
            field = wanted.values[0]
            hint = suggestion(field, sheet.columns)
            raise file.error(f"no column holds a field that the config reads, such as {field!r}; {hint}")
        if not sheet.sizes:
            return
        time_name = next((name for name in times if name in sheet.columns), None)
        _drop_trimmings(sheet, time_name)
        step, in_order = 1, True
        if time_name:
            keys = [name for name in [*names, "entity_id", "topic"] if name in sheet.columns]
            written = read_times(sheet, time_name, options, config.timezone, keys)
            _drop_unreadable(sheet, time_name, written)
            step = -1 if newest_first(sheet) else 1
            in_order = _find_arrivals(sheet, written, step)
            if not (keys or options.topic):
                _refuse_to_merge(sheet, wanted, [*read, *times])
        fields = [bare] if bare else sheet.columns
        numeric = [name for name in fields if name not in {*names, time_name, "payload"}]
        convert = converters(sheet, numeric, [*read, *filter(None, [bare])], options.decimal)

        def messages(block: int) -> list[Message]:
            cells = _CellsOnDemand(sheet, block)
            values = {
                name: _known(sheet.get(SECONDS, block)) if name == time_name else convert.get(name, _text)(cells[name])
                for name in fields
            }
            payloads = values[bare] if bare else _records(values, options.sparse)
            arrivals = sheet.get(_ARRIVAL, block).tolist() if time_name else repeat(math.nan)
            retained = (
                [cell.lower() in _TRUE for cell in cells["retain"]] if "retain" in sheet.columns else repeat(False)
            )
            return list(map(Message, topics(cells), payloads, arrivals, retained))[::step]

        batches = filter(None, map(messages, range(len(sheet.sizes))[::step]))
        done, total = 0, sum(sheet.sizes)
        for batch in batches if in_order else sorted_by_time(batches, sheet.spill):
            file.progress = (done := done + len(batch)) / total
            yield batch


class _CellsOnDemand(dict[str, list[str]]):
    def __init__(self, sheet: Sheet, block: int) -> None:
        self._sheet, self._block = sheet, block

    def __missing__(self, name: str) -> list[str]:
        return self.setdefault(name, split(self._sheet.get(name, self._block)))


def _text(cells: list[str]) -> Sequence[str | None]:
    return cells if all(cells) else [cell or None for cell in cells]


def _known(times: Floats) -> Any:
    return (np.where(blank, np.array(None), times) if (blank := np.isnan(times)).any() else times).tolist()


def _records(columns: Mapping[str, Sequence[Any]], sparse: bool) -> list[dict[str, Any]]:
    blank = {} if sparse else dict.fromkeys(columns)
    records = list(map(dict.copy, repeat(blank, len(next(iter(columns.values()))))))
    for name, cells in columns.items():
        for record, cell in zip(records, cells, strict=True):
            if cell is not None:
                record[name] = cell
    return records


def _routing(
    sheet: Sheet, options: ReadOptions, wanted: Wanted
) -> tuple[Callable[[_Cells], Iterable[str]], str | None]:
    """What gives the topics of a block's rows, and the column that is the whole payload, if one is."""
    columns, bare = sheet.columns, options.payload_column
    bases = {"/".join(topic.split("/")[:-3]) for topic in wanted.topics if topic.endswith("/state")} - {""}
    if options.every_column:
        bases = {_USUAL_BASE}
    if not options.topic and len(bases) == 1 and set(columns) >= set(_HISTORY_EXPORT):
        # Home Assistant's history, sent as mqtt_statestream would have sent it.
        [base] = bases
        return lambda cells: [f"{base}/{name.replace('.', '/')}/state" for name in cells["entity_id"]], "state"
    template = topic_template(sheet.file, options, wanted, columns)
    if template == "{topic}" and "payload" in columns:
        bare = bare or "payload"
    parts = PLACEHOLDER.split(template)

    def topics(cells: _Cells) -> Iterable[str]:
        terms = [cells[part] if index % 2 else repeat(part) for index, part in enumerate(parts) if part]
        return map("".join, zip(*terms, strict=False))

    return topics, bare


def _refuse_to_merge(sheet: Sheet, wanted: Wanted, used: Sequence[str]) -> None:
    """A table with a row for each machine at each time must not become one entity, named after the file."""
    others = [name for name in sheet.columns if name not in used]
    if not (others and captures_of(wanted.topics[0])):
        return
    share = np.uint64((2**64 - 1) // (sum(sheet.sizes) // (5 * _SAMPLE) + 1))

    def sampled(times: Floats) -> Bools:
        """All the rows of some moments, which are picked by a multiplicative hash."""
        return ~np.isnan(times) & (times.view(np.uint64) * np.uint64(0x9E3779B97F4A7C15) <= share)

    times = [time for each in sheet.blocks(SECONDS) for time in each[sampled(each)].tolist()]
    rows, moments = len(times), len(set(times))
    for name in others if rows >= 1.5 * moments > 3 else ():
        blocks = zip(sheet.blocks(name), sheet.blocks(SECONDS), strict=True)
        cells = [cell for text, each in blocks for cell in compress(split(text), sampled(each).tolist())]
        kinds, apart = len(set(cells) - {""}), len(set(zip(times, cells, strict=True)))
        if apart >= 0.95 * rows and kinds * moments <= 1.25 * rows:
            parts = PLACEHOLDER.split(wanted.topics[0])[::2]
            each, one = f"{{{name}}}".join(parts), "NAME".join(parts)
            advice = f"give --topic {each!r} to keep them apart, or --topic {one!r} if they are all one"
            raise sheet.file.error(f"each time has a row for each of {kinds} values of {name!r}; {advice}")


def _drop_trimmings(sheet: Sheet, time_name: str | None) -> None:
    """Removes a row of units below the header, and totals below the data."""
    last_rows = [(block, row) for block in range(len(sheet.sizes))[-3:] for row in range(sheet.sizes[block])[-3:]]
    totals = 0
    for block, row in reversed(last_rows[-3:]):
        if _SUMMARY.fullmatch(label := next(filter(None, sheet.row(block, row)), "")):
            sheet.file.note(
                "rows of totals skipped", totals := totals + 1, shown(label, sum(sheet.sizes[:block]) + row)
            )
            sheet.drop(block, np.arange(sheet.sizes[block]) == row)
    if time_name and sheet.sizes[0] > 1 and not next(sheet.cells(time_name)):
        first, second = (any(not math.isnan(as_float(cell)) for cell in sheet.row(0, row)) for row in (0, 1))
        if second and not first:
            sheet.file.note("rows of units skipped", 1, shown(next(filter(None, sheet.row(0, 0)), ""), 0))
            sheet.drop(0, np.arange(sheet.sizes[0]) == 0)


def _drop_unreadable(sheet: Sheet, name: str, written: str) -> None:
    count, example = sheet.first(written, unreadable(sheet, written))
    if not count:
        return
    if count > sum(np.count_nonzero(~np.isnan(times)) for times in sheet.blocks(SECONDS)):
        advice = "use ISO 8601 or seconds since 1970, or give --time-column or --date-order"
        raise sheet.file.error(f"{example} is not a time; {advice}", f"column {name!r}")
    sheet.file.note("rows skipped for an unreadable time", count, example)
    for block, rows in enumerate(unreadable(sheet, written)):
        sheet.drop(block, rows)


def _find_arrivals(sheet: Sheet, written: str, step: int) -> bool:
    """A wild or blank time becomes the one before, going by `step`. Returns whether they are then in order."""
    latest = max(times[times <= LAST_TIME].max(initial=-math.inf) for times in sheet.blocks(SECONDS))
    if latest == -math.inf:
        sheet.set_blocks(_ARRIVAL, (np.full(size, np.nan) for size in sheet.sizes))
        return True

    def was_set(times: Floats) -> Bools:
        return (abs(times) >= (UNSET_BEFORE if latest >= UNSET_BEFORE else 0)) & (times <= LAST_TIME)

    def plausible(times: Floats) -> Bools:
        return was_set(times) & (low <= times) & (times <= high)

    stride = sum(sheet.sizes) // _SAMPLE | 1
    sample = np.concatenate([times[was_set(times)][::stride].copy() for times in sheet.blocks(SECONDS)])
    low, high = plausible_span(sample)
    wild, example = sheet.first(written, (~(plausible(times) | np.isnan(times)) for times in sheet.blocks(SECONDS)))
    if wild:
        sheet.file.note(WILD_NOTE, wild, example)
    order = range(len(sheet.sizes))[::step]
    in_turn = (sheet.get(SECONDS, block)[::step] for block in order)
    before, in_order = next(time for times in in_turn for time in times[plausible(times)]), True
    for block in order:
        times = np.append(before, sheet.get(SECONDS, block)[::step])
        if not (good := plausible(times)).all():
            times = times[np.maximum.accumulate(np.arange(len(times)) * good)]
        before, in_order = times[-1], in_order and bool((times[:-1] <= times[1:]).all())
        sheet.put(_ARRIVAL, block, times[1:][::step])
    return in_order
