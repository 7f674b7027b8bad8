"""`state`, `record` and `watch`."""

import io
import json
import random
import subprocess
import sys

import pytest
from pytest import approx
from rich.console import Console

from stream import Message
from stream.cli.estimate_table import EstimateTable
from stream.mqtt.codec import Batch
from stream.recorder.folder import Folder
from stream.store.recovery import read_engine
from tests.brokers import free_port, wait_for
from tests.service.examples import BUOY, DICE, odds_loaded
from tests.service.proxy import Proxy
from tests.support import replay, run_command


@pytest.fixture
def config(tmp_path, mosquitto):
    (tmp_path / "config.yaml").write_text(json.dumps({"broker": mosquitto.url, "estimators": {"dice": DICE}}))
    return tmp_path / "config.yaml"


@pytest.fixture
def running(mosquitto, client, start):
    running = start(mosquitto, {"dice": DICE})
    client.watch("beliefs/dice/+")
    client.send([("dice/a", "six")] * 2 + [("dice/b", "other")])
    client.estimate("beliefs/dice/b")
    return running


def lines(text):
    return [json.loads(line) for line in text.splitlines()]


def test_list_export_and_backup_while_the_service_runs(tmp_path, config, running):
    assert run_command("state", "list", config).stdout.splitlines()[1].split()[:5] == [
        "dice",
        "a",
        "loaded",
        "80.0%",
        "2",
    ]
    exported = lines(run_command("state", "export", config, "--detail").stdout)
    assert exported[0]["payload"]["probability"] == approx(odds_loaded(2)) and "detail" in exported[0]
    run_command("state", "backup", config, tmp_path / "copy")
    assert lines(run_command("state", "export", tmp_path / "copy", "dice", "--detail").stdout) == exported
    assert "never overwrites" in run_command("state", "backup", config, tmp_path / "copy", status=2).stderr
    assert "did you mean 'dice'" in run_command("state", "list", config, "dise", status=2).stderr


@pytest.mark.parametrize("stopped", [False, True])
def test_reset(tmp_path, config, running, stopped):
    if stopped:
        running.stop()
    assert "no entity 'c'" in run_command("state", "reset", config, "dice", "c", status=2).stderr
    run_command("state", "reset", config, "dice", "a")
    engine = read_engine(tmp_path / "beliefstream.db")
    assert [engine.estimate("dice", entity)["readings"] for entity in "ab"] == [0, 1]


def test_state_that_is_set_aside_is_listed_and_exported(mosquitto, config, running, start):
    running.stop()
    start(mosquitto, {"buoy": BUOY})
    assert "the config has no estimator dice" in run_command("state", "list", config).stdout
    assert all(line["state"] for line in lines(run_command("state", "export", config).stdout))


def test_no_store_yet(config):
    assert "there is no store" in run_command("state", "list", config, status=2).stderr


@pytest.mark.parametrize("command", ["record", "watch"])
def test_no_broker(command):
    refusal = run_command(command, "--broker", f"mqtt://ann:hunter2@127.0.0.1:{free_port()}", status=2).stderr
    assert "cannot connect" in refusal and "hunter2" not in refusal


def start_recorder(*arguments):
    process = subprocess.Popen(
        [sys.executable, "-m", "stream", "record", *arguments], stderr=subprocess.PIPE, text=True
    )
    assert any('"recording"' in line for line in process.stderr)
    return process


def test_a_recording_replays(tmp_path, config, client):
    feed = tmp_path / "feed.jsonl"
    with start_recorder(config, "--output", feed) as recorder:
        client.send([("elsewhere", "1"), ("dice/a", "six"), ("dice/a", b"\xff"), ("dice/a", "six")])
        wait_for(lambda: feed.read_text().count("\n") == 3)
        recorder.terminate()
    assert recorder.returncode == 0 and lines(feed.read_text())[1]["payload_base64"] == "/w=="
    assert lines(run_command("replay", config, feed).stdout)[-1]["payload"]["probability"] == approx(odds_loaded(2))


def recorded(folder, pattern="[0-9]*.jsonl"):
    return [line for file in sorted(folder.glob(pattern)) for line in lines(file.read_text())]


def test_a_folder_misses_and_repeats_nothing_through_a_crash(tmp_path, mosquitto, client):
    folder = tmp_path / "feed"
    with Proxy(mosquitto.port) as proxy:
        arguments = "--broker", proxy.url, "--topic", "dice/{entity}", "--folder", folder
        with start_recorder(*arguments, "--roll", "1h") as recorder:
            proxy.swallow_upstream = True
            client.send([("dice/a", "six")] * 5)
            wait_for(lambda: sum(file.read_text().count("\n") for file in folder.glob(".*.jsonl")) == 5)
            assert "another recorder" in run_command("record", *arguments, status=2).stderr
            recorder.kill()
        proxy.cut()
        assert not recorded(folder)
        client.send([("dice/a", "six")] * 2 + [("dice/a", "last")])
        with start_recorder(*arguments, "--roll", "100ms") as recorder:
            wait_for(lambda: "last" in [line["payload"] for line in recorded(folder)])
            recorder.terminate()
    assert [line["offset"] for line in recorded(folder)] == list(range(8))


