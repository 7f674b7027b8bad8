"""Where a given length of track is best spent, with no regard to how searchers get there."""

from dataclasses import dataclass

import numpy as np

from stream.estimators.search.maps.snapshot import Snapshot, Sweeper
from stream.inference.arrays import Floats
from stream.inference.grids.drift import diffused, shifted
from stream.inference.planning.allocation import allocate_moving

_MOST_CELL_STEPS = 2**20


@dataclass(frozen=True, slots=True)
class Allocation:
    coverage: list[Floats]
    """For each step, the area swept in each cell over the cell's area."""
    step: float
    width: float
    success: float


def allocate_effort(snapshot: Snapshot, sweeper: Sweeper, length: float, duration: float, steps: int) -> Allocation:
    """The track is shared equally among the steps, and each step's part is spent at its middle."""
    step = duration / steps
    # Whole cells are counted from the start, so that drift of less than a cell a step still adds up.
    places = np.rint(np.outer((np.arange(steps) + 0.5) * step, snapshot.drift[::-1]) / snapshot.cell).astype(int)
    hops = np.diff(places, axis=0, prepend=0).tolist()
    variance = snapshot.diffusion * step / snapshot.cell**2

    def spread(values: Floats, variance: float) -> Floats:
        return diffused(values, variance) if variance else values

    coverage, success = allocate_moving(
        spread(shifted(snapshot.probability, *hops[0]), variance / 2),
        [length / steps * sweeper.width / snapshot.cell**2] * steps,
        forward=lambda values, to: spread(shifted(values, *hops[to]), variance),
        backward=lambda values, to: shifted(spread(values, variance), -hops[to][0], -hops[to][1]),
        rate=1.0 if sweeper.terrain is None else sweeper.terrain,
        rounds=int(np.clip(50 * _MOST_CELL_STEPS // (snapshot.probability.size * steps), 3, 50)),
        tolerance=1e-5,
    )
    return Allocation(coverage, step, sweeper.width, success * sweeper.working)
