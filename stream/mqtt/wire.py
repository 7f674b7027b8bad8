"""The only module that reaches beneath the public API of aiomqtt and paho.

They connect, encrypt, keep alive and hold the protocol's state. Three things are changed here:

- Acknowledgements wait for the caller, who also sees Session Present, packet ids and the DUP flag.
- The socket is read and written a batch at a time, and is not read while the caller is behind.
- The two packets that pass for every message, PUBLISH and PUBACK, skip paho's objects, each of which builds a lock
  and a table of properties. Every other packet goes through paho.

`tests/mqtt/test_wire.py` fails when the code that this relies on changes.
"""

import asyncio
import socket
import struct
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, cast

import aiomqtt
import paho.mqtt.client as paho

from stream.errors import BeliefstreamError
from stream.readings.messages import Message

_READ_AHEAD, _MESSAGES_AHEAD = 1024 * 1024, 16_384
_READ_SIZE = 64 * 1024
_WRITE_AHEAD = 1024 * 1024
_LARGEST_PACKET = 268_435_455
FAILURE = 0x80
"""The lowest reason code that means a refusal."""
_PUBACK = struct.Struct("!BBH")


class BrokerError(BeliefstreamError):
    """The broker cannot be reached, has refused us, or has gone."""


@dataclass(slots=True)
class Batch:
    """Messages in the order of arrival."""

    messages: list[Message] = field(default_factory=list)
    packet_ids: list[int] = field(default_factory=list)
    """0 for a message that needs no acknowledgement."""
    resent: list[bool] = field(default_factory=list)
    """The DUP flags."""

    def __len__(self) -> int:
        return len(self.messages)

    def __getitem__(self, part: slice) -> "Batch":
        return Batch(self.messages[part], self.packet_ids[part], self.resent[part])


def _read_length(data: bytes, at: int) -> tuple[int, int]:
    """A variable byte integer, and the place after it. Raises IndexError if it has not all come."""
    value = 0
    for shift in (0, 7, 14, 21):
        value |= (data[at] & 127) << shift
        at += 1
        if data[at - 1] < 128:
            return value, at
    raise ConnectionError("this is not MQTT")


@lru_cache(4096)
def _header(command: int, length: int) -> bytes:
    header = [command]
    while length > 127:
        header.append(length & 127 | 128)
        length >>= 7
    return bytes([*header, length])


