"""Packs messages by shard before the shuffle, and puts them back in order after it.

The order is by time, then offset. So a message's time is also the clock of the whole feed at that message, and a shard
needs only to be told where the feed ends: every task sends every shard its latest time.
"""

import marshal
import math
import pickle
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, count
from operator import call
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from stream.estimators.output import Rejection
from stream.inference.arrays import Floats, Ints
from stream.integrations.spark.compression import compress, decompress
from stream.integrations.spark.garbage import freeze_loaded
from stream.integrations.spark.partitioner import Partitioner, ShardCopy
from stream.readings.messages import Message

SCHEMA = "shard int, start double, block binary"

_ROW = np.dtype([("time", "f8"), ("offset", "i8"), ("topic", "i4"), ("retained", "?"), ("copy", "?")], align=True)
_BLOCK_MESSAGES = 1 << 12
_MOST_PACKED_AT_ONCE = 1 << 18
_ENGINE_BATCH = 1 << 15
_LAST_OFFSET = np.iinfo(np.int64).max


@dataclass(slots=True)
class Remarks:
    """What came up before the shuffle. It travels with shard 0."""

    notes: list[str] = field(default_factory=list)
    rejections: list[Rejection] = field(default_factory=list)


@dataclass(slots=True)
class ShuffleBlock:
    """Messages for one shard, in order of time."""

    topics: list[str]
    """Each one once."""
    rows: NDArray[Any]
    payloads: bytes
    """Unlike pickle, marshal takes any depth that a JSON reader lets through."""
    remarks: Remarks | None = None

    @property
    def start(self) -> float:
        return float(self.rows["time"].min(initial=math.inf))

    def messages(self) -> list[Message]:
        topics = _objects(self.topics)[self.rows["topic"]].tolist()
        columns = topics, marshal.loads(self.payloads), self.rows["time"].tolist(), self.rows["retained"].tolist()
        if not self.rows["copy"].any():
            return list(map(Message, *columns))
        return list(map(call, _objects([Message, ShardCopy])[self.rows["copy"].astype(int)].tolist(), *columns))


def pack(
    partitioner: Partitioner, batches: Iterable[tuple[list[Message], Ints]], remarks: Remarks
) -> Iterator[pa.RecordBatch]:
    """One task's messages, with their offsets. `remarks` is read once they have all come."""
    messages: list[Message] = []
    offsets: list[Ints] = []
    latest = -math.inf
    for batch in chain(batches, [None]):
        if batch:
            messages += batch[0]
            offsets.append(batch[1])
        if messages and (
            batch is None or len(messages) >= min(_BLOCK_MESSAGES * partitioner.shards, _MOST_PACKED_AT_ONCE)
        ):
            blocks, last = _split(partitioner, messages, np.concatenate(offsets))
            latest = max(latest, last)
            if blocks:
                yield _as_rows(blocks)
            messages, offsets = [], []
    yield _as_rows(_closing(partitioner, latest, remarks))
    freeze_loaded("pack")


def _split(partitioner: Partitioner, messages: list[Message], offsets: Ints) -> tuple[dict[int, ShuffleBlock], float]:
    """Also returns the latest time."""
    numbers: defaultdict[str, int] = defaultdict(count().__next__)
    table = np.zeros(len(messages), _ROW)
    table["topic"] = np.fromiter([numbers[each.topic] for each in messages], np.int32, len(messages))
    table["time"] = np.fromiter([each.time for each in messages], float, len(messages))
    table["retained"] = np.frombuffer(bytes([each.retained for each in messages]), bool)
    table["offset"] = offsets
    topics, payloads = _objects(list(numbers)), _objects([each.payload for each in messages])
    rows, shards = partitioner.destinations(messages, list(numbers), table["topic"])
    copies = np.diff(rows, prepend=-1) == 0
    blocks = {}
    for shard, places in enumerate(np.split(np.argsort(shards, kind="stable"), np.bincount(shards).cumsum()[:-1])):
        if len(picked := rows[places]):
            part = table.take(picked)
            part["copy"] = copies[places]
            used, part["topic"] = np.unique(part["topic"], return_inverse=True)
            blocks[shard] = ShuffleBlock(topics[used].tolist(), part, _marshalled(payloads[picked].tolist()))
    return blocks, float(table["time"].max())


def _closing(partitioner: Partitioner, latest: float, remarks: Remarks) -> dict[int, ShuffleBlock]:
    def ticks(topics: list[str], remarks: Remarks | None = None) -> ShuffleBlock:
        rows = [(latest, _LAST_OFFSET, number, False, False) for number in range(len(topics)) if latest > -math.inf]
        return ShuffleBlock(topics, np.array(rows, _ROW), _marshalled([b""] * len(rows)), remarks)

    # No estimator listens to these topics, so they only move the clock. The strays explain an input that heard nothing.
    clock = [f"{partitioner.config.prefix}/_clock"]
    strays = [topic for topic in sorted(partitioner.router.stray_topics) if not partitioner.router.routes(topic)]
    return dict.fromkeys(range(partitioner.shards), ticks(clock)) | {0: ticks(clock + strays, remarks)}


def _marshalled(payloads: list[Any]) -> bytes:
    return marshal.dumps(payloads, 2)  # Later versions look for shared objects, which takes most of their time.


def _objects(items: Sequence[Any]) -> NDArray[Any]:
    return np.fromiter(items, object, len(items))


def _as_rows(blocks: dict[int, ShuffleBlock]) -> pa.RecordBatch:
    return pa.record_batch(
        {
            "shard": pa.array(list(blocks), pa.int32()),
            "start": pa.array([block.start for block in blocks.values()], pa.float64()),
            "block": pa.array([compress(pickle.dumps(block)) for block in blocks.values()], pa.binary()),
        }
    )


def in_order(packed: Iterable[bytes], remarks: Remarks) -> Iterator[list[Message]]:
    """From blocks that are sorted by `start`. Only those that overlap in time are held together."""
    held = _Held()
    enough = _ENGINE_BATCH
    for block in map(pickle.loads, map(decompress, packed)):
        if block.remarks:
            remarks.notes += block.remarks.notes
            remarks.rejections += block.remarks.rejections
        if len(held.messages) >= enough:
            yield from held.take_before(block.start)
            enough = max(_ENGINE_BATCH, 2 * len(held.messages))
        held.messages += block.messages()
        held.times.append(block.rows["time"])
        held.offsets.append(block.rows["offset"])
    if held.messages:
        yield from held.take_before(math.inf)


@dataclass(slots=True)
class _Held:
    messages: list[Message] = field(default_factory=list)
    times: list[Floats] = field(default_factory=list)
    offsets: list[Ints] = field(default_factory=list)

    def take_before(self, horizon: float) -> Iterator[list[Message]]:
        times, offsets = np.concatenate(self.times), np.concatenate(self.offsets)
        order = np.lexsort((offsets, times))
        ready, later = np.split(order, [np.searchsorted(times[order], horizon)])
        objects = _objects(self.messages)
        self.messages, self.times, self.offsets = objects[later].tolist(), [times[later]], [offsets[later]]
        for rows in np.array_split(ready, max(1, len(ready) // _ENGINE_BATCH)):
            yield objects[rows].tolist()
