"""Messages from a DataFrame's rows, and publications as rows."""

from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc

from stream.estimators.output import Output, Publication, Rejection
from stream.inference.arrays import Ints
from stream.integrations.spark.shuffle_blocks import Remarks
from stream.readings.messages import Message
from stream.readings.times import LAST_TIME

SCHEMA = "topic string, payload binary, time double, estimator string, entity string, kind string"

_TYPES = {"topic": pa.string(), "payload": pa.binary(), "time": pa.float64()}
_TYPES |= dict.fromkeys(["estimator", "entity", "kind"], pa.string())


def as_messages(batches: Iterable[pa.RecordBatch], remarks: Remarks) -> Iterator[tuple[list[Message], Ints]]:
    """A row whose time is null or absurd has no place in the order, and is rejected."""
    for batch in batches:
        times = pc.fill_null(batch["time"], -1.0).to_numpy()
        placed = (times >= 0) & (times < LAST_TIME)
        columns = [batch[name].to_numpy(zero_copy_only=False).tolist() for name in ("topic", "payload", "retained")]
        topics, payloads, retained = columns
        messages = list(map(Message, topics, payloads, np.where(placed, times, 0).tolist(), retained))
        if not placed.all():
            out = Output(rejections=remarks.rejections)
            for row in np.flatnonzero(~placed).tolist():
                out.reject(messages[row], "bad_time", f"the arrival time {batch['time'][row].as_py()} is not a time")
            messages = [messages[row] for row in np.flatnonzero(placed).tolist()]
        yield messages, batch["offset"].to_numpy()[placed]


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
