import numpy as np
import pytest

from simulators.feed import steps
from simulators.sparkplug import Sparkplug, encode_payload
from stream import ConfigError, Engine, load_config
from stream.config.limits import Limits
from stream.engine.engine import TimerError
from stream.estimators.discrete.estimator import DiscreteEstimator
from stream.readings.formats.sparkplug_payload import decode_payload
from stream.store.faults import apply_after_fault
from stream.store.journal import Entry
from tests.brokers import wait_for
from tests.readings.reading import TAHU, config, read
from tests.support import START, Result, as_messages, replay

ALL = "spBv1.0/plant/+/+/{entity}"


def plant(**keys):
    return config(**{"format": "sparkplug", "topic": ALL, "publish": "every"} | keys)


def sent(kind, seq, metrics, aliases=None, device="a"):
    topic = f"spBv1.0/plant/{kind}/edge" + (f"/{device}" if kind[0] == "D" else "")
    return topic, encode_payload(seq, aliases or {}, kind.endswith("BIRTH"), metrics)


def born(bd_seq=1, aliases=None):
    return [sent("NBIRTH", 0, {"bdSeq": bd_seq}), sent("DBIRTH", 1, {"v": 20.0, "w": 0.0}, aliases or {"v": 1, "w": 2})]


def test_every_type_as_tahu_encodes_it():
    (_, online), (entity, record) = read(plant(), [("spBv1.0/plant/DBIRTH/edge/a", TAHU["types"])])[0]
    assert (online, entity) == (True, "a")
    assert record == {
        "i8": -5,
        "i16": -300,
        "i32": -70_000,
        "i64": -5_000_000_000,
        "u8": 250,
        "u32": 4e9,
        "u64": 5e9,
        "f": 0.1,
        "d": 0.1,
        "b": True,
        "s": "ön",
        "null": None,
        "bad": None,
        "good": 1,
        "Motor/Current": -2,
        "old": 2,
        "timestamp": START,
    }


def test_historical_metrics_are_records_at_their_own_times():
    feed = [("spBv1.0/plant/DBIRTH/edge/a", TAHU["types"]), ("spBv1.0/plant/DDATA/edge/a", TAHU["historical"], 60)]
    assert [record for _, record in read(plant(), feed)[0][2:]] == [
        {"timestamp": START + 10, "f": 1, "d": 5},
        {"timestamp": START + 20, "f": 2},
        {"timestamp": START + 60, "f": 3},
    ]


def test_only_the_present_connections_death_takes_the_devices_offline():
    result = replay(plant(), [*born(2), sent("NDEATH", None, {"bdSeq": 1})])
    assert "offline" not in result.last("m/a")
    result = replay(plant(), [*born(2), sent("NDEATH", None, {"bdSeq": 2})])
    assert result.last("m/a")["offline"] == ["v"]


def test_a_devices_death_is_its_own():
    feed = [*born(), sent("DBIRTH", 2, {"v": 20.0}, device="b"), sent("DDEATH", 3, {})]
    result = replay(plant(), feed)
    assert ("offline" in result.last("m/a"), "offline" in result.last("m/b")) == (True, False)


def test_a_birth_after_an_unheard_death_leaves_no_old_device_online():
    assert replay(plant(), [*born(1), sent("NBIRTH", 0, {"bdSeq": 2})]).last("m/a")["offline"] == ["v"]


def test_a_nodes_own_metrics():
    feed = [sent("NBIRTH", 0, {"bdSeq": 0, "v": 0.0}, {"v": 9}), sent("NDATA", 1, {"v": 20.0}, {"v": 9})]
    assert replay(plant(topic="spBv1.0/plant/NDATA/{entity}"), feed).last("m/edge")["state"] == "on"


