"""Regions, routes and allocations as GeoJSON: in longitude and latitude on the Earth, else in the grid's units."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import shapely
from shapely.affinity import translate

from stream.estimators.search.features import polygons_of
from stream.estimators.search.maps.areas import areas_of
from stream.estimators.search.maps.snapshot import Snapshot
from stream.inference.arrays import Bools, Floats
from stream.inference.planning.swaths import block_sums
from stream.readings.times import iso_time

if TYPE_CHECKING:
    from stream.estimators.search.maps.assignments import AreaTask
    from stream.estimators.search.maps.effort import Allocation
    from stream.estimators.search.maps.planning import Plan, Route

Json = dict[str, Any]

_MOST_SIDE = 256
_DEGREE_DECIMALS = 8
_EFFORT_BANDS = 5


def regions_geojson(snapshot: Snapshot, levels: Sequence[float] = (0.5, 0.75, 0.95)) -> Json:
    """The smallest areas that hold these probabilities. Equally likely cells are all in or all out.

    Levels above what the grid holds give way to one region, with the level that it really has.
    """
    window, factor = _window(snapshot.probability)
    blocks = block_sums(snapshot.probability[window], factor)
    cells = block_sums(np.ones(snapshot.probability[window].shape), factor)
    density = blocks / cells
    order = np.argsort(-density, axis=None)
    held = np.cumsum(blocks.flat[order])
    features = []
    for level in filter(
        None, dict.fromkeys(each if each <= held[-1] else int(held[-1] * 99.99) / 100 for each in levels)
    ):
        last = order[np.searchsorted(held, level - 1e-12)]
        inside = (density >= density.flat[last] * (1 - 1e-9)) & (blocks > 0)
        area = float(cells[inside].sum()) * snapshot.cell**2
        properties = {"level": level, "probability": float(blocks[inside].sum()), "area": area}
        features.append(_feature(_outline(snapshot, inside, window, factor), properties))
    return {"type": "FeatureCollection", "features": features}


def routes_geojson(snapshot: Snapshot, plan: "Plan") -> Json:
    """A line for each route, and then a polygon for each area that a team is given."""
    features = []
    for route in plan.routes:
        points, assignment = snapshot.to_world(route.points), route.assignment
        if snapshot.crs:
            # A route stays one line: at the date line its longitudes run on past 180 instead of jumping.
            points = np.unwrap(points, period=360, axis=0).round(_DEGREE_DECIMALS)
        properties: Json = {
            "searcher": assignment.name,
            "sensor": assignment.sensor,
            "width": assignment.sweeper.width,
            "length": route.length,
            "success": route.success,
        }
        if assignment.speed or (snapshot.moves and assignment.pace < np.inf):
            properties |= {"speed": assignment.pace, "duration": route.length / assignment.pace}
        if snapshot.moves or assignment.delay:
            properties["at"] = iso_time(snapshot.time + assignment.delay)
        if route.pattern:
            properties["pattern"] = pattern_of(snapshot, route)
        features.append(_feature({"type": "LineString", "coordinates": points.tolist()}, properties))
    features += [_task(snapshot, task) for task in plan.tasks]
    return {"type": "FeatureCollection", "id": plan.id, "success": plan.success, "features": features}


def pattern_of(snapshot: Snapshot, route: "Route") -> Json:
    """What a crew needs to fly it: where to commence, the first heading in degrees true, and its size."""
    pattern, commence = route.pattern, route.commence
    assert pattern and commence is not None
    (x, y), north = snapshot.to_world(commence)[0].tolist(), 0.0
    if snapshot.crs:
        north = math.atan2(*(commence - snapshot.from_world([x, y - 1e-3])[0]))
    figures: Json = {"name": pattern.name, "commence": [round(x, _DEGREE_DECIMALS), round(y, _DEGREE_DECIMALS)]}
    figures |= {
        "heading": math.degrees(pattern.heading - north) % 360,
        "first_turn": "left" if pattern.leg < 0 else "right",
    }
    size = {"radius" if pattern.name == "sector" else "spacing": pattern.size}
    return figures | size | ({"leg": abs(pattern.leg)} if pattern.leg else {})


def _task(snapshot: Snapshot, task: "AreaTask") -> Json:
    team = task.team
    properties = {
        "searcher": team.name,
        "sensor": team.sensor,
        "area": task.area,
        "poa": task.poa,
        "pod": task.pod,
        "success": task.success,
        "coverage": task.coverage,
        "width": team.sweeper.width,
        "spacing": team.sweeper.width / task.coverage,
        "length": task.length,
        "speed": team.speed,
        "duration": task.length / team.speed,
        "approach": None if task.approach is None else snapshot.to_world(task.approach).round(8).tolist(),
    }
    return _feature(_polygons(snapshot, task.shape), properties)


def areas_geojson(snapshot: Snapshot) -> Json:
    """With their figures. It can be edited, and used as the config's `areas`."""
    features = [
        _feature(_polygons(snapshot, area.shape), {"name": area.name} | area.figures) for area in areas_of(snapshot)
    ]
    return {"type": "FeatureCollection", "features": features}


