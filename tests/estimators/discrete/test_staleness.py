"""Saying so when nothing informs an estimate."""

import numpy as np
import pytest
from pytest import approx

from stream import Engine, Message, parse_config
from tests.estimators.discrete.oracles import press, seconds
from tests.estimators.discrete.test_posterior import berries, room
from tests.estimators.discrete.test_stepping import restarted
from tests.support import START, as_messages, replay

HOUR = 3600
DOOR = {"topic": "door/{entity}", "categorical": {"down": {"open": 0.5, "shut": 0.5}, "running": {"shut": 1}}}
BY_READING = {"step": None, "dwell": None}
BY_READING["transitions"] = {"down": {"down": 0.9, "running": 0.1}, "running": {"down": 0.1, "running": 0.9}}


def intervals(config, feed, end=None):
    engine = Engine(parse_config(config))
    outputs = engine.process(as_messages(feed), tick=end and START + end), engine.finish()
    return [(each.start - START, each.end - START) for output in outputs for each in output.stale]


def steady(start, end, value=10):
    return [("in/a", value, time) for time in range(start, end, 10)]


def timed(feed):
    return [(topic, {"current": value, "t": START + time}, time) for topic, value, time in feed]


@pytest.mark.parametrize("keys", [{}, {"time": "t"}, BY_READING])
@pytest.mark.parametrize("hold, begins", [(None, 170), ("5min", 410)])
def test_an_outage_is_stale_and_unobserved(keys, hold, begins):
    config, feed = press({"hold": hold}, **keys), timed(steady(0, 120) + steady(6 * HOUR, 6 * HOUR + 120))
    result = replay(config, feed)
    assert intervals(config, feed) == [(begins, 6 * HOUR)]
    assert sum(each.get("unobserved", 0) for each in result.on("e/a/segments")) == 6 * HOUR - begins
    flags = [(seconds(each["time"]), "stale" in each) for each in result.on("e/a")]
    assert [now for was, now in zip(flags, flags[1:], strict=False) if was[1] != now[1]] == [  # noqa: RUF007
        (begins, True),
        (6 * HOUR, False),
    ]


@pytest.mark.parametrize("seed", range(6))
def test_each_segment_is_unobserved_for_as_long_as_it_overlaps_stale_time(seed):
    rng = np.random.default_rng(seed)
    times = np.cumsum(rng.choice([3, 10, 47, 400, 30_000], 150, p=[0.4, 0.4, 0.1, 0.08, 0.02])).tolist()
    values = [[0, 10, None][each] for each in np.repeat(rng.choice(3, 30, p=[0.45, 0.45, 0.1]), 5)]
    config = press({"hold": 25}, **[{}, {"time": "t"}, BY_READING][seed % 3])
    feed = timed(zip(["in/a"] * 150, [10, *values[1:-1], 10], times, strict=True))
    wanted = [(time + 25 * (row[1]["current"] is not None), later) for row, time, later in zip(feed, times, times[1:])]  # noqa: B905
    for stale in wanted, intervals(config, feed):
        for each in replay(config, feed).on("e/a/segments"):
            overlaps = (min(end, seconds(each["end"])) - max(start, seconds(each["start"])) for start, end in stale)
            assert each.get("unobserved", 0) == approx(sum(max(0, overlap) for overlap in overlaps))


def test_a_noisy_sensor_that_keeps_its_pace_goes_stale_when_it_stops():
    rng = np.random.default_rng(0)
    feed = [
        ("in/a", rng.normal(10, 0.5), time + rng.uniform(0, 1)) for time in range(0, 3000, 10) if rng.random() > 0.03
    ]
    ((start, end),) = intervals(press(), feed, HOUR)
    assert 3050 < start < 3200 and end == HOUR


