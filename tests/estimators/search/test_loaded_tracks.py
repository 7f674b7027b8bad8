"""Sparse fixes, track files, and `send`."""

import json

import numpy as np
import pytest
from pytest import approx

from stream import BeliefstreamError
from stream.readings.times import iso_time
from stream.recordings.track_files import read_tracks
from tests.estimators.search.grids import FIELD, assert_same_belief, field, follow, swept_metres, walk
from tests.estimators.search.sites import TEAM, site
from tests.support import replay, run_command

THEN = 1_700_000_000
NORTHWARD = [(14.0, round(46 + step * 0.0009, 6), THEN + 90 * step) for step in range(11)]
SEARCH = {"kind": "search", "grid": FIELD, "sensors": {"team": TEAM | {"topic": "team/{searcher}"}}}


def gpx(timed=True):
    points = (f'<trkpt lat="{y}" lon="{x}">{f"<time>{iso_time(t)}</time>" * timed}</trkpt>' for x, y, t in NORTHWARD)
    return f'<gpx xmlns="http://www.topografix.com/GPX/1/1"><trk><trkseg>{"".join(points)}</trkseg></trk></gpx>'


def kml(inside):
    return f'<kml xmlns="http://www.opengis.net/kml/2.2" xmlns:gx="http://www.google.com/kml/ext/2.2">{inside}</kml>'


GX = "".join(f"<when>{iso_time(t)}</when><gx:coord>{x} {y} 0</gx:coord>" for x, y, t in NORTHWARD)
TRACK = f"<Placemark><gx:MultiTrack><gx:Track>{GX}</gx:Track></gx:MultiTrack></Placemark>"
COORDINATES = "\n".join(f"{x}, {y},0" for x, y, _ in NORTHWARD)
LINE = f"<Placemark><LineString><coordinates>{COORDINATES}</coordinates></LineString></Placemark>"
MARKS = "".join(
    f"<Placemark><TimeStamp><when>{iso_time(t)}</when></TimeStamp><Point><coordinates>{x},{y}</coordinates></Point>"
    "</Placemark>"
    for x, y, t in NORTHWARD
)


@pytest.mark.parametrize("metres, speed, earned", [(100, 0.7, 2000), (100, 0.25, 2000), (500, 0.7, 0), (100, 0.1, 0)])
def test_a_gap_is_judged_by_how_well_the_path_is_known(metres, speed, earned):
    search = follow(field(), [(time / speed, x, y) for time, x, y in walk(metres)])
    assert swept_metres(search) == approx(earned, rel=0.02)
    assert [each["status"] for each in search.estimate().get("uncredited", [])] == ([] if earned else ["gap"])


def test_a_resting_phone_that_reports_seldom_earns_nothing():
    rng = np.random.default_rng(0)
    search = follow(field(), [(180 * count, *rng.normal(0, 10, 2)) for count in range(100)])
    assert search.success == 0 and "uncredited" not in search.estimate()


@pytest.mark.parametrize("speed, fields, word", [(1, {"acc": 300}, "max_accuracy"), (10, {}, "max_speed of 3 m/s")])
def test_a_searcher_who_earns_nothing_is_named_with_the_reason(speed, fields, word):
    search = follow(
        follow(field(), walk(), searcher="ana"), [(t / speed, x, y) for t, x, y in walk()], searcher="bo", **fields
    )
    (named,) = search.estimate()["uncredited"]
    assert named["searcher"] == "bo" and named["share"] == 1 and word in named["reason"]
    runs = [run for track in search.detail()["tracks"] for run in track["runs"]]
    assert all((run["reason"] is None) == (run["status"] == "swept") for run in runs)


def test_one_walk_is_one_track_in_every_format():
    files = [gpx(), "\n" + gpx(), kml(TRACK), kml(LINE + TRACK), kml(LINE + MARKS)]
    tracks = [track for text in files for track in read_tracks(text.encode())] + read_tracks(gpx().encode("utf-16"))
    assert [[point[:3] for point in track.points] for track in tracks] == [NORTHWARD] * 6
    assert len({track.id for track in tracks}) == 1


@pytest.mark.parametrize(
    "text, cause",
    [
        (kml(TRACK.replace("<gx:Track>", "<gx:Track><when/>")), "12 times but 11 positions"),
        (gpx().replace('lat="46.0"', 'lat="146"'), "not a place"),
        (gpx().replace('lat="46.0"', ""), "lacks its lat"),
        (kml(""), "no track points"),
    ],
)
def test_a_bad_track_file_is_explained(text, cause):
    with pytest.raises(ValueError, match=cause):
        read_tracks(text)


