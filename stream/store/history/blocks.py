"""Estimates and readings as blocks of columns: joined, thinned, and cut into compressed chunks.

A chunk holds neighbouring entities, by name, over one stretch of time. So a fleet of any size is written in a few
rows, and one entity is read from a few.
"""

import sys
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import chain, count, pairwise
from operator import attrgetter, iadd
from typing import Any, NamedTuple, Self

import msgspec
import numpy as np
import structlog
from numpy.typing import NDArray

from stream.estimators.columns import EstimateColumns, ReadingColumns
from stream.inference.arrays import Bools, Floats, Ints

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

Piece = EstimateColumns | ReadingColumns
Column = tuple[str, ...]
"""`STATE`, `STALE` or `("probability", state)` of estimates; `("status", input)` or `("value", input, channel)`."""
Values = NDArray[np.floating[Any]]
Words = dict[str, dict[float, str]]

STATE, STALE = ("state",), ("stale",)
BUCKET = 15 * 60 * 10**6
"""Thinned detail keeps a few rows of each such stretch, in microseconds."""
MOST_STATES = 16

_CHUNK_ROWS = 2048
_THINNED_STEPS = 1 << 13
_COMPRESSION: dict[int, int] = {
    zstd.CompressionParameter.compression_level: 1,
    zstd.CompressionParameter.checksum_flag: 1,
}


@dataclass(slots=True)
class Block:
    """Rows of one estimator's estimates, or of its readings. Each entity's are in the order in which they came."""

    columns: tuple[Column, ...]
    names: list[str]
    """Sorted. Some may have no rows."""
    entity: Ints
    time: Ints
    """In microseconds."""
    values: Values
    """Rows by columns, with NaN where a row says nothing. `STATE` counts the probabilities' columns from 0."""
    words: Words
    """For each channel of symbols, what its codes stand for."""

    def __len__(self) -> int:
        return len(self.time)

    def take(self, rows: Ints | Bools | slice) -> Self:
        return type(self)(self.columns, self.names, self.entity[rows], self.time[rows], self.values[rows], self.words)

    def of(self, entity: str) -> Self:
        code = _position(self.names, entity)
        own = self.take(np.flatnonzero(self.entity == code))
        return replace(own, names=[entity], entity=np.zeros(len(own), np.int64))

    def column(self, column: Column) -> Floats:
        return self.values[:, self.columns.index(column)].astype(np.float64)

    @property
    def states(self) -> list[str]:
        return [column[1] for column in self.columns if column[0] == "probability"]


class Chunk(NamedTuple):
    """A compressed part of a block, with the entities and times that it covers."""

    first_entity: str
    last_entity: str
    start: int
    end: int
    data: bytes


class _Content(msgspec.Struct, array_like=True, gc=False):
    layout: msgspec.Raw
    names: list[str]
    counts: list[int]
    words: Words
    planes: memoryview
    """The first byte of every row, then the second, and so on, which compresses far better than row after row."""


_decode_content = msgspec.msgpack.Decoder(_Content).decode
_decode_layout = msgspec.msgpack.Decoder(tuple[str, tuple[Column, ...]]).decode


def _position(names: list[str], name: str) -> int:
    place = bisect_left(names, name)
    return place if names[place : place + 1] == [name] else -1


def coded(entities: Iterable[str]) -> tuple[list[str], Ints]:
    """The names in order, and each one's place among them."""
    met: dict[str, int] = defaultdict(count().__next__)
    codes = np.fromiter(map(met.__getitem__, entities), np.int64)
    names, ranks = sorted(met), np.empty(len(met), np.int64)
    ranks[list(map(met.__getitem__, names))] = np.arange(len(names))
    return names, ranks[codes]


def concatenated(pieces: Sequence[Any]) -> Piece:
    """Pieces of the engine's output, which all have the same columns, as one."""
    first: Piece = pieces[0]
    if len(pieces) == 1:
        return first
    whole: dict[str, Any] = {}
    for field in first.__struct_fields__:
        if isinstance(getattr(first, field), np.ndarray):
            whole[field] = np.concatenate(list(map(attrgetter(field), pieces)))
        elif isinstance(getattr(first, field), list):
            whole[field] = reduce(iadd, map(attrgetter(field), pieces), [])
    if isinstance(first, ReadingColumns) and first.words:
        whole["words"] = _all_words({id(piece.words): piece.words for piece in pieces}.values())
    return msgspec.structs.replace(first, **whole)


def _all_words(parts: Iterable[Mapping[str, Mapping[float, str]]]) -> Words:
    """A code stands for the same word wherever it is used."""
    words = Words()
    for part in parts:
        for channel, known in part.items():
            words.setdefault(channel, {}).update(known)
    return words


def as_block(piece: Piece) -> Block:
    names, entity = coded(piece.entities)
    time = np.rint(piece.time * 1e6).astype(np.int64)
    values: Values
    if isinstance(piece, EstimateColumns):
        values = np.empty((len(time), 2 + len(piece.states)), np.float32)
        values[:, 0], values[:, 1], values[:, 2:] = piece.state, piece.stale, piece.probabilities
        return Block((STATE, STALE, *(("probability", name) for name in piece.states)), names, entity, time, values, {})
    values = np.hstack([np.where(piece.status, piece.status, np.nan), piece.values])
    inputs = dict.fromkeys(name for name, _ in piece.channels)
    columns = (*(("status", name) for name in inputs), *(("value", *channel) for channel in piece.channels))
    block = Block(columns, names, entity, time, values, {})
    block.words = _words_used(block, piece.words)
    return block


def _words_used(block: Block, words: Any) -> Words:
    used: Words = {}
    for place, column in enumerate(block.columns) if words else ():
        if column[0] == "value" and (known := words.get(column[2])) is not None:
            used[column[2]] = {
                code: known[code] for code in np.unique(block.values[:, place]).tolist() if code in known
            }
    return used


