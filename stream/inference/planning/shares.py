"""Lays a shape on a raster, and makes a shape of a raster's pixels."""

from typing import Any

import numpy as np
import shapely

from stream.inference.arrays import Bools, Floats, Ints
from stream.inference.grids.outlines import enclosed_shares
from stream.inference.planning.swaths import Raster


def edges_of(lines: Any) -> tuple[Floats, Ints]:
    """Every edge of some lines or rings, as x and y at each end, and the position of its line."""
    points, line = shapely.get_coordinates(lines, return_index=True)
    joined = line[1:] == line[:-1]
    return np.hstack([points[:-1], points[1:]])[joined], line[1:][joined]


def outline_of(shape: Any) -> Floats:
    """The edges of some polygons, each with the inside on its left."""
    return edges_of(shapely.get_rings(shapely.get_parts(shapely.orient_polygons(shape))))[0]


def shape_of(chosen: Bools) -> Any:
    """Pixels as polygons, in columns and rows from the corner."""
    rows, edges = np.nonzero(np.diff(chosen, axis=1, prepend=False, append=False))
    return shapely.union_all(shapely.box(edges[::2], rows[::2], edges[1::2], rows[::2] + 1))


def shares_of(shape: Any, raster: Raster, offset: float = 0.0) -> Floats:
    """The share of each pixel that a shape covers. With an offset of a half, the pixels are centred on the corners."""
    edges = raster.to_pixels(outline_of(shape).reshape(-1, 2)).reshape(-1, 4) + offset
    return enclosed_shares(edges, (raster.shape[0] + bool(offset), raster.shape[1] + bool(offset)))
