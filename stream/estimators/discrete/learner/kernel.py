"""What the online kernel asks of the learner, and what the learner takes from each step."""

import math

from stream.estimators.discrete.learner.bursts import add_burst, add_cycle, fit_cycles, fit_longest_pause
from stream.estimators.discrete.learner.clusters import add_sample
from stream.estimators.discrete.learner.faults import SUSPECT, is_unusual, may_learn
from stream.estimators.discrete.learner.forecast import extend_trace, forecast, risen_at
from stream.estimators.discrete.learner.levels import fit_levels, fit_moves, weigh_value
from stream.estimators.discrete.learner.memory import (
    CYCLES_TO_JUDGE,
    CYCLES_TO_TRUST,
    PAUSING,
    RESTING,
    STARTING,
    WORKING,
    Learned,
    pin_learned,
    pinned_learned,
)
from stream.estimators.discrete.learner.progress import pause_odds, predict, set_moves, steer
from stream.estimators.discrete.online.learning import COPY, KEEP, PREDICT, REFIT, SHOW, WEIGH
from stream.estimators.discrete.online.memory import Memory, closed_track, slot_of
from stream.estimators.discrete.online.records import HELD, IN_CYCLE
from stream.estimators.discrete.online.staleness import unobserved_by
from stream.inference.arrays import Floats
from stream.inference.chains.filtering import probability_of
from stream.inference.jit.compiled import inlined, internal, no_alloc
from stream.inference.jit.pinning import Bytes

_CYCLES_TO_BE_OVERDUE = 8
_LONGEST_SAMPLE = 60.0
_STEPS_BETWEEN_FITS, _UNUSUAL_BETWEEN_FITS = 128, 4


@no_alloc
def install_learned(room: Bytes, own: Learned) -> None:
    pin_learned(room, own)


def learn(m: Memory, task: int, track: int, number: int) -> None:
    """See `online.learning`."""
    own: Learned = pinned_learned(m.learner)
    slot, tracks = slot_of(m, track), m.rules[0].tracks
    role, state, step = track - slot * tracks, m.tracks[track], m.rules[0].step
    start = state.index * step if step else state.cursor
    if task == WEIGH:
        entry, source = number // len(m.inputs), number % len(m.inputs)
        _weigh(m, own, track, source, m.entry_logs[entry, source])
    elif task == PREDICT:
        before = own.progress[slot, role]
        before.started &= state.steps > 0
        if not step and unobserved_by(m, track, start) > state.unobserved_ended:
            before.blind = before.stale = True  # the outage had no steps of its own
        # To fall silent in a quiet spell is just what a device that reports on change would do.
        on_change = before.mode == PAUSING and m.holds[track, 0].status == HELD and m.holds[track, 0].regularity <= 0
        stale = state.stale_from <= start and not on_change
        odds = predict(own, slot, role, m.values[track, 0], start, start + step, stale, m.evidence)
        set_moves(own, slot, role, m.moves.chances, m.moves.logs)
        if not math.isnan(odds):
            steer(m.beliefs[track], m.moves.chances, m.evidence, own.trial[0].active, odds)
    elif task == KEEP:
        now, heard = own.trial[0], number
        if not now.blind and state.stale_from < start + number * step:  # it slept into an outage
            heard = min(number, 1 + int(max(0.0, state.stale_from - start) / step)) if step else number
        end = start + heard * step
        if not now.blind:
            now.last_seen, now.last_active = end, end if now.active else now.last_active
        restless = now.mode in (STARTING, PAUSING) and not now.blind
        # After a late reading, the closed track takes some steps again.
        if track == closed_track(m, slot) and (tracks == 1 or start >= own.habits[slot].last_seen):
            restless |= _learn_from_step(m, own, slot, track, heard, start, end)
        if heard < number:
            now.blind = now.stale = True
        own.progress[slot, role] = now
        state.belief_steady &= not restless
    elif task == COPY:
        own.progress[slot, number - slot * tracks] = own.progress[slot, role]
    elif task == SHOW:
        _show(m, own, slot, number > 0)
    elif task == REFIT:
        _refit(m, own, slot)
        _refit_cycles(own, slot, own.habits[slot].last_seen, own.habits[slot].in_cycle)


@internal
def _weigh(m: Memory, own: Learned, track: int, source: int, logs: Floats) -> None:
    """The config's numbers, which are in `logs` already, serve until every level has been found."""
    slot = slot_of(m, track)
    habits, value = own.habits[slot], m.values[track, m.inputs[source].first_column]
    for learned in range(len(own.sources)):
        if own.sources[learned] == source and (habits.levels == len(logs) or not (learned or habits.given)):
            weigh_value(own, slot, learned, value, own.weightings[learned], logs)


