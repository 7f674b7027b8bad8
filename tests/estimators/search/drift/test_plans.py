"""Routes, patterns and effort for a target that moves."""

import io
import json
from zoneinfo import ZoneInfo

import numpy as np
import pytest
import shapely
from PIL import Image
from pytest import approx

from benchmarks import drift_calibration
from stream.errors import UnreadableError
from stream.estimators.search.maps.effort import allocate_effort
from stream.estimators.search.maps.exports import plan_exports
from stream.estimators.search.maps.geojson import regions_geojson, routes_geojson
from stream.estimators.search.maps.planning import plan_routes
from stream.estimators.search.maps.request import read_request
from stream.inference.planning import polylines
from stream.inference.planning.patterns import Pattern
from tests.estimators.search.drift.seas import adrift, at_sea, currents
from tests.estimators.search.grids import config, follow
from tests.estimators.search.sites import collection
from tests.support import run_command

EYE = {"eye": {"sweep": {"width": 40, "curve": "inverse_cube", "jitter": 1}, "never_worked": 0.1}}
GALE = {"wind": {"east": 15}, "leeway": {"downwind": 0.035, "crosswind": 0.01}}
START = {"start": {"x": 1000, "y": 1000}}


def planned(search, **wish):
    snapshot = search.snapshot()
    return plan_routes(snapshot, read_request({"distance": 3000, "speed": 4, "care": 0.02} | wish, snapshot))


def flown(search, plan, delay=0):
    for number, route in enumerate(plan.routes):
        along = polylines.distances_along(route.points)
        along = np.union1d(along, np.arange(0, along[-1], 100))
        follow(
            search, np.column_stack([delay + along / 4, polylines.points_at(route.points, along)]), searcher=str(number)
        )
    return search.success


@pytest.mark.parametrize(
    "wish",
    [
        START,
        START | {"return": True},
        START | {"searchers": 2, "distance": 1500},
        {"at": "10min"},
        START | {"pattern": "expanding square"},
        {"at": "1970-01-01T01:10:00+01:00", "pattern": "VS"},
        START | {"pattern": "parallel_track", "return": True},
    ],
)
def test_a_plan_keeps_its_promise(wish):
    plan = planned(search := adrift(GALE, EYE, sigma=80, particles=3000), **wish)
    assert plan.success == approx(flown(search, plan, 600 * ("at" in wish)), abs=0.02) and plan.success > 0.35
    for route in plan.routes:
        assert route.length <= route.assignment.distance + 1e-6
        assert "return" not in wish or route.points[-1] == approx([1000, 1000])


def test_a_route_beats_one_for_a_still_target_and_the_best_pattern():
    searches = [adrift(GALE, EYE, sigma=80, particles=3000) for _ in range(2)]
    free, square = planned(searches[0], **START), planned(searches[0], **START, pattern="SS")
    assert free.success > square.success + 0.05
    assert free.success > flown(searches[1], planned(adrift(None, EYE, sigma=80), **START)) + 0.15


def test_a_route_over_the_ground_keeps_out_of_a_barrier():
    search, rocks = adrift(GALE, EYE, sigma=80, particles=1000), shapely.box(1150, 950, 1250, 1100)
    search.command("add_barrier", name="rocks", geometry=rocks.__geo_interface__)
    for pattern in None, "sector":
        (route,) = planned(search, **START, pattern=pattern).routes
        assert not shapely.LineString(route.points).intersects(rocks.buffer(-0.1)) and route.success > 0.3


def test_patterns_have_the_manuals_shapes():
    square = Pattern("expanding_square", 0, 0, 0, 1).points(6)
    assert square[:5] == approx(np.array([[0, 0], [0, 1], [1, 1], [1, -1], [-1, -1]]))
    sector = Pattern("sector", 0, 0, 0, 1).points(9)
    assert np.hypot(*sector.T) == approx([0, 1, 1, 1, 1, 1, 1, 0]) and polylines.distances_along(sector)[-1] == approx(
        9
    )
    lanes = Pattern("parallel_track", 0, 0, 0, 1, 4).points(14)
    assert lanes[:6] == approx(np.array([[-1, -2], [-1, 2], [0, 2], [0, -2], [1, -2], [1, 2]]))


def test_a_pattern_for_a_still_target_is_described_for_its_crew_and_others_search_around_it():
    search = adrift(None, EYE, sigma=150)
    plan = planned(search, searchers=[START, {"pattern": "PS"}], distance=2000)
    pattern = routes_geojson(search.snapshot(), plan)["features"][0]["properties"]["pattern"]
    first_leg = np.diff(plan.routes[0].points[:2], axis=0)[0]
    assert pattern["commence"] == approx(plan.routes[0].points[0]) and np.hypot(*first_leg) == approx(pattern["leg"])
    assert np.degrees(np.arctan2(*first_leg)) % 360 == approx(pattern["heading"])
    assert plan.success == approx(flown(search, plan), abs=0.02)


