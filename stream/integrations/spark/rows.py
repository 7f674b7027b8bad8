"""Messages from a DataFrame's rows, and publications as rows."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress
from operator import attrgetter

import numpy as np
import orjson
import pyarrow as pa

from stream.estimators.output import Output, Publication, Rejection
from stream.inference.arrays import Ints
from stream.integrations.spark.shuffle_blocks import Remarks
from stream.readings.messages import Message
from stream.readings.times import LAST_TIME
from stream.recordings.line import FolderLine

SCHEMA = "topic string, payload binary, time double, estimator string, entity string, kind string"

_TYPES = {"topic": pa.string(), "payload": pa.binary(), "time": pa.float64()}
_TYPES |= dict.fromkeys(["estimator", "entity", "kind"], pa.string())


def as_messages(batches: Iterable[pa.RecordBatch], remarks: Remarks) -> Iterator[tuple[list[Message], Ints]]:
    """With their offsets."""
    for batch in batches:
        columns = (batch[name].to_numpy(zero_copy_only=False) for name in ("topic", "payload", "time", "retained"))
        messages = list(map(Message, *(column.tolist() for column in columns)))
        yield _placed(messages, batch["offset"].to_numpy(), remarks)


def from_lines(batches: Iterable[list[FolderLine]], remarks: Remarks) -> Iterator[tuple[list[Message], Ints]]:
    """The same for lines of the log."""
    for lines in batches:
        messages = [Message(line.topic, line.content, line.tst, line.retain == 1) for line in lines]
        yield _placed(messages, np.fromiter([line.offset for line in lines], np.int64, len(lines)), remarks)


def _placed(messages: list[Message], offsets: Ints, remarks: Remarks) -> tuple[list[Message], Ints]:
    """A message whose time is null or absurd has no place in the order, and is rejected."""
    times = np.fromiter([message.time for message in messages], np.float64, len(messages))
    if (placed := (times >= 0) & (times < LAST_TIME)).all():
        return messages, offsets
    out = Output(rejections=remarks.rejections)
    for message in compress(messages, ~placed):
        time, message.time = message.time, 0.0
        out.reject(message, "bad_time", f"the arrival time {None if math.isnan(time) else time} is not a time")
    return list(compress(messages, placed)), offsets[placed]


def as_rows(publications: Sequence[Publication]) -> pa.RecordBatch:
    return pa.record_batch(
        {name: pa.array(list(map(attrgetter(name), publications)), kind) for name, kind in _TYPES.items()}
    )


def special_row(kind: str, payload: bytes, topic: str = "", time: float = 0, estimator: str = "") -> Publication:
    """A row that is none of an estimator's publications."""
    return Publication(topic, payload, time, estimator, "", kind)  # type: ignore[arg-type]


def rejection_rows(rejections: Iterable[Rejection], prefix: str) -> list[Publication]:
    topic = f"{prefix}/_rejected"
    return [
        special_row("rejection", orjson.dumps(each.report()), topic, each.time, each.estimator or "")
        for each in rejections
    ]
