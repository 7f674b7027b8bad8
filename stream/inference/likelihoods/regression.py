"""Multinomial logistic regression with a ridge penalty, and the terms that make it bend."""

import numpy as np
from scipy.optimize import minimize

from stream.inference.arrays import Floats

_TAIL = 0.005
_CLOSEST = 1e-4
_BEND = 0.5
"""The size of a bend, and of a constant, beside the straight line. The penalty holds small terms back more."""


def choose_knots(values: Floats, weights: Floats, count: int) -> Floats:
    """Round numbers near equal shares of the values, with every state counting alike. `weights` is values by states."""
    shares = weights @ (1 / np.maximum(weights.sum(axis=0), 1e-300))
    known = ~np.isnan(values) & (shares > 0)
    if not known.any():
        return np.zeros(1)
    order = np.argsort(values[known])
    values, below = values[known][order], np.cumsum(shares[known][order])
    knots: Floats = np.unique(values[below.searchsorted(below[-1] * np.linspace(_TAIL, 1 - _TAIL, count))])
    knots = knots[np.diff(knots, prepend=-np.inf) > _CLOSEST * np.ptp(knots)]
    if len(knots) < 2:
        return knots
    # Where one value is very common, the knots that it does not need go to the widest stretches that hold others.
    for _ in range(count - len(knots)):
        inside = below[values.searchsorted(knots[1:]) - 1] - below[values.searchsorted(knots[:-1], "right") - 1]
        if (wanted := inside * np.diff(knots)).max() > 0:
            knots = np.sort(np.append(knots, knots[wanted.argmax() : wanted.argmax() + 2].mean()))
    gaps = np.minimum(np.diff(knots, prepend=-np.inf), np.diff(knots, append=np.inf))
    places = (1 - np.floor(np.log10(gaps))).astype(int)
    return np.array([round(knot, digits) + 0.0 for knot, digits in zip(knots.tolist(), places.tolist(), strict=True)])


def shapes(knots: Floats) -> Floats:
    """Knots by terms: a constant, a straight line and, if it can bend, a ramp from each knot to the next."""
    line = 4 * (knots - (knots[0] + knots[-1]) / 2) / (np.ptp(knots) or 1)
    ramps = np.tri(len(knots), len(knots) - 1 if len(knots) > 2 else 0, -1) - 0.5
    return np.column_stack([np.full(len(knots), _BEND), line, 2 * _BEND * ramps])


def regress(terms: Floats, scores: Floats, offset: Floats, truth: Floats, penalty: float) -> tuple[Floats, Floats]:
    """The likeliest coefficients, terms by states, and a weight of 0 or more for each source of `scores`.

    A row's log odds are `offset + terms @ coefficients + weights @ scores`. `scores` is sources by rows by states.
    `truth` is rows by states, and says how much each row counts.
    """
    states, sources = truth.shape[1], len(scores)
    across, wanted = np.ascontiguousarray(terms.T), np.ascontiguousarray(truth.T) / truth.sum()
    flat, counted = scores.transpose(0, 2, 1).reshape(sources, truth.size), wanted.sum(axis=0)

    def loss_and_gradient(point: Floats) -> tuple[float, Floats]:
        odds = point[sources:].reshape(states, -1) @ across + offset[:, None]
        if sources:
            odds += (point[:sources] @ flat).reshape(odds.shape)
        odds -= odds.max(axis=0)
        chances = np.exp(odds)
        totals = chances.sum(axis=0)
        errors = chances * (counted / totals) - wanted
        loss = counted @ np.log(totals) - np.vdot(wanted, odds) + penalty / 2 * point @ point
        return float(loss), np.r_[flat @ errors.ravel(), (errors @ terms).ravel()] + penalty * point

    size = states * len(across)
    bounds = [(0, None)] * sources + [(None, None)] * size if sources else None
    options = {"maxiter": 100, "ftol": 1e-6}
    point = minimize(
        loss_and_gradient, np.zeros(sources + size), jac=True, method="L-BFGS-B", bounds=bounds, options=options
    ).x
    return point[sources:].reshape(states, -1).T, point[:sources]
