import pytest
from pytest import approx

from stream import BeliefstreamError, Engine, Message, parse_config
from stream.engine.engine import Saved
from tests.examples import LOT, OVEN, PRESS, ROOM, config_of
from tests.support import START, as_messages, replay

PART = LOT["inputs"]["part"]


def reasons(result):
    return [rejection.reason for rejection in result.rejections]


def test_an_array_is_several_readings_and_a_bad_one_spares_the_rest():
    result = replay(config_of(LOT), [("lot/a", ["ok", {"part": "scrap"}, "purple", {"other": 1}, "OK"])])
    assert result.last("e/a")["readings"] == 3
    assert result.last("e/a")["probabilities"]["good"] == approx(0.7 * 0.081 / (0.7 * 0.081 + 0.3 * 0.144))
    assert len(result.rejections) == 1


def test_overlapping_patterns_make_one_reading_and_one_subscription():
    inputs = {"a": PART | {"topic": "lot/{entity}"}, "b": PART | {"topic": "+/{entity}"}}
    result = replay(config_of(LOT | {"inputs": inputs}), [("lot/x", {"a": "scrap", "b": "scrap"})])
    assert result.last("e/x")["readings"] == 1
    assert result.last("e/x")["probabilities"]["good"] == approx(0.007 / (0.007 + 0.048))
    assert result.engine.subscriptions() == ["+/+", "beliefs/_command/+/+/+"]


def test_our_own_output_is_never_read_back():
    feed = [(topic, "ok") for topic in ("beliefs/e/main", "beliefs/_status", "beliefs/_rejected", "elsewhere")]
    result = replay(config_of(LOT | {"topic": "#"}), feed)
    assert (result.last("e/main")["readings"], result.rejections) == (1, [])


def test_the_entity_can_come_from_the_payload_and_is_encoded_in_topics():
    estimator = LOT | {"topic": "radio", "entity": "{model}/{id}", "where": {"kind": ["part", 7]}}
    feed = [
        {"model": "A+", "id": 12.0, "kind": "PART", "part": "ok"},
        {"model": "A+", "id": "012", "kind": 7.0, "part": "ok"},
        {"model": "A+", "id": 12, "kind": "other", "part": "ok"},
        {"kind": "part", "temperature": 3},
        {"kind": "part", "part": "ok"},
    ]
    result = replay(config_of(estimator), [("radio", payload) for payload in feed])
    assert [each.topic for each in result.publications] == ["beliefs/e/A%2B%2F12", "beliefs/e/A%2B%2F012"]
    assert reasons(result) == [
        "the entity needs {model}, which neither topic nor payload has; "
        "if some devices leave it out, write {model:-none}"
    ]


@pytest.mark.parametrize("written", ["1970-01-01T00:00:12", "2099-01-01T00:00:00Z", -5, 1e30])
def test_a_wrong_clock_gives_way_to_the_arrival(written):
    feed = [("oven/a", {"load": 6, "at": written if t == 10 else START + t}, t) for t in range(0, 40, 5)]
    right = [("oven/a", {"load": 6, "at": START + t}, t) for t in range(0, 40, 5)]
    config = config_of(OVEN | {"time": "at"})
    result = replay(config, feed)
    assert result.on("e/a") == replay(config, right).on("e/a")
    assert result.counts["e", "bad_clock"] == 1


