"""Everything that the online kernels read and write, as arrays. A slot is an entity's row in them.

What belongs to an entity is saved field by field, so a change to those fields is a new format: see docs/saved-state.md.
"""

from typing import Annotated, Any, NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray

from stream.inference.arrays import Bools, Floats, Ints
from stream.inference.chains.transitions import Transitions, dense_transitions
from stream.inference.jit.pinning import pinning

Records = NDArray[Any]

NEVER = 2**60

# What a reading says of an input, as in `Evidence.status`.
ABSENT, VALUE, NO_VALUE, WENT_OFFLINE, CAME_ONLINE = range(5)
# How an input stands. From MISSING on, estimates name it.
UNHEARD, HELD, MISSING, QUIET, OFFLINE = range(5)


def _record(**kinds: str) -> np.dtype[Any]:
    return np.dtype([(name, kind) for kind, names in kinds.items() for name in names.split()], align=True)


RULES = _record(
    f8="step lateness confidence decide_at threshold hysteresis downtime_start downtime_end",
    i8="window tracks first_state",
    b1="moving every tracing lingers",
)
"""`step` is 0 for a model that steps at each reading. Nobody was listening between `downtime_start` and `downtime_end`.

`first_state` is the one that a threshold must be overcome to leave at the first reading, or -1.
A chain `lingers` if every substate is at least as likely to stay as to make any one move.
"""

INPUT = _record(f8="hold independent_after", i8="first_column end_column", b1="latest own_time has_silence")

TALLY = _record(
    f8="soonest",
    i8="sent settled traced readings late forced rejected "
    "free_run used_runs live_runs free_entry used_entries live_entries",
)
"""What has happened since the caller last looked, and how full the pools are."""

ESTIMATE = _record(
    f8="time since surprise sent_at", i8="readings revision epoch", i4="slot state decoded decision unwell"
)
"""`unwell` counts the inputs that are missing, quiet or offline. `epoch` is 0 until the entity's first reading."""

ENTITY = _record(
    f8="clock lag",
    i8="oldest doubt broken",
    i4="root runs front back queued",
    b1="cleared pending diverged changed",
)
"""`survivors` explains the decoder's fields. `front` and `back` are the ends of the queue."""

TRACK = _record(
    f8="cursor offset ended", i8="steps index idle calm stride", b1="started touched belief_steady path_steady"
)
"""The open step is number `index` since the epoch, and evidence is gathered up to `cursor`, `offset` into it.

`idle` counts the steps since the evidence last changed, and `calm` those since the scores did. The next timer
is `stride` steps on. `touched` says that the open step has a reading. `ended` is when the last closed step did.
"""

HOLD = _record(f8="stamp arrival until", i8="row status")

RUN = _record(f8="start before", i8="first child_sum", i4="state parent references")
"""A stretch of one state on a surviving path. `before` is when the step before its `first` ended."""

ENTRY = _record(f8="time stamp arrival", i8="row next", b1="retained")
"""A reading in the queue, at the `time` where it counts. `stamp` says which of two values is the newer."""

SEGMENT = _record(f8="start end clock", i8="first last epoch", i4="slot state", b1="exact broken")

TRACE = _record(f8="weight start end", i8="slot step input row")
"""For training: an input was weighed in a step. With input -1, the step closed and stands for `weight` steps."""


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

    entities: Annotated[Records, ENTITY, "slots"]
    due: Annotated[Floats, "f8", "slots"]
    estimates: Annotated[Records, ESTIMATE, "slots"]
    figures: Annotated[Floats, "f8", "slots figures"]
    """Each state's probability, then each input's evidence."""
    statuses: Annotated[NDArray[np.int8], "i1", "slots inputs"]
    kept: Annotated[Floats, "f8", "slots substates"]
    """The decoder's scores, without the paths that the window made it drop."""
    leaves: Annotated[NDArray[np.int32], "i4", "slots substates"]

    # A slot's first track is its head, and its last is the closed one.
    tracks: Annotated[Records, TRACK, "tracks"]
    beliefs: Annotated[Floats, "f8", "tracks substates"]
    scores: Annotated[Floats, "f8", "tracks substates"]
    """Viterbi's scores, less their maximum."""
    gathered: Annotated[Floats, "f8", "tracks two states"]
    """The open step's log likelihoods, from `each` inputs and from `latest` ones."""
    holds: Annotated[Records, HOLD, "tracks inputs"]
    values: Annotated[Floats, "f8", "tracks columns"]
    said: Annotated[Floats, "f8", "tracks inputs states"]
    """The last value's log likelihoods, or for `each` in a posterior, the sum of all."""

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


def _layout(fields: type) -> dict[str, tuple[np.dtype[Any], list[str]]]:
    marks = {name: marked.__metadata__ for name, marked in fields.__annotations__.items() if marked is not Transitions}
    return {name: (np.dtype(kind), dimensions.split()) for name, (kind, dimensions) in marks.items()}


def _numba_type(fields: type, *more: Any) -> Any:
    arrays = [numba.types.Array(numba.from_dtype(kind), len(shape), "C") for kind, shape in _layout(fields).values()]
    return numba.types.NamedTuple([*arrays, *more], fields)


LAYOUT = _layout(Memory)
pin_memory, pinned_memory, MEMORY_BYTES = pinning(_numba_type(Memory, numba.typeof(dense_transitions(np.eye(1)))))
pin_rows, pinned_rows, ROWS_BYTES = pinning(_numba_type(Rows))
