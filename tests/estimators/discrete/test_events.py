"""Cycles, the time that they have left, and alerts."""

import math
from itertools import groupby

import numpy as np
import pytest
from pytest import approx
from scipy import stats

from stream import ConfigError, Engine, parse_config
from tests.estimators.discrete.oracles import current_at, press, seconds, spans
from tests.estimators.discrete.test_config_changes import across
from tests.estimators.discrete.test_staleness import BY_READING, HOUR, steady, timed
from tests.support import START, replay

CYCLE = {"cycle": {"rest": "down"}}
STOPPED = {"alerts": {"stopped": {"state": "down", "for": "10min"}}}
ODD = {"alerts": {"odd": {"abnormal": True}}}


def feed_of(end, stops):
    return [("in/a", current_at(time, stops), time) for time in range(0, end, 10)]


def alerts(result):
    found = (each for each in result.on("e/a/events") if each["event"] == "alert")
    return [(each["name"], each["active"], seconds(each["time"])) for each in found]


def test_a_cycle_starts_and_finishes_once_with_its_hindsight_times():
    events = replay(press(**CYCLE), feed_of(5400, [(0, 600), (1800, 3000), (4000, 5400)])).on("e/a/events")
    assert [(each["event"], seconds(each["time"])) for each in events] == [
        ("started", 610),
        ("finished", 1810),
        ("started", 3010),
        ("finished", 4010),
    ]
    assert spans(events[1::2]) == [(600, 1800), (3000, 4000)] and [e["duration"] for e in events[1::2]] == [1200, 1000]


@pytest.mark.parametrize("keys", [{}, {"dwell": {"down": "20min", "running": {"mean": 900, "sd": 200}}}, BY_READING])
def test_in_noise_the_state_agrees_with_the_events_and_they_with_the_truth(keys):
    rng, stops = np.random.default_rng(0), [(start, start + 900) for start in range(0, 19_000, 1800)]
    noisy = {"gaussian": {"down": {"mean": 0, "sd": 6}, "running": {"mean": 10, "sd": 6}}, "independent_after": 10}
    feed = [(topic, value + rng.normal(0, 6), time) for topic, value, time in feed_of(18_900, stops)]
    if keys is BY_READING:
        keys = keys | {
            "transitions": {"down": {"down": 0.99, "running": 0.01}, "running": {"down": 0.01, "running": 0.99}}
        }
    result = replay(press(noisy, **CYCLE, **keys), feed)
    events, estimates = result.on("e/a/events"), result.on("e/a")
    assert [each["event"] for each in events] == ["started", "finished"] * 10
    assert np.allclose(spans(events[1::2]), [(end, end + 900) for _, end in stops[:10]], atol=90)
    changes = sorted({seconds(each["since"]) for each in estimates if seconds(each["since"]) > 300})
    assert changes == [seconds(each["time"]) for each in events]
    assert all(("remaining" in each) == (each["state"] == "running") for each in estimates[30:])


def test_a_cycle_may_pass_through_several_states():
    levels = {name: {"mean": mean, "sd": 0.3} for name, mean in (("down", 0), ("warm", 5), ("running", 10))}
    config = press({"gaussian": levels}, states=list(levels), dwell=dict.fromkeys(levels, 600), **CYCLE)
    events = replay(config, [("in/a", value, 100 * n) for n, value in enumerate([0, 5, 10, 5, 0, 0])]).on("e/a/events")
    assert len(events) == 2 and spans(events[1:]) == [(100, 400)]


def test_the_time_left_in_a_state_with_no_memory_is_exponential():
    left = replay(press(**CYCLE), steady(0, 600)).last("e/a")["remaining"]
    assert list(left.values()) == approx([-3600 * math.log(chance) for chance in (0.5, 0.9, 0.1)], rel=0.01, abs=10)


