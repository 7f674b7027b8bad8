"""An entity's state as bytes: the rows of its arrays, with the shape of the model that wrote them.

docs/saved-state.md describes the format.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import pairwise, repeat
from typing import NamedTuple

import msgspec
import numpy as np
import xxhash

from stream.estimators.discrete.inputs import Inputs
from stream.estimators.discrete.migration import Shape, refit, why_unfit
from stream.estimators.discrete.online.memory import LAYOUT, Records
from stream.estimators.discrete.online.snapshots import BY_ENTRY, BY_SLOT, EntityRows, put_snapshot, take_snapshot
from stream.estimators.discrete.online.table import EntityTable
from stream.inference.arrays import Ints

FORMAT = 1
_HEADER = 9


class _Saved(msgspec.Struct, array_like=True, gc=False):
    shape: bytes
    row: bytes
    runs: bytes
    entries: bytes
    rates: bytes
    downtime: tuple[float, float]


class Group(NamedTuple):
    """Entities that were saved under one config."""

    shape: Shape
    entities: list[str]
    saved: list[_Saved]


_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(_Saved).decode


class Archive:
    def __init__(self, store: EntityTable, states: Sequence[str], inputs: Inputs) -> None:
        self._store, self._states, self._inputs = store, states, inputs

    @cached_property
    def _shape(self) -> Shape:
        memory, inputs = self._store.memory, self._store.memory.inputs
        rules = memory.rules[0]
        numbers = [rules[["lateness", "window", "every"]].item(), inputs.tolist(), memory.silence.tobytes()]
        digest = xxhash.xxh3_64(_encode([*numbers, memory.prior.tobytes(), *(part.tobytes() for part in memory.moves)]))
        return Shape(
            states=list(self._states),
            sizes=np.bincount(memory.owner).tolist(),
            inputs=self._inputs.names,
            widths=(inputs["end_column"] - inputs["first_column"]).tolist(),
            latest=inputs["latest"].tolist(),
            step=float(rules["step"]),
            tracks=self._store.tracks,
            numbers=digest.intdigest(),
        )

    def save(self, entities: Sequence[str], slots: Ints) -> list[bytes]:
        if not entities:
            return []
        snapshot, shape = take_snapshot(self._store, slots), self._shape
        saved = map(
            _Saved,
            repeat(_encode(shape)),
            _cut(snapshot, shape, BY_SLOT, np.ones_like(slots)),
            _cut(snapshot, shape, ["runs"], snapshot.run_counts),
            _cut(snapshot, shape, BY_ENTRY, snapshot.entry_counts),
            map(self._inputs.save, entities),
            repeat(self._store.memory.rules[["downtime_start", "downtime_end"]][0].item()),
        )
        return [_header(body) + body for body in map(_encode, saved)]

    def open(self, saved: Mapping[str, bytes]) -> tuple[list[Group], dict[str, str]]:
        """Sorts out what fits this config, and says why the rest does not."""
        by_shape: defaultdict[bytes, dict[str, _Saved]] = defaultdict(dict)
        groups, misfits = [], {}
        for entity, state in saved.items():
            # The kernels trust the numbers of runs and states that they are given, so nothing unchecked may reach them.
            if state[:_HEADER] == _header(body := state[_HEADER:]):
                one = _decode(body)
                by_shape[one.shape][entity] = one
            else:
                misfits[entity] = f"its saved state is damaged, or is not in format {FORMAT}"
        for written, members in by_shape.items():
            shape = msgspec.msgpack.decode(written, type=Shape)
            if reason := why_unfit(shape, self._shape):
                misfits |= dict.fromkeys(members, reason)
            else:
                groups.append(Group(shape, list(members), list(members.values())))
        return groups, misfits

    def restore(self, group: Group, slots: Ints) -> None:
        shape, saved, store = group.shape, group.saved, self._store
        snapshot = EntityRows(
            _join([one.row for one in saved], shape, BY_SLOT)
            | _join([one.runs for one in saved], shape, ["runs"])
            | _join([one.entries for one in saved], shape, BY_ENTRY)
        )
        if shape != self._shape:
            refit(snapshot, shape, self._shape, store.memory)
        put_snapshot(store, slots, snapshot)
        rules = store.memory.rules[0]
        downtime = max([one.downtime for one in saved])
        if downtime[1] > rules["downtime_end"]:
            rules["downtime_start"], rules["downtime_end"] = downtime
        if self._inputs.stateful:
            for entity, one in zip(group.entities, saved, strict=True):
                self._inputs.restore(entity, one.rates)


def _header(body: bytes) -> bytes:
    return b"%c%b" % (FORMAT, xxhash.xxh3_64_digest(body))


def row_type(shape: Shape, names: Sequence[str]) -> np.dtype[np.void]:
    """Packed and little-endian, so that it means the same on every machine."""
    fields = []
    for name in names:
        kind, (along, *others) = LAYOUT[name]
        if kind.names:
            kind = np.dtype([(field, kind[field]) for field in kind.names])
        sizes = [shape.tracks] * (along == "tracks") + [shape.size_of(dimension) for dimension in others]
        fields.append((name, kind.newbyteorder("<"), tuple(sizes)))
    return np.dtype(fields)


def _cut(snapshot: EntityRows, shape: Shape, names: Sequence[str], counts: Ints) -> list[bytes]:
    rows = np.empty(len(snapshot.arrays[names[0]]), row_type(shape, names))
    for name in names:
        rows[name] = snapshot.arrays[name]
    whole, ends = rows.tobytes(), np.cumsum(counts) * rows.itemsize
    return [whole[start:end] for start, end in pairwise([0, *ends.tolist()])]


def _join(pieces: list[bytes], shape: Shape, names: Sequence[str]) -> dict[str, Records]:
    rows = np.frombuffer(b"".join(pieces), row_type(shape, names))
    return {name: rows[name].astype(LAYOUT[name][0]) for name in names}
