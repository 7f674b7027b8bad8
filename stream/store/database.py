"""The SQLite file: a snapshot of every entity, a journal of what came after it, and what is still to be delivered.

Every value is MessagePack, or an estimator's own bytes, behind a checksum. See docs/durability.md for the tables.
"""

import sqlite3
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self, TypeVar

import msgspec
from xxhash import xxh3_64_digest

from stream.config.packed import PackedConfig
from stream.errors import BeliefstreamError
from stream.store.journal import Entry, JournalRow
from stream.store.locks import locked
from stream.store.schema import APPLICATION, FORMAT, as_format_1_meant, migrate

_PAGE = 1024  # Most commits change a few bytes on a few pages, and an SD card wears by the pages written.
_SETTINGS = (
    f"page_size = {_PAGE}",
    "journal_mode = WAL",
    "synchronous = FULL",
    "fullfsync = ON",  # Or macOS would leave a commit in the drive's cache. Other systems ignore it.
    "secure_delete = OFF",  # Some builds overwrite what is deleted, which would write the journal twice.
    "wal_autocheckpoint = 4000",
    "journal_size_limit = 16777216",
)
_SEALED = {
    "facts": "value",
    "states": "state",
    "staged": "states",
    "journal": "entry",
    "outbox": "publications",
    "aside": "state",
}

Value = TypeVar("Value")
Key = tuple[str, str]
"""An estimator's name and an entity's."""


class StoreError(BeliefstreamError):
    """The store cannot be read or written."""


class StoreUnavailableError(StoreError):
    """For a cause outside the file, such as a full disk, which may pass."""


class Aside(msgspec.Struct):
    """State that did not fit the config, kept until it does."""

    id: int
    key: Key
    state: bytes
    reason: str
    time: float


def _seal(data: bytes) -> bytes:
    return xxh3_64_digest(data) + data


def _pack(value: Any) -> bytes:
    return _seal(msgspec.msgpack.encode(value))


