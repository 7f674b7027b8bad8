import gzip
import lzma
import random
import sys
from datetime import UTC, datetime, timedelta

import duckdb
import pytest

from stream import Message
from stream.errors import BeliefstreamError
from stream.recordings import spill, table_files
from tests.recordings.reading import T0, feed_of, messages, plant, timeline

CLEAN = "time,power\n2024-03-14 10:00:00,1.5\n2024-03-14 10:00:10,1200.25\n2024-03-14 10:01:00,-3\n"
EXPECTED = [(0, 1.5), (10, 1200.25), (60, -3)]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
HEADER, *ROWS = CLEAN.splitlines(keepends=True)


def dated(*times):
    return HEADER + "".join(f'"{time}",{power}\n' for time, (_, power) in zip(times, EXPECTED, strict=True))


SAVED = {
    "clean": CLEAN,
    "Windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old Mac": CLEAN.replace("\n", "\r"),
    "UTF-16 with tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "gzip": gzip.compress(CLEAN.encode()),
    "decimal commas": GERMAN,
    "thousands points": GERMAN.replace("1200", "1.200"),
    "thousands spaces": GERMAN.replace("1200", "1\u00a0200"),
    "thousands commas": CLEAN.replace("1200.25", '"1,200.25"'),
    "minus sign": CLEAN.replace(",-", ",\u2212"),
    "title": "Power use, March\nsep=,\n\n" + CLEAN,
    "title that is a field's name": "Power\n\n" + GERMAN,
    "details above": "Date,2024-03-15\nSite,North\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n,\n \n\n"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators below the header": HEADER + "".join(ROWS).replace("\n", ",\n"),
    "header in capitals": CLEAN.replace("time,power", "Time , POWER"),
    "units and totals": HEADER + "UTC,W\n" + "".join(ROWS) + "Total,1198.75\n",
    "units with no time": HEADER + ",W\n" + "".join(ROWS),
    "two files joined": HEADER + ROWS[0] + HEADER + ROWS[1] + ROWS[2],
    "R": '"time","power"\n' + "".join(f'"{7 + number}",{row}' for number, row in enumerate(ROWS)),
    "R with trailing separators": "time,power,\n" + "".join(f'"r{n}",{row[:-1]},\n' for n, row in enumerate(ROWS)),
    "R's write.csv": '"","time","power"\n' + "".join(f'"{number}",{row}' for number, row in enumerate(ROWS)),
    "R's write.table": f'"time" "power"\n"1" {T0} 1.5\n"2" {T0 + 10} 1200.25\n"3" {T0 + 60} -3\n',
    "newest first": HEADER + "".join(ROWS[::-1]),
    "day first": CLEAN.replace("2024-03-14", "14/03/2024"),
    "month first": CLEAN.replace("2024-03-14", "3/14/24"),
    "dots": CLEAN.replace("2024-03-14", "14.3.2024"),
    "month's name": CLEAN.replace("2024-03-14", "14 Mar 2024"),
    "twelve hours": dated("3/14/2024 10:00 AM", "3/14/2024 10:00:10 am", "Mar 14, 2024 10:01 AM"),
    "zones": dated("2024-03-14T10:00:00Z", "2024-03-14T11:00:10Z+0100", "2024-03-14 05:01:00.000-0500"),
    "zones by name": dated("2024-03-14 10:00:00 UTC", "2024-03-14 03:00:10 PDT", "2024-03-14 12:01:00 GMT+2"),
    "a spreadsheet's short month": CLEAN.replace("2024-03-14", "14-Mar-24"),
    "points in the time": dated("14.3.2024 10.00", "14.3.2024 klo 10.00.10", "14.3.2024 10.01.00,0"),
    "points in a time apart": "date;time;power\n14.3.24;10.00;1,5\n14.3.24;10.00.10;1200,25\n14.3.24;10.01;-3\n",
    "weekdays": dated("Thu, 14 Mar 2024 12:00:00 +0200", "Thu Mar 14 10:00:10 2024", "Thu Mar 14 12:01:00 EET 2024"),
    "in words": dated("Thursday, March 14, 2024 at 10:00AM", "20240314 100010", "14 March 2024 at 10:01"),
    "an offset and its zone": dated(
        "Thu Mar 14 2024 12:00:00 GMT+0200 (Eastern European Standard Time)",
        "2024-03-14 12:00:10 +0200 EET",
        "2024-03-14T12:01:00+02:00[Europe/Helsinki]",
    ),
    "thousands apostrophes": CLEAN.replace("1200", "1'200"),
    "lined up with spaces": f"      time    power\n{T0}      1.5\n{T0 + 10}  1200.25\n  {T0 + 60} -3\n",
    "digits only": dated(20240314100000, 20240314100010, 20240314100100),
    "milliseconds": dated(T0 * 1000, (T0 + 10) * 1000, (T0 + 60) * 1000),
    "date and time apart": CLEAN.replace("time,", "Date,Time,").replace(" ", ","),
}


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(table_files, "_HEAD_LINES", 4)
    monkeypatch.setattr(table_files, "_BLOCK", 200)
    monkeypatch.setattr(spill, "_IN_MEMORY", 1000)
    monkeypatch.setattr(spill, "_MERGED_AT_ONCE", 3)