class Wire(aiomqtt.Client):
    """One connection. It is never reused, so that no acknowledgement outlives the connection it belongs to."""

    def __init__(self, hostname: str, port: int, **options: Any) -> None:
        super().__init__(hostname, port, **options)
        self.v5 = options["protocol"] == aiomqtt.ProtocolVersion.V5
        self.reached = self.session_present = False
        self.window = 100
        """How many QoS 1 publications the broker takes at once."""
        self.largest_packet = _LARGEST_PACKET
        self.lost: str | None = None
        """Why the connection ended."""
        self.unacknowledged: set[int] = set()
        self.on_acknowledged: Callable[[int, int], None] = lambda packet_id, reason_code: None
        self._inbox, self._inbox_bytes = Batch(), 0
        self._partial, self._needed = bytearray(), 0
        self._outgoing: list[bytes] = []
        self._pings_sent = self._pings_answered = 0
        self._reading = self._writing = self._write_scheduled = False
        self._stirred = asyncio.Event()
        self._paho = cast(Any, self._client)
        self._paho.manual_ack_set(True)
        self._paho.disable_logger()
        self._paho._packet_read = self._read_packets
        self._queue_packet, self._paho._packet_queue = self._paho._packet_queue, self._queue_in_order
        self._send_bytes, self._paho._sock_send = self._paho._sock_send, self._send_or_block

    @property
    def waiting(self) -> int:
        return len(self._inbox.messages)

    @property
    def full(self) -> bool:
        """Whether reading has stopped until the next `take`."""
        return self._inbox_bytes >= _READ_AHEAD or self.waiting >= _MESSAGES_AHEAD

    @property
    def congested(self) -> bool:
        return bool(sum(packet["to_process"] for packet in self._paho._out_packet) > _WRITE_AHEAD)

    def take(self) -> Batch:
        batch, self._inbox, self._inbox_bytes = self._inbox, Batch(), 0
        self._watch_socket()
        return batch

    def acknowledge(self, packet_ids: Iterable[int]) -> None:
        self._outgoing += [_PUBACK.pack(paho.PUBACK, 2, packet_id) for packet_id in packet_ids if packet_id]

    def queue(self, publications: Iterable[tuple[str, bytes]], retain: bool) -> int:
        """Publishes at QoS 0 with the next `write`. Returns how many were too large for the broker."""
        command, properties = paho.PUBLISH | retain, b"\0" * self.v5
        outgoing, largest, too_large = self._outgoing, self.largest_packet - 5, 0
        for topic, payload in publications:
            name = topic.encode()
            length = 2 + len(name) + len(properties) + len(payload)
            if length > largest:
                too_large += 1
            else:
                outgoing += _header(command, length), len(name).to_bytes(2), name, properties, payload
        return too_large

    def queue_reliably(self, topic: str, payload: bytes, retain: bool) -> int:
        """Publishes at QoS 1 with the next `write`, and returns the packet id."""
        packet_id: int = self._paho._mid_generate()
        name = topic.encode()
        body = len(name).to_bytes(2) + name + packet_id.to_bytes(2) + b"\0" * self.v5
        self._outgoing += _header(paho.PUBLISH | 2 | retain, len(body) + len(payload)), body, payload
        self.unacknowledged.add(packet_id)
        return packet_id

    def write(self) -> None:
        self._write_scheduled = False
        self._hand_over()
        self._run(self._paho.loop_write)

    def write_soon(self) -> None:
        """Once the caller yields, so that many small publications share a write."""
        if not self._write_scheduled:
            self._write_scheduled = True
            self._loop.call_soon(self.write)

    async def round_trip(self) -> None:
        """Returns once the broker has read all that was written."""
        self._paho._send_simple_command(paho.PINGREQ)
        sent = self._pings_sent
        await self.until(lambda: self._pings_answered >= sent)

    def wake(self) -> None:
        """Has every `until` look at its condition again."""
        self._stirred.set()

    async def until(self, condition: Callable[[], object]) -> None:
        while not condition():
            if self.lost:
                raise BrokerError(self.lost)
            self._stirred.clear()
            await self._stirred.wait()

    def abort(self, reason: str = "the connection is closed") -> None:
        self._paho._sock_close()
        self._end(reason)

    def _end(self, reason: str) -> None:
        self.lost = self.lost or reason
        if not self._disconnected.done():
            self._disconnected.set_result(None)
        if not self._connected.done():
            self._connected.set_exception(aiomqtt.MqttError(self.lost))
            self._connected.exception()  # Nobody may be waiting for it.
        self.wake()

    def _read_packets(self) -> int:
        while True:
            try:
                data = self._paho._sock_recv(_READ_SIZE)
            except BlockingIOError:
                break
            if not data:
                return paho.MQTT_ERR_CONN_LOST
            self._paho._last_bytes_received = time.monotonic()
            self._partial += data
            if len(self._partial) >= self._needed and (error := self._split_packets()):
                return error
            if self.full or self.lost:
                break
        return paho.MQTT_ERR_AGAIN

    def _split_packets(self) -> int:
        data, now, v5 = bytes(self._partial), time.time(), self.v5
        messages, packet_ids, resent = self._inbox.messages, self._inbox.packet_ids, self._inbox.resent
        at, size, error, before = 0, len(data), 0, len(messages)
        self._needed = 0
        while at + 1 < size and not error:
            command, length, start = data[at], data[at + 1], at + 2
            if length > 127:
                try:
                    length, start = _read_length(data, at + 1)
                except IndexError:
                    break
            end = start + length
            if end > size:
                self._needed = end - at
                break
            at = end
            if command == paho.PUBACK and (packet_id := data[start] << 8 | data[start + 1]) in self.unacknowledged:
                self.unacknowledged.remove(packet_id)
                self.on_acknowledged(packet_id, data[start + 2] if length > 2 else 0)
                continue
            if command & 0xF4 != 0x30:  # Anything but a PUBLISH at QoS 0 or 1.
                self._pings_answered += command == paho.PINGRESP
                self._paho._in_packet.update(command=command, packet=data[start:end], remaining_length=length)
                error = self._paho._packet_handle()
                continue
            body = start + 2 + (data[start] << 8 | data[start + 1])
            topic, packet_id = data[start + 2 : body].decode("utf-8", "replace"), 0
            if command & 2:
                packet_id = data[body] << 8 | data[body + 1]
                body += 2
            if v5:
                body = sum(_read_length(data, body)) if data[body] else body + 1
            messages.append(Message(topic, data[body:end], now, command & 1 == 1))
            packet_ids.append(packet_id)
            resent.append(command & 8 == 8)
        del self._partial[:at]
        if len(messages) > before:
            self._inbox_bytes += at
        return error

    def _queue_in_order(self, command: int, packet: bytes, mid: int, qos: int, info: Any = None) -> Any:
        self._pings_sent += command == paho.PINGREQ
        self._hand_over()
        return self._queue_packet(command, packet, mid, qos, info)

    def _hand_over(self) -> None:
        if self._outgoing and not self.lost:
            packet = memoryview(b"".join(self._outgoing))
            self._paho._out_packet.append({"command": 0, "pos": 0, "to_process": len(packet), "packet": packet})
        self._outgoing.clear()

    def _send_or_block(self, data: bytes) -> int:
        # paho's websocket reports a frame that went only in part as 0 bytes, at which paho drops the packet.
        if sent := self._send_bytes(data):
            return int(sent)
        raise BlockingIOError

    def _run(self, step: Callable[[], object]) -> None:
        try:
            step()
        except Exception as error:
            self.abort(str(error) or type(error).__name__)
        self._watch_socket()
        self.wake()

    def _read(self) -> None:
        self._paho.loop_read()
        # TLS may hold decrypted bytes, of which the selector knows nothing.
        while hasattr(self._paho._sock, "pending") and self._paho._sock.pending():
            self._paho.loop_read()

    def _watch_socket(self) -> None:
        if (sock := self._paho._sock) is None:
            return
        reading, writing = not self.full, self._paho.want_write()
        if reading and not self._reading:
            self._loop.add_reader(sock.fileno(), self._run, self._read)
        elif self._reading and not reading:
            self._loop.remove_reader(sock.fileno())
        if writing and not self._writing:
            self._loop.add_writer(sock.fileno(), self.write)
        elif self._writing and not writing:
            self._loop.remove_writer(sock.fileno())
        self._reading, self._writing = reading, writing

    def _start(self) -> None:
        if self.lost:  # The caller gave up while another thread was still connecting.
            self._paho._sock_close()
        else:
            self._misc_task = self._loop.create_task(self._misc_loop())
            self._watch_socket()

    def _on_socket_open(self, client: Any, userdata: Any, sock: Any) -> None:
        getattr(sock, "_socket", sock).setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.reached = True
        self._loop.call_soon_threadsafe(self._start)

    def _on_socket_close(self, client: Any, userdata: Any, sock: Any) -> None:
        self._loop.remove_writer(sock.fileno())
        super()._on_socket_close(client, userdata, sock)

    def _on_socket_register_write(self, client: Any, userdata: Any, sock: Any) -> None:
        self._loop.call_soon_threadsafe(self._watch_socket)

    def _on_socket_unregister_write(self, client: Any, userdata: Any, sock: Any) -> None:
        """`_run` sees to it."""

    def _on_connect(self, client: Any, userdata: Any, flags: Any, reason_code: Any, properties: Any = None) -> None:
        self.session_present = flags.session_present
        if self.v5:
            self.window = min(getattr(properties, "ReceiveMaximum", 1000), 1000)
            self.largest_packet = getattr(properties, "MaximumPacketSize", _LARGEST_PACKET)
        super()._on_connect(client, userdata, flags, reason_code, properties)

    def _on_disconnect(self, client: Any, userdata: Any, flags: Any, reason_code: Any, properties: Any = None) -> None:
        self._end("the connection was closed" if reason_code in (0, "Unspecified error") else str(reason_code).lower())
