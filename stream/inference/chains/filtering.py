"""The recursion behind posteriors and HMMs: predict, weigh by a likelihood, normalise.

A belief holds plain probabilities, which are quick, except that one too small to be safe is held as its logarithm.
The sign tells them apart, and zero means impossible. A step is done in plain arithmetic when that loses nothing,
and again in logarithms when it would, so a belief recovers from any near-certainty.
"""

import math

from stream.inference.arrays import Floats
from stream.inference.chains.transitions import Transitions, is_banded, is_sparse, move, moves_into
from stream.inference.jit.compiled import inlined, internal, summing

_LOG_DEEP = math.log(1e-200)
_SAFE = 1e-180
"""Beside a sum this large, the probabilities that are held as logarithms are below rounding."""
_NEGLIGIBLE = -40.0


@inlined
def log_of(held: float) -> float:
    if held > 0:
        return math.log(held)
    return held if held < 0 else -math.inf


@inlined
def probability_of(held: float) -> float:
    if held >= 0:
        return held
    return math.exp(held) if held > -700 else 0.0


@inlined
def held_from(log: float) -> float:
    if log > _LOG_DEEP:
        return math.exp(log)
    return log if log > -math.inf else 0.0


@inlined
def add_logs(first: float, second: float) -> float:
    high, low = (first, second) if first > second else (second, first)
    return high + math.log1p(math.exp(low - high)) if low - high > _NEGLIGIBLE else high


@inlined
def predict(moves: Transitions, belief: Floats, predicted: Floats, size: int) -> None:
    chances = moves.chances
    if is_sparse(moves, size):
        for target in range(size):
            total = 0.0
            for number in range(moves.starts[target], moves.starts[target + 1]):
                total += _plain(belief[moves.sources[number]]) * chances[0, number]
            predicted[target] = total
    elif is_banded(moves, size):
        for target in range(size):
            predicted[target] = 0.0
        for band in range(len(chances)):
            cut = size - moves.sources[band]
            _carry(belief[size - cut :], chances[band, :cut], predicted[:cut])
            _carry(belief[: size - cut], chances[band, cut:], predicted[cut:])
    elif size < 8:
        for target in range(size):
            total = 0.0
            for source in range(size):
                total += _plain(belief[source]) * chances[source, target]
            predicted[target] = total
    else:
        for target in range(size):
            predicted[target] = 0.0
        # Four rows at a pass, to load and store a quarter as often.
        for block in range(size // 4):
            at = 4 * block
            a, b, c, d = _plain(belief[at]), _plain(belief[at + 1]), _plain(belief[at + 2]), _plain(belief[at + 3])
            for target in range(size):
                pair = a * chances[at, target] + b * chances[at + 1, target]
                predicted[target] += pair + (c * chances[at + 2, target] + d * chances[at + 3, target])
        for source in range(size - size % 4, size):
            a = _plain(belief[source])
            for target in range(size):
                predicted[target] += a * chances[source, target]


@inlined
def _carry(belief: Floats, chances: Floats, predicted: Floats) -> None:
    for index in range(len(chances)):
        predicted[index] += _plain(belief[index]) * chances[index]


@inlined
def _plain(held: float) -> float:
    return held if held > 0 else 0.0


@inlined
def filter_step(
    moves: Transitions, moving: bool, belief: Floats, likelihoods: Floats, logs: Floats, new: Floats, size: int
) -> float:
    """Writes the next belief to `new`. The likelihoods, none above 1, are given both plain and as `logs`.

    Returns the log likelihood of the evidence. If that is minus infinity, `new` is no belief.
    """
    if moving:
        predict(moves, belief, new, size)
    else:
        for state in range(size):
            new[state] = _plain(belief[state])
    total = weighed_sum(new, likelihoods, size)
    if not total > 0:
        return _weigh_in_logs(moves, moving, belief, logs, new)
    _weigh(new, likelihoods, size)
    _normalise(new, total, size)
    return math.log(total)


@inlined
def _weigh(predicted: Floats, likelihoods: Floats, size: int) -> None:
    for state in range(size):
        predicted[state] *= likelihoods[state]


@inlined
def _normalise(weighed: Floats, total: float, size: int) -> None:
    scale = 1 / total
    for state in range(size):
        weighed[state] *= scale


@summing
def weighed_sum(predicted: Floats, likelihoods: Floats, size: int) -> float:
    """Zero if plain arithmetic would lose something."""
    total, unsafe = 0.0, 0
    for state in range(size):
        weighed = predicted[state] * likelihoods[state]
        total += weighed
        unsafe += weighed < _SAFE
    return 0.0 if unsafe else total


@internal
def _weigh_in_logs(moves: Transitions, moving: bool, belief: Floats, logs: Floats, predicted: Floats) -> float:
    for target in range(len(predicted)):
        log = -math.inf
        if predicted[target] >= _SAFE:
            log = math.log(predicted[target])
        elif not moving:
            log = log_of(belief[target])
        elif logs[target] > -math.inf:
            first, last = moves_into(moves, target)
            for number in range(first, last):
                source, log_chance = move(moves, target, number)
                if log_chance > -math.inf:
                    log = add_logs(log, log_of(belief[source]) + log_chance)
        predicted[target] = log + logs[target]
    return normalise_logs(predicted)


@internal
def normalise_logs(logs: Floats) -> float:
    """Turns log weights into a belief, in place, and returns the logarithm of their sum."""
    top = largest(logs)
    if top == -math.inf:
        return top
    total = 0.0
    for state in range(len(logs)):
        logs[state] = held_from(logs[state] - top)
        total += _plain(logs[state])
    log_total = math.log(total)
    for state in range(len(logs)):
        logs[state] = logs[state] - log_total if logs[state] < 0 else logs[state] / total
    return top + log_total


@inlined
def largest(values: Floats) -> float:
    top = -math.inf
    for index in range(len(values)):
        top = larger(values[index], top)
    return top


@inlined
def larger(first: float, second: float) -> float:
    return first if first > second else second
