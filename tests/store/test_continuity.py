"""What is published and what history says, across upgrades, changes of config and damage."""

import json
import shutil
import sqlite3
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from stream import Engine, parse_config
from stream.engine.engine import EDGE_NODES
from stream.estimators.output import Output
from stream.store.database import Store
from stream.store.durable_engine import DurableEngine
from stream.store.history.schema import ALWAYS, NO_DATA
from stream.store.history.sources import stored_history
from stream.store.journal import Entry
from tests.readings.formats import test_sparkplug
from tests.service.examples import DICE
from tests.store import format_1
from tests.store.history.test_writer import LEVELS, MODELS, Kept
from tests.support import START, as_messages, replay

UP, DOWN = 10, 0


@pytest.fixture
def opened(tmp_path):
    """Leaving it is a crash: no snapshot is taken."""

    @contextmanager
    def opened(feed=(), history=True, **estimators):
        with Store.writing(tmp_path / "beliefstream.db") as store:
            durable = DurableEngine(store, parse_config({"estimators": estimators, "history": history}, tmp_path))
            durable.run(Entry(as_messages(feed)))
            yield durable

    return opened


@pytest.fixture
def run(opened):
    def run(*feed, **settings):
        with opened(*feed, **settings) as durable:
            durable.posted = [each for _, each in durable.outbox.unsent() if each.payload]
        return durable

    return run


def steady(value, start, end):
    return [("m/a", value, time) for time in range(start + 10, end + 1, 10)]


def timeline(durable):
    with stored_history(durable.config) as reader:
        reader.database.create_function("julianday", 1, lambda _: reader.now / 86_400e6 + 2440587.5)
        found = reader.timeline("m", "a", 0, ALWAYS)
        query = f"SELECT state FROM timeline WHERE entity = 'a' AND start <= {START} + ?1 AND \"end\" > {START} + ?1"
        columns = found.state, found.start / 1e6 - START, found.end / 1e6 - START
        stretches = [(found.states[code], start, end) for code, start, end in zip(*columns, strict=True)]
        for state, start, end in stretches:
            for time in start + 1, end - 1:
                assert reader.database.execute(query, (time,)).fetchall() == [(state,)], (time, stretches)
    return stretches


def with_another_state(model):
    levels = {"gaussian": LEVELS["gaussian"] | {"high": {"mean": 20, "sd": 1}}}
    other = model | {"states": ["down", "up", "high"], "inputs": {"amps": levels}}
    if "dwell" in model:
        other["dwell"] = model["dwell"] | {"high": "1h"}
    if "transitions" in model:
        other["transitions"] = {a: {b: 0.8 if a == b else 0.1 for b in other["states"]} for a in other["states"]}
    return other


def test_what_an_upgrade_settles_sooner_is_delivered_once(run, monkeypatch):
    model, sound = MODELS["stepped"] | {"cycle": {"rest": "down"}}, Engine.process
    feed = steady(DOWN, 0, 600) + steady(UP, 600, 1200) + steady(DOWN, 1200, 1800)

    def slower(engine, messages, tick=None):
        out = sound(engine, messages, tick)
        first = next(each for each in out.publications if each.kind == "segment")
        return Output([first], segments=out.segments[:1], estimates=out.estimates)

    with monkeypatch.context() as patch:
        patch.setattr(Engine, "process", slower)
        assert len(run(feed, m=model).posted) == 1
    expected = replay({"estimators": {"m": model}}, feed, finish=False).publications
    for _ in range(2):
        durable = run(m=model)
        assert sorted(each.payload for each in durable.posted) == sorted(
            each.payload for each in expected if each.kind != "estimate"
        )
    with stored_history(durable.config) as reader:
        assert reader.count_events("m", "a", 0, ALWAYS) == reader.count_segments("m", "a", 0, ALWAYS) == 2


def test_the_segments_of_a_killed_format_1_are_delivered_and_repeat_identically(run, tmp_path):
    shutil.copy(Path(format_1.__file__).with_name("format-1.db"), tmp_path / "beliefstream.db")
    feed = format_1.FEED[: format_1.JOURNALED]
    noise = format_1.PUMPS["inputs"]["noise"] | {"independent_after": "1min"}  # the default when it was written
    stepped = format_1.ESTIMATORS["stepped"] | {"inputs": {"noise": noise}}
    expected = replay({"estimators": format_1.ESTIMATORS | {"stepped": stepped}}, feed, finish=False).publications
    posted = {(each.topic, each.payload) for each in run(**format_1.ESTIMATORS).posted}
    assert posted == {(each.topic, each.payload) for each in expected if each.kind == "segment"}


@pytest.mark.parametrize("model", MODELS)
def test_an_entity_that_returns_goes_on_after_the_one_that_had_its_name(run, model):
    model = MODELS[model] | {"hold": "1min"}
    run(steady(UP, 0, 100), m=model)
    run([("m/a", 20, 100), *steady(20, 100, 200)], m=with_another_state(model))
    before = [("up", 10, 100), ("high", 100, 200)]
    assert timeline(run([("m/a", UP, 200), *steady(UP, 200, 500)], m=model)) == [*before, ("up", 200, 500)]
    assert timeline(run(steady(DOWN, 500, 900), m=model)) == [*before, ("up", 200, 510), ("down", 510, 900)]


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("meanwhile", [UP, DOWN])
def test_time_with_history_off_has_no_data(run, model, meanwhile):
    run(steady(UP, 0, 100), m=MODELS[model])
    run(steady(meanwhile, 100, 200) + steady(UP, 200, 300), history=False, m=MODELS[model])
    before = [("up", 10, 100), (NO_DATA, 100, 300)]
    assert timeline(run(steady(UP, 300, 500), m=MODELS[model])) == [*before, ("up", 300, 500)]
    assert timeline(run(steady(DOWN, 500, 900), m=MODELS[model])) == [*before, ("up", 300, 510), ("down", 510, 900)]


