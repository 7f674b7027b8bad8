"""From a store to engines: restore each snapshot, and replay its journal under the config that wrote it.

Nothing here writes. If the config, the partitions or the journal had to change, `Recovered.rewritten` says so, and the
service saves the outcome before it goes on.
"""

from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count, islice
from os import PathLike
from pathlib import Path
from time import thread_time

import msgspec
import structlog

from stream.config.packed import PackedConfig
from stream.config.root import Config
from stream.engine.engine import EDGE_NODES, Engine, Mismatch, TimerError
from stream.engine.open_alerts import OpenAlerts, open_alerts
from stream.engine.standing import EVERY_ENTITY
from stream.errors import ConfigError
from stream.estimators.kinds import kind_of
from stream.estimators.output import Job, Output
from stream.store.database import Key, Store, StoreError
from stream.store.faults import Outcome, apply_after_fault, apply_screened
from stream.store.history.blocks import Piece
from stream.store.history.changes import detail_of
from stream.store.journal import MAIN, Entry, JournalRow, unposted
from stream.store.snapshots import (
    Checkpoint,
    States,
    StoredPartition,
    as_states,
    is_entity,
    read_partitions,
    restore,
    stored_keys,
)
from stream.store.splitter import Splitter, members

log = structlog.get_logger()

Unfit = tuple[Key, bytes, str]
"""Something to set aside, and why."""
_JOURNAL = ("_journal", "")


@dataclass(slots=True)
class Replayed:
    """One partition's engine, as the last commit left it."""

    engine: Engine
    misfits: list[Mismatch]
    outputs: list[tuple[int, Output]] = field(default_factory=list)
    """With the ids of their entries."""
    faulty: list[Unfit] = field(default_factory=list)
    """Messages that were passed over, because this version fails on them."""
    seconds: float = 0.0


@dataclass(slots=True)
class Recovered:
    """Every partition's engine, and what must be written to make the store agree with them."""

    stored: dict[str, StoredPartition]
    ids: Iterator[int]
    """Unused ones, for entries and chunks."""
    partitions: dict[str, Replayed] = field(default_factory=dict)
    waiting: list[JournalRow] = field(default_factory=list)
    outputs: list[tuple[str, int, Output]] = field(default_factory=list)
    """What each replayed entry gave, with its partition and id."""
    rewritten: bool = False
    changes: States = field(default_factory=dict)
    """The journal's effect, which the engines no longer know to be unsaved."""
    unfit: list[Unfit] = field(default_factory=list)
    unposted: Output = field(default_factory=Output)
    """What this version settles on the journal, and the one that wrote it had not."""
    alerts: OpenAlerts | None = None
    """Those that were open under the kept config, if that has changed."""
    failing: set[str] = field(default_factory=set)
    """The estimators whose timers fail on the journal."""

    @property
    def engine(self) -> Engine:
        return self.partitions[MAIN].engine

    @property
    def detail(self) -> list[Piece]:
        """The estimates and readings that the journal gave, which history has not stored yet."""
        unflushed = [out for name, number, out in self.outputs if number > self.stored[name].flushed]
        return [piece for out in unflushed for piece in detail_of(out)]

    def jobs(self) -> list[Job]:
        """The newest for each key, since a crash may have cut it short."""
        return list({job.key: job for *_, out in self.outputs for job in out.jobs}.values())


def replay(config: Config, stored: StoredPartition) -> Replayed:
    """Raises `TimerError` if an estimator fails with no message to blame."""
    done: list[Entry] = []

    def restored() -> Replayed:
        engine = Engine(config)
        replayed = Replayed(engine, restore(engine, stored.states, stored.checkpoint))
        for entry in done:
            entry.apply(engine)
        return replayed

    replayed, began = restored(), thread_time()
    for row in [row for row in stored.rows if row.applied]:
        try:
            if replayed.faulty:
                outcome = apply_screened(replayed.engine, row.entry)
            else:
                outcome = Outcome(row.entry, row.entry.apply(replayed.engine), [])
        except Exception:
            replayed.engine, outcome = apply_after_fault(lambda: restored().engine, row.entry)
        done.append(outcome.entry)
        replayed.outputs.append((row.id, outcome.out))
        for message, error in outcome.faults:
            log.error("a message in the journal fails, and is set aside", topic=message.topic, exc_info=error)
            replayed.faulty.append((_JOURNAL, msgspec.msgpack.encode(Entry([message])), "the engine fails on it"))
    replayed.seconds = thread_time() - began
    return replayed


