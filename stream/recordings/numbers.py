"""Which columns of a table hold numbers, and how they are written.

That is told from a column's shapes, of which there are few: a cell's shape has 1 for each digit but a leading zero.
"""

import math
import re
from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Any

import numpy as np

from stream.recordings.sheet import MARK, NO_VALUE, Sheet, split

Converter = Callable[[list[str]], list[Any]]

_WORD = "word"
"""The shape of every cell that is no number."""
_LEADING_ZERO = b"\xff"
_TO_SHAPE = bytes.maketrans(b"0123456789" + _LEADING_ZERO, b"11111111110")
_LIKE_AN_ID = re.compile(r"0\d|\d{16,}$")
_WHOLE = re.compile(r"[-+]?\d{1,15}")
_GROUPING = {".": re.compile(r"[,\s'\u2019]"), ",": re.compile(r"[.\s'\u2019]")}
_WRITTEN_WITH = {
    mark: re.compile(rf"[-+\u2212]?([1-9]\d{{0,2}}({group.pattern}\d{{3}})+|\d*)([{mark}]\d+)?([eE][-+]?\d+)?")
    for mark, group in _GROUPING.items()
}


def _is(cell: str, decimal: str) -> bool:
    return bool(_WRITTEN_WITH[decimal].fullmatch(cell))


def _plain(cell: str, decimal: str) -> str:
    """The cell with a decimal point and no grouping, if it is a number."""
    return _GROUPING[decimal].sub("", cell).replace("\u2212", "-").replace(",", ".") if _is(cell, decimal) else cell


def as_float(cell: str) -> float:
    """NaN if it is no finite number."""
    try:
        return number if math.isfinite(number := float(cell)) else math.nan
    except ValueError:
        return math.nan


def _shapes(sheet: Sheet, name: str) -> set[str]:
    shapes, mark = set[str](), MARK.encode()
    for text in sheet.blocks(name):
        kept = text.encode(errors="replace").replace(mark + b"0", mark + _LEADING_ZERO)
        written = kept.replace(b"-0", b"-" + _LEADING_ZERO).translate(_TO_SHAPE).decode()
        for shape in set(split(written)) - shapes:
            known = shape in NO_VALUE or _is(shape, ".") or _is(shape, ",") or not math.isnan(as_float(shape))
            shapes.add(shape if known else _WORD)
    return shapes


def converters(
    sheet: Sheet, names: Collection[str], read: Collection[str], decimal: str | None
) -> dict[str, Converter]:
    """For each of these columns, what gives its cells' values: numbers if the whole column is numbers, else text.

    Only a column that is `read` can stop the file by being ambiguous.
    """
    shapes = {name: _shapes(sheet, name) for name in names}
    marks = dict.fromkeys(names, decimal) if decimal else _decimal_marks(sheet, shapes, read)
    return {name: _converter(shapes[name], marks[name]) for name in names}


def _decimal_marks(sheet: Sheet, shapes: Mapping[str, set[str]], read: Collection[str]) -> dict[str, str]:
    """A column shows its own mark by a number that can be read only one way. Failing that, the others show it."""
    shown = {
        name: {"." if _is(shape, ".") else "," for shape in own if _is(shape, ".") != _is(shape, ",")}
        for name, own in shapes.items()
    }
    anywhere = set[str]().union(*shown.values())
    marks = {}
    for name in shapes:
        candidates = shown[name] or anywhere
        # Semicolons come from where a point may group thousands.
        doubtful = partial(_has_mark, ",." if sheet.separator == ";" and not candidates else ",")
        if len(candidates) != 1 and name in read and any(map(doubtful, shapes[name])):
            _, example = sheet.first(name, (np.fromiter(map(doubtful, split(t)), bool) for t in sheet.blocks(name)))
            cause = f"the mark in {example} may be for decimals or thousands; give --decimal , or --decimal ."
            raise sheet.file.error(cause, f"column {name!r}")
        marks[name] = "," if candidates == {","} else "."
    return marks


def _has_mark(marks: str, cell: str) -> bool:
    return any(mark in cell for mark in marks) and (_is(cell, ".") or _is(cell, ","))


def _converter(shapes: set[str], decimal: str) -> Converter:
    plain = {_plain(shape, decimal) for shape in shapes - NO_VALUE}
    kind: Callable[[str], Any] = str
    if not any(math.isnan(as_float(shape)) or _LIKE_AN_ID.match(shape) for shape in plain):
        kind = int if all(_WHOLE.fullmatch(shape) for shape in plain) else float
    if plain == shapes:
        return lambda cells: list(map(kind, cells))
    if plain == shapes - NO_VALUE:
        return lambda cells: [None if cell in NO_VALUE else kind(cell) for cell in cells]

    def convert(cells: list[str]) -> list[Any]:
        return list(map({cell: kind(_plain(cell, decimal)) for cell in set(cells) - NO_VALUE}.get, cells))

    return convert
