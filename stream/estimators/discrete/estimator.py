"""Names, topics and payloads around the online kernels."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import repeat
from typing import Any

import numpy as np

from stream.config.discrete import DiscreteConfig
from stream.estimators.base import Estimator, EstimatorContext, Overview
from stream.estimators.discrete.detail import describe
from stream.estimators.discrete.inputs import Evidence, Inputs
from stream.estimators.discrete.model import build_model
from stream.estimators.discrete.online.driver import FINISH, REJECTED, RESET, TICK
from stream.estimators.discrete.online.memory import OFFLINE, QUIET, Records, Rows
from stream.estimators.discrete.online.table import NONE_RETAINED, EntityTable
from stream.estimators.discrete.payloads import Payloads
from stream.estimators.discrete.saving import Archive
from stream.estimators.output import Output, Publication
from stream.inference.arrays import Bools, Floats, Ints
from stream.readings.messages import Readings
from stream.readings.topics import encode_level

_EVENTS = ("readings", "late", "forced")


class DiscreteEstimator(Estimator):
    def __init__(self, config: DiscreteConfig, context: EstimatorContext) -> None:
        self.context = context
        sources = config.sources()
        self._states = config.names
        self._inputs = Inputs(sources, self._states, context.name)
        model = build_model(config, self._inputs)
        self._rules = model.rules[0]
        self._store = EntityTable(model, self._drain)
        self._payloads = Payloads(self._states, self._inputs.names, bool(self._rules["moving"]))
        self._archive = Archive(self._store, self._states, self._inputs)
        self._minds_retained = any(each.availability or (each.time and each.hold) for each in sources.values())
        self._slots: dict[str, int] = {}
        self._awaited: dict[str, int] = {}
        """Those that have had no reading yet, but are known to be offline."""
        self._names: list[str] = []
        self._topics: list[str] = []
        self._out: Output
        """Only while the kernel runs, so that an idle estimator keeps no old batch alive."""

    @property
    def entities(self) -> Collection[str]:
        return self._slots.keys()

    def update(self, readings: Readings, out: Output) -> Bools:
        return np.concatenate([self._weigh(*each, out) for each in self._inputs.read_in_turn(readings, out)])

    def _weigh(self, readings: Readings, evidence: Evidence, out: Output) -> Bools:
        accepted = np.zeros(len(readings), np.bool_)
        if len(evidence.rows) < len(readings):
            readings = readings.take(evidence.rows.tolist())
        try:
            slots, strangers = self._slots_of(readings.entities), {}
        except KeyError:
            strangers = self._admit(readings.entities)
            slots = np.array(
                [strangers[name] if name in strangers else self._slots[name] for name in readings.entities]
            )
        retained = NONE_RETAINED
        if self._minds_retained:
            retained = np.array([message.retained for message in readings.messages], np.bool_)
        self._out = out
        said = evidence.status, evidence.values, evidence.log_likelihoods
        self._store.read(Rows(slots, readings.clock, readings.time, retained, *said))
        if self._store.tally["rejected"]:
            self._store.tally["rejected"] = 0
            for row in np.flatnonzero(slots == REJECTED).tolist():
                out.reject(readings.messages[row], "impossible", self._why_not(evidence.values[row]), self.context.name)
                self._inputs.take_back(readings.entities[row])
        self._drain()
        del self._out
        if strangers:
            self._enrol(strangers)
        accepted[evidence.rows] = slots != REJECTED
        return accepted

    def _slots_of(self, entities: Sequence[str]) -> Ints:
        return np.fromiter(map(self._slots.__getitem__, entities), np.int64, len(entities))

    def _admit(self, entities: Iterable[str]) -> dict[str, int]:
        """Slots for those that are not entities yet."""
        strangers = [name for name in dict.fromkeys(entities) if name not in self._slots]
        admitted = {name: self._awaited.pop(name) for name in strangers if name in self._awaited}
        new = [name for name in strangers if name not in admitted]
        slots = self._store.take_slots(len(new))
        for names in (self._names, self._topics):
            names += repeat("", self._store.slots - len(names))
        for name, slot in zip(new, slots, strict=True):
            self._names[slot], self._topics[slot] = name, f"{self.context.topic}/{encode_level(name)}"
            admitted[name] = slot
        return admitted

    def _enrol(self, strangers: dict[str, int]) -> None:
        epochs = self._store.memory.estimates["epoch"][list(strangers.values())].tolist()
        for (name, slot), epoch in zip(strangers.items(), epochs, strict=True):
            if epoch:
                self._slots[name] = slot
            elif OFFLINE in self._store.by_slot("holds")["status"][slot]:
                self._awaited[name] = slot
            else:
                self._store.free_slot(slot)
        while len(self._awaited) > self.context.limits.entities:
            self._store.free_slot(self._awaited.pop(next(iter(self._awaited))))

    def _why_not(self, values: Floats) -> str:
        inputs = self._inputs
        shown = ((name, inputs.shown(index, values[inputs.columns[index]])) for index, name in enumerate(inputs.names))
        causes = " with ".join(f"{name} = {value}" for name, value in shown if value is not None)
        return f"{causes} is impossible in every state that is still possible"

    def _drain(self) -> None:
        memory, tally, out = self._store.memory, self._store.tally, self._out
        _, sent, settled, _, *events = tally.item()[:7]
        if settled:
            segments = memory.segments[:settled]
            columns = segments["slot"].tolist(), self._payloads.segments(segments), segments["clock"].tolist()
            out.publications += [
                Publication(
                    self._topics[slot] + "/segments", payload, time, self.context.name, self._names[slot], "segment"
                )
                for slot, payload, time in zip(*columns, strict=True)
            ]
            tally["settled"] = 0
        if sent:
            estimates = memory.sent[:sent]
            payloads = self._payloads.estimates(estimates, memory.sent_figures[:sent], memory.sent_statuses)
            out.publications += self._publications(estimates["slot"].tolist(), payloads, estimates["sent_at"].tolist())
            tally["sent"] = 0
        for event, count in zip(_EVENTS, events, strict=True):
            if count:
                out.count(self.context.name, event, count)
                tally[event] = 0

    def _publications(self, slots: list[int], payloads: list[bytes], times: Iterable[float]) -> Iterable[Publication]:
        topics, names = map(self._topics.__getitem__, slots), map(self._names.__getitem__, slots)
        return map(Publication, topics, payloads, times, repeat(self.context.name), names)

    def _run(self, task: int, slots: Ints, now: float, out: Output) -> None:
        if len(slots):
            self._out = out
            self._store.run(task, slots, now)
            del self._out

    def _all_slots(self) -> Ints:
        return np.fromiter(self._slots.values(), np.int64, len(self._slots))

    def advance(self, now: float, out: Output) -> None:
        due = self._store.memory.due[: self._store.slots]
        self._run(TICK, (due <= now).nonzero()[0], now, out)
        self._store.tally["soonest"] = due.min(initial=math.inf)

    def next_due(self) -> float:
        return float(self._store.tally["soonest"])

    def dues(self, entities: Sequence[str]) -> list[float]:
        due = self._store.memory.due
        return [float(due[self._slots[name]]) if name in self._slots else math.inf for name in entities]

    def resume(self, since: float, now: float, out: Output) -> None:
        if not (self._rules["step"] and now > since):
            return
        store, rules, slots = self._store, self._rules, self._all_slots()
        store.memory.entities["changed"][slots] = True  # The downtime is saved with each of them.
        if store.tracks == 1:
            self.advance(since, out)
            rules["downtime_start"], rules["downtime_end"] = since, now
            self._run(TICK, slots, now, out)
            return
        # Readings with their own times will step the model through the downtime. If the backlog of an earlier one
        # has not been worked off, the two are one.
        behind = store.memory.entities["clock"][slots] < rules["downtime_end"]
        if not (behind & store.by_slot("tracks")["started"][slots, 0]).any():
            rules["downtime_start"] = since
        rules["downtime_end"] = now
        self._run(TICK, slots, 0.0, out)  # runs nothing, but gives the sleepers a timer

    def finish(self, now: float, out: Output) -> None:
        self._run(FINISH, self._all_slots(), now, out)

    def command(self, entity: str, verb: str, body: Any, now: float, out: Output) -> None:
        self._run(RESET, self._slots_of([entity]), now, out)
        self._inputs.forget(entity)

    def remove(self, entity: str, now: float, out: Output) -> None:
        slots, ending = self._slots_of([entity]), Output(counts=out.counts)
        self._run(TICK, slots, now, out)
        self._run(RESET, slots, now, ending)
        out.publications += [each for each in ending.publications if each.kind == "segment"]
        out.publications += self._publications(slots.tolist(), [b""], [now])
        self._store.free_slot(self._slots.pop(entity))
        self._inputs.forget(entity)

    def current(self, entities: Iterable[str], now: float) -> list[Publication]:
        memory, slots = self._store.memory, self._slots_of(list(entities))
        payloads = self._payloads.estimates(memory.estimates[slots], memory.figures[slots], memory.statuses[slots])
        return list(self._publications(slots.tolist(), payloads, repeat(now)))

    def detail(self, entity: str) -> dict[str, Any]:
        return describe(self._store, self._slots[entity], self._states, self._inputs)

    def overview(self) -> Overview:
        memory, slots, size = self._store.memory, self._all_slots(), len(self._states)
        doubt = 1 - memory.figures[slots, :size].max(axis=1)
        statuses: Records = memory.statuses[slots]
        silent = ((statuses == OFFLINE) | ((statuses == QUIET) & ~self._inputs.has_silence)).any(axis=1)
        uncertainty = np.minimum(doubt * size / max(size - 1, 1), 1)
        time, state, since = (memory.estimates[column][slots] for column in ("time", "state", "since"))
        return Overview(list(self._slots), time, uncertainty, silent, self._states, state, since)

    def take_changed(self) -> Collection[str]:
        changed = self._store.memory.entities["changed"][: self._store.slots]
        slots = changed.nonzero()[0]
        changed[slots] = False
        return [name for name in map(self._names.__getitem__, slots.tolist()) if name in self._slots]

    def save(self, entities: Sequence[str]) -> list[bytes]:
        return self._archive.save(entities, self._slots_of(entities))

    def restore(self, saved: Mapping[str, bytes]) -> dict[str, str]:
        groups, misfits = self._archive.open(saved)
        for group in groups:
            for name in self._slots.keys() & set(group.entities):
                self.remove(name, 0.0, Output())
            self._slots |= self._admit(group.entities)
            self._archive.restore(group, self._slots_of(group.entities))
        self._store.tally["soonest"] = self._store.memory.due.min()
        return misfits
