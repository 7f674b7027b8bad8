"""The ledger of a target that moves.

Its belief is the base, moved on tick by tick and weighed by each tick's looks: first the separate ones in the order
of their ids, then the tracks. Checkpoints are kept as ticks begin, more sparsely the older they are. A late look, a
correction or a late wind goes back to the newest one that is early enough.
"""

import math
from collections.abc import Iterable
from operator import attrgetter

import numpy as np

from stream.estimators.search.drift.belief import ParticleBelief
from stream.estimators.search.drift.history import Vector
from stream.estimators.search.ledger import LOOK_SIZE, QUICK_REPLAY, Ledger
from stream.estimators.search.looks import Detector, Look
from stream.inference.arrays import Floats
from stream.inference.particles.fields import Bounds

_CHANGE_SIZE = 2 * LOOK_SIZE
_SECONDS_A_PARTICLE, _LEAST_PARTICLES = 3e-8, 3000
_PASSES_AN_INTERVAL, _MOST_LEGS_A_TICK = 3, 20
_STRAY, _SHORTENING = 0.05, 0.005
"""How far a leg may be from the stretches that it stands for, in sweep widths, and how much shorter."""
_track_order = attrgetter("detector", "searcher", "time", "x", "y")


class DriftLedger(Ledger):
    """Every look at a moving target, and the particles that they weigh."""

    moves = True

    def __init__(self, base: ParticleBelief, detectors: list[Detector], now: float) -> None:
        super().__init__(base.model.scene, detectors)
        self.base = base
        self.model = base.model
        self.now = self.model.tick_at(now) * self.model.tick
        """When the present tick began."""
        self.visited: Bounds = (math.inf, math.inf, -math.inf, -math.inf)
        """A box around all the places that particles have been to."""
        self._by_tick: dict[int, dict[int, Look]] = {}
        self._checkpoints: list[ParticleBelief] = []
        self._before_tracks: ParticleBelief | None = None
        self._belief: ParticleBelief | None = None

    @property
    def tick(self) -> int:
        return max(self.model.tick_at(self.now), self.base.tick)

    @property
    def size(self) -> int:
        return super().size + _CHANGE_SIZE * len(self.model.history)

    @property
    def belief(self) -> ParticleBelief:
        if self._belief is None:
            # A look from a clock that runs ahead counts at once, and takes its own place when its time comes.
            looks = [look for tick in self._ticks(self.tick, math.inf) for look in self._by_tick[tick].values()]
            if self._before_tracks is None:
                self._before_tracks = self._weighed(self._opening(self.tick), looks)
            self._belief = self._swept(self._before_tracks, looks)
        return self._belief

    def belief_at(self, time: float) -> ParticleBelief:
        """The belief, moved on to a later time if need be. The ledger stays as it is."""
        tick = self.model.tick_at(time)
        return self.belief.moved(tick) if tick > self.tick else self.belief

    def advance(self, now: float) -> None:
        before, self.now = self.tick, max(self.now, self.model.tick_at(now) * self.model.tick)
        if self.tick > before:
            self._before_tracks = self._belief = None

    def next_move(self, wait: float) -> float:
        """The next step, or the last within so many seconds if that is later. Infinity if nothing will move."""
        model, ticks = self.model, self.model.ticks_a_step
        if model.calm_from(self.now - model.step):
            return math.inf
        tick = max(self.tick, self.base.tick + (self.base.particles.number < 0))
        return max(tick // ticks + 1, model.tick_at(self.now + wait) // ticks) * ticks * model.tick

    def set_flow(self, cause: str, time: float, velocity: Vector) -> None:
        self.model.history.change(cause, time, velocity)
        tick, newest = self.model.tick_at(time), self._checkpoints[-1] if self._checkpoints else self.base
        if tick < max(newest.particles.end, self.tick + 1):
            self._checkpoints = [each for each in self._checkpoints if each.particles.end <= tick]
            self._before_tracks = self._belief = None

    def changed(self, look: Look) -> None:
        tick, self._belief = self._tick_of(look), None
        if tick < self.tick or look.kind != "stretch":
            self._checkpoints = [each for each in self._checkpoints if each.tick <= tick]
            self._before_tracks = None

    def replay_seconds(self, time: float) -> float:
        ticks = self.tick - max(self.model.tick_at(time), self.base.tick)
        return self._seconds_for(ticks) if ticks > 0 else 0.0

    def checkpoint(self) -> ParticleBelief | None:
        """What spares a restart a long replay. It is the oldest that does, since late fixes go back a little."""
        quick = (
            each for each in (self.base, *self._checkpoints) if self._seconds_for(self.tick - each.tick) < QUICK_REPLAY
        )
        found = next(quick, self._checkpoints[-1] if self._checkpoints else self.base)
        return None if found is self.base else found

    def resume_from(self, checkpoint: ParticleBelief) -> None:
        self._checkpoints = [checkpoint]

    def times(self) -> list[float]:
        past = [time for time in self.model.history.times() if time < self.now + self.model.tick]
        return super().times() + past * _CHANGE_SIZE

    def seal(self, time: float) -> float:
        """Whole ticks are sealed where they can be, so that the belief stays exactly as it is."""
        tick = max(self.model.tick_at(time), self.base.tick)
        if tick < self.tick:
            time, base = math.nextafter((tick + 1) * self.model.tick, -math.inf), self._opening(tick + 1)
            sealed = [look for each in self._ticks(-math.inf, tick + 1) for look in self._by_tick[each].values()]
        else:
            sealed = [look for look in self.looks.values() if look.time <= time or self._tick_of(look) < self.tick]
            present = [look for look in sealed if self._tick_of(look) >= self.tick]
            base = self._swept(self._weighed(self._opening(self.tick), present), present)
            self._before_tracks = self._belief = None
        for look in sealed:
            self._leave(look)
        self.base = base.moved(base.tick)
        self._checkpoints = [each for each in self._checkpoints if each.tick > base.tick]
        self.model.history.forget_before(base.particles.end * self.model.tick if time >= self.now else time)
        return time

    def _enter(self, look: Look) -> None:
        super()._enter(look)
        self._by_tick.setdefault(self._tick_of(look), {})[look.id] = look

    def _leave(self, look: Look) -> None:
        super()._leave(look)
        del self._by_tick[tick := self._tick_of(look)][look.id]
        if not self._by_tick[tick]:
            del self._by_tick[tick]

    def _added(self, look: Look) -> None:
        if self._before_tracks and look.kind != "stretch" and self._tick_of(look) >= self.tick:
            self._before_tracks, self._belief = self._weighed(self._before_tracks, [look]), None
        else:
            self.changed(look)

    def _tick_of(self, look: Look) -> int:
        return max(self.model.tick_at(look.time), self.base.tick)

    def _ticks(self, first: float, end: float) -> list[int]:
        return sorted(tick for tick in self._by_tick if first <= tick < end)

    def _seconds_for(self, ticks: int) -> float:
        """Roughly what so many of the last ticks cost. It is reckoned and not timed, so as to be the same anywhere."""
        busy = min(ticks, len(self._by_tick))
        looks = min(len(self.looks) / max(len(self._by_tick), 1), _MOST_LEGS_A_TICK) * busy
        intervals = min(ticks / 10, 1000)
        return (
            (looks + _PASSES_AN_INTERVAL * intervals)
            * (len(self.model.draws.weights) + _LEAST_PARTICLES)
            * _SECONDS_A_PARTICLE
        )

    def _opening(self, tick: int) -> ParticleBelief:
        """The belief as a tick begins, before its looks."""
        belief = next((each for each in reversed(self._checkpoints) if each.tick <= tick), self.base)
        for busy in self._ticks(belief.tick, tick):
            looks = self._by_tick[busy].values()
            belief = self._swept(self._weighed(self._moved(belief, busy), looks), looks)
        return self._moved(belief, tick).moved(tick)

    def _moved(self, belief: ParticleBelief, tick: int) -> ParticleBelief:
        while belief.tick < tick:
            before = belief.particles
            belief = belief.moved(min(tick, before.end))
            if belief.particles is not before:
                places = belief.particles.places
                low, high = np.minimum(places.min(1), self.visited[:2]), np.maximum(places.max(1), self.visited[2:])
                self.visited = float(low[0]), float(low[1]), float(high[0]), float(high[1])
            self._keep(belief)
        return belief

    def _keep(self, belief: ParticleBelief) -> None:
        """Older ones thin out, so that going back costs a few times as much as what comes after."""
        if self._checkpoints and belief.tick <= self._checkpoints[-1].tick:
            return
        kept = [belief.moved(belief.tick)]
        for index in reversed(range(len(self._checkpoints))):
            older = self._checkpoints[index - 1] if index else self.base
            if belief.tick - older.tick > 3 * (belief.tick - kept[-1].tick):
                kept.append(self._checkpoints[index])
        self._checkpoints = kept[::-1]

    def _weighed(self, belief: ParticleBelief, looks: Iterable[Look]) -> ParticleBelief:
        for look in sorted((look for look in looks if look.kind != "stretch"), key=attrgetter("id")):
            belief = belief.weighed(look, self.detectors[look.detector])
        return belief

    def _swept(self, belief: ParticleBelief, looks: Iterable[Look]) -> ParticleBelief:
        by_detector: dict[int, list[Look]] = {}
        for look in sorted((look for look in looks if look.kind == "stretch"), key=_track_order):
            by_detector.setdefault(look.detector, []).append(look)
        for index, stretches in by_detector.items():
            belief = belief.swept(_legs(stretches, self.detectors[index].width), self.detectors[index])
        return belief


def _legs(stretches: list[Look], width: float) -> Floats:
    """Stretches that run on nearly straight become one leg, so the cost does not grow with the rate of fixes."""
    legs: list[list[float]] = []
    path = 0.0
    for look in stretches:
        assert look.start
        length = math.hypot(look.x - look.start[1], look.y - look.start[2])
        if legs and tuple(legs[-1][3:]) == look.start:
            path, chord = path + length, math.hypot(look.x - legs[-1][1], look.y - legs[-1][2])
            # A path lies within the ellipse that has its ends as foci and its length as the major axis.
            if path - chord <= _SHORTENING * path and path**2 - chord**2 <= (2 * _STRAY * width) ** 2:
                legs[-1][3:] = look.time, look.x, look.y
                continue
        legs.append([*look.start, look.time, look.x, look.y])
        path = length
    return np.array(legs, np.float64)
