"""The guarantee on each broker that can be installed. In CI, one that is missing is a failure."""

import os
import random
import time
from itertools import count

import pytest

from stream.config.broker import Broker
from tests.brokers import Client, Mosquitto, ServiceProcess, wait_for
from tests.partners.servers import ActiveMq, Aedes, Ejabberd, Nats, RabbitMq
from tests.recorder.test_record import record_briefly
from tests.service.examples import DICE
from tests.service.proxy import Proxy

KILLS = int(os.environ.get("KILLS", 4))
BROKERS = [Mosquitto, Nats, RabbitMq, ActiveMq, Aedes, Ejabberd]
_numbers = count()


@pytest.fixture(
    scope="module",
    params=[pytest.param(kind, id=kind.__name__, marks=pytest.mark.xdist_group(kind.__name__)) for kind in BROKERS],
)
def broker(request, tmp_path_factory):
    if missing := getattr(request.param, "missing", list)():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{missing} must be installed")
    with request.param(tmp_path_factory.mktemp("broker")) as server:
        yield server


class Site:
    """A service behind a proxy, on topics of its own."""

    def __init__(self, broker, proxy, client, folder):
        self.proxy, self.client, self.root = proxy, client, f"site{next(_numbers)}"
        login = dict(zip(["username", "password"], getattr(broker, "login", None) or (), strict=False))
        estimator = DICE | {"topic": f"{self.root}/in", "entity": "{name}", "publish": "every"}
        client.watch(f"{self.root}/out/dice/+")
        config = {"broker": {"url": proxy.url} | login, "prefix": f"{self.root}/out", "estimators": {"dice": estimator}}
        self.service = ServiceProcess(folder, config)

    def send(self, numbers, name="a"):
        (field,) = DICE["inputs"]
        self.client.send([(f"{self.root}/in", {"name": name, field: "six", "n": n}) for n in numbers])

    def settles_at(self, readings):
        self.client.estimate(f"{self.root}/out/dice/a", readings)
        time.sleep(2.5)  # NATS resends after 2 s here.
        return self.client.estimate(f"{self.root}/out/dice/a")["readings"] == readings

    def alarms(self):
        return [
            line
            for line in self.service.log.read_text().splitlines()
            if '"level": "error"' in line.replace('":"', '": "')
        ]


@pytest.fixture
def site(broker, tmp_path):
    with Proxy(broker.port) as proxy, Client(broker.port, getattr(broker, "login", None)) as client:
        site = Site(broker, proxy, client, tmp_path)
        yield site
        site.service.kill()


def test_distinct_readings_count_once_through_kills_and_lost_acknowledgements(site):
    rng, sent = random.Random(1), 0

    def send():
        nonlocal sent
        site.send(range(sent, sent := sent + rng.randint(1, 40)))

    for _ in range(KILLS):
        send()
        time.sleep(rng.choice([0, 0.1, 1.3]))
        site.proxy.swallow_upstream = rng.random() < 0.8
        send()
        time.sleep(rng.uniform(0, 0.2))
        site.service.kill()
        site.proxy.cut()
        send()
        site.service.start()
    assert site.settles_at(sent) and site.alarms() == []


def test_real_repeats_all_count_and_a_clean_restart_raises_no_alarm(site):
    for end in (site.service.kill, site.service.kill, site.service.stop):
        time.sleep(0.5)
        end()
        time.sleep(0.5)
        site.send([0] * 5)
        site.service.start()
    assert site.settles_at(15) and site.alarms() == []


def test_no_entitys_name_ends_every_connection(site):
    site.send([0], "Pump 1.2")
    topics = [f"{site.root}/out/dice/{level}" for level in ("Pump 1.2", "Pump%201%2E2", "Pump 1/2")]
    site.client.watch(f"{site.root}/out/#")
    wait_for(lambda: site.send([1], "Pump 1.2") or time.sleep(0.2) or any(site.client.seen[each] for each in topics))
    site.send(range(3))
    assert site.settles_at(3)


async def test_a_recorder_that_comes_back_raises_no_alarm(broker, tmp_path, logs):
    login = dict(zip(["username", "password"], getattr(broker, "login", None) or (), strict=False))
    for _ in range(3):
        assert await record_briefly(Broker(url=f"mqtt://127.0.0.1:{broker.port}", **login), tmp_path / "feed") == []
    assert not logs("the broker forgot our session")
