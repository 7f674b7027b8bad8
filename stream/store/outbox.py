"""Publications that must arrive: segments, events, and the empty messages that clear retained topics.

They are committed with the batch that made them, and stay in the store until the broker has acknowledged them.
Only the broker's window of them is in memory.
"""

from collections import Counter, deque
from collections.abc import Iterator

from stream.estimators.output import DELIVERED, Publication
from stream.store.database import Store


def must_arrive(publication: Publication) -> bool:
    return publication.kind in DELIVERED or not publication.payload


class Outbox:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._unsettled: Counter[int] = Counter()
        """How many publications of each row the broker has yet to acknowledge, oldest row first."""
        self._last_row = self._removed = self.waiting = 0
        self._unsent: deque[Publication] = deque()
        self.rewind()

    def rewind(self) -> None:
        """A connection begins, so all that is not settled is to be sent again."""
        self._sending, row = self._settled(), 0
        self._unsettled.clear()
        self._unsent.clear()
        while found := self._store.posted(max(row, self._sending), list[Publication]):
            row = found[0]
            self._unsettled[row] = len(found[1])
        self._last_row, self.waiting = max(row, self._last_row), self._unsettled.total()

    def _settled(self) -> int:
        """The row up to which all is acknowledged."""
        return next(iter(self._unsettled), self._last_row + 1) - 1

    @property
    def untidy(self) -> bool:
        return self._settled() > self._removed

    def write(self, publications: list[Publication]) -> None:
        """Inside a transaction, after which `written` is called."""
        if self.untidy:
            self._store.remove_posted(self._settled())
        if publications:
            self._store.post(self._last_row + 1, publications)

    def written(self, publications: list[Publication]) -> None:
        self._removed = self._settled()
        if publications:
            self._last_row += 1
            self._unsettled[self._last_row] = len(publications)
            self.waiting += len(publications)

    def unsent(self) -> Iterator[tuple[int, Publication]]:
        """Each with its row, which is to be given to `settle`."""
        while self._unsent or self._sending < self._last_row:
            if not self._unsent:
                found = self._store.posted(self._sending, list[Publication])
                self._sending, publications = found or (self._last_row, [])
                self._unsent.extend(publications)
                continue
            yield self._sending, self._unsent.popleft()

    def settle(self, row: int) -> None:
        self.waiting -= 1
        self._unsettled[row] -= 1
        if not self._unsettled[row]:
            del self._unsettled[row]
