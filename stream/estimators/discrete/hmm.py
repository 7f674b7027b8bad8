"""An HMM, and its `label` command: "it was in this state from then to then"."""

import math
import reprlib
from collections.abc import Collection
from typing import Any

import numpy as np

from stream.errors import UnreadableError, refusal, suggestion
from stream.estimators.discrete.estimator import DiscreteEstimator
from stream.estimators.discrete.online.driver import TICK
from stream.estimators.discrete.online.records import CLOSED, FINISHED, IN_CYCLE, NEVER, STARTED
from stream.estimators.output import Output
from stream.estimators.stretches import Correction
from stream.readings.times import iso_time, parse_time

_KEYS = ("state", "from", "to")
_RULED_OUT = 30.0
"""What a label takes off the log probability of every other state. Readings must be able to bring one back."""
_SLACK = 5.0
"""A label that ends within so many seconds of the clock reaches to now: it took a moment to send."""


class HmmEstimator(DiscreteEstimator):
    """What state is it in now, and what happened when?"""

    commands: Collection[str] = ("reset", "label")

    def command(self, entity: str, verb: str, body: Any, now: float, out: Output) -> None:
        if verb != "label":
            super().command(entity, verb, body, now, out)
            return
        label, slots = self._read_label(entity, body, now), self._slots_of([entity])
        self._run(TICK, slots, now, out)
        self._apply(label, int(slots[0]), label.end >= now - _SLACK)
        self._run(TICK, slots, now, out)
        out.labels.append(label)

    def _read_label(self, entity: str, body: Any, now: float) -> Correction:
        example = '{"state": "%s", "from": "2030-01-31T10:00", "to": "2030-01-31T11:00"}' % self._config.names[0]  # noqa: UP031
        if not isinstance(body, dict) or "state" not in body:
            raise refusal(f"a label is an object such as {example}")
        if unknown := [key for key in body if key not in _KEYS]:
            raise refusal(f"a label has no {unknown[0][:100]!r}; {suggestion(unknown[0][:100], _KEYS)}")
        state = body["state"] if isinstance(body["state"], str) else reprlib.repr(body["state"])
        if state not in self._config.names:
            raise refusal(f"unknown state {state[:100]!r}; {suggestion(state[:100], self._config.names)}")
        try:
            start, end = (
                None if body.get(key) is None else float(parse_time(body[key], self.context.timezone, now))
                for key in _KEYS[1:]
            )
        except UnreadableError as error:
            raise refusal(str(error)) from None
        end = now if end is None else min(end, now)
        if start is None:
            if end < now - _SLACK:
                raise refusal("a label that has `to` needs `from`")
            # "That is wrong": it speaks of the state that is shown, for as long as it has been.
            start = min(float(self._store.memory.estimates["since"][self._slots[entity]]), end - 1e-3)
        if not 0 <= start < end:
            raise refusal(f"a label must begin before it ends, and before now, which is {iso_time(now)}")
        return Correction(self.context.name, entity, state, start, end, now)

    def _apply(self, label: Correction, slot: int, reaches_now: bool) -> None:
        """Weighs a label that reaches to now as one all but certain reading."""
        if not reaches_now:
            return
        store, memory = self._store, self._store.memory
        others = memory.owner != self._config.names.index(label.state)
        for track in range(slot * store.tracks, (slot + 1) * store.tracks):
            held, scores, kept = memory.beliefs[track], memory.scores[track], memory.kept[track]
            with np.errstate(divide="ignore"):
                logs = np.where(held < 0, held, np.log(np.abs(held)))
            if scores[~others].max() == -math.inf or logs[~others].max() == -math.inf:
                # The model rules it out, so the decoder will have to start again.
                logs[~others] = scores[~others] = 0.0
                state = memory.tracks[track]
                state["diverged"], state["inexact_until"], state["lag"] = True, NEVER, math.inf
            for row in logs, scores, kept:
                if (best := row[~others].max()) > -math.inf:
                    row -= np.where(others, max(best, row[others].max(initial=best)) + _RULED_OUT, best)
            held[:] = np.where(logs > -400, np.exp(logs) / np.exp(logs).sum(), np.nan_to_num(logs, neginf=0.0))
        self._turn_cycle(label, slot)
        memory.entities["reconfigured"][slot] = memory.entities["unshown"][slot] = True

    def _turn_cycle(self, label: Correction, slot: int) -> None:
        """Starts or finishes a cycle from where the label begins, since the state shown follows those events."""
        memory, tally = self._store.memory, self._store.tally
        entity, phase = memory.entities[slot], memory.phases[self._config.names.index(label.state)]
        if not self._rules["cycling"] or phase == entity["phase"]:
            return
        now = max(label.time - entity["delay"], entity["cycle_decided"])
        boundary = min(max(label.start, entity["cycle_boundary"]), now)
        closed = memory.tracks[slot * self._store.tracks + (CLOSED if self._store.tracks > 1 else 0)]
        # Outages that are over are kept only as a total, so they count as before the boundary.
        unobserved = closed["unobserved"] + max(0.0, boundary - closed["stale_from"])
        if IN_CYCLE in (phase, entity["phase"]):
            event = memory.events[tally["events"]]
            event["slot"], event["epoch"], event["clock"] = slot, memory.estimates["epoch"][slot], label.time
            event["kind"], event["start"] = (
                (STARTED, boundary) if phase == IN_CYCLE else (FINISHED, entity["cycle_boundary"])
            )
            event["time"], event["end"], event["alert"] = now, boundary, 0
            event["unobserved"] = unobserved - entity["cycle_unobserved"]
            tally["events"] += 1
            entity["cycles"] += phase != IN_CYCLE
        entity["phase"], entity["cycle_boundary"], entity["cycle_decided"] = phase, boundary, now
        entity["cycle_unobserved"] = unobserved
