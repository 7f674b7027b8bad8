"""Areas, debriefs, clues and finds, against Bayes' rule written out."""

import zipfile

import numpy as np
import orjson
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from stream import BeliefstreamError, ConfigError, Engine, SearchGrid, parse_config
from stream.estimators.search.maps.areas import areas_csv
from stream.estimators.search.maps.kml import search_kml
from stream.estimators.search.polygons import coverage
from stream.inference.grids.grid import Grid
from tests.estimators.search.grids import FIELD, SONAR, assert_same_belief, centres, command, follow, moments, wreck
from tests.estimators.search.sites import GRID, HALVES, TEAM, collection, figures, site
from tests.support import Result, as_messages, replay

BELL = {"gaussian": {"x": 100, "y": 0, "sigma": 400}}


@pytest.mark.parametrize("seed", range(5))
def test_shares_of_cells_are_exact(seed):
    rng, grid = np.random.default_rng(seed), Grid(0.5, 0.5, 1, 12, 9)
    shape = shapely.make_valid(shapely.Polygon(rng.uniform(-4, 15, (9, 2)))) - shapely.box(3, 4, 6, 5.5)
    box, shares = coverage(shape, grid)
    xs, ys = np.meshgrid(grid.xs, grid.ys)
    exact = shapely.area(shapely.intersection(shapely.box(xs - 0.5, ys - 0.5, xs + 0.5, ys + 0.5), shape))
    assert shares == approx(exact[box.slices], abs=1e-6) and shares.sum() == approx(exact.sum())


def test_debriefs_add_up_and_can_be_withdrawn():
    search = site()
    first, second = (search.command("searched", area="West", pod=pod) for pod in (0.6, "50%"))
    assert (first["success"], second["success"], search.success) == approx((0.3, 0.1 / 0.7, 0.4))
    west, east = (figures(search)[name] for name in HALVES)
    assert (west.poa, west.pod, east.poa, east.pod) == approx((0.1 / 0.6, 0.8, 0.5 / 0.6, 0))
    assert east.density == approx(east.poa / 2e6) and list(figures(search)) == ["east", "west"]
    search.withdraw(first["look"])
    assert figures(search)["west"].pod == approx(0.5)


def test_a_debrief_gives_its_pod_to_its_area_alone_wherever_the_border_runs():
    one = shapely.Polygon([(-310, -290), (130, -333), (50, 410), (-310, 250)])
    search = site({"one": one, "rest": shapely.box(-600, -600, 600, 600) - one}, prior=BELL)
    search.command("searched", area="one", pod=0.6)
    assert [figures(search)[name].pod for name in ("one", "rest")] == approx([0.6, 0])


def test_tracks_count_towards_an_areas_pod():
    search = follow(site(), [(time, -500, time - 500) for time in range(0, 1001, 50)])
    assert figures(search)["west"].pod == approx(40 * 1000 / 2e6, rel=0.01) and figures(search)["east"].pod == 0


def test_a_debrief_shares_its_sensors_doubt():
    search = site(team={"never_worked": 0.5})
    for _ in range(2):
        search.command("searched", area="west", pod=0.9, sensor="team")
    assert figures(search)["west"].pod == approx(0.5 * 0.99)


def test_areas_that_are_cut_cover_the_prior_and_are_smallest_where_it_is_densest():
    search = site(None, prior={"gaussian": {"sigma": 500}}, grid={"x": [-2990, 2990], "y": [-2990, 2990], "cell": 20})
    areas = list(figures(search).values())
    assert sum(area.poa for area in areas) == approx(1 - search.outside) and 15 < len(areas) <= 60
    assert areas[0].size == min(area.size for area in areas) < 600**2
    search.command("searched", area=areas[0].name, pod=0.5)
    assert figures(search)[areas[0].name].shape == areas[0].shape and search.success == approx(areas[0].poa / 2)


def test_a_clue_is_a_mixture_by_its_credibility_until_it_is_ruled_out():
    search, without = site(prior=BELL), site(prior=BELL)
    xs, ys = centres(search)
    near = without.probabilities * np.exp(-((xs + 400) ** 2 + (ys - 300) ** 2) / (2 * 100**2))
    clue = search.command("clue", x=-400, y=300, error=100, credibility=0.3, note="glove")["clue"]
    assert search.probabilities == approx(0.7 * without.probabilities + 0.3 * near / near.sum(), abs=1e-5)
    assert (search.success, search.estimate()["clues"], search.estimate()["contacts"]) == (0, 1, 0)
    search.command("confirm", clue=clue)
    assert search.probabilities == approx(near / near.sum(), abs=3e-5) and not search.estimate()["found"]
    search.command("dismiss", clue=clue)
    assert_same_belief(search, without)
    assert [(each["note"], each["status"]) for each in search.detail()["clues"]] == [("glove", "ruled_out")]


