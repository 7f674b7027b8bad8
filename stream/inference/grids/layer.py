"""Unnormalised weights on a grid under one set of assumptions, and the ways in which they change."""

import math

import numpy as np

from stream.inference.arrays import Floats
from stream.inference.grids.curves import REACH, exposure_table
from stream.inference.grids.grid import Box
from stream.inference.grids.peaks import Tiles
from stream.inference.grids.radial import RadialLook, miss_around
from stream.inference.grids.sweeps import Patterns, Slots, sweep

_FLAT_GROUND = np.zeros((0, 0))
_LOOKS_BETWEEN_CHECKS = 8
_SAFE_EXPONENT = 300


class Layer:
    """A weight for each cell, patterns within those near a track, and one weight for all that is outside."""

    def __init__(self, weights: Floats, outside: float, points: int) -> None:
        self.weights = weights
        self.outside = outside
        self.exponent = 0
        """The true weights are these times two to this power. Scaling by it is exact, whenever it is done."""
        self.slots: Slots = np.zeros(weights.shape, np.int32)
        self.patterns: Patterns = np.ones((1, points), np.float32)
        self.used = 1
        self.tiles = Tiles(weights.shape)
        self._unchecked = 0

    @property
    def inside(self) -> float:
        return self.tiles.total(self.weights)

    @property
    def mass(self) -> float:
        return self.inside + self.outside

    def copy(self) -> "Layer":
        twin = Layer(self.weights.copy(), self.outside, self.patterns.shape[1])
        twin.exponent, twin._unchecked = self.exponent, self._unchecked
        if self.used > 1:
            twin.slots, twin.patterns, twin.used = self.slots.copy(), self.patterns[: self.used].copy(), self.used
        return twin

    def copy_box(self, source: "Layer", box: Box) -> None:
        """Goes back, within a box, to an earlier state of itself that has not been rescaled since."""
        self.weights[box.slices] = source.weights[box.slices]
        slots = self.slots[box.slices]
        detailed = slots > 0
        self.patterns[slots[detailed]] = source.patterns[source.slots[box.slices][detailed]]
        self.tiles.touch(box)

    def weigh(self, box: Box, factors: Floats) -> None:
        self.weights[box.slices] *= factors
        self._weighed(box)

    def sweep(
        self, box: Box, stretch: tuple[float, float, float, float], width: float, curve: str, terrain: Floats | None
    ) -> None:
        """`stretch` and `width` are in cells, from the centre of the first."""
        reach = REACH[curve] * width
        detailed = min(1.5 * width + 1, reach + 1)
        band = (math.dist(stretch[:2], stretch[2:]) + 2 * detailed + 2) * (2 * detailed + 2)
        if (needed := self.used + int(min(band, box.cells))) > len(self.patterns):
            patterns = np.empty((needed + needed // 2, self.patterns.shape[1]), np.float32)
            patterns[: self.used] = self.patterns[: self.used]
            self.patterns = patterns
        ground, table = _FLAT_GROUND if terrain is None else terrain, exposure_table(curve)
        self.used = sweep(
            self.weights, self.slots, self.patterns, self.used, ground, table, stretch, reach, detailed, box
        )
        self._weighed(box)

    def look(self, box: Box, look: RadialLook, terrain: Floats | None) -> None:
        miss_around(self.weights, _FLAT_GROUND if terrain is None else terrain, look, box)
        self._weighed(box)

    def _weighed(self, box: Box) -> None:
        self.tiles.touch(box)
        self._unchecked += 1
        if self._unchecked >= _LOOKS_BETWEEN_CHECKS:
            self.rescale()

    def rescale(self) -> None:
        """Keeps the weights far from underflow and overflow, however many looks there are."""
        self._unchecked = 0
        if abs(exponent := math.frexp(self.mass)[1]) > _SAFE_EXPONENT:
            np.ldexp(self.weights, -exponent, out=self.weights)
            self.outside = math.ldexp(self.outside, -exponent)
            self.exponent += exponent
            self.tiles = Tiles(self.weights.shape)
