"""`run`: the service with its dashboard and integrations, until a signal ends it."""

import argparse
import asyncio
import gc
from collections.abc import Callable
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any

import structlog

from stream.cli.spark_options import add_spark_options, on_spark
from stream.config.loading import load_config
from stream.estimators.kinds import kind_of
from stream.inference.jit.compiled import on_first_compile
from stream.service.logs import configure_logs
from stream.service.service import Service
from stream.service.signals import on_stop_signal

log = structlog.get_logger()


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", metavar="CONFIG", help="the YAML file")
    parser.add_argument("--log-level", choices=["debug", "info", "warning", "error"], default="info")
    add = add_spark_options(parser, "32; a checkpoint fixes it")
    add("--log", type=Path, metavar="FOLDER", help="read what `record --folder` writes there; default: record too")
    add("--checkpoint", metavar="FOLDER", help="where Spark keeps the state; default: beside the store")


def run(args: argparse.Namespace) -> None:
    configure_logs(args.log_level)
    if on_spark(args):
        from stream.integrations.spark.live import LiveJob, run_live

        plan = LiveJob(args.spark, dict(args.conf), args.shards, args.log, args.checkpoint)
        asyncio.run(run_live(load_config(args.config), plan))
        return
    on_first_compile(lambda: log.info("compiling the numerical kernels; this takes a while, and happens only once"))
    config = load_config(args.config)
    # Otherwise every full collection walks the libraries' objects, and a batch sets off many, while messages wait.
    gc.freeze()
    gc.set_threshold(100_000)
    service = Service(config)
    for estimator in config.estimators.values():
        kind_of(estimator).warm_up()
    asyncio.run(_until_signalled(service))


async def _until_signalled(service: Service) -> None:
    on_stop_signal(service.stop)
    await serve(service)


async def serve(
    service: Service,
    truth: Callable[[str, str], Any] | None = None,
    on_dashboard: Callable[[str], None] | None = None,
) -> None:
    """Until `service.stop()`. The dashboard draws `truth` beside the estimates, and `on_dashboard` is told its URL."""
    async with AsyncExitStack() as stack:
        stack.callback(service.close)
        if service.config.dashboard:
            from stream.dashboard.server import serve_dashboard

            url = await stack.enter_async_context(serve_dashboard(service, truth=truth))
            if on_dashboard:
                on_dashboard(url)
        if service.config.home_assistant:
            from stream.integrations.home_assistant.announcer import announce

            await stack.enter_async_context(announce(service, service.config.home_assistant))
        await service.run()
