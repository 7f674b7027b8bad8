"""MQTT 3.1.1 and 5 packets as bytes, and back. It does no I/O.

Only what a client at QoS 0 and 1 needs is here. paho's classes read and write MQTT 5's properties and reason codes.
"""

import struct
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from paho.mqtt import MQTTException
from paho.mqtt.properties import MalformedPacket, Properties  # type: ignore[attr-defined]
from paho.mqtt.reasoncodes import ReasonCode
from xxhash import xxh3_64, xxh3_64_intdigest

from stream.readings.messages import Message

CONNECT, CONNACK, PUBLISH, PUBACK = 1, 2, 3, 4
SUBSCRIBE, SUBACK, UNSUBSCRIBE, UNSUBACK, PINGREQ, PINGRESP, DISCONNECT = range(8, 15)
PING, GOODBYE = bytes([PINGREQ << 4, 0]), bytes([DISCONNECT << 4, 0])
FAILURE = 0x80
"""The lowest reason code that means a refusal."""
NOT_AUTHORIZED, TOO_LARGE, QUOTA_EXCEEDED = 0x87, 0x95, 0x97
LARGEST_PACKET = 268_435_455
MALFORMED = (IndexError, KeyError, ValueError, struct.error, MQTTException, MalformedPacket)
"""What reading a packet raises if it is not MQTT."""

_PUBACK = struct.Struct("!BBH")
_CONNACK_CODES = {0: 0, 1: 0x84, 2: 0x85, 3: 0x88, 4: 0x86, 5: NOT_AUTHORIZED}
"""MQTT 3.1.1's return codes, as MQTT 5's reason codes."""
_RECEIVE_MAXIMUM = 16_384
_ROOM_FOR_HEADERS = 256 * 1024
_properties: Any = Properties
_reason_code: Any = ReasonCode


@dataclass(slots=True)
class Batch:
    """Messages in the order of arrival."""

    messages: list[Message] = field(default_factory=list)
    packet_ids: list[int] = field(default_factory=list)
    """0 for a message that needs no acknowledgement."""
    resent: list[bool] = field(default_factory=list)
    """The DUP flags."""
    cut: list[tuple[Message, int]] = field(default_factory=list)
    """The messages that have only the start of their payload, each with the fingerprint of the whole."""

    def __len__(self) -> int:
        return len(self.messages)

    def __getitem__(self, part: slice) -> "Batch":
        messages = self.messages[part]
        cut = [each for each in self.cut if id(each[0]) in map(id, messages)]
        return Batch(messages, self.packet_ids[part], self.resent[part], cut)

    def fingerprints(self, messages: list[Message]) -> list[int]:
        """Of some of its messages: a hash of each one's topic and payload."""
        found = [xxh3_64_intdigest(message.payload, xxh3_64_intdigest(message.topic.encode())) for message in messages]
        if self.cut:
            whole = {id(message): fingerprint for message, fingerprint in self.cut}
            return list(map(whole.get, map(id, messages), found))
        return found


class _Oversized:
    """A publication of which only the start is kept, while the rest goes by."""

    def __init__(self, start: Batch, kept: int, left: int) -> None:
        (message,), self._start, self.left = start.messages, start, left
        self._hash = xxh3_64(message.payload, xxh3_64_intdigest(message.topic.encode()))
        message.payload = message.payload[:kept]

    def read(self, received: bytes) -> bytes:
        """Returns what comes after it."""
        own, rest = received[: self.left], received[self.left :]
        self._hash.update(own)
        self.left -= len(own)
        return rest

    def add_to(self, inbox: Batch, now: float) -> None:
        (message,) = self._start.messages
        message.time = now
        inbox.messages.append(message)
        inbox.packet_ids += self._start.packet_ids
        inbox.resent += self._start.resent
        inbox.cut.append((message, self._hash.intdigest()))


@dataclass(frozen=True, slots=True)
class Terms:
    """What a broker's CONNACK allows. MQTT 3.1.1 can say only the first two."""

    reason_code: int = 0
    session_present: bool = False
    window: int = 100
    """How many QoS 1 publications it takes at once."""
    largest_packet: int = LARGEST_PACKET
    qos: int = 1
    retain: bool = True
    session_expiry: int | None = None
    keepalive: int | None = None