@inlined
def _learn_from_step(m: Memory, own: Learned, slot: int, track: int, steps: int, start: float, end: float) -> bool:
    """Returns whether the model is changing, so that the track must not sleep."""
    habits, now, before = own.habits[slot], own.trial[0], own.progress[slot, track - slot * m.rules[0].tracks]
    if not habits.steps:
        habits.first_seen = habits.last_seen = habits.block_start = start
    seconds, habits.last_seen = end - max(start, habits.last_seen) if end > start else end - habits.last_seen, end
    if end == start and before.stale:
        seconds = habits.pace
    habits.pace += (seconds / steps - habits.pace) / (1 if end > start else max(1, min(habits.steps, 256)))
    if now.blind:
        return False
    habits.steps += steps
    hold = m.holds[track, 0]
    if now.active != before.active:  # a device that reports on change does not wait for its heartbeat to say this
        on_time = end > start and abs(hold.gap - hold.pace) <= 0.05 * hold.pace
        # After a rest it may be on time by chance, so the fall before must have been on time too.
        habits.sampled_every = hold.pace if on_time and (habits.sampled_every or before.active) else 0.0

    level = int(now.active)
    for state in range(2, len(own.rests) if now.active else 0):
        if probability_of(m.beliefs[track, state]) > probability_of(m.beliefs[track, level]):
            level = state
    own.counts[slot, level if now.lost else habits.level, level] += 1
    own.counts[slot, level, level] += steps - 1
    habits.level = level

    if before.active and (now.lost or not now.active):
        ended = before.last_seen if now.lost else start
        add_burst(own, slot, before.since, ended, before.peak, before.partial or now.lost, before.mode == STARTING)
    if now.lost and before.started:
        habits.unheard += start - before.last_seen
        if before.mode == PAUSING and habits.bursts:
            odds = pause_odds(own, slot, before.last_seen - before.since, before.since - before.began, before.longest)
            own.bursts[slot, habits.bursts - 1].partial |= now.active or odds > 1
    in_cycle = not own.rests[level] if own.custom[0] else now.mode != RESTING
    turned = in_cycle != habits.in_cycle or now.lost
    if turned:
        extend_trace(own, slot, 0.0, 0.0, start, True)
        if own.custom[0] and habits.in_cycle and not (now.lost or habits.partial) and start > habits.began:
            add_cycle(own, slot, habits.began, start - habits.began)
        habits.in_cycle, habits.began, habits.rest_fitted, habits.partial = in_cycle, start, 0.0, now.lost
    if turned or (now.mode == RESTING) != (before.mode == RESTING):
        _refit_cycles(own, slot, start, before.mode == WORKING and now.mode == WORKING and not now.lost)
    elif not (in_cycle or now.mode != RESTING) and end - habits.began > 2 * max(habits.usual_rest, habits.rest_fitted):
        # This rest is far longer than any so far, which may show the others to have been pauses.
        habits.rest_fitted = end - habits.began
        _refit_cycles(own, slot, end, False)
    elif before.mode == PAUSING and now.mode == WORKING and habits.cycles_seen < CYCLES_TO_JUDGE:
        fit_longest_pause(own, slot, start)  # if these stops are all the rest that it gets, no cycle would ever end
    if hold.status != HELD:
        return False
    if extend_trace(own, slot, m.values[track, 0], seconds, end, False) and in_cycle:
        forecast(own, slot, max(end - habits.began, 1e-3))
    was_faulty = habits.faulty
    restless = _take_sample(m, own, slot, track, steps)
    # An alert must not wait for the next reading.
    watched = m.rules[0].scoring and in_cycle and start - habits.began <= habits.overdue
    m.entities[slot].unshown |= habits.faulty != was_faulty or (watched and end - habits.began > habits.overdue)
    return bool(restless or watched)


@internal
def _refit_cycles(own: Learned, slot: int, now: float, working: bool) -> None:
    """Cycles are read in hindsight, so not while one is going on."""
    if not working:
        fit_cycles(own, slot, now)
    forecast(own, slot, 0.0)


