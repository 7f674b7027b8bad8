"""What a track holds of each input, and what that adds to the evidence of a step."""

import math

from stream.estimators.discrete.clock import MONDAY, QUARTER, QUARTERS_A_WEEK
from stream.estimators.discrete.online.learning import WEIGH, learn
from stream.estimators.discrete.online.memory import Memory, optional, role_of, slot_of
from stream.estimators.discrete.online.records import (
    ABSENT,
    CAME_ONLINE,
    CLOSED,
    HELD,
    MISSING,
    OFFLINE,
    QUIET,
    UNHEARD,
    VALUE,
    WENT_OFFLINE,
)
from stream.estimators.discrete.online.staleness import drop_dead_inputs, follow_pace, update_staleness
from stream.inference.arrays import Floats
from stream.inference.jit.compiled import inlined, internal

EACH, LATEST = 0, 1


@optional
def trace(m: Memory, track: int, source: int, row: int, weight: float, start: float, end: float) -> None:
    """Tells training what was weighed."""
    if role_of(m, track) == CLOSED:
        line = m.trace[m.tally[0].traced]
        m.tally[0].traced += 1
        line.slot, line.step = slot_of(m, track), m.tracks[track].steps
        line.input, line.row, line.weight, line.start, line.end = source, row, weight, start, end


@inlined
def add_weighted(total: Floats, logs: Floats, weight: float) -> None:
    for state in range(len(total)):
        total[state] += weight * logs[state]


@inlined
def is_counted(m: Memory, entry: int) -> bool:
    """Whether it is a reading, and not word of availability. Training may ask what a posterior holds with a blank."""
    counted, blank = False, m.rules[0].tracing and not m.rules[0].moving
    for source in range(len(m.inputs)):
        counted |= ABSENT < m.entry_statuses[entry, source] < WENT_OFFLINE
        blank &= m.entry_statuses[entry, source] == ABSENT
    return bool(counted or blank)


@internal
def take(m: Memory, track: int, entry: int) -> bool:
    """Applies a reading to what the track holds. Returns whether it is more than a repeat of held values."""
    reading, news = m.entries[entry], False
    for source in range(len(m.inputs)):
        hold, rule, status = m.holds[track, source], m.inputs[source], m.entry_statuses[entry, source]
        if status == WENT_OFFLINE:
            hold.status, hold.until = OFFLINE, math.inf
        elif status == CAME_ONLINE:
            if hold.status == OFFLINE:
                hold.status, hold.until = UNHEARD, reading.time + rule.hold
        elif status != ABSENT:
            # A retained value is the broker's memory, and no sign that the device is back.
            current = reading.stamp >= hold.stamp and not (hold.status == OFFLINE and reading.retained)
            if rule.latest and not current:
                continue
            news |= not rule.latest or hold.status != (HELD if status == VALUE else MISSING)
            before = m.values[track, rule.first_column]
            repeated = status == VALUE and _take_value(m, track, entry, source)
            news |= status == VALUE and not (repeated or rule.derived)
            if current:
                hold.stamp, hold.arrival, hold.row = reading.stamp, reading.arrival, reading.row
                hold.status = HELD if status == VALUE else MISSING
                # A late reading is held from where it counts, but the broker's memory only from when it was true.
                since = reading.stamp if reading.retained else reading.time
                hold.until = since + rule.hold if status == VALUE else math.inf
                if rule.derived:
                    hold.until = (since // QUARTER + 1) * QUARTER
                follow_pace(m, track, entry, source, repeated, before)
    drop_dead_inputs(m, track, reading.time)
    update_staleness(m, track, reading.time)
    return news


@inlined
def _take_value(m: Memory, track: int, entry: int, source: int) -> bool:
    """Returns whether it is the same value as before."""
    rule, said, logs = m.inputs[source], m.said[track, source], m.entry_logs[entry, source]
    differs = False
    for column in range(rule.first_column, rule.end_column):
        differs |= m.values[track, column] != m.entry_values[entry, column]
        m.values[track, column] = m.entry_values[entry, column]
    if m.rules[0].learning:
        learn(m, WEIGH, track, entry * len(m.inputs) + source)
    cumulative = not (rule.latest or m.rules[0].moving)
    for state in range(len(said)):
        said[state] = said[state] + logs[state] if cumulative else logs[state]
    if not rule.latest:
        add_weighted(m.gathered[track, EACH], logs, 1.0)
        if m.rules[0].tracing:
            trace(m, track, source, m.entries[entry].row, 1.0, 0.0, 0.0)
    return not differs


@inlined
def expire(m: Memory, track: int, now: float) -> bool:
    expired = False
    for source in range(len(m.inputs)):
        hold = m.holds[track, source]
        if hold.until <= now:
            if m.inputs[source].derived:
                expired |= _move_clock(m, track, source, now)
            else:
                hold.status, hold.until, expired = QUIET, math.inf, True
    return expired


@internal
def _move_clock(m: Memory, track: int, source: int, now: float) -> bool:
    """Time goes on while devices are silent. Returns whether the evidence may have changed."""
    hold, quarter, changed = m.holds[track, source], int(now // QUARTER), False
    hold.status, hold.until = HELD, (quarter + 1) * QUARTER
    if m.rules[0].tracing:  # training knows no likelihoods yet, and needs steps that end with the quarter
        return True
    change = m.zone.shape[1] - 1
    while change > 0 and m.zone[0, change] > quarter:
        change -= 1
    quarter = (quarter + m.zone[1, change] - MONDAY) % QUARTERS_A_WEEK
    m.values[track, m.inputs[source].first_column] = m.clock_table[source, quarter, 0]
    for state in range(m.said.shape[2]):
        changed |= m.said[track, source, state] != m.clock_table[source, quarter, 1 + state]
        m.said[track, source, state] = m.clock_table[source, quarter, 1 + state]
    return changed


@inlined
def in_downtime(m: Memory, track: int) -> bool:
    return bool(m.rules[0].downtime_start <= m.tracks[track].cursor < m.rules[0].downtime_end)


@inlined
def is_leaping(m: Memory, track: int) -> bool:
    """Whether it is in a downtime that no reading will fill, and can cross the middle of that in one stride."""
    return bool(m.rules[0].lingers and m.rules[0].tracks == 1 and in_downtime(m, track))


@internal
def add_standing(m: Memory, track: int, total: Floats, seconds: float, final: bool) -> None:
    """Adds the held values and silences, for so many seconds or, without a step, once. `final` is not a trial."""
    for source in range(len(m.inputs)):
        hold, rule = m.holds[track, source], m.inputs[source]
        silent = hold.status == QUIET and rule.has_silence
        if not (silent or (hold.status == HELD and rule.latest)):
            continue
        weight = 1.0
        if m.rules[0].step:
            lasting = seconds if final else min(seconds, hold.until - m.tracks[track].cursor)
            weight = 0.0 if in_downtime(m, track) and not rule.own_time else lasting / rule.independent_after
        if weight > 0:
            add_weighted(total, m.silence[source] if silent else m.said[track, source], weight)
            if final and m.rules[0].tracing:
                trace(m, track, source, -1 if silent else hold.row, weight, 0.0, 0.0)


@inlined
def clear_gathered(m: Memory, track: int) -> None:
    for state in range(m.gathered.shape[2]):
        m.gathered[track, EACH, state] = m.gathered[track, LATEST, state] = 0.0
