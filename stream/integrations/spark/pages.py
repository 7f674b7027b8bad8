"""A shard's saved entities, in Spark's state store.

Each call to that store is a round trip to the JVM, so entities are kept in pages of a hundred or so, chosen by hash.
The head says when each page next has work. A micro-batch reads only the pages of the entities that it touches or that
are due, and restores only those entities. Their state is the engine's own, just as the SQLite store holds it.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Protocol

import msgspec

from stream.engine.engine import Saved
from stream.errors import BeliefstreamError
from stream.integrations.spark.partitioner import Key, key_hash

FORMAT = 1
_HEAD = -1
_PAGE_BYTES = 128 * 1024


class PageStore(Protocol):
    """Bytes by number."""

    def get(self, number: int, /) -> bytes | None: ...

    def __setitem__(self, number: int, content: bytes, /) -> None: ...


class Head(msgspec.Struct):
    """What a shard keeps besides its pages, with each page's due time and size."""

    format: int
    shards: int
    settings: int = 0
    """A digest of the config under which the due times were worked out."""
    clock: float = 0.0
    catching_up: bool = False
    timer: int | None = None
    """When Spark is to wake the shard, in milliseconds."""
    entities: dict[str, int] = {}
    dues: list[float] = msgspec.field(default_factory=lambda: [math.inf])
    sizes: list[int] = msgspec.field(default_factory=lambda: [0])


Entry = tuple[float, bytes]
"""When the entity is due, and its state."""
_Page = dict[Key, Entry]
_decode_page = msgspec.msgpack.Decoder(_Page).decode


class Pages:
    """One shard's saved state during a micro-batch. Pages are read when needed, and written at the end."""

    def __init__(self, store: PageStore, shards: int) -> None:
        self._store = store
        stored = store.get(_HEAD)
        self.head = msgspec.msgpack.decode(stored, type=Head) if stored else Head(FORMAT, shards)
        if self.head.format != FORMAT:
            raise BeliefstreamError(f"the checkpoint was written in format {self.head.format}, by a newer release")
        if self.head.shards != shards:
            raise BeliefstreamError(
                f"the checkpoint has {self.head.shards} shards, not {shards}; it goes on only with its own number"
            )
        self._read: dict[int, _Page] = {}
        self._changed: set[int] = set()

    @property
    def next_due(self) -> float:
        return min(self.head.dues)

    def find(self, keys: Iterable[Key], due_by: float) -> list[Saved]:
        """Those of these entities that exist, and all that are due."""
        found = {key: entry for key in keys if (entry := self._page(self._number(key)).get(key))}
        for number, due in enumerate(self.head.dues):
            if due <= due_by:
                found |= {key: entry for key, entry in self._page(number).items() if entry[0] <= due_by}
        return [Saved(*key, state) for key, (_, state) in found.items()]

    def update(self, entries: Mapping[Key, Entry | None]) -> None:
        """None removes an entity."""
        counts = self.head.entities
        for key, entry in entries.items():
            page = self._page(number := self._number(key))
            if page.get(key) != entry:
                counts[key[0]] = counts.get(key[0], 0) + (entry is not None) - (page.pop(key, None) is not None)
                if entry:
                    page[key] = entry
                self._changed.add(number)
        for number in self._changed:
            self._measure(number)
        wanted = min(sum(self.head.sizes) // _PAGE_BYTES, sum(counts.values()))
        if wanted > len(self.head.sizes):
            self._spread(2 * wanted)

    def write(self) -> None:
        for number in self._changed:
            self._store[number] = msgspec.msgpack.encode(self._read[number])
        self._changed.clear()
        self._store[_HEAD] = msgspec.msgpack.encode(self.head)

    def _number(self, key: Key) -> int:
        return key_hash(*key) // self.head.shards % len(self.head.sizes)

    def _page(self, number: int) -> _Page:
        if number not in self._read:
            stored = self._store.get(number) if self.head.sizes[number] else None
            self._read[number] = _decode_page(stored) if stored else {}
        return self._read[number]

    def _measure(self, number: int) -> None:
        entries = self._read[number].values()
        self.head.dues[number] = min([due for due, _ in entries], default=math.inf)
        self.head.sizes[number] = sum([len(state) for _, state in entries])

    def _spread(self, count: int) -> None:
        old = [self._page(number) for number in range(len(self.head.sizes))]
        self.head.dues, self.head.sizes = [math.inf] * count, [0] * count
        new: defaultdict[int, _Page] = defaultdict(dict)
        for page in old:
            for key, entry in page.items():
                new[self._number(key)][key] = entry
        self._read, self._changed = {number: new[number] for number in range(count)}, set(range(count))
        for number in self._changed:
            self._measure(number)
