"""Everything that the online kernels read and write, as arrays. A slot is an entity's row in them."""

from typing import Annotated, NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray

from stream.estimators.discrete.online.records import (
    ALERT,
    ALERT_RULE,
    BASELINE,
    CLOSED,
    ENTITY,
    ENTRY,
    ESTIMATE,
    EVENT,
    HOLD,
    INPUT,
    RULES,
    RUN,
    SEGMENT,
    TALLY,
    TRACE,
    TRACK,
    Records,
)
from stream.inference.arrays import Bools, Floats, Ints
from stream.inference.chains.transitions import Transitions, dense_transitions
from stream.inference.jit.compiled import inlined, internal
from stream.inference.jit.linking import linked
from stream.inference.jit.pinning import Bytes, Reference, layout_of, pinning, tuple_type


class Memory(NamedTuple):
    """Each array is marked with its type and the names of its dimensions."""

    # The model. Substates are those of `durations`; without typical lengths they are the states.
    rules: Annotated[Records, RULES, "one"]
    inputs: Annotated[Records, INPUT, "inputs"]
    prior: Annotated[Floats, "f8", "substates"]
    owner: Annotated[Ints, "i8", "substates"]
    thresholds: Annotated[Floats, "f8", "states"]
    silence: Annotated[Floats, "f8", "inputs states"]
    entropy: Annotated[Floats, "f8", "inputs states"]
    phases: Annotated[Ints, "i8", "states"]
    """Whether each state is resting or in a cycle."""
    alert_rules: Annotated[Records, ALERT_RULE, "alerts"]
    alert_states: Annotated[Bools, "b1", "alerts states"]
    age_groups: Annotated[Ints, "i8", "substates"]
    horizons: Annotated[Floats, "f8", "horizons"]
    survival: Annotated[Floats, "f8", "horizons groups"]
    """The chance that a cycle lasts so many steps more, from each group of substates."""
    learner: Annotated[Bytes, "u1", "learner"]
    """Where the learner's own arrays are pinned."""
    clock_table: Annotated[Floats, "f8", "inputs quarters clock_columns"]
    """For each quarter of an hour of the week, a clock's value and then its log likelihoods."""
    zone: Annotated[Ints, "i8", "two zone_changes"]
    """The quarters since 1970 from which each of the timezone's offsets holds, and those offsets."""
    blank_entity: Annotated[Records, ENTITY, "one"]
    blank_estimate: Annotated[Records, ESTIMATE, "one"]
    blank_track: Annotated[Records, TRACK, "one"]
    blank_hold: Annotated[Records, HOLD, "one"]

    entities: Annotated[Records, ENTITY, "slots"]
    due: Annotated[Floats, "f8", "slots"]
    estimates: Annotated[Records, ESTIMATE, "slots"]
    figures: Annotated[Floats, "f8", "slots figures"]
    """Each state's probability, then each input's evidence."""
    statuses: Annotated[NDArray[np.int8], "i1", "slots inputs"]
    rejections: Annotated[NDArray[np.int8], "i1", "slots inputs"]
    """How many of each input's last readings were rejected."""
    carried: Annotated[Floats, "f8", "slots carried"]
    """In an HMM without `step`, the belief before the last one."""
    alerts: Annotated[Records, ALERT, "slots alerts"]
    baselines: Annotated[Records, BASELINE, "slots scored_inputs states"]

    # A slot's tracks lie together.
    tracks: Annotated[Records, TRACK, "tracks"]
    beliefs: Annotated[Floats, "f8", "tracks substates"]
    scores: Annotated[Floats, "f8", "tracks substates"]
    """Viterbi's scores, less their maximum."""
    kept: Annotated[Floats, "f8", "tracks substates"]
    """The decoder's scores, without the paths that the window made it drop."""
    leaves: Annotated[NDArray[np.int32], "i4", "tracks substates"]
    gathered: Annotated[Floats, "f8", "tracks two states"]
    """The open step's log likelihoods, from `each` inputs and from `latest` ones."""
    holds: Annotated[Records, HOLD, "tracks inputs"]
    values: Annotated[Floats, "f8", "tracks columns"]
    said: Annotated[Floats, "f8", "tracks inputs states"]
    """The last value's log likelihoods, or for `each` in a posterior, the sum of all."""
    regularities: Annotated[NDArray[np.int16], "i2", "tracks inputs states"]
    """How well each input has kept its pace after values that favour each state."""

    # Pools. Number 0 stands for none, and entry 0 holds the reading in hand.
    tally: Annotated[Records, TALLY, "one"]
    runs: Annotated[Records, RUN, "runs"]
    entries: Annotated[Records, ENTRY, "entries"]
    entry_statuses: Annotated[NDArray[np.int8], "i1", "entries inputs"]
    entry_values: Annotated[Floats, "f8", "entries columns"]
    entry_logs: Annotated[Floats, "f8", "entries inputs states"]

    # Output.
    sent: Annotated[Records, ESTIMATE, "sent"]
    sent_figures: Annotated[Floats, "f8", "sent figures"]
    sent_statuses: Annotated[NDArray[np.int8], "i1", "sent inputs"]
    segments: Annotated[Records, SEGMENT, "segments"]
    events: Annotated[Records, EVENT, "events"]
    trace: Annotated[Records, TRACE, "trace"]

    # Scratch.
    evidence: Annotated[Floats, "f8", "states"]
    believed: Annotated[Floats, "f8", "states"]
    probabilities: Annotated[Floats, "f8", "states"]
    """What is `believed`, tempered by `confidence`."""
    logs: Annotated[Floats, "f8", "substates"]
    likelihoods: Annotated[Floats, "f8", "substates"]
    fresh: Annotated[Floats, "f8", "substates"]
    reached: Annotated[Floats, "f8", "substates"]
    origins: Annotated[Ints, "i8", "substates"]
    tops: Annotated[Ints, "i8", "substates"]
    group_weights: Annotated[Floats, "f8", "groups"]
    powers: Annotated[Floats, "f8", "two power_rows power_columns"]

    moves: Transitions


