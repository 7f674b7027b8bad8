"""How best to spread a given effort over cells, when the chance of detection is 1 - exp(-rate * effort)."""

import numpy as np

from stream.inference.arrays import Floats, Ints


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
    weights: Floats,
    cells: list[Ints],
    efforts: list[float],
    rates: Floats,
    visibility: Floats | float = 1.0,
    rounds: int = 50,
    tolerance: float = 1e-5,
) -> tuple[list[Floats], float]:
    """Brown's iteration: each step's allocation for a moving target, and the chance that they find it.

    Each weighted hypothesis is in one of `cells` at each step, or in none if that is -1. Each step in turn is
    allocated as if for a still target that all other steps miss. One round is the myopic plan.
    """
    plan = [np.zeros(len(rates)) for _ in efforts]
    exposures, success = np.zeros((len(efforts), len(weights))), 0.0
    for _ in range(rounds):
        total, before = exposures.sum(0), success
        for step, (effort, where) in enumerate(zip(efforts, cells, strict=True)):
            total -= exposures[step]
            unfound = weights * np.exp(-total)
            sums = [np.bincount(where + 1, each, len(rates) + 1)[1:] for each in (unfound, unfound * visibility)]
            held, seen = np.array(sums, np.float64)
            plan[step] = allocate(held, effort, rates * seen / np.maximum(held, 1e-300))
            exposures[step] = np.append(rates * plan[step], 0)[where] * visibility
            total += exposures[step]
        success = float((weights * -np.expm1(-total)).sum())
        if len(plan) == 1 or success - before <= tolerance * success:
            break
    return plan, success
