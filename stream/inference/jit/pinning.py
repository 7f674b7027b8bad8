"""Hands many arrays to kernels as one pointer.

numba unpacks each array argument at every call from Python, and copies some eight words of it at every call between
kernels. With forty arrays, that would cost more than the work.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import intrinsic, lower_getattr_generic, models, register_model
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]


class Reference(types.Type):  # type: ignore[misc]
    """The numba type of a pointer to a pinned tuple."""

    def __init__(self, target: Any) -> None:
        self.target = target
        super().__init__(f"reference({target})")

    @property
    def mangling_args(self) -> tuple[str, tuple[()]]:
        return self.target.instance_class.__name__, ()


register_model(Reference)(models.OpaqueModel)


@infer_getattr
class _Fields(AttributeTemplate):  # type: ignore[misc]
    key = Reference

    def generic_resolve(self, reference: Reference, name: str) -> Any:
        fields = reference.target.fields
        return reference.target[fields.index(name)] if name in fields else None


@lower_getattr_generic(Reference)  # type: ignore[untyped-decorator]
def _load_field(context: Any, builder: Any, reference: Reference, address: Any, name: str) -> Any:
    whole = builder.bitcast(address, context.get_value_type(reference.target).as_pointer())
    field = builder.load(cgutils.gep_inbounds(builder, whole, 0, reference.target.fields.index(name)))
    field.set_metadata("tbaa", _constant_tag(builder.module))
    return field


def _constant_tag(module: Any) -> Any:
    """Tells LLVM that no kernel changes what is pinned, or it would read an array's address again after each store."""
    zero, one = (cgutils.intp_t(number) for number in (0, 1))
    kind = module.add_metadata(["pinned", module.add_metadata(["beliefstream"]), zero])
    return module.add_metadata([kind, kind, zero, one])


def layout_of(fields: type) -> dict[str, tuple[np.dtype[Any], list[str]]]:
    """The type and the names of the dimensions of each array that a named tuple marks with `Annotated`."""
    marks = {name: getattr(marked, "__metadata__", None) for name, marked in fields.__annotations__.items()}
    return {name: (np.dtype(mark[0]), mark[1].split()) for name, mark in marks.items() if mark}


def tuple_type(fields: type, *more: Any) -> Any:
    """Its numba type. `more` are the types of the unmarked fields, which come last."""
    arrays = [numba.types.Array(numba.from_dtype(kind), len(shape), "C") for kind, shape in layout_of(fields).values()]
    return numba.types.NamedTuple([*arrays, *more], fields)


def pinning(kind: Any) -> tuple[Callable[[Bytes, Any], None], Callable[[Bytes], Any], int]:
    """For the numba type of a named tuple of arrays: `pin(room, fields)`, `pinned(room)`, and the bytes of room.

    Both are for `no_alloc` kernels. `pinned` gives a pointer that reads like the tuple.
    The caller keeps the arrays alive.
    """

    def pin(_: Any, room: Any, fields: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            address = context.make_array(room)(context, builder, arguments[0]).data
            builder.store(arguments[1], builder.bitcast(address, arguments[1].type.as_pointer()))

        return (types.void(room, fields), generate) if fields == kind else None

    def pinned(_: Any, room: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return builder.bitcast(context.make_array(room)(context, builder, arguments[0]).data, cgutils.voidptr_t)

        return Reference(kind)(room), generate

    return intrinsic(pin), intrinsic(pinned), _bytes_of(kind)


def _bytes_of(kind: Any) -> int:
    """At most. numba describes an array in five words, and two more for each dimension."""
    return 8 * (5 + 2 * int(kind.ndim)) if isinstance(kind, types.Array) else sum(map(_bytes_of, kind))
