"""Keeps history within its ages and its size.

When it is too large, the oldest full detail is thinned first. Then the oldest thinned detail goes, and only when
there is no detail left do the oldest segments and events. A disk that is filling up costs only detail.
"""

import math
import shutil
import sqlite3
import time
from collections.abc import Callable
from pathlib import Path
from typing import Literal

from stream.config.history import History
from stream.store.history.blocks import Block, chunks_of, joined, opened, thinned
from stream.store.history.buffer import Series
from stream.store.history.schema import KINDS, microseconds

_DAY = 86_400
_SPAN_BYTES, _EVENT_BYTES, _CHUNK_BYTES = 80, 200, 700
"""What a row takes in the file, beside a chunk's own data."""
_CHUNKS_AT_ONCE = 64
_TURNS = 3
"""How many steps one commit takes at most to make room, so that intake never waits for long."""
_SLICES = 8
"""When room is needed, the oldest of this many parts goes."""
_TRUSTED_AFTER = 600.0
"""Seconds for which the clock must have shown a date, so that one that is briefly wrong deletes nothing."""
_DISK_RESERVE = 256 << 20
_EACH_ENTITY = "(estimator, entity) IN (SELECT estimator, entity FROM history_entities)"


class Retention:
    """Everything but `size` is used inside the writer's transactions."""

    def __init__(self, database: sqlite3.Connection, clock: Callable[[], float]) -> None:
        self._database, self._clock = database, clock
        path = database.execute("PRAGMA database_list").fetchone()[2]
        self._folder = Path(path).parent if path else None
        self._done: tuple[object, ...] = ()
        """The day and settings for which everything too old has been dealt with."""
        self._today = math.nan, math.inf
        self._disk_limit = math.inf
        """NaN when it is to be looked up again."""
        self._uncommitted = False
        self._load()

    @property
    def size(self) -> int:
        return self._row_bytes + self._detail_bytes

    def _one(self, query: str, *parameters: object) -> int:
        return int(self._database.execute(query, parameters).fetchone()[0] or 0)

    def _load(self) -> None:
        self._saved = self._database.execute("SELECT row_bytes, detail_bytes FROM history_counts").fetchone()
        self._row_bytes: int = self._saved[0]
        self._detail_bytes: int = self._saved[1]

    def begin(self, spans: int, events: int) -> None:
        """A transaction has added so many rows."""
        if self._uncommitted:
            self._load()
            self._done = ()
        self._row_bytes += spans * _SPAN_BYTES + events * _EVENT_BYTES
        self._uncommitted = True

    def committed(self) -> None:
        self._uncommitted = False

    def keep(self, series: Series, block: Block, thin: bool = False) -> None:
        for chunk in chunks_of(block):
            size = len(chunk.data) + _CHUNK_BYTES
            self._database.execute(
                "INSERT INTO history_chunks VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                (*series, thin, *chunk[:4], size, chunk.data),
            )
            self._detail_bytes += size
        if not thin:
            self._disk_limit = math.nan

    def enforce(self, settings: History | Literal[False]) -> None:
        """Does a bounded part of what is due, and saves the accounts."""
        if settings:
            self._age(settings)
            self._make_room(settings)
        if self._saved != (sizes := (self._row_bytes, self._detail_bytes)):
            self._database.execute("UPDATE history_counts SET row_bytes = ?, detail_bytes = ?", sizes)
            self._saved = sizes

    def _age(self, settings: History) -> None:
        """Ages count from midnight UTC, so that each day is thinned as one."""
        today = self._clock() // _DAY * _DAY
        if today != self._today[0]:
            self._today = today, time.monotonic()
        if self._done != (today, settings) and time.monotonic() - self._today[1] >= _TRUSTED_AFTER:
            if self._done[:1] != ("thinning",):
                self._drop_detail(microseconds(max(today - settings.keep, 0)))
                self._drop_rows(microseconds(max(today - settings.keep, 0)))
            more = self._thin(microseconds(max(today - settings.readings, 0)))
            self._done = ("thinning",) if more else (today, settings)

    def _make_room(self, settings: History) -> None:
        if math.isnan(self._disk_limit):
            self._disk_limit = self._room_on_disk()
        for _ in range(_TURNS):
            if self._detail_bytes > max(0, min(settings.size - self._row_bytes, self._disk_limit)):
                if not self._thin(self._oldest_slice("history_chunks WHERE NOT thinned")):
                    self._drop_detail(self._oldest_slice("history_chunks"))
            elif self._row_bytes > settings.size:
                spans, events = "SELECT start AS time FROM history_spans", "SELECT time FROM history_events"
                if not self._drop_rows(self._oldest_slice(f"({spans} UNION ALL {events})", "time")):
                    break
            else:
                break

    def _room_on_disk(self) -> float:
        """How much detail there may be while the journal still has room."""
        if self._folder is None:
            return math.inf
        disk = shutil.disk_usage(self._folder)
        reusable = self._one("PRAGMA freelist_count") * self._one("PRAGMA page_size")
        return self._detail_bytes + reusable + disk.free - min(_DISK_RESERVE, disk.total // 10)

    def _oldest_slice(self, rows: str, column: str = '"end"') -> int:
        """A time before which about that share of them lies. One wild time does not move it."""
        place = self._one(f"SELECT count(*) FROM {rows}") // _SLICES
        return self._one(f"SELECT (SELECT {column} FROM {rows} ORDER BY {column} LIMIT 1 OFFSET ?)", place) + 1

    def _thin(self, before: int) -> bool:
        """Thins some chunks that end before then. Returns whether there were any."""
        found = self._database.execute(
            'SELECT id, estimator, kind FROM history_chunks WHERE NOT thinned AND "end" < ? '
            "ORDER BY estimator, kind, first_entity, id LIMIT ?",
            (before, _CHUNKS_AT_ONCE),
        ).fetchall()
        by_series: dict[Series, list[Block]] = {}
        for number, estimator, kind in sorted(found):
            query = "SELECT bytes, data FROM history_chunks WHERE id = ?"
            size, data = self._database.execute(query, (number,)).fetchone()
            self._database.execute("DELETE FROM history_chunks WHERE id = ?", (number,))
            self._detail_bytes -= size
            if block := opened(data):
                by_series.setdefault((estimator, kind), []).append(block)
        for series, blocks in by_series.items():
            self.keep(series, thinned(joined(blocks)), thin=True)
        return bool(found)

    def _drop_detail(self, before: int) -> None:
        old = 'FROM history_chunks WHERE "end" < ?'
        self._detail_bytes -= self._one(f"SELECT sum(bytes) {old}", before)
        self._database.execute(f"DELETE FROM history_chunks WHERE id IN (SELECT id {old})", (before,))

    def _drop_rows(self, before: int) -> bool:
        """Returns whether there were any."""
        execute = self._database.execute
        spans = execute(
            f"DELETE FROM history_spans WHERE {_EACH_ENTITY} AND kind IN {KINDS} "
            'AND start < :before AND "end" < :before',
            {"before": before},
        ).rowcount
        events = execute(f"DELETE FROM history_events WHERE {_EACH_ENTITY} AND time < ?", (before,)).rowcount
        execute(
            "DELETE FROM history_entities AS e WHERE state IS NULL AND since < ? AND NOT EXISTS "
            "(SELECT 1 FROM history_spans s WHERE s.estimator = e.estimator AND s.entity = e.entity)",
            (before,),
        )
        self._row_bytes = max(0, self._row_bytes - spans * _SPAN_BYTES - events * _EVENT_BYTES)
        return bool(spans or events)
