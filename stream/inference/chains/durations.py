"""States with a typical length, as a larger chain that has none.

Such a state becomes one substate for each age, in steps. From each age the chain leaves with the hazard of a gamma
distribution, or else grows one step older; the last age repeats. A path through the substates is then exactly one
way to cut time into segments, so Viterbi weighs their lengths rightly. A row of equal memoryless phases would be
smaller, but its best path takes no account of the typical length.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from stream.inference.arrays import Floats, Ints

# A hazard that underflowed to zero would forbid what is only very unlikely.
_LEAST_CHANCE = 1e-300


class Substates(NamedTuple):
    """The larger chain, with its transitions as a sparse list."""

    owner: Ints
    """The state that each substate belongs to, in rising order."""
    prior: Floats
    sources: Ints
    targets: Ints
    chances: Floats


def count_ages(mean: float, sd: float) -> int:
    return math.ceil(mean + 4 * sd)


def expand(prior: Floats, transitions: Floats, lengths: Mapping[int, tuple[float, float]]) -> Substates:
    """`lengths` gives some states a mean and sd in steps. Their rows of `transitions` then only say where they go."""
    sizes = np.ones(len(prior), np.int64)
    for state, length in lengths.items():
        sizes[state] = count_ages(*length)
    first = np.cumsum(sizes) - sizes
    owner = np.repeat(np.arange(len(prior)), sizes)
    spread = prior[owner]

    sources, targets = np.nonzero(transitions)
    plain = ~np.isin(sources, list(lengths))
    moves = [(first[sources[plain]], first[targets[plain]], transitions[sources, targets][plain])]
    for state, length in lengths.items():
        leave, stay, share = _hazards(*length)
        ages = first[state] + np.arange(sizes[state])
        spread[ages] *= share
        moves.append((ages, np.minimum(ages + 1, ages[-1]), stay))
        exits = targets[(sources == state) & (targets != state)]
        for target, weight in zip(exits, transitions[state, exits] / transitions[state, exits].sum(), strict=True):
            moves.append((ages, np.full_like(ages, first[target]), leave * weight))
    return Substates(owner, spread, *(np.concatenate(column) for column in zip(*moves, strict=True)))


def _hazards(mean: float, sd: float) -> tuple[Floats, Floats, Floats]:
    """For each age: the chance of leaving, the chance of staying, and its share of the time spent in the state."""
    ages = count_ages(mean, sd)
    sd = max(sd, 0.3)  # lengths are whole steps, so a sharper one would only shift the mean
    shape, rate = (mean / sd) ** 2, mean / sd**2
    lengths = np.arange(1, ages + math.ceil(20 * sd) + 1)
    log_density = (shape - 1) * np.log(lengths) - rate * lengths
    log_survival = np.logaddexp.accumulate(log_density[::-1])[::-1]
    leave = np.exp(log_density[:ages] - log_survival[:ages])
    stay = np.exp(log_survival[1 : ages + 1] - log_survival[:ages])
    share = np.exp(log_survival[:ages] - log_survival[0])
    share[-1] /= leave[-1]
    return np.maximum(leave, _LEAST_CHANCE), np.maximum(stay, _LEAST_CHANCE), share / share.sum()
