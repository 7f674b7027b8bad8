"""The land on which a drifting target strands."""

from pathlib import Path
from typing import Any

import numpy as np
import shapely
from xxhash import xxh3_64_hexdigest

from stream.estimators.search.drift.forecasts import SURROUNDINGS
from stream.estimators.search.features import read_polygons
from stream.estimators.search.geometry import Geometry
from stream.inference.arrays import Bools, Floats
from stream.inference.particles.shore import Shoreline
from stream.inference.planning.shares import outline_of


class Coast:
    """Land as a shape on the search's plane."""

    def __init__(self, land: Any, exact: bool) -> None:
        self.land = shapely.orient_polygons(land)
        self.wkb: bytes = self.land.wkb
        """For other threads."""
        self.exact = exact
        """Whether the target cannot have begun on it. A forecast's own coast is too coarse to say so."""
        edges = outline_of(self.land)
        self.shoreline = Shoreline(edges)
        self.digest = xxh3_64_hexdigest(edges.tobytes())
        shapely.prepare(self.land)

    @classmethod
    def read(cls, path: Path, grid: Geometry) -> "Coast | None":
        """None if no land is near."""
        shapes = np.array([feature.shape for feature in read_polygons(path, grid)])
        if grid.lat is not None:
            shapes = shapely.intersection(
                shapes, shapely.box(*np.add(grid.bounds, np.repeat([-1, 1], 2) * SURROUNDINGS))
            )
        parts = shapely.get_parts(shapely.union_all(shapes))
        parts = parts[shapely.area(parts) > 0]
        return cls(shapely.multipolygons(parts), exact=True) if len(parts) else None

    def covers(self, x: Floats, y: Floats) -> Bools:
        dry: Bools = shapely.contains_xy(self.land, x, y)
        return dry

    def outlines(self, grid: Geometry) -> list[list[list[float]]]:
        """The rings of the land on a grid, as simple as its cells allow."""
        shown = shapely.simplify(shapely.clip_by_rect(self.land, *grid.bounds), grid.cell / 2)
        return [shapely.get_coordinates(ring).tolist() for ring in shapely.get_rings(shapely.get_parts(shown))]
