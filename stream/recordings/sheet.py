"""A table's cells, in blocks of rows that wait in a temporary file, so that a column can be gone over many times.

One column of a block is one text, in which each cell follows a `MARK`. Most questions about a column can be put to
that text as a whole, which is far quicker than asking each cell.
"""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, compress, islice
from typing import Any
from unicodedata import normalize

from stream.inference.arrays import Bools
from stream.recordings.source import File
from stream.recordings.spill import Spill

MARK = "\0"
NO_VALUE = frozenset(["", "NA", "N/A", "n/a", "#N/A", "NULL", "null", "NaN", "nan", "None", "unknown", "unavailable"])
_ESCAPED_MARK = "\ud800"  # Half of a surrogate pair is in no text.
_SAMPLE = 2000


def joined(cells: Sequence[str]) -> str:
    text = MARK.join(["", *cells])
    if text.count(MARK) > len(cells):
        text = MARK.join(["", *(cell.replace(MARK, _ESCAPED_MARK) for cell in cells)])
    return normalize("NFC", text)


def split(text: str) -> list[str]:
    cells = text.split(MARK)
    del cells[0]
    return [cell.replace(_ESCAPED_MARK, MARK) for cell in cells] if _ESCAPED_MARK in text else cells


def shown(cell: str, row: int) -> str:
    return f"{cell[:60]!r} in data row {row + 1}"


class Sheet:
    """Beside the file's `columns` it keeps what is worked out from them, as text or as an array for each block."""

    def __init__(self, file: File, spill: Spill, columns: Sequence[str], separator: str = "") -> None:
        self.file, self.spill, self.columns, self.separator = file, spill, columns, separator
        self.sizes: list[int] = []
        """The number of rows in each block."""
        self._places: defaultdict[str, array[int]] = defaultdict(lambda: array("q"))

    def append(self, cells: Mapping[str, Sequence[str]]) -> None:
        if size := len(next(iter(cells.values()))):
            self.sizes.append(size)
            for name, column in cells.items():
                self._places[name].append(self.spill.put(joined(column)))

    def get(self, name: str, block: int) -> Any:
        return self.spill.get(self._places[name][block])

    def put(self, name: str, block: int, value: Any) -> None:
        if name not in self._places:
            self._places[name] = array("q", [0] * len(self.sizes))
        self._places[name][block] = self.spill.put(value)

    def blocks(self, name: str) -> Iterator[Any]:
        return map(self.spill.get, self._places[name])

    def set_blocks(self, name: str, values: Iterable[Any]) -> None:
        self._places[name] = array("q", map(self.spill.put, values))

    def cells(self, name: str) -> Iterator[str]:
        return chain.from_iterable(map(split, self.blocks(name)))

    def sample(self, name: str) -> list[str]:
        """The first cells that hold a value."""
        return list(islice((cell for cell in self.cells(name) if cell not in NO_VALUE), _SAMPLE))

    def row(self, block: int, row: int) -> Iterator[str]:
        return (split(self.get(name, block))[row] for name in self.columns)

    def first(self, name: str, chosen: Iterable[Bools]) -> tuple[int, str]:
        """How many rows are chosen, block by block, and this column's cell in the first of them, for a message."""
        count, example = 0, ""
        for block, rows in enumerate(chosen):
            if not example and rows.any():
                row = int(rows.argmax())
                example = shown(split(self.get(name, block))[row], sum(self.sizes[:block]) + row)
            count += int(rows.sum())
        return count, example

    def drop(self, block: int, rows: Bools) -> None:
        if rows.any():
            for name in self._places:
                old = self.get(name, block)
                self.put(name, block, joined(list(compress(split(old), ~rows))) if type(old) is str else old[~rows])
            self.sizes[block] -= int(rows.sum())