def spoil(path, table):
    with closing(sqlite3.connect(path)) as database:
        (page,) = database.execute("SELECT rootpage FROM sqlite_master WHERE name = ?", (table,)).fetchone()
    with path.open("r+b") as file:
        file.seek((page - 1) * 1024)
        file.write(b"\xff" * 1024)


@pytest.mark.parametrize("table", ["spans", "entities", "chunks", "counts"])
def test_damaged_history_does_not_stop_the_estimating(opened, run, tmp_path, logs, table):
    model = MODELS["unstepped"]
    run(steady(UP, 0, 100), m=model)
    spoil(tmp_path / "beliefstream.db", f"history_{table}")
    for start in 100, 300:
        with opened(steady(DOWN, start, start + 100) + steady(UP, start + 100, start + 200), m=model) as durable:
            durable.snapshot()
            assert durable.history_damaged
    assert len(logs("history is damaged, and no more is kept")) == 2
    durable = run(m=model)
    assert durable.partition_of("m").engine.estimate("m", "a")["readings"] == 50 and len(durable.posted) == 4


def test_history_that_is_mended_goes_on_after_a_gap(opened, run):
    with opened(steady(UP, 0, 100), m=MODELS["posterior"]) as durable:
        durable.store.database.execute("ALTER TABLE history_spans RENAME TO lost")
        durable.run(Entry(as_messages(steady(DOWN, 100, 200))))
        durable.store.database.execute("ALTER TABLE lost RENAME TO history_spans")
    durable = run(steady(DOWN, 200, 300), m=MODELS["posterior"])
    assert timeline(durable) == [("up", 10, 100), (NO_DATA, 100, 200), ("down", 200, 300)]


@pytest.mark.parametrize("cleanly", [False, True])
@pytest.mark.parametrize("other", [{"m": MODELS["posterior"]}, {"dice": DICE}])
def test_an_alert_that_leaves_the_config_is_cleared(opened, run, other, cleanly):
    alerting = MODELS["posterior"] | {"alerts": {"stopped": {"state": "down", "for": "30s"}}}
    with opened(steady(DOWN, 0, 100), m=alerting) as durable:
        if cleanly:
            durable.snapshot()
    run(**other)
    raised, cleared = (json.loads(each.payload) for each in run(**other).posted)
    assert raised["active"] and cleared == raised | {"active": False, "time": cleared["time"]}
    with stored_history(run(steady(DOWN, 100, 200), m=alerting).config) as reader:
        assert reader.database.execute("SELECT active FROM events ORDER BY time").fetchall() == [(1,), (0,), (1,)]


def test_a_crash_after_a_reload_does_not_backdate_a_posteriors_change(run):
    held = MODELS["posterior"] | {"hold": "1d"}
    swapped = held | {"inputs": {"amps": {"gaussian": {"up": {"mean": 0, "sd": 1}, "down": {"mean": 10, "sd": 1}}}}}
    run([("m/a", UP, 0), ("m/b", UP, 500)], m=held)
    run(m=swapped)
    assert timeline(run([("m/b", UP, 700)], m=swapped)) == [("up", 0, 500), ("down", 500, 700)]


@pytest.mark.parametrize("batch", [1, 1000])
def test_an_outage_is_taken_back_where_a_later_backlog_fills_it(batch):
    def sent(times, at=None):
        return [("m/a", {"amps": UP, "t": START + time}, at or time) for time in times]

    kept = Kept(MODELS["stepped"] | {"time": "t", "hold": "1min"})
    before = sent([*range(0, 210, 10), *range(400, 710, 10), *range(1500, 1610, 10)])
    kept.feed(before + sent(range(1490, 990, -10), 1600) + sent(range(1610, 1810, 10)), batch)
    assert [each[1:] for each in kept.timeline() if each[0] == NO_DATA] == [(260, 400), (760, 1000)]


@pytest.mark.parametrize("end", ["death", "other nodes", "no sparkplug"])
def test_an_edge_node_is_forgotten_once_it_is_dead_or_nobody_listens_to_it(opened, end):
    plant = DICE | {"format": "sparkplug", "topic": "spBv1.0/plant/+/+/{entity}"}
    feed, model = {
        "death": ([test_sparkplug.sent("NDEATH", None, {"bdSeq": 1})], plant),
        "other nodes": ([], plant | {"topic": "spBv1.0/mill/+/+/{entity}"}),
        "no sparkplug": ([], DICE),
    }[end]
    with opened(test_sparkplug.born(), m=plant) as durable:
        durable.snapshot()
        assert (EDGE_NODES, "plant/edge") in durable.store.states()
    with opened(feed, m=model) as durable:
        durable.snapshot()
        assert (EDGE_NODES, "plant/edge") not in durable.store.states()
