"""Tables: a message for each row, sorted by time, whether the file is newest first or grouped by entity."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from stream.config.root import Config
from stream.config.source import PLACEHOLDER, captures_of
from stream.errors import suggestion
from stream.readings.messages import Message
from stream.readings.times import LAST_TIME
from stream.recordings.arrivals import UNSET_BEFORE, WILD_NOTE, plausible_span
from stream.recordings.dates import TIMED_CELLS, newest_first, read_times
from stream.recordings.numbers import present, typed_cells
from stream.recordings.options import ReadOptions, Wanted
from stream.recordings.row_topics import topic_template
from stream.recordings.sheet import Sheet, open_sheet
from stream.recordings.source import Content, File

_BATCH = 4096
_TIME_NAMES = ("timestamp", "datetime", "date_time", "time", "last_changed", "tst", "ts", "_time", "date")
_HISTORY_EXPORT = ("entity_id", "state", "last_changed")
_USUAL_BASE = "ha"
_RECORDING = ("topic", "payload")
_SUMMARY = "(grand )?(totals?|sum|average|mean):?"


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
        topic, parameters, bare = _routing(sheet, options, wanted)
        if options.every_column:
            read += sheet.columns
        elif not bare and not sheet.columns.keys() & wanted.values:
            field = wanted.values[0]
            hint = suggestion(field, sheet.columns)
            raise file.error(f"no column holds a field that the config reads, such as {field!r}; {hint}")
        time_name = next((name for name in times if name in sheet.columns), None)
        _drop_trimmings(sheet, time_name)
        if time_name:
            keys = [sheet.columns[name] for name in [*names, "entity_id", "topic"] if name in sheet.columns]
            arrival, rest = _sorted_by_time(sheet, time_name, options, config, keys)
            if not (keys or options.topic):
                _refuse_to_merge(sheet, wanted, [*read, *times])
        else:
            arrival, rest = "'nan'::DOUBLE", "FROM cells ORDER BY rowid"
        shown = [bare] if bare else list(sheet.columns)
        numeric = [name for name in shown if name not in {*names, time_name, "payload"}]
        values = {name: f"nfc_normalize({sheet.columns[name]})" for name in shown}
        values |= typed_cells(sheet, numeric, [*read, *filter(None, [bare])], options.decimal)
        if time_name in values:
            values[time_name] = "time"
        (total,) = sheet.one("SELECT count(*) FROM cells")
        retained = f"TRY_CAST({sheet.columns.get('retain', 'NULL')} AS BOOLEAN) IS TRUE"
        query = f"SELECT {', '.join(values.values())}, {topic}, {arrival} AS arrival, {retained} {rest}"
        result, done = sheet.database.execute(query, parameters), 0
        while rows := result.fetchmany(_BATCH):
            done += len(rows)
            file.progress = done / total
            *cells, topics, arrivals, retains = zip(*rows, strict=True)
            payloads = cells[0] if bare else _records(dict(zip(values, cells, strict=True)), options.sparse)
            yield list(map(Message, topics, payloads, arrivals, retains))


def _records(columns: Mapping[str, Sequence[Any]], sparse: bool) -> list[dict[str, Any]]:
    records: list[dict[str, Any]] = [{} for _ in next(iter(columns.values()))]
    for name, cells in columns.items():
        for record, cell in zip(records, cells, strict=True):
            if cell is not None or not sparse:
                record[name] = cell
    return records


def _routing(sheet: Sheet, options: ReadOptions, wanted: Wanted) -> tuple[str, list[str], str | None]:
    """A row's topic as SQL, its parameters, and the column that is the whole payload, if one is."""
    columns, bare = sheet.columns, options.payload_column
    bases = {"/".join(topic.split("/")[:-3]) for topic in wanted.topics if topic.endswith("/state")} - {""}
    if options.every_column:
        bases = {_USUAL_BASE}
    if not options.topic and len(bases) == 1 and columns.keys() >= set(_HISTORY_EXPORT):
        # Home Assistant's history, sent as mqtt_statestream would have sent it.
        return f"concat(?, '/', replace({columns['entity_id']}, '.', '/'), '/state')", [*bases], "state"
    template = topic_template(sheet.file, options, wanted, columns)
    if template == "{topic}" and "payload" in columns:
        bare = bare or "payload"
    parts = PLACEHOLDER.split(template)
    terms = [columns[part] if index % 2 else "?" for index, part in enumerate(parts)]
    return f"concat({', '.join(terms)})", parts[::2], bare


