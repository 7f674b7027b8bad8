"""Moves a track through time.

Its timers are the end of a step, the end of a hold, and the two ends of a downtime. A track whose steps no longer
change anything sleeps until its evidence does, and then skips the steps between, exactly. One that is still
changing after some `PATIENCE` steps of the same evidence goes on in strides that grow with the silence, so a gap costs
about the logarithm of its length. All of this depends on the track alone, and not on when it is asked.
"""

import math

from stream.estimators.discrete.online.cycles import follow_cycle
from stream.estimators.discrete.online.evidence import (
    EACH,
    LATEST,
    add_standing,
    clear_gathered,
    expire,
    in_downtime,
    is_counted,
    is_leaping,
    take,
    trace,
)
from stream.estimators.discrete.online.gaps import MOST_FOR_POWERS, MOST_REPEATS, linger, log_stay, repeat_step
from stream.estimators.discrete.online.learning import KEEP, learn
from stream.estimators.discrete.online.memory import Memory, copy, role_of, slot_of
from stream.estimators.discrete.online.records import HEAD, NEVER, NO_STATE, UNHEARD
from stream.estimators.discrete.online.recursion import is_moving, step_belief, step_scores, weigh_open_step
from stream.estimators.discrete.online.staleness import unobserved_by, update_staleness
from stream.estimators.discrete.online.survivors import decode, narrow, same, slide
from stream.inference.chains.filtering import log_of
from stream.inference.chains.viterbi import best_of
from stream.inference.jit.compiled import inlined, internal

PATIENCE = 10_000
_PATIENCE_IN_DOWNTIME = 256
_STEPS_AVERAGED = 256


@inlined
def step_index(time: float, step: float) -> int:
    """The step that holds this time. It agrees with the products `index * step` that are its ends."""
    index = math.floor(time / step)
    return index + ((index + 1) * step <= time) - (index * step > time)


@inlined
def _offset(time: float, start: float) -> float:
    # The compiler may fuse the subtraction with the product that made `start`, and then a step's end is not 0.
    return time - start if time > start else 0.0


@internal
def start_track(m: Memory, track: int, time: float) -> None:
    state, step = m.tracks[track], m.rules[0].step
    state.started, state.cursor, state.ended, state.stride = True, time, time, 1
    if step:
        state.index = step_index(time, step)
        state.offset = _offset(time, state.index * step)
    for source in range(len(m.inputs)):
        if m.holds[track, source].status == UNHEARD:
            m.holds[track, source].until = time + m.inputs[source].hold


@inlined
def mark_evidence_changed(m: Memory, track: int) -> None:
    state = m.tracks[track]
    state.idle, state.steady_steps, state.stride, state.belief_steady, state.path_steady = 0, 0, 1, False, False


@inlined
def next_timer(m: Memory, track: int) -> float:
    state, rules, due = m.tracks[track], m.rules[0], math.inf
    if state.started:
        for source in range(len(m.inputs)):
            due = min(due, m.holds[track, source].until)
        if rules.step:
            if state.stride < NEVER:
                due = min(due, (state.index + state.stride) * rules.step)
            if state.cursor < rules.downtime_end:
                due = min(due, rules.downtime_start if state.cursor < rules.downtime_start else rules.downtime_end)
    return due


@internal
def move_to(m: Memory, track: int, time: float) -> None:
    """Brings the track to this time, which is no later than its next timer."""
    state, step = m.tracks[track], m.rules[0].step
    was_in_downtime = in_downtime(m, track)
    unwatched = was_in_downtime and m.rules[0].tracks == 1
    if unwatched:
        update_staleness(m, track, state.cursor)
    if step and time > state.cursor:
        steps = step_index(time, step) - state.index
        if steps > 1:
            _skip(m, track, steps - 1)
        if steps > 0:
            close_step(m, track)
        offset = _offset(time, state.index * step)
        if offset > state.offset:
            add_standing(m, track, m.gathered[track, LATEST], offset - state.offset, True)
        state.offset = offset
    state.cursor = max(state.cursor, time)
    if expire(m, track, time) or was_in_downtime != in_downtime(m, track):
        mark_evidence_changed(m, track)
    if unwatched:
        update_staleness(m, track, time)


@internal
def close_step(m: Memory, track: int) -> None:
    state, rules = m.tracks[track], m.rules[0]
    add_standing(m, track, m.gathered[track, LATEST], rules.step - state.offset, True)
    take_step(m, track, state.index * rules.step, (state.index + 1) * rules.step)
    unwatched = rules.tracks == 1 and in_downtime(m, track)
    state.index += 1
    state.offset, state.touched = 0.0, False
    state.idle += 1
    if state.belief_steady and state.path_steady and (unwatched or not rules.every):
        state.stride = NEVER
    elif is_leaping(m, track):
        state.stride = _leap(m, track)
    elif state.idle < (_PATIENCE_IN_DOWNTIME if unwatched else PATIENCE) + 2 * len(m.owner):
        state.stride = 1  # a skip lengthens the segment that was open halfway, so typical lengths must be over by then
    else:
        state.stride = state.idle if unwatched else state.idle // 32


@inlined
def _leap(m: Memory, track: int) -> int:
    """Leaves real steps at both ends of the downtime: for `linger`, and to notice a path that is steady."""
    state, rules, size = m.tracks[track], m.rules[0], len(m.owner)
    if state.idle < 2 * size + 4:
        return 1
    middle = max(1, step_index(rules.downtime_end, rules.step) - state.index - size)
    return int(middle if size <= MOST_FOR_POWERS else min(middle, max(state.idle, MOST_REPEATS)))


