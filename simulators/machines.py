"""A fleet of machines, each of which reports its motor's current and its vibration once a second."""

import numpy as np

from simulators.base import Sent
from simulators.chain import StateScenario

_MOVES = np.array(
    [
        [0.985, 0.01, 0.004, 0.001],
        [0.028, 0.97, 0.0, 0.002],
        [0.005, 0.0, 0.975, 0.02],
        [0.0, 0.025, 0.0, 0.975],
    ]
)
_AMPERES, _AMPERES_SD = np.array([12.0, 5.0, 14.0, 0.5]), np.array([2.5, 1.8, 3.0, 0.8])
_VIBRATION, _VIBRATION_SIGMA = np.array([2.0, 1.0, 4.0, 0.3]), np.array([0.4, 0.45, 0.4, 0.6])


class Machines(StateScenario):
    name = "machines"
    summary = "whether each machine of a fleet is running, idle, straining or down"
    states = ("running", "idle", "straining", "down")
    noun = "press"
    usual_entities = 4
    demo_speed = 4.0

    def __init__(self, rng: np.random.Generator, entities: int) -> None:
        super().__init__(rng, entities)
        self.state = self.draw([0.55, 0.25, 0.1, 0.1])
        self._reports = 0

    def step(self, elapsed: float) -> list[Sent]:
        self.state = state = self.draw(_MOVES[self.state])
        self._reports += 1
        currents = self.rng.normal(_AMPERES[state], _AMPERES_SD[state]).round(2).tolist()
        vibrations = self.rng.lognormal(np.log(_VIBRATION[state]), _VIBRATION_SIGMA[state]).round(3).tolist()
        return [
            Sent(f"plant/{name}", {"n": self._reports, "current": current, "vibration": vibration}, name)
            for name, current, vibration in zip(self.names, currents, vibrations, strict=True)
        ]
