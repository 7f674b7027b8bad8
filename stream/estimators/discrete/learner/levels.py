"""Finds each state's level among the clusters, and weighs a value against the levels.

The clusters are cut into as many groups as there are states, by k-means, which is exact in one dimension. If two
neighbours are not distinct, there are fewer levels so far than states. States take the groups in rising order, so
their names cannot be swapped.
"""

import math

from stream.estimators.discrete.learner.clusters import first_above, quantile, remove, root, scale, weight_of
from stream.estimators.discrete.learner.memory import CYCLES_TO_TRUST, LONGEST_PROGRAMME, Learned
from stream.inference.arrays import Floats
from stream.inference.jit.compiled import inlined, internal

MOST_EVIDENCE = 60.0
"""What one value can say for one state against the next."""
_FIRST_GUESS = 2.0
"""The same, for the only level seen so far."""
_GLITCH_SHARE, _GLITCH_SECONDS = 0.005, 330.0
"""The highest values and the lowest cannot make a level while they are less than this share of all. But it is enough
that they outlast one report of a slow device, and are a fair part of the last state."""
_FEW_READINGS = 30
_ANOTHER_REST = 5.0
"""Once rest reaches this many times higher than it first did, the bursts that were seen then were something else."""
_STANDBY = 0.0125
"""Anything within this share of the whole range from the resting level is rest."""
_APART, _FAR_APART = 1.8, 4.0
"""Distances between groups, over the sum of their spreads. The halves of a bell curve are 1.1 apart."""
_STAYS_KEPT, _FEWEST_KEPT, _LONGEST_KEPT = 12, 500.0, 86_400.0
"""A state remembers so many stays, but at least so many steps and at most so many seconds."""
_MOVES_KEPT, _FIRST_MOVES_WEIGHT = 32.0, 20.0


@internal
def weigh_value(own: Learned, slot: int, learned: int, value: float, weight: float, logs: Floats) -> None:
    """Writes the log likelihoods of a value of the input that is number `learned` among those learned."""
    habits, levels, total = own.habits[slot], own.levels[slot], 0.0
    for state in range(len(logs)):
        level = levels[state]
        if habits.levels < 2:
            log = -_FIRST_GUESS if state != habits.only_state and not learned else 0.0
        elif not learned:
            total += max(-MOST_EVIDENCE, min(MOST_EVIDENCE, level.slope * (value - level.boundary)))
            log = total if level.seen else total - MOST_EVIDENCE
        else:
            # Student's t, so that no further input can overrule the first by one wild value.
            spread = own.spreads[slot, learned - 1, state]
            distance = (root(value) - spread[0]) / spread[1] if spread[1] else 0.0
            log = -4.5 * math.log1p(min(distance * distance, 1e6) / 8) - spread[2]
        logs[state] = weight * log


@internal
def fit_levels(own: Learned, slot: int) -> bool:
    """Returns whether what counts as rest has become something else altogether."""
    habits, levels, size = own.habits[slot], own.levels[slot], len(own.rests)
    _forget(own, slot)
    count, edges = habits.clusters, own.edges
    last = weight_of(own, slot, first_above(own, slot, levels[size - 1].boundary), count) if habits.levels > 1 else 0.0
    glitches = min(
        _GLITCH_SHARE, max(_GLITCH_SECONDS / max(habits.pace, 1e-3), 0.02 * last) / weight_of(own, slot, 0, count)
    )
    bottom, top = quantile(own, slot, 0, count, glitches), quantile(own, slot, 0, count, 1 - glitches)
    found = min(size, count)
    _cut(own, slot, found, bottom, top)
    # If a machine works more than it rests, k-means cuts between two kinds of work. So try just above the lowest level.
    standby = first_above(own, slot, bottom + _STANDBY * (top - bottom))
    busy = 0.12 < weight_of(own, slot, 0, standby) / weight_of(own, slot, 0, count) < 0.6
    while found > 1:
        if found == 2 and busy and _are_distinct(own, slot, found, standby, bottom, top):
            break
        if _are_distinct(own, slot, found, 0, bottom, top):
            break
        found -= 1
    edges[0], edges[found] = 0, count
    old_base, old_top, had_rest = habits.base, habits.base + habits.span, habits.levels > 1 and levels[0].seen
    had_own = habits.levels == size or not habits.given
    habits.levels, habits.base = found, quantile(own, slot, 0, edges[1], 0.25)
    habits.span = top - habits.base

    # While levels are missing, the highest go to the last states, and the lowest to the first if it is near zero.
    lowest = habits.only_state if found == 1 else (size - found) * (abs(habits.base) >= 0.15 * abs(top))
    for state in range(size):
        level, group = levels[state], state - size + found
        level.seen, level.slope = state == lowest or group > 0, 0.0
        if group > 0:
            _place_boundary(own, slot, state, group)
    first, all_seen = 0, found == size
    for state in range(size):
        if levels[state].seen:
            above = max(state + 1, size - found + 1)
            end = first_above(own, slot, levels[above].boundary) if above < size else count
            _describe(own, slot, state, min(first, count - 1), max(end, min(first + 1, count)))
            first = end
    for other in range(own.spreads.shape[1]):
        _floor_spreads(own.spreads[slot, other], all_seen)
    boundary = levels[min(size - found + 1, size - 1)].boundary
    kept = had_rest and found > 1 and levels[0].seen and old_base < boundary < old_top
    kept &= boundary - habits.base < _ANOTHER_REST * (habits.first_boundary - habits.base) or levels[1].has_least
    habits.first_boundary = habits.first_boundary if kept else boundary
    return bool(had_own and not kept)


