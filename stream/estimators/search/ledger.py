"""Every look so far, and the belief that they give.

The belief is a function of the ledger: a base, weighed by each look. So a look that comes late, or is withdrawn,
leaves the same belief as if it had been on time, or had never come. When the ledger is full, its oldest looks are
sealed into the base.
"""

from abc import ABC, abstractmethod
from array import array
from collections.abc import Iterable
from typing import ClassVar

import numpy as np

from stream.estimators.search.belief import Belief, GridBelief
from stream.estimators.search.looks import Detector, Look
from stream.estimators.search.scene import Scene
from stream.inference.arrays import Bools, Floats
from stream.inference.grids.grid import Box

LOOK_SIZE = 5
"""A look takes about as much memory as this many fixes."""
QUICK_REPLAY = 0.5
"""Seconds. A belief that would take longer to make again is saved with its ledger."""
_MOST_STALE_BOXES = 16
_SECONDS_A_LOOK, _SECONDS_A_CELL = 5e-5, 5e-9


def _size(look: Look) -> int:
    return LOOK_SIZE + len(look.cells or look.shape or b"") // 64


class Ledger(ABC):
    """The looks. A subclass keeps the belief up to date with them."""

    moves: ClassVar[bool] = False

    def __init__(self, scene: Scene, detectors: list[Detector]) -> None:
        self.scene = scene
        self.detectors = detectors
        self.looks: dict[int, Look] = {}
        self.contacts: dict[int, Look] = {}
        """With the clues."""
        self.last_id = 0
        self._size = 0

    @property
    @abstractmethod
    def belief(self) -> Belief: ...

    @abstractmethod
    def changed(self, look: Look) -> None:
        """Call it when a look's kind has changed."""

    @abstractmethod
    def seal(self, time: float) -> float:
        """Folds the looks up to a time into the base, where they stay for good. Returns the time, or a later one."""

    @abstractmethod
    def _added(self, look: Look) -> None: ...

    @property
    def size(self) -> int:
        return self._size

    def add(self, look: Look) -> int:
        self.last_id = look.id = self.last_id + 1
        self._enter(look)
        self._added(look)
        return look.id

    def load(self, looks: Iterable[Look], last_id: int) -> None:
        self.last_id = last_id
        for look in looks:
            self._enter(look)

    def remove(self, look_id: int) -> None:
        if look := self.looks.get(look_id):
            self._leave(look)
            self.changed(look)

    def times(self) -> list[float]:
        """The time of every unit of its size."""
        return [time for look in self.looks.values() for time in [look.time] * _size(look)]

    def advance(self, now: float) -> None:  # noqa: B027
        """Time passes, which is nothing to a target that stays put."""

    def replay_seconds(self, time: float) -> float:
        """Roughly what a reading from this time costs, beyond one that is on time."""
        return 0.0

    def _enter(self, look: Look) -> None:
        self.looks[look.id] = look
        if not look.is_miss:
            self.contacts[look.id] = look
        self._size += _size(look)

    def _leave(self, look: Look) -> None:
        del self.looks[look.id]
        self.contacts.pop(look.id, None)
        self._size -= _size(look)


class GridLedger(Ledger):
    """For a target that stays put. A new look is applied at once; a correction is made within its own box."""

    def __init__(self, base: GridBelief, detectors: list[Detector], belief: GridBelief | None = None) -> None:
        super().__init__(base.scene, detectors)
        self.base = base
        self._belief = belief
        self._index = array("d")  # A row for each look: its id and its box.
        self._stale_boxes: list[Box] = []

    @property
    def belief(self) -> GridBelief:
        if self._belief and self._stale_boxes:
            self._mend(self._belief)
        if self._belief is None:
            self._belief = self._weighed(self.base.copy(), self.looks.values())
        return self._belief

    def changed(self, look: Look) -> None:
        if look.kind == "confirmed":
            self._belief, self._stale_boxes = None, []
        elif self._belief and (box := self._box(look)).cells:
            apart = [other for other in self._stale_boxes if not other.within(box).cells]
            apart = apart if len(apart) < _MOST_STALE_BOXES else []
            rows, row_ends, columns, column_ends = zip(box, *set(self._stale_boxes) - set(apart), strict=True)
            self._stale_boxes = [*apart, Box(min(rows), max(row_ends), min(columns), max(column_ends))]
        if len(self._index) > 10 * len(self.looks) + 500:
            self._drop_rows()

    def seal(self, time: float) -> float:
        sealed = [look for look in self.looks.values() if look.time <= time]
        self.base = self._weighed(self.base.copy(), sealed)
        for look in sealed:
            self._leave(look)
        self._drop_rows()
        return time

    def checkpoint(self) -> GridBelief | None:
        """The belief, if it would be slow to make again. The cost is reckoned and not timed."""
        _, rows, row_ends, columns, column_ends = self._rows().T
        cells = ((row_ends - rows) * (column_ends - columns)).sum()
        seconds = (len(self.looks) * _SECONDS_A_LOOK + cells * _SECONDS_A_CELL) * len(self.base.cases)
        return self.belief if seconds > QUICK_REPLAY else None

    def _enter(self, look: Look) -> None:
        super()._enter(look)
        self._index.extend((look.id, *self._box(look)))

    def _added(self, look: Look) -> None:
        if self._belief:
            self._belief.weigh(look, self.detectors[look.detector])

    def _weighed(self, belief: GridBelief, looks: Iterable[Look], within: Box | None = None) -> GridBelief:
        for look in looks:
            belief.weigh(look, self.detectors[look.detector], within)
        return belief

    def _box(self, look: Look) -> Box:
        grid, detector = self.scene.geometry, self.detectors[look.detector]
        if look.start:
            return grid.box(look.start[1], look.start[2], look.x, look.y, detector.reach)
        return look.box(detector, grid)

    def _rows(self) -> Floats:
        return np.frombuffer(self._index).reshape(-1, 5)

    def _drop_rows(self) -> None:
        kept: Bools = np.isin(self._rows()[:, 0], list(self.looks))
        self._index = array("d", self._rows()[kept].tobytes())

    def _mend(self, belief: GridBelief) -> None:
        boxes, self._stale_boxes = self._stale_boxes, []
        ids, rows, row_ends, columns, column_ends = self._rows().T
        confirmed = [look.id for look in self.contacts.values() if look.kind == "confirmed"]
        for box in boxes if belief.scaled_like(self.base) else ():
            near = (rows < box.row_end) & (row_ends > box.row) & (columns < box.column_end) & (column_ends > box.column)
            belief.copy_box(self.base, box)
            looks = (self.looks.get(int(look_id)) for look_id in sorted({*ids[near].tolist(), *confirmed}))
            self._weighed(belief, filter(None, looks), box)
        if not belief.scaled_like(self.base):
            self._belief = None
