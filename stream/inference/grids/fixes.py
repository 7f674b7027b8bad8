"""Which of a searcher's fixes are not to be believed as movement: leaps, excursions, and wandering on the spot."""

import math

import numpy as np

from stream.inference.arrays import Bools, Floats
from stream.inference.jit.compiled import inline, kernel

TIME, X, Y, ACCURACY, FLAGS = range(5)
"""The columns of a fix."""
IDLE, AFTER_INACCURATE, STRUCK, AFTER_SWEPT = 1, 2, 4, 8
"""The flags of a fix: not searching, next after one that was too inaccurate to keep, withdrawn, and the end of a
swept stretch that has been sealed away."""

LEG = 120.0
"""Seconds of track that are worked out together."""
STANDING_LEGS = 3
LONGEST_EXCURSION = 5
_STEPS_AROUND_A_RUN, _STEPS_AROUND_A_LEAP = 2, 4
NEIGHBOURS = LONGEST_EXCURSION + _STEPS_AROUND_A_RUN
"""On each side, the fixes that decide whether one is wild."""
_SUDDEN = 3.0
"""Times the pace before and after."""
_RUNNING = 5.0
"""People stop and start at lower speeds than this."""
_LONGEST_BOUNCE = 60.0


@inline
def apart(fixes: Floats, first: int, second: int) -> float:
    return math.sqrt((fixes[first, X] - fixes[second, X]) ** 2 + (fixes[first, Y] - fixes[second, Y]) ** 2)


@kernel
def _pace(fixes: Floats, before: int, after: int, steps: int) -> tuple[float, int]:
    """The highest speed in some steps up to one fix and on from another, and how many of them there are."""
    pace, count = 0.0, 0
    for offset in range(-steps, steps):
        step = offset + (before if offset < 0 else after)
        if 0 <= step < len(fixes) - 1 and fixes[step + 1, TIME] > fixes[step, TIME]:
            pace = max(pace, apart(fixes, step, step + 1) / (fixes[step + 1, TIME] - fixes[step, TIME]))
            count += 1
    return pace, count


@kernel
def is_leap(fixes: Floats, start: int, end: int, jitter: float) -> bool:
    """Whether one step is far faster than all around it, as from a wild first fix or to a wild last one."""
    distance, seconds = apart(fixes, start, end) - jitter, fixes[end, TIME] - fixes[start, TIME]
    if distance <= _RUNNING * seconds:
        return False
    pace, steps = _pace(fixes, start, end, _STEPS_AROUND_A_LEAP)
    return bool(steps >= _STEPS_AROUND_A_LEAP - 1 and distance > _SUDDEN * pace * seconds)


@kernel
def _bounces(fixes: Floats, fix: int, jitter: float) -> bool:
    """Whether the track races to a fix and turns right round."""
    if fix < 1 or fix + 1 >= len(fixes):
        return False
    leap, seconds = (
        min(apart(fixes, fix - 1, fix), apart(fixes, fix, fix + 1)),
        fixes[fix + 1, TIME] - fixes[fix - 1, TIME],
    )
    return bool(
        seconds <= _LONGEST_BOUNCE and leap > max(_RUNNING * seconds / 2 + jitter, 2 * apart(fixes, fix - 1, fix + 1))
    )


@kernel
def _is_excursion(fixes: Floats, before: int, after: int, jitter: float, max_gap: float, max_speed: float) -> bool:
    """Whether the track leaps to the fixes between these two, and straight back."""
    leap = min(apart(fixes, before, before + 1), apart(fixes, after - 1, after))
    there, back = fixes[before + 1, TIME] - fixes[before, TIME], fixes[after, TIME] - fixes[after - 1, TIME]
    if leap <= jitter or apart(fixes, before, after) > leap or there + back > 2 * max_gap:
        return False
    seconds, single = max(there, back), after - before == 2
    if single and leap > max_speed * seconds:
        return True
    # Two devices under one name, or one that flips between two answers.
    if (
        single
        and _bounces(fixes, before + 1, jitter)
        and (_bounces(fixes, before, jitter) or _bounces(fixes, after, jitter))
    ):
        return True
    # Further steps count for a run, as the two ends of a lane are a run between two short steps.
    pace, steps = _pace(fixes, before, after, 1 if single else _STEPS_AROUND_A_RUN)
    least = 0.0 if single else min(_RUNNING, max_speed)
    return bool(steps > (not single) and leap > max(_SUDDEN * pace, least) * seconds + jitter)


@kernel
def wild_fixes(fixes: Floats, first: int, end: int, jitter: float, max_gap: float, max_speed: float) -> Bools:
    """For each fix from `first` up to `end`, whether it is part of an excursion."""
    wild = np.zeros(end - first, np.bool_)
    for before in range(max(first - LONGEST_EXCURSION, 0), end - 1):
        leap = apart(fixes, before, before + 1)
        for after in range(before + 2, min(before + LONGEST_EXCURSION + 2, len(fixes)) if leap > jitter else 0):
            if apart(fixes, before, after) <= leap and _is_excursion(fixes, before, after, jitter, max_gap, max_speed):
                for fix in range(max(before + 1, first), min(after, end)):
                    wild[fix - first] = True
    return wild


@kernel
def _stays_within(fixes: Floats, first: int, end: int, jitter: float) -> bool:
    if fixes[end - 1, TIME] - fixes[first, TIME] < (STANDING_LEGS - 0.5) * LEG:
        return False
    x = y = accuracy = 0.0
    for fix in range(first, end):
        x, y, accuracy = x + fixes[fix, X], y + fixes[fix, Y], accuracy + fixes[fix, ACCURACY]
    x, y, radius = x / (end - first), y / (end - first), max(2 * jitter, 2.5 * accuracy / (end - first))
    farthest = 0.0
    for fix in range(first, end):
        farthest = max(farthest, (fixes[fix, X] - x) ** 2 + (fixes[fix, Y] - y) ** 2)
    return farthest <= radius * radius


@kernel
def stays_put(fixes: Floats, first: int, end: int, jitter: float) -> bool:
    """Whether a leg is one of a few in a row that stay on one spot. A receiver's error wanders, and looks like a walk.

    A leg that is still being walked is judged with those before it, and has no say about them.
    """
    leg = math.floor(fixes[first, TIME] / LEG)
    for ahead in range(STANDING_LEGS):
        low, high = first, end
        while high < len(fixes) and fixes[high, TIME] < (leg + ahead + 1) * LEG:
            high += 1
        unfinished = high == len(fixes)
        if ahead and unfinished:
            break
        while low > 0 and fixes[low - 1, TIME] >= (leg + ahead + 1 - STANDING_LEGS - unfinished) * LEG:
            low -= 1
        if _stays_within(fixes, low, high, jitter):
            return True
    return False


@kernel
def creeps(fixes: Floats, start: int, end: int, stride: float) -> bool:
    """Whether a leg that made less than a stride makes one together with the leg before it, and did its share."""
    earlier = start
    while earlier > 0 and fixes[earlier - 1, TIME] >= (math.floor(fixes[end, TIME] / LEG) - 1) * LEG:
        earlier -= 1
    return stride < apart(fixes, earlier, end) < 3 * apart(fixes, start, end)
