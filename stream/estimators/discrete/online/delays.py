"""How far behind the clock an entity's readings come, so that its timers can wait for them.

Readings that arrive together are a burst, and its age is that of its oldest. If two bursts running are old, as those of
a gateway that sends in batches are, the younger age is the entity's `delay`. One old burst, after a stall or a broken
link, only pauses the timers while more of it may be coming.
"""

import math

from stream.estimators.discrete.online.memory import Memory, optional
from stream.estimators.discrete.online.records import VALUE
from stream.inference.jit.compiled import inlined

SKEW = 2.0
"""How far a clock that is right may seem to be ahead or behind, since times are often cut to whole seconds."""
_PAUSE = 1.0
_LONGEST_FIRST_DELAY = 900.0
"""An entity's first burst has none before it. If it is older than this, it is more likely a backlog than a batch."""


@optional
def follow_delay(m: Memory, slot: int) -> None:
    """Learns from the reading in hand. One that is not its input's newest fills a gap, and only holds the timers."""
    entity, reading, rules, timed, newest = m.entities[slot], m.entries[0], m.rules[0], False, False
    for source in range(len(m.inputs)):
        if m.inputs[source].own_time and m.entry_statuses[0, source] == VALUE and not reading.retained:
            timed, newest = True, newest or reading.stamp > m.holds[slot * rules.tracks, source].stamp
            # A first value that is long over is often from a wrong time zone, which the user must hear of.
            lapsed = reading.arrival - reading.stamp > max(m.inputs[source].hold, _LONGEST_FIRST_DELAY)
            m.tally[0].late += lapsed and entity.newest == -math.inf
    age, patience = reading.arrival - reading.stamp, max(rules.lateness, SKEW)
    if timed and not newest and age > patience:
        entity.burst_start, entity.burst_age = reading.arrival, max(entity.burst_age, patience)
    if not newest:
        return
    # A backlog may take long to come, and is one burst for as long as it is catching up.
    draining = reading.arrival < entity.paused_until + patience and age < entity.burst_age - patience
    if age <= patience:
        age = 0.0
    else:
        entity.paused_until = reading.arrival + _PAUSE
    if reading.arrival >= entity.burst_start + patience and not draining:
        entity.earlier_age = entity.burst_age if entity.burst_age >= 0 else age * (age <= _LONGEST_FIRST_DELAY)
        entity.burst_start, entity.burst_age = reading.arrival, 0.0
    entity.burst_age, entity.newest = max(entity.burst_age, age), max(entity.newest, reading.stamp)
    entity.delay = min(entity.burst_age, entity.earlier_age)


@inlined
def due_by_clock(m: Memory, slot: int, time: float) -> float:
    """When the clock lets the head reach this time of its own."""
    entity = m.entities[slot]
    return float(max(time + entity.delay, entity.paused_until)) if m.rules[0].tracks > 1 else time


@inlined
def overtakes(m: Memory, stamp: float, arrival: float) -> bool:
    """Whether the reading in hand is newer than one stamped later, by a clock that was ahead and has been set right."""
    reading = m.entries[0]
    was_ahead = stamp > max(arrival + SKEW, reading.stamp) and -math.inf < arrival < reading.arrival
    return bool(was_ahead and arrival - SKEW <= reading.stamp <= reading.arrival + SKEW)
