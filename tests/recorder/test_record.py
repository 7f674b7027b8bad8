"""The recorder tells a session that the broker forgot from one that it only denies having."""

import asyncio
import json

import pytest

from stream.config.broker import Broker
from stream.mqtt.connection import Session, connect
from stream.mqtt.link import Link
from stream.recorder.folder import Folder
from stream.recorder.record import record_to_folder


async def record_briefly(broker, path):
    """Until the session has been judged. Gives the payloads recorded so far."""
    judged = asyncio.Event()

    class Observer:
        connected = disconnected = written = lambda *_: None

        async def subscribed(self, link):
            await link.round_trip()
            judged.set()

    with Folder.writing(path) as folder:
        work = record_to_folder(broker, "beliefs", ["lot/+"], folder, 60, lambda: None, observer=Observer())
        task = asyncio.create_task(work)
        await asyncio.wait_for(judged.wait(), 30)
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)
    return [json.loads(line)["payload"] for file in sorted(path.glob("0*")) for line in file.read_text().splitlines()]


@pytest.mark.parametrize("forgets", [False, True])
async def test_only_a_session_that_is_really_gone_raises_the_alarm(
    mosquitto, client, tmp_path, logs, monkeypatch, forgets
):
    monkeypatch.setattr(Link, "session_present", False)  # as on ActiveMQ
    broker, path = Broker.parse(mosquitto.url), tmp_path / "feed"
    await record_briefly(broker, path)
    client.send([("lot/a", "ok")] * 3)
    if forgets:
        async with connect(broker, Session(Folder(path).progress.client_id, kept=False)):
            pass
    assert await record_briefly(broker, path) == ([] if forgets else ["ok"] * 3)
    assert len(logs("the broker forgot our session")) == forgets
