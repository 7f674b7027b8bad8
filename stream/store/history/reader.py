"""Reads history from one consistent view of the store, joined to what has not reached the store yet.

Times are in microseconds since the epoch.
"""

import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import orjson

from stream.estimators.base import Estimator
from stream.estimators.stretches import Unsettled
from stream.store.history.blocks import Block, joined, opened
from stream.store.history.buffer import DetailKind, Unflushed
from stream.store.history.ordering import natural
from stream.store.history.resumptions import RESUMED_AT
from stream.store.history.schema import ALWAYS, DECISION, END, GAP, LABEL, NO_DATA, OWN, RESET, SEGMENT, microseconds
from stream.store.history.timeline import Timeline
from stream.store.history.writer import Recent

_CHUNKS_BACK = 64


@dataclass(frozen=True, slots=True)
class Present:
    """What only the engine knows: the stretches that have not ended by `now`, by estimator and entity."""

    now: float = 0.0
    unsettled: Mapping[tuple[str, str], Unsettled] = field(default_factory=dict)


def unsettled_of(
    estimators: Mapping[str, Estimator], estimator: str, entities: Sequence[str], now: float
) -> dict[tuple[str, str], Unsettled]:
    """Passes over names that the engine does not hold."""
    if (found := estimators.get(estimator)) is None:
        return {}
    held = [name for name in entities if name in found.entities]
    return {(estimator, name): each for name, each in zip(held, found.unsettled(held, now), strict=True)}


class Span(NamedTuple):
    """A stretch of one entity's time in one state."""

    start: int
    end: int
    state: str
    epoch: int = 0
    first: int = 0
    last: int = 0
    exact: bool | None = None
    unobserved: float | None = None


class Detail(NamedTuple):
    """One entity's rows in order of time."""

    block: Block
    thinned_until: int
    """Rows up to this time may have been thinned."""


