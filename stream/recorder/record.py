"""Writes what arrives from the broker, and acknowledges it once it is written. Both run until they are cancelled."""

import asyncio
from collections.abc import Callable
from contextlib import ExitStack
from itertools import groupby
from typing import BinaryIO, Protocol

from stream.config.broker import Broker
from stream.logs import Sparingly
from stream.mqtt.codec import Batch
from stream.mqtt.connection import Session, stay_connected
from stream.mqtt.link import Link
from stream.mqtt.losses import log_forgotten_session, log_loss
from stream.mqtt.session import Backlog, time_to_confirm
from stream.mqtt.tasks import together
from stream.recorder.folder import Folder
from stream.recordings.line import as_line


class RecorderObserver(Protocol):
    """Follows each connection of a recorder."""

    def connected(self) -> None: ...

    async def subscribed(self, link: Link, /) -> None: ...

    def written(self, batch: Batch, /) -> None: ...

    def disconnected(self) -> None: ...


async def _drain(link: Link, write: Callable[[Batch], None]) -> None:
    while True:
        await link.until(lambda: link.waiting)
        write(batch := link.take())
        link.acknowledge(batch.packet_ids)
        link.write()


async def record_to_file(
    broker: Broker, filters: list[str], file: BinaryIO, on_subscribed: Callable[[], object]
) -> None:
    def write(batch: Batch) -> None:
        file.write(b"".join(map(as_line, batch.messages)))
        file.flush()

    await listen(broker, filters, write, on_subscribed)


async def listen(
    broker: Broker, filters: list[str], write: Callable[[Batch], None], on_subscribed: Callable[[], object]
) -> None:
    """Without a session, so the broker keeps nothing for it."""

    async def subscribe(link: Link) -> None:
        await link.listen(filters)
        on_subscribed()

    async def record(link: Link) -> None:
        await together(_drain(link, write), subscribe(link))

    await stay_connected(broker, None, record, patient=False)


async def record_to_folder(
    broker: Broker,
    prefix: str,
    filters: list[str],
    folder: Folder,
    span: float,
    on_subscribed: Callable[[], object],
    *,
    patient: bool = False,
    observer: RecorderObserver | None = None,
) -> None:
    """In a persistent session, with a new file every `span` seconds. Its notes to itself go under `prefix`."""
    sparingly, backlog, batches = Sparingly(), Backlog(prefix, folder.progress.client_id), 0

    async def subscribe(link: Link) -> None:
        if not backlog.over:
            await backlog.test_session(link)
        if stale := set(folder.progress.filters) - set(filters):
            await link.forget(sorted(stale))
        folder.progress.filters = filters
        folder.save_progress()
        await link.listen(filters)
        await link.request([backlog.topic])
        on_subscribed()
        if not backlog.over:
            backlog.mark(link)
            await backlog.wait(link, lambda: batches)
            if not backlog.session_found:
                log_forgotten_session()
        if observer:
            await observer.subscribed(link)

    def write(batch: Batch) -> None:
        nonlocal batches
        batches, end = batches + 1, 0
        for own, run in groupby(message.topic == backlog.topic for message in batch.messages):
            part = batch[end : (end := end + len(list(run)))]
            log_loss(folder.pass_over(part) if own else folder.write(part), sparingly)
        backlog.over |= backlog.end_in(batch) is not None
        if observer:
            observer.written(batch)

    async def confirm(link: Link) -> None:
        while True:
            await time_to_confirm(link, folder.redeliveries)
            if folder.redeliveries.confirmable:
                recorded = folder.redeliveries.recorded
                await link.round_trip()
                folder.confirm(recorded)

    async def record(link: Link) -> None:
        backlog.begin()
        backlog.over = not folder.resume(link.session_present)  # Its end matters only while the session is in doubt.
        with ExitStack() as stack:
            if observer:
                observer.connected()
                stack.callback(observer.disconnected)
            await together(_drain(link, write), subscribe(link), confirm(link))

    async def roll() -> None:
        while True:
            await asyncio.sleep(min(span / 4, 1))
            folder.roll(older_than=span)

    await together(stay_connected(broker, Session(folder.progress.client_id), record, patient=patient), roll())
