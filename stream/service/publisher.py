"""What goes out over one connection."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from itertools import islice

import orjson
import structlog

from stream.estimators.output import Output, Publication, Rejection
from stream.logs import Sparingly
from stream.mqtt.codec import FAILURE, NOT_AUTHORIZED, QUOTA_EXCEEDED, TOO_LARGE, refusal_of
from stream.mqtt.link import Link
from stream.service.stats import Stats
from stream.store.durable_engine import DurableEngine
from stream.store.journal import must_arrive

log = structlog.get_logger()

_REJECTIONS_A_SECOND, _REJECTION_BURST = 5, 20
_THROTTLED_FOR = 1.0


def exists(durable: DurableEngine, publication: Publication) -> bool:
    estimator = durable.partition_of(publication.estimator).engine.estimators.get(publication.estimator)
    return estimator is not None and publication.entity in estimator.entities


class Publisher:
    """Sends estimates at once, a few of the rejections, and the outbox as the broker's window allows."""

    def __init__(self, link: Link, durable: DurableEngine, stats: Stats, has_view: Callable[[str], bool]) -> None:
        self.link, self._durable, self._stats, self._has_view = link, durable, stats, has_view
        self._rejected_topic = f"{durable.config.prefix}/_rejected"
        self._in_flight: dict[int, tuple[int, Publication]] = {}
        self._throttled: deque[tuple[int, Publication]] = deque()
        """Those that were over the broker's quota. They go first, at `_resume_at`."""
        self._status_id, self._resume_at = 0, 0.0
        self.denied: dict[str, str] = {}
        """By estimator, a topic that the broker's ACL has barred, until another of its deliveries gets through."""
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

    async def say_online(self) -> None:
        """Returns once the broker has answered."""
        link = self.link
        await link.until(lambda: len(link.unacknowledged) < link.window)
        self._status_id = link.queue_reliably(self._durable.config.status_topic, b"online", retain=True)
        link.write()
        await link.until(lambda: not self._status_id)

    def queue(self, publications: Sequence[tuple[str, bytes]], retain: bool) -> None:
        left_out = self.link.queue(publications, retain)
        self._stats.published += len(publications) - left_out
        if left_out:
            barred = next((topic for topic, _ in publications if topic in self.link.refused.barred), None)
            largest, _ = max(publications, key=lambda each: len(each[1]))
            self._refused(barred or largest, NOT_AUTHORIZED if barred else TOO_LARGE, left_out)

    def _queue_rejections(self, rejections: Sequence[Rejection]) -> None:
        now = time.monotonic()
        self._allowance = min(self._allowance + (now - self._allowed_at) * _REJECTIONS_A_SECOND, _REJECTION_BURST)
        shown, self._allowed_at = rejections[: int(self._allowance)], now
        for each in shown:
            report = each.report() | {"suppressed": self._suppressed}
            self.queue([(self._rejected_topic, orjson.dumps(report))], retain=False)
            self._suppressed = 0
        self._allowance -= len(shown)
        self._suppressed += len(rejections) - len(shown)

    def _unsent(self) -> Iterator[tuple[int, Publication]]:
        if time.monotonic() >= self._resume_at:
            while self._throttled:
                yield self._throttled.popleft()
            yield from self._durable.outbox.unsent()

    def _queue_outbox(self) -> None:
        link, outbox = self.link, self._durable.outbox
        while due := list(islice(self._unsent(), max(0, link.window - len(link.unacknowledged)))):
            for row, each in due:
                if not each.payload and self._is_filled_again(each):
                    outbox.settle(row)
                else:
                    packet_id = link.queue_reliably(each.topic, each.payload, retain=not each.payload)
                    self._in_flight[packet_id] = row, each

    def _is_filled_again(self, clearing: Publication) -> bool:
        return self._has_view(clearing.topic) if clearing.kind == "view" else exists(self._durable, clearing)

    def _settle(self, packet_id: int, reason_code: int) -> None:
        if packet_id == self._status_id:
            self._status_id, estimator, topic = 0, "", self._durable.config.status_topic
        elif packet_id in self._in_flight:
            row, publication = self._in_flight.pop(packet_id)
            if reason_code == QUOTA_EXCEEDED:
                self._throttled.append((row, publication))
                self._resume_at = time.monotonic() + _THROTTLED_FOR
            else:
                self._durable.outbox.settle(row)
            estimator, topic = publication.estimator, publication.topic
        else:
            return
        if reason_code == NOT_AUTHORIZED:
            self.denied[estimator] = topic
        if reason_code >= FAILURE:
            self._refused(topic, reason_code)
        elif estimator:
            self.denied.pop(estimator, None)
            self._stats.published += 1

    async def deliver_outbox(self) -> None:
        """Keeps the broker's window full."""
        link, outbox = self.link, self._durable.outbox
        while True:
            await link.until(lambda: outbox.waiting > len(self._in_flight) and len(link.unacknowledged) < link.window)
            if (wait := self._resume_at - time.monotonic()) > 0:
                await asyncio.sleep(wait)
            self._queue_outbox()
            link.write()

    def _refused(self, topic: str, reason_code: int, publications: int = 1) -> None:
        cause = refusal_of(reason_code)
        self._stats.refused += publications
        if count := self._sparingly.count(cause, publications):
            log.error("the broker refused a publication", topic=topic, cause=cause, count=count)
