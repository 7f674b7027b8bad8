"""From the engine's output to history's rows."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import compress, count, islice
from operator import ne
from typing import Literal

from msgspec.structs import astuple

from stream.estimators.base import Overview
from stream.estimators.columns import EstimateColumns
from stream.estimators.output import Output
from stream.store.history.blocks import Piece
from stream.store.history.resumptions import Key, entity_from, read_resumptions, span_from
from stream.store.history.schema import ALWAYS, DECISION, END, GAP, LABEL, RESET, SEGMENT, Row, microseconds

Model = Literal["posterior", "stepped", "unstepped"]
_Shown = tuple[str, bool, int]
"""An estimate's state, whether it is stale, and its epoch."""

_FLOOD, _NOTED_EVERY = 64, 2.0
"""In estimates from one call of the engine, and in seconds."""
_UNKNOWN_EPOCH = 0
_LAST_END = f'SELECT max("end") FROM history_spans WHERE estimator = ? AND entity = ? AND kind = {SEGMENT}'


@dataclass(slots=True)
class HistoryChanges:
    """What one call of the engine adds to history."""

    detail: list[Piece]
    spans: list[Row] = field(default_factory=list)
    events: list[Row] = field(default_factory=list)
    entities: dict[tuple[str, str], Row] = field(default_factory=dict)
    resumptions: dict[Key, int | None] = field(default_factory=dict)
    withdrawn: dict[Key, int] = field(default_factory=dict)
    """The time from which an entity's earlier gaps no longer hold."""

    @property
    def urgent(self) -> bool:
        """Whether it has more than detail, and so should be committed at once."""
        return bool(self.spans or self.events or self.entities or self.resumptions or self.withdrawn)


def detail_of(out: Output) -> list[Piece]:
    pieces: list[Piece] = [*out.estimates, *out.accepted]
    return [piece for piece in pieces if piece.entities]


