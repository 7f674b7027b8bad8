"""Gives every message an arrival time that the engine's clock, which never goes back, can safely follow."""

from collections.abc import Iterable, Iterator

import numpy as np

from stream.inference.arrays import Bools, Floats
from stream.readings.messages import Message
from stream.readings.times import LAST_TIME, iso_time
from stream.recordings.source import File

DAY = 86_400.0
UNSET_BEFORE = 365 * DAY
"""A clock that was never set counts up from 1970. A file with only such times counts seconds from its own start."""
WILD_NOTE = "wild times, each replaced by the time before it"
_FOLLOWING = 9


def plausible_span(times: Floats) -> tuple[float, float]:
    """The earliest and latest time that could belong with most of these."""
    median = _lower_median(times)
    reach = max(5 * 365 * DAY, 20 * _lower_median(np.abs(times - median)))
    return median - reach, min(median + reach, LAST_TIME)


def _lower_median(values: Floats) -> float:
    return float(np.quantile(values, 0.5, method="lower"))


def _wild(times: Floats, clock: float) -> Bools:
    """Which of these known times, in the order of arrival, cannot be right."""
    wild = np.abs(times) > LAST_TIME
    unset = np.abs(times) < UNSET_BEFORE
    if clock > UNSET_BEFORE or not (unset | wild).all():
        wild |= unset
    if wild.all() or np.ptp(times[~wild]) < DAY:
        return wild
    low, high = plausible_span(times[~wild])
    wild |= (times < low) | (times > high)
    # A time is also wild when most of the next few are over a day earlier: the clock leapt, and came back.
    rest = np.flatnonzero(~wild)
    kept = times[rest]
    votes = np.zeros(len(kept))
    for ahead in range(1, _FOLLOWING + 1):
        votes[:-ahead] += np.where(kept[ahead:] < kept[:-ahead] - DAY, 1, -1)
    wild[rest[votes > 0]] = True
    return wild


def settled(batches: Iterable[list[Message]], file: File) -> Iterator[list[Message]]:
    """Keeps the order. A time that is NaN, wild or early becomes the one before, or at the start the first known."""
    clock, replaced = np.nan, 0
    example = ""
    source = iter(batches)
    batch = next(source, None)
    while batch is not None:
        held, batch = batch, next(source, None)
        times = np.array([message.time for message in held + (batch or [])[:_FOLLOWING]])
        known = np.flatnonzero(~np.isnan(times))
        arrivals = times.copy()
        if len(known) and len(wild := known[_wild(times[known], clock)]):
            arrivals[wild] = np.nan
            if here := int((wild < len(held)).sum()):
                replaced += here
                example = example or f"{_shown(times[wild[0]])} on {held[wild[0]].topic}"
                file.note(WILD_NOTE, replaced, example)
        if np.isnan(clock):
            clock = arrivals[np.argmin(np.isnan(arrivals))]
        arrivals = np.fmax(np.fmax.accumulate(arrivals[: len(held)]), clock)
        for index in np.flatnonzero(arrivals != times[: len(held)]).tolist():
            held[index].time = float(arrivals[index])
        clock = arrivals[-1]
        yield held


def _shown(seconds: float) -> str:
    return iso_time(seconds) if 0 <= seconds <= LAST_TIME else f"{seconds:g}"
