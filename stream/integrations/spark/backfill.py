"""`replay --spark`: executors read the files, each with the reader that a plain replay uses."""

import math
import pickle
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyspark import StorageLevel
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as sql

from stream.config.root import Config
from stream.engine.engine import Engine
from stream.errors import BeliefstreamError
from stream.estimators.output import Job, Output, Publication
from stream.inference.arrays import Ints
from stream.integrations.spark import shuffle_blocks
from stream.integrations.spark.compression import compress, decompress
from stream.integrations.spark.frames import run_to_end
from stream.integrations.spark.portable_config import PortableConfig
from stream.integrations.spark.rows import special_row
from stream.integrations.spark.session import spark_session
from stream.integrations.spark.shuffle_blocks import Remarks
from stream.readings.messages import Message
from stream.readings.unheard import Unheard
from stream.recordings.feed import Feed
from stream.recordings.options import ReadOptions
from stream.recordings.replay_output import Summary, as_lines
from stream.recordings.source import STANDARD_INPUT

LIGHT_JVM = {
    "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
    "spark.buffer.pageSize": "2m",
    "spark.shuffle.compress": "false",
}
"""The work is in Python, and comes compressed. The JVM's optimising compiler would cost more than it saves."""

_SHARD_BYTES = 256 << 20
_TASK_BYTES = 128 << 20
_MESSAGES_A_FILE = 1 << 40


@dataclass(slots=True)
class _Report:
    """A shard's, for standard error."""

    summary: Summary = field(default_factory=Summary)
    notes: list[str] = field(default_factory=list)
    unheard: list[Unheard] = field(default_factory=list)
    views: list[Publication] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class BackfillJob:
    """The options of `replay --spark`."""

    master: str
    settings: Mapping[str, str]
    shards: int | None = None
    parquet: Path | None = None
    views: bool = False


def run_backfill(config: Config, files: Sequence[Path], options: ReadOptions, plan: BackfillJob) -> list[Publication]:
    """Prints the publications, or writes them as Parquet. Returns the last views, if the plan asks for them."""
    # What can be found wrong here is found before Spark takes its time to start.
    Engine(config)
    paths = [file.path for file in Feed(files, config, options).files]
    for path in paths:
        if not path.is_file():
            cause = "executors cannot read a pipe" if path == STANDARD_INPUT or path.exists() else "no such file"
            raise BeliefstreamError(f"{path}: {cause}")
    if plan.parquet and plan.parquet.exists() and (plan.parquet.is_file() or any(plan.parquet.iterdir())):
        raise BeliefstreamError(f"{plan.parquet} is not an empty folder; name a new one for --parquet")
    with spark_session(plan.master, {**LIGHT_JVM, **plan.settings}) as spark:
        return backfill_on(spark, config, [path.absolute() for path in paths], options, plan)


