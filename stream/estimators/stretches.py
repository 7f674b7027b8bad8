"""Stretches of an entity's time, for those who keep or total them. Times are seconds since the epoch."""

import msgspec


class SettledSegment(msgspec.Struct, gc=False):
    """A segment, as it was published."""

    estimator: str
    entity: str
    epoch: int
    state: str
    first: int
    last: int
    start: float
    end: float
    exact: bool
    unobserved: float


class StaleInterval(msgspec.Struct, gc=False):
    """A time in which nothing informed an entity's estimate. Those of one entity come in order and never overlap.

    An empty one withdraws those that were given from its time on, since late readings may have filled them.
    """

    estimator: str
    entity: str
    start: float
    end: float


class Decision(msgspec.Struct, gc=False):
    """A posterior reached `decide_at`. The same one may be given more than once."""

    estimator: str
    entity: str
    epoch: int
    state: str
    time: float
    readings: int


class Unsettled(msgspec.Struct, gc=False):
    """What has begun for one entity and has not ended yet."""

    runs: list[tuple[str, float, float]] = []
    """The best path from the last segment up to the present, as state, start and end. It may still change."""
    stale_since: float | None = None
    alerts: list[tuple[str, float]] = []
    """The name of each active alert, and when it was raised."""
    firsts: list[int] = []
    """The number of each run's first step."""


class Correction(msgspec.Struct, gc=False):
    """A `label` command that was accepted at `time`: the entity was in `state` from `start` to `end`."""

    estimator: str
    entity: str
    state: str
    start: float
    end: float
    time: float
