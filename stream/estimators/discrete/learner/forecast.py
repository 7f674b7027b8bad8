"""When will this cycle end? As the past cycles did, and most as those did whose trace so far is most like its own."""

import math

from stream.estimators.discrete.learner.clusters import root
from stream.estimators.discrete.learner.memory import Learned
from stream.inference.jit.compiled import inlined, internal

_BLOCKS = 20
"""The trace has about so many pieces to a cycle."""
_ALIKE = 0.03
"""Levels that differ by less than this share of the range are the same, as far as the trace goes."""


@internal
def extend_trace(own: Learned, slot: int, value: float, seconds: float, end: float, cut: bool) -> bool:
    """Returns whether it closed a block, as it does anyway if told to `cut`."""
    habits, ends, roots = own.habits[slot], own.piece_ends[slot], own.piece_roots[slot]
    habits.block_total += seconds * root(value)
    habits.block_seen += seconds
    cycle = max(habits.usual_cycle, end - habits.began if habits.in_cycle else 0.0)
    if not (habits.block_seen and (cut or habits.block_seen >= max(4 * habits.pace, cycle / _BLOCKS))):
        return False
    level, last = habits.block_total / habits.block_seen, habits.pieces - 1
    if habits.in_cycle and not cut:
        _compare(own, slot, level, max(habits.block_start, habits.began) - habits.began, end - habits.began)
    if last > 0 and abs(level - roots[last]) <= _ALIKE * _range(own, slot):
        roots[last] += (level - roots[last]) * (end - ends[last]) / (end - ends[last - 1])
        ends[last] = end
    else:
        if habits.pieces == len(ends):
            habits.pieces -= len(ends) // 16
            for index in range(habits.pieces):
                ends[index], roots[index] = ends[index + len(ends) // 16], roots[index + len(ends) // 16]
        if not habits.pieces:
            ends[0], habits.pieces = habits.block_start, 1
        ends[habits.pieces], roots[habits.pieces] = end, level
        habits.pieces += 1
    habits.block_start, habits.block_total, habits.block_seen = end, 0.0, 0.0
    return True


@inlined
def risen_at(own: Learned, slot: int, boundary: float) -> float:
    """When the trace last rose above this level."""
    habits, piece = own.habits[slot], own.habits[slot].pieces - 1
    while piece > 0 and own.piece_roots[slot, piece] > root(boundary):
        piece -= 1
    return float(own.piece_ends[slot, piece] if piece >= 0 else habits.block_start)


@inlined
def _range(own: Learned, slot: int) -> float:
    habits = own.habits[slot]
    return root(habits.base + habits.span) - root(habits.base)


@inlined
def _compare(own: Learned, slot: int, level: float, first: float, last: float) -> None:
    """Adds to each past cycle's mismatch, for the block between these times into the cycle."""
    habits, ends = own.habits[slot], own.piece_ends[slot]
    habits.compared += last - first
    for index in range(habits.cycles if last > first else 0):
        cycle = own.cycles[slot, index]
        start, end, total = cycle.start + first, cycle.start + last, 0.0
        piece, beyond = 1, habits.pieces
        while piece < beyond:
            middle = (piece + beyond) // 2
            piece, beyond = (middle + 1, beyond) if ends[middle] <= start else (piece, middle)
        while piece < habits.pieces and ends[piece - 1] < end:
            total += own.piece_roots[slot, piece] * (min(end, ends[piece]) - max(start, ends[piece - 1]))
            piece += 1
        apart = (total / (last - first) - level) / max(_range(own, slot), 1e-150) if start >= ends[0] else 0.25
        cycle.mismatch += (last - first) * apart * apart


@internal
def forecast(own: Learned, slot: int, elapsed: float) -> None:
    """Sets the quantiles of the cycle's length, given that it has lasted so long. 0 begins a cycle."""
    habits, cycles, weights = own.habits[slot], own.cycles[slot], own.weights
    if not elapsed:
        habits.compared = 0.0
    total, mean, squares, longest, apart = 0.0, 0.0, 0.0, 0.0, 0.0
    for index in range(habits.cycles):
        cycle = cycles[index]
        cycle.mismatch = cycle.mismatch if elapsed else 0.0
        # The noise between like cycles is not known, so the weight falls as a power, and not exponentially.
        weights[index] = 1 / (_ALIKE**2 + cycle.mismatch / max(habits.compared, 1e-9)) ** 2
        log = math.log(cycle.length)
        total, mean, squares = total + weights[index], mean + log, squares + log * log
        longest, nearest = max(longest, cycle.length), 0.2
        for other in range(habits.cycles):
            nearest = nearest if other == index else min(nearest, abs(cycles[other].length / cycle.length - 1))
        apart += nearest
    if not total:
        habits.overdue = 0.0
        return
    mean /= habits.cycles
    spread = math.sqrt(max(0.0, squares / habits.cycles - mean * mean))
    habits.overdue = max(2 * longest, math.exp(mean + 4 * spread))
    unlike, usual = 0.25 * total / (habits.cycles + 1), math.exp(mean)
    # The further the lengths are from their neighbours, the less each says of where the next will be.
    sharpness = 6 - (apart > 0.25) - (apart > 0.5) - (apart > 1.0)
    alive = _survival(own, slot, elapsed, unlike, usual, sharpness)
    for which in range(3):
        low, high = elapsed, 4 * max(elapsed, longest)
        for _ in range(12):
            middle = (low + high) / 2
            lasts = _survival(own, slot, middle, unlike, usual, sharpness) > alive * (0.9 - 0.4 * which)
            low, high = (middle, high) if lasts else (low, middle)
        habits.low, habits.median, habits.high = habits.median, habits.high, (low + high) / 2


@internal
def _survival(own: Learned, slot: int, length: float, unlike: float, usual: float, sharpness: int) -> float:
    """A log-logistic curve about each past length, and a broad one for a cycle that is like none of them."""
    total = unlike / (1 + (length / usual) ** 4)
    for index in range(own.habits[slot].cycles):
        ratio = min(length / own.cycles[slot, index].length, 100.0)
        for _ in range(sharpness):
            ratio *= ratio
        total += own.weights[index] / (1 + ratio)
    return total
