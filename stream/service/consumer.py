"""What comes in over one connection, and the timers between its messages.

Timers must not run through a time in which nobody listened, or the readings of that time would come too late. So a
tick waits for the broker to answer a ping, and after a freeze or a silent link what comes next is taken as a backlog.
"""

import asyncio
import math
import time
from collections.abc import Callable
from functools import partial

import structlog

from stream.config.source import Source
from stream.errors import BrokerError
from stream.logs import Sparingly
from stream.mqtt.codec import Batch
from stream.mqtt.link import Link
from stream.mqtt.redelivery import Sifted
from stream.mqtt.session import Backlog, time_to_confirm
from stream.mqtt.tasks import together
from stream.readings.messages import Message
from stream.readings.router import Router
from stream.readings.times import CLOCK_AHEAD
from stream.service.clock import Clock, elapsed
from stream.service.committer import Committer
from stream.service.live_engine import LiveEngine
from stream.service.reports import Reports
from stream.store.durable_engine import DurableEngine
from stream.store.journal import Entry

log = structlog.get_logger()

_USUAL_BATCH, _BATCH_FOR_EACH, _LARGEST_BATCH = 2048, 16, 16_384
"""In messages. Each estimator's turn has a fixed cost, so with many of them a backlog is cut into larger batches.

The largest is as many as a broker may leave unacknowledged, and holds the loop for about a tenth of a second.
"""
_TICKS_APART = 0.02
_LONGEST_OUTBOX = 4000
_UNHEARD_AFTER = 60
_PULSE = 0.5
_STALL = 2.0  # To listen for nothing for so many seconds is a stall.
_PING_LASTS = 1.0
_TIMES_SAMPLED = 32


