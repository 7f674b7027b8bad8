"""A line of a recording, in the form that `mosquitto_sub -F %j` writes."""

from base64 import b64encode
from typing import Any

import msgspec
import orjson

from stream.readings.messages import Message


class Line(msgspec.Struct, gc=False, kw_only=True):
    """What any recording may have. A reader narrows the types to those that it expects."""

    topic: str
    payload: Any
    tst: float | str | None = None
    retain: bool | float = False


class FolderLine(Line, gc=False, kw_only=True):
    """As `record --folder` writes it."""

    payload: str | None = None
    payload_base64: bytes = b""
    tst: float
    offset: int
    mid: int = 0
    """The packet id, by which a redelivery is known."""

    @property
    def content(self) -> bytes:
        return self.payload_base64 if self.payload is None else self.payload.encode()


def as_line(message: Message, **more: Any) -> bytes:
    try:
        payload = {"payload": message.payload.decode()}
    except UnicodeDecodeError:
        payload = {"payload_base64": b64encode(message.payload).decode()}
    line = {"tst": message.time, "topic": message.topic, **payload, "retain": int(message.retained), **more}
    return orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE)