def joined(blocks: Sequence[Block]) -> Block:
    """One after the other. Blocks written under different configs get each other's columns, the newest's first."""
    if len(blocks) == 1:
        return blocks[0]
    layouts = dict.fromkeys(block.columns for block in reversed(blocks))
    columns = tuple(dict.fromkeys(chain.from_iterable(layouts)))
    names, words = blocks[0].names, _all_words(block.words for block in blocks)
    if all(block.names == names for block in blocks):
        entities = [block.entity for block in blocks]
    else:
        names, codes = coded(chain.from_iterable(block.names for block in blocks))
        starts = np.cumsum([0, *(len(block.names) for block in blocks[:-1])])
        entities = [codes[start + block.entity] for start, block in zip(starts, blocks, strict=True)]
    time = np.concatenate([block.time for block in blocks])
    values = np.concatenate([_widened(block, columns) for block in blocks])
    return Block(columns, names, np.concatenate(entities), time, values, words)


def _widened(block: Block, columns: tuple[Column, ...]) -> Values:
    if block.columns == columns:
        return block.values
    values = np.full((len(block), len(columns)), np.nan, block.values.dtype)
    places = np.array([columns.index(column) for column in block.columns])
    values[:, places] = block.values
    if columns[0] == STATE:
        values[:, 0] = places[block.values[:, 0].astype(np.int64) + 2] - 2
    return values


def outstanding(groups: Ints, columns: Sequence[Values]) -> Bools:
    """Marks each column's first, last, least and greatest value in each run of equal `groups`."""
    kept = np.zeros(len(groups), np.bool_)
    for column in columns:
        rows = np.flatnonzero(~np.isnan(column))
        if not len(rows):
            continue
        own, column = (groups, column) if len(rows) == len(column) else (groups[rows], column[rows])
        starts = _starts(own)
        lengths = np.diff(starts, append=len(own))
        kept[rows[starts]] = kept[rows[starts + lengths - 1]] = True
        for extreme in np.minimum, np.maximum:
            hits = np.flatnonzero(column == np.repeat(extreme.reduceat(column, starts), lengths))
            kept[rows[hits[np.searchsorted(hits, starts)]]] = True
    return kept


def _starts(groups: Ints) -> Ints:
    return np.concatenate(([True], groups[1:] != groups[:-1])).nonzero()[0]


def likeliest(block: Block) -> Ints:
    """The columns of the states that came nearest to being true, in order."""
    peaks = np.fmax.reduce(block.values[:, 2:], axis=0, initial=0)
    return 2 + np.sort(np.argsort(-peaks, kind="stable")[:MOST_STATES])


def thinned(block: Block) -> Block:
    block = block.take(np.lexsort((block.time, block.entity)))
    groups = block.time // BUCKET * len(block.names) + block.entity
    columns = list(range(len(block.columns)))
    if block.columns[0] == STATE:
        # A multiple of a power of two has few bits, so it compresses well.
        block = replace(block, values=np.rint(block.values * _THINNED_STEPS) / _THINNED_STEPS)
        columns = [0, 1, *likeliest(block)]
    return block.take(outstanding(groups, [np.ascontiguousarray(block.values[:, column]) for column in columns]))


def chunks_of(block: Block) -> Iterator[Chunk]:
    # numpy sorts codes of up to 16 bits in linear time.
    order = np.argsort(block.entity.astype(np.min_scalar_type(len(block.names))), kind="stable")
    layout = msgspec.Raw(msgspec.msgpack.encode((block.values.dtype.str, block.columns)))
    for start in range(0, len(block), _CHUNK_ROWS):
        rows = order[start : start + _CHUNK_ROWS]
        part = Block(block.columns, block.names, block.entity[rows], block.time[rows], block.values.take(rows, 0), {})
        starts, steps = _starts(part.entity), part.time.astype("<i8")
        names = [block.names[code] for code in part.entity[starts].tolist()]
        steps[1:] -= part.time[:-1]
        steps[starts] = part.time[starts]
        planes = steps[:, None].view(np.uint8).T.tobytes() + part.values.view(np.uint8).T.tobytes()
        counts = [end - first for first, end in pairwise([*starts.tolist(), len(part)])]
        content = _Content(layout, names, counts, _words_used(part, block.words), memoryview(planes))
        data = zstd.compress(msgspec.msgpack.encode(content), options=_COMPRESSION)
        yield Chunk(names[0], names[-1], int(part.time.min()), int(part.time.max()), data)


def opened(data: bytes, entity: str | None = None) -> Block | None:
    """A chunk's rows, or those of one entity if it has any there. A damaged chunk has none."""
    try:
        content = _decode_content(zstd.decompress(data))
    except zstd.ZstdError as error:
        structlog.get_logger().error("a chunk of history is damaged, and is passed over", cause=str(error))
        return None
    names, counts = content.names, content.counts
    planes = np.frombuffer(content.planes, np.uint8).reshape(-1, sum(counts))
    if entity is not None:
        if (place := _position(names, entity)) < 0:
            return None
        start, names, counts = sum(counts[:place]), [entity], [counts[place]]
        planes = planes[:, start : start + counts[0]]
    kind, columns = _decode_layout(content.layout)
    steps = planes[:8].T.copy().view("<i8")[:, 0]
    time = steps.cumsum()
    if len(names) > 1:  # Each entity's times start afresh. A sum that wraps around still gives the right differences.
        starts = np.cumsum([0, *counts[:-1]])
        time -= np.repeat(time[starts] - steps[starts], counts)
    entities = np.arange(len(names)).repeat(counts)
    return Block(columns, names, entities, time, planes[8:].T.copy().view(kind), content.words)
