"""History from an engine's output: what it holds, its totals beside brute force and SQL, and its bounds."""

import sqlite3
from collections import Counter
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import orjson
import pytest

from stream import Engine, parse_config
from stream.estimators.columns import ReadingColumns
from stream.estimators.output import Output
from stream.estimators.stretches import Correction, SettledSegment, StaleInterval
from stream.store.history import retention
from stream.store.history.reader import HistoryReader, Present, unsettled_of
from stream.store.history.schema import ALWAYS, NO_DATA, TABLES
from stream.store.history.totals import totals
from stream.store.history.writer import HistoryWriter
from tests.support import START, as_messages

DAY = 86_400
LEVELS = {"gaussian": {"down": {"mean": 0, "sd": 1}, "up": {"mean": 10, "sd": 1}}}
COMMON = {"topic": "m/{entity}", "states": ["down", "up"], "inputs": {"amps": LEVELS}}
MOVES = {"down": {"down": 0.9, "up": 0.1}, "up": {"down": 0.1, "up": 0.9}}
MODELS = {
    "stepped": COMMON | {"kind": "hmm", "step": "10s", "dwell": {"down": "20min", "up": "1h"}},
    "unstepped": COMMON | {"kind": "hmm", "transitions": MOVES},
    "posterior": COMMON | {"kind": "posterior", "evidence": "latest"},
}


class Kept:
    """An engine and its history, in a database of their own."""

    def __init__(self, model=MODELS["stepped"], path=":memory:", **settings):
        self.config = parse_config({"timezone": "UTC", "estimators": {"m": model}} | settings)
        self.engine, self.now = Engine(self.config), START
        self.database = sqlite3.connect(path, isolation_level=None)
        self.database.create_function("julianday", 1, lambda _: self.engine.clock / DAY + 2440587.5)
        for statement in TABLES:
            self.database.execute(statement)
        self.writer = HistoryWriter(self.database, self.config, lambda: self.now)

    @contextmanager
    def transaction(self):
        with self.database:
            self.database.execute("BEGIN")
            yield
        self.writer.written()

    def keep(self, out, flush=False):
        changes = self.writer.prepare(out)
        with self.transaction():
            self.writer.write([changes] if changes else [])
            if flush:
                self.writer.flush()

    def feed(self, feed, batch=1000, tick=None):
        messages = as_messages(feed)
        for start in range(0, len(messages), batch):
            self.keep(self.engine.process(messages[start : start + batch]), flush=start % 3 == 1)
        if tick:
            self.keep(self.engine.process([], START + tick))

    def reader(self, now=None):
        now = now or self.engine.clock
        present = Present(
            now, unsettled_of(self.engine.estimators, "m", list(self.engine.estimators["m"].entities), now)
        )
        return HistoryReader(self.database, present, self.writer.recent())

    def timeline(self, start=0):
        found = self.reader().timeline("m", "a", start and (START + start) * 10**6, ALWAYS)
        columns = found.state, found.start / 1e6 - START, found.end / 1e6 - START
        return [(found.states[code], start, end) for code, start, end in zip(*columns, strict=True)]

    def sql(self, query):
        return self.database.execute(query).fetchall()


def steady(end, down=(), silent=()):
    def inside(spans, time):
        return any(start <= time < stop for start, stop in spans)

    return [("m/a", 0 if inside(down, time) else 10, time) for time in range(0, end, 10) if not inside(silent, time)]


@pytest.mark.parametrize("model", MODELS)
def test_every_kind_of_model_gives_the_same_timeline(model):
    kept = Kept(MODELS[model] | {"hold": "1min"})
    kept.feed(steady(3010, down=[(600, 900), (2700, 9999)], silent=[(1510, 2000)]), batch=7)
    expected = [("up", 0, 600), ("down", 600, 900), ("up", 900, 1560), (NO_DATA, 1560, 2000), ("up", 2000, 2700)]
    assert kept.timeline() == [*expected, ("down", 2700, 3000)]
    assert kept.timeline(start=895)[0] == expected[1]
    rows = [row[3:] for row in totals(kept.reader(), kept.config, [("m", "a")], "day")]
    assert [row[:2] for row in rows] == [("down", 600), ("up", 1960), (NO_DATA, 440)]
    assert [row[2] for row in rows] == [2, 2, 1]
    seconds = dict(kept.sql("SELECT state, sum(seconds) FROM timeline GROUP BY 1"))
    assert seconds == pytest.approx({row[0]: row[1] for row in rows}, abs=0.01)


