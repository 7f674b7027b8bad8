"""The folder that `record --folder` writes, as a streaming source.

Spark's file source would order the files by their modification times, remember every one for ever, and not see the
file that is still growing, whose messages the timers would then overtake. Here a position is a file and a byte in it.
"""

import os
import re
import time
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import BinaryIO, TypedDict
from weakref import WeakKeyDictionary

import msgspec
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.datasource import DataSource, DataSourceStreamReader, InputPartition

from stream.errors import BeliefstreamError
from stream.integrations.spark.garbage import freeze_loaded
from stream.recordings.line import FolderLine

BATCH_BYTES = 64 << 20
_TASK_BYTES = 8 << 20
_READ_BYTES = 1 << 20
_LOOK_BACK = 1 << 16
_GRACE_SECONDS = 300
"""Spark does not sync a checkpoint on a local disk, so a power cut can take it back to files that it had finished."""
_NAME = re.compile(r"\.?(\d{20})\.jsonl")

LOG_OPTIONS: "WeakKeyDictionary[DataFrame, dict[str, str]]" = WeakKeyDictionary()
"""Of each DataFrame that is a log just as `read_log` gave it."""


def read_log(
    spark: SparkSession, folder: str | PathLike[str], *, batch_bytes: int = BATCH_BYTES, prune: bool = False
) -> DataFrame:
    """Every machine must see the folder at this path. With `prune`, files that the query is done with are deleted."""
    if not Path(folder).is_dir():
        raise BeliefstreamError(f"there is no folder {folder}; `beliefstream record --folder` writes the log")
    spark.dataSource.register(LogSource)
    options = {"path": str(Path(folder).absolute()), "batch_bytes": str(batch_bytes), "prune": "yes" if prune else ""}
    messages = spark.readStream.format(LogSource.name()).options(**options).load()
    LOG_OPTIONS[messages] = options
    return messages


class LogOffset(TypedDict):
    """A position in the log, as Spark keeps it in a checkpoint."""

    file: int
    """The offset of the file's first message, which is its name."""
    byte: int
    offset: int
    """That of the next message."""


_decoder = msgspec.json.Decoder(FolderLine)


@dataclass
class LogPartition(InputPartition):  # type: ignore[misc]
    """The part of the log that one task reads."""

    pieces: list[tuple[int, int, int]]
    """A file, with where to start and to end in it."""


