"""Sums up a search as its estimate."""

from collections.abc import Sequence
from typing import Any

from stream.estimators.search.looks import Detector
from stream.estimators.search.reasons import uncredited
from stream.estimators.search.search import Search
from stream.readings.times import iso_time


def estimate_of(search: Search, detectors: Sequence[Detector], suggest: int) -> dict[str, Any]:
    """Each sensor has its own advice. That of the first also stands at the top, as `next` and `suggested`."""
    ledger, grid, progress, last = search.ledger, search.scene.geometry, search.progress, search.progress.last
    belief, found = ledger.belief, search.found
    peak, weight = belief.blend().peak()
    advice = {
        each.sensor: {"next": None, "suggested": [], "searcher": None} if found else _advice(search, each, suggest)
        for each in detectors
    }
    kinds = [look.kind for look in ledger.contacts.values()]
    estimate = {
        "success": belief.success,
        "outside": belief.outside,
        "peak": grid.place(*grid.centre(peak)) | {"probability": min(weight / belief.mass, 1.0)},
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
    if wasted := uncredited(search.tracks.values()):
        estimate["uncredited"] = wasted
    return estimate


def _advice(search: Search, detector: Detector, suggest: int) -> dict[str, Any]:
    """The best place for the sensor's next look, and the best cells from where its searcher stands.

    Where several sweep at once, the cells are those around the best place, or they would follow each report.
    """
    belief, grid = search.ledger.belief, search.scene.geometry
    best, worth = belief.blend(detector.sensor).best_look(detector, search.scene)
    cells, values, searcher = [best], [worth], None
    if reported := [last for (sensor, _), last in search.searchers.items() if sensor == detector.sensor]:
        x, y, searcher = reported[-1].x, reported[-1].y, reported[-1].searcher
        if detector.sweeps and len(reported) > 1:
            (x, y), searcher = grid.centre(best), None
        suggested, worths = search.best_cells(detector, x, y, suggest)
        cells, values = cells + suggested.tolist(), values + worths.tolist()
    places, mass = grid.places([grid.centre(cell) for cell in cells]), belief.mass
    for place, value in zip(places, values, strict=True):
        place["value"] = min(value / mass, 1.0)
    return {"next": places[0] | {"sensor": detector.sensor}, "suggested": places[1:], "searcher": searcher}
