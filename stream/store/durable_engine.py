"""The engines and their store, kept in step.

An entry is accepted, then applied by its partition's engine, and each of the two is a `Change` to commit. Messages may
be acknowledged once the first is committed, and output may be published once the second is. A quick engine makes both
in time for one transaction. A slow one falls behind alone, and after a crash it takes up the entries that still wait.

This module decides what is written. The service decides when, and on which thread.
"""

from collections import ChainMap, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import structlog
from msgspec.structs import replace

from stream.config.packed import PackedConfig
from stream.config.root import Config
from stream.engine.engine import TimerError
from stream.engine.open_alerts import alert_changes, open_alerts
from stream.estimators.base import Estimator, EstimatorContext
from stream.estimators.kinds import views_of
from stream.estimators.output import Output, Publication
from stream.mqtt.redelivery import Redeliveries
from stream.readings.messages import Message
from stream.store.database import Aside, Key, Store, StoreUnavailableError
from stream.store.faults import Outcome
from stream.store.history.changes import HistoryChanges
from stream.store.history.writer import HistoryWriter, temporary_database
from stream.store.journal import MAIN, Entry, JournalRow, digests, must_arrive
from stream.store.outbox import Outbox
from stream.store.partition import Partition
from stream.store.recovery import Recovered, recover
from stream.store.snapshots import Checkpoint, States, as_states, checkpoint_name, is_entity, restore, stored_keys
from stream.store.splitter import Splitter

log = structlog.get_logger()

_LIVE_STATES_AT_ONCE = 2048
_STOPPED_AT = "history_stopped_at"


@dataclass(slots=True)
class Change:
    """A part of a transaction. Changes are written in the order in which they were made."""

    rows: Sequence[JournalRow] = ()
    out: Output | None = None
    """To be published once it is committed."""
    reliable: Sequence[Publication] = ()
    history: HistoryChanges | None = None
    write: Callable[[], None] | None = None
    urgent: bool = True
    """If not, nobody is waiting for it, and it may stay in memory until another change is committed."""
    then: Callable[[], None] | None = None
    """For whoever commits it to call afterwards."""