def test_one_device_needs_the_whole_nodes_sequence():
    engine = Engine(plant(topic="spBv1.0/plant/DDATA/edge/a"))
    assert "spBv1.0/plant/+/edge/#" in engine.subscriptions()
    out = engine.process(as_messages([*born(), sent("DBIRTH", 2, {}, device="b"), sent("DDATA", 3, {"v": 0.0})]))
    assert (out.counts["m", "lost"], out.counts["m", "readings"], out.requests) == (0, 2, [])


@pytest.mark.parametrize(("numbers", "lost"), [([2, 3], 0), ([2, 6], 3), ([*range(2, 256), 0], 0), ([2, 2, 3], 0)])
def test_gaps_are_counted_as_loss(numbers, lost):
    out = read(plant(), born() + [sent("DDATA", seq, {"v": 1.0}, {"v": 1}) for seq in numbers])[1]
    assert (out.counts["m", "lost"], len(out.requests)) == (lost, bool(lost))


@pytest.mark.parametrize(("rebirth", "requests"), [(True, 2), (False, 0)])
def test_data_with_no_birth_is_refused_and_asks_sparingly(rebirth, requests):
    rows, out = read(plant(rebirth=rebirth), [sent("DDATA", seq, {"v": 1.0}, {"v": 1}) for seq in range(40)])
    assert [record for _, record in rows] == [True]
    assert [each.code for each in out.rejections] == ["no_birth"] * 40
    assert [each.topic for each in out.requests] == ["spBv1.0/plant/NCMD/edge"] * requests
    for (metric,) in (decode_payload(each.payload).metrics for each in out.requests):
        assert (metric.name, metric.boolean) == ("Node Control/Rebirth", True)


def test_old_aliases_are_void_after_a_new_birth():
    feed = [*born(), sent("NBIRTH", 0, {"bdSeq": 1}), sent("DDATA", 1, {"w": 0.0}, {"w": 1})]
    result = replay(plant(), feed)
    assert result.last("m/a")["state"] == "on" and result.rejections[0].code == "no_birth"


def test_the_simulated_plant_is_the_same_through_restores():
    scenario = Sparkplug(np.random.default_rng(3), 3)
    feed = [(each.topic, each.encode(each.payload), t) for t, listed in steps(scenario, 1500) for each in listed]
    assert any("NDEATH" in topic for topic, *_ in feed)
    settings, saved = load_config(Sparkplug.config_file()), {}
    whole, pieces = replay(settings, feed), Result(Engine(settings))
    for start in range(0, len(feed), 333):
        pieces.add(pieces.engine.process(as_messages(feed[start : start + 333])))
        saved |= {each[:2]: each for each in pieces.engine.take_changes()}
        clock, pieces.engine = pieces.engine.clock, Engine(settings)
        assert pieces.engine.restore(saved.values(), clock) == []
    pieces.add(pieces.engine.finish())
    assert not whole.rejections and pieces.on("sparkplug/press-1") == whole.on("sparkplug/press-1")
    assert whole.counts["sparkplug", "readings"] == sum("/D" in topic for topic, *_ in feed)


def test_the_service_asks_for_a_rebirth_and_keeps_aliases_over_a_restart(mosquitto, client, start):
    estimators = plant().portable()["estimators"]
    client.watch("spBv1.0/plant/NCMD/edge")
    client.watch("beliefs/m/a")
    service = start(mosquitto, estimators)
    client.send([sent("DDATA", 7, {"v": 0.0}, {"v": 1})])
    wait_for(lambda: client.seen.get("spBv1.0/plant/NCMD/edge"))
    client.send(born())
    assert client.estimate("beliefs/m/a", 1)["state"] == "on"
    service.stop()
    start(mosquitto, estimators)
    client.send([sent("DDATA", 2, {"v": 0.0}, {"v": 1})])
    assert client.estimate("beliefs/m/a", 2)["state"] == "off"


@pytest.mark.parametrize("topic", ["plant/{entity}", "spBv1.0/plant/DBIRTH/+/{entity}", "spBv1.0/plant"])
def test_a_topic_that_is_not_for_data(topic):
    with pytest.raises(ConfigError, match="written for data"):
        plant(topic=topic)


