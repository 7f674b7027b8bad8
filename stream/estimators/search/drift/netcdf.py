"""Reads a current or a wind from NetCDF that follows the CF conventions."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from stream.config.base import parse_duration
from stream.errors import ConfigError
from stream.estimators.search.drift.mesh import Mesh, nodes_of
from stream.inference.arrays import Floats, Ints

# Pairs of standard names, and then of the names that files without any use. The first that is there counts.
_PAIRS = {
    "current": (
        ("eastward_sea_water_velocity", "northward_sea_water_velocity"),
        ("surface_eastward_sea_water_velocity", "surface_northward_sea_water_velocity"),
        ("sea_water_x_velocity", "sea_water_y_velocity"),
        ("x_sea_water_velocity", "y_sea_water_velocity"),
        ("uo", "vo"),
        ("water_u", "water_v"),
    ),
    "wind": (("eastward_wind", "northward_wind"), ("x_wind", "y_wind"), ("u10", "v10"), ("ugrd10m", "vgrd10m")),
}
_LEVELS = {"current": 0.0, "wind": 10.0}
_METRES = {"m": 1.0, "cm": 0.01, "mm": 0.001, "km": 1e3}
_METRES |= {
    f"{prefix}met{ending}": size
    for prefix, size in (("", 1.0), ("centi", 0.01), ("kilo", 1e3))
    for ending in ("er", "re")
}
_LENGTH = re.compile(r"(\d*) *([a-z]+?)s?")
_AT_TEN_METRES = re.compile(r"(?<!\d)10(?!\d)")
_ENSEMBLE = re.compile(r"\bens|member|realization|^number\b")
_SPEED = re.compile(r"([a-z]+?)s?(?: ?(?:/|per) ?s[a-z]*|[ .]?s[a-z]*[*^]*-1)")
_EPOCH = re.compile(
    r"(\w+) since (\d+)-(\d+)-(\d+)(?:[ t]+(\d+)(?::(\d+))?(?::([\d.]+))?)? *(?:z|utc|gmt|([-+]?)(\d\d?):?(\d\d)?)?"
)


@dataclass(frozen=True, slots=True)
class _Variable:
    name: str
    dimensions: tuple[str, ...]
    attributes: dict[str, Any]
    stored: Any

    def text(self, key: str) -> str:
        value = self.attributes.get(key, "")
        return (value.decode(errors="replace") if isinstance(value, bytes) else str(value)).strip()

    def length(self, dimension: str) -> int:
        return int(self.stored.shape[self.dimensions.index(dimension)])

    def metres(self) -> float | None:
        """What its unit is, if that is a length such as `km` or `100 km`."""
        match = _LENGTH.fullmatch(self.text("units").lower())
        return int(match[1] or 1) * _METRES[match[2]] if match and match[2] in _METRES else None

    def values(self, part: Any = ..., only_valid: bool = False) -> Floats:
        """Unpacked, with NaN for no value. Subsets often keep a stale valid range on their coordinates."""
        stored, attributes = np.array(self.stored[part]), self.attributes
        signed, unsigned = stored.dtype, self.text("_Unsigned").lower() == "true"
        absent = np.abs(stored) > 1e30
        for key in attributes.keys() & {"_FillValue", "missing_value"}:
            absent |= np.isin(stored, np.asarray(attributes[key]).astype(signed))
        if unsigned:
            stored = stored.view(signed.str.replace("i", "u"))
        elif signed.kind == "i" and signed.itemsize > 1 and "_FillValue" not in attributes:
            absent |= stored == -np.iinfo(signed).max  # The library's own fill value.
        values = stored * np.float64(attributes.get("scale_factor", 1)) + np.float64(attributes.get("add_offset", 0))
        for key in attributes.keys() & {"valid_min", "valid_max", "valid_range"} if only_valid else ():
            limits = np.ravel(attributes[key])
            # They are meant to be packed like the values, and are taken as unpacked if their type says otherwise.
            own = values if limits.dtype.kind == "f" and signed.kind != "f" else stored
            limits = limits.astype(stored.dtype) if own is stored else limits
            absent |= (key != "valid_max") & (own < limits[0]) | (key != "valid_min") & (own > limits[-1])
        return np.where(absent, np.nan, values)


@contextmanager
def open_netcdf(path: Path, cause: str, classic: bool) -> Iterator[Mesh]:
    """The classic format and the one built on HDF5 each have a small library, where one for both is twice the size."""
    if classic:
        from scipy.io import netcdf_file

        with netcdf_file(path, mmap=False) as file:
            yield _mesh([_Variable(n, v.dimensions, v._attributes, v.data) for n, v in file.variables.items()], cause)
    else:
        import h5netcdf

        with h5netcdf.File(path, "r") as file:
            yield _mesh([_Variable(n, v.dimensions, dict(v.attrs), v) for n, v in file.variables.items()], cause)


def _mesh(variables: list[_Variable], cause: str) -> Mesh:
    named = {variable.name: variable for variable in variables}
    pair, along_mesh = _components(variables, cause)
    first = pair[0]
    if first.dimensions != pair[1].dimensions:
        raise ConfigError(f"{first.name} and {pair[1].name} are on staggered grids; use a file with both on one")
    plane, lat, lon, doubt = _nodes(first, named)
    clock = _clock(first, variables)
    moments = [name for name in (clock.dimensions if clock else ()) if first.length(name) > 1]
    kept = [*moments, *plane]
    levels = {name: _level(name, named, first, cause) for name in first.dimensions if name not in kept}

    def read(rows: Ints, columns: Ints) -> Floats:
        spans = {name: slice(at.min(), at.max() + 1) for name, at in zip(plane, (rows, columns), strict=True)}
        part = tuple((spans | levels).get(name, slice(None)) for name in first.dimensions)
        order = [[name for name in first.dimensions if name in kept].index(name) for name in kept]
        blocks = (each.values(part, only_valid=True).transpose(order) * _speed_unit(each) for each in pair)
        values = np.stack([nodes_of(block, rows - rows.min(), columns - columns.min()) for block in blocks], -1)
        return values if moments else values[None]

    # A component along an axis points to where that axis's coordinate rises.
    y, x = (-1.0 if name in named and np.diff(named[name].values()[:2]).sum() < 0 else 1.0 for name in plane)
    return Mesh(lat, lon, _times(clock) if clock else np.zeros(0), (x, y) if along_mesh else None, read, doubt)


def _components(variables: list[_Variable], cause: str) -> tuple[list[_Variable], bool]:
    """A weather model gives the same standard name to the wind at every height, or none to that at 10 m."""
    at_ten_metres = [each for each in variables if cause == "wind" and _AT_TEN_METRES.search(each.name)]
    for among, names in product((at_ten_metres, variables), _PAIRS[cause]):
        found = [[v for v in among if name in (v.text("standard_name"), v.name.lower())] for name in names]
        if all(found):
            return [each[0] for each in found], "x" in names[0].split("_")
    there = ", ".join(variable.name for variable in variables[:12])
    raise ConfigError(f"no variables have the standard names {' and '.join(_PAIRS[cause][0])}; it has {there}")


def _clock(velocity: _Variable, variables: list[_Variable]) -> _Variable | None:
    """When the values hold. A file made from GRIB also says when its model was run, and calls that `time`."""
    clocks = [
        each
        for each in variables
        if " since " in each.text("units")
        and set(each.dimensions) <= set(velocity.dimensions)
        and sum(length > 1 for length in each.stored.shape) <= 1
        and (each.dimensions or each.name in velocity.text("coordinates").split())
    ]

    def merit(clock: _Variable) -> tuple[int, bool, bool]:
        is_valid_time = clock.text("standard_name") != "forecast_reference_time"
        return math.prod(clock.stored.shape), is_valid_time, clock.dimensions == (clock.name,)

    return max(clocks, key=merit, default=None)


def _nodes(velocity: _Variable, named: dict[str, _Variable]) -> tuple[tuple[str, ...], Floats, Floats, str]:
    """The dimensions of rows and columns, the nodes' latitudes and longitudes, and any doubt about those."""
    own = [each for each in named.values() if each.dimensions and set(each.dimensions) <= set(velocity.dimensions)]

    def find(*names: str) -> _Variable | None:
        fitting = (v for v in own if {v.text("standard_name"), v.text("units"), v.name.lower()} & set(names))
        return next(fitting, None)

    lat, lon = (
        find(
            name, name[:3], *(f"degree{s}{end}" for s in ("", "s") for end in (f"_{way.lower()}", f"_{way[0]}", way[0]))
        )
        for name, way in (("latitude", "North"), ("longitude", "East"))
    )
    x, y = find("projection_x_coordinate", "grid_longitude"), find("projection_y_coordinate", "grid_latitude")
    listed = None
    if lat and lon and len(lat.dimensions) == len(lon.dimensions) == 1 and lat.dimensions != lon.dimensions:
        listed = lat.dimensions + lon.dimensions, lat.values()[:, None], lon.values()[None]
    elif lat and lon and len(lat.dimensions) == 2 and lat.dimensions == lon.dimensions:
        turned = y is not None and y.dimensions == lat.dimensions[1:]
        listed = (
            (lat.dimensions[::-1], lat.values().T, lon.values().T)
            if turned
            else (lat.dimensions, lat.values(), lon.values())
        )
    if not (x and y and (mapping := named.get(velocity.text("grid_mapping")))):
        if listed is None:
            raise ConfigError(
                f"{velocity.name} is neither on a grid of latitudes and longitudes nor on a projected one"
            )
        return *listed, ""
    lats, lons = _projected(mapping, x, y)
    apart = (
        np.hypot(lats - listed[1], ((lons - listed[2] + 180) % 360 - 180) * np.cos(np.radians(lats))) if listed else 0
    )
    doubt = f"lists latitudes and longitudes up to {np.nanmax(apart) * 111:.0f} km from where its projection puts them"
    return y.dimensions + x.dimensions, lats, lons, f"{doubt}; the projection is used" * bool(np.nanmax(apart) > 0.01)


