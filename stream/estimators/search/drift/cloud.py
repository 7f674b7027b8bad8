"""Particles at one moment, as maps. The grid that shows them follows them wherever they drift."""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from stream.estimators.search.drift.model import DriftModel, Particles
from stream.estimators.search.geometry import Geometry
from stream.inference.arrays import Bools, Floats, Ints
from stream.inference.grids.grid import Grid
from stream.inference.particles.density import ParticleDensity
from stream.inference.particles.motion import FOOTING, STRANDED

_FARTHEST_ON_EARTH = 2e6
"""Beyond this from the grid's middle the plane no longer stands for the Earth, and the target counts as outside."""
_TAIL = 5e-4
_STRIDE = 8
_LEAST_ROOM = 256**2
_NEGLIGIBLE = 1e-9

Pixels = list[tuple[ParticleDensity, Floats]]


class Cloud:
    """It keeps what does not depend on the weights, which is most of the work."""

    def __init__(self, model: DriftModel, particles: Particles, tick: int) -> None:
        self.model = model
        self.particles = particles
        self.tick = tick
        self._densities: dict[int, ParticleDensity] = {}

    @cached_property
    def places(self) -> Floats:
        return self.model.places(self.particles, self.tick * self.model.tick)

    @cached_property
    def mapped(self) -> Bools:
        near = np.hypot(*self.places) < (math.inf if self.model.scene.geometry.lat is None else _FARTHEST_ON_EARTH)
        mapped: Bools = near & (self.particles.groups >= 0)
        return mapped

    @cached_property
    def stranded(self) -> Bools:
        stranded: Bools = self.particles.state[FOOTING] == STRANDED
        return stranded

    @cached_property
    def _afloat(self) -> dict[int, Ints]:
        groups = np.where(self.mapped & ~self.stranded, self.particles.groups, -1)
        return {group: np.flatnonzero(groups == group) for group in np.unique(groups[groups >= 0]).tolist()}

    @cached_property
    def _orders(self) -> list[Ints]:
        mapped = np.flatnonzero(self.mapped)
        return [mapped[np.argsort(axis[mapped], kind="stable")] for axis in self.places]

    def within(self, grid: Grid) -> Bools:
        (west, south, east, north), (x, y) = grid.bounds, self.places
        within: Bools = (west <= x) & (x < east) & (south <= y) & (y < north) & self.mapped
        return within

    def extent(self, weights: Floats, grid: Grid) -> tuple[Ints, Ints]:
        """The first and end column and row that hold all but the faintest tails, counted on from the grid's own."""
        ends = []
        for axis, order, corner in zip(self.places, self._orders, grid.bounds, strict=False):
            held = np.cumsum(weights[order])
            ends.append((axis[order[held.searchsorted(held[-1] * np.array([_TAIL, 1 - _TAIL]))]] - corner) / grid.cell)
        low, high = np.array(ends).T
        return np.floor(low).astype(int), np.floor(high).astype(int) + 1

    def grid_for(self, weights: Floats) -> Geometry:
        """The config's, moved and enlarged no more than it takes. Cells are merged if there would be too many."""
        grid, total = self.model.scene.geometry, weights[self.mapped].sum()
        if weights[self.within(grid)].sum() >= total * (1 - 4 * _TAIL):
            return grid
        low, high = self.extent(weights, grid)
        low, high = low // _STRIDE * _STRIDE, -(-high // _STRIDE) * _STRIDE
        size = np.maximum(high - low, grid.shape[::-1])
        room = max(grid.whole.cells, _LEAST_ROOM)
        merged = max(math.ceil(math.sqrt(math.prod(size.tolist()) / room / 2)), -(-size.max() // room))
        return part_of(grid, np.clip(0, high - size, low), size, int(merged))

    def pixels(self, weights: Floats) -> Pixels:
        """Each group that is afloat, smoothed by itself."""
        least, coast, smoothed = _NEGLIGIBLE * weights.sum(), self.model.coast, []
        for group, members in self._afloat.items():
            if (own := weights[members]).sum() > least:
                if group not in self._densities:
                    is_dry = coast.covers if coast and coast.exact else None
                    self._densities[group] = ParticleDensity(
                        self.places[:, members], self.model.scene.geometry.cell / 3, is_dry
                    )
                smoothed.append((self._densities[group], self._densities[group].pixels(own)))
        return smoothed

    def cells(self, grid: Grid, weights: Floats, pixels: Pixels | None = None) -> Floats:
        """The weight in each cell. What has stranded is not smoothed, so it stays on the shore."""
        cells = np.zeros(grid.shape)
        for density, values in self.pixels(weights) if pixels is None else pixels:
            cells += density.on(grid, values)
        if self.stranded.any():
            ashore = np.flatnonzero(self.stranded & self.mapped)
            found = grid.cells_at(*self.places[:, ashore])
            np.add.at(cells.reshape(-1), found[found >= 0], weights[ashore[found >= 0]])
        return cells


def part_of(grid: Geometry, first: Ints, size: Ints, merged: int = 1) -> Geometry:
    """So many columns and rows from a first, which may lie beyond the grid, in blocks of `merged` cells a side."""
    x, y = (np.array([grid.x, grid.y]) + (first + (merged - 1) / 2) * grid.cell).tolist()
    columns, rows = (-(-size // merged)).tolist()
    return replace(grid, x=x, y=y, cell=grid.cell * merged, rows=rows, columns=columns)
