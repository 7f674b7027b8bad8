"""The service on a real broker."""

import resource
import time

import pytest
from pytest import approx

from stream.engine.engine import Engine
from stream.store.database import Store, StoreError
from tests.brokers import Client, ServiceProcess, wait_for
from tests.service.examples import BUOY, DICE, PUMPS, odds_loaded
from tests.service.proxy import Proxy

SIX = ("dice/a", "six")


@pytest.fixture(params=["5", "3.1.1"])
def protocol(request):
    return request.param


def test_the_command_says_online_and_ends_cleanly_on_sigterm(tmp_path, mosquitto, client):
    client.watch("beliefs/#")
    with ServiceProcess(tmp_path, {"broker": mosquitto.url, "estimators": {"dice": DICE}}) as service:
        client.send([SIX] * 3)
        assert client.estimate("beliefs/dice/a", 3)["probability"] == approx(odds_loaded(3))
        assert service.stop() == 0
    wait_for(lambda: client.seen["beliefs/_status"] == [b"online", b"offline"])
    assert service.logged("stopped")[0]["messages"] == 3


def test_the_will_says_offline(mosquitto, client, start):
    client.watch("beliefs/_status/barn")
    with Proxy(mosquitto.port) as proxy:
        start(proxy, {"dice": DICE}, instance="barn")
        wait_for(lambda: client.seen["beliefs/_status/barn"])
        proxy.cut()
        wait_for(lambda: client.seen["beliefs/_status/barn"] == [b"online", b"offline", b"online"])


def test_a_late_will_of_an_earlier_process_is_corrected(mosquitto, client, start, protocol):
    client.watch("beliefs/_status")
    running = start({"url": mosquitto.url, "protocol": protocol}, {"dice": DICE})
    client.send([("beliefs/_status", "offline")], retain=True)
    wait_for(lambda: client.seen["beliefs/_status"] == [b"online", b"offline", b"online"])
    running.stop()
    wait_for(lambda: client.seen["beliefs/_status"] == [b"online", b"offline"] * 2)
    assert running.stats.messages == 0


def test_a_new_store_does_not_inherit_the_filters_of_an_old_session(mosquitto, client, start, protocol):
    broker = {"url": mosquitto.url, "protocol": protocol, "client_id": "barn"}
    client.watch("beliefs/dice/last")
    start(broker, {"dice": DICE | {"topic": "+/{entity}"}}).stop()
    running = start(broker, {"dice": DICE}, store="new.db")
    client.send([("pumps/a", "0"), SIX, ("dice/last", "six")])
    client.estimate("beliefs/dice/last")
    running.stop()
    assert running.stats.messages == 2 and not running.stats.sessions_lost


def test_what_is_set_aside_is_no_longer_retained(mosquitto, client, start):
    topics = "beliefs/dice/a%25", "beliefs/buoy/main", "beliefs/buoy/main/map", "beliefs/buoy/main/regions"
    client.watch(*topics)
    running = start(mosquitto, {"dice": DICE, "buoy": BUOY})
    client.send([("dice/a%", "six"), ("sonar/boat", {"x": 0, "y": 0})])
    wait_for(lambda: all(client.seen[topic] for topic in topics))
    running.stop()
    running = start(mosquitto, {"pumps": PUMPS})
    wait_for(lambda: all(client.seen[topic][-1] == b"" for topic in topics))
    running.stop()
    start(mosquitto, {"dice": DICE})
    assert client.estimate(topics[0])["probability"] == approx(odds_loaded(1))


def test_wrong_times_are_logged_once_with_a_hint(mosquitto, start, logs):
    running = start(mosquitto, {"dice": DICE | {"time": "t", "evidence": "latest", "hold": "1min"}})
    for moment in [0, time.time() - 3600] * 2:
        payload = f'{{"roll": "six", "t": {moment}}}'.encode()
        running.call(lambda service, moment=moment, payload=payload: service.submit(f"dice/{moment}", payload))
    for event in ("readings came late", "readings have a wrong time, and count at their arrival"):
        assert [(each["estimator"], "`timezone`" in each["hint"]) for each in logs(event)] == [("dice", True)]


def test_what_arrives_during_downtime_counts(mosquitto, client, start, protocol):
    broker = {"url": mosquitto.url, "protocol": protocol}
    client.watch("beliefs/dice/a")
    start(broker, {"dice": DICE}).stop()
    client.send([SIX] * 3000)
    running = start(broker, {"dice": DICE})
    assert running.stats.messages == 3000  # The timers start only behind the backlog.
    assert client.estimate("beliefs/dice/a", 3000)["readings"] == 3000