def _projected(mapping: _Variable, x: _Variable, y: _Variable) -> tuple[Floats, Floats]:
    """A PROJ string goes first, since files that have one often leave the Earth's shape out of the CF attributes."""
    from pyproj import CRS, Transformer

    written = next(filter(None, map(mapping.text, ("proj4", "proj4_string", "proj4text"))), "")
    attributes = {key: mapping.text(key) if type(each) is bytes else each for key, each in mapping.attributes.items()}
    for key, axis in ("false_easting", x), ("false_northing", y):  # CF has them in the axes' units, and PROJ in metres.
        attributes[key] = float(np.ravel(attributes.get(key, 0))[0]) * (axis.metres() or 1)
    crs = CRS(written) if written and "ob_tran" not in written else CRS.from_cf(attributes)
    unit = crs.axis_info[0].unit_conversion_factor if crs.is_projected else 1.0
    xs, ys = np.meshgrid(*(axis.values() * (axis.metres() or unit) / unit for axis in (x, y)))
    lons, lats = Transformer.from_crs(crs, "EPSG:4326", always_xy=True).transform(xs, ys)
    return lats, lons


def _level(name: str, named: dict[str, _Variable], velocity: _Variable, cause: str) -> int:
    """The surface of the sea, the height of 10 m that leeway is measured against, or an ensemble's first member."""
    axis = named.get(name)
    if velocity.length(name) == 1 or _ENSEMBLE.search(f"{name} {axis.text('standard_name') if axis else ''}".lower()):
        return 0
    if axis and (axis.metres() or name.lower() in ("depth", "height")):
        return int(np.abs(np.abs(axis.values()) * (axis.metres() or 1) - _LEVELS[cause]).argmin())
    if axis and axis.text("positive") and not axis.text("units").lower().endswith(("pa", "bar", "mb")):
        heights = axis.values() * (1 if axis.text("positive").lower() == "up" else -1)  # A model's own levels.
        return int(heights.argmax() if cause == "current" else heights.argmin())
    raise ConfigError(f"cannot tell which {name!r} to use: it is not a depth, a height, or a time with CF units")


