"""Every look so far, and the belief that they give.

The belief is a function of the ledger: a base, weighed by each look in the order of its step and then of its id,
and moved between steps. A new look for the present step is simply applied. Anything else marks the belief as
stale, and it is made again when next read: within the boxes concerned if the target stays put, and otherwise from
the newest checkpoint that is early enough.
"""

import math
from array import array
from collections.abc import Iterable

import numpy as np

from stream.estimators.search.belief import Belief
from stream.estimators.search.drift_history import Cause, DriftHistory, Vector
from stream.estimators.search.looks import Detector, Look
from stream.inference.arrays import Bools, Floats
from stream.inference.grids.grid import Box

LOOK_SIZE = 5
"""A look takes about as much memory as this many fixes."""
_CHECKPOINT_CELLS = 1 << 24
_MOST_STALE_BOXES = 16
_SECONDS_A_LOOK, _SECONDS_A_CELL_MOVED = 5e-5, 1e-8


def _size(look: Look) -> int:
    return LOOK_SIZE + len(look.cells or look.shape or b"") // 64


class Ledger:
    def __init__(self, base: Belief, course: DriftHistory, detectors: list[Detector], step: int) -> None:
        self.base = base
        """The prior, with any looks that have been sealed into it."""
        self.course = course
        self.detectors = detectors
        self.step = step
        self.looks: dict[int, Look] = {}
        self.contacts: dict[int, Look] = {}
        """With the clues."""
        self.size = 0
        self.last_id = 0
        self._index = array("d")  # A row for each look: its id, its time and its box.
        self._newest = -math.inf
        self._belief: Belief | None = None
        self._checkpoints: list[Belief] = []  # Each as a step began, before that step's looks.
        self._stale_boxes: list[Box] = []

    @property
    def belief(self) -> Belief:
        if self._belief and self._stale_boxes:
            self._mend(self._belief)
        if self._belief is None:
            self._belief = (self._checkpoints[-1] if self._checkpoints else self.base).copy(self.course)
            first = self._belief.step
            self._replay(self._belief, [look for look in self._since(first) if self._step_of(look) >= first], True)
        self._move(self._belief, self.step)
        return self._belief

    def add(self, look: Look) -> int:
        self.last_id = look.id = self.last_id + 1
        self._enter(look)
        if self._step_of(look) < self.step:
            self._go_back(self._step_of(look))
        elif self._belief:
            self._replay(self._belief, [look], True)
        return look.id

    def load(self, looks: Iterable[Look], last_id: int) -> None:
        self.last_id = last_id
        for look in looks:
            self._enter(look)

    def remove(self, look_id: int) -> None:
        if look := self.looks.pop(look_id, None):
            self.contacts.pop(look_id, None)
            self.size -= _size(look)
            self.changed(look)
            if len(self._index) > 12 * len(self.looks) + 600:
                self._reindex()

    def changed(self, look: Look) -> None:
        if self.course.moves or look.kind == "confirmed":
            self._go_back(self._step_of(look))
        elif self._belief and (box := self._box(look)).cells:
            apart = [other for other in self._stale_boxes if not other.within(box).cells]
            apart = apart if len(apart) < _MOST_STALE_BOXES else []
            rows, row_ends, columns, column_ends = zip(box, *set(self._stale_boxes) - set(apart), strict=True)
            self._stale_boxes = [*apart, Box(min(rows), max(row_ends), min(columns), max(column_ends))]

    def change_course(self, time: float, cause: Cause, value: Vector) -> None:
        time = max(time, self.base.step * self.course.step)
        self.course.change(time, cause, value)
        if time < max(self._newest, self.step * self.course.step):
            self._go_back(min(self.course.step_at(time), self.step))

    def advance(self, step: int) -> None:
        if step > self.step:
            # A look from a clock that runs ahead was applied in the present step, and now has a later one.
            if self._newest >= (self.step + 1) * self.course.step:
                self._go_back(self.step)
            self.step = step

    def replay_seconds(self, time: float) -> float:
        """Roughly what a reading from this time costs. It is reckoned and not timed, so as to be the same anywhere."""
        course = self.course
        steps = self.step - max(course.step_at(time), self.base.step)
        if steps <= 0:
            return 0.0
        share = steps / max(self.step - max(course.step_at(course.began), self.base.step), steps)
        cells = self.base.scene.prior.size * len(self.base.cases)
        return share * len(self.looks) * _SECONDS_A_LOOK + steps * cells * _SECONDS_A_CELL_MOVED

    def seal(self, time: float) -> None:
        """Folds the looks up to a time into the base, where they stay for good."""
        sealed = [look for look in self.looks.values() if look.time <= time]
        base = self.base.copy(self.course)
        self._replay(base, sealed, False)
        self._move(base, min(self.course.step_at(time), self.step))
        self.base = base
        self._checkpoints = [checkpoint for checkpoint in self._checkpoints if checkpoint.step > base.step]
        for look in sealed:
            del self.looks[look.id]
            self.contacts.pop(look.id, None)
            self.size -= _size(look)
        self._keep_rows(self._rows()[:, 1] > time)
        starts = (look.start[0] for look in self.looks.values() if look.start)
        self.course.forget_before(min(min(starts, default=time), time))

    def times(self) -> list[float]:
        """The time of every unit of its size."""
        return [time for look in self.looks.values() for time in [look.time] * _size(look)]

    def _enter(self, look: Look) -> None:
        self.looks[look.id] = look
        if not look.is_miss:
            self.contacts[look.id] = look
        self.size += _size(look)
        self._newest = max(self._newest, look.time)
        self._index.extend((look.id, look.time, *self._box(look)))

    def _box(self, look: Look) -> Box:
        grid, detector = self.base.scene.geometry, self.detectors[look.detector]
        if look.start:
            return grid.box(look.start[1], look.start[2], look.x, look.y, detector.reach)
        return look.box(detector, grid, look.x, look.y)

    def _rows(self) -> Floats:
        return np.frombuffer(self._index).reshape(-1, 6)

    def _keep_rows(self, kept: Bools) -> None:
        self._index = array("d", self._rows()[kept].tobytes())

    def _reindex(self) -> None:
        self._keep_rows(np.isin(self._rows()[:, 0], list(self.looks)))

    def _found(self, ids: Iterable[float]) -> list[Look]:
        return [look for look_id in ids if (look := self.looks.get(int(look_id)))]

    def _since(self, step: int) -> list[Look]:
        """At least the looks from a step on."""
        rows = self._rows()
        earliest = (step - 1) * self.course.step if step > self.base.step else -math.inf
        return self._found(rows[rows[:, 1] >= earliest, 0].tolist())

    def _step_of(self, look: Look) -> int:
        return max(min(self.course.step_at(look.time), self.step), self.base.step)

    def _go_back(self, step: int) -> None:
        self._belief, self._stale_boxes = None, []
        self._checkpoints = [checkpoint for checkpoint in self._checkpoints if checkpoint.step <= step]

    def _mend(self, belief: Belief) -> None:
        boxes, self._stale_boxes = self._stale_boxes, []
        ids, _, rows, row_ends, columns, column_ends = self._rows().T
        confirmed = [look.id for look in self.contacts.values() if look.kind == "confirmed"]
        for box in boxes if belief.scaled_like(self.base) else ():
            near = (rows < box.row_end) & (row_ends > box.row) & (columns < box.column_end) & (column_ends > box.column)
            belief.copy_box(self.base, box)
            for look in self._found(sorted({*ids[near].tolist(), *confirmed})):
                belief.weigh(look, self.detectors[look.detector], self.course, box)
        if not belief.scaled_like(self.base):
            self._belief = None

    def _replay(self, belief: Belief, looks: list[Look], keep_checkpoints: bool) -> None:
        for look in sorted(looks, key=self._step_of):
            if (step := self._step_of(look)) > belief.step:
                self._move(belief, step)
            if keep_checkpoints and step > (self._checkpoints[-1] if self._checkpoints else self.base).step:
                self._keep_checkpoint(belief)
            belief.weigh(look, self.detectors[look.detector], self.course)

    def _move(self, belief: Belief, step: int) -> None:
        while belief.step < step:
            empty = not any(layer.inside for case in belief.cases for layer in case.layers)
            reached = step if empty else int(min(self.course.next_move(belief.step), step))
            belief.move(reached, self.course.stand(reached))

    def _keep_checkpoint(self, belief: Belief) -> None:
        """Older ones thin out, so that going back costs a few times as much as the looks that come after."""
        kept = [belief.copy(self.course)]
        for index in reversed(range(len(self._checkpoints))):
            older = self._checkpoints[index - 1] if index else self.base
            if belief.step - older.step > 4 * (belief.step - kept[-1].step):
                kept.append(self._checkpoints[index])
        cells = belief.scene.prior.size * len(belief.cases)
        self._checkpoints = kept[: max(_CHECKPOINT_CELLS // cells, 2)][::-1]
