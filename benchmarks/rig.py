"""A mosquitto with one consumer on it, and a client to feed it and hear its answers."""

import asyncio
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import asynccontextmanager
from pathlib import Path

import orjson

from benchmarks.node_peers import PEERS
from benchmarks.scripts import RESULT, STATUS
from stream.config.broker import Broker
from stream.mqtt.connection import connect
from tests.brokers import Mosquitto, find_mosquitto


class Rig:
    def __init__(self, folder, broker, link):
        self.folder, self.broker, self.link = folder, broker, link
        self.process, self.latest = None, {}

    async def start_script(self, name):
        if name in PEERS:
            await self._start(*PEERS[name](self.broker.port, self.folder))
        else:
            await self._start(sys.executable, "-m", "benchmarks.scripts", name, str(self.broker.port))

    async def start_service(self, estimators, **settings):
        config = {"broker": self.broker.url, "dashboard": "127.0.0.1:0", "estimators": estimators} | settings
        (self.folder / "config.yaml").write_text(json.dumps(config))
        await self._start(sys.executable, "-m", "stream", "run", self.folder / "config.yaml", "--log-level", "error")

    async def _start(self, *command):
        self.process = subprocess.Popen(command)  # noqa: ASYNC220
        self.latest.pop(STATUS, None)
        await self.hear(lambda: self.latest.get(STATUS) == b"online")

    async def hear(self, condition):
        async with asyncio.timeout(300):
            while not condition():
                self.latest.update((each.topic, each.payload) for each in (await self.link.receive()).messages)

    async def answer(self, topic, readings=0):
        """The newest answer on a topic, once it counts so many readings."""
        await self.hear(
            lambda: topic in self.latest and orjson.loads(self.latest[topic]).get("readings", 0) >= readings
        )
        return orjson.loads(self.latest[topic])

    async def send(self, messages):
        for topic, payload in messages:
            if len(self.link.unacknowledged) >= self.link.window:
                self.link.write()
                await self.link.flush()
            self.link.queue_reliably(topic, payload, retain=False)
        self.link.write()
        await self.link.flush()

    async def drain(self, messages, last_topic):
        """Seconds to work off these messages as a backlog, until the answer to the last of them."""
        await self.link.listen([last_topic])
        self.process.send_signal(signal.SIGSTOP)
        await self.send(messages)
        began = time.perf_counter()
        self.process.send_signal(signal.SIGCONT)
        await self.answer(last_topic)
        return time.perf_counter() - began

    def usage(self):
        """The consumer's seconds of CPU and its resident bytes."""
        import psutil

        process = psutil.Process(self.process.pid)
        return sum(process.cpu_times()[:2]), process.memory_info().rss

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()


@asynccontextmanager
async def rig(*watched):
    if not find_mosquitto():
        sys.exit("This benchmark needs mosquitto on PATH.")
    # Beside the checkout, since the temporary folder may be in memory, where a commit costs nothing.
    with (
        tempfile.TemporaryDirectory(prefix=".benchmark-", dir=os.getcwd()) as folder,
        Mosquitto(folder, persistence="false") as broker,
    ):
        async with connect(Broker.parse(broker.url)) as link:
            await link.listen([STATUS, *(RESULT + entity for entity in watched)])
            setup = Rig(Path(folder), broker, link)
            try:
                yield setup
            finally:
                setup.kill()
