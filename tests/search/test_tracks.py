"""Which parts of a GPS track earn coverage, and that the reason for the rest can be seen."""

import numpy as np
import pytest
from pytest import approx

from tests.search.grids import FIELD, assert_same_belief, field, follow, swept_metres, walk
from tests.support import START, replay


def statuses(search):
    return [run["status"] for run in search.detail()["tracks"][0]["runs"]]


@pytest.mark.parametrize("every", [1, 7, 40, 100])
def test_the_reporting_rate_does_not_matter(every):
    search = follow(field(), walk(every))
    assert swept_metres(search) == approx(2000, abs=25)
    assert statuses(search) == ["swept"] and search.estimate()["skipped"] == {}


def test_a_gap_earns_nothing():
    search = follow(field(), [fix for fix in walk() if not 500 < fix[0] < 1500])
    assert swept_metres(search) == approx(1000, abs=30)
    assert statuses(search) == ["swept", "gap", "swept"] and search.estimate()["skipped"] == {"gap": 1}


@pytest.mark.parametrize("max_speed, leap", [(3, 2000), (50, 2000), (50, 300)])
def test_a_wild_fix_earns_nothing_even_below_the_speed_limit(max_speed, leap):
    fixes = walk()
    fixes[100] = (1000, -0.8 * leap, 0.6 * leap)
    search = follow(field({"max_speed": max_speed}), fixes)
    assert swept_metres(search) == approx(2000, abs=25)
    assert search.estimate()["skipped"] == {"wild": 1}


def test_a_real_turn_back_is_not_wild():
    search = follow(field(), [(60 * step, 100 - 100 * abs(step - 3), 0) for step in range(7)])
    assert statuses(search) == ["swept"]


def test_a_ride_earns_nothing():
    fixes = [(time, min(time, 300) + 10 * max(time - 300, 0) - 1500, 0) for time in range(501)]
    search = follow(field(), fixes)
    assert swept_metres(search) == approx(300, abs=30)
    assert statuses(search) == ["swept", "too_fast"] and search.estimate()["last"]["status"] == "too_fast"


@pytest.mark.parametrize("fields, status", [({"acc": 800}, "inaccurate"), ({"searching": False}, "not_searching")])
def test_fixes_that_are_poor_or_off_duty_earn_nothing(fields, status):
    search = field()
    for fix in walk():
        follow(search, [fix], **(fields if 500 < fix[0] < 1500 else {"acc": 5}))
    assert swept_metres(search) == approx(1000, abs=30)
    assert statuses(search) == ["swept", status, "swept"]


@pytest.mark.parametrize("noise", [3, 5])
def test_standing_earns_nothing_and_noise_does_not_lengthen_a_walk(noise):
    rng = np.random.default_rng(noise)
    standing = follow(field(), [(time, *rng.normal(0, noise, 2)) for time in range(1800)])
    assert standing.success == 0 and "standing" in standing.estimate()["skipped"]
    walking = follow(field(), np.array(walk(1)) + rng.normal(0, noise, (2001, 3)) * (0, 1, 1))
    assert swept_metres(walking) == approx(2000, rel=0.02)


def rough_track(rng):
    times = np.cumsum(rng.choice([1, 1, 2, 10, 30, 200], 400, p=[0.4, 0.3, 0.1, 0.1, 0.09, 0.01]))
    points = np.column_stack([times * 0.7 - 1000, 200 * np.sin(times / 300)]) + rng.normal(0, 3, (400, 2))
    points[rng.choice(400, 12)] += rng.normal(0, 400, (12, 2))
    return np.column_stack([times, points]).tolist()


@pytest.mark.parametrize("seed", range(4))
def test_the_order_in_which_fixes_arrive_does_not_matter(seed):
    rng = np.random.default_rng(seed)
    fixes, shuffled = rough_track(rng), field()
    for count, fix in enumerate(rng.permutation(fixes + fixes[:50])):
        follow(shuffled, [fix])
        if count % 40 == 0:
            shuffled.estimate()
    in_order = follow(field(), fixes)
    assert_same_belief(shuffled, in_order, 1e-5)
    assert shuffled.estimate()["skipped"] == in_order.estimate()["skipped"]
    assert shuffled.detail()["tracks"][0]["runs"] == in_order.detail()["tracks"][0]["runs"]


def on_earth(sensor, grid=FIELD):
    team = {"sweep": {"width": 40, "max_speed": 3}} | sensor
    return {"estimators": {"s": {"kind": "search", "grid": grid, "sensors": {"team": team}}}}


def northward(lat=46):
    """Time and latitude of a walk of 1000 m."""
    return [(START + time, lat + (time - 500) / 111_300) for time in range(0, 1001, 50)]


def metres(result):
    return result.last("s/main")["success"] * 4000**2 / 40


@pytest.mark.parametrize("lat, lon", [(46, 14), (-17, 180), (78, 15), (89.99, 0)])
def test_anywhere_on_the_earth(lat, lon):
    from pyproj import Geod

    geod, feed = Geod(ellps="WGS84"), []
    for time in range(0, 1001, 50):
        east, north, _ = geod.fwd(lon, lat, 70, time - 500)
        feed.append(("team", {"lat": north, "lon": east}, time))
    result = replay(on_earth({"topic": "team"}, FIELD | {"lat": lat, "lon": lon}), feed)
    assert metres(result) == approx(1000, rel=0.02)
    nearby = result.last("s/main")["suggested"][0]
    assert geod.inv(east, north, nearby["lon"], nearby["lat"])[2] < 60


def test_owntracks_as_it_is():
    feed = []
    for time, lat in northward():  # A phone with no signal sends its whole queue at once.
        feed.append(("owntracks/ana/phone", {"_type": "location", "lat": lat, "lon": 14, "acc": 9, "tst": time}, 7200))
        feed.append(("owntracks/ana/phone", {"_type": "waypoint", "lat": 46.01, "lon": 14.01, "tst": time}, 7200))
    feed.append(("owntracks/ana/phone", {"_type": "lwt", "tst": START}, 7200))
    result = replay(on_earth({"topic": "owntracks/+/+"}), feed)
    assert metres(result) == approx(1000, rel=0.02) and not result.rejections
    assert result.last("s/main")["readings"] == 21
    assert result.last("s/main")["last"]["searcher"] == "owntracks/ana/phone"


def test_meshtastic_by_config():
    position = {"lat": "payload.latitude_i", "lon": "payload.longitude_i", "scale": 1e-7}
    sensor = {"topic": "msh/#", "searcher": "{from}", "time": "payload.time", "position": position}
    feed = [("msh/gateway", {"from": 1, "type": "telemetry", "payload": {"voltage": 4}}, 1000)]
    for count, (time, lat) in enumerate(northward()):
        for node, lon in (1, 14), (2, 14.01):
            payload = {"latitude_i": round(lat * 1e7), "longitude_i": round(lon * 1e7), "time": time}
            feed.append((f"msh/gateway{count % 3}", {"from": node, "payload": payload}, 1000))
    result = replay(on_earth(sensor), feed)
    assert metres(result) == approx(2000, rel=0.02) and not result.rejections


def test_gpx_segments_are_never_joined_and_untimed_points_are_reported():
    points = [
        {"lat": lat, "lon": 14, "time": time, "segment": count // 11} for count, (time, lat) in enumerate(northward())
    ]
    result = replay(on_earth({"topic": "gpx"}), [("gpx", [*points, {"lat": 46, "lon": 14.01, "segment": 2}], 1000)])
    assert metres(result) == approx(950, rel=0.02)
    assert [rejection.code for rejection in result.rejections] == ["untimed"]