class Store:
    """Open it with `reading` or `writing`. Changes go inside `transaction`."""

    def __init__(self, path: Path, database: sqlite3.Connection) -> None:
        self.path = path
        self.database = database

    @classmethod
    @contextmanager
    def reading(cls, path: Path) -> Iterator[Self]:
        """One consistent view, which a running service neither changes nor waits for."""
        if not path.is_file():
            if path.with_suffix(".spark").is_dir():
                raise StoreError(f"there is no store at {path}; with `run --spark`, beliefs are in Spark's checkpoint")
            raise StoreError(f"there is no store at {path}; the service makes it when it first runs")
        with _explained(path), closing(_connect(path, "ro")) as database:
            database.execute("BEGIN")
            store = cls(path, database)
            if not store._recognise():
                raise StoreError(f"the store {path} is empty")
            yield store

    @classmethod
    @contextmanager
    def writing(cls, path: Path) -> Iterator[Self]:
        """Makes the store if there is none. A file that is refused is not written to."""
        with ExitStack() as stack:
            with _explained(path):
                path.parent.mkdir(parents=True, exist_ok=True)
                # A file of its own: closing another descriptor of the database would drop SQLite's locks on it.
                refusal = f"the store {path} is in use by another service"
                stack.enter_context(locked(Path(f"{path.resolve()}.lock"), refusal))
                exists = False
                if path.exists():
                    with closing(_connect(path, "ro")) as database:
                        exists = cls(path, database)._recognise(thoroughly=True)
                else:
                    path.touch(0o600)
                database = stack.enter_context(closing(_connect(path, "rw")))
                for setting in _SETTINGS:
                    database.execute(f"PRAGMA {setting}")
            store = cls(path, database)
            if not exists:
                with store.transaction():
                    store.upgrade()
            yield store

    @property
    def format(self) -> int:
        return int(self._one("PRAGMA user_version"))

    def upgrade(self) -> bool:
        """Whether it had an older format. Call it in the transaction that recovers, so that both happen or neither."""
        if self.format == 1 and (kept := self.fact("config", PackedConfig)):
            self.set_fact("config", as_format_1_meant(kept))
        if older := self.format < FORMAT:
            migrate(self.database, self.format)
        return older

    def _recognise(self, thoroughly: bool = False) -> bool:
        """Whether there is a store here, as against nothing yet. Raises if it is anything else."""
        application, version = self._one("PRAGMA application_id"), self.format
        if not application and not self._one("SELECT count(*) FROM sqlite_master"):
            return False
        if application != APPLICATION:
            raise StoreError(f"{self.path} is a database, but not a beliefstream store")
        if version > FORMAT:
            raise StoreError(f"the store {self.path} has format {version}, newer than {FORMAT}; upgrade beliefstream")
        if thoroughly:
            self._verify()
        return True

    def _verify(self) -> None:
        """Before it is opened for writing, since merely closing it then would fold the WAL into the file."""
        # History is left out, since it may be large, and the beliefs do not depend on it.
        for table in _SEALED.keys() & {name for (name,) in self.database.execute("SELECT name FROM sqlite_master")}:
            if (verdict := self._one(f"PRAGMA quick_check({table})")) != "ok":
                raise _corrupt(self.path, verdict.splitlines()[-1])
            for (sealed,) in self.database.execute(f"SELECT {_SEALED[table]} FROM {table}"):
                self._unseal(sealed)

    def _one(self, query: str, *parameters: Any) -> Any:
        row = self.database.execute(query, parameters).fetchone()
        return row and row[0]

    def _unseal(self, sealed: Any) -> bytes:
        if not isinstance(sealed, bytes) or xxh3_64_digest(data := sealed[8:]) != sealed[:8]:
            raise _corrupt(self.path, "a checksum does not match")
        return data

    def _unpack(self, sealed: bytes, kind: type[Value]) -> Value:
        try:
            return msgspec.msgpack.decode(self._unseal(sealed), type=kind)
        except msgspec.DecodeError as error:
            raise _corrupt(self.path, str(error)) from None

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self.writes():
            yield
        self.commit()

    @contextmanager
    def writes(self) -> Iterator[None]:
        """A transaction without its `commit`. It is rolled back if anything is raised."""
        with _explained(self.path):
            try:
                self.database.execute("BEGIN IMMEDIATE")
                yield
            except BaseException:
                self.database.rollback()
                raise

    def commit(self) -> None:
        """Waits for the disk, without the GIL. Any thread may call it."""
        with _explained(self.path), self.database:
            pass

    def fact(self, name: str, kind: type[Value]) -> Value | None:
        sealed = self._one("SELECT value FROM facts WHERE name = ?", name)
        return None if sealed is None else self._unpack(sealed, kind)

    def set_fact(self, name: str, value: Any) -> None:
        self.database.execute("REPLACE INTO facts VALUES (?, ?)", (name, _pack(value)))

    def remove_fact(self, name: str) -> None:
        self.database.execute("DELETE FROM facts WHERE name = ?", (name,))

    def states(self, only: Iterable[Key] | None = None) -> dict[Key, bytes]:
        execute, query = self.database.execute, "SELECT estimator, entity, state FROM states"
        rows: Iterable[Any]
        if only is None:
            rows = execute(f"{query} ORDER BY rowid")
        else:
            rows = (row for key in only for row in execute(f"{query} WHERE estimator = ? AND entity = ?", key))
        return {(estimator, entity): self._unseal(state) for estimator, entity, state in rows}

    def set_states(self, states: Mapping[Key, bytes | None]) -> None:
        self.database.executemany(
            "INSERT INTO states VALUES (?, ?, ?) ON CONFLICT (estimator, entity) DO UPDATE SET state = excluded.state",
            ((*key, _seal(state)) for key, state in states.items() if state is not None),
        )
        removed = (key for key, state in states.items() if state is None)
        self.database.executemany("DELETE FROM states WHERE estimator = ? AND entity = ?", removed)

    def stage(self, chunk: int, states: Mapping[Key, bytes | None]) -> None:
        self.database.execute("REPLACE INTO staged VALUES (?, ?)", (chunk, _pack(list(states.items()))))

    def staged(self, chunk: int) -> dict[Key, bytes | None]:
        sealed = self._one("SELECT states FROM staged WHERE id = ?", chunk)
        return dict(self._unpack(sealed, list[tuple[Key, bytes | None]])) if sealed else {}

    def fold(self, chunk: int) -> None:
        """Moves a staged chunk into the table of states."""
        self.set_states(self.staged(chunk))
        self.database.execute("DELETE FROM staged WHERE id = ?", (chunk,))

    def drop_staged(self) -> None:
        self.database.execute("DELETE FROM staged")

    def journal(self) -> Iterator[JournalRow]:
        for number, sealed, *place in self.database.execute("SELECT * FROM journal ORDER BY id").fetchall():
            yield JournalRow(number, self._unpack(sealed, Entry), len(sealed), *place)  # Format 1 has no places.

    def append(self, row: JournalRow) -> None:
        values = row.id, _pack(row.entry), row.partition, row.applied
        self.database.execute("REPLACE INTO journal VALUES (?, ?, ?, ?)", values)

    def trim_journal(self, partition: str, through: int) -> None:
        self.database.execute("DELETE FROM journal WHERE id <= ? AND partition = ?", (through, partition))

    def empty_journal(self) -> None:
        self.database.execute("DELETE FROM journal")

    def post(self, number: int, publications: Any) -> None:
        self.database.execute("INSERT INTO outbox VALUES (?, ?)", (number, _pack(publications)))

    def posted(self, after: int, kind: type[Value]) -> tuple[int, Value] | None:
        """The next row of the outbox."""
        row = self.database.execute("SELECT * FROM outbox WHERE id > ? ORDER BY id LIMIT 1", (after,)).fetchone()
        return row and (row[0], self._unpack(row[1], kind))

    def last_posted(self) -> int:
        return int(self._one("SELECT max(id) FROM outbox") or 0)

    def remove_posted(self, through: int) -> None:
        self.database.execute("DELETE FROM outbox WHERE id <= ?", (through,))

    def aside(self) -> list[Aside]:
        """Newest first."""
        rows = self.database.execute("SELECT * FROM aside ORDER BY id DESC")
        return [Aside(row[0], (row[1], row[2]), self._unseal(row[3]), row[4], row[5]) for row in rows]

    def count_aside(self) -> int:
        return int(self._one("SELECT count(*) FROM aside"))

    def set_aside(self, states: Iterable[tuple[Key, bytes, str]]) -> None:
        rows = ((*key, _seal(state), reason, time.time()) for key, state, reason in states)
        self.database.executemany("INSERT INTO aside VALUES (NULL, ?, ?, ?, ?, ?)", rows)

    def remove_aside(self, ids: Iterable[int]) -> None:
        self.database.executemany("DELETE FROM aside WHERE id = ?", ((number,) for number in ids))

    def size(self) -> int:
        return int(self._one("PRAGMA page_count") * self._one("PRAGMA page_size"))

    def back_up(self, destination: Path) -> None:
        """The copy appears whole, or not at all."""
        if destination.exists():
            raise StoreError(f"{destination} exists already; a backup never overwrites a file")
        self._recognise(thoroughly=True)
        with _explained(destination), TemporaryDirectory(dir=destination.parent) as folder:
            (draft := Path(folder, "draft")).touch(0o600)
            with closing(_connect(draft, "rw")) as copy:
                self.database.backup(copy)
                copy.execute("PRAGMA journal_mode = DELETE")
            draft.rename(destination)


def _connect(path: Path, mode: str) -> sqlite3.Connection:
    address = f"{path.resolve().as_uri()}?mode={mode}"
    return sqlite3.connect(address, uri=True, isolation_level=None, timeout=1, check_same_thread=False)


def _corrupt(path: Path, cause: str) -> StoreError:
    return StoreError(f"the store {path} is corrupt ({cause}); restore a backup, or move it away to start afresh")


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except (sqlite3.OperationalError, OSError) as error:
        lacking = getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_ERROR  # a table or a column
        raise (StoreError if lacking else StoreUnavailableError)(f"cannot use the store {path}: {error}") from None
    except sqlite3.DatabaseError as error:
        raise _corrupt(path, str(error)) from None
