"""Ground that routes must keep out of, and the shortest ways round it.

A shortest way bends only at the barriers' outer corners, so it is found on the graph of the corners that see each
other. The corners are those of a simpler outline, a little outside the real one. Legs are tested against the real one.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import shapely
from scipy.sparse.csgraph import shortest_path

from stream.inference.arrays import Bools, Floats, Ints
from stream.inference.planning import polylines
from stream.inference.planning.shares import shape_of, shares_of
from stream.inference.planning.swaths import Raster

_MOST_CORNERS = 800
_MOST_WINDING, _PIXELS_ACROSS, _MUCH_SHORTER = 100, 1000, 5
_CLEARANCE = 1e-4
"""Of the barriers' extent, unless one is given."""


class Barriers:
    """A shapely shape that no route may touch. It is for one thread."""

    def __init__(self, shape: Any, clearance: float | None = None) -> None:
        self.shape = shape
        shapely.prepare(shape)
        extent = 0.0 if shape.is_empty else float(np.ptp(np.reshape(shape.bounds, (2, 2)), axis=0).max())
        self._clearance = clearance or extent * _CLEARANCE

    @classmethod
    def of(cls, shapes: Sequence[bytes], clearance: float | None = None, window: Any = None) -> "Barriers":
        """From WKB. With a `window` that no route can leave, the rest is left out."""
        parts = [_without_folds(part) for part in shapely.from_wkb(list(shapes))]
        if window is not None:
            parts = [part if window.contains(part.envelope) else part & window for part in parts]
        return cls(parts[0] if len(parts) == 1 else shapely.union_all(parts), clearance)

    def holds(self, point: Floats) -> bool:
        return bool(shapely.intersects_xy(self.shape, *point))

    def crosses(self, line: Floats) -> bool:
        return bool(self.shape.intersects(shapely.LineString(line)))

    def reachable(self, start: Floats, bounds: Sequence[float]) -> Any:
        """The ground that can be got to from a start, within bounds and around them."""
        around = shapely.union_all([shapely.box(*bounds), self.shape.envelope, shapely.Point(start)]).envelope
        parts = shapely.get_parts(around.buffer(around.length / 8, join_style="mitre") - self.shape)
        return parts[shapely.distance(parts, shapely.Point(start)).argmin()]

    def way(self, start: Floats, end: Floats) -> Floats | None:
        """The shortest line between two points, or None if there is none."""
        if not self.crosses(np.array([start, end])):
            return np.array([start, end])
        corners, (lengths, previous) = self._outline.corners, self._graph
        totals = self._sight(start)[:, None] + lengths + self._sight(end)
        if not np.isfinite(totals).any():
            return None
        first, corner = divmod(int(totals.argmin()), len(corners))
        passed = [corner]
        while passed[-1] != first:
            passed.append(int(previous[first, passed[-1]]))
        return np.vstack([start, corners[passed[::-1]], end])

    def around(self, line: Floats) -> Floats:
        """The line without the waypoints that cannot be reached, and with a detour for each leg that would cross."""
        if self.shape.is_empty or len(line) < 2 or not self.crosses(line):
            return line
        kept = [line[0]]
        for point in line[1:][~shapely.intersects_xy(self.shape, *line[1:].T)]:
            if (way := self.way(kept[-1], point)) is not None:
                kept += list(way[1:])
        return np.array(kept if len(kept) > 1 else kept * 2)

    def cut(self, line: Floats, length: float, end: Floats | None = None) -> Floats:
        """As much of the line, taken round, as `length` allows, keeping enough in hand to get on to `end`."""
        line = self.around(line)
        if end is None:
            return polylines.cut(line, length)
        low, high, best = 0.0, length, np.array([line[0], end])
        for _ in range(20):
            outward = polylines.cut(line, middle := (low + high) / 2)
            back = self.way(outward[-1], end)
            whole = None if back is None else np.vstack([outward, back[1:]])
            if whole is not None and polylines.distances_along(whole)[-1] <= length:
                low, best = middle, whole
            else:
                high = middle
        return best

    def on(self, raster: Raster) -> Bools:
        """For each corner of a pixel, whether it is so near a barrier that a step from it might cross."""
        return shares_of(self.shape, raster, offset=0.5) > 0

    @cached_property
    def _outline(self) -> "_Outline":
        # As lines, since simplifying drops a polygon that is narrower than the tolerance, such as a fence.
        points, ring = shapely.get_coordinates(shapely.get_rings(shapely.get_parts(self.shape)), return_index=True)
        edges, tolerance = shapely.linestrings(points, indices=ring), self._clearance
        while True:
            simple = shapely.simplify(edges, tolerance, preserve_topology=False)
            if shapely.get_num_coordinates(simple).sum() <= 4 * _MOST_CORNERS + 5 * len(edges):
                rings = shapely.get_rings(shapely.get_parts(shapely.orient_polygons(_band(simple, 2 * tolerance))))
                outlines = [shapely.get_coordinates(ring)[:-1] for ring in rings]
                at = np.vstack(outlines)
                before, after = (np.vstack([np.roll(each, way, 0) for each in outlines]) - at for way in (1, -1))
                outer = (_cross(after, before) > 0) & ~shapely.intersects_xy(self.shape, *at.T)
                if outer.sum() <= _MOST_CORNERS:
                    shore = _band(simple, 1.1 * tolerance)
                    parts = shapely.get_parts(shore.envelope - shore)
                    core = shapely.multipolygons(parts[shapely.intersects(self.shape, shapely.point_on_surface(parts))])
                    shapely.prepare([shore, core])
                    return _Outline(at[outer], before[outer], after[outer], shore, core)
            tolerance *= 2

    @cached_property
    def _graph(self) -> tuple[Floats, Ints]:
        """Between each two corners, the length of the shortest way and the last corner on it."""
        corners, before, after, _, _ = self._outline
        steps = corners[None] - corners[:, None]
        # A shortest way only grazes a corner: it never heads into the barrier behind it.
        grazes = _cross(steps, before[:, None]) * _cross(steps, after[:, None]) >= 0
        first, second = np.nonzero(np.triu(grazes & grazes.T, 1))
        free = self._free(corners[first], corners[second])
        lengths = np.zeros(grazes.shape)
        lengths[first[free], second[free]] = np.hypot(*steps[first[free], second[free]].T)
        found: tuple[Floats, Ints] = shortest_path(lengths, "D", directed=False, return_predecessors=True)
        return found

    def _sight(self, point: Floats) -> Floats:
        """The distance to each corner, which is infinite if it is hidden."""
        corners = self._outline.corners
        free = self._free(np.broadcast_to(point, corners.shape), corners)
        return np.where(free, np.hypot(*(corners - point).T), np.inf)

    def _free(self, starts: Floats, ends: Floats) -> Bools:
        """The real outline may be slow to test against, so it decides only the legs that come near it."""
        legs = shapely.linestrings(np.stack([starts, ends], axis=1))
        free: Bools = ~shapely.intersects(self._outline.core, legs)
        near = np.flatnonzero(free)[shapely.intersects(self._outline.shore, legs[free])]
        free[near] = ~shapely.intersects(self.shape, legs[near])
        return free


