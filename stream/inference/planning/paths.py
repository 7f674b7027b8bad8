"""Hypotheses of where a target will go, and how much of them a route would find."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from stream.inference.arrays import Bools, Floats
from stream.inference.particles.sweeps import misses
from stream.inference.planning import polylines

_GOLDEN = 0.6180339887498949


@dataclass(frozen=True, slots=True)
class Flight:
    """How a route is travelled: from when, how fast, and with what sweep."""

    delay: float
    speed: float
    width: float
    curve: str
    terrain_at: Callable[[Floats], Floats] | None = None


@dataclass(frozen=True, slots=True, eq=False)
class Paths:
    """Weighted hypotheses, each of which goes straight from one of the times to the next."""

    times: Floats
    """At least two, in seconds from now."""
    places: Floats
    """Times by x and y by hypotheses."""
    visibility: Floats
    weights: Floats
    """A row for each of `cases`."""
    cases: list[tuple[str, ...]]
    """The sets of sensors that may have failed."""

    def at(self, time: float) -> Floats:
        index = self._index(time)
        share = (time - self.times[index]) / (self.times[index + 1] - self.times[index])
        places: Floats = self.places[index] + share * (self.places[index + 1] - self.places[index])
        return places

    def findable(self, sensor: str | None) -> Floats:
        weights: Floats = self.weights[[sensor not in failed for failed in self.cases]].sum(0)
        return weights

    def after(self, sensor: str | None, missed: Floats) -> "Paths":
        works = np.array([sensor not in failed for failed in self.cases])
        return replace(self, weights=np.where(works[:, None], self.weights * missed, self.weights))

    def only(self, kept: Bools) -> "Paths":
        places = np.ascontiguousarray(self.places[:, :, kept])
        return Paths(self.times, places, self.visibility[kept], self.weights[:, kept], self.cases)

    def sample(self, count: int) -> "Paths":
        """About so many, which stand for all. Their weights sum to 1."""
        weights = self.findable(None)
        chances = np.minimum(weights * (count / weights.sum()), 1)
        kept = (np.arange(len(weights)) * _GOLDEN) % 1 < chances
        kept[weights.argmax()] = True
        weights = weights[kept] / chances[kept]
        return replace(self.only(kept), weights=weights[None] / weights.sum(), cases=[()])

    def widths(self, flight: Flight, time: float) -> Floats:
        """The factor on the sweep width for each."""
        return self.visibility * flight.terrain_at(self.at(time)) if flight.terrain_at else self.visibility

    def missed(self, route: Floats, flight: Flight) -> Floats:
        """The chance that the route misses each, by the rule with which the belief will weigh its track."""
        along = polylines.distances_along(route)
        turns = (self.times[self.times > flight.delay] - flight.delay) * flight.speed
        along = np.union1d(along, turns[turns < along[-1]])
        stations = np.column_stack([flight.delay + along / flight.speed, polylines.points_at(route, along)])
        legs, missed = np.hstack([stations[:-1], stations[1:]]), np.ones(len(self.visibility))
        spans = np.searchsorted(self.times[1:-1], (legs[:, 0] + legs[:, 3]) / 2, "right")
        for index in np.unique(spans).tolist():
            (start, end), own = self.times[index : index + 2], legs[spans == index]
            velocities = ((self.places[index + 1] - self.places[index]) / (end - start)).astype(np.float32)
            widths, own = self.widths(flight, own[0, 0]), own - [start, 0, 0, start, 0, 0]
            missed *= misses(self.places[index], velocities, widths, own, flight.width, flight.curve)
        return missed

    def found(self, route: Floats, flight: Flight) -> float:
        return float((self.findable(None) * (1 - self.missed(route, flight))).sum())

    def _index(self, time: float) -> int:
        return int(np.searchsorted(self.times[1:-1], time, "right"))
