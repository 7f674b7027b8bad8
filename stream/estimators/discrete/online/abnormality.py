"""Tells when an entity's readings have stopped fitting its model, at a set rate of false alarms.

No model fits every machine, so a value is `unusual` only if it is much more surprising than this entity's own values
have been, for that input and state. Each `Baseline` keeps the mean and variance of that surprise, and its `score` is
Page's cumulative sum: the log likelihood ratio that unusual values have become common. For independent values, a score
of log(n) comes by chance less than once in n of them. Values that are correlated count as fewer.
"""

import math
from typing import Any

from stream.estimators.discrete.online.memory import Memory, optional
from stream.estimators.discrete.online.records import REFUSED, VALUE
from stream.inference.jit.compiled import inlined

_WARM_UP, _SPAN = 30, 2000
"""How many values a baseline needs, and over how many it follows a drift."""
_DEVIATIONS, _LEAST_EXCESS, _MOST_EXCESS = 2.5, 1.5, 15.0
_USUAL_SHARE, _FAULTY_SHARE = 0.03, 0.45
_SUSPECT = 6.0
"""Above this score a baseline learns nothing, or it would absorb the fault."""
_MOST_SCORE = 40.0
_FADING = 0.01
"""What each ordinary value takes off the scores of the other states, which may never come again."""


@optional
def score_reading(m: Memory, slot: int, time: float) -> None:
    """Scores the reading in hand. One that was rejected is as unusual as can be."""
    if m.rules[0].learning:
        return  # the learner sets `abnormality` itself
    entity, state, scored = m.entities[slot], _best_fit(m, slot), 0
    for source in range(len(m.inputs)):
        status, baselines = m.entry_statuses[0, source], m.baselines[slot, source]
        if status in (VALUE, REFUSED) and not m.inputs[source].derived:
            excess = -(m.entry_logs[0, source, state] + m.entropy[source, state]) if status == VALUE else math.inf
            scored += 1
            if not _score(baselines[state], excess):
                for other in range(len(baselines)):
                    baselines[other].score = max(0.0, baselines[other].score - _FADING)
    if not scored:
        return
    if entity.scored:
        gap = max(0.0, time - entity.scored_at) / scored
        entity.score_gap += (gap - entity.score_gap) / min(entity.scored, _SPAN)
    entity.scored, entity.scored_at, entity.abnormality = entity.scored + 1, time, 0.0
    for source in range(len(m.inputs)):
        for other in range(len(m.evidence)):
            entity.abnormality = max(entity.abnormality, m.baselines[slot, source, other].score)


@inlined
def is_abnormal(m: Memory, slot: int, log_period: float, was: bool) -> bool:
    """It stays so until the evidence for it is all gone."""
    entity = m.entities[slot]
    needed = log_period - math.log(max(entity.score_gap, 1e-3))
    return bool(entity.abnormality > 0 if was else entity.abnormality >= min(max(needed, 3.0), _MOST_SCORE))


@inlined
def forget_baselines(m: Memory, slot: int) -> None:
    """A reset follows a repair, after which other values may be usual."""
    for source in range(len(m.inputs)):
        for state in range(len(m.evidence)):
            one = m.baselines[slot, source, state]
            one.count = one.mean = one.variance = one.unusual = one.last = one.correlation = one.score = 0.0


@inlined
def _best_fit(m: Memory, slot: int) -> int:
    """The belief may lag some readings behind a change of state, which must not make them unusual."""
    best, highest = 0, -math.inf
    for state in range(len(m.evidence)):
        fit = math.log(max(m.figures[slot, state], 1e-3))
        for source in range(len(m.inputs)):
            if m.entry_statuses[0, source] == VALUE:
                fit += m.entry_logs[0, source, state]
        if fit > highest:
            best, highest = state, fit
    return best


@inlined
def _score(baseline: Any, excess: float) -> bool:
    """Returns whether the value is unusual."""
    warm, spread = baseline.count >= _WARM_UP, math.sqrt(baseline.variance)
    limit = max(baseline.mean + _DEVIATIONS * spread * (1 + 2 / math.sqrt(baseline.count + 1)), _LEAST_EXCESS)
    unusual = excess > (min(limit, _MOST_EXCESS) if warm else _MOST_EXCESS)
    usual_share = min(max(_USUAL_SHARE, 1.3 * baseline.unusual), _FAULTY_SHARE / 2)
    ratio = _FAULTY_SHARE / usual_share if unusual else (1 - _FAULTY_SHARE) / (1 - usual_share)
    correlation = min(max(baseline.correlation / max(baseline.variance, 1e-12), 0.0), 0.99)
    weight = 1.0 if excess > _MOST_EXCESS else (1 - correlation) / (1 + correlation)
    baseline.score = min(max(0.0, baseline.score + weight * math.log(ratio)), _MOST_SCORE)

    if baseline.score < _SUSPECT and excess <= _MOST_EXCESS:
        baseline.count = min(baseline.count + 1, _SPAN)
        deviation, rate = (min(excess, 2 * limit) if warm else excess) - baseline.mean, 1 / baseline.count
        baseline.mean += rate * deviation
        baseline.variance += rate * (deviation**2 * (1 - rate) - baseline.variance)
        baseline.correlation += rate * (deviation * baseline.last - baseline.correlation)
        baseline.unusual += rate * (unusual - baseline.unusual)
        baseline.last = deviation * (1 - rate)
    return bool(unusual)
