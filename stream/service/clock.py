"""The service's time: the system clock's date, moved on by a clock that nobody can set.

A step of the system clock therefore changes nothing at first. If the clock comes back, that is the end of it. If it
stays, the service follows, and tells the engine which of two things the step was:

- Time that really passed, as when a board with no clock of its own boots with the time of its last shutdown. That is
  downtime, like any other.
- A mistake in every time so far. Everything that the engine remembers moves by the step, so no time passes.
"""

import math
import time
from typing import NamedTuple

import structlog

log = structlog.get_logger()

_DRIFT = 1.0  # A smaller difference is followed without a word.
_LASTING = 5.0  # A step is followed once it has lasted so many seconds.
_SETTING = 30.0  # For so many seconds after the start, we may wait for the clock to be set.
_BOOTING = 900.0  # For so many, a first step forward corrects the length of the downtime.
_NEVER_SET = 1_600_000_000  # No clock that is right says less.
_UNSTEPPED = getattr(time, "CLOCK_BOOTTIME", None)


def elapsed() -> float:
    """Seconds that run on while the machine is suspended, which those of `time.monotonic` do not on Linux."""
    return time.monotonic() if _UNSTEPPED is None else time.clock_gettime(_UNSTEPPED)


def system_time() -> float:
    return time.time()


class ClockStep(NamedTuple):
    """A step that the service has followed, in its two parts."""

    shift: float
    downtime: float


class Clock:
    """`stored` is the time of the store's last entry, or 0. The clock starts no earlier."""

    def __init__(self, stored: float) -> None:
        self._started = elapsed()
        self._offset = max(system_time(), stored) - self._started
        self._began_behind = system_time() < stored - _DRIFT
        self._downtime_unsure = stored >= _NEVER_SET
        """Whether the length of the downtime rests on a clock that may not have been set."""
        self._set_back = 0.0
        self._difference, self._differs_since = 0.0, math.inf
        self._awaited = False

    def now(self) -> float:
        return elapsed() + self._offset

    @property
    def may_be_unset(self) -> bool:
        return elapsed() < self._started + _SETTING

    @property
    def awaited(self) -> bool:
        """Whether readings should wait for the clock to be set."""
        return self._awaited and self.may_be_unset

    def doubt(self) -> None:
        """Readings from the future suggest that it is behind."""
        self._awaited = True

    def check(self) -> ClockStep | None:
        """Compares it with the system clock. Call it every second or so."""
        before, system, moment = elapsed(), system_time(), elapsed()
        difference = system - (moment + self._offset)
        if moment - before > _DRIFT / 4:
            return None
        if abs(difference) < _DRIFT:
            if self._difference:
                log.info("the system clock agrees with ours again")
            self._offset, self._difference = self._offset + difference, 0.0
            return None
        if abs(difference - self._difference) >= _DRIFT:
            log.warning("the system clock has stepped", seconds=round(difference, 1), hint="we follow if it lasts")
            self._difference, self._differs_since = difference, moment
        return self._follow(difference, moment) if self._believable(system, moment) else None

    def _believable(self, system: float, moment: float) -> bool:
        if (system < _NEVER_SET) != (self.now() < _NEVER_SET):
            return system >= _NEVER_SET
        if self._difference > 0 and self.awaited:
            return True
        if self._difference < 0 and self._began_behind and self.may_be_unset:
            return False
        return moment - self._differs_since >= _LASTING

    def _follow(self, difference: float, moment: float) -> ClockStep:
        shift = difference
        if difference > 0 and self._downtime_unsure:
            if moment < self._started + _BOOTING or self._began_behind:
                shift = min(difference, self._set_back)
            self._downtime_unsure = False
        self._set_back = max(0.0, self._set_back - shift)
        self._offset, self._difference, self._awaited = self._offset + difference, 0.0, False
        log.warning("following the system clock", seconds=round(difference, 1), downtime=round(difference - shift, 1))
        return ClockStep(shift, difference - shift)
