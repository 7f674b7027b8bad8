"""Tells a sudden change from drift, by a CUSUM for each state on values that lie outside its usual range.

Drift moves the range along with it. After a sudden change the sum rises within a few values, and learning stops.
"""

import math

from stream.estimators.discrete.learner.clusters import root
from stream.estimators.discrete.learner.memory import CYCLES_TO_JUDGE, Learned
from stream.inference.jit.compiled import inlined, internal

_OUTSIDE, _INSIDE = math.log(0.5 / 0.02), math.log(0.5 / 0.98)
"""Log likelihood ratios: 2% of a healthy entity's values may be outside, and half of a faulty one's."""
SUSPECT, _FAULTY = 3 * _OUTSIDE, 20 * _OUTSIDE
_ANOTHER_SCALE = 8.0
"""A value so many times beyond the whole range is no fault of the known states. It shows that they were misjudged."""


@internal
def is_unusual(own: Learned, slot: int, state: int) -> bool:
    """Whether `own.sample` is outside the state's range."""
    habits, level, value = own.habits[slot], own.levels[slot, state], own.sample[0]
    margin = 0.02 * habits.span + habits.resolution + 0.1 * min(abs(value), habits.span)
    unusual = not level.low - margin <= value <= level.high + margin
    unusual &= not (level.accepted and level.accepted_low - margin <= value <= level.accepted_high + margin)
    for other in range(1, len(own.sample)):
        spread = own.spreads[slot, other - 1, state]
        unusual |= spread[1] > 0 and abs(root(own.sample[other]) - spread[0]) > 4 * spread[1]
    return unusual


@inlined
def may_learn(own: Learned, slot: int, state: int, unusual: bool, samples: float) -> bool:
    """Judges `own.sample`, which counts as so many independent samples."""
    habits, levels = own.habits[slot], own.levels[slot]
    if habits.levels < len(levels) or habits.cycles_seen < CYCLES_TO_JUDGE:
        return True
    level, highest = levels[state], 0.0
    level.alarm = max(0.0, min(_FAULTY, level.alarm + samples * (_OUTSIDE if unusual else _INSIDE)))
    for other in range(len(levels)):
        highest = max(highest, levels[other].alarm)
    habits.faulty = highest >= _FAULTY or (habits.faulty and highest > SUSPECT)
    misjudged = own.sample[0] - habits.base > _ANOTHER_SCALE * habits.span
    return bool(misjudged or not (habits.faulty or level.alarm > SUSPECT))
