"""Every estimator's entities in columns, without waiting for one that is busy."""

import asyncio
from collections.abc import Sequence

import numpy as np

from stream.dashboard.work import is_slow
from stream.estimators.base import Overview
from stream.service.live_engine import LiveEngine

_PATIENCE = 0.1
_NOBODY = Overview([], np.empty(0), np.empty(0))


class Overviews:
    """A slow estimator's overview is read on its own thread. While it is busy, the one before stands in."""

    def __init__(self, engine: LiveEngine) -> None:
        self._engine = engine
        self._latest: dict[str, Overview] = {}
        self._reading: dict[str, asyncio.Task[None]] = {}

    async def refresh(self, estimators: Sequence[str]) -> None:
        begun = [name for name in estimators if name not in self._reading and is_slow(self._engine, name)]
        for name in begun:
            self._reading[name] = asyncio.create_task(self._read(name))
        if begun:
            await asyncio.wait([self._reading[name] for name in begun], timeout=_PATIENCE)

    async def _read(self, name: str) -> None:
        try:
            self._latest[name] = await self._engine.read(name, lambda engine: engine.estimators[name].overview())
        finally:
            del self._reading[name]

    def of(self, estimator: str) -> Overview:
        if is_slow(self._engine, estimator):
            return self._latest.get(estimator, _NOBODY)
        return self._engine.estimators[estimator].overview()

    def close(self) -> None:
        for task in self._reading.values():
            task.cancel()
