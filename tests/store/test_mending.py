"""A fault in the middle of a batch leaves nothing behind, though only the entities that it reached are rebuilt."""

import orjson
import pytest

from stream import Message, parse_config
from stream.estimators.discrete.estimator import DiscreteEstimator
from stream.estimators.discrete.online.table import EntityTable
from stream.store import partition
from stream.store.database import Store
from stream.store.durable_engine import DurableEngine
from stream.store.journal import MAIN, Entry
from stream.store.recovery import read_engine
from tests.contract.feeds import generate
from tests.contract.test_contract import alike, by_topic
from tests.estimators.discrete.oracles import press
from tests.estimators.discrete.test_staleness import DOOR
from tests.examples import EXAMPLES
from tests.service.examples import DICE
from tests.store.test_store import SIX, estimates
from tests.support import START, Result, as_messages, replay

DISCRETE = [name for name, (estimator, _) in EXAMPLES.items() if estimator["kind"] != "search"]


@pytest.fixture
def curse(monkeypatch):
    """An estimator fails on a cursed record: after its turn, or with the kernel's output unread. None is screened."""

    def update(estimator, readings, out):
        if not (cursed := [each["cursed"] for each in readings.records if type(each) is dict and "cursed" in each]):
            return sound(estimator, readings, out)
        with monkeypatch.context() as patch:
            if cursed[0] % 4 < 2:
                patch.setattr(EntityTable, "read", lambda *arguments: (read(*arguments), 1 / 0))
            sound(estimator, readings, out)
        raise ZeroDivisionError

    sound, read = DiscreteEstimator.update, EntityTable.read
    monkeypatch.setattr(DiscreteEstimator, "update", update)
    monkeypatch.setattr(partition, "_SCREENING", -1)


@pytest.mark.parametrize("name", DISCRETE)
def test_the_feed_goes_on_as_if_the_message_had_not_come(tmp_path, curse, name):
    config, feed = generate(name, "changes", 0, True)
    mended, root = 0, name.partition("-")[0]
    with Store.writing(tmp_path / "beliefstream.db") as store:
        durable = DurableEngine(store, config)
        main, result = durable.partitions[MAIN], Result(None)
        for number, start in enumerate(range(0, len(feed), 6)):
            batch, before, cursed = feed[start : start + 6], main.engine, number % 3 == 2
            if cursed:
                body = orjson.dumps({"cursed": number, "part": "ok", "load": 1, "noise": 1})
                batch.insert(4, Message(f"{root}/{'az'[number % 2]}", body, batch[:4][-1].time))
            result.add(*durable.run(Entry(batch)))
            mended += cursed and main.engine is before
            if number % 7 == 3:
                durable.snapshot()
        durable.snapshot()
    assert estimates(read_engine(store.path)) == estimates(main.engine)
    result.rejections = [each for each in result.rejections if "cursed" not in each.payload]
    assert by_topic(result.add(main.engine.finish())) == alike(by_topic(replay(config, feed)))
    assert mended


def test_an_entity_that_was_turned_away_does_not_come_back(tmp_path, curse):
    config = parse_config({"estimators": {"dice": DICE}, "limits": {"entities": 1}}, tmp_path)
    with Store.writing(tmp_path / "beliefstream.db") as store:
        durable = DurableEngine(store, config)
        durable.run(Entry(as_messages([SIX, ("dice/b", "six")])))
        (out,) = durable.run(Entry(as_messages([("dice/b", "six"), ("dice/a", {"cursed": 1}), SIX])))
    assert sorted(each.code for each in out.rejections) == ["fault", "too_many_entities"]
    assert list(durable.estimators["dice"].entities) == ["a"]


def test_the_other_entities_and_estimators_are_neither_read_nor_changed(tmp_path, curse, monkeypatch):
    config = parse_config({"estimators": {"dice": DICE, "all": DICE | {"topic": "+/+/{entity}"}}}, tmp_path)
    with Store.writing(tmp_path / "beliefstream.db") as store:
        durable, restored, restore = DurableEngine(store, config), set(), DiscreteEstimator.restore
        durable.run(Entry(as_messages([SIX, ("x/y/a", "six"), ("x/y/b", "six")])))
        durable.snapshot()
        durable.run(Entry(as_messages([("x/y/a", "six"), ("x/y/b", "six"), ("beliefs/dice/a", "six")])))
        monkeypatch.setattr(
            DiscreteEstimator, "restore", lambda of, saved: restored.update(saved) or restore(of, saved)
        )
        durable.run(Entry(as_messages([("x/y/a", "six"), ("x/y/a", {"cursed": 1})])))
    engine = durable.partitions[MAIN].engine
    assert [engine.estimate(*key)["readings"] for key in [("all", "a"), ("all", "b"), ("dice", "a")]] == [3, 2, 1]
    assert restored == {"a"}


def test_an_entity_that_began_after_the_snapshot_is_rebuilt_with_the_downtime_before_it(tmp_path, curse):
    written = press({"time": "t", "weight": 0.001})
    written["estimators"]["e"]["inputs"]["door"] = DOOR | {"hold": 10, "silence": {"down": 0.2, "running": 0.8}}

    def sent(entity, time, arrival, **more):
        return Entry(as_messages([(f"in/{entity}", {"current": 5, "t": START + time} | more, arrival)]))

    def estimate(name, *faulty):
        with Store.writing(tmp_path / name) as store:
            durable = DurableEngine(store, parse_config(written, tmp_path))
            for entry in sent("a", 0, 0), Entry(resume=START + 600), Entry(tick=START + 610):
                durable.run(entry)
            durable.snapshot()
            engine = durable.partitions[MAIN].engine
            for entry in sent("b", 500, 611), sent("b", 612, 612), *faulty:
                durable.run(entry)
        assert durable.partitions[MAIN].engine is engine
        return engine.estimate("e", "b")

    assert estimate("faulty.db", sent("b", 612, 612, cursed=1)) == estimate("sound.db")