def test_a_plug_that_reports_on_change_is_never_stale():
    rng, feed = np.random.default_rng(0), []
    for day in range(0, 3 * 86_400, 86_400):
        feed += [("in/a", rng.normal(10, 0.5), day + time) for time in range(0, HOUR, 10)] + [("in/a", 0, day + HOUR)]
    assert intervals(press(), feed, 30 * 86_400) == []


def test_a_plug_whose_standby_reading_flickers_at_every_poll_is_not_taken_for_steady():
    feed = [("in/a", [0.1, 0.2, 0.1, 0.3][n % 4], 10 * n) for n in range(300)]
    assert intervals(press(), feed, 86_400) == []


def test_a_heartbeat_sets_the_pace_of_a_plug_that_also_reports_changes():
    feed = [("in/a", 0, time) for time in range(0, HOUR, 300)]
    feed += [("in/a", 10 + time % 7 / 10, time) for time in range(HOUR, 2 * HOUR, 10)]
    feed += [("in/a", 10, time) for time in range(2 * HOUR, 3 * HOUR, 300)]
    ((start, _),) = intervals(press(), feed, 9 * HOUR)
    assert start == approx(3 * HOUR - 300 + 4.5 * 300, abs=10)


def test_silence_that_is_evidence_is_not_stale():
    assert intervals(press({"hold": 30, "silence": {"down": 0.9, "running": 0.01}}), steady(0, 600), HOUR) == []


def test_one_input_that_informs_is_enough_until_a_steady_entity_stops():
    config = press({"hold": "2min"})
    config["estimators"]["e"]["inputs"]["door"] = DOOR
    assert intervals(config, [("door/a", "shut", 0), *steady(0, 30)], HOUR) == []
    feed = [("door/a", "shut", 0), *steady(0, 600), ("door/a", "open", 2000)]
    assert intervals(config, feed, HOUR) == [(710, 2000)]


@pytest.mark.parametrize("downtime, unobserved", [(20, 0), (HOUR, HOUR)])
def test_a_long_downtime_without_own_times_is_unobserved(downtime, unobserved):
    result = restarted(press(), [("in/a", 10, 0), ("in/a", 10.1, 100)], [], 100 + downtime)
    assert sum(each.get("unobserved", 0) for each in result.on("e/a/segments")) == unobserved
    assert "stale" not in result.last("e/a")


def test_offline_is_stale_until_a_value_comes():
    feed = [("in/a", 10, 0), ("up/a", "offline", 100), ("up/a", "online", 200), ("in/a", 10, 300)]
    assert intervals(press(availability="up/{entity}"), feed) == [(100, 300)]


@pytest.mark.parametrize("keys", [{}, {"time": "t"}, BY_READING])
def test_rejected_readings_are_named_and_change_no_belief(keys):
    good, bad = steady(0, 40) + steady(900, 920), steady(40, 900, 60)
    feed = timed(sorted(good + bad, key=lambda row: row[2]))
    result, clean = replay(press(**keys), feed), replay(press(**keys), timed(good))
    assert intervals(press(**keys), feed) == [(60, 900)]
    first = next(each for each in result.on("e/a") if "rejecting" in each)
    assert (seconds(first["time"]), first["rejecting"], first["stale"]) == (60, ["current"], True)
    assert result.last("e/a") | {"revision": 0} == clean.last("e/a") | {"revision": 0}


def test_an_input_that_is_rejected_beside_a_sound_one_is_not_stale():
    config = press()
    config["estimators"]["e"]["inputs"]["door"] = DOOR
    last = replay(config, [("in/a", 10), *[("door/a", "ajar")] * 3]).last("e/a")
    assert last["rejecting"] == ["door"] and "stale" not in last


def test_a_posterior_goes_stale_and_the_open_interval_can_be_asked_for():
    result = replay(room({"hold": 30}), [("in/a", "on", 0), ("in/b", "on", 100)], finish=False)
    estimator = result.engine.estimators["e"]
    assert result.last("e/a")["stale"] and estimator.overview().stale.tolist() == [True, False]
    assert [each.stale_since for each in estimator.unsettled(["a", "b"], START + 100)] == [START + 30, None]


