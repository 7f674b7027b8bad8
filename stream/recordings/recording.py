"""Recordings: a JSON object a line, as `mosquitto_sub -F %j` or `-F %J` and our own `record` write them."""

import json
import math
from collections.abc import Iterator, Sequence
from typing import Any, TextIO

import msgspec

from stream.config.root import Config
from stream.errors import UnreadableError
from stream.readings.messages import Message
from stream.readings.router import Router
from stream.readings.times import LAST_TIME, parse_time
from stream.recordings.line import Line
from stream.recordings.options import ReadOptions, Wanted
from stream.recordings.row_topics import topic_template
from stream.recordings.source import Content, File

_BLOCK = 1 << 18
_QUOTE = ord('"')


class _BinaryLine(Line, gc=False, kw_only=True):
    payload: Any = None
    payload_base64: bytes | None = None


class _TextLine(Line, gc=False, kw_only=True):
    payload: str


class _JsonLine(Line, gc=False, kw_only=True):
    payload: msgspec.Raw


_decode_text_lines = msgspec.json.Decoder(_TextLine).decode_lines
_decode_json_lines = msgspec.json.Decoder(_JsonLine).decode_lines


def _decode_lines(text: str) -> Sequence[Line]:
    """A payload that is written as JSON is left unparsed, so that the engine's limits apply as they do live."""
    try:
        return _decode_text_lines(text)
    except msgspec.ValidationError:
        lines: Sequence[Line] = _decode_json_lines(text)
    for line in lines:
        written = bytes(line.payload)
        line.payload = msgspec.json.decode(written) if written[0] == _QUOTE else written
    return lines


class Recording:
    """Reads one recording as messages."""

    def __init__(self, file: File, config: Config, options: ReadOptions) -> None:
        self._file, self._config, self._options = file, config, options
        self._own_time = Router(config).own_time
        # Escaping can make a payload six times as long. One over the limit is still read, for the engine to reject.
        self._longest = max(16 * config.limits.payload_bytes, 1 << 26)
        self._lines_read = self._skipped = 0
        self._first_skipped = ""

    def batches(self, content: Content) -> Iterator[list[Message]]:
        """In the file's order. A time that is not known is NaN."""
        # mosquitto_sub copies a binary payload into its line as it is.
        with content.text(errors="surrogateescape") as text:
            yield from self._blocks(text, content)

    def _blocks(self, text: TextIO, content: Content) -> Iterator[list[Message]]:
        while block := text.read(_BLOCK):
            block += (rest := text.readline(self._longest))
            if len(rest) == self._longest:
                line = self._lines_read + block.count("\n", 0, -1) + 1
                raise self._file.error(f"it is longer than {self._longest:,} characters", f"line {line}")
            try:
                messages = self._messages(_decode_lines(block))
            except (ValueError, UnreadableError, RecursionError):
                messages = list(self._line_by_line(block))
            self._lines_read += block.count("\n")
            self._file.progress = content.share_read()
            if messages:
                yield messages

    def _messages(self, lines: Sequence[Line]) -> list[Message]:
        messages = []
        for line in lines:
            time = line.tst
            if type(time) is float and time < LAST_TIME:
                messages.append(Message(line.topic, line.payload, time, line.retain == 1))
            elif time is not None:
                arrival = parse_time(time, self._config.timezone)
                messages.append(Message(line.topic, line.payload, arrival, line.retain == 1))
            else:
                messages.append(message := Message(line.topic, line.payload, math.nan, line.retain == 1))
                if (own := self._own_time(message)) is not None:
                    message.time = own
        return messages

    def _line_by_line(self, block: str) -> Iterator[Message]:
        lines = block.split("\n")
        for number, line in enumerate(lines, self._lines_read + 1):
            try:
                if line.strip():
                    yield from self._messages(self._one_line(line))
            except (ValueError, UnreadableError, RecursionError) as error:
                not_json = isinstance(error, json.JSONDecodeError)
                cause = f"not a line of JSON: {line[:60]!a}" if not_json else str(error)
                torn = not_json and number == self._lines_read + len(lines) > 1
                if not (torn or self._options.skip_bad_lines):
                    advice = 'each line needs "topic" and "payload"; --skip-bad-lines passes over those that do not'
                    raise self._file.error(f"{cause}; {advice}", f"line {number}") from None
                self._skipped += 1
                self._first_skipped = self._first_skipped or f"line {number}, {'cut short' if torn else cause}"
                self._file.note("lines skipped", self._skipped, self._first_skipped)

    def _one_line(self, text: str) -> Sequence[Line]:
        try:
            return _decode_lines(text)
        except ValueError:
            return [self._unusual_line(text)]

    def _unusual_line(self, text: str) -> Line:
        # Unlike the fast decoder, json takes NaN and raw bytes, whose readings the engine can judge one by one.
        record = json.loads(text, strict=False)
        if isinstance(record, dict) and not record.keys() & {"topic", "payload"} and self._options.topic:
            return Line(
                topic=topic_template(self._file, self._options, Wanted.by(self._config), ()), payload=_raw(text)
            )
        line = msgspec.convert(record, _BinaryLine)
        if not record.keys() & {"payload", "payload_base64", "payloadlen"}:
            raise ValueError("there is no payload")
        line.topic = _raw(line.topic).decode(errors="replace")
        if line.payload_base64 is not None:
            line.payload = line.payload_base64
        elif line.payload is not None:
            line.payload = _raw(line.payload if isinstance(line.payload, str) else json.dumps(line.payload))
        return line


def _raw(text: str) -> bytes:
    """The bytes that were sent, even if they were not text."""
    return text.encode(errors="surrogateescape")
