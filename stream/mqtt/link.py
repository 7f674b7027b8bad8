"""One connection to a broker.

It differs from the usual clients in what a durable consumer needs. Messages come in batches, with their packet ids
and DUP flags. Nothing is acknowledged until the caller says so. The socket is not read while the caller is behind.
A link is never reused, so that no acknowledgement outlives the connection that it belongs to.
"""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import count
from typing import cast

from stream.errors import BrokerError
from stream.mqtt import codec
from stream.mqtt.codec import FAILURE, Batch, Codec, Login, Terms, reason_of
from stream.mqtt.refusals import RefusedTopics, Sent
from stream.readings.commands import COMMAND_LEVEL
from stream.readings.messages import Message

_MESSAGES_AHEAD, _BYTES_FOR_EACH = 16_384, 64
_LARGE_READ = 32 * 1024
_FILTERS_A_PACKET = 8
"""AWS IoT takes no more."""
_MOST_UNPROVEN = 20_000
_SILENT_PINGS = 3


class Link(asyncio.Protocol):
    """Make one with `connection.connect`."""

    def __init__(self, v5: bool, refused: RefusedTopics) -> None:
        self.v5, self.refused, self.terms = v5, refused, Terms()
        self.clock: Callable[[], float] = time.time
        """Gives each message its arrival."""
        self.lost: str | None = None
        """Why the connection ended."""
        self.congested = False
        """Whether so much is unsent that no more should be queued."""
        self.batch_size = 0
        """How many messages the caller would like to take at once. The link reads at least so far ahead."""
        self.unacknowledged: set[int] = set()
        self.on_acknowledged: Callable[[int, int], object] = lambda packet_id, reason_code: None
        self.unproven: deque[list[Sent]] = deque([[]])
        """What was published after each ping that is still unanswered, and before the first of them."""
        self._unproven_count = 0
        self._codec, self._transport = Codec(v5), cast(asyncio.Transport, None)
        self._inbox, self._inbox_bytes = Batch(), 0
        self._outgoing: list[bytes] = []
        self._answers: dict[int, bytes | None] = {}
        """To CONNECT under 0, and to each subscription under its packet id."""
        self._packet_ids = (number % 65_535 + 1 for number in count())
        self._pings_sent = self._pings_answered = self._silent_pings = 0
        self._write_scheduled = self._logged_out = self._more_to_read = False
        self._woken = asyncio.Event()
        self._loop = asyncio.get_running_loop()
        self._keepalive: asyncio.TimerHandle | None = None

    @property
    def reached(self) -> bool:
        return self._transport is not None

    @property
    def session_present(self) -> bool:
        return self.terms.session_present

    @property
    def window(self) -> int:
        return self.terms.window

    @property
    def largest_packet(self) -> int:
        return self.terms.largest_packet

    @property
    def waiting(self) -> int:
        return len(self._inbox.messages)

    @property
    def full(self) -> bool:
        """Whether reading has stopped until the next `take`."""
        most = max(_MESSAGES_AHEAD, self.batch_size)
        return self._inbox_bytes >= _BYTES_FOR_EACH * most or self.waiting >= most

    async def log_in(self, login: Login) -> None:
        """The answer, which may be a refusal, is then in `terms`."""
        self._answers[0] = None
        self._outgoing.append(self._codec.connect(login))
        await self._answer(0)
        self._keep_alive((self.terms.keepalive or login.keepalive) / 2, ping=False)

    async def log_out(self) -> None:
        """Waits for the broker to hang up. To close first, with bytes unread, could discard what we last wrote."""
        self._outgoing.append(codec.GOODBYE)
        self.write()
        self._logged_out = True
        if not self.lost and self._transport.can_write_eof():
            self._transport.write_eof()
        while not self.lost:
            self.take()
            await self.until(lambda: self.lost or self.full)

    def abort(self, reason: str = "the connection is closed") -> None:
        self.lost = self.lost or reason
        if self._keepalive:
            self._keepalive.cancel()
        if self.reached:
            self._transport.abort()
        self.wake()

    async def listen(self, filters: Sequence[str], *, own: bool = True) -> None:
        """Subscribes at QoS 1, or raises."""
        for topic, granted in zip(filters, await self.request(filters, own=own), strict=True):
            if granted is None:
                raise BrokerError(f"the broker refused a subscription to {topic}")

    async def request(self, filters: Sequence[str], *, own: bool = True) -> list[int | None]:
        """The QoS granted to each filter, or None. Without `own`, MQTT 5 does not send our publications back."""
        packet_ids = []
        for packet_id, group in self._in_groups(filters):
            # Only so is a retained command known as such when it is first published. MQTT 3.1.1 cannot tell.
            options = [(topic, not own, COMMAND_LEVEL in topic) for topic in group]
            self._outgoing.append(self._codec.subscribe(packet_id, options))
            packet_ids.append(packet_id)
        codes = b"".join([await self._answer(packet_id) for packet_id in packet_ids])
        if len(codes) != len(filters):
            self.abort("the broker's answer to a subscription is not MQTT")
            raise BrokerError(self.lost)
        return [code if code < FAILURE else None for code in codes]

    async def forget(self, filters: Sequence[str]) -> None:
        groups = list(self._in_groups(filters))
        self._outgoing += [self._codec.unsubscribe(*each) for each in groups]
        for packet_id, _ in groups:
            await self._answer(packet_id)

    def limit_payloads(self, largest: int) -> None:
        self._codec.limit_payloads(largest)

    def peek(self) -> Sequence[Message]:
        return self._inbox.messages

    def take(self, most: int | None = None) -> Batch:
        if most and self.waiting > most:
            self._inbox_bytes -= self._inbox_bytes * most // self.waiting
            batch, self._inbox = self._inbox[:most], self._inbox[most:]
        else:
            batch, self._inbox, self._inbox_bytes = self._inbox, Batch(), 0
        if not (self.lost or self.full):
            self._transport.resume_reading()
        return batch

    async def read_on(self) -> bool:
        """In a backlog, reads more of what has already come, up to `batch_size`. Returns whether it yielded."""
        if not self._more_to_read or self.waiting >= self.batch_size or self.full:
            return False
        self._more_to_read = False
        for _ in range(2):  # The loop reads the socket after the tasks that were ready before it looked.
            await asyncio.sleep(0)
        return True

    def acknowledge(self, packet_ids: Iterable[int]) -> None:
        self._outgoing += self._codec.acknowledgements(packet_ids)

    async def receive(self) -> Batch:
        """All that has arrived, acknowledged at once. For that to wait, use `take` and `acknowledge`."""
        await self.until(lambda: self.waiting)
        batch = self.take()
        self.acknowledge(batch.packet_ids)
        self.write()
        return batch

    def queue(self, publications: Sequence[tuple[str, bytes]], retain: bool) -> int:
        """Publishes at QoS 0 with the next `write`. Returns how many the broker would not take."""
        allowed, retain = self.refused.allowed(publications), retain and self.terms.retain
        pieces, too_large = self._codec.publish(allowed, retain, self.largest_packet)
        self._outgoing += pieces
        self._note(Sent(allowed, retain, False))
        return too_large + len(publications) - len(allowed)

    def queue_reliably(self, topic: str, payload: bytes, retain: bool) -> int:
        """Publishes at QoS 1 with the next `write`, and returns the packet id that `on_acknowledged` will get."""
        packet_id, retain = self._new_packet_id(), retain and self.terms.retain
        self.unacknowledged.add(packet_id)
        allowed = self.refused.allowed([(topic, payload)])
        packet = self._codec.publish_reliably(packet_id, *allowed[0], retain) if allowed else b""
        if self.terms.qos and 0 < len(packet) <= self.largest_packet:
            self._outgoing.append(packet)
            self._note(Sent(allowed, retain, True))
        else:  # No acknowledgement will come, so we stand in for the broker.
            refused = self.terms.qos or self.queue([(topic, payload)], retain)
            code = (codec.TOO_LARGE if allowed else codec.NOT_AUTHORIZED) if refused else 0
            self._loop.call_soon(self._acknowledged, packet_id, code)
        return packet_id

    def send(self, publications: Iterable[tuple[str, bytes]], retain: bool = False) -> None:
        """At QoS 0."""
        self.queue(list(publications), retain)
        self.write()

    async def deliver(self, topic: str, payload: bytes, retain: bool = False) -> None:
        """At QoS 1. Waits only for room in the broker's window."""
        await self.until(lambda: len(self.unacknowledged) < self.window and not self.lost)
        self.queue_reliably(topic, payload, retain)
        self.write()

    async def flush(self) -> None:
        """Waits until the broker has acknowledged every QoS 1 publication."""
        await self.until(lambda: not self.unacknowledged)

    async def drained(self) -> None:
        await self.until(lambda: not (self.congested or self.lost))

    def write(self) -> None:
        self._write_scheduled = False
        if self._outgoing and not (self.lost or self._logged_out):
            self._transport.write(b"".join(self._outgoing))
        self._outgoing.clear()

    def write_soon(self) -> None:
        """Once the caller yields, so that many small publications share a write."""
        if not self._write_scheduled:
            self._write_scheduled = True
            self._loop.call_soon(self.write)

    async def round_trip(self, *, or_full: bool = False) -> None:
        """Returns once the broker has read all that was written. While nobody takes messages, give `or_full`."""
        sent = self._ping()
        await self.until(lambda: self._pings_answered >= sent or (or_full and self.full))

    def wake(self) -> None:
        """Has every `until` look at its condition again."""
        self._woken.set()

    async def until(self, condition: Callable[[], object]) -> None:
        while not condition():
            if self.lost:
                raise BrokerError(self.lost)
            self._woken.clear()
            await self._woken.wait()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def connection_lost(self, exc: Exception | None) -> None:
        self.abort(str(exc or "") or "the connection was closed")

    def pause_writing(self) -> None:
        self.congested = True

    def resume_writing(self) -> None:
        self.congested = False
        self.wake()

    def data_received(self, data: bytes) -> None:
        self._silent_pings, self._more_to_read = 0, len(data) >= _LARGE_READ
        try:
            for kind, body in self._codec.read(data, self.clock(), self._inbox):
                self._handle(kind, body)
        except codec.MALFORMED:
            self.abort("this is not MQTT")
        if self.waiting:
            self._inbox_bytes += len(data)
        if self.full and not self.lost:
            self._transport.pause_reading()
        self.wake()

    def _handle(self, kind: int, body: bytes) -> None:
        packet_id = int.from_bytes(body[:2])
        if kind == codec.PUBACK:
            self._acknowledged(packet_id, body[2] if len(body) > 2 else 0)
        elif kind == codec.PINGRESP and self._pings_answered < self._pings_sent:
            self._pings_answered += 1
            self.unproven.popleft()
        elif kind == codec.CONNACK:
            self.terms, self._answers[0] = self._codec.terms(body), body
        elif kind in (codec.SUBACK, codec.UNSUBACK):
            self._answers[packet_id] = self._codec.answers(body)
        elif kind == codec.DISCONNECT:
            self.abort(reason_of(kind, body[0]).lower() if any(body[:1]) else "the connection was closed")
        elif kind != codec.PINGRESP:
            raise ValueError(kind)

    def _acknowledged(self, packet_id: int, reason_code: int) -> None:
        if packet_id in self.unacknowledged and not self.lost:
            self.unacknowledged.remove(packet_id)
            self.on_acknowledged(packet_id, reason_code)
            self.wake()

    async def _answer(self, packet_id: int) -> bytes:
        """No timeout would do, since a backlog may come first."""
        self.write_soon()
        await self.until(lambda: self._answers[packet_id] is not None)
        return self._answers.pop(packet_id) or b""

    def _in_groups(self, filters: Sequence[str]) -> Iterator[tuple[int, Sequence[str]]]:
        for start in range(0, len(filters), _FILTERS_A_PACKET):
            self._answers[packet_id := self._new_packet_id()] = None
            yield packet_id, filters[start : start + _FILTERS_A_PACKET]

    def _new_packet_id(self) -> int:
        return next(each for each in self._packet_ids if each not in self.unacknowledged and each not in self._answers)

    def _note(self, sent: Sent) -> None:
        if sent.publications:
            self.unproven[-1].append(sent)
            self._unproven_count += len(sent.publications)
            if self._unproven_count > _MOST_UNPROVEN:
                self._ping()

    def _ping(self) -> int:
        self._outgoing.append(codec.PING)
        self.unproven.append([])
        self._pings_sent, self._unproven_count = self._pings_sent + 1, 0
        self.write_soon()
        return self._pings_sent

    def _keep_alive(self, interval: float, ping: bool = True) -> None:
        """It counts its own turns and not time, so that a stall of this process is not blamed on the broker."""
        if self._silent_pings >= _SILENT_PINGS:
            self.abort("the broker has stopped answering")
        elif not self.lost:
            if ping:
                self._silent_pings += not self.full
                self._ping()
            self._keepalive = self._loop.call_later(interval, self._keep_alive, interval)
