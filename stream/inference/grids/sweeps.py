"""Weighs a grid by the misses along one straight stretch of track. Lengths are in cells.

A cell near a track holds a pattern: the relative weights of a few points inside it, with mean 1. Each point is
missed with exactly the model's chance, so a second pass over the same line finds only what the first one left,
and a pass beside it finds fresh ground, however narrow the sweep. The points lie on a Fibonacci lattice that is
moved a little from cell to cell, so that the errors of sampling cancel along a track in any direction.
"""

import math

import numpy as np
from numpy.typing import NDArray

from stream.inference.arrays import Floats
from stream.inference.grids.grid import Box
from stream.inference.jit.compiled import inline, kernel

LEAST_MISS = 1e-12
"""No look is quite certain, so that a belief survives a search of everywhere."""
_POINT_COUNTS = (3, 5, 8, 13, 21, 34, 55, 89, 144, 233)
_POINTS_ACROSS_A_WIDTH = 6
_MOST_POINTS = 1 << 26
_HALF_DIAGONAL = 0.7072

Slots = NDArray[np.int32]
Patterns = NDArray[np.float32]


def points_per_cell(width: float, cells: int) -> int:
    affordable = [count for count in _POINT_COUNTS if count * cells <= _MOST_POINTS] or [_POINT_COUNTS[0]]
    return next((count for count in affordable if count * width**2 >= _POINTS_ACROSS_A_WIDTH**2), affordable[-1])


@inline
def _entry(table: Floats, row: int, share: float, column: int) -> float:
    # Unsigned indices spare the check for counting from the end.
    near, far = table[np.uint64(row), np.uint64(column)], table[np.uint64(row + 1), np.uint64(column)]
    return float(near + share * (far - near))


@inline
def _to_come(table: Floats, row: int, share: float, past: float) -> float:
    place = math.sqrt(min(past, 1.0)) * (table.shape[1] - 2)
    column = int(place)
    near = _entry(table, row, share, column)
    return float(near + (place - column) * (_entry(table, row, share, column + 1) - near))


@inline
def miss_chance(table: Floats, across: float, along: float, length: float) -> float:
    """For a point placed from the start of the stretch, in units of the reach."""
    beyond = max(-along, along - length, 0.0)
    if across * across + beyond * beyond >= 1:
        return 1.0
    if table.shape[0] == 0:
        return LEAST_MISS
    place = math.sqrt(abs(across)) * (table.shape[0] - 2)
    row = int(place)
    share = place - row
    start, end = _to_come(table, row, share, abs(along)), _to_come(table, row, share, abs(along - length))
    exposure = abs(start - end)
    if 0 < along < length:
        exposure = 2 * _entry(table, row, share, 0) - start - end
    if exposure < 0.02:  # Most points are far away, where four terms are right to 1e-10.
        return 1 - exposure * (1 - exposure * (1 / 2 - exposure * (1 / 6 - exposure / 24)))
    return max(math.exp(-exposure), LEAST_MISS)


@kernel
def sweep(
    weights: Floats,
    slots: Slots,
    patterns: Patterns,
    used: int,
    terrain: Floats,
    table: Floats,
    stretch: tuple[float, float, float, float],
    reach: float,
    detailed: float,
    box: Box,
) -> int:
    """Returns how many patterns are in use. Cells beyond `detailed` from the track are weighed at their centres.

    `slots` holds each cell's row of `patterns`, or 0.
    """
    x0, y0, x1, y1 = stretch
    length = math.hypot(x1 - x0, y1 - y0)
    east, north = ((x1 - x0) / length, (y1 - y0) / length) if length > 0 else (1.0, 0.0)
    points = patterns.shape[1]
    stride, spacing = int(points * 0.618034 + 0.5), 1 / points
    margin = reach + _HALF_DIAGONAL
    for row in range(max(box[0], 0), box[1]):
        first, end = box[2], box[3]
        if abs(north) > 0.01:
            crossing, half = x0 + (row - y0) * east / north, margin / abs(north)
            first, end = int(max(first, min(crossing - half, end))), int(min(end, max(crossing + half + 1, first)))
        for column in range(max(first, 0), end):
            along, across = (column - x0) * east + (row - y0) * north, (row - y0) * east - (column - x0) * north
            beyond = max(-along, along - length, 0.0)
            squared = across * across + beyond * beyond
            factor = terrain[row, column] if terrain.shape[0] else 1.0
            if factor <= 0 or squared >= (reach * factor + _HALF_DIAGONAL) ** 2 or weights[row, column] == 0:
                continue
            scale = 1 / (reach * factor)
            if squared > detailed * detailed:
                weights[row, column] *= miss_chance(table, across * scale, along * scale, length * scale)
                continue
            slot = slots[row, column]
            if slot == 0:
                slot = slots[row, column] = used
                used += 1
                for point in range(points):
                    patterns[slot, point] = 1
            right = (row * 0.6180339887 + column * 0.7320508076) % 1
            up = (column * 0.6180339887 + row * 0.4142135624) % 1
            rank = int((column * 0.3027756377 + row * 0.2360679775) % 1 * points)
            before = after = 0.0
            for point in range(points):
                x, y = (point + right) * spacing - 0.5, (rank + up) * spacing - 0.5
                rank += stride if rank + stride < points else stride - points
                before += patterns[slot, point]
                patterns[slot, point] *= miss_chance(
                    table,
                    (across + y * east - x * north) * scale,
                    (along + x * east + y * north) * scale,
                    length * scale,
                )
                after += patterns[slot, point]
            if after < before:
                weights[row, column] *= after / before
                restore = points / after
                for point in range(points):
                    patterns[slot, point] *= restore
    return used
