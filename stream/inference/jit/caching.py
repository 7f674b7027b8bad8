"""Keeps kernels on disk. A cache that is missing, damaged or cannot be written costs only the time to compile."""

import hashlib
import re
import sys
from contextlib import suppress
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numba
from llvmlite import binding as llvm  # type: ignore[import-untyped]

_IMPORT = re.compile(rb"^from (stream[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


def enable_caching(compiled: Any) -> bool:
    """False if there is no folder to write to, or this numba's cache cannot be told when a callee has changed."""
    try:
        compiled.enable_caching()
        stored = compiled._cache
        # numba stamps a kernel with its own file alone, and would go on using an old copy of a callee from another.
        if not stored._cache_file._source_stamp:
            return False
        stored._cache_file._source_stamp = _stamp(compiled.py_func.__module__), bool(numba.config.BOUNDSCHECK)
        stored.load_overload = partial(_load, stored, stored.load_overload)
        stored.save_overload = partial(_save, stored.save_overload)
        stored._impl.rebuild = partial(_rebuild, stored._impl.rebuild)
    except (RuntimeError, AttributeError):
        return False
    return True


def _load(stored: Any, stock_load: Any, signature: Any, context: Any) -> Any:
    try:
        # numba would first import everything that it can compile, and scipy. Machine code needs only its runtime.
        with suppress(ImportError, AttributeError):
            import_module("numba.core.runtime").rtsys.initialize(context)
            return stored._load_overload(signature, context)
        return stock_load(signature, context)
    except Exception:  # A file that a power cut has damaged can raise anything while it is unpickled.
        with suppress(OSError):
            stored.flush()
        return None


def _rebuild(stock_rebuild: Any, context: Any, payload: Any) -> Any:
    """numba would also parse the kernel's bitcode, which is large, and of use only to compile another that calls it."""
    match payload:
        case (name, "object", (code, bitcode)), description, *rest:
            entries = description.llvm_func_name, description.llvm_cpython_wrapper_name
            stub = llvm.parse_assembly("".join(f'@"{entry}" = global i8 0\n' for entry in entries)).as_bitcode()
            kernel = stock_rebuild(context, ((name, "object", (code, stub)), description, *rest))
            kernel.library._get_module_for_linking = cache(partial(llvm.parse_bitcode, bitcode))
            return kernel
    return stock_rebuild(context, payload)


def _save(stock_save: Any, signature: Any, kernel: Any) -> None:
    with suppress(Exception):  # The disk is full, or the index is damaged and could not be replaced.
        stock_save(signature, kernel)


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