class DurableEngine:
    """Opening it migrates the store and recovers from it, in one transaction."""

    def __init__(self, store: Store, config: Config) -> None:
        self.store, self.config, self.outbox = store, config, Outbox(store)
        self.set_aside = 0
        """How many rows of state are."""
        self._reliable: list[Publication] = []
        self.history_damaged = False
        """If so, none is kept until the next start."""
        self.history: HistoryWriter
        self._history_reached = 0.0
        """The main engine's clock at the last commit, while history is kept."""
        self._history_ending = False
        self._despite_history(partial(self._open, config))

    def _open(self, config: Config) -> None:
        with self.store.transaction():
            upgraded = self.store.upgrade()
            if not self.history_damaged:
                self.history = HistoryWriter(self.store.database, config)
            recovered = recover(self.store, config, keeping := PackedConfig.of(config), isolate=(), rewrite=upgraded)
            self._recall(recovered)
            self._write([self.adoption(config, keeping, recovered)])
        self.written()
        self.install(config, keeping, recovered)

    def _despite_history(self, work: Callable[[], None]) -> None:
        """If it fails, and then succeeds without history's tables, they are given up, and the estimating goes on."""
        try:
            work()
        except Exception as error:
            if self.history_damaged or isinstance(error, StoreUnavailableError):
                raise
            sound = getattr(self, "history", None)
            self.history = HistoryWriter(temporary_database(), _without_history(self.config))
            self.history_damaged = self._history_ending = True
            try:
                work()
            except Exception:
                self.history, self.history_damaged, self._history_ending = sound or self.history, False, False
                raise
            hint = "estimating goes on, and the next start tries again; `sqlite3 .recover` can mend the store"
            log.error("history is damaged, and no more is kept", cause=str(error.__context__ or error), hint=hint)

    def _recall(self, recovered: Recovered) -> None:
        main, self.redeliveries = recovered.stored[MAIN], Redeliveries()
        self._history_reached = recovered.engine.clock
        self.redeliveries.add(main.checkpoint.receipts)
        for row in main.rows:
            if row.entry.receipts and row.id > main.checkpoint.last_id:
                self.redeliveries.add(row.entry.receipts)
        self.history.replayed(recovered.detail)
        self._applied: dict[str, int] = {name: each.last_applied for name, each in recovered.stored.items()}

    def adoption(self, config: Config, keeping: PackedConfig, recovered: Recovered) -> Change:
        """Makes the store agree with what was recovered, and sets aside what does not fit. `install` comes after it."""
        self._ids = recovered.ids
        returned = self._take_back(recovered) if recovered.rewritten else []
        gone = [key for key, *_ in recovered.unfit if is_entity(key)]
        now, engines = recovered.engine.clock, [each.engine for each in recovered.partitions.values()]
        out = Output(list(recovered.unposted.publications), segments=recovered.unposted.segments)
        if recovered.alerts is not None:
            alerts = {key: each for key, each in open_alerts(engines).items() if key[0] not in recovered.failing}
            out.publications += alert_changes(recovered.alerts, alerts, now)
        history = self.history.prepare(out) if out.publications or self.history.behind else None
        epochs = {each.key: found["epoch"] for each in returned if (found := recovered.engine.estimate(*each.key))}

        def write() -> None:
            store = self.store
            for chunk in [chunk for each in recovered.stored.values() for chunk in each.checkpoint.staged]:
                store.fold(chunk)
            store.drop_staged()
            store.remove_aside(each.id for each in returned)
            store.set_aside(recovered.unfit)
            self.set_aside = store.count_aside()
            self._adopt_history(config, recovered, gone, epochs)
            if not recovered.rewritten:
                return
            store.set_states(recovered.changes | {each.key: each.state for each in returned})
            store.set_fact("config", keeping)
            store.set_fact("partitions", sorted(recovered.partitions.keys() - {MAIN}))
            store.empty_journal()
            for row in recovered.waiting:
                store.append(row)
            self._applied = {}
            for name, each in recovered.partitions.items():
                self._write_checkpoint(name, Checkpoint(each.engine.clock, each.engine.catching_up))
            self._flush_history()

        return Change(reliable=[*out.publications, *self._clearings(config, gone, now)], history=history, write=write)

    def _adopt_history(self, config: Config, recovered: Recovered, gone: list[Key], epochs: dict[Key, int]) -> None:
        """Ends or resumes the history of the entities that go or return, or of all if it is switched off or on."""
        history, engine, stopped_at = self.history, recovered.engine, self.store.fact(_STOPPED_AT, float)
        if self.history_damaged or not config.history:
            if stopped_at is None:
                history.stop(engine.clock)
                self.store.set_fact(_STOPPED_AT, engine.clock)
            return
        if stopped_at is not None:
            history.stop(stopped_at)  # Damage may have prevented it at the time.
            engines = [each.engine for each in recovered.partitions.values()]
            estimators = [pair for each in engines for pair in each.estimators.items()]
            stateful = [(name, each) for name, each in estimators if hasattr(config.estimators[name], "names")]
            history.resume([(name, entity) for name, each in stateful for entity in each.entities], engine.clock)
            self.store.remove_fact(_STOPPED_AT)
        elif recovered.rewritten:
            history.set_aside(gone, engine.clock)
            history.take_back(epochs, engine.clock)
        else:
            return
        history.reconfigured(engine.clock)

    def install(self, config: Config, keeping: PackedConfig, recovered: Recovered) -> None:
        self.keeping, self.jobs = keeping, recovered.jobs()
        self.partitions: dict[str, Partition] = {}
        for name, each in recovered.partitions.items():
            waiting = [row for row in recovered.waiting if row.partition == name]
            partition = self.partitions[name] = Partition(name, each.engine, self.store.path, waiting)
            if not recovered.rewritten:
                partition.applied, partition.replay_seconds = self._applied.get(name, 0), each.seconds
                partition.journal_bytes = sum(row.size for row in recovered.stored[name].rows if row.applied)
        self._splitter = Splitter(config, self.partitions.keys() - {MAIN})
        self.configure(config)
        _report_unfit(recovered)

    def _clearings(self, config: Config, keys: Iterable[Key], now: float) -> Iterator[Publication]:
        """Nothing will update these entities' retained topics any more, so they must not stand as if current."""
        kinds = kept.kinds() if (kept := self.store.fact("config", PackedConfig)) else {}
        for estimator, entity in keys:
            context = EstimatorContext.of(config, estimator)
            yield context.publication("estimate", entity, b"", now)
            for view in views_of(kinds.get(estimator, "")):
                yield context.publication("view", entity, b"", now, view)

    def _take_back(self, recovered: Recovered) -> list[Aside]:
        """For each entity with no live state, restores the newest that fits."""
        returned, aside = [], self.store.aside()
        for engine in [each.engine for each in recovered.partitions.values()]:
            waiting = [each for each in aside if each.key[0] in engine.estimators]
            while waiting := [each for each in waiting if each.key[1] not in engine.estimators[each.key[0]].entities]:
                newest = {each.key: each for each in reversed(waiting)}
                states = {key: each.state for key, each in newest.items()}
                misfits = restore(engine, states, Checkpoint(engine.clock, engine.catching_up))
                fitting = newest.keys() - {(estimator, entity) for estimator, entity, _ in misfits}
                returned += [each for key, each in newest.items() if key in fitting]
                waiting = [each for each in waiting if each is not newest[each.key] and each.key not in fitting]
        if returned:
            log.info("state that was set aside fits again", entities=len(returned))
        return returned

    def configure(self, config: Config) -> None:
        """Goes over to a config whose estimators are the same, and which neither switches history on nor off."""
        self.config, main = config, self.partitions[MAIN].engine
        self.history.configure(_without_history(config) if self.history_damaged else config)
        self._despite_history(lambda: self.history.catch_up(main.estimators, main.clock))

    def partition_of(self, estimator: str) -> Partition:
        return self.partitions.get(estimator) or self.partitions[MAIN]

    @property
    def estimators(self) -> Mapping[str, Estimator]:
        return ChainMap(*(each.engine.estimators for each in self.partitions.values()))

    def accept(self, entry: Entry, only: Collection[str] | None = None) -> Change:
        """Queues its share of the entry for each partition, or for `only` these."""
        shares, rows, refusals = self._splitter.split(self._cut_short(entry.messages)), [], Output()
        for name in self.partitions if only is None else only:
            partition, share = self.partitions[name], entry.with_messages(shares.get(name, []))
            if name != MAIN:
                share.receipts = None
            if partition.stopped and partition.full:
                for message in share.messages:
                    refusals.reject(message, "stopped", f"{name} is stopped, and its queue is full", name)
            elif share.receipts or not share.idle:
                rows.append(row := JournalRow(next(self._ids), share, share.size(), name, applied=False))
                partition.queue.append(row)
                partition.queued_bytes += row.size
        if entry.receipts:
            self.redeliveries.add(entry.receipts)
        return Change(rows, refusals if refusals.rejections else None, urgent=bool(entry.messages))

    def _cut_short(self, messages: list[Message]) -> list[Message]:
        """One byte past the limit is enough to be refused."""
        most = self.config.limits.payload_bytes + 1
        if max([len(message.payload) for message in messages], default=0) <= most:
            return messages
        return [Message(each.topic, each.payload[:most], each.time, each.retained) for each in messages]

    def result(self, partition: Partition, outcome: Outcome) -> Change:
        """The partition has applied the first entry of its queue."""
        row, out = partition.queue.popleft(), outcome.out
        partition.queued_bytes -= row.size
        for message, error in outcome.faults:
            out.reject(message, "fault", f"a fault in beliefstream ({type(error).__name__}); please report it")
        if outcome.entry.shift and not outcome.entry.repeated:
            self.history.shift(partition.engine.estimators, outcome.entry.shift)
        history = self.history.prepare(out, _LIVE_STATES_AT_ONCE)
        heard = out.publications or out.jobs or out.rejections or outcome.entry.messages or outcome.entry.shift
        entry, reliable = outcome.entry, list(filter(must_arrive, out.publications))
        if reliable:
            entry = replace(entry, posted=entry.posted + digests(reliable))
        applied = JournalRow(row.id, entry, row.size, row.partition)
        return Change([applied], out, reliable, history, urgent=bool(heard or (history and history.urgent)))

    def more_history(self) -> Change:
        """For while history is `behind`."""
        return Change(history=self.history.prepare(Output(), _LIVE_STATES_AT_ONCE))

    def write(self, changes: Sequence[Change]) -> None:
        """Then comes `store.commit`, and then `written`. After a failure, write the same changes again."""

        def write() -> None:
            with self.store.writes():
                self._write(changes)

        self._despite_history(write)
        self._history_reached = self.partitions[MAIN].engine.clock

    def _write(self, changes: Sequence[Change]) -> None:
        for row in {row.id: row for change in changes for row in change.rows}.values():
            self.store.append(row)
            if row.applied:
                self._applied[row.partition] = row.id
        self._reliable = [publication for change in changes for publication in change.reliable]
        self.outbox.write(self._reliable)
        self.history.write([change.history for change in changes if change.history is not None])
        self._flushed = False
        for change in changes:
            if change.write:
                change.write()
        if self._history_ending and self.store.fact(_STOPPED_AT, float) is None:
            self.store.set_fact(_STOPPED_AT, self._history_reached)
        if self.history.full:
            self._flush_history()

    def written(self) -> None:
        self.outbox.written(self._reliable)
        self.history.written()
        self._reliable, self._history_ending = [], False

    def snapshot_steps(self, partition: Partition) -> Iterator[Change]:
        """Saves the entities that have changed, and drops the journal up to here.

        Each step is brief, and is taken where `apply` would be. Entries may be applied between the steps.
        """
        engine, through, name = partition.engine, partition.applied, partition.name
        checkpoint = Checkpoint(engine.clock, engine.catching_up)
        partition.journal_bytes, partition.replay_seconds = 0, 0.0
        chunks = (stored_keys(name, as_states(chunk)) for chunk in engine.changes_in_chunks())
        states: States = next(chunks, {})
        for following in chunks:
            checkpoint.staged.append(next(self._ids))
            yield Change(write=partial(self.store.stage, checkpoint.staged[-1], states))
            if partition.engine is not engine:  # It was rebuilt after a fault, and knows all this to be unsaved.
                partition.replay_seconds = float("inf")
                return
            states = following

        def complete() -> None:
            self.store.set_states(states)
            self.store.trim_journal(name, through)
            self._write_checkpoint(name, checkpoint)
            self._flush_history()

        yield Change(write=complete)
        for chunk in checkpoint.staged:
            yield Change(write=partial(self.store.fold, chunk))

    def _write_checkpoint(self, partition: str, checkpoint: Checkpoint) -> None:
        # Every entry accepted so far is in this transaction or an earlier one, so the receipts may be today's.
        checkpoint.last_id = next(self._ids)
        if partition == MAIN:
            checkpoint.receipts = self.redeliveries.whole()
        self.store.set_fact(checkpoint_name(partition), checkpoint)

    def _flush_history(self) -> None:
        if not self._flushed:
            self.history.flush()
            self.store.set_fact("flushed", self._applied)
        self._flushed = True

    def commit(self, *changes: Change) -> None:
        self.write(changes)
        self.store.commit()
        self.written()

    def run(self, entry: Entry) -> list[Output]:
        """Accepts, applies and commits, on this thread. It is for when no service runs."""
        self.commit(self.accept(entry))
        outputs = []
        for partition in self.partitions.values():
            with suppress(TimerError):  # Its entries then wait for the service, which reports it.
                while partition.queue:
                    row = partition.queue[0]
                    try:
                        outcome = partition.apply(row)
                    except Exception:
                        outcome = partition.mend(row, partition.rebuild_damaged()) or partition.repair(row)
                    self.commit(self.result(partition, outcome))
                    outputs.append(outcome.out)
        return outputs

    def snapshot(self) -> None:
        """Of every partition, on this thread."""
        for partition in self.partitions.values():
            for step in self.snapshot_steps(partition):
                self.commit(step)


def _without_history(config: Config) -> Config:
    return config.model_copy(update={"history": False})


def _report_unfit(recovered: Recovered) -> None:
    by_cause = defaultdict(list)
    for (estimator, entity), _, reason in recovered.unfit:
        by_cause[estimator, reason].append(entity)
    for (estimator, reason), names in by_cause.items():
        log.warning("state set aside", estimator=estimator, reason=reason, entities=len(names), such_as=names[:3])
