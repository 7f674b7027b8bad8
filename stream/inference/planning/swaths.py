"""What a route would sweep, on a raster of any scale and angle.

Exposure adds up along a route, and a response curve turns it into a chance of detection. A leg exposes a point by
the profile at its closest approach, less half of the profile at each end. So straight legs add up to exactly one
pass, and the inside of a turn counts as swept twice.
"""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from stream.inference.arrays import Floats
from stream.inference.grids.curves import REACH, Curve, lateral
from stream.inference.jit.compiled import kernel

_SAMPLES_A_PIXEL = 32


@dataclass(frozen=True, slots=True)
class Raster:
    """Where pixels lie: columns run from `corner` at `angle` to the x axis."""

    corner: Floats
    pixel: float
    shape: tuple[int, int]
    angle: float = 0.0

    @staticmethod
    def covering(low: Floats, high: Floats, pixel: float) -> "Raster":
        columns, rows = np.maximum(np.ceil((high - low) / pixel), 1).astype(int).tolist()
        return Raster(low, pixel, (rows, columns))

    def clip(self, point: Floats) -> Floats:
        """The nearest point on the raster."""
        return self.from_pixels(np.clip(self.to_pixels(point), 0, self.shape[::-1]))

    @property
    def _axes(self) -> Floats:
        cos, sin = math.cos(self.angle), math.sin(self.angle)
        return np.array([[cos, sin], [-sin, cos]])

    def to_pixels(self, points: Floats) -> Floats:
        return (points - self.corner) @ self._axes.T / self.pixel

    def from_pixels(self, points: Floats) -> Floats:
        return self.corner + points @ self._axes * self.pixel

    def coarser(self, factor: int) -> "Raster":
        rows, columns = (-(-side // factor) for side in self.shape)
        return Raster(self.corner, self.pixel * factor, (rows, columns), self.angle)

    def finer(self, factor: int) -> "Raster":
        return Raster(self.corner, self.pixel / factor, (self.shape[0] * factor, self.shape[1] * factor), self.angle)

    def resample(self, values: Floats, source: "Raster") -> Floats:
        """The mean of `values` over each pixel, with zero beyond their edge."""
        origin, along, across = source.to_pixels(self.from_pixels(np.array([[0.0, 0], [1, 0], [0, 1]])))
        means = np.empty(self.shape)
        # A multiple of the cells to a pixel, so that rasters that line up give exact means.
        cells = math.ceil(self.pixel / source.pixel * (1 - 1e-9))
        samples = cells if cells > 2 else 2 * cells
        _resample(np.ascontiguousarray(values, np.float64), means, origin, along - origin, across - origin, samples)
        return means


def block_sums(values: Floats, factor: int) -> Floats:
    """The values on a raster that is `factor` times coarser."""
    for axis in (0, 1):
        values = np.add.reduceat(values, np.arange(0, values.shape[axis], factor), axis)
    return values


@kernel
def _resample(values: Floats, means: Floats, origin: Floats, along: Floats, across: Floats, samples: int) -> None:
    x, y, ux, uy, vx, vy = origin[0], origin[1], along[0], along[1], across[0], across[1]
    for row in range(means.shape[0]):
        for column in range(means.shape[1]):
            total = 0.0
            for i in range(samples):
                for j in range(samples):
                    u, v = column + (j + 0.5) / samples, row + (i + 0.5) / samples
                    at_x, at_y = x + u * ux + v * vx, y + u * uy + v * vy
                    if 0 <= at_x < values.shape[1] and 0 <= at_y < values.shape[0]:
                        total += values[int(at_y), int(at_x)]
            means[row, column] = total / (samples * samples)


@dataclass(frozen=True, slots=True)
class Swath:
    """A sensor's sweep, measured in pixels."""

    width: float
    curve: Curve
    reach: float = math.inf
    """Sweep widths from the track beyond which the curve's tail is left out."""

    @property
    def sharp(self) -> bool:
        """Whether the raster shows where the swath ends, so that passes side by side are known not to overlap."""
        return self.curve == "definite" and self.width >= 1

    @property
    def radius(self) -> float:
        return min(self.reach, REACH[self.curve]) * self.width + 0.5

    def response(self, exposure: Floats) -> Floats:
        """The chance of detection."""
        return np.minimum(exposure, 1) if self.sharp else -np.expm1(-exposure)

    def exposure(self, route: Floats, terrain: Floats, whole: bool = False) -> Floats:
        """On a raster whose `terrain`, from 0 to 1, scales the width for each pixel.

        A `whole` route has no legs beyond its ends to share them with, so a sharp swath covers them fully.
        """
        exposure = np.zeros(terrain.shape)
        shared = np.full(len(route), 0.5)
        if whole and self.sharp:
            shared[[0, -1]] = 0
        _expose(exposure, np.ascontiguousarray(route, np.float64), shared, terrain, _profile(self), self.radius)
        return exposure


@lru_cache(64)
def _profile(swath: Swath) -> Floats:
    """The exposure that one straight pass gives to a pixel, by its distance from the track."""
    distance = np.arange(int(swath.radius * _SAMPLES_A_PIXEL) + 2) / _SAMPLES_A_PIXEL
    edges = np.linspace(0, min(swath.reach, REACH[swath.curve]) * swath.width, 4096)
    swept = np.append(0, np.cumsum(lateral(swath.curve, (edges[1:] - edges[1] / 2) / swath.width)) * edges[1])
    far, near = (np.sign(x) * np.interp(abs(x), edges, swept) for x in (distance + 0.5, distance - 0.5))
    profile: Floats = far - near if swath.sharp else -np.log1p(-np.minimum(far - near, 0.999))
    return profile


@kernel
def _at(profile: Floats, dx: float, dy: float, terrain: float) -> float:
    sample = math.sqrt(dx * dx + dy * dy) * _SAMPLES_A_PIXEL / terrain + 0.5
    return profile[int(sample)] if sample < len(profile) else 0.0


@kernel
def _expose(exposure: Floats, route: Floats, shared: Floats, terrain: Floats, profile: Floats, radius: float) -> None:
    for leg in range(len(route) - 1):
        x, y = route[leg, 0], route[leg, 1]
        dx, dy = route[leg + 1, 0] - x, route[leg + 1, 1] - y
        square = max(dx * dx + dy * dy, 1e-18)
        for row in range(
            max(int(y + min(dy, 0.0) - radius), 0), min(int(y + max(dy, 0.0) + radius) + 1, len(exposure))
        ):
            v = row + 0.5 - y
            # Only the stretch of the leg that comes near this row, or a long diagonal would cost its whole square.
            one = dx * min(max((v - radius) / dy, 0.0), 1.0) if dy != 0 else 0.0
            other = dx * min(max((v + radius) / dy, 0.0), 1.0) if dy != 0 else dx
            first, last = int(x + min(one, other) - radius), int(x + max(one, other) + radius)
            for column in range(max(first, 0), min(last + 1, exposure.shape[1])):
                u, scale = column + 0.5 - x, terrain[row, column]
                if scale < 1e-6:
                    continue
                nearest = min(max((u * dx + v * dy) / square, 0.0), 1.0)
                ends = shared[leg] * _at(profile, u, v, scale) + shared[leg + 1] * _at(profile, u - dx, v - dy, scale)
                exposure[row, column] += _at(profile, u - nearest * dx, v - nearest * dy, scale) - ends
