"""Compiles in a second process, since numba compiles only one function at a time in each."""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from numba.core import event

from stream.inference.jit.compiled import FirstCompile


@contextmanager
def compiling_meanwhile(warm_up: Callable[[], None]) -> Iterator[None]:
    """If the block has anything to compile, another process calls `warm_up` meanwhile, which fills the cache.

    Call `warm_up` after the block too. It then loads its kernels, or compiles them if the other process has failed.
    """

    def start() -> None:
        code = f"from {warm_up.__module__} import {warm_up.__name__} as warm_up; warm_up()"
        paths, unheard = {"PYTHONPATH": os.pathsep.join(sys.path)}, subprocess.DEVNULL
        with suppress(OSError):
            command = [sys.executable, "-P", "-c", code]
            stack.enter_context(subprocess.Popen(command, env=os.environ | paths, stdout=unheard, stderr=unheard))

    with ExitStack() as stack:
        if (os.cpu_count() or 1) > 1:
            stack.enter_context(event.install_listener("numba:compile", FirstCompile(start)))
        yield
