"""History as users reach it: over HTTP and from the command line, beside a service and after it has died."""

import csv
import io
import time

import duckdb
import numpy as np
import orjson
import pytest

from stream import parse_config
from stream.dashboard.timeline import bands, reading_columns
from stream.estimators.columns import ReadingColumns
from stream.readings.messages import Message
from stream.store.history.blocks import as_block, thinned
from stream.store.history.reader import Detail
from stream.store.history.schema import ALWAYS
from stream.store.history.sources import stored_readings
from stream.store.history.timeline import Timeline
from stream.store.journal import Entry
from tests.dashboard.site import ESTIMATORS, open_site
from tests.support import START, run_command

AMPS = [1000] * 4 + [9001] * 4 + [1000] * 4


def write_config(folder, **settings):
    (path := folder / "config.yaml").write_bytes(orjson.dumps({"estimators": ESTIMATORS} | settings))
    return path


def table(text):
    return list(csv.DictReader(io.StringIO(text, newline="")))


async def test_an_entitys_history_outlives_the_service(tmp_path):
    async with open_site(tmp_path) as site:
        await site.send(*[("pump/p", value) for value in AMPS], ("lot/a", "scrap"))
        before = await site.json("api/history/pump/p")
    async with open_site(tmp_path) as site:
        after = await site.json("api/history/pump/p")
        assert (await site.json("api/history/lot/a"))["readings"][0]["value"] == ["scrap"]
        pages = [await site.json(f"api/history/pump/p?size=2&page={page}") for page in (1, 2)]
        later = await site.json(f"api/history/pump/p?from={after['readings'][0]['time'][-2]}")
    assert [(each["state"], each.get("first")) for each in after["segments"]] == [
        ("idle", 1),
        ("busy", 5),
        ("idle", 9),
    ]
    assert after["segments"][-1]["open"]
    assert after["readings"][0]["value"] == pytest.approx([value / 1000 for value in AMPS], abs=1e-12)
    assert after["estimates"]["state"] == ["idle"] * 4 + ["busy"] * 4 + ["idle"] * 4
    assert after["timeline"]["state"] == ["idle", "busy", "idle"]
    assert all(before[key] == after[key] for key in ("estimates", "readings", "events"))
    assert pages[0]["segments"] + pages[1]["segments"] == after["segments"]
    assert (len(later["readings"][0]["value"]), len(later["segments"])) == (2, 1)


async def test_a_label_corrects_the_history_and_the_totals(site):
    await site.send(*[("pump/p", value) for value in AMPS])
    past = await site.json("api/history/pump/p")
    busy = past["segments"][1]
    label = {"state": "idle", "from": busy["start"], "to": past["segments"][2]["start"]}
    assert not (await site.service.submit("beliefs/_command/pump/p/label", orjson.dumps(label))).rejections
    past = await site.json("api/history/pump/p")
    assert past["segments"][1] == busy | {"state": "idle", "labelled": True, "decoded": "busy"}
    assert past["labels"] == [{"state": "idle", "start": label["from"], "end": label["to"]}]
    assert {row[3] for row in (await site.json("api/totals/pump?by=week"))["rows"]} == {"idle"}
    stored = stored_readings(site.service.config, "pump")
    assert [each[:2] for each in stored.labels] == [("p", "idle")]
    assert (stored.entities, stored.status.tolist()) == (["p"] * 12, [[1]] * 12)


async def test_the_fleet_is_counted_filtered_and_drawn_in_natural_order(site):
    await site.send(*[(f"pump/p{n}", 9000 if n % 3 else 1000) for n in (10, 9, 3, 1, 2)], ("pump/p10", 9000))
    await site.send(("door/d", 0), ("door/d/gap", 0), ("door/d/status", "offline"))

    async def names(query):
        return [row["entity"] for row in (await site.json(f"api/estimates{query}"))["entities"]]

    assert await names("/pump?sort=name") == ["p1", "p2", "p3", "p9", "p10"]
    assert await names("/pump?sort=state") == ["p3", "p9", "p1", "p2", "p10"]
    assert await names("/pump?state=busy&sort=longest") == ["p10", "p1", "p2"]
    assert await names("?state=idle&sort=name&reverse=true") == ["p9", "p3"]
    assert await names("?stale=true") == ["d"]
    fleets = (await site.json("api/summary"))["estimators"]
    assert fleets["pump"] == {"total": 5, "states": {"idle": 2, "busy": 3}, "stale": 0, "learning": 0, "alerts": 0}
    metrics = await (await site.get("metrics")).text()
    assert 'beliefstream_entities_by_state{estimator="pump",state="busy"} 3' in metrics
    assert 'beliefstream_entities_by_state{estimator="door",state="no data"} 1' in metrics
    drawn = (await site.json("api/history/pump?size=3"))["entities"]
    assert [(row["entity"], row["timeline"]["state"]) for row in drawn] == [
        ("p1", ["busy"]),
        ("p2", ["busy"]),
        ("p3", ["idle"]),
    ]


