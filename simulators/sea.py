"""A made-up stretch of sea, with a current that varies and a coast, and things that drift on it.

Places are metres east and north of `MIDDLE`. `write_files` made the files that `configs/raft.yaml` names.
"""

import json
import math
from pathlib import Path

import numpy as np

from simulators.sorties import Points, metres_a_degree

MIDDLE = (58.5, 2.0)
_REACH, _NODES = 60_000.0, 61
_SIDE_CHANGES_AN_HOUR = 0.04

Push = tuple[float, float, float, float]
"""A slope and an offset, and the standard deviation of each."""


def shore(north: Points) -> Points:
    """How far east the land begins."""
    east: Points = 9000 + 1800 * np.sin(north / 4500) + 500 * np.sin(north / 1300)
    return east


def current(places: Points) -> Points:
    """A stream towards the coast that turns north along it, and an eddy to the north-west."""
    nearness = np.exp(np.minimum(places[:, 0] - 9000, 0) / 8000)
    offset = (places - [-2000, 4000]) / 5000
    eddy = 0.5 * offset[:, ::-1] * [-1, 1] * np.exp(-(offset**2).sum(1, keepdims=True) / 2)
    velocity: Points = np.column_stack([0.3 - 0.2 * nearness, 0.05 + 0.45 * nearness]) + eddy
    return velocity


class Drifters:
    """Each has its own leeway and side of the wind, and its own error in the drift, which changes over hours."""

    def __init__(
        self, rng: np.random.Generator, count: int, leeway: tuple[Push, Push, Push], error: float, persistence: float
    ) -> None:
        """`leeway` is downwind, to the right and to the left."""
        self._rng, self._error, self._persistence = rng, error, persistence
        along = rng.normal(size=4 * count + 40)
        along, across = along[leeway[0][0] + leeway[0][2] * along >= 0][:count], rng.normal(size=count)
        self._pushes = [
            np.array(push[:2]) + np.outer(draws, push[2:])
            for push, draws in zip(leeway, (along, across, across), strict=True)
        ]
        self._right = rng.random((count, 1)) < 0.5
        self._errors = rng.normal(size=(count, 2))

    def lost(self, sigma: float) -> Points:
        """Around the middle, and never on land."""
        places = self._rng.normal(0, sigma, (4 * len(self._right) + 40, 2))
        afloat: Points = places[places[:, 0] < shore(places[:, 1])][: len(self._right)]
        return afloat

    def moved(self, places: Points, wind: Points, seconds: float) -> Points:
        """How far each goes. One that has reached the shore stays there."""
        kept, speed = math.exp(-seconds / self._persistence), float(np.hypot(*wind))
        self._errors = kept * self._errors + math.sqrt(1 - kept**2) * self._rng.normal(size=self._errors.shape)
        self._right ^= self._rng.random(self._right.shape) < 1 - (1 - _SIDE_CHANGES_AN_HOUR) ** (seconds / 3600)
        down, across = self._pushes[0], np.where(self._right, *self._pushes[1:])
        leeway = np.outer(down[:, 0] + down[:, 1] / speed, wind)
        leeway += np.outer(across[:, 0] + across[:, 1] / speed, [wind[1], -wind[0]])
        steps: Points = (current(places) + leeway + self._error * self._errors) * seconds
        before, after = (shore(each[:, 1:]) - each[:, :1] for each in (places, places + steps))
        # A metre on to the beach, so that it stays there.
        share = np.where(after > 0, 1, np.minimum((before + 1) / np.maximum(before - after, 1e-9), 1))
        steps *= share * (before > 0)
        return steps


def write_files(folder: Path) -> None:
    """The current as a steady NetCDF field, and the land as GeoJSON."""
    from scipy.io import netcdf_file

    axis, scale = np.linspace(-_REACH, _REACH, _NODES), metres_a_degree(MIDDLE[0])
    velocities = current(np.reshape(np.meshgrid(axis, axis), (2, -1)).T).T.reshape(2, _NODES, _NODES)
    with netcdf_file(folder / "raft-currents.nc", "w") as file:
        for name, way, middle, metres in zip(("lat", "lon"), ("north", "east"), MIDDLE, scale[::-1], strict=True):
            file.createDimension(name, _NODES)
            variable = file.createVariable(name, "d", (name,))
            variable[:], variable.units = middle + axis / metres, f"degrees_{way}"
        for name, way, values in zip("uv", ("east", "north"), velocities, strict=True):
            variable = file.createVariable(name, "h", ("lat", "lon"))
            variable[:], variable.scale_factor, variable.units = np.rint(values * 1000), 0.001, "m s-1"
            variable.standard_name = f"{way}ward_sea_water_velocity"
    north = np.linspace(-_REACH, _REACH, 401)
    ring = np.vstack([np.column_stack([shore(north), north])[::-1], [[_REACH, -_REACH], [_REACH, _REACH]]])
    degrees = (np.vstack([ring, ring[:1]]) / scale + MIDDLE[::-1]).round(5).tolist()
    (folder / "raft-coast.geojson").write_text(json.dumps({"type": "Polygon", "coordinates": [degrees]}) + "\n")