@pytest.mark.parametrize("form", SAVED)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, form):
    assert timeline(feed_of(tmp_path, SAVED[form])) == EXPECTED


@pytest.mark.parametrize(
    ("text", "complaint", "options", "expected"),
    [
        ("".join(ROWS), "--columns", {"columns": ("time", "power")}, EXPECTED),
        (CLEAN.replace("time,power", "When,Watts"), "--columns", {"columns": ("time", "power")}, EXPECTED),
        ("time,power\n04/03/2024 10:00,1\n", "--date-order", {"date_order": "dmy"}, [(-10 * 86400, 1)]),
        ("time,power\n04/03/2024 10:00 PM,1\n", "04/03/2024", {"date_order": "mdy"}, [(20.5 * 86400, 1)]),
        (f"time;power\n{T0};1,234\n", "'1,234' in data row 1", {"decimal": ","}, [(0, 1.234)]),
        (f"time;power\n{T0};1,234\n", "--decimal", {"decimal": "."}, [(0, 1234)]),
        (f"time;power\n{T0};1.234\n", "--decimal", {"decimal": ","}, [(0, 1234)]),
        ("time,power\n45365.5,1\n", "--time-unit", {"time_unit": "days"}, [(7200, 1)]),
        (("°C\n" + CLEAN).encode("cp1252"), "--encoding", {"encoding": "cp1252"}, EXPECTED),
        (CLEAN + f"{T0},1,5\n", "'5' in data row 4", {"skip_bad_lines": True}, EXPECTED),
    ],
)
def test_ambiguity_gets_a_message_and_an_option(tmp_path, text, complaint, options, expected):
    with pytest.raises(BeliefstreamError, match=f"file0.txt.*{complaint}"):
        messages(feed_of(tmp_path, text))
    assert timeline(feed_of(tmp_path, text, **options)) == expected


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("time,pover\n1,2\n", "did you mean 'pover'"),
        ("time,power,power\n1,2,3\n", "two columns are called 'power'"),
        ("time,power\nnoon,2\n", "'noon' in data row 1 is not a time"),
        (CLEAN.replace(".", ","), "beyond the last"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], "cut short"),
        ('time,power\n1,"2\n3,4\n', "in data row 1 is not closed"),
        (b"PK\x03\x04", "save the table as CSV"),
        (b"\x28\xb5\x2f\xfd\x04\x58", "unpack it with zstd -d"),
        (lzma.compress(CLEAN.encode()), "unpack it with xz -d"),
        (b"PAR1 and no more", "cannot be read as a table"),
    ],
)
def test_a_bad_table_is_explained(tmp_path, content, complaint):
    with pytest.raises(BeliefstreamError, match=complaint):
        messages(feed_of(tmp_path, content))


def test_ids_stay_text_and_blanks_are_missing(tmp_path):
    text = "machine,serial,power\n1.10,000101,NA\n1e3,7,\n12,8,2\n"
    feed = feed_of(tmp_path, text, config=plant(entity="{machine}"))
    assert [list(message.payload.values()) for message in messages(feed)] == [
        ["1.10", "000101", None],
        ["1e3", "7", None],
        ["12", "8", 2],
    ]
    assert messages(feed_of(tmp_path, text, sparse=True))[1].payload.keys() == {"machine", "serial"}


def test_one_column_of_decimal_commas_is_not_row_names(tmp_path):
    feed = feed_of(tmp_path, "power\n3,5\n7,25\n")
    assert [message.payload for message in messages(feed)] == [{"power": 3.5}, {"power": 7.25}]


