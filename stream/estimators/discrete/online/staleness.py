"""When nothing informs a track. Only `drop_dead_inputs` can change a belief.

Each reading sets `stale_from`: when the track will be stale unless another comes. So it takes no timer to know whether
it is stale, or for how long it has been in all, which is `unobserved` and the time since `stale_from`.

An input with no `hold` goes stale only if it is known to report at a steady pace, and is then `overdue` after several
missed readings. A device that reports on change also looks steady while its value keeps moving. Two things tell them
apart, and either will do. A steady device repeats a value that has not changed, which raises its `regularity`. And it
keeps its pace whatever it has just said, so `regularities` are counted by the state that the last value `favoured`.
That second sign is not trusted in a device that often `returns` to its value before last and yet never repeats one.
"""

import math

from stream.estimators.discrete.online.memory import Memory, add_event, role_of, slot_of
from stream.estimators.discrete.online.records import CLOSED, HELD, MISSING, OFFLINE, QUIET, UNHEARD, WAS_STALE
from stream.inference.chains.viterbi import best_of
from stream.inference.jit.compiled import inlined, internal

REJECTIONS_IN_A_ROW = 3
"""So many make an input `rejecting`."""

_SHORTEST_GAP = 0.2
"""Readings closer than this count as one, since some devices say everything twice."""
_JITTER, _FADING = 0.35, 0.9998
_STEADY, _MOST_REGULAR, _LEAST_REGULAR, _LONG_SILENCE = 20, 1000, -200, 100
_REPEAT_OUTWEIGHS, _RETURNS_TOLERATED, _MOST_RETURNS = 20, 1, 100
_DEAD_AFTER = 900.0
"""How long an input is overdue before it is given up. Until then its readings may be on their way in a batch."""
_LEAST_WAIT, _PACES_IF_REPEATING, _PACES = 60.0, 4.5, 8.5


@inlined
def follow_pace(m: Memory, track: int, entry: int, source: int, repeated: bool, before: float) -> None:
    """Learns from the gap before a reading that has just been taken, and sets when the input is overdue."""
    hold, rule, reading, rules = m.holds[track, source], m.inputs[source], m.entries[entry], m.rules[0]
    if reading.retained:
        return
    if reading.time >= hold.rejected_from:
        hold.rejected_from = math.inf
    gap, by_state = reading.stamp - hold.paced_at, m.regularities[track, source]
    if gap >= _SHORTEST_GAP:
        if gap < math.inf and (rule.own_time or hold.paced_at >= rules.downtime_end):
            again = abs(gap - hold.gap) <= _JITTER * hold.gap
            if again:  # the pace is the longest gap that comes twice running, such as a heartbeat's
                hold.pace = max(min(gap, hold.gap), _FADING * hold.pace)
            change, own_change = -2, -4
            if again or abs(gap - hold.pace) <= _JITTER * hold.pace:
                change, own_change = 3 * repeated, 1
            elif not repeated and hold.pace and gap > max(_PACES * hold.pace, _LEAST_WAIT):
                own_change = -_LONG_SILENCE
            hold.regularity = _counted(hold.regularity, change)
            by_state[hold.favoured] = _counted(by_state[hold.favoured], own_change)
            hold.gap, hold.longest_gap = gap, max(gap, _FADING * hold.longest_gap)
        hold.paced_at = reading.stamp
    hold.favoured, hold.overdue = best_of(m.entry_logs[entry, source]), math.inf
    returned = -_REPEAT_OUTWEIGHS if repeated else int(m.values[track, rule.first_column] == hold.earlier_value)
    hold.returns, hold.earlier_value = max(-_MOST_RETURNS, min(hold.returns + returned, _MOST_RETURNS)), before
    if hold.regularity >= _STEADY or (by_state[hold.favoured] >= _STEADY and hold.returns <= _RETURNS_TOLERATED):
        wait = hold.pace * (_PACES_IF_REPEATING if hold.regularity >= _STEADY else _PACES)
        hold.overdue = reading.time + (max(wait, _LEAST_WAIT) if rule.hold == math.inf else rule.hold)