def _refuse_to_merge(sheet: Sheet, wanted: Wanted, used: Sequence[str]) -> None:
    """A table with a row for each machine at each time must not become one entity, named after the file."""
    others = [name for name in sheet.columns if name not in used]
    rows, moments = sheet.one("SELECT count(time), count(DISTINCT time) FROM times")
    if not (others and captures_of(wanted.topics[0]) and rows >= 1.5 * moments > 3):
        return
    for name in others:
        cell = sheet.columns[name]
        kinds, apart = sheet.one(f"SELECT count(DISTINCT {cell}), count(DISTINCT (time, {cell})) FROM {TIMED_CELLS}")
        if apart >= 0.95 * rows and kinds * moments <= 1.25 * rows:
            parts = PLACEHOLDER.split(wanted.topics[0])[::2]
            each, one = f"{{{name}}}".join(parts), "NAME".join(parts)
            advice = f"give --topic {each!r} to keep them apart, or --topic {one!r} if they are all one"
            raise sheet.file.error(f"each time has a row for each of {kinds} values of {name!r}; {advice}")


def _drop_trimmings(sheet: Sheet, time_name: str | None) -> None:
    """Removes a row of units below the header, and totals below the data."""
    label = f"coalesce({', '.join(sheet.columns.values())})"
    totals = f"rowid >= (SELECT count(*) - 3 FROM cells) AND regexp_full_match(lower({label}), '{_SUMMARY}')"
    sheet.drop(totals, label, "rows of totals skipped")
    if time_name and sheet.one(f"SELECT {sheet.columns[time_name]} FROM cells LIMIT 1") == (None,):
        numbers = sheet.database.execute("SELECT TRY_CAST(COLUMNS(*) AS DOUBLE) IS NOT NULL FROM cells LIMIT 2")
        first, *others = map(any, numbers.fetchall())
        if any(others) and not first:
            sheet.drop("rowid = 0", label, "rows of units skipped")


def _sorted_by_time(sheet: Sheet, name: str, options: ReadOptions, config: Config, keys: list[str]) -> tuple[str, str]:
    """A row's arrival as SQL, and the rest of the query that selects the rows in that order."""
    cell = _with_date(sheet, name)
    read_times(sheet, name, cell, options, config.timezone, keys)
    unread = f"time IS NULL AND {cell} IS NOT NULL"
    unreadable, example = sheet.first(cell, unread, TIMED_CELLS)
    timed, latest = sheet.one(f"SELECT count(time), max(time) FILTER (time <= {LAST_TIME}) FROM times")
    if unreadable > timed:
        advice = "use ISO 8601 or seconds since 1970, or give --time-column or --date-order"
        raise sheet.file.error(f"{example} is not a time; {advice}", f"column {name!r}")
    if unreadable:
        sheet.drop(unread, cell, "rows skipped for an unreadable time", TIMED_CELLS)
        read_times(sheet, name, cell, options, config.timezone, keys)
    if latest is None:
        return "'nan'::DOUBLE", f"FROM {TIMED_CELLS} ORDER BY cells.rowid"

    was_set = f"abs(time) >= {UNSET_BEFORE if latest >= UNSET_BEFORE else 0} AND time <= {LAST_TIME}"
    thinned = f"rowid % {timed // 10_000 | 1} = 0 OR time = {latest!r}"
    sample = sheet.database.execute(f"SELECT time FROM times WHERE {was_set} AND ({thinned})").fetchnumpy()["time"]
    low, high = plausible_span(np.asarray(sample))
    plausible = f"{was_set} AND time BETWEEN {low!r} AND {high!r}"
    wild, example = sheet.first(cell, f"NOT ({plausible})", TIMED_CELLS)
    if wild:
        sheet.file.note(WILD_NOTE, wild, example)
    order = f"cells.rowid {'DESC' if newest_first(sheet) else 'ASC'}"
    arrival = "time"
    if wild or sheet.one(f"SELECT bool_or({cell} IS NULL) FROM cells")[0]:
        good = f"CASE WHEN {plausible} THEN time END IGNORE NULLS"
        arrival = f"""coalesce(
            last_value({good}) OVER (ORDER BY {order}),
            first_value({good}) OVER (ORDER BY {order} ROWS BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING))"""
    return arrival, f"FROM {TIMED_CELLS} ORDER BY arrival, {order}"


def _with_date(sheet: Sheet, name: str) -> str:
    """The time column, joined with its other half if the date and the time of day have a column each."""
    date, clock = sheet.columns.get("date"), sheet.columns.get("time")
    if date and clock and name in ("date", "time"):
        (split,) = sheet.one(rf"SELECT avg(regexp_matches({clock}, '^\d\d?:\d\d')::INT) > 0.5 FROM cells")
        if split:
            return f"({date} || ' ' || {clock})"
    return present(sheet.columns[name])
