"""Runs maps and routes off the event loop: one at a time for each key, and of those that wait, only the newest."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable

import structlog

from stream.estimators.output import Job, Publication
from stream.mqtt.tasks import together
from stream.service.background import SerialThread
from stream.service.stats import Stats

log = structlog.get_logger()

_THREADS = 2  # So that a long plan does not hold up the maps.


class Jobs:
    """`done` is called on the loop, with each finished job and its publications."""

    def __init__(self, done: Callable[[Job, list[Publication]], Awaitable[None]], stats: Stats) -> None:
        self._done, self._stats = done, stats
        self._waiting: dict[str, Job] = {}
        self._running: set[str] = set()
        self._added = asyncio.Event()
        self._threads = [SerialThread("job") for _ in range(_THREADS)]

    def add(self, jobs: Iterable[Job]) -> None:
        for job in jobs:
            self._waiting[job.key] = job
            self._added.set()

    @property
    def busy(self) -> bool:
        return any(thread.busy for thread in self._threads)

    async def work(self) -> None:
        await together(*map(self._work, self._threads))

    async def _work(self, thread: SerialThread) -> None:
        while True:
            key = next((key for key in self._waiting if key not in self._running), None)
            if key is None:
                self._added.clear()
                await self._added.wait()
                continue
            self._running.add(key)
            try:
                job = self._waiting.pop(key)
                await self._done(job, await thread.run(job.run))
            except Exception:
                self._stats.faults += 1
                log.exception("a fault in beliefstream; a map or route is missing", job=key)
            finally:
                self._running.remove(key)
