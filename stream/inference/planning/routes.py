"""Routes that sweep as much probability as their length allows.

Searchers are planned in turn, each on what the earlier ones would miss. For each, several first routes are laid
over the best ground on lattices at different angles, and annealed. The better ones go on to finer rasters, where
tracks leave the lattice to follow the map. In a small team each is then planned again, knowing all the others.

With barriers, a first route is taken round them, and annealing never makes a move into one.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.ndimage import gaussian_filter

from stream.inference.arrays import Floats
from stream.inference.planning import polylines
from stream.inference.planning.allocation import allocate
from stream.inference.planning.annealing import Schedule, anneal, margin
from stream.inference.planning.barriers import Barriers
from stream.inference.planning.prospect import Prospect, SweepModel
from stream.inference.planning.shares import shares_of
from stream.inference.planning.swaths import Raster, Swath, block_sums
from stream.inference.planning.tours import tour

_WORK = 1.5e8
_MOST_WORK_A_PITCH = 8e5
_MOST_PIXELS = 2048**2
_SURVEY_SIDE = 384
_MOST_REPLANNED, _SHARE_FOR_REPLANNING = 8, 0.4
# The annealer leaves out a soft curve's tail beyond this many sweep widths.
_NEAR = 1.5
# A sharp swath already loses by turning, as it overlaps itself.
_TURNING = {True: 0.03, False: 0.15}
_TURNING_ON_FOOT = 2.0
# A simple route's legs are on average at least this many sweep widths long.
_SIMPLE_LEG = 5


@dataclass(frozen=True, slots=True)
class _Stage:
    pixels_a_pitch: int
    routes: int
    hot: float
    cold: float
    share_of_work: float


_SHARP_STAGES = [_Stage(2, 12, 0.25, 0.03, 0.35), _Stage(4, 3, 0.06, 0.006, 0.35), _Stage(8, 1, 0.015, 0.001, 0.3)]
_SOFT_STAGES = [_Stage(2, 12, 0.12, 0.01, 0.4), _Stage(2, 2, 0.05, 0.004, 0.3), _Stage(4, 1, 0.01, 0.001, 0.3)]


@dataclass(frozen=True, slots=True)
class _Opening:
    """One way to choose the ground that a first route visits."""

    angle: float
    homeliness: float
    """How much ground loses by being far away."""
    blur: float
    share: float
    hugging: bool


_OPENINGS = [
    _Opening(0, 0.05, 1, 1, True),
    _Opening(0, 1, 0.5, 1, False),
    _Opening(0, 0.05, 0.5, 0.4, True),
    _Opening(45, 0.3, 1, 1, True),
    _Opening(90, 3, 2, 1, False),
    _Opening(0, 0.3, 0.3, 0.7, True),
    _Opening(22.5, 1, 3, 0.8, True),
    _Opening(67.5, 0.05, 0.5, 0.2, True),
    _Opening(90, 0.3, 0.7, 1, True),
    _Opening(45, 10, 1, 0.6, False),
    _Opening(11, 0.05, 1.5, 0.6, False),
    _Opening(79, 1, 0.5, 0.5, True),
]


@dataclass(frozen=True, slots=True)
class Sortie:
    """What one searcher can do."""

    sensor: SweepModel
    start: Floats
    length: float
    end: Floats | None = None
    barriers: Barriers | None = None
    simple: bool = False
    """Whether it should have few, long legs, for somebody who walks them with a compass."""

    def cut(self, route: Floats) -> Floats:
        return (self.barriers or polylines).cut(route, self.length, self.end)


@dataclass(frozen=True, slots=True)
class _Draft:
    lattice: Raster
    route: Floats
    price: float
    """Of a unit of length."""
    least_price: float
    worth: float = 0.0


def plan(probability: Floats, grid: Raster, sorties: Sequence[Sortie], care: float = 1.0) -> list[Floats]:
    """A route for each sortie. `care` scales the work done. The same input always gives the same routes."""
    steps = np.array([sortie.length / sortie.sensor.width + 10 for sortie in sorties])
    works = care * np.minimum(_WORK * steps / steps.sum(), _MOST_WORK_A_PITCH * steps)
    prospect, sorties = _coarsened(Prospect(probability, grid), sorties)
    kept_back = _SHARE_FOR_REPLANNING if 1 < len(sorties) <= _MOST_REPLANNED else 0.0
    planned: list[tuple[SweepModel, Floats]] = []
    for sortie, work in zip(sorties, works * (1 - kept_back), strict=True):
        planned.append((sortie.sensor, _best_route(replace(prospect, routes=tuple(planned)), sortie, work)))
    for turn, sortie in enumerate(sorties[:-1] if kept_back else ()):  # The last already knows the others.
        rest = replace(prospect, routes=(*planned[:turn], *planned[turn + 1 :]))
        routes = planned[turn][1], _best_route(rest, sortie, works[turn] * kept_back)
        planned[turn] = sortie.sensor, max(routes, key=partial(rest.success, sortie.sensor))
    return [route for _, route in planned]


def _coarsened(prospect: Prospect, sorties: Sequence[Sortie]) -> tuple[Prospect, Sequence[Sortie]]:
    """Detail much finer than any swath would only cost time."""
    factor = int(min(sortie.sensor.width for sortie in sorties) / 4 / prospect.grid.pixel)
    if factor < 2:
        return prospect, sorties
    grid = prospect.grid.coarser(factor)
    sensors = {
        sensor: sensor if sensor.terrain is None else replace(sensor, terrain=prospect.terrain(sensor, grid))
        for sensor in {sortie.sensor for sortie in sorties}
    }
    return Prospect(block_sums(prospect.probability, factor), grid), [
        replace(s, sensor=sensors[s.sensor]) for s in sorties
    ]


def _within_reach(prospect: Prospect, sortie: Sortie) -> Prospect:
    """Without the probability in barriers, or shut in by them."""
    if sortie.barriers is None:
        return prospect
    grid = prospect.grid
    free = sortie.barriers.reachable(sortie.start, (*grid.corner, *grid.from_pixels(np.array(grid.shape[::-1]))))
    return replace(prospect, probability=prospect.probability * shares_of(free, grid))


def _best_route(prospect: Prospect, sortie: Sortie, work: float) -> Floats:
    prospect = _within_reach(prospect, sortie)
    width, sharp = sortie.sensor.width, sortie.sensor.curve == "definite"
    low, high = (
        prospect.grid.clip(sortie.start - sortie.length - width),
        prospect.grid.clip(sortie.start + sortie.length + width),
    )
    survey = Raster.covering(low, high, max(width / 2, (high - low).max() / _SURVEY_SIDE))
    worth = _worth(prospect, sortie, survey)
    if not (worth * _nearness(sortie, survey) > 1e-200).any():
        return _straight_for_the_peak(prospect, sortie)

    coverage = allocate(worth * _nearness(sortie, survey) ** 0.05, sortie.length * width / survey.pixel**2) + 1e-300
    if (terrain := sortie.sensor.terrain) is not None:
        # Tracks are spaced for the terrain where most of the effort will go.
        usual = max(float(np.average(prospect.terrain(sortie.sensor, survey), weights=coverage)), 0.1)
        width, coverage = width * usual, coverage * usual
        sortie = replace(sortie, sensor=replace(sortie.sensor, width=width, terrain=terrain / usual))
    pitch = width if sharp else width / float(np.clip(np.average(coverage, weights=coverage), 0.5, 1.4))
    stages = _SHARP_STAGES if sharp else _SOFT_STAGES
    # A long route gains more from cooling slowly than from starting often.
    tries = int(np.clip(work * pitch / (sortie.length + pitch) / (5e4 if sharp else 1e5), 3, len(_OPENINGS)))
    drafts: list[_Draft] = []
    for opening in _OPENINGS[:tries]:
        if len(drafts) < 2 or sum(math.prod(draft.lattice.shape) for draft in drafts) < work / 500:
            drafts.append(_first_draft(prospect, sortie, survey, worth, pitch, opening))
    for stage in stages:
        drafts = drafts[: max(stage.routes * tries // len(_OPENINGS), 1)]
        each = work * stage.share_of_work / len(drafts)
        drafts = [_improved(prospect, sortie, draft, stage, each, seed) for seed, draft in enumerate(drafts)]
        drafts.sort(key=lambda draft: -draft.worth)
    tolerance = width / (24 if sharp else 8)
    route = polylines.simplify(np.vstack([sortie.start, drafts[0].route]), tolerance)
    if sortie.simple:
        route = _fewer_legs(route, sortie, _SIMPLE_LEG * width)
    route = sortie.cut(route)
    if not (sortie.barriers and sortie.barriers.crosses(polylines.simplify(route, tolerance / 100))):
        route = polylines.simplify(route, tolerance / 100)
    if sortie.length < 3 * pitch:  # Too short for the lattice to be of much help.
        return max(
            route, _straight_for_the_peak(prospect, sortie), key=lambda line: prospect.success(sortie.sensor, line)
        )
    return route


def _fewer_legs(route: Floats, sortie: Sortie, leg: float) -> Floats:
    """Cuts out the waypoints that matter least, until the legs are this long on average."""
    while len(route) > max(polylines.distances_along(route)[-1] / leg + 1, 4):
        before, after = route[1:-1] - route[:-2], route[2:] - route[1:-1]
        # The ground between the two lines, and what is lost where the route goes out and back.
        triangles = np.abs(before[:, 0] * after[:, 1] - before[:, 1] * after[:, 0]) / 2
        shorter = np.hypot(*before.T) + np.hypot(*after.T) - np.hypot(*(before + after).T)
        for vertex in np.argsort(triangles + shorter * sortie.sensor.width, kind="stable") + 1:
            if not (sortie.barriers and sortie.barriers.crosses(route[[vertex - 1, vertex + 1]])):
                route = np.delete(route, vertex, axis=0)
                break
        else:
            break
    return route


def _straight_for_the_peak(prospect: Prospect, sortie: Sortie) -> Floats:
    peak = np.unravel_index(prospect.probability.argmax(), prospect.grid.shape)[::-1]
    way = prospect.grid.from_pixels(np.add(peak, 0.5)) - sortie.start
    heading = math.atan2(way[1], way[0])
    line = sortie.start + np.outer([0, sortie.length], [math.cos(heading), math.sin(heading)])
    if sortie.barriers and sortie.barriers.crosses(line):
        line = sortie.start + np.outer([0, 1], way)
    return sortie.cut(line)


def _worth(prospect: Prospect, sortie: Sortie, raster: Raster) -> Floats:
    return prospect.unfound(raster) * np.maximum(prospect.terrain(sortie.sensor, raster), 0)


def _nearness(sortie: Sortie, raster: Raster) -> Floats:
    """The share of the sortie's length that is left over by going to each pixel, and on to the end."""
    rows, columns = np.ogrid[: raster.shape[0], : raster.shape[1]]
    travel = np.zeros(raster.shape)
    for place in (sortie.start, sortie.end):
        if place is not None:
            x, y = raster.to_pixels(place) - 0.5
            travel += np.maximum(np.hypot(columns - x, rows - y) - 1, 0) * raster.pixel
    return np.maximum(1 - travel / sortie.length, 0)


