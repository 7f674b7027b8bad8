"""Follows a track through a cycle, and gives the filter the transitions and evidence that go with where it is.

While a quiet spell may be a pause or the end, or a burst a blip or a start, the filter may not cross between rest
and work. So its two surviving paths part where the spell began, and the segment ends there whenever that is settled.
"""

import math

from stream.estimators.discrete.learner.bursts import lone_sample
from stream.estimators.discrete.learner.memory import (
    BLIP,
    DIPS_IN_A_ROW,
    END,
    PAUSING,
    RESTING,
    STARTING,
    WORKING,
    Learned,
)
from stream.inference.arrays import Floats
from stream.inference.chains.filtering import probability_of
from stream.inference.jit.compiled import inlined, internal

SETTLED_ODDS = 0.05
"""A cycle has started, or is over, when the odds against that are no more than this."""
_RULED_OUT = 200.0
_UNKNOWN_PAUSE, _UNKNOWN_BLIP, _FLICKER = 180.0, 60.0, 15.0
"""The lengths of a pause and a blip of a kind not yet seen, and of what is always allowed for."""
_ANYWHERE = 240.0
"""Pauses up to about this long may come anywhere in a cycle. Longer ones belong to their place in a programme."""
_OF_A_SAMPLE = 0.7
"""Something of this length is outlasted, by `SETTLED_ODDS`, just after the next sample is due."""
_LONE_SAMPLE_ODDS = 0.1
"""That a slow device's first high sample is a blip. A low one after it turns the odds round."""
_ELSEWHERE = 0.5
"""What all of the past weighs, beside one past cycle that was at the very same place."""


@inlined
def outlasts(age: float, length: float) -> float:
    """The chance that something lasts beyond `age`, if its like lasted `length`."""
    return 1 / (1 + (age / length) ** 6) if length > 0 else 0.0


@internal
def pause_odds(own: Learned, slot: int, age: float, elapsed: float, longest: float) -> float:
    """That a quiet spell of this age is a pause, from what followed the bursts that ended at a like place."""
    habits, pauses, ends = own.habits[slot], 0.0, 0.0
    # In a slow device's samples, a moment's dip looks like a long pause, and it may come anywhere.
    dip = habits.sampled_every if habits.sampled_every < habits.longest_pause else 0.0
    brief = max(_ANYWHERE, DIPS_IN_A_ROW * dip)
    anywhere = 1 / (1 + (age / min(max(_UNKNOWN_PAUSE, dip), habits.longest_pause / 2)) ** 2)
    for index in range(habits.bursts):
        burst = own.bursts[slot, index]
        if burst.elapsed > 0:
            sooner = (elapsed - burst.elapsed) / (0.05 * (elapsed + burst.elapsed))
            paused = (longest - burst.longest) / (0.2 * (longest + burst.longest + 2 * brief))
            likeness = 1 / ((1 + sooner * sooner) * (1 + paused * paused) ** 2)
            if burst.pause == END:
                ends += likeness
            else:
                chance = outlasts(age, burst.pause)
                pauses += likeness * chance
                anywhere += chance / (1 + (burst.pause / brief) ** 2)
    odds = (pauses + _ELSEWHERE * anywhere / (habits.cycles_seen + 1)) / (ends + _ELSEWHERE)
    flicker = max(min(_FLICKER, habits.longest_pause / 8), _OF_A_SAMPLE * dip)
    return float(odds * outlasts(age, habits.longest_pause) + outlasts(age, flicker))


@internal
def blip_odds(own: Learned, slot: int, began: float, credit: float, peak: float) -> float:
    """That activity which has come so far is a blip."""
    habits = own.habits[slot]
    usual = min(habits.usual_cycle or habits.usual_rest, 30 * habits.blip_at_most or math.inf)
    blips = outlasts(credit, min(_UNKNOWN_BLIP, usual / 30))
    for index in range(habits.bursts if habits.blips else 0):
        burst = own.bursts[slot, index]
        if burst.pause == BLIP and burst.start < began:
            blips += outlasts(credit, 1.2 * burst.active) * outlasts(peak - habits.base, 3 * (burst.peak - habits.base))
    odds = blips / (habits.cycles_seen + 1) + outlasts(credit, min(_FLICKER, usual / 100))
    return float(odds + outlasts(credit, habits.blip_at_least))


