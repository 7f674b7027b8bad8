"""A shard as Spark's keyed state, with a timer for when nothing arrives.

A micro-batch that holds any message reaches every shard, and puts its timer off. So a timer fires only when the
source has nothing to read, and cannot overtake a backlog.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pandas as pd
from pyspark.sql.streaming.stateful_processor import (
    ExpiredTimerInfo,
    MapState,
    StatefulProcessor,
    StatefulProcessorHandle,
    TimerValues,
)
from pyspark.sql.types import BinaryType, IntegerType, StructType

from stream.estimators.output import Publication
from stream.integrations.spark.compression import compress, decompress
from stream.integrations.spark.garbage import freeze_loaded
from stream.integrations.spark.pages import Pages
from stream.integrations.spark.portable_config import PortableConfig
from stream.integrations.spark.rows import as_rows, rejection_rows
from stream.integrations.spark.shard import run_micro_batch
from stream.integrations.spark.shuffle_blocks import Remarks, in_order
from stream.readings.messages import Message


@dataclass(frozen=True, slots=True)
class _PageStore:
    state: MapState

    def get(self, number: int) -> bytes | None:
        found = self.state.getValue((number,))
        return decompress(found[0]) if found else None

    def __setitem__(self, number: int, content: bytes) -> None:
        self.state.updateValue((number,), (compress(content),))


class ShardProcessor(StatefulProcessor):  # type: ignore[misc]
    """Runs a shard for its messages, or for its timer."""

    def __init__(self, portable: PortableConfig, lag: float | None) -> None:
        self._portable, self._lag = portable, lag

    def init(self, handle: StatefulProcessorHandle) -> None:
        self._handle = handle
        number, content = StructType().add("number", IntegerType()), StructType().add("content", BinaryType())
        self._store = _PageStore(handle.getMapState("pages", number, content))

    def handleInputRows(self, key: Any, rows: Iterator[pd.DataFrame], timerValues: TimerValues) -> Iterator[Any]:
        blocks = sorted(row for frame in rows for row in zip(frame["start"], frame["block"], strict=True))
        batches = list(in_order((block for _, block in blocks), remarks := Remarks()))
        pages = Pages(self._store, self._portable.shards)
        if self._lag is not None and pages.head.timer is not None:
            self._handle.deleteTimer(pages.head.timer)
        return self._turn(int(key[0]), pages, batches, remarks, timerValues.getCurrentProcessingTimeInMs(), tick=0)

    def handleExpiredTimer(
        self, key: Any, timerValues: TimerValues, expiredTimerInfo: ExpiredTimerInfo
    ) -> Iterator[Any]:
        pages, now = Pages(self._store, self._portable.shards), timerValues.getCurrentProcessingTimeInMs()
        return self._turn(int(key[0]), pages, [], Remarks(), now, tick=now / 1000 - (self._lag or 0))

    def _turn(
        self, shard: int, pages: Pages, batches: list[list[Message]], remarks: Remarks, now: int, tick: float
    ) -> Iterator[pd.DataFrame]:
        partitioner = self._portable.open()
        prefix = partitioner.config.prefix
        rows: list[Publication] = rejection_rows(remarks.rejections, prefix)
        for output in run_micro_batch(partitioner, shard, pages, batches, tick):
            rows += output.publications + rejection_rows(output.rejections, prefix)
        pages.head.timer = None
        if self._lag is not None and pages.next_due < math.inf and not pages.head.catching_up:
            pages.head.timer = max(math.ceil((pages.next_due + self._lag) * 1000), now + 1)
            self._handle.registerTimer(pages.head.timer)
        pages.write()
        freeze_loaded("shard")
        return iter([as_rows(rows).to_pandas(types_mapper=pd.ArrowDtype)] if rows else [])
