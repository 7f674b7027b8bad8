"""The library and `replay --spark` on a real Spark, which they share to save starting it each time."""

import gzip
import json
import math
from collections import Counter
from contextlib import nullcontext
from datetime import UTC, datetime

import orjson
import pytest

from stream import Engine, parse_config
from stream.errors import BeliefstreamError
from stream.integrations.spark import backfill
from stream.integrations.spark.live import shards_of
from stream.integrations.spark.session import explain, spark_session
from stream.recordings.line import as_line
from stream.recordings.replay import replayed
from stream.spark import publications, read_log
from tests.examples import LOT, config_of
from tests.integrations.spark import fleet
from tests.support import START, run_command
from tests.test_docs import BLOCK, ROOT

COLUMNS = "topic string, payload binary, time double, offset long, retained boolean"
GPX = """<gpx version="1.1" creator="test"><trk><trkseg>
<trkpt lat="46.1" lon="14.5"><time>2027-01-15T08:00:05Z</time></trkpt>
<trkpt lat="46.1005" lon="14.5"><time>2027-01-15T08:00:45Z</time></trkpt>
</trkseg></trk></gpx>"""


@pytest.fixture(scope="module")
def spark():
    with spark_session("local[2]", {"spark.sql.shuffle.partitions": "2"}) as session:
        yield session


@pytest.fixture
def replay(spark, monkeypatch, tmp_path):
    monkeypatch.setattr(backfill, "spark_session", lambda *_: nullcontext(spark))

    def run(settings, *arguments):
        (tmp_path / "config.yaml").write_text(json.dumps(settings))
        done = run_command("replay", tmp_path / "config.yaml", *arguments)
        lines = map(orjson.loads, done.stdout.splitlines())
        return fleet.by_topic((line["topic"], orjson.dumps(line["payload"])) for line in lines), done.stderr

    return run


def as_frame(spark, messages, first=0):
    rows = [(each.topic, each.payload, each.time, at, each.retained) for at, each in enumerate(messages, first)]
    return spark.createDataFrame(rows[::-1], COLUMNS).repartition(3)


def assert_same(rows, outputs):
    kept = [row for row in rows if row.kind != "rejection"]
    assert fleet.by_topic((row.topic, row.payload) for row in kept) == fleet.published(outputs)
    reports = [(orjson.loads(row.payload), row.time) for row in rows if row.kind == "rejection"]
    assert Counter((report["topic"], report["code"], time) for report, time in reports) == fleet.rejected(outputs)


def test_a_batch_frame_in_any_order(spark, tmp_path):
    config, messages = fleet.config(tmp_path), fleet.feed(1)
    rows = publications(as_frame(spark, messages), config).collect()
    assert_same(rows, list(replayed(Engine(config), [messages])))
    assert next(row.payload for row in rows if row.topic == "beliefs/chart/n1/map").startswith(b"\x89PNG")


def test_a_stream_of_history(spark, tmp_path):
    config, messages, rows = fleet.config(tmp_path), fleet.feed(2, 600), []
    (tmp_path / "in").mkdir()
    stream = publications(spark.readStream.schema(COLUMNS).parquet(f"{tmp_path}/in/*"), config, shards=3, lag=None)
    writer = stream.writeStream.foreachBatch(lambda batch, _: rows.extend(batch.collect()))
    for first, end in (0, 250), (250, None):
        as_frame(spark, messages[first:end], first).write.parquet(f"{tmp_path}/in/{first}")
        query = writer.trigger(availableNow=True).start(checkpointLocation=str(tmp_path / "checkpoint"))
        assert query.awaitTermination(900)
    assert_same(rows, [Engine(config).process(messages)])


def test_a_checkpoint_of_the_log_serves_whether_or_not_the_jvm_sees_each_message(spark, tmp_path):
    config, messages, rows = fleet.config(tmp_path), fleet.feed(2, 200), []
    (log := tmp_path / "log").mkdir()
    for first, end, frame in (0, 90, read_log(spark, log).select("*")), (90, None, read_log(spark, log)):
        lines = [as_line(message, offset=offset) for offset, message in enumerate(messages[first:end], first)]
        (log / f"{first:020}.jsonl").write_bytes(b"".join(lines))
        writer = publications(frame, config, shards=2, lag=None).writeStream
        writer = writer.foreachBatch(lambda batch, _: rows.extend(batch.collect()))
        query = writer.start(checkpointLocation=str(tmp_path / "checkpoint"))
        query.processAllAvailable()
        query.stop()
    assert 0 < sum(progress["numInputRows"] for progress in query.recentProgress) <= 4, "two blocks for each shard"
    assert_same(rows, [Engine(config).process(messages)])


def test_a_checkpoint_keeps_its_number_of_shards(spark, tmp_path):
    assert shards_of(spark, str(tmp_path / "usual"), None) == 32
    assert [shards_of(spark, str(tmp_path / "a [b]"), wanted) for wanted in (2, None, 2)] == [2, 2, 2]
    with pytest.raises(BeliefstreamError, match="has 2 shards, not 3; leave out --shards"):
        shards_of(spark, str(tmp_path / "a [b]"), 3)


