"""A link whose broker is the test itself, with no socket."""

from unittest.mock import Mock

from stream.mqtt.codec import PINGREQ, PINGRESP, Batch, Codec
from stream.mqtt.link import Link
from stream.mqtt.refusals import RefusedTopics


class Peer:
    def __init__(self):
        self.link, self.received = Link(True, RefusedTopics()), Batch()
        self.link.connection_made(Mock(write=self._read))

    def _read(self, data):
        for kind, _ in Codec(True).read(data, 0, self.received):
            if kind == PINGREQ and not self.link.full:
                self.link.data_received(bytes([PINGRESP << 4, 0]))

    def publish(self, topic, payload):
        self.link.data_received(Codec(True).publish_reliably(1, topic, payload, False))

    def acknowledge(self, packet_id, reason_code=0):
        self.link.data_received(b"\x40\x03" + packet_id.to_bytes(2) + bytes([reason_code]))
