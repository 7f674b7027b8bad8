"""Smoothed levels and rates of change of many entities' readings."""

import math

import numpy as np

from stream.inference.arrays import Bools, Floats, Ints
from stream.inference.jit.compiled import inline, kernel

TIME, LEVEL, RATE = range(3)
COUNT = RATE

# A jump that is still there after this many smoothing spans is a new level, as when a meter is reset.
_PATIENCE = 3


@inline
def _within(value: float, lows: Floats, highs: Floats) -> bool:
    found = False
    for part in range(len(lows)):
        found |= lows[part] <= value <= highs[part]
    return found


@inline
def _smoothed(memory: Floats, time: float, level: float, over: float) -> float:
    if math.isnan(memory[TIME]):
        memory[TIME], memory[LEVEL], memory[COUNT] = time, level, 0.0
    memory[COUNT] = memory[COUNT] * math.exp(min(memory[TIME] - time, 0.0) / over) + 1
    memory[TIME] = max(memory[TIME], time)
    memory[LEVEL] += (level - memory[LEVEL]) / memory[COUNT]
    return float(memory[LEVEL])


@kernel
def follow_rates(
    memory: Floats,
    slots: Ints,
    times: Floats,
    values: Floats,
    present: Bools,
    over: Floats,
    per: Floats,
    lows: Floats,
    highs: Floats,
    strict: Bools,
) -> Ints:
    """Turns `values` (rows by columns) from levels into rates, in place, and moves each entity's `memory` on.

    The rate is the slope of the line through the readings, smoothed exponentially from an initial zero. The first
    reading has none, and gets NaN. One that is no later than the last is marked as not `present`.

    Where `per` is 0 it gives a smoothed level instead: the mean of the readings, each weighed less as it ages.

    Returns for each row the column whose rate lies between none of its `lows` and `highs`, else -1. Such a row
    leaves the memory as it was. In a column that is not `strict`, the rate is NaN instead, and the row stands.
    """
    rows, columns = values.shape
    refused = np.full(rows, -1)
    levels = np.empty(columns)
    for row in range(rows):
        slot = slots[row]
        for column in range(columns):
            levels[column] = values[row, column]
            if math.isnan(levels[column]) or not per[column]:
                continue
            elapsed = times[row] - memory[slot, column, TIME]
            values[row, column] = np.nan
            if elapsed <= 0:
                present[row, column] = False
                levels[column] = np.nan
            elif elapsed > 0:
                slope = (levels[column] - memory[slot, column, LEVEL]) / elapsed * per[column]
                rate = memory[slot, column, RATE]
                rate -= math.expm1(-elapsed / over[column]) * (slope - rate)
                if math.isfinite(rate) and _within(rate, lows[column], highs[column]):
                    values[row, column] = rate
                elif elapsed < _PATIENCE * over[column]:
                    levels[column] = np.nan
                    if strict[column]:
                        values[row, column], refused[row] = rate, column
        if refused[row] < 0:
            for column in range(columns):
                if math.isnan(levels[column]):
                    continue
                if not per[column]:
                    values[row, column] = _smoothed(memory[slot, column], times[row], levels[column], over[column])
                else:
                    memory[slot, column, TIME] = times[row]
                    memory[slot, column, LEVEL] = levels[column]
                    memory[slot, column, RATE] = 0.0 if math.isnan(values[row, column]) else values[row, column]
    return refused
