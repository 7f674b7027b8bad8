"""A search's belief as an image that fits a screen: square on a plane, and in Web Mercator on the Earth."""

import math
from base64 import b64encode
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from stream.estimators.search.maps.snapshot import Snapshot
from stream.inference.arrays import Floats, Ints
from stream.inference.planning.swaths import block_sums

_HIGHEST_LATITUDE = 85.05
_PATCHES = 8
"""Along each side. Within one, the two projections differ by too little to see."""
_TAIL = 0.015
_ABOVE_THE_SCALE = 0.01


def to_map(snapshot: Snapshot, points: ArrayLike) -> Floats:
    """As GeoJSON has them, but at the date line longitudes run on past 180 instead of jumping."""
    world = snapshot.to_world(points).copy()
    if snapshot.crs:
        middle = snapshot.to_world([0, 0])[0, 0]
        world[:, 0] = (world[:, 0] - middle + 180) % 360 - 180 + middle
    return world.round(7)


def box_on_map(snapshot: Snapshot, low: Floats, high: Floats) -> list[float]:
    """The west, south, east and north of what holds a box of the grid's plane."""
    points = to_map(snapshot, list(product(*np.linspace(low, high, 5).T)))
    return [*points.min(0).tolist(), *points.max(0).tolist()]


def _holding(snapshot: Snapshot, tail: float) -> tuple[Ints, Ints]:
    """The first and last column and row of the box that leaves this share of the belief on each side."""
    edges = []
    for axis in 0, 1:
        held = np.cumsum(snapshot.probability.sum(axis))
        edges.append(np.searchsorted(held, held[-1] * np.array([tail, 1 - tail])) if held[-1] else (0, len(held) - 1))
    low, high = np.transpose(edges)
    return low, high


def focus(snapshot: Snapshot) -> list[float]:
    """The box that holds nearly all of the belief, which is where the map opens."""
    low, high = _holding(snapshot, _TAIL)
    return box_on_map(
        snapshot, snapshot.corner + (low - 2) * snapshot.cell, snapshot.corner + (high + 3) * snapshot.cell
    )


def trimmed(snapshot: Snapshot) -> Snapshot:
    """Without its all but empty margins."""
    return _part(snapshot, *_holding(snapshot, 1e-5))


def heat(snapshot: Snapshot, box: list[float] | None, side: int) -> dict[str, Any]:
    """A large grid is summed into blocks. Around a `box` they are smaller, down to the grid's own cells."""
    shown = coarse(_cropped(snapshot, box) if box and max(snapshot.probability.shape) > side else snapshot, side)
    highest = _top_of_scale(shown.probability)
    # Shades go by the square root, or all but the peak would look empty.
    shades = np.rint(255 * np.sqrt((shown.probability / (highest or 1)).clip(0, 1))).astype(np.uint8)
    bounds = box_on_map(shown, shown.corner, shown.corner + shown.cell * np.array(shades.shape[::-1]))
    if shown.crs:
        bounds[1::2] = np.clip(bounds[1::2], -_HIGHEST_LATITUDE, _HIGHEST_LATITUDE).tolist()
    image = _in_mercator(shown, shades, bounds, side) if shown.crs else shades[::-1]
    encoded = b64encode(image.tobytes()).decode()
    return {"bounds": bounds, "cell": shown.cell, "highest": highest, "shape": image.shape, "shades": encoded}


def _top_of_scale(probability: Floats) -> float:
    """A contact's few cells may be far likelier than any others, and must not wash out the rest of the map."""
    falling = np.sort(probability, axis=None)[::-1]
    held = np.cumsum(falling)
    return float(falling[int(np.searchsorted(held, held[-1] * (1 - _TAIL)) * _ABOVE_THE_SCALE)])


def _in_mercator(snapshot: Snapshot, shades: NDArray[np.uint8], bounds: list[float], side: int) -> NDArray[np.uint8]:
    west, south, east, north = bounds
    top, bottom = (math.asinh(math.tan(math.radians(lat))) for lat in (north, south))
    heights = np.linspace(top, bottom, _PATCHES + 1)
    lons, lats = np.meshgrid(np.linspace(west, east, _PATCHES + 1), np.degrees(np.arctan(np.sinh(heights))))
    on_grid = snapshot.from_world(np.column_stack([lons.ravel(), lats.ravel()]))
    at = ((on_grid - snapshot.corner) / snapshot.cell).reshape(_PATCHES + 1, _PATCHES + 1, 2)
    step = side // _PATCHES
    mesh = [
        (
            (column * step, row * step, (column + 1) * step, (row + 1) * step),
            tuple(at[[row, row + 1, row + 1, row], [column, column, column + 1, column + 1]].ravel().tolist()),
        )
        for row, column in product(range(_PATCHES), repeat=2)
    ]
    return np.asarray(
        Image.fromarray(shades).transform((side, side), Image.Transform.MESH, mesh, Image.Resampling.BILINEAR)
    )


def _cropped(snapshot: Snapshot, box: list[float]) -> Snapshot:
    """With a margin, so that a short pan shows no edge."""
    west, south, east, north = (
        np.clip(box, [-540, -89] * 2, [540, 89] * 2) if snapshot.crs else np.clip(box, -1e15, 1e15)
    )
    cells = (snapshot.from_world(list(product((west, east), (south, north)))) - snapshot.corner) / snapshot.cell
    if snapshot.crs and east - west > 90:
        return snapshot
    margin, last = np.ptp(cells, axis=0) / 4, np.array(snapshot.probability.shape[::-1]) - 1
    low, high = (np.clip(each, 0, last).astype(int) for each in (cells.min(0) - margin, cells.max(0) + margin))
    return _part(snapshot, low, high)


def _part(snapshot: Snapshot, low: Ints, high: Ints) -> Snapshot:
    x, y = np.array([snapshot.x, snapshot.y]) + low * snapshot.cell
    return replace(snapshot, probability=snapshot.probability[low[1] : high[1] + 1, low[0] : high[0] + 1], x=x, y=y)


def coarse(snapshot: Snapshot, side: int) -> Snapshot:
    block = math.ceil(max(snapshot.probability.shape) / side)
    if block == 1:
        return snapshot
    shift = (block - 1) * snapshot.cell / 2
    return replace(
        snapshot,
        probability=block_sums(snapshot.probability, block),
        x=snapshot.x + shift,
        y=snapshot.y + shift,
        cell=snapshot.cell * block,
    )
