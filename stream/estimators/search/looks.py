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
from stream.inference.grids.sweeps import LEAST_MISS

_GPS_JITTER = 20.0
_GPS_ACCURACY = 50.0
_NEGLIGIBLE = 1e-9
_FOOTPRINT_FADING = -math.log(1e-6)
_ERROR_REACH = 7
_KNOWN_WIDTHS, _KNOWN_JITTERS, _KNOWN_GAPS = 5, 7.5, 5
_LEAST_TERRAIN = 1e-6
RULED_OUT = 1e-30
"""What a confirmed contact leaves of other places. Were it 0, a correction to the ledger could leave no belief."""
CERTAIN = 0.999
"""The credibility of a confirmed clue."""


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

    @property
    def known_step(self) -> float:
        """Between fixes this near, a path cannot stray far from the line, even if they are over `max_gap` apart."""
        return max(_KNOWN_WIDTHS * self.width, _KNOWN_JITTERS * self.jitter)

    @property
    def longest_gap(self) -> float:
        """Past this there was time for a detour, however short the step."""
        return _KNOWN_GAPS * self.max_gap

    def ground(self, scene: Scene) -> Floats | None:
        return scene.terrain if self.terrain else None

    def chance(self, distance: Floats, terrain: Floats | float = 1.0) -> Floats:
        """Of detection in one look, or in one pass, at each distance."""
        if self.sweeps:
            chance = lateral(self.curve, distance / (self.width * np.maximum(terrain, 1e-12))) * (terrain > 0)
        else:
            chance = self.p0 * np.exp(-self.fading * distance) * terrain
        return np.where(distance <= self.reach, chance, 0.0)

    def chances(self, scene: Scene, grid: Geometry, box: Box, x: float, y: float) -> Floats:
        terrain = scene.terrain_on(grid) if self.terrain else None
        return self.chance(grid.distances(box, x, y), 1.0 if terrain is None else terrain[box.slices])


UNAIDED = Detector("", "radial", 0.0, 0.0, 0.0, False)
"""Stands for the sensor of what a person reports: a debrief, a clue or a contact."""


@lru_cache(maxsize=32)
def footprint_of(detector: Detector, grid: Grid) -> Footprint:
    """From the middle of a cell, on open ground, as far as the chances matter."""
    reach = min(detector.reach, _FOOTPRINT_FADING / detector.fading) if detector.fading else detector.reach
    radius = int(min(reach / grid.cell, max(grid.shape) - 1))
    steps = grid.cell * np.arange(-radius, radius + 1)
    return Footprint(detector.chance(np.hypot(steps, steps[:, None])), grid.shape)


Kind = Literal["look", "stretch", "searched", "open", "confirmed", "dismissed", "clue", "ruled_out"]
CONTACTS = ("open", "confirmed", "dismissed")
CLUES = ("clue", "ruled_out")


