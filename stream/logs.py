"""Logs for people on a terminal, and as JSON lines anywhere else."""

import logging
import math
import sys
import time
from collections import Counter
from collections.abc import Hashable
from typing import Any, TextIO

import structlog


def configure_logs(level: str = "info", file: TextIO | None = None) -> None:
    """The libraries' own warnings are written in the same form."""
    file = file or sys.stderr
    terminal = file.isatty()
    stamps: list[Any] = [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper("%H:%M:%S" if terminal else "iso", utc=not terminal),
    ]
    # Tracebacks are plain, since richer ones show local variables, and one of those may be a password.
    rendering: list[Any] = (
        [structlog.dev.ConsoleRenderer(exception_formatter=structlog.dev.plain_traceback, sort_keys=False)]
        if terminal
        else [structlog.processors.format_exc_info, structlog.processors.JSONRenderer()]
    )
    formatter = structlog.stdlib.ProcessorFormatter
    # Through a standard handler, which does not raise when the log's disk is full.
    structlog.configure(
        processors=[*stamps, formatter.wrap_for_formatter],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *_: logging.getLogger("beliefstream"),
    )
    handler = logging.StreamHandler(file)
    handler.setFormatter(formatter(foreign_pre_chain=stamps, processors=[formatter.remove_processors_meta, *rendering]))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("beliefstream").setLevel(logging.DEBUG)


class Sparingly:
    """Lets one line for each key into the log in a period. The keys must be few."""

    def __init__(self, seconds: float = 60) -> None:
        self._seconds = seconds
        self._logged: dict[Hashable, float] = {}
        self._since: Counter[Hashable] = Counter()

    def count(self, key: Hashable, events: int = 1) -> int:
        """0 while it is too soon, and otherwise the number of events since the last line."""
        self._since[key] += events
        if time.monotonic() - self._logged.get(key, -math.inf) < self._seconds:
            return 0
        self._logged[key] = time.monotonic()
        return self._since.pop(key)
