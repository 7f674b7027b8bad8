"""What goes out, to a broker that the test plays."""

import asyncio

from stream import parse_config
from stream.service import publisher
from stream.service.stats import Stats
from stream.store.database import Store
from stream.store.durable_engine import DurableEngine
from stream.store.journal import Entry
from tests.mqtt.peer import Peer
from tests.service.examples import PUMPS
from tests.support import as_messages


async def test_segments_that_a_broker_throttles_are_sent_again(tmp_path, monkeypatch):
    monkeypatch.setattr(publisher, "_THROTTLED_FOR", 0.01)
    with Store.writing(tmp_path / "store.db") as store:
        durable, peer = DurableEngine(store, parse_config({"estimators": {"pumps": PUMPS}}, tmp_path)), Peer()
        durable.run(Entry(as_messages(("pumps/a", str(noise)) for noise in [0] * 9 + [5] * 9 + [0] * 9)))
        sending = asyncio.create_task(publisher.Publisher(peer.link, durable, Stats(), bool).deliver_outbox())
        for sent, reason_code in (2, 0x97), (4, 0):
            async with asyncio.timeout(5):
                while len(peer.received) < sent:  # noqa: ASYNC110
                    await asyncio.sleep(0.001)
            for packet_id in peer.received.packet_ids[-2:]:
                peer.acknowledge(packet_id, reason_code)
        sending.cancel()
    assert peer.received.messages[:2] == peer.received.messages[2:] and not durable.outbox.waiting
