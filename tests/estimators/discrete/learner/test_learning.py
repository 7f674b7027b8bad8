"""`learn: true`, through the engine, on simulated appliances and machines."""

from datetime import datetime

import numpy as np
import pytest
from pytest import approx

from benchmarks import plugs
from simulators.habits import APPLIANCES, record
from stream import ConfigError, Engine, parse_config
from stream.estimators.discrete.learner.freezing import frozen
from tests.examples import PRESS, config_of
from tests.support import START, Result, as_messages, replay

PLUG = plugs.LEARNING
STATES = ["down", "idle", "running"]
MACHINE = {key: PLUG[key] for key in ("kind", "topic", "learn", "alerts")}
MACHINE |= {"states": STATES, "inputs": {"current": {}, "vibration": {}}}
HOUR = 3600
OFF = (10 * HOUR, 0.5)
WASH = [(600, 120), (900, 2000), (1500, 130), (60, 3), (900, 140)]


class Plug(Result):
    """An engine that is fed one stretch of steady power after another."""

    def __init__(self, model=PLUG):
        super().__init__(Engine(parse_config(config_of(model))))
        self.now = 0

    def play(self, *parts):
        """Returns the cycles that finished, as their starts from the first of these parts, and their lengths."""
        began, seen, feed = self.now, len(self.on("e/a/events")), []
        for seconds, watts in parts:
            feed += [("plug/a", watts, self.now + at) for at in range(0, seconds, 300 if watts < 1 else 30)]
            self.now += seconds
        self.add(self.engine.process(as_messages(feed), tick=START + self.now - 1))
        finished = [each for each in self.on("e/a/events")[seen:] if each["event"] == "finished"]
        return [(seconds_of(each["start"]) - began, each["duration"]) for each in finished]

    def send(self, verb, body=b""):
        out = self.engine.process(as_messages([(f"beliefs/_command/e/a/{verb}", body, self.now - 1)]))
        self.add(out)
        return out

    def label(self, state, start, end):
        """The times are in seconds before now."""
        assert not self.send(
            "label", {"state": state, "from": START + self.now - start, "to": START + self.now - end}
        ).rejections

    @property
    def estimate(self):
        return self.engine.estimate("e", "a")

    @property
    def alarms(self):
        return [each["active"] for each in self.on("e/a/events") if each["event"] == "alert"]


def seconds_of(time):
    return datetime.fromisoformat(time).timestamp() - START


def trained(cycles=5, model=PLUG):
    plug = Plug(model)
    plug.play(*[OFF, *WASH] * cycles, OFF)
    return plug


def machine(steps, scale, seed=0):
    rng, states, state = np.random.default_rng(seed), [], 1
    while len(states) < steps:
        states += [state] * int(5 + rng.exponential([40, 10, 20][state]))
        state = 1 if state != 1 else rng.choice([0, 2], p=[0.25, 0.75])
    states = np.array(states[:steps])
    current = scale * rng.normal(np.array([0.2, 4, 10])[states], np.array([0.05, 0.5, 1.2])[states])
    vibration = np.array([0.1, 1, 2])[states] * rng.lognormal(0, 0.3, steps)
    values = zip(current.round(3).tolist(), vibration.round(3).tolist(), strict=True)
    return states, [("plug/a", {"current": c, "vibration": v}, 30 * n) for n, (c, v) in enumerate(values)]


def path_of(result):
    segments = result.on("e/a/segments")
    return np.repeat([STATES.index(s["state"]) for s in segments], [s["last"] - s["first"] + 1 for s in segments])


@pytest.mark.parametrize("name", ["washer", "dishwasher", "dryer", "fridge"])
def test_one_config_finds_the_cycles_of_unlike_appliances(name):
    for seed in 1, 2:
        rows, cycles = record(APPLIANCES[name](np.random.default_rng(seed)), 6, START)
        share, delay = plugs.score(plugs.shown_runs(plugs.published(rows)[0]), cycles)
        assert share == 1 and delay < 500


def test_it_says_learning_for_two_cycles_and_then_gives_hindsight_times():
    plug = trained(1)
    assert plug.estimate["learning"]
    plug.play(*WASH, OFF)
    assert "learning" not in plug.estimate
    assert plug.play(OFF, *WASH, OFF) == [approx((OFF[0], 3960), abs=20)]


