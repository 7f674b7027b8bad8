"""One search: takes in reports, and keeps their ledger within its limit."""

import math
from collections import Counter
from itertools import islice
from operator import attrgetter
from typing import TYPE_CHECKING, cast

import msgspec
import numpy as np

from stream.errors import UnreadableError
from stream.estimators.search.geometry import Geometry
from stream.estimators.search.ledger import Ledger
from stream.estimators.search.looks import Detector, Kind, Look
from stream.estimators.search.maps.snapshot import Barrier
from stream.estimators.search.reports import Report
from stream.estimators.search.site import Drawings, Site, barred_cells
from stream.estimators.search.tracks import Key, SavedTrack, Track
from stream.inference.arrays import Floats, Ints
from stream.inference.grids.fixes import TIME
from stream.inference.grids.peaks import best_cells
from stream.readings.times import iso_time

if TYPE_CHECKING:
    from stream.estimators.search.drift.ledger import DriftLedger

_MOST_SEARCHERS = 1000
_CURVE_POINTS = 512
_CONTACTS_COMPARED = 200
_sighting = attrgetter("detector", "searcher", "time", "x", "y", "cells")
_TRACK_SIZE = 20
_SHARE_SEALED = 1 / 64
_FARTHEST_ADRIFT = 500_000.0


class Whereabouts(msgspec.Struct, array_like=True, gc=False):
    """A searcher's last report."""

    detector: int
    searcher: str
    time: float
    x: float
    y: float
    status: str
    look: int | None = None


class Withdrawal(msgspec.Struct, array_like=True, gc=False):
    """Whose looks, and of which times. None stands for any."""

    sensor: str | None
    searcher: str | None
    start: float
    end: float

    def names(self, sensor: str, searcher: str) -> bool:
        return self.sensor in (None, sensor) and self.searcher in (None, searcher)

    def covers(self, sensor: str, searcher: str, time: float) -> bool:
        return self.start <= time <= self.end and self.names(sensor, searcher)


class Progress(msgspec.Struct):
    """All that a search keeps besides its ledger and its tracks."""

    epoch: int
    time: float
    doubts: dict[str, float]
    readings: int = 0
    revision: int = 0
    searchers: list[Whereabouts] = []
    last: Whereabouts | None = None
    skipped: dict[str, int] = {}
    curve: list[tuple[float, float]] = []
    sealed: float | None = None
    """The time up to which looks can no longer be withdrawn."""
    sealed_find: bool = False
    withdrawals: list[Withdrawal] = []
    """Those with an end, which also hold for looks that arrive afterwards."""
    drawings: Drawings = msgspec.field(default_factory=Drawings)

    def shift(self, seconds: float) -> None:
        self.time += seconds
        self.sealed = None if self.sealed is None else self.sealed + seconds
        self.curve = [(time + seconds, success) for time, success in self.curve]
        self.searchers = [msgspec.structs.replace(last, time=last.time + seconds) for last in self.searchers]
        self.last = self.last and msgspec.structs.replace(self.last, time=self.last.time + seconds)
        for withdrawal in self.withdrawals:
            withdrawal.start, withdrawal.end = withdrawal.start + seconds, withdrawal.end + seconds


