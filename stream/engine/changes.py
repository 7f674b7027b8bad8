"""Which of a registry's entities have changed since they were saved, and snapshots of them that are taken in parts."""

from collections.abc import Callable, Collection, Iterable
from itertools import islice


class UnsavedChanges:
    """`save` gives the state of some names, and leaves out those of which nothing is known."""

    def __init__(self, save: Callable[[Collection[str]], dict[str, bytes]]) -> None:
        self._save = save
        self.names: set[str] = set()
        """Those that have changed since the last snapshot began."""
        self._lacking: set[str] = set()
        """While a snapshot is being taken: the names that it still lacks."""
        self._saved: dict[str, bytes | None] = {}

    def begin_snapshot(self) -> None:
        """Each name is saved when it is taken, or before it changes again.

        Timers may run meanwhile. An entity that is saved with its timers ahead goes on just the same.
        """
        self._lacking |= self.names
        self.names.clear()

    def keep(self, names: Iterable[str] | None = None) -> None:
        """These, or all, are about to change."""
        if self._lacking and (due := sorted(self._lacking if names is None else self._lacking.intersection(names))):
            self._saved |= dict.fromkeys(due) | self._save(due)
            self._lacking.difference_update(due)

    def take(self, most: int | None = None) -> dict[str, bytes | None]:
        """States from the snapshot, with None where nothing is left of a name. Empty once all have been taken."""
        self.keep(None if most is None else islice(self._lacking, max(0, most - len(self._saved))))
        return {name: self._saved.pop(name) for name in list(islice(self._saved, most))}
