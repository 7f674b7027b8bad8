"""Weighs a grid by a radial look that missed, in one pass that the vector units can do. Lengths are in cells."""

import math
from typing import NamedTuple

from stream.inference.arrays import Floats
from stream.inference.grids.grid import Box
from stream.inference.grids.sweeps import LEAST_MISS
from stream.inference.jit.compiled import inline, kernel


class RadialLook(NamedTuple):
    """The chance is `p0 * exp(-fading * distance)` within reach, where the exponent is never below -25."""

    x: float
    y: float
    p0: float
    fading: float
    reach: float


@inline
def _exp(power: float) -> float:
    """Right to 1e-14 from -25 to 0. A call to the library's would keep the loop from being vectorised."""
    small = power * (1 / 32)
    value = 1 / 40320 + small * (1 / 362880 + small * (1 / 3628800))
    value = 1 / 24 + small * (1 / 120 + small * (1 / 720 + small * (1 / 5040 + small * value)))
    value = 1 + small * (1 + small * (1 / 2 + small * (1 / 6 + small * value)))
    value *= value
    value *= value
    value *= value
    value *= value
    return value * value


@inline
def _chance(look: RadialLook, east: float, north: float) -> float:
    distance = math.sqrt(east * east + north * north)
    return look.p0 * _exp(-look.fading * min(distance, look.reach)) * (distance <= look.reach)


@kernel
def miss_around(weights: Floats, terrain: Floats, look: RadialLook, box: Box) -> None:
    first = box[2] - look.x
    for row in range(box[0], box[1]):
        cells, north = weights[row, box[2] : box[3]], row - look.y
        if terrain.shape[0]:
            ground = terrain[row, box[2] : box[3]]
            for column in range(len(cells)):
                cells[column] *= max(1 - _chance(look, first + column, north) * ground[column], LEAST_MISS)
        else:
            for column in range(len(cells)):
                cells[column] *= max(1 - _chance(look, first + column, north), LEAST_MISS)
