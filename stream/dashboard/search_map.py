"""What the page draws for one search, as layers of GeoJSON features. The page itself projects nothing."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import shapely

from stream.dashboard.heat import coarse, focus, heat, to_map, trimmed
from stream.estimators.search.maps.areas import areas_of, rest_of
from stream.estimators.search.maps.coordinates import written
from stream.estimators.search.maps.geojson import Json, regions_geojson
from stream.estimators.search.maps.snapshot import Snapshot

_SIDE, _PREVIEW_SIDE, _REGION_SIDE = 320, 128, 128
_SPECK = 3


def draw_search(snapshot: Snapshot, detail: Json, box: list[float] | None, preview: bool) -> Json:
    """`detail` also holds the estimate. It is empty for a search that has not begun."""
    maker, small = _Features(snapshot), coarse(trimmed(snapshot), _REGION_SIDE)
    layers = {
        "tracks": [feature for track in detail.get("tracks", ()) for feature in maker.track(track)],
        "searchers": list(map(maker.point, detail.get("searchers", ()))),
        "leads": list(map(maker.point, [*detail.get("contacts", ()), *detail.get("clues", ())])),
    }
    drawn = {
        "earth": snapshot.crs is not None,
        "heat": heat(snapshot, box, _PREVIEW_SIDE if preview else _SIDE),
        "focus": focus(small),
        "layers": layers,
    }
    if preview:
        return drawn
    areas, estimate, drift = areas_of(snapshot), detail.get("estimate") or {}, detail.get("drift") or {}
    advice = [*([estimate["peak"] | {"peak": True}] if estimate.get("peak") else ())]
    advice += [each["next"] for each in estimate.get("sensors", {}).values() if each["next"]]
    plan = detail.get("routes") or {}
    layers |= {
        "regions": maker.regions(small),
        "areas": [maker.shape(area.shape, area.figures) for area in areas],
        "barriers": [
            maker.shape(shapely.from_wkb(barrier.shape), {"name": name, "sensors": barrier.sensors})
            for name, barrier in snapshot.barriers.items()
        ],
        "looks": maker.points(detail.get("looks", [])),
        "advice": list(map(maker.point, advice)),
        "suggested": maker.points(estimate.get("suggested", [])),
        "routes": [maker.planned(feature) for feature in plan.get("features", ())],
        "drift": maker.drift(drift),
        "coast": [maker.shape(shapely.Polygon(land[0], land[1:]), {})] if (land := drift.get("coast")) else [],
    }
    return drawn | {
        "cell": snapshot.cell,
        "moves": snapshot.moves,
        "sweepers": list(snapshot.sweepers),
        "rest": rest_of(snapshot, areas),
        "plan": {key: plan.get(key) for key in ("time", "success")} if plan else None,
        "forecasts": drift.get("forecasts", []),
        **{key: detail.get(key, []) for key in ("debriefs", "success")},
        **{key: detail.get(key) for key in ("ledger", "areas_named")},
    }


def _feature(geometry: Json, properties: Json) -> Json:
    return {"type": "Feature", "geometry": geometry, "properties": properties}


def _rounded(ring: list[tuple[float, float]], cell: float) -> Any:
    """An outline of cells without its stairs. It moves by less than a cell."""
    points = shapely.get_coordinates(shapely.segmentize(shapely.LineString(ring), cell * 1.001))[:-1]
    for _ in range(3):
        points = (points + np.roll(points, 1, axis=0)) / 2
    return shapely.LineString([*points, points[0]]).simplify(cell / 8)


class _Features:
    """Takes things from the grid's plane to the map."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot

    def shape(self, shape: Any, properties: Json) -> Json:
        moved = shapely.transform(shape, lambda points: to_map(self._snapshot, points))
        return _feature(moved.__geo_interface__, properties)

    def points(self, things: list[Json]) -> list[Json]:
        places = to_map(self._snapshot, [(each["x"], each["y"]) for each in things]).tolist() if things else []
        return [_feature({"type": "Point", "coordinates": at}, each) for at, each in zip(places, things, strict=True)]

    def point(self, thing: Json) -> Json:
        """With its position in the ways that it may be said."""
        (feature,) = self.points([dict(thing)])
        if self._snapshot.crs:
            feature["properties"]["written"] = written(*reversed(feature["geometry"]["coordinates"]))
        return feature

    def track(self, track: Json) -> list[Json]:
        """One feature for all that was swept, and one for each reason that a part earned nothing."""
        by_status: dict[str, list[Json]] = {}
        for run in track["runs"]:
            by_status.setdefault(run["status"], []).append(run)
        whose, features = {key: track[key] for key in ("sensor", "searcher", "track", "width")}, []
        for status, runs in by_status.items():
            lines = shapely.MultiLineString([run["points"] for run in runs])
            about = {"status": status, "reason": runs[0]["reason"], "start": runs[0]["start"], "end": runs[-1]["end"]}
            features.append(self.shape(lines, whose | about | {"length": lines.length}))
        return features

    def regions(self, small: Snapshot) -> list[Json]:
        """Swept ground breaks into specks, whose outlines would hide the tracks."""
        least, features = min(_SPECK, max(small.probability.shape) / 40) * small.cell, []
        for region in regions_geojson(replace(small, crs=None))["features"]:
            rings = [ring for polygon in region["geometry"]["coordinates"] for ring in polygon]
            if large := [ring for ring in rings if np.ptp(ring, axis=0).min() > least]:
                features.append(
                    self.shape(
                        shapely.MultiLineString([_rounded(ring, small.cell) for ring in large]), region["properties"]
                    )
                )
        return features

    def planned(self, feature: Json) -> Json:
        shape = shapely.transform(shapely.geometry.shape(feature["geometry"]), self._snapshot.from_world)
        return self.shape(shape, feature["properties"])

    def drift(self, drift: Json) -> list[Json]:
        """Where each scenario began and has got to, and arrows for the current and the wind."""
        features = []
        for scenario in drift.get("scenarios", ()):
            if origin := scenario["origin"]:
                features.append(self.point(origin | {"origin": scenario["name"], "since": scenario["since"]}))
                if now := scenario["now"]:
                    line = shapely.LineString([(origin["x"], origin["y"]), (now["x"], now["y"])])
                    features.append(self.shape(line, {"scenario": scenario["name"], "length": line.length}))
        for cause in "current", "wind":
            features += self.points(
                [
                    {"x": x, "y": y, "cause": cause, "speed": math.hypot(east, north)}
                    | {"towards": math.degrees(math.atan2(east, north)) % 360}
                    for x, y, east, north in drift.get(cause, ())
                ]
            )
        return features
