"""People carry Bluetooth tags round a flat, and a receiver in each room reports how strongly it hears them."""

import numpy as np

from simulators.base import Sent
from simulators.chain import StateScenario

_MEAN_STAY = np.array([30.0, 300.0, 600.0, 600.0, 900.0])
_SHORTEST_STAY = 15.0
_DOORS = np.array(
    [
        [0.0, 0.3, 0.3, 0.3, 0.1],
        [0.5, 0.0, 0.5, 0.0, 0.0],
        [0.5, 0.5, 0.0, 0.0, 0.0],
        [1.0, 0.0, 0.0, 0.0, 0.0],
        [1.0, 0.0, 0.0, 0.0, 0.0],
    ]
)
_SIGNAL = np.array(
    [
        [-64.0, -75.0, -75.0, -75.0],
        [-75.0, -64.0, -75.0, -85.0],
        [-75.0, -75.0, -64.0, -85.0],
        [-75.0, -85.0, -85.0, -64.0],
        [-np.inf] * 4,
    ]
)
"""The mean dBm by the tag's place, then by receiver."""
_SHADOW_DB, _FADING_DB, _WEAKEST_HEARD = 3.0, 5.0, -95.0
_BETWEEN_ADVERTS, _CHANCE_HEARD = 3.0, 0.8


class Rooms(StateScenario):
    name = "rooms"
    summary = "which room a Bluetooth tag is in, given which rooms adjoin"
    states = ("hall", "kitchen", "lounge", "bedroom", "away")
    noun = "tag"
    duration = 2 * 3600.0
    usual_entities = 2
    demo_speed = 12.0

    def __init__(self, rng: np.random.Generator, entities: int) -> None:
        super().__init__(rng, entities)
        self._until = rng.uniform(1, 3, entities) * _SHORTEST_STAY
        self._shadow = rng.standard_normal((entities, _SIGNAL.shape[1]))

    def step(self, elapsed: float) -> list[Sent]:
        if (moving := self._until <= elapsed).any():
            self.state = np.where(moving, self.draw(_DOORS[self.state]), self.state)
            stay = _SHORTEST_STAY + self.rng.exponential(_MEAN_STAY[self.state] - _SHORTEST_STAY)
            self._until[moving] = elapsed + stay[moving]
        # A body or a wall shades a receiver for a while, and each advert fades in its own way on top of that.
        self._shadow = self.wander(self._shadow, memory=20)
        signal = _SIGNAL[self.state] + _SHADOW_DB * self._shadow + self.rng.normal(0, _FADING_DB, self._shadow.shape)
        heard = (signal > _WEAKEST_HEARD) & (self.rng.random(signal.shape) < _CHANCE_HEARD)
        return [
            Sent(f"ble/{self.names[tag]}/{self.states[room]}", {"rssi": round(signal[tag, room])}, self.names[tag])
            for tag, room in np.argwhere(heard & self.happens(_BETWEEN_ADVERTS)[:, None]).tolist()
        ]