def test_cells_and_names_are_never_sql(tmp_path):
    name = "x'); DROP TABLE cells; --"
    feed = feed_of(tmp_path, f'power\t"{name}"\n1\t{name}\n', topic="it's/{" + name + "}", suffix="[*].csv")
    assert [(message.topic, message.payload[name]) for message in messages(feed)] == [(f"it's/{name}", name)]


def test_rows_grouped_by_entity_are_merged_by_time(tmp_path):
    text = "entity,time,power\n" + "".join(f"{name},{T0 + 10 * n},{n}\n" for name in "ab" for n in range(2))
    feed = feed_of(tmp_path, text, config=plant(topic="plant/{entity}"))
    assert [(message.topic, message.time - T0) for message in messages(feed)] == [
        ("plant/a", 0),
        ("plant/b", 0),
        ("plant/a", 10),
        ("plant/b", 10),
    ]


def test_rows_of_one_moment_keep_their_true_order_when_newest_first(tmp_path):
    text = f"time,power\n{T0 + 2},4\n{T0 + 1},3\n{T0 + 1},2\n{T0},1\n"
    assert timeline(feed_of(tmp_path, text)) == [(0, 1), (1, 2), (1, 3), (2, 4)]


@pytest.mark.parametrize("wild", ["1970-01-01 00:00:07", "2000-01-01 00:00:00", "2106-02-07 06:28:15", ""])
def test_a_wild_or_blank_time_becomes_the_one_before(tmp_path, wild):
    feed = feed_of(tmp_path, f"{HEADER}{wild},7\n{ROWS[0]}{ROWS[1]}{wild},8\n{ROWS[2]}")
    assert timeline(feed) == [(0, 7), (0, 1.5), (10, 1200.25), (10, 8), (60, -3)]
    assert len(feed.notes) == bool(wild)


@pytest.mark.parametrize("direction", [1, -1])
def test_the_hour_that_autumn_repeats(tmp_path, direction):
    clocks = ["01:50", "02:10", "02:50", "02:10", "02:50", "03:10"]
    rows = [f"2024-10-27 {clock},{number}\n" for number, clock in enumerate(clocks)]
    found = timeline(feed_of(tmp_path, HEADER + "".join(rows[::direction]), config=plant("Europe/Berlin")))
    start = 1_729_986_600 - T0
    assert found == [(start + 60 * minutes, n) for n, minutes in enumerate([0, 20, 60, 80, 120, 140])]


def test_home_assistant_history_goes_out_as_statestream_would_send_it(tmp_path):
    text = (
        "entity_id,state,last_changed\n"
        "sensor.plug,3.5,2024-03-14T10:00:00.000Z\nsensor.plug,unavailable,2024-03-14T10:00:20.000Z\n"
        "binary_sensor.door,on,2024-03-14T10:00:10.000Z\n"
    )
    feed = feed_of(tmp_path, text, config=plant("Asia/Tokyo", topic="ha/sensor/plug/state"))
    assert [(message.topic, message.payload, message.time - T0) for message in messages(feed)] == [
        ("ha/sensor/plug/state", "3.5", 0),
        ("ha/binary_sensor/door/state", "on", 10),
        ("ha/sensor/plug/state", None, 20),
    ]


def test_parquet(tmp_path):
    (tmp_path / "clean.csv").write_text(CLEAN)
    duckdb.read_csv(str(tmp_path / "clean.csv")).write_parquet(str(tmp_path / "clean.parquet"))
    assert timeline(feed_of(tmp_path, (tmp_path / "clean.parquet").read_bytes())) == EXPECTED


def test_parquets_columns_can_be_renamed(tmp_path):
    duckdb.sql(f"SELECT {T0} AS moment, 7 AS power, 1.5 AS value").write_parquet(str(tmp_path / "other.parquet"))
    content = (tmp_path / "other.parquet").read_bytes()
    assert timeline(feed_of(tmp_path, content, columns=("time", "", "power"))) == [(0, 1.5)]
    with pytest.raises(BeliefstreamError, match="name every column"):
        messages(feed_of(tmp_path, content, columns=("time", "power")))


