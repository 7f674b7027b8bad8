"""Lays outlines and lines on a grid, at a cost that follows their length."""

import math

import numpy as np

from stream.inference.arrays import Floats
from stream.inference.jit.compiled import kernel


def enclosed_shares(edges: Floats, shape: tuple[int, int]) -> Floats:
    """The exact share of each cell that closed outlines enclose.

    Edges are rows of x0, y0, x1, y1, in cells from the grid's corner. Outlines run anticlockwise, and holes clockwise.
    Each piece of edge adds or takes away all that lies to its right, so a running sum along each row gives the area.
    """
    steps = np.zeros((shape[0], shape[1] + 1))
    _add_edges(np.ascontiguousarray(edges), steps)
    shares = np.cumsum(steps[:, :-1], axis=1)
    return np.where(shares > 1e-11, np.minimum(shares, 1), 0)


@kernel
def _add_edges(edges: Floats, steps: Floats) -> None:
    rows, columns = steps.shape[0], steps.shape[1] - 1
    for edge in range(len(edges)):
        x0, y0, x1, y1 = edges[edge, 0], edges[edge, 1], edges[edge, 2], edges[edge, 3]
        low, high = max(min(y0, y1), 0.0), min(max(y0, y1), float(rows))
        if high <= low:
            continue
        slope = (x1 - x0) / (y1 - y0)
        for row in range(int(low), math.ceil(high)):
            bottom, top = max(low, float(row)), min(high, row + 1.0)
            one, other = x0 + slope * (bottom - y0), x0 + slope * (top - y0)
            left, right = min(one, other), max(max(one, other), min(one, other) + 1e-7)
            rise = (top - bottom if y1 < y0 else bottom - top) / max(right - left, 1e-300)
            if left < 0:
                steps[row, 0] += rise * (min(right, 0.0) - left)
            for column in range(int(min(max(left, 0.0), columns)), math.ceil(min(max(right, 0.0), columns))):
                start, end = max(left, float(column)), min(right, column + 1.0)
                middle = (start + end) / 2 - column
                steps[row, column] += rise * (end - start) * (1 - middle)
                steps[row, column + 1] += rise * (end - start) * middle


def lengths_in_cells(edges: Floats, weights: Floats, shape: tuple[int, int]) -> Floats:
    """The length of edge in each cell, times each edge's weight. Edges are as above, and lie on the grid."""
    lengths = np.zeros(shape)
    _add_lengths(np.ascontiguousarray(edges), weights, lengths)
    return lengths


@kernel
def _add_lengths(edges: Floats, weights: Floats, lengths: Floats) -> None:
    for edge in range(len(edges)):
        x, y = edges[edge, 0], edges[edge, 1]
        dx, dy = edges[edge, 2] - x, edges[edge, 3] - y
        length = math.sqrt(dx * dx + dy * dy)
        pieces = int(4 * length) + 1
        for piece in range(pieces):
            row, column = int(y + dy * (piece + 0.5) / pieces), int(x + dx * (piece + 0.5) / pieces)
            if 0 <= row < lengths.shape[0] and 0 <= column < lengths.shape[1]:
                lengths[row, column] += weights[edge] * length / pieces
