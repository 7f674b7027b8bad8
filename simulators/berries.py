"""Berries are drawn one at a time from a basket that was filled in one of several places."""

import numpy as np

from simulators.base import Sent
from simulators.chain import StateScenario

_COLOURS = ("black", "blue", "red")
_PRIOR = (0.3, 0.45, 0.25)
_COLOUR_CHANCES = np.array([[0.55, 0.35, 0.1], [0.3, 0.6, 0.1], [0.3, 0.35, 0.35]])
_BASKETFUL = 90


class Berries(StateScenario):
    name = "berries"
    summary = "which of three places a basket of berries came from"
    states = ("lake", "bog", "ridge")
    noun = "basket"
    duration = float(_BASKETFUL)
    usual_entities = 3
    demo_speed = 3.0

    def __init__(self, rng: np.random.Generator, entities: int) -> None:
        super().__init__(rng, entities)
        self.state = self.draw(_PRIOR)
        self._drawn = 0

    def step(self, elapsed: float) -> list[Sent]:
        sent = []
        if self._drawn and self._drawn % _BASKETFUL == 0:
            self.state = self.draw(_PRIOR)
            sent += [Sent(f"beliefs/_command/berries/{name}/reset", "") for name in self.names]
        self._drawn += 1
        for name, colour in zip(self.names, self.draw(_COLOUR_CHANCES[self.state]), strict=True):
            sent.append(Sent(f"berries/{name}", {"n": self._drawn, "colour": _COLOURS[colour]}, name))
        return sent
