"""Unnormalised weights on a grid under one set of assumptions, and the ways in which they change."""

import math

import numpy as np

from stream.inference.arrays import Floats
from stream.inference.grids.curves import REACH, exposure_table
from stream.inference.grids.drift import diffused, shifted
from stream.inference.grids.grid import Box
from stream.inference.grids.peaks import Tiles
from stream.inference.grids.sweeps import Patterns, Slots, sweep

_FLAT_GROUND = np.zeros((0, 0))
_LOOKS_BETWEEN_CHECKS = 8
_SAFE_EXPONENT = 300


class Layer:
    def __init__(self, weights: Floats, outside: float, points: int) -> None:
        self.weights = weights
        self.outside = outside
        self.exponent = 0
        """The true weights are these times two to this power. Scaling by it is exact, whenever it is done."""
        self.moved = (0, 0)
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
        twin.exponent, twin.moved, twin._unchecked = self.exponent, self.moved, self._unchecked
        if self.used > 1:
            twin.slots, twin.patterns, twin.used = self.slots.copy(), self.patterns[: self.used].copy(), self.used
        return twin

    def copy_box(self, source: "Layer", box: Box) -> None:
        """Goes back, within a box, to an earlier state of itself that has neither moved nor been rescaled since."""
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
            self.weights, self.slots, self.patterns, self.used, ground, table, stretch, reach, detailed, box, self.moved
        )
        self._weighed(box)

    def move(self, moved: tuple[int, int], variance: float) -> None:
        """Drifts to `moved` rows and columns from where it began, and spreads by `variance` in squared cells."""
        before, rows, columns = self.inside, moved[0] - self.moved[0], moved[1] - self.moved[1]
        self.moved = moved
        if before == 0 or not (rows or columns or variance):
            return
        if variance:
            self.weights = diffused(shifted(self.weights, rows, columns), variance)
            self.slots, self.used = np.zeros_like(self.slots), 1
        else:
            self.weights = shifted(self.weights, rows, columns)
            self._keep_patterns(shifted(self.slots, rows, columns))
        self.tiles = Tiles(self.weights.shape)
        self.outside += max(before - self.inside, 0)
        if self.inside < 1e-15 * self.outside:
            self.weights, self.tiles = np.zeros_like(self.weights), Tiles(self.weights.shape)

    def _keep_patterns(self, slots: Slots) -> None:
        detailed = slots > 0
        self.patterns = self.patterns[np.concatenate([[0], slots[detailed]])]
        self.slots, self.used = slots, len(self.patterns)
        slots[detailed] = np.arange(1, self.used)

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
