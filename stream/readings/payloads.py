"""Turns a payload into a JSON value or a bare word, within the limits."""

import re
from typing import Any

import orjson

from stream.config.limits import Limits
from stream.errors import UnreadableError
from stream.readings.fields import symbol

# ESPHome writes nan inside JSON. Strings are matched first, so that they are passed over.
_STRING_OR_NAN = re.compile(r'("(?:[^"\\]|\\.)*+(?:"|\\?\Z))|-?\b(?:nan|NaN|None)\b', re.DOTALL)
_ONLINE = dict.fromkeys(["online", "true", "1", "on", "connected", "available", "ready"], True)
_ONLINE |= dict.fromkeys(["offline", "false", "0", "off", "disconnected", "lost"], False)


def parse_payload(payload: Any, limits: Limits) -> Any:
    if type(payload) is bytes or type(payload) is str:
        size = len(payload)
        if size > limits.payload_bytes:
            reason = f"the payload is larger than limits.payload_bytes, {limits.payload_bytes:,} bytes"
            raise UnreadableError("too_large", reason)
        try:
            parsed = orjson.loads(payload)
        except orjson.JSONDecodeError:
            parsed = _parse_loosely(payload, limits)
        if size > 2 * limits.nesting:
            _check_nesting(payload, parsed, limits.nesting)
    else:
        parsed = payload
    if type(parsed) is list and len(parsed) > limits.readings_per_message:
        reason = f"the array has {len(parsed):,} readings; limits.readings_per_message is "
        raise UnreadableError("too_many_readings", f"{reason}{limits.readings_per_message:,}")
    return parsed


def _parse_loosely(payload: bytes | str, limits: Limits) -> Any:
    try:
        written = (payload.decode("utf-8-sig") if isinstance(payload, bytes) else payload).strip("\0 \t\r\n")
    except UnicodeDecodeError:
        raise UnreadableError("malformed", "the payload is not UTF-8 text") from None
    if not written.startswith(("{", "[")):
        return written or None
    if written[: limits.nesting + 1].count("[") > limits.nesting:
        raise _too_deep(limits.nesting)
    try:
        return orjson.loads(_STRING_OR_NAN.sub(lambda found: found[1] or "null", written))
    except orjson.JSONDecodeError as error:
        raise UnreadableError("malformed", f"the payload is not valid JSON: {error}") from None


def _check_nesting(payload: Any, parsed: Any, limit: int) -> None:
    square, curly = (b"[", b"{") if type(payload) is bytes else ("[", "{")
    containers = payload.count(curly) + payload.count(square)
    if containers <= limit:
        return
    level = [parsed]
    for depth in range(limit + 1):
        kinds = list(map(type, level))
        found = kinds.count(dict)
        found += kinds.count(list) if found < len(kinds) else 0
        containers -= found
        if not found or depth + 1 + containers <= limit:
            return
        values, level = level, []
        for value in values:
            level += value.values() if type(value) is dict else value if type(value) is list else ()
    raise _too_deep(limit)


def _too_deep(limit: int) -> UnreadableError:
    return UnreadableError("too_deep", f"the payload is nested too deeply; limits.nesting is {limit}")


def is_online(record: Any) -> bool | None:
    """What an availability message says. None if it is empty, as when its retained copy is cleared."""
    if record is None:
        return None
    if type(record) is dict:
        record = next((record[key] for key in ("state", "status", "online", "connected") if key in record), record)
    word = symbol(record) or "offline"
    if word not in _ONLINE:
        raise UnreadableError("bad_availability", f"{word[:40]!r} says neither online nor offline")
    return _ONLINE[word]
