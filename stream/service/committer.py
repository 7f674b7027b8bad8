"""The one way in which anything reaches the store: queue it, commit it, and only then acknowledge and tell."""

import asyncio
import time
from collections.abc import Callable

import structlog

from stream.estimators.output import Output
from stream.service.background import SerialThread, Tasks
from stream.service.clock import elapsed
from stream.service.stats import Stats
from stream.store.database import StoreError
from stream.store.durable_engine import Change, DurableEngine

log = structlog.get_logger()

_FAILURES_A_LINE = 60
_BYTES_AHEAD = 256 * 1024
_LONGEST_HELD = 600.0  # For so many seconds, changes that nobody waits for may stay in memory.
_MOST_HELD = 2000


class Committer:
    """All that is queued shares a transaction. Only the wait for the disk is on a thread, and the loop goes on."""

    def __init__(
        self,
        durable: DurableEngine,
        stats: Stats,
        tasks: Tasks,
        announce: Callable[[Output], None],
        on_progress: Callable[[], None],
    ) -> None:
        self._durable, self._stats, self._tasks, self._announce = durable, stats, tasks, announce
        self.on_progress = on_progress
        """Called when something may have made room for more."""
        self.failing = False
        self.disk = SerialThread("disk")
        self._queue: list[Change] = []
        self._queued_bytes, self._held_since = 0, 0.0
        self._urgent = self._writing = False

    @property
    def has_room(self) -> bool:
        return self._queued_bytes < _BYTES_AHEAD and not self.failing

    def add(self, change: Change) -> None:
        if not self._queue:
            self._held_since = elapsed()
        self._queue.append(change)
        self._queued_bytes += sum(row.size for row in change.rows if not row.applied)
        overdue = elapsed() > self._held_since + _LONGEST_HELD or len(self._queue) > _MOST_HELD
        self._urgent |= change.urgent or overdue or not self.has_room
        if self._urgent and not self._writing:
            self._writing = True
            self._tasks.start(self._write_all())

    def commit(self, change: Change | None = None) -> asyncio.Future[None]:
        """Done once it is committed, with all that came before it."""
        done: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        if change:
            self.add(change)
        self.add(Change(then=lambda: None if done.done() else done.set_result(None)))
        return done

    async def caught_up(self) -> None:
        """Waits for the changes that somebody waits for. Unlike `commit`, it causes no write."""
        if self._writing:
            await self.commit()

    async def _write_all(self) -> None:
        while self._urgent:
            changes = await self._write()
            for change in changes:
                if change.then:
                    change.then()
                if change.out:
                    self._announce(change.out)
            if self._durable.history.behind and not self._urgent:
                self.add(self._durable.more_history())
            self.on_progress()
        self._writing = False

    async def _write(self) -> list[Change]:
        """Waits out a full disk. Meanwhile nothing is acknowledged, so the broker keeps what arrives."""
        changes: list[Change] = []
        failures = 0
        while True:
            changes += self._queue
            self._queue, self._queued_bytes, self._urgent, began = [], 0, False, time.perf_counter()
            try:
                self._durable.write(changes)
                self.on_progress()
                await self.disk.run(self._durable.store.commit)
                break
            except StoreError as error:
                if failures % _FAILURES_A_LINE == 0:
                    log.error("the store cannot be written, so nothing is acknowledged", cause=str(error))
                self.failing, self._stats.store_errors, failures = True, self._stats.store_errors + 1, failures + 1
            await asyncio.sleep(1)
        self._durable.written()
        if any(change.write for change in changes):
            self._stats.store_bytes = self._durable.store.size()
        self._stats.commit.observe(time.perf_counter() - began)
        if self.failing:
            self.failing = False
            log.info("the store can be written again")
        return changes
