"""Remembers the stretches of activity, and reads them in hindsight as cycles, pauses and blips.

A gap is a pause if it is short beside this entity's rests. Activity is a blip if it is short beside its cycles.
"""

import math

from stream.estimators.discrete.learner.memory import BLIP, DIPS_IN_A_ROW, END, LONGEST_PROGRAMME, Learned
from stream.inference.arrays import Floats
from stream.inference.jit.compiled import inlined, internal

_PAUSE_SHARE, _LONGEST_PAUSE = 1 / 16, 2700.0
_BLIP_SHARE, _LONGEST_BLIP = 1 / 10, 180.0
_MOST_LONG_PAUSES, _SHORT_PAUSE = 3, 120.0
"""What lasts longer than a programme, or stops more often, is a shift. Its gaps are real stops unless short."""
_FIRST_REST = 360
"""In steps: the rest that is assumed at first, in case an entity is first heard in the middle of a cycle."""
_MOST_BLIPS = 24
_SAMPLES_OF_A_LONG_CYCLE, _LATE_SAMPLE = 6, 1.2


@internal
def add_burst(own: Learned, slot: int, start: float, end: float, peak: float, partial: bool, blip: bool) -> None:
    habits, bursts = own.habits[slot], own.bursts[slot]
    if habits.bursts == len(bursts):
        _make_room(own, slot)
    burst = bursts[habits.bursts]
    burst.start, burst.end, burst.active, burst.peak, burst.partial = start, end, end - start, peak, partial
    burst.pause, burst.elapsed, burst.longest = BLIP if blip else END, 0.0, 0.0
    burst.unheard = habits.unheard
    habits.bursts += 1


@inlined
def _make_room(own: Learned, slot: int) -> None:
    """Drops the oldest blip or burst if there are plenty, and otherwise forgets the shortest gap."""
    habits, bursts = own.habits[slot], own.bursts[slot]
    blips, ends, oldest_blip, shortest = 0, 0, 0, 1
    for index in range(habits.bursts - 1, 0, -1):
        if bursts[index].pause == BLIP:
            blips, oldest_blip = blips + 1, index
        ends += bursts[index].pause == END and bursts[index].elapsed > 0
        if gap_before(own, slot, index) < gap_before(own, slot, shortest):
            shortest = index
    if blips > _MOST_BLIPS:
        dropped = oldest_blip
    elif ends > own.cycles.shape[1] or gap_before(own, slot, shortest) > habits.longest_pause:
        dropped, habits.first_seen = 0, bursts[0].end
        bursts[1].partial |= bursts[0].pause > 0
    else:
        dropped, earlier, later = shortest - 1, bursts[shortest - 1], bursts[shortest]
        later.start, later.active, later.peak = (
            earlier.start,
            earlier.active + later.active,
            max(earlier.peak, later.peak),
        )
        later.partial |= earlier.partial
    habits.bursts -= 1
    for index in range(dropped, habits.bursts):
        bursts[index] = bursts[index + 1]


@inlined
def gap_before(own: Learned, slot: int, index: int) -> float:
    bursts = own.bursts[slot]
    return float(bursts[index].start - (bursts[index - 1].end if index else own.habits[slot].first_seen))


@internal
def median(sizes: Floats, weights: Floats, count: int, limit: float) -> float:
    """The weighted median of the sizes that are above 0 and no more than `limit`, or 0 if there are none."""
    low, found, half = 0.0, 0.0, 0.0
    for index in range(count):
        half += weights[index] / 2 if 0 < sizes[index] <= limit else 0.0
    for candidate in range(count):
        size = sizes[candidate]
        if low < size <= limit and (size < found or not found):
            below = 0.0
            for index in range(count):
                below += weights[index] if 0 < sizes[index] <= size else 0.0
            if below >= half:
                found = size
            else:
                low = size
    return found


