"""The filter over a whole sequence."""

import math

import numpy as np

from stream.inference.arrays import Floats, aligned
from stream.inference.chains.filtering import filter_step, larger, predict, probability_of, weighed_sum
from stream.inference.chains.transitions import Transitions
from stream.inference.jit.compiled import inlined, no_alloc
from stream.inference.jit.registers import local_array

_LOWEST = -1e300
_CHUNK = 16_384
"""Likelihoods are prepared so many at a time, which fit in the processor's cache."""


def run_filter(moves: Transitions, initial: Floats, log_likelihoods: Floats) -> tuple[Floats, float, int]:
    """The belief after each step, the log likelihood, and the number of steps before the first impossible one."""
    steps, size = log_likelihoods.shape
    filtered, belief, spare, total = np.empty((steps, size)), aligned(initial), aligned(np.empty(size)), 0.0
    rows = max(1, _CHUNK // size)
    shifted, plain = np.empty((2, min(rows, steps), size))
    for first in range(0, steps, rows):
        total += _shift(log_likelihoods[first : first + rows], shifted)
        chunk = filtered[first : first + rows]
        np.exp(shifted[: len(chunk)], out=plain[: len(chunk)])  # numpy's is vectorised, and a kernel's is not
        log_likelihood, done = _filter(moves, first > 0, belief, spare, plain, shifted, chunk)
        total += log_likelihood
        if done < len(chunk):
            return filtered, total, first + done
    return filtered, total, steps


@no_alloc
def _shift(logs: Floats, shifted: Floats) -> float:
    """Takes from each step its largest log likelihood, and returns their sum."""
    size = logs.shape[1]
    if size == 2:
        return _shift_sized(logs, shifted, 2)
    return _shift_sized(logs, shifted, 4) if size == 4 else _shift_sized(logs, shifted, size)


@inlined
def _shift_sized(logs: Floats, shifted: Floats, size: int) -> float:
    total = 0.0
    for step in range(len(logs)):
        a = b = _LOWEST  # two at a time, so that neither waits for the other
        for pair in range(size // 2):
            a, b = larger(logs[step, 2 * pair], a), larger(logs[step, 2 * pair + 1], b)
        top = larger(larger(logs[step, size - 1], a), b)
        for state in range(size):
            shifted[step, state] = logs[step, state] - top
        total += top
    return total


@no_alloc
def _filter(
    moves: Transitions, moving: bool, belief: Floats, spare: Floats, likelihoods: Floats, logs: Floats, filtered: Floats
) -> tuple[float, int]:
    size, step, total = len(belief), 0, 0.0
    while step < len(filtered):
        if step or moving:
            if size == 2:
                step, log = _plain_steps_in_registers(moves, belief, likelihoods, filtered, step, 2)
            elif size == 4:
                step, log = _plain_steps_in_registers(moves, belief, likelihoods, filtered, step, 4)
            else:
                step, log = _plain_steps(moves, belief, spare, likelihoods, filtered, step, size)
            total += log
            if step == len(filtered):
                break
        new = filtered[step]
        total += filter_step(moves, moving or step > 0, belief, likelihoods[step], logs[step], new, size)
        if not total > -math.inf:
            break
        for state in range(size):
            belief[state] = new[state]
            new[state] = probability_of(new[state])
        step += 1
    return total, step


@inlined
def _plain_steps_in_registers(
    moves: Transitions, belief: Floats, likelihoods: Floats, filtered: Floats, first: int, size: int
) -> tuple[int, float]:
    """With a constant size, the compiler unrolls the loops over states, and the belief never touches memory."""
    local = local_array(4, belief)
    for state in range(size):
        local[state] = belief[state]
    reached = _plain_steps(moves, local, local_array(4, belief), likelihoods, filtered, first, size)
    for state in range(size):
        belief[state] = local[state]
    return reached


@inlined
def _plain_steps(
    moves: Transitions, belief: Floats, new: Floats, likelihoods: Floats, filtered: Floats, first: int, size: int
) -> tuple[int, float]:
    """As many as are safe. Returns the step that it stopped at, and the log likelihood of those before.

    The belief is normalised only now and then, so that a step need not wait for the division of the one before.
    """
    step, weight, log_weight = first, 1.0, 0.0
    while step < len(filtered):
        predict(moves, belief, new, size)
        row = likelihoods[step]
        total = weighed_sum(new, row, size)
        if not total > 0:
            break
        weight, scale = total, 1 / total
        for state in range(size):
            belief[state] = new[state] * row[state]
        for state in range(size):
            filtered[step, state] = belief[state] * scale
        if weight < 1e-40:
            for state in range(size):
                belief[state] *= scale
            weight, log_weight = 1.0, log_weight + math.log(weight)
        step += 1
    for state in range(size):
        belief[state] /= weight
    return step, log_weight + math.log(weight)
