"""A new config takes over between two batches, on the same connection."""

import json
import signal
from urllib.request import ProxyHandler, build_opener

import pytest
from pytest import approx

from stream import parse_config
from stream.errors import ConfigError
from stream.store.durable_engine import DurableEngine
from stream.store.history.schema import ALWAYS, NO_DATA
from stream.store.history.sources import stored_history
from tests.brokers import ServiceProcess, free_port, wait_for
from tests.service.examples import BUOY, DICE, PUMPS

SIX = ("dice/a", "six")
STRONGER = {"fair": {"six": 0.1, "other": 0.9}, "loaded": {"six": 0.8, "other": 0.2}}


@pytest.fixture
def reload(tmp_path, mosquitto):
    def reload(running, estimators, **settings):
        settings = {"broker": mosquitto.url, "dashboard": False, "estimators": estimators} | settings
        running.call(lambda service: service.reload(parse_config(settings, tmp_path)))

    return reload


def test_beliefs_are_kept_and_subscriptions_follow(mosquitto, client, start, reload):
    client.watch("beliefs/+/+")
    running = start(mosquitto, {"dice": DICE, "pumps": PUMPS})
    client.send([SIX, SIX, ("pumps/a", "3")])
    client.send([("sonar/boat", {"x": 0, "y": 0})], retain=True)
    client.estimate("beliefs/pumps/a")
    reload(running, {"dice": DICE | {"inputs": {"roll": {"categorical": STRONGER}}}, "buoy": BUOY})
    client.estimate("beliefs/buoy/main")
    wait_for(lambda: client.seen["beliefs/pumps/a"][-1] == b"")
    before = running.stats.messages
    client.send([("pumps/a", "3"), SIX])
    assert client.estimate("beliefs/dice/a", 3)["probability"] == approx(32 / 33)
    assert (running.stats.messages - before, running.stats.connections, running.stats.set_aside) == (1, 1, 1)


def test_a_config_that_cannot_take_over_leaves_the_old_one_running(mosquitto, client, start, reload, monkeypatch):
    client.watch("beliefs/dice/a")
    running = start(mosquitto, {"dice": DICE})
    client.send([SIX])
    with pytest.raises(ConfigError, match="a change of store and prefix needs a restart"):
        reload(running, {"dice": DICE}, prefix="other", store="other.db")
    with pytest.raises(ConfigError, match="does not say how its state changes"):
        reload(running, {"pumps": {key: value for key, value in PUMPS.items() if key != "transitions"}})
    adopt = DurableEngine.adoption
    monkeypatch.setattr(
        DurableEngine, "adoption", lambda *call: adopt(*call) if "dice" in call[1].estimators else 1 / 0
    )
    with pytest.raises(ZeroDivisionError):
        reload(running, {"pumps": PUMPS})
    client.send([SIX])
    assert client.estimate("beliefs/dice/a", 2)["readings"] == 2


def test_sighup_reloads_the_file_with_its_dashboard_and_home_assistant(tmp_path, mosquitto, client):
    settings, port = {"broker": mosquitto.url, "dashboard": False, "estimators": {"dice": DICE}}, free_port()
    client.watch("beliefs/+/a", "homeassistant/#")

    def reload(text, event):
        before = len(service.logged(event))
        service.file.write_text(text)
        service.process.send_signal(signal.SIGHUP)
        return wait_for(lambda: service.logged(event)[before:])[0]

    def estimates(name):
        with build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}/api/estimates/{name}") as reply:
            return json.load(reply)["total"]

    with ServiceProcess(tmp_path, settings) as service:
        client.send([SIX])
        refusal = reload("estimators: {dice: {kind: nonsense}}", "the config was not reloaded, and the old one runs on")
        assert "unknown kind 'nonsense'" in refusal["cause"] and "exception" not in refusal
        settings |= {"dashboard": port, "home_assistant": True}
        reload(json.dumps(settings), "dashboard")
        wait_for(lambda: any(topic.startswith("homeassistant/device/") for topic in list(client.seen)))
        reload(json.dumps(settings | {"estimators": {"dice": DICE, "pumps": PUMPS}}), "config reloaded")
        wait_for(lambda: client.send([("pumps/a", "3")]) or client.seen["beliefs/pumps/a"])
        assert estimates("dice") == estimates("pumps") == 1 and len(service.logged("dashboard")) == 1
        assert service.stop() == 0


def test_a_new_store_clears_what_an_earlier_one_left_retained(tmp_path, mosquitto, client, start):
    estimators, gone = {"dice": DICE, "buoy": BUOY}, ["beliefs/dice/a", "beliefs/buoy/main", "beliefs/buoy/main/map"]
    client.watch("beliefs/+/+", "beliefs/+/+/map")
    client.send([("beliefs/other/a", "{}")], retain=True)
    running = start(mosquitto, estimators)
    client.send([SIX, ("sonar/boat", {"x": 0, "y": 0})])
    client.send([("dice/kept", "six")], retain=True)
    wait_for(lambda: all(client.seen[topic] for topic in gone))
    running.stop()
    (tmp_path / "beliefstream.db").write_bytes(b"")
    start(mosquitto, estimators)
    wait_for(lambda: all(client.seen[topic][-1] == b"" for topic in gone))
    assert client.seen["beliefs/dice/kept"][-1] and client.seen["beliefs/other/a"] == [b"{}"]


def test_an_input_that_a_reload_adds_is_logged_if_nothing_matches_it(mosquitto, start, reload, logs, monkeypatch):
    monkeypatch.setattr("stream.service.consumer._UNHEARD_AFTER", 0)
    running = start(mosquitto, {"dice": DICE})
    wait_for(lambda: logs("nothing has matched this input"))
    reload(running, {"dice": DICE, "pumps": PUMPS})
    wait_for(lambda: len(logs("nothing has matched this input")) > 1)
    assert [each["estimator"] for each in logs("nothing has matched this input")] == ["dice", "pumps"]


def test_history_is_switched_off_and_on(mosquitto, client, start, reload):
    client.watch("beliefs/dice/a")
    running = start(mosquitto, {"dice": DICE})
    for readings, history in enumerate([False, True], 1):
        client.send([SIX])
        client.estimate("beliefs/dice/a", readings)
        reload(running, {"dice": DICE}, history=history)
    client.send([SIX])
    client.estimate("beliefs/dice/a", 3)
    running.stop()
    with stored_history(running.service.config) as reader:
        timeline = reader.timeline("dice", "a", 0, ALWAYS)
    assert [timeline.states[code] for code in timeline.state][-2:] == [NO_DATA, "loaded"]


def test_the_limit_on_payloads_follows(mosquitto, client, start, reload):
    client.watch("beliefs/dice/a")
    running, padded = start(mosquitto, {"dice": DICE}), ("dice/a", {"roll": "six", "padding": "x" * 3_000_000})
    client.send([padded, SIX])
    client.estimate("beliefs/dice/a")
    reload(running, {"dice": DICE}, limits={"payload_bytes": 4_000_000})
    client.send([padded])
    client.estimate("beliefs/dice/a", 2)
    assert [code for _, code in running.stats.rejections.elements()] == ["too_large"]
