"""The probability of each cell under a shape. What lies beyond the grid is left out, so the sum may be below 1."""

import math

import numpy as np

from stream.inference.arrays import Floats
from stream.inference.grids.grid import Grid

_BEARINGS = 2880
_NEAR_CELLS = 12
_LEAST_ATTRACTION = 1e-4


def gaussian(grid: Grid, x: float, y: float, sigma: float) -> Floats:
    # Gathering into cells adds a twelfth of a squared cell to the variance, so take that off first.
    spread = math.sqrt(2 * max(sigma**2 - grid.cell**2 / 12, sigma**2 / 2))

    def shares(centres: Floats) -> Floats:
        near, far = (np.abs(centres) - grid.cell / 2) / spread, (np.abs(centres) + grid.cell / 2) / spread
        return np.array([(math.erfc(low) - math.erfc(high)) / 2 for low, high in zip(near, far, strict=True)])

    return np.outer(shares(grid.ys - y), shares(grid.xs - x))


def _within(distance: Floats, shares: Floats, radii: Floats) -> Floats:
    """Linear between the quantiles. Past the last, the density goes on from where it was and falls exponentially."""
    share: Floats = np.interp(distance, radii, shares)
    if rest := 1 - shares[-1]:
        density = (shares[-1] - shares[-2]) / (radii[-1] - radii[-2])
        share -= rest * np.expm1(-np.maximum(distance - radii[-1], 0) * density / rest)
    return share


def rings(grid: Grid, x: float, y: float, quantiles: dict[float, float]) -> Floats:
    """Any direction is as likely as another, and `quantiles` gives the distance within which each share lies."""
    shares, radii = np.array([(0.0, 0.0), *sorted(quantiles.items())]).T
    half = grid.cell / 2
    distance = np.maximum(grid.distances(grid.whole, x, y), half)
    ring = _within(distance + half, shares, radii) - _within(distance - half, shares, radii)
    cells: Floats = ring * grid.cell / (2 * math.pi * distance)

    bearings = (np.arange(_BEARINGS) + 0.5) * 2 * math.pi / _BEARINGS

    def between(west: Floats, south: Floats, east: Floats, north: Floats) -> Floats:
        """The exact share in rectangles, from where each bearing enters and leaves them."""
        sides = [(edge[..., None] - x) / np.cos(bearings) for edge in (west, east)]
        ends = [(edge[..., None] - y) / np.sin(bearings) for edge in (south, north)]
        enters = np.maximum(np.maximum(np.minimum(*sides), np.minimum(*ends)), 0)
        leaves = np.maximum(np.minimum(np.maximum(*sides), np.maximum(*ends)), enters)
        share: Floats = (_within(leaves, shares, radii) - _within(enters, shares, radii)).mean(axis=-1)
        return share

    # The density grows without bound towards the centre, so those cells are integrated.
    rows, columns = grid.box(x, y, x, y, _NEAR_CELLS * grid.cell).slices
    xs, ys = np.meshgrid(grid.xs[columns], grid.ys[rows])
    cells[rows, columns] = 0
    near = between(xs - half, ys - half, xs + half, ys + half)
    if (far := cells.sum()) > 0:
        cells *= max(float(between(*map(np.array, grid.bounds))) - near.sum(), 0) / far
    cells[rows, columns] = near
    return cells


def drawn_to(cells: Floats, attraction: Floats, grid: Grid, x: float, y: float) -> Floats:
    """Moves probability round a centre to where `attraction` is high. The share at each distance stays as it was.

    At a distance where nothing attracts, it stays where it is.
    """
    bands = (grid.distances(grid.whole, x, y) / (2 * grid.cell)).astype(np.int64).ravel()
    bands -= bands.min()
    drawn = cells.ravel() * (attraction.ravel() + _LEAST_ATTRACTION * attraction.max() + 1e-300)
    scales = np.bincount(bands, cells.ravel()) / np.maximum(np.bincount(bands, drawn), 1e-300)
    moved: Floats = (drawn * scales[bands]).reshape(cells.shape)
    return moved
