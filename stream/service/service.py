"""The engine, live: take what has arrived, apply it, commit it, and only then acknowledge and publish."""

import asyncio
import math
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any

import aiomqtt
import structlog

from stream.config.root import Config
from stream.engine import Engine
from stream.estimators.output import Output, Publication
from stream.readings.messages import Message
from stream.readings.topics import FilterTree
from stream.service.connection import Link, Session, new_client_id, stay_connected
from stream.service.jobs import WORKERS, Jobs
from stream.service.ledger import Ledger
from stream.service.publisher import Publisher, exists
from stream.service.redelivery import Receipts
from stream.service.reports import Reports
from stream.service.session import Backlog, KeptSession, subscribe, wanted_filters
from stream.service.stats import Stats
from stream.service.store import Store, StoreError
from stream.service.tasks import together
from stream.service.wire import Batch, BrokerError

log = structlog.get_logger()

_TICKS_APART = 0.02
_LONGEST_OUTBOX = 2000
_UNHEARD_AFTER = 60
_FAREWELL = 3


class _Stop(Exception):
    """Ends the service's tasks."""


class Service:
    def __init__(self, config: Config) -> None:
        """Opens the store and recovers from it."""
        self.config = config
        self.stats = Stats()
        self.observers: list[Callable[[Output], None]] = []
        """Called with each output once it is committed, and with the publications of each finished job."""
        self.on_connect: list[Callable[[], None]] = []
        self.views: dict[str, Publication] = {}
        with ExitStack() as stack:
            store = stack.enter_context(Store.writing(config.store))
            self._ledger = Ledger(store, config, self.stats)
            self._kept = store.fact("session", KeptSession) or KeptSession(new_client_id())
            self._keep_session()
            self._closing = stack.pop_all()
        self._client_id = config.broker.client_id or self._kept.own_client_id
        self._backlog = Backlog(config.prefix, self._client_id)
        self._reports = Reports(self.stats)
        self._jobs = Jobs(self._job_done, self.stats)
        self._jobs.add(self._ledger.jobs)
        self._listeners: FilterTree[Callable[[Message], None]] = FilterTree()
        self._listened: list[str] = []
        self._publisher: Publisher | None = None
        self._subscribed, self._stopping, self._in_step = asyncio.Event(), asyncio.Event(), asyncio.Lock()
        self._seconds_connected = 0
        self._alarm: asyncio.TimerHandle | None = None

    @property
    def engine(self) -> Engine:
        """To be read on the event loop only. It is replaced after a fault."""
        return self._ledger.engine

    @property
    def connected(self) -> bool:
        return self._publisher is not None and not self._publisher.link.lost

    @property
    def ready(self) -> bool:
        """Subscribed, and able to write the store."""
        return self.connected and self._subscribed.is_set() and not self._ledger.ahead

    async def wait_ready(self) -> None:
        await self._subscribed.wait()

    def listen(self, topic_filter: str, callback: Callable[[Message], None]) -> None:
        """Adds a subscription, before `run`. Its retained messages come again after every connection."""
        self._listened.append(topic_filter)
        self._listeners.add(topic_filter.split("/"), callback)

    def publish(self, topic: str, payload: bytes, retain: bool = False) -> None:
        """At QoS 0, and not at all without a connection."""
        if self._publisher:
            self._publisher.queue([(topic, payload)], retain)
            self._publisher.link.write_soon()

    async def drained(self) -> None:
        await asyncio.sleep(0)
        if self._publisher:
            with suppress(BrokerError):
                await self._publisher.link.drained()

    async def submit(self, topic: str, payload: bytes) -> Output:
        """Takes a message, such as a command, from inside the process."""
        if not self.connected:  # Its arrival must not run the timers through a time in which nobody listened.
            await asyncio.shield(self._commit(resume=time.time()))
        return await asyncio.shield(self._commit([Message(topic, payload, time.time())]))

    def stop(self) -> None:
        self._stopping.set()

    def close(self) -> None:
        """Releases the store. `run` does so itself."""
        self._closing.close()

    async def run(self) -> None:
        """Until `stop`, or until it is cancelled."""
        will = aiomqtt.Will(self.config.status_topic, b"offline", qos=1, retain=True)
        connections = stay_connected(self.config.broker, Session(self._client_id, will), self._serve)
        try:
            with suppress(_Stop):
                await together(connections, *(self._jobs.work() for _ in range(WORKERS)), self._await_stop())
        finally:
            self._ledger.snapshot()
            self.close()
        log.info("stopped", messages=self.stats.messages)

    async def _await_stop(self) -> None:
        await self._stopping.wait()
        raise _Stop

    async def _serve(self, link: Link) -> None:
        await self._resume(link)
        self._backlog.begin()
        self._publisher = publisher = Publisher(link, self._ledger, self.stats)
        try:
            await together(
                self._consume(link),
                self._greet(publisher),
                publisher.deliver_outbox(),
                self._keep_house(link),
            )
        except asyncio.CancelledError:
            with suppress(TimeoutError, BrokerError):
                await asyncio.wait_for(self._take_leave(publisher), _FAREWELL)
            raise
        except BrokerError:
            if not self._ledger.ahead:  # What came at QoS 0 will not come again.
                await self._take_in(link, link.take())
            raise
        finally:
            self._publisher = None
            self._subscribed.clear()

    async def _resume(self, link: Link) -> None:
        self.stats.connections += 1
        place = f"{self._client_id} at {self.config.broker.url}"
        if self._kept.place and self._kept.place != place:
            log.warning("the broker or the client id has changed", before=self._kept.place)
        elif self._kept.place and not link.session_present:
            self._reports.forgotten()
        self._kept.place = place
        self._reports.downtime(self.engine)
        await self._commit(resume=time.time(), receipts=None if link.session_present else Receipts(new_session=True))
        self._ledger.redeliveries.resume()

    def _keep_session(self) -> None:
        with self._ledger.store.transaction():
            self._ledger.store.set_fact("session", self._kept)

    async def _greet(self, publisher: Publisher) -> None:
        link, config = publisher.link, self.config
        wanted = wanted_filters(link, [*self.engine.subscriptions(), *self._listened], self._backlog)
        stale = sorted(set(self._kept.filters) - set(wanted))
        self._kept.filters = wanted + stale
        await self._insist(self._keep_session)
        self.stats.refused += await subscribe(link, wanted, stale, self._backlog)
        if stale:
            self._kept.filters = wanted
            await self._insist(self._keep_session)
        await link.until(lambda: len(link.unacknowledged) < link.window)
        self._backlog.mark(link)
        await link.deliver(config.status_topic, b"online", retain=True)
        self._subscribed.set()
        log.info("ready", broker=config.broker.url, mqtt="5" if link.v5 else "3.1.1", client_id=self._client_id)
        for callback in self.on_connect:
            self._call(callback)
        publisher.publish(Output(list(self.views.values())))
        await together(
            self._publish_current(publisher, config.estimators),
            self._backlog.wait(link, lambda: self.stats.batches + self.stats.store_errors),
        )

    async def _publish_current(self, publisher: Publisher, estimators: Iterable[str]) -> None:
        """Each chunk is made as it is sent, so that none is older than what went before it."""
        engine, names = self.engine, set(estimators)
        chunks = engine.current()
        while True:
            await asyncio.sleep(0)
            await publisher.link.drained()
            async with self._in_step:
                if engine is not self.engine:
                    engine, chunks = self.engine, self.engine.current()
                if (chunk := next(chunks, None)) is None:
                    return
                publisher.publish(Output([each for each in chunk if each.estimator in names]))

    async def _consume(self, link: Link) -> None:
        outbox, next_tick = self._ledger.outbox, -math.inf

        def may_take() -> bool:
            # Acknowledgements of segments cannot be read while the link is full, so then it is no use waiting for them.
            return link.waiting > 0 and (outbox.waiting < _LONGEST_OUTBOX or link.full)

        def may_tick() -> bool:
            if link.waiting or not self._backlog.over:
                return False
            wait = (
                0
                if self.engine.catching_up
                else max(self.engine.next_due() - time.time(), next_tick - time.monotonic())
            )
            self._set_alarm(link, wait)
            return wait <= 0

        while True:
            await link.until(lambda: link.lost or (not link.congested and (may_take() or may_tick())))
            if link.lost:
                raise BrokerError(link.lost)
            if link.waiting:
                await self._take_in(link, link.take())
            else:
                await self._commit(tick=time.time())
            if self._ledger.snapshot_due:
                self._ledger.snapshot()
            next_tick = time.monotonic() + _TICKS_APART

    def _set_alarm(self, link: Link, wait: float) -> None:
        loop = asyncio.get_running_loop()
        # Longer waits are left to `_keep_house`, which also notices when the clock is set.
        if 0 < wait < 2 and not (self._alarm and self._alarm.when() <= loop.time() + wait + 1e-3):
            if self._alarm:
                self._alarm.cancel()
            self._alarm = loop.call_later(wait, self._ring)

    def _ring(self) -> None:
        self._alarm = None
        if self._publisher:
            self._publisher.link.stir()

    async def _take_in(self, link: Link, batch: Batch) -> None:
        if (end := self._backlog.end_in(batch)) is not None:
            await self._commit_batch(link, batch[:end], tick=batch.messages[end - 1].time)
            self._backlog.over, batch = True, batch[end:]
        if batch:
            await self._commit_batch(link, batch)

    async def _commit_batch(self, link: Link, batch: Batch, tick: float | None = None) -> None:
        stats, sifted = self.stats, self._ledger.redeliveries.sift(batch)
        messages = [message for message in sifted.fresh.messages if message.topic != self._backlog.topic]
        stats.waiting = len(messages)
        acknowledge = partial(link.acknowledge, batch.packet_ids)
        await self._commit(messages, acknowledge, tick=tick, receipts=sifted.receipts)
        self._reports.loss(sifted)
        stats.batches, stats.waiting = stats.batches + 1, link.waiting
        stats.redeliveries += len(batch) - len(sifted.fresh)
        if messages:
            stats.messages, stats.last_message = stats.messages + len(messages), messages[-1].time
            stats.latency.observe(max(0, time.time() - messages[0].time), len(messages))
        for message in messages if self._listened else ():
            for callback in self._listeners.overlapping(message.topic.split("/")):
                self._call(callback, message)

    async def _commit(
        self, messages: Sequence[Message] = (), acknowledge: Callable[[], None] | None = None, **call: Any
    ) -> Output:
        async with self._in_step:
            pending = self._ledger.apply(messages, **call)
            await self._insist(partial(self._ledger.commit, pending))
        if acknowledge:
            acknowledge()
        self._announce(pending.out)
        return pending.out

    async def _insist(self, write: Callable[[], None]) -> None:
        """Waits out a full disk. Meanwhile nothing is acknowledged, so the broker keeps what arrives."""
        failures = 0
        while True:
            try:
                write()
                break
            except StoreError as error:
                if failures % 60 == 0:
                    log.error("the store cannot be written, so nothing is acknowledged", cause=str(error))
                self.stats.store_errors, failures = self.stats.store_errors + 1, failures + 1
            await asyncio.sleep(1)
        if failures:
            log.info("the store can be written again")

    def _announce(self, out: Output) -> None:
        if self._publisher:
            self._publisher.publish(out)
        for publication in [each for each in out.publications if each.kind == "view" or not each.payload]:
            if publication.payload:
                self.views[publication.topic] = publication
            else:
                self.views.pop(publication.topic, None)
        self.stats.undelivered = self._ledger.outbox.waiting
        self._jobs.add(out.jobs)
        self._reports.output(out)
        for observer in self.observers:
            self._call(observer, out)

    def _job_done(self, publications: list[Publication]) -> None:
        # An entity may have been removed meanwhile, and its topics must stay clear.
        self._announce(Output([each for each in publications if exists(self._ledger, each)]))

    def _call(self, callback: Callable[..., None], *arguments: Any) -> None:
        try:
            callback(*arguments)
        except Exception:
            self.stats.faults += 1
            log.exception("a fault in an integration")

    async def _keep_house(self, link: Link) -> None:
        record, outbox = self._ledger.redeliveries, self._ledger.outbox
        while True:
            await asyncio.sleep(1)
            link.stir()
            self.stats.undelivered, self.stats.waiting = outbox.waiting, link.waiting
            self._seconds_connected += 1
            if self._seconds_connected == _UNHEARD_AFTER:
                self._reports.unheard(self.engine)
            if record.confirmable or outbox.untidy:
                await self._confirm(link)

    async def _confirm(self, link: Link) -> None:
        """Learns which acknowledgements the broker has, and writes that down unless a batch is about to."""
        record, batches = self._ledger.redeliveries, self.stats.batches
        recorded = record.recorded if record.confirmable else 0
        await link.round_trip()
        record.confirm(recorded)
        if self.stats.batches == batches and not link.waiting and not self._ledger.ahead:
            await self._commit(receipts=record.sift(Batch()).receipts)

    async def _take_leave(self, publisher: Publisher) -> None:
        link = publisher.link
        self._subscribed.clear()
        # If the store is failing, the will says that we are gone.
        if self._ledger.ahead:
            return link.abort()
        await link.deliver(self.config.status_topic, b"offline", retain=True)
        await self._take_in(link, link.take())
        if self.engine.next_due() <= self.engine.clock + 1:  # Some movement may have been held back.
            merging = [name for name, each in self.config.estimators.items() if each.publish == "changes"]
            await self._publish_current(publisher, merging)
        while link.unacknowledged:
            await link.until(lambda: link.waiting or not link.unacknowledged)
            await self._take_in(link, link.take())
            publisher.publish(Output())
        return await self._confirm(link)