def test_a_backlog_is_stepped_by_its_own_times():
    config = config_of(OVEN | {"time": "at"})
    feed = [("oven/a", {"load": [0, 3, 6][t // 20 % 3], "at": START + t}, t) for t in range(0, 120, 3)]
    live = replay(config, feed, finish=False)
    live.add(live.engine.process([], tick=START + 130))
    interrupted = replay(config, feed[:5], finish=False)
    interrupted.add(interrupted.engine.resume(START + 125))
    for message in as_messages([(topic, payload, 126) for topic, payload, _ in feed[5:]]):
        interrupted.add(interrupted.engine.process([message]))
    interrupted.add(interrupted.engine.process([], tick=START + 130))
    assert interrupted.on("e/a/segments") == live.on("e/a/segments") != []
    assert interrupted.engine.estimate("e", "a")["probabilities"] == approx(
        live.engine.estimate("e", "a")["probabilities"]
    )


@pytest.mark.parametrize("said", ["Offline", '{"state": "offline"}', "false", "0"])
def test_an_offline_device_ends_its_held_values(said):
    config = config_of(ROOM | {"availability": "room/{entity}/status"})
    result = replay(config, [("room/a", {"motion": "on"}), ("room/a/status", said), ("room/b/status", said)])
    assert result.last("e/a")["probabilities"]["in"] == approx(0.3)
    assert "motion" in result.last("e/a")["offline"]
    assert result.on("e/b") == []


def test_reset_starts_a_later_epoch_unless_it_is_retained():
    reset = "beliefs/_command/e/a%2Bb/reset"
    config = config_of(LOT | {"topic": "lot", "entity": "a+b"})
    result = replay(config, [("lot", "scrap"), Message(reset, b"", START + 1, retained=True)])
    assert result.last("e/a%2Bb")["readings"] == 1
    assert "retained" in reasons(result)[0]
    first, *_, last = replay(config, [("lot", "scrap"), (reset, ""), ("lot", "ok")]).on("e/a%2Bb")
    assert (last["readings"], last["probabilities"]["good"]) == (1, approx(0.63 / 0.81))
    assert last["epoch"] > first["epoch"]


def test_a_command_for_an_unknown_estimator_is_rejected_unless_another_instance_may_own_it():
    feed = [("beliefs/_command/f/a/reset", "")]
    assert "unknown estimator 'f'" in reasons(replay(config_of(LOT), feed))[0]
    assert reasons(replay(config_of(LOT, instance="north"), feed)) == []


@pytest.mark.parametrize("batch", [1, None])
def test_idle_entities_expire_and_their_topics_are_cleared(batch):
    feed = [("press/a", 0, 0), ("press/b", 0, 1), ("press/b", 0, 50), ("press/a", 6, 70), ("press/b", 0, 100)]
    result = replay(config_of(PRESS | {"expire": "1min"}), feed, batch, finish=False)
    assert [each and each["readings"] for each in result.on("e/a")] == [1, None, 1]
    assert result.last("e/b")["readings"] == 3
    assert [segment["last"] for segment in result.on("e/a/segments")] == [1]
    assert result.engine.next_due() == START + 130
    result.engine.process([], tick=START + 131)
    assert [saved.entity for saved in result.engine.take_changes() if saved.state is None] == ["a"]


@pytest.mark.parametrize(
    ("limits", "topic", "payload", "words"),
    [
        ({"payload_bytes": 50}, "lot/a", "x" * 51, "limits.payload_bytes"),
        ({}, "lot/a", "[" * 100_000, "limits.nesting"),
        ({}, "lot/a", '{"a":' * 65 + "1" + "}" * 65, "limits.nesting"),
        ({"readings_per_message": 3}, "lot/a", ["ok"] * 4, "limits.readings_per_message"),
        ({"entities": 1}, "lot/b", "ok", "limits.entities"),
        ({}, "lot/" + "n" * 257, "ok", "limits.entity_name"),
        ({}, "lot/a", b"\xff\xfe", "not UTF-8"),
        ({}, "lot/a", '{"part": ', "not valid JSON"),
    ],
    ids=range(8),
)
def test_what_is_past_a_limit_is_refused_by_name(limits, topic, payload, words):
    result = replay(config_of(LOT, limits=limits), [("lot/a", "ok"), (topic, payload), ("lot/a", "ok")])
    assert [words in reason for reason in reasons(result)] == [True]
    assert result.last("e/a")["readings"] == 2


def test_state_that_no_longer_fits_is_named():
    saved = replay(config_of(LOT), [("lot/a", "ok")]).engine.take_changes()
    for other, words in (config_of(PRESS), "now a hmm"), ({"estimators": {"f": LOT}}, "no estimator e"):
        (misfit,) = Engine(parse_config(other)).restore(saved, START)
        assert misfit.entity == "a"
        assert words in misfit.reason
    with pytest.raises(BeliefstreamError, match="damaged"):
        Engine(parse_config(config_of(LOT))).restore([Saved("e", "a", saved[0].state[:-9])], START)


def test_shards_share_out_the_entities():
    engine = Engine(parse_config(config_of(LOT)), owns=lambda _, entity: entity == "b")
    engine.process(as_messages([("lot/a", "ok"), ("lot/b", "ok")]))
    assert list(engine.estimators["e"].entities) == ["b"]


@pytest.mark.parametrize(
    ("keys", "topic", "payload", "hint"),
    [
        ({}, "lots/a", "ok", "the nearest was 'lots/a'"),
        ({}, "lot/a", "{part: ok}", "not valid JSON"),
        ({}, "lot/a", {"Parts": "ok"}, "did you mean 'Parts'"),
        ({}, "lot/a", {"data": {"part": "ok"}}, "did you mean 'data.part'"),
        ({"field": "value"}, "lot/a", "ok", "leave out `field: value`"),
        ({"where": {"type": "part"}}, "lot/a", {"type": "lwt", "part": "ok"}, "type is 'lwt'"),
    ],
)
def test_an_input_that_matches_nothing_is_reported_with_a_near_miss(keys, topic, payload, hint):
    engine = replay(config_of(LOT | keys), [(topic, payload)]).engine
    (unheard,) = engine.unheard()
    assert hint in unheard.hint
    engine.process(as_messages([("lot/a", {"part": "ok", "value": "ok", "type": "part"})]))
    assert engine.unheard() == []
