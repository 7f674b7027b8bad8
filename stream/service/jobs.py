"""Runs maps and routes off the event loop: one at a time for each key, and of those that wait, only the newest."""

import asyncio
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future

import structlog

from stream.estimators.output import Job, Publication
from stream.service.stats import Stats

log = structlog.get_logger()

WORKERS = 2  # So that a long plan does not hold up the maps.


async def _on_a_thread(job: Job) -> list[Publication]:
    """Not in a pool, whose threads are waited for at exit: a long plan would hold up a stop."""
    future: Future[list[Publication]] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(job.run())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(future)


class Jobs:
    def __init__(self, done: Callable[[list[Publication]], None], stats: Stats) -> None:
        self._done, self._stats = done, stats
        self._waiting: dict[str, Job] = {}
        self._running: set[str] = set()
        self._added = asyncio.Event()

    def add(self, jobs: Iterable[Job]) -> None:
        for job in jobs:
            self._waiting[job.key] = job
            self._added.set()

    async def work(self) -> None:
        while True:
            key = next((key for key in self._waiting if key not in self._running), None)
            if key is None:
                self._added.clear()
                await self._added.wait()
                continue
            self._running.add(key)
            try:
                self._done(await _on_a_thread(self._waiting.pop(key)))
            except Exception:
                self._stats.faults += 1
                log.exception("a fault in beliefstream; a map or route is missing", job=key)
            finally:
                self._running.remove(key)
