"""Our session at the broker: its id, its subscriptions, and the end of its backlog."""

import asyncio
import os
from collections.abc import Callable, Sequence
from contextlib import suppress

import msgspec
import structlog
from xxhash import xxh3_64_hexdigest

from stream.mqtt.codec import Batch
from stream.mqtt.link import Link
from stream.mqtt.redelivery import Redeliveries
from stream.mqtt.tasks import together
from stream.readings.topics import disjoint_filters

log = structlog.get_logger()

_MARKER_RETRY = 1
_MARKER_ATTEMPTS, _ATTEMPTS_ONCE_HEARD = 120, 3600
_MARKED_CONNECTIONS = 3
_MANY_UNCONFIRMED = 4096


class KeptSession(msgspec.Struct):
    """What the store remembers of the session."""

    own_client_id: str
    """Random, made with the store, and used unless the config gives one."""
    place: str = ""
    """The client id and the broker with which there was last a session."""
    filters: list[str] = []
    """All that the session may be subscribed to."""
    marker_heard: bool = False


def refresh_topic(prefix: str) -> str:
    """A message on it has every estimate sent again, for a subscriber to which the broker sends no retained ones."""
    return f"{prefix}/_sync/refresh"


class Backlog:
    """Finds where the messages that the broker queued for us end, by sending ourselves one that queues behind them."""

    def __init__(self, prefix: str, client_id: str) -> None:
        self.topic = f"{prefix}/_sync/{xxh3_64_hexdigest(client_id.encode())}"
        self._marker = b""
        self._attempts = 0
        self.over = False
        self.marker_heard = False
        """Whether the last backlog ended with its marker. If so, a long wait means a long backlog, and not an ACL."""
        self.session_found = False
        """Whether the broker kept our subscriptions. If it said that it did not, this is known once `over`."""

    def begin(self) -> None:
        """For each connection. The marker is new, since an earlier one may be in the backlog."""
        self._marker = f'"{os.urandom(8).hex()}"'.encode()
        self._attempts, self.over = 1 if self.over else self._attempts + 1, False

    def again(self, link: Link) -> None:
        """Within a connection, after a time in which it was not read."""
        self._marker, self.over = f'"{os.urandom(8).hex()}"'.encode(), False
        self.mark(link)

    async def test_session(self, link: Link) -> None:
        """Before subscribing. ActiveMQ always denies having a session, but only a kept one brings this message back."""
        self.session_found = link.session_present
        if not self.session_found and self._attempts <= _MARKED_CONNECTIONS:
            await link.deliver(self.topic, self._marker + b" ")
            await link.round_trip(or_full=True)

    def end_in(self, batch: Batch) -> int | None:
        """The position after the marker."""
        if not (self.over or self.session_found):
            self.session_found = any(each.payload == self._marker + b" " for each in batch.messages)
        markers = (
            n for n, each in enumerate(batch.messages, 1) if (each.topic, each.payload) == (self.topic, self._marker)
        )
        end = None if self.over else next(markers, None)
        self.marker_heard |= end is not None
        return end

    def mark(self, link: Link) -> None:
        # Some brokers hang up on a publication that their ACL bars, so in the end we try without.
        if self._attempts <= _MARKED_CONNECTIONS and len(link.unacknowledged) < link.window:
            link.queue_reliably(self.topic, self._marker, retain=False)
            link.write_soon()

    async def wait(self, link: Link, progress: Callable[[], int]) -> None:
        """Marks again, since a full queue drops the marker. If an ACL bars it, a quiet second has to do."""
        for _ in range(_ATTEMPTS_ONCE_HEARD if self.marker_heard else _MARKER_ATTEMPTS):
            before = progress()
            with suppress(TimeoutError):
                async with asyncio.timeout(_MARKER_RETRY):
                    await link.until(lambda: self.over)
            if not self.over:
                await link.round_trip()
            if self.over or (progress() == before and not link.waiting):
                break
            self.mark(link)
        if not self.over:
            log.warning("the end of the backlog is a guess", hint=f"let this client read and write {self.topic}")
            self.over, self.marker_heard = True, False
            link.wake()


async def time_to_confirm(link: Link, record: Redeliveries) -> None:
    """Returns after a second, or under load sooner, so that the unconfirmed stay within one round of packet ids."""
    with suppress(TimeoutError):
        async with asyncio.timeout(1):
            await link.until(lambda: record.confirmable and record.unconfirmed > _MANY_UNCONFIRMED)


def wanted_filters(link: Link, filters: Sequence[str], backlog: Backlog) -> list[str]:
    """In MQTT 5 the marker needs a subscription of its own, since the others leave out what we publish."""
    return [*disjoint_filters(filters), backlog.topic] if link.v5 else disjoint_filters([*filters, backlog.topic])


async def subscribe(link: Link, wanted: Sequence[str], stale: Sequence[str], backlog: Backlog) -> list[str]:
    """Returns the filters that were refused. The requests go together, so that no message falls between them."""
    shared = [topic for topic in wanted if topic != backlog.topic]
    marker = [link.request([backlog.topic])] if backlog.topic in wanted else []
    answers, *_ = await together(link.request(shared, own=False), *marker, *([link.forget(stale)] if stale else []))
    for topic, granted in zip(shared, answers, strict=True):
        if granted is None:
            log.error("the broker refused a subscription", filter=topic)
        elif granted == 0:
            log.warning("the broker grants only QoS 0, so messages can be lost", filter=topic)
    return [topic for topic, granted in zip(shared, answers, strict=True) if granted is None]
