"""The partitions' engines as one: what feeds them, and what reads them without getting in their way."""

import asyncio
import math
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterable, Iterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import fields
from functools import partial
from typing import Any, TypeVar

import orjson

from stream.config.packed import PackedConfig
from stream.config.root import Config
from stream.engine.engine import Engine
from stream.estimators.base import Estimator
from stream.estimators.output import Output, Publication
from stream.readings.topics import disjoint_filters
from stream.readings.unheard import Unheard
from stream.service.background import SerialThread, Tasks
from stream.service.committer import Committer
from stream.service.stats import Stats
from stream.service.worker import Worker
from stream.store.database import Store
from stream.store.durable_engine import Change, DurableEngine
from stream.store.journal import MAIN, Entry
from stream.store.recovery import Recovered, recover

Result = TypeVar("Result")

_PATIENCE_AT_EXIT = 0.25
_LONGEST_UNTICKED = 60.0  # After a crash, the downtime is taken to begin at an engine's last tick.


class LiveEngine:
    """To be used on the event loop only.

    `estimate`, `current`, and `len` or `in` on an estimator's `entities` are always safe, and never wait. Anything
    else that looks into an estimator belongs in `read` or `holding`, since a search may be at work on its own thread.
    """

    def __init__(
        self,
        durable: DurableEngine,
        committer: Committer,
        stats: Stats,
        tasks: Tasks,
        publish_afresh: Callable[[Collection[Worker]], None],
    ) -> None:
        self._durable, self._committer, self._stats, self._tasks = durable, committer, stats, tasks
        self._publish_afresh = publish_afresh
        self.open = asyncio.Event()
        """Clear while the engines are being replaced, when nothing may be fed."""
        self.open.set()
        self._replacing, self._thread = asyncio.Lock(), SerialThread("reload")
        self.in_backlog = False
        self._backlogs = 0
        """Those that have begun, and whose end is not yet committed."""
        self.workers = self._hire()

    def _hire(self) -> dict[str, Worker]:
        shared = self._durable, self._committer, self._stats, self._tasks, self._on_timer_error
        return {name: Worker(partition, *shared) for name, partition in self._durable.partitions.items()}

    def _worker_of(self, estimator: str) -> Worker:
        return self.workers.get(estimator) or self.workers[MAIN]

    def _running(self) -> list[Worker]:
        return [worker for worker in self.workers.values() if not worker.partition.stopped]

    @property
    def config(self) -> Config:
        return self._durable.config

    @property
    def estimators(self) -> Mapping[str, Estimator]:
        return self._durable.estimators

    @property
    def clock(self) -> float:
        """The main engine's, which hears of every tick and step, once it has taken the steps that wait for it."""
        main = self.workers[MAIN].partition
        return main.engine.clock + sum(row.entry.shift for row in main.queue)

    @property
    def catching_up(self) -> bool:
        return self._backlogs > 0 or any(worker.partition.engine.catching_up for worker in self._running())

    @property
    def stopped(self) -> list[str]:
        """The estimators whose timers have failed."""
        return [name for name, worker in self.workers.items() if worker.partition.stopped and name != MAIN]

    @property
    def busy(self) -> bool:
        """Whether any engine is at work on a thread."""
        return self._thread.busy or any(worker.thread.busy for worker in self.workers.values())

    def subscriptions(self) -> list[str]:
        engines = [worker.partition.engine for worker in self.workers.values()]
        return disjoint_filters(each for engine in engines for each in engine.subscriptions())

    def estimate(self, estimator: str, entity: str) -> dict[str, Any] | None:
        """While a search is at work, this is its last published estimate."""
        worker = self._worker_of(estimator)
        if worker.inline or not (worker.thread.busy or worker.partition.stopped):
            return worker.partition.engine.estimate(estimator, entity)
        return orjson.loads(worker.latest[entity].payload) if entity in worker.latest else None

    def current(self) -> Iterator[list[Publication]]:
        """Every estimate, in chunks, between which the loop may run. A search's are its last published ones."""
        for worker in list(self.workers.values()):
            yield from worker.partition.engine.current() if worker.inline else [list(worker.latest.values())]

    def unheard(self) -> list[Unheard]:
        idle = [worker for worker in self._running() if not worker.thread.busy]
        return [each for worker in idle for each in worker.partition.engine.unheard()]

    async def read(self, estimator: str, function: Callable[[Engine], Result]) -> Result:
        """Calls it between two batches, with the engine that has this estimator, and on that engine's thread."""
        worker = self._worker_of(estimator)
        return await worker.call(lambda: function(worker.partition.engine))

    @asynccontextmanager
    async def holding(self, estimators: Iterable[str]) -> AsyncIterator[None]:
        """Waits until these estimators are between two batches, and keeps them there. Be brief."""
        async with AsyncExitStack() as stack:
            for worker in [self.workers[name] for name in sorted(self.workers.keys() & set(estimators))]:
                await stack.enter_async_context(worker.turn)
                if worker.thread.busy:  # with a `read` that was cancelled
                    await worker.thread.run(lambda: None)
            yield

    @property
    def has_room(self) -> bool:
        """Whether to take in another batch. The main engine sets the pace, unless it is compiling or being rebuilt."""
        main = self.workers[MAIN]
        keeping_up = main.thread.busy or not main.partition.queue
        behind = any(worker.partition.full for worker in self._running())
        return self.open.is_set() and keeping_up and not behind and self._committer.has_room

    def feed(self, entry: Entry, then: Callable[[], None] | None = None, only: Collection[str] | None = None) -> None:
        """`then` is called once the entry is in the store. Call this only while `open` is set."""
        change = self._durable.accept(entry, only)
        # The workers' tasks start before the committer's, so that the main engine's output shares the transaction.
        for row in change.rows:
            self.workers[row.partition].wake()
        change.then, change.urgent = then, change.urgent or then is not None
        self._committer.add(change)
        if entry.resume is not None and not self.in_backlog:
            self.in_backlog, self._backlogs = True, self._backlogs + 1
        elif entry.tick is not None and only is None and self.in_backlog:
            self.in_backlog = False
            self._committer.add(Change(then=self._backlog_committed))

    def _backlog_committed(self) -> None:
        self._backlogs -= 1

    async def process(self, entry: Entry) -> Output:
        """Feeds it, and gives the output once that is committed."""
        await self.open.wait()
        before = {worker: len(worker.partition.queue) for worker in self._running()}
        self.feed(entry)
        waiters = []
        for worker in [worker for worker, queued in before.items() if len(worker.partition.queue) > queued]:
            waiters.append(asyncio.get_running_loop().create_future())
            worker.waiters[worker.partition.queue[-1].id] = waiters[-1]
        outputs = [await waiter for waiter in waiters]
        await self._committer.commit()
        return outputs[0] if len(outputs) == 1 else _merged(outputs)

    def next_due(self) -> float:
        """When `tick` next has work to do."""
        return min(map(_due, self._running()), default=math.inf) if self.open.is_set() else math.inf

    def tick(self, now: float) -> None:
        """Runs the timers of the engines that have some due, and nothing else to do."""
        if due := [worker.partition.name for worker in self._running() if _due(worker) <= now]:
            self.feed(Entry(tick=now), only=due)

    async def warm_up(self) -> None:
        """Gives every engine its kernels, and then the entries that wait for it. The main one is served first."""
        main, *others = self.workers.values()
        async with AsyncExitStack() as stack:
            for worker in others:
                await stack.enter_async_context(worker.turn)
            await main.warm_up()
            main.wake()
            warming = [self._tasks.start(worker.warm_up()) for worker in others]
        for worker in others:
            worker.wake()
        await asyncio.gather(*warming)

    async def publish_current(
        self,
        workers: Collection[Worker],
        send: Callable[[Output], None],
        pace: Callable[[], Awaitable[None]],
        only: Collection[str],
    ) -> None:
        """Each chunk takes its turn among the outputs, so that none is older than what went before it."""

        async def publish(worker: Worker) -> None:
            await worker.repeated()
            engine = worker.partition.engine
            chunks = engine.current()

            def next_chunk() -> list[Publication] | None:
                nonlocal engine, chunks
                if engine is not worker.partition.engine:
                    engine = worker.partition.engine
                    chunks = engine.current()
                return next(chunks, None)

            # An engine that is given up may be ahead of the store, and the next one would then seem to go back.
            while (chunk := await worker.call(next_chunk)) is not None and not worker.cancelled:
                worker.remember(shown := worker.as_shown([each for each in chunk if each.estimator in only]))
                await self._committer.commit(Change(then=partial(send, Output(shown))))
                await pace()

        await asyncio.gather(*map(publish, workers))

    async def repeated(self) -> None:
        """Waits until each engine that was held back at a recovery knows all its entities again, or is stopped."""
        await asyncio.gather(*(worker.repeated() for worker in self.workers.values()))

    async def settle(self) -> list[Worker]:
        """Gives the engines a moment to finish, commits, and returns the workers that have nothing left to do."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_PATIENCE_AT_EXIT):
                for worker in self.workers.values():
                    await worker.caught_up()
        await self._committer.commit()
        return [worker for worker in self._running() if not (worker.partition.queue or worker.thread.busy)]

    async def save(self) -> None:
        """At the end, so that the next start has no journal to replay. Nothing is lost without it."""

        async def save_idle(worker: Worker) -> None:
            with suppress(TimeoutError):
                async with asyncio.timeout(None if worker.inline else _PATIENCE_AT_EXIT):
                    await worker.save()

        async def save_all() -> None:
            idle = [worker for worker in self.workers.values() if not worker.thread.busy]
            await asyncio.gather(*map(save_idle, idle), self._committer.commit())

        if self.open.is_set():
            saving = self._tasks.start(save_all())
            while not (saving.done() or self._committer.failing):
                await asyncio.wait([saving], timeout=_PATIENCE_AT_EXIT)

    async def reload(self, config: Config, keeping: PackedConfig) -> None:
        if keeping == self._durable.keeping and bool(config.history) == bool(self.config.history) and not self.stopped:
            self._durable.configure(config)
        else:
            await self._replace(config, keeping)

    async def _replace(self, config: Config, keeping: PackedConfig, isolate: Collection[str] = ()) -> None:
        """Starts the engines afresh from the store, as a restart would. If that fails, they keep their config."""
        async with self._replacing:
            self.open.clear()
            for worker in self.workers.values():
                worker.cancel()
            await self._committer.commit()
            try:
                await self._recover(config, keeping, isolate)
            except Exception:
                try:
                    await self._recover(self.config, self._durable.keeping, isolate)
                except Exception as error:  # There is no engine left, so the service must end.
                    self._tasks.fail(error)
                raise

    async def _recover(self, config: Config, keeping: PackedConfig, isolate: Collection[str]) -> None:
        def read() -> Recovered:
            with Store.reading(self._durable.store.path) as store:
                return recover(store, config, keeping, isolate)

        recovered = await self._thread.run(read)
        await self._committer.commit(self._durable.adoption(config, keeping, recovered))
        self._durable.install(config, keeping, recovered)
        waiters = {number: waiter for worker in self.workers.values() for number, waiter in worker.waiters.items()}
        self.workers = self._hire()
        for worker in self.workers.values():
            worker.waiters = {row.id: waiters.pop(row.id) for row in worker.partition.queue if row.id in waiters}
            worker.wake()
        for waiter in waiters.values():
            waiter.cancel()
        self.open.set()
        self._committer.on_progress()
        self._publish_afresh(self.workers.values())

    def _on_timer_error(self, worker: Worker, estimator: str) -> None:
        if worker.inline:  # The estimator gets a partition of its own, and fails there alone.
            self._tasks.start(self._isolate(estimator))
        else:
            self._publish_afresh([worker])

    async def _isolate(self, estimator: str) -> None:
        if not self._replacing.locked():  # Otherwise the new engine will fail in its turn.
            await self._replace(self.config, self._durable.keeping, [estimator])


def _due(worker: Worker) -> float:
    partition = worker.partition
    return math.inf if partition.queue else min(partition.due, partition.engine.clock + _LONGEST_UNTICKED)


def _merged(outputs: list[Output]) -> Output:
    merged = Output()
    for field in fields(Output):
        for out in outputs:
            setattr(merged, field.name, getattr(merged, field.name) + getattr(out, field.name))
    return merged
