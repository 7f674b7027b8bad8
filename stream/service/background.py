"""Work that goes on beside the code that began it: on another thread, or as a task that nobody awaits."""

import asyncio
import threading
from collections.abc import Callable, Coroutine
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any, NoReturn, TypeVar

Result = TypeVar("Result")

_IDLE_SECONDS = 60


class SerialThread:
    """Runs functions one after another. Unlike a pool's, its thread is not waited for at exit, and ends when idle."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._calls: SimpleQueue[tuple[Callable[[], Any], asyncio.Future[Any]]] = SimpleQueue()
        self._state = threading.Condition()
        self._unfinished, self._alive = 0, False

    @property
    def busy(self) -> bool:
        return self._unfinished > 0

    async def run(self, function: Callable[[], Result]) -> Result:
        """If the caller is cancelled, the function still runs to its end."""
        future: asyncio.Future[Result] = asyncio.get_running_loop().create_future()
        with self._state:
            self._unfinished += 1
            self._calls.put((function, future))
            if not self._alive:
                self._alive = True
                threading.Thread(target=self._serve, name=self._name, daemon=True).start()
        return await future

    def join(self) -> None:
        with self._state:
            self._state.wait_for(lambda: not self._unfinished)

    def _serve(self) -> None:
        while True:
            try:
                self._call(*self._calls.get(timeout=_IDLE_SECONDS))
            except Empty:
                with self._state:
                    if not self._unfinished:
                        self._alive = False
                        return

    def _call(self, function: Callable[[], Any], future: asyncio.Future[Any]) -> None:
        try:
            settle, value = future.set_result, function()
        except Exception as error:
            settle, value = future.set_exception, error
        with self._state:
            self._unfinished -= 1
            self._state.notify_all()
        with suppress(RuntimeError):  # The loop has closed.
            future.get_loop().call_soon_threadsafe(lambda: future.done() or settle(value))


class Tasks:
    """Starts tasks, and hands the first failure among them to whoever awaits `failure`."""

    def __init__(self) -> None:
        self._running: set[asyncio.Task[None]] = set()
        self._errors: asyncio.Queue[BaseException] = asyncio.Queue()

    def start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        self._running.add(task := asyncio.create_task(work))
        task.add_done_callback(self._ended)
        return task

    def _ended(self, task: asyncio.Task[None]) -> None:
        self._running.remove(task)
        if not task.cancelled() and (error := task.exception()):
            self.fail(error)

    def fail(self, error: BaseException) -> None:
        self._errors.put_nowait(error)

    async def failure(self) -> NoReturn:
        raise await self._errors.get()

    def cancel(self) -> None:
        for task in self._running:
            task.cancel()
