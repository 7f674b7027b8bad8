"""The service's life: its start, one connection after another, reloads, and its end."""

import asyncio
import re
from collections.abc import Callable, Collection
from contextlib import ExitStack, suppress
from functools import partial
from typing import TypeVar

import structlog

from stream.config.root import Config
from stream.errors import BrokerError
from stream.estimators.output import Job, Output, Publication
from stream.inference.jit.paging import unmap_compiler
from stream.mqtt.connection import Session, stay_connected
from stream.mqtt.link import Link
from stream.mqtt.session import refresh_topic
from stream.mqtt.tasks import together
from stream.readings.commands import command_root
from stream.readings.messages import Message
from stream.readings.topics import FilterTree
from stream.service import reloading
from stream.service.background import SerialThread, Tasks
from stream.service.clock import Clock
from stream.service.committer import Committer
from stream.service.consumer import Consumer
from stream.service.jobs import Jobs
from stream.service.leftovers import clear_leftovers
from stream.service.live_engine import LiveEngine
from stream.service.publisher import Publisher, exists
from stream.service.reports import Reports
from stream.service.stats import Stats
from stream.service.subscriber import Subscriber
from stream.service.worker import Worker
from stream.store.database import Store
from stream.store.durable_engine import Change, DurableEngine
from stream.store.history.writer import HistoryWriter
from stream.store.journal import Entry

log = structlog.get_logger()

Value = TypeVar("Value")

_FAREWELL = 3
_CLOCK_CHECKS_APART = 0.5
_REFRESHES_APART = 2


class _Stop(Exception):
    """Ends the service's tasks."""


