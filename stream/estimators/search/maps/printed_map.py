"""A map to print, as SVG: the probability, areas, barriers and a plan, with a grid, a scale and north."""

import base64
import io
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from html import escape
from typing import Any

import numpy as np
import shapely
from PIL import Image

from stream.estimators.search.maps.areas import Area
from stream.estimators.search.maps.coordinates import utm_zone
from stream.estimators.search.maps.picture import shade_colours, shading
from stream.estimators.search.maps.snapshot import Barrier, Snapshot, projection
from stream.inference.arrays import Floats

_WIDTH, _MARGIN = 700, 34
"""In the units of the SVG, which print at about a quarter of a millimetre."""
_PALENESS = 0.62
_BESIDE = np.array([(1, -1), (-1, -1), (1, 1), (-1, 1)])
BARRIER_HATCH = (
    '<pattern id="hatch" width="7" height="7" patternUnits="userSpaceOnUse" patternTransform="rotate(45)">'
    '<rect width="7" height="7" fill="#fff" opacity=".55"/><path d="M0 0V7" stroke="#b71c1c" stroke-width="2.4"/>'
    "</pattern>"
)


@dataclass(frozen=True, slots=True)
class Mark:
    """What one searcher is given, on the grid's plane."""

    name: str
    colour: str
    areas: list[Any]
    route: Floats | None = None
    approach: Floats | None = None


def round_below(length: float) -> float:
    """1, 2 or 5 times a power of ten."""
    power = 10.0 ** math.floor(math.log10(length))
    return max(step * power for step in (1, 2, 5) if step * power <= length * (1 + 1e-9))


def length_text(snapshot: Snapshot, length: float) -> str:
    if not snapshot.crs:
        return f"{length:,.4g}" if length < 1000 else f"{length:,.0f}"
    return f"{length:.0f} m" if length < 999.5 else f"{round(length / 1000, 1):,g} km"