@pytest.mark.parametrize("hindrance", ["terrain", "prior", "searched"])
def test_a_find_takes_the_map_where_it_was_thought_impossible(tmp_path, hindrance):
    (tmp_path / "lake.json").write_text(collection({0: HALVES["west"]}, "factor"))
    settings = {"terrain": str(tmp_path / "lake.json"), "prior": {"polygons": HALVES["east"].__geo_interface__}}
    team = {"false_alarm": 0.01, "sweep": {"width": 400, "curve": "definite"}, "contact_error": 20}
    search = site(team=team, **{key: settings[key] for key in settings.keys() & {hindrance}})
    if hindrance == "searched":
        follow(search, [(time, -90, 10 * time - 500) for time in range(0, 101, 20)])
    search.confirm(search.update(x=-90, y=30, detected=True))
    estimate, (mean, variance) = search.estimate(), moments(search)
    assert mean == approx([-90, 30], abs=3) and max(variance) < 25**2
    assert (estimate["found"], estimate["next"], estimate["suggested"]) == (True, None, [])


def test_a_find_beyond_a_grid_that_held_everything_empties_it():
    search = site()
    search.command("contact", x=5000, y=0, confirmed=True)
    assert search.outside == approx(1)


def test_each_sensor_has_its_own_advice_whoever_reported_last():
    search = wreck(sensors={"sonar": SONAR, "diver": {"sweep": {"width": 2}}})
    search.update("sonar", x=10, y=5, top=50)
    before = search.estimate()
    for name, x in ("ana", -20), ("bo", 20), ("ana", -20):
        search.update("diver", searcher=name, x=x, y=0, searching=False)
    after = search.estimate()
    assert after["next"] == before["next"] == after["sensors"]["sonar"]["next"] and after["next"]["sensor"] == "sonar"
    assert after["suggested"] == before["suggested"] and after["sensors"]["diver"]["next"]["sensor"] == "diver"
    assert abs(after["sensors"]["diver"]["suggested"][0]["x"]) < 10


@pytest.mark.parametrize(
    "verb, body, cause",
    [
        ("searched", {"area": "wets", "pod": 0.5}, "did you mean 'west'"),
        ("searched", {"area": "west", "pod": 60}, 'write 0.6 or "60%"'),
        ("searched", {"area": "west", "pod": 1}, "no search is certain"),
        ("searched", {"area": "west"}, "pod"),
        ("searched", {"area": "west", "pod": 0.5, "time": "2026-05-02T12:00"}, "with its zone"),
        ("clue", {"x": 0, "y": 0}, "credibility"),
        ("clue", {"credibility": 0.5}, "give its place"),
        ("clue", {"x": 1e6, "y": 0, "credibility": 0.5}, "no chance near"),
        ("clue", {"at": "here", "credibility": 0.5}, "not a position"),
        ("dismiss", {"clue": 4}, "no clue 4"),
        ("add_area", {"name": "a", "geometry": {"type": "Point", "coordinates": [0, 0]}}, "polygon"),
        ("add_area", {"name": "a", "geometry": {"type": "Polygon", "coordinates": [[1]]}}, "not GeoJSON"),
        ("add_area", {"name": "a", "geometry": shapely.box(5e3, 0, 6e3, 1).__geo_interface__}, "does not overlap"),
        ("add_barrier", {"name": "a", "geometry": HALVES["west"].__geo_interface__, "sensors": ["x"]}, "no sensor"),
        ("remove_barrier", {"name": "lake"}, "no barrier 'lake'"),
        ("track", {"searcher": "a", "points": [[0, 0], [9, 9]]}, "--untimed"),
        ("track", {"searcher": "a", "points": [[0, None, 1]]}, "starts with x and y"),
        ("track", {"searcher": "a", "points": [[0, 0], [1e9, 0]], "untimed": True}, "too long"),
        ("withdraw", {"track": "none"}, "no loaded track"),
    ],
)
def test_a_bad_command_names_its_cause_and_changes_nothing(verb, body, cause):
    search = site()
    before = search.estimate(), search.detail()
    with pytest.raises(BeliefstreamError, match=cause):
        search.command(verb, **body)
    assert (search.estimate(), search.detail()) == before and list(figures(search)) == list(HALVES)


