"""Writes history with the store's commits, so that after a crash it has no hole and no double.

Segments, events and labels go in with the batch that made them. Estimates and readings go in with the snapshot that
drops their journal entries.
"""

import sqlite3
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import chain, count

import msgspec

from stream.config.root import Config
from stream.estimators.base import Estimator
from stream.estimators.output import Output
from stream.store.history.blocks import Piece, joined
from stream.store.history.buffer import DetailBuffer, Unflushed
from stream.store.history.changes import ChangeFinder, HistoryChanges, Model
from stream.store.history.resumptions import RESUMED_AT, Key, write_resumptions
from stream.store.history.retention import Retention
from stream.store.history.schema import GAP, OWN, SEGMENT, TABLES, Row, microseconds

# Intake waits for a flush, so it comes early. But each series costs a chunk, however few its rows.
_FLUSHED_AT, _FLUSHED_AT_A_SERIES = 1 << 20, 16 << 10
_ROWS_A_STATEMENT = 256
_LONGEST_WAIT = 2.0


class _Timed(msgspec.Struct):
    time: datetime


_decode_timed = msgspec.json.Decoder(_Timed).decode


@dataclass(frozen=True, slots=True)
class Recent:
    """Detail that was not in the store when it had had `flushes` flushes. After one more, all of it is."""

    flushes: float = float("inf")
    detail: Unflushed = field(default_factory=Unflushed)


