import asyncio
import json
import re
import signal
import subprocess
import sys
from urllib.request import urlopen

import pytest

from simulators import SCENARIOS
from simulators.base import CONFIGS
from stream import load_config, parse_config
from stream.cli.demo_world import hastened
from stream.cli.playing import Brake
from tests.brokers import wait_for
from tests.support import run_command


def lines(text):
    return [json.loads(line) for line in text.splitlines()]


@pytest.mark.parametrize("example", sorted(path.stem for path in CONFIGS.glob("*.yaml")))
def test_init_writes_a_config_that_loads_and_never_overwrites(tmp_path, monkeypatch, example):
    monkeypatch.chdir(tmp_path)
    run_command("init", example)
    path = tmp_path / f"{example}.yaml"
    assert list(load_config(path).estimators) == [example]
    path.write_text("mine")
    assert "already exists" in run_command("init", example, status=2).stderr
    assert path.read_text() == "mine"


def test_a_recording_with_labels_and_its_truth(tmp_path):
    options = ["--entities", 1, "--duration", "5min", "--label", "is", "--truth", tmp_path / "truth.jsonl"]
    recorded = lines(run_command("simulate", "coins", "--start", "2030-01-01", *options).stdout)
    assert [line["tst"] for line in recorded] == list(range(1_893_456_000, 1_893_456_300))
    labels = [json.loads(line["payload"])["is"] for line in recorded]
    changes = [(second, label) for second, label in enumerate(labels) if not second or label != labels[second - 1]]
    assert [(line["elapsed"], line["state"]) for line in lines((tmp_path / "truth.jsonl").read_text())] == changes
    assert len(changes) > 2


@pytest.mark.parametrize("option", [("--drop", 2), ("--entities", 0), ("--rate", "nan"), ("--duration", "soon")])
def test_a_bad_option_is_named(option):
    assert f"argument {option[0]}: '{option[1]}' is not" in run_command("simulate", "coins", *option, status=2).stderr


def test_a_broker_gets_what_a_recording_holds(mosquitto, client):
    client.watch("coins/#")
    options = ["simulate", "coins", "--entities", 1, "--duration", 50]
    run_command(*options, "--broker", mosquitto.url, "--speed", "inf")
    wait_for(lambda: len(client.on("coins/table-1")) == 50, 20)
    assert client.on("coins/table-1") == [json.loads(line["payload"]) for line in lines(run_command(*options).stdout)]


def test_the_demo_hastens_only_what_has_a_unit():
    written = {"step": "10s", "dwell": {"a": {"mean": "1min"}}, "max_speed": "2m/s", "width": "40m", "next": ["s", "5"]}
    assert hastened(written, 10) == written | {"step": 1, "dwell": {"a": {"mean": 6}}, "max_speed": 20}
    for name, kind in SCENARIOS.items():
        settings = hastened(load_config(kind.config_file()).portable(), kind.demo_speed)
        assert name in parse_config(settings, kind.config_file().parent).estimators


async def test_the_demo_waits_for_a_service_that_is_behind():
    received = 0
    brake = Brake(lambda: received)
    held = asyncio.create_task(brake.after_sending(100))
    await asyncio.sleep(0)
    assert not held.done()
    received = 90
    assert await held > 0


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_the_demo_serves_estimates_and_stops_cleanly(tmp_path, stop):
    command = [sys.executable, "-m", "stream", "demo", "coins", "washer", "--port", "0"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as demo:
        try:
            url = re.search(r"http://\S+", demo.stdout.readline())[0]

            def tossed():
                try:
                    return json.load(urlopen(f"{url}api/estimates/coins/table-1"))["readings"] >= 3
                except OSError:
                    return False

            wait_for(tossed, 120)
            demo.send_signal(stop)
            table, errors = demo.communicate(timeout=60)
        finally:
            demo.kill()
    assert demo.returncode == 0 and "Traceback" not in errors
    assert re.search(r"coins +table-1 +(fair|loaded) .*% .*(fair|loaded)", table)
    assert not list(tmp_path.iterdir())
