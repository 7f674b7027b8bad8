"""The one kernel that Python calls: it does a task for each row of a batch."""

import math

import numpy as np
from numpy.typing import NDArray

from stream.estimators.discrete.online.estimates import OTHER, READING, TIMER, merge_due, send, show
from stream.estimators.discrete.online.evidence import (
    EACH,
    add_standing,
    expire,
    in_downtime,
    is_possible,
    note,
    take,
    weigh,
)
from stream.estimators.discrete.online.lateness import (
    advance_closed_track,
    closed_track_due,
    enqueue,
    overtakes,
    place,
    pull_back,
    rebuild_head,
)
from stream.estimators.discrete.online.memory import (
    ABSENT,
    OFFLINE,
    UNHEARD,
    VALUE,
    WENT_OFFLINE,
    Memory,
    Rows,
    pin_memory,
    pin_rows,
    pinned_memory,
    pinned_rows,
)
from stream.estimators.discrete.online.stepping import (
    clear_gathered,
    close_step,
    follow,
    mark_evidence_changed,
    move_to,
    next_timer,
    start_track,
    step_index,
    take_step,
)
from stream.estimators.discrete.online.survivors import conclude, copy, forget
from stream.inference.arrays import Bools, Floats, Ints
from stream.inference.jit.compiled import inlined, internal, no_alloc
from stream.inference.jit.pinning import Bytes

READ, TICK, FINISH, RESET = range(4)
REJECTED = -1
RUNS_BY_STATE = 6
"""A timer, reading or ending takes at most three steps, and each opens at most a run for each state and a root."""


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
    """Returns the first row that is not done, for want of room. An impossible reading's slot becomes REJECTED."""
    m: Memory = pinned_memory(memory_room)
    rows: Rows = pinned_rows(rows_room)
    slots, times = rows.slots, rows.times
    for row in range(first, len(slots)):
        slot = slots[row]
        entity = m.entities[slot]
        if not entity.cleared:
            _clear(m, slot)
        clock = max(rows.clocks[row], entity.clock)
        unplaced = task == READ and times[row] == clock and _in_timed_backlog(m, slot, clock)
        if unplaced:
            clock = entity.clock
        if (task != READ or m.due[slot] <= clock) and not _run_timers(m, slot, clock, clock, task >= FINISH):
            return row
        if task != TICK and not _has_room(m, slot):
            return row
        if task == READ:
            reading = m.entries[0]
            reading.time = clock if unplaced else times[row]
            reading.row, reading.retained = row, len(rows.retained) > 0 and rows.retained[row]
            copy(rows.values[row], m.entry_values[0])
            for source in range(len(m.inputs)):
                m.entry_statuses[0, source] = rows.statuses[row, source]
                copy(rows.logs[row, source], m.entry_logs[0, source])
            if not is_possible(m, slot * m.rules[0].tracks):
                slots[row] = REJECTED
                m.tally[0].rejected += 1
            elif not _read(m, slot, clock):
                return row
        elif task != TICK:
            _finish(m, slot, clock, task == RESET)
        m.due[slot] = min(next_timer(m, slot * m.rules[0].tracks), _other_timers(m, slot))
        m.tally[0].soonest = min(m.tally[0].soonest, m.due[slot])
    return len(slots)


@inlined
def _in_timed_backlog(m: Memory, slot: int, clock: float) -> bool:
    """If so, a message with no time of its own goes after the one before it, or it would make all the rest late."""
    rules = m.rules[0]
    return bool(
        rules.tracks == 2 and m.tracks[2 * slot].started and m.entities[slot].clock < rules.downtime_end <= clock
    )


@inlined
def _has_room(m: Memory, slot: int) -> bool:
    """Whether the buffers can take all that one timer, reading or ending may add. `Store` grows them to match."""
    tally, runs = m.tally[0], RUNS_BY_STATE * len(m.evidence)
    return bool(
        tally.sent + 4 <= len(m.sent)
        and tally.live_runs + runs < len(m.runs)
        and tally.settled + m.entities[slot].runs + runs <= len(m.segments)
        and tally.live_entries + 1 < len(m.entries)
        and (tally.traced + 8 * (len(m.inputs) + 1) <= len(m.trace) or not m.rules[0].tracing)
    )


@internal
def _clear(m: Memory, slot: int) -> None:
    """Goes back to the prior. Only which devices are offline is remembered."""
    tracks = m.rules[0].tracks
    for track in range(slot * tracks, (slot + 1) * tracks):
        state = m.tracks[track]
        state.steps, state.cursor, state.started, state.touched = 0, 0.0, False, False
        mark_evidence_changed(m, track)
        clear_gathered(m, track)
        for substate in range(len(m.prior)):
            m.beliefs[track, substate], m.scores[track, substate] = m.prior[substate], math.log(m.prior[substate])
        for source in range(len(m.inputs)):
            hold = m.holds[track, source]
            hold.status, hold.stamp, hold.until = OFFLINE if hold.status == OFFLINE else UNHEARD, -math.inf, math.inf
            for owner in range(len(m.evidence)):
                m.said[track, source, owner] = 0.0
    estimate = m.estimates[slot]
    estimate.readings, estimate.revision, estimate.surprise, estimate.state, estimate.decision = 0, 0, 0.0, -1, -1
    m.entities[slot].cleared, m.due[slot] = True, math.inf


@inlined
def _other_timers(m: Memory, slot: int) -> float:
    closing = closed_track_due(m, slot, 0.0, False) if m.rules[0].tracks == 2 else math.inf
    return min(max(closing, float(m.entities[slot].clock)), merge_due(m, slot))


