"""An entity's pictures and routes, made as jobs from a snapshot so that they never hold up messages."""

from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import orjson

from stream.estimators.output import Job, Output, Publication
from stream.estimators.search.maps.snapshot import Snapshot
from stream.readings.times import iso_time

VIEWS = ("map", "regions")


@dataclass(slots=True)
class Outlet:
    topic: str
    estimator: str
    entity: str
    planned: deque[str]
    """Where a job leaves the entity's name once it has new routes to be saved."""
    routes: bytes | None = None
    closed: bool = False

    def draw(self, snapshot: Snapshot, out: Output) -> None:
        def pictures() -> dict[str, bytes]:
            from stream.estimators.search.maps.geojson import regions_geojson
            from stream.estimators.search.maps.picture import map_png

            return {"map": map_png(snapshot), "regions": orjson.dumps(regions_geojson(snapshot))}

        self._queue("views", pictures, snapshot.time, out)

    def plan(self, snapshot: Snapshot, body: Any, out: Output) -> None:
        from stream.estimators.search.maps.request import read_request

        request = read_request(body, snapshot)

        def routes() -> dict[str, bytes]:
            from stream.estimators.search.maps.geojson import routes_geojson
            from stream.estimators.search.maps.planning import plan_routes

            routes = routes_geojson(snapshot, plan_routes(snapshot, request))
            self.routes = orjson.dumps(routes | {"time": iso_time(snapshot.time)})
            self.planned.append(self.entity)
            return {"routes": self.routes}

        self._queue("routes", routes, snapshot.time, out)

    def close(self, views: Iterable[str], now: float, out: Output) -> None:
        """Clears these retained topics. Jobs that are still to finish then publish nothing."""
        self.closed = True
        out.publications += self._publications(dict.fromkeys(views, b""), now)

    def _queue(self, name: str, make: Callable[[], dict[str, bytes]], now: float, out: Output) -> None:
        def run() -> list[Publication]:
            payloads = make()
            return [] if self.closed else self._publications(payloads, now)

        key = f"{self.topic}/{name}"
        # A long batch would otherwise hold a copy of the grid for each picture that it outdates.
        out.jobs[:] = [*(job for job in out.jobs if job.key != key), Job(key, run)]

    def _publications(self, payloads: dict[str, bytes], now: float) -> list[Publication]:
        return [
            Publication(f"{self.topic}/{view}", payload, now, self.estimator, self.entity, "view")
            for view, payload in payloads.items()
        ]
