"""One search: takes in reports, keeps their ledger within its limit, and sums up the belief."""

import math
from collections import Counter
from itertools import islice
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np

from stream.errors import UnreadableError
from stream.estimators.search.drift_history import Cause, Vector
from stream.estimators.search.ledger import LOOK_SIZE, Ledger
from stream.estimators.search.looks import Detector, Kind, Look
from stream.estimators.search.reports import Report
from stream.estimators.search.tracks import Key, SavedTrack, Track
from stream.inference.arrays import Floats, Ints
from stream.inference.grids.fixes import TIME
from stream.inference.grids.peaks import best_cells
from stream.readings.times import iso_time

_MOST_SEARCHERS = 1000
_CURVE_POINTS = 512
_CONTACTS_COMPARED = 200
_sighting = attrgetter("detector", "searcher", "time", "x", "y", "cells")
_TRACK_SIZE = 20
_KNOT_SIZE = 2 * LOOK_SIZE
_SHARE_SEALED = 1 / 64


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


class Search:
    def __init__(self, progress: Progress, ledger: Ledger, tracks: list[SavedTrack], limit: int) -> None:
        self.progress = progress
        self.ledger = ledger
        self.scene = ledger.base.scene
        self.limit = limit
        self.skipped = Counter(progress.skipped)
        self.tracks: dict[Key, Track] = {saved.key: Track(saved, ledger, self.skipped) for saved in tracks}
        self.searchers = {(ledger.detectors[last.detector].sensor, last.searcher): last for last in progress.searchers}
        self._index_tracks()

    @property
    def size(self) -> int:
        return self.ledger.size + self._track_size + _KNOT_SIZE * len(self.ledger.course.knots)

    @property
    def found(self) -> bool:
        return self.progress.sealed_find or any(look.kind == "confirmed" for look in self.ledger.contacts.values())

    def check(self, report: Report, time: float) -> None:
        """Raises `UnreadableError` if the report cannot be taken in."""
        detector, sealed = report.detector, self.progress.sealed
        if sealed is not None and time < sealed and (detector.sweeps or self.ledger.course.moves):
            raise UnreadableError("too_late", f"the ledger is full, and reaches back only to {iso_time(sealed)}")
        if detector.sweeps and detector in self.ledger.detectors:
            track = self.tracks.get((self.ledger.detectors.index(detector), report.searcher, report.segment))
            if track:
                track.check_room(time)
        if not detector.sweeps and detector.p0 == 1 and report.searching and not report.detected:
            chance = self.ledger.belief.chance_of(self._look(report, 0, time), detector, self.ledger.course)
            if chance > 1 - 1e-11:
                raise UnreadableError("impossible", "this look could not have missed: it covers all that is possible")

    def take(self, report: Report, time: float) -> None:
        ledger = self.ledger
        if report.detector not in ledger.detectors:
            ledger.detectors.append(report.detector)
        index = ledger.detectors.index(report.detector)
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
        self._note(last, moved=not report.error and last.status != "inaccurate")

    def set_flow(self, cause: Cause, velocity: Vector, time: float) -> None:
        self.ledger.change_course(time, cause, velocity)

    def count_reading(self, time: float) -> None:
        self.progress.readings += 1
        self.count_change(time)
        if self.size > self.limit:
            self._seal()

    def count_change(self, time: float) -> None:
        self.progress.revision += 1
        self.progress.time = max(self.progress.time, time)

    def withdraw_tracks(self, tracks: list[Track], start: float, end: float) -> bool:
        struck = [track.withdraw(start, end) for track in tracks]
        self._index_tracks()
        return any(struck)

    def note_success(self, success: float) -> None:
        curve, time = self.progress.curve, self.progress.time
        if len(curve) > 1 and time - curve[-2][0] <= (time - curve[0][0]) / _CURVE_POINTS:
            curve.pop()
        curve.append((time, success))
        if len(curve) > _CURVE_POINTS:
            del curve[1:-1:2]

    def estimate(self, usual: Detector, suggest: int) -> dict[str, Any]:
        """`next` is for the sensor that last reported, or else for `usual`."""
        belief, grid, progress, last = self.ledger.belief, self.scene.geometry, self.progress, self.progress.last
        detector = self.ledger.detectors[last.detector] if last else usual
        peak, weight = belief.blend().peak()
        best, worth = belief.blend(detector.sensor).best_look(detector, self.scene)
        mass = belief.mass
        cells, values = [peak, best], [weight / mass, worth / mass]
        if last and (here := self.searchers.get((detector.sensor, last.searcher), last)):
            suggested, worths = self._best_cells(detector, here.x, here.y, suggest)
            cells, values = cells + suggested.tolist(), values + (worths / mass).tolist()
        places = grid.places([grid.centre(cell) for cell in cells])
        for index, (place, value) in enumerate(zip(places, values, strict=True)):
            place["value" if index else "probability"] = min(value, 1.0)
        return {
            "success": belief.success,
            "outside": belief.outside,
            "peak": places[0],
            "next": places[1],
            "suggested": places[2:],
            "found": self.found,
            "contacts": sum(look.kind == "open" for look in self.ledger.contacts.values()),
            "last": last
            and {"sensor": detector.sensor, "searcher": last.searcher, "status": last.status, "look": last.look},
            "skipped": {reason: count for reason, count in sorted(self.skipped.items()) if count},
            "time": iso_time(progress.time),
            "readings": progress.readings,
            "revision": progress.revision,
            "epoch": progress.epoch,
        }

    def _best_cells(self, detector: Detector, x: float, y: float, count: int) -> tuple[Ints, Floats]:
        """The cells with most weight to find from a place, and that weight."""
        grid, blend = self.scene.geometry, self.ledger.belief.blend(detector.sensor)
        box = grid.box(x, y, x, y, max(detector.reach, grid.cell))
        values = blend.weights[box.slices] * detector.chances(self.scene, box, x, y)
        best = best_cells(values, count)
        rows, columns = np.divmod(best, max(values.shape[1], 1))
        return (rows + box.row) * grid.columns + columns + box.column, values.ravel()[best] * blend.scale

    def _look(self, report: Report, index: int, time: float) -> Look:
        cells = report.cells
        if report.top is not None:
            cells = self._best_cells(report.detector, report.x, report.y, report.top)[0].tobytes()
        kind: Kind = "open" if report.detected else "look"
        return Look(kind, index, report.searcher, time, report.x, report.y, cells=cells, error=report.error)

    def _reaches_grid(self, report: Report) -> bool:
        (west, south, east, north), reach = self.scene.geometry.bounds, report.detector.reach
        return west - reach <= report.x <= east + reach and south - reach <= report.y <= north + reach

    def _add_contact(self, contact: Look, report: Report) -> tuple[str, int]:
        ledger, false_alarm = self.ledger, report.detector.false_alarm
        for other in islice(reversed(ledger.contacts.values()), _CONTACTS_COMPARED) if report.timed else ():
            if _sighting(other) == _sighting(contact):
                return "repeated", other.id
        chance = ledger.belief.chance_of(contact, report.detector, ledger.course)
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
        knots = np.repeat([knot.time for knot in ledger.course.knots[1:]], _KNOT_SIZE)
        times = np.concatenate([ledger.times(), knots, *(track.fixes[:, TIME] for track in self.tracks.values())])
        times = times[times >= (progress.sealed or -math.inf)]
        oldest = min(self.size - self.limit + int(self.limit * _SHARE_SEALED), len(times) - 1)
        time = progress.sealed = float(np.partition(times, oldest)[oldest]) if len(times) else progress.time
        progress.sealed_find |= any(look.kind == "confirmed" and look.time <= time for look in ledger.contacts.values())
        ledger.seal(time)
        for track in self.tracks.values():
            track.seal(time)
        self.tracks = {key: track for key, track in self.tracks.items() if len(track.fixes)}
        self._index_tracks()
