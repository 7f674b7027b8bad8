"""The session's backlog."""

import asyncio

from stream.mqtt.session import Backlog
from tests.mqtt.peer import Peer


async def test_a_large_backlog_from_a_broker_that_denies_its_session_does_not_hang():
    peer, backlog = Peer(), Backlog("beliefs", "me")
    backlog.begin()
    testing = asyncio.create_task(backlog.test_session(peer.link))
    await asyncio.sleep(0)
    peer.publish("dice/a", bytes(2**20))  # The link now reads no more, so the answer to its ping cannot come.
    await asyncio.wait_for(testing, 5)
