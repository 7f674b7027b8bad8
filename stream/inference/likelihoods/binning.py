"""Where to cut a number into bins so that they tell the states apart."""

from itertools import pairwise

import numpy as np

from stream.inference.arrays import Floats

_QUANTILES = np.linspace(0, 1, 41)[1:-1]
_LEAST_GAIN = 1e-4
_LEAST_SHARE = 0.04
"""A bin holds at least this much of a state, or as much from several together."""


def telling_edges(values: Floats, weights: Floats, most_bins: int) -> Floats:
    """Round numbers, chosen one at a time for the most information. `weights` is values by states.

    Every state counts alike, however rare it is. An edge belongs to the bin above it.
    """
    order = np.argsort(values)
    values = values[order]
    shares = np.vstack([np.zeros(weights.shape[1]), np.cumsum(weights[order] / weights.sum(axis=0), axis=0)])
    at_quantiles = [values[np.minimum(own[1:].searchsorted(_QUANTILES), len(values) - 1)] for own in shares.T]
    seen = np.unique(at_quantiles)
    offered = _rounded(np.unique([*seen, *(seen[1:] + seen[:-1]) / 2, *np.linspace(seen[0], seen[-1], 40)]))
    below = shares[np.r_[0, values.searchsorted(offered), len(values)]]
    cuts = [0, len(below) - 1]
    while len(cuts) <= most_bins:
        gains = np.zeros(len(below))
        for first, last in pairwise(cuts):
            left, right = below[first + 1 : last] - below[first], below[last] - below[first + 1 : last]
            large = np.minimum(left.sum(axis=1), right.sum(axis=1)) >= _LEAST_SHARE
            gains[first + 1 : last] = large * (_purity(left) + _purity(right) - _purity(left + right))
        if gains.max() < _LEAST_GAIN:
            break
        # Edges in one gap between the values are equally good. The middle of it leaves the most room.
        equal = np.flatnonzero((below == below[gains.argmax()]).all(axis=1))
        places = offered[equal - 1]
        cuts = sorted([*cuts, int(equal[np.abs(places - (places[0] + places[-1]) / 2).argmin()])])
    edges: Floats = offered[np.array(cuts[1:-1], int) - 1]
    return edges


def _purity(masses: Floats) -> Floats:
    masses = np.maximum(masses, 1e-12)
    purity: Floats = (masses * np.log(masses / masses.sum(axis=1, keepdims=True))).sum(axis=1)
    return purity


def _rounded(edges: Floats) -> Floats:
    """Each with no more digits than set it apart from its neighbours."""
    if len(edges) < 2:
        return edges
    digits = -np.floor(np.log10(np.gradient(edges))).astype(int)
    return np.unique([round(edge, places) + 0.0 for edge, places in zip(edges.tolist(), digits.tolist(), strict=True)])
