"""An entity's state as bytes: its named fields, with the shape of the model that wrote them.

docs/saved-state.md describes the format.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import compress, pairwise, repeat
from typing import NamedTuple, Protocol

import msgspec
import numpy as np
import xxhash

from stream.config.discrete import DiscreteConfig, HmmConfig
from stream.estimators.discrete import format1
from stream.estimators.discrete.inputs import Inputs
from stream.estimators.discrete.migration import Shape, migrate, reweigh, why_unfit
from stream.estimators.discrete.online.memory import LAYOUT
from stream.estimators.discrete.online.records import blank
from stream.estimators.discrete.online.snapshots import BY_ENTRY, BY_SLOT, EntityRows, put_snapshot, take_snapshot
from stream.estimators.discrete.online.table import EntityTable
from stream.estimators.discrete.saved_fields import FIELDS, SavedField
from stream.inference.arrays import Ints

FORMAT = 2
_HEADER = 9
_PARTS = BY_SLOT, ["runs"], BY_ENTRY
_COUNTED = {"two", "states", "inputs", "figures", "substates", "columns"}


class _Saved(msgspec.Struct, array_like=True, gc=False):
    shape: bytes
    row: bytes
    runs: bytes
    entries: bytes
    rates: bytes
    downtime: tuple[float, float]
    learned: bytes = b""


class SavedBeside(Protocol):
    """State that is kept outside the kernel's arrays, by slot."""

    def save(self, slot: int) -> bytes: ...

    def restore(self, slot: int, entity: str, saved: bytes) -> None: ...


class SavedGroup(NamedTuple):
    """Entities that were saved under one config."""

    shape: Shape
    entities: list[str]
    saved: list[_Saved]


class _Packing:
    """One of an entity's three parts: the fields of these arrays that a shape has, packed and little-endian."""

    def __init__(self, shape: Shape, arrays: Sequence[str]) -> None:
        present = compress(FIELDS, np.unpackbits(np.frombuffer(shape.fields, np.uint8)))
        self._fields = {f"{one.array}.{one.field}": one for one in present if one.array in arrays}
        self._type = np.dtype([(key, f"<{one.kind}", shape.of(one.array)) for key, one in self._fields.items()])

    def pack(self, snapshot: EntityRows, counts: Ints) -> list[bytes]:
        rows = np.empty(counts.sum(), self._type)
        for key, (array, field, *_) in self._fields.items() if len(rows) else ():
            rows[key] = snapshot.arrays[array][field] if field else snapshot.arrays[array]
        whole, ends = rows.tobytes(), np.cumsum(counts) * rows.itemsize
        return [whole[start:end] for start, end in pairwise([0, *ends.tolist()])]

    def unpack(self, packed: bytes) -> format1.Columns:
        rows = np.frombuffer(packed, self._type) if packed else np.zeros(0, self._type)
        return {(one.array, one.field): rows[key] for key, one in self._fields.items()}


_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(_Saved).decode


