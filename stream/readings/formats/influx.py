"""InfluxDB's line protocol, as Telegraf sends it: a record for each line."""

import re
from typing import Any

from stream.config.limits import Limits
from stream.errors import UnreadableError
from stream.readings.formats import as_bytes
from stream.readings.messages import Message
from stream.readings.payloads import check_count

_NAME = r"(?:[^\\ ,=]|\\.)++"
_VALUE = r'"(?:[^"\\]|\\.)*+"|[^ ,"]*+'
_PAIR = f"{_NAME}=(?:{_VALUE})"
_LINE = re.compile(rf"((?:[^\\ ,]|\\.)++)((?:,{_NAME}={_NAME})*+) ++({_PAIR}(?:,{_PAIR})*+)(?: ++(-?[0-9]{{1,19}}))?")
_TAG = re.compile(f"({_NAME})=({_NAME})")
_FIELD = re.compile(f"({_NAME})=({_VALUE})")
_ESCAPED_IN_NAME = re.compile(r"\\([ ,=\\])")
_ESCAPED_IN_TEXT = re.compile(r'\\(["\\])')
_BOOLEANS = {"t": True, "true": True, "f": False, "false": False}


def parse(message: Message, limits: Limits) -> list[Any]:
    lines = map(str.strip, as_bytes(message.payload).decode("utf-8-sig", "replace").split("\n"))
    wanted = [line for line in lines if line and line[0] != "#"]
    check_count(len(wanted), limits)
    return list(map(_record, wanted))


def _record(line: str) -> dict[str, Any] | UnreadableError:
    if not (found := _LINE.fullmatch(line)):
        return UnreadableError("malformed", f"{line[:60]!r} is not `measurement,tag=a field=1 time`")
    measurement, tags, fields, time = found.groups()
    record: dict[str, Any] = {_name(key): _name(value) for key, value in _TAG.findall(tags)}
    for key, value in _FIELD.findall(fields):
        record[_name(key)] = _value(value)
    record["measurement"] = _name(measurement)
    if time:
        record["time"] = int(time)
    return record


def _name(written: str) -> str:
    return _ESCAPED_IN_NAME.sub(r"\1", written) if "\\" in written else written


def _value(written: str) -> Any:
    """A broken number stays text, so that it spoils only a reading that uses it."""
    if written.startswith('"'):
        return _ESCAPED_IN_TEXT.sub(r"\1", written[1:-1])
    try:
        return int(written[:-1]) if written.endswith(("i", "u")) and len(written) < 22 else float(written)
    except ValueError:
        return _BOOLEANS.get(written.lower(), written)
