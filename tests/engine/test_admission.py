"""What the engine lets in, and what it says of the rest."""

import pytest

from stream import Engine, Message
from tests.examples import LOT, ROOM, WRECK, config_of
from tests.support import START, Result, replay


@pytest.mark.parametrize("batch", [None, 1, 2])
def test_a_rejected_stranger_takes_no_place_under_the_entity_limit(batch):
    feed = [("lot/junk", "what"), ("lot/a", "ok"), ("lot/b", "ok"), ("lot/c", "ok"), ("lot/a", "ok")]
    result = replay(config_of(LOT, limits={"entities": 2}), feed, batch)
    assert list(result.engine.estimators["e"].entities) == ["a", "b"]
    assert result.last("e/a")["readings"] == 2
    assert [each.topic for each in result.rejections if each.code == "too_many_entities"] == ["lot/c"]


def test_readings_that_are_older_than_their_hold_on_arrival_are_reported():
    config = config_of(LOT | {"evidence": "latest", "time": "t", "hold": "5min"})
    slow = ("lot/a", {"part": "ok", "t": START - 3600}, 0)
    (unheard,) = replay(config, [slow]).engine.unheard()
    assert "1h old when they arrive, and `hold` is 5min" in unheard.hint
    assert not replay(config, [slow, ("lot/a", {"part": "ok", "t": START}, 1)]).engine.unheard()


def restored(result):
    engine = Engine(result.engine.config)
    assert engine.restore(result.engine.take_changes(), result.engine.clock) == []
    return Result(engine)


def test_offline_before_any_reading_outlasts_a_restore():
    config = config_of(ROOM | {"availability": "status/{entity}"})
    before = replay(config, [("status/a", "offline")], finish=False)
    assert not before.engine.estimators["e"].entities
    after = restored(before)
    after.add(after.engine.process([Message("room/a", b'{"motion": "on"}', START + 1, retained=True)]))
    assert (after.last("e/a")["state"], after.last("e/a")["probability"]) == ("out", pytest.approx(0.7))


def test_devices_that_are_only_ever_offline_are_remembered_up_to_the_limit():
    config = config_of(ROOM | {"availability": "status/{entity}"}, limits={"entities": 2})
    result = replay(config, [*((f"status/{name}", "offline") for name in "abcd"), ("status/d", "online")])
    assert [each.entity for each in result.engine.take_changes() if each.state] == ["c"]


@pytest.mark.parametrize("batch", [None, 1])
def test_a_strangers_rejected_message_is_not_remembered(batch):
    feed = [("lot/a/x", "what"), ("lot/a/y", "ok"), Message("lot/a/x", b"scrap", START + 2, retained=True)]
    result = replay(config_of(LOT | {"topic": "lot/{entity}/+"}), feed, batch)
    assert result.last("e/a")["probabilities"]["good"] == pytest.approx(0.7 * 0.09 / (0.7 * 0.09 + 0.3 * 0.24))
    assert len(result.rejections) == 1


@pytest.mark.parametrize("payload", ["what", '{"battery": 3}'])
def test_only_accepted_readings_postpone_expiry(payload):
    feed = [("lot/a", "ok", 0), *(("lot/a", payload, second) for second in range(1, 20))]
    result = replay(config_of(LOT | {"expire": "10s"}), feed)
    assert [each.time - START for each in result.publications if not each.payload] == [10]


def test_an_empty_payload_makes_no_entity():
    result = replay(config_of(LOT), [("lot/a", b""), ("lot/b", "ok"), ("lot/b", b"")])
    assert list(result.engine.estimators["e"].entities) == ["b"]
    assert result.rejections == []


def test_an_entity_that_a_command_begins_is_limited_and_expires():
    plan = {"start": {"x": 0, "y": 0}, "distance": 5, "width": 2}
    feed = [(f"beliefs/_command/e/{name}/plan", plan) for name in "ab"]
    result = replay(config_of(WRECK | {"expire": "1min"}, limits={"entities": 1}), feed, finish=False)
    assert [each.code for each in result.rejections] == ["too_many_entities"]
    result.engine.process([], tick=START + 61)
    assert not result.engine.estimators["e"].entities