def test_a_loaded_track_counts_once_and_can_be_withdrawn_and_loaded_again():
    search, points = site(), [[x, y, time] for time, x, y in walk()]
    first = search.command("track", searcher="ana", points=points)
    assert first["success"] == approx(2000 * 40 / 2000**2, rel=0.02)
    for searcher, untimed in ("ana", False), ("bo", False), ("ana", True):
        again = search.command("track", searcher=searcher, points=points, untimed=untimed)
        assert (again["success"], again["repeated"]) == (0, len(points))
    search.command("withdraw", track=first["track"])
    assert_same_belief(search, site(), 1e-9)
    assert search.command("track", searcher="bo", points=points)["success"] == approx(first["success"])


def test_a_file_adds_only_what_the_phone_did_not_report_live():
    search = follow(site(), [fix for fix in walk(50) if fix[0] <= 1000], searcher="ana")
    search.command("track", searcher="ana", points=[[x + 4, y, time] for time, x, y in walk(7)])
    assert search.success == approx(2000 * 40 / 2000**2, rel=0.03)


def test_an_untimed_track_earns_its_length_but_not_its_noise_or_its_gaps():
    rng, line = np.random.default_rng(0), np.array([fix[1:] for fix in walk(2) if not 500 < fix[0] < 1500])
    noisy = np.vstack([np.repeat(line[:1], 300, axis=0), line]) + rng.normal(0, 2, (len(line) + 300, 2))
    for points, metres in (noisy.tolist(), 1000), ([[-600, -800], [600, 800]], 2000):
        answer = site().command("track", searcher="ana", points=points, untimed=True)
        assert answer["success"] * 2000**2 / 40 == approx(metres, rel=0.06)
    with pytest.raises(BeliefstreamError, match="the target moves"):
        site(None, motion={"diffusion": 1}).command("track", searcher="a", points=[[0, 0], [9, 9]], untimed=True)


def test_a_few_wrong_times_are_left_out_and_many_are_a_broken_clock():
    topic, points = "beliefs/_command/s/main/track", [list(point) for point in NORTHWARD]
    feed = [
        (topic, {"searcher": "a", "points": body})
        for body in ([[14, 45.99, 5], *points], [[*p[:2], 5] for p in points])
    ]
    result = replay({"estimators": {"s": SEARCH}}, feed)
    assert result.on("s/main/events")[0]["uncredited"][0]["status"] == "untimed"
    assert result.last("s/main")["success"] * 4000**2 / 40 == approx(1000, rel=0.02)
    assert "clock is wrong, as it says 1970" in result.rejections[0].reason


def test_send_loads_files_into_a_running_search_once(tmp_path, mosquitto, start):
    config = tmp_path / "sender.yaml"
    config.write_text(json.dumps({"broker": mosquitto.url, "estimators": {"s": SEARCH}}))

    def send(name, text, *options, status=0):
        (tmp_path / name).write_text(text)
        return run_command("send", config, tmp_path / name, "--topic", "team/ana", *options, status=status)

    assert "nothing was sent" in send("walk.gpx", gpx(), "--wait", "0.1s", status=2).stderr
    start(mosquitto, {"s": SEARCH})
    assert "ana has 11 points, and adds 0.25%" in send("walk.gpx", gpx()).stdout
    assert "adds 0.00% to the chance of success. 11 were there already" in send("copy.kml", kml(TRACK)).stdout
    drawn = kml(LINE.replace("14.0", "14.01"))
    assert "--untimed" in send("drawn.kml", drawn, status=2).stderr
    assert "adds 0.25%" in send("drawn.kml", drawn, "--untimed").stdout
    assert "adds 0.00%" in send("drawn.kml", drawn, "--untimed").stdout
    assert "match team/{searcher}" in send("walk.gpx", gpx(), "--topic", "dog/a", status=2).stderr


def test_meshtastic_waypoints_and_blurred_positions_earn_nothing():
    position = {"lat": "payload.latitude_i", "lon": "payload.longitude_i", "scale": 1e-7}
    team = TEAM | {"topic": "msh", "position": position}
    for more, readings in ({"locked_to": 0}, 0), ({"precision_bits": 13}, 11):
        feed = [
            ("msh", {"payload": {"latitude_i": y * 1e7, "longitude_i": x * 1e7} | more}, t - THEN)
            for x, y, t in NORTHWARD
        ]
        estimates = replay({"estimators": {"s": SEARCH | {"sensors": {"team": team}}}}, feed).on("s/main")
        assert len(estimates) == readings and not any(estimate["success"] for estimate in estimates)
