"""Each format turns a payload into records. What is done with a record does not depend on where it came from."""

from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any

from stream.config.limits import Limits
from stream.errors import UnreadableError
from stream.readings.messages import Message
from stream.readings.payloads import check_count, check_size, parse_payload

Parser = Callable[[Message, Limits], Any]
"""Gives a record or a list of them. An `UnreadableError` in the list stands for a record that could not be read."""


def parse_json(message: Message, limits: Limits) -> Any:
    return parse_payload(message.payload, limits)


@cache
def parser_of(name: str) -> Parser:
    """The `parse` of the module with this name, within the limits."""
    if name in ("json", "sparkplug"):  # Sparkplug has state, so its host decodes it before any routing.
        return parse_json
    parse: Parser = import_module(f"{__name__}.{name}").parse

    def within_limits(message: Message, limits: Limits) -> Any:
        if type(message.payload) in (bytes, str):
            check_size(message.payload, limits)
        elif type(message.payload) is not list:
            return message.payload  # a table's row, which is a record already
        records = parse(message, limits) if message.payload else []
        check_count(len(records), limits)
        return records

    return within_limits


def as_bytes(payload: Any) -> bytes:
    """A recording writes a binary payload as text if it happens to be valid UTF-8."""
    if type(payload) not in (bytes, str):
        raise UnreadableError("malformed", "the payload is JSON, which is not this input's format")
    return payload if type(payload) is bytes else bytes(payload, "utf-8", "surrogateescape")
