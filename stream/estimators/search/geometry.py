"""A grid's place in the world. On the Earth, x and y are metres east and north on an azimuthal equidistant map."""

from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from stream.config.search.ground import GridConfig
from stream.estimators.search.maps.snapshot import projection
from stream.inference.arrays import Floats
from stream.inference.grids.grid import Grid

Numbers = TypeVar("Numbers", float, Floats)


@dataclass(frozen=True)
class Geometry(Grid):
    """A grid, on a plane or on the Earth."""

    lat: float | None = None
    lon: float | None = None
    """The point on the Earth at which x and y are 0."""

    @classmethod
    def of(cls, grid: GridConfig) -> "Geometry":
        rows, columns = grid.shape
        if grid.x and grid.y:
            return cls(grid.x[0], grid.y[0], grid.cell, rows, columns)
        return cls(
            (1 - columns) * grid.cell / 2, (1 - rows) * grid.cell / 2, grid.cell, rows, columns, grid.lat, grid.lon
        )

    @property
    def crs(self) -> str | None:
        return None if self.lat is None else f"+proj=aeqd +lat_0={self.lat} +lon_0={self.lon} +datum=WGS84 +units=m"

    @property
    def middle(self) -> tuple[float, float]:
        return self.x + (self.columns - 1) * self.cell / 2, self.y + (self.rows - 1) * self.cell / 2

    def to_plane(self, lat: Numbers, lon: Numbers) -> tuple[Numbers, Numbers]:
        x, y = projection(self.crs)(lon, lat)
        return x, y

    def to_earth(self, x: Numbers, y: Numbers) -> tuple[Numbers, Numbers]:
        lon, lat = projection(self.crs)(x, y, inverse=True)
        return lat, lon

    def place(self, x: float, y: float) -> dict[str, Any]:
        return self.places([(x, y)])[0]

    def places(self, points: list[tuple[float, float]]) -> list[dict[str, Any]]:
        places = [{"x": x, "y": y} for x, y in points]
        if self.lat is not None and points:
            lats, lons = self.to_earth(*np.array(points).T)
            for place, lat, lon in zip(places, lats.tolist(), lons.tolist(), strict=True):
                place["lat"], place["lon"] = lat, lon
        return places