class HistoryReader:
    """`database` must be inside a read transaction."""

    def __init__(self, database: sqlite3.Connection, present: Present, recent: Recent) -> None:
        self.database, self._present = database, present
        self.now = microseconds(present.now)
        flushes = database.execute("SELECT flushes FROM history_counts").fetchone()[0]
        self._recent = recent.detail if flushes <= recent.flushes else Unflushed()

    def estimators(self) -> list[str]:
        return [name for (name,) in self.database.execute("SELECT DISTINCT estimator FROM history_entities")]

    def entities(self, estimator: str) -> list[str]:
        """Also those that have gone, in natural order."""
        query = "SELECT json_group_array(entity) FROM history_entities WHERE estimator = ?"
        stored = orjson.loads(self.database.execute(query, (estimator,)).fetchone()[0])
        return sorted({*stored, *(name for owner, name in self._present.unsettled if owner == estimator)}, key=natural)

    def beginning(self, estimator: str, entity: str) -> int | None:
        """When its history starts, or None if it has none."""
        starts = [
            f"SELECT min(start) AS at FROM history_spans WHERE {OWN} AND kind = {k}" for k in (SEGMENT, GAP, LABEL)
        ]
        query = " UNION ALL ".join([*starts, f"SELECT since FROM history_entities WHERE {OWN}"])
        (stored,) = self.database.execute(f"SELECT min(at) FROM ({query})", _key(estimator, entity)).fetchone()
        times = [run.start for run in self.open_runs(estimator, entity)] + ([] if stored is None else [stored])
        return min(times, default=None)

    def _reaching(self, kind: int) -> str:
        """Spans of one kind, which must not overlap: those that start in the period, and the last one before it."""
        own = f"FROM history_spans WHERE {OWN} AND kind = {kind}"
        return f"{own} AND start >= coalesce((SELECT max(start) {own} AND start < :start), :start) AND start <= :end"

    def open_runs(self, estimator: str, entity: str) -> list[Span]:
        """What follows the last segment, up to now."""
        if (unsettled := self._present.unsettled.get((estimator, entity))) is None:
            return []
        if unsettled.runs:
            resumed_at = self._resumed_at(estimator, entity)
            starts = [max(microseconds(start), resumed_at) for _, start, _ in unsettled.runs]
            ends = [*starts[1:], max(self.now, starts[-1])]
            runs = zip(starts, ends, unsettled.runs, unsettled.firsts, strict=True)
            return [Span(start, end, run[0], first=first) for start, end, run, first in runs]
        query = f"SELECT since, state FROM history_entities WHERE {OWN} AND state IS NOT NULL"
        rows = self.database.execute(query, _key(estimator, entity))
        return [Span(since, max(since, self.now), state) for since, state in rows]

    def _resumed_at(self, estimator: str, entity: str) -> int:
        return int(self.database.execute(f"SELECT {RESUMED_AT}", _key(estimator, entity)).fetchone()[0])

    def count_segments(self, estimator: str, entity: str, start: int, end: int) -> int:
        query = f'SELECT count(*) {self._reaching(SEGMENT)} AND "end" >= :start'
        return int(self.database.execute(query, _key(estimator, entity, start, end)).fetchone()[0])

    def segments(self, estimator: str, entity: str, start: int, end: int, skip: int, most: int) -> list[Span]:
        """The settled ones, as they were published."""
        query = (
            f'SELECT start, "end", state, epoch, first, last, exact, unobserved {self._reaching(SEGMENT)} '
            'AND "end" >= :start ORDER BY start, epoch, first LIMIT :most OFFSET :skip'
        )
        return self._spans(query, _key(estimator, entity, start, end) | {"most": most, "skip": skip})

    def _spans(self, query: str, parameters: Mapping[str, Any]) -> list[Span]:
        return [Span(*row) for row in self.database.execute(query, parameters)]

    def _columns(self, columns: str, rows: str, parameters: Mapping[str, Any]) -> list[list[Any]]:
        """Several times as fast as fetching rows, and it leaves the GIL to others meanwhile."""
        arrays = ", ".join(f"json_group_array({column})" for column in columns.split())
        return list(map(orjson.loads, self.database.execute(f"SELECT {arrays} {rows}", parameters).fetchone()))

    def gaps(self, estimator: str, entity: str, start: int, end: int) -> Timeline:
        starts, ends = self._columns('start "end"', self._reaching(GAP), _key(estimator, entity, start, end))
        unsettled = self._present.unsettled.get((estimator, entity))
        if unsettled and unsettled.stale_since is not None:
            starts.append(max(microseconds(unsettled.stale_since), self._resumed_at(estimator, entity)))
            ends.append(self.now)
        return Timeline.of(starts, ends, [NO_DATA] * len(starts))

    def labels(self, estimator: str, entity: str, start: int = 0, end: int = ALWAYS) -> Timeline:
        """Where two overlap, the one that was given later counts."""
        query = (
            f'SELECT start, "end", state FROM history_spans WHERE {OWN} AND kind = {LABEL} '
            'AND start < :end AND "end" > :start ORDER BY first, epoch'
        )
        layers = [Timeline.of([a], [b], [state]) for a, b, state in self._rows(query, estimator, entity, start, end)]
        while len(layers) > 1:
            pairs = zip(layers[::2], layers[1::2], strict=False)
            layers = [below.under(above) for below, above in pairs] + layers[len(layers) // 2 * 2 :]
        return layers[0] if layers else _EMPTY

    def _rows(self, query: str, estimator: str, entity: str, start: int, end: int) -> list[Any]:
        return self.database.execute(query, _key(estimator, entity, start, end)).fetchall()

    def resets(self, estimator: str, entity: str, start: int, end: int) -> list[int]:
        rows = f"FROM history_spans WHERE {OWN} AND kind = {RESET} AND start BETWEEN :start AND :end"
        return sorted(self._columns("start", rows, _key(estimator, entity, start, end))[0])

    def decisions(self, estimator: str, entity: str, start: int, end: int, most: int) -> list[tuple[str, int, int]]:
        """The newest, in order: the state, the time, and how many readings it took."""
        query = (
            f"SELECT state, start, first FROM history_spans WHERE {OWN} AND kind = {DECISION} "
            f"AND start BETWEEN :start AND :end ORDER BY start DESC, epoch DESC, first DESC LIMIT {most:d}"
        )
        return self._rows(query, estimator, entity, start, end)[::-1]

    def count_events(self, estimator: str, entity: str, start: int, end: int) -> int:
        query = f"SELECT count(*) FROM history_events WHERE {OWN} AND time BETWEEN :start AND :end"
        return int(self._rows(query, estimator, entity, start, end)[0][0])

    def events(self, estimator: str, entity: str, start: int, end: int, skip: int, most: int) -> list[str]:
        """Their JSON, as it was published."""
        query = (
            f"SELECT payload FROM history_events WHERE {OWN} AND time BETWEEN :start AND :end "
            f"ORDER BY time, number LIMIT {most:d} OFFSET {skip:d}"
        )
        return [payload for (payload,) in self._rows(query, estimator, entity, start, end)]

    def timeline(self, estimator: str, entity: str, start: int, end: int) -> Timeline:
        """Right within the period. It may reach beyond it, so that one can tell which stays began inside."""
        key = _key(estimator, entity, start, end)
        starts, lengths, states = self._columns('start "end"-start state', self._reaching(SEGMENT), key)
        begun = np.array(starts, np.int64)
        ends = begun + np.array(lengths, np.int64)
        runs = self.open_runs(estimator, entity)
        if len(begun):
            if (ends[:-1] < begun[1:]).any():  # as between the segments of a model without `step`
                firsts, lasts = map(np.array, self._columns("first last", self._reaching(SEGMENT), key))
                ends[:-1] = np.where(firsts[1:] == lasts[:-1] + 1, begun[1:], ends[:-1])
            if ends[-1] < end:
                ends[-1] = self._succeeded(key | {"start": starts[-1]}, runs) or ends[-1]
            endings = f"FROM history_spans WHERE {OWN} AND kind = {END} AND start > {starts[0]:d}"
            ended = np.sort(np.array(self._columns("start", endings, key)[0], np.int64))
            places, earliest = np.unique(np.searchsorted(begun, ended) - 1, return_index=True)
            ends[places] = np.maximum(ends[places], ended[earliest])
        decoded = Timeline.of(
            np.append(begun, np.array([run.start for run in runs], np.int64)),
            np.append(ends, np.array([run.end for run in runs], np.int64)),
            states + [run.state for run in runs],
        )
        start = min([start, *decoded.start[:1].tolist()])
        for layer in self.gaps(estimator, entity, start, end), self.labels(estimator, entity, start, end):
            decoded = decoded.under(layer)
        return decoded

    def _succeeded(self, key: Mapping[str, Any], runs: list[Span]) -> int | None:
        """When the segment that starts at `start` gave way to the next, unless its entity ended with it."""
        own = f"FROM history_spans WHERE {OWN} AND kind = {SEGMENT}"
        last, epoch = self.database.execute(f"SELECT max(last), epoch {own} AND start = :start", key).fetchone()
        query = f"SELECT start, first {own} AND start > :start ORDER BY start, epoch, first LIMIT 1"
        if following := self.database.execute(query, key).fetchone():
            return following[0] if following[1] == last + 1 else None
        living = self.database.execute(f"SELECT epoch FROM history_entities WHERE {OWN}", key).fetchone()
        return runs[0].start if runs and last and living == (epoch,) else None

    def detail(
        self, estimator: str, kind: DetailKind, entity: str, start: int, end: int, before: int = 1
    ) -> Detail | None:
        """The rows in the period, at least `before` earlier ones, and enough to tell what each column then held."""
        own = (
            "SELECT id, thinned, data FROM history_chunks WHERE estimator = :estimator AND kind = :kind "
            "AND first_entity <= :entity AND last_entity >= :entity"
        )
        key = _key(estimator, entity, start, end) | {"kind": kind}
        unflushed = self._recent.blocks((estimator, kind))
        found = [(ALWAYS, False, mine) for block in unflushed if (mine := block.of(entity))]
        for number, thin, data in self.database.execute(f'{own} AND "end" >= :start AND start <= :end', key):
            if block := opened(data, entity):
                found.append((number, thin, block))
        earlier = [block.take(block.time <= start) for *_, block in found if block.time[0] <= start]
        older = f'{own} AND "end" < :start ORDER BY "end" DESC LIMIT {_CHUNKS_BACK}'
        for number, thin, data in self.database.execute(older, key):
            if sum(map(len, earlier)) >= before and not np.isnan(joined(earlier).values).all(axis=0).any():
                break
            if block := opened(data, entity):
                found.append((number, thin, block))
                earlier.append(block)
        if not found:
            return None
        whole = joined([block for *_, block in sorted(found, key=lambda each: (not each[1], each[0]))])
        order = np.argsort(whole.time, kind="stable")
        thinned_until = max((int(block.time[-1]) for _, thin, block in found if thin), default=0)
        return Detail(whole.take(order[: np.searchsorted(whole.time[order], end, "right")]), thinned_until)

    def blocks(self, estimator: str, kind: DetailKind, start: int, end: int) -> Iterator[tuple[Block, bool]]:
        """Every entity's rows in the period, a part at a time, and whether that part has been thinned."""
        query = (
            'SELECT id FROM history_chunks WHERE estimator = ? AND kind = ? AND "end" >= ? AND start < ? '
            "ORDER BY thinned DESC, id"
        )

        def stored() -> Iterator[tuple[Block | None, bool]]:
            for key in self.database.execute(query, (estimator, kind, start, end)).fetchall():
                data, thin = self.database.execute(
                    "SELECT data, thinned FROM history_chunks WHERE id = ?", key
                ).fetchone()
                yield opened(data), bool(thin)
            yield from ((block, False) for block in self._recent.blocks((estimator, kind)))

        for block, thin in stored():
            if block and (inside := block.take((block.time >= start) & (block.time < end))):
                yield inside, thin


_EMPTY = Timeline.of([], [], [])


def _key(estimator: str, entity: str, start: int = 0, end: int = ALWAYS) -> dict[str, Any]:
    return {"estimator": estimator, "entity": entity, "start": start, "end": end}
