"""Estimates and readings on their way to the store.

Writing them with every commit would wear out an SD card. They wait here until there are many, or the journal that
they came from is dropped. After a crash its replay makes them again.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import groupby
from typing import Literal

import numpy as np

from stream.estimators.columns import EstimateColumns
from stream.inference.arrays import Ints
from stream.store.history.blocks import Block, Piece, as_block, coded, concatenated

DetailKind = Literal["estimates", "readings"]
Series = tuple[str, DetailKind]
"""An estimator's name, and which of its two kinds of detail."""
_Layout = tuple[DetailKind, object]
"""Pieces of one layout have the same columns."""

# Small pieces take far more memory than their rows do, so they are packed together now and then.
_MOST_PIECES = 64
_ROW_BYTES = 24


def _layout(piece: Piece) -> _Layout:
    if isinstance(piece, EstimateColumns):
        return "estimates", piece.states
    return "readings", (piece.channels, *piece.words)


class Unflushed:
    """A copy of the buffer, which any thread may read. Its rows are sorted into series when they are first wanted."""

    def __init__(self, pieces: Iterable[Piece] = ()) -> None:
        self._pieces = list(pieces)

    @cached_property
    def _rows(self) -> dict[Series, list[tuple[Block, Ints | slice]]]:
        layouts: defaultdict[_Layout, list[Piece]] = defaultdict(list)
        for layout, alike in groupby(self._pieces, _layout):
            layouts[layout] += alike
        found: defaultdict[Series, list[tuple[Block, Ints | slice]]] = defaultdict(list)
        for (kind, _), pieces in layouts.items():
            block = as_block(whole := concatenated(pieces))
            for estimator, rows in _rows_of_each(whole.estimators):
                found[estimator, kind].append((block, rows))
        return found

    def __iter__(self) -> Iterator[Series]:
        return iter(self._rows)

    def blocks(self, series: Series) -> list[Block]:
        return [block.take(rows) for block, rows in self._rows.get(series, ())]


def _rows_of_each(estimators: list[str]) -> Iterable[tuple[str, Ints | slice]]:
    if estimators.count(estimators[0]) == len(estimators):
        return [(estimators[0], slice(None))]
    names, codes = coded(estimators)
    return zip(names, np.split(codes.argsort(kind="stable"), np.bincount(codes).cumsum()), strict=False)


class DetailBuffer:
    """Every estimator's detail since the last flush."""

    def __init__(self) -> None:
        self._packed: list[Piece] = []
        self._loose: defaultdict[_Layout, list[Piece]] = defaultdict(list)
        self._estimators: defaultdict[DetailKind, set[str]] = defaultdict(set)
        self.bytes = 0

    @property
    def series(self) -> int:
        return sum(map(len, self._estimators.values()))

    def add(self, pieces: Iterable[Piece]) -> None:
        for layout, alike in groupby(pieces, _layout):
            piece, loose = concatenated(list(alike)), self._loose[layout]
            numbers = piece.probabilities if isinstance(piece, EstimateColumns) else piece.values
            self.bytes += numbers.nbytes + _ROW_BYTES * len(numbers)
            self._estimators[layout[0]].update(piece.estimators)
            loose.append(piece)
            if len(loose) >= _MOST_PIECES:
                self._packed.append(concatenated(self._loose.pop(layout)))

    def copy(self, later: Iterable[Piece] = ()) -> Unflushed:
        """All that it holds, followed by `later`, which it does not keep."""
        return Unflushed([*self._packed, *(piece for loose in self._loose.values() for piece in loose), *later])
