"""The commands that add and remove areas and barriers while a search runs."""

from typing import Any

from stream.config.base import Model
from stream.errors import ConfigError, refusal
from stream.estimators.search.command_bodies import Answer, Label, fields_of, known_name, read_body, sensor_named
from stream.estimators.search.maps.snapshot import Barrier
from stream.estimators.search.search import Search
from stream.estimators.search.site import MOST_AREAS, barrier_shape, overlaps_grid
from stream.readings.fields import text

_MOST_DRAWN_BYTES = 8 << 20


class _Area(Model):
    name: Label
    geometry: dict[str, Any]


class _Barrier(_Area):
    sensors: list[Label] | None = None


def _features(search: Search, drawn: _Area) -> list[Any]:
    from stream.estimators.search.features import read_features

    try:
        return read_features(drawn.geometry, search.scene.geometry, "geometry")
    except ConfigError as error:
        raise refusal(str(error)[:300]) from None


def _packed(search: Search, shape: Any) -> bytes:
    drawings, packed = search.progress.drawings, bytes(shape.wkb)
    shapes = [*filter(None, drawings.areas.values()), *(each.shape for each in drawings.barriers.values() if each)]
    if len(shapes) >= MOST_AREAS or sum(map(len, shapes)) + len(packed) > _MOST_DRAWN_BYTES:
        raise refusal(f"a search keeps at most {MOST_AREAS:,} drawn shapes of {_MOST_DRAWN_BYTES >> 20} MB in all")
    return packed


def add_area(search: Search, body: Any, now: float) -> Answer:
    import shapely

    drawn, drawings = read_body(_Area, body), search.progress.drawings
    shape = shapely.union_all([feature.shape for feature in _features(search, drawn)])
    if not shape.area > 0:
        raise refusal("an area's geometry is a GeoJSON polygon")
    if not overlaps_grid(shape, search.scene.geometry):
        raise refusal("the area does not overlap the grid; are its coordinates in the right order?")
    known = drawn.name in search.site.named_areas(drawings)
    drawings.areas[drawn.name], drawings.areas_used = _packed(search, shape), True
    outcome = "has its new outline; earlier debriefs keep the old one" if known else "is added"
    return {"text": f"Area {drawn.name} {outcome}.", "area": drawn.name}


def add_barrier(search: Search, body: Any, now: float) -> Answer:
    drawn = read_body(_Barrier, body)
    shape = barrier_shape(_features(search, drawn), search.scene.geometry)
    if shape.is_empty:
        raise refusal("a barrier's geometry is a GeoJSON polygon or line")
    if not overlaps_grid(shape, search.scene.geometry):
        raise refusal("the barrier does not overlap the grid; are its coordinates in the right order?")
    sensors = tuple(sensor_named(search, name).sensor for name in drawn.sensors or ())
    search.progress.drawings.barriers[drawn.name] = Barrier(_packed(search, shape), sensors)
    whom = ", ".join(sensors) or "every sensor"
    return {"text": f"Barrier {drawn.name} keeps out {whom}. Earlier plans may cross it.", "barrier": drawn.name}


def _remove(body: Any, what: str, known: dict[str, Any], filed: dict[str, Any], drawn: dict[str, Any]) -> Answer:
    if "name" not in (fields := fields_of(body, "name")):
        raise refusal(f"give the {what}'s name")
    name = known_name(text(fields["name"])[:256], known, what)
    if name in filed:
        drawn[name] = None
    else:
        del drawn[name]
    return {"text": f"{what.capitalize()} {name} is removed.", what: name}


def remove_area(search: Search, body: Any, now: float) -> Answer:
    site, drawings = search.site, search.progress.drawings
    return _remove(body, "area", site.named_areas(drawings), site.filed_areas, drawings.areas)


def remove_barrier(search: Search, body: Any, now: float) -> Answer:
    return _remove(body, "barrier", search.barriers, search.site.filed_barriers, search.progress.drawings.barriers)
