"""Makes the parts of a view, each on the thread where it belongs, and adds up the processor time that they take."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any, TypeVar

import orjson

from stream.dashboard.queries import Answer
from stream.engine.engine import Engine
from stream.estimators.kinds import kind_of
from stream.service.live_engine import LiveEngine

PROCESSOR_SHARE = 0.012
"""Of a core, for all open pages' figures together. Their charts and maps get as much again."""
_PATIENCE, _FIRST_PATIENCE = 0.25, 1.0

Result = TypeVar("Result")


def as_json(value: Any) -> bytes:
    return orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY)


def is_slow(engine: LiveEngine, estimator: str) -> bool:
    """Whether it may be busy for seconds, so that nothing else should wait for it."""
    return kind_of(engine.config.estimators[estimator]).slow


@dataclass(slots=True)
class _Picture:
    value: orjson.Fragment | None = None
    version: object = None
    making: asyncio.Task[orjson.Fragment] | None = None
    due: float = 0.0
    cost: float = 0.0


class Work:
    """For one request or one stream. A stream gives `viewers`, which counts those that share the processor."""

    def __init__(self, engine: LiveEngine, readers: Executor, viewers: Callable[[], float] | None = None) -> None:
        self._engine, self._readers, self._viewers = engine, readers, viewers
        self._pictures: dict[str, _Picture] = {}
        self.cost = 0.0

    def timed(self, function: Callable[[], Result]) -> Result:
        start = time.thread_time()
        try:
            return function()
        finally:
            self.cost += time.thread_time() - start

    async def aside(self, function: Callable[[], Result]) -> Result:
        """On a thread that must leave the engine alone."""
        return await asyncio.wrap_future(self._readers.submit(self.timed, function))

    async def read(self, estimator: str, function: Callable[[Engine], Result]) -> Result:
        """On the estimator's own thread, between two batches."""
        return await self._engine.read(estimator, lambda engine: self.timed(lambda: function(engine)))

    async def answer(self, view: Callable[[], Answer]) -> dict[str, Any]:
        """The view may look into any estimator but the slow ones."""
        engine = self._engine
        quick = [name for name in engine.workers if name in engine.config.estimators and not is_slow(engine, name)]
        async with engine.holding(quick):
            answer = self.timed(view)
        return await self.aside(answer) if callable(answer) else answer

    async def picture(
        self, name: str, make: Callable[["Work"], Awaitable[Any]], version: object = None
    ) -> orjson.Fragment | None:
        """A costly part, such as a chart or a map, which a stream renews at a pace of its own and does not wait for.

        It is not made again while its `version`, if it has one, stays the same.
        """
        picture = self._pictures.setdefault(name, _Picture())
        if not picture.making and time.monotonic() >= picture.due and (version is None or version != picture.version):
            picture.version, picture.making = version, asyncio.create_task(self._make(picture, make))
            patience = _FIRST_PATIENCE if picture.value is None else _PATIENCE
            await asyncio.wait([picture.making], timeout=patience if self._viewers else None)
        if (making := picture.making) and making.done():
            picture.making = None
            picture.value = making.result()
        return picture.value

    async def _make(self, picture: _Picture, make: Callable[["Work"], Awaitable[Any]]) -> orjson.Fragment:
        work = Work(self._engine, self._readers)
        value = await make(work)
        encoded = await work.aside(lambda: as_json(value))
        # The lesser of two, since a first one also pays for imports.
        cost, picture.cost = min(work.cost, picture.cost), work.cost
        sharing = len(self._pictures) * (self._viewers() if self._viewers else 1)
        picture.due = time.monotonic() + cost * sharing / PROCESSOR_SHARE
        return orjson.Fragment(encoded)

    def close(self) -> None:
        for picture in self._pictures.values():
            if picture.making:
                picture.making.cancel()
