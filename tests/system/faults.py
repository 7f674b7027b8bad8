"""Kills the service, cuts its connection and restarts the broker under load, and compares the end with a replay.

python -m tests.system.faults --kills 200 --protocol 5 --mosquitto /usr/sbin/mosquitto
"""

import argparse
import json
import math
import os
import random
import signal
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from collections import Counter
from itertools import islice
from pathlib import Path

from stream.cli.main import main as beliefstream
from stream.store import partition
from stream.store.recovery import read_engine
from tests.brokers import Client, Mosquitto, Running, wait_for
from tests.service.examples import ALL_KINDS, mixed_feed
from tests.service.proxy import Proxy
from tests.support import replay

ROOT = Path(__file__).parents[2]


def fork_services(config):
    """Runs the service once for each line read. Forking from a warm process puts the time into faults, not imports."""
    import stream.cli.run  # noqa: F401

    partition._LONGEST_REPLAY = 0.02  # So that kills fall on snapshots too.
    replay({"estimators": ALL_KINDS}, list(islice(mixed_feed(0), 300))).engine.take_changes()
    for _ in sys.stdin:
        if not (child := os.fork()):
            try:
                os._exit(beliefstream(["run", config]))
            except BaseException:
                traceback.print_exc()
                os._exit(1)
        print(child, flush=True)
        os.waitid(os.P_PID, child, os.WEXITED | os.WNOWAIT)  # Its id stays its own until the kill has been sent.
        sys.stdin.readline()
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)


class Victim(Running):
    def __init__(self, folder, config):
        (folder / "config.yaml").write_text(json.dumps(config))
        self.log, self.pid = folder / "service.log", None
        code = f"from tests.system.faults import fork_services; fork_services({str(folder / 'config.yaml')!r})"
        with self.log.open("w") as log:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": log}
            self.parent = subprocess.Popen([sys.executable, "-c", code], cwd=ROOT, text=True, bufsize=1, **pipes)

    def ask(self):
        self.parent.stdin.write("\n")
        return int(self.parent.stdout.readline())

    def start(self):
        self.pid = self.ask()

    def end(self, how):
        os.kill(self.pid, how)
        self.pid = None
        return self.ask()

    def stop(self):
        if self.pid:
            self.end(signal.SIGKILL)
        self.parent.communicate()


class Load(threading.Thread, Running):
    """Publishes all the time, except while the broker restarts: a publisher's own retries need ids to be told apart."""

    def __init__(self, client, seed):
        super().__init__(daemon=True)
        self.client, self.feed, self.sent = client, mixed_feed(seed), []
        self.turn, self.stopping = threading.Lock(), threading.Event()
        self.start()

    def run(self):
        while not self.stopping.wait(0.01):
            with self.turn:
                messages = list(islice(self.feed, 25))
                self.client.send(messages)
                self.sent += messages

    def stop(self):
        self.stopping.set()
        self.join()


def torment(folder, kills, protocol="5", program=None, seed=0):
    """Returns what was done. Raises AssertionError if anything was lost or counted twice."""
    rng, done = random.Random(seed), Counter()
    with Mosquitto(folder, program) as broker, Proxy(broker.port) as proxy, Client(broker.port) as client:
        config = {"broker": {"url": proxy.url, "protocol": protocol}, "dashboard": False, "estimators": ALL_KINDS}
        client.watch("beliefs/_status", "beliefs/+/+", "beliefs/+/+/segments")

        def onlines():
            return client.seen["beliefs/_status"].count(b"online")

        with Victim(folder, config) as victim:
            victim.start()
            wait_for(onlines, what="the first start")
            with Load(client, seed) as load:
                for kill in range(kills):
                    time.sleep(rng.uniform(0, 0.3))
                    if kill % 2 == 0:
                        proxy.swallow_upstream = rng.random() < 0.7
                        time.sleep(rng.uniform(0, 0.1))
                        proxy.cut()
                        done["cuts"] += 1
                        time.sleep(rng.uniform(0, 0.3))
                    if kill % 5 == 1:
                        with load.turn:
                            broker.stop()
                            wait_for(lambda: not client.paho.is_connected())
                            broker.start()
                            wait_for(client.paho.is_connected)
                        done["broker restarts"] += 1
                        time.sleep(rng.uniform(0, 0.5))
                    proxy.swallow_upstream = rng.random() < 0.3
                    time.sleep(rng.uniform(0, 0.05))
                    assert victim.end(signal.SIGKILL) == -signal.SIGKILL, victim.log.read_text()[-3000:]
                    proxy.cut()
                    done["kills"] += 1
                    before = onlines()
                    victim.start()
                    if rng.random() < 0.8:  # The rest may be killed while they recover.
                        wait_for(lambda before=before: onlines() > before, what="a restart")
            expected = replay({"estimators": ALL_KINDS}, load.sent, finish=False)
            _compare_publications(expected, client, done)
            assert victim.end(signal.SIGTERM) == 0
    _compare_states(expected.engine, read_engine(folder / "beliefstream.db"))
    errors = [line for line in victim.log.read_text().splitlines() if '"error"' in line and "no connection" not in line]
    assert not errors, errors[:3]
    return done + Counter(messages=len(load.sent))


def _compare_publications(expected, client, done):
    for name, estimator in expected.engine.estimators.items():
        for entity in estimator.entities:
            topic = f"beliefs/{name}/{entity}"
            client.estimate(topic, expected.engine.estimate(name, entity)["readings"])
            revisions = [estimate["revision"] for estimate in client.on(topic)]
            assert revisions == sorted(revisions), topic
            if runs := [(s["first"], s["last"], s["state"]) for s in expected.on(f"{name}/{entity}/segments")]:
                seen = client.seen[f"{topic}/segments"]
                wait_for(lambda seen=seen, runs=runs: len(set(seen)) >= len(runs), what=f"the segments of {topic}")
                distinct = [json.loads(payload) for payload in dict.fromkeys(seen)]
                assert [(s["first"], s["last"], s["state"]) for s in distinct] == runs, topic
                done.update({"segments": len(runs), "segments repeated": len(seen) - len(runs)})


def _compare_states(expected, found):
    for name, estimator in expected.estimators.items():
        assert set(found.estimators[name].entities) == set(estimator.entities)
        for entity in estimator.entities:
            ours, theirs = found.estimate(name, entity), expected.estimate(name, entity)
            assert (ours["readings"], ours["revision"]) == (theirs["readings"], theirs["revision"]), (ours, theirs)
            for key in ("probability", "success"):
                assert math.isclose(ours.get(key, 0), theirs.get(key, 0), rel_tol=1e-9), (ours, theirs)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--protocol", choices=["5", "3.1.1"], default="5")
    parser.add_argument("--mosquitto", metavar="PROGRAM")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        counts = torment(Path(scratch), args.kills, args.protocol, args.mosquitto, args.seed)
    print("Nothing lost, nothing counted twice:", ", ".join(f"{count:,} {what}" for what, count in counts.items()))
