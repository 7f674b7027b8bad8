"""A temporary file for what need not stay in memory, and sorting by way of it."""

import math
import os
import pickle
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from operator import attrgetter
from tempfile import SpooledTemporaryFile
from typing import Any

import msgspec

from stream.readings.messages import Message
from stream.recordings.merging import SortedRun, merged

_IN_MEMORY = 8 << 20
_BATCHES_A_RUN = 8
_PARTS_A_BATCH = 8
_MERGED_AT_ONCE = 128
_decode_messages = msgspec.msgpack.Decoder(list[Message]).decode


class Spill:
    """Takes values, and gives each back by the place that it got. Only a little is kept in memory."""

    def __init__(self) -> None:
        self._file = SpooledTemporaryFile(_IN_MEMORY, prefix="beliefstream-")  # noqa: SIM115

    def put(self, value: Any) -> int:
        place = self._file.seek(0, os.SEEK_END)
        pickle.dump(value, self._file, pickle.HIGHEST_PROTOCOL)
        return place

    def get(self, place: int) -> Any:
        self._file.seek(place)
        return pickle.load(self._file)

    def close(self) -> None:
        self._file.close()


def sorted_by_time(batches: Iterable[list[Message]], spill: Spill) -> Iterator[list[Message]]:
    """A merge sort. Messages of one moment keep their order."""
    source, runs, part_size = iter(batches), list[list[int]](), 1

    def saved(messages: list[Message]) -> list[int]:
        parts = (messages[first : first + part_size] for first in range(0, len(messages), part_size))
        return [spill.put(msgspec.msgpack.encode(part)) for part in parts]

    def merge(runs: list[list[int]]) -> Iterator[list[Message]]:
        # Since they all start together, ties go by their order here.
        return merged([SortedRun(-math.inf, [], map(_decode_messages, map(spill.get, run))) for run in runs], 0.0)

    while group := list(islice(source, _BATCHES_A_RUN)):
        part_size = max(part_size, len(group[0]) // _PARTS_A_BATCH)
        runs.append(saved(sorted(chain.from_iterable(group), key=attrgetter("time"))))
    while len(runs) > _MERGED_AT_ONCE:
        groups = (runs[first : first + _MERGED_AT_ONCE] for first in range(0, len(runs), _MERGED_AT_ONCE))
        runs = [[place for batch in merge(each) for place in saved(batch)] for each in groups]
    ready: list[Message] = []
    for batch in merge(runs):
        ready += batch
        if len(ready) >= part_size * _PARTS_A_BATCH:
            yield ready
            ready = []
    if ready:
        yield ready
