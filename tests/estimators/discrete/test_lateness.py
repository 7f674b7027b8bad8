"""Readings that come late, with their own times, against the same readings on time."""

import random

import pytest
from pytest import approx

from stream import Engine, parse_config
from tests.estimators.discrete.oracles import current_at, press, seconds, spans
from tests.support import START, Result, as_messages, replay

STOPS = [(360, 540), (880, 1000), (1490, 1800), (2090, 2110)]


def feed_of(arrival, end=2400, stops=STOPS, topic="in/a"):
    rows = [(topic, {"current": current_at(t, stops), "t": START + t}, arrival(t)) for t in range(0, end, 10)]
    return sorted(rows, key=lambda row: row[2])


def timeline(result):
    return [each | {"epoch": 0} for each in result.on("e/a/segments")]


MOVES = {"down": {"down": 0.99, "running": 0.01}, "running": {"down": 0.01, "running": 0.99}}
STEPLESS = {"step": None, "dwell": None, "transitions": MOVES}
MODELS = pytest.mark.parametrize("model", [{}, STEPLESS], ids=["stepped", "stepless"])
ARRIVALS = {
    "in batches": lambda t: (t // 300 + 1) * 300,
    "in uneven batches": lambda t: next(end for end in (200, 290, 900, 1010, 1500, 2100, 2400) if t < end),
    "after a stall": lambda t: 2115 if 2080 < t < 2115 else t,
    "after the link was down": lambda t: 1900 + t / 1000 if 890 < t < 1900 else t,
    "one straggler": lambda t: 2390 if t == 2290 else t,
}


@MODELS
@pytest.mark.parametrize("current", [{}, {"hold": "1min"}, {"evidence": "each"}])
@pytest.mark.parametrize("case", ARRIVALS)
def test_late_readings_take_their_right_place(case, current, model):
    config, short = press(current, time="t", cycle={"rest": "down"}, **model), 10 if model else 0
    late, prompt = (replay(config, [*feed_of(when), *feed_of(float, 2500)[240:]]) for when in (ARRIVALS[case], float))
    assert timeline(late) == timeline(prompt) and not late.counts["e", "late"]
    assert spans(timeline(late))[1::2] == [(start, end - short) for start, end in STOPS]
    assert late.last("e/a")["probabilities"] == approx(prompt.last("e/a")["probabilities"])
    cycles = [spans(each for each in one.on("e/a/events") if each["event"] == "finished") for one in (late, prompt)]
    assert cycles[0] == cycles[1] == [(a, b - short) for a, b in [(0, 360), (540, 880), (1000, 1490), (1800, 2090)]]


def test_a_gateway_is_not_stale_between_its_batches_and_is_once_it_stops():
    result = replay(press({"hold": "1min"}, time="t"), feed_of(ARRIVALS["in batches"]), finish=False)
    assert not any("stale" in each for each in result.on("e/a"))
    assert seconds(result.on("e/a/segments")[-1]["end"]) == 1800
    assert result.add(result.engine.process([], tick=START + 2800)).last("e/a")["stale"]


@MODELS
@pytest.mark.parametrize("pace", [1e-4, -1e-4], ids=["oldest first", "newest first"])
def test_a_backlog_that_comes_after_the_live_readings_fills_its_gap(model, pace):
    config, stops = press(time="t", **model), [(700, 900)]
    late = replay(config, feed_of(lambda t: 1705 + t * pace if 600 < t < 1200 else t, stops=stops))
    assert timeline(late) == timeline(replay(config, feed_of(float, stops=stops)))


@MODELS
def test_an_outage_inside_a_backlog_is_unobserved_and_its_segment_inexact(model):
    feeds = (feed_of(when, stops=[(200, 300)]) for when in (lambda t: max(t, 2400 * (t > 400)), float))
    late, prompt = (timeline(replay(press(time="t", **model), feed[:80] + feed[200:])) for feed in feeds)
    assert late == prompt and [each["exact"] for each in late] == [True, True, False]
    assert late[-1]["unobserved"] == 1150


@MODELS
def test_one_input_may_come_in_batches_while_another_is_live(model):
    config = press(time="t", **model)
    inputs = config["estimators"]["e"]["inputs"]
    inputs["other"] = inputs["current"] | {"topic": "other/{entity}", "field": "current", "weight": 1e-5}
    other = [("other/a", {"current": 10, "t": START + t}, t) for t in range(5, 2400, 10)]
    feeds = (sorted(feed_of(when, 2100) + other, key=lambda row: row[2]) for when in (ARRIVALS["in batches"], float))
    late, prompt = (timeline(replay(config, feed)) for feed in feeds)
    assert late == prompt


def test_a_device_that_reports_on_change_finishes_its_cycle_in_silence():
    feed = [("in/a", {"current": value, "t": START + t}, t + 0.3) for t, value in ((0, 0), (100, 10), (700, 0))]
    result = replay(press(time="t", cycle={"rest": "down"}), feed, finish=False)
    result.add(result.engine.process([], tick=START + 730))
    assert spans(result.on("e/a/segments")) == [(0, 100), (100, 700)]
    assert [each["event"] for each in result.on("e/a/events")] == ["started", "finished"]


@MODELS
def test_what_comes_after_its_segment_was_published_makes_the_next_inexact(model):
    result = replay(press(time="t", **model), feed_of(lambda t: 700 if t == 200 else t))
    assert [each["exact"] for each in timeline(result)] == [True, True, False, *[True] * 6]
    assert result.counts["e", "late"] == 1


def test_a_segment_that_silence_settled_stands_when_the_backlog_contradicts_it():
    config = press({"hold": 30, "silence": {"down": 0.999, "running": 0.001}, "independent_after": 10}, time="t")
    result = replay(config, feed_of(lambda t: 900 if 300 < t < 900 else t, 1200, stops=[]))
    found = [(each["state"], each["first"], each["last"], each["exact"]) for each in timeline(result)]
    assert found == [("running", 1, 33, True), ("running", 34, 120, False)]


@MODELS
@pytest.mark.parametrize("seed", range(8))
def test_restores_and_ticks_change_nothing(seed, model):
    rng, lags = random.Random(seed), {}
    stops = [(start, start + rng.choice([10, 60, 300])) for start in range(100, 2400, 400)]
    feed = feed_of(lambda t: t + lags.setdefault(t // 200, rng.choice([0, 0, 30, 250, 700])), stops=stops)
    alerts = {"stopped": {"state": "down", "for": 50}, "silent": {"stale": True}, "odd": {"abnormal": True}}
    dwell = {"down": "20min", "running": {"mean": 300, "sd": 100}}
    keys = {"dwell": dwell, "cycle": {"rest": "down"}, "alerts": alerts} | model
    config = press({"hold": rng.choice([None, 40])}, time="t", **keys)
    config, messages, store = parse_config(config), as_messages(feed), {}
    result = Result(Engine(config))
    for start in range(0, len(messages), 7):
        following = messages[start + 7 : start + 8] or messages[-1:]
        result.add(result.engine.process(messages[start : start + 7], tick=following[0].time - 0.5))
        store |= {saved[:2]: saved for saved in result.engine.take_changes()}
        clock, result.engine = result.engine.clock, Engine(config)
        assert result.engine.restore(store.values(), clock) == []
    result, whole = result.add(result.engine.finish()), replay(config, feed)
    for topic in ("e/a", "e/a/segments", "e/a/events"):
        assert result.on(topic) == whole.on(topic)
    steps = [(each["first"], each["last"]) for each in whole.on("e/a/segments")]
    assert [first for first, _ in steps] == [1, *(last + 1 for _, last in steps[:-1])]


def test_a_backlog_that_drains_slowly_does_not_hold_up_the_end_of_its_cycle():
    feed = feed_of(lambda t: t if t < 100 else 9000 + t / 50, 2000, stops=[(1990, 2000)])
    result = replay(press(time="t", cycle={"rest": "down"}), feed, finish=False)
    result.add(result.engine.process([], tick=START + 9060))
    assert spans(result.on("e/a/segments")) == [(0, 1990)] and result.last("e/a/events")["event"] == "finished"


@pytest.mark.parametrize("case", ARRIVALS)
def test_a_state_that_waits_for_a_late_event_is_dated_by_it(case):
    result = replay(press(time="t", cycle={"rest": "down"}), feed_of(ARRIVALS[case]))
    assert result.last("e/a")["since"] == result.last("e/a/events")["time"]
