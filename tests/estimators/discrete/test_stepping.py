"""HMMs that run on time."""

import numpy as np
import pytest
from pytest import approx

from stream import Engine, Message, parse_config
from stream.estimators.discrete.weighings import weighings
from tests.estimators.discrete import oracles
from tests.estimators.discrete.oracles import (
    current_at,
    gaussian_logs,
    hmm,
    path_of,
    press,
    probabilities,
    random_chain,
    seconds,
    spans,
)
from tests.support import START, Result, as_messages, replay

PRIOR, STICKY = [0.5, 0.5], np.array([[0.98, 0.02], [0.05, 0.95]])
DAY = 86_400


def held_logs(times, values, steps, size, hold=np.inf):
    """The log likelihoods of steps of 10 s, for `latest` values that are independent after 20 s."""
    ends, edges = np.minimum(np.append(times[1:], np.inf), times + hold), 10.0 * np.arange(steps + 1)
    overlaps = np.minimum(ends, edges[1:, None]) - np.maximum(times, edges[:-1, None])
    return overlaps.clip(0) / 20 @ gaussian_logs(values, size, 1.5)


def stepped(prior=PRIOR, matrix=STICKY, source=None, **keys):
    return hmm(prior, matrix, source={"independent_after": "20s"} | (source or {}), **{"step": "10s"} | keys)


def random_feed(seed, count=200):
    """Bursts, pauses, and silences long enough to sleep in."""
    rng = np.random.default_rng(seed)
    times = np.cumsum(rng.choice([0.25, 2.5, 10, 47, 3000], count, p=[0.3, 0.3, 0.2, 0.17, 0.03]))
    return times - times[0] + 3, rng.uniform(-1, 5, count)


def with_own_times(times, values, arrivals):
    rows = sorted(zip(arrivals.tolist(), times.tolist(), values.tolist(), strict=True))
    return [("in/a", {"v": value, "t": START + time}, arrival) for arrival, time, value in rows]


def comparable(result):
    return [each | {"epoch": 0} for each in result.on("e/a/segments")], np.round(
        probabilities(result.last("e/a")), 9
    ).tolist()


