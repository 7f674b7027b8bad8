"""Routes and patterns that are scored against hypotheses of where the target will be as the searcher passes.

Searchers are planned in turn, each on what the earlier ones would miss. A free route begins as several drafts that
drift with the target: the still planner's, and expanding squares. The best are then bent to fit the hypotheses.
A route is shaped on a third of the hypotheses, and promised what it finds of the others, which it was not fitted to.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import shapely

from stream.estimators.search.belief import failure_cases
from stream.estimators.search.maps.planning import Route, barriers_for
from stream.estimators.search.maps.request import Assignment
from stream.estimators.search.maps.snapshot import Snapshot
from stream.inference.arrays import Floats
from stream.inference.grids.grid import Grid
from stream.inference.particles.density import ParticleDensity
from stream.inference.particles.sampling import halton, points_in_cells
from stream.inference.planning import polylines
from stream.inference.planning.paths import Flight, Paths
from stream.inference.planning.patterns import Pattern, best_pattern
from stream.inference.planning.prospect import SweepModel
from stream.inference.planning.refinement import Refiner
from stream.inference.planning.routes import Sortie, plan
from stream.inference.planning.swaths import Raster

_STILL_HYPOTHESES, _TO_REFINE_ON, _TO_PLACE_ON = 30_000, 7000, 2500
_SHARE_FOR_SHAPING = 1 / 3
_MAP_SIDE = 160
_ROUNDS, _PATTERN_TRIES = 300, 150
_CARE_FOR_A_DRAFT = 0.1


def routes_over_paths(snapshot: Snapshot, assignments: Sequence[Assignment], care: float) -> list[Route]:
    until = max(each.delay + each.distance / each.pace for each in assignments)
    paths, routes = snapshot.paths(until) if snapshot.paths else _still_paths(snapshot), []
    shaping = (np.arange(len(paths.visibility)) * math.sqrt(31)) % 1 < _SHARE_FOR_SHAPING
    for each in assignments:
        sweeper = each.sweeper
        terrain_at = None if sweeper.terrain is None else partial(_terrain_at, snapshot, sweeper.terrain)
        flight = Flight(each.delay, each.pace, sweeper.width, sweeper.curve, terrain_at)
        route = _Planner(paths.only(shaping), flight, each, care).route()
        missed = paths.missed(route.points, flight)
        weights = paths.findable(each.sensor)
        found = np.average(1 - missed, weights=(weights + 1e-300) * ~shaping)
        routes.append(replace(route, success=float(found * weights.sum())))
        paths = paths.after(each.sensor, missed)
    return routes


def _still_paths(snapshot: Snapshot) -> Paths:
    _, pixels = points_in_cells(snapshot.probability + 1e-300, halton(_STILL_HYPOTHESES, 2))
    places = np.array([snapshot.corner[:, None] + pixels * snapshot.cell] * 2)
    cases = failure_cases({name: 1 - each.working for name, each in snapshot.sweepers.items() if each.working < 1})
    weights = np.outer(list(cases.values()), np.full(_STILL_HYPOTHESES, snapshot.probability.sum() / _STILL_HYPOTHESES))
    return Paths(np.array([0.0, 1.0]), places, np.ones(_STILL_HYPOTHESES), weights, list(cases))


def _terrain_at(snapshot: Snapshot, terrain: Floats, places: Floats) -> Floats:
    cells = Grid(snapshot.x, snapshot.y, snapshot.cell, *terrain.shape).cells_at(*places)
    return np.where(cells < 0, 1.0, terrain.ravel()[cells])


class _Planner:
    """One searcher's route."""

    def __init__(self, paths: Paths, flight: Flight, assignment: Assignment, care: float) -> None:
        self.flight, self.assignment, self.care = flight, assignment, care
        self.duration, self.barriers = assignment.distance / flight.speed, barriers_for(assignment)
        weights = paths.findable(assignment.sensor) + 1e-300
        if self.barriers:  # What lies deep in a barrier must not draw the route to it.
            hidden = self.barriers.shape.buffer(-flight.width)
            weights = weights * np.where(shapely.contains_xy(hidden, *self._at(paths, 0.5)), 1e-6, 1)
        self.wanted = replace(paths, weights=weights[None], cases=[()])
        self.few = self.wanted.sample(_TO_PLACE_ON)
        if assignment.anywhere:
            self.assignment = replace(assignment, start=self._likeliest(0))

    def route(self) -> Route:
        if self.assignment.pattern:
            return self._pattern()
        drafts = sorted(map(self._fitted, self._drafts()), key=lambda line: -self.few.found(line, self.flight))
        if not self.assignment.simple:
            sample = self.wanted.sample(_TO_REFINE_ON)
            refiner = Refiner(sample, self.flight, self.assignment.distance, self.assignment.returns)
            rounds = int(np.clip(_ROUNDS * math.sqrt(self.care), 20, 1000))
            drafts = [
                drafts[0],
                *(self._fitted(refiner.refined(line, rounds)) for line in drafts[: 3 if self.care > 0.3 else 1]),
            ]
        return Route(self.assignment, max(drafts, key=lambda line: self.wanted.found(line, self.flight)), 0.0)

    def _pattern(self) -> Route:
        assignment, name = self.assignment, self.assignment.pattern
        assert name

        def laid_out(pattern: Pattern) -> Floats:
            transit = 0.0 if assignment.anywhere else math.dist(assignment.start, (pattern.x, pattern.y))
            length = max(assignment.distance - transit * (1 + assignment.returns), assignment.distance / 20)
            return pattern.points(length)

        def flown(pattern: Pattern) -> Floats:
            points = laid_out(pattern)
            return self._fitted(points if assignment.anywhere else np.vstack([assignment.start, points]))

        def score(pattern: Pattern) -> float:
            return self.few.found(flown(pattern), self.flight)

        middles = np.array([self._middle(0.1), self._middle(0.5), self._likeliest(0.3)])
        tries = int(np.clip(_PATTERN_TRIES * math.sqrt(self.care), 20, 500))
        pattern = best_pattern(name, middles, self._spread(0.5), assignment.distance, score, tries)
        points = flown(pattern)
        return Route(replace(assignment, start=points[0]), points, 0.0, pattern, laid_out(pattern)[0])

    def _drafts(self) -> list[Floats]:
        """Each is laid out in the water as it lies part-way through, and then moved with that water."""
        assignment, drafts = self.assignment, []
        drift = (self._middle(1) - self._middle(0)) / assignment.distance
        drift *= min(0.9 / max(float(np.hypot(*drift)), 1e-300), 1)
        back = 0.4 * assignment.distance * drift
        probability, raster = self._map(0.4)
        raster = replace(raster, corner=raster.corner - back)
        end = assignment.start - drift * assignment.distance if assignment.returns else None
        barriers = self.barriers if np.hypot(*back) < self.flight.width else None
        sensor = SweepModel(self.flight.width, assignment.sweeper.curve)
        sortie = Sortie(sensor, assignment.start, assignment.distance, end, barriers, assignment.simple)
        drafts += plan(probability, raster, [sortie], self.care * (1 if assignment.simple else _CARE_FOR_A_DRAFT))
        for (x, y), side in zip(
            (self._middle(0), self._middle(0), self._likeliest(0.4) - back), (4.2, 3, 2), strict=True
        ):
            spacing = max((side * self._spread(0.5)) ** 2 / assignment.distance, assignment.distance / 1e5)
            square = Pattern("expanding_square", x, y, 0.0, min(spacing, assignment.distance / 6))
            drafts.append(np.vstack([assignment.start, square.points(assignment.distance)]))
        return [_over_ground(line, drift) for line in drafts]

    def _fitted(self, line: Floats) -> Floats:
        end = line[0] if self.assignment.returns else None
        return (self.barriers or polylines).cut(line, self.assignment.distance, end)

    def _at(self, paths: Paths, share: float) -> Floats:
        return paths.at(self.flight.delay + share * self.duration)

    def _middle(self, share: float) -> Floats:
        middle: Floats = np.average(self._at(self.few, share), 1, self.few.weights[0])
        return middle

    def _spread(self, share: float) -> float:
        squares = (self._at(self.few, share) - self._middle(share)[:, None]) ** 2
        return max(math.sqrt(np.average(squares, 1, self.few.weights[0]).mean()), self.flight.width / 2)

    def _map(self, share: float) -> tuple[Floats, Raster]:
        """What there is to find, when a share of the route has been flown."""
        places, near = self._at(self.wanted, share), self._at(self.few, share)
        low, high = near.min(1) - self.flight.width, near.max(1) + self.flight.width
        raster = Raster.covering(low, high, (high - low).max() / _MAP_SIDE)
        weights = self.wanted.weights[0] * self.wanted.widths(self.flight, self.flight.delay + share * self.duration)
        inside = ((places >= low[:, None]) & (places <= high[:, None])).all(0) & (weights >= 1e-6 * weights.mean())
        density = ParticleDensity(places[:, inside] if inside.any() else near, raster.pixel)
        pixels = density.pixels(weights[inside] if inside.any() else self.few.weights[0])
        x, y = low + raster.pixel / 2
        return density.on(Grid(x, y, raster.pixel, *raster.shape), pixels), raster

    def _likeliest(self, share: float) -> Floats:
        probability, raster = self._map(share)
        places = raster.from_pixels(np.indices(raster.shape, np.float64)[::-1].reshape(2, -1).T + 0.5)
        allowed = ~shapely.intersects_xy(self.barriers.shape, *places.T) if self.barriers else True
        likeliest: Floats = places[np.argmax((probability.ravel() + 1e-300) * allowed)]
        return likeliest


def _over_ground(line: Floats, drift: Floats) -> Floats:
    """`drift` is in units of the searcher's speed. A leg takes the time t at which |leg + drift * t| = t."""
    legs = np.diff(line, axis=0)
    with_drift, spare = legs @ drift, 1 - drift @ drift
    travelled = (with_drift + np.sqrt(with_drift**2 + spare * (legs**2).sum(1))) / spare
    points: Floats = line + np.append(0, np.cumsum(travelled))[:, None] * drift
    return points
