"""Which parts of a GPS track earn coverage, and that the reason for the rest can be seen."""

import numpy as np
import pytest
from pytest import approx

from tests.estimators.search.grids import FIELD, assert_same_belief, field, follow, swept_metres, walk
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


@pytest.mark.parametrize("count", [2, 3, 5])
@pytest.mark.parametrize("scatter", [0, 100])
def test_several_wild_fixes_in_a_row_earn_nothing(count, scatter):
    fixes = np.array(walk())
    fixes[100 : 100 + count, 1:] += np.random.default_rng(count).normal((-260, 195), scatter / 2, (count, 2))
    search = follow(field({"max_speed": 50}), fixes)
    assert_same_belief(search, follow(field(), np.delete(fixes, range(100, 100 + count), 0)))
    assert search.estimate()["skipped"] == {"wild": count}


@pytest.mark.parametrize("wild, leaps", [(slice(1), 1), (slice(2), 1), (slice(-1, None), 1), (slice(90, 120), 2)])
def test_a_lone_leap_earns_nothing(wild, leaps):
    fixes = np.array(walk())
    fixes[wild, 1:] += (-320, 240)
    search = follow(field({"max_speed": 50}), fixes)
    assert 1920 < swept_metres(search) < 2020 and search.estimate()["skipped"]["wild"] == leaps


@pytest.mark.parametrize(
    "points, metres",
    [
        ([(0, 0)] * 4 + [(600 * hop, 0) for hop in (1, 2, 3)] + [(1800, 0)] * 2, 1800),
        ([(1000 * ((corner + 1) // 2 % 2), 200 * (corner // 2)) for corner in range(10)], 5800),
    ],
    ids=["a dash between two halts", "lanes reported only at their corners"],
)
def test_real_changes_of_pace_are_not_wild(points, metres):
    search = follow(field({"max_speed": 50}), [(50 * count, *point) for count, point in enumerate(points)])
    assert "wild" not in search.estimate()["skipped"] and swept_metres(search) == approx(metres, rel=0.03)


@pytest.mark.parametrize("pace", [0, 1])
def test_two_devices_under_one_name_do_not_earn_the_ground_between_them(pace):
    search = follow(
        field({"max_speed": 50}), [(time, pace * time, 200 * (time % 10 > 0)) for time in range(0, 1001, 5)]
    )
    assert search.success == 0 and search.estimate()["skipped"]["wild"] > 190


def test_a_copy_of_a_track_is_not_a_second_pass():
    search = field()
    for fix in walk():
        for file in "walk.gpx", "walk (1).gpx":
            follow(search, [fix], searcher=file, segment="c0ffee-1-1")
    assert_same_belief(search, follow(field(), walk()))


def wandering(seconds, every, memory, rng):
    """Fixes of a receiver that lies still, with an error of 10 m along each axis that fades over `memory` seconds."""
    kept, error = np.exp(-every / memory), rng.normal(0, 10, 2)
    for time in range(0, seconds, every):
        error = kept * error + rng.normal(0, 10 * np.sqrt(1 - kept**2), 2)
        yield time, *error


@pytest.mark.parametrize("every, memory", [(1, 30), (5, 120), (30, 60)])
def test_a_receiver_that_wanders_on_the_spot_earns_nothing(every, memory):
    search = follow(field({"max_speed": 50}), wandering(3600, every, memory, np.random.default_rng(every)))
    assert search.success == 0 and set(statuses(search)) == {"standing"}


@pytest.mark.parametrize("accuracy", [None, 20])
def test_a_slow_line_search_counts(accuracy):
    search = follow(field(), [(time / 0.3, x, y) for time, x, y in walk(3)], acc=accuracy)
    assert swept_metres(search) == approx(2000, rel=0.04)


def test_a_walk_counts_on_both_sides_of_a_rest():
    rested = follow(field(), [(time, min(time, 500) + max(time - 1500, 0), 0) for time in range(0, 2001, 5)])
    assert 900 < swept_metres(rested) < 1005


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


def test_a_withdrawn_period_also_holds_for_fixes_that_arrive_later():
    late, prompt = follow(field(), walk()[:60]), follow(field(), walk())
    for search in late, prompt:
        search.withdraw(sensor="team", start=510, end=1510)
    follow(late, walk()[60:])
    assert_same_belief(late, prompt, 1e-5)
    assert swept_metres(late) == approx(980, abs=30) and statuses(late) == ["swept", "withdrawn", "swept"]


def test_a_track_far_from_the_grid_says_so():
    search = field()
    for time, lat in northward():
        search.update(time=time, lat=14, lon=lat)
    assert search.estimate()["last"]["status"] == "off_grid" and search.estimate()["skipped"] == {"off_grid": 20}


def rough_track(rng):
    times = np.cumsum(rng.choice([1, 1, 2, 10, 30, 200], 400, p=[0.4, 0.3, 0.1, 0.1, 0.09, 0.01]))
    points = np.column_stack([times * 0.7 - 1000, 200 * np.sin(times / 300)]) + rng.normal(0, 3, (400, 2))
    points[250:320] = points[250] + rng.normal(0, 9, (70, 2))
    points[100:104] += 300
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