@inlined
def drop_dead_inputs(m: Memory, track: int, time: float) -> None:
    """A value that a steady sensor left must not outvote those that are still heard. It takes both signs of steadiness.

    Some devices are steady only while they are busy, so the silence must also be far longer than any that has ended.
    A learner knows its states by the first input, so it is stale without that.
    """
    for source in range(m.rules[0].learning, len(m.inputs)):
        hold = m.holds[track, source]
        dead_at = max(hold.overdue + _DEAD_AFTER, hold.stamp + max(_DEAD_AFTER, 2 * hold.longest_gap))
        dead = hold.status == HELD and m.inputs[source].hold == math.inf and dead_at <= time
        if dead and min(hold.regularity, m.regularities[track, source, hold.favoured]) >= _STEADY:
            hold.status = QUIET


@inlined
def _counted(count: int, change: int) -> int:
    """Only a long silence that ends in a new value takes it below 0."""
    return max(min(count + change, _MOST_REGULAR), _LEAST_REGULAR if change == -_LONG_SILENCE else min(count, 0))


@inlined
def _informed_until(m: Memory, track: int) -> float:
    """When the last input stops informing or, if that is sooner, the entity's steady inputs are all overdue."""
    until = stopped = heard = -math.inf
    for source in range(len(m.inputs)):
        hold, rule = m.holds[track, source], m.inputs[source]
        if hold.status in (MISSING, OFFLINE) or rule.derived:
            continue
        if hold.status == UNHEARD and m.rules[0].require_all:
            return -math.inf
        if rule.has_silence:
            until, heard = max(until, hold.rejected_from), max(heard, hold.rejected_from)
            continue
        if hold.status == HELD:
            until = max(until, min(hold.until, hold.overdue, hold.rejected_from))
        if not rule.shared:
            stopped = max(stopped, hold.overdue if hold.overdue < math.inf else -math.inf)
            heard = max(heard, hold.stamp if hold.overdue == math.inf else -math.inf)
    first = m.holds[track, 0]
    if m.rules[0].learning and first.status == HELD:  # no other input can overrule the value that it left
        until = min(until, first.overdue, first.rejected_from)
    return min(until, stopped) if heard < stopped else until


@internal
def update_staleness(m: Memory, track: int, time: float) -> None:
    """Follows any change, at this time, in how the inputs stand."""
    state, until = m.tracks[track], _informed_until(m, track)
    time, rules = max(time, state.ended), m.rules[0]
    unheard_for = (
        rules.downtime_end - rules.downtime_start if rules.downtime_start <= time < rules.downtime_end else 0.0
    )
    if unheard_for > _LEAST_WAIT and rules.tracks == 1:
        until = time  # without own times, the backlog will not say what happened when
    if state.started and (state.stale_from >= time or until > time):
        end_stale_interval(m, track, time)
        state.stale_from = max(until, time)


@internal
def end_stale_interval(m: Memory, track: int, time: float) -> None:
    state, slot = m.tracks[track], slot_of(m, track)
    if state.stale_from < time:
        start = max(state.stale_from, m.entities[slot].reported_stale)
        if start < time and role_of(m, track) == CLOSED:
            add_event(m, slot, WAS_STALE, time, start, time, 0)
            m.entities[slot].reported_stale = time
        state.unobserved, state.stale_from = unobserved_by(m, track, time), time


@inlined
def withdraw_stale_intervals(m: Memory, slot: int, time: float) -> None:
    """Those from this time on. The closed track is to go through it again, and will report what is left of them."""
    if time < m.entities[slot].reported_stale:
        add_event(m, slot, WAS_STALE, time, time, time, 0)
        m.entities[slot].reported_stale = time


@inlined
def unobserved_by(m: Memory, track: int, time: float) -> float:
    """How long the track has been stale in all, at a time no earlier than its last reading."""
    return float(m.tracks[track].unobserved + max(0.0, time - m.tracks[track].stale_from))


@inlined
def count_rejection(m: Memory, slot: int, source: int, time: float) -> None:
    """No track moves, so that a rejected reading cannot change a belief even by rounding."""
    m.rejections[slot, source] = min(m.rejections[slot, source] + 1, REJECTIONS_IN_A_ROW)
    if m.rejections[slot, source] == REJECTIONS_IN_A_ROW:
        tracks = m.rules[0].tracks
        for track in range(slot * tracks, (slot + 1) * tracks):
            hold, state = m.holds[track, source], m.tracks[track]
            hold.rejected_from = min(hold.rejected_from, time)
            if state.started:
                state.stale_from = min(state.stale_from, max(_informed_until(m, track), time))
