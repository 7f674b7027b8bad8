"""A boat sails to where the estimate says to look next, and scans the cells suggested there."""

import math

import numpy as np

from simulators.base import Sent
from simulators.hunt import Hunt, SearchScenario

_EDGE, _SPREAD = 30, 10
_P0, _DECAY = 0.975, 0.925
_CELLS_A_SECOND = 12


class Wreck(Hunt):
    def __init__(self, rng: np.random.Generator, estimator: str, entity: str) -> None:
        super().__init__(rng, estimator, entity)
        self._wreck: list[float] = np.rint(rng.normal(0, _SPREAD, 2)).tolist()
        self._boat = np.array([-_EDGE, -_EDGE], dtype=np.float64)
        self._goal = self._boat
        self._arrived = False

    def place(self) -> dict[str, float]:
        return dict(zip("xy", self._wreck, strict=True))

    def step(self, seconds: float) -> list[Sent]:
        topic = f"sonar/{self.entity}/boat"
        if self._arrived and self.estimate.get("suggested"):
            return self._scan(topic)
        if goal := self.estimate.get("next"):
            self._goal = np.array([goal["x"], goal["y"]], dtype=np.float64)
        distance, reach = math.dist(self._boat, self._goal), _CELLS_A_SECOND * seconds
        self._arrived = bool(goal) and distance <= reach
        self._boat = self._goal if distance <= reach else self._boat + (self._goal - self._boat) * reach / distance
        return [Sent(topic, {**self._position(), "searching": False}, self.entity)]

    def _scan(self, topic: str) -> list[Sent]:
        self._arrived = False
        cells = [[cell["x"], cell["y"]] for cell in self.estimate["suggested"]]
        if self._wreck in cells and self.rng.random() < _P0 * _DECAY ** math.dist(self._boat, self._wreck):
            return self.report_find(topic)
        return [Sent(topic, {**self._position(), "cells": cells}, self.entity)]

    def _position(self) -> dict[str, float]:
        return dict(zip("xy", self._boat.round(2).tolist(), strict=True))


class Sonar(SearchScenario):
    name = "sonar"
    summary = "a boat that follows the published suggestions until it finds its wreck"
    hunt = Wreck
    noun = "wreck"
    interval = 0.5
    duration = 1800.0
    listens = ("beliefs/sonar/+",)