def _best(worth: Floats, raster: Raster, sortie: Sortie, pitch: float, opening: _Opening, share: float) -> Floats:
    """The worth of the pixels that this share of the sortie could cover, and zero elsewhere."""
    blurred = gaussian_filter(worth, opening.blur * pitch / raster.pixel, mode="constant") if opening.blur else worth
    # Blurring must not make empty ground look worth a visit.
    merit: Floats = np.minimum(blurred, 4 * worth) * _nearness(sortie, raster) ** opening.homeliness
    count = int(np.clip(math.ceil(share * sortie.length * pitch / raster.pixel**2), 1, merit.size))
    return np.where((merit >= np.partition(merit, -count, axis=None)[-count]) & (merit > 0), worth, 0)


def _first_draft(
    prospect: Prospect, sortie: Sortie, survey: Raster, surveyed: Floats, pitch: float, opening: _Opening
) -> _Draft:
    roomy = _best(surveyed, survey, sortie, pitch, opening, 2 * opening.share)
    places = survey.from_pixels(np.add(np.argwhere(roomy if roomy.any() else surveyed)[:, ::-1], 0.5))
    if sortie.barriers:  # The way there must lie on the lattice too.
        goals = places[:: len(places) // 8 + 1]
        ways = [sortie.barriers.way(sortie.start, goal) for goal in goals]
        places = np.vstack([places, *(polylines.cut(way, sortie.length)[1:] for way in ways if way is not None)])
    lattice = _lattice(places, survey.pixel, sortie, pitch, math.radians(opening.angle))
    worth = _worth(prospect, sortie, lattice)
    chosen = _best(worth, lattice, sortie, lattice.pixel, opening, opening.share)
    visits = tour(chosen > 0, lattice.to_pixels(sortie.start) - 0.5, sortie.length / lattice.pixel, opening.hugging)
    route = np.vstack([sortie.start, lattice.from_pixels(visits + 0.5)])
    gains = (chosen[chosen > 0] if chosen.any() else np.array([1e-200])) * sortie.sensor.width / lattice.pixel**2
    least_price = gains.mean() / 1000
    price = max(np.quantile(gains, 0.2), 30 * least_price)
    return _Draft(lattice, sortie.cut(route), price, least_price)


def _lattice(places: Floats, slack: float, sortie: Sortie, pitch: float, angle: float) -> Raster:
    """Squares a pitch wide around the places, and around the sortie's ends unless they are far off."""
    frame = Raster(sortie.start, pitch, (1, 1), angle)
    inside = frame.to_pixels(places)
    with_ends = frame.to_pixels(np.vstack([places, sortie.start, *([] if sortie.end is None else [sortie.end])]))
    if (np.ptp(with_ends, axis=0) + 20).prod() < 2 * (np.ptp(inside, axis=0) + 20).prod() + 150**2:
        inside = with_ends
    border = 8 + slack / pitch
    # Ground too wide for the raster is planned with tracks further apart.
    widening = math.ceil(math.sqrt(4 * (np.ptp(inside, axis=0) + 2 * border).prod() / _MOST_PIXELS))
    low, high = np.floor(inside.min(0) / widening - border) - 0.5, inside.max(0) / widening + border
    return Raster(frame.from_pixels(low * widening), pitch * widening, Raster.covering(low, high, 1).shape, angle)


def _improved(prospect: Prospect, sortie: Sortie, draft: _Draft, stage: _Stage, work: float, seed: int) -> _Draft:
    pitch = stage.pixels_a_pitch
    while pitch > 2 and math.prod(draft.lattice.shape) * pitch**2 > _MOST_PIXELS:
        pitch //= 2
    raster = draft.lattice.finer(pitch)
    swath = Swath(round(sortie.sensor.width / raster.pixel, 6), sortie.sensor.curve, _NEAR)
    edge = margin(swath)
    route = raster.to_pixels(draft.route)
    ends = raster.to_pixels(np.array([sortie.start] if sortie.end is None else [sortie.start, sortie.end]))
    route[[0, -1][: len(ends)]] = ends
    route = np.clip(np.rint(route), edge, np.array(raster.shape[::-1]) - edge)
    transit = np.hypot(*(route[[0, -1][: len(ends)]] - ends).T).sum()
    # An open route is easily cut to length, so it aims a little long.
    length = max(sortie.length / raster.pixel - transit, 0) + (pitch / 2 if sortie.end is None else 0)
    annealed = anneal(
        prospect.unfound(raster),
        prospect.terrain(sortie.sensor, raster),
        swath,
        polylines.subdivide(route, 1.5 * pitch),
        sortie.end is not None,
        length,
        draft.price * raster.pixel,
        draft.least_price * raster.pixel,
        Schedule(pitch, stage.hot, stage.cold, _TURNING_ON_FOOT if sortie.simple else _TURNING[swath.sharp], work),
        seed,
        sortie.barriers.on(raster) if sortie.barriers else None,
    )
    route = raster.from_pixels(annealed.route)
    price, worth = annealed.price / raster.pixel, annealed.worth
    if sortie.barriers:  # Whatever still crosses pays for its detour.
        direct, route = route, sortie.barriers.around(np.vstack([sortie.start, route]))
        detour = polylines.distances_along(route)[-1] - polylines.distances_along(direct)[-1] - transit * raster.pixel
        worth -= price * abs(detour)
    return replace(draft, route=route, price=price, worth=worth)