def barriers_geojson(snapshot: Snapshot) -> Json:
    features = [
        _feature(_polygons(snapshot, shapely.from_wkb(barrier.shape)), {"name": name, "sensors": barrier.sensors})
        for name, barrier in snapshot.barriers.items()
    ]
    return {"type": "FeatureCollection", "features": features}


def allocation_geojson(allocation: "Allocation") -> Json:
    """Each step's cells in bands of coverage, with the track that a band needs."""
    snapshot, features = allocation.snapshot, []
    for step, coverage in enumerate(allocation.coverage):
        window, factor = _window(coverage)
        blocks = block_sums(coverage[window], factor)
        cells = block_sums(np.ones(coverage[window].shape), factor)
        bands = np.ceil(blocks / cells / max((blocks / cells).max(), 1e-300) * _EFFORT_BANDS)
        for band in np.unique(bands[bands > 0])[::-1]:
            inside = bands == band
            mean, area = float(blocks[inside].sum() / cells[inside].sum()), cells[inside].sum() * snapshot.cell**2
            properties = {
                "step": step + 1,
                "after": step * allocation.step,
                "coverage": mean,
                "spacing": allocation.width / mean,
                "length": float(mean * area / allocation.width),
                "area": float(area),
            }
            features.append(_feature(_outline(snapshot, inside, window, factor), properties))
    return {"type": "FeatureCollection", "success": allocation.success, "features": features}


def _feature(geometry: Json, properties: Json) -> Json:
    return {"type": "Feature", "properties": properties, "geometry": geometry}


def _window(values: Floats) -> tuple[tuple[slice, ...], int]:
    """The rows and columns that hold nearly everything, and how many to merge to keep outlines small."""
    window = []
    for axis in (1, 0):
        held = np.cumsum(values.sum(axis))
        first, last = np.searchsorted(held, held[-1] * np.array([1e-9, 1 - 1e-9])).tolist()
        window.append(slice(first, last + 1))
    return tuple(window), -(-max(values[tuple(window)].shape) // _MOST_SIDE)


def _outline(snapshot: Snapshot, inside: Bools, window: tuple[slice, ...], factor: int) -> Json:
    rows, edges = np.nonzero(np.diff(inside, axis=1, prepend=False, append=False))
    runs = shapely.box(edges[::2], rows[::2], edges[1::2], rows[::2] + 1)
    shape = shapely.simplify(shapely.union_all(runs), 0)
    first, last = [window[1].start, window[0].start], [window[1].stop, window[0].stop]
    if snapshot.crs:
        shape = shapely.segmentize(shape, 8)
    shape = shapely.transform(shape, lambda at: snapshot.grid.from_pixels(np.minimum(at * factor + first, last)))
    return _polygons(snapshot, shape)


def _polygons(snapshot: Snapshot, shape: Any) -> Json:
    """A shape on the grid's plane as a GeoJSON MultiPolygon."""
    pieces = _on_earth(snapshot, shape) if snapshot.crs else [shape]
    return dict(shapely.orient_polygons(polygons_of(pieces)).__geo_interface__)


def _on_earth(snapshot: Snapshot, shape: Any) -> list[Any]:
    """The shape in degrees, cut at the date line as RFC 7946 asks."""
    middle = snapshot.to_world(snapshot.grid.from_pixels(np.array(snapshot.grid.shape[::-1]) / 2))[0, 0]

    def unbroken(points: Floats) -> Floats:
        degrees = snapshot.to_world(points)
        degrees[:, 0] = (degrees[:, 0] - middle + 180) % 360 - 180 + middle
        return degrees.round(_DEGREE_DECIMALS)

    shape = shapely.make_valid(shapely.transform(shape, unbroken))
    if shape.is_empty or (shape.bounds[0] >= -180 and shape.bounds[2] <= 180):
        return [shape]
    return [translate(shape & shapely.box(turn - 180, -90, turn + 180, 90), -turn) for turn in (-360, 0, 360)]
