"""The codec against paho, over a real socket and through paho's public calls."""

import socket
import tracemalloc

import paho.mqtt.client as paho
import pytest
from hypothesis import given
from hypothesis import strategies as st
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.subscribeoptions import SubscribeOptions

from stream.mqtt.codec import GOODBYE, MALFORMED, Batch, Codec, Login


def written_by_paho(v5, act):
    """The CONNECT, and all that follows it."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        protocol, more = (paho.MQTTv5, {}) if v5 else (paho.MQTTv311, {"clean_session": False})
        client = paho.Client(paho.CallbackAPIVersion.VERSION2, "me", protocol=protocol, **more)
        client.username_pw_set("änn", "sesame")
        client.will_set("status", b"offline", 1, True)
        properties = Properties(PacketTypes.CONNECT)
        properties.ReceiveMaximum, properties.SessionExpiryInterval = 16_384, 60
        client.connect(*server.getsockname(), 30, **({"clean_start": False, "properties": properties} if v5 else {}))
        with server.accept()[0] as peer:
            login = peer.recv(1000)
            act(client)
            client.disconnect()
            return login, b"".join(iter(lambda: peer.recv(1 << 20), b"")).removesuffix(GOODBYE)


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
    ),
    max_size=4,
)


@pytest.mark.parametrize("v5", [True, False])
@given(publications=PUBLICATIONS, piece=st.sampled_from([1, 2, 3, 50, 10**6]))
def test_it_reads_what_paho_writes_however_it_is_cut(v5, publications, piece):
    properties, ids = long_properties() if v5 else None, []
    _, data = written_by_paho(v5, lambda to: ids.extend(to.publish(*each, properties).mid for each in publications))
    codec, batch = Codec(v5), Batch()
    assert not any(codec.read(data[start : start + piece], 0, batch) for start in range(0, len(data), piece))
    assert [(m.topic, m.payload, m.retained) for m in batch.messages] == [(p[0], p[1], p[3]) for p in publications]
    assert batch.packet_ids == [each[2] and packet_id for each, packet_id in zip(publications, ids, strict=True)]


@pytest.mark.parametrize("v5", [True, False])
@given(publications=PUBLICATIONS)
def test_it_writes_what_paho_writes(v5, publications):
    codec, ours = Codec(v5), []

    def act(client):
        for topic, payload, qos, retain in publications:
            packet_id = client.publish(topic, payload, qos, retain).mid
            reliably = [codec.publish_reliably(packet_id, topic, payload, retain)]
            ours.extend(reliably if qos else codec.publish([(topic, payload)], retain, 10**6)[0])
        options = SubscribeOptions(1, noLocal=True, retainAsPublished=True) if v5 else 1
        ours.append(codec.subscribe(client.subscribe([("é/#", options)])[1], [("é/#", True, True)]))
        ours.append(codec.unsubscribe(client.unsubscribe(["a", "b"])[1], ["a", "b"]))

    login, rest = written_by_paho(v5, act)
    assert rest == b"".join(ours)
    assert login == codec.connect(Login("me", 30, "änn", "sesame", 60, ("status", b"offline")))


def test_the_terms_of_a_connack():
    properties = Properties(PacketTypes.CONNACK)
    properties.ReceiveMaximum, properties.MaximumQoS, properties.RetainAvailable = 32, 0, 0
    properties.SessionExpiryInterval, properties.MaximumPacketSize = 86_400, 1000
    terms = Codec(True).terms(b"\1\0" + properties.pack())
    assert (terms.session_present, terms.window, terms.qos, terms.retain) == (True, 32, 0, False)
    assert (terms.session_expiry, terms.largest_packet) == (86_400, 1000)
    assert [Codec(True).terms(bytes([0, code])).reason_code for code in (0, 1, 5)] == [0, 0x84, 0x87]


@given(st.binary(max_size=40), st.sampled_from([0x30, 0x32, 0x20, 0x90]), st.booleans())
def test_nonsense_is_read_or_known_as_malformed(body, first, v5):
    codec, batch = Codec(v5), Batch()
    try:
        others = codec.read(bytes([first, len(body)]) + body, 0, batch)
        for _, packet in others:
            codec.terms(packet) if first == 0x20 else codec.answers(packet)
    except MALFORMED:
        assert not batch.messages
    else:
        assert len(batch) + len(others) == 1


@pytest.mark.parametrize("v5", [True, False])
@pytest.mark.parametrize("piece", [4099, 2**18])
def test_of_an_oversized_payload_only_the_start_and_the_fingerprint_are_kept(v5, piece):
    codec, whole, batch = Codec(v5), Batch(), Batch()
    payloads = b"before", bytes(20_000_000) + b"1", bytes(20_000_000) + b"2", b"after"
    data = b"".join(codec.publish_reliably(number, "t", each, False) for number, each in enumerate(payloads, 1))
    Codec(v5).read(data, 0, whole)
    codec.limit_payloads(1000)
    tracemalloc.start()
    for start in range(0, len(data), piece):
        codec.read(data[start : start + piece], 0, batch)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 4_000_000
    assert [each.payload for each in batch.messages] == [each[:1001] for each in payloads]
    assert batch.packet_ids == [1, 2, 3, 4]
    assert batch[2:].fingerprints(batch.messages[2:]) == whole.fingerprints(whole.messages)[2:]
