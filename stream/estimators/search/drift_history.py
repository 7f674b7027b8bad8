"""How far the target has drifted and spread at any time, from the history of current and wind."""

import math
from bisect import bisect_right
from collections.abc import Collection
from operator import attrgetter
from typing import Literal, NamedTuple

import msgspec

from stream.config.search.motion import Motion

Vector = tuple[float, float]
Cause = Literal["current", "wind", "leeway", "diffusion"]

_VARIANCE_QUANTUM = 0.125
"""In squared cells. Spreading blurs what is known within cells, so it waits until this much is due."""
_EVEN_QUANTA = 256
"""After this many, a quantum grows with the variance so far, so that a month costs little more than a day."""
_MOST_STEPS_BEFORE_BEGINNING = 32
_time = attrgetter("time")


class Knot(msgspec.Struct, array_like=True, gc=False):
    """A change in one cause of motion, with where things stood at that time."""

    time: float
    cause: Cause
    forces: dict[Cause, Vector]
    travelled: tuple[float, float, float, float, float] = (0.0, 0.0, 0.0, 0.0, 0.0)
    """Displacement along x and y, the same of the slide to the wind's right, and variance."""

    def rates(self) -> tuple[float, float, float, float, float]:
        (east, north), (wind_east, wind_north) = self.forces["current"], self.forces["wind"]
        down, across = self.forces["leeway"]
        spreading = 2 * self.forces["diffusion"][0]
        return east + down * wind_east, north + down * wind_north, across * wind_north, -across * wind_east, spreading

    def at(self, time: float) -> tuple[float, float, float, float, float]:
        elapsed = max(time - self.time, 0)
        x, y, side_x, side_y, variance = (
            done + rate * elapsed for done, rate in zip(self.travelled, self.rates(), strict=True)
        )
        return x, y, side_x, side_y, variance


class Stand(NamedTuple):
    """Where the grid stands at a step: whole rows and columns moved for each side of the wind, and variance."""

    moved: dict[int, tuple[int, int]]
    variance: float


def forces_of(motion: Motion | None) -> dict[Cause, Vector]:
    motion = motion or Motion()
    return {
        "current": motion.current.vector if motion.current else (0.0, 0.0),
        "wind": motion.wind.vector if motion.wind else (0.0, 0.0),
        "leeway": (motion.leeway.downwind, motion.leeway.crosswind) if motion.leeway else (0.0, 0.0),
        "diffusion": (motion.diffusion, 0.0),
    }


