"""Runs what has fallen due for one entity, in order: steps and holds, going stale, alerts, and merged estimates."""

import math

from stream.estimators.discrete.online.alerts import update_alerts
from stream.estimators.discrete.online.delays import due_by_clock
from stream.estimators.discrete.online.estimates import OTHER, TIMER, merge_due, send, show
from stream.estimators.discrete.online.evidence import in_downtime
from stream.estimators.discrete.online.lateness import advance_closed_track, find_closing_due
from stream.estimators.discrete.online.memory import Memory
from stream.estimators.discrete.online.stepping import move_to, next_timer
from stream.inference.jit.compiled import inlined, internal

RUNS_BY_STATE = 6
"""A timer, reading or ending takes at most three steps, and each opens at most a run for each state and a root."""
EVENTS_BY_ALERT = 6


@internal
def has_room(m: Memory, slot: int) -> bool:
    """Whether the buffers can take all that one timer, reading or ending may add. `EntityTable` grows them to match."""
    tally, tracks, runs = m.tally[0], m.rules[0].tracks, RUNS_BY_STATE * len(m.evidence)
    for track in range(slot * tracks, (slot + 1) * tracks):
        runs += m.tracks[track].runs
    return bool(
        tally.sent + 4 <= len(m.sent)
        and tally.live_runs + runs < len(m.runs)
        and tally.settled + runs <= len(m.segments)
        and tally.events + runs + EVENTS_BY_ALERT * len(m.alert_rules) <= len(m.events)
        and tally.live_entries + 1 < len(m.entries)
        and (tally.traced + 8 * (len(m.inputs) + 1) <= len(m.trace) or not m.rules[0].tracing)
    )


@inlined
def next_due(m: Memory, slot: int) -> float:
    stepping = due_by_clock(m, slot, next_timer(m, slot * m.rules[0].tracks))
    others = min(_closing_due(m, slot, -math.inf), _next_notice(m, slot)[1])
    return min(stepping, max(others, float(m.entities[slot].clock)), merge_due(m, slot))


@inlined
def head_time(m: Memory, slot: int, time: float) -> float:
    """This time, unless the head's timers have yet to reach it. Never before what the estimate already shows."""
    reached = due_by_clock(m, slot, time) <= m.entities[slot].clock
    return float(max(time if reached else -math.inf, m.estimates[slot].as_of))


@inlined
def _closing_due(m: Memory, slot: int, ending_at: float) -> float:
    if m.rules[0].tracks == 1:
        return math.inf
    find_closing_due(m, slot, ending_at)
    return float(m.entities[slot].closing_due)


@inlined
def _next_notice(m: Memory, slot: int) -> tuple[float, float]:
    """The next change that moves no track: its time, and when it is due by the clock."""
    entity, estimate = m.entities[slot], m.estimates[slot]
    if entity.unshown:
        return estimate.as_of, -math.inf
    stale_from = math.inf if estimate.stale else m.tracks[slot * m.rules[0].tracks].stale_from
    if stale_from <= entity.alert_due:
        return stale_from, due_by_clock(m, slot, stale_from)
    return entity.alert_due, max(entity.alert_due + entity.delay, entity.paused_until)


@internal
def run_timers(m: Memory, slot: int, clock: float, ahead: float, ending_at: float) -> bool:
    """Runs what is due by `clock`, then hurries the head up to `ahead` and the closed track up to `ending_at`.

    What is due comes first, since a tick might have run it already. False if it stopped for want of room.
    """
    entity, rules, head, hurried = m.entities[slot], m.rules[0], slot * m.rules[0].tracks, False
    while True:
        timer, closing = next_timer(m, head), _closing_due(m, slot, ending_at if hurried else -math.inf)
        stepping = clock if hurried and timer <= ahead else due_by_clock(m, slot, timer)
        notice, noticing = _next_notice(m, slot)
        noticing = clock if hurried and notice <= ahead else noticing
        due = min(stepping, closing, noticing, merge_due(m, slot))
        if due > clock:
            if hurried or ahead == -math.inf:
                return True
            hurried = True
            continue
        hurried = False
        if not has_room(m, slot):
            return False
        entity.clock, entity.changed = max(entity.clock, due), True
        if closing == due and not entity.unshown:
            advance_closed_track(m, slot)
        elif stepping == due and (timer <= notice or noticing > due):
            move_to(m, head, timer)
            if rules.tracks > 1 or not (rules.step and in_downtime(m, head)):
                show(m, slot, timer, TIMER)
        elif noticing == due:
            notice = max(notice, m.estimates[slot].as_of)
            show(m, slot, notice, OTHER)
            if len(m.alert_rules):
                update_alerts(m, slot, notice, False)
        else:
            send(m, slot)
