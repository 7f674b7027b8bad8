"""The search patterns of the IAMSAR Manual, and where, how large and which way round to fly one."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import product
from typing import Literal

import numpy as np

from stream.inference.arrays import Floats

PatternName = Literal["expanding_square", "sector", "parallel_track"]

_MOST_LEGS = 2000


@dataclass(frozen=True, slots=True)
class Pattern:
    """One that is fixed to the ground. Its turns are to the right, but for a parallel track's, which alternate."""

    name: PatternName
    x: float
    y: float
    """The datum, or the middle of a parallel track's rectangle."""
    heading: float
    """Of the first leg, in radians clockwise from the y axis."""
    size: float
    """The track spacing, or a sector's radius."""
    leg: float = 0.0
    """The length of a parallel track's long legs. It creeps to the left of the first if this is negative."""

    def points(self, length: float) -> Floats:
        """At least so much of it."""
        if self.name == "expanding_square":
            legs = np.arange(min(2 * math.ceil(math.sqrt(length / self.size)), _MOST_LEGS))
            lengths, turns, first = (legs // 2 + 1) * self.size, legs * 90, 0j
        elif self.name == "sector":
            # Three triangles with legs through the datum. Each further round is turned by 30 degrees.
            rounds, legs = np.divmod(np.arange(min(7 * math.ceil(length / 9 / self.size), _MOST_LEGS)), 7)
            lengths, turns, first = np.array([1, 1, 2, 1, 2, 1, 1])[legs] * self.size, legs * 120 + rounds * 30, 0j
        else:
            lanes, side = min(math.ceil(length / (abs(self.leg) + self.size)), _MOST_LEGS // 2), np.sign(self.leg)
            legs = np.arange(2 * lanes + 1)
            lengths, turns = np.where(legs % 2, self.size, abs(self.leg)), np.array([0, 90, 180, 90])[legs % 4] * side
            across = max((length + self.size) / (abs(self.leg) + self.size) - 1, 0) * self.size
            first = -abs(self.leg) / 2 - 1j * side * across / 2
        # As complex numbers, north and then east, so that angles run clockwise.
        path = np.cumsum(np.append(first, lengths * np.exp(1j * np.radians(turns)))) * np.exp(1j * self.heading)
        return np.column_stack([self.x + path.imag, self.y + path.real])


def best_pattern(
    name: PatternName, middles: Floats, spread: float, length: float, score: Callable[[Pattern], float], tries: int
) -> Pattern:
    """From the best of some sensible ones around the middles, by trying smaller and smaller changes."""
    pattern = max(_sensible(name, middles, spread, length), key=score)
    best, scale = score(pattern), 0.5
    while tries > 0 and scale > 0.01:
        before = best
        for change in range(5 if name == "parallel_track" else 4):
            for step in scale, -scale:
                tries -= 1
                if (worth := score(other := _changed(pattern, change, step, spread))) > best:
                    pattern, best = other, worth
                    break
        scale /= 1 if best > before else 2
    return pattern


def _sensible(name: PatternName, middles: Floats, spread: float, length: float) -> list[Pattern]:
    patterns = []
    for (x, y), side, turn in product(middles.tolist(), (1.5 * spread, 2.5 * spread, 4 * spread), range(4)):
        side = min(side, length / 3)
        if name == "parallel_track":
            patterns += [Pattern(name, x, y, turn * math.pi / 2, side**2 / length, leg) for leg in (side, -side)]
        else:
            patterns.append(Pattern(name, x, y, turn * math.pi / 2, side / 2 if name == "sector" else side**2 / length))
    return patterns


def _changed(pattern: Pattern, which: int, step: float, spread: float) -> Pattern:
    x, y, turn, size, leg = (np.arange(5) == which) * step
    return replace(
        pattern,
        x=pattern.x + x * spread,
        y=pattern.y + y * spread,
        heading=pattern.heading + turn,
        size=pattern.size * math.exp(size),
        leg=pattern.leg * math.exp(leg),
    )