def test_a_long_pause_is_waited_out_in_its_place_and_not_at_the_end():
    plug, dishes = Plug(), [(1200, 2000), (1800, 90), (1500, 3), (900, 90)]
    plug.play(*[OFF, *dishes] * 3, OFF)
    assert plug.play(*dishes, (300, 0.5)) == [approx((0, 5400), abs=20)]


def test_the_stops_of_a_shift_are_not_taken_for_pauses():
    plug, shift = Plug(), [part for minutes in (6, 20, 11, 30, 8, 14) for part in ((3000, 900), (60 * minutes, 0.5))]
    plug.play(*[OFF, *shift] * 2, OFF)
    assert len(plug.play(*shift, OFF)) == 6


@pytest.mark.parametrize("noise", ["normal", "lognormal", "flicker"])
def test_a_week_of_one_state_is_not_split(noise):
    rng, size = np.random.default_rng(0), 7 * 288
    watts = {
        "normal": rng.normal(5, 1, size),
        "lognormal": rng.lognormal(0, 0.5, size),
        "flicker": rng.integers(0, 2, size),
    }
    result = replay(config_of(PLUG), [("plug/a", round(w, 2), 300 * n) for n, w in enumerate(watts[noise].tolist())])
    assert {(each["state"], each["learning"]) for each in result.on("e/a")} == {("off", True)}


def test_a_month_of_rest_and_a_wild_reading_cost_nothing():
    plug = trained(3)
    assert plug.play((30 * 24 * HOUR, 0.5), (10, 65535), OFF, *WASH, OFF) == [approx((730 * HOUR + 10, 3960), abs=20)]


def test_an_early_guess_from_a_standby_light_is_revised():
    plug = Plug()
    assert plug.play(*[OFF, (HOUR, 8)] * 6, OFF)
    plug.play(*[*WASH, OFF] * 2)
    assert plug.play((HOUR, 8), OFF, *WASH, OFF) == [approx((11 * HOUR, 3960), abs=20)]
    assert plug.alarms[-1:] != [True]


def test_a_machine_that_works_more_than_it_rests_is_learned():
    plug, rest = Plug(), (1500, 2)
    plug.play(*[rest, *WASH] * 4, rest)
    assert plug.play(*WASH, rest) == [approx((0, 3960), abs=20)]


def test_a_day_in_an_empty_socket_is_not_taken_for_rest_for_ever():
    plug, cycle = Plug(), [(600, 110), (1200, 15)]
    plug.play((24 * HOUR, 0), *cycle * 20)
    assert plug.play(*cycle) == [approx((0, 600), abs=20)]


def test_two_days_of_work_with_no_rest_are_still_work():
    plug = trained(1)
    plug.play(*[(600, watts) for watts in np.random.default_rng(0).normal(130, 15, 288).round().tolist()])
    assert plug.estimate["state"] == "running"


def test_the_configs_numbers_serve_at_first_and_keep_nothing_out():
    levels = {"off": {"mean": 0, "sd": 0.1}, "running": {"mean": 5, "sd": 0.1}}
    plug = Plug(PLUG | {"inputs": {"power": {"gaussian": levels}}})
    plug.play((600, 5))
    assert plug.estimate["state"] == "running"
    plug.play(*[OFF, *WASH] * 3, OFF, (600, 5))
    assert plug.estimate["state"] == "off" and not plug.rejections


def test_time_remaining_narrows_to_the_programme_that_is_running():
    plug, short = Plug(), [(600, 120), (300, 2000), (900, 130)]
    plug.play(*[OFF, *WASH, OFF, *short] * 4, OFF, (500, 120))
    left = plug.estimate["remaining"]
    assert left["low"] < 1400 and left["high"] > 3300
    plug.play((100, 120), (900, 2000))
    assert list(plug.estimate["remaining"].values()) == approx([2460] * 3, abs=300)
    plug.play(*WASH[2:], OFF, *short[:2], (480, 130))
    assert list(plug.estimate["remaining"].values()) == approx([420] * 3, abs=150)


