"""Plain counters since the service started, for the dashboard and its metrics."""

import time
from bisect import bisect_left
from collections import Counter
from dataclasses import dataclass, field
from itertools import accumulate

_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0)


class Histogram:
    """Of durations, in fixed buckets."""

    def __init__(self) -> None:
        self.bounds = _SECONDS
        self.counts = [0] * (len(self.bounds) + 1)
        """Up to each bound, from the one before; and then above the last."""
        self.total = 0.0

    def observe(self, seconds: float, times: int = 1) -> None:
        self.counts[bisect_left(self.bounds, seconds)] += times
        self.total += seconds * times

    def quantile(self, share: float) -> float:
        """The bound that this share of the observations is within, or the last bound."""
        place = bisect_left(list(accumulate(self.counts)), share * sum(self.counts))
        return self.bounds[min(place, len(self.bounds) - 1)]


@dataclass(slots=True)
class Stats:
    """Read and written on the event loop."""

    started: float = field(default_factory=time.time)
    last_message: float = 0.0
    messages: int = 0
    batches: int = 0
    published: int = 0
    redeliveries: int = 0
    """Messages that the broker sent again, and that were not counted again."""
    uncertain: int = 0
    """Those of them that may have been real repeats."""
    lost: int = 0
    """Messages that the broker dropped, as far as gaps in its packet ids show."""
    sessions_lost: int = 0
    """Times that the broker had forgotten our session, or rolled it back."""
    connections: int = 0
    reloads: int = 0
    failed_reloads: int = 0
    refused: int = 0
    """Publications and subscriptions that the broker would not take."""
    store_errors: int = 0
    faults: int = 0
    waiting: int = 0
    undelivered: int = 0
    set_aside: int = 0
    store_bytes: int = 0
    events: Counter[tuple[str, str]] = field(default_factory=Counter)
    rejections: Counter[tuple[str, str]] = field(default_factory=Counter)
    at_qos_0: set[tuple[str, str]] = field(default_factory=set)
    """The estimators and inputs whose readings have come at QoS 0."""
    latency: Histogram = field(default_factory=Histogram)
    """From the arrival of a batch's first message to the batch's publication, once for each of its messages."""
    commit: Histogram = field(default_factory=Histogram)
