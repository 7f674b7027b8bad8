"""The store through restarts, changes of config and damage. No broker is needed."""

import shutil
import sqlite3
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

from stream import BeliefstreamError, Engine, parse_config
from stream.service.stats import Stats
from stream.store import durable_engine as ledger_module
from stream.store.database import Store, StoreError
from stream.store.durable_engine import DurableEngine
from stream.store.recovery import read_engine
from tests.service.examples import ALL_KINDS, BUOY, DICE, mixed_feed, odds_loaded
from tests.store import write_fixture
from tests.support import as_messages, replay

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
    def opened(feed=(), **estimators):
        with Store.writing(path) as store:
            ledger = DurableEngine(store, parse_config({"estimators": estimators}, tmp_path), Stats())
            ledger.commit(ledger.apply(as_messages(feed)))
            yield ledger

    return opened


def estimates(engine):
    return sorted((each.topic, each.payload) for chunk in engine.current() for each in chunk)


def test_a_restart_continues_as_if_nothing_had_happened(opened, path):
    feed = as_messages(list(islice(mixed_feed(1), 1200)))
    for start in range(0, len(feed), 200):
        with opened(feed[start : start + 100], **ALL_KINDS) as ledger:
            if start % 400:
                ledger.snapshot()
            ledger.commit(ledger.apply(feed[start + 100 : start + 200]))
    expected = replay({"estimators": ALL_KINDS}, feed, finish=False)
    assert estimates(read_engine(path)) == estimates(expected.engine)
    with opened(**ALL_KINDS) as ledger:
        kept = sorted((each.topic, each.payload) for _, each in ledger.outbox.unsent())
    assert kept == sorted((each.topic, each.payload) for each in expected.publications if each.kind == "segment")


def test_new_numbers_never_apply_to_old_readings(opened):
    stronger = {"fair": {"six": 0.1, "other": 0.9}, "loaded": {"six": 0.8, "other": 0.2}}
    with opened([SIX] * 2, dice=DICE):
        pass
    for feed in ([SIX], []):
        with opened(feed, dice=DICE | {"inputs": {"roll": {"categorical": stronger}}}) as ledger:
            assert ledger.engine.estimate("dice", "a")["probability"] == approx(32 / 33)


def test_a_journal_is_replayed_with_the_files_it_was_written_with(opened, tmp_path):
    search = {"buoy": BUOY | {"prior": {"raster": "prior.npy"}}}
    np.save(tmp_path / "prior.npy", np.eye(21))
    with opened([("sonar/boat", {"x": 0, "y": 0})], **search) as ledger:
        success = ledger.engine.estimate("buoy", "main")["success"]
    (tmp_path / "prior.npy").unlink()
    assert read_engine(tmp_path / "beliefstream.db").estimate("buoy", "main")["success"] == success


@pytest.mark.parametrize("other", [{"dice": THREE_STATES}, {"renamed": DICE}])
def test_state_that_does_not_fit_is_set_aside_and_comes_back(opened, logs, other):
    with opened([SIX] * 2, dice=DICE):
        pass
    with opened([SIX] * 5, **other) as ledger:
        assert ledger.engine.estimate(*other, "a")["readings"] == 5
        assert [each.key for each in ledger.store.aside()] == [("dice", "a")]
    assert logs("state set aside")[0]["such_as"] == ["a"]
    with opened([SIX], dice=DICE) as ledger:
        assert ledger.engine.estimate("dice", "a")["probability"] == approx(odds_loaded(3))
    with opened(**other) as ledger:
        assert ledger.engine.estimate(*other, "a")["readings"] == 5
        assert len(ledger.store.aside()) == 1


def test_a_journal_entry_that_fails_is_set_aside(opened, monkeypatch, logs):
    with opened([SIX], dice=DICE) as ledger:
        for message in as_messages([("dice/cursed", "six"), SIX]):
            ledger.commit(ledger.apply([message]))
    sound = Engine.process
    monkeypatch.setattr(Engine, "process", lambda *call: sound(*call) if call[1][0].topic != "dice/cursed" else 1 / 0)
    for _ in range(2):
        with opened(dice=DICE) as ledger:
            assert ledger.engine.estimate("dice", "a")["readings"] == 2
            assert [each.key[0] for each in ledger.store.aside()] == ["_journal"]
    assert len(logs("a journal entry fails, and is passed over")) == 1


def test_a_snapshot_that_fails_loses_nothing(opened, path, monkeypatch):
    def full(*_):
        raise sqlite3.OperationalError("database or disk is full")

    with opened([SIX], dice=DICE) as ledger:
        with monkeypatch.context() as patch:
            patch.setattr(Store, "empty_journal", full)
            ledger.snapshot()
        ledger.snapshot()
    assert read_engine(path).estimate("dice", "a")["readings"] == 1


def test_the_file_stops_growing(opened, monkeypatch):
    monkeypatch.setattr(ledger_module, "_LARGEST_JOURNAL", 50_000)
    sizes = []
    with opened(dice=DICE) as ledger:
        for _ in range(100):
            ledger.commit(ledger.apply(as_messages([SIX] * 500)))
            if ledger.snapshot_due:
                ledger.snapshot()
            sizes.append(ledger.store.size())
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
    "page": (lambda path: overwrite(path, 3 * 4096, b"\xff" * 4096), "corrupt"),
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
    shutil.copy(Path(write_fixture.__file__).with_name("format-1.db"), path)
    feed = write_fixture.FEED
    expected = replay({"estimators": write_fixture.ESTIMATORS}, feed, finish=False).engine
    with opened(feed[write_fixture.JOURNALED :], **write_fixture.ESTIMATORS) as ledger:
        assert not ledger.store.aside() and ledger.outbox.waiting and ledger.store.format == 2
        for name, estimator in expected.estimators.items():
            for entity in estimator.entities:
                ours, theirs = ledger.engine.estimate(name, entity), expected.estimate(name, entity)
                for key in ("readings", "probability", "success"):
                    assert ours.get(key) == approx(theirs.get(key))


def test_a_migration_that_fails_leaves_the_old_store_whole(opened, path, monkeypatch):
    def full(*_):
        raise sqlite3.OperationalError("database or disk is full")

    def dump():
        with closing(sqlite3.connect(path)) as database:
            return [*database.execute("PRAGMA user_version"), *database.iterdump()]

    shutil.copy(Path(write_fixture.__file__).with_name("format-1.db"), path)
    before = dump()
    monkeypatch.setattr(Store, "empty_journal", full)
    with pytest.raises(StoreError, match="full"), opened(**write_fixture.ESTIMATORS):
        pass
    assert dump() == before and before[0] == (1,)
    assert read_engine(path).estimators["dice"].entities
