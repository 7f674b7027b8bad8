"""Corrections to the past, timers and saved state, while the target moves."""

import numpy as np
import orjson
import pytest
from pytest import approx

from stream.estimators.search.drift.model import DriftModel
from stream.estimators.search.looks import Look
from tests.estimators.search.drift.seas import BREEZE, FEW, adrift, restarted
from tests.estimators.search.grids import assert_same_belief, command, config
from tests.support import START, as_messages, replay


def events(rng):
    """Time and fields of fixes, looks and contacts."""
    fixes = [
        (t, {"sensor": "eye", "searcher": n, "x": 700 + t / 2, "y": y})
        for t in range(0, 1200, 45)
        for n, y in (("ana", 950), ("bo", 1040))
    ]
    looks = [
        (t, {"sensor": "sonar", "x": x, "y": y, "detected": t % 400 == 7})
        for t, (x, y) in zip(range(7, 1200, 100), rng.normal(1000, 50, (12, 2)), strict=True)
    ]
    return sorted(fixes + looks, key=lambda event: event[0])


def played(motion, happenings):
    search = adrift(motion, particles=1000)
    for time, fields in happenings:
        search.update(time=time, **fields)
        search.estimate()
    search.advance(1500)
    return search


TIGHT = {"gaussian": {"sigma": 0.5}}
MOTIONS = [None, {"current": {"east": 0.2}}, BREEZE | {"diffusion": 0.5}]


@pytest.mark.parametrize("motion", MOTIONS)
def test_late_readings_give_the_same_belief(motion):
    rng = np.random.default_rng(1)
    happenings = events(rng)
    late = [happenings[index] for index in rng.permutation(len(happenings))]
    assert_same_belief(played(motion, late), played(motion, happenings), 1e-5)


@pytest.mark.parametrize("motion", MOTIONS)
@pytest.mark.parametrize(
    "which", [{"searcher": "ana"}, {"sensor": "sonar"}, {"sensor": "sonar", "start": 300, "end": 500}]
)
def test_after_a_withdrawal_the_map_is_what_it_would_have_been(motion, which):
    def withdrawn(time, fields):
        named = all(fields.get(key) == which[key] for key in which.keys() & {"searcher", "sensor"})
        return named and which.get("start", 0) <= time <= which.get("end", 1e9)

    happenings = events(np.random.default_rng(2))
    search, never = played(motion, happenings), played(motion, [each for each in happenings if not withdrawn(*each)])
    assert search.success > never.success
    search.withdraw(**which)
    assert_same_belief(search, never)
    assert search.estimate()["next"] == never.estimate()["next"]


def test_live_wind_counts_from_its_own_time_and_the_map_moves_between_messages():
    motion = FEW | {"wind": {"topic": "wind/{entity}"}, "leeway": {"downwind": 0.01}, "step": 10}
    look = ("sonar/a/boat", {"x": 25, "y": 25}, 0)
    wind, calm = {"speed": 5, "from": 180, "time": START + 100}, {"east": 0, "time": START + 300}
    for feed in [("wind/a", wind, 100), ("wind/a", calm, 300)], [("wind/a", calm, 300), ("wind/a", wind, 900)]:
        result = replay(config(prior=TIGHT, motion=motion), [look, *feed], finish=False)
        result.add(result.engine.process([], tick=START + 1200))
        assert (result.last("s/a")["peak"]["x"], result.last("s/a")["peak"]["y"]) == (0, 10)
        assert result.engine.next_due() == np.inf

    result = replay(config(prior=TIGHT, motion=FEW | {"current": {"east": 0.1}, "step": 10}), [look], finish=False)
    result.add(result.engine.process([], tick=START + 50))
    assert [estimate["peak"]["x"] for estimate in result.on("s/a")] == [0, 1, 2, 3, 4, 5]
    result.add(result.engine.process([], tick=START + 2000))
    estimate = result.last("s/a")
    assert estimate["peak"]["x"] == approx(200, abs=4) and estimate["next"]["x"] == approx(200, abs=4)
    assert estimate["drift"]["left_grid"] == approx(1) and estimate["outside"] < 0.002
    again = replay(
        config(prior=TIGHT, motion=FEW | {"current": {"east": 0.1}}), [look, (*command("reset"), 5000)], finish=False
    )
    assert again.last("s/a")["peak"]["x"] == 0 and again.engine.next_due() < np.inf


