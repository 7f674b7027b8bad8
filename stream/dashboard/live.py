"""Pushes a view to browsers as server-sent events.

Nothing is queued for a browser. Its own task builds the view afresh, writes it, and only then waits, so one that is
slow simply gets fewer updates, and one that has stopped reading is dropped. The wait grows with what the view cost
and with the number of viewers, which holds all of them together to a small share of the processor.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

import orjson
from aiohttp import web

from stream.dashboard.work import PROCESSOR_SHARE, as_json

MOST_VIEWERS = 64
INTERVAL = 1.0
STALLED_AFTER = 30.0
_HEARTBEAT = 5.0


class Changes:
    """Leaves out of each view the parts that the browser already has, and names them under `same`."""

    def __init__(self) -> None:
        self._sent: dict[str, bytes] = {}

    def encode(self, view: dict[str, Any]) -> bytes:
        before, self._sent = self._sent, {key: as_json(part) for key, part in view.items()}
        changed = {key: orjson.Fragment(part) for key, part in self._sent.items() if part != before.get(key)}
        return as_json(changed | {"same": [key for key in view if key not in changed]})


class Viewers:
    """The open streams."""

    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[object] | None] = set()

    def __len__(self) -> int:
        return len(self._tasks)

    async def push(
        self, request: web.Request, build: Callable[[], Awaitable[tuple[bytes, float]]]
    ) -> web.StreamResponse:
        """`build` gives a view, and the processor time that it took."""
        if len(self) >= MOST_VIEWERS:
            raise web.HTTPServiceUnavailable(text=f"There are already {MOST_VIEWERS} live viewers.\n")
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream", "X-Accel-Buffering": "no"})
        task = asyncio.current_task()
        self._tasks.add(task)
        try:
            view, cost = await build()  # before the headers, so that a bad request still gets its status
            with suppress(ConnectionError, TimeoutError, web.HTTPException):  # It learns why when it asks again.
                await response.prepare(request)
                pause, before = INTERVAL, 0.0
                while True:
                    await _write(response, b"data: " + view + b"\n\n")
                    while pause > _HEARTBEAT:
                        await asyncio.sleep(_HEARTBEAT)
                        await _write(response, b"event: alive\ndata:\n\n")
                        pause -= _HEARTBEAT
                    await asyncio.sleep(pause)
                    view, cost = await build()
                    # The lesser of two, so that one import or collection of garbage does not freeze the page.
                    pause, before = max(INTERVAL, min(cost, before) * len(self) / PROCESSOR_SHARE), cost
        finally:
            self._tasks.discard(task)
            if request.transport and response.prepared:
                request.transport.abort()  # closing would wait for the browser to read what is left
        return response

    def close(self) -> None:
        for task in filter(None, self._tasks):
            task.cancel()


async def _write(response: web.StreamResponse, data: bytes) -> None:
    async with asyncio.timeout(STALLED_AFTER):
        await response.write(data)
