"""A small array that the compiler is free to keep in registers, which numba lacks."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

Array = TypeVar("Array")


def _local_array(_: Any, size: Any, like: Any) -> Any:
    if not isinstance(size, types.IntegerLiteral):
        return None
    kind = types.Array(like.dtype, 1, "C")

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        element = context.get_data_type(like.dtype)
        array, width = context.make_array(kind)(context, builder), context.get_abi_sizeof(element)
        data = cgutils.alloca_once(builder, element, size.literal_value)
        length, stride = (context.get_constant(types.intp, each) for each in (size.literal_value, width))
        context.populate_array(array, data=data, shape=[length], strides=[stride], itemsize=stride, meminfo=None)
        return array._getvalue()

    return kind(size, like), generate


local_array = cast(Callable[[int, Array], Array], intrinsic(prefer_literal=True)(_local_array))
"""`local_array(size, like)`: of constant size, with the type of another, and good until its kernel returns."""
