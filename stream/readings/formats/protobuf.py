"""Protobuf message classes from a table of fields, so that no generated code is kept."""

from collections.abc import Mapping
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from stream.errors import UnreadableError

_Field = descriptor_pb2.FieldDescriptorProto


def message_classes(schema: Mapping[str, str]) -> dict[str, Any]:
    """Each message is written as `number name type, ...`, and a type that ends in `[]` is repeated."""
    file = descriptor_pb2.FileDescriptorProto(name="schema", syntax="proto2")
    for message_name, fields in schema.items():
        message = file.message_type.add(name=message_name)
        for number, name, written in map(str.split, fields.split(",")):
            kind = written.removesuffix("[]")
            label = _Field.LABEL_OPTIONAL if kind == written else _Field.LABEL_REPEATED
            field = message.field.add(name=name, number=int(number), label=label)
            if kind in schema:
                field.type, field.type_name = _Field.TYPE_MESSAGE, f".{kind}"
            else:
                field.type = getattr(_Field, f"TYPE_{kind.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return {name: message_factory.GetMessageClass(pool.FindMessageTypeByName(name)) for name in schema}


def decode(kind: Any, payload: bytes, what: str) -> Any:
    try:
        return kind.FromString(payload)
    except DecodeError:
        raise UnreadableError("malformed", f"the payload is not {what}") from None


def as_text(value: str | bytes) -> str:
    """The library gives bytes for a string that is not UTF-8."""
    return value if isinstance(value, str) else value.decode(errors="replace")


def as_written(single: float) -> float:
    """A 32-bit float without the digits that widening adds, so that 0.1 is within a range that ends at 0.1."""
    return float(f"{single:.7g}")
