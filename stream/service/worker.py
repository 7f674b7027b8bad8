"""Takes one partition's engine through its queue of entries, and through its snapshots."""

import asyncio
from collections.abc import Callable, Iterable
from functools import partial
from typing import TypeVar

import orjson
import structlog
from msgspec.structs import replace

from stream.engine.engine import TimerError
from stream.estimators.kinds import kind_of
from stream.estimators.output import Output, Publication
from stream.logs import Sparingly
from stream.service.background import SerialThread, Tasks
from stream.service.committer import Committer
from stream.service.stats import Stats
from stream.store.durable_engine import DurableEngine
from stream.store.faults import Outcome
from stream.store.journal import MAIN, JournalRow
from stream.store.partition import Partition

log = structlog.get_logger()

Result = TypeVar("Result")


class Worker:
    """The main partition's engine runs on the loop, where it is quickest. Every other has a thread of its own."""

    def __init__(
        self,
        partition: Partition,
        durable: DurableEngine,
        committer: Committer,
        stats: Stats,
        tasks: Tasks,
        on_timer_error: Callable[["Worker", str], None],
    ) -> None:
        self.partition, self._durable, self._committer, self._stats = partition, durable, committer, stats
        self._tasks, self._on_timer_error = tasks, on_timer_error
        self.inline = partition.name == MAIN
        self.thread = SerialThread(partition.name or "main")
        self.turn = asyncio.Lock()
        """Whoever holds it has the engine to themselves, between two entries."""
        self.waiters: dict[int, asyncio.Future[Output]] = {}
        """By the id of the entry whose output they want."""
        self.latest: dict[str, Publication] = {}
        """Each entity's last published estimate, for when the engine is busy on its thread."""
        self._applying: asyncio.Task[None] | None = None
        self._saving: asyncio.Task[None] | None = None
        self._sparingly, self.cancelled = Sparingly(), False

    async def call(self, function: Callable[[], Result]) -> Result:
        """Runs it where the engine runs, between two entries."""
        async with self.turn:
            return await self._run(function)

    async def _run(self, function: Callable[[], Result]) -> Result:
        return function() if self.inline else await self.thread.run(function)

    async def warm_up(self) -> None:
        """Loads or compiles the kernels. Entries are journaled meanwhile, and wait."""
        kinds = [kind_of(each) for each in self.partition.engine.config.estimators.values()]

        def warm_up_all() -> None:
            for kind in kinds:
                kind.warm_up()

        async with self.turn:
            await self.thread.run(warm_up_all)

    def wake(self) -> None:
        if self.partition.queue and not (self.cancelled or self.partition.stopped or _running(self._applying)):
            self._applying = self._tasks.start(self._apply_all())

    async def caught_up(self) -> None:
        while self._applying and _running(self._applying):
            await asyncio.wait([self._applying])

    async def repeated(self) -> None:
        """Waits for the entries that must be applied again, since they publish no estimates."""
        if any(row.entry.repeated for row in self.partition.queue):
            self.wake()
            await self.caught_up()

    def cancel(self) -> None:
        """Its engine is given up. What it had not handed to the committer still waits in the journal."""
        self.cancelled = True
        for task in filter(None, (self._applying, self._saving)):
            task.cancel()

    async def _apply_all(self) -> None:
        partition = self.partition
        while partition.queue:
            row = partition.queue[0]
            try:
                async with self.turn:
                    outcome = await self._apply(row)
            except TimerError as error:
                self._stop(error)
                return
            change = self._durable.result(partition, outcome)
            if waiter := self.waiters.pop(row.id, None):
                change.urgent, change.then = True, partial(_answer, waiter, outcome.out)
            self._committer.add(change)
            self._committer.on_progress()
            self._note(outcome)
            if partition.queue:
                await asyncio.sleep(0)

    async def _apply(self, row: JournalRow) -> Outcome:
        try:
            return await self._run(partial(self.partition.apply, row))
        except Exception:
            await self._committer.commit()
            self._committer.on_progress()
            sound = await self.thread.run(self.partition.rebuild_damaged)
            mended = await self._run(partial(self.partition.mend, row, sound))
            return mended or await self.thread.run(partial(self.partition.repair, row))

    def _note(self, outcome: Outcome) -> None:
        self._stats.faults += len(outcome.faults)
        if outcome.faults and (count := self._sparingly.count("fault", len(outcome.faults))):
            message, error = outcome.faults[0]
            event = "a fault in beliefstream; the message is rejected"
            log.error(event, topic=message.topic, count=count, exc_info=error)
        self.remember(outcome.out.publications)
        if self.partition.snapshot_due and not _running(self._saving):
            self._saving = self._tasks.start(self._save())

    def remember(self, publications: Iterable[Publication]) -> None:
        for each in () if self.inline else publications:
            if each.kind == "estimate" and each.payload:
                self.latest[each.entity] = each
            elif each.kind == "estimate":
                self.latest.pop(each.entity, None)

    def _stop(self, error: TimerError) -> None:
        self.partition.stopped = True
        if not self.inline:
            self._stats.faults += 1
            hint = "please report it. Its messages are kept, and it tries again at each restart or reload"
            log.error("an estimator is stopped", estimator=error.estimator, hint=hint, exc_info=error)
            for waiter in self.waiters.values():
                _answer(waiter, Output())
            self.waiters.clear()
        self._on_timer_error(self, error.estimator)

    def as_shown(self, estimates: list[Publication]) -> list[Publication]:
        """A stopped estimator's estimates must not pass for current ones."""
        if self.inline or not self.partition.stopped:
            return estimates
        return [
            replace(each, payload=as_stale(each.payload)) if each.kind == "estimate" else each for each in estimates
        ]

    async def save(self) -> None:
        """Takes a snapshot, after any that is under way."""
        if self._saving and _running(self._saving):
            await asyncio.wait([self._saving])
        if self.partition.journal_bytes:
            self._saving = self._tasks.start(self._save())
            await asyncio.wait([self._saving])

    async def _save(self) -> None:
        steps = self._durable.snapshot_steps(self.partition)
        while step := await self.call(lambda: next(steps, None)):
            await self._committer.commit(step)


def _running(task: asyncio.Task[None] | None) -> bool:
    return task is not None and not task.done()


def _answer(waiter: asyncio.Future[Output], out: Output) -> None:
    if not waiter.done():
        waiter.set_result(out)


def as_stale(estimate: bytes) -> bytes:
    return orjson.dumps(orjson.loads(estimate) | {"stale": True})