class PrintedMap:
    """One view of a snapshot. Up is the grid's y, which on the Earth is true north at the grid's middle."""

    def __init__(self, snapshot: Snapshot, bounds: Sequence[float], height: int) -> None:
        low, high = np.array(bounds[:2]), np.array(bounds[2:])
        self._snapshot, self._size = snapshot, np.array([_WIDTH, height])
        self._unit = float((np.maximum(1.14 * (high - low), 12 * snapshot.cell) / self._size).max())
        self._middle = (low + high) / 2
        self._window = (*(self._middle - self._size / 2 * self._unit), *(self._middle + self._size / 2 * self._unit))
        self._labelled: list[tuple[Floats, Floats]] = []
        self.grid_note = ""

    def svg(
        self, areas: list[Area], barriers: list[Barrier], marks: Sequence[Mark], numbered: Floats | None = None
    ) -> str:
        width, height = self._size.tolist()
        lines, ticks = self._grid()
        inside = [
            self._probability(),
            self._path(shapely.from_wkb(self._snapshot.land), 'class="land"') if self._snapshot.land else "",
            lines,
            *(self._path(area.shape, 'class="area"') for area in areas),
            *(self._path(shapely.from_wkb(each.shape), 'class="barrier"') for each in barriers),
            *(part for mark in marks for part in self._mark(mark)),
            *self._leads(),
            *self._numbers(numbered),
            *self._names(areas, marks),
        ]
        return (
            f'<svg class="map" role="img" viewBox="{-_MARGIN} -8 {width + _MARGIN + 8} {height + _MARGIN + 20}">'
            f'<title>Map</title><svg width="{width}" height="{height}">{"".join(inside)}</svg>'
            f'<rect width="{width}" height="{height}" class="frame"/>{ticks}{self._scale()}{self._north()}</svg>'
        )

    def _at(self, points: Any) -> Floats:
        at: Floats = (np.asarray(points) - self._middle) / self._unit * (1, -1) + self._size / 2
        return at

    def _path(self, shape: Any, style: str) -> str:
        # Wider than the frame, so that the cut does not show as an outline.
        shown = shapely.clip_by_rect(shape, *np.add(self._window, np.array([-9, -9, 9, 9]) * self._unit))
        lines = []
        for part in shapely.get_parts(
            shown.simplify(self._unit / 3, preserve_topology=shown.area < 1e4 * self._unit**2)
        ):
            lines += list(shapely.get_rings(part)) if part.geom_type == "Polygon" else [part]
        steps = (" ".join(f"{x:.1f} {y:.1f}" for x, y in self._at(shapely.get_coordinates(line))) for line in lines)
        outline = "".join(f"M{each}" for each in steps if each)
        return f'<path d="{outline}" {style}/>' if outline else ""

    def _label(self, place: Any, text: str, style: str, beside: bool = False) -> str:
        """At a place or near it, wherever it hides no earlier label. Nothing if there is no room."""
        text = "".join(filter(str.isprintable, text))[:30]
        half = np.array([3.4 * len(text) + 1, 6])
        for shift in [(0, 0), (0, 13), (0, -13), (0, 26), (0, -26)] if not beside else half * _BESIDE + _BESIDE * 2:
            at = self._at(place) + shift
            hides = any((abs(at - other) < half + size).all() for other, size in self._labelled)
            if not hides and (at > half).all() and (at < self._size - half).all():
                self._labelled.append((at, half))
                return f'<text x="{at[0]:.1f}" y="{at[1]:.1f}" {style}>{escape(text)}</text>'
        return ""

    def _probability(self) -> str:
        shades, factor = shading(self._snapshot.probability, bool(self._snapshot.land))
        image = Image.fromarray(shade_colours(shades[::-1] * _PALENESS))
        image.save(file := io.BytesIO(), "PNG")
        size = np.array(image.size) * factor * self._snapshot.cell
        (left, top), (width, height) = self._at(self._snapshot.corner + size * (0, 1)), size / self._unit
        return (
            f'<image x="{left:.1f}" y="{top:.1f}" width="{width:.1f}" height="{height:.1f}"'
            f' href="data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"/>'
        )

    def _mark(self, mark: Mark) -> Iterator[str]:
        for shape in mark.areas:
            yield self._path(shape, f'class="given" stroke="{mark.colour}" fill="{mark.colour}"')
        for line, kind in (mark.approach, "approach"), (mark.route, "route"):
            if line is not None:
                yield self._path(shapely.LineString(line), f'class="{kind}" stroke="{mark.colour}"')
                x, y = self._at(line[0])
                yield f'<circle cx="{x:.1f}" cy="{y:.1f}" r="5" class="start"/>'
                self._labelled.append((np.array([x, y]), np.full(2, 2.0)))

    def _leads(self) -> Iterator[str]:
        for lead in self._snapshot.leads:
            x, y = self._at((lead.x, lead.y))
            yield f'<path d="M{x:.1f} {y - 7:.1f}l7 7-7 7-7-7z" class="lead {lead.kind}"/>'
            yield self._label((lead.x, lead.y), lead.label, 'class="name"', beside=True)

    def _numbers(self, points: Floats | None) -> Iterator[str]:
        for number, point in enumerate([] if points is None else points, 1):
            x, y = self._at(point)
            yield f'<circle cx="{x:.1f}" cy="{y:.1f}" r="2.2"/>'
            yield self._label(point, str(number), 'class="number"', beside=True)

    def _names(self, areas: list[Area], marks: Sequence[Mark]) -> Iterator[str]:
        for area in areas:
            if (shown := shapely.clip_by_rect(area.shape, *self._window)).area > (16 * self._unit) ** 2:
                yield self._label(shown.representative_point().coords[0], area.name, 'class="name"')
        for mark in marks if len(marks) > 1 else ():
            places = [shape.representative_point().coords[0] for shape in mark.areas]
            for place in places if mark.route is None else [mark.route[len(mark.route) // 2]]:
                yield self._label(place, mark.name, f'class="name" fill="{mark.colour}"')

    def _grid(self) -> tuple[str, str]:
        """UTM lines or, on a plane and at the poles, the grid's own, and their labels around the frame."""
        snapshot, (width, height) = self._snapshot, self._size
        lon, lat = snapshot.to_world(self._middle)[0]
        zone = utm_zone(lat, lon) if snapshot.crs else None
        utm = projection(f"+proj=utm +zone={zone}{' +south' * bool(lat < 0)} +datum=WGS84") if zone else None
        corners = shapely.get_coordinates(shapely.box(*self._window))
        corners = np.column_stack(utm(*snapshot.to_world(corners).T)) if utm else corners
        low, high, step = corners.min(0), corners.max(0), round_below(width * self._unit / 4)
        self.grid_note = f"UTM zone {zone}, WGS 84" if zone else "x and y of the search's own grid"
        self.grid_note += f", a line every {length_text(snapshot, step)}"
        lines, ticks = [], []
        for axis in 0, 1:
            for value in np.arange(math.ceil(low[axis] / step), high[axis] / step) * step:
                line = np.linspace(low - step, high + step, 12)
                line[:, axis] = value
                line = snapshot.from_world(np.column_stack(utm(*line.T, inverse=True))) if utm else line
                lines.append(self._path(shapely.LineString(line), 'class="grid"'))
                x, y = self._at(line).T
                text = f"{value:.0f}{'EN'[axis]}" if zone else f"{value + 0:g}"
                if axis == 0 and 20 < (at := np.interp(height, y[::-1], x[::-1])) < width - 20:
                    ticks.append(f'<text x="{at:.1f}" y="{height + 11}" class="tick">{text}</text>')
                elif axis == 1 and 20 < (at := np.interp(0, x, y)) < height - 20:
                    ticks.append(f'<text transform="translate(-11 {at:.1f})rotate(-90)" class="tick">{text}</text>')
        return "".join(lines), "".join(ticks)

    def _scale(self) -> str:
        length = round_below(_WIDTH * self._unit / 4)
        bar, text = length / self._unit, length_text(self._snapshot, length)
        return (
            f'<g transform="translate(12 {self._size[1] + 28})"><rect width="{bar:.1f}" height="6" class="frame"/>'
            f'<rect width="{bar / 2:.1f}" height="6"/><text x="-8" y="3" class="tick">0</text>'
            f'<text x="{bar + 24:.1f}" y="3" class="tick">{text}</text></g>'
        )

    def _north(self) -> str:
        snapshot, turn = self._snapshot, 0.0
        if snapshot.crs:
            lon, lat = snapshot.to_world(self._middle)[0]
            east, north = np.diff(snapshot.from_world([(lon, lat - 1e-4), (lon, lat)]), axis=0)[0]
            turn = math.degrees(math.atan2(east, north))
        return (
            f'<g transform="translate({_WIDTH - 30} 36)"><rect x="-22" y="-28" width="44" height="56" class="inset"/>'
            f'<path d="M0-22 8 8 0 2-8 8z" transform="rotate({turn:.1f})"/>'
            f'<text y="19" class="tick">{"True N" if snapshot.crs else "+y"}</text></g>'
        )
