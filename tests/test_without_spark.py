"""What --spark says where it cannot work. None of it needs Spark."""

import json
import sys

import pytest

from tests.examples import LOT, config_of
from tests.support import run_command


@pytest.fixture
def config(tmp_path):
    (file := tmp_path / "config.yaml").write_text(json.dumps(config_of(LOT)))
    return file


@pytest.mark.parametrize("command", [["replay", "feed.jsonl"], ["run"]])
def test_it_says_what_to_install(config, monkeypatch, command):
    monkeypatch.setitem(sys.modules, "pyspark", None)
    for name in [name for name in sys.modules if name.startswith("stream.integrations.spark")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setattr("stream.cli.run.configure_logs", lambda *_: None)
    assert (
        "pip install '.[spark]'" in run_command(command[0], config, *command[1:], "--spark", "local", status=2).stderr
    )


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--spark", "lokal"], "is not a master"),
        (["--parquet", "out"], "--parquet needs --spark"),
        (["--spark", "local", "--shards", "0"], "from 1 to 65,536"),
        (["--spark", "local", "--conf", "memory"], "not a setting such as"),
    ],
)
def test_mistaken_options(config, options, cause):
    assert cause in run_command("replay", config, "feed.jsonl", *options, status=2).stderr