def test_redeliveries_are_dropped_and_real_repeats_count(mosquitto, client, start, protocol):
    client.watch("beliefs/dice/a")
    with Proxy(mosquitto.port) as proxy:
        running = start({"url": proxy.url, "protocol": protocol}, {"dice": DICE})
        proxy.swallow_upstream = True
        client.send([SIX] * 5)
        wait_for(lambda: running.stats.messages == 5)
        proxy.cut()
        client.send([SIX] * 2)
        client.estimate("beliefs/dice/a", 7)
        running.stop()
    assert running.stats.messages == 7 and running.stats.redeliveries >= 5


def test_segments_that_were_never_acknowledged_come_after_a_restart(mosquitto, client, start):
    client.watch("beliefs/pumps/a/segments")
    with Proxy(mosquitto.port) as proxy:
        running = start(proxy, {"pumps": PUMPS})
        proxy.swallow_upstream = True
        client.send([("pumps/a", noise) for noise in "0004440004440"])
        wait_for(lambda: running.stats.messages == 13)
        running.stop()
        assert not client.seen["beliefs/pumps/a/segments"]
        proxy.cut()
        start(proxy, {"pumps": PUMPS})
        wait_for(lambda: len(client.on("beliefs/pumps/a/segments")) >= 3)
    assert [segment["first"] for segment in client.on("beliefs/pumps/a/segments")][:3] == [1, 4, 7]


def test_a_stop_delivers_more_segments_than_the_broker_takes_at_once(mosquitto, client, start):
    client.watch("beliefs/pumps/a/segments")
    running = start({"url": mosquitto.url, "protocol": "3.1.1"}, {"pumps": PUMPS})

    async def stop_at_once(service):
        out = await service.submit("pumps/a", b"[%b0]" % (b"-3,6," * 400))
        service.stop()
        return sum(each.kind == "segment" for each in out.publications)

    segments = running.call(stop_at_once)
    assert segments > 700 and wait_for(lambda: len(client.seen["beliefs/pumps/a/segments"]) == segments)


def test_a_broker_that_forgot_us_is_reported_and_gets_everything_again(start_mosquitto, start, logs):
    broker = start_mosquitto(persistence="false")
    running = start(broker, {"dice": DICE, "buoy": BUOY})
    with Client(broker.port) as client:
        client.watch("beliefs/dice/a", "beliefs/buoy/main/map")
        client.send([SIX, ("sonar/boat", {"x": 0, "y": 0})])
        before = client.estimate("beliefs/dice/a")
        wait_for(lambda: client.seen["beliefs/buoy/main/map"])
    broker.stop()
    broker.start()
    with Client(broker.port) as client:
        client.watch("beliefs/dice/a", "beliefs/buoy/main/map")
        assert client.estimate("beliefs/dice/a") == before
        wait_for(lambda: client.seen["beliefs/buoy/main/map"])
        client.send([SIX])  # It has the packet id of the first, and is no redelivery.
        client.estimate("beliefs/dice/a", 2)
    assert running.stats.sessions_lost == len(logs("the broker forgot our session")) == 1


def test_what_the_broker_drops_from_its_queue_is_counted(start_mosquitto, start, logs, protocol):
    mosquitto = start_mosquitto(max_queued_messages=30, max_inflight_messages=20)
    broker = {"url": mosquitto.url, "protocol": protocol}
    start(broker, {"dice": DICE}).stop()
    with Client(mosquitto.port) as client:
        client.send([SIX] * 100)
    running = start(broker, {"dice": DICE})
    # The full queue may also drop our marker, and the retained and the new status.
    assert running.stats.lost > 0 and 100 <= running.stats.lost + running.stats.messages <= 103
    assert logs("the broker dropped messages")


def test_filters_of_an_old_config_are_unsubscribed(mosquitto, client, start, protocol):
    broker = {"url": mosquitto.url, "protocol": protocol}
    client.watch("beliefs/dice/a")
    start(broker, {"dice": DICE | {"topic": "+/{entity}"}}).stop()
    running = start(broker, {"dice": DICE})
    client.send([("pumps/a", "0"), SIX, SIX])
    client.estimate("beliefs/dice/a", 2)
    running.stop()
    assert running.stats.messages == 2


def test_a_subscription_to_everything_does_not_read_our_output(mosquitto, client, start, protocol):
    client.watch("beliefs/#")
    everything = DICE | {"topic": "#", "publish": "every"}
    running = start({"url": mosquitto.url, "protocol": protocol}, {"dice": everything})
    for count in (1, 2, 3):
        client.send([SIX])
        client.estimate("beliefs/dice/main", count)
    running.stop()
    assert client.estimate("beliefs/dice/main")["readings"] == 3
    assert not running.stats.rejections and not running.stats.lost


