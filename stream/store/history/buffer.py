"""Estimates and readings on their way to the store.

Writing them with every commit would wear out an SD card. They wait here until there are many, or the journal that
they came from is dropped. After a crash its replay makes them again.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Literal

from stream.estimators.columns import EstimateColumns, ReadingColumns
from stream.store.history.blocks import Block, gathered, joined

Piece = EstimateColumns | ReadingColumns
DetailKind = Literal["estimates", "readings"]
Series = tuple[str, DetailKind]
"""An estimator's name, and which of its two kinds of detail."""

# Small pieces take far more memory than their rows do, so they are packed together now and then.
_MOST_PIECES = 64
_ROW_BYTES = 24


def series_of(piece: Piece) -> Series:
    return piece.estimator, "estimates" if isinstance(piece, EstimateColumns) else "readings"


def _layout(piece: Piece) -> object:
    return piece.states if isinstance(piece, EstimateColumns) else piece.channels


def _packed(pieces: Iterable[Piece]) -> list[Block]:
    return [gathered(list(alike)) for _, alike in groupby(pieces, _layout)]


@dataclass(frozen=True, slots=True)
class Unflushed:
    """A copy of one series' part of the buffer, which any thread may read."""

    blocks: Sequence[Block] = ()
    pieces: Sequence[Piece] = ()

    def whole(self) -> list[Block]:
        return [*self.blocks, *_packed(self.pieces)]


class DetailBuffer:
    """Every estimator's detail since the last flush."""

    def __init__(self) -> None:
        self._blocks: defaultdict[Series, list[Block]] = defaultdict(list)
        self._pieces: defaultdict[Series, list[Piece]] = defaultdict(list)
        self.bytes = 0

    @property
    def series(self) -> int:
        return len(self._pieces)

    def add(self, pieces: Iterable[Piece]) -> None:
        for piece in pieces:
            series = series_of(piece)
            waiting = self._pieces[series]
            waiting.append(piece)
            numbers = piece.probabilities if isinstance(piece, EstimateColumns) else piece.values
            self.bytes += numbers.nbytes + _ROW_BYTES * len(numbers)
            if len(waiting) >= _MOST_PIECES:
                blocks = self._blocks[series]
                blocks += _packed(waiting)
                waiting.clear()
                # So that a trickle leaves few blocks for a reader to search.
                while len(blocks) > 1 and len(blocks[-2]) <= len(blocks[-1]) < 4096:
                    blocks[-2:] = [joined(blocks[-2:])]

    def copy(self, series: Series, later: Iterable[Piece] = ()) -> Unflushed:
        pieces = [*self._pieces.get(series, ()), *(piece for piece in later if series_of(piece) == series)]
        return Unflushed(list(self._blocks.get(series, ())), pieces)

    def blocks(self, later: Sequence[Piece] = ()) -> Iterator[tuple[Series, Block]]:
        """All that it holds, followed by `later`, which it does not keep."""
        pieces = defaultdict(list, {series: list(waiting) for series, waiting in self._pieces.items()})
        for piece in later:
            pieces[series_of(piece)].append(piece)
        for series, waiting in pieces.items():
            yield series, joined(Unflushed(self._blocks.get(series, ()), waiting).whole())
