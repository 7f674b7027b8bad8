import asyncio
from contextlib import asynccontextmanager

import orjson
import pytest

from stream.config.broker import Broker
from stream.integrations.spark import sink as sink_module
from stream.integrations.spark.sink import Sink, SinkRow
from stream.mqtt.connection import stay_connected
from tests.brokers import Client, wait_for


def estimate(epoch, revision, entity="a"):
    return SinkRow(f"beliefs/e/{entity}", orjson.dumps({"epoch": epoch, "revision": revision}), "estimate")


@asynccontextmanager
async def sink_on(broker):
    sink = Sink("beliefs/_status")
    task = asyncio.create_task(stay_connected(Broker.parse(broker.url), None, sink.serve))
    yield sink
    await sink.sign_off()
    task.cancel()
    await asyncio.gather(task, return_exceptions=True)


async def test_a_batch_sent_again_never_takes_an_estimate_back(mosquitto, client):
    client.watch("beliefs/#")
    cleared = SinkRow("beliefs/e/a", b"", "estimate")
    batch = [estimate(1, 7), cleared, estimate(2, 1), estimate(2, 2), estimate(2, 3), estimate(1, 1, "b")]
    for rows in batch[:4], batch, batch:
        async with sink_on(mosquitto) as sink:
            await sink.send(rows)
    wait_for(lambda: client.seen["beliefs/_status"] == [b"online", b"offline"] * 3)
    assert client.seen["beliefs/e/a"] == [row.payload for row in batch[:5]]
    assert client.seen["beliefs/e/b"] == [batch[5].payload]


async def test_thousands_of_topics_are_checked(mosquitto, client):
    client.watch("beliefs/#")
    for _ in range(2):
        async with sink_on(mosquitto) as sink:
            await sink.send([estimate(1, 1, entity) for entity in range(2500)])
    wait_for(lambda: len(client.seen["beliefs/_status"]) == 4)
    assert [len(client.seen[f"beliefs/e/{entity}"]) for entity in range(2500)] == [1] * 2500


async def test_a_batch_waits_for_the_broker(mosquitto, client):
    client.watch("beliefs/#")
    async with sink_on(mosquitto) as sink:
        await sink.send([estimate(1, 1)])
        mosquitto.stop()
        sending = asyncio.create_task(sink.send([SinkRow("beliefs/e/a/segments", b'{"first": 1}', "segment")]))
        assert (await asyncio.wait([sending], timeout=0.5))[1]
        mosquitto.start()
        await sending
    assert wait_for(lambda: client.on("beliefs/e/a/segments")) == [{"first": 1}]


@pytest.mark.parametrize(("room", "entities"), [(1000, "ab"), (30, "a")])
async def test_a_broker_that_lost_its_estimates_gets_the_latest_again(start_mosquitto, monkeypatch, room, entities):
    monkeypatch.setattr(sink_module, "_KEPT_BYTES", room)
    broker = start_mosquitto(persistence="false")
    async with sink_on(broker) as sink:
        await sink.send([estimate(1, 1, "a"), estimate(1, 1, "b"), estimate(1, 1, "c")])
        await sink.send([SinkRow("beliefs/e/c", b"", "estimate"), estimate(1, 2, "a")])
        broker.stop()
        broker.start()
        await sink.send([estimate(1, 1, "d")])
    with Client(broker.port) as client:
        client.watch("beliefs/e/#")
        client.send([("beliefs/e/end", "1")])
        wait_for(lambda: client.seen["beliefs/e/end"])
    assert set(client.seen) == {f"beliefs/e/{entity}" for entity in (*entities, "d", "end")}
    assert client.on("beliefs/e/a") == [{"epoch": 1, "revision": 2}]


async def test_a_flood_of_rejections_is_cut_short(mosquitto, client):
    client.watch("beliefs/#")
    report = orjson.dumps({"estimator": "e", "topic": "lot/a", "reason": "no"})
    async with sink_on(mosquitto) as sink:
        await sink.send([SinkRow("beliefs/_rejected", report, "rejection")] * 1000)
    wait_for(lambda: b"offline" in client.seen["beliefs/_status"])
    assert len(client.seen["beliefs/_rejected"]) == 20
