"""An HMM whose entities learn their own numbers."""

from collections.abc import Iterable
from typing import Any

from stream.config.discrete import HmmConfig
from stream.estimators.base import EstimatorContext
from stream.estimators.discrete.hmm import HmmEstimator
from stream.estimators.discrete.learner.summary import LearnerSummary, summarise
from stream.estimators.discrete.learner.table import LearnerTable
from stream.estimators.discrete.learner.teaching import teach
from stream.estimators.discrete.online.driver import TICK
from stream.estimators.output import Output
from stream.estimators.stretches import Correction


class LearningEstimator(HmmEstimator):
    """Keeps a `LearnerTable` beside the online kernel's own, slot for slot."""

    commands = (*HmmEstimator.commands, "relearn")

    def __init__(self, config: HmmConfig, context: EstimatorContext) -> None:
        super().__init__(config, context)
        self._hmm = config
        self._learner = self._archive.learner = LearnerTable(config, self._store.memory.learner, self._store.tracks)

    def _admit(self, entities: Iterable[str]) -> dict[str, int]:
        admitted = super()._admit(entities)
        self._learner.reserve(self._store.sizes["slots"])
        for entity, slot in admitted.items():
            self._learner.clear(slot, entity)
        return admitted

    def command(self, entity: str, verb: str, body: Any, now: float, out: Output) -> None:
        if verb == "relearn":
            self._run(TICK, self._slots_of([entity]), now, out)
            self._learner.clear(self._slots[entity], entity)
        elif verb == "reset":  # it follows a repair
            self._learner.own.levels["alarm"][self._slots[entity]] = 0
            self._learner.own.habits["faulty"][self._slots[entity]] = False
        super().command(entity, verb, body, now, out)

    def _apply(self, label: Correction, slot: int, reaches_now: bool) -> None:
        teach(self._learner.own, slot, self._hmm.names.index(label.state), label.start, label.end, reaches_now)
        super()._apply(label, slot, reaches_now)
        self._store.memory.entities["reconfigured"][slot] = True

    def shift(self, seconds: float) -> None:
        step = self._hmm.step
        self._learner.shift(seconds // step * step if step else seconds)
        super().shift(seconds)

    @property
    def bytes_each(self) -> int:
        """The memory that learning takes for an entity."""
        return self._learner.bytes_each

    def learned(self, entity: str) -> LearnerSummary:
        return summarise(self._learner.own, self._slots[entity], self._hmm)

    def detail(self, entity: str) -> dict[str, Any]:
        return super().detail(entity) | {"learned": self.learned(entity).as_json()}
