"""Owns the learner's arrays for one estimator: grows, clears, saves and restores them."""

import math

import msgspec
import numpy as np

from stream.config.discrete import HmmConfig, Length
from stream.estimators.discrete.learner.kernel import install_learned, learn
from stream.estimators.discrete.learner.memory import LAYOUT, LEARNED_BYTES, SIZES, TIMES, Learned, Records
from stream.estimators.discrete.online import learning
from stream.estimators.discrete.online.table import lengthened
from stream.inference.chains.transitions import logs_of
from stream.inference.jit.linking import load, provide
from stream.inference.jit.pinning import Bytes

_BY_SLOT = [name for name, (_, shape) in LAYOUT.items() if shape[0] == "slots"]
_FILLED = {
    "clusters": "clusters",
    "moments": "clusters",
    "bursts": "bursts",
    "piece_ends": "pieces",
    "piece_roots": "pieces",
    "cycles": "cycles",
}
"""The arrays that may not be full, with the habit that says how full."""

provide(learning.learn, learn)


class _Lessons(msgspec.Struct, array_like=True, gc=False):
    """What one entity has learned. Each array is its fields, as `name:type` words, and its packed rows."""

    states: list[str]
    inputs: list[str]
    arrays: dict[str, tuple[str, bytes]]
    units: list[tuple[float, float, float]] | None = None
    """Each input's scale, its offset, and the seconds that its rate is per, or 0."""


def _spelling(kind: np.dtype[np.void]) -> str:
    if not kind.names:
        return kind.str
    return " ".join(f"{name}:{kind[name].str}" for name in kind.names)


def _packed_type(spelling: str) -> np.dtype[np.void]:
    return np.dtype([tuple(word.split(":")) for word in spelling.split()] if ":" in spelling else spelling)


_SPELLINGS = {name: _spelling(LAYOUT[name][0]) for name in _BY_SLOT}
_PACKED = {name: _packed_type(spelling) for name, spelling in _SPELLINGS.items()}


class LearnerTable:
    """The learner's arrays, pinned in `room` for the online kernel."""

    def __init__(self, config: HmmConfig, room: Bytes, tracks: int) -> None:
        self._config, self._room = config, room
        names, learned = list(config.inputs), config.learned_inputs()
        sources = [config.inputs[name] for name in learned]
        self._units = [(one.scale, one.offset, one.rate.per if one.rate else 0.0) for one in sources]
        self._sizes = SIZES | {
            "slots": 1,
            "tracks": tracks,
            "states": len(config.names),
            "learned": len(learned),
            "others": len(learned) - 1,
        }
        self.own = own = Learned._make(map(self._zeros, Learned._fields))
        own.sources[:] = [names.index(name) for name in learned]
        own.weightings[:] = [config.inputs[name].weight for name in learned]
        own.rests[:] = np.isin(config.names, config.rest_states())
        own.custom[:] = tuple(config.rest_states()) != config.names[:1]
        own.first_moves[:] = config.matrix()

    def _zeros(self, name: str) -> Records:
        kind, dimensions = LAYOUT[name]
        return np.zeros([self._sizes[dimension] for dimension in dimensions], kind)

    @property
    def bytes_each(self) -> int:
        return sum(int(getattr(self.own, name)[:1].nbytes) for name in _BY_SLOT)

    def reserve(self, slots: int) -> None:
        """Comes before the kernel meets any entity."""
        if slots > self._sizes["slots"]:
            self._sizes["slots"] = slots
            self.own = self.own._replace(**{name: lengthened(getattr(self.own, name), slots) for name in _BY_SLOT})
        install_learned(self._room, self.own)

    def clear(self, slot: int, entity: str) -> None:
        """Leaves the entity with the config's numbers alone."""
        own, config = self.own, self._config
        for name in _BY_SLOT:
            getattr(own, name)[slot] = 0
        own.moves[slot] = own.first_moves, logs_of(own.first_moves)
        own.habits["pace"][slot] = config.step or 0
        self._note_given(slot, entity)
        working = [name for name, rests in zip(config.names, own.rests, strict=True) if not rests]
        if len(working) == 1 and isinstance(length := (config.dwell or {}).get(working[0]), Length):
            for field, deviations in ("low", -1.28), ("median", 0), ("high", 1.28):
                own.habits[field][slot] = length.mean * math.exp(deviations * length.sd / length.mean)

    def _note_given(self, slot: int, entity: str) -> None:
        name, first = next(iter(self._config.inputs.items()))
        numbers = self._config.entities.get(entity)
        self.own.habits["given"][slot] = not first.is_outline or bool(numbers and name in numbers.inputs)

    def shift(self, seconds: float) -> None:
        self.own.piece_ends[...] += seconds
        for name, fields in TIMES.items():
            for field in fields:
                getattr(self.own, name)[field] += seconds

    def save(self, slot: int) -> bytes:
        habits, arrays = self.own.habits[slot], {}
        for name in _BY_SLOT:
            rows = getattr(self.own, name)[slot : slot + 1]
            rows = rows[0, : habits[_FILLED[name]]] if name in _FILLED else rows
            arrays[name] = _SPELLINGS[name], rows.astype(_PACKED[name]).tobytes()
        lessons = _Lessons(list(self._config.names), self._config.learned_inputs(), arrays, self._units)
        return msgspec.msgpack.encode(lessons)

    def restore(self, slot: int, entity: str, saved: bytes) -> None:
        """Into a cleared slot. What was learned of other states or inputs, or in other units, is dropped."""
        lessons = msgspec.msgpack.decode(saved, type=_Lessons) if saved else None
        if not lessons or (lessons.states, lessons.inputs) != (list(self._config.names), self._config.learned_inputs()):
            return
        if lessons.units not in (None, self._units):
            return
        for name in lessons.arrays.keys() & _SPELLINGS.keys():
            spelling, packed = lessons.arrays[name]
            same = spelling == _SPELLINGS[name]
            rows = np.frombuffer(packed, _PACKED[name] if same else _packed_type(spelling))
            target = getattr(self.own, name)[slot : slot + 1].reshape(-1)
            if name == "progress" and len(rows) != len(target):
                rows = rows[[len(rows) // 2] * len(target)]  # that of the closed track
            if same:
                target[: len(rows)] = rows
            for field in set(rows.dtype.names or ()) & set(target.dtype.names or ()) if not same else ():
                target[field][: len(rows)] = rows[field]
        self._note_given(slot, entity)


def warm_up_learner() -> None:
    arrays = (np.zeros([0] * len(dimensions), kind) for kind, dimensions in LAYOUT.values())
    install_learned(np.zeros(LEARNED_BYTES, np.uint8), Learned._make(arrays))
    load(learning.learn)
