"""One line in `KINDS` is all that the rest of the program needs to know of a kind."""

import asyncio

import aiohttp
import orjson
import pytest

from stream import ConfigError, parse_config
from stream.config.kinds import KINDS
from stream.dashboard.server import serve_dashboard
from stream.integrations.home_assistant.discovery import Discovery
from stream.service.service import Service
from tests.support import replay, run_command

POLL = {"poll": {"kind": "tally", "topic": "poll/{entity}"}}
VOTES = [("poll/a", "yes"), ("poll/a", "yes"), ("poll/a", "no")]


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setitem(KINDS, "tally", "tests.contract.tally:TallyKind")


def test_its_config_is_validated_and_checked(tmp_path):
    with pytest.raises(ConfigError, match=r"estimators\.poll\.prior: should be greater than 0"):
        parse_config({"estimators": {"poll": POLL["poll"] | {"prior": 0}}})
    (file := tmp_path / "poll.yaml").write_bytes(orjson.dumps({"estimators": POLL}))
    assert "poll: counts yes and no." in run_command("check", file, "--strict").stdout
    assert "say yes, 66.7%" in run_command("check", file, "--topic", "poll/a", "--payload", "yes").stdout


def test_home_assistant_gets_its_headline():
    config = parse_config({"estimators": POLL, "home_assistant": True})
    (_, device), *_, (_, state) = Discovery(config, config.home_assistant).follow(replay(config, VOTES).publications)
    assert orjson.loads(device)["components"]["probability"]["name"] == "Share"
    assert orjson.loads(state)["probability"] == 60


def test_the_service_runs_and_restores_it_and_watch_shows_it(mosquitto, client, start):
    client.watch("beliefs/poll/a")
    service = start(mosquitto, POLL)
    client.send(VOTES[:2])
    client.estimate("beliefs/poll/a", 2)
    service.stop()
    start(mosquitto, POLL)
    client.send(VOTES[2:])
    assert client.estimate("beliefs/poll/a", 3)["share"] == 0.6
    assert "poll\ta\tsay yes\t60.0%\t3" in run_command("watch", "--broker", mosquitto.url, "--seconds", 1).stdout


def test_the_dashboard_lists_it_and_gives_its_detail(tmp_path):
    async def ask(*paths):
        service = Service(parse_config({"dashboard": {"address": 0}, "estimators": POLL}, tmp_path))
        try:
            async with serve_dashboard(service) as url, aiohttp.ClientSession(raise_for_status=True) as session:
                for topic, vote in VOTES:
                    await service.submit(topic, vote.encode())
                return [await (await session.get(url + path)).json() for path in paths]
        finally:
            service.close()

    overview, page = asyncio.run(ask("views/overview", "views/entity?estimator=poll&entity=a"))
    assert [each["kind"] for each in overview["setup"]["estimators"]] == ["tally"]
    assert overview["cards"][0]["headline"] == {"answer": "say yes", "probability": 0.6, "label": "Share"}
    assert (page["estimate"]["share"], page["detail"]["yes"]) == (0.6, 2)
