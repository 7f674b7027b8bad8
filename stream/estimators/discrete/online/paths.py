"""Reads the decoder's tree of runs from Python."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from stream.estimators.discrete.online.records import NO_STATE
from stream.estimators.discrete.online.table import EntityTable
from stream.inference.arrays import Ints


class Run(NamedTuple):
    """A stretch of one state on the best path."""

    state: int
    first: int
    last: int
    start: float
    end: float


def runs_of(store: EntityTable, tracks: Ints) -> tuple[Ints, Ints]:
    """Every run of these tracks: its track's position in `tracks` and its number, sorted by track, then age."""
    runs, leaves = store.memory.runs, store.memory.leaves[tracks]
    owners, numbers = leaves.nonzero()[0], leaves[leaves != 0].astype(np.int64)
    found = [np.zeros(0, np.int64)]
    while len(numbers):
        numbers, first = np.unique(numbers, return_index=True)
        found.append(owners[first] * len(runs) + numbers)
        parents = runs["parent"][numbers]
        owners, numbers = owners[first][parents != 0], parents[parents != 0].astype(np.int64)
    keys = np.sort(np.concatenate(found))  # much quicker than `unique`, which hashes
    owners, numbers = np.divmod(keys[np.diff(keys, prepend=-1) != 0], len(runs))
    order = np.lexsort((runs["state"][numbers], runs["first"][numbers], owners))
    return owners[order], numbers[order]


def open_runs(store: EntityTable, slot: int) -> tuple[Run | None, list[Run]]:
    """The best path since the last segment: the part of the open segment that is settled, and the undecided rest."""
    memory, closed = store.memory, store.closed_track(slot)
    runs, track = memory.runs, memory.tracks[closed]
    root = track["root"]
    if not root:
        return None, []
    chain = [memory.leaves[closed, memory.kept[closed].argmax()]]
    while chain[-1] != root:
        chain.append(runs["parent"][chain[-1]])
    marks = runs[["state", "first", "start", "before"]][chain[::-1]].tolist()
    end = (NO_STATE, int(track["steps"]) + 1, 0.0, float(track["ended"]))

    # The open segment is settled up to where the first of its children begins.
    numbers = runs_of(store, np.array([closed]))[1]
    children = runs[["first", "start", "before"]][numbers[runs["parent"][numbers] == root]].tolist()
    marks.append(end)
    if children and children[0][0] < marks[1][1]:
        marks.insert(1, (marks[0][0], *children[0]))
    settled, *undecided = (Run(one[0], one[1], after[1] - 1, one[2], after[3]) for one, after in pairwise(marks))
    return settled if settled.state != NO_STATE else None, [run for run in undecided if run.state != NO_STATE]
