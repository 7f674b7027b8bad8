from itertools import pairwise

import numpy as np
import pytest
from pytest import approx

from benchmarks.routes import ceiling, made_up, spiral, swept
from simulators.sorties import leg_exposure
from stream.errors import UnreadableError
from stream.estimators.search.maps.planning import Plan
from stream.estimators.search.maps.request import read_request
from stream.estimators.search.maps.snapshot import Searcher, Snapshot
from stream.inference.planning import polylines
from stream.inference.planning.prospect import Prospect, SweepModel
from tests.inference.planning.maps import CELL, bell, on_earth, planned, snapshot

CURVES = ["definite", "exponential", "inverse_cube"]


def share_seen(belief, plan, count=20_000):
    """Of points drawn from the belief, by the simulators' own rule of detection."""
    rng = np.random.default_rng(0)
    cells = rng.choice(belief.probability.size, count, p=belief.probability.ravel())
    targets = (
        belief.corner + (np.column_stack(np.divmod(cells, belief.grid.shape[1])[::-1]) + rng.random((count, 2))) * CELL
    )
    exposure = np.zeros(count)
    for route in plan.routes:
        sweeper = route.assignment.sweeper
        widths = sweeper.width * (1 if sweeper.terrain is None else sweeper.terrain.flat[cells])
        for start, end in pairwise(route.points):
            exposure += leg_exposure(sweeper.curve, widths, start - targets, end - targets)
    return -np.expm1(-exposure).mean()


@pytest.mark.parametrize(("curve", "chance"), [("definite", 1), ("exponential", 0.763), ("inverse_cube", 0.789909)])
def test_tracks_one_width_apart(curve, chance):
    heat = np.pad(np.full((10, 10), 0.01), 45)
    tracks = np.array([(x * side, 40.0 * row) for row in range(-20, 21) for side in [(-1) ** row] for x in (-990, 990)])
    found = Prospect(heat, snapshot(heat).grid).success(SweepModel(40, curve), tracks)
    assert found == approx(chance, abs=0.008)


@pytest.mark.parametrize(("length", "width"), [(6_000, 66.274), (8_000, 25)])
def test_a_route_comes_close_to_the_ceiling_and_beats_a_spiral(length, width):
    heat = made_up(1, side=50)
    heat /= heat.sum()
    (route,) = planned(snapshot(heat, width=width, cell=30), length, care=0.2).routes
    really = swept(heat, route.points, width)
    assert really > 0.92 * ceiling(heat, length, width) > swept(heat, spiral(length, width), width)
    assert route.success == approx(really, rel=0.015)


@pytest.mark.parametrize("curve", CURVES)
def test_several_searchers_share_the_ground_and_come_back(curve):
    belief = snapshot(bell(80, sigma=200), curve)
    plan = planned(belief, 2500, start=(-300, 100), searchers=3, **{"return": True})
    for route in plan.routes:
        assert route.points[0] == approx([-300, 100]) == route.points[-1]
        assert 2350 < route.length <= 2500 + 1e-6
    assert plan.success == approx(share_seen(belief, plan), abs=0.015)
    assert plan.success > share_seen(belief, Plan(plan.routes[:1] * 3)) + 0.05


@pytest.mark.parametrize("curve", CURVES)
def test_effort_goes_where_the_terrain_lets_it_see(curve):
    terrain = np.where(np.arange(80) < 40, 0.8, 0.2) * np.ones((80, 1))
    belief = snapshot(bell(80, sigma=250), curve, terrain=terrain)
    plan = planned(belief, 3000)
    assert (polylines.subdivide(plan.routes[0].points, 10)[:, 0] < 20).mean() > 0.95
    assert plan.success == approx(share_seen(belief, plan), abs=0.01)


def test_a_sensor_that_may_not_work_promises_less():
    sure, doubtful = (planned(snapshot(bell(40, 100), working=working), 2000) for working in (1, 0.5))
    assert doubtful.success == approx(sure.success / 2)


def test_it_passes_a_poor_place_to_reach_a_good_one():
    heat = 0.15 * bell(150, 100, -900, -900) + 0.85 * bell(150, 70, 1000, 900)
    assert planned(snapshot(heat), 5500, start=(-1200, -1200)).success > 0.75


def test_a_thin_swath_on_a_huge_map():
    belief = snapshot(bell(1000, 3000, x=8000, cell=50), width=5, cell=50)
    (route,) = planned(belief, 30_000, care=0.1).routes
    assert route.length == approx(30_000, rel=0.01)
    assert route.success > 0.95 * 22_000 * 5 * belief.probability.max() / 50**2