class ChangeFinder:
    """Follows each entity's live state, from which come its resets and, for a posterior, its segments."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._reconfigured_at: int = database.execute("SELECT reconfigured_at FROM history_counts").fetchone()[0]
        self._resumed = read_resumptions(database)
        self._shown: defaultdict[str, dict[str, _Shown]] = defaultdict(dict)
        self._since: defaultdict[str, dict[str, Row]] = defaultdict(dict)
        """When the state began and when the staleness did, and the state before with its beginning."""
        self._moved: set[tuple[str, str]] = set()
        self.due: set[tuple[str, str]] = set()
        """The moved entities whose turn to be written has come."""
        self.pending = HistoryChanges([])
        """What was found between two calls of the engine, and goes with the next."""
        self._database, self._noted_at, self._labels = database, 0.0, 0
        rows = database.execute("SELECT * FROM history_entities WHERE state IS NOT NULL")
        for estimator, entity, state, since, stale_since, epoch, *earlier in rows:
            self._shown[estimator][entity] = state, stale_since is not None, epoch
            self._since[estimator][entity] = since, stale_since, *earlier

    def find(self, out: Output, models: Mapping[str, Model], most_moves: int | None = None) -> HistoryChanges:
        changes, self.pending = self.pending, HistoryChanges([])
        changes.detail, spans = detail_of(out), changes.spans
        spans += [
            (
                estimator,
                entity,
                SEGMENT,
                round(start * 1e6),
                epoch,
                first,
                round(end * 1e6),
                state,
                last,
                +exact,
                unseen,
            )
            for estimator, entity, epoch, state, first, last, start, end, exact, unseen in map(astuple, out.segments)
        ]
        for gap in reversed(out.stale):
            start, end, whose = microseconds(gap.start), microseconds(gap.end), (gap.estimator, gap.entity)
            if start >= changes.withdrawn.get(whose, ALWAYS):
                continue
            if gap.start == gap.end:
                changes.withdrawn[whose] = start
            elif start < end:
                spans.append((gap.estimator, gap.entity, GAP, start, 0, 0, end, None, 0, None, None))
        for label in out.labels:
            self._labels += 1
            key = (
                label.estimator,
                label.entity,
                LABEL,
                microseconds(label.start),
                self._labels,
                microseconds(label.time),
            )
            spans.append((*key, microseconds(label.end), label.state, 0, None, None))
        for each in out.decisions:
            at = microseconds(each.time)
            spans.append(
                (each.estimator, each.entity, DECISION, at, each.epoch, each.readings, at, each.state, 0, None, None)
            )

        removals: defaultdict[str, defaultdict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
        for sent in [each for each in out.publications if each.kind == "event" or not each.payload]:
            if sent.kind == "event":
                changes.events.append((sent.estimator, sent.entity, sent.payload.decode()))
            elif sent.kind == "estimate":
                removals[sent.estimator][sent.entity].append(microseconds(sent.time))
        for piece in out.estimates:
            self._follow(piece, models, removals, changes)
        for estimator, gone in removals.items():
            for entity, times in gone.items():
                if times:
                    self._remove(estimator, entity, times[-1], models.get(estimator), changes)
        self._note_moves(out, changes, most_moves)
        if self._resumed:
            self._cut_at_resumptions(changes)
        return changes

    def _cut_at_resumptions(self, changes: HistoryChanges) -> None:
        resumed = self._resumed
        changes.spans = [cut for row in changes.spans if (cut := span_from(row, resumed.get(row[:2])))]
        for key in changes.entities.keys() & resumed.keys():
            changes.entities[key] = entity_from(changes.entities[key], resumed[key])
            if key[1] not in self._shown[key[0]]:
                del resumed[key]
                changes.resumptions[key] = None

    def catch_up(self, estimator: str, overview: Overview, model: Model | None, now: int) -> None:
        """Takes in live states that the store lacks, after a crash or a time without history."""
        if overview.state is None or overview.since is None:
            return
        self._reconfigured_at = min(self._reconfigured_at, now)  # The clock may have been set back since.
        shown, sinces = self._shown[estimator], self._since[estimator]
        stales = set() if overview.stale is None else set(compress(overview.entities, overview.stale.tolist()))
        for entity in shown.keys() - set(overview.entities):
            self._remove(estimator, entity, now, model, self.pending)
        for entity, code, seconds in zip(
            overview.entities, overview.state.tolist(), overview.since.tolist(), strict=True
        ):
            before, stale, epoch = shown.get(entity, ("", entity in stales, _UNKNOWN_EPOCH))
            if (state := overview.state_names[code]) == before:
                continue
            since = microseconds(seconds)
            if model == "posterior" and before:
                since = max(since, self._reconfigured_at)
                self._end_stay(estimator, entity, since, model, self.pending)
            elif model == "posterior":
                since = max(since, self._database.execute(_LAST_END, (estimator, entity)).fetchone()[0] or 0)
            shown[entity] = state, stale, epoch
            sinces[entity] = since, sinces[entity][1] if before else now if stale else None, None, None
            self._note(estimator, entity, self.pending)

    def shift(self, estimator: str, by: int) -> None:
        """The live states move with the engine's clock."""
        sinces, self._reconfigured_at = self._since[estimator], 0
        for entity, row in sinces.items():
            sinces[entity] = tuple(each + by if type(each) is int else each for each in row)
            self._note(estimator, entity, self.pending)
            if (key := (estimator, entity)) in self._resumed:
                self.pending.resumptions[key] = self._resumed[key] = self._resumed[key] + by

    def _follow(
        self,
        piece: EstimateColumns,
        models: Mapping[str, Model],
        removals: Mapping[str, Mapping[str, list[int]]],
        changes: HistoryChanges,
    ) -> None:
        estimators, entities = piece.estimators, piece.entities
        states = list(map(piece.states.__getitem__, piece.state.tolist()))
        stales, epochs, times = piece.stale.tolist(), piece.epoch.tolist(), piece.time
        # This is lazy, so each row is compared with what the rows before it have left. Few rows differ.
        earlier_rows: Iterable[object] = map(dict.get, map(self._shown.__getitem__, estimators), entities)
        for row in compress(count(), map(ne, earlier_rows, zip(states, stales, epochs, strict=True))):
            estimator, entity, time = estimators[row], entities[row], round(times.item(row) * 1e6)
            shown, sinces, model = self._shown[estimator], self._since[estimator], models.get(estimator)
            state, stale, epoch = now = states[row], stales[row], epochs[row]
            before, began = shown.get(entity), round(piece.since.item(row) * 1e6)
            if before and model == "posterior" and stale and epoch == before[2]:
                state, _, _ = now = before[0], stale, epoch  # a guess begins no stay, and a backlog may yet replace it
                if now == before:
                    continue
            if before and model != "posterior" and stale == before[1] and epoch == before[2]:
                since, stale_since, _, _ = sinces[entity]
                shown[entity], sinces[entity] = now, (began, stale_since, before[0], since)
                self._moved.add((estimator, entity))
                continue
            renewed = before and before[2] not in (epoch, _UNKNOWN_EPOCH)
            # Within one batch it may have expired and come back. An epoch is the clock in whole milliseconds.
            if renewed and (removed := removals.get(estimator, {}).get(entity)) and removed[0] < (epoch + 1) * 1000:
                self._remove(estimator, entity, removed.pop(0), model, changes)
                before = None
            elif renewed:
                changes.spans.append((estimator, entity, RESET, time, epoch, 0, time, None, 0, None, None))
            since, stale_since, *earlier = sinces[entity] if before else (time, None, None, None)
            if before and (renewed or state != before[0]):
                # What new numbers make of a held value is dated at its reading, but they do not change the past.
                time = max(time, self._reconfigured_at) if model == "posterior" else time
                if renewed or model == "posterior":
                    self._end_stay(estimator, entity, time, model, changes)
                earlier, since = [before[0], since], max(since, time)
            since = since if model == "posterior" else began
            shown[entity], sinces[entity] = now, (since, (stale_since or time) if stale else None, *earlier)
            self._note(estimator, entity, changes)

    def _note(self, estimator: str, entity: str, changes: HistoryChanges) -> None:
        (state, _, epoch), (since, stale_since, *earlier) = (
            self._shown[estimator][entity],
            self._since[estimator][entity],
        )
        changes.entities[estimator, entity] = estimator, entity, state, since, stale_since, epoch, *earlier

    def _note_moves(self, out: Output, changes: HistoryChanges, most: int | None) -> None:
        """An HMM's live state is no part of its record, so in a flood it is written only now and then."""
        flood = sum(len(piece.entities) for piece in out.estimates) >= _FLOOD
        if not flood or abs((now := out.estimates[-1].time.item(-1)) - self._noted_at) >= _NOTED_EVERY:
            self._noted_at = now if flood else self._noted_at
            self.due |= self._moved
            self._moved.clear()
        for estimator, entity in list(islice(self.due, most)):
            self.due.remove((estimator, entity))
            if entity in self._shown[estimator]:
                self._note(estimator, entity, changes)

    def _end_stay(self, estimator: str, entity: str, end: int, model: Model | None, changes: HistoryChanges) -> None:
        (state, _, epoch), (start, *_) = self._shown[estimator][entity], self._since[estimator][entity]
        if model == "posterior" and start < end:
            changes.spans.append((estimator, entity, SEGMENT, start, epoch, 0, end, state, 0, 1, None))
        elif model == "unstepped":
            changes.spans.append((estimator, entity, END, end, epoch, 0, end, None, 0, None, None))

    def _remove(self, estimator: str, entity: str, time: int, model: Model | None, changes: HistoryChanges) -> None:
        if entity in self._shown[estimator]:
            self._end_stay(estimator, entity, time, model, changes)
            del self._since[estimator][entity]
            epoch = self._shown[estimator].pop(entity)[2]
            changes.entities[estimator, entity] = estimator, entity, None, time, None, epoch, None, None
