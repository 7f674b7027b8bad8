"""`run`: the service with its dashboard and integrations, until a signal ends it."""

import argparse
import asyncio
import gc
import os
import signal
import sys
from collections.abc import Callable
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any

import structlog

from stream.cli.spark_options import add_spark_options, on_spark
from stream.config.loading import load_config
from stream.errors import BeliefstreamError
from stream.inference.jit.compiled import on_first_compile
from stream.logs import configure_logs
from stream.service.service import Service
from stream.service.signals import RELOAD, on_signal, on_stop_signal

log = structlog.get_logger()

_GIL_TURN = 0.001  # The loop waits so long after each call to the system while a search works in Python.


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", metavar="CONFIG", help="the YAML file")
    parser.add_argument("--log-level", choices=["debug", "info", "warning", "error"], default="info")
    add = add_spark_options(parser, "32; a checkpoint fixes it")
    add("--log", type=Path, metavar="FOLDER", help="read what `record --folder` writes there; default: record too")
    add("--checkpoint", metavar="FOLDER", help="where Spark keeps the state; default: beside the store")


def run(args: argparse.Namespace) -> None:
    configure_logs(args.log_level)
    reload_wanted = asyncio.Event()
    if RELOAD:  # Until the loop runs.
        signal.signal(RELOAD, lambda *_: reload_wanted.set())
    if on_spark(args):
        from stream.integrations.spark.live import LiveJob, run_live

        if RELOAD:
            signal.signal(RELOAD, lambda *_: log.warning("a config on Spark is not reloaded; restart the job"))
        plan = LiveJob(args.spark, dict(args.conf), args.shards, args.log, args.checkpoint)
        asyncio.run(run_live(load_config(args.config), plan))
        return
    on_first_compile(lambda: log.info("compiling the numerical kernels; this takes a while, and happens only once"))
    config = load_config(args.config)
    gc.freeze()  # or every full collection would walk the libraries' objects, while messages wait
    sys.setswitchinterval(_GIL_TURN)
    service = Service(config)
    asyncio.run(_until_signalled(service, args.config, reload_wanted))
    if service.busy:  # The interpreter cannot end safely beneath a thread that is in compiled code.
        os._exit(0)


async def _until_signalled(service: Service, path: str, reload_wanted: asyncio.Event) -> None:
    async def reload() -> None:
        while await reload_wanted.wait():
            reload_wanted.clear()
            try:
                await service.reload(await asyncio.to_thread(load_config, path))
            except Exception as error:
                service.stats.failed_reloads += 1
                ours = not isinstance(error, BeliefstreamError | OSError)
                log.error("the config was not reloaded, and the old one runs on", cause=str(error), exc_info=ours)

    on_stop_signal(service.stop)
    if RELOAD:
        on_signal(RELOAD, reload_wanted.set)
    reloading = asyncio.create_task(reload())
    try:
        await serve(service)
    finally:
        reloading.cancel()


async def serve(
    service: Service,
    truth: Callable[[str, str], Any] | None = None,
    on_dashboard: Callable[[str], None] | None = None,
) -> None:
    """Until `service.stop()`. The dashboard draws `truth` beside the estimates, and `on_dashboard` is told its URL."""
    dashboard, home_assistant, reloaded = AsyncExitStack(), AsyncExitStack(), asyncio.Event()
    announcing = False

    async def start_dashboard() -> None:
        await dashboard.aclose()
        if service.config.dashboard:
            from stream.dashboard.server import serve_dashboard

            url = await dashboard.enter_async_context(serve_dashboard(service, truth=truth))
            if on_dashboard:
                on_dashboard(url)

    async def start_home_assistant() -> None:
        nonlocal announcing
        was_announcing, announcing = announcing, bool(service.config.home_assistant)
        if not announcing:
            await home_assistant.aclose()
        elif not was_announcing:
            from stream.integrations.home_assistant.announcer import announce

            await home_assistant.enter_async_context(announce(service))

    async def follow_reloads() -> None:
        settings = service.config.dashboard
        while await reloaded.wait():
            reloaded.clear()
            await start_home_assistant()
            if settings != service.config.dashboard:
                try:
                    await start_dashboard()
                    settings = service.config.dashboard
                except BeliefstreamError as error:
                    settings = False
                    log.error("the dashboard is down until the next reload", cause=str(error))

    async with dashboard, home_assistant, AsyncExitStack() as stack:
        stack.callback(service.close)
        await start_dashboard()
        await start_home_assistant()
        service.on_reload.append(reloaded.set)
        stack.callback(asyncio.create_task(follow_reloads()).cancel)
        await service.run()
