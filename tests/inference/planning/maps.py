"""Small beliefs centred on the origin, with cells of 20."""

import numpy as np

from stream.estimators.search.maps.planning import plan_routes
from stream.estimators.search.maps.request import read_request
from stream.estimators.search.maps.snapshot import Snapshot, Sweeper

CELL = 20.0


def bell(side, sigma, x=0, y=0, cell=CELL):
    axis = (np.arange(side) - (side - 1) / 2) * cell
    heat = np.outer(*(np.exp(-((axis - middle) ** 2) / (2 * sigma**2)) for middle in (y, x)))
    return heat / heat.sum()


def snapshot(heat, curve="definite", width=40.0, terrain=None, working=1.0, cell=CELL, **more):
    y, x = -(np.array(heat.shape) - 1) * cell / 2
    return Snapshot(heat, x, y, cell, sweepers={"eye": Sweeper(width, curve, 50, terrain, working)}, **more)


def on_earth(heat, lat, lon):
    return snapshot(heat, crs=f"+proj=aeqd +lat_0={lat} +lon_0={lon} +datum=WGS84 +units=m")


def planned(belief, distance, start=(0, 0), care=0.03, **more):
    body = {"start": dict(zip("xy", start, strict=True)), "distance": distance, "care": care, **more}
    return plan_routes(belief, read_request(body, belief))
