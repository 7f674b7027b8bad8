"""The chance that legs of track miss each particle, by the searcher's motion relative to that particle."""

import math

import numpy as np

from stream.inference.arrays import Floats
from stream.inference.grids.curves import REACH, exposure_table
from stream.inference.grids.sweeps import miss_chance
from stream.inference.jit.compiled import kernel
from stream.inference.particles.motion import VX, VY, Singles


def misses(places: Floats, state: Singles, visibility: Floats, legs: Floats, width: float, curve: str) -> Floats:
    """A leg is a row of time, x and y at its start and at its end. Times count from when the particles were here."""
    missed = np.ones(places.shape[1])
    _sweep(missed, places, state, visibility * (REACH[curve] * width), legs, exposure_table(curve))
    return missed


@kernel
def _sweep(missed: Floats, places: Floats, state: Singles, reaches: Floats, legs: Floats, table: Floats) -> None:
    near = np.empty(len(missed) + 1, np.int64)
    for leg in range(len(legs)):
        start, x0, y0, end, x1, y1 = legs[leg, 0], legs[leg, 1], legs[leg, 2], legs[leg, 3], legs[leg, 4], legs[leg, 5]
        count = 0
        for each in range(len(missed)):  # With no branch, which the processor could not foresee.
            vx, vy = state[VX, each], state[VY, each]
            ax, ay = places[0, each] + vx * start - x0, places[1, each] + vy * start - y0
            bx, by = places[0, each] + vx * end - x1, places[1, each] + vy * end - y1
            near[count] = each
            count += max(max(min(ax, bx), -max(ax, bx)), max(min(ay, by), -max(ay, by))) < reaches[each]
        for each in near[:count]:
            vx, vy = state[VX, each], state[VY, each]
            ax, ay = places[0, each] + vx * start - x0, places[1, each] + vy * start - y0
            dx, dy = x1 - x0 - vx * (end - start), y1 - y0 - vy * (end - start)
            length = math.sqrt(dx * dx + dy * dy)
            if length == 0:
                dx = length = 1e-12 * reaches[each]
            scale = 1 / (reaches[each] * length)
            along, across = (ax * dx + ay * dy) * scale, (ay * dx - ax * dy) * scale
            missed[each] *= miss_chance(table, across, along, length * length * scale)
