"""Each area's figures: its probability (POA), how well it has been searched (POD), and its probability by size."""

import csv
import io
from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely

from stream.estimators.search.maps.snapshot import Snapshot
from stream.estimators.search.polygons import shape_cells
from stream.inference.arrays import Floats
from stream.inference.grids.grid import Box, Grid
from stream.readings.times import iso_time

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


@dataclass(frozen=True, slots=True)
class Area:
    """A named part of the ground, as it stands in a snapshot."""

    name: str
    shape: Any
    box: Box
    shares: Floats
    """How much of each cell of the box belongs to it."""
    poa: float
    pod: float
    """The chance that all looks so far would have found a target that is here."""
    size: float
    """In km² on the Earth, and else in the grid's units."""

    @property
    def density(self) -> float:
        return self.poa / self.size

    @property
    def figures(self) -> dict[str, Any]:
        return {"area": self.name, "poa": self.poa, "pod": self.pod, "size": self.size, "density": self.density}


def areas_of(snapshot: Snapshot) -> list[Area]:
    """The areas, with the highest probability for its size first."""
    grid, areas = Grid(snapshot.x, snapshot.y, snapshot.cell, *snapshot.probability.shape), []
    for name, packed in snapshot.areas().items():
        shape, (box, shares) = shapely.from_wkb(packed), shape_cells(packed, grid)
        poa, pod = min(float((snapshot.probability[box.slices] * shares).sum()), 1.0), 0.0
        if snapshot.pod_maps:
            before, unfound = (float((layer[box.slices] * shares).sum()) for layer in snapshot.pod_maps)
            pod = float(np.clip(round(1 - unfound / before, 12), 0, 1)) if before else 0.0
        areas.append(Area(name, shape, box, shares, poa, pod, shape.area / (1e6 if snapshot.crs else 1)))
    return sorted(areas, key=lambda area: -float(f"{area.density:.9g}"))


def rest_of(snapshot: Snapshot, areas: list[Area]) -> float:
    """The chance that the target is in none of them, on the grid or off it."""
    covered = np.zeros(snapshot.probability.shape)
    for area in areas:
        covered[area.box.slices] += area.shares
    return max(1 - float((snapshot.probability * np.minimum(covered, 1)).sum()), 0.0)


def areas_summary(snapshot: Snapshot) -> dict[str, Any]:
    areas = areas_of(snapshot)
    return {
        "areas": [area.figures for area in areas],
        "rest": rest_of(snapshot, areas),
        "time": iso_time(snapshot.time),
    }


def as_csv(columns: list[str], rows: list[dict[str, Any]]) -> bytes:
    """A name that a spreadsheet would take for a formula gets an apostrophe before it."""

    def cell(value: Any) -> Any:
        if isinstance(value, float):
            return f"{value:.6g}"
        return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_STARTS) else value

    file = io.StringIO()
    csv.writer(file).writerows([columns, *([cell(row.get(column)) for column in columns] for row in rows)])
    return file.getvalue().encode()


def areas_csv(snapshot: Snapshot) -> bytes:
    return as_csv(["area", "poa", "pod", "size", "density"], [area.figures for area in areas_of(snapshot)])
