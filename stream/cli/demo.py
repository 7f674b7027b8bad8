"""`demo`: a broker, the simulators, the service and the dashboard in one process."""

import argparse
import asyncio
import socket
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import orjson
from rich.console import Console, Group
from rich.live import Live

from simulators import SCENARIOS
from simulators.base import Scenario
from simulators.feed import Faults, paced, spoilt, steps
from stream.cli.demo_world import Truth, demo_estimators, rehearse
from stream.cli.estimate_table import EstimateTable
from stream.cli.open import open_browser
from stream.cli.playing import Brake, play
from stream.cli.progress import say_compiling
from stream.cli.run import serve
from stream.cli.simulate import DURATION, SEED, within
from stream.config.dashboard import Dashboard
from stream.config.loading import parse_config
from stream.errors import BeliefstreamError, suggestion
from stream.estimators.output import Output
from stream.inference.jit.compiled import on_first_compile
from stream.logs import configure_logs
from stream.service.embedded import embedded_broker
from stream.service.service import Service
from stream.service.signals import on_stop_signal

_REDRAW = 0.25
_FAULTS = Faults(garbage=0.0005)
"""A trickle of bad messages, to show what becomes of them."""


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("scenarios", nargs="*", metavar="SCENARIO", help=f"{', '.join(SCENARIOS)} (default: all but sparkplug)")
    add("--seconds", type=DURATION, metavar="N", help="stop by itself after this long")
    add("--seed", type=SEED, default=0)
    add("--port", type=within(int, 0, 65535, "a port"), help="the dashboard's (default: 8765, or any if that is taken)")
    add("--no-browser", action="store_true", help="do not open the dashboard")


def run(args: argparse.Namespace) -> None:
    for name in args.scenarios:
        if name not in SCENARIOS:
            raise BeliefstreamError(f"unknown scenario {name!r}; {suggestion(name, SCENARIOS)}")
    kinds = [
        SCENARIOS[name]
        for name in dict.fromkeys(args.scenarios or (name for name in SCENARIOS if SCENARIOS[name].in_demo))
    ]
    scenarios = [kind(np.random.default_rng(args.seed), kind.usual_entities) for kind in kinds]
    configure_logs("error")
    on_first_compile(say_compiling)
    rehearse(kinds)
    with TemporaryDirectory(prefix="beliefstream-demo-") as folder:
        try:
            asyncio.run(_demo(scenarios, Path(folder), args))
        except* BeliefstreamError as errors:
            raise errors.exceptions[0] from None


def _usual_port_if_free() -> int:
    usual = Dashboard()
    with suppress(OSError), socket.create_server((usual.host, usual.port)):
        return usual.port
    return 0


async def _demo(scenarios: Sequence[Scenario], folder: Path, args: argparse.Namespace) -> None:
    stopping = asyncio.Event()
    on_stop_signal(stopping.set)
    async with embedded_broker() as broker:
        settings = {
            "broker": {"url": broker.url, "protocol": broker.protocol},
            "dashboard": _usual_port_if_free() if args.port is None else args.port,
            "store": str(folder / "demo.db"),
            "estimators": demo_estimators(scenarios),
        }
        service = Service(parse_config(settings, scenarios[0].config_file().parent))
        truth = Truth(scenarios)
        dashboard: asyncio.Future[str] = asyncio.Future()

        async def perform() -> None:
            url = await dashboard
            await service.wait_ready()
            if args.seconds:
                asyncio.get_running_loop().call_later(args.seconds, stopping.set)
            network = np.random.default_rng([args.seed, 1])
            brake = Brake(lambda: service.stats.messages)
            async with asyncio.TaskGroup() as players:
                for scenario in scenarios:
                    feed = spoilt(steps(scenario), _FAULTS, network)
                    players.create_task(play(scenario, paced(feed, scenario.demo_speed), broker, brake))
                if sys.stdout.isatty() and not args.no_browser:
                    players.create_task(asyncio.to_thread(open_browser, url))
                await _show(service, truth, f"Dashboard: {url}   Broker: {broker.url}   Ctrl-C stops the demo.")

        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(serve(service, truth, dashboard.set_result))
            performing = tasks.create_task(perform())
            await stopping.wait()
            performing.cancel()
            service.stop()


async def _show(service: Service, truth: Truth, heading: str) -> None:
    """Keeps the table up to date on a terminal, and prints it at the end."""
    table = EstimateTable(truth)

    def note(output: Output) -> None:
        for each in output.publications:
            if each.kind == "estimate" and each.payload:
                table.add(each.estimator, each.entity, orjson.loads(each.payload))

    service.observers.append(note)
    print(heading, flush=True)
    console = Console(width=None if sys.stdout.isatty() else 120)
    try:
        with Live(Group(heading, "", table), console=console, screen=True, auto_refresh=False) as live:
            while True:
                truth.look()
                live.refresh()
                await asyncio.sleep(_REDRAW)
    finally:
        console.print(table)
