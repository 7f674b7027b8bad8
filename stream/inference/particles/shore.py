"""Stops particles where their paths cross a shoreline, however narrow the land behind it."""

import math

import numpy as np

from stream.inference.arrays import Floats, Ints
from stream.inference.jit.compiled import inline, kernel
from stream.inference.particles.motion import AFLOAT, FOOTING, LANDING, VX, VY, Singles

_MOST_BUCKETS_A_SIDE = 1024


class Shoreline:
    """Straight edges with the land on their left, sorted into square buckets."""

    def __init__(self, edges: Floats) -> None:
        """A row is x and y of one end, then of the other."""
        low = edges.reshape(-1, 2).min(0)
        side = int(np.clip(2 * math.sqrt(len(edges)), 64, _MOST_BUCKETS_A_SIDE))
        size = float((edges.reshape(-1, 2).max(0) - low).max()) / side * (1 + 1e-9)
        # Cut no longer than a bucket, an edge touches at most the four at its box's corners.
        counts = np.ceil(np.hypot(*(edges[:, 2:] - edges[:, :2]).T) / size).astype(int)
        owners = np.repeat(np.arange(len(edges)), counts)
        rank = np.arange(len(owners)) - np.repeat(np.cumsum(counts) - counts, counts)
        starts, strides = edges[owners, :2], (edges[owners, 2:] - edges[owners, :2]) / counts[owners, None]
        ends = [((starts + strides * (rank + end)[:, None] - low) / size).astype(int) for end in (0, 1)]
        buckets = np.concatenate([one[:, 1] * side + other[:, 0] for one in ends for other in ends])
        buckets, members = np.divmod(np.unique(buckets * len(edges) + np.tile(owners, 4)), len(edges))
        self._edges = edges[members]
        self._firsts = np.searchsorted(buckets, np.arange(side * side + 1))
        self._frame = float(low[0]), float(low[1]), size, side

    def strand(self, places: Floats, state: Singles, seconds: float) -> None:
        """Slows each particle that would go ashore in so many seconds, so that it just gets there."""
        _strand(places, state, seconds, self._edges, self._firsts, self._frame)


@inline
def _buckets(one: float, other: float, low: float, size: float, side: int) -> tuple[int, int]:
    first, last = (min(one, other) - low) / size, (max(one, other) - low) / size
    return int(min(max(first, 0.0), side)), int(min(max(last + 1, 0.0), side))


@kernel
def _strand(
    places: Floats, state: Singles, seconds: float, edges: Floats, firsts: Ints, frame: tuple[float, float, float, int]
) -> None:
    west, south, size, side = frame
    for each in range(places.shape[1]):
        x, y, dx, dy = places[0, each], places[1, each], state[VX, each] * seconds, state[VY, each] * seconds
        row, row_end = _buckets(y, y + dy, south, size, side)
        column, column_end = _buckets(x, x + dx, west, size, side)
        nearest = 2.0
        for bucket in range(row * side, row_end * side, side):
            for edge in range(firsts[bucket + column], firsts[bucket + column_end]):
                to_x, to_y = edges[edge, 0] - x, edges[edge, 1] - y
                run_x, run_y = edges[edge, 2] - edges[edge, 0], edges[edge, 3] - edges[edge, 1]
                landward = run_x * dy - run_y * dx
                if landward > 0 and 0 <= to_y * dx - to_x * dy <= landward:
                    share = (run_x * to_y - run_y * to_x) / landward
                    if 0 <= share < nearest:
                        nearest = share
        if nearest <= 1 and state[FOOTING, each] == AFLOAT:
            state[VX, each] *= nearest
            state[VY, each] *= nearest
            state[FOOTING, each] = LANDING
