"""History as tables, for a spreadsheet or a data frame."""

import csv
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import repeat
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TextIO

import numpy as np
import orjson

from stream.errors import BeliefstreamError
from stream.inference.arrays import Ints
from stream.readings.times import ISO_OPTIONS
from stream.store.history.blocks import STALE, STATE, Block
from stream.store.history.buffer import DetailKind
from stream.store.history.reader import HistoryReader
from stream.store.history.schema import ALWAYS
from stream.store.history.timeline import Timeline
from stream.store.history.totals import as_text, write_csv

Rows = Iterator[tuple[Any, ...]]

_TEXT, _TIME, _NUMBER, _COUNT, _FLAG = "VARCHAR", "TIMESTAMPTZ", "DOUBLE", "BIGINT", "BOOLEAN"
_OWNER = {"estimator": _TEXT, "entity": _TEXT}
_STRETCH = _OWNER | {"state": _TEXT, "start": _TIME, "end": _TIME, "seconds": _NUMBER}
_STATUSES = np.array(["", "value", "missing", "offline", "online"], object)


@dataclass(frozen=True, slots=True)
class Selection:
    """Which entities, as estimator and name, and which period, in microseconds."""

    entities: Sequence[tuple[str, str]]
    start: int = 0
    end: int = ALWAYS


def iso_moments(microseconds: Ints | Sequence[int]) -> list[str]:
    moments = np.ascontiguousarray(microseconds, np.int64).view("datetime64[us]")
    written: list[str] = orjson.loads(orjson.dumps(moments, option=ISO_OPTIONS))
    return written


def _stretches(read: Callable[[HistoryReader, str, str, int, int], Timeline]) -> Callable[..., Rows]:
    def rows(reader: HistoryReader, chosen: Selection) -> Rows:
        for estimator, entity in chosen.entities:
            own = read(reader, estimator, entity, chosen.start, chosen.end).within(chosen.start, chosen.end)
            states, seconds = map(own.states.__getitem__, own.state.tolist()), ((own.end - own.start) / 1e6).tolist()
            yield from zip(repeat(estimator), repeat(entity), states, *map(iso_moments, (own.start, own.end)), seconds)

    return rows


def _segments(reader: HistoryReader, chosen: Selection) -> Rows:
    for key in chosen.entities:
        spans = reader.segments(*key, chosen.start, chosen.end, 0, ALWAYS)
        starts, ends = iso_moments([span.start for span in spans]), iso_moments([span.end for span in spans])
        for span, start, end in zip(spans, starts, ends, strict=True):
            seconds, steps = (span.end - span.start) / 1e6, (span.first or None, span.last or None)
            yield *key, span.state, start, end, seconds, span.unobserved, bool(span.exact), span.epoch, *steps


def _events(reader: HistoryReader, chosen: Selection) -> Rows:
    fields = list(TABLES["events"][0])[len(_OWNER) :]
    for key in chosen.entities:
        for event in map(orjson.loads, reader.events(*key, chosen.start, chosen.end, 0, ALWAYS)):
            yield *key, *map(event.get, fields)


def _blocks(reader: HistoryReader, chosen: Selection, kind: DetailKind) -> Iterator[tuple[str, Block, bool]]:
    wanted = set(chosen.entities)
    for estimator in dict.fromkeys(estimator for estimator, _ in chosen.entities):
        for block, thinned in reader.blocks(estimator, kind, chosen.start, chosen.end):
            mine = np.array([(estimator, name) in wanted for name in block.names])
            yield estimator, block.take(mine[block.entity]), thinned


def _leading(estimator: str, block: Block) -> tuple[Iterable[str], ...]:
    return repeat(estimator), map(block.names.__getitem__, block.entity.tolist()), iso_moments(block.time)


def _estimates(reader: HistoryReader, chosen: Selection) -> Rows:
    for estimator, block, thinned in _blocks(reader, chosen, "estimates"):
        names, states = block.states, block.column(STATE).astype(np.int64).tolist()
        # By way of JSON, so that each is written with the seven digits that it has.
        rows = orjson.loads(orjson.dumps(np.ascontiguousarray(block.values[:, 2:]), option=ISO_OPTIONS))
        yield from zip(
            *_leading(estimator, block),
            map(names.__getitem__, states),
            map(list.__getitem__, rows, states),
            (orjson.dumps(dict(zip(names, row, strict=True))).decode() for row in rows),
            (block.column(STALE) > 0).tolist(),
            repeat(thinned),
        )


def _readings(reader: HistoryReader, chosen: Selection) -> Rows:
    for estimator, whole, thinned in _blocks(reader, chosen, "readings"):
        for column in [column for column in whole.columns if column[0] == "value"]:
            block = whole.take(~np.isnan(whole.column(("status", column[1]))))
            values = [None if value != value else value for value in block.column(column).tolist()]
            words = block.words.get(column[2])
            yield from zip(
                *_leading(estimator, block),
                repeat(column[2]),
                _STATUSES[block.column(("status", column[1])).astype(np.int64)].tolist(),
                values if words is None else repeat(None),
                repeat(None) if words is None else (words.get(value or 0) for value in values),
                repeat(thinned),
            )


TABLES: dict[str, tuple[dict[str, str], Callable[[HistoryReader, Selection], Rows]]] = {
    "timeline": (_STRETCH, _stretches(HistoryReader.timeline)),
    "segments": (
        _STRETCH | {"unobserved": _NUMBER, "exact": _FLAG, "epoch": _COUNT, "first": _COUNT, "last": _COUNT},
        _segments,
    ),
    "events": (
        _OWNER
        | {"time": _TIME, "event": _TEXT, "name": _TEXT, "active": _FLAG}
        | {"start": _TIME, "end": _TIME, "duration": _NUMBER, "unobserved": _NUMBER},
        _events,
    ),
    "labels": (_STRETCH, _stretches(HistoryReader.labels)),
    "estimates": (
        _OWNER
        | {"time": _TIME, "state": _TEXT, "probability": _NUMBER, "probabilities": _TEXT}
        | {"stale": _FLAG, "thinned": _FLAG},
        _estimates,
    ),
    "readings": (
        _OWNER | {"time": _TIME, "input": _TEXT, "status": _TEXT, "value": _NUMBER, "symbol": _TEXT, "thinned": _FLAG},
        _readings,
    ),
}
"""Each table's columns with their types, and what gives its rows."""


def export_csv(reader: HistoryReader, table: str, chosen: Selection, file: TextIO) -> None:
    columns, rows = TABLES[table]
    safe = ([as_text(cell) if type(cell) is str else cell for cell in row] for row in rows(reader, chosen))
    write_csv(file, list(columns), safe)


def export_parquet(reader: HistoryReader, table: str, chosen: Selection, path: Path) -> None:
    try:
        import duckdb
    except ImportError:
        advice = "in the project's folder, run: pip install '.[parquet]'"
        raise BeliefstreamError(f"{path}: Parquet needs an extra; {advice}") from None
    columns, rows = TABLES[table]
    with TemporaryDirectory(dir=path.parent) as folder, duckdb.connect() as database:
        with (draft := Path(folder, "rows.csv")).open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows(rows(reader, chosen))
        try:
            dialect: dict[str, Any] = {"auto_detect": False, "header": False, "quotechar": '"', "escapechar": '"'}
            database.read_csv(str(draft), columns=columns, **dialect).write_parquet(str(path))
        except duckdb.Error as error:
            raise BeliefstreamError(f"cannot write {path}: {error}") from None
