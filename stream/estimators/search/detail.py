"""What people and planners want of a search beyond its estimate."""

import math
from collections.abc import Iterable
from dataclasses import asdict
from itertools import islice, pairwise
from typing import Any, cast

import numpy as np

from stream.estimators.search.looks import Detector, Look
from stream.estimators.search.maps.snapshot import Searcher, Snapshot, Sweeper
from stream.estimators.search.search import Search
from stream.estimators.search.tracks import Track
from stream.inference.grids.curves import Curve
from stream.inference.grids.fixes import TIME, X, Y
from stream.inference.grids.strides import END_TIME, END_X, END_Y, START_TIME, START_X, START_Y, STATUS, STATUSES, WILD

_MOST_LISTED = 200
_MOST_POINTS = 4000


def snapshot_of(search: Search, detectors: Iterable[Detector], now: float) -> Snapshot:
    belief, grid = search.ledger.belief, search.scene.geometry
    east, north, _, _, spreading = search.ledger.course.knot(now).rates()
    sweepers = {
        each.sensor: Sweeper(
            each.width, cast(Curve, each.curve), each.max_speed, each.ground(search.scene), belief.working(each.sensor)
        )
        for each in detectors
        if each.sweeps
    }
    searchers = tuple(Searcher(name, sensor, last.x, last.y) for (sensor, name), last in search.searchers.items())
    return Snapshot(
        belief.probabilities(), grid.x, grid.y, grid.cell, grid.crs, now, sweepers, searchers, (east, north), spreading
    )


def detail_of(search: Search, detectors: Iterable[Detector]) -> dict[str, Any]:
    ledger, grid = search.ledger, search.scene.geometry
    tracks = [track for track in search.tracks.values() if len(track.fixes)]
    tracks = sorted(tracks, key=lambda track: track.fixes[-1, TIME])[-_MOST_LISTED:]
    looks = islice((look for look in reversed(ledger.looks.values()) if look.kind == "look"), _MOST_LISTED)

    def listed(look: Look) -> dict[str, Any]:
        who = {"id": look.id, "sensor": ledger.detectors[look.detector].sensor, "searcher": look.searcher}
        return who | {"x": look.x, "y": look.y, "time": look.time}

    return {
        "grid": asdict(grid) | {"crs": grid.crs},
        "tracks": [_drawn(search, track, _MOST_POINTS // len(tracks)) for track in tracks],
        "looks": [listed(look) | {"cells": None if look.cells is None else len(look.cells) // 8} for look in looks][
            ::-1
        ],
        "contacts": [
            listed(look)
            | grid.place(look.x, look.y)
            | {"error": look.error, "probability": look.probability, "status": look.kind}
            for look in list(ledger.contacts.values())[-_MOST_LISTED:]
        ],
        "success": [list(point) for point in search.progress.curve],
        "sensors": {each.sensor: {"working": ledger.belief.working(each.sensor)} for each in detectors},
        "ledger": {"size": search.size, "limit": search.limit, "sealed_before": search.progress.sealed},
    }


def _drawn(search: Search, track: Track, points: int) -> dict[str, Any]:
    """A track as runs of stretches with one status. Long runs are thinned, and of too many the newest are kept."""
    table, runs = track.stretches, []
    stride = math.ceil(2 * len(table) / points) or 1
    status, starts, ends = table[:, STATUS], table[:, START_TIME], table[:, END_TIME]
    joined = (status[1:] == status[:-1]) & (starts[1:] == ends[:-1]) & (status[1:] != WILD)
    edges = [0, *(np.flatnonzero(~joined) + 1).tolist(), len(table)][-(points // 3) :] if len(table) else []
    for first, end in pairwise(edges):
        line = [*table[first:end:stride, [START_X, START_Y]].tolist(), table[end - 1, [END_X, END_Y]].tolist()]
        span = {"start": float(starts[first]), "end": float(ends[end - 1])}
        runs.append({"status": STATUSES[int(status[first])], **span, "points": line})
    sensor, searcher = track.detector.sensor, track.key[1]
    time, x, y = track.fixes[-1, [TIME, X, Y]].tolist()
    last = search.searchers.get((sensor, searcher))
    who = {"sensor": sensor, "searcher": searcher, "width": track.detector.width}
    return who | {"x": x, "y": y, "time": time, "status": last.status if last else "waiting", "runs": runs}
