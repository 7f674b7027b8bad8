import json
import subprocess
import sys

import pytest

from simulators.base import CONFIGS
from stream import Message, load_config
from tests.recordings.reading import T0, feed_of, messages, plant
from tests.support import replay, run_command

SEARCH = """
estimators:
  lost:
    kind: search
    grid: {x: [0, 400], y: [0, 400], cell: 20}
    prior: uniform
    sensors: {team: {topic: "team/{searcher}", sweep: {width: 20m}}}
"""


def written(path, content):
    path.write_text(content if isinstance(content, str) else json.dumps(content))
    return path


def printed(run):
    return [(line["topic"], line["payload"]) for line in map(json.loads, run.stdout.splitlines())]


def test_it_prints_what_the_engine_publishes_in_time_order(tmp_path):
    config, feed = CONFIGS / "machines.yaml", tmp_path / "feed.jsonl"
    run_command("simulate", "machines", "--duration", 200, "--output", feed)
    run = run_command("replay", config, feed)
    sent = [Message(line["topic"], line["payload"], line["tst"]) for line in map(json.loads, feed.open())]
    expected = replay(load_config(config), sent, batch=7)
    for topic in "machines/press-1", "machines/press-4/segments":
        assert [payload for on, payload in printed(run) if on == f"beliefs/{topic}"] == expected.on(topic)
    times = [payload["time"] for _, payload in printed(run) if "time" in payload]
    assert times == sorted(times)
    assert run.stderr == ""


def test_what_went_wrong_is_summed_up(tmp_path):
    config = plant()
    config["estimators"]["other"] = config["estimators"]["plant"] | {"topic": "plants"}
    table = written(tmp_path / "t.csv", f"time,power\n{T0},1\n{T0},lots\n{T0},more\nnoon,2\n{T0},3\n")
    run = run_command("replay", written(tmp_path / "c.yaml", config), table, "--topic", "plant")
    assert printed(run)[-1][1]["readings"] == 2
    skipped, rejected, unheard = run.stderr.splitlines()
    assert "unreadable time: 1 (first: 'noon' in data row 4)" in skipped
    assert "plant: 2 rejected" in rejected and "'lots' is not a number" in rejected
    assert "other: power read nothing on plants" in unheard


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["absent.csv"], "absent.csv: No such file"),
        (["t.csv", "--topic", "a/#"], "is a filter"),
        (["empty"], "no file"),
    ],
)
def test_a_bad_argument_prints_no_estimate(tmp_path, monkeypatch, arguments, complaint):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty").mkdir()
    table = written(tmp_path / "t.csv", "power\n1\n")
    run = run_command("replay", written(tmp_path / "c.yaml", plant()), table, *arguments, status=2)
    assert complaint in run.stderr and not run.stdout


def test_routes_are_printed_and_views_are_saved(tmp_path):
    lines = [
        {"tst": T0, "topic": "team/a", "payload": {"x": 0, "y": 0}},
        {
            "tst": T0 + 1,
            "topic": "beliefs/_command/lost/main/plan",
            "payload": {"distance": 300, "start": {"x": 0, "y": 0}},
        },
    ]
    feed = written(tmp_path / "feed.jsonl", "\n".join(map(json.dumps, lines)))
    run = run_command("replay", written(tmp_path / "c.yaml", SEARCH), feed, "--views", tmp_path / "views")
    assert dict(printed(run))["beliefs/lost/main/routes"]["type"] == "FeatureCollection"
    assert (tmp_path / "views/lost-main.png").read_bytes().startswith(b"\x89PNG")
    assert json.loads((tmp_path / "views/lost-main.geojson").read_text())["features"]


def test_a_table_on_standard_input(tmp_path):
    command = [sys.executable, "-m", "stream", "replay", written(tmp_path / "c.yaml", plant()), "-"]
    run = subprocess.run(command, input="power\n1000\n900\n", capture_output=True, text=True, check=True)
    assert printed(run)[-1][1]["readings"] == 2


def test_a_payload_recorded_as_json_meets_the_limits_that_it_would_live(tmp_path):
    config = plant() | {"limits": {"payload_bytes": 100, "nesting": 4}}
    payloads = ['{"power":1,"a":[[[[[1]]]]]}', f'{{"power":1,"a":"{"x" * 100}"}}', '{"power":1}', '"1"']
    text = "".join(f'{{"tst":{T0},"topic":"plant","payload":{payload}}}\n' for payload in payloads)
    result = replay(config, messages(feed_of(tmp_path, text, config=config)))
    assert [each.code for each in result.rejections] == ["too_deep", "too_large"]
    assert result.last("plant/main")["readings"] == 2
