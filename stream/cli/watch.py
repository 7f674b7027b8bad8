"""`watch`: the published estimates in a live table, or a line for each where there is no terminal."""

import argparse
import asyncio
from contextlib import nullcontext, suppress

import orjson
from rich.console import Console
from rich.live import Live

from stream.cli.estimate_table import EstimateTable, gist, printable
from stream.cli.live_options import add_live_options, config_and_broker, run_until_stopped
from stream.config.broker import Broker
from stream.errors import BrokerError
from stream.logs import configure_logs
from stream.mqtt.connection import connect, stay_connected
from stream.mqtt.link import Link
from stream.mqtt.session import refresh_topic
from stream.mqtt.tasks import together
from stream.readings.messages import Message
from stream.readings.topics import decode_level

_REFRESH = 0.25
_RETAINED_WITHIN = 0.5


def configure(parser: argparse.ArgumentParser) -> None:
    add_live_options(parser, "take the broker and the prefix from this config")
    parser.add_argument("--prefix", help="default: the config's, or beliefs")


def run(args: argparse.Namespace) -> None:
    config, broker = config_and_broker(args)
    prefix = args.prefix or (config.prefix if config else "beliefs")
    console = Console()
    with Live(console=console, auto_refresh=False) if console.is_terminal else nullcontext() as live:
        configure_logs()
        run_until_stopped(_Watcher(prefix, live).watch(broker), args.seconds)


class _Watcher:
    def __init__(self, prefix: str, live: Live | None) -> None:
        self._prefix, self._live = prefix, live
        self._table = EstimateTable()
        self._table.caption = f"no service has announced itself under {prefix}/"
        self._statuses: dict[str, str] = {}
        self._listening, self._any_retained = asyncio.Event(), False

    async def watch(self, broker: Broker) -> None:
        async def listen(link: Link) -> None:
            await link.listen([f"{self._prefix}/+/+", f"{self._prefix}/_status"])
            self._listening.set()

        async def follow(link: Link) -> None:
            await together(listen(link), self._receive(link))

        await together(stay_connected(broker, None, follow, patient=False), self._draw(), self._ask(broker))

    async def _ask(self, broker: Broker) -> None:
        """RabbitMQ sends no retained message to a wildcard, and some brokers retain none."""
        await self._listening.wait()
        await asyncio.sleep(_RETAINED_WITHIN)
        if not self._any_retained:
            with suppress(BrokerError):  # On a connection of its own, since an ACL may have it ended.
                async with connect(broker) as link:
                    await link.deliver(refresh_topic(self._prefix), b"")
                    await link.flush()

    async def _draw(self) -> None:
        while self._live:
            await asyncio.sleep(_REFRESH)
            self._live.update(self._table, refresh=True)

    async def _receive(self, link: Link) -> None:
        while True:
            for message in (await link.receive()).messages:
                # Whatever else is published under the prefix is passed over.
                with suppress(ValueError, KeyError, TypeError, AttributeError):
                    self._show(message)

    def _show(self, message: Message) -> None:
        estimator, _, level = message.topic.removeprefix(f"{self._prefix}/").partition("/")
        if estimator == "_status":
            self._statuses[level or "the service"] = message.payload.decode()[:20]
            self._table.caption = ", ".join(f"{name} is {status}" for name, status in self._statuses.items() if status)
        elif not estimator.startswith("_"):
            self._any_retained |= message.retained
            entity, estimate = decode_level(level), orjson.loads(message.payload or b"null")
            if self._live:
                self._table.add(estimator, entity, estimate)
            elif estimate:
                answer, probability = gist(estimate)
                columns = estimate["time"], estimator, entity, answer, f"{probability:.1%}", str(estimate["readings"])
                print(*map(printable, columns), sep="\t", flush=True)