class Look(msgspec.Struct, array_like=True, gc=False):
    """One piece of evidence: a separate look, stretch of track or searched area with no find, a contact, or a clue.

    All but a stretch weigh a belief in one way: take `chances` of its cells, or `chances_at` its points, and
    multiply by their `factors`.
    """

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
    """That a contact or clue is real, as it stood when it was reported. For a searched area, its POD."""
    name: str = ""
    """The area's name, or the note on a clue or contact."""
    shape: bytes | None = None
    """The area as it was then, as WKB."""
    strength: float = 0.0
    """How many times likelier a clue, or a contact with no sensor, makes its own place, less 1."""

    @property
    def is_miss(self) -> bool:
        """Whether it enters `success`."""
        return self.kind in ("look", "stretch", "searched")

    @property
    def counts(self) -> bool:
        return self.kind not in ("dismissed", "ruled_out")

    def factors(self, detector: Detector, chances: Floats) -> Floats:
        """The likelihood of what was reported, against that for a target out of reach (but see `RULED_OUT`)."""
        if self.is_miss:
            return np.maximum(1 - chances, LEAST_MISS)
        if self.kind == "confirmed":
            return chances + RULED_OUT
        return 1 + chances * (1 / detector.false_alarm - 1 if detector.false_alarm else self.strength)

    def bounds(self, detector: Detector, grid: Grid) -> tuple[float, float, float, float]:
        """West, south, east and north, beyond which its chances are 0."""
        if self.shape:
            import shapely

            west, south, east, north = shapely.from_wkb(self.shape).bounds
            return west, south, east, north
        reach = _ERROR_REACH * self.error or detector.reach + grid.cell * (self.cells is not None)
        return self.x - reach, self.y - reach, self.x + reach, self.y + reach

    def box(self, detector: Detector, grid: Grid) -> Box:
        """The cells that it concerns."""
        if self.shape:
            return _area_cells(self.shape, grid)[0]
        if self.cells is None:
            return grid.box(self.x, self.y, self.x, self.y, _ERROR_REACH * self.error or detector.reach)
        rows, columns = np.divmod(np.frombuffer(self.cells, np.int64), grid.columns)
        if not len(rows):
            return Box(0, 0, 0, 0)
        return Box(int(rows.min()), int(rows.max()) + 1, int(columns.min()), int(columns.max()) + 1)

    def chances(self, detector: Detector, scene: Scene, box: Box) -> Floats:
        """How readily a target in each cell of the box would have been reported, as it was or failed to be."""
        grid, terrain, x, y = scene.geometry, detector.ground(scene), self.x, self.y
        if not box.cells:
            return np.zeros(scene.prior[box.slices].shape)
        if self.shape:
            whole, shares = _area_cells(self.shape, grid)
            return self.probability * shares[box.inside(whole).slices]
        ground = self._ground(1.0 if terrain is None else terrain[box.slices])
        if self.error:
            corner = grid.centre(box.row * grid.columns + box.column)
            part = Grid(*corner, grid.cell, box.row_end - box.row, box.column_end - box.column)
            return self._extent(detector, grid) / grid.cell**2 * priors.gaussian(part, x, y, self.error) * ground
        chances = detector.chance(grid.distances(box, x, y), ground)
        if self.cells is None:
            return chances
        rows, columns = np.divmod(np.frombuffer(self.cells, np.int64), grid.columns)
        inside = (rows >= box.row) & (rows < box.row_end) & (columns >= box.column) & (columns < box.column_end)
        covered = np.zeros(chances.shape)
        covered[rows[inside] - box.row, columns[inside] - box.column] = 1
        return chances * covered

    def chances_at(self, detector: Detector, scene: Scene, x: Floats, y: Floats) -> Floats:
        """The same for targets at these points, which may lie beyond the grid."""
        if self.shape:
            import shapely

            inside: Floats = shapely.contains_xy(shapely.from_wkb(self.shape), x, y)
            return self.probability * inside
        grid, terrain = scene.geometry, detector.ground(scene)
        ground = self._ground(1.0 if terrain is None else scene.terrain_at(x, y))
        distance = np.sqrt((x - self.x) ** 2 + (y - self.y) ** 2)
        if self.error:
            density = np.exp(-((distance / self.error) ** 2) / 2) / (2 * math.pi * self.error**2)
            return np.where(distance <= _ERROR_REACH * self.error, self._extent(detector, grid) * density * ground, 0)
        chances = detector.chance(distance, ground)
        if self.cells is None:
            return chances
        return chances * np.isin(grid.cells_at(x, y), np.frombuffer(self.cells, np.int64))

    def _ground(self, terrain: Floats | float) -> Floats | float:
        """A confirmed contact is where it was reported, however well that ground was thought to hide it."""
        if self.kind != "confirmed":
            return terrain
        return 1.0 if self.error else np.maximum(terrain, _LEAST_TERRAIN)

    def _extent(self, detector: Detector, grid: Grid) -> float:
        """A true contact falls near the target, and a false one anywhere in this area, which one look covers."""
        if not detector.sensor:
            return 2 * math.pi * self.error**2
        return detector.width**2 if detector.sweeps else footprint_of(detector, grid).area * grid.cell**2


@lru_cache(maxsize=8)
def _area_cells(shape: bytes, grid: Grid) -> tuple[Box, Floats]:
    from stream.estimators.search.polygons import shape_cells

    return shape_cells(shape, grid)
