"""Mistakes that are found before Spark starts."""

import json

import pytest

from tests.examples import LOT, config_of
from tests.support import run_command


@pytest.fixture
def refusal(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "config.yaml").write_text(json.dumps(config_of(LOT)))
    (tmp_path / "feed.jsonl").touch()
    return lambda *given: run_command("replay", "config.yaml", *given, "--spark", "local", status=2).stderr


def test_without_java(refusal, monkeypatch, tmp_path):
    monkeypatch.delenv("JAVA_HOME", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "there is none on PATH; install Java 17 or later" in refusal("feed.jsonl")


def test_with_an_old_java(refusal, monkeypatch, tmp_path):
    (java := tmp_path / "bin" / "java").parent.mkdir()
    java.write_text("#!/bin/sh\necho 'openjdk version \"1.8.0_392\"' >&2\n")
    java.chmod(0o755)
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))
    assert "is Java 8; install Java 17 or later" in refusal("feed.jsonl")


def test_java_says_why_it_does_not_start(refusal):
    assert "-Xmxplenty" in refusal("feed.jsonl", "--conf", "spark.driver.memory=plenty")


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (["-"], "executors cannot read a pipe"),
        (["fed.jsonl"], "fed.jsonl: no such file"),
        (["feed.jsonl", "--parquet", "."], "is not an empty folder"),
    ],
)
def test_files_that_will_not_do(refusal, given, cause):
    assert cause in refusal(*given)