@dataclass(frozen=True, slots=True)
class Login:
    """What a CONNECT says."""

    client_id: str
    keepalive: int
    username: str | None = field(default=None, repr=False)
    password: str | None = field(default=None, repr=False)
    session_expiry: int = 0
    """0 for a session that starts clean and ends with the connection."""
    will: tuple[str, bytes] | None = None
    will_qos: int = 1
    will_retain: bool = True


@lru_cache(4096)
def _header(first: int, length: int) -> bytes:
    header = [first]
    while length > 127:
        header.append(length & 127 | 128)
        length >>= 7
    return bytes([*header, length])


def _packet(first: int, *parts: bytes) -> bytes:
    return _header(first, sum(map(len, parts))) + b"".join(parts)


def _sized(value: str | bytes) -> bytes:
    data = value.encode() if isinstance(value, str) else value
    return len(data).to_bytes(2) + data


def _read_length(data: bytes, at: int) -> tuple[int, int]:
    """A variable byte integer, and the place after it. Raises IndexError if it has not all come."""
    value = 0
    for shift in (0, 7, 14, 21):
        value |= (data[at] & 127) << shift
        at += 1
        if data[at - 1] < 128:
            return value, at
    raise ValueError("a length of more than four bytes")


def reason_of(kind: int, code: int) -> str:
    try:
        return str(_reason_code(kind, identifier=code))
    except MALFORMED:
        return f"Reason code {code}"


def refusal_of(puback_code: int) -> str | None:
    """Why a publication was refused, or None if it was not."""
    if puback_code == TOO_LARGE:
        return "larger than the broker takes"
    return reason_of(PUBACK, puback_code).lower() if puback_code >= FAILURE else None


