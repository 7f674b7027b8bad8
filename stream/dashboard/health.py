"""How the service is doing now: rates and delays over the last few seconds, and totals since the start."""

import asyncio
import time
from collections import deque
from typing import Any, NamedTuple

from stream.service.service import Service
from stream.service.stats import Histogram

_RECENT = 10


class _Sample(NamedTuple):
    time: float
    messages: int
    latencies: list[int]


class Health:
    """Samples the counters every second, whether or not messages come."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._samples = deque([self._now()], maxlen=_RECENT + 1)

    def _now(self) -> _Sample:
        stats = self._service.stats
        return _Sample(time.monotonic(), stats.messages, stats.latency.counts.copy())

    def sample(self) -> None:
        self._samples.append(self._now())

    async def keep_sampling(self) -> None:
        while True:
            await asyncio.sleep(1)
            self.sample()

    def report(self) -> dict[str, Any]:
        service, stats, now, then = self._service, self._service.stats, self._now(), self._samples[0]
        recent = Histogram()
        recent.counts = [new - old for new, old in zip(now.latencies, then.latencies, strict=True)]
        return {
            "time": service.clock.now(),
            "started": stats.started,
            "broker": service.config.broker.url,
            "connected": service.connected,
            "ready": service.ready,
            "catching_up": service.engine.catching_up,
            "entities": sum(len(each.entities) for each in service.engine.estimators.values()),
            "messages": stats.messages,
            "last_message": stats.last_message or None,
            "rate": (now.messages - then.messages) / max(now.time - then.time, 1),
            "latency": recent.quantile(0.99) if any(recent.counts) else None,
            "rejected": stats.rejections.total(),
            "denied": service.denied,
            "store_failing": service.store_failing,
            "uncertain": stats.uncertain,
            "lost": stats.lost,
            "sessions_lost": stats.sessions_lost,
            "store_errors": stats.store_errors,
            "refused": stats.refused,
            "faults": stats.faults,
            "reloads": stats.reloads,
            "failed_reloads": stats.failed_reloads,
            "stopped": service.engine.stopped,
            "set_aside": stats.set_aside,
        }
