"""A device that reports at a steady pace stops, and its last value is still held."""

import pytest
from pytest import approx

from benchmarks import plugs
from stream import Engine, parse_config
from tests.examples import config_of
from tests.support import START, Result, as_messages, replay

HOUR = 3600
OUTAGE = (20 * HOUR, None)
OFF = (2 * HOUR, 0.5)
WASH = [(600, 120), (600, 2000), (180, 3), (600, 140)]
LENGTH = 1980
STEPLESS = {key: value for key, value in plugs.LEARNING.items() if key != "step"}
MODELS = pytest.mark.parametrize(
    "model", [plugs.LEARNING, plugs.LEARNING | {"time": "at"}, STEPLESS], ids=["stepped", "timed", "stepless"]
)
TRAINING = [OFF, *WASH] * 9


def play(model, *parts, restoring=False):
    """Each part is so many seconds of a value that is sent every 10 s, or of silence."""
    result, feed, now = Result(Engine(parse_config(config_of(model)))), [], 0
    for seconds, watts in parts:
        times = range(now, now + seconds, 10) if watts else ()
        feed += [("plug/a", {"power": watts, "at": START + at}, at) for at in times]
        now += seconds
        if restoring and not watts:
            result.add(result.engine.process(as_messages(feed), tick=START + now - seconds // 2))
            old, result.engine, feed = result.engine, Engine(result.engine.config), []
            result.engine.restore(old.take_changes(), old.clock)
    result.add(result.engine.process(as_messages(feed), tick=START + now - 1))
    return result


def learned(result):
    return result.engine.estimators["e"].learned("a")


def events(result, kind):
    return [each for each in result.on("e/a/events") if each["event"] == kind]


@MODELS
@pytest.mark.parametrize("cut", [1, 3], ids=["at work", "in a pause"])
def test_an_outage_in_a_cycle_teaches_no_length_and_is_not_abnormal(model, cut):
    before = [*WASH[: cut - 1], (20, WASH[cut - 1][1])] if cut == 3 else WASH[:cut]
    result = play(model, *TRAINING, OFF, *before, OUTAGE, *WASH[cut:], OFF)
    assert learned(result).cycles == approx([LENGTH] * 9, abs=40)
    assert not events(result, "alert")


@MODELS
def test_a_held_value_teaches_no_level_and_an_outage_no_stay(model):
    plain, cut = (
        learned(play(model, *TRAINING[:15], OFF, (600, 120), (20, 2200), *outage, *WASH[1:], OFF))
        for outage in ([], [OUTAGE])
    )
    assert cut.pace == approx(plain.pace, rel=0.05)
    assert cut.states["running"].inputs["power"].usual == plain.states["running"].inputs["power"].usual
    assert cut.states["running"].lasts == approx(plain.states["running"].lasts, rel=0.1)


@MODELS
def test_an_outage_at_rest_is_no_rest(model):
    fridge = [(1200, 0.5), (600, 90)]
    result = play(model, *fridge * 4, (300, 0.5), OUTAGE, *fridge * 3, (300, 0.5))
    assert learned(result).cycles == approx([600] * 7, abs=20)
    assert learned(result).states["off"].lasts < 1800
    assert [each["duration"] for each in events(result, "finished")[-3:]] == approx([600] * 3, abs=20)


@MODELS
def test_a_short_outage_in_a_pause_does_not_finish_the_cycle(model):
    result = play(model, *TRAINING, OFF, *WASH[:2], (20, 3), (900, None))
    assert len(events(result, "finished")) == len(events(result, "started")) - 1


@MODELS
def test_a_blip_that_is_held_through_an_outage_starts_no_cycle(model):
    fridge = [(3000, 0.5), (80, 90), (3000, 0.5), (2400, 90)]
    before = play(model, *fridge * 5, OFF)
    result = play(model, *fridge * 5, OFF, (10, 90), (HOUR, None), OFF)
    assert events(result, "started") == events(before, "started")


def test_a_cycle_away_from_other_states_than_the_first_learns_no_length_from_its_end_alone():
    model = plugs.LEARNING | {"states": ["down", "idle", "running"], "cycle": {"rest": ["down", "idle"]}}
    shift = [(900, 0.5), (900, 40), (1200, 200), (900, 40)]
    result = play(model, *shift * 5, (600, 200), OUTAGE, (300, 200), (900, 40))
    assert learned(result).cycles[-3:] == approx([1200] * 3, abs=40)


def test_a_fixed_model_counts_the_outage_as_unobserved_and_makes_no_event_of_it():
    levels = {"off": {"mean": 0, "sd": 5}, "running": {"mean": 120, "sd": 20}}
    model = {key: plugs.LEARNING[key] for key in ("kind", "topic", "states", "step")} | {
        "dwell": {"off": "1h", "running": {"mean": "20min", "sd": "3min"}},
        "inputs": {"power": {"gaussian": levels}},
        "cycle": {"rest": "off"},
    }
    result = play(model, OFF, (600, 120), OUTAGE, (600, 120), OFF)
    [running] = [each for each in result.on("e/a/segments") if each["state"] == "running"]
    assert running["unobserved"] == approx(OUTAGE[0], abs=70)
    assert [each["event"] for each in result.on("e/a/events")] == ["started", "finished"]


@MODELS
def test_ticks_and_restores_in_an_outage_change_nothing(model):
    model = {key: value for key, value in model.items() if key != "alerts"}  # so that it sleeps into the outage
    parts = *TRAINING[:15], OFF, *WASH[:2], OUTAGE, *WASH[2:], OFF
    whole, cut = play(model, *parts), play(model, *parts, restoring=True)
    assert learned(whole) == learned(cut)
    assert whole.on("e/a/events") == cut.on("e/a/events") and whole.on("e/a/segments") == cut.on("e/a/segments")


@pytest.mark.parametrize("model", [plugs.LEARNING, STEPLESS], ids=["stepped", "stepless"])
@pytest.mark.parametrize("dead", ["power", "hum"])
def test_an_input_that_dies_beside_a_live_one_teaches_nothing(model, dead):
    def record(at, dies_at):
        working = at % 1800 >= 1200
        values = {"power": 90 if working else 0.5, "hum": (9 if working else 1) + at % 30 / 100}
        return {name: value for name, value in values.items() if name != dead or at < dies_at}

    config = config_of(model | {"inputs": {"power": {}, "hum": {}}})
    dies_at = 8 * 1800 + 1500
    before, after = (
        replay(config, [("plug/a", record(at, dies_at), at) for at in range(0, end, 10)], finish=False)
        for end in (dies_at, dies_at + 10 * HOUR)
    )
    assert after.last("e/a").get("stale", False) == (dead == "power")
    assert learned(after).cycles == approx([600] * len(learned(after).cycles), abs=20)
    for name, state in learned(before).states.items():
        assert learned(after).states[name].inputs[dead].usual == approx(state.inputs[dead].usual, rel=0.1)
        assert learned(after).states[name].lasts == approx(state.lasts, rel=0.2)