class Codec:
    """One connection's packets. It keeps the start of a packet until the rest has come."""

    def __init__(self, v5: bool) -> None:
        self.v5 = v5
        self._no_properties = b"\0" * v5
        self._partial, self._needed = bytearray(), 0
        self._largest_payload = LARGEST_PACKET
        self._oversized: _Oversized | None = None

    def limit_payloads(self, largest: int) -> None:
        """Of one that is far larger, only a byte more than this is kept, which is enough to reject it."""
        self._largest_payload, self._needed = largest, 0

    def connect(self, login: Login) -> bytes:
        flags, parts = (login.session_expiry == 0) << 1, [_sized(login.client_id)]
        if login.will:
            flags |= 4 | login.will_qos << 3 | login.will_retain << 5
            parts += self._no_properties, _sized(login.will[0]), _sized(login.will[1])
        for bit, credential in (128, login.username), (64, login.password):
            if credential is not None:
                flags |= bit
                parts.append(_sized(credential))
        properties = _properties(CONNECT)
        properties.ReceiveMaximum, properties.SessionExpiryInterval = _RECEIVE_MAXIMUM, login.session_expiry
        start = _sized("MQTT") + struct.pack("!BBH", 4 + self.v5, flags, login.keepalive)
        return _packet(CONNECT << 4, start, bytes(properties.pack()) if self.v5 else b"", *parts)

    def terms(self, connack: bytes) -> Terms:
        present, code = connack[0] & 1 == 1, connack[1]
        if not self.v5 or len(connack) == 2:  # A broker that lacks MQTT 5 refuses it in the older form.
            return Terms(code if code >= FAILURE else _CONNACK_CODES.get(code, FAILURE), present)
        said, _ = _properties(CONNACK).unpack(connack[2:])
        return Terms(
            code,
            present,
            min(getattr(said, "ReceiveMaximum", 1000), 1000),
            getattr(said, "MaximumPacketSize", LARGEST_PACKET),
            min(getattr(said, "MaximumQoS", 1), 1),
            getattr(said, "RetainAvailable", 1) == 1,
            getattr(said, "SessionExpiryInterval", None),
            getattr(said, "ServerKeepAlive", None),
        )

    def subscribe(self, packet_id: int, filters: Iterable[tuple[str, bool, bool]]) -> bytes:
        """At QoS 1. Each filter comes with MQTT 5's options No Local and Retain As Published."""
        parts = (
            _sized(topic) + bytes([1 | (no_local << 2 | flag << 3) * self.v5]) for topic, no_local, flag in filters
        )
        return _packet(SUBSCRIBE << 4 | 2, packet_id.to_bytes(2), self._no_properties, *parts)

    def unsubscribe(self, packet_id: int, filters: Iterable[str]) -> bytes:
        return _packet(UNSUBSCRIBE << 4 | 2, packet_id.to_bytes(2), self._no_properties, *map(_sized, filters))

    def answers(self, suback: bytes) -> bytes:
        """The reason code for each filter."""
        return suback[sum(_read_length(suback, 2)) if self.v5 else 2 :]

    def acknowledgements(self, packet_ids: Iterable[int]) -> list[bytes]:
        return [_PUBACK.pack(PUBACK << 4, 2, packet_id) for packet_id in packet_ids if packet_id]

    def publish(self, publications: Sequence[tuple[str, bytes]], retain: bool, largest: int) -> tuple[list[bytes], int]:
        """At QoS 0: the pieces of the packets, and how many were left out for being larger than `largest`."""
        first, properties, largest = PUBLISH << 4 | retain, self._no_properties, largest - 5
        pieces: list[bytes] = []
        for topic, payload in publications:
            name = topic.encode()
            length = 2 + len(name) + len(properties) + len(payload)
            if length <= largest:
                pieces += _header(first, length), len(name).to_bytes(2), name, properties, payload
        return pieces, len(publications) - len(pieces) // 5

    def publish_reliably(self, packet_id: int, topic: str, payload: bytes, retain: bool) -> bytes:
        return _packet(PUBLISH << 4 | 2 | retain, _sized(topic), packet_id.to_bytes(2), self._no_properties, payload)

    def read(self, received: bytes, now: float, inbox: Batch) -> list[tuple[int, bytes]]:
        """Adds the messages to `inbox`, and returns the kind and the body of every other packet."""
        if self._oversized:
            received = self._oversized.read(received)
            if self._oversized.left:
                return []
            self._oversized.add_to(inbox, now)
            self._oversized = None
        if len(self._partial) + len(received) < self._needed:
            self._partial += received
            return []
        data, v5, others = b"".join([self._partial, received]) if self._partial else received, self.v5, []
        self._partial.clear()
        messages, packet_ids, resent = inbox.messages, inbox.packet_ids, inbox.resent
        at, size, self._needed = 0, len(data), 0
        while at + 1 < size:
            first, length, start = data[at], data[at + 1], at + 2
            if length > 127:
                try:
                    length, start = _read_length(data, at + 1)
                except IndexError:
                    break
            end = start + length
            if end > size:
                self._needed = min(end, start + self._largest_payload + _ROOM_FOR_HEADERS) - at
                if size - at >= self._needed:
                    self._oversized = self._cut_short(first, data[start:], end - size)
                    self._needed, at = (0, size) if self._oversized else (end - at, at)
                break
            at = end
            if first & 0xF4 != 0x30:  # Anything but a PUBLISH at QoS 0 or 1.
                others.append((first >> 4, data[start:end]))
                continue
            body = start + 2 + (data[start] << 8 | data[start + 1])
            topic, packet_id = data[start + 2 : body].decode("utf-8", "replace"), 0
            if first & 2:
                packet_id = data[body] << 8 | data[body + 1]
                body += 2
            if v5:
                body = sum(_read_length(data, body)) if data[body] else body + 1
            if body > end:
                raise ValueError("a topic that is longer than its packet")
            messages.append(Message(topic, data[body:end], now, first & 1 == 1))
            packet_ids.append(packet_id)
            resent.append(first & 8 == 8)
        self._partial = bytearray(data[at:])
        return others

    def _cut_short(self, first: int, start: bytes, left: int) -> _Oversized | None:
        """None unless it is the payload that makes the packet so large."""
        batch = Batch()
        with suppress(*MALFORMED):
            Codec(self.v5).read(_packet(first, start), 0.0, batch)
        if batch and len(batch.messages[0].payload) > self._largest_payload:
            return _Oversized(batch, self._largest_payload + 1, left)
        return None