def test_a_line_cut_short_is_dropped_and_offsets_outlive_the_files(tmp_path):
    batch = Batch([Message("a", b"1", 0)] * 2, [0, 0], [False] * 2)
    Folder(tmp_path).write(batch)
    with next(tmp_path.glob(".*.jsonl")).open("a") as file:
        file.write('{"tst": 0, "top')
    with Folder.writing(tmp_path):
        assert [line["offset"] for line in recorded(tmp_path)] == [0, 1]
    next(tmp_path.glob("0*.jsonl")).unlink()
    with Folder.writing(tmp_path) as folder:
        folder.write(batch)
    assert [line["offset"] for line in recorded(tmp_path)] == [2, 3]


@pytest.mark.parametrize("rolled", [False, True])
def test_a_folder_knows_redeliveries_from_rounds_of_ids_ago_without_its_old_files(tmp_path, rolled):
    rng = random.Random(1)
    messages = [Message("door", rng.choice([b"on", b"off"]), 0) for _ in range(70_100)]
    feed = Batch(messages, [number % 65_535 + 1 for number in range(70_100)], [True] * 70_100)
    crashing = Folder(tmp_path)
    crashing.write(feed[:70_000])
    if rolled:
        crashing.roll()
        next(tmp_path.glob("0*.jsonl")).unlink()
    with Folder.writing(tmp_path) as folder:
        folder.resume(session_present=True)
        assert folder.write(feed[10:]).fresh.messages == messages[70_000:]
    assert folder.progress.offset == 70_100


def test_a_folder_takes_one_value_repeated_for_a_round_of_ids_as_new(tmp_path):
    feed = Batch([Message("door", b"on", 0)] * 70_100, [n % 65_535 + 1 for n in range(70_100)], [True] * 70_100)
    crashing = Folder(tmp_path)
    crashing.write(feed[:70_000])
    crashing.confirm(69_990)
    with Folder.writing(tmp_path) as folder:
        folder.resume(session_present=True)
        assert len(folder.write(feed[69_995:]).fresh) == 100


def test_watch_prints_lines_where_there_is_no_terminal(config, running, client):
    client.send([("beliefs/other/thing", "[1]")], retain=True)
    client.estimate("beliefs/dice/a", 2)
    command = [sys.executable, "-m", "stream", "watch", config]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as watch:
        rows = sorted(watch.stdout.readline().split()[1:] for _ in range(2))
        watch.terminate()
    assert (
        rows == [["dice", "a", "loaded", "80.0%", "2"], ["dice", "b", "fair", "57.1%", "1"]] and watch.returncode == 0
    )


@pytest.mark.parametrize("width", [60, 120])
def test_the_table_fits_the_screen_and_keeps_names_as_text(width):
    estimate = replay({"estimators": {"dice": DICE}}, [("dice/a", "six")]).last("dice/a")
    table = EstimateTable(truth=lambda *_: {"state": "fair"})
    for entity in [*(f"{n} in the east wing" for n in range(100)), "[red]\x1b[2J"]:
        table.add("dice", entity, estimate)
    console = Console(file=io.StringIO(), force_terminal=True, color_system=None, width=width, height=12)
    console.print(table)
    shown = console.file.getvalue()
    assert len(shown.splitlines()) <= 12 and "and 95 more" in shown and r"[red]\x1b[2J" in shown and "66.7%" in shown


def test_at_80_by_24_each_row_is_one_line_and_tells_of_silent_inputs_and_finds():
    result = replay({"estimators": {"dice": DICE, "buoy": BUOY}}, [("dice/a", "six"), ("sonar/a", {"x": 0, "y": 0})])
    search = result.last("buoy/main") | {"peak": {"lat": -46.123456, "lon": -114.56789}}
    table = EstimateTable()
    table.caption = "the service is online, " * 20
    for number in range(30):
        table.add("lost_walker", f"sector {number}", search)
    table.add("lost_walker", "north", search | {"found": True})
    table.add("dice", "a", result.last("dice/a") | {"offline": ["roll"], "quiet": ["hum"]})
    console = Console(file=io.StringIO(), force_terminal=True, color_system=None, width=80, height=24)
    console.print(table)
    shown = console.file.getvalue()
    assert len(shown.splitlines()) == 20 and shown.count("peak -46.1235, -114.5679; searched") == 16
    assert "found at -46.1235, -114.5679" in shown and "loaded (offline: roll; quiet: hum)" in shown