class _Outline(NamedTuple):
    """The barriers, simplified."""

    corners: Floats
    before: Floats
    after: Floats
    """The outer corners, and the steps from each to the vertices before and after it."""
    shore: Any
    """A band that holds the real outline."""
    core: Any
    """The barriers without that band."""


def _without_folds(shape: Any) -> Any:
    """A shape, or the pixels that it touches if its outline is mostly folds within them, which are slow to cut."""
    low, high = np.reshape(shape.bounds, (2, 2))
    if not shape.length > _MOST_WINDING * (extent := (high - low).max()):
        return shape
    raster = Raster.covering(low, high, extent / _PIXELS_ACROSS)
    touched = shares_of(shape, raster) > 0
    sides = sum(np.count_nonzero(np.diff(touched, axis=axis)) for axis in (0, 1))
    if _MUCH_SHORTER * sides * raster.pixel > shape.length:
        return shape
    return shapely.transform(shape_of(touched), raster.from_pixels)


def _band(lines: Any, reach: float) -> Any:
    return shapely.union_all(shapely.buffer(lines, reach, cap_style="square", join_style="mitre", mitre_limit=2))


def _cross(one: Floats, other: Floats) -> Floats:
    return one[..., 0] * other[..., 1] - one[..., 1] * other[..., 0]
