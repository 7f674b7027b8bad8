"""The areas and barriers of a search: those in the config's files, and those drawn while it runs.

Shapes are kept as WKB on the grid's plane, which can be saved, hashed and handed to another thread.
"""

import heapq
from collections import Counter
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from stream.config.search import SearchConfig
from stream.errors import ConfigError
from stream.estimators.search.geometry import Geometry
from stream.estimators.search.looks import Detector
from stream.estimators.search.maps.snapshot import Barrier
from stream.estimators.search.scene import Scene
from stream.inference.arrays import Bools
from stream.inference.grids.grid import Box, Grid

MOST_AREAS = 2000
_WIDTHS_A_SIDE = 12
"""A square this many sweep widths wide is a few hours' walk."""
_MOST_CUT, _LEAST_POA_CUT, _LEAST_CELLS_CUT = 60, 0.01, 4


class Drawings(msgspec.Struct):
    """What commands have added, by name. None hides one that a file has."""

    areas: dict[str, bytes | None] = {}
    barriers: dict[str, Barrier | None] = {}
    areas_used: bool = False
    """Whether an area has ever been drawn or debriefed, from when their figures are published."""


@dataclass(frozen=True, eq=False)
class Site:
    """The config's areas, barriers and sensors. Unlike the scene, it follows a new config at once."""

    filed_areas: dict[str, bytes]
    filed_barriers: dict[str, Barrier]
    detectors: dict[str, Detector]

    @classmethod
    def of(cls, config: SearchConfig, geometry: Geometry) -> "Site":
        barred: dict[Path, list[str]] = {}
        for name, sensor in config.sensors.items():
            for path in sensor.keep_out:
                barred.setdefault(path, []).append(name)
        barriers: dict[str, Barrier] = {}
        for path, sensors in barred.items():
            for name, shape in _read_barriers(path, geometry):
                barriers[_unused(name, barriers)] = Barrier(shape, tuple(sensors))
        detectors = {name: Detector.of(name, sensor, geometry) for name, sensor in config.sensors.items()}
        return cls(_read_areas(config.areas, geometry) if config.areas else {}, barriers, detectors)

    def named_areas(self, drawings: Drawings) -> dict[str, bytes]:
        return {name: shape for name, shape in {**self.filed_areas, **drawings.areas}.items() if shape}

    def areas(self, drawings: Drawings, scene: Scene) -> dict[str, bytes]:
        """The named areas or, while there are none, those cut from the prior."""
        narrowest = min((each.width for each in self.detectors.values() if each.sweeps), default=0.0)
        return self.named_areas(drawings) or _cut_areas(scene, narrowest)

    def barriers(self, drawings: Drawings) -> dict[str, Barrier]:
        return {name: barrier for name, barrier in {**self.filed_barriers, **drawings.barriers}.items() if barrier}


@lru_cache(16)
def barred_cells(shapes: tuple[bytes, ...], grid: Grid) -> Bools | None:
    """Whether each cell's centre is in one of these barriers. None if there are none."""
    if not shapes:
        return None
    import shapely

    barred = np.zeros(grid.shape, np.bool_)
    for shape in shapely.from_wkb(shapes):
        west, south, east, north = shape.bounds
        rows, columns = grid.box(west, south, east, north, 0).slices
        barred[rows, columns] |= shapely.intersects_xy(shape, grid.xs[columns], grid.ys[rows, None])
    return barred


def _unused(name: str, taken: dict[str, Any]) -> str:
    number = len(taken) + 1
    while (unique := name if name not in taken else f"{name} ({number})") in taken:
        number += 1
    return unique


def overlaps_grid(shape: Any, geometry: Geometry) -> bool:
    import shapely

    return not shapely.clip_by_rect(shape, *geometry.bounds).is_empty


