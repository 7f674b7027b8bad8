"""The belief about a target that moves: weighted particles.

Each step of the recursion gives a new belief and leaves the old one whole, so any of them can serve as a checkpoint
or be read by another thread. `moved` predicts. `weighed` and `swept` weigh each particle where it was at the time.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial, wraps
from typing import Any, TypeVar, cast

import numpy as np

from stream.estimators.search.belief import GridBelief, Spot, failure_cases, spot_of
from stream.estimators.search.drift.cloud import Cloud, Pixels, part_of
from stream.estimators.search.drift.contacts import Sighting, joined
from stream.estimators.search.drift.model import CAUSES, DriftModel, Particles
from stream.estimators.search.drift.scenarios import places_in
from stream.estimators.search.geometry import Geometry
from stream.estimators.search.looks import RULED_OUT, Detector, Look, footprint_of
from stream.estimators.search.packing import pack_arrays, unpack_arrays
from stream.estimators.search.site import barred_cells
from stream.inference.arrays import Bools, Floats
from stream.inference.grids.grid import Box, Grid
from stream.inference.grids.peaks import BestLook, Tiles
from stream.inference.particles.density import finest_side
from stream.inference.particles.motion import UNFORECAST, VX, VY
from stream.inference.particles.sampling import halton
from stream.inference.particles.sweeps import misses
from stream.inference.planning.paths import Paths

_SHARE_TO_RESOLVE = 0.05
"""A contact that rests on fewer of the particles than this gets new ones."""
_SHARE_ADDED, _SHARE_ADDED_BY_A_FIND = 0.1, 0.5
_MOST_TURNS = 100

Method = TypeVar("Method", bound=Callable[..., Any])


def _remembered(method: Method) -> Method:
    """A belief never changes, and most fixes add no stretch, so many estimates ask the same of it."""

    @wraps(method)
    def answer(belief: "ParticleBelief", *arguments: Any) -> Any:
        if (key := (method, *arguments)) not in belief._answers:
            belief._answers[key] = method(belief, *arguments)
        return belief._answers[key]

    return cast(Method, answer)


@dataclass(frozen=True, eq=False)
class ParticleBelief:
    """Weights have a row for each set of sensors that may have failed, and a column for each particle.

    One more column, the last, is for a target that is nowhere near.
    """

    cloud: Cloud
    cases: list[tuple[str, ...]]
    searched: Floats
    """Weighed by misses alone, and not normalised."""
    believed: Floats
    _answers: dict[tuple[Any, ...], Any] = field(default_factory=dict, init=False)

    @classmethod
    def of_prior(cls, model: DriftModel, doubts: Mapping[str, float]) -> "ParticleBelief":
        particles, cases = model.first(), failure_cases(doubts)
        rest = 1 - particles.prior.sum()
        weights = np.outer(list(cases.values()), np.append(particles.prior, rest if rest > 1e-12 else 0))
        return cls(Cloud(model, particles, particles.start), list(cases), weights, weights)

    @classmethod
    def of_grid(cls, model: DriftModel, belief: GridBelief) -> "ParticleBelief":
        """For looks that were sealed into a grid before the target was known to move."""
        particles, cases = model.first(), list(dict.fromkeys(case.failed for case in belief.cases))
        maps = belief.flattened(cases)
        proposal = sum(each / (each.sum() or 1) for each in maps[:, :, :-1].sum(1)) + np.full(maps.shape[2] - 1, 1e-300)
        shape, count = model.scene.prior.shape, len(particles.parents)
        cells, places = places_in(model.scene, proposal.reshape(shape), halton(count, 2))
        weights = maps[:, :, cells] / proposal[cells] * model.draws.weights
        weights *= (maps[:, :, :-1].sum(2) / np.maximum(weights.sum(2), 1e-300))[:, :, None]
        searched, believed = np.concatenate([weights, maps[:, :, -1:]], axis=2)
        particles = replace(particles, places=places, groups=model.draws.scenarios, prior=model.draws.weights)
        return cls(Cloud(model, particles, particles.start), cases, searched, believed / believed.sum())

    def save(self) -> bytes:
        particles = {each.name: getattr(self.particles, each.name) for each in fields(Particles)}
        cases = ["\0".join((*failed, "!")) for failed in self.cases]
        return pack_arrays(particles | {"tick": self.tick, "cases": cases, "weights": [self.searched, self.believed]})

    @classmethod
    def restore(cls, saved: bytes, model: DriftModel) -> "ParticleBelief":
        arrays: dict[str, Any] = {name: each if each.ndim else int(each) for name, each in unpack_arrays(saved).items()}
        cloud = Cloud(model, Particles(*(arrays[each.name] for each in fields(Particles))), arrays["tick"])
        return cls(cloud, [tuple(case.split("\0")[:-1]) for case in arrays["cases"].tolist()], *arrays["weights"])

    @property
    def model(self) -> DriftModel:
        return self.cloud.model

    @property
    def particles(self) -> Particles:
        return self.cloud.particles

    @property
    def tick(self) -> int:
        return self.cloud.tick

    def moved(self, tick: int) -> "ParticleBelief":
        particles = self.particles
        while particles.end <= tick:
            particles = self.model.next(particles)
        return replace(self, cloud=Cloud(self.model, particles, tick))

    def swept(self, legs: Floats, detector: Detector) -> "ParticleBelief":
        """After legs of track that found nothing. Each is a row of time, x and y at its start and at its end."""
        particles, visibility = self.particles, self._visibility
        if detector.ground(self.model.scene) is not None:
            visibility = visibility * self.model.scene.terrain_at(*self.cloud.places)
        legs = legs - np.array([1, 0, 0, 1, 0, 0]) * (particles.start * self.model.tick)
        missed = misses(particles.places, particles.state, visibility, legs, detector.width, detector.curve)
        return self._multiplied(np.maximum(missed, RULED_OUT), detector, miss=True)

    def weighed(self, look: Look, detector: Detector) -> "ParticleBelief":
        """After any look but a stretch."""
        if not look.counts:
            return self
        chances, sighting = self._chances(look, detector)
        if sighting:
            return self._sighted(look, detector, sighting)
        return self._multiplied(look.factors(detector, chances), detector, look.is_miss, look.kind == "confirmed")

    def chance_of(self, look: Look, detector: Detector) -> float:
        chances, sighting = self._chances(look, detector)
        return sighting.chance if sighting else float((self.weights(detector.sensor) * chances).sum())

    def _chances(self, look: Look, detector: Detector) -> tuple[Floats, Sighting | None]:
        model, places = self.model, self.model.places(self.particles, look.time)
        visibility = self._visibility if detector.sensor else 1.0
        chances = look.chances_at(detector, model.scene, *places) * visibility
        if look.is_miss:
            return chances, None
        weights = self.weights(detector.sensor)
        reported = weights * chances / ((weights * chances).max() or 1)
        if reported.sum() ** 2 > _SHARE_TO_RESOLVE * len(model.draws.weights) * (reported**2).sum():
            return chances, None
        return chances, Sighting.of(look, detector, model, places, weights * visibility)

    def _multiplied(self, factors: Floats, detector: Detector, miss: bool, find: bool = False) -> "ParticleBelief":
        """Bayes' rule. A sensor that has failed tells nothing, but for a find, which rules its failure out."""
        table = np.full(self.believed.shape, RULED_OUT if find else 1.0)
        table[self._works(detector.sensor), :-1] = factors
        believed = self.believed * table
        believed /= believed.sum()
        return replace(self, searched=self.searched * table if miss else self.searched, believed=believed)

    def _sighted(self, look: Look, detector: Detector, sighting: Sighting) -> "ParticleBelief":
        model, find, drawn = self.model, look.kind == "confirmed", len(self.model.draws.weights)
        weight = 1.0 if find else float(look.factors(detector, np.array(sighting.chance)) - 1)
        by_case = self.believed[:, :-1] * self._works(detector.sensor)[:, None]
        by_case /= np.maximum(by_case.sum(0), 1e-300)
        kept = drawn if find else len(self.particles.parents)
        count = int(drawn * (_SHARE_ADDED_BY_A_FIND if find else _SHARE_ADDED))
        if kept + count > 2 * drawn:  # With no room for more, the neighbours themselves take the weight.
            believed = self.believed + np.pad(weight * by_case * sighting.kin, ((0, 0), (0, 1)))
            return replace(self, believed=believed / believed.sum())
        born, chosen = sighting.offspring(model, self.particles, look.time, count)
        added, before = weight / count * by_case[:, chosen], self.believed * (RULED_OUT if find else 1.0)
        believed = np.hstack([before[:, :kept], added, before[:, -1:]])
        searched = np.hstack([self.searched[:, :kept], np.zeros(added.shape), self.searched[:, -1:]])
        cloud = Cloud(model, joined(self.particles, kept, born), self.tick)
        return ParticleBelief(cloud, self.cases, searched, believed / believed.sum())

    def _works(self, sensor: str | None) -> Bools:
        return np.array([sensor not in failed for failed in self.cases])

    def weights(self, sensor: str | None = None) -> Floats:
        """Of the target being each particle and, if a sensor is named, of that sensor working."""
        weights: Floats = self.believed[self._works(sensor), :-1].sum(0)
        return weights

    @property
    def _visibility(self) -> Floats:
        return self.model.draws.visibility[self.particles.parents]

    @cached_property
    def success(self) -> float:
        unfound = float(self.searched.sum())
        return 1 - unfound if unfound < 1 - 1e-11 else 0.0

    @cached_property
    def grid(self) -> Geometry:
        return self.cloud.grid_for(self.weights())

    @cached_property
    def outside(self) -> float:
        return min(float(self.believed[:, -1].sum() + self.weights()[~self.cloud.within(self.grid)].sum()), 1.0)

    def working(self, sensor: str) -> float:
        return 1 - float(self.believed[~self._works(sensor)].sum())

    def probabilities(self) -> Floats:
        """What smoothing has carried over the grid's edge is given back."""
        cells = self._cells(self.grid, None)
        cells *= (1 - self.outside) / (cells.sum() or 1)
        return cells

    def findable(self, detector: Detector, grid: Geometry, box: Box) -> Floats:
        first, size = np.array([box.column, box.row]), np.array([box.column_end - box.column, box.row_end - box.row])
        return self._cells(part_of(grid, first, size), detector.sensor)

    def pod_maps(self) -> tuple[Floats, Floats]:
        before, unfound = self.particles.prior, self.searched[:, :-1].sum(0)
        return self.cloud.cells(self.grid, before), self.cloud.cells(self.grid, unfound)

    @_remembered
    def peak(self) -> Spot:
        survey, cells = self._survey, self._cells(self._survey, None)
        return spot_of(survey, int(cells.argmax()), cells.max() * (self.grid.cell / survey.cell) ** 2)

    @_remembered
    def best_look(self, detector: Detector, keep_out: tuple[bytes, ...]) -> Spot:
        survey, scene, tiles = self._survey, self.model.scene, Tiles(self._survey.shape)
        tiles.total(cells := self._cells(survey, detector.sensor))
        footprint = footprint_of(detector, Grid(0, 0, survey.cell, *survey.shape))
        terrain = scene.terrain_on(survey) if detector.terrain else None
        spot = spot_of(survey, *BestLook(footprint, terrain, barred_cells(keep_out, survey)).find(cells, tiles.highest))
        if survey.cell == self.grid.cell or detector.sweeps:
            return spot
        box = self.grid.box(spot.x, spot.y, spot.x, spot.y, detector.reach)
        chances = detector.chances(scene, self.grid, box, spot.x, spot.y)
        return spot._replace(value=float((self.findable(detector, self.grid, box) * chances).sum()))

    def outlook(self, now: float) -> Callable[[float], Paths]:
        """Gives the particles' paths for so many seconds from now. Any thread may call it, at any later time."""
        model = replace(self.model, history=self.model.history.copy_from(now))
        return partial(_paths, model, self.particles, self.believed[:, :-1], self.cases, now)

    @_remembered
    def summary(self) -> dict[str, Any]:
        """What the estimate says of the drift."""
        model, particles, weights = self.model, self.particles, self.weights()

        def share(which: Bools) -> float:
            return min(float(weights[which].sum()), 1.0)

        east, north = self.velocity
        summary: dict[str, Any] = {"east": east, "north": north}
        summary["left_grid"] = share(~self.cloud.within(model.scene.geometry))
        if model.coast:
            summary["stranded"] = share(self.cloud.stranded)
        if len(model.losses) > 1:
            shares = np.bincount(model.draws.scenarios[particles.parents], weights) / (weights.sum() or 1)
            summary["scenarios"] = {loss.name: part for loss, part in zip(model.losses, shares.tolist(), strict=True)}
        beyond = {cause: share(particles.state[row] > 0) for row, cause in enumerate(CAUSES, UNFORECAST)}
        if beyond := {cause: part for cause, part in beyond.items() if part >= 1e-3}:
            summary["beyond_forecast"] = beyond
        return summary

    @cached_property
    def velocity(self) -> tuple[float, float]:
        """The target's mean velocity along x and y."""
        weights = self.weights()
        east, north = ((self.particles.state[VX : VY + 1] * weights).sum(1) / (weights.sum() or 1)).tolist()
        return east, north

    @cached_property
    def _survey(self) -> Geometry:
        """The part of the grid that matters, in few enough cells to look through each second."""
        if not self.weights()[self.cloud.mapped].any():
            return part_of(self.grid, np.zeros(2, int), np.ones(2, int))
        low, high = self.cloud.extent(self.weights(), self.grid)
        low, high = np.clip(low, 0, np.array(self.grid.shape[::-1]) - 1), np.clip(high, 1, self.grid.shape[::-1])
        # An odd number, so that a block's centre is a cell's.
        return part_of(
            self.grid, low, high - low, math.ceil((high - low).max() / finest_side(len(self.model.draws.weights))) | 1
        )

    def _cells(self, grid: Grid, sensor: str | None) -> Floats:
        """The probability in each cell or, if a sensor is named, as much of it as that sensor can find."""
        plain = self._works(sensor).all() and self.model.draws.visibility.min() == 1
        return self.cloud.cells(grid, *self._smoothed(None if plain else sensor))

    @_remembered
    def _smoothed(self, sensor: str | None) -> tuple[Floats, Pixels]:
        weights = self.weights() if sensor is None else self.weights(sensor) * self._visibility
        return weights, self.cloud.pixels(weights)


def _paths(
    model: DriftModel, particles: Particles, weights: Floats, cases: list[tuple[str, ...]], now: float, seconds: float
) -> Paths:
    kept = weights.sum(0) >= 1e-12 * weights.max()
    visibility, times, places = (
        model.draws.visibility[particles.parents[kept]],
        [now],
        [model.places(particles, now)[:, kept]],
    )
    while True:
        end = particles.end * model.tick
        if end - times[-1] > seconds / _MOST_TURNS:
            times.append(end)
            places.append(model.places(particles, end)[:, kept])
        if times[-1] > now + seconds:
            return Paths(np.array(times) - now, np.ascontiguousarray(places), visibility, weights[:, kept], cases)
        particles = model.next(particles)
