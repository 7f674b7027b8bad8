"""Keeps a fitted config from rejecting real readings of the history that it was learned from."""

from dataclasses import replace

import numpy as np

from stream.inference.arrays import Bools, Floats
from stream.inference.likelihoods.base import Likelihood
from stream.inference.likelihoods.densities import Density, Gaussian
from stream.inference.likelihoods.mixture import Mixture
from stream.learning.families import MixtureFamily
from stream.learning.features import LearnedFeature

_MARGIN = 0.1
"""How much of its plausible span a likelihood may lose when its numbers are rounded."""
_LEAST_SHARE = 1e-4


def refused(likelihood: Likelihood, values: Floats) -> Bools:
    """The values that the service would reject as implausible or impossible, or very nearly."""
    lows, highs = likelihood.plausible()
    margin = _MARGIN / 2 * np.where(np.isfinite(highs - lows), highs - lows, 0)
    columns = values.reshape(len(values), -1, 1)
    beyond = ((columns < lows + margin) | (columns > highs - margin)).all(axis=2)
    outside: Bools = np.count_nonzero(beyond, axis=1) > 0
    known = ~np.isnan(columns).all(axis=(1, 2))
    with np.errstate(all="ignore"):
        outside[known] |= likelihood.log_likelihoods(values[known]).max(axis=1) == -np.inf
    return outside


def covering(learned: LearnedFeature, values: Floats, states: int) -> LearnedFeature:
    """With a faint, wide part in every state, if some of the values need one. Those then say nothing."""
    likelihood = learned.likelihood
    if isinstance(likelihood, Density):
        likelihood = Mixture(tuple(likelihood.split()), np.ones(states), np.arange(states))
    if not isinstance(likelihood, Mixture) or likelihood.densities[0].counts:
        return learned
    if not (far := refused(learned.likelihood, values)).any():
        return learned
    centre, share = np.nanmedian(values), max(float(far.mean()), _LEAST_SHARE)
    wide = Gaussian(np.array([centre]), np.array([max(np.abs(values[far] - centre).max(), np.nanstd(values))]))
    mixture = Mixture(
        (*likelihood.densities, *[wide] * states),
        np.r_[(1 - share) * likelihood.weights, np.full(states, share)],
        np.r_[likelihood.states, :states],
    )
    return replace(learned, family=MixtureFamily([()] * states), likelihood=mixture)
