"""Owns the arrays of one model's entities, grows them, and runs the driver on them."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from stream.estimators.discrete.online.driver import READ, drive, install_memory, install_rows, load_kernels
from stream.estimators.discrete.online.gaps import MOST_FOR_POWERS
from stream.estimators.discrete.online.memory import LAYOUT, MEMORY_BYTES, ROWS_BYTES, Memory, Rows
from stream.estimators.discrete.online.records import CLOSED, TALLY, TIME_FIELDS, Records, blank
from stream.estimators.discrete.online.timers import EVENTS_BY_ALERT, RUNS_BY_STATE
from stream.inference.arrays import Bools, Floats, Ints
from stream.inference.chains.transitions import Transitions
from stream.inference.jit.pinning import Bytes

NONE_RETAINED: Bools = np.zeros(0, np.bool_)

_TALLIED = TALLY.names or ()
_OUTPUT_ROWS = 4096
_OUTPUT_FIGURES = 65_536


class OnlineModel(NamedTuple):
    """The fields of `Memory` that all entities share."""

    rules: Records
    inputs: Records
    prior: Floats
    owner: Ints
    thresholds: Floats
    silence: Floats
    entropy: Floats
    moves: Transitions
    phases: Ints
    alert_rules: Records
    alert_states: Bools
    age_groups: Ints
    horizons: Floats
    survival: Floats
    learner: Bytes
    clock_table: Floats
    zone: Ints


def lengthened(array: Records, length: int) -> Records:
    """A copy with blank rows added. It is made as bytes, since numpy copies records twenty times as slowly."""
    longer = np.zeros((length, *array.shape[1:]), array.dtype)
    content, default = longer.reshape(-1).view(np.uint8), blank(1, array.dtype).view(np.uint8)
    content[: array.nbytes] = array.reshape(-1).view(np.uint8)
    if default.any():
        content[array.nbytes :].reshape(-1, len(default))[:] = default
    return longer


class EntityTable:
    """The arrays of one model's entities.

    `drain` takes what the driver has put in the output buffers, and sets their counts in `tally` to zero.
    """

    def __init__(self, model: OnlineModel, drain: Callable[[], None]) -> None:
        self._drain = drain
        (inputs, states), substates = model.silence.shape, len(model.owner)
        rules = model.rules[0]
        self.tracks = int(rules["tracks"])
        self.sizes = {
            "one": 1,
            "two": 2,
            "inputs": inputs,
            "states": states,
            "substates": substates,
            "figures": states + inputs,
            "columns": int(model.inputs["end_column"][-1]),
            "power_rows": substates + 1,
            "power_columns": substates if substates <= MOST_FOR_POWERS else 0,
            "carried": states if rules["moving"] and not rules["step"] else 0,
            "alerts": len(model.alert_rules),
            "scored_inputs": inputs if rules["scoring"] else 0,
            "groups": model.survival.shape[1],
            "slots": 1,
            "tracks": self.tracks,
            "runs": 2 * RUNS_BY_STATE * states,
            "entries": 4,
            "sent": 32,
            "segments": 2 * RUNS_BY_STATE * states,
            "events": 2 * RUNS_BY_STATE * states,
            "trace": 1024 * (inputs + 1) if rules["tracing"] else 0,
        }
        self.memory = Memory._make(
            getattr(model, name) if name in OnlineModel._fields else self._blank(name) for name in Memory._fields
        )
        self.memory.due[:] = math.inf
        self.tally = self.memory.tally[0]
        self._counts = self.memory.tally.view(np.int64)[_TALLIED.index("sent") : _TALLIED.index("rejected")]
        self.slots = 0
        """How many have ever been in use."""
        self._free: list[int] = []
        self._memory_room, self._rows_room = np.zeros(MEMORY_BYTES, np.uint8), np.zeros(ROWS_BYTES, np.uint8)
        self._installed = False

    def _blank(self, name: str) -> Records:
        kind, dimensions = LAYOUT[name]
        return blank([self.sizes[dimension] for dimension in dimensions], kind)

    def reserve(self, dimension: str, size: int) -> None:
        """Makes the arrays that run along this dimension at least so long."""
        if size > (old := self.sizes[dimension]):
            # Tracks are viewed by slot, so there must be none to spare.
            self.sizes[dimension] = size if dimension == "tracks" else max(size, old + old // 2)
            along = [name for name, (_, shape) in LAYOUT.items() if shape[0] == dimension]
            grown = {name: lengthened(getattr(self.memory, name), self.sizes[dimension]) for name in along}
            self.memory, self._installed = self.memory._replace(**grown), False  # type: ignore[arg-type]
            if dimension == "slots":
                self.memory.due[old:] = math.inf
                self.reserve("tracks", self.sizes["slots"] * self.tracks)

    def by_slot(self, name: str) -> Records:
        """A view of an array whose first index is the slot, and for tracks, whose second is the slot's track."""
        array: Records = getattr(self.memory, name)
        return array.reshape(-1, self.tracks, *array.shape[1:]) if LAYOUT[name][1][0] == "tracks" else array

    def closed_track(self, slot: int) -> int:
        return slot * self.tracks + (CLOSED if self.tracks > 1 else 0)

    def take_slots(self, count: int) -> list[int]:
        reused = [self._free.pop() for _ in range(min(count, len(self._free)))]
        first, self.slots = self.slots, self.slots + count - len(reused)
        self.reserve("slots", self.slots)
        return [*reused, *range(first, self.slots)]

    def free_slot(self, slot: int) -> None:
        """It must hold no runs or entries, as after RESET."""
        for name, (kind, shape) in LAYOUT.items():
            if shape[0] in ("slots", "tracks"):
                self.by_slot(name)[slot] = blank((), kind)
        self.memory.due[slot] = math.inf
        self._free.append(slot)

    def run(self, task: int, slots: Ints, clock: float) -> None:
        self.load(Rows(slots, np.full(len(slots), float(clock))))
        self.work(task)
        self._drain()

    def read(self, rows: Rows) -> None:
        """Leaves the last of its output for the caller to drain."""
        self.load(rows)
        self.work(READ)
        del self._rows  # or each estimator would keep its last batch alive

    def load(self, rows: Rows) -> None:
        """The driver looks at these very arrays, so a caller may refill them and `work` again."""
        self._rows = rows
        install_rows(self._rows_room, *rows)

    def work(self, task: int) -> None:
        row, slots = 0, self._rows.slots
        while True:
            if not self._installed:
                load_kernels(self.memory.rules[0], self.sizes["alerts"])
                install_memory(self._memory_room, self.memory)
                self._installed = True
            row = drive(self._memory_room, self._rows_room, task, row)
            if row == len(slots):
                return
            self._make_room(slots[row])

    def take_counts(self) -> list[int]:
        """The counts in `tally`, from `sent` to `forced`, which it sets to zero."""
        counts: list[int] = self._counts.tolist()
        self._counts.fill(0)
        return counts

    def shift(self, seconds: float) -> float:
        """Moves every moment that is remembered, by whole steps if there are steps. Returns how far."""
        memory, step = self.memory, float(self.memory.rules["step"][0])
        if step:
            steps = math.floor(seconds / step)
            memory.tracks["index"] += steps
            seconds = steps * step
        for name, (kind, _) in LAYOUT.items():
            for field in TIME_FIELDS.get(kind, ()):
                getattr(memory, name)[field] += seconds
        memory.due[:] += seconds
        self.tally["soonest"] += seconds
        memory.entities["changed"] = True
        return seconds

    def _make_room(self, slot: int) -> None:
        tally = self.tally
        runs = RUNS_BY_STATE * self.sizes["states"] + int(self.by_slot("tracks")["runs"][slot].sum())
        sent, settled, events = int(tally["sent"]), int(tally["settled"]), int(tally["events"])
        self._drain()
        self.reserve("sent", min(4 * sent, _OUTPUT_ROWS, _OUTPUT_FIGURES // self.sizes["figures"]))
        self.reserve("segments", min(4 * settled, _OUTPUT_ROWS) + runs)
        self.reserve("events", min(4 * events, _OUTPUT_ROWS) + runs + EVENTS_BY_ALERT * self.sizes["alerts"])
        self.reserve("runs", int(tally["live_runs"]) + runs + 1)
        self.reserve("entries", int(tally["live_entries"]) + 2)
