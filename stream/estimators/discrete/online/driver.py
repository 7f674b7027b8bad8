"""The one kernel that Python calls: it does a task for each row of a batch."""

import math

import numpy as np
from numpy.typing import NDArray

from stream.estimators.discrete.online.abnormality import score_reading
from stream.estimators.discrete.online.alerts import update_alerts
from stream.estimators.discrete.online.cycles import follow_cycle
from stream.estimators.discrete.online.delays import follow_delay, overtakes
from stream.estimators.discrete.online.estimates import OTHER, READING, show, temper
from stream.estimators.discrete.online.evidence import EACH, add_standing, clear_gathered, expire, take, trace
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
from stream.estimators.discrete.online.recursion import is_possible, step_belief
from stream.estimators.discrete.online.remaining import forecast_remaining
from stream.estimators.discrete.online.staleness import count_rejection
from stream.estimators.discrete.online.stepping import place, start_track, take_step
from stream.estimators.discrete.online.timers import has_room, head_time, next_due, run_timers
from stream.inference.arrays import Bools, Floats, Ints
from stream.inference.jit.compiled import inlined, no_alloc
from stream.inference.jit.linking import load
from stream.inference.jit.pinning import Bytes

READ, TICK, FINISH, RESET = range(4)
REJECTED = -1
_STEPS_AVERAGED = 256


def load_kernels(rules: np.void, alerts: int) -> None:
    """Loads the optional functions that a model needs."""
    for needed, *functions in (
        (rules["tracks"] > 1, place_by_own_time, find_closing_due, advance_closed_track, join_tracks),
        (rules["timed"], follow_delay),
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
    counts = rules.tracing and not rules.moving and _is_blank(m)  # training may ask what is held when no input spoke
    for source in range(len(m.inputs)):
        if ABSENT < m.entry_statuses[0, source] < WENT_OFFLINE:
            counts = True
            m.rejections[slot, source] *= reading.retained
    if rules.timed:
        follow_delay(m, slot)
    if counts:
        if not estimate.epoch:
            estimate.epoch = max(1, math.floor(clock * 1000))
        estimate.readings += 1
        m.tally[0].readings += 1

    if not (counts or m.tracks[head].started):
        for track in range(head, head + rules.tracks):
            take(m, track, 0)
    elif rules.tracks > 1:
        place_by_own_time(m, slot, counts)
    elif rules.step:
        reading.time = max(time, clock, m.tracks[head].cursor)
        place(m, head, 0)
    else:
        _step_by_reading(m, head, counts, clock)
    if estimate.epoch:
        show(m, slot, reading.time, READING if counts else OTHER)
    return True


@inlined
def _is_blank(m: Memory) -> bool:
    blank = True
    for source in range(len(m.inputs)):
        blank &= m.entry_statuses[0, source] == ABSENT
    return blank


@inlined
def _step_by_reading(m: Memory, track: int, counts: bool, clock: float) -> None:
    rules, state = m.rules[0], m.tracks[track]
    if not state.started:
        if m.entries[0].retained:
            m.entries[0].time = max(m.entries[0].time, clock)  # an entity does not begin in the broker's memory
        start_track(m, track, m.entries[0].time)
    if rules.timed:
        _note_if_late(m, track, clock)
    news, time = take(m, track, 0), max(state.ended, m.entries[0].time)
    if rules.tracing and counts and (news or not rules.moving):
        add_standing(m, track, m.evidence, 0.0, True)
    if rules.moving:
        if counts and news:
            copy(m.beliefs[track], m.carried[track])
            state.step_length += (time - state.ended - state.step_length) / max(1, min(state.steps, _STEPS_AVERAGED))
            take_step(m, track, time, time)
    elif counts:
        # Held values may yet be replaced, so they stay out of the belief, and are added whenever it is shown.
        copy(m.gathered[track, EACH], m.evidence)
        if step_belief(m, track):
            copy(m.fresh, m.beliefs[track])
        clear_gathered(m, track)
        if rules.tracing:
            trace(m, track, -1, -1, 1.0, time, time)
        state.steps, state.ended = state.steps + 1, time
    expire(m, track, clock)


@inlined
def _note_if_late(m: Memory, track: int, clock: float) -> None:
    """Without `step`, a reading counts as it arrives. One that is out of order makes its segment inexact."""
    reading, overtaken, lapsed = m.entries[0], False, False
    for source in range(len(m.inputs)):
        hold, status = m.holds[track, source], m.entry_statuses[0, source]
        if ABSENT < status < WENT_OFFLINE and m.inputs[source].own_time:
            if overtakes(m, hold.stamp, hold.arrival):
                hold.stamp = reading.stamp
            overtaken |= reading.stamp < hold.stamp
            lapsed |= status == VALUE and reading.stamp + m.inputs[source].hold <= clock
    m.tally[0].late += (overtaken or lapsed) and not reading.retained
    if overtaken and not reading.retained:
        m.entities[track].late_step = m.tracks[track].steps + 1