@internal
def take_step(m: Memory, track: int, start: float, end: float) -> None:
    """Takes one step of an HMM on what has been gathered, keeps it, and decodes."""
    state, rules, decoding = m.tracks[track], m.rules[0], role_of(m, track) != HEAD
    weigh_open_step(m, track, 0.0)
    gain = step_scores(m, m.scores[track], is_moving(m, track))
    if rules.tracing:
        trace(m, track, -1, -1, 1.0, start, end)
    # The first step after a change weighs both the old evidence and the new, so it shows nothing about the next.
    state.belief_steady = state.idle > 0 and same(m.beliefs[track], m.fresh, 1e-14, 0.0)
    steady = state.idle > 0 and same(m.scores[track], m.reached, 1e-11, 1e-11)
    copy(m.fresh, m.beliefs[track])
    copy(m.reached, m.scores[track])
    clear_gathered(m, track)
    state.steps += 1
    if decoding:
        steady &= decode(m, track, start, gain)
    state.ended, state.unobserved_ended = end, unobserved_by(m, track, end)
    state.path_steady, state.steady_steps = steady, state.steady_steps + 1 if steady else 0
    if steady and decoding:
        best = best_of(m.kept[track])
        stays = m.origins[best] == best and m.leaves[track, best] == state.root
        narrow(m, track, state.steps, rules.window)
        state.path_steady = stays and state.steps - state.oldest < state.steady_steps
    if rules.learning:
        learn(m, KEEP, track, 1)
    if rules.cycling:
        follow_cycle(m, track, False)


@internal
def _skip(m: Memory, track: int, steps: int) -> None:
    """Passes over whole steps of unchanged evidence."""
    state, rules = m.tracks[track], m.rules[0]
    add_standing(m, track, m.gathered[track, LATEST], rules.step - state.offset, True)
    if rules.tracing:
        trace(m, track, -1, -1, float(steps), state.index * rules.step, (state.index + steps) * rules.step)
    weigh_open_step(m, track, 0.0)
    if not state.belief_steady:
        repeat_step(m, track, steps)
        _match_scores(m, track)
    clear_gathered(m, track)
    _skip_paths(m, track, steps)
    if rules.learning:
        learn(m, KEEP, track, steps)
    state.steps += steps
    state.index += steps
    state.idle += steps
    state.steady_steps += steps if state.path_steady else 0
    state.offset, state.ended = 0.0, state.index * rules.step
    state.unobserved_ended = unobserved_by(m, track, state.ended)


@inlined
def _skip_paths(m: Memory, track: int, steps: int) -> None:
    """Paths that are still changing each stay where they are, if they can. Others spend it in the open segment."""
    state = m.tracks[track]
    lingering = m.rules[0].lingers and not state.path_steady
    gain = linger(m, m.scores[track], steps) if lingering else 0.0
    if role_of(m, track) == HEAD:
        return
    if not (state.path_steady or is_leaping(m, track)):
        state.inexact_until = max(state.inexact_until, state.steps + steps + 1)
    if lingering:
        state.lag += gain - linger(m, m.kept[track], steps)
        return
    if not state.path_steady:
        # There must be an open segment, and it must reach into the silence.
        narrow(m, track, state.steps, 0 if m.runs[state.root].state == NO_STATE else state.idle // 2)
        if not _can_stay(m, m.runs[state.root].state):
            state.broken = m.runs[state.root].first
    slide(m, track, steps)


@inlined
def _match_scores(m: Memory, track: int) -> None:
    """In a chain that cycles, other states may be possible after a skip than before. Viterbi then starts from them."""
    belief, scores, agree = m.beliefs[track], m.scores[track], True
    for state in range(len(belief)):
        agree &= (belief[state] == 0) == (scores[state] == -math.inf)
    if not agree:
        for state in range(len(belief)):
            scores[state] = log_of(belief[state])
        if role_of(m, track) != HEAD:
            m.tracks[track].diverged, m.tracks[track].inexact_until = True, NEVER


@inlined
def _can_stay(m: Memory, state: int) -> bool:
    can = False
    for substate in range(len(m.owner)):
        can |= m.owner[substate] == state and log_stay(m, substate) > -math.inf
    return can


@internal
def follow(m: Memory, track: int, time: float) -> None:
    """Runs the track's timers up to this time, and shows nobody."""
    while next_timer(m, track) <= time:
        move_to(m, track, next_timer(m, track))


@internal
def place(m: Memory, track: int, entry: int) -> None:
    """Brings the track to a reading's time, and applies the reading. In an HMM without `step`, any news is a step."""
    state, rules, time = m.tracks[track], m.rules[0], m.entries[entry].time
    if not state.started:
        start_track(m, track, time)
    follow(m, track, time)
    move_to(m, track, time)
    news = take(m, track, entry)
    if rules.step:
        mark_evidence_changed(m, track)
        state.touched = True
        return
    if news if rules.moving else is_counted(m, entry):
        if rules.tracing:
            add_standing(m, track, m.evidence, 0.0, True)
        if not rules.moving:
            _add_samples(m, track, time)
        else:
            if track == slot_of(m, track) * rules.tracks:
                copy(m.beliefs[track], m.carried[slot_of(m, track)])
            state.step_length += (time - state.ended - state.step_length) / max(1, min(state.steps, _STEPS_AVERAGED))
            take_step(m, track, time, time)
    expire(m, track, time)


@inlined
def _add_samples(m: Memory, track: int, time: float) -> None:
    """A posterior's held values may yet be replaced, so they stay out of the belief, and are added when it is shown."""
    copy(m.gathered[track, EACH], m.evidence)
    if step_belief(m, track):
        copy(m.fresh, m.beliefs[track])
    clear_gathered(m, track)
    if m.rules[0].tracing:
        trace(m, track, -1, -1, 1.0, time, time)
    m.tracks[track].steps, m.tracks[track].ended = m.tracks[track].steps + 1, time
