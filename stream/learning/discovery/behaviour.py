"""Whether a series behaves like states: it stays at one of a few levels, and moves between them in jumps."""

import re
from dataclasses import dataclass, field
from enum import IntEnum
from itertools import pairwise

import numpy as np

from stream.errors import UnreadableError
from stream.inference.arrays import Bools, Floats
from stream.learning.discovery.series import DeviceSeries
from stream.learning.discovery.words import SWITCHES
from stream.readings.fields import number, symbol

_LEAST_READINGS = 8
_MOST_SYMBOLS = 8
_LONGEST_SYMBOL = 40
_NO_STATE = re.compile(r"\*$|\d{4}-\d\d-\d\d")
"""The wildcard, and a date, which recurs only until the next."""
_LEAST_CONTRAST = 0.25
"""Between the two levels, as a share of the greater."""
_LEAST_EXPLAINED = 0.75
"""The share of the variance that two levels must account for. Noise reaches 0.64."""
_LEAST_JUMP = 0.3
"""The usual step across the divide, as a share of the distance between the levels."""
_MOST_FLICKER = 0.6
"""How often it may cross the divide, beside how often it would if its order were shuffled."""


class Verdict(IntEnum):
    """From the most promising. The reason is what a user is told."""

    STATES = 0
    CONSTANT = 1
    TOO_FEW = 2
    DRIFTS = 3
    NOISE = 4
    COUNTS = 5
    TEXT = 6

    @property
    def reason(self) -> str:
        return (
            "it has states",
            "it did not change",
            "too few readings to tell",
            "it changes gradually, or only a little",
            "it does not stay at any level",
            "it only counts up",
            "its text is not a few repeated words",
        )[self]


@dataclass(frozen=True, slots=True)
class Behaviour:
    """What was seen of one series."""

    verdict: Verdict
    symbols: tuple[str, ...] = ()
    """None if it is a number."""
    levels: tuple[float, float] = (0.0, 0.0)
    is_high: Bools = field(default_factory=lambda: np.empty(0, np.bool_))
    """At each reading."""
    stay: float = np.inf
    """The mean time between changes, in seconds."""


def behaviour_of(series: DeviceSeries) -> Behaviour:
    times, numbers = np.array(series.times), []
    for value in series.values:
        try:
            numbers.append(np.nan if isinstance(value, bool) else number(value))
        except UnreadableError:
            numbers.append(np.nan)
    values = np.array(numbers)
    known = np.abs(values) < 1e150
    if known.mean() < 0.5:
        return _of_symbols(times, [word for value in series.values if (word := symbol(value))])
    if set(values[known].tolist()) == {0, 1}:
        return _of_symbols(times, [f"{value:.0f}" for value in values[known]])
    return _of_numbers(times[known], values[known])


def _of_symbols(times: Floats, heard: list[str]) -> Behaviour:
    seen = sorted(set(heard))
    symbols = next((pair for pair in SWITCHES if set(seen) <= set(pair)), tuple(seen))
    changes = sum(before != after for before, after in pairwise(heard))
    stay = float(np.ptp(times) / changes) if changes else np.inf
    if len(symbols) > _MOST_SYMBOLS or any(len(word) > _LONGEST_SYMBOL or _NO_STATE.match(word) for word in seen):
        return Behaviour(Verdict.TEXT, ("*",))
    if len(seen) < 2:
        return Behaviour(Verdict.CONSTANT, symbols)
    repeats = symbols in SWITCHES or len(heard) >= 2 * len(seen)
    return Behaviour(Verdict.STATES if repeats else Verdict.TOO_FEW, symbols, stay=stay)


def _of_numbers(times: Floats, values: Floats) -> Behaviour:
    if not np.ptp(values):
        return Behaviour(Verdict.CONSTANT)
    if len(values) < _LEAST_READINGS:
        return Behaviour(Verdict.TOO_FEW)
    steps = np.diff(values)
    if np.count_nonzero(steps > 0) > 3 + 20 * np.count_nonzero(steps < 0):
        return Behaviour(Verdict.COUNTS)
    # A device that reports on change says little while it rests, so a value counts by how long it stood too.
    held = np.maximum(np.diff(times, append=times[-1]), 0)
    weights = 1 / len(values) + held / (held.sum() or 1)
    # On a logarithmic scale, all that a running machine draws is far from what it draws at rest.
    scales = [values] + (
        [np.log(values + 0.002 * np.quantile(values, 0.999))] if values.min() >= 0 < np.quantile(values, 0.999) else []
    )
    return min((_two_levels(times, values, scaled, weights) for scaled in scales[::-1]), key=lambda one: one.verdict)


def _two_levels(times: Floats, values: Floats, scaled: Floats, weights: Floats) -> Behaviour:
    """Divides the values where that accounts for the most variance, by Otsu's method."""
    order = np.argsort(scaled, kind="stable")
    shares, centred = weights[order] / weights.sum(), scaled[order] - np.average(scaled, weights=weights)
    below, sums = np.cumsum(shares)[:-1], np.cumsum(shares * centred)[:-1]
    between = sums**2 / (below * (1 - below)) * (np.diff(centred) > 0)
    high = scaled > scaled[order][between.argmax()]
    if high.all() or not high.any():
        return Behaviour(Verdict.DRIFTS)
    low, top = (float(np.median(values[side])) for side in (~high, high))
    crossings = np.flatnonzero(np.diff(high))
    jump = np.median(np.abs(np.diff(scaled)[crossings])) / (scaled[high].mean() - scaled[~high].mean())
    if top - low < _LEAST_CONTRAST * max(abs(low), abs(top)) or jump < _LEAST_JUMP:
        return Behaviour(Verdict.DRIFTS)
    explained = between.max() / (shares @ centred**2)
    shuffled = 2 * high.mean() * (1 - high.mean()) * len(high)
    on_change = np.count_nonzero(np.diff(values)) == len(values) - 1 and explained > 0.95
    if explained < _LEAST_EXPLAINED or (len(crossings) > _MOST_FLICKER * shuffled and not on_change):
        return Behaviour(Verdict.NOISE)
    return Behaviour(Verdict.STATES, (), (low, top), high, float(np.ptp(times) / len(crossings)))
