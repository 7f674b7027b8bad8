"""Places a time with no zone in the hour that repeats when the clocks go back.

Its arrival settles which of the two it is only if it comes at once. In a backlog the order does: times rise through
the first pass, fall back, and rise again.
"""

from stream.readings.messages import Match
from stream.readings.times import CLOCK_AHEAD

_AT_ONCE = 120.0
_OUT_OF_ORDER = 60.0

Placed = tuple[float, float]
"""The time that a reading was given, and its arrival."""


class RepeatedHourMatch(Match, kw_only=True):
    """Marks a row whose time may be either of two, until its entity's earlier readings have been consulted."""

    usual: Match
    first: float
    second: float
    arrival: float

    def place(self, before: Placed | None) -> float:
        """`before` is the last such reading on the same topic."""
        if self.second > self.arrival + CLOCK_AHEAD:
            return self.first
        if before and self.first < before[0] - _OUT_OF_ORDER:
            return self.second
        in_a_burst = before is not None and self.arrival - before[1] < _AT_ONCE
        return self.second if abs(self.second - self.arrival) < _AT_ONCE and not in_a_burst else self.first