@pytest.mark.parametrize("since, north", [(None, 6), ("2027-01-15T08:00:00Z", 16)])
def test_a_reset_keeps_the_weather(since, north):
    motion = FEW | {"wind": {"topic": "wind/{entity}"}, "leeway": {"downwind": 0.01}, "step": 10, "since": since}
    feed = [("wind/a", {"north": 10}, 0), ("wind/a", {"north": 2}, 100), (*command("reset"), 100)]
    result = replay(config(prior=TIGHT, motion=motion), feed, finish=False)
    result.add(result.engine.process([], tick=START + 400))
    assert result.last("s/a")["peak"]["y"] == north


def test_flows_in_any_order_give_one_course():
    flows = [{"east": 0.01 * (time % 7), "time": START + time} for time in range(500)]
    settings, look = (
        config(prior=TIGHT, motion=FEW | {"current": {"topic": "flow/{entity}"}}),
        ("sonar/a/boat", {"x": 25, "y": 25}, 0),
    )
    for order in flows, flows[::-1]:
        assert replay(settings, [look, ("flow/a", order, 600)]).last("s/a")["peak"]["x"] == 17


def test_a_retained_position_from_yesterday_does_not_date_the_prior():
    (message,) = as_messages([("diver/a/ana", {"x": 0, "y": 0, "time": START - 86_400}, 0)])
    message.retained = True
    assert replay(config(prior=TIGHT, motion=FEW | {"current": {"east": 0.1}}), [message]).last("s/a")["peak"]["x"] == 0


def test_months_of_downtime_cost_few_intervals_and_one_estimate(monkeypatch):
    result = replay(config(motion=FEW | {"diffusion": 0.001}), [("sonar/a/boat", {"x": 0, "y": 0}, 0)], finish=False)
    moves, move, later = [], DriftModel.next, START + 90 * 86_400
    monkeypatch.setattr(DriftModel, "next", lambda *arguments: moves.append(1) or move(*arguments))
    result.add(result.engine.resume(later)).add(result.engine.process([], tick=later))
    assert len(result.on("s/a")) == 2 and len(moves) < 1000  # of 129,600 steps
    assert result.last("s/a")["drift"]["left_grid"] > 0.9


def test_a_forecast_message_waits_for_its_time_and_a_newer_one_replaces_it():
    motion = FEW | {"current": {"east": 0.01, "topic": "flow/{entity}"}}
    forecasts = [("flow/a", {"east": east, "time": START + 1200}, 10) for east in (5, -0.01)]
    result = replay(
        config(prior=TIGHT, motion=motion), [("sonar/a/boat", {"x": 25, "y": 25}, 0), *forecasts], finish=False
    )
    assert result.last("s/a")["time"] < "2027-01-15T08:01" and not result.counts["s", "bad_clock"]
    for time, x in (1200, 12), (1800, 6):
        result.add(result.engine.process([], tick=START + time))
        assert result.last("s/a")["peak"]["x"] == x


def test_a_late_wind_goes_back_only_a_few_times_as_far_as_it_is_late(monkeypatch):
    search = adrift(BREEZE, particles=100)
    search.advance(86_400)
    search.estimate()
    moves, move = [], DriftModel.next
    monkeypatch.setattr(DriftModel, "next", lambda *arguments: moves.append(1) or move(*arguments))
    search.advance(86_400 - 1800, wind={"east": 3})
    search.estimate()
    assert 3 <= len(moves) <= 16


@pytest.mark.parametrize("motion", [None, FEW | {"diffusion": 0.01, "step": 5}])
def test_a_restart_does_not_repeat_slow_work(motion, monkeypatch):
    for module in "ledger", "drift.ledger":
        monkeypatch.setattr(f"stream.estimators.search.{module}.QUICK_REPLAY", 3e-3)
    settings = config(motion=motion, views=False)
    feed = [("sonar/a/boat", {"x": time % 40 - 20, "y": 3, "top": 9}, time) for time in range(0, 1000, 7)]
    first = replay(settings, feed)
    weighed, chances = [], Look.factors
    monkeypatch.setattr(Look, "factors", lambda *arguments: weighed.append(1) or chances(*arguments))
    second = restarted(first, settings)
    assert second.engine.estimate("s", "a") == first.engine.estimate("s", "a") and len(weighed) < len(feed) / 2
    for result in first, second:
        result.add(result.engine.process(as_messages([(*command("withdraw", 3), 1000)])))
    assert second.last("s/a") == first.last("s/a")


