"""The briefing: one HTML file to print, with the map, the table of areas, and a page for each assignment."""

import math
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, tzinfo
from html import escape
from importlib.resources import files
from itertools import pairwise
from typing import Any

import numpy as np
import shapely
from pyproj import Geod

from stream.estimators.search.maps.areas import Area, areas_of, rest_of
from stream.estimators.search.maps.coordinates import written
from stream.estimators.search.maps.geojson import Json
from stream.estimators.search.maps.printed_map import BARRIER_HATCH, Mark, PrintedMap, length_text
from stream.estimators.search.maps.snapshot import Snapshot
from stream.estimators.search.maps.wording import forecast_warnings, pattern_in_words, percent
from stream.inference.arrays import Floats

_COLOURS = ("#084594", "#007a5e", "#6a3d9a", "#222222", "#0087b8", "#a3166f", "#5c6b00", "#7a4a12")
_MOST_CORNERS, _MOST_WAYPOINTS = 10, 60
_NAUTICAL_MILE = 1852.0
_MOST_TRACED = 3000
"""The corners of an area with more vertices are those of its convex hull."""
_MAP_HEIGHT, _LEAST_MAP_HEIGHT, _ROW_HEIGHT = 600, 300, 21
"""In the map's units. An assignment's map gives way to its text, so that both fit a page of A4 or Letter."""
_DEBRIEF = ("Began", "Ended", "People", "Ground not covered", "Estimated POD", "Track file handed in", "Clues, hazards")
_SYMBOLS = {
    "less likely": '<rect width="26" height="14" fill="#fdeec8"/>',
    "likelier": '<rect width="26" height="14" fill="#e7764a"/>',
    "land": '<rect x="1" y="1" width="24" height="12" class="land"/>',
    "area": '<rect x="1" y="1" width="24" height="12" class="area"/>',
    "assigned": '<rect x="2" y="2" width="22" height="10" class="given" stroke="#084594" fill="#084594"/>',
    "route": '<path d="M0 7H26" class="route" stroke="#084594"/>',
    "way there": '<path d="M0 7H26" class="approach" stroke="#084594"/>',
    "start": '<circle cx="13" cy="7" r="5" class="start"/>',
    "keep out": '<rect x="1" y="1" width="24" height="12" class="barrier"/>',
    "clue": '<path d="M13 1l6 6-6 6-6-6z" class="lead"/>',
    "contact": '<path d="M13 0l7 7-7 7-7-7z" class="lead open"/>',
}


def briefing_html(snapshot: Snapshot, plan: Json | None = None, title: str = "Search", zone: tzinfo = UTC) -> bytes:
    """`plan` is as it is published on `/routes`. The page needs no other file, and runs no script."""
    given: dict[str, list[Json]] = {}
    for number, feature in enumerate(plan["features"] if plan else []):
        # A team's areas go on one page. Each route has its own, even under the same name.
        properties = feature["properties"]
        given.setdefault(properties["searcher"] + ("" if "area" in properties else f"\0{number}"), []).append(feature)
    briefing = _Briefing(snapshot, title, zone, list(given.values()))
    pages = [briefing.overview(), briefing.tables(), *map(briefing.assignment, range(len(given)))]
    return (
        f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{escape(title)}: briefing</title>'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<style>{files(__package__).joinpath('briefing.css').read_text()}</style>"
        f'<svg width="0" height="0" style="position:absolute">{BARRIER_HATCH}</svg>'
        + "".join(f"<section>{page}</section>" for page in pages if page)
        + "</html>"
    ).encode()


def _duration(seconds: float) -> str:
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"{hours} h {minutes:02} min" if hours else f"{minutes} min"


def _route_kind(route: Json) -> str:
    return str(route["pattern"]["name"]).replace("_", " ") if "pattern" in route else "route"


def _table(heads: Sequence[str], rows: Iterable[Sequence[Any]], kind: str = "") -> str:
    def row(cells: Sequence[Any], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(str(cell))}</{tag}>" for cell in cells) + "</tr>"

    return f'<table class="{kind}"><thead>{row(heads, "th")}</thead>{"".join(row(each, "td") for each in rows)}</table>'