def test_two_deployments_do_not_take_over_each_others_session(mosquitto, client, start):
    client.watch("beliefs/dice/a", "others/dice/a")
    services = [start(mosquitto, {"dice": DICE}), start(mosquitto, {"dice": DICE}, prefix="others", store="other.db")]
    client.send([SIX])
    assert client.estimate("beliefs/dice/a")["readings"] == client.estimate("others/dice/a")["readings"] == 1
    assert [each.stats.connections for each in services] == [1, 1]


def test_timers_run_without_messages_and_expiry_clears_the_retained_estimate(mosquitto, client, start):
    stepped = PUMPS | {"step": "100ms", "publish": "every", "expire": "1s"}
    client.watch("beliefs/pumps/a")
    start(mosquitto, {"pumps": stepped})
    client.send([("pumps/a", "3")])
    wait_for(lambda: b"" in client.seen["beliefs/pumps/a"])
    assert len(client.on("beliefs/pumps/a")) >= 10
    with Client(mosquitto.port) as late:
        late.watch("beliefs/pumps/a", "beliefs/_status")
        wait_for(lambda: late.seen["beliefs/_status"])
        assert not late.seen["beliefs/pumps/a"]


def test_downtime_of_a_stepped_model_is_logged(mosquitto, client, start, logs):
    stepped = {"pumps": PUMPS | {"step": "1s"}}
    running = start(mosquitto, stepped)
    running.call(lambda service: service.submit("pumps/a", b"3"))
    running.stop()
    start(mosquitto, stepped)
    assert logs("the downtime counts as missing")[0]["estimators"] == ["pumps"]


def test_movement_that_was_held_back_is_sent_at_exit(mosquitto, client, start):
    client.watch("beliefs/dice/a")
    running = start(mosquitto, {"dice": DICE})
    client.send([SIX] * 3)
    wait_for(lambda: running.stats.messages == 3)
    running.stop()
    client.estimate("beliefs/dice/a", 3)


@pytest.mark.parametrize(("protocol", "sixes"), [("5", 3), ("3.1.1", 1)])
def test_a_reset_is_obeyed_unless_it_is_known_to_be_retained(mosquitto, client, start, logs, protocol, sixes):
    broker, reset = {"url": mosquitto.url, "protocol": protocol}, ("beliefs/_command/dice/a/reset", "{}")
    running = start(broker, {"dice": DICE})
    client.send([SIX, reset, SIX, SIX])
    client.send([reset], retain=True)
    client.send([SIX])
    wait_for(lambda: running.stats.messages == 6)
    running.stop()
    running = start(broker, {"dice": DICE})
    estimate = running.call(lambda service: service.engine.estimate("dice", "a"))
    assert estimate["probability"] == approx(odds_loaded(sixes))
    assert logs("command received")[0]["topic"] == reset[0]
    assert [(each["new"], each["entities"]) for each in logs("store opened")] == [(True, 0), (False, 1)]


def test_an_emptied_store_and_a_new_client_id_are_reported(tmp_path, mosquitto, start, logs):
    (tmp_path / "beliefstream.db").touch()
    start(mosquitto, {"dice": DICE}).stop()
    running = start({"url": mosquitto.url, "client_id": "barn"}, {"dice": DICE})
    assert len(logs("the store is an empty file, so every belief starts afresh")) == 1
    assert running.stats.sessions_lost == len(logs("the broker or the client id has changed")) == 1


def test_rejections_are_all_counted_and_few_are_published(mosquitto, client, start, logs):
    client.watch("beliefs/_rejected", "beliefs/dice/a")
    running = start(mosquitto, {"dice": DICE}, limits={"payload_bytes": 1000})
    began = time.monotonic()
    client.send([("dice/a", "x" * 3_000_000)] + [("dice/a", "seven")] * 999 + [SIX])
    client.estimate("beliefs/dice/a")
    wait_for(lambda: running.stats.rejections.total() == 1000 and client.on("beliefs/_rejected"))
    assert len(client.on("beliefs/_rejected")) <= 21 + 5 * (time.monotonic() - began)
    assert client.on("beliefs/_rejected")[0].keys() >= {"topic", "reason", "payload"}
    assert len(logs("rejected")) == 2


def test_on_a_full_disk_nothing_is_acknowledged_or_published(tmp_path, mosquitto, client):
    client.watch("beliefs/dice/a")
    with ServiceProcess(tmp_path, {"broker": mosquitto.url, "estimators": {"dice": DICE}}) as service:
        client.send([SIX])
        client.estimate("beliefs/dice/a")
        # No file may grow past this, which the log stays below and the store's next write does not.
        resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE, (20_000, resource.RLIM_INFINITY))
        client.send([SIX] * 10)
        wait_for(lambda: service.logged("the store cannot be written, so nothing is acknowledged"))
        service.kill()
        assert client.estimate("beliefs/dice/a")["readings"] == 1
        service.start()
        assert client.estimate("beliefs/dice/a", 11)["readings"] == 11
        resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))  # The log fails too.
        client.send([SIX] * 10)
        time.sleep(0.3)
        resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        assert client.estimate("beliefs/dice/a", 21)["readings"] == 21


