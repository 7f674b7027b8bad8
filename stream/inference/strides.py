"""Turns a searcher's fixes into straight stretches, and says of each whether it was searched.

Noise makes a track look longer than it is, so short steps are gathered into strides: a stretch ends at the first
fix that is clearly somewhere else. Tracks are cut into legs of a fixed time, each worked out from its own fixes
and a few neighbours, so a late fix disturbs nothing far from it.
"""

import math

from stream.inference.arrays import Floats
from stream.inference.compiled import inline, kernel

STATUSES = ("swept", "gap", "too_fast", "wild", "inaccurate", "standing", "not_searching", "withdrawn")
SWEPT, GAP, TOO_FAST, WILD, INACCURATE, STANDING, NOT_SEARCHING, WITHDRAWN = range(len(STATUSES))

TIME, X, Y, ACCURACY, FLAGS = range(5)
"""The columns of a fix. A stretch has time, x and y at each end, then its status and its number of fixes."""
IDLE, AFTER_INACCURATE, STRUCK = 1, 2, 4
"""The flags of a fix: not searching, next after one that was too inaccurate to keep, and withdrawn."""

_NOISE_FIXES = 16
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
    """The standard deviation of the noise in the fixes just before, from how they zigzag."""
    squares, count = 0.0, 0
    for middle in range(max(fix - _NOISE_FIXES, 1), fix):
        east = fixes[middle - 1, X] - 2 * fixes[middle, X] + fixes[middle + 1, X]
        north = fixes[middle - 1, Y] - 2 * fixes[middle, Y] + fixes[middle + 1, Y]
        ahead = (fixes[middle + 1, X] - fixes[middle, X]) * (fixes[middle, X] - fixes[middle - 1, X])
        ahead += (fixes[middle + 1, Y] - fixes[middle, Y]) * (fixes[middle, Y] - fixes[middle - 1, Y])
        count += 1
        # Only reversals count: a corner or an uneven pace is no noise, and a wild fix is dealt with by itself.
        if ahead < 0 and east * east + north * north < (4 * jitter) ** 2:
            squares += east * east + north * north
    return math.sqrt(squares / (11 * max(count, 4)))


@inline
def _emit(fixes: Floats, start: int, end: int, status: int, out: Floats, count: int) -> int:
    for column in range(3):
        out[count, column], out[count, 3 + column] = fixes[start, column], fixes[end, column]
    out[count, 6], out[count, 7] = status, end - start
    return count + 1


@kernel
def stretches(fixes: Floats, first: int, end: int, jitter: float, max_gap: float, max_speed: float, out: Floats) -> int:
    """Writes the stretches that end at the fixes of one leg to `out`, and returns how many. Two rows a fix suffice."""
    last = first - 1
    while last > first - _LOOK_BACK and _is_wild(fixes, last, jitter, max_gap, max_speed):
        last -= 1
    anchor, count = last, 0
    lately = STANDING  # What the last stride was, which a remainder too short to judge is taken to continue.
    for fix in range(first, end):
        if last < 0:
            anchor = last = fix
            continue
        if _is_wild(fixes, fix, jitter, max_gap, max_speed):
            count = _emit(fixes, fix - 1, fix, WILD, out, count)
            continue
        flags = int(fixes[last, FLAGS]) | int(fixes[fix, FLAGS])
        status = -1
        if flags & STRUCK:
            status = WITHDRAWN
        elif fixes[fix, TIME] - fixes[last, TIME] > max_gap:
            status = INACCURATE if int(fixes[fix, FLAGS]) & AFTER_INACCURATE else GAP
        elif flags & IDLE:
            status = NOT_SEARCHING
        start = last
        if status < 0:
            stride = max(jitter, 2 * fixes[fix, ACCURACY], 2 * fixes[anchor, ACCURACY])
            if max(_apart(fixes, anchor, fix), _apart(fixes, last, fix)) > stride:
                stride = max(stride, 8 * _scatter(fixes, fix, jitter))
            if _apart(fixes, last, fix) <= stride:
                start = anchor
            if _apart(fixes, start, fix) <= stride:
                last = fix
                continue
            allowed = max_speed * _SPEED_TOLERANCE * (fixes[fix, TIME] - fixes[start, TIME])
            status = SWEPT if _apart(fixes, start, fix) <= allowed else TOO_FAST
        if start != anchor:
            count = _emit(fixes, anchor, start, lately, out, count)
        count = _emit(fixes, start, fix, status, out, count)
        lately = status if status in (SWEPT, TOO_FAST) else STANDING
        anchor = last = fix
    if anchor != last and end < len(fixes):
        count = _emit(fixes, anchor, last, lately, out, count)
    return count
