"""A lost walker has stopped somewhere. Two ground teams and a drone set out from the car park."""

import numpy as np

from simulators.hunt import SearchScenario
from simulators.sorties import Points, Sorties, Unit

_SHARES, _DISTANCES = (0, 0.25, 0.5, 0.75, 0.95, 1), (0, 300, 600, 1000, 1600, 2400)
_CAR_PARK = (-150.0, -250.0)


class LostWalker(Sorties):
    middle = (46.28, 13.86)
    sortie = 1200.0
    units = (
        Unit("alpha", "team", 40, "exponential", 1.0, _CAR_PARK),
        Unit("bravo", "team", 40, "exponential", 1.0, _CAR_PARK),
        Unit("kite", "drone", 60, "exponential", 8.0, _CAR_PARK, returns=True),
    )

    def hide(self, count: int) -> Points:
        distance = np.interp(self.rng.random(count), _SHARES, _DISTANCES)
        bearing = self.rng.uniform(0, 2 * np.pi, count)
        return np.column_stack([distance * np.sin(bearing), distance * np.cos(bearing)])


class Walker(SearchScenario):
    name = "walker"
    summary = "ground teams and a drone that follow the published routes to a lost walker"
    hunt = LostWalker
    noun = "walker"
    interval = 5.0
    duration = 4 * 3600.0
    demo_speed = 20.0
    listens = ("beliefs/walker/+", "beliefs/walker/+/routes")
