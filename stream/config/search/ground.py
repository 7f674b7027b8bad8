"""The ground of a search: its grid, and where the target may be before anybody looks."""

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from itertools import pairwise
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from stream.config.base import Distance, ExistingFile, Model, Positive, Problem, parse_distance
from stream.errors import suggestion

FARTHEST = 1e12
"""The largest coordinate on a plane."""
_WIDEST_ON_EARTH = 2_000_000  # The projection's areas are then right to 1%.
_SHAPES = ("uniform", "gaussian", "rings", "polygons", "raster", "lines")

Coordinate = Annotated[float, BeforeValidator(parse_distance), Field(ge=-FARTHEST, le=FARTHEST)]
Length = Annotated[Distance, Field(ge=1e-9, le=FARTHEST)]
Latitude = Annotated[float, Field(ge=-90, le=90)]
Longitude = Annotated[float, Field(ge=-180, le=360)]
Outside = Annotated[float, Field(ge=0, lt=1)]


def given_keys(model: Model, *keys: str) -> list[str]:
    return [key for key in keys if getattr(model, key) is not None]


def _both_sides(size: Any) -> Any:
    return size if isinstance(size, list | tuple) else (size, size)


class GridConfig(Model):
    """The cells, on a plane or on the Earth."""

    x: tuple[Coordinate, Coordinate] | None = None
    y: tuple[Coordinate, Coordinate] | None = None
    lat: Latitude | None = None
    lon: Longitude | None = None
    size: Annotated[tuple[Length, Length], BeforeValidator(_both_sides)] | None = None
    cell: Length

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if given_keys(self, "x", "y", "lat", "lon", "size") not in (["x", "y"], ["lat", "lon", "size"]):
            raise Problem("a grid needs either x and y, or lat, lon and size")
        for key, ends in (("x", self.x), ("y", self.y)):
            if ends and ends[0] > ends[1]:
                raise Problem(f"the first cell centre {ends[0]:g} is above the last, {ends[1]:g}", key)
        if self.size and max(self.size) > _WIDEST_ON_EARTH:
            raise Problem(f"a grid on the Earth is at most {_WIDEST_ON_EARTH // 1000} km across", "size")
        if self.size and min(self.size) < self.cell:
            raise Problem(f"the grid is {min(self.size):g} m across, which is less than one cell", "size")
        return self

    @property
    def on_earth(self) -> bool:
        return self.size is not None

    @property
    def shape(self) -> tuple[int, int]:
        """Rows and columns. An extent that is not a whole number of cells is rounded up."""
        width, height = self.size or [ends[1] - ends[0] + self.cell for ends in (self.x, self.y) if ends]
        return math.ceil(height / self.cell - 1e-6), math.ceil(width / self.cell - 1e-6)


class Centred(Model):
    """A shape around a point, by default the middle of the grid."""

    x: Coordinate | None = None
    y: Coordinate | None = None
    lat: Latitude | None = None
    lon: Longitude | None = None

    @model_validator(mode="after")
    def _is_a_point(self) -> Self:
        if given_keys(self, "x", "y", "lat", "lon") not in ([], ["x", "y"], ["lat", "lon"]):
            raise Problem("the centre needs either x and y, or lat and lon")
        return self


class GaussianPrior(Centred):
    """A normal distribution around a point."""

    sigma: Length


def _share(share: Any) -> Any:
    with suppress(ValueError):
        if str(share).endswith("%"):
            return float(share[:-1]) / 100
    if re.fullmatch(r"\d+ ?[a-zA-Z]+", str(share)):
        raise Problem(f"{share!r} stands by itself; write a distance with a decimal point, not a comma")
    if re.fullmatch(r"[1-9]\d", str(share)):
        raise Problem(f"a quantile is a share: write {int(share) / 100:g} or {share}%")
    return share


class Rings(Centred):
    """Distances from a point, as lost-person tables give them."""

    quantiles: Annotated[
        dict[Annotated[float, BeforeValidator(_share), Field(gt=0, le=1)], Length], Field(min_length=1)
    ]
    """The share of cases found within each distance."""

    @model_validator(mode="after")
    def _distances_rise(self) -> Self:
        for (lower, near), (higher, far) in pairwise(sorted(self.quantiles.items())):
            if far <= near:
                raise Problem(f"the {higher:g} quantile, {far:g}, must be beyond the {lower:g} quantile", "quantiles")
        return self


class Lines(Model):
    """Trails, streams or roads, and how far from them the target may be."""

    file: ExistingFile
    sigma: Length


class Scenario(Model):
    """One account of where the target is."""

    uniform: Annotated[bool, BeforeValidator(lambda value: value in (None, {}) or value)] = False
    gaussian: GaussianPrior | None = None
    rings: Rings | None = None
    polygons: ExistingFile | None = None
    geojson: dict[str, Any] | None = None
    """Polygons written into the config itself."""
    raster: ExistingFile | None = None
    lines: Lines | None = None
    """By themselves, or with `gaussian` or `rings`, which then give the distance travelled."""
    weight: Positive = 1.0
    outside: Outside = 0.0

    @model_validator(mode="after")
    def _has_one_shape(self) -> Self:
        along = bool(self.lines and (self.gaussian or self.rings))
        if self.uniform + len(given_keys(self, *_SHAPES[1:], "geojson")) - along != 1:
            raise Problem(f"a prior needs exactly one of {', '.join(_SHAPES)}; to mix several, make a list")
        return self


def _scenario(scenario: Any) -> Any:
    if isinstance(scenario, str):
        if scenario != "uniform":
            raise Problem(f"{scenario!r} is not a prior by itself; {suggestion(scenario, ['uniform'])}")
        return {"uniform": True}
    if isinstance(scenario, Mapping) and isinstance(scenario.get("polygons"), Mapping):
        return {"geojson" if key == "polygons" else key: value for key, value in scenario.items()}
    return scenario


Prior = Annotated[
    list[Annotated[Scenario, BeforeValidator(_scenario)]],
    BeforeValidator(lambda prior: prior if isinstance(prior, list | tuple) else [prior]),
    Field(min_length=1),
]


class Ground(Model):
    """What a search is founded on, and keeps until it is reset."""

    grid: GridConfig
    prior: Prior = Field(default_factory=lambda: [Scenario(uniform=True)])
    outside: Outside = 0.0
    terrain: ExistingFile | None = None

    @model_validator(mode="after")
    def _prior_is_on_the_grid(self) -> Self:
        for scenario in self.prior:
            shape = scenario.gaussian or scenario.rings
            if shape and shape.lat is not None and not self.grid.on_earth:
                raise Problem("lat and lon need a grid on the Earth; on a plane give x and y", "prior")
        return self