def rebuild(path: Path, config: Config, partition: str) -> Engine:
    """On a connection of its own, so any thread may call it."""
    with Store.reading(path) as store:
        stored = read_partitions(store)[partition]
    return replay(config, stored).engine


def rebuild_damaged(path: Path, failed: Engine, partition: str) -> Engine | None:
    """As `rebuild`, with only the entities that an engine has `damaged`. None if that takes the others too."""
    if (entities := failed.damaged()) is None:
        return None
    # An estimator's last downtime is saved with its entities, and the damaged ones may be newer than the snapshot.
    oldest = {(name, entity) for name in entities for entity in islice(failed.estimators[name].entities, 1)}
    keys = oldest | {(name, entity) for name, own in entities.items() for entity in (EVERY_ENTITY, *own)}
    with Store.reading(path) as store:
        stored = read_partitions(store, keys)[partition]
    if stored.checkpoint.clock and not oldest <= stored.states.keys():
        return None
    engine = Engine(failed.config.with_only(entities), lambda name, entity: (name, entity) in keys, failed.router)
    restore(engine, stored.states, stored.checkpoint)
    for row in [row for row in stored.rows if row.applied]:
        if engine.catching_up and (stored.checkpoint.catching_up or row.entry.resume is not None):
            return None  # When the downtime began depends on which entities its backlog had reached.
        row.entry.apply(engine)
    return engine


def recover(
    store: Store,
    config: Config | None,
    keeping: PackedConfig | None,
    isolate: Collection[str] | None = None,
    rewrite: bool = False,
) -> Recovered:
    """The engines as the last commit left them, moved to `config`, whose kept form is `keeping`.

    The estimators in `isolate` get partitions of their own, as do the slow kinds. With None there is one engine.
    With `rewrite`, the journal is turned into changes of state even if nothing else calls for that.
    """
    kept, stored = store.fact("config", PackedConfig), read_partitions(store)
    if config is None:
        config, keeping = _kept_config(store, kept), kept
    recovered = Recovered(stored, count(_last_id(stored) + 1))
    separate = set() if isolate is None else _separate(config, stored, isolate)
    recovered.rewritten = rewrite or kept != keeping or {MAIN, *separate} != stored.keys()
    journaled = {name for name, each in stored.items() if any(row.applied and not row.entry.idle for row in each.rows)}
    writer = _kept_config(store, kept) if kept != keeping and journaled else config
    replaying, failing = journaled if recovered.rewritten else set(stored), recovered.failing
    if kept and kept != keeping:
        with suppress(ConfigError):  # After a clean stop, a config that is now refused stands in nobody's way.
            writer = kept.config()
            alerting = [name for name, each in writer.estimators.items() if getattr(each, "alerts", None)]
            replaying |= {name for name in stored if members(alerting, name, stored)}
            recovered.alerts = {}
    for name in sorted(replaying):
        estimators = members(writer.estimators, name, stored)
        replayed = _replay_the_sound(partial(_replay_only, writer, stored[name]), estimators, failing)
        recovered.partitions[name] = replayed
        recovered.outputs += [(name, *each) for each in replayed.outputs]
        _note_unposted(replayed, stored[name], recovered.unposted)
        recovered.rewritten |= bool(replayed.misfits or replayed.faulty or failing or recovered.unposted.publications)
    if recovered.alerts is not None:
        recovered.alerts = open_alerts(each.engine for each in recovered.partitions.values())
    if recovered.rewritten:
        _move(recovered, config, separate if isolate is None else separate | failing & set(config.estimators), failing)
    else:
        recovered.waiting = [row for each in stored.values() for row in each.rows if not row.applied]
    return recovered


def _note_unposted(replayed: Replayed, stored: StoredPartition, into: Output) -> None:
    posted, estimators = {digest for row in stored.rows for digest in row.entry.posted}, replayed.engine.estimators
    for rest in (unposted(out, posted) for _, out in replayed.outputs):
        into.segments += rest.segments
        into.publications += [  # The topics of an entity that has come back since must not be cleared.
            each for each in rest.publications if each.payload or each.entity not in estimators[each.estimator].entities
        ]


def _kept_config(store: Store, kept: PackedConfig | None) -> Config:
    if kept is None:
        raise StoreError(f"the store {store.path} is empty")
    try:
        return kept.config()
    except ConfigError as error:
        remedy = "run the version of beliefstream that wrote it, and stop it cleanly"
        raise StoreError(f"the store {store.path} needs a config that is now refused; {remedy}\n{error}") from None


