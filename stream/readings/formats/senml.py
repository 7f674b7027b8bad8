"""SenML packs in JSON, as the resolved records of RFC 8428."""

import math
import reprlib
from typing import Any

from stream.config.limits import Limits
from stream.errors import UnreadableError
from stream.readings.messages import Message
from stream.readings.payloads import parse_payload

_BASES = ("bn", "bt", "bu", "bv", "bs", "bver")
_VERSION = 10
_ABSOLUTE_FROM = 2**28
"""A smaller time counts from now."""
_LONGEST_BASE_NAME = 1024


def parse(message: Message, limits: Limits) -> list[Any]:
    pack = parse_payload(message.payload, limits)
    if type(pack) is not list or any(type(each) is not dict for each in pack):
        raise UnreadableError("malformed", "a SenML pack is a JSON array of objects")
    base: dict[str, Any] = {}
    records, faults = [], []
    for written in pack:
        base |= {key: written[key] for key in _BASES if key in written}
        try:
            if record := _resolve(written, base, message.time):
                records.append(record)
        except UnreadableError as error:
            faults.append(error)
    return [*sorted(records, key=lambda record: record.get("t", message.time)), *faults]


def _resolve(written: dict[str, Any], base: dict[str, Any], now: float) -> dict[str, Any] | None:
    """None for a record that only sets bases."""
    if _number(base, "bver") > _VERSION:
        raise UnreadableError("malformed", f"SenML version {base['bver']} is newer than {_VERSION}")
    if required := next((key for key in written if key.endswith("_")), None):
        raise UnreadableError("malformed", f"the SenML field {required[:40]!r} must be understood, and is not")
    prefix, name = base.get("bn", ""), written.get("n", "")
    if type(prefix) is not str or type(name) is not str or len(prefix) > _LONGEST_BASE_NAME:
        raise UnreadableError("malformed", f"a SenML name is text, with a base of at most {_LONGEST_BASE_NAME} letters")
    record = {key: value for key, value in written.items() if key not in (*_BASES, "t")}
    record["n"] = prefix + name
    for key in "v", "s":
        if type(record.get(key)) in (int, float):
            record[key] += _number(base, "b" + key)
    for key in "vs", "vb", "vd":
        if key in record:
            record["v"] = record.pop(key)
    if "bu" in base:
        record.setdefault("u", base["bu"])
    if time := _number(base, "bt") + _number(written, "t"):
        time += now if time < _ABSOLUTE_FROM else 0
        record |= {"t": time} if math.isfinite(time) else {}
    return record if "v" in record or "s" in record else None


def _number(record: dict[str, Any], key: str) -> float:
    value: float = record.get(key, 0)
    if type(value) not in (int, float):
        raise UnreadableError("malformed", f"SenML's {key} is a number, not {reprlib.repr(value)}")
    return value
