"""A current or wind that varies in space and time, on a forecast's own nodes, read at places on the search's plane.

The nodes may lie on any smooth mesh. A square lattice on the plane tells where in that mesh each place is, and how
the forecast's two components point there. So one kernel serves every projection, and no value is resampled.
"""

from dataclasses import dataclass

import numpy as np

from stream.inference.arrays import Bools, Floats, Ints
from stream.inference.jit.compiled import inline, kernel
from stream.inference.particles.motion import Singles

Bounds = tuple[float, float, float, float]
"""West, south, east and north."""

_NEWTON_STEPS = 12


@dataclass(frozen=True, slots=True, eq=False)
class VelocityField:
    """Velocities at nodes, and the lattice that finds them."""

    times: Floats
    """Rising. A field with none is steady."""
    values: Singles
    """Times by rows by columns by the two components."""
    known: Bools
    """The nodes that have a value, or are near one that has. The others hold a copy of the nearest."""
    lattice: Singles
    """Rows by columns by six: the mesh's column and row, then x and y of each component's direction."""
    frame: Floats
    """The x and y of the lattice's first point, and its spacing."""

    def spans(self, time: float) -> bool:
        return not len(self.times) or bool(self.times[0] <= time <= self.times[-1])

    def at(self, places: Floats, time: float) -> tuple[Floats, Bools]:
        """The velocity at each place, and whether the mesh reaches it. Beyond its area or times, the nearest holds."""
        moment = float(np.interp(time, self.times, np.arange(len(self.times)))) if len(self.times) else 0.0
        before, after = self.values[int(moment)], self.values[min(int(moment) + 1, len(self.values) - 1)]
        velocities, reached = np.empty(places.shape), np.empty(places.shape[1], np.bool_)
        _read(velocities, reached, places, self.lattice, self.frame, self.known, before, after, moment % 1)
        return velocities, reached

    def excerpt(self, bounds: Bounds, start: float, end: float) -> "VelocityField":
        """As much as gives the same velocities within the bounds and between two times."""
        corners = (np.reshape(bounds, (2, 2)) - self.frame[:2]) / self.frame[2]
        low, high = _enclosing(corners, self.lattice.shape[1::-1])
        lattice = self.lattice[low[1] : high[1], low[0] : high[0]].copy()
        first, last = _enclosing(lattice[..., :2].reshape(-1, 2).astype(np.float64), self.values.shape[2:0:-1])
        lattice[..., :2] -= first
        earliest = max(int(self.times.searchsorted(start)) - 1, 0)
        times = slice(earliest, max(int(self.times.searchsorted(end)), earliest) + 1)
        nodes = slice(first[1], last[1]), slice(first[0], last[0])
        frame = self.frame + np.append(low * self.frame[2], 0)
        return VelocityField(
            self.times[times], self.values[times, *nodes].copy(), self.known[nodes].copy(), lattice, frame
        )


def _enclosing(points: Floats, sides: tuple[int, ...]) -> tuple[Ints, Ints]:
    """The first and end indices, at least two apart, around fractional ones."""
    low = np.clip(np.floor(points.min(0)), 0, np.array(sides) - 2).astype(int)
    return low, np.clip(np.floor(points.max(0)) + 2, low + 2, sides).astype(int)


def mesh_places(nodes: Floats, indices: Floats) -> tuple[Floats, Floats, Floats]:
    """The places at fractional columns and rows of a mesh, and their derivatives by column and by row.

    `nodes` is rows by columns by x and y. The outermost cells go on beyond the edge.
    """
    corner = np.clip(np.floor(indices), 0, np.array(nodes.shape[1::-1]) - 2).astype(int)
    (column, row), (right, up) = corner.T, (indices - corner).T[:, :, None]
    origin = nodes[row, column]
    along, across = nodes[row, column + 1] - origin, nodes[row + 1, column] - origin
    twist = nodes[row + 1, column + 1] - origin - along - across
    return origin + right * along + up * across + right * up * twist, along + up * twist, across + right * twist


def mesh_indices(nodes: Floats, places: Floats) -> Floats:
    """The inverse of `mesh_places`, by Newton's method from an affine fit."""
    rows, columns = nodes.shape[:2]
    known = np.stack(np.meshgrid(np.linspace(0, columns - 1, 8), np.linspace(0, rows - 1, 8)), -1).reshape(-1, 2)
    fit = np.linalg.lstsq(np.column_stack([mesh_places(nodes, known)[0], np.ones(len(known))]), known)[0]
    indices: Floats = places @ fit[:2] + fit[2]
    for _ in range(_NEWTON_STEPS):
        reached, along, across = mesh_places(nodes, indices)
        miss = places - reached
        area = along[:, 0] * across[:, 1] - along[:, 1] * across[:, 0]
        steps = np.column_stack([(miss * across[:, ::-1]) @ [1, -1], (miss * along[:, ::-1]) @ [-1, 1]])
        steps /= np.where(area == 0, np.inf, area)[:, None]
        indices = np.clip(indices + steps, [-columns, -rows], [2 * columns, 2 * rows])
        if np.abs(steps).max() < 1e-3:
            break
    return indices


@inline
def _cell(index: float, count: int) -> tuple[np.uint64, float]:
    """Unsigned indices spare the check for counting from the end."""
    index = min(max(index, 0.0), count - 1.0)
    whole = min(int(index), count - 2)
    return np.uint64(whole), index - whole


@inline
def _between(values: Singles, row: np.uint64, up: float, column: np.uint64, right: float, part: int) -> float:
    above, beside = row + np.uint64(1), column + np.uint64(1)
    low = values[row, column, part] + right * (values[row, beside, part] - values[row, column, part])
    high = values[above, column, part] + right * (values[above, beside, part] - values[above, column, part])
    return float(low + up * (high - low))


@kernel
def _read(
    velocities: Floats,
    reached: Bools,
    places: Floats,
    lattice: Singles,
    frame: Floats,
    known: Bools,
    before: Singles,
    after: Singles,
    later: float,
) -> None:
    west, south, scale = frame[0], frame[1], 1 / frame[2]
    rows, columns = before.shape[0], before.shape[1]
    for each in range(places.shape[1]):
        x, y = (places[0, each] - west) * scale, (places[1, each] - south) * scale
        (row, up), (column, right) = _cell(y, lattice.shape[0]), _cell(x, lattice.shape[1])
        across, along = _between(lattice, row, up, column, right, 0), _between(lattice, row, up, column, right, 1)
        on_lattice = 0 <= x <= lattice.shape[1] - 1 and 0 <= y <= lattice.shape[0] - 1
        on_mesh = on_lattice and -0.5 <= across <= columns - 0.5 and -0.5 <= along <= rows - 0.5
        axes = lattice[row + np.uint64(up > 0.5), column + np.uint64(right > 0.5)]
        (row, up), (column, right) = _cell(along, rows), _cell(across, columns)
        reached[each] = on_mesh and known[row, column]
        u, v = _between(before, row, up, column, right, 0), _between(before, row, up, column, right, 1)
        u += later * (_between(after, row, up, column, right, 0) - u)
        v += later * (_between(after, row, up, column, right, 1) - v)
        velocities[0, each], velocities[1, each] = u * axes[2] + v * axes[4], u * axes[3] + v * axes[5]
