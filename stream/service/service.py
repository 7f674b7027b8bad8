"""The engine, live: one connection after another, each greeted, consumed and, at the end, taken leave of."""

import asyncio
import time
from collections.abc import Callable, Collection
from contextlib import ExitStack, suppress

import aiomqtt
import structlog

from stream.config.root import Config
from stream.engine.engine import Engine
from stream.estimators.output import Output
from stream.mqtt.connection import Link, Session, connect, new_client_id, stay_connected
from stream.mqtt.redelivery import Receipts
from stream.mqtt.session import Backlog, KeptSession, subscribe, wanted_filters
from stream.mqtt.tasks import together
from stream.mqtt.wire import BrokerError
from stream.readings.messages import Message
from stream.readings.topics import FilterTree
from stream.service.committer import Committer
from stream.service.consumer import Consumer
from stream.service.jobs import WORKERS
from stream.service.publisher import Publisher
from stream.service.stats import Stats
from stream.store.database import Store
from stream.store.durable_engine import DurableEngine

log = structlog.get_logger()

_FAREWELL = 3


class _Stop(Exception):
    """Ends the service's tasks."""


class Service:
    def __init__(self, config: Config) -> None:
        """Opens the store and recovers from it."""
        self.config = config
        self.stats = Stats()
        if config.store.is_file() and not config.store.stat().st_size:
            log.warning("the store is an empty file, so every belief starts afresh", store=str(config.store))
        with ExitStack() as stack:
            store = stack.enter_context(Store.writing(config.store))
            self._ledger = DurableEngine(store, config, self.stats)
            self._kept = store.fact("session", KeptSession) or KeptSession(new_client_id())
            self._keep_session()
            self._closing = stack.pop_all()
        entities = sum(len(each.entities) for each in self.engine.estimators.values())
        log.info("store opened", store=str(config.store), new=not self.engine.clock, entities=entities)
        self.history = self._ledger.history
        self._committer = Committer(self._ledger, self.stats)
        self.observers = self._committer.observers
        """Called with each output once it is committed, and with the publications of each finished job."""
        self.on_connect: list[Callable[[], None]] = []
        self.views = self._committer.views
        """The newest map, regions and routes, by topic."""
        self._reports = self._committer.reports
        self._client_id = config.broker.client_id or self._kept.own_client_id
        self._backlog = Backlog(config.prefix, self._client_id)
        self._listeners: FilterTree[Callable[[Message], None]] = FilterTree()
        self._listened: list[str] = []
        self._owns_session = bool(self._kept.place)
        self._subscribed, self._stopping = asyncio.Event(), asyncio.Event()

    @property
    def engine(self) -> Engine:
        """To be read on the event loop only. It is replaced after a fault."""
        return self._ledger.engine

    @property
    def connected(self) -> bool:
        publisher = self._committer.publisher
        return publisher is not None and not publisher.link.lost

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
        if publisher := self._committer.publisher:
            publisher.queue([(topic, payload)], retain)
            publisher.link.write_soon()

    async def drained(self) -> None:
        await asyncio.sleep(0)
        if publisher := self._committer.publisher:
            with suppress(BrokerError):
                await publisher.link.drained()

    async def submit(self, topic: str, payload: bytes) -> Output:
        """Takes a message, such as a command, from inside the process."""
        if not self.connected:  # Its arrival must not run the timers through a time in which nobody listened.
            await asyncio.shield(self._committer.commit(resume=time.time()))
        return await asyncio.shield(self._committer.commit([Message(topic, payload, time.time())]))

    def stop(self) -> None:
        self._stopping.set()

    def close(self) -> None:
        """Releases the store. `run` does so itself."""
        self._closing.close()

    async def run(self) -> None:
        """Until `stop`, or until it is cancelled."""
        will = aiomqtt.Will(self.config.status_topic, b"offline", qos=1, retain=True)
        connections = stay_connected(self.config.broker, Session(self._client_id, will), self._serve)
        workers = [self._committer.jobs.work() for _ in range(WORKERS)]
        try:
            with suppress(_Stop):
                await together(connections, *workers, self._await_stop())
        finally:
            self._ledger.snapshot()
            self.close()
        log.info("stopped", messages=self.stats.messages)

    async def _await_stop(self) -> None:
        await self._stopping.wait()
        raise _Stop

    async def _serve(self, link: Link) -> None:
        await self._end_foreign_session(link)
        await self._resume(link)
        self._committer.publisher = publisher = Publisher(link, self._ledger, self.stats, self._committer.views)
        consumer = Consumer(link, self._committer, self._backlog, self._tell_listeners, self._correct_status)
        try:
            await together(
                consumer.consume(), consumer.keep_house(), publisher.deliver_outbox(), self._greet(publisher)
            )
        except asyncio.CancelledError:
            try:
                async with asyncio.timeout(_FAREWELL):
                    await self._take_leave(consumer, publisher)
            except (TimeoutError, BrokerError):
                link.abort()
            raise
        except BrokerError:
            if not self._ledger.ahead:  # What came at QoS 0 will not come again.
                await consumer.take_in()
            raise
        except Exception:
            link.abort()  # A clean disconnection would cancel the will, and leave `online` standing.
            raise
        finally:
            self._committer.publisher = None
            self._subscribed.clear()

    async def _end_foreign_session(self, link: Link) -> None:
        """A new store may find a session under a configured id. Its unknown filters could double our messages."""
        if link.session_present and not self._owns_session:
            link.abort("the broker had a session from another store under our client id; it is ended, with its queue")
            async with connect(self.config.broker, Session(self._client_id, kept=False)):
                self._owns_session = True
            raise BrokerError(link.lost)
        self._owns_session = True

    async def _resume(self, link: Link) -> None:
        self.stats.connections += 1
        place = f"{self._client_id} at {self.config.broker.url}"
        if self._kept.place and not link.session_present:
            if self._kept.place == place:
                self._reports.forgotten()
            else:
                self._reports.moved(self._kept.place)
        self._kept.place = place
        self._reports.downtime(self.engine)
        receipts = None if link.session_present else Receipts(new_session=True)
        await self._committer.commit(resume=time.time(), receipts=receipts)
        self._ledger.redeliveries.resume()
        self._backlog.begin()

    def _keep_session(self) -> None:
        with self._ledger.store.transaction():
            self._ledger.store.set_fact("session", self._kept)

    async def _greet(self, publisher: Publisher) -> None:
        link, config = publisher.link, self.config
        filters = [*self.engine.subscriptions(), *self._listened, config.status_topic]
        wanted = wanted_filters(link, filters, self._backlog)
        stale = sorted(set(self._kept.filters) - set(wanted))
        self._kept.filters = wanted + stale
        await self._committer.insist(self._keep_session)
        self.stats.refused += await subscribe(link, wanted, stale, self._backlog)
        if stale:
            self._kept.filters = wanted
            await self._committer.insist(self._keep_session)
        await link.until(lambda: len(link.unacknowledged) < link.window)
        self._backlog.mark(link)
        await link.deliver(config.status_topic, b"online", retain=True)
        self._subscribed.set()
        log.info("ready", broker=config.broker.url, mqtt="5" if link.v5 else "3.1.1", client_id=self._client_id)
        for callback in self.on_connect:
            self._reports.guarded(callback)
        publisher.publish(Output(list(self.views.values())))
        await together(
            self._publish_current(publisher, config.estimators),
            self._backlog.wait(link, lambda: self.stats.batches + self.stats.store_errors),
        )

    async def _publish_current(self, publisher: Publisher, estimators: Collection[str]) -> None:
        """Each chunk is made as it is sent, so that none is older than what went before it."""
        engine = self.engine
        chunks = engine.current()
        while True:
            await self.drained()
            async with self._committer.in_step:
                if engine is not self.engine:
                    engine, chunks = self.engine, self.engine.current()
                if (chunk := next(chunks, None)) is None:
                    return
                publisher.publish(Output([each for each in chunk if each.estimator in estimators]))

    def _correct_status(self) -> None:
        """The will of an earlier process, under another client id, can come long after our `online`."""
        if self.ready and (publisher := self._committer.publisher):
            publisher.queue([(self.config.status_topic, b"online")], retain=True)
            publisher.link.write_soon()

    def _tell_listeners(self, messages: list[Message]) -> None:
        for message in messages if self._listened else ():
            for callback in self._listeners.overlapping(message.topic.split("/")):
                self._reports.guarded(callback, message)

    async def _take_leave(self, consumer: Consumer, publisher: Publisher) -> None:
        link = publisher.link
        self._subscribed.clear()
        if self._ledger.ahead:  # The store is failing. The will says that we are gone.
            link.abort()
            return
        await consumer.take_in()
        await link.deliver(self.config.status_topic, b"offline", retain=True)
        if self.engine.next_due() <= self.engine.clock + 1:  # Some movement may have been held back.
            merging = {name for name, each in self.config.estimators.items() if each.publish == "changes"}
            await self._publish_current(publisher, merging)
        while link.unacknowledged:
            await link.until(lambda: link.waiting or not link.unacknowledged)
            await consumer.take_in()
            publisher.publish(Output())
        await consumer.confirm()
