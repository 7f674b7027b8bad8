"""History for a program that is not the service: from its store, also while it runs, or from a replay."""

import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from stream.config.history import History
from stream.config.root import Config
from stream.engine.engine import Engine
from stream.errors import BeliefstreamError
from stream.estimators.output import Output
from stream.inference.arrays import Floats
from stream.store.database import Store
from stream.store.history.blocks import Words, joined
from stream.store.history.buffer import Unflushed
from stream.store.history.reader import HistoryReader, Present, unsettled_of
from stream.store.history.schema import ALWAYS, microseconds
from stream.store.history.writer import HistoryWriter, Recent, temporary_database
from stream.store.locks import is_locked
from stream.store.recovery import recover

_WITH_HISTORY = 2
_FOR_EVER = History(keep=1e12, size=1e18)


def _present(engine: Engine, now: float) -> Present:
    each = (
        unsettled_of(engine.estimators, name, list(found.entities), now) for name, found in engine.estimators.items()
    )
    return Present(now, {key: unsettled for part in each for key, unsettled in part.items()})


@contextmanager
def stored_history(config: Config) -> Iterator[HistoryReader]:
    """What is open lasts until now if the service is running, and otherwise until it last heard or did anything."""
    if not config.history:
        raise BeliefstreamError("the config says `history: false`, so the store keeps none")
    with Store.reading(config.store) as store:
        if store.format < _WITH_HISTORY:
            raise BeliefstreamError(f"the store {store.path} has no history yet; that begins at the service's next run")
        recovered = recover(store, None, None)
        engine = recovered.engine
        listening = is_locked(Path(f"{store.path.resolve()}.lock")) and not engine.catching_up
        now = max(engine.clock, time.time()) if listening else engine.clock
        present = _present(engine, now)
        if (stopped_at := store.fact("history_stopped_at", float)) is not None:
            present = Present(stopped_at)
        yield HistoryReader(store.database, present, Recent(detail=Unflushed(recovered.detail)))


@contextmanager
def replayed_history(engine: Engine, outputs: Iterable[Output]) -> Iterator[HistoryReader]:
    """What the service would have kept of the engine's outputs, but for estimates and readings."""
    with closing(temporary_database()) as database:
        writer = HistoryWriter(database, engine.config.model_copy(update={"history": _FOR_EVER}))
        for out in outputs:
            if changes := writer.prepare(out):
                changes.detail.clear()
                writer.write([changes])
                writer.written()
        yield HistoryReader(database, _present(engine, engine.clock), Recent())


@dataclass(frozen=True, slots=True)
class StoredReadings:
    """One estimator's readings that are still kept in full, in order of time, as in `ReadingColumns`."""

    channels: list[tuple[str, str]]
    """The newest config's come first. `status` has a column for each of their inputs, in the same order."""
    entities: list[str]
    time: Floats
    status: NDArray[np.int8]
    values: Floats
    words: Words
    labels: list[tuple[str, str, float, float]]
    """Entity, state, start and end. Those of one entity are in order and do not overlap."""


def stored_readings(config: Config, estimator: str, start: float = 0, end: float | None = None) -> StoredReadings:
    """For `fit` and `evaluate`. Thinned readings are left out, since they are mostly extremes."""
    span = microseconds(start), ALWAYS if end is None else microseconds(end)
    with stored_history(config) as reader:
        blocks = [block for block, thinned in reader.blocks(estimator, "readings", *span) if not thinned]
        if not blocks:
            raise BeliefstreamError(f"the store {config.store} has no readings of {estimator} in full")
        labels = []
        for entity in reader.entities(estimator):
            own = reader.labels(estimator, entity, *span)
            stretches = zip(own.state.tolist(), (own.start / 1e6).tolist(), (own.end / 1e6).tolist(), strict=True)
            labels += [(entity, own.states[state], begun, ended) for state, begun, ended in stretches]
    block = joined(blocks)
    block = block.take(np.argsort(block.time, kind="stable"))
    is_value = np.array([column[0] == "value" for column in block.columns])
    channels = [(column[1], column[2]) for column in block.columns if column[0] == "value"]
    status = np.nan_to_num(block.values[:, ~is_value]).astype(np.int8)
    entities = list(map(block.names.__getitem__, block.entity.tolist()))
    values = block.values[:, is_value].astype(np.float64)
    return StoredReadings(channels, entities, block.time / 1e6, status, values, block.words, labels)
