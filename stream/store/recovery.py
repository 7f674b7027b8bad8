"""From a store to an engine: restore the snapshot, and replay the journal under the config that wrote it."""

import tempfile
import weakref
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any, Self

import msgspec
import structlog

from stream.config.loading import parse_config
from stream.config.root import Config
from stream.engine.engine import Engine, Mismatch, Saved
from stream.errors import ConfigError
from stream.estimators.output import Job, Output
from stream.mqtt.redelivery import Receipts
from stream.readings.messages import Message
from stream.store.database import Key, Store, StoreError
from stream.store.history.buffer import Piece
from stream.store.history.changes import detail_of

log = structlog.get_logger()


class Entry(msgspec.Struct, omit_defaults=True):
    """A row of the journal: one call of the engine, and what it adds to the record of redeliveries."""

    messages: list[tuple[str, Any, float, bool]] = []
    tick: float | None = None
    resume: float | None = None
    receipts: Receipts | None = None

    def replay(self, engine: Engine) -> Output:
        return call_engine(engine, [Message(*fields) for fields in self.messages], self.tick, self.resume)


def call_engine(engine: Engine, messages: list[Message], tick: float | None, resume: float | None) -> Output:
    if resume is not None:
        return engine.resume(resume)
    return engine.process(messages, tick) if messages or tick is not None else Output()


class Checkpoint(msgspec.Struct):
    """What a snapshot holds besides the entities."""

    clock: float = 0.0
    catching_up: bool = False
    receipts: Receipts = msgspec.field(default_factory=Receipts)


class KeptConfig(msgspec.Struct):
    """All that affects results, with the content of each file under the name that the settings give it."""

    settings: bytes
    files: dict[str, bytes]

    @classmethod
    def of(cls, config: Config) -> Self:
        settings, named, files = config.portable(), set(config.files), {}
        for text in _texts(settings) if named else ():
            if (path := config.folder / Path(text).expanduser()) in named:
                files[text] = path.read_bytes()
        return cls(msgspec.msgpack.encode(settings, enc_hook=str), files)

    def kinds(self) -> dict[str, str]:
        return {name: each["kind"] for name, each in msgspec.msgpack.decode(self.settings)["estimators"].items()}

    def engine(self) -> Engine:
        folder = tempfile.TemporaryDirectory()
        copies = {name: f"{number}{Path(name).suffix}" for number, name in enumerate(self.files)}
        for name, content in self.files.items():
            Path(folder.name, copies[name]).write_bytes(content)
        settings = _renamed(msgspec.msgpack.decode(self.settings), copies)
        engine = Engine(parse_config(settings, folder.name, name="the config kept in the store"))
        weakref.finalize(engine, folder.cleanup)
        return engine


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from _texts(child)
    elif isinstance(value, str | Path):
        yield str(value)


def _renamed(value: Any, names: Mapping[str, str]) -> Any:
    if isinstance(value, dict):
        return {key: _renamed(child, names) for key, child in value.items()}
    if isinstance(value, list):
        return [_renamed(child, names) for child in value]
    return names.get(value, value) if isinstance(value, str) else value


@dataclass(slots=True)
class Recovered:
    engine: Engine
    states: dict[Key, bytes]
    """What the engine was restored from."""
    misfits: list[Mismatch]
    moved: bool = False
    """Whether another config wrote the store. `states` then include the journal's effect."""
    changes: dict[Key, bytes | None] = field(default_factory=dict)
    """That effect, which the engine no longer knows to be unsaved."""
    jobs: dict[str, Job] = field(default_factory=dict)
    faulty: list[Entry] = field(default_factory=list)
    """Entries that were passed over, because this version of the engine fails on them."""
    detail: list[Piece] = field(default_factory=list)
    """The estimates and readings that the journal gave, which history has not stored yet."""


def take_changes(engine: Engine) -> dict[Key, bytes | None]:
    return {(estimator, entity): state for estimator, entity, state in engine.take_changes()}


def restore(engine: Engine, states: Mapping[Key, bytes], clock: float, catching_up: bool) -> list[Mismatch]:
    return engine.restore((Saved(*key, state) for key, state in states.items()), clock, catching_up)


def recover(store: Store, config: Config | None, keeping: KeptConfig | None) -> Recovered:
    """The engine as the last commit left it, moved to `config`, whose kept form is `keeping`. Writes nothing."""
    kept = store.fact("config", KeptConfig)
    if config is None and kept is None:
        raise StoreError(f"the store {store.path} is empty")
    moved = config is not None and kept != keeping
    checkpoint, states = store.fact("checkpoint", Checkpoint) or Checkpoint(), store.states()
    entries = [entry for entry in store.journal(Entry) if entry.messages or entry.tick or entry.resume]
    if config and kept and moved and entries:
        old = _replay(store, kept, checkpoint, states, entries)
        changes = take_changes(old.engine)
        states = {key: state for key, state in (states | changes).items() if state is not None}
        new = _replay(store, config, Checkpoint(old.engine.clock, old.engine.catching_up), states, [])
        new.changes, new.faulty, new.detail = changes, old.faulty, old.detail
    else:
        new = _replay(store, config or kept, checkpoint, states, entries)
    new.moved = moved
    return new


def _replay(
    store: Store, config: Any, checkpoint: Checkpoint, states: dict[Key, bytes], entries: list[Entry]
) -> Recovered:
    faulty: list[Entry] = []
    while True:
        try:
            engine = config.engine() if isinstance(config, KeptConfig) else Engine(config)
        except ConfigError as error:
            if not isinstance(config, KeptConfig):
                raise
            remedy = "run the version of beliefstream that wrote it, and stop it cleanly"
            raise StoreError(f"the store {store.path} needs a config that is now refused; {remedy}\n{error}") from None
        misfits = restore(engine, states, checkpoint.clock, checkpoint.catching_up)
        recovered = Recovered(engine, states, misfits, faulty=faulty)
        for place, entry in enumerate(entries):
            try:
                out = entry.replay(engine)
                recovered.jobs.update((job.key, job) for job in out.jobs)
                recovered.detail += detail_of(out)
            except Exception:
                log.exception("a journal entry fails, and is passed over", messages=len(entry.messages))
                faulty.append(entries.pop(place))
                break
        else:
            return recovered


def read_engine(path: str | PathLike[str], config: Config | None = None) -> Engine:
    """A copy of the service's engine, also while it runs. Without `config`, under the one that wrote the store."""
    with Store.reading(Path(path)) as store:
        return recover(store, config, KeptConfig.of(config) if config else None).engine
