"""Draws that fill their space evenly, and so need several times fewer particles than random ones do."""

import numpy as np

from stream.inference.arrays import Floats, Ints

_PRIMES = (2, 3, 5, 7, 11, 13, 17, 19, 23)


def halton(count: int, dimensions: int) -> Floats:
    """Dimensions by points, strictly between 0 and 1."""
    points = np.zeros((dimensions, count))
    for row, base in zip(points, _PRIMES, strict=False):
        left, scale = np.arange(1, count + 1), 1.0
        while left[-1:].any():
            left, digit = np.divmod(left, base)
            scale /= base
            row += digit * scale
    return points


def normal_pairs(uniform: Floats) -> Floats:
    """Two rows of standard normal values from two of uniform ones, by Box and Muller's rule."""
    angle = 2 * np.pi * uniform[1]
    pairs: Floats = np.sqrt(-2 * np.log(uniform[0])) * np.array([np.cos(angle), np.sin(angle)])
    return pairs


def choices(weights: Floats, uniform: Floats) -> tuple[Ints, Floats]:
    """The index that each value falls on, and how far into it, which is again uniform."""
    edges = np.append(0, np.cumsum(weights))
    return _located(edges, uniform * edges[-1])


def points_in_cells(weights: Floats, uniform: Floats) -> tuple[Ints, Floats]:
    """Flat positions of cells drawn by their weights, and places in them as columns and rows from the corner."""
    columns = weights.shape[1]
    edges = np.append(0, np.cumsum(weights))
    row_edges = edges[::columns]
    rows, up = _located(row_edges, uniform[0] * edges[-1])
    cells, right = _located(edges, row_edges[rows] + uniform[1] * np.diff(row_edges)[rows])
    return cells, np.array([cells % columns + right, cells // columns + up])


def _located(edges: Floats, values: Floats) -> tuple[Ints, Floats]:
    index = np.searchsorted(edges, np.minimum(values, np.nextafter(edges[-1], 0)), "right") - 1
    return index, (values - edges[index]) / (edges[index + 1] - edges[index])
