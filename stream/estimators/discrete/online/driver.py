"""The one kernel that Python calls: it does a task for each row of a batch."""

import math

import numpy as np
from numpy.typing import NDArray

from stream.estimators.discrete.online.abnormality import score_reading
from stream.estimators.discrete.online.alerts import update_alerts
from stream.estimators.discrete.online.cycles import follow_cycle
from stream.estimators.discrete.online.delays import follow_delay
from stream.estimators.discrete.online.estimates import OTHER, READING, show, temper
from stream.estimators.discrete.online.evidence import is_counted, take, trace
from stream.estimators.discrete.online.lateness import (
    advance_closed_track,
    find_closing_due,
    join_tracks,
    place_by_own_time,
)
from stream.estimators.discrete.online.learning import learn
from stream.estimators.discrete.online.lifecycle import clear, finish, take_up_new_config
from stream.estimators.discrete.online.memory import (
    Memory,
    Rows,
    copy,
    pin_memory,
    pin_rows,
    pinned_memory,
    pinned_rows,
)
from stream.estimators.discrete.online.records import ABSENT, REFUSED, VALUE, WENT_OFFLINE
from stream.estimators.discrete.online.recursion import is_possible
from stream.estimators.discrete.online.remaining import forecast_remaining
from stream.estimators.discrete.online.staleness import count_rejection
from stream.estimators.discrete.online.stepping import place
from stream.estimators.discrete.online.timers import has_room, head_time, next_due, run_timers
from stream.inference.arrays import Bools, Floats, Ints
from stream.inference.jit.compiled import inlined, no_alloc
from stream.inference.jit.linking import load
from stream.inference.jit.pinning import Bytes

READ, TICK, FINISH, RESET = range(4)
REJECTED = -1


def load_kernels(rules: np.void, alerts: int) -> None:
    """Loads the optional functions that a model needs."""
    for needed, *functions in (
        (rules["tracks"] > 1, place_by_own_time, find_closing_due, advance_closed_track, join_tracks, follow_delay),
        (rules["cycling"], follow_cycle),
        (rules["cycling"] and not rules["learning"], forecast_remaining),
        (rules["learning"], learn),
        (alerts, update_alerts),
        (rules["scoring"] and not rules["learning"], score_reading),
        (rules["confidence"] < 1, temper),
        (rules["tracing"], trace),
    ):
        if needed:
            load(*functions)


@no_alloc
def install_memory(room: Bytes, memory: Memory) -> None:
    pin_memory(room, memory)


@no_alloc
def install_rows(
    room: Bytes,
    slots: Ints,
    clocks: Floats,
    times: Floats,
    retained: Bools,
    statuses: NDArray[np.int8],
    values: Floats,
    logs: Floats,
) -> None:
    pin_rows(room, Rows(slots, clocks, times, retained, statuses, values, logs))


@no_alloc
def drive(memory_room: Bytes, rows_room: Bytes, task: int, first: int) -> int:
    """Returns the first row that is not done, for want of room. A rejected reading's slot becomes REJECTED."""
    m: Memory = pinned_memory(memory_room)
    rows: Rows = pinned_rows(rows_room)
    slots, times = rows.slots, rows.times
    for row in range(first, len(slots)):
        slot = slots[row]
        entity = m.entities[slot]
        if not entity.cleared:
            clear(m, slot)
        clock = max(rows.clocks[row], entity.clock)
        unplaced = task == READ and times[row] == clock and _in_timed_backlog(m, slot, clock)
        if unplaced:
            clock = entity.clock
        ending_at = clock - entity.delay if task >= FINISH and m.rules[0].tracks > 1 else -math.inf
        if (task != READ or m.due[slot] <= clock) and not run_timers(m, slot, clock, ending_at, ending_at):
            return row
        if (task != TICK or entity.reconfigured) and not has_room(m, slot):
            return row
        if entity.reconfigured:
            take_up_new_config(m, slot, clock)
        if task == READ:
            if _take_in_hand(m, rows, row, clock, clock if unplaced else times[row]):
                _reject(m, slot, clock)
                slots[row] = REJECTED
            elif not _read(m, slot, clock):
                return row
        elif task != TICK:
            finish(m, slot, clock, task == RESET)
        m.due[slot] = next_due(m, slot)
        m.tally[0].soonest = min(m.tally[0].soonest, m.due[slot])
    return len(slots)


@inlined
def _in_timed_backlog(m: Memory, slot: int, clock: float) -> bool:
    """If so, a message with no time of its own goes after the one before it, or it would make all the rest late."""
    rules = m.rules[0]
    return bool(
        rules.tracks > 1 and m.tracks[3 * slot].started and m.entities[slot].clock < rules.downtime_end <= clock
    )


@inlined
def _take_in_hand(m: Memory, rows: Rows, row: int, clock: float, time: float) -> bool:
    """Copies a row to entry 0. Returns whether it is rejected, by the caller already or as impossible."""
    reading, refused = m.entries[0], False
    reading.time, reading.stamp, reading.arrival = time, time, clock
    reading.row, reading.retained = row, len(rows.retained) > 0 and rows.retained[row]
    copy(rows.values[row], m.entry_values[0])
    for source in range(len(m.inputs)):
        m.entry_statuses[0, source] = rows.statuses[row, source]
        copy(rows.logs[row, source], m.entry_logs[0, source])
        refused |= rows.statuses[row, source] == REFUSED
    return refused or not is_possible(m, rows.slots[row] * m.rules[0].tracks)


@inlined
def _reject(m: Memory, slot: int, clock: float) -> None:
    entity, reading = m.entities[slot], m.entries[0]
    m.tally[0].rejected += 1
    if reading.retained or not m.estimates[slot].readings:
        return
    entity.clock, entity.changed = clock, True
    for source in range(len(m.inputs)):
        if m.entry_statuses[0, source] in (VALUE, REFUSED) and not m.inputs[source].derived:
            m.entry_statuses[0, source] = REFUSED
            count_rejection(m, slot, source, min(reading.time, clock))
    time = head_time(m, slot, min(reading.time, clock))
    show(m, slot, time, OTHER)
    if m.rules[0].scoring:
        score_reading(m, slot, time)
        update_alerts(m, slot, time, False)


@inlined
def _read(m: Memory, slot: int, clock: float) -> bool:
    """Applies the reading in hand. False if it must be tried again with more room."""
    entity, estimate, reading, rules = m.entities[slot], m.estimates[slot], m.entries[0], m.rules[0]
    head, time = slot * rules.tracks, reading.time
    if rules.tracks > 1 and time > clock and not (run_timers(m, slot, clock, time, -math.inf) and has_room(m, slot)):
        return False
    entity.clock, entity.changed = clock, True
    counts = is_counted(m, 0)
    for source in range(len(m.inputs)):
        if ABSENT < m.entry_statuses[0, source] < WENT_OFFLINE:
            m.rejections[slot, source] *= reading.retained
    if counts:
        if not estimate.epoch:
            estimate.epoch = max(1, math.floor(clock * 1000))
        estimate.readings += 1
        m.tally[0].readings += 1

    if rules.tracks > 1:
        follow_delay(m, slot)
    if not (counts or m.tracks[head].started):
        for track in range(head, head + rules.tracks):
            take(m, track, 0)
    elif rules.tracks > 1:
        place_by_own_time(m, slot, counts)
    else:
        reading.time = max(time, clock, m.tracks[head].cursor)
        place(m, head, 0)
    if estimate.epoch:
        show(m, slot, reading.time, READING if counts else OTHER)
    return True
