"""Bends a route so that it finds more of a target that drifts and spreads while the route is flown.

The route is a chain of stations at equal times. Each exposes every hypothesis, where that is at the station's time,
by an inverse cube law that is softened to make it smooth. The chance of a find then has a gradient, which is
followed while springs keep the stations one stride apart and the turns gentle.
"""

import math

import numpy as np
from scipy.optimize import brentq, minimize

from stream.inference.arrays import Floats
from stream.inference.jit.compiled import inline, kernel, no_alloc, summing
from stream.inference.particles.motion import Singles
from stream.inference.planning import polylines
from stream.inference.planning.paths import Flight, Paths

_STRIDE, _MOST_STATIONS = 0.6, 600
_SOFTENING = 0.55
"""In strides."""
_STIFFNESS, _BENDING = 6.0, 0.3
_FINEST = 0.1


class Refiner:
    """For one flight of one length over some hypotheses. Lengths inside it are in sweep widths."""

    def __init__(self, paths: Paths, flight: Flight, length: float, returns: bool) -> None:
        self._width, self._returns = flight.width, returns
        count = int(np.clip(length / flight.width / _STRIDE, 8, _MOST_STATIONS))
        self._along, self._stride = np.linspace(0, length, count + 1), length / count / flight.width
        times = flight.delay + self._along[1:] / flight.speed
        self._middle = np.average(paths.at(times[0]), 1, paths.weights[0])
        self._places = np.array([(paths.at(time) - self._middle[:, None]) / flight.width for time in times], np.float32)
        self._weights = (paths.weights[0] * count).astype(np.float32)
        widths, softening = paths.widths(flight, times[count // 2]), _SOFTENING * max(self._stride, _STRIDE)
        known = np.linspace(0, 1, 6)
        strengths = np.interp(widths, known, [_strength(width, softening) for width in known])
        self._strengths, self._softening = (strengths * self._stride).astype(np.float32), np.float32(softening**2)

    def refined(self, route: Floats, rounds: int) -> Floats:
        """It begins where the route does. It may be a little too long."""
        along = self._along * (polylines.distances_along(route)[-1] / self._along[-1])
        stations = (polylines.points_at(route, along) - self._middle) / self._width
        options = {"maxiter": rounds, "maxfun": 2 * rounds, "ftol": 1e-7}
        moved = minimize(self._loss, stations[1:].ravel(), (stations[0],), "L-BFGS-B", True, options=options).x
        stations = np.vstack([stations[0], moved.reshape(-1, 2)])
        # Going on straight makes up for any length that the springs and the dropped stations have lost.
        stations = polylines.simplify(stations, _FINEST)
        onward = (stations[-1] - stations[-2]) / max(math.dist(stations[-1], stations[-2]), 1e-9)
        stations[-1] += 0 if self._returns else onward * self._along[-1] / self._width / 20
        return np.vstack([route[0], stations[1:] * self._width + self._middle])

    def _loss(self, flat: Floats, start: Floats) -> tuple[float, Floats]:
        stations, gradient = flat.reshape(-1, 2), np.empty((len(flat) // 2, 2))
        exposure = np.zeros(len(self._weights), np.float32)
        _expose(exposure, stations, self._places, self._softening)
        unfound = self._weights * np.exp(-np.minimum(exposure * self._strengths, 20))
        _pull(gradient, unfound * self._strengths, stations, self._places, self._softening)
        strides = np.diff(stations, axis=0, prepend=start[None])
        lengths = np.maximum(np.hypot(*strides.T), 1e-9)
        strain = lengths / self._stride - 1
        tension = (_STIFFNESS * strain / self._stride / lengths)[:, None] * strides
        bends = np.diff(strides, axis=0) / self._stride
        tension[1:] += _BENDING * bends / self._stride
        tension[:-1] -= _BENDING * bends / self._stride
        gradient += tension
        gradient[:-1] -= tension[1:]
        loss = unfound.sum(dtype=np.float64) + _STIFFNESS / 2 * (strain**2).sum() + _BENDING / 2 * (bends**2).sum()
        if self._returns:
            gap = (stations[-1] - start) / self._stride
            loss, gradient[-1] = loss + _STIFFNESS / 2 * (gap**2).sum(), gradient[-1] + _STIFFNESS * gap / self._stride
        return float(loss), gradient.ravel()


def _strength(width: float, softening: float) -> float:
    """The factor that gives the softened law this sweep width."""
    across = np.geomspace(1e-3, 1e4, 300)

    def excess(strength: float) -> float:
        return float(2 * np.trapezoid(-np.expm1(-2 * strength / (across**2 + softening**2)), across) - width)

    return float(brentq(excess, 0, 1e4))


@inline
def _inverse(x: np.float32, y: np.float32, softening: np.float32) -> np.float32:
    return np.float32(np.float32(1) / np.sqrt(x * x + y * y + softening))


@kernel
def _expose(exposure: Singles, stations: Floats, places: Singles, softening: np.float32) -> None:
    for station in range(len(stations)):
        x, y, xs, ys = (
            np.float32(stations[station, 0]),
            np.float32(stations[station, 1]),
            places[station, 0],
            places[station, 1],
        )
        for each in range(len(exposure)):
            inverse = _inverse(x - xs[each], y - ys[each], softening)
            exposure[each] += inverse * inverse * inverse


@summing
def _pull_on(
    x: np.float32, y: np.float32, xs: Singles, ys: Singles, worth: Singles, softening: np.float32
) -> tuple[np.float32, np.float32]:
    east = north = np.float32(0)
    for each in range(len(worth)):
        inverse = _inverse(x - xs[each], y - ys[each], softening)
        pull = worth[each] * inverse * (inverse * inverse) * (inverse * inverse)
        east += pull * (x - xs[each])
        north += pull * (y - ys[each])
    return east, north


@no_alloc
def _pull(gradient: Floats, worth: Singles, stations: Floats, places: Singles, softening: np.float32) -> None:
    for station in range(len(stations)):
        x, y = np.float32(stations[station, 0]), np.float32(stations[station, 1])
        east, north = _pull_on(x, y, places[station, 0], places[station, 1], worth, softening)
        gradient[station, 0], gradient[station, 1] = 3 * east, 3 * north