class Rows(NamedTuple):
    """A batch. Only reading looks at the arrays after `clocks`, and `retained` may be empty."""

    slots: Annotated[Ints, "i8", "rows"]
    clocks: Annotated[Floats, "f8", "rows"]
    times: Annotated[Floats, "f8", "rows"] = np.zeros(0)
    retained: Annotated[Bools, "b1", "rows"] = np.zeros(0, np.bool_)
    statuses: Annotated[NDArray[np.int8], "i1", "rows inputs"] = np.zeros((0, 0), np.int8)
    values: Annotated[Floats, "f8", "rows columns"] = np.zeros((0, 0))
    logs: Annotated[Floats, "f8", "rows inputs states"] = np.zeros((0, 0, 0))


LAYOUT = layout_of(Memory)
_MEMORY_TYPE = tuple_type(Memory, numba.typeof(dense_transitions(np.eye(1))))
pin_memory, pinned_memory, MEMORY_BYTES = pinning(_MEMORY_TYPE)
pin_rows, pinned_rows, ROWS_BYTES = pinning(tuple_type(Rows))
optional = linked(Reference(_MEMORY_TYPE))
"""Marks a function that only some models need. `driver.load_kernels` loads those."""


@inlined
def slot_of(m: Memory, track: int) -> int:
    return track // 3 if m.rules[0].tracks > 1 else track


@inlined
def closed_track(m: Memory, slot: int) -> int:
    return 3 * slot + CLOSED if m.rules[0].tracks > 1 else slot


@inlined
def role_of(m: Memory, track: int) -> int:
    """A lone track counts as the closed one, though it is the head too."""
    return track % 3 if m.rules[0].tracks > 1 else CLOSED


@inlined
def copy(source: Floats, target: Floats) -> None:
    for index in range(len(source)):
        target[index] = source[index]


@internal
def add_event(m: Memory, slot: int, kind: int, time: float, start: float, end: float, alert: int) -> None:
    event = m.events[m.tally[0].events]
    m.tally[0].events += 1
    event.slot, event.epoch, event.clock = slot, m.estimates[slot].epoch, m.entities[slot].clock
    event.kind, event.time, event.start, event.end, event.alert = kind, time, start, end, alert
