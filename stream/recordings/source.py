"""One open file, and what its reader has to say about it."""

import gzip
import io
import json
import os
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO, cast

from stream.errors import BeliefstreamError

STANDARD_INPUT = Path("-")
HEAD_BYTES = 4096


@dataclass(slots=True)
class File:
    """A file that is being read, with how far the reading has come."""

    path: Path
    progress: float = 0.0
    notes: dict[str, str] = field(default_factory=dict)
    """By subject, so that reading the file twice says nothing twice."""

    @property
    def name(self) -> str:
        """Its name without folders or extensions."""
        return Path(self.path.name.removesuffix(".gz")).stem

    def error(self, cause: str, place: str = "") -> BeliefstreamError:
        return BeliefstreamError(f"{self.path}{place and ', '}{place}: {cause}")

    def note(self, subject: str, count: int, example: str) -> None:
        self.notes[subject] = f"{self.path}: {subject}: {count:,} (first: {example})"


@dataclass(frozen=True, slots=True)
class Content:
    """A file's bytes, unzipped if need be."""

    stream: BinaryIO
    head: bytes
    encoding: str
    _stored: io.BufferedReader

    def text(self, errors: str = "strict") -> io.TextIOWrapper:
        return io.TextIOWrapper(self.stream, self.encoding, errors)

    def share_read(self) -> float:
        size = os.fstat(self._stored.fileno()).st_size
        return self._stored.tell() / size if size and self._stored.seekable() else 0.0


@contextmanager
def open_content(file: File, encoding: str | None) -> Iterator[Content]:
    try:
        with ExitStack() as stack:
            from_pipe = file.path == STANDARD_INPUT
            stored = stack.enter_context(
                open(sys.stdin.fileno() if from_pipe else file.path, "rb", closefd=not from_pipe)
            )
            zipped = stored.peek(2).startswith(b"\x1f\x8b")
            stream = stack.enter_context(gzip.GzipFile(fileobj=stored)) if zipped else stored
            head = stream.peek(HEAD_BYTES)[:HEAD_BYTES]
            yield Content(cast(BinaryIO, stream), head, encoding or json.detect_encoding(head), stored)
    except UnicodeError as error:
        raise file.error(f"it is not the text expected ({error}); give --encoding, such as cp1252") from None
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise file.error(f"the gzip data is damaged or cut short ({error})") from None
    except OSError as error:
        raise file.error(error.strerror or str(error)) from None
