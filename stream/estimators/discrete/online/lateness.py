"""The queue of readings from the checkpoint to the head, which puts late ones in their place.

It runs from `front` to `back` in order of time. The closed track has `passed` the first few, and `waiting` is the next
that it will take. The checkpoint takes the front one when no more readings are expected before it.
"""

import math

from stream.estimators.discrete.online.delays import SKEW, overtakes
from stream.estimators.discrete.online.learning import COPY, learn
from stream.estimators.discrete.online.memory import Memory, copy, optional
from stream.estimators.discrete.online.records import CHECKPOINT, CLOSED, HEAD, UNHEARD
from stream.estimators.discrete.online.staleness import withdraw_stale_intervals
from stream.estimators.discrete.online.stepping import follow, move_to, next_timer, place, step_index
from stream.estimators.discrete.online.survivors import copy_paths, forget
from stream.inference.jit.compiled import inlined, internal

MOST_QUEUED = 1024
"""Beyond this many readings, an entity's oldest are passed on early, so that a flood cannot fill the memory."""
_ALWAYS_KEPT = 16
"""A reading can always go back past so many that the closed track has taken."""
_SURELY_IN_ORDER = 16
"""A backlog comes oldest first, more or less, if so many of its readings have each been the newest so far."""


@optional
def place_by_own_time(m: Memory, slot: int, counts: bool) -> None:
    """Puts the reading in hand in the queue, and brings the head up to date."""
    entity, reading, rules, head = m.entities[slot], m.entries[0], m.rules[0], 3 * slot
    earliest = m.tracks[head + CHECKPOINT].cursor
    if not rules.step:  # a reading is a step, and the steps that have been published keep their numbers
        earliest = max(earliest, entity.published_end)
    if reading.retained:  # the broker's memory says what is held now, and is no account of the past
        open_from = reading.arrival - rules.lateness - entity.delay
        open_from = step_index(open_from, rules.step) * rules.step if rules.step else open_from
        earliest = max(open_from, m.tracks[head + CLOSED].cursor)
    reading.time = max(reading.stamp, earliest)
    rewinding = reading.time < m.tracks[head + CLOSED].cursor
    if rewinding:
        _rewind(m, slot)
    if counts and not reading.retained and reading.stamp < max(earliest, entity.published_end):
        m.tally[0].late += 1
        entity.late_step = max(entity.late_step, entity.published + 1, m.tracks[head + CLOSED].steps + 1)
    out_of_order = _pull_back(m, slot) or rewinding or reading.time < m.tracks[head].cursor
    old = reading.arrival - reading.stamp > max(rules.lateness, SKEW)
    entity.in_order = min(entity.in_order + (not out_of_order), _SURELY_IN_ORDER) * old
    entity.disorder = max(entity.disorder, m.tracks[head].cursor - reading.time) if old and entity.in_order else 0.0
    _enqueue(m, slot)
    if out_of_order:
        _rebuild_head(m, slot)
    else:
        place(m, head, 0)
    now = reading.arrival - entity.delay if entity.paused_until <= reading.arrival else -math.inf
    follow(m, head, max(now, m.tracks[head].cursor))


@inlined
def _pull_back(m: Memory, slot: int) -> bool:
    """Moves the readings that the one in hand overtakes to when they arrived. Returns whether there were any."""
    entity, stamp, pulled = m.entities[slot], m.entries[0].stamp, False
    entry, earliest = entity.waiting, m.tracks[3 * slot + CLOSED].cursor
    while entry and m.entries[entity.back].time > stamp:
        queued = m.entries[entry]
        if overtakes(m, queued.stamp, queued.arrival):
            queued.stamp = min(queued.arrival, stamp)
            queued.time, pulled = max(queued.stamp, earliest), True
        entry, earliest = queued.next, queued.time
    return pulled


@inlined
def _enqueue(m: Memory, slot: int) -> None:
    """Keeps a copy of the reading in hand, after those that are no later."""
    tally, entity, entries = m.tally[0], m.entities[slot], m.entries
    entry = tally.free_entry
    if entry:
        tally.free_entry = entries[entry].next
    else:
        entry = tally.used_entries = tally.used_entries + 1
    tally.live_entries += 1
    entries[entry] = entries[0]
    copy(m.entry_values[0], m.entry_values[entry])
    for source in range(len(m.inputs)):
        m.entry_statuses[entry, source] = m.entry_statuses[0, source]
        copy(m.entry_logs[0, source], m.entry_logs[entry, source])

    time, earlier, later = entries[0].time, entity.back, 0
    if earlier and entries[earlier].time > time:
        earlier, later = 0, entity.front
        while entries[later].time <= time:
            earlier, later = later, entries[later].next
    entries[entry].next = later
    if earlier:
        entries[earlier].next = entry
    else:
        entity.front = entry
    if not later:
        entity.back = entry
    if entity.waiting == later:
        entity.waiting = entry
    entity.queued += 1


