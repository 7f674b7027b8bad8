"""What comes in over one connection, and the clock between its messages."""

import asyncio
import math
import time
from collections.abc import Callable
from functools import partial

from stream.mqtt.connection import Link
from stream.mqtt.session import Backlog, time_to_confirm
from stream.mqtt.wire import Batch, BrokerError
from stream.readings.messages import Message
from stream.service.committer import Committer

_TICKS_APART = 0.02
_LONGEST_OUTBOX = 2000
_UNHEARD_AFTER = 60


class Consumer:
    def __init__(
        self,
        link: Link,
        committer: Committer,
        backlog: Backlog,
        heard: Callable[[list[Message]], None],
        called_offline: Callable[[], None],
    ) -> None:
        self._link, self._committer, self._backlog, self._heard = link, committer, backlog, heard
        self._ledger, self._stats = committer.ledger, committer.stats
        self._called_offline, self._status_topic = called_offline, self._ledger.engine.config.status_topic
        self._next_tick = -math.inf
        self._alarm: asyncio.TimerHandle | None = None

    async def consume(self) -> None:
        """Takes whatever has arrived as one batch: one message when idle, thousands under load."""
        link = self._link
        while True:
            await link.until(lambda: link.lost or (not link.congested and (self._may_take() or self._may_tick())))
            if link.lost:
                raise BrokerError(link.lost)
            if link.waiting:
                await self.take_in()
            else:
                await self._committer.commit(tick=time.time())
            if self._ledger.snapshot_due:
                self._ledger.snapshot()
            self._next_tick = time.monotonic() + _TICKS_APART

    def _may_take(self) -> bool:
        # Acknowledgements of segments cannot be read while the link is full, so then it is no use waiting for them.
        return self._link.waiting > 0 and (self._ledger.outbox.waiting < _LONGEST_OUTBOX or self._link.full)

    def _may_tick(self) -> bool:
        engine = self._ledger.engine
        if self._link.waiting or not self._backlog.over:
            return False
        wait = max(engine.next_due() - time.time(), self._next_tick - time.monotonic())
        if engine.catching_up or wait <= 0:
            return True
        loop = asyncio.get_running_loop()
        # Longer waits are left to `keep_house`, which also notices when the clock is set.
        if wait < 2 and not (self._alarm and self._alarm.when() <= loop.time() + wait + 1e-3):
            if self._alarm:
                self._alarm.cancel()
            self._alarm = loop.call_later(wait, self._ring)
        return False

    def _ring(self) -> None:
        self._alarm = None
        self._link.wake()

    async def take_in(self) -> None:
        batch = self._link.take()
        if (end := self._backlog.end_in(batch)) is not None:
            await self._commit(batch[:end], tick=batch.messages[end - 1].time)
            self._backlog.over, batch = True, batch[end:]
        if batch:
            await self._commit(batch)

    async def _commit(self, batch: Batch, tick: float | None = None) -> None:
        stats, sifted = self._stats, self._ledger.redeliveries.sift(batch)
        own = {self._backlog.topic, self._status_topic}
        messages = [message for message in sifted.fresh.messages if message.topic not in own]
        stats.waiting = len(messages)
        acknowledge = partial(self._link.acknowledge, batch.packet_ids)
        await self._committer.commit(messages, acknowledge, tick=tick, receipts=sifted.receipts)
        self._committer.reports.loss(sifted)
        stats.batches, stats.waiting = stats.batches + 1, self._link.waiting
        stats.redeliveries += len(batch) - len(sifted.fresh)
        # Whatever the backlog says of our status is older than this connection's `online`.
        if len(messages) < len(sifted.fresh) and self._backlog.over:
            statuses = [each for each in sifted.fresh.messages if each.topic == self._status_topic]
            if statuses and statuses[-1].payload == b"offline" and not statuses[-1].retained:
                self._called_offline()
        if messages:
            stats.messages, stats.last_message = stats.messages + len(messages), messages[-1].time
            stats.latency.observe(max(0, time.time() - messages[0].time), len(messages))
            self._heard(messages)

    async def keep_house(self) -> None:
        record, outbox = self._ledger.redeliveries, self._ledger.outbox
        unheard_at = time.monotonic() + _UNHEARD_AFTER
        while True:
            await time_to_confirm(self._link, record)
            self._link.wake()
            self._stats.undelivered, self._stats.waiting = outbox.waiting, self._link.waiting
            if time.monotonic() > unheard_at:
                self._committer.reports.unheard(self._ledger.engine)
                unheard_at = math.inf
            if record.confirmable or outbox.untidy:
                await self.confirm()

    async def confirm(self) -> None:
        """Learns which acknowledgements the broker has, and writes that down unless batches are doing so."""
        record, batches = self._ledger.redeliveries, self._stats.batches
        recorded = record.recorded if record.confirmable else 0
        await self._link.round_trip()
        record.confirm(recorded)
        if self._stats.batches == batches and not self._link.waiting and not self._ledger.ahead:
            await self._committer.commit(receipts=record.sift(Batch()).receipts)
