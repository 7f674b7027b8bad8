"""Routes over a snapshot.

A drifting target is planned for in a frame that drifts with it, on the map as it will have spread by half time.
Each waypoint is then moved to where that water or air will be when the searcher gets there.
"""

from dataclasses import dataclass, field, replace

import numpy as np
import shapely

from stream.estimators.search.maps.assignments import AreaTask, assign_areas
from stream.estimators.search.maps.request import Assignment, RouteRequest
from stream.estimators.search.maps.snapshot import Snapshot, Sweeper
from stream.inference.arrays import Floats
from stream.inference.grids.drift import diffused, shifted
from stream.inference.planning import polylines
from stream.inference.planning.barriers import Barriers
from stream.inference.planning.prospect import Prospect, SweepModel
from stream.inference.planning.routes import Sortie, plan


@dataclass(frozen=True, slots=True)
class Route:
    """One searcher's waypoints, on the grid's plane."""

    assignment: Assignment
    points: Floats
    success: float
    """The chance that it finds what the routes before it would miss."""

    @property
    def length(self) -> float:
        return float(polylines.distances_along(self.points)[-1])


@dataclass(frozen=True, slots=True)
class Plan:
    """The areas for teams, and the routes for everybody else."""

    routes: list[Route]
    id: str | None = None
    tasks: list[AreaTask] = field(default_factory=list)

    @property
    def success(self) -> float:
        return sum(route.success for route in self.routes) + sum(task.success for task in self.tasks)


def make_plan(snapshot: Snapshot, request: RouteRequest) -> Plan:
    """Teams are given their areas first, and routes go over what they would miss."""
    if not request.teams:
        return plan_routes(snapshot, request)
    tasks, left = assign_areas(snapshot, request.teams)
    routes = plan_routes(replace(snapshot, probability=left), request).routes if request.assignments else []
    return Plan(routes, request.id, tasks)


def barriers_for(assignment: Assignment) -> Barriers | None:
    """Those within its reach, if there are any."""
    reach, sweeper = 1.1 * assignment.distance, assignment.sweeper
    window = shapely.box(*(assignment.start - reach), *(assignment.start + reach))
    barriers = Barriers.of(sweeper.keep_out, min(sweeper.width / 20, reach / 1000), window)
    return barriers if barriers.shape.area else None


def plan_routes(snapshot: Snapshot, request: RouteRequest) -> Plan:
    drift, assignments = np.array(snapshot.drift), request.assignments
    half_time = max(each.distance / each.pace for each in assignments) / 2
    probability = snapshot.probability
    if variance := snapshot.diffusion * half_time / snapshot.cell**2:
        probability = diffused(probability, variance)

    sensors: dict[object, SweepModel] = {}
    sorties = []
    for each in assignments:
        key = (each.sensor, each.sweeper.width, each.sweeper.curve)
        if key not in sensors:
            sensors[key] = _sensor(each.sweeper, drift * half_time / snapshot.cell)
        end = each.start - drift * each.distance / each.pace if each.returns else None
        sorties.append(Sortie(sensors[key], each.start, each.distance, end, barriers_for(each), each.simple))

    prospect, routes = Prospect(probability, snapshot.grid), []
    for each, sortie, line in zip(
        assignments, sorties, plan(probability, snapshot.grid, sorties, request.care), strict=True
    ):
        points = _over_ground(line, drift, each) if drift.any() else line
        if drift.any() and sortie.barriers:
            points = sortie.barriers.cut(points, each.distance, each.start if each.returns else None)
        as_flown = points - polylines.distances_along(points)[:, None] / each.pace * drift
        routes.append(Route(each, points, prospect.success(sortie.sensor, as_flown)))
        prospect = prospect.after(sortie.sensor, as_flown)
    return Plan(routes, request.id)


def _sensor(sweeper: Sweeper, cells_drifted: Floats) -> SweepModel:
    terrain = sweeper.terrain
    if terrain is not None:
        columns, rows = np.rint(-cells_drifted).astype(int).tolist()
        terrain = 1 + shifted(terrain.astype(np.float64) - 1, rows, columns)
    return SweepModel(sweeper.width, sweeper.curve, terrain, sweeper.working)


def _over_ground(line: Floats, drift: Floats, assignment: Assignment) -> Floats:
    # A leg takes the time t at which |leg + drift * t| = speed * t. Speeds are in units of the searcher's.
    legs, stream = np.diff(line, axis=0), drift / assignment.pace
    with_stream, spare = legs @ stream, 1 - stream @ stream
    travelled = (with_stream + np.sqrt(with_stream**2 + spare * (legs**2).sum(1))) / spare
    points = line + np.append(0, np.cumsum(travelled))[:, None] * stream
    if assignment.returns:
        return polylines.cut(points[:-1], assignment.distance, assignment.start)
    return polylines.cut(points, assignment.distance)
