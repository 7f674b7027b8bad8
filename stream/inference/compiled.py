"""The one way to compile a kernel: cached on disk, free of the GIL, and safe with infinities."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Blanket fastmath assumes that there are no infinities, and log probabilities are full of them.
_OPTIONS = {"cache": True, "nogil": True, "error_model": "numpy", "fastmath": {"contract", "nsz"}}


def kernel(function: Function) -> Function:
    return cast(Function, numba.njit(**_OPTIONS)(function))


def inline(function: Function) -> Function:
    """A small piece that is compiled into each kernel that calls it."""
    return cast(Function, numba.njit(inline="always", **_OPTIONS)(function))
