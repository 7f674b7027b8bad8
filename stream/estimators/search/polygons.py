"""Lays polygons and lines on a grid, as priors, terrain and areas."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from stream.errors import ConfigError
from stream.estimators.search.features import Document, MapFeature, polygons_of, read_features
from stream.estimators.search.geometry import Geometry
from stream.inference.arrays import Floats
from stream.inference.grids.grid import Box, Grid
from stream.inference.grids.outlines import lengths_in_cells
from stream.inference.planning.shares import edges_of, shares_of
from stream.inference.planning.swaths import Raster

_OFF_CENTRE = 1e-6, 1.618e-6
"""In cells. It puts a centre that lies on the border of two areas into one of them."""
_MOST_ROUNDING = 0.1
_SIGMAS = 4


def coverage(shape: Any, grid: Grid) -> tuple[Box, Floats]:
    """The cells around a shape, and the exact share of each that it covers."""
    west, south, east, north = shape.bounds
    box = grid.box(west, south, east, north, 0)
    west, south = grid.bounds[0] + box.column * grid.cell, grid.bounds[1] + box.row * grid.cell
    size = box.row_end - box.row, box.column_end - box.column
    return box, shares_of(polygons_of(shape), Raster(np.array([west, south]), grid.cell, size))


def shape_cells(packed: bytes, grid: Grid) -> tuple[Box, Floats]:
    """Like `coverage`, from WKB, but a cell belongs wholly to the area that holds its centre.

    So a debrief credits its area with exactly its POD, and the neighbours with none. An area that is too small or
    narrow for that keeps its exact shares.
    """
    shape = shapely.from_wkb(packed)
    box, shares = coverage(shape, grid)
    rows, columns = box.slices
    xs, ys = grid.xs[columns] + _OFF_CENTRE[0] * grid.cell, grid.ys[rows] + _OFF_CENTRE[1] * grid.cell
    whole = shapely.contains_xy(shape, xs, ys[:, None]).astype(np.float64)
    return box, whole if abs(whole.sum() - shares.sum()) <= _MOST_ROUNDING * shares.sum() else shares


def _with_area(document: Document, geometry: Geometry, *keys: str) -> list[tuple[MapFeature, float]]:
    """Each feature that has an area, with the first of these properties, or NaN."""
    found = []
    for feature in read_features(document, geometry):
        value = feature.number(*keys)
        if feature.shape.area > 0:
            found.append((feature, value))
        elif value >= 0:
            advice = "use the prior `lines`" if keys[0] == "weight" else "buffer it into a polygon"
            raise ConfigError(f"{feature.place}: it has a {keys[0]} but no area; for a line, {advice}")
    if not found:
        raise ConfigError(f"{document if isinstance(document, Path) else 'polygons'}: it holds no polygon")
    return found


def _densities(weighted: list[tuple[MapFeature, float]], sizes: list[float]) -> Floats:
    """The probability in each unit of each feature's size. With no weights at all, it is the same for all."""
    weights = np.array([weight for _, weight in weighted])
    if np.isnan(weights).all():
        weights = np.array(sizes)
    for (feature, _), weight in zip(weighted, weights, strict=True):
        if not weight >= 0:
            raise ConfigError(f"{feature.place}: it needs a weight of 0 or more, since weights are given")
    if not 0 < weights.sum() < math.inf:
        raise ConfigError(f"{weighted[0][0].place}: the weights must have a positive, finite sum")
    densities: Floats = weights / weights.sum() / sizes
    return densities


def polygon_prior(document: Document, geometry: Geometry) -> Floats:
    """Each feature's `weight` is spread evenly over it."""
    areas, cells = _with_area(document, geometry, "weight", "poa"), np.zeros(geometry.shape)
    for (feature, _), density in zip(areas, _densities(areas, [each.shape.area for each, _ in areas]), strict=True):
        box, covered = coverage(feature.shape, geometry)
        cells[box.slices] += covered * geometry.cell**2 * density
    return cells


def line_prior(document: Path, sigma: float, geometry: Geometry) -> Floats:
    """Each line's `weight` is spread evenly along it, and normally to each side."""
    from scipy.ndimage import gaussian_filter

    features = [feature for feature in read_features(document, geometry) if feature.lines.length > 0]
    if not features:
        raise ConfigError(f"{document}: it holds no line")
    weighted = [(feature, feature.number("weight", "poa")) for feature in features]
    densities = _densities(weighted, [feature.lines.length for feature in features])
    cell = geometry.cell
    margin = min(math.ceil(_SIGMAS * sigma / cell), max(geometry.shape) // 2) + 1
    west, south, east, north = np.add(geometry.bounds, np.array([-1, -1, 1, 1]) * margin * cell)
    near = shapely.clip_by_rect([feature.lines for feature in features], west, south, east, north)
    lines, owners = shapely.get_parts(near, return_index=True)
    edges, line = edges_of(lines)
    size = geometry.rows + 2 * margin, geometry.columns + 2 * margin
    cells = lengths_in_cells((edges - (west, south) * 2) / cell, densities[owners[line]] * cell, size)
    if not cells.any():
        raise ConfigError(f"{document}: it does not overlap the grid; are its coordinates in the right order?")
    spread: Floats = gaussian_filter(cells, min(sigma / cell, max(size)), mode="constant", truncate=_SIGMAS)
    return spread[margin:-margin, margin:-margin]


def polygon_terrain(document: Path, geometry: Geometry) -> Floats:
    """Each feature's `factor` holds within it, and 1 elsewhere. Where features overlap, the lowest counts."""
    areas = _with_area(document, geometry, "factor")
    for feature, factor in areas:
        if not 0 <= factor <= 1:
            raise ConfigError(f"{feature.place}: it needs a factor from 0 to 1")
    terrain, free = np.ones(geometry.shape), np.ones(geometry.shape)
    for feature, factor in sorted(areas, key=lambda area: area[1]):
        box, covered = coverage(feature.shape, geometry)
        taken = np.minimum(covered, free[box.slices])
        terrain[box.slices] -= taken * (1 - factor)
        free[box.slices] -= taken
    if free.min() == 1:
        raise ConfigError(f"{document}: it does not overlap the grid; are its coordinates in the right order?")
    return np.maximum(terrain, 0)
