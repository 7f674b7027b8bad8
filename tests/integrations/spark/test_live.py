"""From mosquitto through a cluster of executor processes and back, while parts of it are killed.

The tests take turns with one cluster. After each fault, all that was ever published is held against one engine that
is given the same log.
"""

import json
import os
import random
import signal
import subprocess
import sys
import time
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path

import psutil
import pytest

from stream import Engine, load_config
from stream.recordings.feed import Feed
from tests.brokers import Client, Mosquitto, wait_for
from tests.examples import LOT, config_of
from tests.integrations.spark import fleet
from tests.support import run_command

PATIENCE = 600
UNHEARD = ("elsewhere/n1", "beliefs/_command/lot")
DEPLOY = Path(__file__).parents[3] / "deploy" / "spark"


def processes_of(session):
    """The command lines, by id, of the living processes in a session."""
    found = {}
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            state, _, _, their_session, *_ = (folder / "stat").read_text().rpartition(")")[2].split()
            if int(their_session) == session and state != "Z":
                found[int(folder.name)] = (folder / "cmdline").read_text()
    return found


def kill(ids):
    for each in ids:
        with suppress(ProcessLookupError):
            os.kill(each, signal.SIGKILL)


def addresses_listened_on(session):
    found = set()
    for each in processes_of(session):
        with suppress(psutil.Error):
            sockets = psutil.Process(each).net_connections()
            found |= {ip_address(one.laddr.ip) for one in sockets if one.status == psutil.CONN_LISTEN}
    return {str(getattr(address, "ipv4_mapped", None) or address) for address in found}


class Deployment:
    def __init__(self, folder, broker, client):
        self.folder, self.client, self.rng, self.sessions = folder, client, random.Random(9), []
        self.file, self.output, self.log = folder / "config.yaml", folder / "output.txt", folder / "log"
        self.file.write_text(json.dumps(fleet.settings(folder, "every") | {"broker": broker.url}))
        self.sent = 0
        client.watch("beliefs/#")
        self.spawn([sys.executable, "-m", "stream", "record", self.file, "--folder", self.log, "--roll", "2s"])
        wait_for(lambda: '"recording"' in self.output.read_text(), what="the recorder")

    def spawn(self, command, **environment):
        with self.output.open("a") as output:
            process = subprocess.Popen(
                command, stdout=output, stderr=output, start_new_session=True, env=os.environ | environment
            )
        self.sessions.append(process)
        return process

    def start(self, executors, submit=False):
        master, options = f"local-cluster[{executors},1,1024]", ["--log", self.log]
        if not self.sent:  # After that, the checkpoint knows.
            options += ["--shards", "16"]
        if submit:
            path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
            command = [DEPLOY / "submit.sh", master, self.file, *options]
            self.driver = self.spawn(command, PATH=path, EXECUTOR_MEMORY="1g")
        else:
            self.driver = self.spawn([sys.executable, "-m", "stream", "run", self.file, "--spark", master, *options])

    def executors(self):
        return [each for each, line in processes_of(self.driver.pid).items() if "ExecutorBackend" in line]

    def send(self, bursts):
        for _ in range(bursts):
            self.client.send(burst := list(fleet.traffic(self.rng, 25)))
            self.sent += sum(topic not in UNHEARD for topic, _ in burst)
            time.sleep(0.1)

    def send_until_published(self):
        """Returns while a micro-batch is being sent, so that a fault comes before its commit."""
        before = self.heard()
        self.send(10)
        self.wait(lambda: self.heard() > before)

    def heard(self):
        return sum(len(each) for topic, each in list(self.client.seen.items()) if "/_" not in topic)

    def wait(self, condition):
        try:
            wait_for(lambda: self.driver.poll() is not None or condition() or time.sleep(0.1), PATIENCE)
        finally:
            print(self.output.read_text()[-5000:])
        assert self.driver.poll() is None

    def check(self):
        self.send(5)
        config = load_config(self.file)

        def logged():
            return [message for batch in Feed([self.log], config) for message in batch]

        wait_for(lambda: json.loads((self.log / ".recorder.json").read_text())["offset"] >= self.sent)
        messages = wait_for(lambda: len(found := logged()) == self.sent and found)
        # Steps, holds and drift go on with no message to move them.
        engine = Engine(config)
        outputs = [engine.process(messages, messages[-1].time + 4)]
        least = fleet.published(outputs)
        assert {topic.split("/")[1] for topic in least} == set(config.estimators)
        self.wait(lambda: all(len(self.published(topic)) >= len(without_repeats(least[topic])) for topic in least))
        spread = {topic: self.published(topic) for topic in list(self.client.seen) if "/_" not in topic}
        alone = fleet.published([*outputs, engine.process([], time.time())])
        for topic, payloads in spread.items():
            assert payloads == without_repeats(alone.get(topic, []))[: len(payloads)], topic

    def published(self, topic):
        """Segments and events may come twice, unchanged. An estimate that did would break the comparison."""
        payloads = fleet.by_topic((topic, each) for each in self.client.seen[topic][:]).get(topic, [])
        may_repeat = topic.endswith(("/segments", "/events")) or "/shadow/" in topic
        return without_repeats(payloads) if may_repeat else payloads

    def end(self):
        for process in self.sessions:
            wait_for(lambda session=process.pid: kill(left := processes_of(session)) or not left)
            process.wait()


