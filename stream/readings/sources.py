"""An input's or sensor's keys, made ready to apply to records."""

from collections.abc import Mapping
from typing import Any

from stream.config.source import PLACEHOLDER, Source
from stream.errors import UnreadableError
from stream.readings.fields import ABSENT, Field, is_missing, symbol, text


class Selector:
    def __init__(self, name: str, source: Source) -> None:
        self.name = name
        self.source = source
        self.where = [
            (Field(path), {symbol(value) for value in (wanted if isinstance(wanted, list) else [wanted])})
            for path, wanted in (source.where or {}).items()
        ]
        self.times = [Field(path) for path in source.time_paths()]
        self.id = Field(source.id) if source.id else None
        self.values = [Field(path) for path in source.value_paths(name)]

    def failed_condition(self, record: Any) -> Field | None:
        """The first field of `where` that this record does not satisfy."""
        for field, wanted in self.where:
            value = field.get(record)
            if type(value) is str and value in wanted:
                continue
            if value is ABSENT or type(value) in (dict, list) or symbol(value) not in wanted:
                return field
        return None

    def written_time(self, record: Any) -> Any:
        """The record's own time as it is written, or None."""
        for field in self.times:
            if (value := field.get(record)) is not ABSENT and not is_missing(value):
                return value
        return None

    def content(self, record: Any) -> list[tuple[str, Any]]:
        """The paths and values that it would read, leaving out the absent ones. A whole record has no path."""
        if not self.values or (type(record) is not dict and self.source.field is None):
            return [("", record)]
        found = []
        for field in self.values:
            if (value := field.get(record)) is not ABSENT:
                found.append((field.path, value))
        return found


class EntityTemplate:
    """A template with one topic's captures filled in. What is left comes from the payload."""

    def __init__(self, template: str, captures: Mapping[str, str]) -> None:
        self._parts = [
            (captures[part] if part in captures else Field(part)) if position % 2 else part
            for position, part in enumerate(PLACEHOLDER.split(template))
            if part
        ]
        self.key = tuple(part if isinstance(part, str) else (part.path,) for part in self._parts if part)
        self.constant = None if any(isinstance(part, Field) for part in self._parts) else self.fill(None)

    def fill(self, record: Any) -> str:
        name = ""
        for part in self._parts:
            name += part if isinstance(part, str) else _name_part(part, record)
        return name


def _name_part(field: Field, record: Any) -> str:
    value = field.get(record)
    if type(value) is str:
        return value
    if value is ABSENT or value is None or type(value) in (dict, list):
        raise UnreadableError("bad_entity", f"the entity needs {{{field.path}}}, which neither topic nor payload has")
    return text(value)
