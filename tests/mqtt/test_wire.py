"""What stream/mqtt/wire.py assumes about aiomqtt and paho."""

import hashlib
import inspect

import aiomqtt
import paho.mqtt.client as paho
import pytest
from hypothesis import given
from hypothesis import strategies as st
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from stream.mqtt.wire import Wire

RELIED_ON = {
    aiomqtt.Client: "__init__ __aenter__ __aexit__ _misc_loop _on_connect _on_socket_open _on_socket_close",
    paho.Client: "loop_read loop_write want_write _packet_read _packet_write _packet_handle _packet_queue _sock_recv "
    "_sock_send _sock_close _send_publish _send_simple_command _check_keepalive _mid_generate",
    paho._WebsocketWrapper: "__init__ _send_impl _recv_impl pending",
}


def test_the_libraries_have_not_changed_beneath_us():
    source = "".join(
        inspect.getsource(getattr(kind, name)) for kind, names in RELIED_ON.items() for name in names.split()
    )
    assert hashlib.sha256(source.encode()).hexdigest()[:16] == "729479a3cd360aef", "read wire.py against the new code"


def written_by_paho(protocol, publications, resent=False):
    client, packets = paho.Client(paho.CallbackAPIVersion.VERSION2, protocol=protocol), []
    client._packet_queue = lambda _command, packet, *_: packets.append(bytes(packet))
    client._sock = object()
    for topic, payload, qos, retain, packet_id, properties in publications:
        client._send_publish(packet_id, topic.encode(), payload, qos, retain, resent, None, properties)
    client._sock = None
    return b"".join(packets)


def long_properties():
    properties = Properties(PacketTypes.PUBLISH)
    properties.UserProperty = "note", "n" * 200
    return properties


PUBLICATIONS = st.lists(
    st.tuples(
        st.text("aé/", min_size=1, max_size=200),
        st.binary(max_size=200) | st.just(bytes(17_000)),
        st.integers(0, 1),
        st.booleans(),
        st.integers(1, 65_535),
        st.sampled_from([None, long_properties()]),
    ),
    max_size=6,
)


@pytest.mark.parametrize("protocol", [aiomqtt.ProtocolVersion.V5, aiomqtt.ProtocolVersion.V311])
@given(publications=PUBLICATIONS, piece=st.sampled_from([1, 2, 3, 50, 10**6]), resent=st.booleans())
async def test_it_reads_what_paho_writes_however_it_is_cut(protocol, publications, piece, resent):
    def receive(_size):
        if not pieces:
            raise BlockingIOError
        return pieces.pop()

    data = written_by_paho(protocol, publications, resent)
    pieces = [data[start : start + piece] for start in range(0, len(data), piece)][::-1]
    wire = Wire("127.0.0.1", 1, protocol=protocol)
    wire._paho._sock_recv = receive
    wire._read_packets()
    batch = wire.take()
    assert [(m.topic, m.payload, m.retained) for m in batch.messages] == [(p[0], p[1], p[3]) for p in publications]
    assert batch.packet_ids == [qos and packet_id for _, _, qos, _, packet_id, _ in publications]
    assert batch.resent == [resent] * len(publications)


@pytest.mark.parametrize("protocol", [aiomqtt.ProtocolVersion.V5, aiomqtt.ProtocolVersion.V311])
@given(publications=PUBLICATIONS)
async def test_it_writes_what_paho_writes(protocol, publications):
    wire = Wire("127.0.0.1", 1, protocol=protocol)
    plain = []
    for topic, payload, qos, retain, *_ in publications:
        packet_id = wire.queue_reliably(topic, payload, retain) if qos else wire.queue([(topic, payload)], retain)
        plain.append((topic, payload, qos, retain, packet_id, None))
    assert b"".join(wire._outgoing) == written_by_paho(protocol, plain)
