"""Compiles in other processes, which fill the cache and end.

numba never gives back the memory that it took to compile, and in one process it compiles one function at a time.
"""

import gc
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from typing import Any

from numba.core import event

WarmUp = Callable[[], None]

_MEMORY_FOR_SEVERAL = 1500 * 2**20
_TURN = threading.Lock()  # Each search warms up on its own thread, and most need the same kernels.


class _NotCachedError(Exception):
    """A kernel would have to be compiled."""


class _Refusal(event.Listener):  # type: ignore[misc]
    """Stops this thread from compiling what another process could put in the cache."""

    def __init__(self) -> None:
        self._thread = threading.get_ident()

    def on_start(self, started: Any) -> None:
        if threading.get_ident() == self._thread and started.data["dispatcher"].stats.cache_path:
            raise _NotCachedError

    def on_end(self, _: object) -> None:
        pass


def warm_up_elsewhere(*warm_ups: WarmUp) -> None:
    """Calls these, which must pickle. Those with something to compile are first called in a process of their own."""
    if cold := [each for each in warm_ups if not _only_loads(each)]:
        with _TURN:
            cold = [each for each in cold if not _only_loads(each)]
            for group in [cold] if _has_room_for_several() else [[each] for each in cold]:
                with suppress(OSError):  # Whatever they leave undone is compiled here.
                    _call_elsewhere(group)
            for each in cold:
                each()


def _only_loads(warm_up: WarmUp) -> bool:
    with suppress(_NotCachedError), event.install_listener("numba:compile", _Refusal()):
        warm_up()
        return True
    return False


def _has_room_for_several() -> bool:
    return hasattr(os, "sysconf") and os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") > _MEMORY_FOR_SEVERAL


def _call_elsewhere(warm_ups: Sequence[WarmUp]) -> None:
    command, environment = (
        [sys.executable, "-P", "-m", __name__],
        os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
    )
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with ExitStack() as stack:
        processes = [stack.enter_context(subprocess.Popen(command, 0, env=environment, **pipes)) for _ in warm_ups]
        for process, warm_up in zip(processes, warm_ups, strict=True):
            assert process.stdin
            process.stdin.write(pickle.dumps(warm_up))
        for process in processes:
            process.wait()


def _end_with_the_caller() -> None:
    sys.stdin.buffer.read()
    os._exit(1)


if __name__ == "__main__":
    work = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_end_with_the_caller, daemon=True).start()
    gc.set_threshold(100_000)  # The compiler makes millions of objects.
    try:
        work()
    finally:
        os._exit(0)
