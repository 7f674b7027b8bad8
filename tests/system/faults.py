"""Does all that can happen to a service under load, and compares the end with a replay.

It kills, freezes and reloads the service, steps its clock, cuts its connection and restarts the broker.

python -m tests.system.faults --kills 200 --protocol 5 --mosquitto /usr/sbin/mosquitto
"""

import argparse
import json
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

from stream import parse_config
from stream.cli.main import main as beliefstream
from stream.engine import engine
from stream.estimators.kinds import kind_of
from stream.service import clock, consumer, service
from stream.store import partition
from tests.brokers import Client, Mosquitto, Running, wait_for
from tests.service.examples import ALL_KINDS, PUMPS, mixed_feed
from tests.service.proxy import Proxy
from tests.support import replay
from tests.system import oracle

ROOT = Path(__file__).parents[2]
UNTIMED = ALL_KINDS | {"pumps": PUMPS | {"cycle": {"rest": "quiet"}}}
TIMED = {"step": "125ms", "hold": "250ms", "expire": "30d", "alerts": {"noisy": {"state": "loud", "for": "250ms"}}}
ESTIMATORS = UNTIMED | {"stepped": UNTIMED["pumps"] | TIMED}
CLOCK_ERRORS = [0, 0, -7200, -3, 3, 7200, 31 * 86_400]


def _hurry(clock_file):
    """Shortens every wait, so that faults fall on snapshots, and that short freezes and steps count."""
    partition._LONGEST_REPLAY, engine._SAVING_CHUNK = 0.02, 2
    consumer._STALL, consumer._PULSE, consumer._PING_LASTS = 0.2, 0.05, 0.05
    clock._LASTING, clock._SETTING, service._CLOCK_CHECKS_APART = 0.1, 0.3, 0.03
    clock.system_time = lambda: time.time() + float(clock_file.read_text())


def fork_services(config):
    """Runs the service once for each line read. Forking from a warm process puts the time into faults, not imports."""
    import stream.cli.run  # noqa: F401

    _hurry(Path(config).with_name("clock"))
    warm = replay({"estimators": ESTIMATORS}, list(islice(mixed_feed(0), 300))).engine
    warm.take_changes()
    for estimator in warm.config.estimators.values():
        kind_of(estimator).warm_up()
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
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
        self.folder, self.log, self.pid = folder, folder / "service.log", None
        self.write("config.yaml", config)
        self.write("clock", 0)
        code = f"from tests.system.faults import fork_services; fork_services({str(folder / 'config.yaml')!r})"
        with self.log.open("w") as log:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": log}
            self.parent = subprocess.Popen([sys.executable, "-c", code], cwd=ROOT, text=True, bufsize=1, **pipes)

    def write(self, name, value):
        (self.folder / "draft").write_text(json.dumps(value))
        (self.folder / "draft").replace(self.folder / name)

    def disturb(self, rng, config, done):
        for what in rng.sample(["freezes", "reloads", "clock steps"] * 2, 3):
            if what == "freezes":
                os.kill(self.pid, signal.SIGSTOP)
                time.sleep(rng.uniform(0, 0.5))
                os.kill(self.pid, signal.SIGCONT)
            elif what == "reloads":
                passing = {name: ALL_KINDS[name[6:]] for name in rng.sample(["extra_dice", "extra_pumps"], 1)}
                self.write("config.yaml", config | {"estimators": ESTIMATORS | passing})
                os.kill(self.pid, signal.SIGHUP)
            else:
                self.write("clock", rng.choice(CLOCK_ERRORS))
            done[what] += 1
            time.sleep(rng.uniform(0, 0.25))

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
        config = {"broker": {"url": proxy.url, "protocol": protocol}, "dashboard": False, "estimators": ESTIMATORS}
        config["history"] = {"readings": "100d"}  # longer than the clock is ever wrong
        client.watch("beliefs/_status", "beliefs/+/+", "beliefs/+/+/segments", "beliefs/+/+/events")
        parsed = parse_config(config, folder)
        oracle.keep_every_entry(parsed.store)

        def onlines():
            return client.seen["beliefs/_status"].count(b"online")

        with Victim(folder, config) as victim:
            victim.start()
            wait_for(onlines, what="the first start")
            with Load(client, seed) as load:
                for kill in range(kills):
                    victim.disturb(rng, config, done)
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
            _await_the_end(client, load.sent)
            assert victim.end(signal.SIGTERM) == 0
            entries = oracle.entries_of(parsed.store)
            oracle.compare_messages(entries, load.sent)
            oracle.compare_beliefs(parsed.store, UNTIMED, load.sent)
            undisturbed = parse_config(config | {"store": "undisturbed.db"}, folder)
            oracle.compare_publications(oracle.run_undisturbed(undisturbed, entries), client, done)
    oracle.compare_stores(parsed, undisturbed)
    done["steps followed"] = victim.log.read_text().count("following the system clock")
    done["stalls noticed"] = victim.log.read_text().count("nothing was read for a while")
    errors = [line for line in victim.log.read_text().splitlines() if '"error"' in line and "no connection" not in line]
    assert not errors, errors[:3]
    return done + Counter(messages=len(load.sent))


def _await_the_end(client, sent):
    expected = replay({"estimators": UNTIMED}, sent, finish=False).engine
    for name, estimator in expected.estimators.items():
        for entity in estimator.entities:
            client.estimate(f"beliefs/{name}/{entity}", expected.estimate(name, entity)["readings"])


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
