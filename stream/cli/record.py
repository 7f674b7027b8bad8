"""`record`: saves a feed as JSON lines, for `replay`, `fit` or Spark."""

import argparse
import asyncio
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import BinaryIO

import structlog
from pydantic import TypeAdapter, ValidationError

from stream.cli.live_options import add_live_options, config_and_broker, duration, run_until_stopped
from stream.config import source
from stream.config.root import Config
from stream.errors import BeliefstreamError
from stream.readings.router import Router
from stream.readings.topics import TopicPattern, disjoint_filters
from stream.service.connection import Link, Session, stay_connected
from stream.service.logs import configure_logs
from stream.service.recording import Folder, as_line
from stream.service.reports import Reports
from stream.service.stats import Stats
from stream.service.tasks import together
from stream.service.wire import Batch, BrokerError

log = structlog.get_logger()


def configure(parser: argparse.ArgumentParser) -> None:
    add_live_options(parser, "record what this config listens to, commands included")
    parser.add_argument(
        "--topic", metavar="FILTER", action="append", help="may be repeated; default: the config's, or #"
    )
    target = parser.add_mutually_exclusive_group()
    target.add_argument("--output", metavar="FILE", type=Path, help="append to this file; default: standard output")
    target.add_argument(
        "--folder", metavar="DIR", type=Path, help="write rolling files, and miss nothing while stopped"
    )
    parser.add_argument("--roll", metavar="DURATION", type=duration, default=10, help="a file's span; default: 10s")


def run(args: argparse.Namespace) -> None:
    configure_logs()
    config, broker = config_and_broker(args)
    filters, session = _filters(args.topic, config), None
    with ExitStack() as stack:
        if args.folder:
            folder = stack.enter_context(Folder.writing(args.folder))
            session = Session(folder.progress.client_id)
            record = partial(_record_to_folder, folder, filters, args.roll, Reports(Stats()))
        else:
            file = stack.enter_context(args.output.open("ab")) if args.output else sys.stdout.buffer
            record = partial(_record_to_file, file, filters)
        run_until_stopped(stay_connected(broker, session, record, patient=False), args.seconds)


def _filters(topics: Sequence[str] | None, config: Config | None) -> list[str]:
    if config and not topics:
        return disjoint_filters([*Router(config).filters, f"{config.prefix}/_command/+/+/+"])
    try:
        patterns = TypeAdapter(list[source.TopicPattern]).validate_python(topics or ["#"])
    except ValidationError as error:
        raise BeliefstreamError(f"--topic: {error.errors()[0]['msg'].removeprefix('Value error, ')}") from None
    return disjoint_filters(TopicPattern(pattern).filter for pattern in patterns)


async def _drain(link: Link, write: Callable[[Batch], None]) -> None:
    while True:
        await link.until(lambda: link.waiting)
        write(batch := link.take())
        link.acknowledge(batch.packet_ids)
        link.write()


async def _subscribe(link: Link, filters: list[str]) -> None:
    await link.listen(filters)
    log.info("recording", filters=filters)


async def _record_to_file(file: BinaryIO, filters: list[str], link: Link) -> None:
    def write(batch: Batch) -> None:
        file.write(b"".join(map(as_line, batch.messages)))
        file.flush()

    await together(_drain(link, write), _subscribe(link, filters))


async def _record_to_folder(folder: Folder, filters: list[str], span: float, reports: Reports, link: Link) -> None:
    async def subscribe() -> None:
        if stale := set(folder.progress.filters) - set(filters):
            await link.forget(sorted(stale))
        folder.progress.filters = filters
        folder.save_progress()
        await _subscribe(link, filters)

    async def roll() -> None:
        while True:
            await asyncio.sleep(min(span / 4, 1))
            folder.roll(older_than=span)

    if folder.resume(link.session_present):
        reports.forgotten()
    try:
        await together(_drain(link, lambda batch: reports.loss(folder.write(batch))), subscribe(), roll())
    except BrokerError:
        folder.roll()
        raise