def barrier_shape(features: list[Any], geometry: Geometry) -> Any:
    """Polygons as they are, and lines, such as a fence or a cliff, made just wide enough not to be crossed."""
    import shapely

    width = min(geometry.cell / 20, 1)
    lines = [each.lines.simplify(width / 2).buffer(width, cap_style="square", join_style="bevel") for each in features]
    parts = [part for part in [*(each.shape for each in features), *lines] if not part.is_empty]
    return parts[0] if len(parts) == 1 else shapely.union_all(parts)


def _read_barriers(path: Path, geometry: Geometry) -> list[tuple[str, bytes]]:
    from stream.estimators.search.features import read_features

    features = enumerate(read_features(path, geometry), 1)
    shapes = [(each.name or f"{path.stem} {number}", barrier_shape([each], geometry)) for number, each in features]
    if all(shape.is_empty for _, shape in shapes):
        raise ConfigError(f"{path}: it holds no polygon or line")
    swapped = geometry.crs and all(shape.is_empty or np.abs(shape.bounds).min() > 2e6 for _, shape in shapes)
    if swapped and not any(overlaps_grid(shape, geometry) for _, shape in shapes):
        raise ConfigError(f"{path}: it lies far from the grid; are its coordinates in the right order?")
    return [(name, shape.wkb) for name, shape in shapes if not shape.is_empty]


def _read_areas(path: Path, geometry: Geometry) -> dict[str, bytes]:
    from stream.estimators.search.features import read_polygons

    features = read_polygons(path, geometry)
    if len(features) > MOST_AREAS:
        raise ConfigError(f"{path}: it has {len(features):,} areas, and the limit is {MOST_AREAS:,}")
    names = [feature.name or str(number) for number, feature in enumerate(features, 1)]
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise ConfigError(f"{path}: {count} areas are called {name!r}; a debrief needs each to have its own name")
    if not any(overlaps_grid(feature.shape, geometry) for feature in features):
        raise ConfigError(f"{path}: it does not overlap the grid; are its coordinates in the right order?")
    return {name: feature.shape.wkb for name, feature in zip(names, features, strict=True)}


@lru_cache(8)
def _cut_areas(scene: Scene, width: float) -> dict[str, bytes]:
    """Halves the likeliest rectangle until each is a team's work or holds little, and numbers them as one reads.

    They depend on the prior alone, so that a plan and the debrief that follows it mean the same ground by a name.
    """
    import shapely

    grid, prior = scene.geometry, scene.prior
    rows, columns = np.flatnonzero(prior.any(axis=1)), np.flatnonzero(prior.any(axis=0))
    if not len(rows):
        return {}
    enough = max(1.5 * (_WIDTHS_A_SIDE * width / grid.cell) ** 2, _LEAST_CELLS_CUT**2)
    whole = Box(int(rows[0]), int(rows[-1]) + 1, int(columns[0]), int(columns[-1]) + 1)
    waiting, done = [(-1.0, whole)], list[Box]()
    while waiting and len(waiting) + len(done) < _MOST_CUT and -waiting[0][0] > _LEAST_POA_CUT:
        box = heapq.heappop(waiting)[1]
        if box.cells <= enough:
            done.append(box)
            continue
        row, column = (box.row + box.row_end) // 2, (box.column + box.column_end) // 2
        tall = box.row_end - box.row > box.column_end - box.column
        lower = box._replace(row_end=row) if tall else box._replace(column_end=column)
        upper = box._replace(row=row) if tall else box._replace(column=column)
        for half in lower, upper:
            # Rounded, so that equal halves tie on every machine.
            if poa := float(f"{prior[half.slices].sum():.6g}"):
                heapq.heappush(waiting, (-poa, half))
    boxes = sorted([*done, *(box for _, box in waiting)], key=lambda box: (-box.row_end, box.column))
    corners = np.array([(box.column, box.row, box.column_end, box.row_end) for box in boxes]) * grid.cell
    shapes = shapely.box(*(corners + grid.bounds[:2] * 2).T)
    return {f"A{number}": shape.wkb for number, shape in enumerate(shapes, 1)}
