"""A search over HTTP: its map for the page, its files, and positions as they are said over a radio."""

import asyncio
import math
from contextlib import suppress
from typing import TYPE_CHECKING, Any, cast

import orjson
from aiohttp import web

from stream.config.shared_inputs import shared_inputs
from stream.config.source import EstimatorConfig
from stream.dashboard.history import HistoryViews
from stream.dashboard.queries import Query, choice, known_estimator
from stream.dashboard.work import Work
from stream.engine.engine import Engine
from stream.errors import BeliefstreamError
from stream.estimators.output import publication_topic
from stream.readings.commands import command_topic
from stream.readings.messages import Message
from stream.service.service import Service

if TYPE_CHECKING:
    from stream.estimators.search.estimator import SearchEstimator
    from stream.estimators.search.maps.snapshot import Snapshot

_FILES = (
    *("briefing.html", "map.png", "map.kml", "map.tif", "regions.geojson", "areas.csv", "areas.geojson"),
    *("plan.gpx", "plan.kml", "plan.csv", "plan.geojson"),
)


def has_map(config: EstimatorConfig) -> bool:
    return config.kind == "search"


class SearchViews:
    """A search is copied on its own thread, and the copy is drawn on another."""

    def __init__(self, service: Service, history: HistoryViews) -> None:
        self._service, self._history = service, history
        self._exporting = asyncio.Lock()

    def _routes(self, name: str, entity: str) -> bytes | None:
        """The newest plan is published a moment before the search keeps it."""
        topic = publication_topic(f"{self._service.config.prefix}/{name}", entity, "view", "routes")
        return found.payload if (found := self._service.views.get(topic)) else None

    async def _copy(self, name: str, entity: str, work: Work) -> tuple["Snapshot", dict[str, Any]]:
        """A search that has not begun gives its prior, drifted on any shared current and wind, and no detail."""
        config, now = self._service.config, self._service.clock.now()

        def copy(engine: Engine) -> tuple["Snapshot", dict[str, Any]]:
            search = cast("SearchEstimator", engine.estimators[name])
            if entity not in search.entities:
                if shared_inputs(config.estimators[name]):
                    # The command is not carried out. It says which entity the copy is for.
                    trial = engine.copy([Message(command_topic(config.prefix, name, entity, "plan"), b"", now)])
                    trial.suppose(name, entity)
                    search = cast("SearchEstimator", trial.estimators[name])
                return search.snapshot(entity, now), {}
            return search.snapshot(entity), search.detail(entity) | {"estimate": engine.estimate(name, entity)}

        snapshot, detail = await work.read(name, copy)
        if routes := self._routes(name, entity):
            detail["routes"] = orjson.loads(routes)
        return snapshot, detail

    async def picture(
        self, name: str, entity: str, estimate: dict[str, Any] | None, query: Query, work: Work, preview: bool
    ) -> orjson.Fragment | None:
        box, sensors = _numbers(query, "box", 4), list(cast(Any, self._service.config.estimators[name]).sensors)

        async def make(work: Work) -> dict[str, Any]:
            snapshot, detail = await self._copy(name, entity, work)

            def draw() -> dict[str, Any]:
                from stream.dashboard.search_map import draw_search

                drawn = draw_search(snapshot, detail, box, preview)
                return drawn if preview else drawn | {"sensors": sensors} | self._history.log(name, entity)

            return await work.aside(draw)

        version = estimate and (estimate["epoch"], estimate["revision"]), self._routes(name, entity)
        # Until a search begins, no revision tells of a new wind.
        unversioned = not estimate and shared_inputs(self._service.config.estimators[name])
        return await work.picture(f"{name}/{entity}", make, None if unversioned else version)

    async def export(self, query: Query, work: Work) -> web.Response:
        config, entity = self._service.config, query.get("entity") or "main"
        name = known_estimator(query.get("estimator", ""), config.estimators)
        if not has_map(config.estimators[name]):
            raise BeliefstreamError(f"{name} is not a search, so it has no map")
        file = choice(query, "file", _FILES) or _FILES[0]
        subject, _, ending = file.partition(".")

        def make() -> bytes:
            from stream.estimators.search.maps.exports import map_exports, plan_exports

            title, plan = f"{name}: {entity}", detail.get("routes")
            if plan and subject in ("plan", "briefing"):
                return plan_exports(snapshot, plan, title, config.timezone)[f".{ending}"]()
            if subject == "plan":
                raise BeliefstreamError("this search has no plan yet")
            return map_exports(snapshot, title, config.timezone, only_areas=subject == "areas")[f".{ending}"]()

        snapshot, detail = await self._copy(name, entity, work)
        async with self._exporting:  # So that a thread is left for the pages.
            body = await work.aside(make)
        headers = {"Content-Disposition": f'attachment; filename="{file}"'}
        return web.Response(body=body, content_type="application/octet-stream", headers=headers)


async def position(request: web.Request) -> web.Response:
    from stream.estimators.search.maps.coordinates import written

    lat, lon = _numbers(request.query, "at", 2) or (math.inf, 0)
    if abs(lat) > 90:
        raise BeliefstreamError("at must be a latitude and a longitude")
    return web.json_response(written(lat, lon))


def _numbers(query: Query, key: str, count: int) -> list[float] | None:
    if not query.get(key):
        return None
    with suppress(ValueError):
        numbers = [float(number) for number in query[key].split(",")]
        if len(numbers) == count and all(map(math.isfinite, numbers)):
            return numbers
    raise BeliefstreamError(f"{key} must be {count} numbers with commas between them")
