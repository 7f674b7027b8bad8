"""How long a cycle has left, from the belief and the chance that it lasts so long from each substate."""

import math

from stream.estimators.discrete.online.memory import Memory, optional
from stream.estimators.discrete.online.records import IN_CYCLE
from stream.inference.chains.filtering import probability_of
from stream.inference.jit.compiled import internal


@optional
def forecast_remaining(m: Memory, slot: int, in_open_step: bool) -> None:
    estimate, rules, head = m.estimates[slot], m.rules[0], slot * m.rules[0].tracks
    length = rules.step or m.tracks[head].step_length
    if m.phases[estimate.state] != IN_CYCLE or not length:
        estimate.remaining_low, estimate.remaining_median, estimate.remaining_high = 0.0, -1.0, 0.0
        return
    belief, weights = m.fresh if in_open_step else m.beliefs[head], m.group_weights
    for group in range(len(weights)):
        weights[group] = 0.0
    for substate in range(len(belief)):
        if m.age_groups[substate] >= 0:
            weights[m.age_groups[substate]] += probability_of(belief[substate])
    # The belief is that at the end of a step, and the estimate's time may be before or after it.
    ahead = (m.tracks[head].index + in_open_step) * rules.step - estimate.time if rules.step else 0.0
    ahead = max(ahead, 0.0) if m.tracks[head].belief_steady else ahead
    estimate.remaining_low = _seconds_until(m, 0.9, length, ahead)
    estimate.remaining_median = _seconds_until(m, 0.5, length, ahead)
    estimate.remaining_high = _seconds_until(m, 0.1, length, ahead)


@internal
def _seconds_until(m: Memory, chance: float, length: float, ahead: float) -> float:
    """When the chance that the cycle still goes on has fallen to this."""
    low, high = 0, len(m.horizons) - 1
    above, below = _going_on(m, low), _going_on(m, high)
    if above <= chance or below > chance:
        return 0.0 if above <= chance else math.inf
    while high - low > 1:
        middle = (low + high) // 2
        found = _going_on(m, middle)
        if found > chance:
            low, above = middle, found
        else:
            high, below = middle, found
    steps = m.horizons[low] + (m.horizons[high] - m.horizons[low]) * (above - chance) / (above - below)
    return max(0.0, math.floor(10 * (steps * length + ahead) + 0.5) / 10)


@internal
def _going_on(m: Memory, horizon: int) -> float:
    total = 0.0
    for group in range(len(m.group_weights)):
        total += m.group_weights[group] * m.survival[horizon, group]
    return total
