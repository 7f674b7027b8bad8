"""The engine and its store, kept in step.

A batch goes through the engine first and into the journal after, so the journal holds only what the engine is known
to survive. Between the two the engine is ahead of the store, and nothing of the batch may be published or acknowledged.
"""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import msgspec
import structlog

from stream.config.root import Config
from stream.errors import BeliefstreamError
from stream.estimators.base import EstimatorContext
from stream.estimators.kinds import views_of
from stream.estimators.output import Output, Publication
from stream.mqtt.redelivery import Receipts, Redeliveries
from stream.readings.messages import Message
from stream.service.stats import Stats
from stream.store.database import Aside, Key, Store, StoreError
from stream.store.history.changes import Changes
from stream.store.history.writer import HistoryWriter
from stream.store.outbox import Outbox, must_arrive
from stream.store.recovery import (
    Checkpoint,
    Entry,
    KeptConfig,
    Recovered,
    call_engine,
    recover,
    restore,
    take_changes,
)

log = structlog.get_logger()

_LONGEST_REPLAY = 1.0  # A snapshot is taken when the journal would take this many seconds to replay.
_LARGEST_JOURNAL = 16 * 2**20
_SNAPSHOT_RETRY = 5
_SERVING_FIRST = 2  # After a restart, what has waited at the broker matters more than a snapshot.


class TimerError(BeliefstreamError):
    """The engine fails with no message to blame."""


@dataclass(slots=True)
class Pending:
    """Applied to the engine, and not yet committed."""

    entry: Entry
    out: Output
    reliable: list[Publication]
    history: Changes | None