@internal
def fit_cycles(own: Learned, slot: int, now: float) -> None:
    """The entity has rested from its last burst until `now`."""
    habits, bursts, count = own.habits[slot], own.bursts[slot], 0
    for index in range(habits.bursts):
        # A burst that never reached what now counts as work was no burst.
        if habits.levels < len(own.rests) or bursts[index].peak >= own.levels[slot, 1].boundary:
            bursts[count] = bursts[index]
            count += 1
    habits.bursts = count
    fit_longest_pause(own, slot, now)
    limit = habits.longest_pause
    habits.usual_cycle = _usual_size(own, slot, limit, True)
    blip = max(min(habits.usual_cycle * _BLIP_SHARE, _LONGEST_BLIP), lone_sample(own, slot))
    habits.longest_blip = _within(blip, habits.blip_at_least, habits.blip_at_most)
    whole = _usual_size(own, slot, limit, False)

    habits.cycles_seen = habits.blips = first = 0
    if not own.custom[0]:
        habits.cycles = 0
    while first < count:
        end = _group_end(own, slot, first, limit)
        end = _back_to_back(own, slot, first, end, whole)
        last = _last_of_cycle(own, slot, first, end)
        for index in range(last + 1, end):
            bursts[index].pause, bursts[index].elapsed = BLIP, 0.0
            habits.blips += 1
        if last >= first:
            _read_cycle(own, slot, first, last)
        first = end


@inlined
def lone_sample(own: Learned, slot: int) -> float:
    """How long a moment's blip can look in a slow device's samples. It is 0 if a cycle may look as short."""
    habits = own.habits[slot]
    long_cycles = habits.usual_cycle >= _SAMPLES_OF_A_LONG_CYCLE * habits.sampled_every
    return float(_LATE_SAMPLE * habits.sampled_every) if long_cycles else 0.0


@internal
def fit_longest_pause(own: Learned, slot: int, now: float) -> None:
    """Also sets the usual rest. The entity has been quiet from its last burst until `now`."""
    habits, limit = own.habits[slot], math.inf
    for _ in range(4):
        rest = _usual_rest(own, slot, now, limit)
        shorter = min(rest * _PAUSE_SHARE, _LONGEST_PAUSE)
        if limit == math.inf:
            habits.usual_rest = rest
        limit = shorter if limit == math.inf else max(shorter, _SHORT_PAUSE)
        if limit <= _SHORT_PAUSE or _are_programmes(own, slot, limit):
            break
    habits.longest_pause = _within(limit, habits.pause_at_least, habits.pause_at_most)


@inlined
def _within(value: float, at_least: float, at_most: float) -> float:
    return min(max(value, at_least), at_most or math.inf)


@inlined
def _usual_rest(own: Learned, slot: int, now: float, limit: float) -> float:
    """The length of the gap that a quiet moment is typically in.

    An outage may hide many cycles, so it weighs little. But it does weigh, since some are unplugged for every rest.
    """
    habits, bursts, sizes, count = own.habits[slot], own.bursts[slot], own.sizes, own.habits[slot].bursts
    for index in range(count):
        sizes[index] = gap_before(own, slot, index)
    sizes[count] = now - (bursts[count - 1].end if count else habits.first_seen)
    before, longest_heard = 0.0, 0.0
    for index in range(count + 1):
        unheard = bursts[index].unheard if index < count else habits.unheard
        own.weights[index], before = max(0.0, sizes[index] - (unheard - before)), unheard
        longest_heard = max(longest_heard, own.weights[index])
    for index in range(count + 1):
        own.weights[index] = min(sizes[index], own.weights[index] + 2 * longest_heard)
    rest = median(sizes, own.weights, count + 1, limit)
    return max(rest, (2 * _FIRST_REST - habits.steps) * habits.pace / 2) if limit == math.inf else rest


