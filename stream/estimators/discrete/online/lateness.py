"""The queue of readings between the closed track and the head, which puts late ones in their place."""

import math

from stream.estimators.discrete.online.evidence import take
from stream.estimators.discrete.online.memory import Memory
from stream.estimators.discrete.online.stepping import (
    follow,
    mark_evidence_changed,
    move_to,
    next_timer,
    start_track,
    step_index,
)
from stream.estimators.discrete.online.survivors import copy
from stream.inference.jit.compiled import inlined, internal

MOST_QUEUED = 1024
"""Beyond this many readings, an entity's oldest are passed on early, so that a flood cannot fill the memory."""
_SKEW = 2.0
"""How far a clock that is right may seem to be ahead or behind, since times are often cut to whole seconds."""


@inlined
def overtakes(m: Memory, stamp: float, arrival: float) -> bool:
    """Whether the reading in hand is newer than one stamped later, by a clock that was ahead and has been set right."""
    reading = m.entries[0]
    was_ahead = stamp > max(arrival + _SKEW, reading.stamp) and arrival < reading.arrival
    return bool(was_ahead and arrival - _SKEW <= reading.stamp <= reading.arrival + _SKEW)


@inlined
def pull_back(m: Memory, slot: int) -> bool:
    """Moves the readings that the one in hand overtakes to when they arrived. Returns whether there were any."""
    entity, stamp, pulled = m.entities[slot], m.entries[0].stamp, False
    entry, earliest = entity.front, m.tracks[2 * slot + 1].cursor
    while entry and m.entries[entity.back].time > stamp:
        queued = m.entries[entry]
        if overtakes(m, queued.stamp, queued.arrival):
            queued.stamp = min(queued.arrival, stamp)
            queued.time, pulled = max(queued.stamp, earliest), True
        entry, earliest = queued.next, queued.time
    return pulled


@internal
def place(m: Memory, track: int, entry: int) -> None:
    """Applies a reading to a stepped track, at its time. Earlier timers must have run."""
    if not m.tracks[track].started:
        start_track(m, track, m.entries[entry].time)
    move_to(m, track, m.entries[entry].time)
    take(m, track, entry)
    mark_evidence_changed(m, track)
    m.tracks[track].touched = True


@internal
def enqueue(m: Memory, slot: int) -> None:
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
    entity.queued += 1


@inlined
def closed_track_due(m: Memory, slot: int, clock: float, ending: bool) -> float:
    """When the closed track may next move: `lateness` after the end of the step that holds its next event."""
    entity, rules = m.entities[slot], m.rules[0]
    timer = next_timer(m, 2 * slot + 1)
    if entity.queued > MOST_QUEUED or (ending and (entity.queued or timer <= clock)):
        return -math.inf
    if entity.front and m.entries[entity.front].time < timer:
        return float((step_index(m.entries[entity.front].time, rules.step) + 1) * rules.step + rules.lateness)
    if timer == math.inf:
        return timer
    index = step_index(timer, rules.step)
    return float((index + (index * rules.step < timer)) * rules.step + rules.lateness)


@internal
def advance_closed_track(m: Memory, slot: int) -> None:
    tally, entity, track = m.tally[0], m.entities[slot], 2 * slot + 1
    entry, timer = entity.front, next_timer(m, track)
    if not entry or timer <= m.entries[entry].time:
        move_to(m, track, timer)
        return
    place(m, track, entry)
    entity.front = m.entries[entry].next
    entity.queued -= 1
    if not entity.front:
        entity.back = 0
    m.entries[entry].next, tally.free_entry = tally.free_entry, entry
    tally.live_entries -= 1


@internal
def rebuild_head(m: Memory, slot: int) -> None:
    head, closed = 2 * slot, 2 * slot + 1
    m.tracks[head] = m.tracks[closed]
    copy(m.beliefs[closed], m.beliefs[head])
    copy(m.scores[closed], m.scores[head])
    copy(m.values[closed], m.values[head])
    for kind in range(2):
        copy(m.gathered[closed, kind], m.gathered[head, kind])
    for source in range(len(m.inputs)):
        m.holds[head, source] = m.holds[closed, source]
        copy(m.said[closed, source], m.said[head, source])
    entry = m.entities[slot].front
    while entry:
        follow(m, head, m.entries[entry].time)
        place(m, head, entry)
        entry = m.entries[entry].next
