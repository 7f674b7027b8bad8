"""Washing machines on smart plugs that report only when the power changes, and so say nothing for hours when off."""

from collections.abc import Iterator

import numpy as np

from simulators.base import Sent
from simulators.chain import StateScenario

_OFF, _WASH, _HEAT, _SOAK, _SPIN = range(5)
_WATTS, _WATTS_SIGMA = np.array([1.0, 100.0, 2000.0, 2.0, 380.0]), np.array([0.2, 0.4, 0.03, 0.3, 0.25])
_DRUM_TURNS, _DRUM_RESTS, _RESTING_WATTS = 24.0, 6.0, 4.0


class Washer(StateScenario):
    name = "washer"
    summary = "a washing machine's phase, from a plug that reports on change"
    states = ("off", "wash", "heat", "soak", "spin")
    noun = "washer"
    interval = 3.0
    duration = 4 * 3600.0
    demo_speed = 90.0

    def __init__(self, rng: np.random.Generator, entities: int) -> None:
        super().__init__(rng, entities)
        self._programmes = [self._programme() for _ in range(entities)]
        self._until = rng.uniform(60, 180, entities) + np.arange(entities) % 12 * 600
        self._noise = rng.standard_normal(entities)
        self._reported = np.full(entities, -np.inf)

    def _programme(self) -> Iterator[tuple[int, float]]:
        """Phases and their lengths in minutes, cycle after cycle."""
        between = self.rng.uniform
        while True:
            yield from [(_WASH, between(3, 6)), (_HEAT, between(6, 14)), (_WASH, between(12, 25))]
            for _ in range(self.rng.integers(1, 4)):
                yield from [(_SOAK, between(1.5, 5)), (_WASH, between(3, 6))]
                yield from [(_SPIN, between(1, 3)), (_WASH, between(4, 8))]
            yield from [(_SPIN, between(5, 9)), (_OFF, between(30, 150))]

    def step(self, elapsed: float) -> list[Sent]:
        for entity in np.flatnonzero(self._until <= elapsed):
            self.state[entity], minutes = next(self._programmes[entity])
            self._until[entity] = elapsed + 60 * minutes
        self._noise = self.wander(self._noise, memory=10)
        resting = (self.state == _WASH) & ((self._until - elapsed) % (_DRUM_TURNS + _DRUM_RESTS) > _DRUM_TURNS)
        typical = np.where(resting, _RESTING_WATTS, _WATTS[self.state])
        watts = (typical * np.exp(_WATTS_SIGMA[self.state] * self._noise)).round()
        changed = np.flatnonzero(np.abs(watts - self._reported) >= np.maximum(2, 0.2 * watts))
        self._reported[changed] = watts[changed]
        return [
            Sent(f"tele/{self.names[entity]}/SENSOR", {"ENERGY": {"Power": int(watts[entity])}}, self.names[entity])
            for entity in changed
        ]