@inlined
def _forget(own: Learned, slot: int) -> None:
    """A state forgets only as it sees more of itself, so a week of rest costs the others nothing."""
    habits, levels, end = own.habits[slot], own.levels[slot], own.habits[slot].clusters
    # If a new entity works on and on, its rest may have been an empty socket. Then let two other levels outweigh it.
    stuck = habits.in_cycle and not habits.cycles_seen and habits.last_seen - habits.began > LONGEST_PROGRAMME
    for state in range(len(levels) - 1, -1, -1):
        level = levels[state]
        if level.slope or not state:
            first = min(end, first_above(own, slot, level.boundary)) if state else 0
            stay = level.stay if habits.levels == len(levels) else math.inf
            kept = max(_FEWEST_KEPT, min(_STAYS_KEPT * stay, _LONGEST_KEPT / max(habits.pace, 1e-3)))
            if stuck and not state:
                kept = min(kept, 0.05 * weight_of(own, slot, end, habits.clusters) + 30)
            factor = min(1.0, kept / weight_of(own, slot, first, end))
            for index in range(end - 1, first - 1, -1):
                scale(own, slot, index, factor)
                if own.clusters[slot, index].weight < 0.05:
                    remove(own, slot, index)
                    habits.spacing = 0.0
            end = first


@inlined
def _cut(own: Learned, slot: int, groups: int, bottom: float, top: float) -> None:
    """`cuts[g, end]` becomes where the last of the best g + 1 groups of the first `end` clusters begins."""
    clusters, count, roots = own.clusters[slot], own.habits[slot].clusters, own.sizes
    for index in range(count):
        roots[index] = math.sqrt(max(0.0, min(top, clusters[index].mean) - bottom))
    for group in range(groups):
        for end in range(group + 1, count + 1):
            weight, total, best = 0.0, 0.0, -1.0
            for first in range(end - 1, group - 1, -1):
                weight += clusters[first].weight
                total += clusters[first].weight * roots[first]
                explained = total * total / weight + (own.costs[group - 1, first] if group else 0.0)
                if explained > best and (group or not first):
                    best, own.cuts[group, end] = explained, first
            own.costs[group, end] = best


@internal
def _are_distinct(own: Learned, slot: int, groups: int, cut: int, bottom: float, top: float) -> bool:
    """Fills `own.edges`. Groups must be far apart, or else apart and lasting: noise does not last.

    A first `cut` other than that of k-means must be both.
    """
    habits, edges = own.habits[slot], own.edges
    edges[groups] = habits.clusters
    for group in range(groups - 1, -1, -1):
        edges[group] = cut if cut and group else own.cuts[group, edges[group + 1]]
    for group in range(1, groups):
        first, middle, end = edges[group - 1], edges[group], edges[group + 1]
        low, low_edge = max(bottom, quantile(own, slot, first, middle, 0.5)), quantile(own, slot, first, middle, 0.84)
        high, high_edge = min(top, quantile(own, slot, middle, end, 0.5)), quantile(own, slot, middle, end, 0.16)
        low_edge, high_edge = max(low, low_edge), min(high, high_edge)
        lower, upper = weight_of(own, slot, first, middle), weight_of(own, slot, middle, end)
        before = 0.0
        for index in range(first, end):
            cluster = own.clusters[slot, index]
            before += cluster.previous * cluster.weight / (upper if index >= middle else -lower)
        far = high - low > _FAR_APART * (low_edge - low + high - high_edge + habits.resolution)
        narrow = group == 1 and (cut > 0 or 3 * lower > upper)  # work may be as broad as it likes, if rest is narrow
        far |= narrow and high_edge - low > 2 * _FAR_APART * (low_edge - low + habits.resolution)
        distance = root(high - bottom) - root(low - bottom)
        apart = distance > _APART * (distance - root(high_edge - bottom) + root(low_edge - bottom))
        apart |= narrow and high_edge - low > 1.25 * _FAR_APART * (low - quantile(own, slot, first, middle, 0.16))
        few = habits.readings < _FEW_READINGS
        lasting = before > 0.5 * (high - low) and min(lower, upper) * habits.readings >= 8 * habits.steps and not few
        share = (high - low) / max(abs(low), abs(high))
        proven = groups <= habits.levels and habits.cycles_seen >= CYCLES_TO_TRUST and top - bottom < 2 * habits.span
        distinct = proven or (far and (share > 0.5 or not few)) or (apart and lasting and share > 0.1)
        if min(lower, upper) < 3 or not (far and lasting if cut else distinct):
            return False
    return True


