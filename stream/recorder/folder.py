"""A folder of recordings that loses nothing and repeats nothing.

A batch is appended to a hidden file and synced before it is acknowledged. Now and then that file is renamed, and so
appears whole. Each line has its packet id, so the record by which redeliveries are dropped is the one last saved,
and the lines written since.
"""

import os
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, Self

import msgspec

from stream.errors import BeliefstreamError
from stream.mqtt.codec import Batch
from stream.mqtt.connection import new_client_id
from stream.mqtt.redelivery import Receipts, Redeliveries, Sifted
from stream.readings.messages import Message
from stream.recordings.line import FolderLine, as_line
from stream.store.locks import locked

_LARGEST_FILE = 64 * 2**20
_RECEIPTS_SAVED = 1024
_MOST_UNSAVED = 4096
_NAME = "[0-9]" * 20 + ".jsonl"


class _Progress(msgspec.Struct):
    client_id: str
    filters: list[str] = []
    had_session: bool = False
    offset: int = 0
    """Of the next line. With the rest, it lets old files be deleted."""
    latest: float = 0.0
    receipts: Receipts = msgspec.field(default_factory=Receipts)


def _read_lines(path: Path) -> Iterator[tuple[FolderLine, int]]:
    """Each with its size, up to one that a crash has cut short."""
    with path.open("rb") as file, suppress(msgspec.DecodeError):
        for line in file:
            if line.endswith(b"\n"):
                yield msgspec.json.decode(line, type=FolderLine), len(line)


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
        self.redeliveries = Redeliveries()
        self._recall()
        self.save_progress()
        for unfinished in path.glob("." + _NAME):
            os.truncate(unfinished, sum(size for _, size in _read_lines(unfinished)))
            self._reveal(unfinished)

    @classmethod
    @contextmanager
    def writing(cls, path: Path) -> Iterator[Self]:
        path.mkdir(parents=True, exist_ok=True)
        with locked(path / ".lock", f"another recorder is writing to {path}"):
            folder = cls(path)
            yield folder
            folder.roll()

    def _recall(self) -> None:
        saved, files = self.progress, [*sorted(self._path.glob(_NAME))[-1:], *self._path.glob("." + _NAME)]
        lines = [line for file in files for line, _ in _read_lines(file) if line.offset >= saved.offset]
        self._offset, self._latest = (lines[-1].offset + 1, lines[-1].tst) if lines else (saved.offset, saved.latest)
        self.redeliveries.add(saved.receipts)
        messages = [Message(line.topic, line.content, 0) for line in lines]
        self.redeliveries.add(self.redeliveries.sift(Batch(messages, [line.mid for line in lines])).receipts)

    def resume(self, session_present: bool) -> bool:
        """A connection begins. Returns whether the broker denies having a session that it had."""
        forgotten = not session_present and self.progress.had_session
        if not session_present:
            self.progress.had_session = True
            self.save_progress()
        self.redeliveries.resume(session_present)
        return forgotten

    def write(self, batch: Batch) -> Sifted:
        """When it returns, the batch may be acknowledged."""
        sifted = self.redeliveries.sift(batch)
        for message in sifted.fresh.messages:  # Times never go back, even if the clock does.
            self._latest = message.time = max(self._latest, message.time)
        if sifted.fresh:
            rows = enumerate(zip(sifted.fresh.messages, sifted.fresh.packet_ids, strict=True), self._offset)
            self._append([as_line(message, offset=offset, mid=packet_id) for offset, (message, packet_id) in rows])
        self.redeliveries.add(sifted.receipts)
        if sifted.receipts.new_session:
            self.save_progress()
        if self._file and self._file.tell() > _LARGEST_FILE:
            self.roll()
        return sifted

    def pass_over(self, batch: Batch) -> Sifted:
        """For messages that get no line. Their redeliveries must be known all the same, or later ones would not be."""
        sifted = self.redeliveries.sift(batch)
        self.redeliveries.add(sifted.receipts)
        self.save_progress()
        return sifted

    def confirm(self, recorded: int) -> None:
        """The broker has read the acknowledgements of so many. Lines since the last save count as unconfirmed."""
        self.redeliveries.confirm(recorded)
        if self._offset - self.progress.offset > _MOST_UNSAVED:
            self.save_progress()

    def _append(self, lines: Sequence[bytes]) -> None:
        if self._file is None:
            self._file, self._opened_at = (self._path / f".{self._offset:020}.jsonl").open("xb"), time.monotonic()
            self._sync_names()
        _write_durably(self._file, b"".join(lines))
        self._offset += len(lines)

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
        self.progress.offset, self.progress.latest = self._offset, self._latest
        self.progress.receipts = self.redeliveries.whole(_RECEIPTS_SAVED)
        with (draft := self._progress_file.with_suffix(".draft")).open("wb") as file:
            _write_durably(file, msgspec.json.encode(self.progress))
        draft.replace(self._progress_file)
        self._sync_names()

    def _sync_names(self) -> None:
        if sys.platform == "win32":  # It cannot open a folder, and NTFS journals names itself.
            return
        descriptor = os.open(self._path, os.O_RDONLY)
        try:
            _sync(descriptor)
        finally:
            os.close(descriptor)


def _write_durably(file: BinaryIO, data: bytes) -> None:
    file.write(data)
    file.flush()
    _sync(file.fileno())


def _sync(descriptor: int) -> None:
    if sys.platform == "darwin":  # Its `fsync` leaves the data in the drive's cache.
        import fcntl

        fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
    else:
        os.fsync(descriptor)
