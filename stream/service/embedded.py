"""A broker inside this process, on loopback. It never redelivers, so it is for the demo and for tests only."""

import asyncio
import logging
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from amqtt.broker import Broker as Amqtt

from stream.config.broker import Broker

_LOOPBACK = "127.0.0.1"


def free_port() -> int:
    with socket.create_server((_LOOPBACK, 0)) as server:
        return int(server.getsockname()[1])


@asynccontextmanager
async def embedded_broker(port: int = 0, *, websockets: bool = False) -> AsyncIterator[Broker]:
    """Listens on `port`, or on a free one, and yields the way to reach it."""
    for name in ("amqtt", "transitions"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    address = f"{_LOOPBACK}:{port or free_port()}"
    server = Amqtt(
        {
            "listeners": {"default": {"type": "ws" if websockets else "tcp", "bind": address}},
            "plugins": {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}},
        }
    )
    await server.start()
    try:
        yield Broker.model_validate({"url": f"{'ws' if websockets else 'mqtt'}://{address}", "protocol": "3.1.1"})
    finally:
        # It waits for clients that are still connected.
        with suppress(TimeoutError):
            await asyncio.wait_for(server.shutdown(), 2)
