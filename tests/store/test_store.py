"""The store through restarts, changes of config and damage. No broker is needed."""

import random
import shutil
import sqlite3
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

from stream import BeliefstreamError, Engine, parse_config
from stream.config.packed import PackedConfig
from stream.store import partition
from stream.store.database import Store, StoreError
from stream.store.durable_engine import DurableEngine
from stream.store.journal import MAIN, Entry
from stream.store.recovery import read_engine, recover
from tests.service.examples import ALL_KINDS, BUOY, DICE, PUMPS, mixed_feed, odds_loaded
from tests.store import format_1
from tests.support import START, as_messages, replay

SIX = ("dice/a", "six")
THREE_STATES = DICE | {
    "states": ["fair", "loaded", "flat"],
    "inputs": {"roll": {"categorical": DICE["inputs"]["roll"]["categorical"] | {"flat": {"six": 0.5, "other": 0.5}}}},
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "beliefstream.db"


@pytest.fixture
def opened(tmp_path, path):
    """Leaving it is a crash: no snapshot is taken."""

    @contextmanager
    def opened(feed=(), history=True, **estimators):
        with Store.writing(path) as store:
            durable = DurableEngine(store, parse_config({"estimators": estimators, "history": history}, tmp_path))
            durable.run(Entry(as_messages(feed)))
            yield durable

    return opened


def estimate(durable, estimator, entity):
    return durable.partition_of(estimator).engine.estimate(estimator, entity)


def estimates(engine):
    return sorted((each.topic, each.payload) for chunk in engine.current() for each in chunk)


def test_a_restart_continues_as_if_nothing_had_happened(opened, path):
    feed = as_messages(list(islice(mixed_feed(1), 1200)))
    for start in range(0, len(feed), 200):
        with opened(feed[start : start + 100], **ALL_KINDS) as durable:
            if start % 400:
                durable.snapshot()
            durable.run(Entry(feed[start + 100 : start + 200]))
    expected = replay({"estimators": ALL_KINDS}, feed, finish=False)
    assert estimates(read_engine(path)) == estimates(expected.engine)
    with opened(**ALL_KINDS) as durable:
        kept = sorted((each.topic, each.payload) for _, each in durable.outbox.unsent())
    assert kept == sorted((each.topic, each.payload) for each in expected.publications if each.kind == "segment")


def test_new_numbers_never_apply_to_old_readings(opened):
    stronger = {"fair": {"six": 0.1, "other": 0.9}, "loaded": {"six": 0.8, "other": 0.2}}
    with opened([SIX] * 2, dice=DICE):
        pass
    for feed in ([SIX], []):
        with opened(feed, dice=DICE | {"inputs": {"roll": {"categorical": stronger}}}) as durable:
            assert estimate(durable, "dice", "a")["probability"] == approx(32 / 33)


def test_a_journal_is_replayed_with_the_files_it_was_written_with(opened, tmp_path):
    search = {"buoy": BUOY | {"prior": {"raster": "prior.npy"}}}
    np.save(tmp_path / "prior.npy", np.eye(21))
    with opened([("sonar/boat", {"x": 0, "y": 0})], **search) as durable:
        success = estimate(durable, "buoy", "main")["success"]
    (tmp_path / "prior.npy").unlink()
    assert read_engine(tmp_path / "beliefstream.db").estimate("buoy", "main")["success"] == success


@pytest.mark.parametrize("other", [{"dice": THREE_STATES}, {"renamed": DICE}])
def test_state_that_does_not_fit_is_set_aside_and_comes_back(opened, logs, other):
    with opened([SIX] * 2, dice=DICE):
        pass
    with opened([SIX] * 5, **other) as durable:
        assert estimate(durable, *other, "a")["readings"] == 5
        assert [each.key for each in durable.store.aside()] == [("dice", "a")]
    assert logs("state set aside")[0]["such_as"] == ["a"]
    with opened([SIX], dice=DICE) as durable:
        assert estimate(durable, "dice", "a")["probability"] == approx(odds_loaded(3))
    with opened(**other) as durable:
        assert estimate(durable, *other, "a")["readings"] == 5
        assert len(durable.store.aside()) == 1


def curse(monkeypatch):
    """The engine fails on one topic, after it has changed its state."""
    sound = Engine.process

    def process(engine, messages, tick=None):
        out = sound(engine, messages, tick)
        return 1 / 0 if any("cursed" in message.topic for message in messages) else out

    monkeypatch.setattr(Engine, "process", process)


def test_a_message_that_fails_after_an_upgrade_is_set_aside_alone(opened, monkeypatch, logs):
    with opened([SIX] * 600 + [("dice/cursed", "six")] + [SIX] * 399, dice=DICE) as durable:
        durable.run(Entry(as_messages([("dice/cursed", "six"), SIX])))
    curse(monkeypatch)
    for _ in range(2):
        with opened(dice=DICE) as durable:
            assert estimate(durable, "dice", "a")["readings"] == 1000
            assert [each.key[0] for each in durable.store.aside()] == ["_journal"] * 2
    assert len(logs("a message in the journal fails, and is set aside")) == 2


def test_only_the_first_of_many_faults_rebuilds_the_engine(opened, path, monkeypatch):
    curse(monkeypatch)
    with opened([SIX, ("dice/cursed", "six"), SIX], dice=DICE) as durable:
        engine = durable.partitions[MAIN].engine
        for number in range(5):
            (out,) = durable.run(Entry(as_messages([SIX, (f"dice/cursed{number}", "six"), SIX])))
            assert [(each.topic, each.code) for each in out.rejections] == [(f"dice/cursed{number}", "fault")]
        assert durable.partitions[MAIN].engine is engine and list(engine.estimators["dice"].entities) == ["a"]
    assert read_engine(path).estimate("dice", "a")["readings"] == 12


def test_a_fault_that_needs_other_entities_to_show_costs_only_its_message(opened, monkeypatch):
    def process(engine, messages, tick=None):
        out = sound(engine, messages, tick)
        return 1 / 0 if {"a", "b"} <= set(engine.estimators["dice"].entities) else out

    sound = Engine.process
    monkeypatch.setattr(Engine, "process", process)
    with opened([SIX], dice=DICE) as durable:
        (out,) = durable.run(Entry(as_messages([("dice/c", "six"), ("dice/b", "six"), ("dice/c", "six")])))
        assert [each.topic for each in out.rejections] == ["dice/b"]
        assert estimate(durable, "dice", "c")["readings"] == 2


def test_timers_that_fail_after_an_upgrade_hold_back_only_their_estimator(opened, monkeypatch):
    both = {"dice": DICE, "pumps": PUMPS | {"step": "1s"}}
    with opened([SIX, ("pumps/a", "3")] * 3, **both) as durable:
        durable.run(Entry(tick=durable.partitions[MAIN].engine.clock + 5))
        kind, published = type(durable.estimators["pumps"]), durable.outbox.waiting
    sound = kind.advance
    with monkeypatch.context() as patch:
        patch.setattr(kind, "advance", lambda of, *rest: 1 / 0 if of.context.name == "pumps" else sound(of, *rest))
        with Store.writing(durable.store.path) as store:
            durable = DurableEngine(store, durable.config)
            assert estimate(durable, "dice", "a")["readings"] == 3 and durable.partitions["pumps"].queue
    for _ in range(2):
        with opened(**both) as durable:
            assert [estimate(durable, name, "a")["readings"] for name in both] == [3, 3]
            assert durable.outbox.waiting == published
    assert list(durable.partitions) == [MAIN]


def test_entries_that_wait_for_a_search_outlast_a_crash_and_a_change_of_config(opened):
    looks = as_messages([("sonar/boat", {"x": 0, "y": 0})] * 3)
    with opened(buoy=BUOY) as durable:
        durable.commit(durable.accept(Entry(looks)))
    with opened(buoy=BUOY, dice=DICE) as durable:
        assert estimate(durable, "buoy", "main")["readings"] == 3
    with opened(buoy=BUOY) as durable:
        assert estimate(durable, "buoy", "main")["readings"] == 3
        durable.commit(durable.accept(Entry(looks)))
    with opened(dice=DICE) as durable:
        assert sorted(each.key[0] for each in durable.store.aside()) == ["_journal", "buoy"]


@pytest.mark.parametrize("steps", [0, 2, 5, 9, 14, 100])
def test_a_crash_at_any_step_of_a_snapshot_amid_batches_loses_nothing(opened, path, monkeypatch, steps):
    monkeypatch.setattr("stream.engine.engine._SAVING_CHUNK", 5)
    estimators = {"dice": DICE | {"expire": "90s"}, "pumps": PUMPS | {"step": "7s"}}
    rng = random.Random(steps)
    kinds = [("dice/{}", "six"), ("pumps/{}", "3"), ("pumps/{}", "0")] * 5 + [("beliefs/_command/pumps/{}/reset", "")]
    feed = as_messages([(topic.format(rng.randrange(20)), value) for topic, value in rng.choices(kinds, k=400)])
    with opened(feed[:100], **estimators) as durable:
        durable.snapshot()
        durable.run(Entry(feed[100:200]))
        fed = 200
        for step in islice(durable.snapshot_steps(durable.partitions[MAIN]), steps):
            durable.commit(step)
            durable.run(Entry(feed[fed : (fed := fed + 6)]))
    assert estimates(read_engine(path)) == estimates(
        replay({"estimators": estimators}, feed[:fed], finish=False).engine
    )
    with opened(feed[fed:], **estimators) as durable:
        durable.snapshot()
    assert estimates(read_engine(path)) == estimates(replay({"estimators": estimators}, feed, finish=False).engine)


def test_a_snapshot_that_fails_loses_nothing(opened, path, monkeypatch):
    def full(*_):
        raise sqlite3.OperationalError("database or disk is full")

    with opened([SIX], dice=DICE) as durable:
        monkeypatch.setattr(Store, "trim_journal", full)
        with pytest.raises(StoreError):
            durable.snapshot()
    assert read_engine(path).estimate("dice", "a")["readings"] == 1


def test_the_file_stops_growing(opened, monkeypatch):
    monkeypatch.setattr(partition, "_LARGEST_JOURNAL", 50_000)
    sizes = []
    with opened(history=False, dice=DICE) as durable:
        for _ in range(100):
            durable.run(Entry(as_messages([SIX] * 500)))
            if durable.partitions[MAIN].snapshot_due:
                durable.snapshot()
            sizes.append(durable.store.size())
    assert sizes[-1] <= 1.1 * sizes[20] < 200_000


def test_a_second_writer_is_refused_and_a_reader_is_not(opened, path):
    with opened([SIX], dice=DICE):
        with pytest.raises(BeliefstreamError, match="in use by another service"), Store.writing(path):
            pass
        assert read_engine(path).estimate("dice", "a")["readings"] == 1


def execute(path, statement):
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        database.execute(statement)


def overwrite(path, start, data):
    content = bytearray(path.read_bytes())
    content[start : start + len(data)] = data
    path.write_bytes(content)


DAMAGE = {
    "newer": (lambda path: execute(path, "PRAGMA user_version = 99"), "format 99, newer"),
    "foreign": (lambda path: execute(path, "PRAGMA application_id = 0"), "not a beliefstream store"),
    "text": (lambda path: path.write_text("estimators: {}\n" * 100), "corrupt"),
    "truncated": (lambda path: path.write_bytes(path.read_bytes()[:10_000]), "corrupt"),
    "page": (lambda path: overwrite(path, 3 * 1024, b"\xff" * 4096), "corrupt"),
    "bit": (lambda path: overwrite(path, path.read_bytes().index(b"dice/a"), b"e"), "checksum"),
}


@pytest.mark.parametrize("kind", DAMAGE)
def test_a_store_that_cannot_be_trusted_is_refused_and_left_alone(opened, path, kind):
    with opened([SIX], dice=DICE):
        pass
    damage, cause = DAMAGE[kind]
    damage(path)
    before = path.read_bytes()
    with pytest.raises(StoreError, match=cause), opened(dice=THREE_STATES):
        pass
    assert path.read_bytes() == before


def test_a_refused_store_keeps_the_wal_that_a_crash_left(opened, path, tmp_path):
    with opened([SIX], dice=DICE):
        execute(path, "UPDATE journal SET entry = zeroblob(20)")
        left = {file: file.read_bytes() for file in (path, tmp_path / "beliefstream.db-wal")}
    for file, content in left.items():
        file.write_bytes(content)
    with pytest.raises(StoreError, match="checksum"), opened(dice=DICE):
        pass
    assert {file: file.read_bytes() for file in left} == left


def test_a_store_of_format_1_is_still_read(opened, path):
    shutil.copy(Path(format_1.__file__).with_name("format-1.db"), path)
    feed = format_1.FEED
    expected = replay({"estimators": format_1.ESTIMATORS}, feed, finish=False).engine
    with opened(feed[format_1.JOURNALED :], **format_1.ESTIMATORS) as durable:
        assert not durable.store.aside() and durable.outbox.waiting and durable.store.format == 2
        for name, estimator in expected.estimators.items():
            for entity in estimator.entities:
                ours, theirs = estimate(durable, name, entity), expected.estimate(name, entity)
                for key in ("readings", "probability", "success"):
                    assert ours.get(key) == approx(theirs.get(key))


def test_the_journal_of_format_1_survives_a_second_crash_when_only_the_format_has_changed(opened, path):
    shutil.copy(Path(format_1.__file__).with_name("format-1.db"), path)
    dice = {"dice": ALL_KINDS["dice"]}  # They give no segments, and have no step.
    with Store.writing(path) as store, store.transaction():
        config = parse_config({"estimators": dice, "history": True}, path.parent)
        store.set_fact("config", PackedConfig.of(config))
        store.database.execute("DELETE FROM states WHERE estimator != 'dice'")
    expected = replay({"estimators": dice}, format_1.FEED[: format_1.JOURNALED], finish=False).engine
    for _ in range(2):
        with opened(**dice) as durable:
            for entity in expected.estimators["dice"].entities:
                assert estimate(durable, "dice", entity)["readings"] == expected.estimate("dice", entity)["readings"]


def test_a_migration_that_fails_leaves_the_old_store_whole(opened, path, monkeypatch):
    def full(*_):
        raise sqlite3.OperationalError("database or disk is full")

    def dump():
        with closing(sqlite3.connect(path)) as database:
            return [*database.execute("PRAGMA user_version"), *database.iterdump()]

    shutil.copy(Path(format_1.__file__).with_name("format-1.db"), path)
    before = dump()
    monkeypatch.setattr(Store, "empty_journal", full)
    with pytest.raises(StoreError, match="full"), opened(**format_1.ESTIMATORS):
        pass
    assert dump() == before and before[0] == (1,)
    assert read_engine(path).estimators["dice"].entities


def test_an_expiry_that_is_added_later_does_not_start_again_at_each_restart(opened):
    expiring = DICE | {"expire": "100s"}
    with opened([SIX], dice=DICE):
        pass
    for second in 60, 90:
        with opened([("dice/b", "six", second)], dice=expiring) as durable:
            durable.snapshot()
    with opened([("dice/b", "six", 110)], dice=expiring) as durable:
        assert list(durable.estimators["dice"].entities) == ["b"]


def stays(durable):
    query = f'SELECT state, start - {START}, "end" - {START} FROM segments ORDER BY start'
    return durable.store.database.execute(query).fetchall()


def test_a_posteriors_stay_is_kept_when_new_numbers_change_its_state(opened):
    held, numbers = DICE | {"evidence": "latest", "hold": "1d"}, DICE["inputs"]["roll"]["categorical"]
    swapped = held | {"inputs": {"roll": {"categorical": {"fair": numbers["loaded"], "loaded": numbers["fair"]}}}}
    with opened([SIX, ("dice/b", "six", 500)], dice=held):
        pass
    with opened([("dice/a", "other", 700)], dice=swapped) as durable:
        own = durable.store.database.execute("SELECT state, seconds FROM segments WHERE entity = 'a'").fetchall()
        assert own == [("loaded", 500), ("fair", 200)]


def test_a_posteriors_stay_moves_with_the_clock(opened):
    with opened([("dice/a", "other", 10 - START)], dice=DICE) as durable:
        durable.run(Entry(shift=START))
    with opened([("dice/a", "six", 70)], dice=DICE) as durable:
        assert stays(durable) == [("fair", 10, 70)]


def test_an_entity_that_expired_while_history_was_off_is_gone_from_it(opened):
    expiring = DICE | {"expire": "100s"}
    with opened([SIX], dice=expiring):
        pass
    with opened([("dice/b", "six", 500)], history=False, dice=expiring):
        pass
    with opened([("dice/b", "six", 501)], dice=expiring) as durable:
        assert durable.store.database.execute("SELECT entity FROM entities").fetchall() == [("b",)]


def test_a_segment_is_in_history_once_though_its_entity_was_set_aside(opened):
    with opened([("pumps/a", "0", second) for second in range(20)], pumps=PUMPS):
        pass
    with opened([("pumps/b", "0", 20)], renamed=PUMPS):
        pass
    with opened([("pumps/a", "3", second) for second in range(30, 50)], pumps=PUMPS) as durable:
        own = durable.store.database.execute("SELECT state, exact FROM segments WHERE entity = 'a'").fetchall()
        assert own == [("quiet", 1)]


def test_a_posteriors_stays_do_not_overlap_after_a_time_under_other_states(opened):
    with opened([SIX, ("dice/b", "six", 100)], dice=DICE):
        pass
    with opened([("dice/a", "six", 100), ("dice/b", "six", 200)], dice=THREE_STATES):
        pass
    with opened([("dice/a", "other", 300)] * 3, dice=DICE) as durable:
        own = durable.store.database.execute("SELECT state, seconds FROM segments WHERE entity = 'a' ORDER BY start")
        assert own.fetchall() == [("loaded", 100), ("flat", 100), ("loaded", 100)]


def test_an_estimator_that_was_held_apart_does_not_count_a_waiting_message_again(opened):
    with opened(first=DICE, second=DICE) as durable:
        same = durable.config, durable.keeping
        apart = recover(durable.store, *same, isolate=["second"])
        durable.commit(durable.adoption(*same, apart))
        durable.install(*same, apart)
        durable.commit(durable.accept(Entry(as_messages([SIX]))))
        own = durable.partitions["second"]
        durable.commit(durable.result(own, own.apply(own.queue[0])))
    with opened(first=DICE, second=DICE) as durable:
        assert [estimate(durable, name, "a")["readings"] for name in ("first", "second")] == [1, 1]
