"""What the ledger holds: looks, and the sensors' numbers as they were when each was made."""

import math
from functools import lru_cache
from typing import Literal

import msgspec
import numpy as np

from stream.config.search.sensors import Sensor
from stream.estimators.search.geometry import Geometry
from stream.estimators.search.scene import Scene
from stream.inference.arrays import Floats
from stream.inference.grids import priors
from stream.inference.grids.curves import REACH, lateral
from stream.inference.grids.grid import Box, Grid
from stream.inference.grids.peaks import Footprint

_GPS_JITTER = 20.0
_GPS_ACCURACY = 50.0
_NEGLIGIBLE = 1e-9
_FOOTPRINT_FADING = -math.log(1e-6)
_ERROR_REACH = 7


class Detector(msgspec.Struct, frozen=True, gc=False):
    """A sensor's numbers, with the defaults worked out. `curve` is "radial" for one that takes separate looks."""

    sensor: str
    curve: str
    reach: float
    false_alarm: float
    contact_error: float
    terrain: bool
    p0: float = 1.0
    fading: float = 0.0
    width: float = 0.0
    max_gap: float = 0.0
    max_speed: float = 0.0
    jitter: float = 0.0
    max_accuracy: float = math.inf

    @classmethod
    def of(cls, name: str, sensor: Sensor, geometry: Geometry) -> "Detector":
        if sweep := sensor.sweep:
            on_earth = geometry.lat is not None
            jitter = _GPS_JITTER if on_earth else min(max(sweep.width, geometry.cell) / 2, _GPS_JITTER)
            return cls(
                name,
                sweep.curve,
                REACH[sweep.curve] * sweep.width,
                sensor.false_alarm,
                sensor.contact_error or sweep.width / 2,
                sensor.terrain,
                width=sweep.width,
                max_gap=sweep.max_gap,
                max_speed=sweep.max_speed,
                jitter=jitter if sweep.jitter is None else sweep.jitter,
                max_accuracy=sweep.max_accuracy or max(sweep.width, _GPS_ACCURACY if on_earth else 0),
            )
        radial = sensor.radial
        assert radial
        fading = -math.log(radial.decay) / radial.per
        reach = min(radial.reach or math.inf, -math.log(_NEGLIGIBLE) / fading if fading else math.inf)
        return cls(
            name, "radial", reach, sensor.false_alarm, sensor.contact_error or 0.0, sensor.terrain, radial.p0, fading
        )

    @property
    def sweeps(self) -> bool:
        return self.curve != "radial"

    def ground(self, scene: Scene) -> Floats | None:
        return scene.terrain if self.terrain else None

    def chance(self, distance: Floats, terrain: Floats | float = 1.0) -> Floats:
        """Of detection in one look, or in one pass, at each distance."""
        if self.sweeps:
            chance = lateral(self.curve, distance / (self.width * np.maximum(terrain, 1e-12))) * (terrain > 0)
        else:
            chance = self.p0 * np.exp(-self.fading * distance) * terrain
        return np.where(distance <= self.reach, chance, 0.0)

    def chances(self, scene: Scene, box: Box, x: float, y: float) -> Floats:
        terrain = self.ground(scene)
        return self.chance(scene.geometry.distances(box, x, y), 1.0 if terrain is None else terrain[box.slices])


@lru_cache(maxsize=32)
def footprint_of(detector: Detector, grid: Grid) -> Footprint:
    """From the middle of a cell, on open ground, as far as the chances matter."""
    reach = min(detector.reach, _FOOTPRINT_FADING / detector.fading) if detector.fading else detector.reach
    radius = int(min(reach / grid.cell, max(grid.shape) - 1))
    steps = grid.cell * np.arange(-radius, radius + 1)
    return Footprint(detector.chance(np.hypot(steps, steps[:, None])), grid.shape)


Kind = Literal["look", "stretch", "open", "confirmed", "dismissed"]
CONTACTS = ("open", "confirmed", "dismissed")


class Look(msgspec.Struct, array_like=True, gc=False):
    """A separate look or a stretch of track that found nothing, or a contact."""

    kind: Kind
    detector: int
    """Its position among the search's detectors."""
    searcher: str
    time: float
    x: float
    y: float
    start: tuple[float, float, float] | None = None
    """A stretch's time, x and y at its other end."""
    id: int = 0
    cells: bytes | None = None
    """The flat positions of the only cells that it covered, as 64-bit integers."""
    error: float = 0.0
    probability: float = 0.0
    """That a contact is real, as it stood when it was reported."""

    def box(self, detector: Detector, grid: Grid, x: float, y: float) -> Box:
        """The cells that a look or contact concerns, if it is made from x and y."""
        if self.cells is None:
            return grid.box(x, y, x, y, _ERROR_REACH * self.error or detector.reach)
        rows, columns = np.divmod(np.frombuffer(self.cells, np.int64), grid.columns)
        if not len(rows):
            return Box(0, 0, 0, 0)
        return Box(int(rows.min()), int(rows.max()) + 1, int(columns.min()), int(columns.max()) + 1)

    def chances(self, detector: Detector, scene: Scene, box: Box, x: float, y: float) -> Floats:
        """How readily the sensor would have reported a target in each cell of the box, as it did or failed to."""
        grid = scene.geometry
        if self.error:
            return self._located(detector, scene, box, x, y)
        chances = detector.chances(scene, box, x, y)
        if self.cells is None:
            return chances
        rows, columns = np.divmod(np.frombuffer(self.cells, np.int64), grid.columns)
        inside = (rows >= box.row) & (rows < box.row_end) & (columns >= box.column) & (columns < box.column_end)
        covered = np.zeros(chances.shape)
        covered[rows[inside] - box.row, columns[inside] - box.column] = 1
        return chances * covered

    def _located(self, detector: Detector, scene: Scene, box: Box, x: float, y: float) -> Floats:
        """A true contact falls near the target, and a false one anywhere in the area that a look covers."""
        grid, terrain = scene.geometry, detector.ground(scene)
        area = (detector.width / grid.cell) ** 2 if detector.sweeps else footprint_of(detector, grid).area
        part = Grid(
            *grid.centre(box.row * grid.columns + box.column),
            grid.cell,
            box.row_end - box.row,
            box.column_end - box.column,
        )
        chances: Floats = area * priors.gaussian(part, x, y, self.error)
        return chances if terrain is None else chances * terrain[box.slices]
