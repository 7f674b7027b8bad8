"""Finds a value in a record, and reads it as a number or a symbol."""

import math
import re
import reprlib
from collections.abc import Iterator, Sequence
from typing import Any

from stream.errors import UnreadableError

ABSENT: Any = object()
"""A field that the record does not have. It changes nothing, whereas a missing value ends a held one."""

_MISSING_WORDS = frozenset(["", "null", "nan", "-nan", "none", "unknown", "unavailable"])
_PLAIN_DECIMAL = re.compile(r"-?(0|[1-9]\d*)\.\d+")


class Field:
    """A dotted path. A number indexes a list, and a key may hold dots of its own, as `pm2.5` does."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._splits = [(path[: dot.start()], path[dot.end() :]) for dot in re.finditer(r"\.", path)]
        self._inner: dict[str, Field] = {}

    def get(self, record: Any) -> Any:
        value = record.get(self.path, ABSENT) if type(record) is dict else _child(record, self.path)
        for key, rest in self._splits:
            if value is ABSENT and (child := _child(record, key)) is not ABSENT:
                inner = self._inner.get(rest) or self._inner.setdefault(rest, Field(rest))
                value = None if child is None else inner.get(child)
        return value

    def column(self, records: Sequence[Any], bare: bool = True) -> list[Any]:
        """The value in each record. One that is no object is its own value if `bare`, or if it says "missing"."""
        path, flat, get = self.path, not self._splits, self.get
        return [
            (record.get(path, ABSENT) if flat else get(record))
            if type(record) is dict
            else (record if bare or is_missing(record) else ABSENT)
            for record in records
        ]


def _child(parent: Any, key: str) -> Any:
    if type(parent) is dict:
        return parent.get(key, ABSENT)
    if type(parent) is list and key.isdecimal() and int(key) < len(parent):
        return parent[int(key)]
    # A device with one channel sends a value where one with several sends a list.
    return parent if key == "0" and type(parent) in (int, float) else ABSENT


def paths_in(record: Any) -> Iterator[str]:
    """The path of every value in a record. Lists are not entered, since the order of their items may change."""
    for key, child in record.items() if type(record) is dict else ():
        if type(child) is dict:
            yield from (f"{key}.{path}" for path in paths_in(child))
        else:
            yield str(key)


def is_missing(value: Any) -> bool:
    if isinstance(value, str):
        return value.strip().casefold() in _MISSING_WORDS
    return value is None or (isinstance(value, float) and math.isnan(value))


def number(value: Any) -> float:
    """The value as a finite number, or NaN if it is missing."""
    if is_missing(value):
        return math.nan
    try:
        result = float(value)
    except (TypeError, ValueError, OverflowError):
        channels = type(value) is list and value and type(value[0]) in (int, float)
        advice = "; for the first channel, end the field with .0" if channels else ""
        raise UnreadableError("not_a_number", f"{reprlib.repr(value)} is not a number{advice}") from None
    if not math.isfinite(result):
        raise UnreadableError("not_a_number", f"{reprlib.repr(value)} is not a finite number")
    return result


def text(value: Any) -> str:
    """A plain value as a name: 12.0 is "12", true is "true", and text stays as it is."""
    if isinstance(value, str):
        return value
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int | float):
        return str(int(value) if isinstance(value, float) and value.is_integer() else value)
    raise UnreadableError("not_a_symbol", f"{reprlib.repr(value)} is not a single word or number")


def symbol(value: Any) -> str | None:
    """The one spelling shared by every letter case and JSON type of a symbol, or None if it is missing."""
    if is_missing(value):
        return None
    word = text(value).strip().casefold()
    return text(float(word)) if _PLAIN_DECIMAL.fullmatch(word) else word
