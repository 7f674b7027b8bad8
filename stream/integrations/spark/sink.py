"""Publishes each micro-batch from the driver, which alone holds the broker's secrets.

A micro-batch is committed only once the broker has all of it, so after a crash or a lost connection it is sent again.
The first one on each connection is therefore held against the retained estimates, and those that are not newer, by
epoch and revision, are dropped. Segments and events are sent again as they were.

A broker may come back without its retained messages, so the latest are kept here, and checked in the same way.
"""

import asyncio
from collections import OrderedDict
from collections.abc import Sequence
from typing import NamedTuple

import orjson
import structlog

from stream.estimators.output import DELIVERED, RETAINED
from stream.logs import Sparingly
from stream.mqtt.codec import refusal_of
from stream.mqtt.link import Link
from stream.mqtt.tasks import together

log = structlog.get_logger()

_REJECTIONS_A_BATCH = 20
_TOPICS_A_PACKET = 500
_SENT_AT_ONCE = 1000
_KEPT_BYTES = 128 << 20


class SinkRow(NamedTuple):
    """What the sink needs of a publication."""

    topic: str
    payload: bytes
    kind: str


class _Latest:
    """What the broker should be retaining. When it is full, the topics that have been quiet longest are forgotten."""

    def __init__(self) -> None:
        self.rows: OrderedDict[str, SinkRow] = OrderedDict()
        self._bytes = 0

    def note(self, rows: Sequence[SinkRow]) -> None:
        for row in rows:
            if row.kind in RETAINED:
                if old := self.rows.pop(row.topic, None):
                    self._bytes -= len(old.payload)
                if row.payload:
                    self.rows[row.topic] = row
                    self._bytes += len(row.payload)
        while self._bytes > _KEPT_BYTES:
            self._bytes -= len(self.rows.popitem(last=False)[1].payload)


class Sink:
    """Sends one micro-batch at a time, over whichever connection there is."""

    def __init__(self, status_topic: str) -> None:
        self._status_topic = status_topic
        self._rows: Sequence[SinkRow] = ()
        self._waiting, self._sent = asyncio.Event(), asyncio.Event()
        self._link: Link | None = None
        self._asking = False
        self._latest = _Latest()
        self._sparingly = Sparingly()

    async def send(self, rows: Sequence[SinkRow]) -> None:
        """Returns once the broker has them, however many connections that takes."""
        rejections = [row for row in rows if row.kind == "rejection"]
        if rejections and (count := self._sparingly.count("rejected", len(rejections))):
            report = orjson.loads(rejections[0].payload)
            log.warning("rejected", count=count, **{key: report[key] for key in ("estimator", "topic", "reason")})
        self._rows = [row for row in rows if row.kind != "rejection"] + rejections[:_REJECTIONS_A_BATCH]
        self._sent.clear()
        self._waiting.set()
        await self._sent.wait()

    async def serve(self, link: Link) -> None:
        """For as long as the connection lasts."""
        self._link, link.on_acknowledged = link, self._note_answer
        await link.deliver(self._status_topic, b"online", retain=True)
        await together(self._send_batches(link), link.until(lambda: False))

    async def sign_off(self) -> None:
        if self._link and not self._link.lost:
            await self._link.deliver(self._status_topic, b"offline", retain=True)
            await self._link.flush()

    async def _send_batches(self, link: Link) -> None:
        coming = {row.topic for row in self._rows}
        if owed := [row for row in self._latest.rows.values() if row.topic not in coming]:
            await self._publish(link, await self._unsent(link, owed))
        first = True
        while await self._waiting.wait():
            await self._publish(link, await self._unsent(link, self._rows) if first else self._rows)
            self._latest.note(self._rows)
            first, self._rows = False, ()
            self._waiting.clear()
            self._sent.set()

    async def _unsent(self, link: Link, rows: Sequence[SinkRow]) -> Sequence[SinkRow]:
        """A broker that hangs up at the question is not asked at the next connection."""
        self._asking = not self._asking
        rows = without_stale(rows, await _retained(link, rows)) if self._asking else rows
        self._asking = False
        return rows

    async def _publish(self, link: Link, rows: Sequence[SinkRow]) -> None:
        for count, (topic, payload, kind) in enumerate(rows, 1):
            if kind in DELIVERED:
                await link.deliver(topic, payload)
            elif link.queue([(topic, payload)], retain=kind in RETAINED):
                self._refused(f"the broker does not take {topic}")
            if count % _SENT_AT_ONCE == 0:
                link.write()
                await link.drained()
                await asyncio.sleep(0)  # The recorder may share this loop.
        link.write()
        await link.flush()
        await link.round_trip()

    def _note_answer(self, packet_id: int, reason_code: int) -> None:
        if cause := refusal_of(reason_code):
            self._refused(cause)

    def _refused(self, cause: str) -> None:
        if count := self._sparingly.count("refused"):
            log.error("a publication was refused", cause=cause, count=count)


async def _retained(link: Link, rows: Sequence[SinkRow]) -> dict[str, bytes]:
    """A broker that refuses the subscriptions only has the batch sent in full."""
    topics, found = sorted({row.topic for row in rows if row.kind == "estimate"}), {}

    async def take() -> None:
        while True:
            found.update({message.topic: message.payload for message in (await link.receive()).messages})

    taking = asyncio.create_task(take())
    try:
        for start in range(0, len(topics), _TOPICS_A_PACKET):
            await link.request(some := topics[start : start + _TOPICS_A_PACKET])
            await link.forget(some)
    finally:
        taking.cancel()
        await asyncio.gather(taking, return_exceptions=True)
    return found | {message.topic: message.payload for message in link.take().messages}


def _version(estimate: bytes) -> tuple[int, int]:
    try:
        fields = orjson.loads(estimate)
        return int(fields["epoch"]), int(fields["revision"])
    except (ValueError, TypeError, KeyError):
        return -1, -1


def without_stale(rows: Sequence[SinkRow], retained: dict[str, bytes]) -> list[SinkRow]:
    """An entity that was cleared in the batch, and began again, has its old epoch's clearing dropped too."""
    last_stale = {
        row.topic: place
        for place, row in enumerate(rows)
        if row.kind == "estimate"
        and row.payload
        and (held := retained.get(row.topic))
        and (row.payload == held or _version(row.payload) < _version(held))
    }
    return [row for place, row in enumerate(rows) if place > last_stale.get(row.topic, -1)]