def test_it_ends_early_when_everything_is_swept():
    (route,) = planned(snapshot(np.full((8, 8), 1 / 64)), 5000).routes
    assert route.success > 0.99 and route.length < 1500


@pytest.mark.parametrize("seed", range(24))
def test_any_request_gives_a_route_within_its_range(seed):
    rng = np.random.default_rng(seed)
    shape = rng.choice([1, 2, 9, 40], 2)
    heat = rng.random(shape) ** 8 * (rng.random(shape) < rng.choice([0, 0.05, 1], p=[0.1, 0.3, 0.6]))
    terrain = rng.choice([0, 0.5, 1], shape) if seed % 3 == 0 else None
    belief = snapshot(heat / (heat.sum() or 1), CURVES[seed // 8], 10 ** rng.uniform(0, 3.5), terrain)
    start, distance, returns = rng.uniform(-10, 10, 2) * shape[::-1], 10 ** rng.uniform(0, 3.5), bool(seed % 2)
    plan = planned(belief, distance, start.tolist(), care=0.002, searchers=2, **{"return": returns})
    for route in plan.routes:
        assert len(route.points) > 1 and route.length <= distance * (1 + 1e-9)
        assert route.points[0] == approx(start) and (not returns or route.points[-1] == approx(start))
    assert 0 <= plan.success <= 1 + 1e-9


def test_the_same_request_gives_the_same_route():
    first, again = (planned(snapshot(bell(40, 150)), 2000).routes[0].points for _ in range(2))
    assert np.array_equal(first, again)


def test_simplifying_keeps_a_way_back():
    line = np.array([[0.0, 0], [5, 0], [10, 0], [4, 0], [20, 0]])
    assert polylines.simplify(line, 0.1).tolist() == [[0, 0], [10, 0], [4, 0], [20, 0]]


def test_each_searcher_takes_the_defaults_it_leaves_out():
    belief = snapshot(bell(40, 150), searchers=(Searcher("ann", "eye", 5, 6),))
    searchers = ["ann", {"start": {"x": 1, "y": 2}, "distance": "300m", "return": False, "width": 10}]
    ann, other = read_request({"distance": "2km", "return": True, "searchers": searchers}, belief).assignments
    assert (ann.name, ann.start.tolist(), ann.distance, ann.returns, ann.sweeper.width) == (
        "ann",
        [5, 6],
        2000,
        True,
        40,
    )
    assert (other.name, other.distance, other.returns, other.sweeper.width) == ("2", 300, False, 10)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"distance": None}, "give the distance"),
        ({"distance": "far"}, "distance: 'far' is not a distance"),
        ({"distance": "1e9"}, "the limit is 100,000"),
        ({"distanse": 5}, "did you mean 'distance'"),
        ({"start": None}, "give a start"),
        ({"start": None, "name": "anne"}, "did you mean 'ann'"),
        ({"start": {"x": 1}}, "give x and y, or lat and lon"),
        ({"start": {"lat": 1, "lon": 2}}, "not on the Earth"),
        ({"start": {"x": 1e300, "y": 0}}, "out of reach"),
        ({"sensor": "eyes"}, "did you mean 'eye'"),
        ({"searchers": 10**9}, "1 to 32 searchers"),
        ({"searchers": True}, "1 to 32 searchers"),
        ({"speed": 60}, "above its max_speed"),
        ({"speed": 0.5}, "cannot keep up"),
        ({"width": 1e300}, "wider than"),
    ],
)
def test_a_bad_request_is_refused_with_its_cause(change, reason):
    belief = snapshot(bell(40, 150), searchers=(Searcher("ann", "eye", 5, 6),), drift=(1, 0))
    with pytest.raises(UnreadableError, match=reason):
        read_request({"start": {"x": 0, "y": 0}, "distance": 500} | change, belief)


def test_swapped_latitude_and_longitude_are_refused():
    with pytest.raises(UnreadableError, match="out of reach"):
        read_request({"start": {"lat": 14, "lon": 46}, "distance": "5km"}, on_earth(bell(40, 150), 46, 14))


def test_a_search_without_a_sweep_needs_a_width():
    belief, body = Snapshot(bell(40, 150), 0, 0, 1), {"start": {"x": 0, "y": 0}, "distance": 50}
    with pytest.raises(UnreadableError, match="give a width"):
        read_request(body, belief)
    assert planned(belief, 50, width=2).success > 0.1
