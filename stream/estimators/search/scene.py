"""The ground of a search as arrays, shared by all entities that were founded on it."""

import zlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import msgspec
import numpy as np
from numpy.typing import NDArray

from stream.config.search.ground import Centred, Ground, Scenario
from stream.errors import ConfigError
from stream.estimators.search.geometry import Geometry
from stream.estimators.search.rasters import GEOTIFF, raster_prior, raster_terrain
from stream.inference.arrays import Floats
from stream.inference.grids import priors


class SavedScene(msgspec.Struct, array_like=True, frozen=True):
    """A scene as it is stored."""

    recipe: str | None
    """The config that gives the prior. One that came from files, which may change, is saved as its values."""
    prior: bytes | None
    terrain: bytes | None


def packed(values: NDArray[np.generic]) -> bytes:
    return zlib.compress(values.tobytes(), 1)


def unpacked(saved: bytes, geometry: Geometry) -> Floats:
    return np.frombuffer(zlib.decompress(saved)).reshape(geometry.shape).copy()


@dataclass(frozen=True, eq=False)
class Scene:
    """The grid, the prior on it, and the terrain's factors."""

    geometry: Geometry
    prior: Floats
    terrain: Floats | None
    recipe: str | None

    @classmethod
    def of(cls, ground: Ground) -> "Scene":
        geometry = Geometry.of(ground.grid)
        prior, total = np.zeros(geometry.shape), sum(scenario.weight for scenario in ground.prior)
        for scenario in ground.prior:
            prior += _cells(scenario, geometry) * (scenario.weight / total * (1 - scenario.outside))
        if not prior.sum() > 1e-9:
            raise ConfigError("the prior lies wholly beyond the grid; are its coordinates in the right order?")
        from_files = any(scenario.raster or scenario.polygons or scenario.lines for scenario in ground.prior)
        recipe = (
            None if from_files else ground.model_dump_json(include={"grid", "prior", "outside"}, exclude_defaults=True)
        )
        terrain = _terrain(ground.terrain, geometry) if ground.terrain else None
        return cls(geometry, prior * (1 - ground.outside), terrain, recipe)

    @classmethod
    def restore(cls, saved: SavedScene, geometry: Geometry) -> "Scene":
        terrain = unpacked(saved.terrain, geometry) if saved.terrain else None
        if saved.prior:
            return cls(geometry, unpacked(saved.prior, geometry), terrain, None)
        return cls(geometry, cls.of(Ground.model_validate_json(saved.recipe or "")).prior, terrain, saved.recipe)

    def terrain_at(self, x: Floats, y: Floats) -> Floats:
        """The terrain's factor at these points. It is 1 beyond the grid."""
        if self.terrain is None:
            return np.ones(np.broadcast_shapes(x.shape, y.shape))
        cells = self.geometry.cells_at(x, y)
        return np.where(cells < 0, 1.0, self.terrain.ravel()[cells])

    def terrain_on(self, grid: Geometry) -> Floats | None:
        """For a grid that has followed a drifting target."""
        if self.terrain is None or grid == self.geometry:
            return self.terrain
        return self.terrain_at(grid.xs, grid.ys[:, None])

    @cached_property
    def outside(self) -> float:
        rest = 1 - float(self.prior.sum())
        return rest if rest > 1e-14 else 0.0

    @cached_property
    def saved(self) -> SavedScene:
        terrain = None if self.terrain is None else packed(self.terrain)
        return SavedScene(self.recipe, None if self.recipe else packed(self.prior), terrain)


def centre_of(shape: Centred, geometry: Geometry) -> tuple[float, float]:
    if shape.lat is not None and shape.lon is not None:
        return geometry.to_plane(shape.lat, shape.lon)
    return geometry.middle if shape.x is None or shape.y is None else (shape.x, shape.y)


def _cells(scenario: Scenario, geometry: Geometry) -> Floats:
    if not scenario.lines:
        return _shape_cells(scenario, geometry)
    from stream.estimators.search.polygons import line_prior

    along = line_prior(scenario.lines.file, scenario.lines.sigma, geometry)
    if (around := scenario.gaussian or scenario.rings) is None:
        return along
    return priors.drawn_to(_shape_cells(scenario, geometry), along, geometry, *centre_of(around, geometry))


def _shape_cells(scenario: Scenario, geometry: Geometry) -> Floats:
    if scenario.gaussian:
        return priors.gaussian(geometry, *centre_of(scenario.gaussian, geometry), scenario.gaussian.sigma)
    if scenario.rings:
        return priors.rings(geometry, *centre_of(scenario.rings, geometry), scenario.rings.quantiles)
    if scenario.raster:
        return raster_prior(scenario.raster, geometry)
    if (document := scenario.polygons or scenario.geojson) is not None:
        from stream.estimators.search.polygons import polygon_prior

        return polygon_prior(document, geometry)
    return np.full(geometry.shape, 1 / geometry.whole.cells)


def _terrain(path: Path, geometry: Geometry) -> Floats:
    if path.suffix.lower() in (".npy", *GEOTIFF):
        return raster_terrain(path, geometry)
    from stream.estimators.search.polygons import polygon_terrain

    return polygon_terrain(path, geometry)
