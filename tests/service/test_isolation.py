"""Whatever one estimator does, the others go on, and nothing is lost."""

import threading
import time
from datetime import datetime

import pytest

from stream import parse_config
from stream.estimators.discrete.kind import DiscreteKind
from stream.estimators.search.estimator import SearchEstimator
from stream.service import live_engine
from stream.store.recovery import read_engine, recover
from tests.brokers import PATIENCE, wait_for
from tests.service.examples import BUOY, DICE, PUMPS
from tests.service.proxy import Proxy

SIX, LOOK = ("dice/a", "six"), ("sonar/boat", {"x": 0, "y": 0})


@pytest.fixture
def gate():
    """Whoever calls it waits until it is opened."""
    reached, opened = threading.Event(), threading.Event()

    def gate():
        reached.set()
        opened.wait(PATIENCE)

    gate.reached, gate.open = reached, opened.set
    yield gate
    opened.set()


def test_a_search_at_work_holds_up_neither_the_others_nor_a_stop(mosquitto, client, start, monkeypatch, gate):
    estimators, update = {"dice": DICE, "buoy": BUOY}, SearchEstimator.update
    client.watch("beliefs/+/+")
    running = start(mosquitto, estimators)
    client.send([LOOK])
    client.estimate("beliefs/buoy/main")
    with monkeypatch.context() as patch:
        patch.setattr(SearchEstimator, "update", lambda *call: gate() or update(*call))
        client.send([LOOK])
        assert gate.reached.wait(PATIENCE)
        client.send([LOOK, SIX, LOOK, SIX])
        client.estimate("beliefs/dice/a", 2)
        assert running.call(lambda service: service.engine.estimate("buoy", "main"))["readings"] == 1
        running.stop()
        assert running.service.busy and not (running.thread.is_alive() or running.error)
    running = start(mosquitto, estimators)
    assert client.estimate("beliefs/buoy/main", 4)["readings"] == 4
    assert running.stats.messages == running.stats.redeliveries == 0  # They came from the journal.


def test_messages_are_kept_while_the_kernels_compile(tmp_path, mosquitto, client, start, monkeypatch, gate, logs):
    monkeypatch.setattr(DiscreteKind, "warm_up", lambda _: gate())
    client.watch("beliefs/dice/a")
    running = start(mosquitto, {"dice": DICE}, wait=False)
    wait_for(lambda: logs("subscribed; messages are kept until the kernels are ready"))
    for sent in (1, 2, 3):
        client.send([SIX], qos=0)
        wait_for(lambda sent=sent: running.stats.messages == sent)
    assert not (running.service.ready or client.seen["beliefs/dice/a"])
    gate.open()
    assert client.estimate("beliefs/dice/a", 3)["readings"] == 3


def test_an_estimator_whose_timers_fail_is_stopped_alone(tmp_path, mosquitto, client, start, monkeypatch, logs):
    client.watch("beliefs/_status", "beliefs/+/a")
    running = start(mosquitto, {"dice": DICE, "pumps": PUMPS | {"step": "100ms", "publish": "every"}})
    client.send([SIX, ("pumps/a", "3")])
    client.estimate("beliefs/pumps/a")
    kind = type(running.service.engine.estimators["pumps"])
    sound, fails_from = kind.advance, time.time() + 0.2

    def advance(estimator, now, out):
        return 1 / 0 if estimator.context.name == "pumps" and now > fails_from else sound(estimator, now, out)

    with monkeypatch.context() as patch:
        patch.setattr(kind, "advance", advance)
        wait_for(lambda: client.estimate("beliefs/pumps/a").get("stale") and running.service.engine.stopped)
        client.send([("pumps/a", "3"), SIX, ("pumps/a", "3"), SIX])
        assert client.estimate("beliefs/dice/a", 3)["readings"] == 3
        assert [each["estimator"] for each in logs("an estimator is stopped")] == ["pumps"]
    running.call(lambda service: service.reload(service.config))
    assert client.estimate("beliefs/pumps/a", 3)["readings"] == 3 and not running.service.engine.stopped
    running.stop()
    assert [
        read_engine(tmp_path / "beliefstream.db").estimate(name, "a")["readings"] for name in ("dice", "pumps")
    ] == [3, 3]
    wait_for(lambda: client.seen["beliefs/_status"] == [b"online", b"offline"])