@pytest.mark.parametrize("size", [0.01, 300])
def test_a_drifting_machine_of_any_size_is_followed_with_no_alarm(size):
    states, feed = machine(5000, size * np.geomspace(1, 1.5, 5000))
    result = replay(config_of(MACHINE), feed)
    assert np.mean(path_of(result)[800:] == states[800:]) > 0.995
    assert not [each for each in result.on("e/a/events") if each["event"] == "alert"]


def test_a_machine_that_is_first_down_after_a_day_has_the_right_names_throughout():
    states, feed = machine(7000, 1)
    kept = np.flatnonzero((states > 0) | (np.arange(7000) > 4000))
    result = replay(config_of(MACHINE), [(*feed[step][:2], 30 * n) for n, step in enumerate(kept.tolist())])
    assert np.mean(path_of(result)[200:] == states[kept][200:]) > 0.993


def test_a_sudden_fault_is_reported_until_it_ends_and_is_not_absorbed():
    _, feed = machine(6000, np.repeat([1, 1.6, 1], [2000, 3000, 1000]))
    result = replay(config_of(MACHINE), feed[:5000], finish=False)
    assert result.engine.estimators["e"].learned("a").states["running"].inputs["current"].usual == approx(10, rel=0.05)
    result.add(result.engine.process(as_messages(feed[5000:])))
    raised, cleared = (seconds_of(each["time"]) / 30 for each in result.on("e/a/events") if each["event"] == "alert")
    assert 2000 < raised < 2200 and 5000 < cleared < 5500


def test_a_cycle_that_does_not_end_is_abnormal():
    plug = Plug()
    plug.play(*[(2400, 0.5), (1200, 90)] * 12)
    assert not plug.alarms
    plug.add(plug.engine.process([], tick=START + plug.now + HOUR))
    assert plug.alarms == [True]


def test_an_outage_in_a_cycle_teaches_no_length():
    plug = trained(3, PLUG | {"inputs": {"power": {"hold": "10min"}}})
    plug.play(*WASH[:2])
    plug.now += 20 * HOUR
    plug.play(*WASH[2:], OFF, *WASH, OFF)
    assert plug.engine.estimators["e"].learned("a").cycles == approx([3960] * 4, abs=100)


MISTAKES = {
    "a level that is no work": ([(2 * HOUR, 70)], "off", 0),
    "a short burst that is no cycle": ([(420, 130)], "off", 0),
    "a gentle cycle": ([(HOUR, 15)], "running", 1),
    "a cycle as short as a blip": ([(30, 130)], "running", 1),
    "a pause longer than any": ([*WASH[:3], (3000, 0.5), *WASH[4:]], "running", 1),
}


@pytest.mark.parametrize(("parts", "state", "cycles"), MISTAKES.values(), ids=MISTAKES)
def test_a_mistake_that_is_labelled_does_not_return(parts, state, cycles):
    plug = trained()
    assert len(plug.play(*parts, OFF)) != cycles
    plug.label(state, OFF[0] + sum(seconds for seconds, _ in parts), OFF[0])
    assert len(plug.play(*parts, OFF)) == cycles
    assert plug.play(*WASH, OFF) == [approx((0, 3960), abs=20)]


def test_a_gap_that_is_labelled_off_is_no_longer_a_pause():
    plug, twice = Plug(), [*WASH, (1200, 0.5), (900, 140)]
    assert len(plug.play(*[OFF, *twice] * 4, OFF)[-1:]) == len(plug.play(*twice, OFF)) == 1
    plug.label("off", OFF[0] + 2100, OFF[0] + 900)
    assert len(plug.play(*twice, OFF)) == 2


def test_a_label_that_reaches_to_now_corrects_the_estimate_for_good():
    plug = trained()
    plug.play((HOUR, 70))
    assert plug.estimate["state"] == "running"
    [label] = plug.send("label", {"state": "off"}).labels
    assert (label.state, label.end - label.start) == ("off", approx(HOUR, abs=180))
    assert plug.last("e/a")["state"] == "off" and plug.last("e/a/events")["event"] == "finished"
    finished = [each for each in plug.on("e/a/events") if each["event"] == "finished"]
    assert plug.engine.estimators["e"].event_totals(["a"])[0].cycles == len(finished)
    plug.play((HOUR, 70))
    assert plug.estimate["state"] == "off"