def test_commands_answer_and_survive_a_restart_and_drawings_a_reset(tmp_path):
    (tmp_path / "areas.json").write_text(collection(HALVES))
    team = TEAM | {"topic": "team/{entity}/{searcher}"}
    search = {"kind": "search", "grid": GRID, "areas": str(tmp_path / "areas.json"), "sensors": {"team": team}}
    settings, square = {"estimators": {"s": search}}, shapely.box(0, 0, 200, 200).__geo_interface__
    feed = [
        command("searched", {"area": "west", "pod": 0.6, "id": "one"}),
        command("add_area", {"name": "=square", "geometry": square}),
        command("add_barrier", {"name": "pond", "geometry": square}),
        command("remove_area", "east"),
        command("clue", {"x": 100, "y": 100, "credibility": 0.2}),
        command("track", {"searcher": "ana", "points": [[500, -500], [500, 0]], "untimed": True}),
    ]
    first = replay(settings, feed)
    events = first.on("s/a/events")
    assert [event["event"] for event in events] == [topic.rpartition("/")[2] for topic, _ in feed]
    assert events[0]["id"] == "one" and "POD of 60%" in events[0]["text"]
    published = orjson.loads(first.jobs[-1].run()[-1].payload)
    assert [area["area"] for area in published["areas"]] == ["=square", "west"]
    assert published["rest"] + sum(area["poa"] for area in published["areas"]) == approx(1)

    second = Result(Engine(parse_config(settings)))
    assert not second.engine.restore(first.engine.take_changes(), first.engine.clock)
    before, after = (result.engine.estimators["s"].snapshot("a") for result in (first, second))
    assert areas_csv(after) == areas_csv(before) and b"\n'=square," in areas_csv(after)
    second.engine.process(as_messages([(*command("reset"), 60)]))
    fresh = second.engine.estimators["s"].snapshot("a")
    assert (fresh.success, list(fresh.areas()), list(fresh.barriers)) == (0, ["west", "=square"], ["pond"])


SQUARE = shapely.box(0, 0, 300, 300).__geo_interface__
SOUND = {
    "searched": {"area": "a", "pod": 0.5, "searcher": "ana", "sensor": "team", "time": None},
    "clue": {"x": 9, "y": 9, "credibility": 0.5, "error": 200, "at": None, "time": None},
    "contact": {"x": 9, "y": 9, "confirmed": True, "error": 50},
    "track": {"searcher": "ana", "points": [[0, 0], [90, 0]], "untimed": True, "track": "t"},
    "add_area": {"name": "a", "geometry": SQUARE},
    "add_barrier": {"name": "a", "geometry": SQUARE, "sensors": ["team"]},
    "remove_area": {"name": "a"},
    "withdraw": {"track": "t"},
    "confirm": {"clue": 1},
    "dismiss": {"contact": 1},
}
POINTS = st.lists(
    st.lists(st.floats(-2e9, 2e9) | st.integers(-400, 400) | st.none(), min_size=1, max_size=4), max_size=5
)
SLIPS = st.one_of(
    st.floats(),
    st.booleans(),
    st.text(max_size=3),
    POINTS,
    st.builds(
        lambda kind, points: {"type": kind, "coordinates": [points]},
        st.sampled_from(["Polygon", "MultiLineString"]),
        POINTS,
    ),
)


@pytest.mark.parametrize("motion", [None, {"current": {"east": 0.1}, "particles": 1000}])
@given(st.lists(st.tuples(st.sampled_from(list(SOUND)), st.integers(0, 9), SLIPS), max_size=6))
def test_no_command_raises_or_spoils_the_belief(motion, slips):
    grid, team = {"x": [-450, 450], "y": [-450, 450], "cell": 100}, TEAM | {"topic": "team/{entity}"}
    search = {"kind": "search", "grid": grid, "motion": motion, "views": False, "sensors": {"team": team}}
    feed = [command("add_area", SOUND["add_area"])]
    feed += [
        command(verb, SOUND[verb] | dict.fromkeys(list(SOUND[verb])[key : key + 1], slip)) for verb, key, slip in slips
    ]
    result = replay({"estimators": {"s": search}}, feed)
    assert len(result.on("s/a/events")) + len(result.rejections) == len(feed)
    snapshot = result.engine.estimators["s"].snapshot("a")
    assert snapshot.probability.sum() + result.last("s/a")["outside"] == approx(1) and areas_csv(snapshot)


