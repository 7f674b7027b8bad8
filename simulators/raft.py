"""A life raft drifts with the current and the wind. A helicopter flies the routes that it is given."""

import math

import numpy as np

from simulators.hunt import SearchScenario
from simulators.sorties import Points, Sorties, Unit

_DATUM_ERROR = 4000.0
_CURRENT, _WIND = np.array([0.4, 0.3]), np.array([7.0, 0.0])
_DOWNWIND, _CROSSWIND = 0.035, 0.01
_DIFFUSION = 50.0


class LifeRaft(Sorties):
    middle = (58.5, 2.0)
    sortie = 1800.0
    units = (Unit("rescue-1", "helicopter", 800, "inverse_cube", 40.0, (-10_000.0, -8_000.0)),)

    def __init__(self, rng: np.random.Generator, estimator: str, entity: str, targets: int = 1) -> None:
        super().__init__(rng, estimator, entity, targets)
        sideways = np.array([_WIND[1], -_WIND[0]]) * rng.choice([-1, 1], (targets, 1))
        self._velocity: Points = _CURRENT + _DOWNWIND * _WIND + _CROSSWIND * sideways

    def hide(self, count: int) -> Points:
        return self.rng.normal(0, _DATUM_ERROR, (count, 2))

    def moved(self, seconds: float) -> Points:
        return self._velocity * seconds + self.rng.normal(0, math.sqrt(2 * _DIFFUSION * seconds), self.targets.shape)


class Raft(SearchScenario):
    name = "raft"
    summary = "a helicopter that follows the published routes to a drifting life raft"
    hunt = LifeRaft
    noun = "raft"
    interval = 5.0
    duration = 4 * 3600.0
    demo_speed = 20.0
    listens = ("beliefs/raft/+", "beliefs/raft/+/routes")
