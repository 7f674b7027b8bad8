"""Merges runs of messages, each in time order, a batch at a time."""

import math
from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from operator import attrgetter

from stream.readings.messages import Message

_time = attrgetter("time")


@dataclass(slots=True)
class SortedRun:
    """Messages in order of time, of which only the first are in memory."""

    start: float
    """The time of its first message, or NaN if that has none."""
    ready: list[Message]
    rest: Iterator[list[Message]]


def merged(runs: Sequence[SortedRun], untimed: float) -> Iterator[list[Message]]:
    """Of messages at one moment, those of the run that started first come first, then those of the one given first.

    Messages with no time count as sent when the first timed run starts, or else at `untimed`.
    """
    origin = min((run.start for run in runs if not math.isnan(run.start)), default=untimed)
    if math.isnan(origin):
        for run in runs:
            yield from filter(None, [run.ready, *run.rest])
        return
    for run in runs:
        run.start = origin if math.isnan(run.start) else run.start
    waiting = deque(sorted(runs, key=attrgetter("start")))
    active: list[SortedRun] = []
    while waiting or active:
        active = [run for run in active if _refill(run, origin)]
        horizon = min((run.ready[-1].time for run in active), default=math.inf)
        if waiting and waiting[0].start < horizon:
            if not active or waiting[0].start <= min(run.ready[0].time for run in active):
                active.append(waiting.popleft())
                continue
            horizon = waiting[0].start
        batch: list[Message] = []
        cut = bisect_right
        for run in active:
            taken = cut(run.ready, horizon, key=_time)
            if run.ready[-1].time == horizon:
                cut = bisect_left  # Its next batch may start at this same moment.
            batch += run.ready[:taken]
            run.ready = run.ready[taken:]
        if len(active) > 1:
            batch.sort(key=_time)
        if batch:
            yield batch


def _refill(run: SortedRun, origin: float) -> bool:
    run.ready = run.ready or next(run.rest, [])
    if run.ready and math.isnan(run.ready[0].time):
        for message in run.ready:
            message.time = origin
    return bool(run.ready)
