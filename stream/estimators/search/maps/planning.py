"""Plans over a snapshot: areas for teams, patterns, and free routes."""

from dataclasses import dataclass, field, replace

import shapely

from stream.estimators.search.maps.assignments import AreaTask, assign_areas
from stream.estimators.search.maps.request import Assignment, RouteRequest
from stream.estimators.search.maps.snapshot import Snapshot
from stream.inference.arrays import Floats
from stream.inference.planning import polylines
from stream.inference.planning.barriers import Barriers
from stream.inference.planning.patterns import Pattern
from stream.inference.planning.prospect import Prospect, SweepModel
from stream.inference.planning.routes import Sortie, plan


@dataclass(frozen=True, slots=True)
class Route:
    """One searcher's waypoints, on the grid's plane."""

    assignment: Assignment
    points: Floats
    success: float
    """The chance that it finds what the routes before it would miss."""
    pattern: Pattern | None = None
    commence: Floats | None = None
    """Where the pattern begins, after the way there."""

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
    """For a target that stays put, patterns are placed first, and free routes go over what they would miss."""
    over_paths = [each for each in request.assignments if snapshot.moves or each.pattern]
    free = [each for each in request.assignments if not (snapshot.moves or each.pattern)]
    routes = []
    if over_paths:
        from stream.estimators.search.maps.moving_plans import routes_over_paths

        routes = routes_over_paths(snapshot, over_paths, request.care)
    if not free:
        return Plan(routes, request.id)

    sensors: dict[object, SweepModel] = {}

    def sensor_of(each: Assignment) -> SweepModel:
        sweeper = each.sweeper
        model = SweepModel(sweeper.width, sweeper.curve, sweeper.terrain, sweeper.working)
        return sensors.setdefault((each.sensor, sweeper.width, sweeper.curve), model)

    prospect = Prospect(snapshot.probability, snapshot.grid, tuple((sensor_of(r.assignment), r.points) for r in routes))
    left = prospect.unfound(snapshot.grid) if routes else snapshot.probability
    sorties = [
        Sortie(
            sensor_of(each),
            each.start,
            each.distance,
            each.start if each.returns else None,
            barriers_for(each),
            each.simple,
        )
        for each in free
    ]
    for each, line in zip(free, plan(left, snapshot.grid, sorties, request.care), strict=True):
        routes.append(Route(each, line, prospect.success(sensor_of(each), line)))
        prospect = prospect.after(sensor_of(each), line)
    return Plan(routes, request.id)