def test_a_label_names_the_only_level_seen_so_far():
    plug = Plug()
    plug.play((600, 80))
    plug.send("label", {"state": "running"})
    plug.play((600, 80))
    assert plug.estimate["state"] == "running"
    plug.play((1800, 0.5))
    assert plug.estimate["state"] == "off"


def test_a_label_that_overlaps_a_real_cycle_a_little_does_no_harm():
    plug = trained()
    plug.label("off", OFF[0] + 600, 0)
    assert plug.play(*WASH, OFF) == [approx((0, 3960), abs=20)]


def test_a_label_corrects_a_fixed_model_too_even_where_its_moves_forbid_the_state():
    model = PRESS | {"states": {"idle": 1, "warm": 0, "run": 0}}
    feed = [("press/a", {"load": 4}), ("beliefs/_command/e/a/label", {"state": "run"}), ("press/a", {"load": 4})]
    result = replay(config_of(model), feed)
    assert [each["state"] for each in result.on("e/a")] == ["idle", "run", "run"]
    assert result.last("e/a/segments")["state"] == "run"


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (b"", "a label is an object"),
        ({"state": "of"}, "unknown state 'of'"),
        ({"state": "off", "form": 1}, "has no 'form'"),
        ({"state": "off", "from": "ten"}, "neither ISO 8601"),
        ({"state": "off", "to": START}, "needs `from`"),
        ({"state": "off", "from": START + 10**6}, "before now"),
    ],
)
def test_a_bad_label_is_refused_with_its_cause(body, reason):
    out = trained(0).send("label", body)
    assert reason in out.rejections[0].reason and not out.labels


def test_reset_keeps_what_was_learned_and_relearn_drops_it():
    plug = trained(2)
    plug.send("reset")
    assert "learning" not in plug.estimate
    plug.send("relearn")
    assert plug.estimate["learning"] and plug.engine.estimators["e"].detail("a")["learned"]["states"] == {}


@pytest.mark.parametrize(
    ("change", "kept"),
    [
        ({"step": "5s"}, True),
        ({"time": "at"}, True),
        ({"states": ["off", "slow", "fast"]}, False),
        ({"inputs": {"power": {"scale": 0.001}}}, False),
    ],
)
def test_what_was_learned_outlives_a_change_of_config_that_leaves_it_true(change, kept):
    old, new = trained(3), Plug(PLUG | change)
    new.engine.restore(old.engine.take_changes(), old.engine.clock)
    new.engine.process(as_messages([("plug/a", {"power": 0.5, "at": START + old.now}, old.now)]))
    assert ("learning" not in new.estimate) == kept


def test_a_frozen_config_goes_on_as_the_learner_did():
    learner, dishes = Plug(), [(1200, 2000), (1800, 90), (900, 3), (900, 90), OFF, (30, 100), OFF]
    learner.play(OFF, *dishes * 3)
    model = frozen(learner.engine.config.estimators["e"], PLUG, {"a": learner.engine.estimators["e"].learned("a")})
    assert "learn" not in model
    assert Plug(model).play(OFF, *dishes) == [approx((OFF[0], 4800), abs=20)]

    states, feed = machine(2000, 3)
    engine = replay(config_of(MACHINE), feed[:1000]).engine
    model = frozen(engine.config.estimators["e"], MACHINE, {"a": engine.estimators["e"].learned("a")})
    assert np.mean(path_of(replay(config_of(model), feed[1000:])) == states[1000:]) > 0.99


def test_a_frozen_config_keeps_apart_levels_that_are_close_beside_their_size():
    parts = [(2 * HOUR, 1001.2), (HOUR, 1003.9)]
    learner = Plug()
    learner.play(*parts * 5)
    model = frozen(learner.engine.config.estimators["e"], PLUG, {"a": learner.engine.estimators["e"].learned("a")})
    assert Plug(model).play(*parts, parts[0]) == [approx((2 * HOUR, HOUR), abs=20)]


