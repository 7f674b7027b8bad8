"""Where a given length of track is best spent, with no regard to how searchers get there."""

import math
from dataclasses import dataclass, replace

import numpy as np

from stream.estimators.search.maps.snapshot import Snapshot, Sweeper
from stream.inference.arrays import Floats
from stream.inference.grids.grid import Grid
from stream.inference.planning.allocation import allocate, allocate_moving
from stream.inference.planning.swaths import Raster

_HYPOTHESES_A_CELL = 100
"""In the thick of them. With fewer, effort would be fitted to their chance places, and promise too much."""
_MOST_SIDE = 256


@dataclass(frozen=True, slots=True)
class Allocation:
    """Effort for each cell and step, and the chance that it finds the target."""

    snapshot: Snapshot
    """On the grid of the coverage. For a moving target that spans all of its drift, in larger cells."""
    coverage: list[Floats]
    """For each step, the area swept in each cell over the cell's area."""
    step: float
    width: float
    success: float


def allocate_effort(
    snapshot: Snapshot, sweeper: Sweeper, length: float, duration: float, steps: int, sensor: str | None = None
) -> Allocation:
    """The track is shared equally among the steps, and each step's part is spent at its middle."""
    step, swept = duration / steps, length * sweeper.width
    if not snapshot.paths:
        rate = 1.0 if sweeper.terrain is None else sweeper.terrain
        coverage = allocate(snapshot.probability, swept / snapshot.cell**2, rate)
        success = float((snapshot.probability * -np.expm1(-rate * coverage)).sum()) * sweeper.working
        return Allocation(snapshot, [coverage / steps] * steps, step, sweeper.width, success)

    paths = snapshot.paths(duration)
    weights, places = paths.findable(sensor) + 1e-300, np.array([paths.at((n + 0.5) * step) for n in range(steps)])
    likely = places[:, :, weights > 1e-3 * weights.mean()]
    low, high = likely.min((0, 2)), likely.max((0, 2))
    middle = places[steps // 2]
    variance = np.average((middle - np.average(middle, 1, weights)[:, None]) ** 2, 1, weights).mean()
    each_has = 2 * math.pi * variance * (weights**2).sum() / weights.sum() ** 2
    cell = max(snapshot.cell, math.sqrt(_HYPOTHESES_A_CELL * each_has), (high - low).max() / _MOST_SIDE)
    raster = Raster.covering(low - cell / 2, high + cell / 2, cell)
    grid = Grid(low[0], low[1], cell, *raster.shape)
    rates = np.ones(grid.shape) if sweeper.terrain is None else 1 + raster.resample(sweeper.terrain - 1, snapshot.grid)
    cells = [grid.cells_at(*each) for each in places]
    plan, success = allocate_moving(weights, cells, [swept / steps / cell**2] * steps, rates.ravel(), paths.visibility)
    shown = replace(snapshot, probability=np.zeros(grid.shape), x=grid.x, y=grid.y, cell=cell, pod_maps=None)
    return Allocation(shown, [each.reshape(grid.shape) for each in plan], step, sweeper.width, success)
