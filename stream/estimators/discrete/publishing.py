"""Turns what the kernels have put in their buffers into publications and typed output."""

from collections.abc import Iterable, Sequence
from itertools import repeat

import numpy as np

from stream.config.discrete import DiscreteConfig
from stream.estimators.base import EstimatorContext
from stream.estimators.columns import EstimateColumns
from stream.estimators.discrete.online.records import WAS_STALE, Records
from stream.estimators.discrete.online.table import EntityTable
from stream.estimators.discrete.payloads import Payloads
from stream.estimators.output import Output, Publication, PublicationKind, publication_topic
from stream.estimators.stretches import SettledSegment, StaleInterval
from stream.inference.arrays import Ints

_COUNTS = ("readings", "late", "forced")


class ResultWriter:
    """Knows each slot's entity and topic."""

    def __init__(self, store: EntityTable, config: DiscreteConfig, context: EstimatorContext) -> None:
        self._store, self._context, self._states = store, context, config.names
        self._payloads = Payloads(config)
        self._topics: list[str] = []
        self.names: list[str] = []
        self.with_estimates = True

    def name_slots(self, slots: Sequence[int], names: Sequence[str]) -> None:
        for column in (self.names, self._topics):
            column += repeat("", self._store.slots - len(column))
        for slot, name in zip(slots, names, strict=True):
            self.names[slot], self._topics[slot] = name, publication_topic(self._context.topic, name)

    def drain(self, out: Output) -> None:
        memory, tally = self._store.memory, self._store.tally
        _, sent, settled, events, _, *counts = tally.item()[:8]
        if settled:
            self._add_segments(memory.segments[:settled], out)
            tally["settled"] = 0
        if events:
            self._add_events(memory.events[:events], out)
            tally["events"] = 0
        if sent:
            if self.with_estimates:
                self._add_estimates(sent, out)
            tally["sent"] = 0
        for name, count in zip(_COUNTS, counts, strict=True):
            if count:
                out.count(self._context.name, name, count)
                tally[name] = 0

    def current(self, slots: Ints, now: float) -> list[Publication]:
        memory, numbers = self._store.memory, slots.tolist()
        payloads = self._payloads.estimates(memory.estimates[slots], memory.figures[slots], memory.statuses[slots])
        return list(self._estimates(numbers, self._names_of(numbers), payloads, repeat(now)))

    def _names_of(self, slots: list[int]) -> list[str]:
        return list(map(self.names.__getitem__, slots))

    def _estimates(
        self, slots: list[int], names: list[str], payloads: list[bytes], times: Iterable[float]
    ) -> Iterable[Publication]:
        return map(
            Publication, map(self._topics.__getitem__, slots), payloads, times, repeat(self._context.name), names
        )

    def _add_estimates(self, count: int, out: Output) -> None:
        memory = self._store.memory
        sent, figures = memory.sent[:count], memory.sent_figures[:count]
        names = self._names_of(slots := sent["slot"].tolist())
        columns = sent["as_of"].copy(), sent["state"].copy(), sent["stale"].copy(), sent["epoch"].copy()
        probabilities, since = figures[:, : len(self._states)].copy(), sent["since"].copy()
        out.estimates.append(EstimateColumns(self._context.name, self._states, names, *columns, probabilities, since))
        statuses = memory.sent_statuses[:count]
        if (only_kept := np.isnan(sent["sent_at"])).any():
            sent, figures, statuses = sent[~only_kept], figures[~only_kept], statuses[~only_kept]
            names = self._names_of(slots := sent["slot"].tolist())
        if slots:
            payloads = self._payloads.estimates(sent, figures, statuses)
            out.publications += self._estimates(slots, names, payloads, sent["sent_at"].tolist())

    def _add_segments(self, segments: Records, out: Output) -> None:
        names = self._deliver("segment", segments, self._payloads.segments(segments), out)
        states = map(self._states.__getitem__, segments["state"].tolist())
        rest = (segments[field].tolist() for field in ("first", "last", "start", "end", "exact", "unobserved"))
        out.segments += map(
            SettledSegment, repeat(self._context.name), names, segments["epoch"].tolist(), states, *rest
        )

    def _add_events(self, events: Records, out: Output) -> None:
        stale, events = events[events["kind"] == WAS_STALE], events[events["kind"] != WAS_STALE]
        times = stale["start"].tolist(), stale["end"].tolist()
        out.stale += map(StaleInterval, repeat(self._context.name), self._names_of(stale["slot"].tolist()), *times)
        if len(events):
            self._deliver("event", events, self._payloads.events(events), out)

    def _deliver(self, kind: PublicationKind, records: Records, payloads: list[bytes], out: Output) -> list[str]:
        names, level = self._names_of(slots := records["slot"].tolist()), publication_topic("", "", kind)[1:]
        topics, times = (self._topics[slot] + level for slot in slots), records["clock"].tolist()
        out.publications += map(Publication, topics, payloads, times, repeat(self._context.name), names, repeat(kind))
        return names
