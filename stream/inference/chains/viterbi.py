"""The most probable path: one step of it, and the whole of it over an array."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream.inference.arrays import Floats, Ints, aligned
from stream.inference.chains.transitions import Transitions, is_banded, is_sparse, logs_of
from stream.inference.jit.compiled import inlined, no_alloc
from stream.inference.jit.registers import local_array

_VECTOR = 16
"""The compiler's vector loops take so many states at a time, and leave the rest to a slow one."""


@inlined
def best_moves(moves: Transitions, scores: Floats, reached: Floats, origins: Ints, size: int) -> None:
    """For each target, the best score that one move reaches and where it comes from."""
    logs = moves.logs
    if is_sparse(moves, size):
        for target in range(size):
            best, origin = -math.inf, 0
            for number in range(moves.starts[target], moves.starts[target + 1]):
                source = moves.sources[number]
                best, origin = _better(best, origin, scores[source] + logs[0, number], source)
            reached[target], origins[target] = best, origin
    elif is_banded(moves, size):
        for target in range(size):
            reached[target], origins[target] = -math.inf, 0
        for band in range(len(logs)):
            cut = size - moves.sources[band]
            _offer(scores[size - cut :], size - cut, logs[band, :cut], reached[:cut], origins[:cut])
            _offer(scores[: size - cut], 0, logs[band, cut:], reached[cut:], origins[cut:])
    elif size < 8 or len(reached) < _VECTOR:
        for target in range(size):
            best, origin = scores[0] + logs[0, target], 0
            for source in range(1, size):
                best, origin = _better(best, origin, scores[source] + logs[source, target], source)
            reached[target], origins[target] = best, origin
    else:
        for target in range(len(reached)):
            reached[target], origins[target] = -math.inf, 0
        # Four rows at a pass, to load and store a quarter as often. The last pass may go over some again.
        for block in range((size + 3) // 4):
            at = min(4 * block, size - 4) & 0xFFFFFFF  # the mask spares a check for negative indices
            a, b, c, d = scores[at], scores[at + 1], scores[at + 2], scores[at + 3]
            for target in range(len(reached)):
                best, origin = _better(reached[target], origins[target], a + logs[at, target], at)
                best, origin = _better(best, origin, b + logs[at + 1, target], at + 1)
                best, origin = _better(best, origin, c + logs[at + 2, target], at + 2)
                reached[target], origins[target] = _better(best, origin, d + logs[at + 3, target], at + 3)


@inlined
def _offer(scores: Floats, first: int, logs: Floats, reached: Floats, origins: Ints) -> None:
    for at in range(len(logs)):
        reached[at], origins[at] = _better(reached[at], origins[at], scores[at] + logs[at], first + at)


@inlined
def _better(best: float, origin: int, score: float, source: int) -> tuple[float, int]:
    # The origin is chosen by arithmetic, because a branch here would be mispredicted half of the time.
    return score if score > best else best, origin + (source - origin) * (score > best)


@inlined
def best_of(scores: Floats) -> int:
    best = 0
    for state in range(1, len(scores)):
        if scores[state] > scores[best]:
            best = state
    return best


def run_viterbi(moves: Transitions, initial: Floats, log_likelihoods: Floats) -> tuple[Ints, float]:
    """There must be at least one step. If no path is possible, the score is minus infinity."""
    steps, size = log_likelihoods.shape
    path = np.empty(steps, np.int64)
    trail = np.empty((steps, size), np.uint8 if size <= 256 else np.uint16 if size <= 65_536 else np.uint32)
    scores = logs_of(initial) + log_likelihoods[0]
    width = size
    if size >= 8 and size % _VECTOR and not len(moves.sources):
        width += -size % _VECTOR
        moves = moves._replace(logs=aligned(np.hstack((moves.logs, np.zeros((size, width - size))))))
    reached, origins = aligned(np.empty(width)), aligned(np.empty(width, np.int64))
    return path, _decode(moves, log_likelihoods, aligned(scores), reached, origins, trail, path)


@no_alloc
def _decode(
    moves: Transitions, logs: Floats, scores: Floats, reached: Floats, origins: Ints, trail: NDArray[Any], path: Ints
) -> float:
    if len(scores) == 2:
        _sweep_in_registers(moves, logs, scores, origins, trail, 2)
    elif len(scores) == 3:
        _sweep_in_registers(moves, logs, scores, origins, trail, 3)
    elif len(scores) == 4:
        _sweep_in_registers(moves, logs, scores, origins, trail, 4)
    elif len(scores) == 5:
        _sweep_in_registers(moves, logs, scores, origins, trail, 5)
    elif len(scores) == 6:
        _sweep_in_registers(moves, logs, scores, origins, trail, 6)
    elif len(scores) == 7:
        _sweep_in_registers(moves, logs, scores, origins, trail, 7)
    else:
        _sweep(moves, logs, scores, reached, origins, trail, len(scores))
    last = best_of(scores)
    state = np.uint64(last)
    for step in range(len(path) - 1, 0, -1):
        path[step] = state
        state = np.uint64(trail[step, state])
    path[0] = state
    return scores[last]  # type: ignore[no-any-return]


@inlined
def _sweep_in_registers(
    moves: Transitions, logs: Floats, scores: Floats, origins: Ints, trail: NDArray[Any], size: int
) -> None:
    """With a constant size, the compiler unrolls the loops over states, and the scores never touch memory."""
    local = local_array(7, scores)
    for state in range(size):
        local[state] = scores[state]
    _sweep(moves, logs, local, local_array(7, scores), local_array(7, origins), trail, size)
    for state in range(size):
        scores[state] = local[state]


@inlined
def _sweep(
    moves: Transitions, logs: Floats, scores: Floats, reached: Floats, origins: Ints, trail: NDArray[Any], size: int
) -> None:
    for step in range(1, len(logs)):
        best_moves(moves, scores, reached, origins, size)
        for state in range(size):
            scores[state] = reached[state] + logs[step, state]
            trail[step, state] = origins[state]
