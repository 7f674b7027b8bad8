"""The log as a source of shuffle blocks, which spares the JVM a row for each message."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import pyarrow as pa
from pyspark.sql.datasource import DataSource

from stream.integrations.spark.log import LogPartition, LogReader


class PackedLogReader(LogReader):
    """It has the log's own offsets, so a checkpoint serves with either reader."""

    def __init__(self, options: Mapping[str, str]) -> None:
        super().__init__(Path(options["path"]), int(options["batch_bytes"]), bool(options["prune"]))
        self._portable = options["settings"].encode(), int(options["shards"]), options["files"] == "true"

    def read(self, partition: LogPartition | None) -> Iterator[pa.RecordBatch]:
        # Spark starts several processes only to plan the reading, and they need no engine.
        from stream.integrations.spark.portable_config import PortableConfig
        from stream.integrations.spark.rows import from_lines
        from stream.integrations.spark.shuffle_blocks import Remarks, pack

        if partition:
            remarks = Remarks()
            yield from pack(PortableConfig(*self._portable).open(), from_lines(self.lines(partition), remarks), remarks)


class PackedLogSource(DataSource):  # type: ignore[misc]
    """Takes the log's options, and the parts of a `PortableConfig`."""

    @classmethod
    def name(cls) -> str:
        return "beliefstream_packed_log"

    def streamReader(self, schema: object) -> PackedLogReader:
        return PackedLogReader(self.options)