@inlined
def _are_programmes(own: Learned, slot: int, limit: float) -> bool:
    """Whether the groups that pauses up to `limit` join are like the cycles of a programme."""
    pauses, groups, counted = 0, 0, False
    brief = max(2 * _SHORT_PAUSE, (DIPS_IN_A_ROW - 0.5) * own.habits[slot].sampled_every)
    for index in range(1, own.habits[slot].bursts):
        gap = gap_before(own, slot, index)
        counted &= gap <= limit
        if brief < gap <= limit and own.bursts[slot, index].active > 2 * _LONGEST_BLIP:
            pauses, groups, counted = pauses + 1, groups + (not counted), True
    return pauses <= _MOST_LONG_PAUSES * groups and _usual_size(own, slot, limit, True) <= LONGEST_PROGRAMME


@internal
def _usual_size(own: Learned, slot: int, limit: float, by_time: bool) -> float:
    """Of the groups that pauses up to `limit` join: the length of that which an active moment is typically in, or
    the active time of the middle one that is no blip."""
    groups = first = 0
    while first < own.habits[slot].bursts:
        end = _group_end(own, slot, first, limit)
        active = _active(own, slot, first, end)
        own.sizes[groups] = own.bursts[slot, end - 1].end - own.bursts[slot, first].start if by_time else active
        own.weights[groups] = active if by_time else 1.0 * (active >= own.habits[slot].longest_blip)
        groups, first = groups + 1, end
    return median(own.sizes, own.weights, groups, math.inf)


@internal
def _group_end(own: Learned, slot: int, first: int, limit: float) -> int:
    end = first + 1
    while end < own.habits[slot].bursts and gap_before(own, slot, end) <= limit:
        end += 1
    return end


@internal
def _active(own: Learned, slot: int, first: int, end: int) -> float:
    total = 0.0
    for index in range(first, end):
        total += own.bursts[slot, index].active
    return total


@inlined
def _back_to_back(own: Learned, slot: int, first: int, end: int, whole: float) -> int:
    """Ends a group at a long gap that has as much as a whole cycle on either side of it."""
    habits = own.habits[slot]
    for index in range(first + 1, end):
        if gap_before(own, slot, index) > max(2 * _SHORT_PAUSE, habits.pause_at_least):
            before, after = _active(own, slot, first, index), _active(own, slot, index, end)
            if 0.65 * whole < before < 1.5 * whole and after > 0.65 * whole:
                return index
    return end


@inlined
def _last_of_cycle(own: Learned, slot: int, first: int, end: int) -> int:
    """Blips that come well after the work, such as tumbles against creases, are not waited for. All may be blips."""
    habits, last, active = own.habits[slot], end - 1, 0.0
    for index in range(end - 1, first - 1, -1):
        active += own.bursts[slot, index].active
        if active >= habits.longest_blip:
            break
        if index == first or gap_before(own, slot, index) > max(2 * active, _SHORT_PAUSE / 2, habits.pause_at_least):
            last, active = index - 1, 0.0
    return last


@inlined
def _read_cycle(own: Learned, slot: int, first: int, last: int) -> None:
    bursts, longest, partial = own.bursts[slot], 0.0, False
    for index in range(first, last + 1):
        burst = bursts[index]
        burst.elapsed, burst.longest = max(burst.end - bursts[first].start, 1e-3), longest
        burst.pause = max(gap_before(own, slot, index + 1), 1e-3) if index < last else END
        longest, partial = max(longest, burst.pause), partial or burst.partial
    own.habits[slot].cycles_seen += 1
    if not (partial or own.custom[0]):
        add_cycle(own, slot, bursts[first].start, bursts[last].elapsed)


@internal
def add_cycle(own: Learned, slot: int, start: float, length: float) -> None:
    """Keeps the newest, in no order."""
    habits, cycles, at = own.habits[slot], own.cycles[slot], 0
    if habits.cycles < len(cycles):
        at = habits.cycles
        habits.cycles += 1
    else:
        for index in range(len(cycles)):
            at = index if cycles[index].start < cycles[at].start else at
    cycles[at].start, cycles[at].length = start, length
