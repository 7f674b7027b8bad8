"""Copies entities out of a store, free of its pools, and into another."""

from dataclasses import dataclass

import numpy as np

from stream.estimators.discrete.online.memory import LAYOUT, Records
from stream.estimators.discrete.online.paths import runs_of
from stream.estimators.discrete.online.table import EntityTable
from stream.inference.arrays import Ints

BY_SLOT = [name for name, (_, shape) in LAYOUT.items() if shape[0] in ("slots", "tracks")]
BY_ENTRY = [name for name, (_, shape) in LAYOUT.items() if shape[0] == "entries"]


@dataclass
class EntityRows:
    """Arrays by the names of `Memory`, with an index for the slot before that of the track.

    Each entity's runs and entries lie together, in order. `leaves` and `parent` count from 1 within the entity.
    """

    arrays: dict[str, Records]

    @property
    def run_counts(self) -> Ints:
        return self.arrays["entities"]["runs"].astype(np.int64)

    @property
    def entry_counts(self) -> Ints:
        return self.arrays["entities"]["queued"].astype(np.int64)


def take_snapshot(store: EntityTable, slots: Ints) -> EntityRows:
    memory = store.memory
    snapshot = EntityRows({name: store.by_slot(name)[slots] for name in BY_SLOT})
    arrays, entities = snapshot.arrays, snapshot.arrays["entities"]

    owners, numbers = runs_of(store, slots)
    runs = arrays["runs"] = memory.runs[numbers]
    # Only the rows that are written are read, so this costs nothing for the rest of the pool.
    local = np.empty(len(memory.runs), np.int32)
    local[0], local[numbers] = 0, np.arange(1, len(numbers) + 1) - _starts(snapshot.run_counts)[owners]
    runs["parent"], arrays["leaves"] = local[runs["parent"]], local[arrays["leaves"]]
    runs["child_sum"] = runs["references"] = 0
    entities["root"] = local[entities["root"]]

    queue = np.empty(snapshot.entry_counts.sum(), np.int64)
    positions, entries = _starts(snapshot.entry_counts), entities["front"]
    while (more := entries != 0).any():
        queue[positions[more]] = entries[more]
        positions, entries = positions[more] + 1, memory.entries["next"][entries[more]]
    arrays |= {name: getattr(memory, name)[queue] for name in BY_ENTRY}

    # What depends on the slot, the pools or the batch is left out, so that equal states give equal bytes.
    entities["front"] = entities["back"] = entities["changed"] = arrays["estimates"]["slot"] = 0
    arrays["holds"]["row"] = arrays["entries"]["row"] = arrays["entries"]["next"] = 0
    return snapshot


def drop_unused_runs(snapshot: EntityRows) -> None:
    """For when leaves have been taken away."""
    arrays, counts = snapshot.arrays, snapshot.run_counts
    bases, owners = _starts(counts), np.repeat(np.arange(len(counts)), counts)
    parents = (arrays["runs"]["parent"] + bases[owners]) * (arrays["runs"]["parent"] != 0)
    leaves = (arrays["leaves"] + bases[:, None]) * (arrays["leaves"] != 0)
    used, reached = np.zeros(len(parents) + 1, np.bool_), leaves.ravel()
    while len(reached := np.unique(reached[reached != 0])):
        used[reached], reached = True, parents[reached - 1]
    arrays["entities"]["runs"] = np.bincount(owners[used[1:]], minlength=len(counts))
    local = np.append(0, np.cumsum(used[1:]) - _starts(snapshot.run_counts)[owners])
    arrays["runs"]["parent"], arrays["leaves"] = local[parents], local[leaves]
    arrays["runs"] = arrays["runs"][used[1:]]


def put_snapshot(store: EntityTable, slots: Ints, snapshot: EntityRows) -> None:
    """The slots must be unused. The snapshot is spoiled."""
    arrays, entities, tally = snapshot.arrays, snapshot.arrays["entities"], store.tally

    runs, used, counts = arrays["runs"], int(tally["used_runs"]), snapshot.run_counts
    bases = used + _starts(counts)
    runs["parent"] += np.repeat(bases, counts) * (runs["parent"] != 0)
    arrays["leaves"] += bases[:, None] * (arrays["leaves"] != 0)
    entities["root"] += bases * (entities["root"] != 0)
    children, leaves = runs["parent"].nonzero()[0], arrays["leaves"][arrays["leaves"] != 0]
    parents = runs["parent"][children] - used - 1
    runs["references"] = np.bincount(np.concatenate((parents, leaves - used - 1)), minlength=len(runs))
    runs["child_sum"] = np.bincount(parents, children + used + 1, len(runs))
    _append(store, "runs", {"runs": runs})

    entries, used, counts = arrays["entries"], int(tally["used_entries"]), snapshot.entry_counts
    entities["front"] = (used + _starts(counts) + 1) * (counts > 0)
    entities["back"] = (used + np.cumsum(counts)) * (counts > 0)
    entries["next"] = used + np.arange(len(entries)) + 2
    entries["next"][np.cumsum(counts)[counts > 0] - 1] = 0
    _append(store, "entries", {name: arrays[name] for name in BY_ENTRY})

    for name in BY_SLOT:
        store.by_slot(name)[slots] = arrays[name]


def _append(store: EntityTable, pool: str, arrays: dict[str, Records]) -> None:
    first, count = int(store.tally[f"used_{pool}"]) + 1, len(arrays[pool])
    store.reserve(pool, first + count)
    for name, array in arrays.items():
        getattr(store.memory, name)[first : first + count] = array
    store.tally[f"used_{pool}"] += count
    store.tally[f"live_{pool}"] += count


def _starts(counts: Ints) -> Ints:
    return np.cumsum(counts) - counts
