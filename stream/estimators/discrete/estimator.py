"""Names, readings and commands around the online kernels."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import compress
from typing import Any

import numpy as np

from stream.config.discrete import DiscreteConfig
from stream.estimators.base import Estimator, EstimatorContext, EventTotals, Overview
from stream.estimators.columns import ReadingColumns
from stream.estimators.discrete.detail import describe, is_behind, unsettled
from stream.estimators.discrete.inputs import Evidence, Inputs
from stream.estimators.discrete.model import build_model
from stream.estimators.discrete.online.driver import FINISH, REJECTED, RESET, TICK
from stream.estimators.discrete.online.memory import Rows
from stream.estimators.discrete.online.paths import Run
from stream.estimators.discrete.online.records import REFUSED
from stream.estimators.discrete.online.table import NONE_RETAINED, EntityTable
from stream.estimators.discrete.overview import TableOverview
from stream.estimators.discrete.publishing import ResultWriter
from stream.estimators.discrete.saving import Archive
from stream.estimators.output import Output, Publication
from stream.estimators.stretches import Unsettled
from stream.inference.arrays import Bools, Floats, Ints
from stream.readings.messages import Readings
from stream.readings.sources import Selector


def _lacking(readings: Readings, evidence: Evidence) -> Iterable[str]:
    """The entities that have a reading with nothing for some input on its topic."""
    found = np.zeros(len(readings), np.int64)
    found[evidence.rows], found[evidence.rejected] = np.count_nonzero(evidence.status, axis=1), evidence.status.shape[1]
    wanted = np.array([len(match.sources) for match in readings.matches])
    return dict.fromkeys(compress(readings.entities, (found < wanted).tolist()))


class DiscreteEstimator(Estimator):
    """A posterior or an HMM, for all of its entities."""

    discards = True

    def __init__(self, config: DiscreteConfig, context: EstimatorContext) -> None:
        self.context, self._config = context, config
        sources = config.sources()
        self._inputs = Inputs.of(config, context.name, context.timezone)
        self._selectors = [Selector(*named) for named in sources.items()]
        model = build_model(config, self._inputs)
        self._rules = model.rules[0]
        self._store = EntityTable(model, self._drain)
        self._writer = ResultWriter(self._store, config, context)
        self._archive = Archive(self._store, config, self._inputs)
        self._slots: dict[str, int] = {}
        self._strangers: dict[str, int] = {}
        """The slots of those whose first readings are being weighed."""
        needs_it = any(each.availability or each.hold for each in sources.values())
        self._minds_retained = bool(needs_it or self._store.tracks > 1 or model.inputs["shared"].any())
        self._out: Output
        """Only while the kernel runs, so that an idle estimator keeps no old batch alive."""

    @property
    def entities(self) -> Collection[str]:
        return self._slots.keys()

    def update(self, readings: Readings, out: Output) -> Bools:
        if not self._inputs.stateful:
            return self._weigh(readings, self._inputs.read(readings, out), out)
        return np.concatenate([self._weigh(*each, out) for each in self._inputs.read_in_turn(readings, out)])

    def _weigh(self, readings: Readings, evidence: Evidence, out: Output) -> Bools:
        if evidence.whole:
            return self._drive(readings, evidence, out)
        if len(evidence.rows) < len(readings) or not evidence.status.all():
            out.lacking += _lacking(readings, evidence)
        if evidence.rejected:
            evidence = self._with_rejected(readings, evidence)
        accepted = np.zeros(len(readings), np.bool_)
        accepted[evidence.rows] = self._drive(readings.take(evidence.rows.tolist()), evidence, out)
        return accepted

    def _drive(self, readings: Readings, evidence: Evidence, out: Output) -> Bools:
        """Runs the kernel on readings that each have a row of evidence. Returns which it accepted."""
        try:
            slots = self._slots_of(readings.entities)
        except KeyError:
            self._strangers = strangers = self._admit(readings.entities)
            slots = np.array(
                [strangers[name] if name in strangers else self._slots[name] for name in readings.entities]
            )
        retained = NONE_RETAINED
        if self._minds_retained:
            retained = np.array([message.retained for message in readings.messages], np.bool_)
        self._out = out
        said = evidence.status, evidence.values, evidence.log_likelihoods
        self._store.read(Rows(slots, readings.clock, readings.time, retained, *said))
        kept: Bools = slots != REJECTED
        entities, columns = readings.entities, (readings.time, evidence.status, evidence.values)
        if self._store.tally["rejected"]:
            self._store.tally["rejected"] = 0
            for row in np.flatnonzero(~kept & (evidence.status != REFUSED).all(axis=1)).tolist():
                out.reject(readings.messages[row], "impossible", self._why_not(evidence.values[row]), self.context.name)
                self._inputs.take_back(readings.entities[row])
            entities, columns = list(compress(entities, kept)), (columns[0][kept], columns[1][kept], columns[2][kept])
        if entities:
            inputs, estimators = self._inputs, [self.context.name] * len(entities)
            out.accepted.append(ReadingColumns(estimators, inputs.channels, entities, *columns, inputs.words))
        self._drain()
        del self._out
        if self._strangers:
            self._enrol()
        return kept

    def _with_rejected(self, readings: Readings, evidence: Evidence) -> Evidence:
        """Puts the rejected readings back in their places, so that the kernel can count them against their inputs."""
        rows = np.concatenate((evidence.rows, evidence.rejected))
        order, more = rows.argsort(), [(0, len(evidence.rejected)), (0, 0), (0, 0)]
        status, values = np.pad(evidence.status, more[:2]), np.pad(evidence.values, more[:2])
        for own, row in zip(status[len(evidence.rows) :], evidence.rejected, strict=True):
            sources, record = readings.matches[row].sources, readings.records[row]
            own[[source for source in sources if self._selectors[source].content(record)] or list(sources)] = REFUSED
        return Evidence(rows[order], status[order], values[order], np.pad(evidence.log_likelihoods, more)[order])

    def _slots_of(self, entities: Sequence[str]) -> Ints:
        return np.fromiter(map(self._slots.__getitem__, entities), np.int64, len(entities))

    def _admit(self, entities: Iterable[str]) -> dict[str, int]:
        """Slots for those that are not entities yet."""
        strangers = [name for name in dict.fromkeys(entities) if name not in self._slots]
        slots = self._store.take_slots(len(strangers))
        self._writer.name_slots(slots, strangers)
        return dict(zip(strangers, slots, strict=True))

    def _enrol(self) -> None:
        """Strangers with no accepted reading give their slots back."""
        strangers, self._strangers = self._strangers, {}
        epochs = self._store.memory.estimates["epoch"][list(strangers.values())].tolist()
        for (name, slot), epoch in zip(strangers.items(), epochs, strict=True):
            if epoch:
                self._slots[name] = slot
            else:
                self._store.free_slot(slot)

    def _why_not(self, values: Floats) -> str:
        inputs = self._inputs
        shown = ((name, inputs.shown(index, values[inputs.columns[index]])) for index, name in enumerate(inputs.names))
        causes = " with ".join(f"{name} = {value}" for name, value in shown if value is not None)
        return f"{causes} is impossible in every state that is still possible"

    def _drain(self) -> None:
        self._writer.drain(self._out)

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
        if not ((self._rules["step"] or self._store.tracks > 1) and now > since):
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
        slots = self._slots_of([entity])
        self._run(TICK, slots, now, out)
        self._writer.with_estimates = False
        self._run(RESET, slots, now, out)
        self._writer.with_estimates = True
        out.publications.append(self.context.publication("estimate", entity, b"", now))
        self._store.free_slot(self._slots.pop(entity))
        self._inputs.forget(entity)

    def discard(self, entities: Collection[str]) -> None:
        self._writer.with_estimates = True
        self._enrol()
        known = [name for name in entities if name in self._slots]
        self._run(RESET, self._slots_of(known), 0.0, Output())  # It also empties the kernel's buffers.
        for name in known:
            self._store.free_slot(self._slots.pop(name))
        for name in entities:
            self._inputs.forget(name)

    def shift(self, seconds: float) -> None:
        self._inputs.shift(self._store.shift(seconds))

    def current(self, entities: Iterable[str], now: float) -> list[Publication]:
        return self._writer.current(self._slots_of(list(entities)), now)

    def detail(self, entity: str) -> dict[str, Any]:
        return describe(self._store, self._slots[entity], self._config, self._inputs)

    def unsettled(self, entities: Sequence[str], now: float) -> list[Unsettled]:
        store, slots = self._store, self._slots
        paths = self._decode_ahead([name for name in dict.fromkeys(entities) if is_behind(store, slots[name])])
        return [unsettled(store, slots[name], self._config, now, paths.get(name, ())) for name in entities]

    def _decode_ahead(self, entities: Sequence[str]) -> dict[str, list[Run]]:
        """The segments that these would give if they ended here. It works on copies, so asking changes nothing."""
        paths: dict[str, list[Run]] = {}
        if entities:
            copy, out, states = type(self)(self._config, self.context), Output(), self._config.names
            copy.restore(dict(zip(entities, self.save(entities), strict=True)))
            copy.finish(0.0, out)  # each at its own clock
            for each in out.segments:
                run = Run(states.index(each.state), each.first, each.last, each.start, each.end)
                paths.setdefault(each.entity, []).append(run)
        return paths

    def event_totals(self, entities: Sequence[str]) -> list[EventTotals]:
        memory, slots = self._store.memory, self._slots_of(entities)
        alerts = (list(compress(self._config.alerts, active)) for active in memory.alerts["active"][slots].tolist())
        return list(map(EventTotals, memory.entities["cycles"][slots].tolist(), alerts))

    def overview(self) -> Overview:
        table = self._store.memory, self._config, self._inputs
        if len(self._slots) < self._store.slots:  # Some are free.
            return TableOverview(list(self._slots), self._all_slots(), *table)
        return TableOverview(self._writer.names, slice(len(self._slots)), *table)

    def take_changed(self) -> Collection[str]:
        changed = self._store.memory.entities["changed"][: self._store.slots]
        slots = changed.nonzero()[0]
        changed[slots] = False
        return [name for name in map(self._writer.names.__getitem__, slots.tolist()) if name in self._slots]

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
