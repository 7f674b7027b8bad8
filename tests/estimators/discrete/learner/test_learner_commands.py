"""`state` and `check` on a store whose entities have learned."""

import time

import pytest

from stream import Message, load_config
from stream.store.database import Store
from stream.store.durable_engine import DurableEngine
from stream.store.journal import Entry
from stream.store.recovery import read_engine
from tests.support import run_command

CONFIG = """\
estimators:
  appliance:
    kind: hmm  # kept
    topic: plug/{entity}
    states: [off, running]
    step: 10s
    learn: true
    inputs: {power: {}}
"""


@pytest.fixture
def config(tmp_path):
    (path := tmp_path / "config.yaml").write_text(CONFIG)
    config, start = load_config(path), time.time() - 600 * 60
    feed = [
        Message(f"plug/{name}", str(watts * (minute % 60 >= 40)).encode(), start + 60 * minute)
        for minute in range(570)
        for name, watts in {"fridge": 80, "pump": 700, "spare": 0}.items()
    ]
    with Store.writing(config.store) as store:
        durable = DurableEngine(store, config)
        durable.run(Entry(feed))
        durable.snapshot()
    return path


def test_what_was_learned_is_said_in_words(config):
    said = run_command("state", "learned", config, "appliance", "pump").stdout
    assert "running has power 700" in said and "A cycle takes about 20min" in said and "fridge" not in said
    checked = run_command("check", config).stdout
    assert "running has power 80" in checked and "Still learning: it has yet to tell running" in checked
    assert "did you mean 'pump'" in run_command("state", "learned", config, "appliance", "pmup", status=2).stderr


def test_freeze_writes_a_config_with_each_entitys_numbers(config, tmp_path):
    assert "spare" in run_command("state", "freeze", config, "-o", tmp_path / "frozen.yaml").stderr
    assert "# kept" in (tmp_path / "frozen.yaml").read_text()
    frozen = load_config(tmp_path / "frozen.yaml")
    assert not frozen.estimators["appliance"].learn
    engine = read_engine(frozen.store, frozen)
    engine.process([Message(f"plug/{name}", b"90", time.time()) for name in ("fridge", "pump")], tick=time.time() + 99)
    assert [engine.estimate("appliance", name)["state"] for name in ("fridge", "pump")] == ["running", "off"]


def test_freeze_leaves_an_estimator_that_has_learned_nothing_to_go_on_learning(config, tmp_path):
    config.write_text(CONFIG + CONFIG.partition("\n")[2].replace("appliance", "new").replace("plug/", "new/"))
    assert "keeps `learn`" in run_command("state", "freeze", config, "-o", tmp_path / "frozen.yaml").stderr
    assert [each.learn for each in load_config(tmp_path / "frozen.yaml").estimators.values()] == [False, True]
    assert "nothing to freeze" in run_command("state", "freeze", config, "new", status=2).stderr


def test_label_and_relearn_reach_a_stopped_service(config):
    assert "unknown state 'on'" in run_command("state", "label", config, "appliance", "spare", "on", status=2).stderr
    run_command("state", "label", config, "appliance", "spare", "running")
    run_command("state", "relearn", config, "appliance", "pump")
    engine = read_engine(load_config(config).store)
    assert engine.estimate("appliance", "spare")["state"] == "running"
    assert [engine.estimate("appliance", name).get("learning") for name in ("fridge", "pump")] == [None, True]
