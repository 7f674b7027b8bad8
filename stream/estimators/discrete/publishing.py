"""Turns what the kernels have put in their buffers into publications and typed output.

Each step of that costs about the same for one row as for a hundred. So an estimator's turn only copies its rows, and
those of all the estimators whose payloads have one form are written together.
"""

from collections.abc import Iterable, Sequence
from itertools import compress, repeat
from operator import add

import numpy as np

from stream.config.discrete import DiscreteConfig
from stream.estimators.base import EstimatorContext
from stream.estimators.columns import EstimateColumns
from stream.estimators.discrete.online.records import ESTIMATE, EVENT, SEGMENT, WAS_STALE, Records
from stream.estimators.discrete.online.table import EntityTable
from stream.estimators.discrete.payloads import PayloadForm, Payloads, shared_payloads
from stream.estimators.output import Output, Publication, PublicationKind, publication_topic
from stream.estimators.stretches import Decision, SettledSegment, StaleInterval
from stream.inference.arrays import Bools, Ints

_ROWS_AT_ONCE = 2048  # More would no longer fit the processor's cache.


class _Records:
    """Records from the buffers of several tables, with whom each is about."""

    def __init__(self, kind: np.dtype[np.void]) -> None:
        self._kind, self._records = kind, bytearray()
        self.estimators: list[str] = []
        self.entities: list[str] = []
        self.topics: list[str] = []

    def add(self, records: Records, writer: "ResultWriter") -> None:
        slots = records["slot"].tolist()
        self._records += records.tobytes()
        self.estimators += [writer.estimator] * len(slots)
        self.entities += map(writer.names.__getitem__, slots)
        self.topics += map(writer.topics.__getitem__, slots)

    @property
    def records(self) -> Records:
        return np.frombuffer(self._records, self._kind)

    def where(self, kept: Bools) -> "_Records":
        rows, flags = _Records(self._kind), kept.tolist()
        rows._records += self.records[kept].tobytes()
        rows.estimators, rows.entities, rows.topics = (
            list(compress(column, flags)) for column in (self.estimators, self.entities, self.topics)
        )
        return rows

    def publications(self, kind: PublicationKind, payloads: list[bytes], time: str) -> Iterable[Publication]:
        level = publication_topic("", "", kind)[1:]
        topics = map(add, self.topics, repeat(level)) if level else self.topics
        times = self.records[time].tolist()
        return map(Publication, topics, payloads, times, self.estimators, self.entities, repeat(kind))


class _Results:
    """What estimators of one form have given, and has yet to be written."""

    def __init__(self, payloads: Payloads) -> None:
        self._payloads = payloads
        self.segments, self.events, self.estimates = _Records(SEGMENT), _Records(EVENT), _Records(ESTIMATE)
        self.figures, self.statuses = bytearray(), bytearray()

    def write(self, out: Output) -> None:
        if self.segments.entities:
            self._write_segments(self.segments, out)
        if self.events.entities:
            self._write_events(self.events, out)
        if self.estimates.entities:
            self._write_estimates(self.estimates, out)

    def _write_segments(self, rows: _Records, out: Output) -> None:
        segments = rows.records
        out.publications += rows.publications("segment", self._payloads.segments(segments), "clock")
        states = map(self._payloads.states.__getitem__, segments["state"].tolist())
        rest = (segments[field].tolist() for field in ("first", "last", "start", "end", "exact", "unobserved"))
        out.segments += map(SettledSegment, rows.estimators, rows.entities, segments["epoch"].tolist(), states, *rest)

    def _write_events(self, rows: _Records, out: Output) -> None:
        stale, events = rows.where(was_stale := rows.records["kind"] == WAS_STALE), rows.where(~was_stale)
        times = stale.records["start"].tolist(), stale.records["end"].tolist()
        out.stale += map(StaleInterval, stale.estimators, stale.entities, *times)
        if events.entities:
            out.publications += events.publications("event", self._payloads.events(events.records), "clock")

    def _write_estimates(self, rows: _Records, out: Output) -> None:
        sent, states = rows.records, self._payloads.states
        figures = np.frombuffer(self.figures).reshape(len(sent), -1)
        statuses = np.frombuffer(self.statuses, np.int8).reshape(len(sent), -1)
        columns = sent["as_of"].copy(), sent["state"].copy(), sent["stale"].copy(), sent["epoch"].copy()
        probabilities, since = figures[:, : len(states)].copy(), sent["since"].copy()
        out.estimates.append(EstimateColumns(rows.estimators, states, rows.entities, *columns, probabilities, since))
        if self._payloads.decides:
            self._write_decisions(rows, out)
        if (only_kept := np.isnan(sent["sent_at"])).any():
            rows, figures, statuses = rows.where(~only_kept), figures[~only_kept], statuses[~only_kept]
        if rows.entities:
            payloads = self._payloads.estimates(rows.records, figures, statuses)
            out.publications += rows.publications("estimate", payloads, "sent_at")

    def _write_decisions(self, rows: _Records, out: Output) -> None:
        sent = rows.records
        deciding = (sent["decision"] >= 0) & (sent["decided_readings"] > 0) & (sent["decided_at"] == sent["as_of"])
        if deciding.any():
            rows, made = rows.where(deciding), sent[deciding]
            states = map(self._payloads.states.__getitem__, made["decision"].tolist())
            epochs, *rest = (made[field].tolist() for field in ("epoch", "decided_at", "decided_readings"))
            out.decisions += map(Decision, rows.estimators, rows.entities, epochs, states, *rest)


class ResultWriter:
    """Knows each slot's entity and topic."""

    def __init__(self, store: EntityTable, config: DiscreteConfig, context: EstimatorContext) -> None:
        self._store, self._topic, self._payloads = store, context.topic, shared_payloads(PayloadForm.of(config))
        self.estimator = context.name
        self.names: list[str] = []
        self.topics: list[str] = []
        self.with_estimates = True

    def name_slots(self, slots: Sequence[int], names: Sequence[str]) -> None:
        for column in (self.names, self.topics):
            column += repeat("", self._store.slots - len(column))
        for slot, name in zip(slots, names, strict=True):
            self.names[slot], self.topics[slot] = name, publication_topic(self._topic, name)

    def drain(self, out: Output) -> None:
        sent, settled, events, _, readings, late, forced = self._store.take_counts()
        if sent or settled or events:
            self._take(sent if self.with_estimates else 0, settled, events, out)
        out.count(self.estimator, "readings", readings)
        if late or forced:
            out.count(self.estimator, "late", late)
            out.count(self.estimator, "forced", forced)

    def _take(self, sent: int, settled: int, events: int, out: Output) -> None:
        memory, deferred = self._store.memory, out.deferred
        results = (deferred and deferred.pop(self._payloads, None)) or _Results(self._payloads)
        if settled:
            results.segments.add(memory.segments[:settled], self)
        if events:
            results.events.add(memory.events[:events], self)
        if sent:
            results.estimates.add(memory.sent[:sent], self)
            results.figures += memory.sent_figures[:sent].tobytes()
            results.statuses += memory.sent_statuses[:sent].tobytes()
        if deferred is None or len(results.estimates.entities) >= _ROWS_AT_ONCE:
            results.write(out)
        else:
            deferred[self._payloads] = results

    def current(self, slots: Ints, now: float) -> list[Publication]:
        memory = self._store.memory
        payloads = self._payloads.estimates(memory.estimates[slots], memory.figures[slots], memory.statuses[slots])
        return [
            Publication(self.topics[slot], payload, now, self.estimator, self.names[slot])
            for slot, payload in zip(slots.tolist(), payloads, strict=True)
        ]
