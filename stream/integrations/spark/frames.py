"""A DataFrame of messages in, a DataFrame of publications out."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import groupby
from operator import itemgetter

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as sql

from stream.config.root import Config
from stream.engine.engine import Engine
from stream.errors import BeliefstreamError, suggestion
from stream.estimators.output import Output, Publication
from stream.integrations.spark import rows, shuffle_blocks
from stream.integrations.spark.garbage import freeze_loaded
from stream.integrations.spark.log import LOG_OPTIONS
from stream.integrations.spark.packed_log import PackedLogSource
from stream.integrations.spark.portable_config import PortableConfig
from stream.integrations.spark.processor import ShardProcessor
from stream.integrations.spark.shard import with_views
from stream.integrations.spark.shuffle_blocks import Remarks
from stream.recordings.replay import replayed

LIVE_SHARDS = 32
LAG = 5.0

Writer = Callable[[Engine, Iterator[Output], Remarks], Iterator[list[Publication]]]
"""Turns a shard's whole run into rows. The remarks are complete once the outputs are."""

_TYPES = {
    "topic": ("string",),
    "payload": ("string", "binary"),
    "time": ("timestamp", "double", "bigint", "int", "decimal"),
    "offset": ("bigint", "int"),
}
_STATE_STORE = "spark.sql.streaming.stateStore.providerClass"
_ROCKSDB = "org.apache.spark.sql.execution.streaming.state.RocksDBStateStoreProvider"


def publications(
    messages: DataFrame, config: Config, *, shards: int | None = None, lag: float | None = LAG
) -> DataFrame:
    """Runs the config over a batch or streaming DataFrame.

    It takes the columns `topic`, `payload`, `time` (the arrival: a timestamp, or seconds since the epoch), `offset`
    (which orders messages whose times tie) and, if there is one, `retained`. It gives `topic`, `payload`, `time`,
    `estimator`, `entity` and `kind`: estimate, segment, event, view or rejection.

    A stream's number of `shards` is fixed by its checkpoint. While it has nothing to read, its timers follow the wall
    clock, `lag` seconds behind; with None, only messages move them, and a query with the
    `availableNow` trigger can end.
    """
    spark = messages.sparkSession
    if shards is None:
        shards = LIVE_SHARDS if messages.isStreaming else 2 * spark.sparkContext.defaultParallelism
    log_options, messages = LOG_OPTIONS.get(messages), _typed(messages)
    portable = PortableConfig.of(config, shards, spark)
    if not messages.isStreaming:
        # With each task's messages in order, a shard need not hold its whole history at once.
        packed = messages.sortWithinPartitions("time").mapInArrow(partial(_pack, portable), shuffle_blocks.SCHEMA)
        return run_to_end(packed, portable, _all_rows)
    if "HDFSBacked" in (spark.conf.get(_STATE_STORE) or ""):
        spark.conf.set(_STATE_STORE, _ROCKSDB)  # Spark's default store cannot hold this kind of state.
    if log_options:
        spark.dataSource.register(PackedLogSource)
        source = spark.readStream.format(PackedLogSource.name()).schema(shuffle_blocks.SCHEMA).options(**log_options)
        packed = source.options(settings=portable.settings.decode(), shards=shards, files=portable.has_files).load()
    else:
        packed = messages.mapInArrow(partial(_pack, portable), shuffle_blocks.SCHEMA)
    by_shard = packed.groupBy("shard")
    timers = "None" if lag is None else "ProcessingTime"
    return by_shard.transformWithStateInPandas(ShardProcessor(portable, lag), rows.SCHEMA, "append", timers)


def run_to_end(packed: DataFrame, portable: PortableConfig, write: Writer) -> DataFrame:
    by_shard = packed.repartitionById(portable.shards, "shard").sortWithinPartitions("shard", "start")
    return by_shard.mapInArrow(partial(_run_shards, portable, write), rows.SCHEMA)


def _typed(messages: DataFrame) -> DataFrame:
    found = {name: kind.partition("(")[0] for name, kind in messages.dtypes}
    for name, kinds in _TYPES.items():
        if name not in found:
            raise BeliefstreamError(f"the DataFrame has no column {name!r}; {suggestion(name, found)}")
        if found[name] not in kinds:
            raise BeliefstreamError(f"the column {name!r} is {found[name]}, and must be {' or '.join(kinds)}")
    retained = sql.col("retained").cast("boolean") if "retained" in found else sql.lit(False)
    return messages.select(
        sql.coalesce("topic", sql.lit("")).alias("topic"),
        sql.coalesce(sql.col("payload").cast("binary"), sql.lit(b"")).alias("payload"),
        sql.col("time").cast("double").alias("time"),
        sql.coalesce(sql.col("offset"), sql.lit(0)).cast("bigint").alias("offset"),
        sql.coalesce(retained, sql.lit(False)).alias("retained"),
    )


def _pack(portable: PortableConfig, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    remarks = Remarks()
    return shuffle_blocks.pack(portable.open(), rows.as_messages(batches, remarks), remarks)


def _run_shards(portable: PortableConfig, write: Writer, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    arrived = (row for batch in batches for row in zip(batch["shard"].to_pylist(), batch["block"], strict=True))
    for shard, group in groupby(arrived, itemgetter(0)):
        engine, remarks = portable.open().engine(shard), Remarks()
        outputs = replayed(engine, shuffle_blocks.in_order((block.as_py() for _, block in group), remarks))
        yield from map(rows.as_rows, filter(None, write(engine, outputs, remarks)))
    freeze_loaded("shard")


def _all_rows(engine: Engine, outputs: Iterator[Output], remarks: Remarks) -> Iterator[list[Publication]]:
    for output in with_views(outputs):
        yield output.publications + rows.rejection_rows(output.rejections, engine.config.prefix)
    yield rows.rejection_rows(remarks.rejections, engine.config.prefix)