class _Briefing:
    def __init__(self, snapshot: Snapshot, title: str, zone: tzinfo, given: list[list[Json]]) -> None:
        self._snapshot, self._title, self._given = snapshot, escape(title), given
        # Rectangles that were cut from the prior mean nothing once the target has drifted.
        self._areas = areas_of(snapshot) if snapshot.uses_areas or not snapshot.moves else []
        self._marks = [self._mark(number, features) for number, features in enumerate(given)]
        self._zone = zone
        self._time = self._local(datetime.fromtimestamp(snapshot.time, UTC))

    def overview(self) -> str:
        snapshot, features = self._snapshot, [feature["properties"] for each in self._given for feature in each]
        summary = f"The map as of {self._time}."
        if snapshot.success:
            summary += f" The search so far had a {percent(snapshot.success)} chance of a find."
        if features:
            summary += f" This plan has a {percent(sum(each['success'] for each in features))} chance of a find."
        if any(lead.kind == "confirmed" for lead in snapshot.leads):
            summary += " <b>A find is confirmed.</b>"
        summary += self._drift()
        rows_of_text = len(features) + 3 * bool(snapshot.drift_summary)
        height = max(_MAP_HEIGHT + 100 - _ROW_HEIGHT * rows_of_text, _MAP_HEIGHT - 100)
        page = f"<h1>{self._title}: briefing</h1><p>{summary}</p>{self._map(self._whole(), height, self._marks)}"
        rows = [
            (
                each["searcher"],
                each["sensor"] or "",
                f"area {each['area']}" if "area" in each else _route_kind(each),
                length_text(snapshot, each["length"]),
                _duration(each["duration"]) if "duration" in each else "",
                f"{each['pod']:.0%}" if "pod" in each else "",
                percent(each["success"]),
            )
            for each in features
        ]
        heads = ("Searcher", "Sensor", "Task", "Track", "Time", "POD to reach", "Chance of a find")
        return page + ("<h3>Assignments</h3>" + _table(heads, rows) if rows else "")

    def tables(self) -> str:
        snapshot, page = self._snapshot, ""
        if self._areas:
            unit = "km²" if snapshot.crs else "unit of area"
            heads = ("Area", "POA", "POD so far", f"Size ({unit})", f"POA per {unit}", "Middle", "Assigned to")
            page += (
                f"<h2>Areas</h2><p class=note>POA is the chance that the subject is in the area. POD is the chance that"
                f" the search so far would have found somebody there. The likeliest for its size is first. The chance"
                f" of being in none of them is {percent(rest_of(snapshot, self._areas))}.</p>"
            ) + _table(heads, map(self._area_row, self._areas))
        if snapshot.leads:
            rows = [
                (lead.label, lead.note, "confirmed" if lead.kind == "confirmed" else f"{lead.probability:.0%}",
                 length_text(snapshot, lead.error), self._position(lead.x, lead.y)[-1])
                for lead in snapshot.leads
            ]  # fmt: skip
            page += "<h3>Clues and contacts</h3>" + _table(("What", "Note", "Credibility", "Error", "Position"), rows)
        return page

    def assignment(self, number: int) -> str:
        mark, features = self._marks[number], [feature["properties"] for feature in self._given[number]]
        if mark.route is None:
            points = self._corners(mark.areas)
            task = ", ".join(each["area"] for each in features)
            task, shown = f"area{'s' * (len(features) > 1)} {task}", [*mark.areas]
            orders = "".join(map(self._area_orders, features))
            table = "<h3>Corners</h3>" + self._positions(points, legs=False)
        else:
            points, task, shown = mark.route, _route_kind(features[0]), [shapely.LineString(mark.route)]
            orders, table = self._route_orders(features[0], len(points)), "<h3>Waypoints</h3>"
            if len(points) > _MOST_WAYPOINTS:
                points = points[[0, -1]]
                table = "<h3>Start and end</h3><p class=note>The route is too long to print: load its file.</p>"
            table += self._positions(points, legs=points is mark.route)
        shown += [] if mark.approach is None else [shapely.LineString(mark.approach)]
        sensor = features[0]["sensor"]
        barred = [name for name, each in self._snapshot.barriers.items() if each.bars(sensor)]
        if barred:
            orders += (
                f"<p><b>Keep out of:</b> {escape(', '.join(barred[:12]))}{' and others' * (len(barred) > 12)}.</p>"
            )
        form = f"<h3>Debrief</h3><div class=form>{''.join(f'<span>{field}</span>' for field in _DEBRIEF)}</div>"
        tallest = _MAP_HEIGHT - 2 * _ROW_HEIGHT * len(features[0].keys() & {"at", "pattern"})
        height = tallest - _ROW_HEIGHT * (len(points) + 2 * len(features))
        if height < _LEAST_MAP_HEIGHT and mark.route is not None:  # The waypoints go overleaf.
            height, table, form = tallest, form, f"<div class=overleaf>{table}</div>"
        return (
            f"<h2>{escape(mark.name)}: {escape(task)}</h2><p class=note>{self._title}, as of {self._time}</p>{orders}"
            f"{self._map(shapely.total_bounds(shown), height, [mark], points, sensor)}{table}{form}"
        )

    def _area_orders(self, task: Json) -> str:
        spacing, length = (length_text(self._snapshot, task[key]) for key in ("spacing", "length"))
        return (
            f"<p>Search <b>{escape(task['area'])}</b> in lanes <b>{spacing} apart</b>: {length} of track in"
            f" {_duration(task['duration'])}. That should give a <b>POD of {task['pod']:.0%}</b>. Its POA is"
            f" {percent(task['poa'])}, and the chance of a find {percent(task['success'])}.</p>"
        )

    def _route_orders(self, route: Json, waypoints: int) -> str:
        length, width = (length_text(self._snapshot, route[key]) for key in ("length", "width"))
        time = f" in {_duration(route['duration'])}" if "duration" in route else ""
        if "speed" in route and self._snapshot.crs:
            time += f", at {route['speed'] * 3.6:.3g} km/h ({route['speed'] * 3600 / _NAUTICAL_MILE:.3g} kn)"
        orders = (
            f"<p>Follow <b>{waypoints} waypoints</b> for <b>{length}</b>{time}, with a sweep width of {width}."
            f" The chance of a find is {percent(route['success'])}.</p>"
        )
        if "at" in route:
            orders += f"<p>Be at waypoint 1 at <b>{self._local(datetime.fromisoformat(route['at']))}</b>."
            if self._snapshot.moves:
                orders += " The route is for where the target will be then: plan again if the time or speed changes."
            orders += "</p>"
        if pattern := route.get("pattern"):
            place = self._position(*self._snapshot.from_world(pattern["commence"])[0])[:2][-1]
            orders += f"<p><b>Pattern:</b> {escape(pattern_in_words(pattern, place, self._for_a_navigator))}.</p>"
        return orders

    def _for_a_navigator(self, length: float) -> str:
        if not self._snapshot.crs:
            return length_text(self._snapshot, length)
        return f"{length:,.0f} m ({length / _NAUTICAL_MILE:.2f} nmi)"

    def _local(self, time: datetime) -> str:
        return time.astimezone(self._zone).strftime("%Y-%m-%d %H:%M %Z")

    def _drift(self) -> str:
        drift, text = self._snapshot.drift_summary, ""
        if self._snapshot.moves and self._given:
            text += " The target moves, and the routes are for where it will be."
        if "stranded" in drift:
            text += f" The chance that it is ashore is {percent(drift['stranded'])}."
        if scenarios := ", ".join(f"{name} {percent(share)}" for name, share in drift.get("scenarios", {}).items()):
            text += f" Scenarios: {escape(scenarios)}."
        return text + "".join(f" <b>Warning: {escape(each)}.</b>" for each in forecast_warnings(self._snapshot))

    def _area_row(self, area: Area) -> Sequence[str]:
        tasks = (feature["properties"] for features in self._given for feature in features)
        teams = ", ".join(task["searcher"] for task in tasks if task.get("area") == area.name)
        middle = self._position(*area.shape.representative_point().coords[0])[-1]
        density = percent(area.density) if self._snapshot.crs else f"{area.density:.2g}"
        return area.name, percent(area.poa), f"{area.pod:.0%}", f"{area.size:.3g}", density, middle, teams

    def _mark(self, number: int, features: list[Json]) -> Mark:
        on_plane, first = self._snapshot.from_world, features[0]["properties"]
        name, colour = first["searcher"], _COLOURS[number % len(_COLOURS)]
        if "area" not in first:
            return Mark(name, colour, [], on_plane(features[0]["geometry"]["coordinates"]))
        shapes = [shapely.transform(shapely.geometry.shape(feature["geometry"]), on_plane) for feature in features]
        approach = on_plane(first["approach"]) if first.get("approach") else None
        return Mark(name, colour, list(shapely.make_valid(shapes, method="structure")), None, approach)

    def _whole(self) -> Sequence[float]:
        """The plan, the leads, and the ground that holds most of the probability."""
        snapshot, ends = self._snapshot, []
        for axis in 0, 1:
            held = np.cumsum(snapshot.probability.sum(axis))
            ends.append(np.searchsorted(held, held[-1] * np.array([0.02, 0.98])) + np.array([0, 1]))
        shown = [shapely.MultiPoint(snapshot.grid.from_pixels(np.transpose(ends)))]
        shown += [shapely.Point(lead.x, lead.y) for lead in snapshot.leads]
        for mark in self._marks:
            shown += [*mark.areas, *(shapely.LineString(way) for way in (mark.route, mark.approach) if way is not None)]
        return list(shapely.total_bounds(shown))

    def _map(
        self, bounds: Sequence[float], height: int, marks: list[Mark], points: Floats | None = None, sensor: Any = None
    ) -> str:
        printed, snapshot = PrintedMap(self._snapshot, bounds, height), self._snapshot
        barriers = [each for each in snapshot.barriers.values() if each.bars(sensor)]
        svg = printed.svg(self._areas, barriers, marks, points)
        routes, ways = any(mark.route is not None for mark in marks), any(mark.approach is not None for mark in marks)
        kinds = {lead.kind for lead in snapshot.leads}
        shown = {"area": self._areas, "assigned": any(mark.areas for mark in marks), "route": routes, "way there": ways}
        shown |= {"start": routes or ways, "keep out": barriers, "clue": "clue" in kinds, "contact": kinds - {"clue"}}
        shown["land"] = 'class="land"' in svg
        legend = "".join(
            f'<span><svg viewBox="0 0 26 14">{symbol}</svg>{name}</span>'
            for name, symbol in _SYMBOLS.items()
            if shown.get(name, True)
        )
        return f"{svg}<div class=legend>{legend}<span>Blue grid: {printed.grid_note}</span></div>"

    def _corners(self, shapes: list[Any]) -> Floats:
        """Enough of those of the outline round all of a team's areas to find it by."""
        tolerance = self._snapshot.cell / 4
        shapes = [shape.convex_hull if shapely.get_num_coordinates(shape) > _MOST_TRACED else shape for shape in shapes]
        joined = shapely.union_all(shapely.buffer(shapes, tolerance / 10, join_style="mitre"))
        outline = max(shapely.get_parts(joined), key=shapely.area).exterior
        while len(corners := shapely.get_coordinates(outline.simplify(tolerance))[:-1]) > _MOST_CORNERS:
            tolerance *= 1.5
        return np.array(corners)

    def _position(self, x: float, y: float) -> list[str]:
        if self._snapshot.crs is None:
            return [f"{x:.6g}, {y:.6g}"]
        lon, lat = self._snapshot.to_world([x, y])[0]
        return list(written(lat, lon).values())

    def _positions(self, points: Floats, legs: bool) -> str:
        on_earth = bool(self._snapshot.crs)
        heads = ["", *(["Degrees", "Degrees and minutes", "UTM", "MGRS"] if on_earth else ["x, y"])]
        rows = [[str(number), *self._position(*point)] for number, point in enumerate(points, 1)]
        if legs:
            heads.append("Next leg (true)" if on_earth else "Next leg")
            for row, (start, end) in zip(rows, pairwise(self._snapshot.to_world(points)), strict=False):
                bearing, length = math.degrees(math.atan2(*(end - start))), math.dist(start, end)
                if on_earth:
                    bearing, _, length = Geod(ellps="WGS84").inv(*start, *end)
                row.append(f"{round(bearing) % 360:03}°, {length_text(self._snapshot, length)}")
        return _table(heads, rows, "positions")
