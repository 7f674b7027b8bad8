"""The one way to compile a kernel: cached on disk, free of the GIL, and safe with infinities.

`_ForLinking`, `_load` and the cache's stamp reach beneath numba's public interface, so its version is bounded.
"""

import hashlib
import re
import sys
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import compiler, event
from numba.core.runtime import rtsys

Function = TypeVar("Function", bound=Callable[..., Any])

# Blanket fastmath assumes that there are no infinities, and log probabilities are full of them.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"contract", "nsz"},
    "no_cfunc_wrapper": True,
}
_IMPORT = re.compile(rb"^from (stream[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


def kernel(function: Function) -> Function:
    return _cached(function)


def inline(function: Function) -> Function:
    """A small piece that is compiled into each kernel that calls it."""
    return _cached(function, inline="always")


def no_alloc(function: Function) -> Function:
    """A kernel that makes no arrays, and so need not count references to those that it passes around."""
    return _cached(function, _nrt=False)


def internal(function: Function) -> Function:
    """A function that only `no_alloc` kernels call. It has no entry from Python, which takes long to compile."""
    return _internal(function)


def inlined(function: Function) -> Function:
    """An internal function that is merged into its callers, so that it costs no call and sees their constants."""
    return _internal(function, forceinline=True)


def summing(function: Function) -> Function:
    """An inlined function whose sums may be taken in any order, which lets them use the vector units."""
    return _internal(function, forceinline=True, fastmath={"contract", "nsz", "reassoc"})


def on_first_compile(callback: Callable[[], None]) -> None:
    """Calls back once, when a kernel is not in the cache and its compilation begins."""
    waiting = [callback]

    class Listener(event.Listener):  # type: ignore[misc]
        def on_start(self, _: object) -> None:
            if waiting:
                waiting.pop()()

        def on_end(self, _: object) -> None:
            pass

    event.register("numba:compile", Listener())


class _ForLinking(compiler.Compiler):  # type: ignore[misc]
    """Leaves optimising and machine code to the kernel that an internal function ends up in.

    numba would do both for each one, together with all that it calls, and then again for each of its callers.
    """

    def compile_extra(self, function: Any) -> Any:
        library = self.state.library = self.state.targetctx.codegen().create_library(function.__qualname__)
        library.enable_object_caching()
        optimise = library._optimize_final_module

        def set_aside() -> None:
            library._finalized = True
            library._get_module_for_linking()  # keeps a copy for the callers
            for defined in library.get_defined_functions():
                defined.linkage = "internal"  # and so unused, and dropped at once
            optimise()

        library._optimize_final_module = set_aside
        return super().compile_extra(function)


def _internal(function: Function, **options: Any) -> Function:
    compiled = numba.njit(_nrt=False, no_cpython_wrapper=True, pipeline_class=_ForLinking, **(_OPTIONS | options))(
        function
    )
    if not numba.config.DISABLE_JIT:
        # numba would compile it again for each constant argument, and for each width of integer.
        template = compiled.get_call_template
        compiled.get_call_template = lambda kinds, named: template([_widened(kind) for kind in kinds], named)
    return cast(Function, compiled)


def _widened(kind: Any) -> Any:
    return numba.int64 if isinstance(kind, numba.types.Integer) else numba.types.unliteral(kind)


def _cached(function: Function, **options: Any) -> Function:
    compiled = numba.njit(cache=True, **_OPTIONS, **options)(function)
    if not numba.config.DISABLE_JIT:
        # numba stamps a kernel with its own file alone, and would go on using an old copy of a callee from another.
        compiled._cache._cache_file._source_stamp = _stamp(function.__module__)
        compiled._cache.load_overload = partial(_load, compiled._cache)
    return cast(Function, compiled)


def _load(stored: Any, signature: Any, context: Any) -> Any:
    """numba would first import everything that it can compile, and scipy. Machine code needs only its runtime."""
    rtsys.initialize(context)
    with stored._guard_against_spurious_io_errors():
        return stored._load_overload(signature, context)


@cache
def _stamp(module: str) -> bytes:
    """A digest of a module's source, and that of every module of ours that it imports, however indirectly."""
    reached, waiting = set(), [module]
    while waiting:
        if (name := waiting.pop()) in reached or name not in sys.modules:
            continue
        reached.add(name)
        for package, names in _IMPORT.findall(_source(name)):
            waiting += [
                package.decode(),
                *(f"{package.decode()}.{word}" for word in re.findall(r"\w+", names.decode())),
            ]
    return hashlib.sha256(b"".join(map(_source, sorted(reached)))).digest()


@cache
def _source(module: str) -> bytes:
    return Path(str(sys.modules[module].__file__)).read_bytes()
