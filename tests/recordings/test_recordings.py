import json
import random

import pytest

from stream import Message, parse_config
from stream.errors import BeliefstreamError
from stream.recordings import recording
from stream.recordings.feed import Feed
from tests.recordings.reading import T0, feed_of, messages, plant, timeline

DAY = 86_400


def recorded(*times, start=0):
    lines = [{"topic": "plant", "payload": {"power": start + n}, "tst": time} for n, time in enumerate(times)]
    return "".join(json.dumps(line) + "\n" for line in lines)


def test_the_forms_that_mosquitto_sub_and_record_write(tmp_path):
    text = (
        b'{"tst":"2024-03-14T11:00:00.5Z+0100","topic":"a","qos":0,"retain":1,"payloadlen":2,"payload":"on"}\n'
        b'{"tst":"2024-03-14T05:00:01.000000-0500","topic":"b","retain":0,"payload":{"power":3}}\r\n\n'
        b'{"tst":1710410402000,"topic":"c","payloadlen":0,"payload":null}\n'
    )
    expected = [Message("a", "on", T0 + 0.5, True), Message("b", b'{"power":3}', T0 + 1), Message("c", b"null", T0 + 2)]
    assert messages(feed_of(tmp_path, text)) == expected
    assert messages(feed_of(tmp_path, text.decode().encode("utf-16"))) == expected


def test_binary_payloads_reach_the_engine_as_they_were_sent(tmp_path):
    text = b'{"tst":9,"topic":"a","payload_base64":"/wA="}\n{"tst":9,"topic":"a","payload":"\xff\xfe"}\n'
    assert [message.payload for message in messages(feed_of(tmp_path, text))] == [b"\xff\x00", b"\xff\xfe"]


def test_a_torn_last_line_is_noted(tmp_path):
    feed = feed_of(tmp_path, recorded(T0, T0 + 1)[:-9])
    assert timeline(feed) == [(0, 0)]
    assert "line 2, cut short" in feed.notes[0]


@pytest.mark.parametrize(
    "bad", ["oops", '{"topic": "plant"}', '{"topic": 3, "payload": 1}', recorded("noon")[:-1], "[" * 5000]
)
def test_a_bad_line_is_named_or_skipped(tmp_path, bad):
    text = f"{recorded(T0)}{bad}\n{recorded(T0 + 1, start=1)}"
    with pytest.raises(BeliefstreamError, match=r"file0.txt, line 2: "):
        messages(feed_of(tmp_path, text))
    feed = feed_of(tmp_path, text, skip_bad_lines=True)
    assert [message.time - T0 for message in messages(feed)] == [0, 1]
    assert "lines skipped: 1" in feed.notes[0]


def test_without_tst_the_clock_is_the_own_time_or_the_one_before(tmp_path):
    payloads = [{"power": 0}, {"power": 1, "at": T0}, {"power": 2, "at": T0 + 5}, {"power": 3}]
    text = "".join(json.dumps({"topic": "plant", "payload": payload}) + "\n" for payload in payloads)
    assert timeline(feed_of(tmp_path, text, config=plant(time="at"))) == [(0, 0), (0, 1), (5, 2), (5, 3)]


def test_lines_that_are_only_payloads_take_the_topic_given(tmp_path):
    feed = feed_of(tmp_path, f'{{"power": 1, "at": {T0}}}\n', config=plant(time="at"), topic="plant")
    assert [(message.topic, message.time) for message in messages(feed)] == [("plant", T0)]


@pytest.mark.parametrize("wild", [7, 946_684_800, T0 + 40 * DAY, 4_102_444_800, 1e300])
@pytest.mark.parametrize("position", [0, 2])
def test_a_wild_time_does_not_move_the_clock(tmp_path, wild, position):
    times = [T0 + second for second in range(8)]
    times.insert(position, wild)
    feed = feed_of(tmp_path, recorded(*times))
    assert [time for time, _ in timeline(feed)] == sorted([*range(8), max(position - 1, 0)])
    assert "wild times" in feed.notes[0]


