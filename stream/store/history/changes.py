"""From the engine's output to history's rows."""

import sqlite3
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import compress, count
from operator import ne
from typing import Any, Literal

from stream.estimators.columns import EstimateColumns
from stream.estimators.output import Output
from stream.store.history.buffer import Piece
from stream.store.history.schema import END, GAP, LABEL, RESET, SEGMENT, microseconds

Row = tuple[Any, ...]
Model = Literal["posterior", "stepped", "unstepped"]
_Shown = tuple[str, bool, int]
"""An estimate's state, whether it is stale, and its epoch."""


@dataclass(slots=True)
class Changes:
    """What one call of the engine adds to history."""

    detail: list[Piece]
    spans: list[Row] = field(default_factory=list)
    events: list[Row] = field(default_factory=list)
    entities: dict[tuple[str, str], Row] = field(default_factory=dict)

    @property
    def urgent(self) -> bool:
        """Whether it has more than detail, and so should be committed at once."""
        return bool(self.spans or self.events or self.entities)


def detail_of(out: Output) -> list[Piece]:
    pieces: list[Piece] = [*out.estimates, *out.accepted]
    return [piece for piece in pieces if piece.entities]


class ChangeFinder:
    """Follows each entity's live state, from which come its resets and, for a posterior, its segments."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._shown: defaultdict[str, dict[str, _Shown]] = defaultdict(dict)
        self._since: defaultdict[str, dict[str, Row]] = defaultdict(dict)
        """When the state began and when the staleness did, and the state before with its beginning."""
        self._labels = 0
        rows = database.execute("SELECT * FROM history_entities WHERE state IS NOT NULL")
        for estimator, entity, state, since, stale_since, epoch, *earlier in rows:
            self._shown[estimator][entity] = state, stale_since is not None, epoch
            self._since[estimator][entity] = since, stale_since, *earlier

    def find(self, out: Output, models: Mapping[str, Model]) -> Changes:
        changes = Changes(detail_of(out))
        spans = changes.spans
        for each in out.segments:
            start, end = round(each.start * 1e6), round(each.end * 1e6)
            key = each.estimator, each.entity, SEGMENT, start, each.epoch, each.first
            spans.append((*key, end, each.state, each.last, int(each.exact), each.unobserved))
        for gap in out.stale:
            if (start := microseconds(gap.start)) < (end := microseconds(gap.end)):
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

        removals: defaultdict[str, defaultdict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
        for sent in [each for each in out.publications if each.kind == "event" or not each.payload]:
            if sent.kind == "event":
                changes.events.append((sent.estimator, sent.entity, sent.payload.decode()))
            elif sent.kind == "estimate":
                removals[sent.estimator][sent.entity].append(microseconds(sent.time))
        for piece in out.estimates:
            self._follow(piece, models.get(piece.estimator), removals.get(piece.estimator, {}), changes)
        for estimator, gone in removals.items():
            for entity, times in gone.items():
                if times:
                    self._remove(estimator, entity, times[-1], models.get(estimator), changes)
        return changes

    def _follow(
        self, piece: EstimateColumns, model: Model | None, gone: dict[str, list[int]], changes: Changes
    ) -> None:
        estimator, shown, sinces = piece.estimator, self._shown[piece.estimator], self._since[piece.estimator]
        states, entities = list(map(piece.states.__getitem__, piece.state.tolist())), piece.entities
        stales, epochs = piece.stale.tolist(), piece.epoch.tolist()
        # This is lazy, so each row is compared with what the rows before it have left. Few rows differ.
        differs = map(ne, map(shown.get, entities), zip(states, stales, epochs, strict=True))
        for row in compress(count(), differs):
            entity, time = entities[row], round(piece.time.item(row) * 1e6)
            state, stale, epoch = now = states[row], stales[row], epochs[row]
            before = shown.get(entity)
            if before and epoch != before[2]:
                # Within one batch it may have expired and come back. An epoch is the clock in whole milliseconds.
                if (removed := gone.get(entity)) and removed[0] < (epoch + 1) * 1000:
                    self._remove(estimator, entity, removed.pop(0), model, changes)
                    before = None
                else:
                    changes.spans.append((estimator, entity, RESET, time, epoch, 0, time, None, 0, None, None))
            since, stale_since, *earlier = sinces[entity] if before else (time, None, None, None)
            if before and (state != before[0] or epoch != before[2]):
                if model == "posterior" or epoch != before[2]:
                    self._end_stay(estimator, entity, time, model, changes)
                earlier, since = [before[0], since], max(since, time)
            stale_since = (stale_since or time) if stale else None
            shown[entity], sinces[entity] = now, (since, stale_since, *earlier)
            changes.entities[estimator, entity] = estimator, entity, state, since, stale_since, epoch, *earlier

    def _end_stay(self, estimator: str, entity: str, end: int, model: Model | None, changes: Changes) -> None:
        (state, _, epoch), (start, *_) = self._shown[estimator][entity], self._since[estimator][entity]
        if model == "posterior" and start < end:
            changes.spans.append((estimator, entity, SEGMENT, start, epoch, 0, end, state, 0, 1, None))
        elif model == "unstepped":
            changes.spans.append((estimator, entity, END, end, epoch, 0, end, None, 0, None, None))

    def _remove(self, estimator: str, entity: str, time: int, model: Model | None, changes: Changes) -> None:
        if entity in self._shown[estimator]:
            self._end_stay(estimator, entity, time, model, changes)
            del self._since[estimator][entity]
            epoch = self._shown[estimator].pop(entity)[2]
            changes.entities[estimator, entity] = estimator, entity, None, time, None, epoch, None, None
