"""Publications that must arrive: segments, events, and the empty messages that clear retained topics.

They are committed with the batch that made them, and stay in the store until the broker has acknowledged them.
Only the first few thousand are also in memory.
"""

from collections import Counter, deque
from collections.abc import Iterator

from stream.estimators.output import Publication
from stream.store.database import Store

_MOST_IN_MEMORY = 8192


class Outbox:
    """A row for each commit that had any, deleted once all of that row is settled."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._unsettled: Counter[int] = Counter()
        """How many publications of each row the broker has yet to acknowledge, oldest row first."""
        self._removed = self._removing = self.waiting = 0
        self._last_row = store.last_posted()
        self._unsent: deque[Publication] = deque()
        self._recent: dict[int, list[Publication]] = {}
        """Rows that need not be read back, which would wait for a commit in progress."""
        self._read_after(0)

    def rewind(self) -> None:
        """A connection begins, so all that is not settled is to be sent again."""
        self._read_after(self._settled())

    def _read_after(self, row: int) -> None:
        self._sending = row
        self._unsettled.clear()
        self._unsent.clear()
        while row < self._last_row and (found := self._store.posted(row, list[Publication])):
            row = found[0]
            self._unsettled[row] = len(found[1])
        self.waiting = self._unsettled.total()

    def _settled(self) -> int:
        """The row up to which all is acknowledged."""
        return next(iter(self._unsettled), self._last_row + 1) - 1

    @property
    def untidy(self) -> bool:
        return self._settled() > self._removed

    def write(self, publications: list[Publication]) -> None:
        """Inside a transaction, after which `written` is called."""
        self._removing = self._settled()
        if self.untidy:
            self._store.remove_posted(self._removing)
        if publications:
            self._store.post(self._last_row + 1, publications)

    def written(self, publications: list[Publication]) -> None:
        self._removed = self._removing
        if publications:
            self._last_row += 1
            if self.waiting < _MOST_IN_MEMORY:
                self._recent[self._last_row] = publications
            self._unsettled[self._last_row] = len(publications)
            self.waiting += len(publications)

    def unsent(self) -> Iterator[tuple[int, Publication]]:
        """Each with its row, which is to be given to `settle`."""
        while self._unsent or self._sending < self._last_row:
            if not self._unsent:
                recent = self._recent.pop(self._sending + 1, None)
                found = (self._sending + 1, recent) if recent else self._store.posted(self._sending, list[Publication])
                self._sending, publications = found or (self._last_row, [])
                self._unsent.extend(publications)
                continue
            yield self._sending, self._unsent.popleft()

    def settle(self, row: int) -> None:
        self.waiting -= 1
        self._unsettled[row] -= 1
        if not self._unsettled[row]:
            del self._unsettled[row]
