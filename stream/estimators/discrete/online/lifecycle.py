"""How an entity begins and ends, and how it goes on under a changed config."""

import math

from stream.estimators.discrete.online.alerts import update_alerts
from stream.estimators.discrete.online.estimates import OTHER, send, show
from stream.estimators.discrete.online.evidence import clear_gathered
from stream.estimators.discrete.online.lateness import join_tracks
from stream.estimators.discrete.online.learning import REFIT, learn
from stream.estimators.discrete.online.memory import Memory, closed_track
from stream.estimators.discrete.online.records import OFFLINE, UNHEARD
from stream.estimators.discrete.online.staleness import end_stale_interval, update_staleness
from stream.estimators.discrete.online.stepping import close_step, mark_evidence_changed, move_to
from stream.estimators.discrete.online.survivors import conclude, forget
from stream.inference.jit.compiled import inlined, internal


@internal
def clear(m: Memory, slot: int) -> None:
    """Goes back to the prior. Only the epoch, and which devices are offline, are remembered."""
    tracks, epoch = m.rules[0].tracks, m.estimates[slot].epoch
    for track in range(slot * tracks, (slot + 1) * tracks):
        forget(m, track)
        m.tracks[track] = m.blank_track[0]
        clear_gathered(m, track)
        for substate in range(len(m.prior)):
            m.beliefs[track, substate], m.scores[track, substate] = m.prior[substate], math.log(m.prior[substate])
        for source in range(len(m.inputs)):
            status = OFFLINE if m.holds[track, source].status == OFFLINE else UNHEARD
            m.holds[track, source] = m.blank_hold[0]
            m.holds[track, source].status, m.rejections[slot, source] = status, 0
            for state in range(len(m.evidence)):
                m.said[track, source, state], m.regularities[track, source, state] = 0.0, 0
    m.entities[slot], m.estimates[slot] = m.blank_entity[0], m.blank_estimate[0]
    m.entities[slot].cleared, m.estimates[slot].epoch, m.due[slot] = True, epoch, math.inf


@inlined
def finish(m: Memory, slot: int, clock: float, reset: bool) -> None:
    """Settles all that is open. Its timers must have run, and its closed track must have taken every reading."""
    entity, estimate, rules, closed = m.entities[slot], m.estimates[slot], m.rules[0], closed_track(m, slot)
    state, end = m.tracks[closed], clock - entity.delay
    entity.clock, entity.changed = clock, True
    if rules.step and state.started:
        move_to(m, closed, end)
        if state.touched:
            close_step(m, closed)
            state.cursor = state.index * rules.step
    conclude(m, closed, state.steps)
    end_stale_interval(m, closed, max(end, state.ended))
    mark_evidence_changed(m, closed)
    if rules.tracks > 1:
        join_tracks(m, slot)
    if reset:
        if len(m.alert_rules):
            update_alerts(m, slot, clock, True)
        clear(m, slot)
        for track in range(slot * rules.tracks, (slot + 1) * rules.tracks):
            m.tracks[track].cursor = end  # no late reading may take the new epoch back into the old
        entity.clock, entity.changed, entity.unshown = clock, True, True
        estimate.epoch = max(estimate.epoch + 1, math.floor(clock * 1000))
    if entity.unshown:
        show(m, slot, clock, OTHER)
    if entity.pending:
        send(m, slot)


@inlined
def take_up_new_config(m: Memory, slot: int, clock: float) -> None:
    """Wakes a track that is asleep, since new numbers or a label may move it."""
    entity, rules = m.entities[slot], m.rules[0]
    entity.clock, entity.changed, entity.reconfigured = clock, True, False
    for track in range(slot * rules.tracks, (slot + 1) * rules.tracks):
        if m.tracks[track].started:
            if rules.tracks == 1:
                move_to(m, track, clock)
            mark_evidence_changed(m, track)
            update_staleness(m, track, m.tracks[track].cursor)
    if rules.learning:
        learn(m, REFIT, closed_track(m, slot), 0)
    show(m, slot, clock if rules.tracks == 1 else m.estimates[slot].as_of, OTHER)