@pytest.mark.parametrize("step", [60, 4])
@pytest.mark.parametrize("age", [600, 3300])
def test_the_time_left_of_a_typical_length_is_that_of_its_gamma(age, step):
    config = press(step=step, dwell={"down": "5h", "running": {"mean": 3600, "sd": 400}}, **CYCLE)
    last = replay(config, [("in/a", 0, 0), ("in/a", 10, 600), ("in/a", 10, 600 + age)], finish=False)
    length, left = stats.gamma(81, scale=3600 / 81), last.engine.estimate("e", "a")["remaining"]
    assert list(left.values()) == approx(length.isf(np.array([0.5, 0.9, 0.1]) * length.sf(age)) - age, abs=40)


def test_a_state_alert_is_raised_on_a_timer_and_cleared_once():
    feed = [("in/a", value, time) for time, value in ((0, 10), (600, 0), (780, 10), (1800, 0), (3000, 10))]
    assert alerts(replay(press(**STOPPED), feed)) == [("stopped", True, 2400), ("stopped", False, 3000)]


@pytest.mark.parametrize("keys", [{}, CYCLE])
def test_a_stop_inside_a_batch_raises_its_alert_at_its_own_time(keys):
    records = [{"current": value, "t": START + time} for _, value, time in feed_of(1800, [(300, 1200)])]
    result = replay(press(time="t", **STOPPED, **keys), [("in/a", records[:5], 50), ("in/a", records[5:], 1800)])
    assert alerts(result) == [("stopped", True, 900), ("stopped", False, 1200)]
    assert [state for state, _ in groupby(each["state"] for each in result.on("e/a"))] == ["running", "down", "running"]


def test_the_drift_of_a_stale_belief_starts_no_cycle_and_its_time_does_not_count_towards_an_alert():
    config = press({"hold": 60}, alerts=STOPPED["alerts"] | {"silent": {"stale": True, "for": "5min"}}, **CYCLE)
    result = replay(config, [*steady(0, 100, 0), *steady(2000, 2500, 0)])
    assert alerts(result) == [("silent", True, 450), ("silent", False, 2000), ("stopped", True, 2450)]
    assert len(result.on("e/a/events")) == 3


@pytest.mark.parametrize("keys", [{}, CYCLE, CYCLE | {"time": "t"}, BY_READING])
def test_a_state_that_ended_in_an_outage_raises_no_alert(keys):
    config = press({"hold": 60}, alerts={"long": {"state": "running", "for": "1h"}}, **keys)
    assert alerts(replay(config, timed(steady(0, 600) + steady(2 * HOUR, 2 * HOUR + 100, 0)))) == []


def test_a_raised_alert_stays_through_an_outage_until_the_state_is_seen_to_change():
    result = replay(press({"hold": 60}, **STOPPED), steady(0, 700, 0) + steady(HOUR, HOUR + 100))
    assert alerts(result) == [("stopped", True, 600), ("stopped", False, HOUR)]


@pytest.mark.parametrize("keys", [{}, {"time": "t"}, BY_READING])
def test_a_finished_cycle_says_how_much_of_it_was_unobserved(keys):
    before, broken = steady(0, 100, 0) + steady(500, 600, 0), steady(600, 700) + steady(1000, 1100)
    feed = before + broken + steady(1100, 1200, 0) + steady(1200, 1300) + steady(1300, 1400, 0)
    events = replay(press({"hold": 60}, **CYCLE, **keys), timed(feed)).on("e/a/events")
    assert [each.get("unobserved") for each in events] == [None, 250, None, None]


def test_a_cycle_that_ended_unseen_is_unobserved_from_when_it_went_stale_even_across_a_restart():
    config = press({"hold": 60}, dwell={"down": "20min", "running": "100h"}, **CYCLE)
    before = steady(0, 100, 0) + steady(500, 600, 0) + steady(600, 900)
    _, finished = across(config, before, config, steady(HOUR, HOUR + 100, 0), downtime=5).on("e/a/events")
    assert finished["unobserved"] == seconds(finished["end"]) - 950 > 0


