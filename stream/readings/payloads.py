"""Turns a payload into a JSON value or a bare word, within the limits."""

import re
from itertools import repeat
from typing import Any

import orjson

from stream.config.limits import Limits
from stream.errors import UnreadableError
from stream.readings.fields import is_missing, symbol

# A string, a value that has no quotes, or a value that is left out.
_VALUE = re.compile(r""""(?:[^"\\]|\\.)*+(?:"|\\?\Z)|[^\s"{}\[\],:][^"{}\[\],:]*+|:\s*+(?=[,}])""", re.DOTALL)
_MOST_MENDED = 100_000
_ONLINE = dict.fromkeys(["online", "true", "1", "on", "connected", "available", "ready"], True)
_ONLINE |= dict.fromkeys(["offline", "false", "0", "off", "disconnected", "lost"], False)


def parse_payload(payload: Any, limits: Limits) -> Any:
    if type(payload) is bytes or type(payload) is str:
        if (size := len(payload)) > limits.payload_bytes:
            check_size(payload, limits)
        try:
            parsed = orjson.loads(payload)
        except orjson.JSONDecodeError:
            parsed = _parse_loosely(payload, limits)
        if size > 2 * limits.nesting:
            _check_nesting(payload, parsed, limits.nesting)
    else:
        parsed = payload
    if type(parsed) is list:
        check_count(len(parsed), limits)
    return parsed


def parse_single_records(payloads: list[Any], limits: Limits) -> list[Any] | None:
    """What `parse_payload` gives for each, if it is plain to see that each is one sound record. Otherwise None."""
    kinds: set[Any] = set(map(type, payloads))
    if kinds == {bytes} or kinds == {str}:
        [kind], longest = kinds, max(map(len, payloads))
        if longest > limits.payload_bytes:
            return None
        if longest > 2 * limits.nesting:
            brackets = (b"[", b"{") if kind is bytes else "[{"
            if sum(max(map(kind.count, payloads, repeat(each))) for each in brackets) > limits.nesting:
                return None
        try:
            if type(orjson.loads(payloads[0])) is list:  # The others are likely to be, and must not be parsed twice.
                return None
            payloads = list(map(orjson.loads, payloads))
        except orjson.JSONDecodeError:
            return None
        return None if list in set(map(type, payloads)) else payloads
    return payloads if kinds.isdisjoint((bytes, str, list)) else None


def check_size(payload: bytes | str, limits: Limits) -> None:
    if len(payload) > limits.payload_bytes:
        reason = f"the payload is larger than limits.payload_bytes, {limits.payload_bytes:,} bytes"
        raise UnreadableError("too_large", reason)


def check_count(readings: int, limits: Limits) -> None:
    if readings > limits.readings_per_message:
        reason = f"the message has {readings:,} readings; limits.readings_per_message is "
        raise UnreadableError("too_many_readings", f"{reason}{limits.readings_per_message:,}")


def _parse_loosely(payload: bytes | str, limits: Limits) -> Any:
    """Firmware prints `inf`, `ovf` and stray bytes into JSON. Such a value spoils only the reading that uses it."""
    raw = payload if isinstance(payload, bytes) else payload.encode(errors="surrogatepass")
    written = raw.decode("utf-8-sig", "replace").strip("\0 \t\r\n")
    if not written.startswith(("{", "[")):
        if "\ufffd" in written:
            raise UnreadableError("malformed", "the payload is not UTF-8 text; if it is protobuf, give its `format`")
        return written or None
    if written[: limits.nesting + 1].count("[") > limits.nesting:
        raise _too_deep(limits.nesting)
    try:
        return orjson.loads(_VALUE.sub(_as_json, written, _MOST_MENDED))
    except orjson.JSONDecodeError as error:
        raise UnreadableError("malformed", f"the payload is not valid JSON: {error}") from None


def _as_json(found: re.Match[str]) -> str:
    written = found[0].rstrip()
    if written == ":":
        return ":null"
    if found.string.startswith(":", found.end()):  # A key with no quotes is a fault of the whole.
        return written
    try:
        orjson.loads(written)
        return written
    except orjson.JSONDecodeError:
        if written.startswith('"'):
            return orjson.dumps(written[1:-1]).decode() if written[1:].endswith('"') else written
        return "null" if is_missing(written) else orjson.dumps(written).decode()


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
