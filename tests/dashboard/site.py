"""A small config with every kind of estimator, and a service for it that needs no broker."""

from contextlib import asynccontextmanager

import aiohttp
import orjson

from stream import parse_config
from stream.dashboard.server import serve_dashboard
from stream.readings.times import iso_time
from stream.service.service import Service

TOKEN = "correct-horse-battery"
ESTIMATORS = {
    "lot": {
        "kind": "posterior",
        "topic": "lot/{entity}",
        "evidence": "each",
        "publish": "every",
        "states": ["good", "bad"],
        "decide_at": 0.95,
        "inputs": {"part": {"categorical": {"good": {"ok": 0.9, "scrap": 0.1}, "bad": {"ok": 0.6, "scrap": 0.4}}}},
    },
    "pump": {
        "kind": "hmm",
        "topic": "pump/{entity}",
        "publish": "every",
        "states": ["idle", "busy"],
        "transitions": {"idle": {"idle": 0.9, "busy": 0.1}, "busy": {"idle": 0.1, "busy": 0.9}},
        "inputs": {"amps": {"scale": 0.001, "gaussian": {"idle": {"mean": 1, "sd": 1}, "busy": {"mean": 9, "sd": 1}}}},
    },
    "door": {
        "kind": "posterior",
        "evidence": "latest",
        "states": ["open", "shut"],
        "inputs": {
            "gap": {
                "topic": "door/{entity}/gap",
                "availability": "door/{entity}/status",
                "hold": "1h",
                "gaussian": {"open": {"mean": 50, "sd": 20}, "shut": {"mean": 0, "sd": 2}},
            },
            "draught": {"topic": "door/{entity}/air", "poisson": {"open": {"mean": 5}, "shut": {"mean": 1}}},
        },
    },
    "hiker": {
        "kind": "search",
        "views": False,
        "grid": {"lat": 46, "lon": 14, "size": "3km", "cell": "10m"},
        "prior": {"gaussian": {"sigma": "400m"}},
        "sensors": {"team": {"topic": "team/{searcher}", "sweep": {"width": "40m"}, "false_alarm": 0.01}},
    },
}


class Site:
    def __init__(self, service, url, session):
        self.service, self.url, self.session = service, url, session

    async def send(self, *messages):
        for topic, payload in messages:
            await self.service.submit(topic, payload.encode() if isinstance(payload, str) else orjson.dumps(payload))

    async def get(self, path, **headers):
        async with self.session.get(self.url + path, headers=headers) as reply:
            await reply.read()
            return reply

    async def status(self, path, **headers):
        return (await self.get(path, **headers)).status

    async def json(self, path):
        return await (await self.get(path)).json()


@asynccontextmanager
async def open_site(folder, estimators=ESTIMATORS, **dashboard):
    service = Service(parse_config({"dashboard": {"address": 0} | dashboard, "estimators": estimators}, folder))
    try:
        async with serve_dashboard(service) as url, aiohttp.ClientSession() as session:
            yield Site(service, url, session)
    finally:
        service.close()


def gpx(start):
    """A walk north, past the middle of the hiker's grid. With no start, it has no times."""
    times = ["" if start is None else f"<time>{iso_time(start + 30 * n)}</time>" for n in range(20)]
    points = "".join(f'<trkpt lat="{45.998 + n / 4000}" lon="13.998">{at}</trkpt>' for n, at in enumerate(times))
    return f"<gpx><trk><name>Ridge</name><trkseg>{points}</trkseg></trk></gpx>".encode()
