"""Reads one field of many records into an array, as numbers or as the codes of symbols."""

import math
import reprlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from xxhash import xxh3_64_intdigest

from stream.config.inputs import Measure
from stream.config.likelihoods import OTHERS
from stream.errors import UnreadableError, suggestion
from stream.inference.arrays import Floats
from stream.inference.likelihoods.base import PLAUSIBLE_DEVIATIONS
from stream.readings.fields import ABSENT, Field, number, symbol

_LARGEST = 1e150  # Its square is still a float.
_SPELLINGS_KEPT = 4096
_LONGEST_KEPT = 64


@dataclass(slots=True)
class Column:
    """One field's values in many records, with the rows that lacked it or could not be read."""

    values: Floats
    """NaN where there is no value."""
    whole: bool = True
    """If true, every record had a value."""
    absent: list[int] = field(default_factory=list)
    faults: dict[int, UnreadableError] = field(default_factory=dict)


class ColumnReader(ABC):
    """Reads a field of all the records at once where it can, and otherwise one by one."""

    def __init__(self, name: str, measure: Measure) -> None:
        self.field = Field(measure.field or name)
        self._bare = measure.field is None

    def read(self, records: Sequence[Any]) -> Column:
        found = self.field.column(records, self._bare)
        return self._read_at_once(found) or self._read_each(found)

    def shown(self, value: float) -> float | str | None:
        return None if math.isnan(value) else value

    def _read_each(self, found: list[Any]) -> Column:
        values, absent, faults = [math.nan] * len(found), [], {}
        for row, value in enumerate(found):
            if value is ABSENT:
                absent.append(row)
                continue
            try:
                values[row] = self._read_one(value)
            except UnreadableError as error:
                faults[row] = error.with_traceback(None)
        return Column(np.array(values), False, absent, faults)

    @abstractmethod
    def _read_at_once(self, found: list[Any]) -> Column | None:
        """The same as `_read_each` where every value is sound, and otherwise None."""

    @abstractmethod
    def _read_one(self, value: Any) -> float: ...


class NumberReader(ColumnReader):
    """Scales a number, and refuses it outside its range or outside all of the spans from `lows` to `highs`."""

    def __init__(self, name: str, measure: Measure, lows: Floats, highs: Floats, binned: bool) -> None:
        super().__init__(name, measure)
        self._scale, self._offset, self._binned = measure.scale, measure.offset, binned
        self._range = measure.range or (-_LARGEST, _LARGEST)
        # The likelihood of a rate says nothing about the level.
        self._spans = [(-math.inf, math.inf)] if measure.rate else _merged(zip(lows, highs, strict=True))
        low, high = max(self._spans, key=lambda span: span[1] - span[0], default=(math.inf, -math.inf))
        self._safe = max(low, self._range[0]), min(high, self._range[1])

    def implausible(self, value: float) -> UnreadableError:
        if self._binned:
            return UnreadableError("out_of_range", f"{value:g} is in none of the bins")
        cause = f"{value:g} is more than {PLAUSIBLE_DEVIATIONS} standard deviations from every state"
        return UnreadableError("implausible", cause)

    def _read_at_once(self, found: list[Any]) -> Column | None:
        try:
            values = np.fromiter(found, np.float64, len(found))
        except (TypeError, ValueError, OverflowError):
            return None
        if self._scale != 1 or self._offset:
            values = values * self._scale + self._offset
        sound = self._safe[0] <= values[values.argmin()] and values[values.argmax()] <= self._safe[1]
        return Column(values) if sound else None

    def _read_one(self, value: Any) -> float:
        scaled = (value if type(value) is float and math.isfinite(value) else number(value)) * self._scale
        scaled += self._offset
        if self._safe[0] <= scaled <= self._safe[1] or math.isnan(scaled):
            return scaled
        low, high = self._range
        if not low <= scaled <= high:
            raise UnreadableError("out_of_range", f"{scaled:g} is outside the range {low:g} to {high:g}")
        if not any(low <= scaled <= high for low, high in self._spans):
            raise self.implausible(scaled)
        return scaled


def _merged(spans: Iterable[tuple[float, float]]) -> list[tuple[float, float]]:
    merged: list[tuple[float, float]] = []
    for low, high in sorted((float(low), float(high)) for low, high in spans):
        if merged and low <= math.nextafter(merged[-1][1], math.inf):
            merged[-1] = merged[-1][0], max(high, merged[-1][1])
        else:
            merged.append((low, high))
    return merged


def code_of(word: str) -> float:
    """A symbol as a number that does not depend on the config, so that a saved value outlives an edit."""
    return float(xxh3_64_intdigest(word.encode(errors="replace")) >> 11)


class SymbolReader(ColumnReader):
    """Takes the symbols in `words`, or with None, any that it meets."""

    def __init__(self, name: str, measure: Measure, words: Iterable[str] | None) -> None:
        super().__init__(name, measure)
        self._open = words is None
        self._codes = {word: code_of(word) for word in words or ()}
        self._words = {code: word for word, code in self._codes.items()}
        self._spellings: dict[Any, float] = {}

    def shown(self, value: float) -> str | None:
        return None if math.isnan(value) else self._words.get(value, OTHERS)

    def _read_at_once(self, found: list[Any]) -> Column | None:
        if bool in set(map(type, found)):
            found = [_spelled(value) for value in found]
        try:
            return Column(np.fromiter(map(self._spellings.__getitem__, found), np.float64, len(found)))
        except (KeyError, TypeError):
            return None

    def _read_one(self, value: Any) -> float:
        value = _spelled(value)
        if not isinstance(value, dict | list) and value in self._spellings:
            return self._spellings[value]
        if (word := symbol(value)) is None:
            return math.nan
        if self._open and word not in self._codes:
            self._codes[word] = code_of(word)
            self._words[self._codes[word]] = word
        if (code := self._codes.get(word, self._codes.get(OTHERS))) is None:
            hint = suggestion(word[:_LONGEST_KEPT], self._codes)
            raise UnreadableError("unknown_symbol", f"unknown symbol {reprlib.repr(value)}; {hint}")
        if len(self._spellings) < _SPELLINGS_KEPT and len(str(value)) <= _LONGEST_KEPT:
            self._spellings[value] = code
        return code


def _spelled(value: Any) -> Any:
    """As a key of a dict, True is 1. As a symbol it is not."""
    return "true" if value is True else "false" if value is False else value