@pytest.mark.parametrize("restoring", [False, True])
@pytest.mark.parametrize(
    ("aliases", "states", "rejected"), [({"v": 1, "w": 2}, ["on", "off", "on"], 0), ({"v": 2, "w": 1}, ["on", "on"], 1)]
)
def test_data_after_a_gap_waits_for_the_rebirth(aliases, states, rejected, restoring):
    result = Result(Engine(plant()))
    result.add(result.engine.process(as_messages([*born(), sent("DDATA", 9, {"v": 0.0, "w": 20.0}, {"v": 1, "w": 2})])))
    if restoring:
        old, result.engine = result.engine, Engine(plant())
        result.engine.restore(old.take_changes(), old.clock)
    result.add(result.engine.process(as_messages([(*each, 3) for each in born(aliases=aliases)]), tick=START + 60))
    assert [each["state"] for each in result.on("m/a")] == states
    assert [each.code for each in result.rejections] == ["no_birth"] * rejected


@pytest.mark.parametrize("ending", ["tick", "message", "finish", "death"])
def test_data_after_a_gap_counts_if_the_node_does_not_answer(ending):
    result = replay(plant(), [*born(), (*sent("DDATA", 9, {"v": 0.0}, {"v": 1}), 10)], finish=False)
    engine = result.engine
    assert (result.last("m/a")["state"], engine.next_due()) == ("on", START + 15)
    later = {"message": [("other", 1, 20)], "death": [(*sent("NDEATH", None, {"bdSeq": 1}), 11)]}.get(ending, [])
    result.add(
        engine.finish() if ending == "finish" else engine.process(as_messages(later), None if later else START + 20)
    )
    assert [each["state"] for each in result.on("m/a")][:2] == ["on", "off"]


def after_a_gap(count, time=10):
    return [(*sent("DDATA", 9 + n, {"v": 0.0}, {"v": 1}), time) for n in range(count)]


def test_data_that_has_waited_is_not_refused_as_one_message_of_too_many_readings():
    limited = plant().model_copy(update={"limits": Limits(readings_per_message=4)})
    result = replay(limited, [*born(), *after_a_gap(7)])
    assert (result.last("m/a")["readings"], result.rejections) == (8, [])


def test_data_that_waits_outlasts_another_gap_whose_arrival_is_earlier():
    feed = [*born(), *after_a_gap(2, time=100), (*sent("DDATA", 30, {"v": 0.0}, {"v": 1}), 50)]
    assert replay(plant(), feed).last("m/a")["readings"] == 4


@pytest.mark.parametrize("tick", [None, START + 16])
def test_data_whose_wait_ended_postpones_expiry_whether_or_not_the_clock_ticked(tick):
    result = replay(plant(expire=20), [*born(), *after_a_gap(1)], finish=False)
    result.add(result.engine.process([], tick))
    result.add(result.engine.process(as_messages([("other", 1, 25)])))
    assert [each and each["readings"] for each in result.on("m/a")] == [1, 2]


def test_a_wait_that_the_rebirth_ended_does_not_lengthen_the_feed():
    feed = [*born(), *after_a_gap(1), *((*each, 11) for each in born())]
    assert replay(plant(), feed).engine.clock == START + 11


@pytest.mark.parametrize("entry", [Entry(tick=START + 20), Entry(as_messages([("other", 1, 20)]))])
def test_a_fault_on_data_whose_wait_has_ended_is_blamed_on_its_estimator(entry, monkeypatch):
    """The message that brought it is long past, and any other exception would end the service at every start."""
    engine = replay(plant(), [*born(), *after_a_gap(1)], finish=False).engine
    monkeypatch.setattr(DiscreteEstimator, "update", lambda *_: 1 / 0)
    with pytest.raises(TimerError) as raised:
        apply_after_fault(engine.copy, entry)
    assert raised.value.estimator == "m"
