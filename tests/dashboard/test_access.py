"""Where the dashboard listens, and whom it answers."""

import asyncio
import socket
from base64 import b64encode
from urllib.parse import urlsplit

import pytest

from stream import parse_config
from stream.errors import BeliefstreamError, ConfigError
from tests.dashboard.site import ESTIMATORS, TOKEN, open_site

DATA = ["", "metrics", "api/estimates", "api/health", "api/problems", "views/overview", "static/main.js"]


def settings(written):
    return parse_config({"dashboard": written, "estimators": {"lot": ESTIMATORS["lot"]}}).dashboard


def basic(password):
    return "Basic " + b64encode(f"anyone:{password}".encode()).decode()


@pytest.mark.parametrize(
    ("written", "host", "port"),
    [
        (True, "127.0.0.1", 8765),
        (9000, "127.0.0.1", 9000),
        ("9000", "127.0.0.1", 9000),
        ("localhost", "localhost", 8765),
        ("http://LocalHost:81/", "localhost", 81),
        ("[::1]:9000", "::1", 9000),
        ({"address": "0.0.0.0:80", "token": TOKEN}, "0.0.0.0", 80),
    ],
)
def test_forms_of_address(written, host, port):
    assert (settings(written).host, settings(written).port) == (host, port)


@pytest.mark.parametrize(
    ("written", "cause"),
    [
        ("0.0.0.0:8765", "needs a token"),
        ("[::]:8765", "needs a token"),
        ("localhost.example.org", "needs a token"),
        ({"hosts": "beliefs.example.org"}, "needs a token"),
        (":8765", "not an address"),
        (70000, "above 65535"),
        ({"token": ""}, "16 or more"),
        ({"token": TOKEN, "hosts": ["*"]}, "plain host name"),
        ({"tiles": "https://tiles.example.org/map.png"}, "{z}"),
        ({"tiles": "https://{s}.example.org/{z}/{x}/{y}"}, "one fixed host"),
        ({"adress": 80}, "did you mean 'address'"),
    ],
)
def test_unsafe_or_mistyped_settings_are_refused(written, cause):
    with pytest.raises(ConfigError) as refusal:
        settings(written)
    assert cause in str(refusal.value)


def test_a_bad_token_is_not_repeated():
    with pytest.raises(ConfigError) as refusal:
        parse_config("dashboard:\n  token: hunter2\nestimators: {}")
    assert "16 or more" in str(refusal.value)
    assert "hunter2" not in str(refusal.value)


async def test_without_a_token_only_loopback_names_are_answered(site):
    for path in [*DATA, "healthz"]:
        for host in ("localhost:1", "127.0.0.1", "[::1]:8765"):
            assert await site.status(path, Host=host) == 200
        for host in ("other.invalid", "localhost.other.invalid", "192.0.2.1", "[", ""):
            assert await site.status(path, Host=host) in (400, 403)


async def test_other_sites_may_link_to_the_page_but_not_read_it(site):
    assert await site.status("api/estimates", Origin=site.url.rstrip("/")) == 200
    for origin in ("http://other.invalid", "null", "http://127.0.0.1:1"):
        assert await site.status("api/estimates", Origin=origin) == 403
    assert await site.status("", **{"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}) == 200
    assert await site.status("metrics", **{"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "script"}) == 403
    assert "default-src 'self'; img-src 'self' data: ;" in (await site.get("")).headers["Content-Security-Policy"]


@pytest.mark.parametrize("method", ["POST", "PUT", "DELETE", "OPTIONS"])
async def test_an_estimate_cannot_be_written(site, method):
    async with site.session.request(method, site.url + "api/estimates/lot/a") as reply:
        assert reply.status == 405


async def test_a_token_guards_everything_but_the_probes(tmp_path):
    async with open_site(tmp_path, token=TOKEN, hosts=["beliefs.example.org"]) as site:
        for path in DATA:
            for wrong in ("", "Bearer", f"Bearer {TOKEN}x", "Bearer é", "Basic !", basic("")):
                assert await site.status(path, Authorization=wrong) == 401
            reply = await site.get(path, Authorization=basic(TOKEN))
            assert reply.status == 200
            assert TOKEN not in await reply.text()
        assert await site.status("", Authorization=basic(TOKEN), Host="beliefs.example.org") == 200
        assert await site.status("", Authorization=basic(TOKEN), Host="192.0.2.1:8765") == 200
        assert await site.status("", Authorization=basic(TOKEN), Host="other.invalid") == 403
        # As a kubelet and Prometheus ask.
        assert await site.status("healthz", Host="192.0.2.1:8765") == 200
        assert await site.status("readyz", Host="beliefstream:8765") == 503
        assert await site.status("metrics", Host="beliefstream:8765", Authorization=f"Bearer {TOKEN}") == 200
        assert await site.status("metrics", Host="beliefstream:8765") == 403


async def test_readiness_names_what_the_broker_denies_but_only_to_those_who_may_look(tmp_path, monkeypatch):
    async with open_site(tmp_path, token=TOKEN) as site:
        monkeypatch.setattr(type(site.service), "denied", ["lot/+"])
        bodies = [await (await site.get("readyz", Authorization=each)).text() for each in (basic(TOKEN), "")]
    assert bodies == [f"not ready: the broker denies access to {what}\n" for what in ("lot/+", "some topics")]


async def test_a_mangled_token_is_not_logged(site, caplog):
    reader, writer = await asyncio.open_connection("127.0.0.1", urlsplit(site.url).port)
    writer.write(f"GET / HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {TOKEN}\x01\r\n\r\n".encode())
    assert b" 400 " in await reader.readline()
    writer.close()
    assert TOKEN not in caplog.text


async def test_a_taken_port_says_what_to_do(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(BeliefstreamError, match=rf"port {port} is taken.*`dashboard: \d+`.*`dashboard: false`"):
            async with open_site(tmp_path, address=port):
                pass
