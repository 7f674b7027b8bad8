"""Acting over HTTP: who may, what comes back, and the limits."""

import asyncio
import io
import stat
import threading
import time
import tracemalloc
import zipfile
from urllib.parse import urlencode

import orjson
import pytest
from structlog.testing import capture_logs

from stream import parse_config
from stream.dashboard import actions, operators
from stream.dashboard.operators import HEADER, operator_token, signed, token_file
from stream.errors import BeliefstreamError, ConfigError
from tests.brokers import PATIENCE
from tests.dashboard.site import ESTIMATORS, TOKEN, gpx, open_site
from tests.support import run_command


async def post(site, path, credential=None, body=b"", headers=(), **query):
    headers = dict(headers) | ({} if credential is None else {HEADER: credential})
    async with site.session.post(f"{site.url}api/{path}?{urlencode(query)}", data=body, headers=headers) as reply:
        return reply.status, await (reply.json() if reply.ok else reply.text())


async def command(site, estimator, entity, verb, body=None):
    token = operator_token(site.service.config)
    return await post(site, "command", token, orjson.dumps(body or {}), estimator=estimator, entity=entity, verb=verb)


async def test_the_viewing_token_can_do_nothing(tmp_path):
    async with open_site(tmp_path, token=TOKEN) as site:
        await site.send(("pump/p", 1000), ("team/a", {"lat": 46, "lon": 14}))
        viewer, engine = {"Authorization": f"Bearer {TOKEN}"}, site.service.engine
        before = [engine.estimate("pump", "p"), engine.estimate("hiker", "main")]
        asked = [("session", {}), ("tracks", {"estimator": "hiker", "entity": "main"})]
        for estimator, entity in ("pump", "p"), ("hiker", "main"):
            target = {"estimator": estimator, "entity": entity}
            asked += [("command", target | {"verb": verb}) for verb in engine.estimators[estimator].commands]
        for path, query in asked:
            for credential in None, "", "demo", TOKEN, signed(TOKEN, "session"), signed(TOKEN, "ticket"), "é.1.2":
                assert (await post(site, path, credential, b"{}", viewer, **query))[0] == 403
        assert [engine.estimate("pump", "p"), engine.estimate("hiker", "main")] == before
        for path in "views/overview", "views/frame", "api/health", "metrics":
            assert operator_token(site.service.config) not in await (await site.get(path, **viewer)).text()


async def test_another_sites_page_cannot_act_even_with_the_token(site):
    token, target = operator_token(site.service.config), {"estimator": "lot", "entity": "a", "verb": "reset"}
    await site.send(("lot/a", "ok"))
    for headers in {"Origin": "http://other.invalid"}, {"Sec-Fetch-Site": "same-site"}, {"Host": "other.invalid"}:
        assert (await post(site, "command", token, headers=headers, **target))[0] == 403
    assert (await site.get(f"api/command?{urlencode(target)}", **{HEADER: token})).status == 405
    assert (await site.json("api/estimates/lot/a"))["readings"] == 1


async def test_a_ticket_works_once_and_a_session_until_it_is_old(tmp_path, monkeypatch):
    target = {"estimator": "lot", "entity": "a", "verb": "reset"}
    with capture_logs() as logs:
        async with open_site(tmp_path) as site:
            await site.send(("lot/a", "ok"))
            token = operator_token(site.service.config)
            assert stat.S_IMODE(token_file(site.service.config).stat().st_mode) == 0o600
            ticket = signed(token, "ticket")
            assert (await post(site, "command", ticket, **target))[0] == 403
            session = (await post(site, "session", ticket))[1]["session"]
            assert "has been used" in (await post(site, "session", ticket))[1]
            assert (await post(site, "session", session))[0] == 403
        async with open_site(tmp_path) as site:
            assert (await post(site, "session", ticket))[0] == 403
            assert (await post(site, "command", session, **target))[0] == 200
            monkeypatch.setattr(operators, "_SESSION_SECONDS", 0)
            monkeypatch.setattr(operators, "TICKET_SECONDS", 0)
            assert (await post(site, "command", session, **target))[0] == 403
            assert (await post(site, "session", signed(token, "ticket")))[0] == 403
    assert "command received" in str(logs)
    assert not any(secret in str(logs) for secret in (token, ticket, session))


async def test_read_only_and_a_token_of_ones_own(tmp_path):
    async with open_site(tmp_path, read_only=True, operator_token=TOKEN) as site:
        assert await post(site, "session", TOKEN) == (403, "This dashboard is read-only.\n")
    async with open_site(tmp_path, operator_token=TOKEN) as site:
        assert (await post(site, "session", TOKEN))[0] == 200
        assert not token_file(site.service.config).exists()
    with pytest.raises(ConfigError, match="must differ"):
        parse_config({"dashboard": {"token": TOKEN, "operator_token": TOKEN}, "estimators": ESTIMATORS})


@pytest.mark.parametrize("held, mode", [(TOKEN, 0o600), ("copied-without-its-mode", 0o644)])
def test_a_token_that_viewers_may_know_is_replaced(tmp_path, held, mode):
    config = parse_config({"dashboard": {"token": TOKEN}, "estimators": ESTIMATORS}, tmp_path)
    (file := token_file(config)).write_text(held)
    file.chmod(mode)
    with capture_logs() as logs:
        token = operator_token(config, create=True)
    assert held != token == operator_token(config, create=True) == operator_token(config)
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert len(logs) == 1
    assert held not in str(logs)
    assert token not in str(logs)


