"""Turns a searcher's fixes into straight stretches, and says of each whether it was searched.

Noise makes a track look longer than it is, so fixes that zigzag are averaged, and short steps are gathered into
strides: a stretch ends at the first fix that is clearly somewhere else.

Tracks are cut into legs of a fixed time, each worked out from its own fixes and a few neighbours, so a late fix
disturbs nothing far from it.
"""

import math

import numpy as np

from stream.inference.arrays import Floats
from stream.inference.compiled import inline, kernel

STATUSES = ("swept", "gap", "too_fast", "wild", "inaccurate", "standing", "not_searching", "withdrawn")
SWEPT, GAP, TOO_FAST, WILD, INACCURATE, STANDING, NOT_SEARCHING, WITHDRAWN = range(len(STATUSES))

TIME, X, Y, ACCURACY, FLAGS = range(5)
"""The columns of a fix. A stretch has time, x and y at each end, then its status and its number of fixes."""
IDLE, AFTER_INACCURATE, STRUCK = 1, 2, 4
"""The flags of a fix: not searching, next after one that was too inaccurate to keep, and withdrawn."""

_NOISE_FIXES = 16
_AVERAGED_FIXES, _AVERAGED_SECONDS = 8, 20
_LOOK_BACK = 4
FIXES_BEFORE, FIXES_AFTER = 2, _NOISE_FIXES + _LOOK_BACK
"""How many neighbours' stretches can depend on a fix."""
_SPEED_TOLERANCE = 1.01


@inline
def _apart(fixes: Floats, first: int, second: int) -> float:
    return math.sqrt((fixes[first, X] - fixes[second, X]) ** 2 + (fixes[first, Y] - fixes[second, Y]) ** 2)


@kernel
def _is_wild(fixes: Floats, fix: int, jitter: float, max_gap: float, max_speed: float) -> bool:
    """Whether the track leaps to this fix and straight back, faster than it can, or than it went before and after."""
    if fix < 1 or fix + 1 >= len(fixes) or fixes[fix + 1, TIME] - fixes[fix - 1, TIME] > 2 * max_gap:
        return False
    leap = min(_apart(fixes, fix - 1, fix), _apart(fixes, fix, fix + 1))
    if leap <= jitter or _apart(fixes, fix - 1, fix + 1) > leap:
        return False
    seconds = max(fixes[fix, TIME] - fixes[fix - 1, TIME], fixes[fix + 1, TIME] - fixes[fix, TIME])
    if leap > max_speed * _SPEED_TOLERANCE * seconds:
        return True
    usual = -1.0
    for step in range(fix - 2, fix + 2, 3):
        if 0 <= step < len(fixes) - 1 and fixes[step + 1, TIME] > fixes[step, TIME]:
            usual = max(usual, _apart(fixes, step, step + 1) / (fixes[step + 1, TIME] - fixes[step, TIME]))
    return bool(usual >= 0 and leap > 3 * usual * seconds + jitter)


@kernel
def _scatter(fixes: Floats, fix: int, jitter: float) -> float:
    """The standard deviation of the noise in the fixes up to this one, from how they zigzag."""
    squares, steps, reversals = 0.0, 0, 0
    for middle in range(max(fix - _NOISE_FIXES, 1), fix):
        east, north = fixes[middle, X] - fixes[middle - 1, X], fixes[middle, Y] - fixes[middle - 1, Y]
        next_east, next_north = fixes[middle + 1, X] - fixes[middle, X], fixes[middle + 1, Y] - fixes[middle, Y]
        bend = (next_east - east) ** 2 + (next_north - north) ** 2
        steps += 1
        # A corner or an uneven pace is no noise, and a wild fix is dealt with by itself.
        if east * next_east + north * next_north < 0 and bend < (4 * jitter) ** 2:
            squares += bend
            reversals += 1
    return math.sqrt(squares / (11 * steps)) if 4 * reversals > steps else 0.0


@kernel
def _steadied(fixes: Floats, first: int, end: int, jitter: float) -> Floats:
    """From `first` on, each fix with the noise averaged away, and in place of its accuracy the stride that it needs."""
    steady = np.empty((end - first, ACCURACY + 1))
    for fix in range(first, end):
        scatter = _scatter(fixes, fix, jitter)
        x, y, count = fixes[fix, X], fixes[fix, Y], 1
        while scatter > 0 and count < _AVERAGED_FIXES and count <= fix:
            other = fix - count
            if fixes[fix, TIME] - fixes[other, TIME] > _AVERAGED_SECONDS or _apart(fixes, other, fix) > 2 * jitter:
                break
            if int(fixes[other, FLAGS]) & (IDLE | STRUCK):
                break
            x, y, count = x + fixes[other, X], y + fixes[other, Y], count + 1
        row = fix - first
        steady[row, TIME], steady[row, X], steady[row, Y] = fixes[fix, TIME], x / count, y / count
        steady[row, ACCURACY] = max(jitter, 2 * fixes[fix, ACCURACY], 8 * scatter / math.sqrt(count))
    return steady


@inline
def _emit(fixes: Floats, start: int, end: int, status: int, out: Floats, count: int) -> int:
    for column in range(3):
        out[count, column], out[count, 3 + column] = fixes[start, column], fixes[end, column]
    out[count, 6], out[count, 7] = status, end - start
    return count + 1


@kernel
def stretches(fixes: Floats, first: int, end: int, jitter: float, max_gap: float, max_speed: float) -> Floats:
    """The stretches that end at the fixes of one leg."""
    origin = max(first - 1, 0)
    while origin > first - _LOOK_BACK and _is_wild(fixes, origin, jitter, max_gap, max_speed):
        origin -= 1
    steady, out = _steadied(fixes, origin, end, jitter), np.empty((2 * (end - first) + 1, 8))
    anchor = last = count = 0
    lately = STANDING  # What the last stride was, which a remainder too short to judge is taken to continue.
    for fix in range(max(first - origin, 1), end - origin):
        if _is_wild(fixes, origin + fix, jitter, max_gap, max_speed):
            count = _emit(steady, fix - 1, fix, WILD, out, count)
            continue
        flags = int(fixes[origin + last, FLAGS]) | int(fixes[origin + fix, FLAGS])
        start = last
        if flags & STRUCK:
            status = WITHDRAWN
        elif steady[fix, TIME] - steady[last, TIME] > max_gap:
            status = INACCURATE if int(fixes[origin + fix, FLAGS]) & AFTER_INACCURATE else GAP
        elif flags & IDLE:
            status = NOT_SEARCHING
        else:
            stride = max(steady[fix, ACCURACY], steady[anchor, ACCURACY])
            if _apart(steady, last, fix) <= stride:
                start = anchor
            if _apart(steady, start, fix) <= stride:
                last = fix
                continue
            allowed = max_speed * _SPEED_TOLERANCE * (steady[fix, TIME] - steady[start, TIME])
            status = SWEPT if _apart(steady, start, fix) <= allowed else TOO_FAST
        if start != anchor:
            count = _emit(steady, anchor, start, lately, out, count)
        count = _emit(steady, start, fix, status, out, count)
        lately = status if status in (SWEPT, TOO_FAST) else STANDING
        anchor = last = fix
    if anchor != last and end < len(fixes):
        count = _emit(steady, anchor, last, lately, out, count)
    return out[:count]