def on_earth(**settings):
    return SearchGrid(grid=FIELD, sensors={"team": TEAM}, **settings)


def test_areas_are_read_from_caltopo_and_from_our_own_kml(tmp_path):
    ring = [[14, 46, 0, 0], [14.01, 46, 0, 0], [14.01, 46.01, 0, 0], [14, 46, 0, 0]]
    features = [
        {"type": "Feature", "geometry": None, "properties": {"title": "Segments", "class": "Folder"}},
        {"type": "Feature", "geometry": {"type": "Point", "coordinates": ring[0]}, "properties": {"title": "IPP"}},
        {"type": "Feature", "geometry": {"type": "Polygon", "coordinates": [ring]}, "properties": {"title": "Č & <1>"}},
    ]
    (tmp_path / "map.json").write_bytes(orjson.dumps({"type": "FeatureCollection", "features": features}))
    search = on_earth(areas=str(tmp_path / "map.json"))
    assert figures(search)["Č & <1>"].size == approx(0.7746 * 1.1115 / 2, rel=1e-3)
    (tmp_path / "map.kml").write_bytes(search_kml(search.snapshot(), only_areas=True))
    with zipfile.ZipFile(tmp_path / "map.kmz", "w") as archive:
        archive.write(tmp_path / "map.kml", "doc.kml")
    for name in "map.kml", "map.kmz":
        assert areas_csv(on_earth(areas=str(tmp_path / name)).snapshot()) == areas_csv(search.snapshot())


def circle(vertices, noise):
    angles = np.linspace(0, 2 * np.pi, vertices, endpoint=False)
    radii = 800 + np.random.default_rng(0).uniform(-noise, noise, vertices)
    ring = np.column_stack([radii * np.cos(angles), radii * np.sin(angles)])
    return {"type": "Polygon", "coordinates": [ring.tolist()]}


def test_a_polygon_of_many_vertices_is_laid_exactly():
    search = site(None, prior={"polygons": circle(100_000, 2)})
    assert search.probabilities[50, 50] == approx(400 / (np.pi * 800**2), rel=1e-3)


def test_a_polygon_past_the_limits_is_refused(tmp_path):
    (tmp_path / "long.json").write_text('{"type": "Polygon", "coordinates": [[' + "[0,0]," * 500_000 + "[0,0]]]}")
    with pytest.raises(ConfigError, match="500,000 vertices"):
        site(None, prior={"polygons": str(tmp_path / "long.json")})
    with pytest.raises(ConfigError, match="times as long"):
        site(None, prior={"polygons": circle(50_000, 700)})


@pytest.mark.parametrize("filed", ["Mo\u0308kki ridge", "Mökki\xa0ridge", "MÖKKI\n ridge"])
def test_a_debrief_finds_an_area_by_its_name_as_it_looks(filed):
    assert site({filed: HALVES["west"]}).command("searched", area="Mökki ridge", pod=0.5)["area"] == filed


def test_two_areas_of_one_name_are_refused(tmp_path):
    (tmp_path / "areas.json").write_text(collection(HALVES).replace("east", "west"))
    with pytest.raises(ConfigError, match="2 areas are called 'west'"):
        SearchGrid(grid=GRID, sensors={"team": TEAM}, areas=str(tmp_path / "areas.json"))


def test_a_prior_follows_lines(tmp_path):
    (tmp_path / "trail.json").write_text(collection({"trail": shapely.LineString([(0, 0), (2000, 0)])}))
    lines = {"file": str(tmp_path / "trail.json"), "sigma": 60}
    search = site(None, prior={"lines": lines})
    assert search.outside == approx(0.5, abs=0.005) and moments(search)[1][1] == approx(60**2, rel=0.05)

    search = site(None, prior={"lines": lines, "rings": {"quantiles": {0.5: 400, 1: 800}}})
    xs, ys = centres(search)
    assert search.probabilities[np.hypot(xs, ys) < 400].sum() == approx(0.5, abs=0.01)
    assert search.probabilities[(abs(ys) < 180) & (xs > -180)].sum() > 0.98
