"""What `record` and `watch` share: which broker, and for how long."""

import argparse
import asyncio
from collections.abc import Coroutine, Sequence
from contextlib import suppress
from typing import Any

from pydantic import TypeAdapter, ValidationError

from stream.config import source
from stream.config.base import parse_duration
from stream.config.broker import Broker
from stream.config.loading import load_config
from stream.config.root import Config
from stream.errors import BeliefstreamError
from stream.readings.topics import TopicPattern, disjoint_filters
from stream.service.signals import on_stop_signal


def duration(text: str) -> float:
    try:
        if (seconds := parse_duration(text)) > 0:
            return seconds
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    raise argparse.ArgumentTypeError("it must be above 0")


def topic_filters(topics: Sequence[str], option: str) -> list[str]:
    """What to subscribe to for the topics that were given with `option`."""
    try:
        patterns = TypeAdapter(list[source.TopicPattern]).validate_python(topics)
    except ValidationError as error:
        raise BeliefstreamError(f"{option}: {error.errors()[0]['msg'].removeprefix('Value error, ')}") from None
    return disjoint_filters(TopicPattern(pattern).filter for pattern in patterns)


def add_live_options(parser: argparse.ArgumentParser, config_help: str) -> None:
    parser.add_argument("config", metavar="CONFIG", nargs="?", help=config_help)
    parser.add_argument("--broker", metavar="URL", help=f"default: the config's, or {Broker().url}")
    parser.add_argument("--seconds", metavar="N", type=duration, help="stop after this long")


def config_and_broker(args: argparse.Namespace) -> tuple[Config | None, Broker]:
    config = load_config(args.config) if args.config else None
    return config, Broker.parse(args.broker) if args.broker else config.broker if config else Broker()


def run_until_stopped(work: Coroutine[Any, Any, None], seconds: float | None) -> None:
    async def supervise() -> None:
        task = asyncio.create_task(work)
        on_stop_signal(task.cancel)
        if seconds:
            asyncio.get_running_loop().call_later(seconds, task.cancel)
        with suppress(asyncio.CancelledError):
            await task

    asyncio.run(supervise())