@pytest.mark.parametrize("publish", ["changes", "every"])
@pytest.mark.parametrize("hold", [None, 33])
@pytest.mark.parametrize("seed", range(3))
def test_values_weigh_by_the_time_that_they_were_held(seed, hold, publish):
    (prior, matrix), (times, values) = random_chain(np.random.default_rng(seed), 3, 0.8), random_feed(seed)
    steps = int(times[-1] // 10) + 1
    logs = held_logs(times, values, steps, 3, hold or np.inf)
    feed = [("in/a", value, time) for time, value in zip(times.tolist(), values.tolist(), strict=True)]
    result = replay(stepped(prior, matrix, {"hold": hold}, window=5000, publish=publish), feed)
    segments, wanted = result.on("e/a/segments"), oracles.filtered(prior, matrix, logs)
    best = oracles.score(prior, matrix, logs, oracles.best_path(prior, matrix, logs))
    assert oracles.score(prior, matrix, logs, path_of(segments)) == approx(best) and len(path_of(segments)) == steps
    assert all(each["exact"] == ("unobserved" not in each) for each in segments)
    assert all((seconds(s["start"]), seconds(s["end"])) == (10 * s["first"] - 10, 10 * s["last"]) for s in segments)
    assert probabilities(result.last("e/a")) == approx(wanted[-1])
    if publish == "every":
        at_ends = {seconds(row["time"]): probabilities(row) for row in reversed(result.on("e/a"))}
        assert np.allclose([at_ends[10 * step] for step in range(1, steps)], wanted[:-1])


def test_each_reading_weighs_once_in_its_step():
    feed = [("in/a", 2, 1), ("in/a", 3, 9), ("in/a", 0, 10), ("in/a", 1, 45)]
    one = gaussian_logs([2, 3, 0, 1], 2, 1.5)
    logs = np.array([one[0] + one[1], one[2], [0, 0], [0, 0], one[3]])
    last = replay(stepped(evidence="each"), feed).last("e/a")
    assert probabilities(last) == approx(oracles.filtered(PRIOR, STICKY, logs)[-1])


def test_a_new_value_shows_before_its_step_ends():
    result = replay(stepped(step="1h"), [("in/a", 0, 1), ("in/a", 3, 100)], finish=False)
    assert [(seconds(row["time"]), row["state"]) for row in result.on("e/a")] == [(1, "0"), (100, "1")]


def test_a_sure_sensor_may_change_in_the_middle_of_a_step():
    config = stepped(inputs={"v": {"categorical": {0: {"shut": 1}, 1: {"open": 1}}}})
    result = replay(config, [("in/a", "shut", 0), ("in/a", "open", 25), ("in/a", "shut", 47), ("in/a", "shut", 55)])
    assert not result.rejections and path_of(result.on("e/a/segments")).tolist() == [0, 0, 1, 1, 0, 0]


def test_a_beacon_that_is_not_heard_means_away():
    beacon = {"hold": "30s", "silence": {0: 0.05, 1: 0.99}, "independent_after": "10s"}
    result = replay(stepped(inputs={"v": beacon}), [("in/a", -70, time) for time in (0, 20, 45, 600, 620)])
    assert [(each["state"], seconds(each["end"])) for each in result.on("e/a/segments")] == [
        ("0", 80),
        ("1", 600),
        ("0", 630),
    ]


@pytest.mark.parametrize("evidence", ["each", "latest"])
@pytest.mark.parametrize("seed", range(3))
def test_readings_within_lateness_take_their_right_place(seed, evidence):
    times, values = random_feed(seed)
    arrivals = np.minimum(times + np.random.default_rng(seed).uniform(0, 25, len(times)), times[-1])
    keys = {"evidence": evidence, "source": {"hold": 33}}
    plain = replay(stepped(**keys), with_own_times(times, values, times))
    shuffled = replay(stepped(time="t", lateness=25, **keys), with_own_times(times, values, arrivals), batch=5)
    assert comparable(shuffled) == comparable(plain) and not shuffled.counts["e", "late"]


def test_a_reading_whose_step_has_closed_still_takes_its_place():
    config, values = stepped(time="t", lateness=5, evidence="each"), np.array([0, 4, 0.0])
    times = np.array([1, 12, 70.0])
    late = replay(config, with_own_times(times, values, np.array([1, 43, 70.0])))
    assert comparable(late) == comparable(replay(config, with_own_times(times, values, times)))
    assert not late.counts["e", "late"]


def test_a_clock_that_is_ahead_is_believed():
    times, values = random_feed(1, 60)
    config, leads = stepped(time="t"), np.random.default_rng(0).uniform(150, 200, 60)
    ahead = replay(config, with_own_times(times, values, times - leads))
    assert comparable(ahead) == comparable(replay(config, with_own_times(times, values, times)))


@pytest.mark.parametrize("evidence", ["each", "latest"])
@pytest.mark.parametrize("corrected", [4, 60, 235])
def test_a_reading_from_a_clock_that_has_since_been_set_right_goes_back_to_its_arrival(corrected, evidence):
    config, values = stepped(time="t", lateness=300, evidence=evidence), np.array([4, 0, 0.0])
    arrivals = np.array([1.0, corrected, 900])
    wrong = replay(config, with_own_times(np.array([241.0, corrected, 900]), values, arrivals))
    assert comparable(wrong) == comparable(replay(config, with_own_times(arrivals, values, arrivals)))


def test_a_value_that_a_fast_clock_sent_does_not_outlast_the_next():
    result = replay(stepped(time="t"), with_own_times(np.array([240.0, 60]), np.array([4, -2.0]), np.array([0.0, 60])))
    assert result.add(result.engine.process([], tick=START + 7200)).last("e/a")["state"] == "0"


def test_the_first_reading_to_arrive_need_not_be_the_first():
    times, values, config = np.array([3, 14, 30.0]), np.array([4, 0, 1.0]), stepped(time="t", lateness=25)
    shuffled = replay(config, with_own_times(times, values, np.array([15, 14, 30.0])))
    assert comparable(shuffled) == comparable(replay(config, with_own_times(times, values, times)))
    assert not shuffled.counts["e", "late"]


def test_a_retained_value_is_held_from_its_own_time():
    old = Message("in/a", b'{"v": 4, "t": %d}' % (START - DAY), START + 1, retained=True)
    last = replay(stepped(time="t", source={"hold": "10min"}), [old]).last("e/a")
    assert probabilities(last) == approx(PRIOR) and last["quiet"] == ["v"]


def test_a_flood_within_one_step_is_queued_only_so_far():
    records = [{"v": 1.001, "t": START + n / 1000} for n in range(3000)]
    result = replay(stepped(time="t", evidence="each"), [("in/a", records, 3)], finish=False)
    logs = gaussian_logs([1.001], 2, 1.5) * 3000
    assert probabilities(result.engine.estimate("e", "a")) == approx(oracles.filtered(PRIOR, STICKY, logs)[-1])
    assert result.engine.estimators["e"]._store.tally["live_entries"] <= 1050


def restarted(config, before, backlog, now):
    first = replay(config, before, finish=False)
    engine = Engine(parse_config(config))
    assert engine.restore(first.engine.take_changes(), first.engine.clock) == []
    result = Result(engine, first.publications).add(engine.resume(START + now))
    result.add(engine.process(as_messages([(topic, payload, now) for topic, payload, _ in backlog])))
    return result.add(engine.process([], tick=START + now)).add(engine.finish())


def test_a_backlog_is_stepped_by_its_own_times():
    times, values = random_feed(2, 80)
    feed, config = with_own_times(times, values, times), stepped(time="t", availability="up/{entity}")
    result = restarted(config, feed[:20], [*feed[20:40], ("up/a", "online", 0), *feed[40:]], times[-1] + 0.1)
    assert comparable(result) == comparable(replay(config, feed)) and not result.counts["e", "late"]


def test_a_crash_in_the_middle_of_a_backlog_makes_nothing_late():
    times, values = random_feed(2, 80)
    feed, config = with_own_times(times, values, times), stepped(time="t")
    result = replay(config, feed[:20], finish=False)
    for backlog, now in ((feed[20:50], times[-1] + 0.1), (feed[50:], times[-1] + 0.2)):
        old, result.engine = result.engine, Engine(parse_config(config))
        result.engine.restore(old.take_changes(), old.clock, old.catching_up)
        result.add(result.engine.resume(START + now))
        result.add(result.engine.process(as_messages([(topic, payload, now) for topic, payload, _ in backlog])))
    result.add(result.engine.finish())
    assert comparable(result) == comparable(replay(config, feed)) and not result.counts["e", "late"]


@pytest.mark.parametrize("steps", [7, 100_000])
def test_downtime_without_own_times_counts_as_missing(steps):
    slow = np.array([[1 - 1e-5, 1e-5], [2e-5, 1 - 2e-5]])
    result = restarted(stepped(matrix=slow), [("in/a", 2, 0), ("in/a", 2, 30)], [("in/a", 0, 0)], 30 + 10 * steps)
    logs = np.vstack([gaussian_logs([2] * 3, 2, 1.5) / 2, np.zeros((steps, 2)), gaussian_logs([0], 2, 1.5) / 2])
    assert probabilities(result.last("e/a")) == approx(oracles.filtered(PRIOR, slow, logs)[-1])
    assert len(path_of(result.on("e/a/segments"))) == steps + 4 and len(result.on("e/a")) < 10


def test_the_drift_of_a_downtime_is_published_once():
    config = stepped(matrix=[[0.9999, 0.0001], [0.0002, 0.9998]], time="t", source={"hold": 60})
    before = [("in/a", {"v": -2, "t": START}, 0)]
    result, live = restarted(config, before, [], DAY), replay(config, [*before, ("other", 0, DAY)])
    assert [seconds(each["time"]) for each in result.on("e/a")] == [0, 60, DAY]  # it goes stale at 60
    assert comparable(result) == comparable(live) and len(live.on("e/a")) > 100


@pytest.mark.parametrize("step", [30, 10])
def test_a_typical_length_runs_out_in_a_downtime(step):
    config = stepped(step=step, transitions=None, dwell={0: "20h", 1: {"mean": "2h", "sd": "15min"}})
    before = [("in/a", -2, 0), ("in/a", 4, 3000), ("in/a", 4, 3600)]
    segments = restarted(config, before, [("in/a", -2, 0)], DAY).on("e/a/segments")
    assert [each["state"] for each in segments] == ["0", "1", "0"]
    assert seconds(segments[1]["end"]) - seconds(segments[1]["start"]) == approx(7200, abs=300)


@pytest.mark.parametrize("size", [2, 5, 40])
@pytest.mark.parametrize("seed", range(6))
def test_the_path_across_a_downtime_is_the_best_one(seed, size):
    rng = np.random.default_rng(seed)
    leave, steps = rng.uniform(0.001, 0.05, (size, 1)), int(rng.choice([3 * size + 6, 500, 25_000]))
    exits = np.roll(np.eye(size), 1, axis=1) + (rng.random((size, size)) < 1 / size) * (1 - np.eye(size))
    matrix, prior = np.diag(1 - leave[:, 0]) + leave * exits / exits.sum(axis=1)[:, None], np.full(size, 1 / size)
    before, after = 2 * rng.integers(size, size=2) + 0.1
    feed, backlog = [("in/a", float(before), time) for time in (0, 30)], [("in/a", float(after), 0)]
    result = restarted(stepped(prior, matrix), feed, backlog, 30 + 10 * steps)
    ends = gaussian_logs([before] * 3 + [after], size, 1.5) / 2
    logs, segments = np.vstack([ends[:3], np.zeros((steps, size)), ends[3:]]), result.on("e/a/segments")
    assert probabilities(result.last("e/a")) == approx(oracles.filtered(prior, matrix, logs)[-1])
    result = restarted(stepped(prior, matrix, window=10**6), feed, backlog, 30 + 10 * steps)
    best = oracles.score(prior, matrix, logs, oracles.best_path(prior, matrix, logs))
    assert oracles.score(prior, matrix, logs, path_of(result.on("e/a/segments"))) == approx(best)
    assert all(each["exact"] == ("unobserved" not in each) for each in result.on("e/a/segments"))
    found = oracles.score(prior, matrix, logs, path_of(segments))
    assert found == approx(best) or (found > -np.inf and not all(each["exact"] for each in segments))


@pytest.mark.parametrize("publish", ["changes", "every"])
def test_a_gap_of_months_with_a_held_value_is_exact(publish):
    feed = [("in/a", 3, 0), ("in/a", -1, 100), ("in/a", 3, 90 * DAY), ("in/a", 3, 90 * DAY + 100)]
    result = replay(stepped(step="1s", publish=publish, source={"independent_after": "1s"}), feed)
    ends = [(each["last"], each["exact"]) for each in result.on("e/a/segments")]
    assert ends == [(100, True), (90 * DAY, True), (90 * DAY + 101, True)]
    assert len(result.on("e/a")) < (200 if publish == "changes" else 11_000)


@pytest.mark.parametrize(
    "matrix",
    [
        [[1 - 1e-7, 1e-7], [3e-7, 1 - 3e-7]],
        [[1 - 1e-7, 1e-7], [0, 1]],
        [[0, 1], [1, 0]],
    ],
    ids=["slow", "left to right", "periodic"],
)
def test_a_gap_that_never_settles_is_crossed_by_powers(matrix):
    steps = 60 * DAY + 1
    result = replay(stepped([0.9, 0.1], matrix, step="1s"), [("in/a", {"v": None}, time) for time in (0, steps)])
    assert probabilities(result.last("e/a")) == approx([0.9, 0.1] @ np.linalg.matrix_power(matrix, steps), rel=1e-7)
    segments = result.on("e/a/segments")
    assert len(path_of(segments)) == steps + 1 and len(result.publications) < 22_000
    assert all(matrix[0][0] or each["first"] == each["last"] or each["break"] for each in segments)


def test_ticks_in_a_long_gap_change_nothing():
    config, feed = stepped(matrix=[[0.9999, 0.0001], [0.0001, 0.9999]], step="1s"), [("in/a", 3, 0), ("in/a", None, 20)]
    ticked = replay(config, feed, finish=False)
    for now in range(100, 3 * DAY, 7001):
        ticked.add(ticked.engine.process([], tick=START + now))
    ticked.add(ticked.engine.process(as_messages([("in/a", 0, 3 * DAY)]))).add(ticked.engine.finish())
    assert ticked.on("e/a") == replay(config, [*feed, ("in/a", 0, 3 * DAY)]).on("e/a")


def test_an_entity_at_rest_has_no_timer():
    result = replay(stepped(step="100ms"), [("in/a", 3, 0)], finish=False)
    result.engine.process([], tick=START + 600)
    assert result.engine.next_due() == np.inf


@pytest.mark.parametrize("keys", [{}, {"time": "t"}])
def test_training_sees_the_weights_that_the_model_uses(keys):
    times, values = random_feed(0)
    config = parse_config(stepped(source={"hold": 33}, **keys)).estimators["e"]
    found = weighings(config, ["a"] * 200, START + times, START + times, np.ones((200, 1), np.int8), values[:, None])
    logs = np.zeros((len(found.end), 2))
    np.add.at(logs, found.step, found.weight[:, None] * gaussian_logs(values, 2, 1.5)[found.row])
    assert np.allclose(logs, held_logs(times, values, int(times[-1] // 10) + 1, 2, 33))
    assert (found.end - START).tolist() == [10.0 * step for step in range(1, len(logs) + 1)]


def test_entities_with_their_own_times_are_saved_as_they_appear_one_by_one():
    moves = {"step": "10s", "dwell": {"a": "1h", "b": "1h"}}
    inputs = {"v": {"gaussian": {"a": {"mean": 0, "sd": 1}, "b": {"mean": 2, "sd": 1}}}}
    keys = {"kind": "hmm", "topic": "t/{entity}", "time": "at", "states": ["a", "b"], "inputs": inputs}
    config = parse_config({"estimators": {"h": keys | moves}})
    engine, restored = Engine(config), Engine(config)
    for number in range(30):
        engine.process([Message(f"t/{number}", {"v": number / 10, "at": START}, START)])
        assert restored.restore(engine.take_changes(), engine.clock) == []
        assert restored.estimate("h", str(number)) == engine.estimate("h", str(number))


BRIEF = {"step": "1s", "dwell": {"down": "5s", "running": "30s"}}


@pytest.mark.parametrize(
    "moves",
    [
        {},
        {
            "dwell": None,
            "transitions": {"down": {"down": 0.8, "running": 0.2}, "running": {"down": 0.03, "running": 0.97}},
        },
    ],
    ids=["dwell", "transitions"],
)
def test_states_that_last_seconds_need_no_setting(moves):
    stops, rng = [(start, start + 3 + start % 4) for start in range(20, 600, 37)], np.random.default_rng(0)
    levels = {"gaussian": {"down": {"mean": 0, "sd": 1.5}, "running": {"mean": 10, "sd": 1.5}}}
    feed = [("in/a", current_at(t, stops) + rng.normal(), t) for t in range(600)]
    assert spans(replay(press(levels, **BRIEF | moves), feed).on("e/a/segments"))[1::2] == stops


@pytest.mark.parametrize(
    ("current", "keys", "expected"),
    [
        ({}, {}, 1),
        ({"weight": 0.5}, {"dwell": {"down": "2min", "running": "1h"}}, 12),
        ({}, {"dwell": {"down": "10min", "running": "1h"}}, 60),
        ({}, {"step": "2min", "dwell": {"down": "4min", "running": "1h"}}, 120),
        ({"weight": 60}, {}, 60),
        ({}, {"confidence": 0.5}, 60),
        ({"independent_after": "7s"}, {}, 7),
        ({}, {"dwell": None, "learn": True}, 6),
        ({}, {"dwell": None, "learn": True, "step": "10s"}, 60),
    ],
)
def test_how_long_a_held_value_takes_to_be_a_sample(current, keys, expected):
    model = parse_config(press(current, **BRIEF | keys)).estimators["e"]
    assert model.independent_after(model.inputs["current"]) == expected
