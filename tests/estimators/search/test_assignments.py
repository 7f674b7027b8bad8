"""Areas for teams, routes round barriers, and the briefing."""

import re
from itertools import product
from xml.etree import ElementTree
from zoneinfo import ZoneInfo

import gpxpy
import numpy as np
import pytest
import shapely
from pyproj import Geod, Proj
from pytest import approx

from stream import BeliefstreamError
from stream.estimators.search.maps.coordinates import parse_position, written
from stream.estimators.search.maps.exports import map_exports, plan_exports
from stream.estimators.search.maps.geojson import routes_geojson
from stream.inference.planning import polylines
from stream.inference.planning.assignment import Capacity, assign
from stream.inference.planning.barriers import Barriers
from tests.estimators.search.grids import FIELD
from tests.estimators.search.sites import TEAM, figures, plan_for, site

LAKE = shapely.box(-200, -700, 200, 700)
EAST = {"gaussian": {"x": 550, "y": 0, "sigma": 150}}
START = {"x": -600, "y": 0}


def test_the_way_round_is_the_shortest():
    way = Barriers(LAKE).way(np.array([-600.0, 100]), np.array([500.0, 100]))
    assert polylines.distances_along(way)[-1] == approx(np.hypot(400, 600) + 400 + np.hypot(300, 600), rel=1e-3)
    way = Barriers(shapely.box(-0.1, -400, 0.1, 400), 1.0).way(np.array([-300.0, 0]), np.array([300.0, 0]))
    assert polylines.distances_along(way)[-1] == approx(1000, rel=0.01) and len(way) <= 4
    moat = shapely.Point(0, 0).buffer(300) - shapely.Point(0, 0).buffer(200)
    assert Barriers(moat).way(np.array([-600.0, 0]), np.zeros(2)) is None


def test_folds_too_narrow_to_enter_are_filled_and_islands_are_not():
    turns = np.linspace(0, 2 * np.pi, 20_000, endpoint=False)
    jagged = shapely.Polygon(((1000 + 20 * (-1) ** np.arange(20_000)) * [np.cos(turns), np.sin(turns)]).T)
    barriers = Barriers.of([jagged.wkb], 1.0)
    assert barriers.shape.length < jagged.length / 20
    assert shapely.intersects_xy(barriers.shape, *(1 - 1e-9) * shapely.get_coordinates(jagged).T).all()
    way = barriers.way(np.array([-2040.0, 0]), np.array([2040.0, 0]))
    assert polylines.distances_along(way)[-1] == approx(1020 * (2 * 3**0.5 + np.pi / 3), rel=0.005)
    islands = shapely.MultiPolygon([shapely.box(x, y, x + 0.7, y + 0.7) for x in range(40) for y in range(40)])
    assert Barriers.of([islands.wkb]).shape == islands


def test_a_boat_leaves_a_winding_harbour_far_narrower_than_its_sweep():
    along = np.linspace(-600, 0, 200)
    land = shapely.box(-900, -5000, -100, 5000) - shapely.LineString(np.c_[along, 20 * np.sin(along / 20)]).buffer(2)
    search = site(None, {"land": land}, prior=EAST, sensors={"boat": {"sweep": {"width": 100}}})
    (route,) = plan_for(search, start={"x": -600, "y": 20 * np.sin(-30)}, distance=6000, **{"return": True}).routes
    assert route.success > 0.5 and not land.intersects(shapely.LineString(route.points))


def test_there_is_a_way_among_a_thousand_islands():
    corners = np.random.default_rng(0).uniform(0, 40, (1024, 2)) + 100 * np.indices((32, 32)).reshape(2, -1).T
    barriers = Barriers.of([shapely.multipolygons(shapely.box(*corners.T, *corners.T + 50)).wkb], 1.0)
    way = barriers.way(np.array([395.0, 495]), np.array([2695.0, 1995]))
    assert not barriers.crosses(way) and polylines.distances_along(way)[-1] < 1.1 * np.hypot(2300, 1500)


