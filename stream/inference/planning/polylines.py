"""Lengths and cuts of lines given as rows of x and y."""

import numpy as np

from stream.inference.arrays import Floats


def distances_along(line: Floats) -> Floats:
    return np.append(0.0, np.cumsum(np.hypot(*np.diff(line, axis=0).T)))


def points_at(line: Floats, distances: Floats) -> Floats:
    along = distances_along(line)
    return np.column_stack([np.interp(distances, along, axis) for axis in line.T])


def subdivide(line: Floats, longest: float) -> Floats:
    along = distances_along(line)
    pieces = np.append(0, np.cumsum(np.maximum(np.ceil(np.diff(along) / longest), 1)))
    return points_at(line, np.interp(np.arange(pieces[-1] + 1), pieces, along))


def cut(line: Floats, length: float, end: Floats | None = None) -> Floats:
    """As much of the line as `length` allows, keeping enough in hand to go straight on to `end`."""
    along = distances_along(line)
    low, high = 0.0, min(length, along[-1])
    for _ in range(0 if end is None else 50):
        middle = (low + high) / 2
        within = middle + np.hypot(*(points_at(line, np.array([middle]))[0] - end)) <= length
        low, high = (middle, high) if within else (low, middle)
    reached = high if end is None else low
    last = points_at(line, np.array([reached]))
    return np.vstack([line[:1], line[1:][along[1:] < reached], last, *([] if end is None else [end])])


def simplify(line: Floats, tolerance: float) -> Floats:
    """Drops the vertices that lie within `tolerance` of a straight leg past them."""
    kept, first = [0], 0
    points = line[:, 0] + 1j * line[:, 1]
    for last in range(2, len(points)):
        leg, between = points[last] - points[first], points[first + 1 : last] - points[first]
        # Going back over the same ground is not the same as passing once.
        share = np.maximum.accumulate(np.clip((between / leg).real, 0, 1)) if leg else 0
        if abs(between - share * leg).max() > tolerance:
            kept.append(first := last - 1)
    return line[[*kept, -1]]
