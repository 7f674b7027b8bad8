"""Turns the head track into an estimate, and decides when that is sent."""

import math

from stream.estimators.discrete.online.abnormality import score_reading
from stream.estimators.discrete.online.alerts import update_alerts
from stream.estimators.discrete.online.learning import SHOW, learn
from stream.estimators.discrete.online.memory import Memory, closed_track, copy, optional
from stream.estimators.discrete.online.records import HELD, MISSING, QUIET, REJECTING, UNKNOWN, VALUE
from stream.estimators.discrete.online.recursion import is_moving, step_scores, weigh_open_step
from stream.estimators.discrete.online.remaining import forecast_remaining
from stream.estimators.discrete.online.staleness import REJECTIONS_IN_A_ROW
from stream.inference.arrays import Floats
from stream.inference.chains.filtering import add_logs, log_of, normalise_logs, probability_of
from stream.inference.chains.viterbi import best_of
from stream.inference.jit.compiled import inlined, internal

READING, TIMER, OTHER = range(3)

_MERGE_SECONDS = 1.0
_STEPS_UNMERGED = 256
_LEVELS_KEPT = 50
"""Of a backlog, history keeps each estimate in which a probability has reached another of so many levels."""
_ROUNDING = 1e-12
_MOST_EVIDENCE = 1e6
"""Stands for certainty, since JSON has no infinity."""
_SURPRISE_SPAN = 32
_MOST_SURPRISE = 20.0
"""What one reading can add, so that a lone outlier is not taken for a model that does not fit."""
_WILD = 10.0
"""A reading this surprising that also changes the answer shows at once."""


@internal
def show(m: Memory, slot: int, time: float, cause: int) -> None:
    """Brings the estimate up to date after a reading, a timer or something else, and sends it if it is due."""
    rules, entity, estimate, head = m.rules[0], m.entities[slot], m.estimates[slot], slot * m.rules[0].tracks
    probabilities, figures = m.probabilities, m.figures[slot]
    as_of = max(time, m.tracks[head].cursor)
    stale = m.tracks[head].stale_from <= as_of
    decoded = _read_track(m, head)
    urgent = stale != estimate.stale
    moved = urgent or entity.unshown or estimate.revision == 0 or decoded != estimate.decoded
    visible = False
    for state in range(len(probabilities)):
        moved |= abs(probabilities[state] - figures[state]) > _ROUNDING
        visible |= int(probabilities[state] * _LEVELS_KEPT + 0.5) != int(figures[state] * _LEVELS_KEPT + 0.5)
    for source in range(len(m.inputs)):
        moved |= _status(m, slot, source) != m.statuses[slot, source]
    if not (moved or cause == READING or (cause == TIMER and rules.every)):
        return

    overturned = _decide(m, slot, as_of)
    if cause == READING and not rules.learning:
        _add_surprise(m, slot, overturned and estimate.revision > 0)
    estimate.time, estimate.as_of = max(estimate.time, as_of), as_of
    estimate.decoded, estimate.stale, estimate.revision = decoded, stale, estimate.revision + 1
    copy(probabilities, figures)
    _explain(m, slot, head)
    if rules.learning:
        learn(m, SHOW, head, int(_shows_open_step(m, head)))
    elif rules.cycling:
        forecast_remaining(m, slot, _shows_open_step(m, head))
    if rules.scoring and cause == READING:
        score_reading(m, slot, as_of)
    if len(m.alert_rules):
        update_alerts(m, slot, as_of, False)

    entity.pending, entity.unshown = True, False
    if rules.every:
        if moved or cause != READING or not rules.step:
            send(m, slot)
    elif urgent or overturned or entity.clock >= merge_due(m, slot):
        send(m, slot)
    elif visible and entity.clock - as_of > 2 * _MERGE_SECONDS:
        # A backlog passes through hours between two publications, and history must not hold one belief over them.
        _put_out(m, slot, math.nan)