@internal
def predict(
    own: Learned, slot: int, track: int, value: float, start: float, end: float, stale: bool, evidence: Floats
) -> float:
    """Puts the progress after this step in `own.trial`, from the `evidence` for each level.

    Returns the log odds of a cycle that the filter must come to, or NaN if it is to weigh the levels as they are.
    """
    own.trial[0] = own.progress[slot, track]
    habits, now, chances, lead = own.habits[slot], own.trial[0], own.moves[slot, 0], -math.inf
    for state in range(1, len(evidence)):
        lead = max(lead, evidence[state] - evidence[0])
    was_blind, was_stale = now.blind, now.stale
    now.blind, now.stale, now.lost = stale or not abs(lead) > 0, stale, False
    if now.blind:
        for state in range(len(evidence) if now.mode in (STARTING, PAUSING) else 0):
            evidence[state] = 0.0  # a value from before an outage settles nothing
        return math.nan
    lost = not now.started or (was_blind and start - now.last_seen > max(habits.longest_pause, 4 * habits.pace))
    lost |= was_stale and now.mode == STARTING
    before = 0.5 if lost else now.activity
    before = before * (1 - chances[max(habits.level, 1), 0]) + (1 - before) * (1 - chances[0, 0])
    odds = min(max(before, 1e-9), 1 - 1e-9)
    odds *= math.exp(max(-_RULED_OUT, min(_RULED_OUT, lead))) / (1 - odds)
    now.activity, now.last_seen, active = odds / (1 + odds), end, odds > 1
    if lost:
        now.started, now.active, now.partial, now.mode = True, active, active, WORKING if active else RESTING
        now.since, now.began, now.longest, now.peak, now.lost = start, start, 0.0, value, True
        return math.nan

    mode = now.mode
    if active != now.active:
        if mode == RESTING:
            now.mode, now.began, now.credit, now.longest, now.partial = STARTING, start, 0.0, 0.0, False
            now.trailing = start - now.last_active < habits.longest_pause
        elif mode == STARTING:
            now.credit += (start - now.since) * (-_leak(now.trailing) if active else 1.0)
        else:
            now.mode = WORKING if active else PAUSING
        if active and mode != RESTING:
            now.longest = max(now.longest, start - now.since)
        now.active, now.since, now.peak = active, start, value if active else now.peak
    if active:
        now.peak, now.last_active = max(now.peak, value), end
    age = end - now.since + (habits.pace if start == end else 0.0)
    if now.mode == PAUSING:
        odds = pause_odds(own, slot, age, now.since - now.began, now.longest)
        if odds > SETTLED_ODDS:
            return math.log(odds)
        now.mode = RESTING
    elif now.mode == STARTING:
        credit = now.credit + age * (1.0 if active else -_leak(now.trailing))
        odds = blip_odds(own, slot, now.began, max(credit, now.credit), now.peak)
        if max(credit, now.credit) < min(lone_sample(own, slot), habits.longest_blip):
            odds += _LONE_SAMPLE_ODDS if active else 1 / _LONE_SAMPLE_ODDS
        if credit > 0 and (odds > SETTLED_ODDS or not active):
            return -math.log(max(odds, SETTLED_ODDS))
        now.mode = WORKING if active else RESTING
    if mode in (STARTING, PAUSING):
        return _RULED_OUT if now.mode == WORKING else -_RULED_OUT
    return math.nan


@inlined
def _leak(trailing: bool) -> float:
    """What a quiet second takes from the credit. A cycle may start in fits, but fits just after one are no start."""
    return 1.0 if trailing else 0.1


@internal
def set_moves(own: Learned, slot: int, track: int, chances: Floats, logs: Floats) -> None:
    """For the step in `own.trial`."""
    habits, mode, blind = own.habits[slot], own.progress[slot, track].mode, own.trial[0].blind
    for source in range(len(chances)):
        for target in range(len(chances)):
            chance, log = own.moves[slot, 0, source, target], own.moves[slot, 1, source, target]
            if mode in (STARTING, PAUSING) and not (source and target):
                chance, log = (1.0, 0.0) if source == target else (0.0, -math.inf)
            elif blind and not (source and target) and chance:
                # With nothing heard, it is cycles that come and go, and not their pauses.
                chance = chance if source == target else min(chance, 1 / max(own.levels[slot, source].stay, 1.0))
                log = math.log(chance)
            chances[source, target], logs[source, target] = chance, log
        if blind and source and habits.levels > 1:
            chances[source, source] += own.moves[slot, 0, source, 0] - chances[source, 0]
            logs[source, source] = math.log(chances[source, source])


@internal
def steer(belief: Floats, chances: Floats, evidence: Floats, active: bool, log_odds: float) -> None:
    """Replaces the evidence for rest against work with that which brings the filter to these odds."""
    top, rest, work = -math.inf, 0.0, 0.0
    for state in range(1, len(evidence)):
        top = max(top, evidence[state])
    for target in range(len(evidence)):
        predicted = 0.0
        for source in range(len(evidence)):
            predicted += probability_of(belief[source]) * chances[source, target]
        if target:
            evidence[target] = evidence[target] - top if active else 0.0
            work += predicted * math.exp(evidence[target])
        else:
            rest = predicted
    evidence[0] = math.log(max(work, 1e-100) / max(rest, 1e-100)) - log_odds