def test_the_unsettled_runs_reach_from_the_last_segment_to_now():
    result = replay(press(), steady(0, 300) + steady(300, 400, 0), finish=False)
    (found,) = result.engine.estimators["e"].unsettled(["a"], START + 5000)
    assert found.runs == [("down", START + 300, START + 5000)]


@pytest.mark.parametrize("wild, overturns", [(-6, True), (-20, True), (25, False)])
def test_a_wild_reading_that_overturns_a_decision_shows_in_surprise(wild, overturns):
    config = berries()
    level = {"gaussian": {"lake": {"mean": -5, "sd": 1}, "bog": {"mean": 10, "sd": 1}}}
    config["estimators"]["e"] |= {"decide_at": 0.99, "inputs": {"level": level}}
    last = replay(config, [("in/a", 10), ("in/a", wild)]).last("e/a")
    assert (last["decision"] == "lake", last["surprise"] > 1) == (overturns, overturns)


def test_a_posterior_says_when_it_decided():
    config = berries()
    config["estimators"]["e"] |= {"decide_at": 0.9, "publish": "every"}
    rows = replay(config, [("in/a", "black")] * 6).on("e/a")
    assert ["decided" in each for each in rows] == [False] * 3 + [True] * 3
    assert rows[-1]["decided"] == {"time": rows[3]["time"], "readings": 4}


@pytest.mark.parametrize("steady", [True, False], ids=["steady", "on change"])
def test_a_steady_sensor_that_dies_beside_a_live_one_stops_counting(steady):
    config = press()
    hum = {"topic": "hum/{entity}", "gaussian": {"down": {"mean": 0, "sd": 1}, "running": {"mean": 4, "sd": 1}}}
    config["estimators"]["e"]["inputs"]["hum"] = hum
    feed = [("hum/a", 4 * (t < 900), t) for t in range(0, 3600, 10)]
    feed += [("in/a", 10, t) for t in range(0, 600, 10 if steady else 600)]
    last = replay(config, sorted(feed, key=lambda row: row[2])).last("e/a")
    assert (last["state"], last.get("quiet")) == (("down", ["current"]) if steady else ("running", None))
    assert "stale" not in last


@pytest.mark.parametrize("keys", [{"availability": "status/{entity}"}, {"hold": "1h"}])
def test_a_retained_value_counts_though_its_sensor_was_last_heard_long_ago(keys):
    feed = [*steady(0, 600), Message("in/a", b"0", START + 3 * HOUR, True), ("other", 0, 3 * HOUR + 600)]
    last = replay(press(keys), feed).last("e/a")
    assert (last["state"], last.get("quiet")) == ("down", None)


def test_a_long_hold_keeps_the_value_of_a_steady_sensor_that_had_already_stopped():
    def config(hold):
        written = press({"hold": hold})
        written["estimators"]["e"]["inputs"]["door"] = DOOR
        return parse_config(written)

    old, new = replay(config(None), steady(0, 600), finish=False).engine, Engine(config("1d"))
    new.restore(old.take_changes(), old.clock)
    new.process(as_messages([("door/a", "shut", HOUR)]))
    assert "quiet" not in new.estimate("e", "a")


@pytest.mark.parametrize(("silent_for", "quiet"), [(8 * HOUR, None), (30 * HOUR, ["current"])])
def test_a_silence_like_one_that_a_sensor_came_back_from_does_not_end_its_value(silent_for, quiet):
    """Such as a phone, which repeats `not_home` at a steady pace while it moves, and says nothing while it rests."""
    config, moving = press(), steady(12 * HOUR, 13 * HOUR)
    config["estimators"]["e"]["inputs"]["door"] = DOOR
    feed = [("in/a", 0, 0), *moving, ("door/a", "shut", 13 * HOUR + silent_for)]
    assert replay(config, feed).last("e/a").get("quiet") == quiet