@pytest.mark.parametrize("seed", range(4))
def test_no_route_touches_a_barrier_or_is_too_long(seed):
    rng = np.random.default_rng(seed)
    shapes = [shapely.MultiPoint(rng.normal(at, 90, (6, 2))).convex_hull for at in rng.uniform(-300, 600, (5, 2))]
    shapes.append(shapely.LineString(rng.uniform(-400, 600, (3, 2))))
    search = site(None, dict(enumerate(shapes)), prior={"gaussian": {"sigma": 300}})
    wish = {"start": {"x": -800, "y": 0}, "distance": 4000, "return": seed % 2, "simple": seed > 1, "searchers": 2}
    for route in plan_for(search, **wish).routes:
        assert not shapely.intersects(shapely.LineString(route.points), shapes).any()
        assert 3600 < route.length <= 4000.01 and route.success > 0.05
        assert route.points[-1] == approx([-800, 0]) or not seed % 2


def test_a_lake_costs_only_the_way_round_it():
    (round_it,) = plan_for(site(None, {"lake": LAKE}, prior=EAST), start=START, distance=8000).routes
    beyond = 8000 - np.hypot(400, 700) - 400
    (from_its_corner,) = plan_for(site(None, prior=EAST), start={"x": 200, "y": 700}, distance=beyond).routes
    assert round_it.success == approx(from_its_corner.success, rel=0.03)


def test_a_barrier_holds_only_for_its_sensors(tmp_path):
    search = site(None, prior=EAST, sensors={"team": TEAM, "drone": {"sweep": {"width": 40}}})
    search.command("add_barrier", name="lake", geometry=LAKE.__geo_interface__, sensors=["team"])
    routes = plan_for(search, start=START, distance=3000, searchers=[{"sensor": "team"}, {"sensor": "drone"}]).routes
    assert [shapely.LineString(route.points).intersects(LAKE) for route in routes] == [False, True]
    with pytest.raises(BeliefstreamError, match="inside the barrier 'lake'"):
        plan_for(search, start={"x": 0, "y": 0}, distance=3000, sensor="team")


def test_a_route_on_foot_has_long_legs_and_loses_little():
    search = site(None, prior=EAST)
    (walked,), (free,) = (plan_for(search, start=START, distance=8000, simple=how).routes for how in (None, False))
    assert len(walked.points) <= 8000 / 200 + 1 < len(free.points) and walked.success > 0.95 * free.success


@pytest.mark.parametrize("seed", range(20))
def test_the_assignment_is_near_the_best_of_all(seed):
    rng = np.random.default_rng(seed)
    poa, size = rng.dirichlet(np.ones(5)), rng.uniform(0.5, 2, 5)
    teams = [Capacity(rng.uniform(0.5, 1, 5) * power, size, np.ones(5), np.ones(5)) for power in rng.uniform(0.5, 3, 3)]

    def success(choices):
        return poa @ (1 - np.prod([1 - team.pods(areas) for team, areas in zip(teams, choices, strict=True)], axis=0))

    best = max(map(success, product([[area] for area in range(5)], repeat=3)))
    assert success(assign(poa, teams, np.zeros((5, 5), bool))) > 0.98 * best


def test_debriefs_that_reach_the_planned_pods_give_the_promised_success():
    search = site(None, prior={"gaussian": {"sigma": 400}})
    teams = [{"hours": 4}, {"hours": "90min"}, {"hours": 8, "width": 60}]
    plan = plan_for(search, searchers=teams, speed="2km/h")
    assert sum(task.length for task in plan.tasks) == approx(13.5 * 2000)
    for task in plan.tasks:
        assert task.pod == approx(1 - np.exp(-task.length * task.team.sweeper.width / figures(search)[task.area].size))
        search.command("searched", area=task.area, pod=task.pod)
    assert search.success == approx(plan.success)


