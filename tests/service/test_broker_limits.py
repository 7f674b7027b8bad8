"""Brokers that allow less than we ask for."""

import threading

import pytest

from tests.brokers import Client, wait_for
from tests.service.examples import DICE, PUMPS
from tests.service.proxy import Proxy
from tests.support import run_command


@pytest.mark.parametrize(
    ("settings", "limit"), [({"retain_available": "false"}, "retains nothing"), ({"max_qos": 0}, "only QoS 0")]
)
def test_the_terms_of_connack_are_kept(start_mosquitto, start, logs, settings, limit):
    broker = start_mosquitto(**settings)
    running = start(broker, {"pumps": PUMPS})
    with Client(broker.port) as client:
        client.watch("beliefs/pumps/a/#")
        client.send([("pumps/a", str(noise)) for noise in [0] * 9 + [5] * 9], qos=0)
        client.estimate("beliefs/pumps/a", 18)
        wait_for(lambda: client.on("beliefs/pumps/a/segments"))
    (entry,) = logs("the broker limits the guarantee")
    assert limit in entry["limit"] and running.stats.connections == 1


def test_watch_shows_estimates_that_the_broker_does_not_retain(start_mosquitto, start):
    broker = start_mosquitto(retain_available="false")
    start(broker, {"dice": DICE})
    with Client(broker.port) as client:
        client.watch("beliefs/dice/a")
        client.send([("dice/a", "six")])
        client.estimate("beliefs/dice/a")
    wait_for(lambda: "dice\ta\tloaded" in run_command("watch", "--broker", broker.url, "--seconds", 1.5).stdout)


def test_readings_at_qos_0_are_noticed_once(mosquitto, client, start, logs):
    start(mosquitto, {"dice": DICE, "pumps": PUMPS})
    client.watch("beliefs/dice/a")
    client.send([("pumps/a", "0")])
    client.send([("dice/a", "six")] * 3, qos=0)
    client.estimate("beliefs/dice/a", 3)
    (entry,) = logs("readings come at QoS 0, so those sent while the service is stopped are lost unseen")
    assert entry["inputs"] == ["dice.roll"] and "queue_qos0_messages" in entry["hint"]


def test_an_acl_that_denies_our_writes_fails_readiness(start_mosquitto, start, logs, tmp_path):
    (tmp_path / "acl").write_text("topic read #\n")
    service = start(start_mosquitto(acl_file=tmp_path / "acl"), {"dice": DICE}, wait=False).service
    wait_for(lambda: logs("ready") and service.denied == ["beliefs/_status"])
    assert not service.ready


def test_simulate_reconnects_and_loses_nothing(mosquitto, client):
    client.watch("plant/#")
    with Proxy(mosquitto.port) as proxy:
        options = "--broker", proxy.url, "--entities", 1, "--duration", 100, "--rate", 100
        sending = threading.Thread(target=run_command, args=["simulate", "machines", *options])
        sending.start()
        wait_for(lambda: client.seen["plant/press-1"])
        proxy.cut()
        sending.join()
    wait_for(lambda: {each["n"] for each in client.on("plant/press-1")} == set(range(1, 101)))