def without_repeats(payloads):
    """The clearing of a topic has no revision, and is left out."""
    return list({json.dumps(payload): payload for payload in payloads if payload}.values())


def test_run_keeps_its_own_log(tmp_path, mosquitto, client):
    (file := tmp_path / "config.yaml").write_text(json.dumps(config_of(LOT, broker=mosquitto.url)))
    client.watch("beliefs/#")
    command = [sys.executable, "-m", "stream", "run", file, "--spark", "local[1]", "--shards", "2"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True) as driver:
        try:
            wait_for(lambda: b"online" in client.seen["beliefs/_status"], PATIENCE)
            client.send([("lot/a", "ok")] * 3)
            wait_for(lambda: driver.poll() is not None or client.on("beliefs/e/a"), PATIENCE)
            assert client.estimate("beliefs/e/a", 3)["readings"] == 3
            assert addresses_listened_on(driver.pid) == {"127.0.0.1"}
            driver.terminate()
            lines = driver.communicate(timeout=PATIENCE)[1].splitlines()
            assert "ready" in [json.loads(line)["event"] for line in lines]
        finally:
            kill(processes_of(driver.pid))
    assert driver.returncode == 0
    assert "beliefs are in Spark's checkpoint" in run_command("state", "list", file, status=2).stderr
    assert (tmp_path / "beliefstream.spark").stat().st_mode & 0o077 == 0
    wait_for(lambda: client.seen["beliefs/_status"][-1] == b"offline")


@pytest.fixture(scope="module")
def deployment(tmp_path_factory):
    folder = tmp_path_factory.mktemp("live")
    with Mosquitto(folder) as broker, Client(broker.port) as client:
        deployment = Deployment(folder, broker, client)
        try:
            deployment.start(executors=2)
            deployment.send_until_published()
            yield deployment
        finally:
            deployment.end()


def test_an_executor_is_killed(deployment):
    deployment.wait(lambda: len(deployment.executors()) == 2)
    deployment.send_until_published()
    deployment.send(5)
    kill(victims := deployment.executors()[:1])
    deployment.send(10)
    deployment.check()
    assert victims[0] not in deployment.executors()


def test_the_driver_is_killed(deployment):
    deployment.send_until_published()
    jvm = [each for each, line in processes_of(deployment.driver.pid).items() if "SparkSubmit" in line]
    kill([deployment.driver.pid, *jvm])
    deployment.driver.wait()
    wait_for(lambda: deployment.client.seen["beliefs/_status"][-1] == b"offline")
    deployment.send(10)
    deployment.start(executors=2)
    deployment.check()
    deployment.wait(lambda: len(deployment.executors()) == 2)


def test_a_restart_with_three_executors_through_spark_submit(deployment):
    deployment.send_until_published()
    deployment.driver.terminate()
    assert deployment.driver.wait(PATIENCE) == 0
    wait_for(lambda: not processes_of(deployment.driver.pid), PATIENCE, "Spark's processes to end")
    deployment.send(10)
    deployment.start(executors=3, submit=True)
    deployment.check()
    deployment.wait(lambda: len(deployment.executors()) == 3)
    assert addresses_listened_on(deployment.driver.pid) == {"127.0.0.1"}