@internal
def _run_timers(m: Memory, slot: int, clock: float, ahead: float, ending: bool) -> bool:
    """Runs what is due by `clock`, and the head's timers up to `ahead`. False if it stopped for want of room."""
    entity, rules, head = m.entities[slot], m.rules[0], slot * m.rules[0].tracks
    while True:
        timer = next_timer(m, head)
        showing = min(timer, clock) if timer <= ahead else math.inf
        closing = closed_track_due(m, slot, clock, ending) if rules.tracks == 2 else math.inf
        due = min(showing, closing, merge_due(m, slot))
        if due > clock:
            return True
        if not _has_room(m, slot):
            return False
        entity.clock, entity.changed = max(entity.clock, due), True
        if closing == due:
            advance_closed_track(m, slot)
        elif showing == due:
            move_to(m, head, timer)
            if rules.tracks == 2 or not (rules.step and in_downtime(m, head)):
                show(m, slot, timer, TIMER)
        else:
            send(m, slot)


@internal
def _read(m: Memory, slot: int, clock: float) -> bool:
    """Applies the reading in hand. False if it must be tried again with more room."""
    entity, estimate, reading, rules = m.entities[slot], m.estimates[slot], m.entries[0], m.rules[0]
    head = slot * rules.tracks
    closed, time, started = head + rules.tracks - 1, reading.time, m.tracks[head].started
    if rules.tracks == 2 and time > clock and not (_run_timers(m, slot, clock, time, False) and _has_room(m, slot)):
        return False
    entity.clock, entity.changed = clock, True
    reading.stamp, reading.arrival = time, clock
    counts, late = False, False
    for source in range(len(m.inputs)):
        if ABSENT < m.entry_statuses[0, source] < WENT_OFFLINE:
            counts = True
            if m.inputs[source].own_time and not rules.step:
                hold = m.holds[head, source]
                if overtakes(m, hold.stamp, hold.arrival):
                    hold.stamp = time
                lapsed = m.entry_statuses[0, source] == VALUE and time + m.inputs[source].hold <= clock
                late |= time < hold.stamp or (lapsed and not reading.retained)
    if rules.tracing and not rules.moving:
        counts |= _is_blank(m)  # training may ask what is held at a moment when no input spoke
    if rules.step:
        earliest = step_index(clock - rules.lateness, rules.step) * rules.step if rules.tracks == 2 else clock
        reading.time = max(time, earliest, m.tracks[closed].cursor)
        late = counts and rules.tracks == 2 and reading.time > time
    if counts:
        if not started:
            _begin(m, slot, clock)
        estimate.readings += 1
        m.tally[0].readings += 1
        m.tally[0].late += late

    if not (started or counts):
        for track in range(head, closed + 1):
            take(m, track, 0)
    elif rules.step:
        _place_reading(m, slot, clock)
    else:
        _step_by_reading(m, head, counts, clock)
    if estimate.epoch:
        show(m, slot, time, READING if counts else OTHER)
    return True


@inlined
def _is_blank(m: Memory) -> bool:
    blank = True
    for source in range(len(m.inputs)):
        blank &= m.entry_statuses[0, source] == ABSENT
    return blank


@inlined
def _begin(m: Memory, slot: int, clock: float) -> None:
    """A closed track starts only when it is given its first reading, since an earlier one may yet come."""
    if not m.estimates[slot].epoch:
        m.estimates[slot].epoch = max(1, math.floor(clock * 1000))
    start_track(m, slot * m.rules[0].tracks, m.entries[0].time)


@inlined
def _place_reading(m: Memory, slot: int, clock: float) -> None:
    head = slot * m.rules[0].tracks
    out_of_order = m.entries[0].time < m.tracks[head].cursor
    if m.rules[0].tracks == 2:
        out_of_order |= pull_back(m, slot)
        enqueue(m, slot)
    if out_of_order:
        rebuild_head(m, slot)
    else:
        follow(m, head, m.entries[0].time)
        place(m, head, 0)
    follow(m, head, max(clock, m.tracks[head].cursor))


@inlined
def _step_by_reading(m: Memory, track: int, counts: bool, clock: float) -> None:
    news, state = take(m, track, 0), m.tracks[track]
    time = max(state.ended, m.entries[0].time)
    if m.rules[0].tracing and counts and (news or not m.rules[0].moving):
        add_standing(m, track, m.evidence, 0.0, True)
    if m.rules[0].moving:
        if counts and news:
            take_step(m, track, time, time)
    elif counts:
        # Held values may yet be replaced, so they stay out of the belief, and are added whenever it is shown.
        copy(m.gathered[track, EACH], m.evidence)
        if weigh(m, track):
            copy(m.fresh, m.beliefs[track])
        clear_gathered(m, track)
        note(m, track, -1, -1, 1.0, time, time)
        state.steps, state.ended = state.steps + 1, time
    expire(m, track, clock)


@internal
def _finish(m: Memory, slot: int, clock: float, reset: bool) -> None:
    entity, estimate, rules = m.entities[slot], m.estimates[slot], m.rules[0]
    closed = (slot + 1) * rules.tracks - 1
    state = m.tracks[closed]
    entity.clock, entity.changed = clock, True
    if rules.step and state.started:
        move_to(m, closed, clock)
        if state.touched:
            close_step(m, closed)
            state.cursor = state.index * rules.step
        if rules.tracks == 2:
            rebuild_head(m, slot)
    conclude(m, slot, state.steps, state.ended)
    mark_evidence_changed(m, closed)
    if reset:
        forget(m, slot)
        _clear(m, slot)
        estimate.epoch, estimate.time = max(estimate.epoch + 1, math.floor(clock * 1000)), clock
        show(m, slot, clock, OTHER)
    elif entity.pending:
        send(m, slot)