@pytest.mark.parametrize("connection_breaks", [False, True])
def test_it_goes_on_once_the_store_can_be_written(mosquitto, client, start, monkeypatch, connection_breaks):
    def full(*_):
        raise StoreError("database or disk is full")

    client.watch("beliefs/dice/a")
    with Proxy(mosquitto.port) as proxy:
        running = start(proxy, {"dice": DICE})
        with monkeypatch.context() as patch:
            patch.setattr(Store, "append", full)
            client.send([SIX] * 4)
            wait_for(lambda: running.stats.store_errors)
            assert not running.service.ready and not client.seen["beliefs/dice/a"]
            if connection_breaks:
                proxy.cut()
                wait_for(lambda: running.stats.connections == 2)
        client.send([("dice/a", "other")])
        assert client.estimate("beliefs/dice/a", 5)["probabilities"]["loaded"] == approx(odds_loaded(4, 1))


def test_a_fault_in_the_engine_costs_only_the_message_that_causes_it(mosquitto, client, start, monkeypatch):
    def process(engine, messages, tick=None):
        out = sound(engine, messages, tick)
        if any(message.topic == "dice/cursed" for message in messages):
            raise ZeroDivisionError
        return out

    sound = Engine.process
    monkeypatch.setattr(Engine, "process", process)
    client.watch("beliefs/dice/+", "beliefs/_rejected")
    start(mosquitto, {"dice": DICE}).stop()
    client.send([SIX, ("dice/cursed", "six"), SIX])
    running = start(mosquitto, {"dice": DICE})
    assert client.estimate("beliefs/dice/a", 2)["readings"] == 2
    assert wait_for(lambda: client.on("beliefs/_rejected"))[0]["topic"] == "dice/cursed"
    assert list(running.service.engine.estimators["dice"].entities) == ["a"]


def test_a_slow_broker_stops_the_reading_and_no_buffer_grows(mosquitto, client, start):
    verbose = PUMPS | {"publish": "every"}
    with Proxy(mosquitto.port) as proxy:
        running = start(proxy, {"pumps": verbose})
        proxy.stall_upstream = True
        link = running.service._publisher.link
        flood = [("pumps/" + "p" * 250, "[" + "0," * 19 + "0]" + " " * 200)] * 500
        wait_for(lambda: client.send(flood, qos=0) or (link.full and running.call(lambda _: link.congested)))
        running.call(lambda service: service._committer.commit())  # What was taken before is then counted.
        held = running.call(lambda _: (running.stats.messages, link.waiting))
        client.send(flood * 4, qos=0)
        assert running.call(lambda _: (running.stats.messages, link.waiting)) == held and held[1] < 3000
        proxy.stall_upstream = False
        wait_for(lambda: running.stats.messages > held[0])


def test_integrations_listen_publish_and_observe(mosquitto, client, start):
    heard, outputs = [], []

    def prepare(service):
        service.listen("+/a", lambda message: heard.append(message.topic))  # It overlaps the estimator's filter.
        service.on_connect.append(lambda: service.publish("hello", b"1", retain=True))
        service.observers += [lambda out: 1 / 0, outputs.append]

    client.watch("hello", "beliefs/dice/a")
    running = start(mosquitto, {"dice": DICE}, prepare=prepare)
    client.send([SIX, ("elsewhere/a", "1")])
    wait_for(lambda: heard == ["dice/a", "elsewhere/a"] and client.seen["hello"])
    out = running.call(lambda service: service.submit("dice/b", b"six"))
    assert out in outputs and [each.entity for each in out.publications] == ["b"]
    assert client.estimate("beliefs/dice/a")["readings"] == 1


def test_timers_start_even_if_an_acl_bars_the_marker(tmp_path, start_mosquitto, start, logs):
    (tmp_path / "acl").write_text("topic dice/#\ntopic beliefs/dice/#\ntopic beliefs/_status\n")
    start(start_mosquitto(acl_file=tmp_path / "acl"), {"dice": DICE})
    assert logs("the end of the backlog is a guess")


def test_a_publication_too_large_for_the_broker_is_left_out(start_mosquitto, start, logs):
    running = start(start_mosquitto(max_packet_size=300), {"dice": DICE})
    running.call(lambda service: service.submit("dice/" + "a" * 250, b"six"))
    assert running.stats.refused == len(logs("the broker refused a publication")) == 1
    assert running.service.ready
