"""Raises an alert once its condition has held for long enough, and clears it when that ends."""

import math

from stream.estimators.discrete.online.abnormality import forget_baselines, is_abnormal
from stream.estimators.discrete.online.memory import Memory, add_event, closed_track, optional
from stream.estimators.discrete.online.records import CLEARED, ON_STALE, ON_STATE, RAISED
from stream.inference.jit.compiled import inlined


@optional
def update_alerts(m: Memory, slot: int, time: float, ending: bool) -> None:
    """Follows the estimate as it stands at this time, and sets the timer. `ending` clears them all."""
    entity = m.entities[slot]
    entity.alert_due = math.inf
    for number in range(len(m.alert_rules)):
        alert, wait = m.alerts[slot, number], m.alert_rules[number].wait
        holds = not ending and _holds(m, slot, number)
        if holds:
            alert.since = min(alert.since, max(time, alert.changed_at))
            if m.alert_rules[number].subject == ON_STATE:
                _pause_while_stale(m, slot, number, time)
        due = alert.since + wait + alert.unobserved
        if due >= alert.stale_from:
            due = math.inf
        if not alert.active and (due <= time if holds else due < time):
            alert.active, alert.changed_at = True, due
            add_event(m, slot, RAISED, due, alert.since, due, number)
        if not holds:
            if alert.active:
                alert.active, alert.changed_at = False, max(time, alert.changed_at)
                add_event(m, slot, CLEARED, alert.changed_at, alert.since, alert.changed_at, number)
            alert.since, alert.stale_from, alert.unobserved = math.inf, math.inf, 0.0
        elif not alert.active:
            entity.alert_due = min(entity.alert_due, due)
    if ending and m.rules[0].scoring:
        forget_baselines(m, slot)


@inlined
def _pause_while_stale(m: Memory, slot: int, number: int, time: float) -> None:
    """Stale time does not count. If it did, an outage would end in an alert before the state shown had caught up."""
    alert = m.alerts[slot, number]
    if m.estimates[slot].stale:
        began = min(time, m.tracks[slot * m.rules[0].tracks].stale_from)
        alert.stale_from = min(alert.stale_from, max(began, alert.since))
    else:
        alert.unobserved += max(0.0, time - alert.stale_from)
        alert.stale_from = math.inf


@inlined
def _holds(m: Memory, slot: int, number: int) -> bool:
    rule, estimate, held = m.alert_rules[number], m.estimates[slot], m.alerts[slot, number].since < math.inf
    if rule.subject == ON_STALE:
        return bool(estimate.stale)
    if rule.subject == ON_STATE:
        # A stale belief drifts, and that is no news. The last state that was known stands.
        return bool(held if estimate.stale or not estimate.readings else m.alert_states[number, _state(m, slot)])
    return is_abnormal(m, slot, rule.log_period, held)


@inlined
def _state(m: Memory, slot: int) -> int:
    """The state that is shown waits for a cycle's events. While a batch is coming in, they are far behind."""
    rules, estimate = m.rules[0], m.estimates[slot]
    behind = estimate.as_of - m.tracks[closed_track(m, slot)].ended > rules.lateness + 2 * rules.step
    return int(estimate.decoded if rules.cycling and behind and m.entities[slot].burst_age > 0 else estimate.state)
