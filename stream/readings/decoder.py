"""From a message to its records: the format, and then `records`."""

from typing import Any

from stream.config.limits import Limits
from stream.errors import UnreadableError
from stream.readings.fields import ABSENT, Field
from stream.readings.formats import parser_of
from stream.readings.messages import Message
from stream.readings.payloads import check_count

_SHARED_FIELDS = 100
"""At `limits.readings_per_message` records, how many fields of the message around them each may look up."""


class Decoder:
    """Sources that agree on the format and `records` share one, so that a message is decoded once."""

    def __init__(self, format: str, records: str | None, limits: Limits) -> None:
        self._parse, self._limits = parser_of(format), limits
        self.list = Field(records) if records else None
        self.bare_names: set[str] = set()
        """The fields under which an item that is no object is found: those of the inputs with no `field`."""

    def decode(self, message: Message) -> list[Any]:
        """An `UnreadableError` among the records stands for one that could not be read."""
        parsed = self._parse(message, self._limits)
        wholes = parsed if type(parsed) is list else [parsed]
        if self.list is None:
            return wholes
        records: list[Any] = []
        for whole in wholes:
            records += self._items(whole, self.list)
            check_count(len(records), self._limits)
        return records

    def _items(self, whole: Any, field: Field) -> list[Any]:
        items = field.get(whole) if type(whole) is dict else ABSENT
        if items is ABSENT or items is None:
            return [whole]  # so that it is found to hold nothing, in the usual way
        items = items if type(items) is list else [items]
        check_count(len(items), self._limits)
        around = {key: value for key, value in whole.items() if key != field.path}
        if len(items) * _size(around) > _SHARED_FIELDS * self._limits.readings_per_message:
            reason = f"{len(items):,} records share too many fields; raise limits.readings_per_message"
            raise UnreadableError("too_many_readings", reason)
        merge = _merged if dict in map(type, around.values()) else dict.__or__
        names = [field.path, *self.bare_names]
        return [merge(around, item if type(item) is dict else dict.fromkeys(names, item)) for item in items]


def _size(record: dict[str, Any]) -> int:
    return len(record) + sum(_size(value) for value in record.values() if type(value) is dict)


def _merged(around: dict[str, Any], item: dict[str, Any]) -> dict[str, Any]:
    record = around | item
    for key, value in item.items():
        if type(value) is dict and type(around.get(key)) is dict:
            record[key] = _merged(around[key], value)
    return record
