"""Places a time with no zone in the hour that repeats when the clocks go back.

Times rise through the first pass, fall back, and rise again, so their order mostly tells. After a silence of an hour it
does not. A reading then belongs to the second pass if it would have come as promptly as the device's readings do.
"""

from typing import NamedTuple

from stream.readings.messages import Match
from stream.readings.times import CLOCK_AHEAD

_AT_ONCE = 120.0
"""How prompt a device is taken to be until it has shown that."""
_JITTER = 3.0
_OUT_OF_ORDER = 60.0
_SAME_NIGHT = 86_400.0


class PlacedReading(NamedTuple):
    """The time that a reading was given, and the least and most that its device's prompt readings have been late."""

    time: float
    arrival: float
    delays: tuple[float, float] | None = None


class RepeatedHourMatch(Match, kw_only=True):
    """Marks a row whose time may be either of two, until its entity's earlier readings have been consulted.

    In the hours before, the two are the same, and the row only shows how prompt the device is.
    """

    usual: Match
    first: float
    second: float
    arrival: float

    def place(self, before: PlacedReading | None) -> PlacedReading:
        """`before` is the last such reading on the same topic."""
        before = before if before and abs(self.arrival - before.arrival) < _SAME_NIGHT else None
        time = self.second if self._is_second(before) else self.first
        delay, delays = self.arrival - time, before.delays if before else None
        if delays is None and time != self.first:
            delays = -_AT_ONCE, _AT_ONCE  # a guess shows nothing
        if abs(delay) <= CLOCK_AHEAD:
            delays = (min(delay, delays[0]), max(delay, delays[1])) if delays else (delay, delay)
        return PlacedReading(time, self.arrival, delays)

    def _is_second(self, before: PlacedReading | None) -> bool:
        delay = self.arrival - self.second
        if delay < -CLOCK_AHEAD or before is None:
            return abs(delay) < _AT_ONCE
        least, most = before.delays or (-_AT_ONCE, _AT_ONCE)
        waited = self.arrival - before.arrival
        if self.first < before.time - _OUT_OF_ORDER:
            # A backlog whose first reading was mistaken for the second pass goes on to overtake the clock.
            return not (waited < (self.second - before.time) / 2 and delay < min(least, 0) - _JITTER)
        catching_up = waited < (self.first - before.time) / 2
        return least - _JITTER <= delay <= most + _JITTER and not catching_up