@pytest.mark.parametrize("model", MODELS)
def test_how_the_feed_is_cut_changes_nothing(model):
    rng = np.random.default_rng(2)
    times = np.cumsum(rng.choice([0, 3, 10, 400], 600, p=[0.1, 0.4, 0.48, 0.02])).tolist()
    feed = [(f"m/{rng.integers(3)}", 10 * int(time // 130 % 2), time) for time in times]
    feed[200] = ("beliefs/_command/m/1/reset", "", times[200])
    found = []
    for batch in 1, 1000:
        kept = Kept(MODELS[model] | {"hold": "1min", "expire": "5min"})
        kept.feed(feed, batch)
        details = [kept.reader().detail("m", kind, "1", 0, ALWAYS).block for kind in ("estimates", "readings")]
        tables = [kept.sql(f"SELECT * FROM history_{name}") for name in ("spans", "entities")]
        found.append([tables, [(block.time.tolist(), block.values.tolist()) for block in details]])
        assert len(kept.reader().resets("m", "1", 0, ALWAYS)) == 1
    assert found[0] == found[1]
    assert len(details[1]) == sum(topic == "m/1" for topic, *_ in feed)


@pytest.mark.parametrize("model", MODELS)
def test_time_after_an_expiry_counts_for_nothing(model):
    kept = Kept(MODELS[model] | {"expire": "10min"})
    kept.feed(steady(5010, silent=[(1010, 4000)]))
    first, outage, second = kept.timeline()
    assert (first[:2], outage, second) == (("up", 0), (NO_DATA, first[2], 1600), ("up", 4000, 5000))
    seconds = dict(kept.sql("SELECT state, sum(seconds) FROM timeline GROUP BY 1"))
    assert seconds == pytest.approx({"up": first[2] + 1000, NO_DATA: 1600 - first[2]}, abs=0.01)


@pytest.mark.parametrize("seed", range(5))
def test_totals_agree_with_brute_force_and_with_sql(seed):
    rng, kept, out = np.random.default_rng(seed), Kept(), Output()
    truth = np.full(20_000, "", object)

    def cuts(count):
        return np.sort(rng.choice(len(truth), count, replace=False)).tolist()

    edges = cuts(40)
    for step, (start, end) in enumerate(zip(edges, edges[1:], strict=False)):  # noqa: RUF007
        if rng.random() < 0.9:
            truth[start:end] = state = str(rng.choice(["down", "up"]))
            out.segments.append(
                SettledSegment("m", "a", 1, state, step + 1, step + 1, START + start, START + end, True, 0)
            )
    for start, end in np.reshape(cuts(10), (-1, 2)).tolist():
        truth[start:end] = NO_DATA
        out.stale.append(StaleInterval("m", "a", START + start, START + end))
    for _ in range(5):
        start, end = cuts(2)
        truth[start : (end := start + (end - start) // 3 + 1)] = state = str(rng.choice(["down", "up"]))
        out.labels.append(Correction("m", "a", state, START + start, START + end, START + len(truth)))
    kept.keep(out)
    kept.database.execute(
        "INSERT INTO history_entities VALUES ('m', 'a', NULL, ?, NULL, 1, NULL, NULL)", [START * 10**6]
    )

    first, last = cuts(2)
    span = (START + first) * 10**6, (START + last) * 10**6
    rows = totals(kept.reader(START + len(truth)), kept.config, [("m", "a")], "hour", *span)
    expected = Counter((time // 3600, truth[time]) for time in range(first, last) if truth[time])
    assert {(int(row[2][11:13]) - 8, row[3]): row[4] for row in rows} == expected
    assert dict(kept.sql("SELECT state, sum(seconds) FROM timeline GROUP BY 1")) == Counter(filter(None, truth))


def test_a_failed_commit_that_is_repeated_leaves_no_double():
    kept = Kept(MODELS["stepped"] | {"cycle": {"rest": "down"}})
    changes = kept.writer.prepare(kept.engine.process(as_messages(steady(3000, down=[(0, 600), (1800, 3000)]))))
    with pytest.raises(OSError, match="full"), kept.transaction():
        kept.writer.write([changes])
        kept.writer.flush()
        raise OSError("the disk is full")
    with kept.transaction():
        kept.writer.write([changes])
        kept.writer.flush()
    assert len(kept.reader().detail("m", "readings", "a", 0, ALWAYS).block) == 300
    events = kept.reader().events("m", "a", 0, ALWAYS, 0, 10)
    assert [orjson.loads(event)["event"] for event in events] == ["started", "finished"]
    assert kept.sql("SELECT duration FROM events WHERE event = 'finished'") == [(1200,)]
    assert kept.writer.size == HistoryWriter(kept.database, kept.config).size


def test_a_flush_under_a_reader_leaves_no_double():
    kept = Kept()
    kept.feed(steady(100))
    recent = kept.writer.recent()
    kept.keep(Output(), flush=True)
    assert len(HistoryReader(kept.database, Present(), recent).detail("m", "readings", "a", 0, ALWAYS).block) == 10


def test_an_entity_that_is_set_aside_keeps_its_open_stretch():
    kept = Kept()
    kept.feed(steady(2000, down=[(0, 600)]))
    with kept.transaction():
        kept.writer.set_aside([("m", "a")], START + 2000)
    assert kept.sql("SELECT state, seconds FROM timeline") == [("down", 600), ("up", 1400)]
    assert kept.sql("SELECT * FROM entities") == []


def test_a_live_state_that_a_flood_left_unwritten_follows_after_a_crash_too():
    kept = Kept(MODELS["unstepped"])
    kept.feed([(f"m/{number % 100}", 10 * (number >= 100), number / 1000) for number in range(200)], batch=100)
    assert kept.sql("SELECT DISTINCT state FROM entities") == [("down",)]
    kept.writer = HistoryWriter(kept.database, kept.config)
    kept.writer.catch_up(kept.engine.estimators, kept.engine.clock)
    kept.keep(Output())
    assert kept.sql("SELECT state, count(*) FROM entities GROUP BY 1") == [("up", 100)]


def test_history_that_is_switched_on_takes_up_a_posteriors_stay():
    kept = Kept(MODELS["posterior"])
    kept.engine.process(as_messages(steady(100)))
    kept.writer.catch_up(kept.engine.estimators, kept.engine.clock)
    kept.feed(steady(310, down=[(200, 999)])[10:])
    assert kept.timeline() == [("up", 0, 200), ("down", 200, 300)]
    assert kept.reader().resets("m", "a", 0, ALWAYS) == []


def a_day(kept, number, readings=8640, segments=4):
    """Noise with one spike, at noon."""
    start, kept.now = START + number * DAY, START + (number + 1) * DAY
    values = np.random.default_rng(number).random((readings, 1))
    values[readings // 2] = 99
    time, status = np.linspace(start, start + DAY, readings, endpoint=False), np.ones((readings, 1), np.int8)
    kept.database.execute("INSERT OR IGNORE INTO history_entities VALUES ('m', 'a', 'up', 0, NULL, 1, NULL, NULL)")
    piece = ReadingColumns(["m"] * readings, (("amps", "amps"),), ["a"] * readings, time, status, values)
    out = Output(accepted=[piece])
    out.segments = [SettledSegment("m", "a", 1, "up", 1, 1, start + n, start + n + 1, True, 0) for n in range(segments)]
    kept.keep(out, flush=True)
    for _ in range(6):
        kept.keep(Output())


def rows_by_day(kept):
    block = kept.reader(kept.now).detail("m", "readings", "a", 0, ALWAYS).block
    days = (block.time // 10**6 - START) // DAY
    assert set(days[block.values[:, 1] == 99]) >= set(days[days > days[0]])
    return Counter(days.tolist())


def test_a_clock_that_is_briefly_wrong_deletes_nothing():
    kept = Kept()
    a_day(kept, 0)
    kept.now += 1000 * DAY
    kept.keep(Output())
    assert rows_by_day(kept) == {0: 8640}


def test_detail_is_thinned_and_then_dropped_with_age(monkeypatch):
    monkeypatch.setattr(retention, "_TRUSTED_AFTER", 0)
    kept = Kept(history={"keep": "10d", "readings": "2d"})
    for number in range(20):
        a_day(kept, number)
    rows = rows_by_day(kept)
    assert rows[19] == rows[18] == 8640
    assert all(96 < rows[day] <= 4 * 96 + 16 for day in range(10, 17))
    assert min(rows) >= 8
    assert kept.sql("SELECT min(start) FROM segments") == [(START + 10 * DAY,)]


def test_a_full_history_gives_up_detail_before_segments():
    kept = Kept(history={"size": "1MB"})
    for number in range(30):
        a_day(kept, number, 20_000)
        assert kept.writer.size <= 1e6
    rows = rows_by_day(kept)
    assert (len(rows), rows[29]) == (30, 20_000)
    assert rows[15] < 500
    assert kept.sql("SELECT count(*) FROM segments") == [(120,)]
    for number in range(30, 40):
        a_day(kept, number, segments=2000)
    assert kept.sql(f"SELECT count(*) FROM history_chunks WHERE start < {(START + 38 * DAY) * 10**6}") == [(0,)]
    assert kept.sql("SELECT min(start) FROM segments")[0][0] > START + 30 * DAY
    assert 0.7e6 < kept.writer.size <= 1e6
    assert kept.sql("PRAGMA page_count")[0][0] * 4096 < 1.5e6


def test_a_disk_that_fills_costs_only_detail(tmp_path, monkeypatch):
    kept = Kept(path=tmp_path / "history.db")
    a_day(kept, 0)
    monkeypatch.setattr(retention.shutil, "disk_usage", lambda _: SimpleNamespace(total=1e10, free=1e6))
    a_day(kept, 1)
    assert kept.sql("SELECT count(*) FROM history_chunks") == [(0,)]
    assert kept.sql("SELECT count(*) FROM segments") == [(8,)]


def test_history_false_keeps_nothing():
    kept = Kept(history=False)
    kept.feed(steady(2000, down=[(0, 600)]), batch=1)
    assert [kept.sql(f"SELECT * FROM history_{name}") for name in ("spans", "entities", "chunks")] == [[]] * 3


@pytest.mark.parametrize("earlier", [None, "down"])
def test_sql_has_no_hole_between_the_last_segment_and_a_live_state_that_came_later(earlier):
    kept, out = Kept(), Output()
    out.segments.append(SettledSegment("m", "a", 1, "down", 1, 1, START - 10**8, START - 10**8 + 600, True, 0))
    kept.keep(out)
    since = (START - 10**8 + 2000) * 10**6
    row = [since, earlier, earlier and since]
    kept.database.execute("INSERT INTO history_entities VALUES ('m', 'a', 'up', ?, NULL, 1, ?, ?)", row)
    assert kept.sql("SELECT state, seconds, open FROM timeline ORDER BY start LIMIT 2") == [
        ("down", 600, 0),
        ("up", 1400, 1),
    ]


def test_the_unobserved_time_of_a_cycle_is_kept():
    kept, feed = Kept(MODELS["stepped"] | {"cycle": {"rest": "down"}}), steady(3000, down=[(0, 600), (1800, 3000)])
    changes = kept.writer.prepare(kept.engine.process(as_messages(feed[:100] + feed[150:])))
    with kept.transaction():
        kept.writer.write([changes])
    assert kept.sql("SELECT duration, unobserved FROM events WHERE event = 'finished'") == [(1200, 450)]