@inlined
def _take_sample(m: Memory, own: Learned, slot: int, track: int, steps: int) -> bool:
    habits, sample, step = own.habits[slot], own.sample, m.rules[0].step
    for learned in range(len(sample)):
        source = own.sources[learned]
        hold = m.holds[track, source]
        held = hold.status == HELD and not (learned and min(hold.overdue, hold.rejected_from) < m.tracks[track].ended)
        sample[learned] = m.values[track, m.inputs[source].first_column] if held else math.nan
    if not habits.clusters:
        habits.value = habits.base = sample[0]
        habits.resolution = 1.0
    if m.holds[track, 0].stamp != habits.stamp or sample[0] != habits.value:
        habits.stamp, habits.previous, habits.value = m.holds[track, 0].stamp, habits.value, sample[0]
        habits.readings += 1
        units = sample[0] / habits.resolution
        while abs(units - math.floor(units + 0.5)) > 1e-3 and abs(units) < 1e6 and habits.resolution > 1e-30:
            habits.resolution, units = habits.resolution / 10, units * 10

    state = 0
    for other in range(1, len(own.rests)):
        level = own.levels[slot, other]
        state = other if level.seen and (sample[0] > level.boundary or not level.slope) else state
    unusual = is_unusual(own, slot, state)
    # A short step shows brief states, but the odd moments of a long cycle are no more of a fault for it.
    sample_length = max(m.inputs[0].independent_after, min(habits.usual_cycle / 10, _LONGEST_SAMPLE))
    samples = steps * (step / sample_length if step and m.inputs[0].latest else 1.0)
    if may_learn(own, slot, state, unusual, samples):
        add_sample(own, slot, float(steps))
        habits.unfitted += steps
        habits.unusual += steps * unusual
        if habits.unfitted >= min(_STEPS_BETWEEN_FITS, 4 + habits.steps / 8) or habits.unusual >= _UNUSUAL_BETWEEN_FITS:
            _refit(m, own, slot)
            return True
    return unusual and not habits.faulty


@internal
def _refit(m: Memory, own: Learned, slot: int) -> None:
    habits, tracks = own.habits[slot], m.rules[0].tracks
    habits.unfitted = habits.unusual = 0.0
    if habits.clusters and fit_levels(own, slot):
        _start_over(own, slot)
    fit_moves(own, slot)
    for track in range(slot * tracks, (slot + 1) * tracks):
        for source in range(len(m.inputs)):
            if m.holds[track, source].status == HELD:
                _weigh(m, own, track, source, m.said[track, source])


@inlined
def _start_over(own: Learned, slot: int) -> None:
    """Rest has become something else, so all that was counted by the old one is dropped."""
    habits, tracks = own.habits[slot], own.progress.shape[1]
    habits.bursts = habits.cycles = habits.cycles_seen = habits.blips = 0
    habits.faulty, habits.usual_cycle = False, 0.0
    for state in range(len(own.rests)):
        own.levels[slot, state].alarm = 0.0
        for target in range(len(own.rests)):
            own.counts[slot, state, target] = 0.0
    if habits.levels < 2:
        return
    active = habits.value > habits.first_boundary or not own.levels[slot, 0].seen
    since = risen_at(own, slot, habits.first_boundary) if active else habits.last_seen
    habits.first_seen = habits.first_seen if active else since  # if this is the first rest, none came before it
    for role in range(tracks + 1):
        now = own.progress[slot, role] if role < tracks else own.trial[0]
        now.mode, now.active, now.activity, now.partial = WORKING if active else RESTING, active, 1.0 * active, False
        now.since, now.began, now.longest, now.peak = since, since, 0.0, habits.value
    habits.in_cycle, habits.began = active and not own.custom[0], since
    _refit_cycles(own, slot, since, False)


@inlined
def _show(m: Memory, own: Learned, slot: int, in_open_step: bool) -> None:
    habits, estimate = own.habits[slot], m.estimates[slot]
    now = own.trial[0] if in_open_step else own.progress[slot, 0]
    estimate.learning = habits.levels < len(own.rests) or habits.cycles_seen < CYCLES_TO_TRUST
    estimate.surprise = 0.0
    for state in range(len(own.rests)):
        estimate.surprise = max(estimate.surprise, own.levels[slot, state].alarm / SUSPECT)

    in_cycle = m.phases[estimate.state] == IN_CYCLE
    began = (habits.began if habits.in_cycle else estimate.time) if own.custom[0] else now.began
    elapsed = estimate.time - began
    estimate.remaining_low, estimate.remaining_median, estimate.remaining_high = 0.0, -1.0, 0.0
    if in_cycle and habits.median and not now.partial and (habits.cycles or elapsed < habits.high):
        # In a quiet spell that is likelier the end than a pause, the cycle may be over already.
        going_on = 0.0
        for state in range(len(own.rests)):
            going_on += 0.0 if own.rests[state] else m.probabilities[state]
        estimate.remaining_low = _left(habits.low - elapsed, going_on > 0.9)
        estimate.remaining_median = _left(habits.median - elapsed, going_on > 0.5)
        estimate.remaining_high = _left(habits.high - elapsed, going_on > 0.1)
    overdue = in_cycle and habits.cycles >= _CYCLES_TO_BE_OVERDUE and elapsed > habits.overdue
    overdue &= m.entities[slot].abnormality > 0 or not (now.blind or estimate.stale)  # an outage is no news
    m.entities[slot].abnormality = 1e6 if habits.faulty or overdue else 0.0


@inlined
def _left(seconds: float, going_on: bool) -> float:
    return float(max(0, math.floor(seconds + 0.5))) if going_on else 0.0
