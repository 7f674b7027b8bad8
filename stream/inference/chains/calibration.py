"""Finds how much to trust each source of evidence, so that the live filter's probabilities come true."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from stream.inference.arrays import Floats, Ints
from stream.inference.chains.smoothing import carry_back, filter_sequences

_LEAST_WEIGHT = 1e-3
_LEAST_CONFIDENCE = 0.05
_LOG_NEVER = -745.0


class Calibration(NamedTuple):
    """A weight for each source of evidence, and the loss that they give."""

    weights: Floats
    confidence: float
    losses: Floats
    """Each step's share of the mean log loss."""

    @property
    def loss(self) -> float:
        return float(self.losses.sum())


def tempered(logs: Floats, confidence: float) -> Floats:
    """The logarithm of each belief to the power of `confidence`, normalised. All are states by steps."""
    scaled = confidence * logs
    result: Floats = scaled - np.log(np.exp(scaled).sum(axis=0))
    return result


@dataclass(frozen=True)
class Trial:
    """A chain, and the truth that its filter is judged against."""

    initial: Floats
    matrix: Floats
    bounds: Ints
    truth: Floats
    """States by steps, summing to 1: how much each step counts, in the row of its label."""
    tempers: bool
    """Whether the confidence may fall below 1."""
    copies: int = 1
    """How many times the steps go through the same history. A step's loss is summed over them."""

    def score(self, evidence: Floats, weights: Floats, confidence: float = 1.0) -> Calibration:
        """`evidence` is log likelihoods: sources by steps by states."""
        _, logs = self._filter(evidence, weights)
        losses = -(self.truth * tempered(logs, confidence)).sum(axis=0)
        return Calibration(weights, confidence, losses.reshape(self.copies, -1).sum(axis=0))

    def calibrate(
        self, evidence: Floats, weights: Floats, most: Floats, confidence: float = 1.0, least: Floats | None = None
    ) -> Calibration:
        """Minimises the log loss from these first guesses, with each weight between its `least` and its `most`."""
        importance, flat = self.truth.sum(axis=0), evidence.reshape(len(evidence), -1)

        def loss_and_gradient(point: Floats) -> tuple[float, Floats]:
            confidence, weights = np.exp(point[0]), np.exp(point[1:])
            beliefs, logs = self._filter(evidence, weights)
            shown = tempered(logs, confidence)
            slopes = confidence * (np.exp(shown) * importance - self.truth)
            carried = slopes.T.copy()
            carry_back(self.matrix, beliefs, self.bounds, carried)
            gradient = np.r_[np.vdot(slopes, logs), weights * (flat @ carried.ravel())]
            return -float(np.vdot(self.truth, shown)), gradient

        lows = np.log(
            np.r_[
                _LEAST_CONFIDENCE if self.tempers else 1, np.full(len(most), _LEAST_WEIGHT) if least is None else least
            ]
        )
        highs = np.log(np.r_[1, most])
        start = np.clip(np.log(np.r_[confidence, weights]), lows, highs)
        options = {"maxiter": 15, "maxfun": 30, "ftol": 1e-5}
        found = minimize(loss_and_gradient, start, jac=True, bounds=np.c_[lows, highs], options=options)
        return self.score(evidence, np.exp(found.x[1:]), float(np.exp(found.x[0])))

    def _filter(self, evidence: Floats, weights: Floats) -> tuple[Floats, Floats]:
        beliefs, _ = filter_sequences(self.initial, self.matrix, np.tensordot(weights, evidence, 1), self.bounds)
        return beliefs, belief_logs(beliefs)


def belief_logs(beliefs: Floats) -> Floats:
    """The logarithms of beliefs as the filter holds them, turned to states by steps, with a finite one for zero."""
    logs = beliefs.T.copy()
    logs[logs == 0] = _LOG_NEVER
    return np.log(logs, out=logs, where=logs > 0)
