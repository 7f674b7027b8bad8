"""The one way to compile a kernel: cached on disk, free of the GIL, and safe with infinities.

To compile and load faster, this package reaches beneath numba's public interface. Wherever a newer numba lacks what it
reaches for, the stock behaviour is used: slower to start, with the same results.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pkgutil import resolve_name
from typing import Any, TypeVar, cast

import numba
from numba.core import event

from stream.inference.jit.caching import enable_caching
from stream.inference.jit.pipeline import Compiler, InternalCompiler, NoAllocCompiler

Function = TypeVar("Function", bound=Callable[..., Any])

# Blanket fastmath assumes that there are no infinities, and log probabilities are full of them.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"contract", "nsz"},
    "no_cfunc_wrapper": True,
    "pipeline_class": Compiler,
    "forceinline": False,  # or numba would take it from the first caller, and copy whole trees of calls into each other
}
_UNDOCUMENTED_OPTIONS = {"_nrt", "no_cfunc_wrapper", "no_cpython_wrapper"}


def kernel(function: Function) -> Function:
    return _cached(function)


def inline(function: Function) -> Function:
    """A small piece that is compiled into each kernel that calls it."""
    return _cached(function, inline="always")


def no_alloc(function: Function) -> Function:
    """A kernel that makes no arrays, and so need not count references to those that it passes around."""
    return _cached(function, _nrt=False, pipeline_class=NoAllocCompiler)


def internal(function: Function) -> Function:
    """A function that only `no_alloc` kernels call. It has no entry from Python, which takes long to compile."""
    return _internal(function)


def inlined(function: Function) -> Function:
    """An internal function that is merged into its callers, so that it costs no call and sees their constants."""
    return _internal(function, forceinline=True)


def summing(function: Function) -> Function:
    """An inlined function whose sums may be taken in any order, which lets them use the vector units."""
    return _internal(function, forceinline=True, fastmath={"contract", "nsz", "reassoc"})


class FirstCompile(event.Listener):  # type: ignore[misc]
    """Calls back once, when a kernel is not in the cache and its compilation begins."""

    def __init__(self, callback: Callable[[], None]) -> None:
        self._waiting = [callback]

    def on_start(self, _: object) -> None:
        if self._waiting:
            self._waiting.pop()()

    def on_end(self, _: object) -> None:
        pass


def on_first_compile(callback: Callable[[], None]) -> None:
    event.register("numba:compile", FirstCompile(callback))


def _internal(function: Function, **options: Any) -> Function:
    compiled = _njit(function, _nrt=False, no_cpython_wrapper=True, pipeline_class=InternalCompiler, **options)
    with suppress(AttributeError):
        # numba would compile it again for each constant argument, and for each width of integer.
        template = compiled.get_call_template
        compiled.get_call_template = lambda kinds, named: template([_widened(kind) for kind in kinds], named)
    return cast(Function, compiled)


def _widened(kind: Any) -> Any:
    return numba.int64 if isinstance(kind, numba.types.Integer) else numba.types.unliteral(kind)


def _cached(function: Function, **options: Any) -> Function:
    compiled = _njit(function, **options)
    return cast(Function, compiled if enable_caching(compiled) else _njit(function, **options))


def _njit(function: Callable[..., Any], **options: Any) -> Any:
    return numba.njit(**{name: value for name, value in (_OPTIONS | options).items() if _is_option(name)})(function)


@cache
def _is_option(name: str) -> bool:
    with suppress(ImportError, AttributeError):
        return name not in _UNDOCUMENTED_OPTIONS or hasattr(resolve_name("numba.core.cpu:CPUTargetOptions"), name)
    return False