class Archive:
    """Saves and restores the entities of one estimator."""

    def __init__(self, store: EntityTable, config: DiscreteConfig, inputs: Inputs) -> None:
        self._store, self._config, self._inputs = store, config, inputs
        self.learner: SavedBeside | None = None

    @cached_property
    def _shape(self) -> Shape:
        store, config, memory, inputs = self._store, self._config, self._store.memory, self._store.memory.inputs
        rules = memory.rules[0]
        timers = rules[["lateness", "window", "every", "require_all"]].item(), inputs.tolist()
        learns = isinstance(config, HmmConfig) and config.learn
        moves = (
            [config.matrix()] if isinstance(config, HmmConfig) and learns else memory.moves
        )  # a learner rewrites them
        chain = [part.tobytes() for part in (memory.silence, memory.prior, *moves)]
        choosing = rules[["confidence", "decide_at", "hysteresis"]].item(), config.threshold, config.rest_states()
        dimensions = {name for array in BY_SLOT + BY_ENTRY for name in LAYOUT[array][1][1:]} - _COUNTED
        return Shape(
            states=list(config.names),
            sizes=np.bincount(memory.owner).tolist(),
            inputs=self._inputs.names,
            widths=(inputs["end_column"] - inputs["first_column"]).tolist(),
            latest=inputs["latest"].tolist(),
            step=float(rules["step"]),
            tracks=store.tracks,
            numbers=xxhash.xxh3_64_intdigest(_encode([timers, chain])),
            likelihoods=xxhash.xxh3_64_intdigest(repr([config.inputs, config.entities, learns]).encode()),
            display=xxhash.xxh3_64_intdigest(repr([choosing, config.alerts]).encode()),
            alerts=list(config.alerts),
            dimensions={name: store.sizes[name] for name in sorted(dimensions) if store.sizes[name]},
            fields=np.packbits(list(map(self._saves, FIELDS))).tobytes().rstrip(b"\0"),
        )

    def _saves(self, field: SavedField) -> bool:
        rules = self._store.memory.rules[0]
        traits = {"any": True, "queue": rules["tracks"] > 1, "alerts": self._config.alerts}
        flag = {"cycle": "cycling", "abnormal": "scoring"}.get(field.needs, field.needs)
        return bool(traits[flag] if flag in traits else rules[flag])

    @cached_property
    def _packings(self) -> list[_Packing]:
        return [_Packing(self._shape, arrays) for arrays in _PARTS]

    def save(self, entities: Sequence[str], slots: Ints) -> list[bytes]:
        if not entities:
            return []
        snapshot = take_snapshot(self._store, slots)
        counts = np.ones_like(slots), snapshot.run_counts.sum(axis=1), snapshot.entry_counts
        saved = map(
            _Saved,
            repeat(_encode(self._shape)),
            *(packing.pack(snapshot, each) for packing, each in zip(self._packings, counts, strict=True)),
            map(self._inputs.save, entities),
            repeat(self._store.memory.rules[["downtime_start", "downtime_end"]][0].item()),
            map(self.learner.save, slots.tolist()) if self.learner else repeat(b""),
        )
        return [b"%c%b%b" % (FORMAT, xxhash.xxh3_64_digest(body), body) for body in map(_encode, saved)]

    def open(self, saved: Mapping[str, bytes]) -> tuple[list[SavedGroup], dict[str, str]]:
        """Sorts out what fits this config, and says why the rest does not."""
        by_shape: defaultdict[bytes, dict[str, _Saved]] = defaultdict(dict)
        groups, misfits = [], {}
        for entity, state in saved.items():
            # The kernels trust the numbers of runs and states that they are given, so nothing unchecked may reach them.
            if state[1:_HEADER] == xxhash.xxh3_64_digest(body := state[_HEADER:]) and 1 <= state[0] <= FORMAT:
                one = _decode(body)
                by_shape[one.shape][entity] = one
            else:
                misfits[entity] = f"its saved state is damaged, or is in a format after {FORMAT}"
        for written, members in by_shape.items():
            shape = msgspec.msgpack.decode(written, type=Shape)
            newer = np.unpackbits(np.frombuffer(shape.fields, np.uint8))[len(FIELDS) :].any()
            if reason := "a newer release saved it" if newer else why_unfit(shape, self._shape):
                misfits |= dict.fromkeys(members, reason)
            else:
                groups.append(SavedGroup(shape, list(members), list(members.values())))
        return groups, misfits

    def restore(self, group: SavedGroup, slots: Ints) -> None:
        shape, saved, store = group.shape, group.saved, self._store
        snapshot = self._unpack(shape, saved)
        if shape != self._shape:
            migrate(snapshot, shape, self._shape, store.memory)
            if shape.likelihoods != self._shape.likelihoods:
                reweigh(snapshot, group.entities, self._inputs, store.memory)
        put_snapshot(store, slots, snapshot)
        rules = store.memory.rules[0]
        downtime = max([one.downtime for one in saved])
        if downtime[1] > rules["downtime_end"]:
            rules["downtime_start"], rules["downtime_end"] = downtime
        if self.learner:
            for slot, entity, one in zip(slots.tolist(), group.entities, saved, strict=True):
                self.learner.restore(slot, entity, one.learned)
        if self._inputs.stateful:
            for entity, one in zip(group.entities, saved, strict=True):
                self._inputs.restore(entity, one.rates)

    def _unpack(self, shape: Shape, saved: list[_Saved]) -> EntityRows:
        parts = [b"".join([getattr(one, part) for one in saved]) for part in ("row", "runs", "entries")]
        if shape.fields:
            packings = self._packings if shape == self._shape else [_Packing(shape, arrays) for arrays in _PARTS]
            columns = {
                key: column
                for one, part in zip(packings, parts, strict=True)
                for key, column in one.unpack(part).items()
            }
        else:
            columns = format1.read_columns(shape, *parts)
        counts = len(saved), len(columns.get(("runs", "first"), ())), len(columns.get(("entries", "time"), ()))
        arrays = {
            name: blank((count, *shape.of(name)), LAYOUT[name][0])
            for names, count in zip(_PARTS, counts, strict=True)
            for name in names
        }
        for (name, field), column in columns.items():
            if not field:
                arrays[name][...] = column
            elif field in (arrays[name].dtype.names or ()):
                arrays[name][field] = column
        arrays["entities"]["cleared"] = True
        snapshot = EntityRows(arrays)
        format1.add_checkpoint(snapshot, shape)
        return snapshot