def _last_id(stored: dict[str, StoredPartition]) -> int:
    return max(max([each.checkpoint.last_id, *(row.id for row in each.rows)]) for each in stored.values())


def _separate(config: Config, stored: dict[str, StoredPartition], isolate: Collection[str]) -> set[str]:
    behind = {name for name, each in stored.items() if not all(row.applied for row in each.rows)}
    if MAIN in behind:  # One that joined it now would be handed messages that it has had.
        behind = set(stored)
    return {name for name, each in config.estimators.items() if kind_of(each).slow or name in isolate or name in behind}


def _replay_only(config: Config, stored: StoredPartition, estimators: list[str], failing: set[str]) -> Replayed:
    states = {key: state for key, state in stored.states.items() if key[0] not in failing}
    return replay(config.with_only(estimators), replace(stored, states=states))


def _replay_the_sound(
    replay_only: Callable[[list[str], set[str]], Replayed], estimators: list[str], failing: set[str]
) -> Replayed:
    """Leaves out the estimators whose timers fail, and adds them to `failing`."""
    while True:
        try:
            return replay_only([name for name in estimators if name not in failing], failing)
        except TimerError as error:
            log.error("an estimator fails on the journal, and is held back", estimator=error.estimator, exc_info=error)
            failing.add(error.estimator)


def _move(recovered: Recovered, config: Config, separate: set[str], failing: set[str]) -> None:
    """Builds the engines of `config` from the state that the journal led to."""
    stored, old = recovered.stored, recovered.partitions
    states: dict[str, dict[Key, bytes]] = {}
    for name, each in stored.items():
        changes = as_states(old[name].engine.take_changes()) if name in old else {}
        recovered.changes |= stored_keys(name, changes)
        states[name] = {key: state for key, state in (each.states | changes).items() if state is not None}
        if name in old:  # A misfit that the journal has begun afresh would otherwise be overwritten.
            replaced = [((of, entity), reason) for of, entity, reason in old[name].misfits if (of, entity) in changes]
            recovered.unfit += [(key, each.states[key], reason) for key, reason in replaced] + old[name].faulty
        recovered.changes |= stored_keys(name, {key: None for key in states[name] if not is_entity(key)})
    entities = {key: state for each in states.values() for key, state in each.items() if is_entity(key)}
    recovered.partitions, splitter = {}, Splitter(config, separate)
    for name in [MAIN, *sorted(separate)]:
        source = name if name in stored else MAIN
        decoders = {key: state for key, state in states[source].items() if not is_entity(key)}
        own = {key: state for key, state in entities.items() if (key[0] if key[0] in separate else MAIN) == name}
        checkpoint = stored[source].checkpoint
        if source in old and name not in failing:
            checkpoint = Checkpoint(old[source].engine.clock, old[source].engine.catching_up)
        estimators = config.with_only(members(config.estimators, name, separate))
        new = recovered.partitions[name] = replay(estimators, StoredPartition(checkpoint, decoders | own))
        recovered.unfit += [((of, entity), own[of, entity], reason) for of, entity, reason in new.misfits]
        recovered.changes |= {(of, entity): None for of, entity, _ in new.misfits}
        nodes = new.engine.router.sparkplug.save_all() if new.engine.router.sparkplug else {}
        recovered.changes |= stored_keys(name, {(EDGE_NODES, node): state for node, state in nodes.items()})
        for row in stored[source].rows:
            if not row.applied or name in failing:
                messages = row.entry.messages
                entry = row.entry.with_messages(splitter.split(messages).get(name, []) if source == MAIN else messages)
                entry.receipts = None  # They go into the new snapshot.
                entry.repeated |= bool(row.applied)
                number = row.id if name == source else next(recovered.ids)
                recovered.waiting.append(JournalRow(number, entry, entry.size(), name, applied=False))
    for name in stored.keys() - recovered.partitions.keys():
        orphans = [row.entry for row in stored[name].rows if not row.applied and row.entry.messages]
        reason = f"it was waiting for {name}, which the config no longer has"
        recovered.unfit += [(_JOURNAL, msgspec.msgpack.encode(entry), reason) for entry in orphans]


def read_engine(path: str | PathLike[str], config: Config | None = None) -> Engine:
    """A copy of the service's beliefs, also while it runs. Without `config`, under the one that wrote the store."""
    with Store.reading(Path(path)) as store:
        return recover(store, config, PackedConfig.of(config) if config else None).engine
