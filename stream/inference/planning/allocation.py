"""How best to spread a given effort over cells, when the chance of detection is 1 - exp(-rate * effort)."""

from collections.abc import Callable

import numpy as np

from stream.inference.arrays import Floats

Move = Callable[[Floats, int], Floats]


def allocate(probability: Floats, effort: float, rate: Floats | float = 1.0) -> Floats:
    """The effort for each cell that makes finding a still target most likely.

    At the optimum, one more unit of effort is worth the same in every cell that gets any, and no more elsewhere.
    """
    rates = np.broadcast_to(rate, probability.shape).ravel()
    worth = probability.ravel() * rates
    cells = np.flatnonzero(worth > 0)
    cells = cells[np.argsort(-worth[cells])]
    log_worth, slowness = np.log(worth[cells]), 1 / rates[cells]
    # The log of that common worth, were the effort to go to the best cell, the best two, and so on.
    levels = (np.cumsum(log_worth * slowness) - effort) / np.cumsum(slowness)
    efforts = np.zeros(probability.size)
    if used := np.count_nonzero(log_worth > levels):
        efforts[cells[:used]] = np.maximum(log_worth[:used] - levels[used - 1], 0) * slowness[:used]
    return efforts.reshape(probability.shape)


def allocate_moving(
    probability: Floats,
    efforts: list[float],
    forward: Move,
    backward: Move,
    rate: Floats | float = 1.0,
    rounds: int = 100,
    tolerance: float = 1e-9,
) -> tuple[list[Floats], float]:
    """Brown's iteration: each step's allocation for a moving target, and the chance that they find it.

    `forward` moves a map on to the given step, and may lose probability off its edge. `backward` is its transpose.
    Each step in turn is allocated as if for a still target that all other steps miss. One round is the myopic plan.
    """
    plan = [np.zeros_like(probability) for _ in efforts]
    success = 0.0
    for _ in range(rounds):
        found_later = [np.zeros_like(probability)]
        for step in range(len(plan) - 1, 0, -1):
            found_later.append(backward(1 - np.exp(-rate * plan[step]) * (1 - found_later[-1]), step))
        unfound, before, success = probability, success, 0.0
        for step, effort in enumerate(efforts):
            unfound = forward(unfound, step) if step else unfound
            plan[step] = allocate(unfound * (1 - found_later.pop()), effort, rate)
            found = unfound * -np.expm1(-rate * plan[step])
            success += float(found.sum())
            unfound = unfound - found
        if len(plan) == 1 or success - before <= tolerance * success:
            break
    return plan, success
