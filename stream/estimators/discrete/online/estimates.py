"""Turns the head track into an estimate, and decides when that is sent."""

import math

from stream.estimators.discrete.online.evidence import is_moving, weigh_open_step
from stream.estimators.discrete.online.memory import HELD, MISSING, QUIET, VALUE, Memory
from stream.estimators.discrete.online.survivors import advance_scores, copy
from stream.inference.arrays import Floats
from stream.inference.chains.filtering import add_logs, log_of, normalise_logs, probability_of
from stream.inference.chains.viterbi import best_of
from stream.inference.jit.compiled import inlined, internal

READING, TIMER, OTHER = range(3)

_MERGE_SECONDS = 1.0
_STEPS_UNMERGED = 256
_ROUNDING = 1e-12
_MOST_EVIDENCE = 1e6
"""Stands for certainty, since JSON has no infinity."""
_SURPRISE_SPAN = 32
_MOST_SURPRISE = 20.0
"""What one reading can add, so that a lone outlier is not taken for a model that does not fit."""


@internal
def show(m: Memory, slot: int, time: float, cause: int) -> None:
    """Brings the estimate up to date after a reading, a timer or something else, and sends it if it is due."""
    rules, entity, estimate, head = m.rules[0], m.entities[slot], m.estimates[slot], slot * m.rules[0].tracks
    probabilities, figures = m.probabilities, m.figures[slot]
    decoded = _read_track(m, head)
    moved = estimate.revision == 0 or decoded != estimate.decoded
    for state in range(len(probabilities)):
        moved |= abs(probabilities[state] - figures[state]) > _ROUNDING
    for source in range(len(m.inputs)):
        moved |= m.holds[head, source].status != m.statuses[slot, source]
    if not (moved or cause == READING or (cause == TIMER and rules.every)):
        return

    state, decision = _choose_state(m, estimate.state if estimate.state >= 0 else rules.first_state), estimate.decision
    likeliest = best_of(probabilities)
    if probabilities[likeliest] >= rules.decide_at - _ROUNDING:
        decision = likeliest
    urgent = state != estimate.state or decision != estimate.decision
    estimate.time = max(estimate.time, time)
    if state != estimate.state:
        estimate.since = estimate.time
    estimate.state, estimate.decision, estimate.decoded = state, decision, decoded
    estimate.revision += 1
    copy(probabilities, figures)
    _explain(m, slot, head)
    if cause == READING:
        _add_surprise(m, slot)

    entity.pending = True
    if rules.every:
        if moved or cause != READING or not rules.step:
            send(m, slot)
    elif urgent or entity.clock >= merge_due(m, slot):
        send(m, slot)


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
    if not rules.moving or (rules.step and state.started and (state.touched or state.offset > 0)):
        weigh_open_step(m, track, rules.step - state.offset)
        belief = m.fresh
        if rules.moving:
            advance_scores(m, scores, is_moving(m, track))
            scores = m.reached
    for owner in range(len(believed)):
        believed[owner] = 0.0
    for substate in range(len(belief)):
        believed[m.owner[substate]] += probability_of(belief[substate])
    for owner in range(len(believed)):
        m.probabilities[owner] = min(believed[owner], 1.0)
    if rules.confidence < 1:
        _temper(m, belief)
    return int(m.owner[best_of(scores)]) if rules.moving else 0


@internal
def _temper(m: Memory, belief: Floats) -> None:
    """Raises the probabilities to the power of `confidence`. That can bring back one that had underflowed."""
    logs = m.probabilities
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
def _choose_state(m: Memory, present: int) -> int:
    """States that have reached thresholds of their own come first, then those with none, each by probability."""
    rules, probabilities = m.rules[0], m.probabilities
    best, best_rank, present_rank = 0, -1, -1
    for state in range(len(probabilities)):
        rank = 1
        if m.thresholds[state] < math.inf:
            level = m.thresholds[state] - (rules.hysteresis if state == present else 0.0)
            rank = 2 if probabilities[state] >= level - _ROUNDING else 0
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
        m.statuses[slot, source] = status
        estimate.unwell += status >= MISSING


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
def _add_surprise(m: Memory, slot: int) -> None:
    """How much less likely the values in hand are than usual for the states believed. Its mean is 0 if they fit."""
    excess, heard = 0.0, False
    for source in range(len(m.inputs)):
        if m.entry_statuses[0, source] == VALUE:
            heard = True
            for state in range(len(m.probabilities)):
                if m.believed[state] > 0 and m.entry_logs[0, source, state] > -math.inf:
                    excess -= m.believed[state] * (m.entry_logs[0, source, state] + m.entropy[source, state])
    if heard:
        estimate = m.estimates[slot]
        estimate.surprise += (min(excess, _MOST_SURPRISE) - estimate.surprise) / _SURPRISE_SPAN


@internal
def send(m: Memory, slot: int) -> None:
    entity, estimate, tally = m.entities[slot], m.estimates[slot], m.tally[0]
    entity.pending, estimate.sent_at, estimate.slot = False, entity.clock, slot
    m.sent[tally.sent] = estimate
    copy(m.figures[slot], m.sent_figures[tally.sent])
    for source in range(len(m.inputs)):
        m.sent_statuses[tally.sent, source] = m.statuses[slot, source]
    tally.sent += 1
