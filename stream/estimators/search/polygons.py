"""Lays GeoJSON polygons on a grid, by the exact share of each cell that they cover."""

import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from stream.errors import ConfigError, UnreadableError
from stream.estimators.search.geometry import Geometry
from stream.inference.arrays import Floats
from stream.readings.fields import number

Document = Path | dict[str, Any]


def _features(document: Any) -> list[Any]:
    if document["type"] == "FeatureCollection":
        return list(document["features"])
    return [document if document["type"] == "Feature" else {"geometry": document}]


def _on_plane(shape: Any, geometry: Geometry) -> Any:
    def project(points: Floats) -> Floats:
        if not np.isfinite(points).all():
            raise ValueError("a coordinate is not a finite number")
        if geometry.crs is None:
            return points
        if (np.abs(points) > (360, 90)).any():
            raise ValueError("coordinates must be longitude and latitude in degrees, in that order")
        return np.column_stack(geometry.to_plane(points[:, 1], points[:, 0]))

    return shapely.make_valid(shapely.transform(shape, project))


def _areas(document: Document, geometry: Geometry, key: str) -> Iterator[tuple[str, Any, float]]:
    """Each feature that has an area: where it is written, its shape, and its property `key`, or NaN."""
    place = name = str(document) if isinstance(document, Path) else "polygons"
    found = False
    try:
        features = _features(json.loads(document.read_bytes()) if isinstance(document, Path) else document)
        for position, feature in enumerate(features, 1):
            place = f"{name}, feature {position}"
            shape = feature["geometry"] and _on_plane(shapely.geometry.shape(feature["geometry"]), geometry)
            if shape and shape.area > 0:
                found = True
                yield place, shape, number((feature.get("properties") or {}).get(key))
    except KeyError as error:
        raise ConfigError(f"{place}: not GeoJSON: it has no {error}") from None
    except UnreadableError as error:
        raise ConfigError(f"{place}: {key}: {error}") from None
    except (OSError, ValueError, TypeError, AttributeError, RecursionError, shapely.errors.ShapelyError) as error:
        raise ConfigError(f"{place}: not GeoJSON: {error}") from None
    if not found:
        raise ConfigError(f"{name}: it holds no polygon")


def _coverage(shape: Any, geometry: Geometry) -> tuple[tuple[slice, slice], Floats]:
    west, south, east, north = shape.bounds
    rows, columns = geometry.box(west, south, east, north, 0).slices
    xs, ys = np.meshgrid(geometry.xs[columns], geometry.ys[rows])
    half = geometry.cell / 2
    shape = shape.buffer(0)  # Mending a shape can leave stray lines in it.
    shapely.prepare(shape)
    covered = shapely.contains_xy(shape, xs, ys).astype(np.float64)
    edge = shapely.contains_xy(shape.boundary.buffer(1.5 * half), xs, ys)
    cells = shapely.box(xs[edge] - half, ys[edge] - half, xs[edge] + half, ys[edge] + half)
    covered[edge] = shapely.area(shapely.intersection(cells, shape)) / geometry.cell**2
    return (rows, columns), np.minimum(covered, 1)


def polygon_prior(document: Document, geometry: Geometry) -> Floats:
    """Each feature's `weight` is spread evenly over it. With no weights at all, they are the features' areas."""
    areas = list(_areas(document, geometry, "weight"))
    weighted = not all(math.isnan(weight) for _, _, weight in areas)
    cells, total = np.zeros(geometry.shape), 0.0
    for place, shape, weight in areas:
        if weighted and not weight >= 0:
            raise ConfigError(f"{place}: it needs a weight of 0 or more, since weights are given")
        block, covered = _coverage(shape, geometry)
        cells[block] += covered * geometry.cell**2 * (weight / shape.area if weighted else 1)
        total += weight if weighted else shape.area
    if not 0 < total < math.inf:
        raise ConfigError(f"{areas[0][0]}: the weights must have a positive, finite sum")
    return cells / total


def polygon_terrain(document: Document, geometry: Geometry) -> Floats:
    """Each feature's `factor` holds within it, and 1 elsewhere. Where features overlap, the lowest counts."""
    areas = list(_areas(document, geometry, "factor"))
    for place, _, factor in areas:
        if not 0 <= factor <= 1:
            raise ConfigError(f"{place}: it needs a factor from 0 to 1")
    terrain, free = np.ones(geometry.shape), np.ones(geometry.shape)
    for _, shape, factor in sorted(areas, key=lambda area: area[2]):
        block, covered = _coverage(shape, geometry)
        taken = np.minimum(covered, free[block])
        terrain[block] -= taken * (1 - factor)
        free[block] -= taken
    return np.maximum(terrain, 0)
