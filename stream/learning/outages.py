"""Finds where a device that reported steadily fell silent, so that the value it left is not learned from.

A device that reports on change falls silent too, but it keeps no steady pace after values like that one.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from stream.estimators.discrete.inputs import VALUE
from stream.inference.arrays import Bools, Floats, Ints
from stream.learning.collecting import Collected
from stream.learning.labels import OUTAGE

_NEIGHBOURS = 10
"""On either side, in order of value."""
_STEADY = 1.35
"""The most that the upper quartile of a steady device's gaps is, over the lower."""


def in_outage(collected: Collected, entities: list[str], entity: Ints, start: Floats) -> Bools:
    """For steps that are sorted by entity, which is a position in `entities`, and then by time."""
    first = int(collected.inputs.is_clock.argmin())
    position = {name: number for number, name in enumerate(entities)}
    owners = np.array([position[name] for name in collected.entities])
    order = np.lexsort((collected.time, owners))
    rows_from, steps_from = (one.searchsorted(np.arange(len(entities) + 1)) for one in (owners[order], entity))
    found = np.zeros(len(start), np.bool_)
    for number in range(len(entities)):
        rows, steps = order[rows_from[number] : rows_from[number + 1]], slice(*steps_from[number : number + 2])
        heard = np.where(collected.status[rows, first] == VALUE, np.arange(len(rows)), 0)
        held = collected.values[rows[np.maximum.accumulate(heard)], collected.inputs.columns[first].start]
        for begins, ends in _outages(collected.time[rows], held):
            found[steps][start[steps].searchsorted(begins, "right") : start[steps].searchsorted(ends)] = True
    return found


def _outages(times: Floats, values: Floats) -> list[tuple[float, float]]:
    gaps = np.diff(times)
    rows = np.flatnonzero(gaps > 0)
    rows = rows[np.argsort(values[rows], kind="stable")]
    if len(rows) <= 2 * _NEIGHBOURS:
        return []
    around, rows = sliding_window_view(gaps[rows], 2 * _NEIGHBOURS + 1), rows[_NEIGHBOURS:-_NEIGHBOURS]
    long = gaps[rows] > OUTAGE * np.maximum(around[:, :_NEIGHBOURS].max(axis=1), around[:, -_NEIGHBOURS:].max(axis=1))
    low, high = np.sort(around[long])[:, [_NEIGHBOURS // 2, 3 * _NEIGHBOURS // 2]].T
    rows = rows[long][high < _STEADY * low]
    return list(zip(times[rows].tolist(), times[rows + 1].tolist(), strict=True))