def test_a_team_spends_time_on_the_way_and_searches_only_where_it_may():
    areas = {"far": shapely.box(100, -200, 600, 200)}
    (task,) = plan_for(site(areas, {"lake": LAKE}), start=START, hours=3, speed=1).tasks
    way = polylines.distances_along(task.approach)[-1]
    assert not shapely.LineString(task.approach).intersects(LAKE) and 1700 < way < 1800
    assert task.length == approx(10_800 - 2 * way)
    assert task.pod == approx(0.8 * (1 - np.exp(-task.length * 40 / 400**2)))
    with pytest.raises(BeliefstreamError, match="cannot get to any area"):
        plan_for(site(areas, {"lake": LAKE}), start=START, hours=0.9, speed=1)


@pytest.mark.parametrize(
    "lat, lon, zone", [(46.28, 13.86, 32633), (-33.9, -70.6, 32719), (60, 4, 32632), (0.5, 180, 32601)]
)
def test_coordinates_agree_with_proj_and_are_read_back(lat, lon, zone):
    forms = written(lat, lon)
    assert list(map(float, forms["utm"].split()[1:])) == approx(Proj(zone)(lon, lat), abs=1)
    for text in forms.values():
        assert Geod(ellps="WGS84").inv(lon, lat, *parse_position(text.lower())[::-1])[2] < 2


def test_minutes_carry_and_a_hemisphere_is_not_taken_for_a_band():
    assert written(-45.9999999, 7.5)["minutes"] == "46° 00.000' S, 7° 30.000' E"
    with pytest.raises(ValueError, match="not in band S"):
        parse_position("19S 352000 6247000")


@pytest.mark.parametrize("lat, lon", [(46, 14), (-17, 180), (89.9, 0)])
def test_the_briefing_and_files_hold_each_assignment_and_keep_names_as_text(lat, lon):
    search, name = site(None, grid=FIELD | {"lat": lat, "lon": lon}, prior={"gaussian": {"sigma": 500}}), "<b>&\x01"
    search.command("clue", x=100, y=0, credibility=0.5, note=name)
    searchers = [{"name": name, "hours": 2}, {"name": "bo", "distance": 1500, "start": {"x": 0, "y": 0}}]
    snapshot, plan = search.snapshot(), plan_for(search, searchers=searchers, speed=0.5)
    files = plan_exports(snapshot, routes_geojson(snapshot, plan), name, ZoneInfo("Asia/Tokyo"))
    page = files[".html"]().decode()
    assert page.count("<section>") == 4 and name not in page and "1970-01-01 09:00 JST" in page
    assert all(word in page for word in ("True N", "Blue grid", written(lat, lon)["mgrs"][:6], "Next leg"))
    for drawing in re.findall(r'<svg class="map".*?(?=<div class=legend)', page):
        assert len(ElementTree.fromstring(drawing).findall(".//path[@class='grid']")) >= 4
    names = [each.text for each in ElementTree.fromstring(files[".kml"]()).iterfind(".//{*}Placemark/{*}name")]
    assert names == ["bo", *(f"<b>&: {task.area}" for task in plan.tasks), "Clue 1"]
    assert gpxpy.parse(files[".gpx"]().decode()).routes[0].name == "bo"
    assert all(make() for make in [*files.values(), *map_exports(snapshot).values()])


@pytest.mark.parametrize("motion", [None, {"diffusion": 0.1, "particles": 2000}])
def test_advice_keeps_out_of_a_sensors_barriers_while_they_stand(motion):
    sensors = {name: {"sweep": {"width": 40}} for name in ("team", "boat")}
    search = site({}, sensors=sensors, prior={"gaussian": {"sigma": 200}}, motion=motion)
    lake = shapely.box(-200, -300, 100, 300)
    search.update(sensor="team", x=100, y=0, time=0)
    before = search.estimate()["sensors"]
    search.command("add_barrier", name="lake", geometry=lake.__geo_interface__, sensors=["team"])
    team, boat = search.estimate()["sensors"].values()
    assert boat == before["boat"] and shapely.contains_xy(lake, boat["next"]["x"], boat["next"]["y"])
    assert 100 < team["next"]["x"] < 170 and abs(team["next"]["y"]) < 70
    assert len(team["suggested"]) == 10 and all(cell["x"] > 100 for cell in team["suggested"])
    search.command("remove_barrier", name="lake")
    assert search.estimate()["sensors"] == before
