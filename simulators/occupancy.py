"""Rooms with three poor witnesses: a motion sensor that misses people who sit still, a microphone and a CO2 meter."""

import numpy as np

from simulators.base import Sent
from simulators.chain import StateScenario

_MEAN_STAY = np.array([90 * 60.0, 50 * 60.0])
_SHORTEST_STAY = 5 * 60.0
_BETWEEN_MOVEMENTS = np.array([2 * 3600.0, 100.0])
"""A pet or a draught trips the sensor in an empty room too."""
_MOTION_CLEARS_AFTER = 60.0
_DECIBELS, _DECIBELS_SD = np.array([34.0, 41.0]), np.array([3.0, 5.5])
_OUTDOOR_CO2, _CO2_BREATHED, _AIRED_IN = 420.0, 0.2, 3600.0


class Occupancy(StateScenario):
    name = "occupancy"
    summary = "whether a room is occupied, from motion, sound and CO2"
    states = ("empty", "occupied")
    noun = "room"
    interval = 10.0
    duration = 12 * 3600.0
    usual_entities = 2
    demo_speed = 120.0

    def __init__(self, rng: np.random.Generator, entities: int) -> None:
        super().__init__(rng, entities)
        self.state = np.arange(entities) % 2
        self._until = rng.uniform(1, 3, entities) * _SHORTEST_STAY
        self._last_moved = np.full(entities, -np.inf)
        self._motion = np.full(entities, -1)
        self._co2 = np.full(entities, _OUTDOOR_CO2 + 100)
        self._noise = rng.standard_normal(entities)

    def step(self, elapsed: float) -> list[Sent]:
        through_door = self._until <= elapsed
        self.state = state = self.state ^ through_door
        stay = _SHORTEST_STAY + self.rng.exponential(_MEAN_STAY[state] - _SHORTEST_STAY)
        self._until[through_door] = elapsed + stay[through_door]

        self._last_moved[through_door | self.happens(_BETWEEN_MOVEMENTS[state])] = elapsed
        motion = elapsed - self._last_moved < _MOTION_CLEARS_AFTER
        # Like Zigbee2MQTT, it repeats itself whenever anything else about the device changes.
        speaking = np.flatnonzero((motion != self._motion) | self.happens(600)).tolist()
        self._motion = motion.astype(np.int64)
        sent = [self._sent(room, "motion", occupancy=bool(motion[room])) for room in speaking]

        self._noise = self.wander(self._noise, memory=40)
        self._co2 += self.interval * (_CO2_BREATHED * state - (self._co2 - _OUTDOOR_CO2) / _AIRED_IN)
        if elapsed % 30 < self.interval:
            decibels = (_DECIBELS[state] + _DECIBELS_SD[state] * self._noise).round(1)
            sent += [self._sent(room, "sound", sound=level) for room, level in enumerate(decibels.tolist())]
        if elapsed % 60 < self.interval:
            measured = self.rng.normal(self._co2, 8).round()
            sent += [self._sent(room, "air", co2=int(ppm)) for room, ppm in enumerate(measured)]
        return sent

    def _sent(self, room: int, sensor: str, **payload: float) -> Sent:
        return Sent(f"home/{self.names[room]}/{sensor}", payload, self.names[room])