async def test_a_command_says_what_happened_and_is_journaled(tmp_path):
    async with open_site(tmp_path) as site:
        await site.send(("lot/50% 1", "scrap"))
        assert "begins again" in (await command(site, "lot", "50% 1", "reset"))[1]["text"]
        _, added = await command(site, "hiker", "main", "contact", {"at": "33T VL 22600 94500"})
        assert added["text"] == f"Contact {added['contact']} is open until it is confirmed or dismissed."
        assert await command(site, "lot", "nobody", "reset") == (400, "lot has no entity 'nobody'\n")
        assert "no command 'keep_routes'" in (await command(site, "hiker", "main", "keep_routes"))[1]
        assert "no command '../x'" in (await command(site, "lot", "a", "../x"))[1]
        assert (await command(site, "hiker", "main", "clue", {"note": "x" * 2**20}))[0] == 413
    async with open_site(tmp_path) as site:
        assert (await site.json("api/estimates/lot/50%25%201"))["readings"] == 0
        assert (await site.json("api/estimates/hiker/main"))["contacts"] == 1


async def test_an_upload_is_loaded_once_and_has_limits(site, monkeypatch):
    token, target = operator_token(site.service.config), {"estimator": "hiker", "entity": "main"}
    walk = gpx(time.time() - 3600)
    first, again = [(await post(site, "tracks", token, walk, **target))[1]["loaded"][0] for _ in range(2)]
    assert (first["searcher"], first["success"] > 0, again["repeated"]) == ("Ridge", True, first["points"])
    assert "Ignore its times" in (await post(site, "tracks", token, gpx(None), **target))[1]
    assert (await post(site, "tracks", token, gpx(None), untimed="true", **target))[0] == 200
    assert "cannot be read as GPX" in (await post(site, "tracks", token, b"<gpx", **target))[1]
    monkeypatch.setattr(actions, "MOST_UPLOAD_POINTS", 5)
    assert "split the file" in (await post(site, "tracks", token, walk, **target))[1]
    monkeypatch.setattr(actions, "MOST_UPLOAD_BYTES", 100)

    async def unannounced():
        yield walk

    for body in walk, unannounced():
        assert (await post(site, "tracks", token, body, **target))[0] == 413


def kmz(content, method=zipfile.ZIP_DEFLATED, stated_size=None):
    with zipfile.ZipFile(file := io.BytesIO(), "w", method) as archive:
        archive.writestr("doc.kml", content)
        archive.filelist[0].file_size = stated_size or len(content)
    return file.getvalue()


def line(points):
    coordinates = b"14,46.001 " * points
    return b"<kml><Placemark><LineString><coordinates>%s</coordinates></LineString></Placemark></kml>" % coordinates


ENTITIES = '<!DOCTYPE gpx [<!ENTITY a "many words">]><gpx>&a;</gpx>'


@pytest.mark.parametrize(
    "make, cause",
    [
        (lambda: kmz(b" " * (17 << 20)), "limit of 16 MB"),
        (lambda: kmz(b" " * (17 << 20), stated_size=100), "cannot be read"),
        (lambda: kmz(line(2), zipfile.ZIP_BZIP2), "Deflate"),
        (lambda: line(300_000), "split the file"),
        (lambda: b"<gpx>%s</gpx>" % (b"<a/>" * 300_000), "far more elements"),
        (lambda: b"<a>" * 1000, "deeper"),
        (lambda: b"<gpx %s/>" % b" ".join(b'a%d=""' % n for n in range(60_000)), "thousands of attributes"),
        (lambda: ENTITIES.encode(), "declares entities"),
        (lambda: ENTITIES.encode("utf-16"), "declares entities"),
    ],
)
def test_an_upload_is_refused_before_it_swells(make, cause):
    assert actions._track_commands(kmz(line(2)), {})
    content = make()
    tracemalloc.start()
    try:
        with pytest.raises(BeliefstreamError, match=cause):
            actions._track_commands(content, {})
        assert tracemalloc.get_traced_memory()[1] < 16 << 20
    finally:
        tracemalloc.stop()


async def test_an_upload_is_finished_alone_though_its_browser_hangs_up(site, monkeypatch):
    token, target = operator_token(site.service.config), {"estimator": "hiker", "entity": "main"}
    began, go_on, read = threading.Event(), threading.Event(), actions._track_commands

    def slowly(*args):
        if not began.is_set():
            began.set()
            go_on.wait(PATIENCE)
        return read(*args)

    monkeypatch.setattr(actions, "_track_commands", slowly)
    upload = asyncio.create_task(post(site, "tracks", token, gpx(time.time() - 3600), **target))
    await asyncio.to_thread(began.wait, PATIENCE)
    upload.cancel()
    await asyncio.wait([upload])
    await site.status("healthz")
    status, _ = await post(site, "tracks", token, b"", **target)
    go_on.set()
    assert status == 429
    async with asyncio.timeout(PATIENCE):
        while status == 429:
            status, _ = await post(site, "tracks", token, b"", **target)
    assert (await site.json("api/estimates/hiker/main"))["success"] > 0


async def test_a_search_gives_its_files_even_before_it_begins(site):
    path = "api/export?estimator=hiker&entity=main&file="
    assert (await (await site.get(path + "areas.csv")).text()).startswith("area,poa,pod")
    assert "attachment" in (await site.get(path + "briefing.html")).headers["Content-Disposition"]
    assert await (await site.get(path + "plan.gpx")).text() == "this search has no plan yet\n"
    assert await site.status("api/export?estimator=lot") == await site.status(path + "../x") == 400


def test_open_says_what_it_lacks(tmp_path):
    for dashboard, cause in (8765, "the service makes one"), (0, "give --url"), (False, "dashboard: false"):
        (file := tmp_path / "c.yaml").write_bytes(orjson.dumps({"dashboard": dashboard, "estimators": ESTIMATORS}))
        assert cause in run_command("open", file, "--no-browser", status=2).stderr
