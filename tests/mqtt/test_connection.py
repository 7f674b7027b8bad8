"""Every way to reach a broker."""

import asyncio
import ssl
import subprocess

import pytest

from stream.config.broker import Broker
from stream.errors import BrokerError, ConfigError
from stream.mqtt.connection import connect, stay_connected
from tests.brokers import Client, Embedded, free_port, wait_for
from tests.service.examples import DICE
from tests.service.proxy import Proxy

PAYLOADS = [b"", b"x", bytes(127), bytes(range(256)) * 70, b"y" * 3_000_000]


async def echo(settings, payloads=PAYLOADS[:4]):
    async with asyncio.timeout(30), connect(Broker.model_validate(settings)) as link:
        await link.listen(["é/#"])
        for payload in payloads:
            await link.deliver("é/1", payload)
        link.send([("é/0", payload) for payload in payloads])
        received = []
        while len(received) < 2 * len(payloads):
            received += (await link.receive()).messages
        await link.flush()
        for topic in ("é/0", "é/1"):
            assert [message.payload for message in received if message.topic == topic] == payloads
        return "5" if link.v5 else "3.1.1"


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    """An authority, and certificates that it has signed for the server and the client."""
    folder = tmp_path_factory.mktemp("keys")
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -days 2"
    request += " -subj /CN={0} -keyout {0}.key -out {0}.pem"
    signed = " -CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1"
    commands = (
        request.format("ca") + " -nodes -addext keyUsage=keyCertSign",
        request.format("server") + signed + " -nodes",
        request.format("client") + signed + " -passout pass:opensesame",
    )
    for command in commands:
        subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    return folder


@pytest.fixture
def tls(keys):
    return {"cafile": keys / "ca.pem", "certfile": keys / "server.pem", "keyfile": keys / "server.key"}


@pytest.mark.parametrize(("protocol", "used"), [("auto", "5"), (5, "5"), ("3.1.1", "3.1.1")])
async def test_payloads_of_every_size_come_back_whole(mosquitto, protocol, used):
    assert await echo({"url": mosquitto.url, "protocol": protocol}, PAYLOADS) == used


async def test_a_broker_without_mqtt_5(embedded):
    assert await echo(embedded.url) == "3.1.1"


async def test_websockets():
    with Embedded(websockets=True) as broker:
        await echo({"url": broker.url, "protocol": "3.1.1"})


def test_the_service_on_the_embedded_broker(embedded, start):
    running = start({"url": embedded.url, "protocol": "3.1.1"}, {"dice": DICE})
    with Client(embedded.port) as client:
        client.watch("beliefs/dice/a")
        client.send([("dice/a", "six")] * 3)
        assert client.estimate("beliefs/dice/a", 3)["readings"] == 3
    assert not running.stats.lost


async def test_tls_is_verified_unless_that_is_turned_off(start_mosquitto, keys, tls):
    port = start_mosquitto(**tls).port
    url = f"mqtts://127.0.0.1:{port}"
    await echo({"url": url, "ca": keys / "ca.pem"}, PAYLOADS)
    await echo({"url": url, "verify": False})
    for wrong in (url, {"url": f"mqtts://localhost:{port}", "ca": keys / "ca.pem"}):
        with pytest.raises(BrokerError, match=r"certificate verify failed.*`ca`"):
            await echo(wrong)
    with pytest.raises(BrokerError, match="use mqtts://"):
        await echo(f"mqtt://127.0.0.1:{port}")


async def test_websockets_over_tls(keys):
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(keys / "server.pem", keys / "server.key")
    with Embedded(websockets=True) as broker, Proxy(broker.port, context) as proxy:
        settings = {"url": f"wss://127.0.0.1:{proxy.port}", "protocol": "3.1.1"}
        await echo(settings | {"ca": keys / "ca.pem"}, [*PAYLOADS[:4], b"z" * 300_000])
        with pytest.raises(BrokerError, match="certificate verify failed"):
            await echo(settings)


async def test_client_certificates(start_mosquitto, keys, tls):
    settings = {
        "url": f"mqtts://127.0.0.1:{start_mosquitto(**tls, require_certificate='true').port}",
        "ca": keys / "ca.pem",
    }
    with pytest.raises(BrokerError):
        await echo(settings)
    settings |= {"certificate": keys / "client.pem", "key": keys / "client.key"}
    with pytest.raises(ConfigError, match="key_password"):
        await echo(settings)
    await echo(settings | {"key_password": "opensesame"})


async def test_passwords(tmp_path, start_mosquitto):
    subprocess.run(["mosquitto_passwd", "-b", "-c", tmp_path / "users", "ann", "open/sesame"], check=True)  # noqa: ASYNC221
    port = start_mosquitto(allow_anonymous="false", password_file=tmp_path / "users").port
    await echo(f"mqtt://ann:open%2Fsesame@127.0.0.1:{port}")
    with pytest.raises(BrokerError, match="Not authorized") as caught:
        await echo(f"mqtt://ann:hunter2@127.0.0.1:{port}")
    assert "hunter2" not in str(caught.value)


async def test_nobody_there():
    with pytest.raises(BrokerError, match=r"cannot connect to mqtt://127\.0\.0\.1:\d+: .*refused"):
        await echo(f"mqtt://127.0.0.1:{free_port()}")


def test_the_service_waits_for_a_broker_that_is_down(mosquitto, start, logs):
    mosquitto.stop()
    running = start(mosquitto, {"dice": DICE}, wait=False)
    wait_for(lambda: logs("no connection; still trying"))
    assert not running.service.ready
    mosquitto.start()
    running.wait_ready()


def test_a_silent_broker_is_given_up_on(mosquitto, start):
    with Proxy(mosquitto.port) as proxy:
        running = start({"url": proxy.url, "keepalive": "1s"}, {"dice": DICE})
        proxy.swallow_upstream = True
        wait_for(lambda: not running.service.ready)
        proxy.cut()
        running.wait_ready()


async def test_a_stop_is_heeded_whenever_it_comes_as_the_connection_breaks(mosquitto):
    async def use(link):
        link.abort()
        broken.set()
        await link.receive()

    broken = asyncio.Event()
    for turns in range(8):
        broken.clear()
        task = asyncio.create_task(stay_connected(Broker.parse(mosquitto.url), None, use))
        await broken.wait()
        for _ in range(turns):
            await asyncio.sleep(0)
        task.cancel()
        await asyncio.wait([task], timeout=10)
        assert task.cancelled(), turns