@inlined
def _decide(m: Memory, slot: int, time: float) -> bool:
    """Sets the state and the decision. Returns whether either has changed."""
    rules, estimate = m.rules[0], m.estimates[slot]
    state = _choose_state(m, estimate.state if estimate.state >= 0 else rules.first_state, m.entities[slot].phase)
    likeliest, changed = best_of(m.probabilities), state != estimate.state
    if changed:
        estimate.state, estimate.since = state, _changed_at(m, slot, state, time)
    if likeliest != estimate.decision and m.probabilities[likeliest] >= rules.decide_at - _ROUNDING:
        estimate.decision, estimate.decided_at, estimate.decided_readings = likeliest, time, estimate.readings
        changed = True
    return bool(changed)


@inlined
def _changed_at(m: Memory, slot: int, state: int, time: float) -> float:
    """A state that follows a cycle's event is dated by that event, which in a backlog is long before this time."""
    estimate, entity = m.estimates[slot], m.entities[slot]
    follows = m.rules[0].cycling and m.rules[0].tracks > 1 and estimate.state >= 0
    if follows and m.phases[state] == entity.phase and m.phases[estimate.state] != entity.phase:
        return float(min(time, max(m.tracks[closed_track(m, slot)].ended, entity.cycle_decided, estimate.since)))
    return time


@inlined
def _status(m: Memory, slot: int, source: int) -> int:
    rejecting = m.rejections[slot, source] >= REJECTIONS_IN_A_ROW
    return int(m.holds[slot * m.rules[0].tracks, source].status + REJECTING * rejecting)


@inlined
def _shows_open_step(m: Memory, track: int) -> bool:
    """If so, the belief shown is `m.fresh`: what the track's own will be if the held values last."""
    rules, state = m.rules[0], m.tracks[track]
    return bool(not rules.moving or (rules.step > 0 and state.started and (state.touched or state.offset > 0)))


@inlined
def merge_due(m: Memory, slot: int) -> float:
    """When movement that has not been sent must be.

    The drift of a long silence is sent ever more rarely, and that of a downtime only at its end.
    """
    rules = m.rules[0]
    if rules.every or not m.entities[slot].pending:
        return math.inf
    silence = (m.tracks[slot * rules.tracks].idle - _STEPS_UNMERGED) * rules.step
    return float(max(m.estimates[slot].sent_at + max(_MERGE_SECONDS, silence / 16), rules.downtime_end))


@inlined
def _read_track(m: Memory, track: int) -> int:
    """Fills `m.probabilities`, and returns the last state of the most probable path."""
    rules, state, believed = m.rules[0], m.tracks[track], m.believed
    belief, scores = m.beliefs[track], m.scores[track]
    if _shows_open_step(m, track):
        weigh_open_step(m, track, rules.step - state.offset)
        belief = m.fresh
        if rules.moving:
            step_scores(m, scores, is_moving(m, track))
            scores = m.reached
    for owner in range(len(believed)):
        believed[owner] = 0.0
    for substate in range(len(belief)):
        believed[m.owner[substate]] += probability_of(belief[substate])
    for owner in range(len(believed)):
        m.probabilities[owner] = min(believed[owner], 1.0)
    if rules.confidence < 1:
        temper(m, track, _shows_open_step(m, track))
    return int(m.owner[best_of(scores)]) if rules.moving else 0


@optional
def temper(m: Memory, track: int, fresh: bool) -> None:
    """Raises the probabilities to the power of `confidence`. That can bring back one that had underflowed."""
    logs, belief = m.probabilities, m.fresh if fresh else m.beliefs[track]
    for owner in range(len(logs)):
        logs[owner] = -math.inf
    for substate in range(len(belief)):
        logs[m.owner[substate]] = add_logs(logs[m.owner[substate]], log_of(belief[substate]))
    for owner in range(len(logs)):
        logs[owner] *= m.rules[0].confidence
    normalise_logs(logs)
    for owner in range(len(logs)):
        logs[owner] = probability_of(logs[owner])


