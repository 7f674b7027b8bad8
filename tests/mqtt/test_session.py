"""The session's backlog."""

import asyncio
from itertools import count

import pytest

from stream.mqtt import session
from stream.mqtt.session import Backlog
from tests.mqtt.peer import Peer


async def test_a_large_backlog_from_a_broker_that_denies_its_session_does_not_hang():
    peer, backlog = Peer(), Backlog("beliefs", "me")
    backlog.begin()
    testing = asyncio.create_task(backlog.test_session(peer.link))
    await asyncio.sleep(0)
    peer.publish("dice/a", bytes(2**20))  # The link now reads no more, so the answer to its ping cannot come.
    await asyncio.wait_for(testing, 5)


@pytest.mark.parametrize("heard_before", [True, False])
async def test_the_end_of_a_long_backlog_is_guessed_only_where_the_marker_may_be_barred(
    monkeypatch, logs, heard_before
):
    monkeypatch.setattr(session, "_MARKER_RETRY", 0)
    peer, backlog, batches = Peer(), Backlog("beliefs", "me"), count()
    backlog.marker_heard = heard_before
    backlog.begin()

    def progress():
        if (number := next(batches)) == 1000:
            backlog.over = backlog.end_in(peer.received) is not None
        return number

    await backlog.wait(peer.link, progress)
    assert bool(logs("the end of the backlog is a guess")) != heard_before
