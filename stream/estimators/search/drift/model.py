"""Predicts: carries a search's particles from one interval of time to the next.

Time is counted in ticks of at most a minute, of which the config's `step` is a whole number. In an interval of ten
ticks each particle keeps one velocity, so it has a place at every moment. Intervals lengthen as a drift grows old, so
that a year costs little more than a month.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from stream.estimators.search.drift.coast import Coast
from stream.estimators.search.drift.forecasts import Forecast
from stream.estimators.search.drift.history import DriftHistory
from stream.estimators.search.drift.scenarios import Draws
from stream.estimators.search.saved import Loss
from stream.estimators.search.scene import Scene
from stream.inference.arrays import Bools, Floats, Ints
from stream.inference.particles.motion import UNFORECAST, VX, VY, Interval, Singles, steer, turned_to_plane

CAUSES = ("current", "wind")
_LONGEST_TICK = 60.0
_TICKS_AN_INTERVAL = 10
_INTERVALS_A_DOUBLING, _SLOW_DOUBLINGS, _INTERVALS_A_LATER_DOUBLING = 288, 3, 16


@dataclass(frozen=True, slots=True, eq=False)
class Particles:
    """Hypotheses of where the target is, during one interval. Their arrays are never written to."""

    number: int
    start: int
    end: int
    """The interval, and its ticks."""
    places: Floats
    """At its start."""
    state: Singles
    parents: Ints
    """Each one's column in the draws. Those that a contact has added repeat another's."""
    groups: Ints
    """Those that are smoothed together: a scenario's own, or a contact's. -1 marks one that began on land."""
    prior: Floats


@dataclass(frozen=True, slots=True, eq=False)
class DriftModel:
    """All that moves one search's particles."""

    scene: Scene
    losses: Sequence[Loss]
    draws: Draws
    history: DriftHistory
    forecasts: Sequence[Forecast]
    """In order of precedence."""
    coast: Coast | None
    step: float
    live: Collection[str] = ()
    """The causes that messages are to give."""

    @property
    def ticks_a_step(self) -> int:
        return math.ceil(self.step / _LONGEST_TICK)

    @property
    def tick(self) -> float:
        return self.step / self.ticks_a_step

    def tick_at(self, time: float) -> int:
        tick = math.floor(time / self.tick)
        return tick + ((tick + 1) * self.tick <= time)

    def calm_from(self, time: float) -> bool:
        return self.history.calm_from(time) and not any(each.until > time for each in self.forecasts)

    def first(self) -> Particles:
        """At rest, for the tick before the earliest time of loss and all time before that."""
        draws, tick = self.draws, self.tick_at(min(loss.since[0] for loss in self.losses))
        prior, groups = draws.weights, draws.scenarios
        if self.coast and self.coast.exact:
            afloat = ~self.coast.covers(*draws.places)
            kept, drawn = (np.bincount(groups, weights) for weights in (prior * afloat, prior))
            if kept.all():
                prior, groups = prior * afloat * (drawn / kept)[groups], np.where(afloat, groups, -1)
        return Particles(-1, tick - 1, tick, draws.places, draws.state, np.arange(len(prior)), groups, prior)

    def places(self, particles: Particles, time: float) -> Floats:
        return particles.places + particles.state[VX : VY + 1] * np.float64(time - particles.start * self.tick)

    def next(self, particles: Particles) -> Particles:
        number, state = particles.number + 1, particles.state.copy()
        ticks = _ticks_in(number)
        start, seconds = particles.end * self.tick, ticks * self.tick
        places, midway = self.places(particles, start), self.places(particles, start + seconds / 2)
        blind, flows = np.zeros(len(particles.parents), np.bool_), []
        for row, cause in enumerate(CAUSES, UNFORECAST):
            given = self.history.mean(cause, start, start + seconds)
            flow, unforecast = self.flow(cause, given, midway, start + seconds / 2)
            flows.append(flow)
            state[row, unforecast] = 1
            blind |= unforecast & (given is None)
        error, persistence = self.history.mean("error", start, start + seconds) or (0.0, math.inf)
        diffusion, _ = self.history.mean("diffusion", start, start + seconds) or (0.0, 0.0)
        interval = Interval(number, start, seconds, error, persistence, diffusion)
        steer(state, particles.parents, self.draws.traits, flows[0], flows[1], blind, interval)
        if self.coast:
            self.coast.shoreline.strand(places, state, seconds)
        return replace(
            particles, number=number, start=particles.end, end=particles.end + ticks, places=places, state=state
        )

    def flow(self, cause: str, given: tuple[float, float] | None, places: Floats, time: float) -> tuple[Floats, Bools]:
        """From the first forecast that reaches each place, else as given, else from the forecast that is nearest."""
        forecasts = [each for each in self.forecasts if each.cause == cause and time <= each.until]
        flow, left = None, np.full(places.shape[1], bool(forecasts))
        for forecast in (each for each in forecasts if each.velocities.spans(time)):
            velocities, reached = forecast.velocities.at(places, time)
            flow = velocities if flow is None else np.where(left & reached, velocities, flow)
            if not (left := left & ~reached).any():
                return flow, left
        if given is not None or not forecasts:
            left |= given is None and cause in self.live
            steady = turned_to_plane(given or (0.0, 0.0), places, self.scene.geometry.lat)
            return (steady if flow is None else np.where(left, steady, flow)), left
        nearest = min(forecasts, key=lambda each: max(each.period[0] - time, time - each.period[1]))
        return (nearest.velocities.at(places, time)[0] if flow is None else flow), left


def _ticks_in(interval: int) -> int:
    later = max(interval - _SLOW_DOUBLINGS * _INTERVALS_A_DOUBLING, 0) // _INTERVALS_A_LATER_DOUBLING
    return _TICKS_AN_INTERVAL << (min(interval // _INTERVALS_A_DOUBLING, _SLOW_DOUBLINGS) + later)