class DriftHistory(msgspec.Struct):
    cell: float
    step: float
    began: float
    moves: bool
    two_sided: bool
    configured: dict[Cause, Vector]
    knots: list[Knot]
    unsettled: int | None = None
    """The first knot that a late one has left out of date. A burst of them is worked through once."""

    @classmethod
    def of(cls, motion: Motion | None, cell: float, now: float) -> "DriftHistory":
        forces, settings = forces_of(motion), motion or Motion()
        since = settings.since.timestamp() if settings.since else now
        root = Knot(since, "current", forces)
        return cls(cell, settings.step, now, motion is not None, forces["leeway"][1] > 0, dict(forces), [root])

    def reconfigure(self, motion: Motion | None, now: float) -> None:
        """New numbers hold from now on."""
        forces = forces_of(motion)
        for cause, value in forces.items():
            if value != self.configured[cause] or (motion is None and any(self.knot(math.inf).forces[cause])):
                self.change(now, cause, value)
        self.configured = forces
        self.moves |= motion is not None
        self.two_sided |= forces["leeway"][1] > 0

    @property
    def sides(self) -> tuple[int, ...]:
        return (-1, 1) if self.two_sided else (0,)

    def change(self, time: float, cause: Cause, value: Vector) -> None:
        time = max(time, self.knots[0].time)
        place = bisect_right(self.knots, time, key=_time)
        self.knots.insert(place, Knot(time, cause, {cause: value}))
        self.unsettled = min(place, self.unsettled or place)

    def inherit(self, earlier: "DriftHistory", causes: Collection[Cause]) -> None:
        """Takes over what is known of these causes from a search that has been reset."""
        earlier.settle()
        first, *later = earlier.knots
        for cause in causes:
            # The first knot holds the config's value, unless older ones have been forgotten.
            known = [first] if first.forces[cause] != earlier.configured[cause] else []
            known += [knot for knot in later if knot.cause == cause]
            for knot in known[max(bisect_right(known, self.knots[0].time, key=_time) - 1, 0) :]:
                self.change(knot.time, cause, knot.forces[cause])

    def settle(self) -> None:
        for index in range(self.unsettled, len(self.knots)) if self.unsettled else ():
            before, knot = self.knots[index - 1], self.knots[index]
            knot.forces = before.forces | {knot.cause: knot.forces[knot.cause]}
            knot.travelled = before.at(knot.time)
        self.unsettled = None

    def forget_before(self, time: float) -> None:
        del self.knots[: self._index(time)]

    def knot(self, time: float) -> Knot:
        return self.knots[self._index(time)]

    def _index(self, time: float) -> int:
        self.settle()
        return max(bisect_right(self.knots, time, key=_time) - 1, 0)

    def step_at(self, time: float) -> int:
        """Steps end at whole multiples of `step` since the epoch. A target that stays put has only one."""
        if not self.moves:
            return 0
        step = math.floor(time / self.step)
        return step + ((step + 1) * self.step <= time)

    def offset(self, time: float, side: int) -> Vector:
        x, y, side_x, side_y, _ = self.knot(time).at(time)
        return x + side * side_x, y + side * side_y

    def stand(self, step: int) -> Stand:
        time = step * self.step
        offsets = {side: self.offset(time, side) for side in self.sides}
        moved = {side: (round(y / self.cell), round(x / self.cell)) for side, (x, y) in offsets.items()}
        return Stand(moved, _variance(round(_quanta(self.knot(time).at(time)[4] / self.cell**2))))

    def next_move(self, step: int) -> float:
        """The first later step at which the grid may stand differently, or infinity."""
        if not self.moves:
            return math.inf
        time = max(step * self.step, self.knots[0].time)
        index = self._index(time)
        knot, waits = self.knots[index], [math.inf]
        if index + 1 < len(self.knots):
            waits.append(self.knots[index + 1].time - time)
        done, rates = knot.at(time), knot.rates()
        if rates[4]:
            waits.append((_variance(round(_quanta(done[4] / self.cell**2)) + 0.5) * self.cell**2 - done[4]) / rates[4])
        for side in self.sides:
            for axis in (0, 1):
                offset, rate = done[axis] + side * done[axis + 2], rates[axis] + side * rates[axis + 2]
                waits.append(_until_rounding(offset, rate, self.cell))
        if min(waits) > 1e12:
            return math.inf
        move = max(self.step_at(time + min(waits)), step + 1)
        # A prior that is days old is brought up to date in a few long strides.
        behind = self.step_at(self.began) - move
        stride = (self.step_at(self.began) - self.step_at(self.knots[0].time)) // _MOST_STEPS_BEFORE_BEGINNING
        return move + behind % stride if behind > 0 and stride > 1 else move


def _quanta(variance: float) -> float:
    even = variance / _VARIANCE_QUANTUM
    return even if even <= _EVEN_QUANTA else _EVEN_QUANTA * (1 + math.log(even / _EVEN_QUANTA))


def _variance(quanta: float) -> float:
    even = quanta if quanta <= _EVEN_QUANTA else _EVEN_QUANTA * math.exp(quanta / _EVEN_QUANTA - 1)
    return even * _VARIANCE_QUANTUM


def _until_rounding(value: float, rate: float, unit: float) -> float:
    """How long a steadily changing value takes to round to another multiple of the unit."""
    return ((round(value / unit) + math.copysign(0.5, rate)) * unit - value) / rate if rate else math.inf