class Service:
    """Runs a config's estimators on a broker's messages, durably. Use it on one asyncio loop."""

    def __init__(self, config: Config) -> None:
        """Opens the store and recovers from it."""
        self.config, self.stats = config, Stats()
        self._tasks, self._reports = Tasks(), Reports(self.stats)
        if config.store.is_file() and not config.store.stat().st_size:
            log.warning("the store is an empty file, so every belief starts afresh", store=str(config.store))
        with ExitStack() as stack:
            store = stack.enter_context(Store.writing(config.store))
            self._durable = durable = DurableEngine(store, config)
            self._committer = Committer(durable, self.stats, self._tasks, self._announce, self._wake)
            stack.callback(self._committer.disk.join)
            self._subscriber = Subscriber(config, store, self._committer, self._reports)
            self.stats.set_aside, self.stats.store_bytes = durable.set_aside, store.size()
            self._swept = bool(store.fact("swept", bool))
            self._closing = stack.pop_all()
        self.engine = LiveEngine(durable, self._committer, self.stats, self._tasks, self._publish_afresh)
        self.clock = Clock(self.engine.clock)
        self.observers: list[Callable[[Output], None]] = []
        """Called with each output once it is committed, and with the publications of each finished job."""
        self.on_republish: list[Callable[[Output], None]] = []
        """Called with the estimates that are sent again, as they are after a connection or a reload."""
        self.on_estimator_stopped: list[Callable[[], None]] = []
        self.on_connect: list[Callable[[], None]] = []
        self.on_reload: list[Callable[[], None]] = []
        """Called once `config` is the new one."""
        self.sift: Callable[[list[Message]], list[Message]] | None = None
        """Given each batch, it returns the messages to take in. The others are only acknowledged."""
        self.views: dict[str, Publication] = {}
        """The newest map, regions and routes, by topic."""
        self._jobs = Jobs(self._job_done, self.stats)
        self._jobs.add(durable.jobs)
        self._publisher: Publisher | None = None
        self._listened: list[tuple[str, Callable[[Message], None]]] = []
        self._listeners: FilterTree[Callable[[Message], None]] = FilterTree()
        self._reloading, self._preparing = asyncio.Lock(), SerialThread("config")
        self._warm, self._subscribed, self._filters_changed, self._stopping = (asyncio.Event() for _ in range(4))
        self._refreshed_at = 0.0
        self.listen(refresh_topic(config.prefix), self._refresh)
        entities = sum(len(each.entities) for each in self.engine.estimators.values())
        log.info("store opened", store=str(config.store), new=not self.engine.clock, entities=entities)

    @property
    def history(self) -> HistoryWriter:
        return self._durable.history

    @property
    def history_damaged(self) -> bool:
        return self._durable.history_damaged

    @property
    def connected(self) -> bool:
        return self._publisher is not None and not self._publisher.link.lost

    @property
    def ready(self) -> bool:
        """Subscribed, with its kernels loaded, able to write the store, and denied nothing by the broker."""
        return self.connected and self._subscribed.is_set() and not (self._committer.failing or self.denied)

    @property
    def store_failing(self) -> bool:
        return self._committer.failing

    @property
    def denied(self) -> list[str]:
        """The filters and topics that the broker is known not to let us read or write."""
        publisher = self._publisher
        written = [*publisher.denied.values(), *publisher.link.refused.barred] if publisher else []
        # It can do without the topics on which it writes to itself.
        return sorted({each for each in (*self._subscriber.refused, *written) if "/_sync/" not in each})

    @property
    def busy(self) -> bool:
        """Whether any of its threads is at work, as one may still be after `run` has returned."""
        return self.engine.busy or self._jobs.busy or self._preparing.busy

    async def wait_ready(self) -> None:
        await self._subscribed.wait()

    def listen(self, topic_filter: str, callback: Callable[[Message], None]) -> Callable[[], None]:
        """Adds a subscription, and returns what ends it. Its retained messages come again after every connection."""
        listener = topic_filter, callback
        self._set_listeners([*self._listened, listener])
        return lambda: self._set_listeners([each for each in self._listened if each is not listener])

    def _set_listeners(self, listeners: list[tuple[str, Callable[[Message], None]]]) -> None:
        self._listened, self._listeners = listeners, FilterTree()
        for topic_filter, callback in listeners:
            self._listeners.add(topic_filter.split("/"), callback)
        starts = (re.split("/?[+#]", topic_filter)[0] for topic_filter, _ in listeners)
        self._listened_starts = (command_root(self.config.prefix), *starts)
        self._filters_changed.set()

    def publish(self, topic: str, payload: bytes, retain: bool = False) -> None:
        """At QoS 0, and not at all without a connection."""
        if publisher := self._publisher:
            publisher.queue([(topic, payload)], retain)
            publisher.link.write_soon()

    async def drained(self) -> None:
        await asyncio.sleep(0)
        if publisher := self._publisher:
            with suppress(BrokerError):
                await publisher.link.drained()

    async def submit(self, topic: str, payload: bytes) -> Output:
        """Takes a message, such as a command, from inside the process."""
        await self.engine.open.wait()
        if not self.connected:  # Its arrival must not run the timers through a time in which nobody listened.
            self.engine.feed(Entry(resume=self.clock.now()))
        messages = [Message(topic, payload, self.clock.now())]
        self._reports.commands(messages, self.config.prefix)
        return await self.engine.process(Entry(messages))

    async def reload(self, config: Config) -> None:
        """Goes over to another config between two batches. If this raises, the old one runs on."""
        await asyncio.shield(self._reload(config))  # Half-way there would be no engine.

    async def _reload(self, config: Config) -> None:
        async with self._reloading:
            keeping = await self._preparing.run(partial(reloading.prepare, self.config, self._durable.keeping, config))
            await self.engine.reload(config, keeping)
            self.config, self.stats.reloads = config, self.stats.reloads + 1
            self.stats.set_aside = self._durable.set_aside
            if self._publisher:
                self._publisher.link.limit_payloads(config.limits.payload_bytes)
            self.views = {topic: each for topic, each in self.views.items() if exists(self._durable, each)}
            self._filters_changed.set()
            for callback in self.on_reload[:]:
                self._reports.guarded(callback)
        log.info("config reloaded", estimators=len(config.estimators))

    def keep(self, name: str, value: object) -> None:
        """Saves an integration's value in the store, no later than any message that comes after this."""
        self._committer.add(Change(write=partial(self._durable.store.set_fact, name, value)))

    def kept(self, name: str, kind: type[Value]) -> Value | None:
        return self._durable.store.fact(name, kind)

    def stop(self) -> None:
        self._stopping.set()

    def close(self) -> None:
        """Releases the store. `run` does so itself."""
        self._tasks.cancel()
        self._closing.close()

    async def run(self) -> None:
        """Until `stop`, or until it is cancelled."""
        will = self.config.status_topic, b"offline"
        connections = stay_connected(self.config.broker, Session(self._subscriber.client_id, will), self._serve)
        try:
            with suppress(_Stop):
                work = self._warm_up(), self._jobs.work(), self._follow_clock(), connections
                await together(*work, self._tasks.failure(), self._await_stop())
            await self.engine.save()
        finally:
            self.close()
        log.info("stopped", messages=self.stats.messages)

    async def _await_stop(self) -> None:
        await self._stopping.wait()
        raise _Stop

    async def _warm_up(self) -> None:
        await self.engine.warm_up()
        unmap_compiler()
        self._warm.set()

    async def _follow_clock(self) -> None:
        while True:
            await self.engine.open.wait()
            if (step := self.clock.check()) and step.downtime:
                self.engine.feed(Entry(shift=step.shift, skipped=step.downtime, resume=self.clock.now()))
                if self._publisher:
                    self._subscriber.backlog.again(self._publisher.link)
            elif step:
                self.engine.feed(Entry(shift=step.shift))
                self._publish_afresh(self.engine.workers.values())
            await asyncio.sleep(_CLOCK_CHECKS_APART)

    async def _serve(self, link: Link) -> None:
        link.clock, subscriber = self.clock.now, self._subscriber
        link.limit_payloads(self.config.limits.payload_bytes)
        await subscriber.begin(link)
        await self.engine.open.wait()
        self.stats.connections += 1
        self._reports.downtime(self.config, self.engine.estimators, self.clock.now() - self.engine.clock)
        self.engine.feed(Entry(resume=self.clock.now()))
        self._durable.redeliveries.resume(link.session_present)
        self._publisher = publisher = Publisher(link, self._durable, self.stats, lambda topic: topic in self.views)
        parts = self.engine, self._durable, self._committer, self.clock, subscriber.backlog, self._reports
        consumer = Consumer(link, *parts, self._sifted, self._heard, self._correct_status)
        try:
            await together(consumer.run(), publisher.deliver_outbox(), self._greet(publisher))
        except asyncio.CancelledError:
            try:
                async with asyncio.timeout(_FAREWELL):
                    await self._take_leave(consumer, link)
            except (TimeoutError, BrokerError):
                link.abort()
            raise
        except BrokerError:
            await consumer.take_rest()
            raise
        except Exception:
            link.abort()  # A clean disconnection would cancel the will, and leave `online` standing.
            raise
        finally:
            self._publisher = None
            self._subscribed.clear()
            subscriber.judge_session()

    async def _subscribe(self, link: Link) -> None:
        self._filters_changed.clear()
        listened = [topic_filter for topic_filter, _ in self._listened]
        await self._subscriber.subscribe(link, [*self.engine.subscriptions(), *listened, self.config.status_topic])

    async def _greet(self, publisher: Publisher) -> None:
        await self._subscribe(link := publisher.link)
        await together(self._go_online(publisher), self._end_backlogs(link), self._follow_filters(link))

    async def _end_backlogs(self, link: Link) -> None:
        backlog = self._subscriber.backlog
        await link.until(lambda: len(link.unacknowledged) < link.window)
        backlog.mark(link)
        while True:
            await backlog.wait(link, lambda: self.stats.batches + self.stats.store_errors)
            self._subscriber.judge_session()
            await link.until(lambda: not backlog.over)

    async def _follow_filters(self, link: Link) -> None:
        while await self._filters_changed.wait():
            await self._subscribe(link)

    async def _go_online(self, publisher: Publisher) -> None:
        if not self._warm.is_set():
            log.info("subscribed; messages are kept until the kernels are ready")
        await self._warm.wait()
        await publisher.say_online()
        self._subscribed.set()
        protocol, client_id = "5" if publisher.link.v5 else "3.1.1", self._subscriber.client_id
        log.info("ready", broker=self.config.broker.url, mqtt=protocol, client_id=client_id)
        for callback in self.on_connect[:]:
            self._reports.guarded(callback)
        self._send(Output(list(self.views.values())))
        await together(self._publish_current(self.engine.workers.values()), self._sweep())

    async def _sweep(self) -> None:
        await self.engine.repeated()
        if self.connected and not self._swept and await clear_leftovers(self.config, self.engine, self.publish):
            self._swept = True
            await self._committer.commit(Change(write=partial(self._durable.store.set_fact, "swept", True)))

    async def _publish_current(self, workers: Collection[Worker], only: Collection[str] | None = None) -> None:
        def send(out: Output) -> None:
            self._send(out)
            for callback in self.on_republish:
                self._reports.guarded(callback, out)

        await self.engine.publish_current(workers, send, self.drained, only or self.engine.config.estimators)

    def _publish_afresh(self, workers: Collection[Worker]) -> None:
        self._tasks.start(self._publish_current(list(workers)))
        if any(worker.partition.stopped for worker in workers):  # It may have lost sight of its newest entities.
            self._swept = False
            self._tasks.start(self._sweep())
            for callback in self.on_estimator_stopped:
                self._reports.guarded(callback)

    def _send(self, out: Output) -> None:
        if self._publisher:
            self._publisher.publish(out)

    def _wake(self) -> None:
        if self._publisher:
            self._publisher.link.wake()

    def _announce(self, out: Output) -> None:
        for publication in [each for each in out.publications if each.kind == "view" or not each.payload]:
            if publication.payload:
                self.views[publication.topic] = publication
            else:
                self.views.pop(publication.topic, None)
        self._send(out)
        self.stats.undelivered = self._durable.outbox.waiting
        self._jobs.add(out.jobs)
        self._reports.output(out)
        for observer in self.observers:
            self._reports.guarded(observer, out)

    async def _job_done(self, job: Job, publications: list[Publication]) -> None:
        # An entity may have been removed meanwhile, and its topics must stay clear.
        self._announce(Output(publications := [each for each in publications if exists(self._durable, each)]))
        if job.kept_by and publications and len(publications[0].payload) <= self.config.limits.payload_bytes:
            await self.engine.open.wait()
            moment = self.clock.now() if self.connected else 0.0  # With no time, its arrival runs no timers.
            self.engine.feed(Entry([Message(job.kept_by, publications[0].payload, moment)]))

    def _correct_status(self) -> None:
        """The will of an earlier process, under another client id, can come long after our `online`."""
        if self.ready:
            self.publish(self.config.status_topic, b"online", retain=True)

    def _sifted(self, messages: list[Message]) -> list[Message]:
        return self.sift(messages) if self.sift else messages

    def _heard(self, messages: list[Message]) -> None:
        starts = self._listened_starts
        wanted = [message for message in messages if message.topic.startswith(starts)]
        self._reports.commands(wanted, self.config.prefix)
        for message in wanted:
            for callback in self._listeners.overlapping(message.topic.split("/")):
                self._reports.guarded(callback, message)

    def _refresh(self, request: Message) -> None:
        if abs(request.time - self._refreshed_at) > _REFRESHES_APART and not request.retained:
            self._refreshed_at = request.time
            self._publish_afresh(self.engine.workers.values())

    async def _take_leave(self, consumer: Consumer, link: Link) -> None:
        self._subscribed.clear()
        if self._committer.failing:  # The will says that we are gone.
            link.abort()
            return
        await consumer.take_rest()
        consumer.last_tick()
        idle = await self.engine.settle()
        await link.deliver(self.config.status_topic, b"offline", retain=True)
        # Some movement may have been held back.
        if merging := {name for name, each in self.config.estimators.items() if each.publish == "changes"}:
            await self._publish_current([each for each in idle if each.partition.due <= self.clock.now() + 1], merging)
        while link.unacknowledged or self._durable.outbox.waiting:
            self._send(Output())  # It fills the broker's window from the outbox.
            await link.until(lambda: link.waiting or not link.unacknowledged)
            await consumer.take_rest()
            await self._committer.commit()
        await consumer.confirm()
