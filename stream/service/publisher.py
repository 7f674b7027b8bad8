"""What goes out over one connection."""

import time
from collections.abc import Callable, Sequence
from itertools import islice

import orjson
import structlog
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.reasoncodes import ReasonCode

from stream.estimators.output import Output, Publication, Rejection
from stream.mqtt.codec import FAILURE
from stream.mqtt.link import Link
from stream.readings.times import iso_time
from stream.service.logs import Sparingly
from stream.service.stats import Stats
from stream.store.durable_engine import DurableEngine
from stream.store.outbox import must_arrive

log = structlog.get_logger()

_REJECTIONS_A_SECOND, _REJECTION_BURST = 5, 20
_PACKET_OVERHEAD = 10


def exists(durable: DurableEngine, publication: Publication) -> bool:
    estimator = durable.partition_of(publication.estimator).engine.estimators.get(publication.estimator)
    return estimator is not None and publication.entity in estimator.entities


class Publisher:
    """Sends estimates at once, a few of the rejections, and the outbox as the broker's window allows."""

    def __init__(self, link: Link, durable: DurableEngine, stats: Stats, has_view: Callable[[str], bool]) -> None:
        self.link, self._durable, self._stats, self._has_view = link, durable, stats, has_view
        self._rejected_topic = f"{durable.config.prefix}/_rejected"
        self._in_flight: dict[int, tuple[int, str]] = {}
        self._allowance, self._allowed_at, self._suppressed = float(_REJECTION_BURST), time.monotonic(), 0
        self._sparingly = Sparingly()
        link.on_acknowledged = self._settle
        durable.outbox.rewind()

    def publish(self, out: Output) -> None:
        """Sends a committed output, with whatever acknowledgements are queued."""
        self.queue([(each.topic, each.payload) for each in out.publications if not must_arrive(each)], retain=True)
        if out.requests:
            self.queue([(each.topic, each.payload) for each in out.requests], retain=False)
        if out.rejections:
            self._queue_rejections(out.rejections)
        self._queue_outbox()
        self.link.write()

    def queue(self, publications: Sequence[tuple[str, bytes]], retain: bool) -> None:
        too_large = self.link.queue(publications, retain)
        self._stats.published += len(publications) - too_large
        if too_large:
            topic, _ = max(publications, key=lambda each: len(each[1]))
            self._refused(topic, "larger than the broker takes", too_large)

    def _queue_rejections(self, rejections: Sequence[Rejection]) -> None:
        now = time.monotonic()
        self._allowance = min(self._allowance + (now - self._allowed_at) * _REJECTIONS_A_SECOND, _REJECTION_BURST)
        shown, self._allowed_at = rejections[: int(self._allowance)], now
        for each in shown:
            report = {"topic": each.topic, "reason": each.reason, "payload": each.payload, "code": each.code}
            more = {"estimator": each.estimator, "time": iso_time(each.time), "suppressed": self._suppressed}
            self.queue([(self._rejected_topic, orjson.dumps(report | more))], retain=False)
            self._suppressed = 0
        self._allowance -= len(shown)
        self._suppressed += len(rejections) - len(shown)

    def _queue_outbox(self) -> None:
        link, outbox = self.link, self._durable.outbox
        while due := list(islice(outbox.unsent(), max(0, link.window - len(link.unacknowledged)))):
            for row, each in due:
                if len(each.topic.encode()) + len(each.payload) + _PACKET_OVERHEAD > link.largest_packet:
                    self._refused(each.topic, "larger than the broker takes")
                    outbox.settle(row)
                elif not each.payload and self._is_filled_again(each):
                    outbox.settle(row)
                else:
                    packet_id = link.queue_reliably(each.topic, each.payload, retain=not each.payload)
                    self._in_flight[packet_id] = row, each.topic

    def _is_filled_again(self, clearing: Publication) -> bool:
        return self._has_view(clearing.topic) if clearing.kind == "view" else exists(self._durable, clearing)

    def _settle(self, packet_id: int, reason_code: int) -> None:
        if packet_id not in self._in_flight:
            return
        row, topic = self._in_flight.pop(packet_id)
        self._durable.outbox.settle(row)
        if reason_code >= FAILURE:
            self._refused(topic, str(ReasonCode(PacketTypes.PUBACK, identifier=reason_code)).lower())
        else:
            self._stats.published += 1

    async def deliver_outbox(self) -> None:
        """Keeps the broker's window full."""
        link, outbox = self.link, self._durable.outbox
        while True:
            await link.until(lambda: outbox.waiting > len(self._in_flight) and len(link.unacknowledged) < link.window)
            self._queue_outbox()
            link.write()

    def _refused(self, topic: str, cause: str, publications: int = 1) -> None:
        self._stats.refused += publications
        if count := self._sparingly.count(cause, publications):
            log.error("the broker refused a publication", topic=topic, cause=cause, count=count)
