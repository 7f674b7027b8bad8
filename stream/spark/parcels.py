"""Packs messages by shard before the shuffle, and puts them back in order after it.

The order is by time, then offset. So a message's time is also the clock of the whole feed at that message, and a shard
needs only to be told where the feed ends: every task sends every shard its latest time.
"""

import marshal
import math
import pickle
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from operator import attrgetter
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from stream.estimators.output import Rejection
from stream.inference.arrays import Floats, Ints
from stream.readings.messages import Message
from stream.spark.sorter import Copy, Sorter

SCHEMA = "shard int, start double, parcel binary"

_PACKED_AT_ONCE = 1 << 16
_ENGINE_BATCH = 1 << 13
_LAST_OFFSET = np.iinfo(np.int64).max


@dataclass(slots=True)
class Remarks:
    """What came up before the shuffle. It travels with shard 0."""

    notes: list[str] = field(default_factory=list)
    rejections: list[Rejection] = field(default_factory=list)


@dataclass(slots=True)
class Parcel:
    times: Floats
    offsets: Ints
    copies: NDArray[np.bool_]
    contents: bytes
    """Topics, payloads and retained flags. Unlike pickle, marshal takes any depth that a JSON reader lets through."""
    remarks: Remarks | None = None

    @property
    def start(self) -> float:
        return float(self.times.min(initial=math.inf))

    def messages(self) -> list[Message]:
        topics, payloads, retained = marshal.loads(self.contents)
        times = self.times.tolist()
        messages = list(map(Message, topics, payloads, times, retained))
        for row in np.flatnonzero(self.copies).tolist():
            messages[row] = Copy(topics[row], payloads[row], times[row], retained[row])
        return messages


def pack(sorter: Sorter, blocks: Iterable[tuple[list[Message], Ints]], remarks: Remarks) -> Iterator[pa.RecordBatch]:
    """One task's messages, with their offsets. `remarks` is read once they have all come."""
    messages: list[Message] = []
    offsets: list[Ints] = []
    latest = -math.inf
    for block in chain(blocks, [None]):
        if block:
            messages += block[0]
            offsets.append(block[1])
        if messages and (block is None or len(messages) >= _PACKED_AT_ONCE):
            times = np.fromiter(map(attrgetter("time"), messages), float, len(messages))
            latest = max(latest, float(times.max()))
            if parcels := _split(sorter, messages, times, np.concatenate(offsets)):
                yield _as_rows(parcels)
            messages, offsets = [], []
    yield _as_rows(_closing(sorter, latest, remarks))


def _split(sorter: Sorter, messages: list[Message], times: Floats, offsets: Ints) -> dict[int, Parcel]:
    destinations = sorter.destinations(messages)
    shards = np.fromiter(chain.from_iterable(destinations), np.int32)
    rows = np.repeat(np.arange(len(messages)), np.fromiter(map(len, destinations), np.intp, len(messages)))
    copies = np.diff(rows, prepend=-1) == 0
    order, ends = np.argsort(shards, kind="stable"), np.bincount(shards).cumsum()
    objects = _objects(messages)
    return {
        shard: Parcel(times[picked], offsets[picked], copies[places], _contents(objects[picked].tolist()))
        for shard, places in enumerate(np.split(order, ends[:-1]))
        if len(picked := rows[places])
    }


def _closing(sorter: Sorter, latest: float, remarks: Remarks) -> dict[int, Parcel]:
    def ticks(topics: list[str], remarks: Remarks | None = None) -> Parcel:
        messages = [Message(topic, b"", latest) for topic in topics if latest > -math.inf]
        times, offsets = np.full(len(messages), latest), np.full(len(messages), _LAST_OFFSET)
        return Parcel(times, offsets, np.zeros(len(messages), bool), _contents(messages), remarks)

    # No estimator listens to these topics, so they only move the clock. The strays explain an input that heard nothing.
    clock = [f"{sorter.config.prefix}/_clock"]
    strays = [topic for topic in sorted(sorter.router.stray_topics) if not sorter.router.routes(topic)]
    return dict.fromkeys(range(sorter.shards), ticks(clock)) | {0: ticks(clock + strays, remarks)}


def _contents(messages: Sequence[Message]) -> bytes:
    return marshal.dumps([list(map(attrgetter(name), messages)) for name in ("topic", "payload", "retained")])


def _objects(messages: Sequence[Message]) -> NDArray[Any]:
    return np.fromiter(messages, object, len(messages))


def _as_rows(parcels: dict[int, Parcel]) -> pa.RecordBatch:
    return pa.record_batch(
        {
            "shard": pa.array(list(parcels), pa.int32()),
            "start": pa.array([parcel.start for parcel in parcels.values()], pa.float64()),
            "parcel": pa.array([pickle.dumps(parcel) for parcel in parcels.values()], pa.binary()),
        }
    )


def in_order(packed: Iterable[bytes], remarks: Remarks) -> Iterator[list[Message]]:
    """From parcels that are sorted by `start`. Only those that overlap in time are held together."""
    held = _Held()
    enough = _ENGINE_BATCH
    for parcel in map(pickle.loads, packed):
        if parcel.remarks:
            remarks.notes += parcel.remarks.notes
            remarks.rejections += parcel.remarks.rejections
        if len(held.messages) >= enough:
            yield from held.take_before(parcel.start)
            enough = max(_ENGINE_BATCH, 2 * len(held.messages))
        held.messages += parcel.messages()
        held.times.append(parcel.times)
        held.offsets.append(parcel.offsets)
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
