"""Messages as JSON lines, and a folder of them that loses nothing and repeats nothing.

A batch is appended to a hidden file and synced before it is acknowledged. Now and then that file is renamed, and so
appears whole. Each line has its packet id, so the files are also the record by which redeliveries are dropped.
"""

import os
import time
from base64 import b64encode
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, Self

import msgspec
import orjson

from stream.errors import BeliefstreamError
from stream.readings.messages import Message
from stream.service.connection import new_client_id
from stream.service.locks import locked
from stream.service.redelivery import KEPT, Receipts, Redeliveries, Sifted
from stream.service.wire import Batch

_LARGEST_FILE = 64 * 2**20
_NAME = "[0-9]" * 20 + ".jsonl"


def as_line(message: Message, **more: Any) -> bytes:
    try:
        payload = {"payload": message.payload.decode()}
    except UnicodeDecodeError:
        payload = {"payload_base64": b64encode(message.payload).decode()}
    line = {"tst": message.time, "topic": message.topic, **payload, "retain": int(message.retained), **more}
    return orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE)


class _Line(msgspec.Struct):
    offset: int
    tst: float
    topic: str
    mid: int
    payload: str | None = None
    payload_base64: bytes = b""


class _Progress(msgspec.Struct):
    client_id: str
    filters: list[str] = []
    session_began: int | None = None
    """The offset from which packet ids are those of the present session."""
    offset: int = 0
    """As of the last finished file, so that offsets go on rising when old files are deleted."""


def _read_lines(path: Path) -> Iterator[tuple[_Line, int]]:
    """Each with its size, up to one that a crash has cut short."""
    with path.open("rb") as file, suppress(msgspec.DecodeError):
        for line in file:
            if line.endswith(b"\n"):
                yield msgspec.json.decode(line, type=_Line), len(line)


class Folder:
    """Open it with `writing`."""

    def __init__(self, path: Path) -> None:
        self._path, self._progress_file = path, path / ".recorder.json"
        self._file: BinaryIO | None = None
        self._opened_at = 0.0
        self.progress = _Progress(new_client_id())
        if self._progress_file.exists():
            try:
                self.progress = msgspec.json.decode(self._progress_file.read_bytes(), type=_Progress)
            except msgspec.DecodeError as error:
                raise BeliefstreamError(f"{self._progress_file} is damaged: {error}") from None
        for unfinished in path.glob("." + _NAME):
            os.truncate(unfinished, sum(size for _, size in _read_lines(unfinished)))
            self._reveal(unfinished)
        self._redeliveries = Redeliveries()
        self._recall()
        self.save_progress()

    @classmethod
    @contextmanager
    def writing(cls, path: Path) -> Iterator[Self]:
        path.mkdir(parents=True, exist_ok=True)
        with locked(path / ".lock", f"another recorder is writing to {path}"):
            folder = cls(path)
            yield folder
            folder.roll()

    def _recall(self) -> None:
        lines: list[_Line] = []
        began = self.progress.session_began or 0
        for file in sorted(self._path.glob(_NAME), reverse=True):
            lines[:0] = [line for line, _ in _read_lines(file)]
            if len(lines) >= KEPT or int(file.stem) <= began:
                break
        self._offset = max(self.progress.offset, lines[-1].offset + 1 if lines else 0)
        self._latest = lines[-1].tst if lines else 0.0
        lines = [line for line in lines if line.offset >= began]
        payloads = (line.payload_base64 if line.payload is None else line.payload.encode() for line in lines)
        messages = [Message(line.topic, payload, 0) for line, payload in zip(lines, payloads, strict=True)]
        self._redeliveries.add(self._redeliveries.sift(Batch(messages, [line.mid for line in lines])).receipts)

    def resume(self, session_present: bool) -> bool:
        """A connection begins. Returns whether the broker has forgotten a session."""
        forgotten = not session_present and self.progress.session_began is not None
        if not session_present:
            self._redeliveries.add(Receipts(new_session=True))
            self.progress.session_began = self._offset
            self.save_progress()
        self._redeliveries.resume()
        return forgotten

    def write(self, batch: Batch) -> Sifted:
        """When it returns, the batch may be acknowledged."""
        sifted = self._redeliveries.sift(batch)
        for message in sifted.fresh.messages:  # Times never go back, even if the clock does.
            self._latest = message.time = max(self._latest, message.time)
        if sifted.fresh:
            rows = enumerate(zip(sifted.fresh.messages, sifted.fresh.packet_ids, strict=True), self._offset)
            self._append([as_line(message, offset=offset, mid=packet_id) for offset, (message, packet_id) in rows])
        self._redeliveries.add(sifted.receipts)
        self._redeliveries.confirm(self._redeliveries.recorded - KEPT)
        return sifted

    def _append(self, lines: Sequence[bytes]) -> None:
        if self._file is None:
            self._file, self._opened_at = (self._path / f".{self._offset:020}.jsonl").open("xb"), time.monotonic()
            self._sync_names()
        _write_durably(self._file, b"".join(lines))
        self._offset += len(lines)
        if self._file.tell() > _LARGEST_FILE:
            self.roll()

    def roll(self, older_than: float = 0) -> None:
        if self._file and time.monotonic() - self._opened_at >= older_than:
            self._file.close()
            self.save_progress()
            self._reveal(Path(self._file.name))
            self._file = None

    def _reveal(self, hidden: Path) -> None:
        if hidden.stat().st_size:
            hidden.rename(hidden.with_name(hidden.name[1:]))
        else:
            hidden.unlink()
        self._sync_names()

    def save_progress(self) -> None:
        self.progress.offset = self._offset
        with (draft := self._progress_file.with_suffix(".draft")).open("wb") as file:
            _write_durably(file, msgspec.json.encode(self.progress))
        draft.replace(self._progress_file)
        self._sync_names()

    def _sync_names(self) -> None:
        descriptor = os.open(self._path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _write_durably(file: BinaryIO, data: bytes) -> None:
    file.write(data)
    file.flush()
    os.fsync(file.fileno())
