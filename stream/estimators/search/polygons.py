"""Lays GeoJSON polygons on a grid, by the exact share of each cell that they cover."""

import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from pyproj import Transformer
from pyproj.exceptions import ProjError

from stream.errors import ConfigError, UnreadableError
from stream.estimators.search.geometry import Geometry
from stream.inference.arrays import Floats
from stream.readings.fields import number

Document = Path | dict[str, Any]


def _features(document: Any) -> list[Any]:
    if document["type"] == "FeatureCollection":
        return list(document["features"])
    return [document if document["type"] == "Feature" else {"geometry": document}]


def _crs_of(document: Any) -> str | None:
    """GeoJSON is in degrees, but a GIS saves a projected layer as it is, and names its system."""
    name: str | None = ((document.get("crs") or {}).get("properties") or {}).get("name")
    return name


def _property(feature: Any, keys: tuple[str, ...]) -> float:
    properties = {str(key).lower(): value for key, value in (feature.get("properties") or {}).items()}
    return number(next((properties[key] for key in keys if key in properties), None))


def _on_plane(shape: Any, geometry: Geometry, crs: str | None) -> Any:
    def project(points: Floats) -> Floats:
        if not np.isfinite(points).all():
            raise ValueError("a coordinate is not a finite number")
        if geometry.crs is None:
            return points
        if crs:
            points = np.column_stack(Transformer.from_crs(crs, "OGC:CRS84", always_xy=True).transform(*points.T))
        if (np.abs(points) > (360, 90)).any():
            raise ValueError("coordinates must be longitude and latitude in degrees, in that order")
        return np.column_stack(geometry.to_plane(points[:, 1], points[:, 0]))

    return shapely.make_valid(shapely.transform(shape, project))


def _areas(document: Document, geometry: Geometry, *keys: str) -> Iterator[tuple[str, Any, float]]:
    """Each feature that has an area: where it is written, its shape, and the first of these properties, or NaN."""
    place = name = str(document) if isinstance(document, Path) else "polygons"
    found = False
    try:
        content = json.loads(document.read_bytes()) if isinstance(document, Path) else document
        for position, feature in enumerate(_features(content), 1):
            place = f"{name}, feature {position}"
            shape = feature["geometry"] and shapely.geometry.shape(feature["geometry"])
            shape, value = shape and _on_plane(shape, geometry, _crs_of(content)), _property(feature, keys)
            if shape and shape.area > 0:
                found = True
                yield place, shape, value
            elif value >= 0:
                raise ConfigError(f"{place}: it has a {keys[0]} but no area; buffer a line or point into a polygon")
    except ProjError:
        raise ConfigError(f"{place}: its crs is not known; export it as EPSG:4326") from None
    except KeyError as error:
        raise ConfigError(f"{place}: not GeoJSON: it has no {error}") from None
    except UnreadableError as error:
        raise ConfigError(f"{place}: {keys[0]}: {error}") from None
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
    areas = list(_areas(document, geometry, "weight", "poa"))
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


def polygon_terrain(document: Path, geometry: Geometry) -> Floats:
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
    if free.min() == 1:
        raise ConfigError(f"{document}: it does not overlap the grid; are its coordinates in the right order?")
    return np.maximum(terrain, 0)
