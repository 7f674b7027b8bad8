"""The JSON API, the metrics and the stream of views."""

import asyncio
import socket
import threading
from base64 import b64decode
from urllib.parse import quote, urlsplit

import numpy as np
import orjson
import pytest
from prometheus_client.parser import text_string_to_metric_families
from pyproj import Transformer
from scipy.ndimage import map_coordinates

from stream.dashboard import live, search_map
from stream.dashboard.health import Health
from tests.brokers import PATIENCE

STREAM = {"Accept": "text/event-stream"}


async def next_view(reply):
    while not (line := await reply.content.readline()).startswith(b"data: "):
        assert line, "the stream ended"
    return orjson.loads(line[6:])


@pytest.mark.parametrize("name", ["a", "<b>x", "50% {y}?", "crème brûlée"])
async def test_an_estimate_by_name(site, name):
    await site.send((f"lot/{name}", "scrap"))
    assert (await site.json(f"api/estimates/lot/{quote(name)}"))["probabilities"]["bad"] == pytest.approx(0.8)


@pytest.mark.parametrize(
    ("path", "status", "cause"),
    [
        ("api/estimates/lot/nobody", 404, "no such"),
        ("api/estimates/lots", 404, "did you mean 'lot'"),
        ("api/estimates?sort=uncertainty", 400, "did you mean 'uncertain'"),
        ("api/estimates?page=0", 400, "page"),
        ("api/estimates?size=many", 400, "size"),
        ("views/entity?estimator=hiker&entity=main&box=1,2,nan,4", 400, "4 numbers"),
        ("static/views.py", 404, ""),
    ],
)
async def test_a_bad_request_names_its_cause(site, path, status, cause):
    reply = await site.get(path)
    assert reply.status == status
    assert cause in await reply.text()


async def test_the_list_is_sorted_searched_and_paged(site):
    await site.send(*[(f"lot/Box-{n:02}", "scrap") for n in range(23) for _ in range(1 + n % 3)], ("pump/p", 1000))

    async def names(query):
        return [row["entity"] for row in (await site.json(f"api/estimates{query}"))["entities"]]

    assert await names("?size=3") == ["p", "Box-22", "Box-21"]
    assert await names("?q=bOX-1&sort=name") == [f"Box-{n}" for n in range(10, 20)]
    pages = [await names(f"/lot?sort=uncertain&size=5&page={page}") for page in (1, 2, 3, 4, 5)]
    assert [name for page in pages for name in page] == [f"Box-{n:02}" for n in sorted(range(23), key=lambda n: n % 3)]
    assert await names("/lot?sort=uncertain&size=5&page=99") == pages[-1]
    assert await names("?q=nothing") == await names("/door") == []


async def test_metrics_count_by_estimator_and_reason_but_never_by_entity(site):
    await site.send(("lot/secret-a", "ok"), ("lot/secret-b", "ok"), ("pump/secret-c", "plenty"))
    text = await (await site.get("metrics")).text()
    samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
    value = {(sample.name, *sample.labels.values()): sample.value for sample in samples}
    assert all(sample.name.startswith("beliefstream_") for sample in samples)
    assert "secret" not in text
    assert value["beliefstream_entities", "lot"] == value["beliefstream_readings_total", "lot"] == 2
    assert value["beliefstream_rejections_total", "pump", "not_a_number"] == 1
    assert value["beliefstream_forced_decodes_total", "pump"] == value["beliefstream_ready",] == 0
    assert value["beliefstream_commit_seconds_bucket", "+Inf"] == value["beliefstream_commit_seconds_count",] >= 3


async def test_a_timeline_has_the_readings_as_the_input_reads_them(site):
    await site.send(*[("pump/p", value) for value in (1000, "1500", 9_000_000, "nan", 9000, 9000, 9000, 9000)])
    view = await site.json("views/entity?estimator=pump&entity=p")
    busy = view["picture"]["estimates"]["probabilities"]["busy"]
    assert view["picture"]["readings"][0]["value"] == [1, 1.5, None, 9, 9, 9, 9]
    assert busy[0] < 0.01 < 0.99 < busy[-1]
    assert view["picture"]["runs"][0][0] == "idle"
    assert view["detail"]["undecided"][-1]["state"] == "busy"