def test_timers_that_fail_on_the_journal_too_leave_its_entities_stale(mosquitto, client, start, monkeypatch):
    client.watch("beliefs/pumps/a")
    running = start(mosquitto, {"pumps": PUMPS | {"step": "100ms", "publish": "every"}})
    client.send([("pumps/a", "3")])
    wait_for(lambda: len(client.seen["beliefs/pumps/a"]) > 2)
    with monkeypatch.context() as patch:
        patch.setattr(type(running.service.engine.estimators["pumps"]), "advance", lambda *_: 1 / 0)
        wait_for(lambda: not (last := client.seen["beliefs/pumps/a"][-1]) or b'"stale":true' in last)
        assert not running.service.engine.estimators["pumps"].entities
        assert all(client.seen["beliefs/pumps/a"])
    running.call(lambda service: service.reload(service.config))
    client.send([("pumps/a", "3")])
    assert not client.estimate("beliefs/pumps/a", 2).get("stale")


@pytest.mark.parametrize("cause", ["freeze", "silent link", "dropped link"])
def test_readings_that_waited_take_their_right_place(mosquitto, client, start, monkeypatch, gate, cause):
    for name, value in ("_STALL", 0.4), ("_PULSE", 0.05), ("_PING_LASTS", 0.05):
        monkeypatch.setattr(f"stream.service.consumer.{name}", value)
    pumps = PUMPS | {"step": "125ms", "time": "t", "lateness": "250ms", "hold": "1min"}
    pumps["inputs"] = {"noise": PUMPS["inputs"]["noise"] | {"independent_after": "125ms"}}
    client.watch("beliefs/pumps/a", "beliefs/pumps/a/segments")
    with Proxy(mosquitto.port) as proxy:
        running = start(proxy, {"pumps": pumps})
        client.send([("pumps/a", {"noise": -3, "t": time.time()})])
        client.estimate("beliefs/pumps/a")
        if cause == "freeze":
            running.loop.call_soon_threadsafe(gate)
            assert gate.reached.wait(PATIENCE)
        else:
            proxy.stall_upstream = proxy.stall_downstream = True
        began = int(time.time() * 8) / 8 + 0.375
        client.send([("pumps/a", {"noise": noise, "t": began + after}) for noise, after in [(6, 0), (-3, 0.375)]])
        time.sleep(1.5)
        gate.open()
        if cause == "dropped link":
            proxy.cut()
        proxy.stall_upstream = proxy.stall_downstream = False
        segments = "beliefs/pumps/a/segments"
        (loud,) = wait_for(lambda: [each for each in client.on(segments) if each["state"] == "loud"])
    assert [datetime.fromisoformat(loud[key]).timestamp() - began for key in ("start", "end")] == [0, 0.375]


def test_a_reload_while_the_kernels_compile_counts_each_message_once(
    tmp_path, mosquitto, client, start, monkeypatch, gate, logs
):
    monkeypatch.setattr(DiscreteKind, "warm_up", lambda _: gate.reached.is_set() or gate())
    client.watch("beliefs/pumps/a", "beliefs/pumps/a/segments")
    running = start(mosquitto, {"pumps": PUMPS}, wait=False)
    wait_for(lambda: logs("subscribed; messages are kept until the kernels are ready"))
    client.send([("pumps/a", noise) for noise in "000666000"])
    wait_for(lambda: running.stats.messages == 9)
    settings = {"broker": mosquitto.url, "estimators": {"pumps": PUMPS, "dice": DICE}}
    running.call(lambda service: service.reload(parse_config(settings, tmp_path)))
    gate.open()
    running.wait_ready()
    running.stop()
    assert running.stats.events["pumps", "readings"] == 9


def test_an_engine_that_a_reload_gives_up_publishes_nothing_more(mosquitto, client, start, monkeypatch, gate):
    def recover_slowly(*arguments):
        gate.open()  # The old engine finishes its entry, which is never committed, and is then free to be read.
        time.sleep(0.5)
        return recover(*arguments)

    client.watch("beliefs/buoy/main")
    running, update = start(mosquitto, {"buoy": BUOY | {"publish": "every"}}), SearchEstimator.update
    client.send([LOOK])
    client.estimate("beliefs/buoy/main")
    monkeypatch.setattr(SearchEstimator, "update", lambda *call: gate() or update(*call))
    monkeypatch.setattr(live_engine, "recover", recover_slowly)
    client.send([(LOOK[0], [LOOK[1]] * 2)])
    assert gate.reached.wait(PATIENCE)
    running.call(lambda service: service._publish_afresh(service.engine.workers.values()))
    running.call(lambda service: service.engine._replace(service.config, service._durable.keeping))
    client.send([LOOK])
    client.estimate("beliefs/buoy/main", 4)
    revisions = [estimate["revision"] for estimate in client.on("beliefs/buoy/main")]
    assert revisions == sorted(revisions)
