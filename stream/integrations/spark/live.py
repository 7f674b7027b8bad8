"""`run --spark`: broker -> log -> Spark -> broker, until a signal ends it."""

import asyncio
import logging
from collections.abc import Callable, Coroutine, Mapping
from concurrent.futures import CancelledError, wait
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from threading import Event
from typing import Any

import structlog
from pyspark.errors import StreamingQueryException
from pyspark.sql import DataFrame, SparkSession
from xxhash import xxh3_64_hexdigest

from stream.config.root import Config
from stream.engine.engine import Engine
from stream.errors import BeliefstreamError, BrokerError
from stream.integrations.spark.downtime import Downtime
from stream.integrations.spark.frames import LIVE_SHARDS, publications
from stream.integrations.spark.log import read_log
from stream.integrations.spark.session import set_default, spark_session
from stream.integrations.spark.sink import Sink, SinkRow
from stream.mqtt.connection import Session, stay_connected
from stream.mqtt.tasks import together
from stream.recorder.folder import Folder
from stream.recorder.record import record_to_folder
from stream.service.signals import on_stop_signal

log = structlog.get_logger()

_TRIGGER = "1 second"
_LAST_BATCH_SECONDS = 30
_LAST_SENDING_SECONDS = 3
_ROLL = 60.0
_SHARDS_A_TASK = 8
_SHARDS_FILE = "shards-"


@dataclass(frozen=True, slots=True)
class LiveJob:
    """The options of `run --spark`."""

    master: str
    settings: Mapping[str, str]
    shards: int | None = None
    log: Path | None = None
    """Another process records there. With None, this one keeps a log of its own, beside the store."""
    checkpoint: str | None = None


async def run_live(config: Config, plan: LiveJob) -> None:
    filters = Engine(config).subscriptions()  # Building it finds a bad raster here, and not on an executor.
    if config.home_assistant:
        log.warning("Home Assistant discovery is not sent from Spark")
    home = config.store.with_suffix(".spark")
    if not (plan.log and plan.checkpoint):
        home.mkdir(0o700, parents=True, exist_ok=True)  # As private as the store.
    checkpoint = plan.checkpoint or str(home / "checkpoint")
    sink, recording, stopping = Sink(config.status_topic), asyncio.Event(), Event()
    on_stop_signal(stopping.set)

    async def publish() -> None:
        if plan.log is None:
            await recording.wait()
        will = config.status_topic, b"offline"
        name = xxh3_64_hexdigest(f"{config.status_topic} {checkpoint}".encode())
        await stay_connected(config.broker, Session(f"beliefs{name}", will), sink.serve)

    with ExitStack() as stack:
        work: list[Coroutine[Any, Any, Any]] = []
        if plan.log is None:
            folder = stack.enter_context(Folder.writing(home / "log"))
            record = partial(record_to_folder, patient=True, observer=Downtime(config.prefix, folder))
            work.append(record(config.broker, config.prefix, filters, folder, _ROLL, recording.set))
        connections = asyncio.create_task(together(publish(), *work))
        connections.add_done_callback(lambda _: stopping.set())
        deliver = partial(_deliver, sink, asyncio.get_running_loop(), stopping)
        try:
            await asyncio.to_thread(_query, config, plan, plan.log or home / "log", checkpoint, deliver, stopping)
        finally:
            with suppress(BrokerError, TimeoutError):
                await asyncio.wait_for(sink.sign_off(), 2)
            connections.cancel()
            with suppress(asyncio.CancelledError):
                await connections


def _query(
    config: Config,
    plan: LiveJob,
    folder: Path,
    checkpoint: str,
    deliver: Callable[[DataFrame, int], None],
    stopping: Event,
) -> None:
    with spark_session(plan.master, plan.settings) as spark:
        shards = shards_of(spark, checkpoint, plan.shards)
        set_default(spark, "spark.sql.shuffle.partitions", str(-(-shards // _SHARDS_A_TASK)))
        rows = publications(read_log(spark, folder, prune=plan.log is None), config, shards=shards)
        writer = rows.writeStream.foreachBatch(deliver).option("checkpointLocation", checkpoint)
        query = writer.trigger(processingTime=_TRIGGER).start()
        log.info("ready", master=plan.master, log=str(folder), checkpoint=checkpoint, shards=shards)
        while query.isActive and not stopping.wait(0.2):
            pass
        if not stopping.is_set():
            query.awaitTermination()
        # The next micro-batch gives up before it is sent, so that no segment comes twice. py4j would log that.
        logging.getLogger("py4j").setLevel(logging.CRITICAL)
        with suppress(StreamingQueryException):
            query.awaitTermination(_LAST_BATCH_SECONDS)
        query.stop()


def shards_of(spark: SparkSession, checkpoint: str, wanted: int | None) -> int:
    """The first start notes the number in a file's name. Only Hadoop can reach every kind of checkpoint."""
    path = spark._jvm.org.apache.hadoop.fs.Path
    files = (folder := path(checkpoint)).getFileSystem(spark._jsc.hadoopConfiguration())
    files.mkdirs(folder)
    for entry in files.listStatus(folder):
        if (name := entry.getPath().getName()).startswith(_SHARDS_FILE):
            if wanted not in (None, kept := int(name.removeprefix(_SHARDS_FILE))):
                raise BeliefstreamError(f"{checkpoint} has {kept} shards, not {wanted}; leave out --shards to go on")
            return kept
    files.create(path(folder, f"{_SHARDS_FILE}{wanted or LIVE_SHARDS}")).close()
    return wanted or LIVE_SHARDS


def _deliver(sink: Sink, loop: asyncio.AbstractEventLoop, stopping: Event, batch: DataFrame, number: int) -> None:
    table = None if stopping.is_set() else batch.select(*SinkRow._fields).toArrow()
    if table is None or stopping.is_set():
        raise CancelledError
    rows = list(map(SinkRow, *(column.to_numpy().tolist() for column in table.columns)))
    if rows:
        sending = asyncio.run_coroutine_threadsafe(sink.send(rows), loop)
        while wait([sending], _LAST_SENDING_SECONDS).not_done and not stopping.is_set():
            pass
        sending.result(0)  # If that fails, the batch is left uncommitted, and comes again at the next start.
    log.debug("micro-batch", number=number, publications=len(rows))