@optional
def find_closing_due(m: Memory, slot: int, ending_at: float) -> None:
    """Sets `closing_due`: when the closed track or the checkpoint may next move. An ending waits for nothing."""
    entity, rules = m.entities[slot], m.rules[0]
    timer, crowded = next_timer(m, 3 * slot + CLOSED), entity.queued - entity.passed > MOST_QUEUED
    if crowded or _checkpoint_may_move(m, slot) or (ending_at > -math.inf and (entity.waiting or timer <= ending_at)):
        entity.closing_due = -math.inf
        return
    reads = entity.waiting and m.entries[entity.waiting].time < timer
    end = m.entries[entity.waiting].time if reads else timer
    if rules.step and end < math.inf:
        index = step_index(end, rules.step)
        end = (index + (1 if reads or index * rules.step < end else 0)) * rules.step
    # A step closes `lateness` after its end: by the readings' own times if they have got so far, or else by the clock.
    closes = end + rules.lateness
    burst_over = entity.burst_start + max(rules.lateness, SKEW) if entity.burst_age > 0 else -math.inf
    if closes > entity.newest:
        closes = max(closes + entity.delay, entity.paused_until + rules.lateness)
    elif closes + 2 * entity.disorder <= entity.newest and _learns_from_backlog(m, slot):
        burst_over = -math.inf
    entity.closing_due = max(closes, burst_over)


@inlined
def _learns_from_backlog(m: Memory, slot: int) -> bool:
    """Only the closed track learns. If it waited for the burst to end, the head would cross it all with no model."""
    may = m.estimates[slot].learning and m.entities[slot].in_order >= _SURELY_IN_ORDER
    for source in range(len(m.inputs)):
        may &= not (m.inputs[source].own_time and m.holds[3 * slot, source].status == UNHEARD)
    return bool(may)


@internal
def _checkpoint_may_move(m: Memory, slot: int) -> bool:
    """Not into a gap in a steady input's readings, which may yet be filled."""
    entity, head = m.entities[slot], 3 * slot
    time, cursor = m.entries[entity.front].time, m.tracks[head + CHECKPOINT].cursor
    if entity.passed > MOST_QUEUED or (entity.passed and time < entity.published_end):
        return True
    may = entity.passed > _ALWAYS_KEPT
    for source in range(len(m.inputs) if may else 0):
        if m.inputs[source].own_time:
            newest = m.holds[head, source]
            behind = newest.overdue < math.inf and cursor <= newest.stamp + newest.pace < time
            awaited = newest.status == UNHEARD and not m.tracks[head + CHECKPOINT].started
            may &= not (behind or awaited or cursor < m.holds[head + CHECKPOINT, source].overdue < time)
    return bool(may)


@optional
def advance_closed_track(m: Memory, slot: int) -> None:
    """Takes the checkpoint if it may move, or else the closed track, through one timer or reading."""
    entity, lagging = m.entities[slot], _checkpoint_may_move(m, slot)
    track, entry = 3 * slot + (CHECKPOINT if lagging else CLOSED), entity.front if lagging else entity.waiting
    timer = next_timer(m, track)
    if not entry or timer <= m.entries[entry].time:
        move_to(m, track, timer)
        return
    place(m, track, entry)
    if lagging:
        _drop_front(m, slot)
    else:
        entity.waiting, entity.passed = m.entries[entry].next, entity.passed + 1


@internal
def _drop_front(m: Memory, slot: int) -> None:
    tally, entity = m.tally[0], m.entities[slot]
    entry = entity.front
    entity.front, entity.queued, entity.passed = m.entries[entry].next, entity.queued - 1, entity.passed - 1
    if not entity.front:
        entity.back = 0
    m.entries[entry].next, tally.free_entry = tally.free_entry, entry
    tally.live_entries -= 1


@inlined
def _rewind(m: Memory, slot: int) -> None:
    entity, checkpoint = m.entities[slot], m.tracks[3 * slot + CHECKPOINT]
    if checkpoint.started:
        withdraw_stale_intervals(m, slot, min(checkpoint.stale_from, checkpoint.cursor))
    elif entity.front:
        withdraw_stale_intervals(m, slot, m.entries[entity.front].time)
    _copy_track(m, 3 * slot + CHECKPOINT, 3 * slot + CLOSED)
    entity.waiting, entity.passed = entity.front, 0


@optional
def join_tracks(m: Memory, slot: int) -> None:
    """Makes the others copies of the closed track, which must have taken every reading."""
    while m.entities[slot].front:
        _drop_front(m, slot)
    _copy_track(m, 3 * slot + CLOSED, 3 * slot + CHECKPOINT)
    _copy_track(m, 3 * slot + CLOSED, 3 * slot)


@inlined
def _rebuild_head(m: Memory, slot: int) -> None:
    _copy_track(m, 3 * slot + CLOSED, 3 * slot)
    entry = m.entities[slot].waiting
    while entry:
        place(m, 3 * slot, entry)
        entry = m.entries[entry].next


@internal
def _copy_track(m: Memory, source: int, target: int) -> None:
    forget(m, target)
    m.tracks[target] = m.tracks[source]
    if target % 3 == HEAD:
        m.tracks[target].root = m.tracks[target].runs = 0
    else:
        copy_paths(m, source, target)
    if m.rules[0].learning:
        learn(m, COPY, source, target)
    copy(m.beliefs[source], m.beliefs[target])
    copy(m.scores[source], m.scores[target])
    copy(m.values[source], m.values[target])
    for kind in range(2):
        copy(m.gathered[source, kind], m.gathered[target, kind])
    for column in range(len(m.inputs)):
        m.holds[target, column] = m.holds[source, column]
        copy(m.said[source, column], m.said[target, column])
        for state in range(len(m.evidence)):
            m.regularities[target, column, state] = m.regularities[source, column, state]