class Search:
    """The evidence about one target, and the searchers who gave it."""

    def __init__(self, progress: Progress, ledger: Ledger, tracks: list[SavedTrack], limit: int, site: Site) -> None:
        self.site = site
        self.progress = progress
        self.ledger = ledger
        self.scene = ledger.scene
        self.limit = limit
        self.skipped = Counter(progress.skipped)
        self.tracks: dict[Key, Track] = {saved.key: Track(saved, ledger, self.skipped) for saved in tracks}
        self.searchers = {(ledger.detectors[last.detector].sensor, last.searcher): last for last in progress.searchers}
        self._index_tracks()

    @property
    def size(self) -> int:
        return self.ledger.size + self._track_size

    @property
    def found(self) -> bool:
        return self.progress.sealed_find or any(look.kind == "confirmed" for look in self.ledger.contacts.values())

    @property
    def moves(self) -> bool:
        return self.ledger.moves

    @property
    def drift(self) -> "DriftLedger | None":
        """The ledger, if the target moves."""
        return cast("DriftLedger", self.ledger) if self.moves else None

    @property
    def areas(self) -> dict[str, bytes]:
        return self.site.areas(self.progress.drawings, self.scene)

    @property
    def uses_areas(self) -> bool:
        """Whether there are named areas, or one that was cut from the prior has been debriefed."""
        return bool(self.site.filed_areas) or self.progress.drawings.areas_used

    @property
    def barriers(self) -> dict[str, Barrier]:
        return self.site.barriers(self.progress.drawings)

    def keep_out(self, sensor: str) -> tuple[bytes, ...]:
        return tuple(barrier.shape for barrier in self.barriers.values() if barrier.bars(sensor))

    def chance_of(self, look: Look, detector: Detector) -> float:
        """That the target is where this look would report it."""
        return self.ledger.belief.chance_of(look, detector)

    def add_look(self, look: Look, detector: Detector) -> int:
        look.detector = self._index_of(detector)
        return self.ledger.add(look)

    def _index_of(self, detector: Detector) -> int:
        if detector not in self.ledger.detectors:
            self.ledger.detectors.append(detector)
        return self.ledger.detectors.index(detector)

    def check(self, report: Report, time: float) -> None:
        """Raises `UnreadableError` if the report cannot be taken in."""
        detector, sealed = report.detector, self.progress.sealed
        if sealed is not None and time < sealed and (detector.sweeps or self.moves):
            raise UnreadableError("too_late", f"the ledger is full, and reaches back only to {iso_time(sealed)}")
        if detector.sweeps and detector in self.ledger.detectors:
            track = self.tracks.get((self.ledger.detectors.index(detector), report.searcher, report.segment))
            if track:
                track.check_room(time)
        if not detector.sweeps and detector.p0 == 1 and report.searching and not report.detected:
            chance = self.ledger.belief.chance_of(self._look(report, 0, time), detector)
            if chance > 1 - 1e-11:
                raise UnreadableError("impossible", "this look could not have missed: it covers all that is possible")

    def take(self, report: Report, time: float) -> Whereabouts:
        ledger, index = self.ledger, self._index_of(report.detector)
        last = Whereabouts(index, report.searcher, time, report.x, report.y, "not_searching")
        withdrawn = any(
            each.covers(report.detector.sensor, report.searcher, time) for each in self.progress.withdrawals
        )
        if report.detected:
            last.status, last.look = self._add_contact(self._look(report, index, time), report)
        elif report.detector.sweeps:
            last.status = self._add_fix((index, report.searcher, report.segment), report, time, withdrawn)
        elif withdrawn:
            last.status = "withdrawn"
        elif report.searching:
            last.status, last.look = "looked", ledger.add(self._look(report, index, time))
        if last.status in ("swept", "looked") and not self._reaches_grid(report):
            last.status = "off_grid"
            self.skipped["off_grid"] += 1
            if track := self.tracks.get((index, report.searcher, report.segment)):
                track.count_dropped("off_grid")
        self._note(last, moved=not report.error and last.status != "inaccurate")
        return last

    def set_flow(self, cause: str, velocity: tuple[float, float], time: float) -> None:
        """A current or wind from a time on, which may lie ahead."""
        if self.drift is None:
            raise UnreadableError("bad_flow", "a current or wind needs `motion`")
        if time > self.drift.now and self.drift.model.history.count_after(self.drift.now) >= (most := self.limit // 20):
            raise UnreadableError("bad_flow", f"the ledger holds at most {most:,} currents and winds that lie ahead")
        self.drift.set_flow(cause, time, velocity)

    def count_reading(self, time: float) -> None:
        self.progress.readings += 1
        self.count_change(time)
        self.make_room()

    def make_room(self) -> None:
        if self.size > self.limit:
            self._seal()

    def count_change(self, time: float) -> None:
        self.progress.revision += 1
        self.progress.time = max(self.progress.time, time)

    def withdraw_tracks(self, tracks: list[Track], start: float, end: float) -> bool:
        struck = [track.withdraw(start, end) for track in tracks]
        self._index_tracks()
        return any(struck)

    def erase_tracks(self, tracks: list[Track]) -> None:
        """As if they had never been loaded, so that they can be again."""
        for track in tracks:
            track.erase()
            del self.tracks[track.key]
        self._index_tracks()

    def shift_tracks(self, seconds: float) -> None:
        for track in self.tracks.values():
            track.shift(seconds)
        self._index_tracks()

    def note_success(self, success: float) -> None:
        curve, time = self.progress.curve, self.progress.time
        if len(curve) > 1 and time - curve[-2][0] <= (time - curve[0][0]) / _CURVE_POINTS:
            curve.pop()
        curve.append((time, success))
        if len(curve) > _CURVE_POINTS:
            del curve[1:-1:2]

    def best_cells(self, detector: Detector, grid: Geometry, x: float, y: float, count: int) -> tuple[Ints, Floats]:
        """The cells with the best chance of a find from a place, and those chances.

        A sweep has to go to its cells, so they are outside its barriers. A separate look can see into one.
        """
        box = grid.box(x, y, x, y, max(detector.reach, grid.cell))
        values = self.ledger.belief.findable(detector, grid, box) * detector.chances(self.scene, grid, box, x, y)
        if detector.sweeps and (barred := barred_cells(self.keep_out(detector.sensor), grid)) is not None:
            values[barred[box.slices]] = 0
        best = best_cells(values, count)
        rows, columns = np.divmod(best, max(values.shape[1], 1))
        return (rows + box.row) * grid.columns + columns + box.column, values.ravel()[best]

    def _look(self, report: Report, index: int, time: float) -> Look:
        cells = report.cells
        if report.top is not None:
            cells = self.best_cells(report.detector, self.scene.geometry, report.x, report.y, report.top)[0].tobytes()
        kind: Kind = "open" if report.detected else "look"
        return Look(kind, index, report.searcher, time, report.x, report.y, cells=cells, error=report.error)

    def _reaches_grid(self, report: Report) -> bool:
        (west, south, east, north), reach = self.scene.geometry.bounds, report.detector.reach
        if self.moves:  # The map follows the target, so only a position that is wildly wrong is off it.
            reach += _FARTHEST_ADRIFT
        return west - reach <= report.x <= east + reach and south - reach <= report.y <= north + reach

    def _add_contact(self, contact: Look, report: Report) -> tuple[str, int]:
        ledger, false_alarm = self.ledger, report.detector.false_alarm
        for other in islice(reversed(ledger.contacts.values()), _CONTACTS_COMPARED) if report.timed else ():
            if _sighting(other) == _sighting(contact):
                return "repeated", other.id
        chance = ledger.belief.chance_of(contact, report.detector)
        contact.probability = min(chance / (false_alarm + chance * (1 - false_alarm)), 1.0)
        return "contact", ledger.add(contact)

    def _add_fix(self, key: Key, report: Report, time: float, withdrawn: bool) -> str:
        first = self._segments.get((key[0], report.segment))
        if first and first.key != key and first.has(time, report.x, report.y):
            return "repeated"  # From a copy of the same file, under another name.
        if key not in self.tracks:
            self.tracks[key] = Track(SavedTrack(key, b"", {}, False), self.ledger, self.skipped)
            self._track_size += _TRACK_SIZE
            if report.segment:
                self._segments.setdefault((key[0], report.segment), self.tracks[key])
        track = self.tracks[key]
        before = len(track.fixes) + track.stretch_count
        status = track.add(time, report.x, report.y, report.accuracy, report.searching, withdrawn)
        self._track_size += len(track.fixes) + track.stretch_count - before
        return status

    def _note(self, last: Whereabouts, moved: bool) -> None:
        self.progress.last = last
        key = self.ledger.detectors[last.detector].sensor, last.searcher
        known = self.searchers.get(key)
        if moved and (known is None or known.time <= last.time):
            self.searchers.pop(key, None)
            self.searchers[key] = last
            if len(self.searchers) > _MOST_SEARCHERS:
                del self.searchers[next(iter(self.searchers))]

    def _index_tracks(self) -> None:
        tracks = self.tracks.values()
        self._track_size = sum(_TRACK_SIZE + len(track.fixes) + track.stretch_count for track in tracks)
        self._segments = {(track.key[0], track.key[2]): track for track in reversed(tracks) if track.key[2]}

    def _seal(self) -> None:
        """Makes room by folding the oldest looks into the map for good."""
        progress, ledger = self.progress, self.ledger
        times = np.concatenate([ledger.times(), *(track.fixes[:, TIME] for track in self.tracks.values())])
        times = times[times >= (progress.sealed or -math.inf)]
        oldest = min(self.size - self.limit + int(self.limit * _SHARE_SEALED), len(times) - 1)
        finds = [look for look in ledger.contacts.values() if look.kind == "confirmed"]
        time = progress.sealed = ledger.seal(
            float(np.partition(times, oldest)[oldest]) if len(times) else progress.time
        )
        progress.sealed_find |= any(look.id not in ledger.looks for look in finds)
        for track in self.tracks.values():
            track.seal(time)
        self.tracks = {key: track for key, track in self.tracks.items() if len(track.fixes)}
        self._index_tracks()
