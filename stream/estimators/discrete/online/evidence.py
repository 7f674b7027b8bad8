"""What a track holds of each input, and how that is weighed."""

import math

from stream.estimators.discrete.online.memory import (
    ABSENT,
    CAME_ONLINE,
    HELD,
    MISSING,
    NO_VALUE,
    OFFLINE,
    QUIET,
    UNHEARD,
    VALUE,
    WENT_OFFLINE,
    Memory,
)
from stream.inference.arrays import Floats
from stream.inference.chains.filtering import filter_step, largest
from stream.inference.jit.compiled import inlined, internal

EACH, LATEST = 0, 1


@inlined
def slot_of(m: Memory, track: int) -> int:
    return track // 2 if m.rules[0].tracks == 2 else track


@inlined
def is_closed_track(m: Memory, track: int) -> bool:
    return bool(m.rules[0].tracks == 1 or track % 2)


@internal
def note(m: Memory, track: int, source: int, row: int, weight: float, start: float, end: float) -> None:
    if m.rules[0].tracing and is_closed_track(m, track):
        line = m.trace[m.tally[0].traced]
        m.tally[0].traced += 1
        line.slot, line.step = slot_of(m, track), m.tracks[track].steps
        line.input, line.row, line.weight, line.start, line.end = source, row, weight, start, end


@inlined
def _add(total: Floats, logs: Floats, weight: float) -> None:
    for state in range(len(total)):
        total[state] += weight * logs[state]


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
            if status == VALUE:
                news |= _take_value(m, track, entry, source)
            if current:
                hold.stamp, hold.arrival, hold.row = reading.stamp, reading.arrival, reading.row
                hold.status = HELD if status == VALUE else MISSING
                # A late reading is held from where it counts, but the broker's memory only from when it was true.
                since = reading.stamp if reading.retained else reading.time
                hold.until = since + rule.hold if status == VALUE else math.inf
    return news


@inlined
def _take_value(m: Memory, track: int, entry: int, source: int) -> bool:
    rule, said, logs = m.inputs[source], m.said[track, source], m.entry_logs[entry, source]
    differs = False
    for column in range(rule.first_column, rule.end_column):
        differs |= m.values[track, column] != m.entry_values[entry, column]
        m.values[track, column] = m.entry_values[entry, column]
    cumulative = not (rule.latest or m.rules[0].moving)
    for state in range(len(said)):
        said[state] = said[state] + logs[state] if cumulative else logs[state]
    if not rule.latest:
        _add(m.gathered[track, EACH], logs, 1.0)
        if m.rules[0].tracing:
            note(m, track, source, m.entries[entry].row, 1.0, 0.0, 0.0)
    return differs


@inlined
def expire(m: Memory, track: int, now: float) -> bool:
    expired = False
    for source in range(len(m.inputs)):
        hold = m.holds[track, source]
        if hold.until <= now:
            hold.status, hold.until, expired = QUIET, math.inf, True
    return expired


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
            _add(total, m.silence[source] if silent else m.said[track, source], weight)
            if final and m.rules[0].tracing:
                note(m, track, source, -1 if silent else hold.row, weight, 0.0, 0.0)


@inlined
def is_moving(m: Memory, track: int) -> bool:
    """The prior applies at the first step, with no move before it."""
    return bool(m.rules[0].moving and m.tracks[track].steps > 0)


@internal
def weigh(m: Memory, track: int) -> bool:
    """One step of the filter on `m.evidence`, into `m.fresh`, with `m.logs` to match. False if it is impossible."""
    evidence, size = m.evidence, len(m.owner)
    top = largest(evidence)
    if top == -math.inf:
        return False
    owner, log, likelihood = -1, 0.0, 1.0
    for state in range(size):
        if m.owner[state] != owner:
            owner = m.owner[state]
            log = evidence[owner] - top
            likelihood = math.exp(log) if log > -700 else 0.0
        m.logs[state], m.likelihoods[state] = log, likelihood
    moving, belief = is_moving(m, track), m.beliefs[track]
    return filter_step(m.moves, moving, belief, m.likelihoods, m.logs, m.fresh, size) > -math.inf


@internal
def weigh_open_step(m: Memory, track: int, remaining: float) -> None:
    """Weighs all that the open step has, as though the held values lasted for the `remaining` seconds.

    Values that each rule out some states can together rule out all, as when a sure sensor changes in mid-step.
    Then the values now held count alone; failing that, only the `each` readings; failing that, nothing.
    """
    evidence, gathered = m.evidence, m.gathered[track]
    for attempt in range(4):
        for state in range(len(evidence)):
            evidence[state] = gathered[EACH, state] if attempt < 3 else 0.0
            if attempt == 0:
                evidence[state] += gathered[LATEST, state]
        if attempt == 1 or (attempt == 0 and (remaining > 0 or not m.rules[0].step)):
            add_standing(m, track, evidence, m.rules[0].step if attempt else remaining, False)
        if weigh(m, track):
            return


@internal
def is_possible(m: Memory, track: int) -> bool:
    """Whether the reading in hand leaves any state possible, beside the values that it does not replace."""
    evidence, sure = m.evidence, False
    for state in range(len(evidence)):
        evidence[state] = 0.0
    for source in range(len(m.inputs)):
        if m.entry_statuses[0, source] == VALUE:
            _add(evidence, m.entry_logs[0, source], 1.0)
    for state in range(len(evidence)):
        sure |= evidence[state] == -math.inf
    if not sure:
        return True
    _add(evidence, m.gathered[track, EACH], 1.0)
    for source in range(len(m.inputs)):
        replaced = m.entry_statuses[0, source] == VALUE or m.entry_statuses[0, source] == NO_VALUE
        if m.inputs[source].latest and m.holds[track, source].status == HELD and not replaced:
            _add(evidence, m.said[track, source], 1.0)
    return weigh(m, track)