@pytest.mark.parametrize(
    ("box", "cell"), [("", 20), ("14.001,45.997,14.008,46.002", 10), ("-1e9,-1e9,1e300,1e300", 20)]
)
async def test_a_map_is_drawn_where_it_lies_and_a_part_of_it_in_finer_cells(site, monkeypatch, box, cell):
    monkeypatch.setattr(search_map, "_SIDE", 160)
    await site.send(("beliefs/_command/hiker/main/clue", {"lat": 46, "lon": 14.004, "credibility": 0.5, "error": 100}))
    belief = site.service.engine.estimators["hiker"].snapshot("main")
    heat = (await site.json(f"views/entity?estimator=hiker&entity=main&box={box}"))["picture"]["heat"]
    shown = (np.frombuffer(b64decode(heat["shades"]), np.uint8).reshape(heat["shape"]) / 255) ** 2 * heat["highest"]
    to_metres = Transformer.from_crs(4326, 3857, always_xy=True).transform
    (west, south), (east, north) = to_metres(*heat["bounds"][:2]), to_metres(*heat["bounds"][2:])
    assert heat["cell"] == cell
    for place in (14.004, 45.9985), (14.006, 46.0008), (14.002, 45.999):
        x, y = to_metres(*place)
        row, column = int((north - y) / (north - south) * 160), int((x - west) / (east - west) * 160)
        middle = west + (column + 0.5) / 160 * (east - west), north - (row + 0.5) / 160 * (north - south)
        cells = (belief.from_world(to_metres(*middle, direction="INVERSE"))[0] - (belief.x, belief.y)) / 10
        (truly,) = map_coordinates(belief.probability, cells[::-1, None], order=1)
        assert shown[row, column] == pytest.approx(truly * (cell / 10) ** 2, rel=0.05)


async def test_a_list_by_time_in_state_and_with_rows_held(site):
    await site.send(("lot/a", "ok"), ("lot/b", "ok"), ("lot/c", "ok"))
    assert (await site.json("api/estimates?for=3600"))["total"] == 0
    held = await site.json('api/estimates?held=[["lot","a"],["lot","gone"],["lot","c"]]&size=1')
    assert [row["entity"] for row in held["entities"]] == ["a", "c"]


async def test_a_busy_search_holds_up_no_other_view(site):
    await site.send(("team/a", {"lat": 46, "lon": 14}), ("lot/a", "ok"))
    assert (await site.json("api/estimates"))["total"] >= 1
    finished = threading.Event()
    busy = asyncio.create_task(site.service.engine.read("hiker", lambda _: finished.wait(PATIENCE)))
    try:
        for path in "healthz", "api/problems", "api/summary", "api/alerts", "views/fleet":
            assert await site.status(path) == 200
        for path in "views/overview", "views/entity?estimator=hiker&entity=main":
            async with site.session.get(site.url + path, headers=STREAM) as reply:
                assert (await next_view(reply))["health"]["entities"] == 2
        assert not busy.done()
    finally:
        finished.set()
        await busy


async def test_the_rate_falls_to_nothing_when_the_feed_stops(site):
    health = Health(site.service)
    site.service.stats.messages += 1000
    assert health.report()["rate"] > 0
    for _ in range(11):
        health.sample()
    assert health.report()["rate"] == 0


async def test_views_are_pushed_as_things_change(site, monkeypatch):
    monkeypatch.setattr(live, "INTERVAL", 0.01)
    async with site.session.get(site.url + "views/entity?estimator=lot&entity=a", headers=STREAM) as reply:
        assert (await next_view(reply))["estimate"] is None
        await site.send(("lot/a", "scrap"))
        while not (view := await next_view(reply)).get("estimate"):
            pass
    assert view["estimate"]["state"] == "bad"
    assert view["health"]["entities"] == 1
    assert "setup" in view["same"]


async def test_a_browser_that_stops_reading_is_dropped_and_frees_its_place(site, monkeypatch):
    for name, value in {"INTERVAL": 0, "PROCESSOR_SHARE": 1e9, "STALLED_AFTER": 0.3, "MOST_VIEWERS": 1}.items():
        monkeypatch.setattr(live, name, value)
    await asyncio.gather(*(site.send((f"pump/{n:0200}", 1000)) for n in range(100)))
    path, loop = "api/estimates?size=100", asyncio.get_running_loop()

    async def admitted():
        async with site.session.get(site.url + "api/health", headers=STREAM) as reply:
            return reply.status == 200

    with socket.create_connection(("127.0.0.1", urlsplit(site.url).port)) as stalled:
        stalled.sendall(f"GET /{path} HTTP/1.1\r\nHost: localhost\r\nAccept: text/event-stream\r\n\r\n".encode())
        stalled.setblocking(False)
        assert await loop.sock_recv(stalled, 12) == b"HTTP/1.1 200"
        assert not await admitted()
        await site.send(("lot/a", "ok"))
        assert (await site.json("api/estimates/lot/a"))["readings"] == 1
        async with asyncio.timeout(60):
            while not await admitted():  # noqa: ASYNC110 - only the server knows
                await asyncio.sleep(0.05)
