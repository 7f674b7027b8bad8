"""How well a series of estimates matches the labels."""

from dataclasses import dataclass

import numpy as np

from stream.inference.arrays import Floats, Ints
from stream.learning.history import Steps

_LEAST_PROBABILITY = 1e-15
_CALIBRATION_BINS = 10


@dataclass(frozen=True, slots=True)
class Reliability:
    """Probabilities that were about the same, and how often they came true."""

    stated: float
    observed: float
    count: int


@dataclass(frozen=True, slots=True)
class Scores:
    """The figures that `evaluate` prints."""

    accuracy: float
    brier: float
    log_loss: float
    confusion: list[list[float]]
    """Steps, by label and then by estimate."""
    changes: int
    missed_changes: int
    false_switches: int
    median_delay: float | None
    mean_delay: float | None
    calibration: list[Reliability]


def score(steps: Steps, states: Ints, probabilities: Floats, moments: Floats) -> Scores:
    """Only labelled steps count, each by its importance. Delays are measured along `moments`."""
    known, size = steps.labels >= 0, probabilities.shape[1]
    labels, stated, weights = steps.labels[known], probabilities[known], steps.importance[known]
    truth = np.eye(size)[labels]
    confusion = np.bincount(labels * size + states[known], weights, size * size).reshape(size, size)
    changes, delays, false_switches = _detections(steps, states, moments)
    surprises = -np.log(np.maximum(stated[np.arange(len(labels)), labels], _LEAST_PROBABILITY))
    return Scores(
        accuracy=float(np.trace(confusion) / confusion.sum()),
        brier=float(np.average(np.square(stated - truth).sum(axis=1), weights=weights) / 2),
        log_loss=float(np.average(surprises, weights=weights)),
        confusion=[[round(count) for count in row] for row in confusion.tolist()],
        changes=changes,
        missed_changes=changes - len(delays),
        false_switches=false_switches,
        median_delay=float(np.median(delays)) if len(delays) else None,
        mean_delay=float(delays.mean()) if len(delays) else None,
        calibration=_reliability(stated, truth, weights),
    )


def _detections(steps: Steps, states: Ints, moments: Floats) -> tuple[int, Floats, int]:
    """How many times the label changed, the delay of each change that was caught, and the needless switches.

    A change is caught at the first step of the new run that has the right estimate. Each run of one label is owed
    one switch into that state, made before it is caught or even before it begins. Every other switch is false.
    """
    labels, known = steps.labels, steps.labels >= 0
    follows = ~steps.first & known & np.roll(known, 1)
    begins = steps.first | (labels != np.roll(labels, 1))
    run_starts = np.flatnonzero(begins)
    right = np.flatnonzero(states == labels)
    runs, earliest = np.unique((np.cumsum(begins) - 1)[right], return_index=True)
    starts, caught = run_starts[runs], right[earliest]
    switches = follows & (states != np.roll(states, 1))
    latest_switch = np.maximum.accumulate(np.where(switches | ~follows, np.arange(len(steps)), 0))
    owed = np.count_nonzero(switches[np.unique(latest_switch[caught])])
    delays = (moments[caught] - moments[starts])[follows[starts]]
    return int(np.count_nonzero(begins & follows)), delays, int(np.count_nonzero(switches) - owed)


def _reliability(stated: Floats, truth: Floats, weights: Floats) -> list[Reliability]:
    """Over the probability of every state at every step; with two states, of the second alone."""
    if stated.shape[1] == 2:
        stated, truth = stated[:, 1:], truth[:, 1:]
    bins = np.minimum(stated * _CALIBRATION_BINS, _CALIBRATION_BINS - 1).astype(int).ravel()
    sums = (np.bincount(bins, (one * weights[:, None]).ravel()) for one in (stated, truth, np.ones_like(truth)))
    totals = zip(*(one.tolist() for one in sums), strict=True)
    return [Reliability(said / count, seen / count, round(count)) for said, seen, count in totals if count]