async def test_open_alerts(tmp_path, monkeypatch):
    monkeypatch.setitem(ESTIMATORS, "pump", ESTIMATORS["pump"] | {"alerts": {"hot": {"state": "busy", "for": "1ms"}}})
    async with open_site(tmp_path) as site:
        await site.send(("pump/a", 9000), ("pump/b", 1000))
        while not (alerts := (await site.json("api/alerts"))["alerts"]):
            await site.send(("pump/a", 9000))
        assert [(each["entity"], each["name"]) for each in alerts] == [("a", "hot")]
        assert [row["entity"] for row in (await site.json("api/estimates?alerts=true"))["entities"]] == ["a"]
        assert [each["active"] for each in (await site.json("api/history/pump/a"))["events"]] == [True]


@pytest.mark.parametrize(
    ("path", "status", "cause"),
    [
        ("api/history/pump/nobody", 404, "no history"),
        ("api/history/pumps/p", 404, "did you mean 'pump'"),
        ("api/history/pump/p?from=noon", 400, "from: 'noon'"),
        ("api/history/pump?from=2027-01-02&to=2027-01-01", 400, "later than"),
        ("api/totals?by=shift", 400, "`shifts`"),
        ("api/totals?by=days", 400, "did you mean 'day'"),
        ("api/estimates/pump?state=bussy", 400, "did you mean 'busy'"),
    ],
)
async def test_a_bad_request_names_its_cause(site, path, status, cause):
    reply = await site.get(path)
    assert (reply.status, cause in await reply.text()) == (status, True)


async def test_reports_and_exports_keep_names_as_text(site, tmp_path):
    name, config = '=HYPERLINK("x")', write_config(tmp_path)
    await site.send(*[(f"pump/{name}", value) for value in AMPS], ("lot/a", "scrap"))
    over_http = table(await (await site.get("api/totals/pump?format=csv")).text())
    reported = table(run_command("report", config, "--estimator", "pump").stdout)
    for rows in over_http, reported:
        assert {(row["entity"], row["state"]) for row in rows} == {(f"'{name}", "idle"), (f"'{name}", "busy")}
        assert sum(int(row["count"]) for row in rows) == 3
    for kind, size in {"readings": 13, "estimates": 13, "segments": 2, "events": 0, "labels": 0}.items():
        rows = table(run_command("export", config, kind).stdout)
        run_command("export", config, kind, "-o", path := tmp_path / f"{kind}.parquet")
        stored = duckdb.sql(f"SELECT entity FROM '{path}'").fetchall()
        assert len(rows) == len(stored) == size
        assert not size or (rows[-1]["entity"], stored[-1][0]) == (f"'{name}", name)
    query = f"SELECT symbol, value, epoch(time) FROM '{tmp_path}/readings.parquet'"
    assert duckdb.sql(query).fetchall()[0] == ("scrap", None, pytest.approx(time.time(), abs=600))
    assert "did you mean 'pump'" in run_command("report", config, "--estimator", "pumps", status=2).stderr


def test_a_report_from_files_by_shift(tmp_path):
    config = write_config(tmp_path, timezone="Asia/Tokyo", shifts={"day": "6:00", "night": "18:00"})
    lines = [{"topic": "pump/p", "payload": 9000 if 50 <= n < 65 else 1000, "tst": START + 60 * n} for n in range(91)]
    (tmp_path / "feed.jsonl").write_bytes(b"\n".join(map(orjson.dumps, lines)))
    rows = table(run_command("report", config, tmp_path / "feed.jsonl", "--by", "shift").stdout)
    assert [(row["period"][10:], row["shift"], row["state"], row["seconds"], row["count"]) for row in rows] == [
        ("T06:00:00+09:00", "day", "idle", "3000.0", "1"),
        ("T06:00:00+09:00", "day", "busy", "600.0", "1"),
        ("T18:00:00+09:00", "night", "idle", "1500.0", "1"),
        ("T18:00:00+09:00", "night", "busy", "300.0", "0"),
    ]


