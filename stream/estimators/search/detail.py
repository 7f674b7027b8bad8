"""What a person may want to see of a search, beyond its estimate."""

import math
from collections.abc import Iterable
from dataclasses import asdict
from itertools import pairwise
from typing import Any

import numpy as np

from stream.estimators.search.drift.detail import drift_detail
from stream.estimators.search.looks import CLUES, CONTACTS, Detector, Look
from stream.estimators.search.reasons import reason_for
from stream.estimators.search.search import Search
from stream.estimators.search.tracks import Track
from stream.inference.grids.fixes import TIME, X, Y
from stream.inference.grids.strides import END_TIME, END_X, END_Y, START_TIME, START_X, START_Y, STATUS, STATUSES, WILD

_POINTS = 4000
"""Of all tracks together, about. The ends of each run come on top."""
_MOST_LOOKS = 5000
_LEAD_ORDER = ("confirmed", "open", "clue", "dismissed", "ruled_out")


def detail_of(search: Search, detectors: Iterable[Detector]) -> dict[str, Any]:
    """Every list is complete, but for separate looks, of which `ledger.looks` counts all and the newest are listed."""
    ledger, grid = search.ledger, search.ledger.belief.grid
    tracks = sorted((track for track in search.tracks.values() if len(track.fixes)), key=lambda t: t.fixes[-1, TIME])
    stride = math.ceil(sum(track.stretch_count for track in tracks) / _POINTS) or 1
    entries = [look for look in ledger.looks.values() if look.kind != "stretch"]
    looks = [look for look in entries if look.kind == "look"]
    leads = sorted(ledger.contacts.values(), key=lambda look: (_LEAD_ORDER.index(look.kind), -look.id))

    def listed(look: Look) -> dict[str, Any]:
        who = {"id": look.id, "sensor": ledger.detectors[look.detector].sensor or None, "searcher": look.searcher}
        return who | {"x": look.x, "y": look.y, "time": look.time}

    def lead(look: Look) -> dict[str, Any]:
        figures = {"error": look.error, "probability": look.probability, "status": look.kind, "note": look.name}
        return listed(look) | grid.place(look.x, look.y) | figures

    def separate(look: Look) -> dict[str, Any]:
        cells = None if look.cells is None else len(look.cells) // 8
        return listed(look) | {"cells": cells, "radius": _radius(ledger.detectors[look.detector])}

    return {
        "grid": asdict(grid) | {"crs": grid.crs},
        "tracks": [_drawn(search, track, stride) for track in tracks],
        "searchers": [
            {"sensor": sensor, "searcher": name, "time": last.time, "status": last.status}
            | grid.place(last.x, last.y)
            | {"reason": reason_for(last.status, ledger.detectors[last.detector])}
            for (sensor, name), last in sorted(search.searchers.items())
        ],
        "looks": [separate(look) for look in looks[-_MOST_LOOKS:]],
        "contacts": [lead(look) for look in leads if look.kind in CONTACTS],
        "clues": [lead(look) for look in leads if look.kind in CLUES],
        "debriefs": [listed(look) | {"area": look.name, "pod": look.probability} for look in entries if look.shape],
        "areas_named": bool(search.site.named_areas(search.progress.drawings)),
        "drift": search.drift and drift_detail(search.drift),
        "success": [list(point) for point in search.progress.curve],
        "sensors": {
            each.sensor: {"working": ledger.belief.working(each.sensor)}
            | ({"width": each.width} if each.sweeps else {"p0": each.p0, "radius": _radius(each)})
            for each in detectors
        },
        "ledger": {
            "size": search.size,
            "limit": search.limit,
            "sealed_before": search.progress.sealed,
            "looks": len(looks),
        },
    }


def _radius(detector: Detector) -> float | None:
    """Where a separate look's chance has halved, or ends. None if it is the same everywhere."""
    radius = min(detector.reach, math.log(2) / detector.fading if detector.fading else math.inf)
    return radius if radius < math.inf else None


def _drawn(search: Search, track: Track, stride: int) -> dict[str, Any]:
    """A track as runs of stretches with one status, of which long ones are thinned."""
    table, runs = track.stretches, []
    status, starts, ends = table[:, STATUS], table[:, START_TIME], table[:, END_TIME]
    joined = (status[1:] == status[:-1]) & (starts[1:] == ends[:-1]) & (status[1:] != WILD)
    edges = [0, *(np.flatnonzero(~joined) + 1).tolist(), len(table)] if len(table) else []
    reasons = [reason_for(each, track.detector) for each in STATUSES]
    for first, end in pairwise(edges):
        line = [*table[first:end:stride, [START_X, START_Y]].tolist(), table[end - 1, [END_X, END_Y]].tolist()]
        span, code = {"start": float(starts[first]), "end": float(ends[end - 1])}, int(status[first])
        runs.append({"status": STATUSES[code], "reason": reasons[code], **span, "points": line})
    sensor, searcher = track.detector.sensor, track.key[1]
    time, x, y = track.fixes[-1, [TIME, X, Y]].tolist()
    last = search.searchers.get((sensor, searcher))
    who = {"sensor": sensor, "searcher": searcher, "track": track.key[2] or None, "width": track.detector.width}
    return who | {"x": x, "y": y, "time": time, "status": last.status if last else "waiting", "runs": runs}
