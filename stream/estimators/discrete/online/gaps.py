"""Many steps at once, when the evidence is the same in each."""

import math

from stream.estimators.discrete.online.memory import Memory, copy
from stream.estimators.discrete.online.recursion import step_belief
from stream.inference.arrays import Floats
from stream.inference.chains.filtering import larger, largest, log_of, normalise_logs
from stream.inference.chains.transitions import move, moves_into
from stream.inference.jit.compiled import inlined, internal

MOST_FOR_POWERS = 32
"""With more substates than this, squaring the matrix costs more than stepping until nothing changes."""
MOST_REPEATS = 20_000


@internal
def repeat_step(m: Memory, track: int, steps: int) -> None:
    """Takes the step that has just been weighed, `steps` times."""
    belief = m.beliefs[track]
    if len(belief) <= MOST_FOR_POWERS and steps > len(belief) ** 2:
        _by_powers(m, track, steps)
        return
    for _ in range(min(steps, MOST_REPEATS)):
        moved = False
        for state in range(len(belief)):
            old, new = belief[state], m.fresh[state]
            moved |= abs(new - old) > 1e-14 * abs(old) and (new > 0 or new > old or len(belief) <= MOST_FOR_POWERS)
            belief[state] = new
        if not (moved and step_belief(m, track)):
            return


@internal
def log_stay(m: Memory, substate: int) -> float:
    first, last = moves_into(m.moves, substate)
    for number in range(first, last):
        source, log_chance = move(m.moves, substate, number)
        if source == substate:
            return log_chance
    return -math.inf


@internal
def linger(m: Memory, scores: Floats, steps: int) -> float:
    """Lets each path stay where it is, under the step just weighed. Returns the maximum that it took off.

    In a chain that lingers, the best path through unchanging evidence goes straight to one state, stays, and leaves at
    the last moment. So this is exact if there are as many real steps as states on either side.
    """
    for state in range(len(scores)):
        scores[state] += steps * (log_stay(m, state) + m.logs[state])
    top = largest(scores)
    for state in range(len(scores)):
        scores[state] -= top
    return top


@inlined
def _by_powers(m: Memory, track: int, steps: int) -> None:
    # The last row is the belief, so that one product serves for squaring the matrix and for applying it.
    power, product, size = m.powers[0], m.powers[1], len(m.owner)
    for target in range(size):
        for source in range(size):
            power[source, target] = -math.inf
        first, last = moves_into(m.moves, target)
        for number in range(first, last):
            source, log_chance = move(m.moves, target, number)
            power[source, target] = log_chance + m.logs[target]
        power[size, target] = log_of(m.beliefs[track, target])
    while steps:
        top = -math.inf
        for source in range(size + steps % 2):
            for target in range(size):
                most, total = -math.inf, 0.0
                for middle in range(size):
                    most = larger(power[source, middle] + power[middle, target], most)
                for middle in range(size if most > -math.inf else 0):
                    total += math.exp(power[source, middle] + power[middle, target] - most)
                product[source, target] = most + math.log(total)
            if source < size:
                top = max(top, largest(product[source]))
        for source in range(size + steps % 2):
            for target in range(size):
                power[source, target] = product[source, target] - (top if top > -math.inf else 0.0)
        steps //= 2
    if normalise_logs(power[size]) > -math.inf:
        copy(power[size], m.beliefs[track])