@pytest.mark.parametrize("aged", [False, True])
def test_a_thinned_chart_keeps_its_peak_and_its_gap_and_gains_no_other(aged):
    config = parse_config({"estimators": {"pump": ESTIMATORS["pump"] | {"hold": "30s"}}}).estimators["pump"]
    time = START + np.delete(np.arange(0.0, 200_000, 10), slice(9000, 9500))
    values = np.random.default_rng(0).random((len(time), 1))
    values[1234] = 101_325.25
    block = as_block(
        ReadingColumns(["pump"] * len(time), (("amps", "amps"),), ["a"] * len(time), time, np.ones_like(values), values)
    )
    detail = Detail(thinned(block), ALWAYS) if aged else Detail(block, 0)
    (channel,) = reading_columns(detail, config, 0, int(block.time[-1]), 400)
    assert channel["thinned"] and len(channel["time"]) < 420
    assert np.nanmax(channel["value"]) == 101_325.25
    assert (channel["time"][np.isnan(channel["value"])] - START).tolist() == [89_990 + 30]


def test_too_many_stretches_come_as_shares():
    starts = np.arange(0, 4000, 2) * 10**6
    timeline = Timeline.of(starts, starts + 10**6, ["on", "off", "off", "off"] * 500)
    shares = bands(timeline, ["on", "off"], 0, 4000 * 10**6, 10)["shares"]
    assert (shares["on"].tolist(), shares["off"].tolist()) == ([0.125] * 10, [0.375] * 10)


async def test_a_backlog_is_drawn_with_the_beliefs_that_it_passed_through(tmp_path):
    lot = ESTIMATORS["lot"] | {"publish": "changes", "time": "t", "decide_at": 0.9999999}
    async with open_site(tmp_path, estimators={"lot": lot}) as site:
        began = site.service.clock.now() - 3600
        parts = ["scrap"] * 3 + ["ok"] * 9
        await site.service.engine.process(
            Entry(
                [
                    Message("lot/a", orjson.dumps({"part": part, "t": began + n}), began + 3600)
                    for n, part in enumerate(parts)
                ]
            )
        )
        drawn = (await site.json("views/entity?estimator=lot&entity=a"))["picture"]["estimates"]
    odds = np.cumprod([4 if part == "scrap" else 2 / 3 for part in parts])
    standing = np.searchsorted(drawn["time"], began + np.arange(len(parts)) + 0.5) - 1
    assert np.array(drawn["probabilities"]["bad"])[standing] == pytest.approx(odds / (1 + odds), abs=0.02)


@pytest.mark.parametrize("publish", ["every", "changes"])
async def test_every_decision_is_kept_with_its_reading(tmp_path, publish):
    lots, parts = {"lot": ESTIMATORS["lot"] | {"publish": publish}}, ["scrap"] * 4 + ["ok"] * 25 + ["scrap"] * 7
    odds = np.cumprod([4 if part == "scrap" else 2 / 3 for part in parts])
    wanted = []
    for reading, each in enumerate(odds, 1):
        state = "bad" if each >= 19 else "good" if each <= 1 / 19 else None
        if state and not (wanted and wanted[-1][0] == state):
            wanted.append((state, reading))
    async with open_site(tmp_path, lots) as site:
        await site.send(*[("lot/a", part) for part in parts])
    async with open_site(tmp_path, lots) as site:
        picture = (await site.json("views/entity?estimator=lot&entity=a"))["picture"]
    times = picture["readings"][0]["time"]
    assert len(wanted) == 3
    assert picture["decisions"] == [[state, times[reading - 1], reading] for state, reading in wanted]


async def test_a_picture_that_will_never_come_is_not_said_to_be_on_its_way(site):
    assert (await site.json("views/overview"))["picture/lot"] == {}
