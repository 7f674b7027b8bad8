"""A life raft drifts towards a coast, on a current that varies. A helicopter flies the routes that it is given."""

import numpy as np

from simulators.hunt import SearchScenario
from simulators.sea import MIDDLE, Drifters
from simulators.sorties import Points, Sorties, Unit

_DATUM_ERROR = 3000.0
_WIND = np.array([7.0, 0.0])
_LEEWAY = (0.035, 0.0, 0.006, 0.0), (0.01, 0.0, 0.006, 0.0), (-0.01, 0.0, 0.006, 0.0)
_DRIFT_ERROR, _PERSISTENCE = 0.15, 12 * 3600.0


class LifeRaft(Sorties):
    middle = MIDDLE
    sortie = 1800.0
    units = (Unit("rescue-1", "helicopter", 800, "inverse_cube", 40.0, (-10_000.0, -8_000.0)),)

    def __init__(self, rng: np.random.Generator, estimator: str, entity: str, targets: int = 1) -> None:
        self._drifters = Drifters(rng, targets, _LEEWAY, _DRIFT_ERROR, _PERSISTENCE)
        super().__init__(rng, estimator, entity, targets)

    def hide(self, count: int) -> Points:
        return self._drifters.lost(_DATUM_ERROR)

    def moved(self, seconds: float) -> Points:
        return self._drifters.moved(self.targets, _WIND, seconds)


class Raft(SearchScenario):
    name = "raft"
    summary = "a helicopter that follows the published routes to a life raft that drifts towards a coast"
    hunt = LifeRaft
    noun = "raft"
    interval = 5.0
    duration = 4 * 3600.0
    demo_speed = 20.0
    listens = ("beliefs/raft/+", "beliefs/raft/+/routes")
