"""What the scenarios over named states share."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from simulators.base import Scenario


class StateScenario(Scenario):
    """Each entity is in one of `states`, whose position `self.state` holds."""

    states: ClassVar[Sequence[str]]
    noun: ClassVar[str]
    """Entities are called noun-1, noun-2 and so on."""

    def __init__(self, rng: np.random.Generator, entities: int) -> None:
        super().__init__(rng, entities)
        self.names = [f"{self.noun}-{number + 1}" for number in range(entities)]
        self.state = np.zeros(entities, dtype=np.int64)

    def truth(self) -> dict[str, dict[str, Any]]:
        return {self.names[entity]: {"state": self.states[state]} for entity, state in enumerate(self.state.tolist())}

    def draw(self, chances: ArrayLike) -> NDArray[np.int64]:
        """An outcome for each entity, from its own row of chances or from one that all share."""
        edges = np.cumsum(chances, axis=-1)[..., :-1]
        drawn: NDArray[np.int64] = (self.rng.random((self.entities, 1)) >= edges).sum(axis=1)
        return drawn

    def happens(self, mean_wait: ArrayLike) -> NDArray[np.bool_]:
        """For each entity, whether an event with this mean wait in seconds falls in the present step."""
        return np.asarray(self.rng.exponential(np.asarray(mean_wait, dtype=float), self.entities) < self.interval)

    def wander(self, noise: NDArray[np.float64], memory: float) -> NDArray[np.float64]:
        """The next value of standard normal noise that stays alike for about `memory` seconds."""
        kept = np.exp(-self.interval / memory)
        wandered: NDArray[np.float64] = kept * noise + np.sqrt(1 - kept**2) * self.rng.standard_normal(noise.shape)
        return wandered