class HistoryWriter:
    """Each call of the engine is prepared, and then written in order. Only `recent` is for other threads."""

    def __init__(self, database: sqlite3.Connection, config: Config, clock: Callable[[], float] = time.time) -> None:
        self._database = database
        self._retention = Retention(database, clock)
        self._buffer, self._finder = DetailBuffer(), ChangeFinder(database)
        self._flushes: int = database.execute("SELECT flushes FROM history_counts").fetchone()[0]
        self._event_numbers = count(time.time_ns() // 1000)
        self._changed = threading.Condition()
        self._waiting: deque[HistoryChanges] = deque()
        """Prepared, and not yet committed."""
        self._writing: Sequence[HistoryChanges] = ()
        self._flushing = False
        self.configure(config)

    def configure(self, config: Config) -> None:
        self._settings = config.history
        self._models: dict[str, Model] = {
            name: "posterior" if each.kind == "posterior" else "stepped" if getattr(each, "step", 0) else "unstepped"
            for name, each in config.estimators.items()
        }

    @property
    def full(self) -> bool:
        """Whether the detail that waits in memory calls for a `flush`."""
        return self._buffer.bytes > max(_FLUSHED_AT, _FLUSHED_AT_A_SERIES * self._buffer.series)

    @property
    def size(self) -> int:
        """In bytes, roughly."""
        return self._retention.size

    def replayed(self, detail: Iterable[Piece]) -> None:
        """Takes back the detail of the journal's entries. The rest of their history was committed with them."""
        if self._settings:
            self._buffer.add(detail)

    def catch_up(self, estimators: Mapping[str, Estimator], now: float) -> None:
        """After a recovery or a reload. What it finds is written with the next call of the engine."""
        for name, estimator in estimators.items() if self._settings else ():
            self._finder.catch_up(name, estimator.overview(), self._models.get(name), microseconds(now))

    def shift(self, estimators: Iterable[str], seconds: float) -> None:
        """Their engine's clock has been set right. Call it before `prepare`."""
        for name in estimators:
            self._finder.shift(name, microseconds(seconds))

    @property
    def behind(self) -> bool:
        """Whether `prepare` has left live states for its next call."""
        return bool(self._settings and (self._finder.due or self._finder.pending.urgent))

    def prepare(self, out: Output, most_moves: int | None = None) -> HistoryChanges | None:
        """What to keep of one call of the engine. `most_moves` bounds the live states that it writes."""
        if not self._settings:
            return None
        changes = self._finder.find(out, self._models, most_moves)
        if not (changes.detail or changes.urgent):
            return None
        with self._changed:
            self._waiting.append(changes)
        return changes

    def write(self, prepared: Sequence[HistoryChanges]) -> None:
        """Inside the batch's transaction. If that fails, it is called again with the same."""
        self._writing, self._flushing = prepared, False
        spans: list[Row] = []
        added = 0
        for each in prepared:
            if each.withdrawn:
                self._insert("history_spans", spans)
                added, spans = added + len(spans) - self._withdraw_gaps(each.withdrawn), []
            spans += each.spans
        events = [
            (estimator, entity, microseconds(_decode_timed(text).time.timestamp()), next(self._event_numbers), text)
            for each in prepared
            for estimator, entity, text in each.events
        ]
        entities = {key: row for each in prepared for key, row in each.entities.items()}
        self._insert("history_spans", spans)
        self._insert("history_events", events)
        self._insert("history_entities", list(entities.values()))
        for each in prepared:
            write_resumptions(self._database, each.resumptions.items())
        self._retention.begin(added + len(spans), len(events))
        self._retention.enforce(self._settings)

    def _withdraw_gaps(self, times: Mapping[Key, int]) -> int:
        return self._database.executemany(
            f"DELETE FROM history_spans WHERE {OWN} AND kind = {GAP} AND start >= max(:time, {RESUMED_AT})",
            [{"estimator": estimator, "entity": entity, "time": time} for (estimator, entity), time in times.items()],
        ).rowcount

    def flush(self) -> None:
        """When `full`, and whenever journal entries are dropped. It must follow a `write` in its transaction."""
        self._flushing = True
        for series in (detail := self._buffer.copy(_detail(self._writing))):
            self._retention.keep(series, joined(detail.blocks(series)))
        self._database.execute("UPDATE history_counts SET flushes = ?", (self._flushes + 1,))
        self._retention.enforce(self._settings)

    def written(self) -> None:
        """The transaction has been committed."""
        self._retention.committed()
        with self._changed:
            if self._flushing:
                self._buffer, self._flushes = DetailBuffer(), self._flushes + 1
            else:
                self._buffer.add(_detail(self._writing))
            for _ in range(min(len(self._writing), len(self._waiting))):
                self._waiting.popleft()
            self._writing, self._flushing = (), False
            self._changed.notify_all()

    def reconfigured(self, now: float) -> None:
        """Inside the transaction that changes the config, after whatever is set aside or taken back."""
        self._database.execute("UPDATE history_counts SET reconfigured_at = ?", (microseconds(now),))
        self._finder = ChangeFinder(self._database)

    def stop(self, now: float) -> None:
        """Inside a transaction. Nothing was kept after this time, so every entity ends there."""
        living = "SELECT estimator, entity FROM history_entities WHERE state IS NOT NULL"
        self.set_aside(self._database.execute(living).fetchall(), now)

    def resume(self, keys: Iterable[Key], now: float) -> None:
        """Inside a transaction. These entities go on from now, and the time since they ended has no data."""
        at, keys = microseconds(now), list(keys)
        self._database.executemany(
            f"""INSERT OR IGNORE INTO history_spans SELECT estimator, entity, {GAP}, since, 0, 0, :now, NULL, 0, NULL,
            NULL FROM history_entities WHERE {OWN} AND state IS NULL AND since < :now""",
            [{"estimator": estimator, "entity": entity, "now": at} for estimator, entity in keys],
        )
        write_resumptions(self._database, [(key, at) for key in keys])

    def set_aside(self, keys: Iterable[Key], now: float) -> None:
        """Inside a transaction. These entities end, and their live state fills the rest."""
        ending = [{"estimator": estimator, "entity": entity, "now": microseconds(now)} for estimator, entity in keys]
        settled = f'SELECT coalesce(max("end"), 0) FROM history_spans WHERE {OWN} AND kind = {SEGMENT}'
        for statement in (
            *(
                f"""INSERT OR IGNORE INTO history_spans
                SELECT estimator, entity, {SEGMENT}, max({start}, ({settled})) AS start, epoch, 0, {end}, {state},
                0, 0, NULL FROM history_entities WHERE {OWN} AND {state} IS NOT NULL AND start < {end}"""
                for state, start, end in (("earlier", "earlier_since", "since"), ("state", "since", ":now"))
            ),
            f"""INSERT OR IGNORE INTO history_spans
                SELECT estimator, entity, {GAP}, stale_since, 0, 0, :now, NULL, 0, NULL, NULL
                FROM history_entities WHERE {OWN} AND stale_since < :now""",
            f"""UPDATE history_entities
                SET state = NULL, since = :now, stale_since = NULL, earlier = NULL, earlier_since = NULL
                WHERE {OWN} AND state IS NOT NULL""",
        ):
            self._database.executemany(statement, ending)

    def take_back(self, epochs: Mapping[Key, int], now: float) -> None:
        """Inside a transaction. These entities go on, after any others that have had their names meanwhile."""
        interrupted = []
        for (estimator, entity), epoch in epochs.items():
            key = {"estimator": estimator, "entity": entity, "epoch": epoch}
            if self._database.execute(f"SELECT 1 FROM history_entities WHERE {OWN} AND epoch = :epoch", key).fetchone():
                self._database.execute(  # Its own segments will take the place of what `set_aside` made up.
                    f"""DELETE FROM history_spans WHERE {OWN} AND kind = {SEGMENT} AND first = 0 AND NOT exact
                    AND epoch = :epoch AND start >= {RESUMED_AT}""",
                    key,
                )
            else:
                interrupted.append((estimator, entity))
        self.resume(interrupted, now)

    def recent(self) -> Recent:
        """For a reader on any thread. It waits until the rows that have been prepared so far are in the store."""
        with self._changed:
            if last := next((each for each in reversed(self._waiting) if each.urgent), None):
                self._changed.wait_for(lambda: all(each is not last for each in self._waiting), _LONGEST_WAIT)
            return Recent(self._flushes, self._buffer.copy(_detail(self._waiting)))

    def _insert(self, table: str, rows: list[Row]) -> None:
        """Many rows to a statement, since each statement gives up the GIL and then has to wait for it."""
        left = len(rows)
        while left:
            size = min(_ROWS_A_STATEMENT, 1 << left.bit_length() - 1)  # so that few statements are ever compiled
            blanks = ",".join([f"({','.join('?' * len(rows[0]))})"] * size)
            values = list(chain.from_iterable(rows[left - size : left]))
            self._database.execute(f"REPLACE INTO {table} VALUES {blanks}", values)
            left -= size


def temporary_database() -> sqlite3.Connection:
    """History's tables in a file with no name, which stays in memory while it is small. It is never committed."""
    database = sqlite3.connect("", isolation_level=None, check_same_thread=False)
    database.execute("BEGIN")
    for statement in TABLES:
        database.execute(statement)
    return database


def _detail(prepared: Iterable[HistoryChanges]) -> list[Piece]:
    return [piece for each in prepared for piece in each.detail]