class Consumer:
    """`heard` is given each committed batch, and `called_offline` is called if our status turns `offline`."""

    def __init__(
        self,
        link: Link,
        engine: LiveEngine,
        durable: DurableEngine,
        committer: Committer,
        clock: Clock,
        backlog: Backlog,
        reports: Reports,
        wanted: Callable[[list[Message]], list[Message]],
        heard: Callable[[list[Message]], None],
        called_offline: Callable[[], None],
    ) -> None:
        self._link, self._engine, self._committer, self._clock = link, engine, committer, clock
        self._record, self._outbox, self._backlog = durable.redeliveries, durable.outbox, backlog
        self._reports, self._heard, self._called_offline = reports, heard, called_offline
        self._stats, self._wanted = reports.stats, wanted
        self._status_topic = engine.config.status_topic
        self._next_tick = self._answered_at = -math.inf
        self._alarm: asyncio.TimerHandle | None = None
        self._listened_at, self._worked = elapsed(), time.thread_time()
        self._pings, self._sparingly = 0, Sparingly()
        timed = any(each.time_paths() for of in engine.config.estimators.values() for each in of.sources().values())
        self._own_times = Router(engine.config) if timed and clock.may_be_unset and engine.clock else None

    async def run(self) -> None:
        await together(self._consume(), self._run_timers(), self._keep_listening(), self._keep_house())

    async def _consume(self) -> None:
        """Takes whatever has arrived as one batch: one message when idle, thousands under load."""
        link = self._link
        while True:
            await link.until(lambda: link.lost or self._may_take())
            if link.lost:
                raise BrokerError(link.lost)
            estimators = len(self._engine.config.estimators)
            link.batch_size = min(max(_USUAL_BATCH, _BATCH_FOR_EACH * estimators), _LARGEST_BATCH)
            if not await link.read_on():
                self._take_batch()

    def _may_take(self) -> bool:
        link = self._link
        # Acknowledgements of segments cannot be read while the link is full, so then it is no use waiting for them.
        delivering = self._outbox.waiting < _LONGEST_OUTBOX or link.full
        return link.waiting > 0 and delivering and self._engine.has_room and not (link.congested or self._too_early())

    def _too_early(self) -> bool:
        """A backlog from the future, just after a start, means that the system clock has yet to be set."""
        if self._own_times and not self._backlog.over and not self._clock.awaited and self._clock.may_be_unset:
            waiting = self._link.peek()
            times = map(self._own_times.own_time, waiting[:: -max(1, len(waiting) // _TIMES_SAMPLED)])
            if max(filter(None, times), default=0) > self._clock.now() + CLOCK_AHEAD:
                log.warning("the backlog is ahead of the system clock, and waits a little for the clock to be set")
                self._clock.doubt()
                self._own_times = None
        return self._clock.awaited

    async def take_rest(self) -> None:
        """Before the connection ends, since what came at QoS 0 will not come again."""
        await self._engine.open.wait()
        while self._link.waiting and not (self._committer.failing or self._clock.awaited):
            self._take_batch()

    def _take_batch(self) -> None:
        self._notice_stall()
        batch, now = self._link.take(self._link.batch_size), self._clock.now()
        if batch.messages[0].time > now + 1:  # It was stamped before the clock was set back.
            for message in batch.messages:
                message.time = min(message.time, now)
        if (end := self._backlog.end_in(batch)) is not None:
            self._feed(batch[:end], tick=batch.messages[end - 1].time)
            self._backlog.over, batch = True, batch[end:]
        if batch:
            self._feed(batch)

    def _feed(self, batch: Batch, tick: float | None = None) -> None:
        sifted, own = self._record.sift(batch), {self._backlog.topic, self._status_topic}
        messages = [message for message in sifted.fresh.messages if message.topic not in own]
        # Whatever the backlog says of our status is older than this connection's `online`.
        statuses = len(messages) < len(sifted.fresh) and self._backlog.over
        messages = self._wanted(messages)
        then = partial(self._committed, batch, sifted, messages, statuses)
        self._engine.feed(Entry(messages, tick, receipts=sifted.receipts), then)
        self._next_tick = time.monotonic() + _TICKS_APART

    def _committed(self, batch: Batch, sifted: Sifted, messages: list[Message], with_statuses: bool) -> None:
        link, stats = self._link, self._stats
        link.acknowledge(batch.packet_ids)
        link.write_soon()
        self._reports.loss(sifted)
        if not all(batch.packet_ids):
            self._reports.unqueued(self._engine.config, batch)
        stats.batches, stats.waiting = stats.batches + 1, link.waiting
        stats.redeliveries += len(batch) - len(sifted.fresh)
        statuses = [each for each in sifted.fresh.messages if each.topic == self._status_topic] if with_statuses else []
        if statuses and statuses[-1].payload == b"offline" and not statuses[-1].retained:
            self._called_offline()
        if messages:
            stats.messages, stats.last_message = stats.messages + len(messages), messages[-1].time
            stats.latency.observe(max(0, self._clock.now() - messages[0].time), len(messages))
            self._heard(messages)

    def _notice_stall(self) -> None:
        """Notes that we are listening now. If we were not for a while, the timers wait for what was sent meanwhile."""
        gap, worked = elapsed() - self._listened_at, time.thread_time() - self._worked
        self._listened_at, self._worked = self._listened_at + gap, self._worked + worked
        if gap < _STALL:
            return
        now = self._clock.now()
        began = min([now - gap, *(message.time for message in self._link.peek()[:1])])
        if self._backlog.over:
            self._engine.feed(Entry(tick=began))
        if self._backlog.over or worked < gap / 2:
            # A long task of our own is no downtime, or a slow machine would count its every step as missing.
            self._engine.feed(Entry(resume=now if worked < gap / 2 else began))
        self._backlog.again(self._link)
        if count := self._sparingly.count("stall"):
            log.warning("nothing was read for a while, so a backlog comes next", seconds=round(gap, 1), count=count)

    async def _keep_listening(self) -> None:
        """Tells silence from a stall, when there are no messages to do so."""
        link = self._link
        while True:
            await asyncio.sleep(_PULSE)
            link.wake()
            if link.full or self._pings:
                continue
            if self._engine.open.is_set():
                self._notice_stall()
            elif elapsed() - self._listened_at < _STALL:
                self._listened_at = elapsed()

    async def _round_trip(self) -> None:
        self._pings += 1
        try:
            await self._link.round_trip()
        finally:
            self._pings -= 1

    async def _run_timers(self) -> None:
        link = self._link
        while True:
            await link.until(self._may_tick)
            now = self._clock.now()
            if elapsed() - self._answered_at > _PING_LASTS:
                asked_at = elapsed()
                await self._round_trip()
                self._answered_at = asked_at
            if self._engine.open.is_set():
                self._notice_stall()
                if self._backlog.over and not link.waiting:
                    self._tick(min(now, self._clock.now()))

    def _tick(self, now: float) -> None:
        if self._engine.in_backlog:  # Its end was a guess.
            self._engine.feed(Entry(tick=now))
        else:
            self._engine.tick(now)
        self._next_tick = time.monotonic() + _TICKS_APART

    def last_tick(self) -> None:
        """So that the downtime begins now, and not at the last timer."""
        self._notice_stall()
        if self._backlog.over and not (self._link.waiting or self._pings):
            self._engine.feed(Entry(tick=self._clock.now()))

    def _may_tick(self) -> bool:
        engine, link = self._engine, self._link
        if link.waiting or link.congested or not (self._backlog.over and engine.has_room):
            return False
        wait = max(engine.next_due() - self._clock.now(), self._next_tick - time.monotonic())
        if engine.in_backlog or wait <= 0:
            return True
        loop = asyncio.get_running_loop()
        # Longer waits are left to `_keep_listening`, which wakes the link.
        if wait < 2 * _PULSE and not (self._alarm and self._alarm.when() <= loop.time() + wait + 1e-3):
            if self._alarm:
                self._alarm.cancel()
            self._alarm = loop.call_later(wait, self._ring)
        return False

    def _ring(self) -> None:
        self._alarm = None
        self._link.wake()

    async def _keep_house(self) -> None:
        config, unheard_at = self._engine.config, time.monotonic() + _UNHEARD_AFTER
        checked: dict[tuple[str, str], Source] = {}
        while True:
            await time_to_confirm(self._link, self._record)
            self._stats.undelivered, self._stats.waiting = self._outbox.waiting, self._link.waiting
            if config is not self._engine.config:
                config, unheard_at = self._engine.config, time.monotonic() + _UNHEARD_AFTER
            if time.monotonic() > unheard_at:
                inputs = {
                    (name, key): each for name, of in config.estimators.items() for key, each in of.sources().items()
                }
                new = {key for key, source in inputs.items() if checked.get(key) != source}
                self._reports.unheard([each for each in self._engine.unheard() if (each.estimator, each.input) in new])
                checked, unheard_at = inputs, math.inf
            if self._record.confirmable or self._outbox.untidy:
                await self.confirm()

    async def confirm(self) -> None:
        """Learns which acknowledgements the broker has, and notes that unless batches are doing so."""
        record, batches = self._record, self._stats.batches
        recorded = record.recorded if record.confirmable else 0
        await self._committer.caught_up()
        await self._round_trip()
        record.confirm(recorded)
        if self._stats.batches == batches and not self._link.waiting and self._engine.open.is_set():
            receipts = record.sift(Batch()).receipts
            self._engine.feed(Entry(receipts=receipts))
            # Where packet ids count upwards, a new message is not taken for an old one, so this can wait for a commit.
            if receipts.reuses_ids or receipts.renumbers or self._outbox.untidy:
                await self._committer.commit()