def test_a_recording_kept_as_parquet(tmp_path):
    rows = f"""SELECT 'a/b' AS topic, encode('{{"power": 1}}') AS payload, {T0}.5::DOUBLE AS tst, 1 AS retain"""
    duckdb.sql(rows).write_parquet(str(tmp_path / "feed.parquet"))
    feed = feed_of(tmp_path, (tmp_path / "feed.parquet").read_bytes())
    assert messages(feed) == [Message("a/b", '{"power": 1}', T0 + 0.5, retained=True)]


def test_a_wide_table_costs_only_the_columns_that_are_read(tmp_path):
    text = "".join(f"x{number}," for number in range(1000)) + HEADER + "".join("0," * 1000 + row for row in ROWS)
    feed = feed_of(tmp_path, text)
    assert timeline(feed) == EXPECTED
    assert len(messages(feed)[0].payload) < 30


def test_a_search_reads_the_columns_that_its_config_names(tmp_path):
    sensor = {"topic": "gps", "sweep": {"width": 9}, "searcher": "{unit}", "position": {"x": "east", "y": "north"}}
    grid = {"x": [0, 9], "y": [0, 9], "cell": 1}
    config = {"estimators": {"s": {"kind": "search", "grid": grid, "prior": "uniform", "sensors": {"gps": sensor}}}}
    [message] = messages(feed_of(tmp_path, "Unit;East;North\n1.10;2,5;3\n", config=config))
    assert message.payload == {"unit": "1.10", "east": 2.5, "north": 3}


def test_a_header_alone_is_an_empty_feed(tmp_path):
    assert messages(feed_of(tmp_path, HEADER)) == []


def test_a_large_table_with_no_times_keeps_its_order(tmp_path, small_blocks):
    rows = list(range(4000))
    found = messages(feed_of(tmp_path, "power\n" + "\n".join(map(str, rows))))
    assert sum(message.payload["power"] != row for row, message in zip(rows, found, strict=True)) == 0


def test_every_row_of_a_large_table_keeps_its_own_time(tmp_path, small_blocks):
    rows = range(4000)
    text = "time,power\n" + "".join(f"{T0 + row},{row * 7919 % 1000}\n" for row in rows)
    found = messages(feed_of(tmp_path, text))
    assert [message.time - T0 for message in found] == list(rows)
    assert sum(message.payload["power"] != row * 7919 % 1000 for row, message in enumerate(found)) == 0


def test_several_machines_do_not_become_one_that_is_named_after_the_file(tmp_path):
    rows = [(T0 + 10 * tick, unit) for unit in ("P1", "P2") for tick in range(6)]
    text = "time,note,unit,power\n" + "".join(f"{time},{n},{unit},5\n" for n, (time, unit) in enumerate(rows))
    config = plant(topic="press/{entity}")
    with pytest.raises(BeliefstreamError, match=r"2 values of 'unit'; give --topic 'press/\{unit\}'"):
        messages(feed_of(tmp_path, text, config=config))
    apart = messages(feed_of(tmp_path, text, config=config, topic="press/{unit}"))
    assert {message.topic for message in apart} == {"press/P1", "press/P2"}
    one = messages(feed_of(tmp_path, text.replace("P2", "P1"), config=config))
    assert {message.topic for message in one} == {"press/file0"}


