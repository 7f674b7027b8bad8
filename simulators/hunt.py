"""What the search scenarios share: one hunt for each entity, and a new one after each ends."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np

from simulators.base import Scenario, Sent

_STEPS_OF_REST = 24
_HOPELESS = 0.99


class Hunt(ABC):
    """One hidden target, and those who look for it."""

    def __init__(self, rng: np.random.Generator, estimator: str, entity: str) -> None:
        self.rng = rng
        self.estimator = estimator
        self.entity = entity
        self.found = False
        self.estimate: dict[str, Any] = {}

    @abstractmethod
    def step(self, seconds: float) -> list[Sent]:
        """Moves on by so many seconds."""

    @abstractmethod
    def place(self) -> dict[str, float]:
        """Where the target is."""

    def hear(self, view: str, payload: dict[str, Any]) -> None:
        """`view` is the topic's level below the entity, which is empty for the estimate."""
        if not view:
            self.estimate = payload

    @property
    def over(self) -> bool:
        return self.found or self.estimate.get("success", 0) + self.estimate.get("outside", 0) > _HOPELESS

    def command(self, verb: str, body: dict[str, Any]) -> Sent:
        return Sent(f"beliefs/_command/{self.estimator}/{self.entity}/{verb}", body)

    def report_find(self, topic: str) -> list[Sent]:
        self.found = True
        # Sent as no entity's, so that a bad network cannot part the contact from its confirmation.
        return [Sent(topic, {**self.place(), "detected": True}), self.command("confirm", {})]


class SearchScenario(Scenario):
    hunt: ClassVar[type[Hunt]]
    noun: ClassVar[str]

    def __init__(self, rng: np.random.Generator, entities: int) -> None:
        super().__init__(rng, entities)
        names = [f"{self.noun}-{number + 1}" for number in range(entities)]
        self.hunts = {name: self.hunt(rng, self.name, name) for name in names}
        self._rested = dict.fromkeys(names, 0)
        self._ended: set[str] = set()

    def step(self, elapsed: float) -> list[Sent]:
        sent = []
        for name, hunt in self.hunts.items():
            if not hunt.over:
                sent += hunt.step(self.interval if elapsed else 0)
            elif self._rested[name] < _STEPS_OF_REST:
                self._rested[name] += 1
                self._ended.add(name)
            else:
                sent.append(hunt.command("reset", {}))
                self.hunts[name], self._rested[name] = self.hunt(self.rng, self.name, name), 0
        return sent

    def hear(self, topic: str, payload: Any) -> None:
        _, _, entity, *view = topic.split("/")
        if entity in self.hunts:
            self.hunts[entity].hear("".join(view), payload)

    def truth(self) -> dict[str, dict[str, Any]]:
        return {name: {**hunt.place(), "found": hunt.found} for name, hunt in self.hunts.items()}

    @property
    def finished(self) -> bool:
        return len(self._ended) == self.entities
