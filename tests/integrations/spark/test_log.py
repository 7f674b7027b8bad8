"""The streaming source, over a folder that the real recorder writes."""

import random
from types import SimpleNamespace

import pytest

from stream import Message
from stream.errors import BeliefstreamError
from stream.integrations.spark import log
from stream.integrations.spark.log import LogReader
from stream.mqtt.codec import Batch
from stream.recorder.folder import Folder
from tests.support import START


def write(folder, payloads):
    messages = [Message("lot/a", payload, float(START)) for payload in payloads]
    folder.write(Batch(messages, [0] * len(messages), [False] * len(messages)))


def rows(reader, start, end):
    return [row for part in reader.partitions(start, end) for batch in reader.read(part) for row in batch.to_pylist()]


def recorded(path, files):
    with Folder.writing(path) as folder:
        for _ in range(files):
            write(folder, [b"ok"] * 10)
            folder.roll()
    return sorted(path.glob("*.jsonl"))


@pytest.mark.parametrize("batch_bytes", [1, 700, 1 << 20])
def test_each_message_is_read_once_as_files_grow_and_roll(tmp_path, monkeypatch, batch_bytes):
    monkeypatch.setattr(log, "_TASK_BYTES", 300)
    monkeypatch.setattr(log, "_LOOK_BACK", 16)
    rng, reader, sent, read = random.Random(batch_bytes), LogReader(tmp_path, batch_bytes), [], []
    start = reader.initialOffset()
    with Folder.writing(tmp_path) as folder:
        for _ in range(40):
            payloads = [rng.choice([b"", b"a\nb", b"\xff\x00", "ž".encode() * 200]) for _ in range(rng.randrange(4))]
            write(folder, payloads)
            sent += payloads
            end = reader.latestOffset(start, None)
            if rng.random() < 0.3:
                folder.roll()
            read, start = read + rows(reader, start, end), end
        while (end := reader.latestOffset(start, None)) != start:
            read, start = read + rows(reader, start, end), end
    assert [(row["offset"], row["payload"]) for row in read] == list(enumerate(sent))


def test_half_a_line_waits(tmp_path):
    reader = LogReader(tmp_path)
    with Folder.writing(tmp_path) as folder:
        write(folder, [b"ok"])
        with next(tmp_path.glob(".0*.jsonl")).open("ab") as file:
            file.write(b'{"tst": 1, "top')
        end = reader.latestOffset(start := reader.initialOffset(), None)
        assert [row["payload"] for row in rows(reader, start, end)] == [b"ok"]
        assert reader.latestOffset(end, None) == end


def test_files_may_be_deleted_once_read_but_not_before(tmp_path):
    files, reader = recorded(tmp_path, 4), LogReader(tmp_path)
    first = LogReader(tmp_path, files[0].stat().st_size).latestOffset(reader.initialOffset(), None)
    files[0].unlink()
    assert len(rows(reader, first, reader.latestOffset(first, None))) == 30
    files[1].unlink()
    with pytest.raises(BeliefstreamError, match="not whole: after message 9 comes 20"):
        reader.latestOffset(first, None)


def test_another_log_is_not_taken_for_the_one_that_was_read(tmp_path):
    recorded(tmp_path / "old", 3), recorded(tmp_path / "new", 1)
    old = LogReader(tmp_path / "old")
    with pytest.raises(BeliefstreamError, match="begun again"):
        LogReader(tmp_path / "new").latestOffset(old.latestOffset(old.initialOffset(), None), None)


@pytest.mark.parametrize(("prune", "left"), [(False, 0), (True, 2)])
def test_files_are_deleted_a_while_after_their_commit(tmp_path, monkeypatch, prune, left):
    monkeypatch.setattr(log, "time", clock := SimpleNamespace(monotonic=lambda: 0))
    files = recorded(tmp_path, 5)
    reader = LogReader(tmp_path, sum(file.stat().st_size for file in files[:2]) + 1, prune)
    reader.commit(middle := reader.latestOffset(reader.initialOffset(), None))
    assert sorted(tmp_path.glob("[0-9]*.jsonl")) == files
    clock.monotonic = lambda: 300
    reader.commit(end := reader.latestOffset(middle, None))
    assert sorted(tmp_path.glob("[0-9]*.jsonl")) == files[left:]
    assert [row["offset"] for row in rows(reader, middle, end)] == list(range(21, end["offset"])) != []
