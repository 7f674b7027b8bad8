"""What each entity remembers so that its inputs can be rates of change, or smoothed."""

from collections.abc import Iterable, Sequence

import msgspec
import numpy as np
from xxhash import xxh3_64_digest

from stream.config.inputs import Measure
from stream.inference.arrays import Bools, Floats, Ints
from stream.inference.rates import TIME, follow_rates


class Rates:
    """`measures` are the columns that are rates or are smoothed. `plausible` has the lows and highs of each."""

    def __init__(
        self, measures: Sequence[Measure], plausible: Sequence[tuple[Floats, Floats]], strict: Sequence[bool]
    ) -> None:
        self._strict = np.array(strict, np.bool_)
        spans = [(one.rate.over, one.rate.per) if one.rate else (one.smooth, 0.0) for one in measures]
        self._over, self._per = np.array(spans, np.float64).T.copy()
        parts = max(len(lows) for lows, _ in plausible)
        self._lows, self._highs = (np.array([np.resize(ends[side], parts) for ends in plausible]) for side in (0, 1))
        self._fresh = np.full((len(measures), 3), np.nan).tobytes()
        self._meaning = xxh3_64_digest(
            msgspec.msgpack.encode(
                [(m.field, m.scale, m.offset, *span) for m, span in zip(measures, spans, strict=True)]
            )
        )
        self._memory: dict[str, bytes] = {}
        self._before: dict[str, bytes] = {}

    def follow(self, entities: Sequence[str], times: Floats, values: Floats, present: Bools) -> Ints:
        """See `follow_rates`."""
        slot_of = {entity: slot for slot, entity in enumerate(dict.fromkeys(entities))}
        slots = np.fromiter(map(slot_of.__getitem__, entities), np.int64, len(entities))
        self._before = {entity: self._memory.get(entity, self._fresh) for entity in slot_of}
        packed = bytearray().join(self._before.values())
        memory = np.frombuffer(packed).reshape(len(slot_of), -1, 3)
        refused = follow_rates(
            memory, slots, times, values, present, self._over, self._per, self._lows, self._highs, self._strict
        )
        moved, size = bytes(packed), len(self._fresh)
        for entity, slot in slot_of.items():
            if (own := moved[slot * size : (slot + 1) * size]) != self._fresh:
                self._memory[entity] = own
        return refused

    def take_back(self, entities: Iterable[str]) -> None:
        """Undoes the last `follow` for these of its entities."""
        for entity in entities:
            if (before := self._before[entity]) == self._fresh:
                self.forget(entity)
            else:
                self._memory[entity] = before

    def shift(self, seconds: float) -> None:
        for entity, packed in self._memory.items():
            memory = np.frombuffer(packed).reshape(-1, 3).copy()
            memory[:, TIME] += seconds
            self._memory[entity] = memory.tobytes()

    def save(self, entity: str) -> bytes:
        if entity not in self._memory:
            return b""
        return self._meaning + np.frombuffer(self._memory[entity]).astype("<f8").tobytes()

    def restore(self, entity: str, saved: bytes) -> None:
        """What was saved for other rates is dropped, and the entity's next reading starts them afresh."""
        self.forget(entity)
        if saved.startswith(self._meaning) and len(saved) == len(self._meaning) + len(self._fresh):
            self._memory[entity] = np.frombuffer(saved, "<f8", offset=len(self._meaning)).astype(np.float64).tobytes()

    def forget(self, entity: str) -> None:
        self._memory.pop(entity, None)