def test_a_real_gap_and_times_from_zero_are_kept(tmp_path):
    for times in [T0, T0 + 1, T0 + 2, T0 + 400 * DAY], [0, 1, 2, 3]:
        feed = feed_of(tmp_path, recorded(*times))
        assert [message.time for message in messages(feed)] == times
        assert not feed.notes


@pytest.mark.parametrize("files", [2, 5, 40])
def test_files_are_merged_by_time(tmp_path, monkeypatch, files):
    monkeypatch.setattr(recording, "_BLOCK", 300)
    rng = random.Random(files)
    starts = [T0 + rng.randrange(200) for _ in range(files)]
    times = [sorted(start + rng.randrange(50) for _ in range(rng.randrange(30))) for start in starts]
    feed = feed_of(tmp_path, *(recorded(*each, start=100 * number) for number, each in enumerate(times)))
    found = timeline(feed)
    ranked = sorted((t - T0, each[0], 100 * f + n) for f, each in enumerate(times) for n, t in enumerate(each))
    assert found == [(time, power) for time, _, power in ranked] == timeline(feed)
    assert feed.progress == 1


def test_a_folder_with_a_table_and_work_in_progress(tmp_path):
    (tmp_path / "a.jsonl").write_text(recorded(T0, T0 + 2))
    (tmp_path / "b.CSV").write_text(f"time,power\n{T0 + 1},7\n")
    (tmp_path / "untimed.csv").write_text("power\n9\n")
    (tmp_path / ".c.jsonl").write_text("{")
    (tmp_path / "notes.md").write_text("not data")
    assert timeline(Feed([tmp_path], parse_config(plant()))) == [(0, 0), (0, 9), (1, 7), (2, 1)]


def gpx(*tracks):
    def point(lat, second):
        time = "" if second is None else f"<time>2024-03-14T10:00:{second:02}Z</time>"
        return f'<trkpt lat="{lat}" lon="14">{time}</trkpt>'

    segments = ["".join(f"<trkseg>{''.join(point(*p) for p in s)}</trkseg>" for s in track) for track in tracks]
    return f'<?xml version="1.0"?><gpx version="1.1">{"".join(f"<trk>{each}</trk>" for each in segments)}</gpx>'


def test_gpx_segments_have_their_own_ids_and_come_in_time_order(tmp_path):
    first = gpx([[(3, 30), (4, 40)], [], [(0, None)]], [[(1, 10)]])
    found = messages(feed_of(tmp_path, first, gpx([[(2, 20)]]), topic="team/{file}"))
    assert [(m.topic, m.payload["lat"], m.time - T0, m.payload.get("time")) for m in found] == [
        ("team/file0", 0, 10, None),
        ("team/file0", 1, 10, T0 + 10),
        ("team/file1", 2, 20, T0 + 20),
        ("team/file0", 3, 30, T0 + 30),
        ("team/file0", 4, 40, T0 + 40),
    ]
    assert len({message.payload["segment"] for message in found}) == 4


@pytest.mark.parametrize(
    ("inside", "accuracy"),
    [
        ("<hdop>1.5</hdop>", 7.5),
        ("<fix>none</fix>", -1),
        ('<hdop>1</hdop><extensions><o:accuracy_horizontal xmlns:o="o">80</o:accuracy_horizontal></extensions>', 80),
    ],
)
def test_a_gpx_point_carries_its_accuracy(tmp_path, inside, accuracy):
    text = gpx([[(1, 10)]]).replace("</trkpt>", f"{inside}</trkpt>")
    assert messages(feed_of(tmp_path, text, topic="team"))[0].payload["accuracy"] == accuracy


@pytest.mark.parametrize(("text", "complaint"), [(gpx([[(1, 1)]])[:-9], "as GPX"), (gpx(), "no track points")])
def test_a_bad_gpx_file_is_explained(tmp_path, text, complaint):
    with pytest.raises(BeliefstreamError, match=complaint):
        messages(feed_of(tmp_path, text))
