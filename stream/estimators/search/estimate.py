"""Sums up a search as its estimate."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from stream.estimators.search.looks import Detector
from stream.estimators.search.reasons import uncredited
from stream.estimators.search.search import Search
from stream.readings.times import iso_time

_LEAST_ON_THE_MAP = 1e-6


def estimate_of(search: Search, detectors: Sequence[Detector], suggest: int) -> dict[str, Any]:
    """Each sensor has its own advice. That of the first also stands at the top, as `next` and `suggested`."""
    ledger, progress, last = search.ledger, search.progress, search.progress.last
    belief, found = ledger.belief, search.found
    # With next to nothing on the map, its highest cell would be a place made up from rounding.
    peak = belief.peak() if belief.outside < 1 - _LEAST_ON_THE_MAP else None
    advice = {each.sensor: _advice(search, each, suggest) if peak and not found else _no_advice() for each in detectors}
    kinds = [look.kind for look in ledger.contacts.values()]
    estimate = {
        "success": belief.success,
        "outside": belief.outside,
        "peak": peak and belief.grid.place(peak.x, peak.y) | {"probability": peak.value},
        "next": advice[detectors[0].sensor]["next"],
        "suggested": advice[detectors[0].sensor]["suggested"],
        "sensors": advice,
        "found": found,
        "contacts": kinds.count("open"),
        "clues": kinds.count("clue"),
        "last": last
        and {
            "sensor": ledger.detectors[last.detector].sensor,
            "searcher": last.searcher,
            "status": last.status,
            "look": last.look,
        },
        "skipped": {reason: count for reason, count in sorted(search.skipped.items()) if count},
        "time": iso_time(progress.time),
        "readings": progress.readings,
        "revision": progress.revision,
        "epoch": progress.epoch,
    }
    if search.drift:
        estimate["drift"] = search.drift.belief.summary()
    if wasted := uncredited(search.tracks.values()):
        estimate["uncredited"] = wasted
    return estimate


def _no_advice() -> dict[str, Any]:
    return {"next": None, "suggested": [], "searcher": None}


def _advice(search: Search, detector: Detector, suggest: int) -> dict[str, Any]:
    """The best place for the sensor's next look, and the best cells from where its searcher stands.

    Where several sweep at once, the cells are those around the best place, or they would follow each report.
    """
    belief = search.ledger.belief
    best, grid = belief.best_look(detector, search.keep_out(detector.sensor)), belief.grid
    if not best.value:
        return _no_advice()
    points, values, searcher = [(best.x, best.y)], [best.value], None
    if reported := [last for (sensor, _), last in search.searchers.items() if sensor == detector.sensor]:
        x, y, searcher = reported[-1].x, reported[-1].y, reported[-1].searcher
        if detector.sweeps and len(reported) > 1:
            x, y, searcher = best.x, best.y, None
        cells, chances = search.best_cells(detector, grid, x, y, suggest)
        points += map(grid.centre, cells.tolist())
        values += np.minimum(chances, 1).tolist()
    places = grid.places(points)
    for place, value in zip(places, values, strict=True):
        place["value"] = value
    return {"next": places[0] | {"sensor": detector.sensor}, "suggested": places[1:], "searcher": searcher}
