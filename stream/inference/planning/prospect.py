"""What is left to find once some routes have been searched, and what one more would add."""

import math
from dataclasses import dataclass, replace

import numpy as np

from stream.inference.arrays import Floats
from stream.inference.grids.curves import Curve
from stream.inference.planning.swaths import Raster, Swath


@dataclass(frozen=True, slots=True, eq=False)
class SweepModel:
    """A sensor as the planner sees it. Routes that share one share its chance of not working."""

    width: float
    curve: Curve
    terrain: Floats | None = None
    """A factor on the width for each cell."""
    working: float = 1.0
    """The chance that it works, shared by every route made with it."""


@dataclass(frozen=True, slots=True)
class Prospect:
    """A map of probability, and the routes already planned over it."""

    probability: Floats
    grid: Raster
    routes: tuple[tuple[SweepModel, Floats], ...] = ()

    def after(self, sensor: SweepModel, route: Floats) -> "Prospect":
        return replace(self, routes=(*self.routes, (sensor, route)))

    def terrain(self, sensor: SweepModel, raster: Raster) -> Floats:
        if sensor.terrain is None:
            return np.ones(raster.shape)
        return 1 + raster.resample(sensor.terrain - 1, self.grid)

    def unfound(self, raster: Raster) -> Floats:
        """The probability in each pixel that the routes would miss."""
        values = raster.resample(self.probability, self.grid) * (raster.pixel / self.grid.pixel) ** 2
        for sensor in dict.fromkeys(sensor for sensor, _ in self.routes):
            swath, exposure = Swath(sensor.width / raster.pixel, sensor.curve), np.zeros(raster.shape)
            terrain = self.terrain(sensor, raster)
            for user, route in self.routes:
                if user is sensor:
                    exposure += swath.exposure(raster.to_pixels(route), terrain, whole=True)
            values *= 1 - sensor.working * swath.response(exposure)
        return values

    def success(self, sensor: SweepModel, route: Floats) -> float:
        """What one more route would add to the chance of a find."""
        width, sharp = sensor.width, sensor.curve == "definite"
        border = Swath(1, sensor.curve).radius * width
        low, high = self.grid.clip(route.min(0) - border), self.grid.clip(route.max(0) + border)
        cells = max(width / (8 if sharp else 4), math.sqrt((high - low).prod()) / 1200) / self.grid.pixel
        # Pixels line up with cells, so that no probability is counted twice.
        pixel = self.grid.pixel * (round(cells) if cells > 1 else 1 / round(1 / cells))
        raster = Raster.covering(low - (low - self.grid.corner) % pixel, high, pixel)
        return max(float((self.unfound(raster) - self.after(sensor, route).unfound(raster)).sum()), 0.0)
