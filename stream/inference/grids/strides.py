"""Turns a searcher's fixes into straight stretches, and says of each whether it was searched.

Noise makes a track look longer than it is, so fixes that zigzag are averaged, and short steps are gathered into
strides: a stretch ends at the first fix that is clearly somewhere else.

Tracks are cut into legs of a fixed time, each worked out from its own fixes and a few neighbours, so a late fix
disturbs nothing far from it.
"""

import math

import numpy as np

from stream.inference.arrays import Floats
from stream.inference.grids.fixes import (
    ACCURACY,
    AFTER_INACCURATE,
    AFTER_SWEPT,
    FLAGS,
    IDLE,
    LONGEST_EXCURSION,
    NEIGHBOURS,
    STRUCK,
    TIME,
    X,
    Y,
    apart,
    creeps,
    is_leap,
    stays_put,
    wild_fixes,
)
from stream.inference.jit.compiled import inline, kernel

STATUSES = ("swept", "gap", "too_fast", "wild", "inaccurate", "standing", "not_searching", "withdrawn")
SWEPT, GAP, TOO_FAST, WILD, INACCURATE, STANDING, NOT_SEARCHING, WITHDRAWN = range(len(STATUSES))
START_TIME, START_X, START_Y, END_TIME, END_X, END_Y, STATUS, FIXES = range(8)
"""The columns of a stretch."""

_NOISE_FIXES = 16
_AVERAGED_FIXES, _AVERAGED_SECONDS = 8, 20
_LOOK_BACK = LONGEST_EXCURSION + 1
FIXES_BEFORE, FIXES_AFTER = NEIGHBOURS, _NOISE_FIXES + _LOOK_BACK + 1
"""How many neighbours' stretches can depend on a fix."""
_SPEED_TOLERANCE = 1.01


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
            if fixes[fix, TIME] - fixes[other, TIME] > _AVERAGED_SECONDS or apart(fixes, other, fix) > 2 * jitter:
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
        out[count, START_TIME + column], out[count, END_TIME + column] = fixes[start, column], fixes[end, column]
    out[count, STATUS], out[count, FIXES] = status, end - start
    return count + 1


@kernel
def stretches(
    fixes: Floats, first: int, end: int,
    jitter: float, max_gap: float, max_speed: float, known_step: float, longest_gap: float,
) -> Floats:  # fmt: skip
    """The stretches that end at the fixes of one leg.

    Fixes over `max_gap` apart are still joined, up to `longest_gap`, if the step between them is at most `known_step`
    and clearly longer than their error. That is how a phone reports when it goes by distance and not by time.
    """
    earliest, origin, max_speed = max(first - _LOOK_BACK, 0), max(first - 1, 0), max_speed * _SPEED_TOLERANCE
    wild = wild_fixes(fixes, earliest, end, jitter, max_gap, max_speed)
    while origin > earliest and wild[origin - earliest]:
        origin -= 1
    least_stride = math.inf if stays_put(fixes, first, end, jitter) else 0.0
    steady, out = _steadied(fixes, origin, end, jitter), np.empty((2 * (end - first) + 1, FIXES + 1))
    anchor = last = count = 0
    # What the last stride was, which a remainder too short to judge is taken to continue.
    lately = SWEPT if first == 0 and int(fixes[0, FLAGS]) & AFTER_SWEPT else STANDING
    for fix in range(max(first - origin, 1), end - origin):
        if wild[origin + fix - earliest]:
            count = _emit(steady, fix - 1, fix, WILD, out, count)
            continue
        flags = int(fixes[origin + last, FLAGS]) | int(fixes[origin + fix, FLAGS])
        start, seconds, step = last, steady[fix, TIME] - steady[last, TIME], apart(steady, last, fix)
        if flags & STRUCK:
            status = WITHDRAWN
        elif seconds > max_gap and (seconds > longest_gap or step > known_step):
            status = INACCURATE if int(fixes[origin + fix, FLAGS]) & AFTER_INACCURATE else GAP
        elif flags & IDLE:
            status = NOT_SEARCHING
        elif seconds > max_gap and step < 3 * max(
            jitter, fixes[origin + last, ACCURACY], fixes[origin + fix, ACCURACY]
        ):
            status = STANDING
        else:
            stride = max(steady[fix, ACCURACY], steady[anchor, ACCURACY], least_stride)
            if apart(steady, last, fix) <= stride:
                start = anchor
            if apart(steady, start, fix) <= stride:
                last = fix
                continue
            if apart(steady, start, fix) > max_speed * (steady[fix, TIME] - steady[start, TIME]):
                status = TOO_FAST
            else:
                leaps = wild[origin + last - earliest] or is_leap(fixes, origin + last, origin + fix, jitter)
                status = WILD if leaps else SWEPT
        if start != anchor:
            count = _emit(steady, anchor, start, lately, out, count)
        count = _emit(steady, start, fix, status, out, count)
        lately = status if status in (SWEPT, TOO_FAST) else STANDING
        anchor = last = fix
    if anchor != last and end < len(fixes):
        if count == 0 and creeps(fixes, origin, origin + last, max(steady[last, ACCURACY], least_stride)):
            lately = SWEPT
        count = _emit(steady, anchor, last, lately, out, count)
    return out[:count]
