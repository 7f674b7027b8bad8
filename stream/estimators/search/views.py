"""An entity's pictures and plans, made as jobs from a snapshot so that they never hold up messages."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import orjson

from stream.estimators.base import EstimatorContext
from stream.estimators.output import Job, Output, Publication
from stream.estimators.search.maps.snapshot import Snapshot
from stream.readings.commands import command_topic
from stream.readings.times import iso_time

VIEWS = ("map", "regions")


@dataclass(slots=True)
class ViewPublisher:
    """Queues the jobs that publish one entity's views. A job changes nothing: it only returns publications."""

    context: EstimatorContext
    entity: str
    closed: bool = False

    def draw(self, snapshot: Snapshot, with_areas: bool, out: Output) -> None:
        def pictures() -> dict[str, bytes]:
            from stream.estimators.search.maps.areas import areas_summary
            from stream.estimators.search.maps.geojson import regions_geojson
            from stream.estimators.search.maps.picture import map_png

            views = {"map": map_png(snapshot), "regions": orjson.dumps(regions_geojson(snapshot))}
            return views | ({"areas": orjson.dumps(areas_summary(snapshot))} if with_areas else {})

        self._queue("views", pictures, snapshot.time, out)

    def plan(self, snapshot: Snapshot, body: Any, epoch: int, out: Output) -> None:
        """The answer comes back to the search as the command `keep_routes`, and so passes through the journal."""
        from stream.estimators.search.maps.request import read_request

        request = read_request(body, snapshot)

        def routes() -> dict[str, bytes]:
            from stream.estimators.search.maps.geojson import routes_geojson
            from stream.estimators.search.maps.planning import make_plan

            routes = routes_geojson(snapshot, make_plan(snapshot, request))
            return {"routes": orjson.dumps(routes | {"time": iso_time(snapshot.time), "epoch": epoch})}

        prefix, name = self.context.topic.removesuffix(f"/{self.context.name}"), self.context.name
        self._queue("routes", routes, snapshot.time, out, command_topic(prefix, name, self.entity, "keep_routes"))

    def close(self, views: Iterable[str], now: float, out: Output) -> None:
        """Clears these retained topics. Jobs that are still to finish then publish nothing."""
        self.closed = True
        out.publications += self._publications(dict.fromkeys(views, b""), now)

    def _queue(
        self, name: str, make: Callable[[], dict[str, bytes]], now: float, out: Output, kept_by: str | None = None
    ) -> None:
        def run() -> list[Publication]:
            payloads = make()
            return [] if self.closed else self._publications(payloads, now)

        key = self.context.publication("view", self.entity, b"", now, name).topic
        # A long batch would otherwise hold a copy of the grid for each picture that it outdates.
        out.jobs[:] = [*(job for job in out.jobs if job.key != key), Job(key, run, kept_by)]

    def _publications(self, payloads: dict[str, bytes], now: float) -> list[Publication]:
        return [self.context.publication("view", self.entity, payload, now, view) for view, payload in payloads.items()]
