"""The records that the online kernels keep, with each field's type and default.

A field written `name=value` has that default, and any other has 0. A `time` is a double that counts seconds since the
epoch. To have a new field saved, add it to `saved_fields.py`.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Records = NDArray[Any]

NEVER = 2**60
NO_STATE = -1
"""That of the decoder's root before the first step, which is no segment."""

# What a reading says of an input, as in `Evidence.status`. REFUSED is a value in a reading that was rejected.
ABSENT, VALUE, NO_VALUE, WENT_OFFLINE, CAME_ONLINE, REFUSED = range(6)
# How an input stands. From MISSING on, estimates name it. They add REJECTING to that of an input that is.
UNHEARD, HELD, MISSING, QUIET, OFFLINE = range(5)
REJECTING = 8
# An entity's tracks, if it has three.
HEAD, CLOSED, CHECKPOINT = range(3)
# Where an entity is in its cycle.
UNKNOWN, RESTING, IN_CYCLE = range(3)
# What an alert watches.
ON_STATE, ON_STALE, ON_ABNORMAL = range(3)
# Kinds of event.
WAS_STALE, STARTED, FINISHED, RAISED, CLEARED = range(5)

TIME_FIELDS: dict[np.dtype[Any], list[str]] = {}
_DEFAULTS: dict[np.dtype[Any], tuple[float, ...]] = {}


def _record(**kinds: str) -> np.dtype[Any]:
    fields = [(*word.partition("=")[::2], kind) for kind, words in kinds.items() for word in words.split()]
    record = np.dtype([(name, "f8" if kind == "time" else kind) for name, _, kind in fields], align=True)
    TIME_FIELDS[record] = [name for name, _, kind in fields if kind == "time"]
    _DEFAULTS[record] = tuple(float(default or 0) for _, default, _ in fields)
    return record


def blank(shape: Any, kind: np.dtype[Any]) -> Records:
    """An array of defaults."""
    array = np.zeros(shape, kind)
    if kind in _DEFAULTS:
        array[...] = _DEFAULTS[kind]
    return array


RULES = _record(
    time="downtime_start=-inf downtime_end=-inf",
    f8="step lateness confidence=1 decide_at=inf threshold hysteresis cycle_certainty=0.99",
    i8="window tracks=1 first_state=-1",
    b1="moving every tracing lingers cycling scoring learning require_all",
)
"""`step` is 0 for a model that steps at each reading. Nobody was listening between `downtime_start` and `downtime_end`.

`first_state` is the one that a threshold must be overcome to leave at the first reading, or -1.
A chain `lingers` if every substate is at least as likely to stay as to make any one move.
A model has three `tracks` if any input has times of its own. It is `scoring` if an alert asks what is abnormal.
"""

INPUT = _record(
    f8="hold=inf independent_after", i8="first_column end_column", b1="latest own_time has_silence shared derived"
)
"""A `shared` input serves every entity, and a `derived` one, such as the time of day, comes from no device."""

ALERT_RULE = _record(f8="wait log_period", i8="subject")
"""`log_period` is that of the mean number of seconds between false alarms."""

TALLY = _record(
    f8="soonest=inf",
    i8="sent settled events traced readings late forced rejected "
    "free_run used_runs live_runs free_entry used_entries live_entries",
)
"""What has happened since the caller last looked, and how full the pools are."""

ESTIMATE = _record(
    time="time=-inf since=-inf sent_at=-inf as_of=-inf decided_at=-inf",
    f8="surprise remaining_low remaining_median=-1 remaining_high",
    i8="readings revision epoch decided_readings",
    i4="slot state=-1 decoded decision=-1 unwell",
    b1="stale learning",
)
"""`unwell` counts the inputs that the estimate names. `epoch` is 0 until the entity's first reading.

`time` never goes back. `as_of` does, while late readings take the head through the past again.
"""

ENTITY = _record(
    time="clock=-inf burst_start=-inf paused_until=-inf newest=-inf published_end=-inf reported_stale=-inf "
    "cycle_boundary=-inf cycle_decided=-inf alert_due=inf closing_due=inf scored_at=-inf",
    f8="delay burst_age=-1 earlier_age disorder published_unobserved cycle_unobserved=inf abnormality score_gap",
    i8="published late_step scored cycles",
    i4="front back waiting queued passed in_order published_state",
    i1="phase",
    b1="cleared pending changed unshown reconfigured",
)
"""`lateness` and `delays` explain the queue and the bursts, `survivors` what is `published`, and `cycles` the `phase`.

`disorder` is the furthest that a reading of the present backlog has come behind the newest.
An estimate is `pending` if it has not been sent, and `unshown` if something has changed that it does not show yet.
`cycle_unobserved` is how long the closed track had been stale in all by `cycle_boundary`, or infinite if not known.
"""

TRACK = _record(
    time="cursor=-inf ended=-inf stale_from=inf",
    f8="offset unobserved unobserved_ended step_length lag",
    i8="steps index idle steady_steps stride=1 oldest inexact_until broken",
    i4="root runs",
    b1="started touched belief_steady path_steady diverged",
)
"""The open step is number `index` since the epoch, and evidence is gathered up to `cursor`, `offset` into it.

`idle` counts the steps since the evidence last changed, and `steady_steps` those since the scores did. The next timer
is `stride` steps on. `touched` says that the open step has a reading. `ended` is when the last closed step did.
`step_length` is the mean time between steps. `staleness` and `survivors` explain the rest.
"""

HOLD = _record(
    time="stamp=-inf arrival=-inf until=inf overdue=inf rejected_from=inf paced_at=-inf",
    f8="gap pace longest_gap earlier_value",
    i8="row status",
    i4="regularity favoured returns",
)
"""An input's last value. `staleness` explains the fields from `overdue` on."""

RUN = _record(
    time="start before",
    f8="unobserved_start unobserved_before",
    i8="first child_sum",
    i4="state parent references twin",
)
"""A stretch of one state on a surviving path. `before` is when the step before its `first` ended.

With each of its times goes how long the track had been stale in all by then. `twin` is scratch, for copying.
"""

ENTRY = _record(time="time stamp arrival", i8="row next", b1="retained")
"""A reading in the queue, at the `time` where it counts. `stamp` says which of two values is the newer."""

ALERT = _record(time="since=inf changed_at=-inf stale_from=inf", f8="unobserved", b1="active")
"""Its condition has held `since` then. A wait for a state stops at `stale_from`, and has stood for `unobserved`."""

BASELINE = _record(f8="count mean variance unusual last correlation score")
"""How surprising one input's values usually are in one state, for one entity. `abnormality` explains it."""

SEGMENT = _record(f8="start end clock unobserved", i8="first last epoch", i4="slot state", b1="exact broken")

EVENT = _record(f8="time start end clock unobserved", i8="epoch", i4="slot kind alert")

TRACE = _record(f8="weight start end", i8="slot step input row")
"""For training: an input was weighed in a step. With input -1, the step closed and stands for `weight` steps."""
