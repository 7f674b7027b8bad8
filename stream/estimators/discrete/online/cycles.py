"""Decides when a cycle has started or finished. The estimate's state follows these decisions, so the two agree."""

from stream.estimators.discrete.online.memory import Memory, add_event, optional, role_of, slot_of
from stream.estimators.discrete.online.records import CLOSED, FINISHED, IN_CYCLE, NO_STATE, STARTED
from stream.estimators.discrete.online.staleness import unobserved_by
from stream.inference.chains.filtering import probability_of
from stream.inference.chains.viterbi import best_of
from stream.inference.jit.compiled import inlined


@optional
def follow_cycle(m: Memory, track: int, settled: bool) -> None:
    """Called after each step, and whenever the decoder has `settled` on a new open segment.

    Either can decide. The decoder alone would be too slow, since with a typical length its paths may disagree for as
    long as the cycle lasts. The belief alone would miss a short cycle that only hindsight shows.
    """
    slot, state = slot_of(m, track), m.tracks[track]
    entity = m.entities[slot]
    if role_of(m, track) != CLOSED:
        return
    number = state.root if settled else m.leaves[track, best_of(m.kept[track])]
    phase = m.phases[m.runs[number].state]
    if phase == entity.phase:
        return
    if settled:
        if m.runs[number].start < entity.cycle_decided:
            return  # the belief has dealt with that time already
    elif state.ended <= entity.cycle_decided or not _is_certain(m, track, phase, number == state.root):
        return

    run = m.runs[number]
    while run.parent and m.runs[run.parent].state != NO_STATE and m.phases[m.runs[run.parent].state] == phase:
        run = m.runs[run.parent]
    # If hindsight has gone back on the last event, the best that can be said is that the change is now.
    boundary = run.start if phase == IN_CYCLE else run.before
    unobserved = run.unobserved_start if phase == IN_CYCLE else run.unobserved_before
    now = max(_step_end(m, track) if settled else state.ended, entity.cycle_decided)
    if boundary < entity.cycle_boundary:
        boundary, unobserved = now, unobserved_by(m, track, now)
    if phase == IN_CYCLE:
        add_event(m, slot, STARTED, now, boundary, boundary, 0)
    elif entity.phase == IN_CYCLE:
        add_event(m, slot, FINISHED, now, entity.cycle_boundary, boundary, 0)
        m.events[m.tally[0].events - 1].unobserved = unobserved - entity.cycle_unobserved
        entity.cycles += 1
    # A decision of the decoder's speaks only of the past, so it leaves the time since open to further ones.
    entity.cycle_decided = m.runs[number].start if settled else state.ended
    entity.phase, entity.cycle_boundary, entity.cycle_unobserved, entity.unshown = phase, boundary, unobserved, True


@inlined
def _step_end(m: Memory, track: int) -> float:
    """The decoder settles while a step is being taken, before the track's `ended` has moved."""
    state, step = m.tracks[track], m.rules[0].step
    end = min((state.index + 1) * step, m.entities[slot_of(m, track)].clock)
    for source in range(0 if step else len(m.inputs)):
        end = max(end, m.holds[track, source].stamp)
    return float(max(end, state.ended))


@inlined
def _is_certain(m: Memory, track: int, phase: int, in_open_segment: bool) -> bool:
    """While the estimate is stale the belief only drifts, which decides nothing."""
    chance = 0.0
    for substate in range(len(m.owner)):
        if m.phases[m.owner[substate]] == phase:
            chance += probability_of(m.beliefs[track, substate])
    needed = 0.5 if in_open_segment else m.rules[0].cycle_certainty
    return bool(chance >= needed and m.tracks[track].stale_from >= m.tracks[track].ended)
