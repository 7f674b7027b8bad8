"""Every file that can be made of a search, by its name's ending. Nothing is worked out until its maker is called."""

from collections.abc import Callable, Sequence
from datetime import UTC, tzinfo
from typing import Any

import orjson

from stream.estimators.search.maps.areas import areas_csv, as_csv
from stream.estimators.search.maps.briefing import briefing_html
from stream.estimators.search.maps.geojson import Json, areas_geojson, regions_geojson
from stream.estimators.search.maps.geotiff import geotiff
from stream.estimators.search.maps.kml import search_kml
from stream.estimators.search.maps.navigation import plan_gpx
from stream.estimators.search.maps.picture import map_png
from stream.estimators.search.maps.snapshot import Snapshot

Makers = dict[str, Callable[[], bytes]]
_PLAN_COLUMNS = ["searcher", "sensor", "area", "poa", "pod", "success", "width", "spacing", "length", "duration"]


def as_json(value: Any) -> bytes:
    return orjson.dumps(value, option=orjson.OPT_APPEND_NEWLINE)


def map_exports(
    snapshot: Snapshot,
    title: str = "Search",
    zone: tzinfo = UTC,
    levels: Sequence[float] = (0.5, 0.75, 0.95),
    only_areas: bool = False,
) -> Makers:
    return {
        ".geojson": lambda: as_json(areas_geojson(snapshot) if only_areas else regions_geojson(snapshot, levels)),
        ".png": lambda: map_png(snapshot),
        ".tif": lambda: geotiff(snapshot, [snapshot.probability]),
        ".csv": lambda: areas_csv(snapshot),
        ".kml": lambda: search_kml(snapshot, None, title, levels, only_areas),
        ".html": lambda: briefing_html(snapshot, None, title, zone),
    }


def plan_exports(snapshot: Snapshot, plan: Json, title: str = "Search", zone: tzinfo = UTC) -> Makers:
    """`plan` is as it is published on `/routes`."""

    def lines() -> list[Any]:
        shapes = (feature["geometry"] for feature in plan["features"])
        nested = ([[each["coordinates"]]] if each["type"] == "LineString" else each["coordinates"] for each in shapes)
        return [snapshot.from_world(rings[0]) for polygons in nested for rings in polygons]

    return {
        ".geojson": lambda: as_json(plan),
        ".png": lambda: map_png(snapshot, lines()),
        ".gpx": lambda: plan_gpx(snapshot, plan).encode(),
        ".csv": lambda: as_csv(_PLAN_COLUMNS, [feature["properties"] for feature in plan["features"]]),
        ".kml": lambda: search_kml(snapshot, plan, title),
        ".html": lambda: briefing_html(snapshot, plan, title, zone),
    }