def backfill_on(
    spark: SparkSession, config: Config, paths: list[Path], options: ReadOptions, plan: BackfillJob
) -> list[Publication]:
    cores, size = spark.sparkContext.defaultParallelism, sum(path.stat().st_size for path in paths)
    portable = PortableConfig.of(config, plan.shards or max(2 * cores, size // _SHARD_BYTES), spark)
    tasks = min(len(paths), max(2 * cores, size // _TASK_BYTES))
    ranks = spark.range(len(paths), numPartitions=tasks)
    paths, origin = _in_order_of_start(ranks, portable, paths, options)
    packed = ranks.mapInArrow(partial(_pack, portable, paths, options, origin), shuffle_blocks.SCHEMA)
    rows = run_to_end(packed, portable, partial(_write, plan.parquet is None, plan.views))
    reports = _save(rows, plan.parquet) if plan.parquet else _print(rows, portable.shards)
    for line in _lines(reports):
        print(line, file=sys.stderr)
    return [view for report in reports for view in report.views]


def _in_order_of_start(
    ranks: DataFrame, portable: PortableConfig, paths: list[Path], options: ReadOptions
) -> tuple[list[Path], float]:
    """Ties in time go to the file that began first. One with no times counts as sent at the origin, also returned."""
    if len(paths) == 1:
        return paths, 0.0
    starts = [
        row.start for row in ranks.mapInArrow(partial(_starts, portable, paths, options), "start double").collect()
    ]
    origin = min((start for start in starts if not math.isnan(start)), default=0.0)
    return [paths[rank] for rank in np.argsort(np.nan_to_num(starts, nan=origin), kind="stable")], origin


def _starts(
    portable: PortableConfig, paths: list[Path], options: ReadOptions, ranks: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    for batch in ranks:
        feeds = (Feed([paths[rank]], portable.open().config, options) for rank in batch["id"].to_pylist())
        starts = [next((messages[0].time for messages in feed.read(feed.files[0])), math.nan) for feed in feeds]
        yield pa.record_batch({"start": pa.array(starts, pa.float64())})


def _pack(
    portable: PortableConfig, paths: list[Path], options: ReadOptions, origin: float, ranks: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    partitioner, remarks = portable.open(), Remarks()

    def blocks() -> Iterator[tuple[list[Message], Ints]]:
        for rank in [rank for batch in ranks for rank in batch["id"].to_pylist()]:
            feed, offset = Feed([paths[rank]], partitioner.config, options), rank * _MESSAGES_A_FILE
            for messages in feed.read(feed.files[0]):
                if math.isnan(messages[0].time):
                    for message in messages:
                        message.time = origin
                yield messages, np.arange(offset, offset := offset + len(messages))
            remarks.notes += feed.notes

    return shuffle_blocks.pack(partitioner, blocks(), remarks)


def _write(
    printed: bool, views: bool, engine: Engine, outputs: Iterator[Output], remarks: Remarks
) -> Iterator[list[Publication]]:
    report, jobs = _Report(), dict[str, Job]()
    for output in outputs:
        report.summary.add(output)
        jobs |= {job.key: job for job in output.jobs if views}
        yield [special_row("lines", compress(as_lines(output.publications)))] if printed else output.publications
    report.notes, report.unheard = remarks.notes, engine.unheard()
    report.views = [view for job in jobs.values() for view in job.run()]
    yield [special_row("report", pickle.dumps(report))]


def _print(rows: DataFrame, shards: int) -> list[_Report]:
    # Partitions are fetched one by one. This shuffle has them all worked out at once before that.
    done = rows.select("kind", "payload", sql.spark_partition_id().alias("shard")).repartitionById(shards, "shard")
    reports = []
    for row in done.toLocalIterator(prefetchPartitions=True):
        if row.kind == "report":
            reports.append(pickle.loads(row.payload))
        else:
            sys.stdout.buffer.write(decompress(row.payload))
    sys.stdout.flush()
    return reports


def _save(rows: DataFrame, folder: Path) -> list[_Report]:
    rows, is_report = rows.persist(StorageLevel.DISK_ONLY), sql.col("kind") == "report"
    try:
        reports = [pickle.loads(row.payload) for row in rows.where(is_report).collect()]
        columns = {
            "payload": sql.nullif(rows.payload.cast("string"), sql.lit("")),
            "time": sql.timestamp_seconds("time"),
        }
        rows.where(~is_report).withColumns(columns).write.mode("append").parquet(str(folder.absolute()))
        return reports
    finally:
        rows.unpersist()


def _lines(reports: list[_Report]) -> Iterator[str]:
    summary = Summary()
    for report in reports:
        yield from report.notes
        summary.merge(report.summary)
    by_input: dict[tuple[str, str, str | None], list[Unheard]] = {}
    for each in (each for report in reports for each in report.unheard):
        by_input.setdefault((each.estimator, each.input, each.entity), []).append(each)
    # An input is unheard if no shard heard it. A shard that got a message on its topic knows best why.
    yield from summary.lines(
        min(hints, key=lambda each: (each.hint.startswith("no message"), each.nearest_topic is None))
        for hints in by_input.values()
        if len(hints) == len(reports) or hints[0].entity
    )
