"""A retry or a retained copy counts once. A real repeat counts every time."""

import pytest
from pytest import approx

from stream import Engine, Message
from tests.examples import LOT, ROOM, config_of
from tests.support import START, as_messages, replay

WITH_IDS = config_of(LOT | {"id": "n"})


def part(n, word="ok", *at):
    return "lot/a", {"n": n, "part": word}, *at


def counted(feed, config=WITH_IDS):
    whole, singly = (replay(config, feed, batch).last("e/a")["readings"] for batch in (None, 1))
    assert whole == singly
    return whole


def test_equal_payloads_count_without_an_id():
    assert counted([part(1)] * 3, config_of(LOT)) == 3
    assert counted([("lot/a", {"part": "ok"})] * 3) == 3


def test_a_retry_is_dropped_however_late_and_whatever_else_it_carries():
    feed = [part(n) for n in range(20)]
    retries = [("lot/a", {"n": n, "part": "ok", "rssi": -70}, 9000) for n in range(5, 20)]
    assert counted(feed + retries) == 20
    assert replay(WITH_IDS, feed + feed).counts["e", "duplicates"] == 20


def test_ids_are_per_entity():
    assert counted([("lot/b", {"n": 1, "part": "ok"}), part(1)]) == 1


def test_a_counter_that_restarts_loses_nothing():
    before = [part(n, "ok", n) for n in range(10)]
    assert counted([*before, part(0, "scrap", 11), *(part(n, "ok", 12 + n) for n in range(1, 10))]) == 20
    assert counted([*before, *(part(n, "ok", 100 + n) for n in range(10))]) == 20


def test_a_time_as_id_is_not_taken_for_a_restart():
    feed = [part(START + 1), part(START + 2), part(START + 1, "scrap"), part(START + 2)]
    assert counted(feed) == 3


def test_the_horizon_is_bounded_but_covers_a_whole_array():
    config = config_of(LOT | {"id": "n"}, limits={"recent_ids": 4})
    assert counted([*(part(f"r{n}") for n in range(10)), part("r6"), part("r0")], config) == 11
    array = ("lot/a", [{"n": f"r{n}", "part": "ok"} for n in range(50)])
    assert counted([array, array], config) == 50


def test_ids_and_retained_copies_are_remembered_across_a_restart():
    before = replay(WITH_IDS, [part(7), ("lot/a", "ok")]).engine
    after = Engine(before.config)
    after.restore(before.take_changes(), before.clock)
    after.process([*as_messages([part(7)]), Message("lot/a", b"ok", START + 5, retained=True)])
    assert after.estimate("e", "a")["readings"] == 2


def retained(topic, payload, at):
    return Message(topic, payload, START + at, retained=True)


def test_a_retained_copy_is_each_evidence_only_on_a_topic_never_heard():
    array = retained("lot/a", '["ok", "scrap"]', 0)
    assert counted([array, retained("lot/a", array.payload, 1)], config_of(LOT)) == 2
    assert counted([("lot/a", "ok"), ("lot/a", "scrap"), retained("lot/a", "ok", 5)], config_of(LOT)) == 2


@pytest.mark.parametrize(("copy", "expected"), [('{"motion": "on"}', 0.3), ('{"motion": "off"}', 0.09 / 0.72)])
def test_a_retained_copy_is_a_latest_value_only_if_it_is_news(copy, expected):
    result = replay(config_of(ROOM), [("room/a", '{"motion": "on"}'), retained("room/a", copy, 60)])
    assert result.last("e/a")["probabilities"]["in"] == approx(expected)


def test_a_retry_just_after_a_restart_beyond_the_horizon_is_dropped():
    config = config_of(LOT | {"id": "n"}, limits={"recent_ids": 4})
    before = [part(n, "ok", n) for n in range(10)]
    assert counted([*before, *(part(n, "ok", 500) for n in (0, 0, 1, 1, 2, 1))], config) == 13


def test_retained_copies_on_many_topics_of_one_entity_count_once():
    config = config_of(LOT | {"topic": "lot/{entity}/+"})
    assert counted([retained(f"lot/a/{n}", "ok", at) for at in (0, 60) for n in range(300)], config) == 300


def test_a_parsed_payload_may_hold_a_huge_number():
    feed = [Message("lot/a", {"n": 10**30, "part": word}, START) for word in ("ok", "ok", "what")]
    assert counted(feed) == 1
