"""An input's or sensor's keys, made ready to apply to records."""

from collections.abc import Mapping
from typing import Any

from stream.config.source import DEFAULT, PLACEHOLDER, Source, is_capturing
from stream.errors import UnreadableError
from stream.readings.captures import TextPattern
from stream.readings.fields import ABSENT, Field, is_missing, symbol, text


class Condition:
    """One path of `where`, with the values that it may have."""

    def __init__(self, path: str, wanted: list[str]) -> None:
        self.field = Field(path)
        self._symbols = {symbol(value) for value in wanted if not is_capturing(value)}
        self._patterns = [TextPattern(value, ignore_case=True) for value in wanted if is_capturing(value)]

    def captures(self, record: Any) -> dict[str, str] | None:
        """None if the record does not satisfy it."""
        value = self.field.get(record)
        if value is ABSENT or type(value) in (dict, list):
            return None
        if symbol(value) in self._symbols:
            return {}
        found = (pattern.captures(text(value)) for pattern in self._patterns if value is not None)
        return next(filter(None, found), None)


class Selector:
    """What one input or sensor wants of a record."""

    def __init__(self, name: str, source: Source) -> None:
        self.name = name
        self.source = source
        self.where = [Condition(path, wanted) for path, wanted in source.conditions().items()]
        self.entity, self.time_paths = source.entity_template(), source.time_paths()
        self.times = [Field(path) for path in self.time_paths]
        self.id = Field(source.id) if source.id else None
        self.values = [Field(path) for path in source.value_paths(name)]

    def failed_condition(self, record: Any) -> Field | None:
        """The first field of `where` that this record does not satisfy."""
        return next((each.field for each in self.where if each.captures(record) is None), None)

    def where_captures(self, record: Any) -> dict[str, str] | None:
        """None if the record does not satisfy `where`."""
        captures: dict[str, str] = {}
        for condition in self.where:
            if (found := condition.captures(record)) is None:
                return None
            captures |= found
        return captures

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
    """A template with captures filled in. What is left comes from the record."""

    def __init__(self, template: str, captures: Mapping[str, str]) -> None:
        self._parts: list[str | tuple[Field, str | None]] = []
        self.key: tuple[Any, ...]
        self.constant: str | None
        if template == "{entity}" and "entity" in captures:  # The usual case, met once for each device of a fleet.
            self._parts.append(captures["entity"])
            self.key, self.constant = tuple(self._parts), captures["entity"]
            return
        for position, part in enumerate(PLACEHOLDER.split(template)):
            name, has_default, default = part.partition(DEFAULT)
            if position % 2 and name not in captures:
                self._parts.append((Field(name), default if has_default else None))
            elif known := captures[name] if position % 2 else part:
                self._parts.append(known)
        self.key = tuple(part if isinstance(part, str) else (part[0].path, part[1]) for part in self._parts)
        self.constant = self.fill(None) if all(isinstance(part, str) for part in self._parts) else None

    def fill(self, record: Any) -> str:
        name = ""
        for part in self._parts:
            name += part if isinstance(part, str) else _name_part(record, *part)
        return name


def _name_part(record: Any, field: Field, default: str | None) -> str:
    value = field.get(record)
    if type(value) is str:
        return value
    if value is not ABSENT and value is not None and type(value) not in (dict, list):
        return text(value)
    if default is None:
        advice = f"if some devices leave it out, write {{{field.path}{DEFAULT}none}}"
        raise UnreadableError(
            "bad_entity", f"the entity needs {{{field.path}}}, which neither topic nor payload has; {advice}"
        )
    return default