def test_a_cycle_that_a_label_ends_in_an_outage_is_unobserved_up_to_the_label():
    label = ("beliefs/_command/e/a/label", {"state": "down", "from": START + 500}, 600)
    finished = replay(press({"hold": 60}, **CYCLE), [*steady(0, 100), label]).on("e/a/events")[1]
    assert (finished["duration"], finished["unobserved"]) == (500, 350)


def test_an_alert_outlives_a_restart_and_a_changed_config_and_ends_with_a_reset():
    changed = press(alerts={"silent": {"stale": True}} | STOPPED["alerts"])
    after = [("in/a", 0, 900), ("beliefs/_command/e/a/reset", "", 1000)]
    result = across(press(**STOPPED), [("in/a", 0, 0), ("in/a", 0, 700)], changed, after, downtime=5)
    assert alerts(result) == [("stopped", True, 600), ("stopped", False, 1000)]


def machine(rng, count, offset=0.0, correlation=0.0):
    noise = rng.normal(0, math.sqrt(1 - correlation**2), count)
    for n in range(1, count):
        noise[n] += correlation * noise[n - 1]
    return 10 + offset + 0.5 * noise


@pytest.mark.parametrize("offset, correlation", [(0, 0), (1.0, 0), (0, 0.95)])
def test_a_healthy_machine_that_differs_from_the_model_is_not_abnormal(offset, correlation):
    values = machine(np.random.default_rng(0), 8000, offset, correlation).tolist()
    assert alerts(replay(press(**ODD), [("in/a", value, 10 * n) for n, value in enumerate(values)])) == []


@pytest.mark.parametrize("fault", [2.0, 50.0], ids=["shifted", "rejected"])
def test_a_fault_is_raised_once_through_stops_and_cleared_when_it_is_mended(fault):
    values = machine(np.random.default_rng(0), 1500)
    values[500:1000] += fault
    values[np.arange(1500) % 100 >= 70] = 0
    found = alerts(replay(press(**ODD), [("in/a", value, 10 * n) for n, value in enumerate(values.tolist())]))
    assert [active for _, active, _ in found] == [True, False]
    assert 5000 < found[0][2] < 5200 and 10_000 < found[1][2] < 12_000


def test_open_alerts_are_in_the_overview_and_the_detail():
    engine = replay(
        press(**STOPPED, **CYCLE), [("in/a", 0, 0), ("in/b", 10, 0), ("in/b", 10, 700)], finish=False
    ).engine
    estimator = engine.estimators["e"]
    assert estimator.overview().alerts.tolist() == [1, 0]
    assert estimator.unsettled(["a"], engine.clock)[0].alerts == [("stopped", START + 600)]
    assert (
        estimator.detail("a")["alerts"]["stopped"]["active"] and seconds(estimator.detail("b")["cycle"]["start"]) == 0
    )


def test_what_is_carried_over_and_the_evidence_add_up_to_the_estimate():
    engine = replay(press(**BY_READING), [("in/a", 10), ("in/a", 2.9)]).engine
    estimate, carried = engine.estimate("e", "a"), engine.estimators["e"].detail("a")["carried"]
    odds = estimate["probability"] / estimate["probabilities"][carried["against"]]
    assert carried["evidence"] + estimate["evidence"]["current"] == approx(math.log(odds), abs=1e-3)


@pytest.mark.parametrize(
    "keys, cause",
    [
        ({"cycle": {"rest": "dwon"}}, "did you mean 'down'"),
        ({"cycle": {"rest": ["down", "running"]}}, "no cycle could start"),
        ({"alerts": {"x": {"for": "1h"}}}, "one condition"),
        ({"alerts": {"x": {"state": "stopped"}}}, "alerts.x.state"),
        ({"alerts": {"x": {"stale": True, "false_alarm_every": "1w"}}}, "goes with `abnormal"),
    ],
)
def test_mistakes_are_explained(keys, cause):
    with pytest.raises(ConfigError, match=cause):
        Engine(parse_config(press(**keys)))
