"""A dealer tosses a coin, and now and then swaps a fair one for a loaded one, or back."""

import numpy as np

from simulators.base import Sent
from simulators.chain import StateScenario

_SWAPS = np.array([[0.97, 0.03], [0.05, 0.95]])
_HEADS = np.array([0.5, 0.9])


class Coins(StateScenario):
    name = "coins"
    summary = "when a dealer switches between a fair and a loaded coin"
    states = ("fair", "loaded")
    noun = "table"
    usual_entities = 2
    demo_speed = 6.0

    def __init__(self, rng: np.random.Generator, entities: int) -> None:
        super().__init__(rng, entities)
        self.state = self.draw([0.625, 0.375])
        self._tosses = 0

    def step(self, elapsed: float) -> list[Sent]:
        self.state = self.draw(_SWAPS[self.state])
        self._tosses += 1
        heads = self.rng.random(self.entities) < _HEADS[self.state]
        return [
            Sent(f"coins/{name}", {"n": self._tosses, "side": "heads" if head else "tails"}, name)
            for name, head in zip(self.names, heads, strict=True)
        ]
