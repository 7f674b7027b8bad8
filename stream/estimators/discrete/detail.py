"""What a person may want to see of one entity, beyond its estimate."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from stream.config.discrete import DiscreteConfig, HmmConfig
from stream.estimators.discrete.inputs import Inputs
from stream.estimators.discrete.online.paths import Run, open_runs
from stream.estimators.discrete.online.records import HELD, IN_CYCLE, QUIET, REJECTING
from stream.estimators.discrete.online.table import EntityTable
from stream.estimators.stretches import Unsettled
from stream.readings.times import LAST_TIME, iso_time

_STATUSES = ("unheard", "held", "missing", "quiet", "offline")


def describe(store: EntityTable, slot: int, config: DiscreteConfig, inputs: Inputs) -> dict[str, Any]:
    holds, values = store.by_slot("holds")[slot, 0], store.by_slot("values")[slot, 0]
    states, entity = config.names, store.memory.entities[slot]
    detail: dict[str, Any] = {"inputs": {}, "carried": _carried(store, slot, config)}
    for index, (name, hold) in enumerate(zip(inputs.names, holds, strict=True)):
        valued = hold["status"] in (HELD, QUIET) and hold["stamp"] > -math.inf
        detail["inputs"][name] = {
            "status": _STATUSES[hold["status"]],
            "value": inputs.shown(index, values[inputs.columns[index]]) if valued else None,
            "time": _time(hold["stamp"]),
            "until": _time(hold["until"]),
            "pace": round(float(hold["pace"]), 3) if hold["overdue"] < math.inf else None,
            "rejecting": bool(store.memory.statuses[slot, index] & REJECTING),
        }
    if store.memory.rules["moving"][0]:
        settled, undecided = open_runs(store, slot)
        detail["steps"] = int(store.memory.tracks["steps"][store.closed_track(slot)])
        detail["open"] = _shown(settled, states) if settled else None
        detail["undecided"] = [_shown(run, states) for run in undecided]
    if entity["delay"]:
        detail["delay"] = round(float(entity["delay"]), 3)
    if config.rest_states():
        detail["cycle"] = {"start": _time(entity["cycle_boundary"])} if entity["phase"] == IN_CYCLE else None
    detail["alerts"] = {
        name: {"active": bool(alert["active"]), "since": _time(alert["since"])}
        for name, alert in zip(config.alerts, store.memory.alerts[slot], strict=True)
    }
    return detail


def is_behind(store: EntityTable, slot: int) -> bool:
    """Whether the decoder has yet to take more of the past than the steps that are always open."""
    memory = store.memory
    if not (waiting := memory.entities["waiting"][slot]):
        return False
    rules, head = memory.rules[0], memory.tracks[slot * store.tracks]
    if not memory.tracks["steps"][store.closed_track(slot)]:
        return bool(head["steps"])
    return bool(head["cursor"] - memory.entries["time"][waiting] > rules["lateness"] + 2 * rules["step"])


def unsettled(store: EntityTable, slot: int, config: DiscreteConfig, now: float, ahead: Sequence[Run]) -> Unsettled:
    """`ahead` is the best path through all its readings if the decoder is behind, and otherwise empty."""
    memory = store.memory
    entity, estimate, closed = memory.entities[slot], memory.estimates[slot], memory.tracks[store.closed_track(slot)]
    runs: list[tuple[str, float, float]] = []
    firsts: list[int] = []
    if memory.rules["moving"][0] and (ahead or closed["ended"] > -math.inf):
        settled, undecided = (None, ahead) if ahead else open_runs(store, slot)
        marks = [(run.state, run.first, run.start, run.end) for run in [settled, *undecided] if run]
        # The time since the last closed step goes to the state that is now decoded.
        steps, ended = (ahead[-1].last, ahead[-1].end) if ahead else (closed["steps"], closed["ended"])
        marks.append((estimate["decoded"], int(steps) + 1, float(ended), now))
        for state, first, start, end in marks:
            name, start, end = config.names[state], max(start, float(entity["published_end"])), min(end, now)
            if runs and runs[-1][0] == name:
                runs[-1] = name, runs[-1][1], max(end, runs[-1][2])
            elif start <= end:
                runs.append((name, start, end))
                firsts.append(first)
    stale_from = float(store.by_slot("tracks")["stale_from"][slot, 0])
    named = zip(config.alerts, memory.alerts[slot], strict=True)
    alerts = [(name, float(alert["changed_at"])) for name, alert in named if alert["active"]]
    stale_since = max(stale_from, float(entity["reported_stale"])) if estimate["stale"] else None
    return Unsettled(runs, stale_since, alerts, firsts)


def _carried(store: EntityTable, slot: int, config: DiscreteConfig) -> dict[str, Any]:
    """The belief before the evidence that the estimate shows, and its push in the same units as that evidence."""
    memory, belief = store.memory, config.prior()
    if isinstance(config, HmmConfig) and memory.tracks["steps"][slot * store.tracks] > (0 if config.step else 1):
        held = memory.beliefs[slot * store.tracks] if config.step else memory.carried[slot]
        belief = np.bincount(memory.owner, held.clip(0)).astype(np.float64) if held.any() else belief
        belief = belief @ config.matrix() if config.has_moves else belief
    state, shown = int(memory.estimates["state"][slot]), memory.figures[slot, : len(belief)].copy()
    shown[state] = -1
    rival = int(shown.argmax())
    push = math.log(max(belief[state], 1e-300)) - math.log(max(belief[rival], 1e-300))
    probabilities = dict(zip(config.names, belief.tolist(), strict=True))
    return {"probabilities": probabilities, "against": config.names[rival], "evidence": round(push, 4)}


def _shown(run: Run, states: Sequence[str]) -> dict[str, Any]:
    return run._asdict() | {"state": states[run.state], "start": _time(run.start), "end": _time(run.end)}


def _time(seconds: float) -> str | None:
    return iso_time(seconds) if abs(seconds) < LAST_TIME else None
