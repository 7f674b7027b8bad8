"""An input that names no entity, beside inputs that do, serves every entity."""

import pytest

from tests.engine.test_admission import restored
from tests.support import START, as_messages, replay

NEUTRAL = {"categorical": {"off": {"*": 1}, "on": {"*": 1}}}
SUN = {"topic": "sky", "categorical": {"off": {"up": 0.9, "down": 0.1}, "on": {"up": 0.1, "down": 0.9}}}
RAIN = {"topic": "sky", "categorical": {"off": {"wet": 0.25, "dry": 0.75}, "on": {"wet": 0.5, "dry": 0.5}}}


def lamps(sun=None, **settings):
    inputs = {"v": NEUTRAL, "sun": SUN | (sun or {}), "rain": RAIN | {"field": "rain"}}
    estimator = {"kind": "posterior", "topic": "s/{entity}", "evidence": "latest", "states": ["off", "on"]}
    return {"estimators": {"e": estimator | {"inputs": inputs} | settings}}


def chances(result):
    engine = result.engine
    return {name: engine.estimate("e", name)["probabilities"]["on"] for name in engine.estimators["e"].entities}


@pytest.mark.parametrize("batch", [None, 1])
def test_it_reaches_those_that_exist_and_those_that_come_later(batch):
    feed = [("s/a", 1), ("sky", {"sun": "up", "rain": "wet"}), ("sky", {"sun": "down"}), ("s/b", 1)]
    assert chances(replay(lamps(), feed, batch)) == pytest.approx({"a": 18 / 19, "b": 18 / 19})


def test_it_makes_no_entity_and_outlasts_a_restore():
    before = replay(lamps(), [("sky", "down")], finish=False)
    assert before.publications == []
    after = restored(before)
    after.engine.process(as_messages([("s/a", 1, 5)]))
    assert chances(after) == pytest.approx({"a": 0.9})


def test_a_bad_reading_is_rejected_once_and_leaves_the_last_good_one():
    result = replay(lamps(), [("s/a", 1), ("s/b", 1), ("sky", "down"), ("sky", "sideways"), ("s/c", 1)])
    assert len(result.rejections) == 1
    assert chances(result) == pytest.approx(dict.fromkeys("abc", 0.9))


def test_a_later_entity_holds_the_value_no_longer_than_the_others():
    result = replay(lamps({"hold": "10s"}), [("s/a", 1, 0), ("sky", "down", 0), ("s/b", 1, 8)], finish=False)
    assert chances(result) == pytest.approx({"a": 0.9, "b": 0.9})
    result.engine.process([], tick=START + 11)
    assert chances(result) == pytest.approx({"a": 0.5, "b": 0.5})


@pytest.mark.parametrize("news", [["offline"], ["offline", "online"]])
def test_its_going_offline_ends_the_value_for_later_entities_too(news):
    feed = [("s/a", 1), ("sky", "down"), *(("station", word) for word in news), ("s/b", 1)]
    assert chances(replay(lamps({"availability": "station"}), feed)) == pytest.approx({"a": 0.5, "b": 0.5})


def test_it_postpones_no_expiry():
    feed = [("s/a", 1, 0), *(("sky", "down", second) for second in range(1, 15))]
    assert chances(replay(lamps(expire="10s"), feed)) == {}


def test_naming_main_keeps_an_input_to_that_entity():
    result = replay(lamps({"entity": "main"}), [("s/a", 1), ("sky", "down")])
    assert chances(result) == pytest.approx({"a": 0.5, "main": 0.9})
