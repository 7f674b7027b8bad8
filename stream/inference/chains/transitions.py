"""A transition matrix, laid out so that a step costs in proportion to the moves that it allows."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream.inference.arrays import Floats, Ints, aligned
from stream.inference.jit.compiled import inlined

# Whole rows go through the processor's vector units, which makes up for several zeros in each.
_SPARSE_BELOW = 1 / 6
_SPARSE_FROM = 12
_BANDED_UP_TO = 2


class Transitions(NamedTuple):
    """One of three layouts.

    Dense: `chances[source, target]`, and no `starts` or `sources`.

    Banded: `chances[band, target]` for the move from `sources[band]` states further on, round the end. No `starts`.

    Sparse: `chances[0, m]` for the move from `sources[m]`, where m runs from `starts[target]` to the next start.
    """

    chances: Floats
    logs: Floats
    starts: NDArray[np.uint32]
    sources: NDArray[np.uint32]


def dense_transitions(matrix: Floats) -> Transitions:
    none = np.zeros(0, np.uint32)
    return Transitions(aligned(matrix), aligned(logs_of(matrix)), none, none)


def listed_transitions(size: int, sources: Ints, targets: Ints, chances: Floats) -> Transitions:
    """Takes whichever layout is faster."""
    if not _suits_sparse(size, len(chances)):
        matrix = np.zeros((size, size))
        matrix[sources, targets] = chances
        return dense_transitions(matrix)
    offsets = (sources - targets) % size
    used = np.bincount(offsets, minlength=size) > 0
    if 0 < np.count_nonzero(used) * size <= _BANDED_UP_TO * len(chances):
        bands = np.zeros((np.count_nonzero(used), size))
        bands[np.cumsum(used)[offsets] - 1, targets] = chances
        return Transitions(bands, logs_of(bands), np.zeros(0, np.uint32), np.flatnonzero(used).astype("u4"))
    order = np.argsort(targets * size + sources)
    starts = np.searchsorted(targets[order], np.arange(size + 1))
    return Transitions(
        chances[None, order], logs_of(chances[None, order]), starts.astype("u4"), sources[order].astype("u4")
    )


def matrix_transitions(matrix: Floats) -> Transitions:
    allowed = matrix != 0
    if not _suits_sparse(len(matrix), np.count_nonzero(allowed)):
        return dense_transitions(matrix)
    sources, targets = np.divmod(np.flatnonzero(allowed), len(matrix))
    return listed_transitions(len(matrix), sources, targets, matrix[sources, targets])


def _suits_sparse(size: int, count: int | np.intp) -> bool:
    return bool(size >= _SPARSE_FROM and count < _SPARSE_BELOW * size * size)


def logs_of(probabilities: Floats) -> Floats:
    with np.errstate(divide="ignore"):
        logs: Floats = np.log(probabilities, order="C")
    return logs


@inlined
def is_sparse(moves: Transitions, size: int) -> bool:
    """Where the size is a small constant, the compiler knows the answer."""
    return size >= _SPARSE_FROM and len(moves.starts) > 0


@inlined
def is_banded(moves: Transitions, size: int) -> bool:
    return size >= _SPARSE_FROM and len(moves.starts) == 0 and len(moves.sources) > 0


@inlined
def moves_into(moves: Transitions, target: int) -> tuple[int, int]:
    """The range of numbers for `move`."""
    if len(moves.starts):
        return int(np.int64(moves.starts[target])), int(np.int64(moves.starts[target + 1]))
    return 0, len(moves.logs)


@inlined
def move(moves: Transitions, target: int, number: int) -> tuple[int, float]:
    """The source and log chance of one move into `target`, in any layout."""
    if len(moves.starts):
        return int(np.int64(moves.sources[number])), moves.logs[0, number]
    if len(moves.sources):
        return int(np.int64(moves.sources[number]) + target) % moves.logs.shape[1], moves.logs[number, target]
    return number, moves.logs[number, target]