def test_how_long_work_lasts_is_revised_when_a_first_cycle_proves_to_have_been_two():
    plug = Plug()
    plug.play(OFF, *WASH, (720, 0.5), *WASH, *[OFF, *WASH] * 2, OFF)
    learned = plug.engine.estimators["e"].learned("a")
    assert learned.cycles == approx([3960] * 4, abs=40) and learned.states["running"].lasts == approx(3960, abs=40)


def test_levels_that_are_too_close_are_said_to_be():
    watts = np.random.default_rng(0).normal(np.tile(np.repeat([50, 51], 60), 20), 1).round(2).tolist()
    result = replay(config_of(PLUG), [("plug/a", w, 30 * n) for n, w in enumerate(watts)])
    said = " ".join(result.engine.estimators["e"].learned("a").words())
    assert result.last("e/a")["learning"] and "only one level of power" in said and "does not tell them apart" in said


def test_a_symbol_sent_to_a_learned_input_is_rejected_with_what_to_do():
    [rejection] = replay(config_of(PLUG), [("plug/a", {"power": "ON"})]).rejections
    assert "'ON' is not a number; `learn` needs numbers" in rejection.reason


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"states": ["on"]}, "from 2 to 8 states"),
        ({"inputs": {"door": {"categorical": {}}}}, "the first input must be one number"),
        ({"inputs": {"power": {}, "door": {"categorical": {}}}}, "give this one's"),
        ({"alerts": {"odd": {"abnormal": True, "false_alarm_every": "1w"}}}, "whose rate cannot be set"),
    ],
)
def test_what_cannot_be_learned_is_refused(change, cause):
    with pytest.raises(ConfigError, match=cause):
        parse_config(config_of(PLUG | change))


@pytest.mark.parametrize(("step", "run", "stop"), [(10, 300, 180), (10, 1200, 120), (1, 30, 5)])
def test_a_machine_whose_only_rests_are_short_stops_is_learned(step, run, stop):
    period = run + stop
    feed = [("plug/a", 100 if at % period < run else 0.5, at) for at in range(0, 30 * period, step)]
    result = replay(config_of(PLUG | {"step": step}), feed)
    finished = [each["duration"] for each in result.on("e/a/events") if each["event"] == "finished"]
    assert finished[-10:] == approx([run] * 10, abs=step) and not result.last("e/a").get("learning")


def test_one_low_sample_from_a_slow_plug_does_not_end_a_cycle():
    dips, feed = [None, None, 4, 9, None, 13], []
    for dip in dips:
        for watts in [0.5] * 150 + [2 if n == dip else 2000 if n < 3 else 150 for n in range(20)]:
            feed.append(("plug/a", watts, 300 * len(feed)))
    result = replay(config_of(PLUG), [*feed, *(("plug/a", 0.5, 300 * (len(feed) + n)) for n in range(5))])
    assert [each["duration"] for each in result.on("e/a/events") if each["event"] == "finished"][1:] == [6000] * 5


def sampled_cycles(samples):
    result = replay(config_of(PLUG), [("plug/a", watts, 300 * n) for n, watts in enumerate(samples)])
    events = [each for each in result.on("e/a/events") if each["event"] != "alert"]
    assert [each["event"] for each in events] == ["started", "finished"] * (len(events) // 2)
    return [(seconds_of(each["start"]) / 300, each["duration"] / 300) for each in events[1::2]]


@pytest.mark.parametrize("after", [3, 5, 60])
def test_one_high_sample_from_a_slow_plug_starts_no_cycle(after):
    day = [2000] * 3 + [150] * 9 + [0.5] * 150
    with_blip = [125 if n == 12 + after else watts for n, watts in enumerate(day)]
    cycles = sampled_cycles([0.5] * 150 + day * 3 + with_blip * 2 + day)
    assert cycles[1:] == [(150 + 162 * n, 12) for n in range(1, 6)]


def test_one_high_sample_is_a_cycle_where_cycles_are_that_short():
    assert sampled_cycles([0.5] * 50 + ([2000] + [0.5] * 49) * 8)[-4:] == [(50 * n, 1) for n in range(5, 9)]
