"""A first route through chosen squares of a lattice, for the annealer to improve."""

import math

import numpy as np

from stream.inference.arrays import Bools, Floats, Ints
from stream.inference.jit.compiled import kernel


def tour(chosen: Bools, start: Floats, length: float, hugging: bool) -> Floats:
    """Visits squares, by column and row, until `length` is used up.

    Hugging keeps to the edge of what is left, and so spirals. Otherwise it mows row by row.
    """
    left = np.pad(chosen, 1)
    visits = np.empty((int(chosen.sum()) + 1, 2), dtype=np.int64)
    visits[0] = np.clip(np.rint(start), 0, np.array(chosen.shape[::-1]) - 1) + 1
    rows, columns = np.nonzero(left)
    return visits[: _walk(left, columns.copy(), rows.copy(), visits, length, hugging)].astype(np.float64) - 1


@kernel
def _walk(left: Bools, columns: Ints, rows: Ints, visits: Ints, length: float, hugging: bool) -> int:
    x, y, heading, count = visits[0, 0], visits[0, 1], 0, 1
    while length > 0:
        left[y, x] = False
        best, to_x, to_y, came = math.inf, x, y, heading
        for way in range(4):
            near_x, near_y = x + (way == 0) - (way == 1), y + (way == 2) - (way == 3)
            if left[near_y, near_x]:
                exits = left[near_y, near_x - 1] + left[near_y, near_x + 1]
                exits += left[near_y - 1, near_x] + left[near_y + 1, near_x]
                cost = exits + (0.5 if way != came else 0.0) if hugging else float(way)
                if cost < best:
                    best, to_x, to_y, heading = cost, near_x, near_y, way
        if best == math.inf:
            for i in range(len(rows)):
                square = (columns[i] - x) * (columns[i] - x) + (rows[i] - y) * (rows[i] - y)
                if square < best and left[rows[i], columns[i]]:
                    best, to_x, to_y = square, columns[i], rows[i]
            if best == math.inf:
                break
        length -= math.sqrt((to_x - x) * (to_x - x) + (to_y - y) * (to_y - y))
        x, y = to_x, to_y
        visits[count, 0], visits[count, 1] = x, y
        count += 1
    return count