@inlined
def _place_boundary(own: Learned, slot: int, state: int, group: int) -> None:
    habits, level = own.habits[slot], own.levels[slot, state]
    first, middle, end = own.edges[group - 1], own.edges[group], own.edges[group + 1]
    low, high = quantile(own, slot, first, middle, 0.5), quantile(own, slot, middle, end, 0.5)
    if group == 1:
        # Work has many levels, and k-means may have put the gentlest with rest. So stop short of the gentlest.
        noise = quantile(own, slot, 0, middle, 0.4) - quantile(own, slot, 0, middle, 0.1)
        rest = habits.base + 0.67 * noise
        floor = min(rest + max(_STANDBY * habits.span, 4 * noise, 2 * habits.resolution), (low + high) / 2)
        gentlest = quantile(own, slot, min(first_above(own, slot, floor), middle), end, 0.1)
        level.boundary = max(floor, rest + 0.4 * (gentlest - rest))
        low = rest
        distance = 2 * (level.boundary - rest)
        below = above = max(noise, distance / 16)
    else:
        distance = high - low
        below = max(low - quantile(own, slot, first, middle, 0.16), distance / 16)
        above = max(quantile(own, slot, middle, end, 0.84) - high, distance / 16)
        level.boundary = (low * above + high * below) / (below + above)
    level.slope = distance / (below * above) if distance > 0 else 0.0
    if level.has_least:
        level.boundary = max(level.boundary, level.at_least)
    if level.has_most and level.at_most < level.boundary:
        level.slope *= (level.boundary - low) / max(level.at_most - low, 1e-3 * distance)
        level.boundary = level.at_most


@inlined
def _describe(own: Learned, slot: int, state: int, first: int, end: int) -> None:
    level = own.levels[slot, state]
    level.usual = quantile(own, slot, first, end, 0.5)
    level.low, level.high = quantile(own, slot, first, end, 0.02), quantile(own, slot, first, end, 0.98)
    for other in range(own.spreads.shape[1]):
        weight, total, squares = 0.0, 0.0, 0.0
        for index in range(first, end):
            moments = own.moments[slot, index, other]
            weight, total, squares = weight + moments[0], total + moments[1], squares + moments[2]
        spread = own.spreads[slot, other, state]
        spread[0] = total / weight if weight else 0.0
        spread[1] = math.sqrt(max(0.0, squares / weight - spread[0] ** 2) * (1 + 8 / weight)) if weight >= 3 else -1.0


@inlined
def _floor_spreads(spreads: Floats, all_seen: bool) -> None:
    """An input says nothing until it has been seen in every state, and is never taken to be exact."""
    lowest, highest, usable = math.inf, -math.inf, all_seen
    for state in range(len(spreads)):
        lowest, highest = min(lowest, spreads[state, 0]), max(highest, spreads[state, 0])
        usable &= spreads[state, 1] >= 0
    for state in range(len(spreads)):
        sd = max(spreads[state, 1], 0.03 * (highest - lowest), 1e-3 * abs(highest)) if usable else 0.0
        spreads[state, 1], spreads[state, 2] = sd, math.log(sd) if sd else 0.0


@internal
def fit_moves(own: Learned, slot: int) -> None:
    """The steps counted between levels, added to the config's. A move that the config forbids stays forbidden."""
    habits, counts, chances, size = own.habits[slot], own.counts[slot], own.moves[slot, 0], len(own.rests)
    for source in range(size):
        leaves, total = 0.0, 0.0
        for target in range(size):
            leaves += counts[source, target] * (target != source)
        for target in range(size):
            counts[source, target] *= min(1.0, _MOVES_KEPT / leaves)
            first = own.first_moves[source, target]
            chances[source, target] = counts[source, target] + _FIRST_MOVES_WEIGHT * first if first else 0.0
            total += chances[source, target]
        for target in range(size):
            chances[source, target] /= total
            own.moves[slot, 1, source, target] = math.log(chances[source, target])
        whole = (habits.usual_cycle if source else habits.usual_rest) / max(habits.pace, 1e-3)
        own.levels[slot, source].stay = max(total / (leaves + 1), whole if size == 2 or not source else 0.0)
