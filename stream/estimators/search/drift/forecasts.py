"""Forecast files, cut down to the surroundings of a search and placed on its plane."""

import math
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import numpy as np
from xxhash import xxh3_64_hexdigest

from stream.errors import ConfigError
from stream.estimators.search.drift.grib import read_grib
from stream.estimators.search.drift.mesh import Mesh
from stream.estimators.search.drift.netcdf import open_netcdf
from stream.estimators.search.geometry import Geometry
from stream.estimators.search.packing import pack_arrays, unpack_arrays
from stream.estimators.search.saved import SavedForecast
from stream.inference.arrays import Bools, Floats, Ints
from stream.inference.particles.fields import Bounds, VelocityField, mesh_indices, mesh_places

SURROUNDINGS = 400_000.0
"""How far beyond the grid forecasts and coasts are read."""
_MOST_VALUES = 1 << 24
_LATTICE_SIDE = 81
_NODES_TO_EXTEND = 2
_WIDEST_COLUMN = 10.0
"""Degrees. A row with no greater gap goes round the world."""
_FASTEST = {"current": 15.0, "wind": 150.0}
_NEAR_A_POLE = 200_000.0
_METRES_A_DEGREE = 111_195.0


@dataclass(frozen=True, slots=True, eq=False)
class Forecast:
    """One file's current or wind."""

    cause: str
    name: str
    digest: str
    velocities: VelocityField
    land: Any = None
    """Where a current has no values, as a shape on the plane."""
    doubt: str = ""
    until: float = math.inf
    """When it was taken out of the config."""
    _saved: dict[tuple[float, ...], SavedForecast] = field(default_factory=dict, init=False)

    @property
    def period(self) -> tuple[float, float]:
        times = self.velocities.times
        return (float(times[0]), float(times[-1])) if len(times) else (-math.inf, math.inf)

    def save(self, bounds: Bounds, start: float, end: float) -> SavedForecast:
        spacing, times = self.velocities.frame[2] / 4, self.velocities.times
        corners = np.floor(np.reshape(bounds, (2, 2)) / spacing) + np.array([[-1], [2]])
        west, south, east, north = (corners.ravel() * spacing).tolist()
        if (key := (west, south, east, north, *times.searchsorted([start, end]).tolist())) not in self._saved:
            part = self.velocities.excerpt((west, south, east, north), start, end)
            arrays = pack_arrays({each.name: getattr(part, each.name) for each in fields(part)})
            self._saved.clear()
            self._saved[key] = SavedForecast(
                cause=self.cause, name=self.name, digest=self.digest, arrays=arrays, until=self.until
            )
        return self._saved[key]

    @classmethod
    def restore(cls, saved: SavedForecast) -> "Forecast":
        return cls(
            saved.cause, saved.name, saved.digest, VelocityField(**unpack_arrays(saved.arrays)), until=saved.until
        )


def read_forecast(path: Path, cause: str, factor: float, grid: Geometry) -> Forecast:
    try:
        with _opened(path, cause) as mesh:
            velocities, land = _placed(mesh, cause, factor, grid)
    except ConfigError as error:
        raise ConfigError(f"{path}: {error}") from None
    except (OSError, ValueError, TypeError, IndexError, KeyError, RuntimeError) as error:
        raise ConfigError(f"{path} cannot be read as a forecast; is it damaged or incomplete? {error}") from None
    digest = xxh3_64_hexdigest(b"".join(getattr(velocities, each.name).tobytes() for each in fields(velocities)))
    return Forecast(cause, path.name, digest, velocities, land, mesh.doubt)


def _opened(path: Path, cause: str) -> AbstractContextManager[Mesh]:
    with path.open("rb") as file:
        start = file.read(256)
    if start.startswith((b"CDF", b"\x89HDF")):
        return open_netcdf(path, cause, classic=start.startswith(b"CDF"))
    if b"GRIB" in start:
        return nullcontext(read_grib(path, cause))
    raise ConfigError("it is neither NetCDF nor GRIB; if it is compressed, unpack it first")


def _placed(mesh: Mesh, cause: str, factor: float, grid: Geometry) -> tuple[VelocityField, Any]:
    for reach, rows, columns in _crops(mesh, grid):  # noqa: B007
        if len(rows) * len(columns) * max(len(mesh.times), 1) <= _MOST_VALUES:
            break
    else:
        raise ConfigError(f"it has over {_MOST_VALUES:,} values on the grid alone; ask for fewer times or nodes")
    lat, lon = (each[np.ix_(rows, columns)] for each in np.broadcast_arrays(mesh.lat, mesh.lon))
    nodes = np.stack(grid.to_plane(lat, lon), -1)
    times, order = np.unique(mesh.times, return_index=True)
    values = mesh.read(rows, columns)[order if len(order) else slice(None)]
    if not (np.isfinite(nodes).all() and np.isfinite(times).all()):
        raise ConfigError("some of its places or times are missing")
    absent: Any = np.isnan(values).any(-1)
    if (empty := absent.all((1, 2))).all():
        raise ConfigError("it has no values near the grid")
    if empty.any():
        times, values, absent = times[~empty], values[~empty], absent[~empty]
    if (fastest := np.nanmax(np.abs(values))) > _FASTEST[cause]:
        raise ConfigError(f"it has a {cause} of {fastest:.4g} m/s; are its units or its fill value wrong?")
    known, dry = _fill(values, absent), absent.all(0)
    lattice, frame = _lattice(nodes, mesh.axes, reach, grid)
    velocities = VelocityField(times, np.ascontiguousarray(values * factor, np.float32), known, lattice, frame)
    return velocities, _land(nodes, dry) if cause == "current" and dry.any() else None