@inlined
def _choose_state(m: Memory, present: int, phase: int) -> int:
    """States that have reached thresholds of their own come first, then those with none, each by probability.

    With a `cycle`, only the states that agree with the last event may be chosen.
    """
    rules, probabilities = m.rules[0], m.probabilities
    best, best_rank, present_rank = 0, -1, -1
    for state in range(len(probabilities)):
        rank = 1
        if m.thresholds[state] < math.inf:
            level = m.thresholds[state] - (rules.hysteresis if state == present else 0.0)
            rank = 2 if probabilities[state] >= level - _ROUNDING else 0
        if phase != UNKNOWN and m.phases[state] != phase:
            continue
        if rank > best_rank or (rank == best_rank and probabilities[state] > probabilities[best]):
            best, best_rank = state, rank
        if state == present:
            present_rank = rank
    if present_rank == best_rank:
        lead = probabilities[best] - probabilities[present]
        if lead <= rules.hysteresis or probabilities[best] < rules.threshold - _ROUNDING:
            return present
    return best


@inlined
def _explain(m: Memory, slot: int, track: int) -> None:
    """Each input's log likelihood ratio for the state shown, against the likeliest other."""
    estimate, probabilities, rival = m.estimates[slot], m.probabilities, -1
    for state in range(len(probabilities)):
        if state != estimate.state and (rival < 0 or _is_likelier(m, track, state, rival)):
            rival = state
    estimate.unwell = 0
    for source in range(len(m.inputs)):
        rule, status, push = m.inputs[source], m.holds[track, source].status, 0.0
        if rival >= 0:
            if status == HELD or not (rule.latest or m.rules[0].moving):
                push = _ratio(m.said[track, source], estimate.state, rival)
            if status == QUIET and rule.has_silence:
                push += _ratio(m.silence[source], estimate.state, rival)
        m.figures[slot, len(probabilities) + source] = math.floor(push * 1e4 + 0.5) / 1e4
        m.statuses[slot, source] = _status(m, slot, source)
        estimate.unwell += m.statuses[slot, source] >= MISSING


@inlined
def _is_likelier(m: Memory, track: int, state: int, other: int) -> bool:
    if m.probabilities[state] or m.probabilities[other]:
        return bool(m.probabilities[state] > m.probabilities[other])
    lead = 0.0  # both have underflowed, so the evidence itself must tell
    for source in range(len(m.inputs)):
        lead += _ratio(m.said[track, source], state, other)
    return lead > 0


@inlined
def _ratio(logs: Floats, state: int, rival: int) -> float:
    if logs[state] == logs[rival]:
        return 0.0
    return max(-_MOST_EVIDENCE, min(_MOST_EVIDENCE, float(logs[state] - logs[rival])))


@inlined
def _add_surprise(m: Memory, slot: int, overturned: bool) -> None:
    """How much less likely the values in hand are than usual for the states believed. Its mean is 0 if they fit."""
    estimate, excess, heard, samples = m.estimates[slot], 0.0, False, not m.rules[0].moving
    for source in range(len(m.inputs)):
        if m.entry_statuses[0, source] == VALUE:
            heard, samples = True, samples and not m.inputs[source].latest
            for state in range(len(m.probabilities)):
                if m.believed[state] > 0 and m.entry_logs[0, source, state] > -math.inf:
                    excess -= m.believed[state] * (m.entry_logs[0, source, state] + m.entropy[source, state])
    if heard:
        estimate.surprise += (min(excess, _MOST_SURPRISE) - estimate.surprise) / _SURPRISE_SPAN
    if heard and overturned:
        # A posterior's state never changes, so a sample that fits only a state long ruled out is as wild as any.
        excess -= math.log(m.figures[slot, estimate.state]) if samples else 0.0
        if excess > _WILD:
            estimate.surprise = max(estimate.surprise, min(2 * excess / _WILD, _MOST_SURPRISE))


@internal
def send(m: Memory, slot: int) -> None:
    entity, estimate = m.entities[slot], m.estimates[slot]
    entity.pending, estimate.sent_at, estimate.slot = False, entity.clock, slot
    _put_out(m, slot, entity.clock)


@internal
def _put_out(m: Memory, slot: int, sent_at: float) -> None:
    """With NaN for `sent_at`, it is for history alone."""
    tally = m.tally[0]
    m.sent[tally.sent] = m.estimates[slot]
    m.sent[tally.sent].sent_at, m.sent[tally.sent].slot = sent_at, slot
    copy(m.figures[slot], m.sent_figures[tally.sent])
    for source in range(len(m.inputs)):
        m.sent_statuses[tally.sent, source] = m.statuses[slot, source]
    tally.sent += 1