@pytest.mark.parametrize(
    "wish, cause",
    [
        ({"at": "2001-01-01T00:00"}, "with its zone"),
        ({"at": "1969-01-01T00:00Z"}, "before the belief"),
        ({"at": "soon"}, "not a duration"),
        ({"at": "9d"}, "over a week"),
        ({"pattern": "spiral"}, "expanding_square"),
    ],
)
def test_a_bad_wish_is_refused_with_its_cause(wish, cause):
    with pytest.raises(UnreadableError, match=cause):
        planned(adrift(GALE, EYE, particles=100), **wish)


def test_nothing_is_planned_for_a_target_that_is_off_every_map():
    with pytest.raises(UnreadableError, match="off the map"):
        planned(at_sea({"current": {"north": -9}}, 5 * 86_400, particles=100), at=0, speed=40)


def test_effort_follows_the_drift():
    still, drifting = (adrift(motion, EYE, sigma=150).snapshot() for motion in (None, {"current": {"east": 1}}))
    allocation = allocate_effort(drifting, drifting.sweepers["eye"], 4000, 2000, 10, "eye")
    grid, last = allocation.snapshot, allocation.coverage[-1].sum(0)
    assert np.average(grid.x + grid.cell * np.arange(len(last)), weights=last) == approx(2900, abs=40)
    assert allocation.success == approx(allocate_effort(still, still.sweepers["eye"], 4000, 0, 1).success, abs=0.015)


def test_a_region_is_labelled_by_what_it_holds():
    regions = regions_geojson(adrift(None, EYE, outside=0.39).snapshot())["features"]
    assert [each["properties"]["level"] for each in regions] == [0.5, 0.6]
    assert regions[1]["properties"]["probability"] == approx(0.6, abs=0.005)


def test_regions_promise_and_success_hold_for_targets_that_drift_by_the_stated_errors():
    for name, (said, true, about) in drift_calibration.run_case(1, 3000, particles=6000).items():
        assert true[about].mean() == approx(said, abs=0.04), name


def test_the_picture_and_the_briefing_show_the_coast_the_pattern_the_time_and_a_lapsed_forecast(tmp_path):
    (tmp_path / "land.json").write_text(collection({"land": shapely.box(0.1, 57, 2, 58.1)}))
    motion = {"current": {"file": currents(tmp_path / "a.nc", 0.2, hours=(0, 1))}, "coast": str(tmp_path / "land.json")}
    search = at_sea(motion, 7200)
    snapshot, plan = search.snapshot(), planned(search, at="30min", pattern="ss", distance="20km")
    files = plan_exports(snapshot, routes_geojson(snapshot, plan), "Raft", ZoneInfo("Europe/Helsinki"))
    page = files[".html"]().decode()
    assert "waypoint 1 at <b>1970-01-01 04:30 EET" in page and page.count('class="land"') >= 2
    assert f"spacing {plan.routes[0].pattern.size:,.0f} m" in page and "expanding square from 5" in page
    assert "100.0% of the drift has run beyond" in page and "(7.78 kn)" in page and "<h2>Areas" not in page
    picture = Image.open(io.BytesIO(files[".png"]())).convert("RGB")
    corners = [picture.getpixel((x, y)) for y in (0, -1) for x in (0, -1)]
    assert corners[0] == corners[1] == corners[2] != corners[3]  # Only the south-east is land.


def test_a_map_before_the_first_fix_has_drifted_on_the_shared_wind(tmp_path):
    motion = {"wind": {"topic": "wind"}, "leeway": {"downwind": 0.01}, "since": 1_800_000_000, "particles": 200}
    (tmp_path / "s.yaml").write_text(json.dumps(config(prior={"gaussian": {"sigma": 0.5}}, motion=motion)))
    winds = [{"topic": "wind", "payload": {"north": 2}, "tst": 1_800_000_000 + time} for time in (0, 600)]
    (tmp_path / "feed.jsonl").write_text("\n".join(map(json.dumps, winds)))
    regions = json.loads(run_command("map", tmp_path / "s.yaml", tmp_path / "feed.jsonl").stdout)
    assert shapely.geometry.shape(regions["features"][0]["geometry"]).centroid.y == approx(12, abs=1)


def test_a_pattern_commences_in_its_own_place_when_the_way_there_goes_round_a_barrier():
    search = adrift({"diffusion": 0.01}, EYE, particles=1000)
    search.command("add_barrier", name="point", geometry=shapely.box(300, 800, 400, 1200).__geo_interface__)
    plan = planned(search, start={"x": 100, "y": 1000}, pattern="ss")
    (route,) = routes_geojson(search.snapshot(), plan)["features"]
    assert route["geometry"]["coordinates"][1][0] < 410
    assert route["properties"]["pattern"]["commence"] == approx([1000, 1000], abs=100)