def test_timestamps_text_and_nulls(spark):
    noon = datetime.fromtimestamp(START + 0.25, UTC)
    given = [("lot/a", "ok", noon, 1), ("lot/a", "ok", None, 2), (None, None, noon, None)]
    frame = spark.createDataFrame(given, "topic string, payload string, time timestamp, offset int")
    rows = publications(frame, parse_config(config_of(LOT)), shards=1).collect()
    assert [(row.kind, row.time) for row in rows] == [("estimate", START + 0.25), ("rejection", 0)]


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ("topic string, payload string, times double, offset long", "no column 'time'; did you mean 'times'"),
        ("topic string, payload string, time string, offset long", "'time' is string, and must be timestamp or"),
    ],
)
def test_a_frame_that_does_not_fit(spark, columns, cause):
    with pytest.raises(BeliefstreamError, match=cause):
        publications(spark.createDataFrame([], columns), parse_config(config_of(LOT)))


def test_files_of_every_kind_mean_what_they_do_to_one_process(replay, tmp_path):
    messages, folder = fleet.feed(3), tmp_path / "history"
    folder.mkdir()
    (folder / "z.jsonl").write_bytes(b"".join(map(as_line, messages[0::3])) + b'{"topic": "lot/n1", "pay')
    (folder / "a.jsonl.gz").write_bytes(gzip.compress(b"".join(map(as_line, messages[1::3]))))
    (folder / "m.jsonl").write_bytes(b"".join(map(as_line, messages[2::3])))
    odd = ["2027-01-15T09:00:02.5Z+0100", 0, START + 1, (START + 9) * 1000, None, START + 4e9]
    lines = [{"topic": "press/n1", "payload": {"load": load}, "tst": tst} for load, tst in enumerate(odd)]
    (folder / "odd.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    (folder / "untimed.jsonl").write_text('{"topic": "lot/n1", "payload": "scrap"}\n')
    (folder / "empty.jsonl").touch()
    (folder / "kiln.csv").write_text("time;load\n2027-01-15T08:00:09Z;6,5\n2027-01-15T08:00:01Z;0,5\n")
    (folder / "ana.gpx").write_text(GPX)
    settings = fleet.settings(tmp_path)
    settings["estimators"] |= {
        "table": fleet.PRESS | {"topic": "file/{entity}"},
        "deaf": LOT | {"topic": "elsewere/{entity}"},
        "picky": LOT | {"topic": "gateway/{entity}", "field": "prat"},
        "walk": {
            "kind": "search",
            "grid": {"lat": 46.1, "lon": 14.5, "size": "400m", "cell": "20m"},
            "sensors": {"team": {"topic": "file/ana", "sweep": {"width": "30m"}}},
        },
    }
    arguments = folder, "--topic", "file/{file}"
    alone, said = replay(settings, *arguments, "--views", tmp_path / "alone")
    spread, also_said = replay(settings, *arguments, "--views", tmp_path / "spread", "--spark", "local")
    assert spread == alone
    assert alone["beliefs/table/kiln"] and alone["beliefs/walk/main"][-1]["success"] > 0
    assert all(words in said for words in ("cut short", "wild times", "rejected as malformed", "the nearest was"))
    assert sorted(line.split("(first")[0] for line in also_said.splitlines()) == sorted(
        line.split("(first")[0] for line in said.splitlines() if not line.startswith("Compiling")
    )
    views = [{file.name: file.read_bytes() for file in (tmp_path / name).iterdir()} for name in ("alone", "spread")]
    assert views[0] == views[1] != {}


def test_parquet_in_and_out(spark, replay, tmp_path):
    as_frame(spark, fleet.feed(4, 300)).withColumnRenamed("time", "tst").write.parquet(str(file := tmp_path / "lake"))
    alone, _ = replay(settings := fleet.settings(tmp_path), file)
    assert replay(settings, file, "--spark", "local", "--shards", "2", "--parquet", tmp_path / "out")[0] == {}
    rows = spark.read.parquet(str(tmp_path / "out")).collect()
    assert fleet.by_topic((row.topic, row.payload) for row in rows) == alone
    assert math.isclose(min(row.time for row in rows).timestamp(), START, abs_tol=1)


def test_a_bad_file_is_named_as_one_process_names_it(replay, tmp_path):
    (file := tmp_path / "feed.jsonl").write_text('{"topic": "lot/a", "payload": "ok"}\n{"topic": 5}\n\n')
    with pytest.raises(Exception, match="line 2") as failure:
        replay(config_of(LOT), file, "--spark", "local")
    expected = run_command("replay", tmp_path / "config.yaml", file, status=2).stderr
    assert f"beliefstream: {explain(str(failure.value), 'local')}\n" == expected


def test_the_example_in_the_manual(spark, tmp_path, monkeypatch):
    """The second one, for Kafka, needs a Kafka."""
    monkeypatch.chdir(tmp_path)
    page = (ROOT / "docs" / "scaling.md").read_text()
    blocks = dict(reversed(BLOCK.findall(page)))
    (tmp_path / "north.yaml").write_text(blocks["yaml"])
    exec(blocks["py"], names := {})
    assert names["estimates"].count() > 0
