"""Marks in the log for when nobody was listening, so that shards take the broker's backlog as the service does."""

import time

from stream.integrations.spark.partitioner import CAUGHT_UP, DOWNTIME, mark_topic
from stream.mqtt.codec import Batch
from stream.mqtt.link import Link
from stream.mqtt.session import Backlog
from stream.readings.messages import Message
from stream.recorder.folder import Folder


class Downtime:
    """Observes the recorder's connections, and writes the marks."""

    def __init__(self, prefix: str, folder: Folder) -> None:
        self._topic, self._folder = mark_topic(prefix), folder
        self._backlog = Backlog(prefix, folder.progress.client_id)
        self._batches, self._listening = 0, False
        self._mark_downtime()

    def connected(self) -> None:
        self._backlog.begin()
        self._mark_downtime()

    async def subscribed(self, link: Link) -> None:
        await link.request([self._backlog.topic])
        self._backlog.mark(link)
        await self._backlog.wait(link, lambda: self._batches)
        self._mark(CAUGHT_UP, time.time())
        self._listening = True

    def written(self, batch: Batch) -> None:
        self._batches += 1
        if self._backlog.end_in(batch) is not None:
            self._backlog.over = True

    def disconnected(self) -> None:
        if self._listening:
            self._mark_downtime()

    def _mark_downtime(self) -> None:
        self._listening = False
        self._mark(b"", 0.0)  # The folder gives it the last message's time, which so reaches every shard.
        self._mark(DOWNTIME, time.time())

    def _mark(self, payload: bytes, now: float) -> None:
        self._folder.write(Batch([Message(self._topic, payload, now)], [0], [False]))