@pytest.mark.parametrize("arrangement", ["in order", "newest first", "by entity", "shuffled"])
def test_a_table_of_many_blocks_is_sorted_and_ties_keep_their_order(tmp_path, small_blocks, arrangement):
    rows = [(T0 + number // 7, f"m{number % 3}", number) for number in range(900)]
    if arrangement == "by entity":
        rows.sort(key=lambda row: row[1])
    elif arrangement == "shuffled":
        rows[100:200] = random.Random(0).sample(rows[100:200], 100)
        rows[200:] = rows[600:] + rows[200:600]
    lines = [f'{time},{name},{n},"two\nlines"\n' if n % 50 == 9 else f"{time},{name},{n},\n" for time, name, n in rows]
    text = "time,entity,power,note\n" + "".join(lines[::-1] if arrangement == "newest first" else lines)
    found = messages(feed_of(tmp_path, text, config=plant(topic="{entity}")))
    assert [(each.time, each.topic, each.payload["power"]) for each in found] == sorted(rows, key=lambda row: row[0])
    assert sum(each.payload["note"] == "two\nlines" for each in found) == 18


def test_what_a_late_block_shows_holds_for_the_whole_table(tmp_path, small_blocks):
    text = "time;power\n" + "3/4/2024 10:00;1.234\n" * 50 + "3/14/2024 10:00;1,5\nnoon;1\n;2\nTotal;3\n"
    feed = feed_of(tmp_path, text)
    assert timeline(feed) == [(-10 * 86400, 1234)] * 50 + [(0, 1.5), (0, 2)]
    assert [note.rpartition(" (first: ")[2] for note in feed.notes] == [
        "'Total' in data row 54)",
        "'noon' in data row 52)",
    ]


def test_a_short_row_and_a_long_one_do_not_make_up_for_each_other(tmp_path):
    with pytest.raises(BeliefstreamError, match="'3' in data row 2 lies beyond"):
        messages(feed_of(tmp_path, f"time,power\n{T0}\n{T0},2,3\n"))


@pytest.mark.parametrize(
    "written_as", ["%Y-%m-%dT%H:%M:%S.%fZ", "%d.%m.%Y %H:%M:%S,%f", "%m/%d/%y %I:%M:%S %p", "%B %d, %Y %H:%M:%S"]
)
def test_dates_are_those_that_datetime_wrote(tmp_path, written_as):
    rng, unit = random.Random(0), 1 if "%f" in written_as else 10**6
    steps = sorted(rng.randrange(5 * 365 * 86400 * 10**6) // unit * unit for _ in range(2000))
    moments = [datetime(2023, 1, 1, tzinfo=UTC) + timedelta(microseconds=step) for step in steps]
    text = "time\tpower\n" + "".join(f"{moment:{written_as}}\t1\n" for moment in moments)
    assert [each.time for each in messages(feed_of(tmp_path, text))] == [moment.timestamp() for moment in moments]


@pytest.mark.parametrize("time", ["2023-02-29 10:00", "2024-13-01 10:00", "2024-03-14 25:00", "2024-03-14 10:00 XYZ"])
def test_a_date_that_does_not_exist_is_skipped(tmp_path, time):
    feed = feed_of(tmp_path, f"{CLEAN}{time},7\n")
    assert timeline(feed) == EXPECTED
    assert time in feed.notes[0]


@pytest.mark.parametrize(("zone", "hours"), [("Asia/Shanghai", -8), ("America/Chicago", 6), ("UTC", 6)])
def test_the_zone_of_the_config_says_what_its_own_abbreviation_means(tmp_path, zone, hours):
    feed = feed_of(tmp_path, HEADER + "2024-03-14 10:00:00 CST,1\n", config=plant(zone))
    assert timeline(feed) == [(hours * 3600, 1)]


def test_a_time_may_name_the_zone_of_the_config_in_full(tmp_path):
    feed = feed_of(tmp_path, HEADER + "2024-03-14 11:00:00.000 Europe/Berlin,1\n", config=plant("Europe/Berlin"))
    assert timeline(feed) == [(0, 1)]


@pytest.mark.parametrize(
    ("written", "utc"),
    [
        ("2024-03-14 06:00 America/New_York", "2024-03-14T10:00Z"),
        ("14/03/2024 13:00 Etc/GMT-3", "2024-03-14T10:00Z"),
        ("2024-07-01 12:00:00.5 CET", "2024-07-01T10:00:00.5Z"),
        ("2024-10-27 02:30 CEST", "2024-10-27T00:30Z"),
        ("2024-10-27 02:30 CET", "2024-10-27T01:30Z"),
    ],
)
def test_a_time_may_name_any_other_zone(tmp_path, written, utc):
    feed = feed_of(tmp_path, f"{HEADER}{written},1\n2024-03-14 10:00 No/Where,2\n", config=plant("Asia/Tokyo"))
    assert [each.time for each in messages(feed)] == [datetime.fromisoformat(utc).timestamp()]


def test_a_cell_may_hold_any_character(tmp_path):
    feed = feed_of(tmp_path, "power,note\n1,a\0b\n2,c\n")
    assert [message.payload for message in messages(feed)] == [{"power": 1, "note": "a\0b"}, {"power": 2, "note": "c"}]


def test_only_parquet_needs_its_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "duckdb", None)
    assert timeline(feed_of(tmp_path, CLEAN)) == EXPECTED
    with pytest.raises(BeliefstreamError, match=r"pip install '.\[parquet\]'"):
        messages(feed_of(tmp_path, b"PAR1"))