class DurableEngine:
    def __init__(self, store: Store, config: Config, stats: Stats) -> None:
        self.store, self._config, self._stats = store, config, stats
        self._keeping = KeptConfig.of(config)
        self.redeliveries = Redeliveries()
        self.outbox = Outbox(store)
        self.ahead = False
        self._unsaved: dict[Key, bytes | None] = {}
        self._journal_bytes = 0
        with store.transaction():
            upgraded = store.upgrade()
            self.history = HistoryWriter(store.database, config)
            self.redeliveries.add((store.fact("checkpoint", Checkpoint) or Checkpoint()).receipts)
            for entry in store.journal(Entry):
                self._journal_bytes += sum(len(payload) for _, payload, *_ in entry.messages) + 1
                if entry.receipts:
                    self.redeliveries.add(entry.receipts)
            began = time.thread_time()
            recovered = recover(store, config, self._keeping)
            self._replay_seconds = time.thread_time() - began if self._journal_bytes else 0.0
            self.engine, self.jobs = recovered.engine, list(recovered.jobs.values())
            self.history.replayed(recovered.detail)
            if upgraded or recovered.moved or recovered.misfits or recovered.faulty:
                self._adopt(recovered)
            stats.set_aside, stats.store_bytes = store.count_aside(), store.size()
        self.history.written()
        self._retry_at = self._recovered_at = time.monotonic()

    def _adopt(self, recovered: Recovered) -> None:
        """Makes the store this config's, and sets aside what does not fit it."""
        store = self.store
        misfits = {(estimator, entity): reason for estimator, entity, reason in recovered.misfits}
        returned = self._take_back(store.aside(), recovered.states.keys() - misfits.keys())
        store.remove_aside(each.id for each in returned)
        store.set_aside((key, recovered.states[key], reason) for key, reason in misfits.items())
        store.set_aside(
            (("_journal", ""), msgspec.msgpack.encode(entry), "the engine fails on it") for entry in recovered.faulty
        )
        self.history.set_aside(misfits, self.engine.clock)
        clearings = list(self._clearings(misfits))
        self.outbox.write(clearings)
        self.outbox.written(clearings)
        store.set_fact("config", self._keeping)
        self._unsaved = recovered.changes | dict.fromkeys(misfits) | {each.key: each.state for each in returned}
        self._write_snapshot()
        self._forget_journal()
        by_cause = defaultdict(list)
        for (estimator, entity), reason in misfits.items():
            by_cause[estimator, reason].append(entity)
        for (estimator, reason), names in by_cause.items():
            log.warning("state set aside", estimator=estimator, reason=reason, entities=len(names), such_as=names[:3])
        if returned:
            log.info("state that was set aside fits again", entities=len(returned))

    def _clearings(self, keys: Iterable[Key]) -> Iterator[Publication]:
        """Nothing will update these entities' retained topics any more, so they must not stand as if current."""
        kinds, now = (self.store.fact("config", KeptConfig) or self._keeping).kinds(), self.engine.clock
        for estimator, entity in keys:
            context = EstimatorContext.of(self._config, estimator)
            yield context.publication("estimate", entity, b"", now)
            for view in views_of(kinds.get(estimator, "")):
                yield context.publication("view", entity, b"", now, view)

    def _take_back(self, aside: list[Aside], live: set[Key]) -> list[Aside]:
        """For each entity with no live state, restores the newest that fits."""
        returned: list[Aside] = []
        while aside := [each for each in aside if each.key not in live]:
            newest = {each.key: each for each in reversed(aside)}
            states = {key: each.state for key, each in newest.items()}
            misfits = restore(self.engine, states, self.engine.clock, self.engine.catching_up)
            fitting = newest.keys() - {(estimator, entity) for estimator, entity, _ in misfits}
            returned += [each for key, each in newest.items() if key in fitting]
            live, aside = live | fitting, [each for each in aside if each is not newest[each.key]]
        return returned

    def apply(
        self,
        messages: Sequence[Message] = (),
        *,
        tick: float | None = None,
        resume: float | None = None,
        receipts: Receipts | None = None,
    ) -> Pending:
        """If the last result was never committed, its effect is undone first."""
        if self.ahead:
            self._reload()
        self.ahead, batch, began = True, list(messages), time.thread_time()
        try:
            out = call_engine(self.engine, batch, tick, resume)
        except Exception:
            if not batch:
                raise self._timer_error(tick or resume or self.engine.clock) from None
            batch, out = self._without_faults(batch, tick)
        self._replay_seconds += time.thread_time() - began
        # One byte past the limit is enough to be refused again.
        most = self._config.limits.payload_bytes + 1
        rows = [(message.topic, message.payload[:most], message.time, message.retained) for message in batch]
        reliable = list(filter(must_arrive, out.publications))
        return Pending(Entry(rows, tick, resume, receipts), out, reliable, self.history.prepare(out))

    def _without_faults(self, batch: list[Message], tick: float | None) -> tuple[list[Message], Output]:
        """A fault has left the engine in an unknown state. Finds the messages that cause it, and rejects them."""
        self._reload()
        if not self.engine.catching_up:
            self._run_timers([], batch[-1].time)
            self._reload()
        sound: list[Message] = []
        faults = []
        for message in batch:
            try:
                self.engine.process([message])
                sound.append(message)
            except Exception as error:
                log.exception("a fault in beliefstream; the message is rejected", topic=message.topic)
                faults.append((message, f"a fault in beliefstream ({type(error).__name__}); please report it"))
                self._reload()
                self.engine.process(sound)
        self._reload()
        out = self._run_timers(sound, tick)
        for message, reason in faults:
            out.reject(message, "fault", reason)
        self._stats.faults += max(1, len(faults))
        return sound, out

    def _run_timers(self, sound: list[Message], tick: float | None) -> Output:
        try:
            return self.engine.process(sound, tick)
        except Exception:
            raise self._timer_error(tick or self.engine.clock) from None

    def _timer_error(self, now: float) -> TimerError:
        """It ends the service: to go on without timers would publish stale beliefs, and the broker keeps what comes."""
        log.exception("a fault in beliefstream's timers")
        self._reload()
        culprit = "an estimator"
        for name, estimator in self.engine.estimators.items():
            try:
                estimator.advance(now, Output())
            except Exception:
                culprit = f"the estimator {name}"
                break
        return TimerError(
            f"the timers of {culprit} fail; please report the traceback above. The store is sound. "
            "To run the others meanwhile, take it out of the config: its state is set aside until it returns"
        )

    def _reload(self) -> None:
        self.engine, self._unsaved = recover(self.store, self._config, self._keeping).engine, {}
        self.history.rewind()

    def commit(self, pending: Pending) -> None:
        began = time.perf_counter()
        with self.store.transaction():
            size = self.store.append(pending.entry)
            self.outbox.write(pending.reliable)
            self.history.write([] if pending.history is None else [pending.history])
        self.history.written()
        self.outbox.written(pending.reliable)
        if pending.entry.receipts:
            self.redeliveries.add(pending.entry.receipts)
        self._journal_bytes += size
        self.ahead = False
        self._stats.commit.observe(time.perf_counter() - began)

    @property
    def snapshot_due(self) -> bool:
        now = time.monotonic()
        slow = self._replay_seconds > _LONGEST_REPLAY and now > self._recovered_at + _SERVING_FIRST
        return (slow or self._journal_bytes > _LARGEST_JOURNAL or self.history.full) and now >= self._retry_at

    def snapshot(self) -> None:
        """Saves the entities that have changed, and empties the journal. A failure loses nothing."""
        if self.ahead:
            return
        try:
            with self.store.transaction():
                self._write_snapshot()
                self.outbox.write([])
                self._stats.store_bytes = self.store.size()
        except StoreError as error:
            self._stats.store_errors += 1
            self._retry_at = time.monotonic() + _SNAPSHOT_RETRY
            log.error("no snapshot; the journal is kept", cause=str(error))
            return
        self.history.written()
        self.outbox.written([])
        self._forget_journal()

    def _write_snapshot(self) -> None:
        self._unsaved |= take_changes(self.engine)
        self.store.set_states(self._unsaved)
        checkpoint = Checkpoint(self.engine.clock, self.engine.catching_up, self.redeliveries.whole())
        self.store.set_fact("checkpoint", checkpoint)
        self.history.write([])
        self.history.flush()
        self.store.empty_journal()

    def _forget_journal(self) -> None:
        self._unsaved, self._journal_bytes, self._replay_seconds = {}, 0, 0.0
