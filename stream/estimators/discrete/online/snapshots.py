"""Copies entities out of a store, free of its pools, and into another."""

from dataclasses import dataclass

import numpy as np

from stream.estimators.discrete.online.memory import LAYOUT
from stream.estimators.discrete.online.paths import runs_of
from stream.estimators.discrete.online.records import Records
from stream.estimators.discrete.online.table import EntityTable
from stream.inference.arrays import Ints

BY_SLOT = [name for name, (_, shape) in LAYOUT.items() if shape[0] in ("slots", "tracks")]
BY_ENTRY = [name for name, (_, shape) in LAYOUT.items() if shape[0] == "entries"]
DECODER_FIELDS = ("lag", "oldest", "inexact_until", "broken", "root", "runs", "diverged")


@dataclass
class EntityRows:
    """Arrays by the names of `Memory`, with an index for the slot before that of the track.

    Each track's runs and each entity's entries lie together, in order. Runs are numbered from 1 within their track.
    """

    arrays: dict[str, Records]

    @property
    def run_counts(self) -> Ints:
        """By slot and track."""
        return self.arrays["tracks"]["runs"].astype(np.int64)

    @property
    def entry_counts(self) -> Ints:
        return self.arrays["entities"]["queued"].astype(np.int64)


def take_snapshot(store: EntityTable, slots: Ints) -> EntityRows:
    memory = store.memory
    snapshot = EntityRows({name: store.by_slot(name).take(slots, axis=0) for name in BY_SLOT})
    arrays, entities = snapshot.arrays, snapshot.arrays["entities"]

    owners, numbers = runs_of(store, (slots[:, None] * store.tracks + np.arange(store.tracks)).ravel())
    runs = arrays["runs"] = memory.runs.take(numbers)
    # Only the rows that are written are read, so this costs nothing for the rest of the pool.
    local = np.empty(len(memory.runs), np.int32)
    local[0], local[numbers] = 0, np.arange(1, len(numbers) + 1) - _starts(snapshot.run_counts).ravel()[owners]
    runs["parent"], arrays["leaves"] = local[runs["parent"]], local[arrays["leaves"]]
    arrays["tracks"]["root"] = local[arrays["tracks"]["root"]]

    queue = np.empty(snapshot.entry_counts.sum(), np.int64)
    positions, entries = _starts(snapshot.entry_counts), entities["front"]
    while (more := entries != 0).any():
        queue[positions[more]] = entries[more]
        positions, entries = positions[more] + 1, memory.entries["next"][entries[more]]
    arrays |= {name: getattr(memory, name)[queue] for name in BY_ENTRY}
    return snapshot


def drop_unused_runs(snapshot: EntityRows) -> None:
    """For when leaves have been taken away."""
    arrays, counts = snapshot.arrays, snapshot.run_counts
    bases, owners = _starts(counts), np.repeat(np.arange(counts.size), counts.ravel())
    parents = (arrays["runs"]["parent"] + bases.ravel()[owners]) * (arrays["runs"]["parent"] != 0)
    leaves = (arrays["leaves"] + bases[..., None]) * (arrays["leaves"] != 0)
    used, reached = np.zeros(len(parents) + 1, np.bool_), leaves.ravel()
    while len(reached := np.unique(reached[reached != 0])):
        used[reached], reached = True, parents[reached - 1]
    arrays["tracks"]["runs"] = np.bincount(owners[used[1:]], minlength=counts.size).reshape(counts.shape)
    local = np.append(0, np.cumsum(used[1:]) - _starts(snapshot.run_counts).ravel()[owners])
    arrays["runs"]["parent"], arrays["leaves"] = local[parents], local[leaves]
    arrays["runs"] = arrays["runs"][used[1:]]


def set_tracks(snapshot: EntityRows, sources: list[int], decoder: int) -> None:
    """Gives each entity copies of these tracks of its own. All but a head among three get the paths of `decoder`."""
    arrays, counts = snapshot.arrays, snapshot.run_counts
    owners, tracks = np.divmod(np.repeat(np.arange(counts.size), counts.ravel()), counts.shape[1])
    kept = np.tile(np.flatnonzero(tracks == decoder), max(1, len(sources) - 1))
    arrays["runs"] = arrays["runs"][kept[np.argsort(owners[kept], kind="stable")]]
    paths = arrays["tracks"][:, [decoder]]
    for name in (name for name in BY_SLOT if LAYOUT[name][1][0] == "tracks"):
        arrays[name] = arrays[name].take([decoder] * len(sources) if name in ("kept", "leaves") else sources, axis=1)
    for field in DECODER_FIELDS:
        arrays["tracks"][field] = paths[field]
    if len(sources) > 1:
        arrays["tracks"]["root"][:, 0] = arrays["tracks"]["runs"][:, 0] = arrays["leaves"][:, 0] = 0


def put_snapshot(store: EntityTable, slots: Ints, snapshot: EntityRows) -> None:
    """The slots must be unused. The snapshot is spoiled."""
    arrays, entities, tally = snapshot.arrays, snapshot.arrays["entities"], store.tally

    runs, used, counts = arrays["runs"], int(tally["used_runs"]), snapshot.run_counts
    bases = used + _starts(counts)
    runs["parent"] += np.repeat(bases, counts.ravel()) * (runs["parent"] != 0)
    arrays["leaves"] += bases[..., None] * (arrays["leaves"] != 0)
    arrays["tracks"]["root"] += bases * (arrays["tracks"]["root"] != 0)
    children, leaves = runs["parent"].nonzero()[0], arrays["leaves"][arrays["leaves"] != 0]
    parents = runs["parent"][children] - used - 1
    runs["references"] = np.bincount(np.concatenate((parents, leaves - used - 1)), minlength=len(runs))
    runs["child_sum"] = np.bincount(parents, children + used + 1, len(runs))
    _append(store, "runs", {"runs": runs})

    entries, used, counts = arrays["entries"], int(tally["used_entries"]), snapshot.entry_counts
    entities["front"] = (used + _starts(counts) + 1) * (counts > 0)
    entities["back"] = (used + np.cumsum(counts)) * (counts > 0)
    entities["waiting"] = (entities["front"] + entities["passed"]) * (entities["passed"] < counts)
    entries["next"] = used + np.arange(len(entries)) + 2
    entries["next"][np.cumsum(counts)[counts > 0] - 1] = 0
    _append(store, "entries", {name: arrays[name] for name in BY_ENTRY})

    for name in BY_SLOT:
        if arrays[name].shape[1:] == store.by_slot(name).shape[1:]:  # or else the config has added or dropped it
            store.by_slot(name)[slots] = arrays[name]


def _append(store: EntityTable, pool: str, arrays: dict[str, Records]) -> None:
    first, count = int(store.tally[f"used_{pool}"]) + 1, len(arrays[pool])
    store.reserve(pool, first + count)
    for name, array in arrays.items():
        getattr(store.memory, name)[first : first + count] = array
    store.tally[f"used_{pool}"] += count
    store.tally[f"live_{pool}"] += count


def _starts(counts: Ints) -> Ints:
    return np.cumsum(counts).reshape(counts.shape) - counts