def _crops(mesh: Mesh, grid: Geometry) -> Iterator[tuple[float, Ints, Ints]]:
    """How far from the grid's middle to read, and the rows and columns that takes, from more to less."""
    assert grid.lat is not None and grid.lon is not None
    if min(np.broadcast_shapes(mesh.lat.shape, mesh.lon.shape)) < 2:
        raise ConfigError("it needs at least two rows and two columns")
    east = (mesh.lon - grid.lon + 180) % 360 - 180
    lat, middle = np.radians(mesh.lat), math.radians(grid.lat)
    cosine = np.sin(lat) * math.sin(middle) + np.cos(lat) * math.cos(middle) * np.cos(np.radians(east))
    # A file of the whole world has a seam, which must not lie near the search, and may repeat columns beside it.
    row = east[np.nanargmax(cosine) // cosine.shape[1] % len(east)]
    rising, order = np.unique(row.round(4), return_index=True)
    if len(east) > 1 and not np.diff(rising, prepend=-180, append=180).max() < _WIDEST_COLUMN:
        order = np.arange(len(row))
    elif np.median(np.diff(order)) < 0:  # Components along the mesh keep to its own direction.
        order = order[::-1]
    distance = np.degrees(np.arccos(np.clip(cosine[:, order], -1, 1))) * _METRES_A_DEGREE
    radius = math.hypot(*grid.shape) * grid.cell / 2
    if (90 - abs(grid.lat)) * _METRES_A_DEGREE < radius + _NEAR_A_POLE and not np.ptp(mesh.lat, axis=-1).any():
        raise ConfigError("latitudes and longitudes interpolate badly so near a pole; use a projected file")
    if not (nearest := np.nanmin(distance)) < radius + SURROUNDINGS:
        area = f"latitudes {mesh.lat.min():.4g} to {mesh.lat.max():.4g}"
        area += f" and longitudes {mesh.lon.min():.4g} to {mesh.lon.max():.4g}"
        raise ConfigError(f"it covers {area}, which is {nearest / 1000:,.0f} km from the grid")
    for share in (1, 0.5, 0.25, 0.1, 0):
        near = distance <= (reach := max(radius + share * SURROUNDINGS, nearest))
        rows, columns = (np.flatnonzero(near.any(axis)) for axis in (1, 0))
        rows = np.arange(max(rows[0] - 1, 0), min(rows[-1] + 2, len(near)))
        yield reach, rows, order[max(columns[0] - 1, 0) : columns[-1] + 2]


def _fill(values: Floats, absent: Bools) -> Bools:
    """Gives each empty node the nearest value, as a real shore lies beyond a model's. Says which had one near."""
    known = np.ones(absent.shape[1:], np.bool_)
    for moment in np.flatnonzero(absent.any((1, 2))):
        if not moment or (absent[moment] != absent[moment - 1]).any():
            from scipy.ndimage import distance_transform_edt

            distance, nearest = distance_transform_edt(absent[moment], return_indices=True)
            known &= distance <= _NODES_TO_EXTEND + 1
        values[moment] = values[moment][*nearest]
    return known


def _lattice(nodes: Floats, axes: tuple[float, float] | None, reach: float, grid: Geometry) -> tuple[Any, Floats]:
    border = np.abs(nodes[1, 1] - nodes[0, 0]).max()
    low, high = np.maximum(nodes.min((0, 1)) - border, -reach), np.minimum(nodes.max((0, 1)) + border, reach)
    spacing = (high - low).max() / (_LATTICE_SIDE - 1)
    xs, ys = np.meshgrid(
        *(low[axis] + spacing * np.arange(max(round((high - low)[axis] / spacing), 1) + 1) for axis in (0, 1))
    )
    places = np.column_stack([xs.ravel(), ys.ravel()])
    indices = mesh_indices(nodes, places)
    if axes:
        _, first, second = mesh_places(nodes, np.clip(indices, 0, np.array(nodes.shape[1::-1]) - 1))
        first, second = first * axes[0], second * axes[1]
    else:
        lat, lon = grid.to_earth(*places.T)
        second = places - np.column_stack(grid.to_plane(np.maximum(lat - 1e-3, -90), lon))
        first = second[:, ::-1] * [1, -1]
    directions = [each / np.maximum(np.hypot(*each.T), 1e-9)[:, None] for each in (first, second)]
    return np.hstack([indices, *directions]).reshape(*xs.shape, 6).astype(np.float32), np.append(low, spacing)


def _land(nodes: Floats, dry: Bools) -> Any:
    """Each node stands for the cell around it."""
    import shapely

    from stream.inference.planning.shares import shape_of

    return shapely.transform(shapely.segmentize(shape_of(dry), 1), lambda corners: mesh_places(nodes, corners - 0.5)[0])
