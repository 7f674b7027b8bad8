"""Gives areas to teams, and says what each should achieve."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely

from stream.errors import refusal
from stream.estimators.search.features import polygons_of
from stream.estimators.search.maps.areas import Area, areas_of
from stream.estimators.search.maps.request import Team
from stream.estimators.search.maps.snapshot import Snapshot
from stream.inference.arrays import Bools, Floats
from stream.inference.planning import polylines
from stream.inference.planning.assignment import Capacity, assign
from stream.inference.planning.barriers import Barriers
from stream.inference.planning.shares import shares_of

_MOST_CONSIDERED = 300


@dataclass(frozen=True, slots=True)
class AreaTask:
    """One area of one team's assignment."""

    team: Team
    area: str
    shape: Any
    """The part of the area that the team may enter."""
    poa: float
    coverage: float
    pod: float
    """What this search should achieve over the whole area, and so what its debrief should say."""
    success: float
    """The chance that it finds what the tasks before it would miss."""
    approach: Floats | None
    """The way there from the team's start."""

    @property
    def length(self) -> float:
        """Of the team's track within the area."""
        return float(self.coverage * self.shape.area / self.team.sweeper.width)


class _Ground:
    """The areas as a team with these barriers and this start can get at them."""

    def __init__(self, snapshot: Snapshot, areas: list[Area], keep_out: tuple[bytes, ...], start: Floats | None):
        grid, barriers = snapshot.grid, Barriers.of(keep_out, snapshot.cell / 10)
        self.shapes, self.allowed = [area.shape for area in areas], np.ones(grid.shape)
        if keep_out:
            bounds = (*grid.corner, *grid.from_pixels(np.array(grid.shape[::-1])))
            free = shapely.box(*bounds) - barriers.shape if start is None else barriers.reachable(start, bounds)
            self.shapes, self.allowed = [polygons_of(shape & free) for shape in self.shapes], shares_of(free, grid)
        self.ways = [None if start is None else _way_to(shape, start, barriers, snapshot.cell) for shape in self.shapes]
        lengths = [np.inf if way is None else polylines.distances_along(way)[-1] for way in self.ways]
        self.travel = np.zeros(len(areas)) if start is None else np.array(lengths)


def _way_to(shape: Any, start: Floats, barriers: Barriers, cell: float) -> Floats | None:
    """To the nearest part of a shape."""
    if shape.is_empty:
        return None
    nearest = shapely.get_coordinates(shapely.shortest_line(shapely.Point(start), shape))
    if not barriers.crosses(nearest):
        return np.array(nearest)
    way = barriers.way(start, shapely.get_coordinates(shape.representative_point())[0])
    if way is None:
        return None
    stations = polylines.subdivide(way, cell)
    arrived = shapely.intersects_xy(shape, *stations.T).argmax()
    return polylines.cut(way, polylines.distances_along(stations)[arrived])


def assign_areas(snapshot: Snapshot, teams: Sequence[Team]) -> tuple[list[AreaTask], Floats]:
    """The tasks, and the probability in each cell that they would leave."""
    areas = [area for area in areas_of(snapshot) if area.poa > 0][:_MOST_CONSIDERED]
    if not areas:
        raise refusal("no area holds any probability")
    known: dict[object, _Ground] = {}
    grounds = []
    for team in teams:
        if (key := (team.sweeper.keep_out, None if team.start is None else team.start.tobytes())) not in known:
            known[key] = _Ground(snapshot, areas, team.sweeper.keep_out, team.start)
        grounds.append(known[key])
    capacities = [_capacity(snapshot, areas, *each) for each in zip(teams, grounds, strict=True)]
    choices = assign(np.array([area.poa for area in areas]), capacities, _neighbours(areas, snapshot.cell))
    tasks, left = [], snapshot.probability.copy()
    misses: dict[str | None, Floats] = {}  # If the sensor works. Whether it does is the same for all who use it.
    for team, ground, capacity, chosen in zip(teams, grounds, capacities, choices, strict=True):
        if not chosen:
            raise refusal(f"{team.name} cannot get to any area and back in {team.hours:g} hours")
        coverage, working = capacity.coverage(chosen), team.sweeper.working
        missed = misses.setdefault(team.sensor, np.ones(left.shape))
        for index in sorted(chosen, key=ground.travel.__getitem__):
            area, cells = areas[index], areas[index].box.slices
            found = area.shares * ground.allowed[cells] * -np.expm1(-_terrain(team, area) * coverage)
            pod = float((snapshot.probability[cells] * found).sum()) / area.poa
            before, unfound = np.maximum(1 - working + working * missed[cells], 1e-300), left[cells].sum()
            missed[cells] *= 1 - found
            left[cells] *= (1 - working + working * missed[cells]) / before
            success, way = float(unfound - left[cells].sum()), ground.ways[index]
            tasks.append(AreaTask(team, area.name, ground.shapes[index], area.poa, coverage, pod, success, way))
    return tasks, left


def _terrain(team: Team, area: Area) -> Floats:
    terrain = team.sweeper.terrain
    return np.ones(area.shares.shape) if terrain is None else terrain[area.box.slices]


def _capacity(snapshot: Snapshot, areas: list[Area], team: Team, ground: _Ground) -> Capacity:
    shares, rates = [], []
    for area in areas:
        terrain, cells = _terrain(team, area), area.box.slices
        findable = snapshot.probability[cells] * area.shares * ground.allowed[cells] * (terrain > 0)
        shares.append(findable.sum() / area.poa * team.sweeper.working)
        rates.append((findable * terrain).sum() / max(findable.sum(), 1e-300))
    effort = np.maximum(team.speed * team.hours * 3600 - 2 * ground.travel, 0) * team.sweeper.width
    return Capacity(effort, shapely.area(ground.shapes), np.array(shares), np.array(rates))


def _neighbours(areas: list[Area], cell: float) -> Bools:
    shapes = [area.shape.simplify(cell / 2, preserve_topology=False) for area in areas]
    near = np.zeros((len(areas), len(areas)), np.bool_)
    near[tuple(shapely.STRtree(shapes).query(shapes, "dwithin", distance=cell))] = True
    return near
