"""Appliances that nobody has described, on plugs that report on change."""

from collections.abc import Iterator

import numpy as np

from simulators.base import Sent
from simulators.chain import StateScenario
from simulators.habits import TICK, Plug, Stretch, fridge, washer

_FIRST_REST = 90
"""In ticks, so that something happens soon."""


def _ticks(appliance: Iterator[Stretch]) -> Iterator[tuple[bool, float]]:
    yield from ((False, watts) for watts in next(appliance).watts[:_FIRST_REST].tolist())
    for running, stretch in appliance:
        yield from ((running, watts) for watts in stretch.tolist())


class Plugs(StateScenario):
    """Washers and fridges in turn, each with habits of its own."""

    name = "plugs"
    summary = "whether an appliance is running, learned from its plug alone"
    states = ("off", "running")
    noun = "plug"
    interval = float(TICK)
    duration = 24 * 3600.0
    usual_entities = 2
    demo_speed = 240.0

    def __init__(self, rng: np.random.Generator, entities: int) -> None:
        super().__init__(rng, entities)
        self.names = [f"{('washer', 'fridge')[number % 2]}-{number // 2 + 1}" for number in range(entities)]
        own = rng.spawn(entities)
        self._appliances = [_ticks(fridge(each) if n % 2 else washer(each, hours_off=3)) for n, each in enumerate(own)]
        self._plugs = [Plug() for _ in range(entities)]

    def step(self, elapsed: float) -> list[Sent]:
        sent = []
        for entity, name in enumerate(self.names):
            self.state[entity], watts = next(self._appliances[entity])
            if (reported := self._plugs[entity].report(watts)) is not None:
                sent.append(Sent(f"plug/{name}", {"power": reported}, name))
        return sent
