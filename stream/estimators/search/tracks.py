"""One searcher's fixes in order of time, and the stretches that they have put in the ledger."""

from collections import Counter
from collections.abc import Iterable

import msgspec
import numpy as np

from stream.errors import UnreadableError
from stream.estimators.search.ledger import Ledger
from stream.estimators.search.looks import Look
from stream.inference.arrays import Floats
from stream.inference.grids import strides
from stream.inference.grids.fixes import (
    AFTER_INACCURATE,
    AFTER_SWEPT,
    FLAGS,
    IDLE,
    LEG,
    STANDING_LEGS,
    STRUCK,
    TIME,
    X,
    Y,
)
from stream.inference.grids.strides import END_TIME, FIXES, START_TIME, STATUS, STATUSES

MOST_FIXES_A_LEG = 6000
FAULTS = ("gap", "too_fast", "wild", "inaccurate", "off_grid")
"""The statuses that lose real searching. Standing, resting and withdrawn fixes lose none."""
_FIX_COLUMNS, _STRETCH_COLUMNS = FLAGS + 1, FIXES + 1

Key = tuple[int, str, str]
"""The detector's position, the searcher, and the segment of a GPX file."""


class Leg(msgspec.Struct, array_like=True, gc=False):
    """The stretches that end in one period of `LEG` seconds."""

    stretches: bytes
    looks: list[int]
    """Each stretch's id in the ledger, or 0 if it earned nothing."""


class SavedTrack(msgspec.Struct, array_like=True, gc=False):
    """A track as it is stored."""

    key: Key
    fixes: bytes
    legs: dict[int, Leg]
    after_inaccurate: bool
    dropped: dict[str, int] = {}


def _table(stretches: bytes) -> Floats:
    return np.frombuffer(stretches).reshape(-1, _STRETCH_COLUMNS)


