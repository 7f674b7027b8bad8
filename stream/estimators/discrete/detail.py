"""What a person may want to see of one entity, beyond its estimate."""

import math
from collections.abc import Sequence
from typing import Any

from stream.estimators.discrete.inputs import Inputs
from stream.estimators.discrete.online.memory import HELD, QUIET
from stream.estimators.discrete.online.paths import Run, open_runs
from stream.estimators.discrete.online.table import EntityTable
from stream.readings.times import LAST_TIME, iso_time

_STATUSES = ("unheard", "held", "missing", "quiet", "offline")


def describe(store: EntityTable, slot: int, states: Sequence[str], inputs: Inputs) -> dict[str, Any]:
    holds, values = store.by_slot("holds")[slot, 0], store.by_slot("values")[slot, 0]
    detail: dict[str, Any] = {"inputs": {}}
    for index, (name, hold) in enumerate(zip(inputs.names, holds, strict=True)):
        valued = hold["status"] in (HELD, QUIET) and hold["stamp"] > -math.inf
        detail["inputs"][name] = {
            "status": _STATUSES[hold["status"]],
            "value": inputs.shown(index, values[inputs.columns[index]]) if valued else None,
            "time": _time(hold["stamp"]),
            "until": _time(hold["until"]),
        }
    if store.memory.rules["moving"][0]:
        settled, undecided = open_runs(store, slot)
        detail["steps"] = int(store.by_slot("tracks")["steps"][slot, -1])
        detail["open"] = _shown(settled, states) if settled else None
        detail["undecided"] = [_shown(run, states) for run in undecided]
    return detail


def _shown(run: Run, states: Sequence[str]) -> dict[str, Any]:
    return run._asdict() | {"state": states[run.state], "start": _time(run.start), "end": _time(run.end)}


def _time(seconds: float) -> str | None:
    return iso_time(seconds) if abs(seconds) < LAST_TIME else None
