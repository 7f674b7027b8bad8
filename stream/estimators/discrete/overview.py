"""An estimator's entities in columns, each of which is worked out only if it is wanted."""

from collections.abc import Sequence
from functools import cached_property, reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream.config.discrete import DiscreteConfig
from stream.estimators.base import Overview
from stream.estimators.discrete.inputs import Inputs
from stream.estimators.discrete.online.memory import Memory
from stream.estimators.discrete.online.records import OFFLINE, QUIET, REJECTING
from stream.inference.arrays import Bools, Floats, Ints


def _from_estimates(field: str) -> Any:
    def column(overview: "TableOverview") -> NDArray[Any]:
        return np.array(overview.memory.estimates[field][overview.slots])

    return cached_property(column)


class TableOverview(Overview):
    """It looks into the table's own arrays."""

    def __init__(
        self, entities: Sequence[str], slots: Ints | slice, memory: Memory, config: DiscreteConfig, inputs: Inputs
    ) -> None:
        self.entities, self.state_names = entities, config.names
        self.memory, self.slots, self._has_silence = memory, slots, inputs.has_silence

    changed_at = _from_estimates("time")
    state = _from_estimates("state")
    since = _from_estimates("since")
    stale = _from_estimates("stale")
    learning = _from_estimates("learning")

    @cached_property
    def uncertainty(self) -> Floats:  # type: ignore[override]
        size = len(self.state_names)
        # State by state, since numpy is slow across rows as short as these.
        highest: Floats = reduce(np.maximum, self.memory.figures[self.slots, :size].T)
        return np.minimum((1 - highest) * size / max(size - 1, 1), 1)

    @cached_property
    def silent(self) -> Bools:  # type: ignore[override]
        statuses = self.memory.statuses[self.slots]
        silent = (statuses >= REJECTING) | (statuses == OFFLINE) | ((statuses == QUIET) & ~self._has_silence)
        return np.asarray(silent.any(axis=1))

    @cached_property
    def alerts(self) -> Ints:  # type: ignore[override]
        return np.asarray(self.memory.alerts["active"][self.slots].sum(axis=1))
