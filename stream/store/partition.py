"""Some of the estimators, with an engine, a journal and snapshots of their own."""

import math
import time
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from stream.engine.engine import Engine, TimerError
from stream.store.faults import Outcome, apply_after_fault, apply_screened
from stream.store.journal import JournalRow
from stream.store.recovery import rebuild, rebuild_damaged

_LONGEST_REPLAY = 1.0  # A snapshot is taken when the journal would take this many seconds to replay.
_REPLAY_FOR_EACH = 0.004  # And so many more for each estimator, since to save any part of one has a fixed cost.
_LARGEST_JOURNAL = 16 * 2**20
_LONGEST_QUEUE = 64 * 2**20
_SCREENING = 600  # For so many seconds after a fault, messages are tried on a copy first.


class Partition:
    """Its methods may run on any one thread at a time. The queue belongs to the thread that commits."""

    def __init__(self, name: str, engine: Engine, path: Path, waiting: Iterable[JournalRow]) -> None:
        self.name, self.engine, self._path = name, engine, path
        self.queue = deque(waiting)
        """The entries that the engine has yet to see."""
        self.queued_bytes = sum(row.size for row in self.queue)
        self.applied = 0
        """The id of the last entry that it has seen."""
        self.journal_bytes, self.replay_seconds = 0, 0.0
        self.due = engine.next_due()
        self.stopped = False
        """Whether its timers have failed. Its entries then wait for a restart or a reload."""
        self._screen_until = -math.inf

    @property
    def full(self) -> bool:
        return self.queued_bytes > _LONGEST_QUEUE

    @property
    def snapshot_due(self) -> bool:
        longest = _LONGEST_REPLAY + _REPLAY_FOR_EACH * (len(self.engine.estimators) - 1)
        return self.replay_seconds > longest or self.journal_bytes > _LARGEST_JOURNAL

    def apply(self, row: JournalRow) -> Outcome:
        """If this raises, commit all that came before. Then try `mend`, and failing that, `repair`."""
        began = time.thread_time()
        if time.monotonic() < self._screen_until:
            outcome = apply_screened(self.engine, row.entry)
        else:
            outcome = Outcome(row.entry, row.entry.apply(self.engine), [])
        self.replay_seconds += time.thread_time() - began
        return self._note(row, outcome)

    def rebuild_damaged(self) -> Engine | None:
        """For `mend`: the entities that the failed entry reached, from the store. It leaves the engine alone."""
        with suppress(Exception):  # `repair` will meet it again, and knows what to do.
            return rebuild_damaged(self._path, self.engine, self.name)
        return None

    def mend(self, row: JournalRow, sound: Engine | None) -> Outcome | None:
        """Puts those entities back, and applies the entry without the messages that it fails on."""
        if sound:
            with suppress(Exception):
                self.engine.mend(sound)
                return self._note(row, apply_screened(self.engine, row.entry))
        return None

    def _rebuild(self) -> Engine:
        return rebuild(self._path, self.engine.config, self.name)

    def repair(self, row: JournalRow) -> Outcome:
        """Rebuilds the whole engine from the store, and applies the entry without the messages that it fails on."""
        try:
            self.engine, outcome = apply_after_fault(self._rebuild, row.entry)
        except TimerError:
            self.engine = self._rebuild()
            raise
        return self._note(row, outcome)

    def _note(self, row: JournalRow, outcome: Outcome) -> Outcome:
        self.applied, self.due = row.id, self.engine.next_due()
        self.journal_bytes += row.size
        if outcome.faults:
            self._screen_until = time.monotonic() + _SCREENING
        return outcome
