import json

import numpy as np
import pytest
import shapely
from pyproj import Geod
from pytest import approx
from shapely.geometry import shape

from stream import load_config
from stream.inference.planning import polylines
from stream.store.database import Store
from stream.store.durable_engine import DurableEngine
from stream.store.journal import Entry
from tests.support import START, as_messages, replay, run_command

PLANE = """
estimators:
  lost:
    kind: search
    grid: {x: [-500, 500], y: [-500, 500], cell: 10}
    prior: {gaussian: {x: 0, y: 0, sigma: 150}}
    sensors:
      team: {topic: "team/{searcher}", sweep: {width: 40, curve: definite}}
"""
EARTH = PLANE.replace("x: [-500, 500], y: [-500, 500]", "lat: 46, lon: 14, size: 1km").replace("x: 0, y: 0, ", "")
QUICK = ("--care", 0.02)
WEST_CLEARED = [
    ("team/ann", {"x": x, "y": y * (-1) ** lane}, 60 * (2 * lane + (y > 0)))
    for lane, x in enumerate(range(-15, -500, -30))
    for y in (-500, 500)
]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "plane.yaml").write_text(PLANE)
    (tmp_path / "earth.yaml").write_text(EARTH)
    lines = [json.dumps({"topic": topic, "payload": fix, "tst": START + time}) for topic, fix, time in WEST_CLEARED]
    (tmp_path / "feed.jsonl").write_text("\n".join(lines))
    return tmp_path


def lines_of(*arguments):
    features = json.loads(run_command("plan", *arguments, *QUICK).stdout)["features"]
    return [np.array(feature["geometry"]["coordinates"]) for feature in features]


def share_in_the_east(line):
    return (polylines.subdivide(line, 10)[:, 0] > 0).mean()


def test_each_searcher_has_its_own_start_and_range():
    starts = ("--start", "-100,-50", "--start", "200,0")
    lines = lines_of("plane.yaml", *starts, "--distance", "1km", "--distance", 2000)
    assert [line[0].tolist() for line in lines] == [[-100, -50], [200, 0]]
    assert [shapely.LineString(line).length for line in lines] == approx([1000, 2000], rel=0.02)


def test_it_plans_on_what_replayed_files_leave():
    (line,) = lines_of("plane.yaml", "--name", "ann", "--distance", 3000, "feed.jsonl")
    assert line[0].tolist() == [-495, 500] and share_in_the_east(line) > 0.7


def test_it_plans_on_the_store_that_a_service_holds_open():
    config, wish = load_config("plane.yaml"), ("plane.yaml", "--start", "0,0", "--distance", 2000)
    with Store.writing(config.store) as store:
        DurableEngine(store, config).run(Entry(as_messages(WEST_CLEARED)))
        (live,), (prior,) = lines_of(*wish), lines_of(*wish, "--prior")
    assert share_in_the_east(live) > 0.95 and share_in_the_east(prior) < 0.7


@pytest.mark.parametrize("curve", ["definite", "exponential", "inverse_cube"])
def test_following_a_route_asked_for_over_mqtt_earns_what_it_promised(curve):
    config = PLANE.replace("definite", curve)
    request = {"start": {"x": 0, "y": 0}, "distance": "3km", "care": 0.02, "id": "first"}
    asked = replay(config, [("beliefs/_command/lost/main/plan", request)])
    assert not asked.on("lost/main/routes")
    (answer,) = [each for job in asked.jobs for each in job.run() if each.topic == "beliefs/lost/main/routes"]
    routes = json.loads(answer.payload)
    fixes = polylines.subdivide(np.array(routes["features"][0]["geometry"]["coordinates"]), 25).tolist()
    followed = replay(config, [("team/ann", {"x": x, "y": y}) for x, y in fixes])
    assert routes["id"] == "first"
    assert followed.last("lost/main")["success"] == approx(routes["success"], rel=0.05)


def test_routes_on_the_earth_go_to_every_kind_of_file(folder):
    outputs = [word for ending in ("geojson", "gpx", "plan", "png") for word in ("-o", f"out.{ending}")]
    wish = ("--start-lat", 46.001, "--start-lon", 14, "--distance", "1km", "--searchers", 2, "--altitude", 50)
    assert not run_command("plan", "earth.yaml", *wish, *outputs, *QUICK).stdout
    assert {path.name for path in folder.glob("out*")} == {
        "out.geojson",
        "out.gpx",
        "out.png",
        "out-1.plan",
        "out-2.plan",
    }
    for feature in json.loads((folder / "out.geojson").read_text())["features"]:
        line = shape(feature["geometry"])
        assert line.coords[0] == approx((14, 46.001))
        assert Geod(ellps="WGS84").geometry_length(line) == approx(1000, rel=0.02)


def test_effort_for_a_drifting_target_moves_step_by_step(folder):
    (folder / "plane.yaml").write_text(PLANE + "    motion: {current: {east: 0.2}}\n")
    assert "--over" in run_command("plan", "plane.yaml", "--effort", "3km", status=2).stderr
    printed = run_command("plan", "plane.yaml", "--effort", "3km", "--over", "1000s", "--steps", 2).stdout
    bands = [(each["properties"], shape(each["geometry"]).centroid.x) for each in json.loads(printed)["features"]]
    for step, x in (1, 50), (2, 150):
        own = [(band["length"], middle) for band, middle in bands if band["step"] == step]
        assert sum(length * middle for length, middle in own) / 1500 == approx(x, abs=15)


def test_map_gives_regions_and_pictures(folder):
    (region,) = json.loads(run_command("map", "plane.yaml", "feed.jsonl", "--levels", "80%").stdout)["features"]
    assert region["properties"]["level"] == 0.8 and shape(region["geometry"]).bounds[0] >= -5
    run_command("map", "earth.yaml", "-o", "map.png", "-o", "map.TIFF")
    assert (folder / "map.png").read_bytes()[1:4] == b"PNG" and (folder / "map.TIFF").read_bytes()[:2] == b"II"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("plane.yaml --start 0,0", "give either --distance"),
        ("plane.yaml --start 0 --distance 5", "not two numbers"),
        ("plane.yaml --start nan,0 --distance 5", "finite"),
        ("plane.yaml --start 0,0 --distance -5", "more than 0"),
        ("plane.yaml --start 0,0 --start 1,1 --searchers 3 --distance 5", "--start is given 2 times"),
        ("plane.yaml --start 0,0 --distance 5 --searchers 0", "1 to 32 searchers"),
        ("plane.yaml --start 0,0 --distance 5 --estimator lots", "did you mean 'lost'"),
        ("plane.yaml --start 0,0 --distance 5 -o out.gpx", "needs a grid on the Earth"),
        ("plane.yaml --start 0,0 --distance 5 -o out.kml", "must end in"),
        ("plane.yaml --start 0,0 --distance 5 -o no/out.png", "no folder"),
        ("plane.yaml feed.jsonl --start 0,0 --distance 5 --entity other", "no search entity 'other'"),
        ("earth.yaml --start-lat 46 --distance 5", "--start-lon"),
        ("earth.yaml --start 46,14 --distance 5", "--start-lat"),
        ("earth.yaml --start 0,0 --distance 5 -o out.plan", "needs --altitude"),
        ("earth.yaml walk.gpx --start 0,0 --distance 5 -o walk.gpx", "will not overwrite"),
    ],
)
def test_mistakes_are_named(arguments, cause):
    assert cause in run_command("plan", *arguments.split(), status=2).stderr
