"""Real brokers on loopback, a small client, and the service as a process."""

import asyncio
import getpass
import json
import os
import shutil
import socket
import subprocess
import sys
import threading
import time
from collections import defaultdict
from pathlib import Path

import paho.mqtt.client as mqtt
import pytest

PATIENCE = float(os.environ.get("TEST_PATIENCE", 120))  # A cold start compiles the kernels, perhaps on a busy machine.


def wait_for(condition, seconds=PATIENCE, what="a condition"):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for {what}")
        time.sleep(0.01)
    return value


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def accepts(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def find_mosquitto():
    """Debian puts it in a folder that is not on an ordinary user's PATH."""
    return shutil.which("mosquitto") or shutil.which("mosquitto", path="/usr/sbin:/usr/local/sbin")


class Running:
    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()


class Mosquitto(Running):
    """Set up as the guarantee needs, unless `settings` say otherwise."""

    def __init__(self, folder, program=None, **settings):
        self.program = program or find_mosquitto()
        self.port = free_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        self.file = Path(folder) / f"mosquitto-{self.port}.conf"
        settings = {
            "listener": f"{self.port} 127.0.0.1",
            "user": getpass.getuser(),
            "allow_anonymous": "true",
            "max_queued_messages": 0,
            "max_inflight_messages": 1000,
            "set_tcp_nodelay": "true",
            "persistence": "true",
            "persistence_location": f"{folder}/",
            "persistence_file": f"mosquitto-{self.port}.db",
        } | settings
        self.file.write_text("".join(f"{key} {value}\n" for key, value in settings.items()))
        self.start()

    def start(self):
        self.process = subprocess.Popen([self.program, "-c", self.file], stderr=subprocess.DEVNULL)
        wait_for(lambda: self.process.poll() is not None or accepts(self.port), what="mosquitto")
        assert self.process.poll() is None, f"mosquitto refused {self.file}"

    def stop(self):
        # It misses a signal that comes just as it starts.
        wait_for(lambda: self.process.terminate() or self.process.poll() is not None, what="mosquitto to stop")

    def kill(self):
        self.process.kill()
        self.process.wait()


class Embedded(Running):
    """The demo's broker, on a thread of its own."""

    def __init__(self, websockets=False):
        self.url = None
        self.thread = threading.Thread(target=asyncio.run, args=[self._serve(websockets)], daemon=True)
        self.thread.start()
        wait_for(lambda: self.url, what="the embedded broker")

    async def _serve(self, websockets):
        from stream.service.embedded import embedded_broker

        self.loop, self.stopping = asyncio.get_running_loop(), asyncio.Event()
        async with embedded_broker(websockets=websockets) as broker:
            self.port, self.url = broker.port, broker.url
            await self.stopping.wait()

    def stop(self):
        self.loop.call_soon_threadsafe(self.stopping.set)
        self.thread.join()


class Client(Running):
    """Keeps all that it receives, by topic. Its session outlasts a restart of the broker."""

    def __init__(self, port, login=None):
        self.seen = defaultdict(list)
        self.granted = set()
        self.paho = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2, f"test-{os.urandom(6).hex()}", clean_session=False)
        self.paho.on_message = lambda _client, _data, message: self.seen[message.topic].append(message.payload)
        self.paho.on_subscribe = lambda _client, _data, packet_id, *_: self.granted.add(packet_id)
        self.paho.max_inflight_messages_set(0)
        self.paho.reconnect_delay_set(0.05, 0.2)
        if login:
            self.paho.username_pw_set(*login)
        self.paho.connect("127.0.0.1", port)
        self.paho.loop_start()
        wait_for(self.paho.is_connected, what="the test client to connect")

    def watch(self, *filters):
        _, packet_id = self.paho.subscribe([(topic, 1) for topic in filters])
        wait_for(lambda: packet_id in self.granted, what="a subscription")

    def send(self, messages, retain=False, qos=1):
        """Returns once the broker has them all. A payload that is not text or bytes goes as JSON."""
        for count, (topic, payload) in enumerate(messages, 1):
            payload = payload if isinstance(payload, str | bytes) else json.dumps(payload)
            sent = self.paho.publish(topic, payload, qos, retain)
            if count % 500 == 0 or count == len(messages):
                sent.wait_for_publish(PATIENCE)

    def on(self, topic):
        return [json.loads(payload) for payload in self.seen[topic][:] if payload]

    def estimate(self, topic, readings=1):
        """The newest estimate on a topic, once it counts at least so many readings."""

        def newest():
            estimate = json.loads(b"".join(self.seen[topic][-1:]) or "null")
            return estimate and estimate["readings"] >= readings and estimate

        return wait_for(newest, what=f"{readings} readings on {topic}")

    def stop(self):
        self.paho.disconnect()
        self.paho.loop_stop()


class ServiceProcess(Running):
    """`beliefstream run`, with no dashboard unless the config asks for one. Returns once it is subscribed."""

    def __init__(self, folder, config, wait=True):
        self.file, self.log = Path(folder) / "config.yaml", Path(folder) / "service.log"
        self.file.write_text(json.dumps({"dashboard": False} | config))
        self.start(wait)

    def start(self, wait=True):
        before = len(self.logged("ready"))
        with self.log.open("a") as log:
            command = [sys.executable, "-m", "stream", "run", self.file]
            self.process = subprocess.Popen(command, stdout=log, stderr=log)
        if wait:
            wait_for(lambda: self.process.poll() is not None or self.logged("ready")[before:], what="the service")
            assert self.process.poll() is None, self.log.read_text()[-3000:]

    def logged(self, event):
        lines = self.log.read_text().splitlines() if self.log.exists() else []
        entries = [json.loads(line) for line in lines if line.startswith("{") and line.endswith("}")]
        return [entry for entry in entries if entry["event"] == event]

    def stop(self):
        self.process.terminate()
        return self.process.wait(PATIENCE)

    def kill(self):
        self.process.kill()
        self.process.wait()


@pytest.fixture
def start_mosquitto(tmp_path):
    """Starts a mosquitto with the settings given."""
    if not find_mosquitto():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("mosquitto is not on PATH")
    started = []

    def start(**settings):
        started.append(Mosquitto(tmp_path, **settings))
        return started[-1]

    yield start
    for broker in started:
        broker.kill()


@pytest.fixture
def mosquitto(start_mosquitto):
    return start_mosquitto()


@pytest.fixture
def embedded():
    with Embedded() as broker:
        yield broker


@pytest.fixture
def client(mosquitto):
    with Client(mosquitto.port) as client:
        yield client
