"""Ground that routes must keep out of, and short ways round it.

The open ground is cut into triangles, whose corners lie a little outside a simpler outline of the barriers. A way is
found along their sides, which lead through every channel, and is then pulled straight. Its legs are tested against
the real outline.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import shapely
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from stream.inference.arrays import Bools, Floats, Ints
from stream.inference.planning import polylines
from stream.inference.planning.shares import shape_of, shares_of
from stream.inference.planning.swaths import Raster

_MOST_CORNERS, _CORNERS_IN_SIGHT = 40_000, 64
_MOST_WINDING, _PIXELS_ACROSS, _MUCH_SHORTER = 100, 1000, 5
_CLEARANCE = 1e-4
"""Of the barriers' extent, unless one is given."""
_CLEARANCE_SHARES = 1, 1 / 20
"""A way keeps less of it only if there is no other, as out of a harbour."""


class Barriers:
    """A shapely shape that no route may touch. It is for one thread."""

    def __init__(self, shape: Any, clearance: float | None = None) -> None:
        self.shape = shape
        shapely.prepare(shape)
        extent = 0.0 if shape.is_empty else float(np.ptp(np.reshape(shape.bounds, (2, 2)), axis=0).max())
        self._clearance = clearance or extent * _CLEARANCE
        self._meshes: dict[float, _Mesh] = {}

    @classmethod
    def of(cls, shapes: Sequence[bytes], clearance: float | None = None, window: Any = None) -> "Barriers":
        """From WKB. With a `window` that no route can leave, the rest is left out."""
        parts = [_without_folds(part) for part in shapely.from_wkb(list(shapes))]
        if window is not None:
            parts = [part if window.contains(part.envelope) else part & window for part in parts]
        return cls(parts[0] if len(parts) == 1 else shapely.union_all(parts), clearance)

    def crosses(self, line: Floats) -> bool:
        return bool(self.shape.intersects(shapely.LineString(line)))

    def reachable(self, start: Floats, bounds: Sequence[float]) -> Any:
        """The ground that can be got to from a start, within bounds and around them."""
        around = shapely.union_all([shapely.box(*bounds), self.shape.envelope, shapely.Point(start)]).envelope
        parts = shapely.get_parts(around.buffer(around.length / 8, join_style="mitre") - self.shape)
        return parts[shapely.distance(parts, shapely.Point(start)).argmin()]

    def way(self, start: Floats, end: Floats) -> Floats | None:
        """Very nearly the shortest line between two points, or None if there is none."""
        if not self.crosses(np.array([start, end])):
            return np.array([start, end])
        ways = (self._way_through(self._mesh(self._clearance * share), start, end) for share in _CLEARANCE_SHARES)
        return next((way for way in ways if way is not None and not self.crosses(way)), None)

    def _way_through(self, mesh: "_Mesh", start: Floats, end: Floats) -> Floats | None:
        corners, sides, _ = mesh
        (firsts, out), (lasts, home) = self._in_sight(mesh, start), self._in_sight(mesh, end)
        # The start is one more corner, in a last row.
        rows = (
            np.append(sides.data, out),
            np.append(sides.indices, firsts),
            np.append(sides.indptr, sides.nnz + len(out)),
        )
        graph = csr_array(rows, shape=(len(corners) + 1,) * 2)
        lengths, previous = dijkstra(graph, indices=len(corners), return_predecessors=True)
        if not np.isfinite(lengths[lasts]).any():
            return None
        passed = [lasts[(lengths[lasts] + home).argmin()]]
        while (corner := previous[passed[-1]]) < len(corners):
            passed.append(corner)
        return self._straightened(np.vstack([start, corners[passed[::-1]], end]))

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

    def _mesh(self, clearance: float) -> "_Mesh":
        if clearance not in self._meshes:
            self._meshes[clearance] = _triangulated(self.shape, clearance)
        return self._meshes[clearance]

    def _in_sight(self, mesh: "_Mesh", point: Floats) -> tuple[Ints, Floats]:
        """Some corners that a point can see, and how far they are: the nearest, and those of its own triangle."""
        corners, _, triangles = mesh
        own = shapely.get_coordinates(triangles.geometries[triangles.nearest(shapely.Point(point))])
        distances = np.hypot(*(corners - point).T)
        nearest = np.argpartition(distances, min(_CORNERS_IN_SIGHT, len(corners) - 1))[:_CORNERS_IN_SIGHT]
        near = np.union1d(nearest, (corners @ [1, 1j]).searchsorted(own @ [1, 1j]))
        near = near[self._free(point, corners[near])]
        return near, distances[near]

    def _straightened(self, line: Floats) -> Floats:
        """From each waypoint, goes on to the last that it can see."""
        kept = [0]
        while (at := kept[-1]) < len(line) - 1:
            kept.append(at + 1 + int(np.flatnonzero(self._free(line[at], line[at + 1 :])).max(initial=0)))
        return line[kept]

    def _free(self, start: Floats, ends: Floats) -> Bools:
        legs = shapely.linestrings(np.stack([np.broadcast_to(start, ends.shape), ends], axis=1))
        free: Bools = ~shapely.intersects(self.shape, legs)
        return free


class _Mesh(NamedTuple):
    """The open ground as triangles."""

    corners: Floats
    """In order of x, and then of y."""
    sides: csr_array
    """Corners by corners: the length of the side that joins them."""
    triangles: Any


def _triangulated(shape: Any, tolerance: float) -> _Mesh:
    # As lines, since simplifying drops a polygon that is narrower than the tolerance, such as a fence.
    points, ring = shapely.get_coordinates(shapely.get_rings(shapely.get_parts(shape)), return_index=True)
    edges = shapely.linestrings(points, indices=ring)
    while True:
        simple = shapely.simplify(edges, tolerance, preserve_topology=False)
        if shapely.get_num_coordinates(simple).sum() <= _MOST_CORNERS + 5 * len(edges):
            break
        tolerance *= 2
    # A ring that has become a line there and back would have no caps on its ends.
    simple = np.where(shapely.area(hulls := shapely.convex_hull(simple)) > 0, simple, hulls)
    shore = shapely.union_all(
        shapely.buffer(simple, 2 * tolerance, cap_style="square", join_style="mitre", mitre_limit=2)
    )
    parts = shapely.get_parts(shore.envelope.buffer(tolerance, join_style="mitre") - shore)
    open_ground = parts[~shapely.intersects(shape, shapely.point_on_surface(parts))]
    triangles = shapely.get_parts(shapely.constrained_delaunay_triangles(open_ground))
    places, at = np.unique(shapely.get_coordinates(triangles) @ [1, 1j], return_inverse=True)
    at = at.reshape(-1, 4)
    pairs = np.r_[at[:, :3], at[:, 1:]].ravel() * len(places) + np.r_[at[:, 1:], at[:, :3]].ravel()
    one, other = np.divmod(np.unique(pairs), len(places))
    sides = csr_array((np.abs(places[one] - places[other]), (one, other)))
    return _Mesh(np.column_stack([places.real, places.imag]), sides, shapely.STRtree(triangles))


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
