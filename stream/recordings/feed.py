"""Files of any kind as one stream of messages, merged by time."""

import math
from collections.abc import Generator, Iterable, Iterator
from pathlib import Path

from stream.config.root import Config
from stream.errors import BeliefstreamError
from stream.readings.messages import Message
from stream.recordings.arrivals import settled
from stream.recordings.merging import SortedRun, merged
from stream.recordings.options import ReadOptions
from stream.recordings.recording import Recording
from stream.recordings.source import Content, File, open_content

_TRACK_SUFFIXES = {".gpx", ".kml", ".kmz"}
_SUFFIXES = {".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".parquet", *_TRACK_SUFFIXES}
_KEPT_OPEN = 16
_PACKERS = {"zstd": b"\x28\xb5\x2f\xfd", "xz": b"\xfd7zXZ", "bzip2": b"BZh"}
_POINTS_A_BATCH = 1000
"""Each may give an estimate, and those of a whole batch are held at once."""


class Feed:
    """Iterating gives batches of messages whose times never go back. Memory does not grow with the files' length."""

    def __init__(self, paths: Iterable[Path | str], config: Config, options: ReadOptions | None = None) -> None:
        self.files = [File(path) for given in paths for path in _expand(Path(given))]
        self._config, self.options = config, options or ReadOptions()

    @property
    def notes(self) -> list[str]:
        """What was skipped or mended so far."""
        return [note for file in self.files for note in file.notes.values()]

    @property
    def progress(self) -> float:
        return sum(file.progress for file in self.files) / max(len(self.files), 1)

    def __iter__(self) -> Iterator[list[Message]]:
        runs: list[SortedRun] = []
        for file in self.files:
            batches = self.read(file)
            if first := next(batches, None):
                if len(runs) >= _KEPT_OPEN and file.path.is_file():
                    # A year of daily files must not all be open at once.
                    batches.close()
                    runs.append(SortedRun(first[0].time, [], self.read(file)))
                else:
                    runs.append(SortedRun(first[0].time, first, batches))
        yield from merged(runs, untimed=0.0)

    def read(self, file: File) -> Generator[list[Message], None, None]:
        """One file's messages in time order. If it has no times at all, they are NaN."""
        config, options = self._config, self.options
        with open_content(file, options.encoding) as content:
            start = content.head.decode(content.encoding, errors="ignore").lstrip()[:1]
            suffixes = {suffix.lower() for suffix in file.path.suffixes[-2:]}
            if holds_tracks(content, file):
                from stream.recordings.track_messages import read_track_file

                segments = read_track_file(content, file, config, options)
                runs = [next(settled([segment], file)) for segment in segments]
                for batch in merged([SortedRun(run[0].time, run, iter(())) for run in runs], untimed=math.nan):
                    yield from (
                        batch[first : first + _POINTS_A_BATCH] for first in range(0, len(batch), _POINTS_A_BATCH)
                    )
            elif content.head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
                raise file.error("it is a workbook or a zip archive; save the table as CSV")
            elif packer := next((name for name, mark in _PACKERS.items() if content.head.startswith(mark)), None):
                raise file.error(f"only gzip is read as it is; unpack it with {packer} -d, or pipe it into -")
            elif start in ("{", "") or suffixes & {".jsonl", ".ndjson", ".json"}:
                yield from settled(Recording(file, config, options).batches(content), file)
            else:
                from stream.recordings.table import read_table

                yield from read_table(content, file, config, options)
        file.progress = 1.0


def holds_tracks(content: Content, file: File) -> bool:
    is_xml = content.head.decode(content.encoding, errors="ignore").lstrip().startswith("<")
    return is_xml or any(suffix.lower() in _TRACK_SUFFIXES for suffix in file.path.suffixes[-2:])


def _expand(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    found = [
        file
        for file in sorted(path.rglob("*"))
        if Path(file.name.lower().removesuffix(".gz")).suffix in _SUFFIXES
        and not any(part.startswith(".") for part in file.relative_to(path).parts)
        and file.is_file()
    ]
    if not found:
        raise BeliefstreamError(f"{path}: the folder holds no file that ends in {', '.join(sorted(_SUFFIXES))}")
    return found
