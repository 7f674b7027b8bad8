"""Turns weighted particles into a map that is smooth, and yet shows where they have been searched.

The map is the product of two parts. Where the particles lie is smoothed as widely as cross-validation finds best.
What a particle weighs there is averaged more narrowly, as far as there are enough of them. So the map is no
rougher once most of the weight has been searched away.
"""

import math
from collections.abc import Callable

import numpy as np

from stream.inference.arrays import Bools, Floats
from stream.inference.grids.grid import Grid
from stream.inference.jit.compiled import inline, kernel

_MARGIN = 0.07
_BANDWIDTHS = np.geomspace(0.4, 12, 25)
_NARROWING = 3
_PARTICLES_TO_TRUST = 3.0


def finest_side(particles: int) -> int:
    """How many pixels across so many particles can resolve."""
    return min(max(round(1.1 * math.sqrt(particles)), 24), 256)


class ParticleDensity:
    """For particles that stay where they are while their weights change."""

    def __init__(self, places: Floats, finest: float, is_dry: Callable[[Floats, Floats], Bools] | None = None) -> None:
        low, high = places.min(1), places.max(1)
        extent = (high - low) * (1 + 2 * _MARGIN) + 2 * finest
        self._pixel = np.maximum(extent / finest_side(places.shape[1]), finest)
        columns, rows = np.ceil(extent / self._pixel - 1e-9).astype(int).tolist()
        self._shape = rows, columns
        self._corner = (low + high - self._pixel * [columns, rows]) / 2
        column, row = ((places - self._corner[:, None]) / self._pixel[:, None]).astype(int)
        self._pixels = row * columns + column
        counts = self._binned(None)
        wide = _best_bandwidth(counts)
        self._wide, self._narrow = ([_blur(side, sd) for side in self._shape] for sd in (wide, wide / _NARROWING))
        self._narrow_area = max(4 * math.pi * (wide / _NARROWING) ** 2, 1)
        self._spread = _mixed(counts, self._wide) + 1e-300
        self._share = self._spread / (_mixed(counts, self._narrow) * self._narrow_area + _PARTICLES_TO_TRUST)
        if is_dry:
            xs, ys = (
                self._corner[axis] + self._pixel[axis] * (np.arange(self._shape[1 - axis]) + 0.5) for axis in (0, 1)
            )
            self._share[is_dry(*np.meshgrid(xs, ys)) & (counts == 0)] = 0

    def pixels(self, weights: Floats) -> Floats:
        """The weights' own total, spread out."""
        binned = self._binned(weights)
        near, around = _mixed(binned, self._narrow), _mixed(binned, self._wide) / self._spread
        values: Floats = self._share * (near * self._narrow_area + _PARTICLES_TO_TRUST * around)
        values *= binned.sum() / (values.sum() or 1)
        return values

    def on(self, grid: Grid, pixels: Floats) -> Floats:
        """What `pixels` gave, in the cells of a grid."""
        west, south, _, _ = grid.bounds
        rows = _overlaps((south - self._corner[1]) / self._pixel[1], grid.cell / self._pixel[1], grid.rows, len(pixels))
        columns = _overlaps(
            (west - self._corner[0]) / self._pixel[0], grid.cell / self._pixel[0], grid.columns, pixels.shape[1]
        )
        return _mixed(pixels, [rows, columns])

    def _binned(self, weights: Floats | None) -> Floats:
        return np.bincount(self._pixels, weights, math.prod(self._shape)).reshape(self._shape).astype(np.float64)


def _best_bandwidth(counts: Floats) -> float:
    """In pixels, by least-squares cross-validation, which the Fourier transform makes a sum over frequencies."""
    total = counts.sum()
    power = np.ascontiguousarray(np.abs(np.fft.fft2(counts)) ** 2)
    rows, columns = (
        np.exp(-2 * np.minimum(np.pi * np.abs(np.outer(_BANDWIDTHS, np.fft.fftfreq(side))), 6) ** 2)
        for side in counts.shape
    )
    fit = (_product(rows**2, power) * columns**2).sum(1) - 2 * (_product(rows, power - total) * columns).sum(1)
    return float(_BANDWIDTHS[fit.argmin()])


def _blur(side: int, sd: float) -> Floats:
    taps = np.exp(-0.5 * np.minimum(np.arange(side) / sd, 5) ** 2) * (np.arange(side) < 5 * sd)
    matrix: Floats = taps[np.abs(np.arange(side) - np.arange(side)[:, None])]
    matrix /= matrix.sum(0)
    return matrix


def _mixed(values: Floats, mixes: list[Floats]) -> Floats:
    """With its rows mixed by one matrix, and its columns by the other."""
    return _product(mixes[0], np.ascontiguousarray(_product(mixes[1], np.ascontiguousarray(values.T)).T))


@kernel
def _product(sparse: Floats, dense: Floats) -> Floats:
    """It skips the zeros. BLAS would also share out these small products to threads, which stalls a busy machine."""
    product = np.zeros((len(sparse), dense.shape[1]))
    for row in range(len(sparse)):
        for inner in range(len(dense)):
            factor, into, source = sparse[row, inner], product[row], dense[inner]
            if factor != 0:
                for column in range(len(source)):
                    into[column] += factor * source[column]
    return product


@kernel
def _overlaps(first_edge: float, cell: float, cells: int, pixels: int) -> Floats:
    """The share of each pixel in each cell. A pixel is taken as a tent, so that smaller cells show no blocks."""
    shares = np.zeros((cells, pixels))
    for index in range(cells):
        low, high = first_edge + cell * index - 0.5, first_edge + cell * (index + 1) - 0.5
        for pixel in range(int(min(max(low, 0.0), pixels)), int(min(max(high + 2, 0.0), pixels))):
            shares[index, pixel] = max(_under_tent(high - pixel) - _under_tent(low - pixel), 0.0)
    return shares


@inline
def _under_tent(offset: float) -> float:
    offset = min(max(offset, -1.0), 1.0)
    return offset * (1 - abs(offset) / 2)
