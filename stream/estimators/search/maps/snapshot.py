"""A search belief at one moment, with what is needed to plan on it and to draw it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from stream.inference.arrays import Floats
from stream.inference.grids.curves import Curve
from stream.inference.planning.swaths import Raster

if TYPE_CHECKING:
    from stream.inference.planning.paths import Paths


@cache
def projection(crs: str) -> Any:
    from pyproj import Proj

    return Proj(crs)


class Barrier(msgspec.Struct, array_like=True, frozen=True):
    """Ground that routes must keep out of."""

    shape: bytes
    """WKB, on the grid's plane."""
    sensors: tuple[str, ...]
    """Whom it keeps out. None at all stands for everybody."""

    def bars(self, sensor: str | None) -> bool:
        """Somebody with no sensor is kept out of every barrier."""
        return sensor is None or not self.sensors or sensor in self.sensors


@dataclass(frozen=True, slots=True)
class Sweeper:
    """A sensor that searches along its track."""

    width: float
    curve: Curve
    max_speed: float
    terrain: Floats | None = None
    """The factor on its width in each cell."""
    working: float = 1.0
    """The chance that it works at all."""
    keep_out: tuple[bytes, ...] = ()
    """The shapes of its barriers."""


@dataclass(frozen=True, slots=True)
class Searcher:
    """Where somebody last reported from, in grid coordinates."""

    name: str
    sensor: str
    x: float
    y: float


@dataclass(frozen=True, slots=True)
class Lead:
    """A clue or contact that still counts."""

    id: int
    kind: str
    """`clue`, `open` or `confirmed`."""
    x: float
    y: float
    error: float
    probability: float
    note: str

    @property
    def label(self) -> str:
        return f"{'Clue' if self.kind == 'clue' else 'Contact' if self.kind == 'open' else 'Find'} {self.id}"


@dataclass(frozen=True, slots=True)
class Snapshot:
    """A copy of all that maps and plans need of a search, which any thread may use."""

    probability: Floats
    """Rows by columns, row 0 at the lowest y. It sums to 1 less `outside`."""
    x: float
    y: float
    """The centre of the first cell."""
    cell: float
    crs: str | None = None
    """On the Earth, the PROJ string of the grid's metres."""
    time: float = 0.0
    sweepers: Mapping[str, Sweeper] = field(default_factory=dict)
    searchers: tuple[Searcher, ...] = ()
    drift: tuple[float, float] = (0.0, 0.0)
    """The target's mean velocity along x and y."""
    paths: Callable[[float], "Paths"] | None = None
    """For a target that moves: hypotheses of where it goes in so many seconds from now."""
    areas: Callable[[], Mapping[str, bytes]] = dict
    """Gives each area's shape as WKB. Cutting them is put off until somebody asks."""
    uses_areas: bool = False
    """Whether there are named areas, or one that was cut from the prior has been debriefed."""
    barriers: Mapping[str, Barrier] = field(default_factory=dict)
    pod_maps: tuple[Floats, Floats] | None = None
    """The probability in each cell had nobody looked, and the part of it that the looks would have missed."""
    leads: tuple[Lead, ...] = ()
    success: float = 0.0
    land: bytes | None = None
    """What a drifting target strands on, as WKB."""
    drift_summary: Mapping[str, Any] = field(default_factory=dict)
    """The estimate's `drift`."""

    @property
    def corner(self) -> Floats:
        """The lowest x and y that the grid covers."""
        return np.array([self.x - self.cell / 2, self.y - self.cell / 2])

    @property
    def grid(self) -> Raster:
        return Raster(self.corner, self.cell, self.probability.shape)

    @property
    def moves(self) -> bool:
        return self.paths is not None

    def to_world(self, points: ArrayLike) -> Floats:
        """Rows of x and y as GeoJSON has them: longitude and latitude on the Earth, else as they are."""
        return self._project(points, inverse=True)

    def from_world(self, points: ArrayLike) -> Floats:
        return self._project(points, inverse=False)

    def _project(self, points: ArrayLike, inverse: bool) -> Floats:
        rows = np.asarray(points, dtype=np.float64).reshape(-1, 2)
        if self.crs is None:
            return rows
        return np.column_stack(projection(self.crs)(rows[:, 0], rows[:, 1], inverse=inverse))