def _speed_unit(variable: _Variable) -> float:
    units = variable.text("units").lower()
    if units in ("kn", "kt", "kts", "knot", "knots"):
        return 1852 / 3600
    if units and not ((match := _SPEED.fullmatch(units)) and match[1] in _METRES):
        raise ConfigError(f"{variable.name} is in {units!r}, which is not a known unit of speed")
    return _METRES[match[1]] if units and match else 1.0


def _times(clock: _Variable) -> Floats:
    units, calendar = clock.text("units"), clock.text("calendar").lower()
    match = _EPOCH.fullmatch(units.lower())
    if not match or calendar not in ("", "standard", "gregorian", "proleptic_gregorian"):
        raise ConfigError(f"cannot read times in {units!r}" + f" on the calendar {calendar!r}" * bool(match))
    year, month, day, hour, minute, second = (float(part or 0) for part in match.groups()[1:7])
    zone = timedelta(hours=int(match[9] or 0), minutes=int(match[10] or 0)) * (-1 if match[8] == "-" else 1)
    epoch = datetime(int(year), int(month), int(day), tzinfo=UTC).timestamp() - zone.total_seconds()
    if year < 1583 and calendar != "proleptic_gregorian":  # The standard calendar is Julian until then.
        epoch += (year // 100 - year // 400 - 2) * 86_400
    return epoch + 3600 * hour + 60 * minute + second + clock.values().ravel() * parse_duration(f"1{match[1]}")
