"""How a partition's entities are kept in the store.

A snapshot is of one moment, but a large one is written in many short transactions, between which batches go on. Its
chunks are staged first. One transaction then makes them count and drops the journal that they replace. After that
they are folded into the table of states, a chunk at a time.
"""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

import msgspec

from stream.engine.engine import Engine, Mismatch, Saved
from stream.mqtt.redelivery import Receipts
from stream.store.database import Key, Store
from stream.store.journal import MAIN, JournalRow

States = dict[Key, bytes | None]
"""None for an entity that is gone."""


class Checkpoint(msgspec.Struct):
    """What a snapshot holds besides the entities."""

    clock: float = 0.0
    catching_up: bool = False
    staged: list[int] = []
    """The ids of its chunks. Those that are still in the store come on top of the table of states."""
    receipts: Receipts = msgspec.field(default_factory=Receipts)
    last_id: int = 0
    """The last id given out when it was written. The receipts of the entries up to it are in `receipts`."""


@dataclass(slots=True)
class StoredPartition:
    """All that the store holds of one partition."""

    checkpoint: Checkpoint
    states: dict[Key, bytes] = field(default_factory=dict)
    rows: list[JournalRow] = field(default_factory=list)
    flushed: int = 0
    """The id of the last entry whose history is all in the store."""

    @property
    def last_applied(self) -> int:
        return max((row.id for row in self.rows if row.applied), default=0)


def checkpoint_name(partition: str) -> str:
    return "checkpoint" if partition == MAIN else f"checkpoint/{partition}"


def is_entity(key: Key) -> bool:
    """The rest is the state of decoders, of which each engine has its own."""
    return not key[0].startswith("_")


def as_states(saved: Iterable[Saved]) -> States:
    return {(estimator, entity): state for estimator, entity, state in saved}


def restore(engine: Engine, states: Mapping[Key, bytes], checkpoint: Checkpoint) -> list[Mismatch]:
    saved = (Saved(*key, state) for key, state in states.items())
    return engine.restore(saved, checkpoint.clock, checkpoint.catching_up)


def stored_keys(partition: str, states: States) -> States:
    if partition == MAIN:
        return states
    return {key if is_entity(key) else (f"{key[0]}/{partition}", key[1]): state for key, state in states.items()}


def _owner(key: Key, separate: Collection[str]) -> tuple[str, Key]:
    if is_entity(key):
        return key[0] if key[0] in separate else MAIN, key
    decoder, _, partition = key[0].partition("/")
    return partition, (decoder, key[1])


def read_partitions(store: Store, only: Collection[Key] | None = None) -> dict[str, StoredPartition]:
    """With all their states, or `only` these."""
    separate = store.fact("partitions", list[str]) or []
    checkpoints = {name: store.fact(checkpoint_name(name), Checkpoint) or Checkpoint() for name in [MAIN, *separate]}
    flushed = store.fact("flushed", dict[str, int]) or {}
    partitions = {name: StoredPartition(each, flushed=flushed.get(name, 0)) for name, each in checkpoints.items()}
    states: States = dict(store.states(only))
    for checkpoint in checkpoints.values():
        for chunk in checkpoint.staged:
            states |= store.staged(chunk)
    for stored_key, state in states.items():
        name, key = _owner(stored_key, partitions)
        if state is not None and name in partitions and (only is None or stored_key in only):
            partitions[name].states[key] = state
    for row in store.journal():
        partitions[row.partition].rows.append(row)
    return partitions
