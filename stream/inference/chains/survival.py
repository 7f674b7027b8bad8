"""How long a chain goes on among some of its states."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from stream.inference.arrays import Bools, Floats, Ints
from stream.inference.chains.durations import count_ages, expand

_MOST_AGES = 400
_POINTS_A_DOUBLING = 64
_MOST_DOUBLINGS = 32
_NEGLIGIBLE = 1e-3


class Survival(NamedTuple):
    """`chances[h, g]` is that of staying inside for over `horizons[h]` more steps, from a substate of group `g`."""

    groups: Ints
    """For each substate, or -1 for one that is outside."""
    horizons: Floats
    chances: Floats


def survival(transitions: Floats, lengths: Mapping[int, tuple[float, float]], inside: Bools, owner: Ints) -> Survival:
    """`lengths` and `owner` are as in `durations`. A long typical length is worked out in coarser steps."""
    lengths = {state: length for state, length in lengths.items() if inside[state]}
    stride = max(1.0, sum(count_ages(*length) for length in lengths.values()) / _MOST_AGES)
    coarse = transitions - np.diag(transitions.diagonal())
    coarse *= stride / np.maximum(stride * coarse.sum(axis=1, keepdims=True), 1)
    coarse += np.diag(np.maximum(1 - coarse.sum(axis=1), 0))
    scaled = {state: (max(mean / stride, 1), sd / stride) for state, (mean, sd) in lengths.items()}
    chain = expand(np.ones(len(inside)), coarse, scaled)
    kept = inside[chain.owner]
    moves = np.zeros((len(kept), len(kept)))
    moves[chain.sources, chain.targets] = chain.chances
    moves, group_owner = moves[kept][:, kept], chain.owner[kept]

    ages = np.arange(len(owner)) - owner.searchsorted(owner)
    groups = group_owner.searchsorted(owner) + np.maximum(np.rint((ages + 1) / stride).astype(np.int64) - 1, 0)
    groups = np.where(inside[owner], np.minimum(groups, group_owner.searchsorted(owner, "right") - 1), -1)

    steps, chances = [0], [np.ones(len(moves))]
    for doubling in range(_MOST_DOUBLINGS):
        for _ in range(_POINTS_A_DOUBLING * (1 if doubling else 2)):
            steps.append(steps[-1] + 2**doubling)
            chances.append(moves @ chances[-1])
        if chances[-1].max() < _NEGLIGIBLE:
            break
        moves = moves @ moves
    # Lasting at least n steps is lasting over n - 1/2.
    return Survival(groups, (np.array(steps) - 0.5) * stride, np.array(chances))
