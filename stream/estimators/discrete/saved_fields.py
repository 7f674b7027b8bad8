"""The named fields of a saved entity. They are the format: the kernels' arrays may change, and this list may only grow.

A saved entity says which of these it has, by their positions. One that it lacks takes the default in `online/records`,
and one that the kernels no longer have is passed over. So to save a new field, add it at the end.
"""

from typing import NamedTuple


class SavedField(NamedTuple):
    """A whole array of `Memory`, or one field of its records, with the type that it is saved as."""

    array: str
    field: str
    kind: str
    needs: str
    """The trait of a model that saves it: any, moving, queue, cycle, alerts or abnormal."""


def _fields(table: str) -> list[SavedField]:
    """Each line is a trait, an array, a type, and any fields."""
    lines = (line.split() for line in table.strip().splitlines())
    return [SavedField(array, field, kind, needs) for needs, array, kind, *fields in lines for field in fields or [""]]


FIELDS = _fields("""
any       entities        f8  clock reported_stale
any       entities        b1  pending unshown reconfigured
any       due             f8
any       estimates       f8  time since sent_at as_of surprise decided_at
any       estimates       i8  readings revision epoch decided_readings
any       estimates       i4  state decoded decision unwell
any       estimates       b1  stale learning
any       figures         f8
any       statuses        i1
any       rejections      i1
any       tracks          f8  cursor ended stale_from unobserved
any       tracks          i8  steps
any       tracks          b1  started
any       beliefs         f8
any       holds           f8  stamp arrival until overdue rejected_from paced_at gap pace
any       holds           i1  status
any       holds           i4  regularity favoured
any       values          f8
any       said            f8
any       regularities    i2
moving    entities        f8  published_end published_unobserved
moving    entities        i8  published late_step
moving    entities        i4  published_state
moving    carried         f8
moving    tracks          f8  offset unobserved_ended step_length lag
moving    tracks          i8  index idle steady_steps stride oldest inexact_until broken
moving    tracks          i4  root runs
moving    tracks          b1  touched belief_steady path_steady diverged
moving    scores          f8
moving    kept            f8
moving    leaves          i4
moving    gathered        f8
moving    runs            f8  start before unobserved_start unobserved_before
moving    runs            i8  first
moving    runs            i4  state parent
queue     entities        f8  burst_start burst_age earlier_age delay paused_until newest
queue     entities        i4  queued passed
queue     entries         f8  time stamp arrival
queue     entries         b1  retained
queue     entry_statuses  i1
queue     entry_values    f8
queue     entry_logs      f8
cycle     entities        f8  cycle_boundary cycle_decided
cycle     entities        i1  phase
cycle     estimates       f8  remaining_low remaining_median remaining_high
alerts    entities        f8  alert_due
alerts    alerts          f8  since changed_at
alerts    alerts          b1  active
abnormal  entities        f8  scored_at abnormality score_gap
abnormal  entities        i8  scored
abnormal  baselines       f8  count mean variance unusual last correlation score
any       holds           f8  earlier_value
any       holds           i1  returns
cycle     entities        i8  cycles
cycle     entities        f8  cycle_unobserved
alerts    alerts          f8  stale_from unobserved
queue     entities        i4  in_order
queue     entities        f8  disorder
any       holds           f8  longest_gap
""")