def test_looks_that_were_sealed_while_the_target_was_still_go_adrift_with_it():
    feed = [("sonar/a/boat", {"x": 8, "y": time % 5, "top": 20}, time) for time in range(40)]
    first = replay(config(ledger=100), feed)
    second = restarted(first, config(ledger=100, motion={"current": {"east": 0.01}, "particles": 4000}))
    assert second.engine.estimate("s", "a")["success"] == approx(first.last("s/a")["success"], abs=0.005)
    maps = [result.engine.estimators["s"].snapshot("a") for result in (first, second)]
    assert [each.probability[:, round(-each.x) :].sum() for each in maps] == approx(
        [maps[0].probability[:, 30:].sum()] * 2, abs=0.02
    )


def test_a_trickle_of_late_fixes_shares_its_replays(monkeypatch):
    monkeypatch.setattr("stream.estimators.search.drift.ledger._SECONDS_A_PARTICLE", 1e-6)
    settings = config(motion={"current": {"east": 0.001}, "step": 600, "particles": 200}, views=False)
    fixes = [{"x": time / 100 - 30, "y": 0, "time": START + time} for time in range(0, 7200, 120)]
    prompt = [("diver/a/ana", fix, fix["time"] - START) for fix in fixes]
    late = prompt[:1] + [(topic, fix, 30_000 + count / 4) for count, (topic, fix, _) in enumerate(prompt[1:])]
    result = replay(settings, late, finish=False)
    result.add(result.engine.process([], tick=START + 30_100))
    assert 1 < len([estimate for estimate in result.on("s/a") if estimate["readings"] > 1]) < 10  # in 15 seconds
    assert result.last("s/a")["readings"] == 60
    assert result.last("s/a")["success"] == approx(replay(settings, prompt).last("s/a")["success"], rel=1e-4)


SERIES = [("wind", {"north": north, "time": START + time}, 0) for time, north in ((600, 0), (0, 5), (200, -2))]
SHARED_WIND = FEW | {"wind": {"topic": "wind"}, "leeway": {"downwind": 0.01}, "step": 10, "since": START}


@pytest.mark.parametrize("publish", ["every", "changes"])
def test_a_search_that_begins_later_gets_the_whole_series_of_a_shared_wind(publish):
    settings = config(prior=TIGHT, motion=SHARED_WIND, publish=publish)
    result = restarted(replay(settings, SERIES), settings)
    result.add(result.engine.process(as_messages([("sonar/a/boat", {"x": 25, "y": 25}, 1200)])))
    assert [estimate["peak"]["y"] for estimate in result.on("s/a")] == [2]  # 200 s at 0.05, and 400 s at -0.02


def test_a_plan_that_begins_a_search_knows_the_shared_wind_and_a_refused_one_begins_nothing():
    settings = config(prior=TIGHT, motion=SHARED_WIND)
    wish = {"at": 0, "distance": 5, "width": 2, "speed": 1, "care": 0.001, "pattern": "sector"}
    result = replay(settings, [*SERIES[1:2], (*command("plan", {"distance": -1}), 500)], finish=False)
    assert result.rejections and not result.engine.estimators["s"].entities and not result.on("s/a")
    result.add(result.engine.process(as_messages([(*command("plan", wish), 600)])))
    (routes,) = next(job for job in result.jobs if job.key.endswith("routes")).run()
    assert orjson.loads(routes.payload)["features"][0]["geometry"]["coordinates"][0] == approx([0, 30], abs=3)


def test_a_long_series_is_thinned_and_still_gives_the_course(monkeypatch):
    monkeypatch.setattr("stream.engine.standing._LONGEST_SERIES", 150)
    winds = [("wind", {"north": 1 if time < 2000 else -0.2}, time) for time in range(0, 6000, 20)]
    result = replay(config(prior=TIGHT, motion=SHARED_WIND), [*winds, ("sonar/a/boat", {"x": 25, "y": 25}, 6000)])
    assert result.last("s/a")["peak"]["y"] == approx(12, abs=1) and result.last("s/a")["readings"] <= 151
