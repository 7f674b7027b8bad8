"""Kernels that are compiled apart from their callers, so that a feature costs no compiling until a config uses it.

A caller's machine code holds only the name of a cell, through which it calls. `load` fills the cell.
"""

import ctypes
from collections.abc import Callable
from typing import Any, TypeVar, cast

from llvmlite import binding, ir  # type: ignore[import-untyped]
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from stream.inference.jit.compiled import no_alloc

Function = TypeVar("Function", bound=Callable[..., None])

_SCALARS = {int: types.int64, float: types.float64, bool: types.boolean}
_LOADERS: dict[Any, Callable[[], None]] = {}
_BODIES: dict[Any, Callable[..., None]] = {}


def linked(reference: Any) -> Callable[[Function], Function]:
    """For a function of a pinned `reference` and scalars, which returns nothing. It is skipped until it is loaded."""

    def decorate(function: Function) -> Function:
        scalars = [_SCALARS[kind] for kind in list(function.__annotations__.values())[1:-1]]
        signature, cell = types.void(reference, *scalars), ctypes.c_void_p()
        symbol = f"{function.__module__}.{function.__name__}"
        binding.add_symbol(symbol, ctypes.addressof(cell))

        def load() -> None:
            if not cell.value:
                kernel: Any = no_alloc(_BODIES.get(caller, function))
                kernel.compile(signature.args)
                compiled = kernel.overloads[signature.args]
                load.kernel = kernel  # type: ignore[attr-defined]  # owns the machine code
                cell.value = compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)

        def call(_: Any, *arguments: Any) -> Any:
            def generate(context: Any, builder: Any, __: Any, packed: Any) -> None:
                kind = context.call_conv.get_function_type(types.none, signature.args).as_pointer()
                named = builder.module.globals.get(symbol) or ir.GlobalVariable(builder.module, kind, symbol)
                values = cgutils.unpack_tuple(builder, packed[0])
                values = [
                    context.cast(builder, *each) for each in zip(values, arguments[0], signature.args, strict=True)
                ]
                with builder.if_then(cgutils.is_not_null(builder, address := builder.load(named))):
                    status, _ = context.call_conv.call_function(builder, address, types.none, signature.args, values)
                    with builder.if_then(status.is_error, likely=False):
                        context.call_conv.return_status_propagate(builder, status)

            arguments = (types.StarArgTuple.from_types(arguments),)
            return types.void(*arguments), generate

        caller = intrinsic(call)
        _LOADERS[caller] = load
        return cast(Function, caller)

    return decorate


def provide(declared: Function, body: Function) -> None:
    """Gives a linked function its body from a module that its callers do not import."""
    _BODIES[declared] = body


def load(*functions: Callable[..., None]) -> None:
    """Compiles these linked functions, or takes them from the cache. Doing so again costs nothing."""
    for function in functions:
        _LOADERS[function]()