class LogReader(DataSourceStreamReader):  # type: ignore[misc]
    """Tells Spark how far the log goes, divides what is new among tasks, and reads it."""

    def __init__(self, folder: Path, batch_bytes: int = BATCH_BYTES, prune: bool = False) -> None:
        self._folder, self._batch_bytes, self._prune = folder, batch_bytes, prune
        self._commits: deque[tuple[float, int]] = deque()

    def initialOffset(self) -> LogOffset:
        return LogOffset(file=-1, byte=0, offset=0)

    def latestOffset(self, start: LogOffset, limit: object) -> LogOffset:
        # A listing may miss a file that is being renamed, but those before one that was seen keep their names.
        newest = max(self._listed(), default=-1)
        names = sorted(name for name in self._listed() | {newest} if max(start["file"], 0) <= name <= newest)
        if 0 <= newest < start["file"]:
            raise self._not_whole(f"it has begun again, after message {start['offset'] - 1} was read")
        end, room = start, self._batch_bytes
        for name in names:
            begin = start["byte"] if name == start["file"] else 0
            if name != start["file"] and end["file"] >= 0 and name != end["offset"]:
                raise self._not_whole(f"after message {end['offset'] - 1} comes {name}")
            with self._open(name) as file:
                if (size := file.seek(0, os.SEEK_END)) < begin:
                    raise self._not_whole(f"{file.name} has shrunk")
                if size > begin:
                    os.fsync(file.fileno())  # What Spark has read must outlast a power cut, acknowledged or not.
                    if (byte := _line_end(file, begin, begin + room, size)) > begin:
                        end = LogOffset(file=name, byte=byte, offset=self._last_line(file, byte).offset + 1)
                        room -= byte - begin
            if room <= 0:
                break
        return end

    def partitions(self, start: LogOffset, end: LogOffset) -> Sequence[LogPartition]:
        parts, room = [LogPartition([])], _TASK_BYTES
        for name in sorted(self._listed() | {end["file"]}):
            if start != end and start["file"] <= name <= end["file"]:
                with self._open(name) as file:
                    begin = start["byte"] if name == start["file"] else 0
                    size = end["byte"] if name == end["file"] else file.seek(0, os.SEEK_END)
                    while (byte := _line_end(file, begin, begin + room, size)) > begin:
                        parts[-1].pieces.append((name, begin, byte))
                        begin, room = byte, room - (byte - begin)
                        if room <= 0:
                            parts, room = [*parts, LogPartition([])], _TASK_BYTES
        return [part for part in parts if part.pieces]

    def lines(self, partition: LogPartition | None) -> Iterator[list[FolderLine]]:
        for name, begin, end in partition.pieces if partition else ():
            with self._open(name) as file:
                while begin < end:
                    if (stop := _line_end(file, begin, begin + _READ_BYTES, end)) == begin:
                        raise self._not_whole(f"{file.name} has shrunk")
                    yield self._decode(file, begin, stop)
                    begin = stop

    def read(self, partition: LogPartition | None) -> Iterator[pa.RecordBatch]:
        for lines in self.lines(partition):
            payloads = [line.payload_base64 if line.payload is None else line.payload for line in lines]
            yield pa.record_batch(
                {
                    "topic": pa.array([line.topic for line in lines], pa.string()),
                    "payload": pa.array(payloads, pa.binary()),
                    "time": pa.array([line.tst for line in lines], pa.float64()),
                    "offset": pa.array([line.offset for line in lines], pa.int64()),
                    "retained": pa.array([line.retain == 1 for line in lines], pa.bool_()),
                }
            )
        freeze_loaded("log")

    def commit(self, end: LogOffset) -> None:
        if self._prune and (not self._commits or self._commits[-1][1] != end["file"]):
            self._commits.append((time.monotonic(), end["file"]))
        while self._commits and self._commits[0][0] + _GRACE_SECONDS <= time.monotonic():
            _, unfinished = self._commits.popleft()
            for name in sorted(name for name in self._listed() if name < unfinished):
                (self._folder / f"{name:020}.jsonl").unlink(missing_ok=True)

    def _listed(self) -> set[int]:
        return {int(found[1]) for found in map(_NAME.fullmatch, os.listdir(self._folder)) if found}

    def _open(self, name: int) -> BinaryIO:
        try:
            return (self._folder / f".{name:020}.jsonl").open("rb")
        except FileNotFoundError:
            return (self._folder / f"{name:020}.jsonl").open("rb")

    def _last_line(self, file: BinaryIO, end: int) -> FolderLine:
        return self._decode(file, _last_break(file, 0, end - 1), end)[0]

    def _decode(self, file: BinaryIO, begin: int, end: int) -> list[FolderLine]:
        file.seek(begin)
        try:
            return _decoder.decode_lines(file.read(end - begin))
        except ValueError as error:
            cause = f"this is not as `record --folder` writes it: {error}"
            raise BeliefstreamError(f"{file.name}, after byte {begin}: {cause}") from None

    def _not_whole(self, cause: str) -> BeliefstreamError:
        return BeliefstreamError(
            f"the log in {self._folder} is not whole: {cause}; restore it, or use a new checkpoint"
        )


def _line_end(file: BinaryIO, begin: int, wanted: int, size: int) -> int:
    """The end of the line that reaches `wanted`, or else of the last whole line between `begin` and `size`."""
    if wanted < size:
        file.seek(wanted - 1)
        if file.readline(size - wanted + 1).endswith(b"\n"):
            return file.tell()
    return _last_break(file, begin, size)


def _last_break(file: BinaryIO, begin: int, end: int) -> int:
    while end > begin:
        start = file.seek(max(begin, end - _LOOK_BACK))
        if found := file.read(end - start).rfind(b"\n") + 1:
            return start + found
        end = start
    return begin


class LogSource(DataSource):  # type: ignore[misc]
    """The log, with a row for each message."""

    @classmethod
    def name(cls) -> str:
        return "beliefstream_log"

    def schema(self) -> str:
        return "topic string, payload binary, time double, offset bigint, retained boolean"

    def streamReader(self, schema: object) -> LogReader:
        options = self.options
        return LogReader(Path(options["path"]), int(options["batch_bytes"]), bool(options["prune"]))
