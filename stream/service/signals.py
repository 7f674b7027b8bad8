"""A clean end for commands that run until they are told to stop, and the request to reload."""

import asyncio
import signal
from collections.abc import Callable

RELOAD: int | None = getattr(signal, "SIGHUP", None)
"""Windows has none."""


def on_signal(number: int, handle: Callable[[], object]) -> None:
    loop = asyncio.get_running_loop()
    try:
        loop.add_signal_handler(number, handle)
    except NotImplementedError:  # on Windows
        signal.signal(number, lambda *_: loop.call_soon_threadsafe(handle))


def on_stop_signal(stop: Callable[[], object]) -> None:
    for number in (signal.SIGTERM, signal.SIGINT):
        on_signal(number, stop)