class Track:
    """Keeps the ledger's stretches in step with a searcher's fixes, in whatever order they come."""

    def __init__(self, saved: SavedTrack, ledger: Ledger, skipped: Counter[str]) -> None:
        self.key = saved.key
        self.detector = ledger.detectors[saved.key[0]]
        self._room = np.frombuffer(saved.fixes).reshape(-1, _FIX_COLUMNS).copy()
        self.fixes = self._room[:]
        self.stretch_count = sum(len(leg.looks) for leg in saved.legs.values())
        self._legs = saved.legs
        self._after_inaccurate = saved.after_inaccurate
        self._ledger = ledger
        self._skipped = skipped
        self._dropped = Counter(saved.dropped)
        self._mostly_lost: bool | None = None
        self._count_stretches()

    @property
    def tally(self) -> Counter[str]:
        """What became of its fixes, by status."""
        return self._tally + self._dropped - Counter(swept=self._dropped["off_grid"])

    @property
    def mostly_lost(self) -> bool:
        """Whether faults took more fixes than were swept. Each estimate asks this of every track, so it is kept."""
        if self._mostly_lost is None:
            tally = self.tally
            self._mostly_lost = sum(tally[fault] for fault in FAULTS) > tally["swept"]
        return self._mostly_lost

    def count_dropped(self, status: str) -> None:
        self._dropped[status] += 1
        self._mostly_lost = None

    def _count_stretches(self) -> None:
        table = self.stretches
        counts = np.bincount(table[:, STATUS].astype(np.int64), table[:, FIXES], len(STATUSES))
        self._tally = Counter(dict(zip(STATUSES, map(int, counts), strict=True)))
        self._mostly_lost = None

    def shift(self, seconds: float) -> None:
        """Moves all its times. Legs lie on fixed times, so its stretches are made again."""
        self.erase()
        self._skipped.update(self._dropped)
        self.fixes[:, TIME] += seconds
        if len(self.fixes):
            self._work_out(0, len(self.fixes))

    def erase(self) -> None:
        for number in list(self._legs):
            self._replace(number, b"")
        self._skipped.subtract(self._dropped)

    def save(self) -> SavedTrack:
        return SavedTrack(self.key, self.fixes.tobytes(), self._legs, self._after_inaccurate, dict(self._dropped))

    @property
    def stretches(self) -> Floats:
        return _table(b"".join(leg.stretches for _, leg in sorted(self._legs.items())))

    def check_room(self, time: float) -> None:
        if len(self.fixes) >= MOST_FIXES_A_LEG:
            first, end = self._span(int(time // LEG))
            if end - first >= MOST_FIXES_A_LEG:
                raise UnreadableError("too_many_fixes", f"a track takes at most {MOST_FIXES_A_LEG} fixes in 2 minutes")

    def has(self, time: float, x: float, y: float) -> bool:
        first, end = (_find(self.fixes[:, TIME], time, side) for side in (False, True))
        return [x, y] in self.fixes[first:end, [X, Y]].tolist()

    def add(self, time: float, x: float, y: float, accuracy: float, searching: bool, withdrawn: bool) -> str:
        """Returns what became of the stretch that leads to this fix."""
        if accuracy > self.detector.max_accuracy:
            self._after_inaccurate = True
            self._skipped["inaccurate"] += 1
            self.count_dropped("inaccurate")
            return "inaccurate"
        count = place = len(self.fixes)
        if count and time <= self.fixes[-1, TIME]:
            if self.has(time, x, y):
                return "repeated"
            place = _find(self.fixes[:, TIME], time, True)
        if count == len(self._room):
            self._room = np.concatenate([self._room, np.empty((count // 2 + 4, _FIX_COLUMNS))])
        self.fixes = self._room[: count + 1]
        if place < count:
            self.fixes[place + 1 :] = self.fixes[place:-1]
        flags = IDLE * (not searching) + AFTER_INACCURATE * self._after_inaccurate + STRUCK * withdrawn
        self.fixes[place], self._after_inaccurate = (time, x, y, accuracy, flags), False
        self._work_out(place, place + 1)
        return self._status(time) if searching else "not_searching"

    def withdraw(self, start: float, end: float) -> bool:
        """Strikes out the fixes between two times, and says whether there were any."""
        first, last = _find(self.fixes[:, TIME], start, False), _find(self.fixes[:, TIME], end, True)
        if first < last:
            self.fixes[first:last, FLAGS] = self.fixes[first:last, FLAGS].astype(np.int64) | STRUCK
            self._work_out(first, last)
        return first < last

    def seal(self, time: float) -> None:
        """Forgets what lies before a time, but for the fixes of a stretch that spans it."""
        swept = False
        for number in [number for number in self._legs if number * LEG <= time]:
            leg = self._legs.pop(number)
            kept = _table(leg.stretches)[:, END_TIME] > time
            self.stretch_count -= int((~kept).sum())
            if kept.any():
                swept = not kept[0] and leg.looks[int(kept.argmax()) - 1] > 0
                self._legs[number] = Leg(_table(leg.stretches)[kept].tobytes(), np.array(leg.looks)[kept].tolist())
        start = _table(self._legs[min(self._legs)].stretches)[:, START_TIME].min() if self._legs else np.inf
        first = _find(self.fixes[:, TIME], *((start, False) if start <= time else (time, True)))
        self._room = self.fixes[first:].copy()
        if swept:
            self._room[0, FLAGS] = int(self._room[0, FLAGS]) | AFTER_SWEPT
        self.fixes = self._room[:]
        self._dropped.clear()
        self._count_stretches()

    def _span(self, leg: int) -> tuple[int, int]:
        times = self.fixes[:, TIME]
        return _find(times, leg * LEG, False), _find(times, (leg + 1) * LEG, False)

    def _status(self, time: float) -> str:
        leg = self._legs.get(int(time // LEG))
        if leg is None:
            return "waiting"
        table = _table(leg.stretches)
        nearest = table[min(_find(table[:, END_TIME], time, False), len(table) - 1)]
        return STATUSES[int(nearest[STATUS])]

    def _work_out(self, first: int, end: int) -> None:
        """Makes the stretches again in each leg that these fixes can affect."""
        fixes, detector = self.fixes, self.detector
        start, last = max(first - strides.FIXES_BEFORE, 0), min(end + strides.FIXES_AFTER, len(fixes))
        before, after = fixes[max(first - 1, 0), TIME] // LEG, fixes[end - 1, TIME] // LEG
        if end < len(fixes) or before != after:  # Whether somebody stood is judged over several finished legs.
            start = min(start, _find(fixes[:, TIME], (before + 1 - STANDING_LEGS) * LEG, False))
            last = max(last, _find(fixes[:, TIME], (after + 1 + STANDING_LEGS) * LEG, False))
        limits = detector.jitter, detector.max_gap, detector.max_speed, detector.known_step, detector.longest_gap
        while start < last:
            number = int(fixes[start, TIME] // LEG)
            first, start = self._span(number)
            found = strides.stretches(fixes, first, start, *limits)
            self._replace(number, found.tobytes())

    def _replace(self, number: int, stretches: bytes) -> None:
        old = self._legs.get(number) or Leg(b"", [])
        if stretches == old.stretches:
            return
        self._legs.pop(number, None)
        self._mostly_lost = None
        self.stretch_count -= len(old.looks)
        if stretches.startswith(old.stretches):
            looks = old.looks + [self._enter(row) for row in _table(stretches[len(old.stretches) :]).tolist()]
        else:
            looks = self._exchange(old, map(tuple, _table(stretches).tolist()))
        self.stretch_count += len(looks)
        if looks:
            self._legs[number] = Leg(stretches, looks)

    def _exchange(self, old: Leg, rows: Iterable[tuple[float, ...]]) -> list[int]:
        before: dict[tuple[float, ...], list[int]] = {}
        for row, look in zip(_table(old.stretches).tolist(), old.looks, strict=True):
            before.setdefault(tuple(row), []).append(look)
        looks = [before[row].pop() if before.get(row) else self._enter(list(row)) for row in rows]
        for stretch, gone in before.items():
            for look in gone:
                self._ledger.remove(look)
                self._tally[STATUSES[int(stretch[STATUS])]] -= int(stretch[FIXES])
                if not look:
                    self._skipped[STATUSES[int(stretch[STATUS])]] -= int(stretch[FIXES])
        return looks

    def _enter(self, row: list[float]) -> int:
        self._tally[STATUSES[int(row[STATUS])]] += int(row[FIXES])
        if row[STATUS] != strides.SWEPT:
            self._skipped[STATUSES[int(row[STATUS])]] += int(row[FIXES])
            return 0
        start_time, start_x, start_y, time, x, y = row[:STATUS]
        return self._ledger.add(Look("stretch", self.key[0], self.key[1], time, x, y, (start_time, start_x, start_y)))


def _find(times: Floats, time: float, after: bool) -> int:
    return int(times.searchsorted(time, "right" if after else "left"))
