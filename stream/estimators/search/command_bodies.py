"""What the bodies of a search's commands share: checking, places, times and names."""

import reprlib
import unicodedata
from collections.abc import Collection
from datetime import UTC
from typing import Annotated, Any, TypeVar

from pydantic import Field, ValidationError

from stream.config.base import Model, Name, first_problem
from stream.config.search.ground import Centred
from stream.errors import refusal, suggestion
from stream.estimators.search.geometry import Geometry
from stream.estimators.search.looks import Detector
from stream.estimators.search.search import Search
from stream.readings.times import iso_time, parse_time

Body = TypeVar("Body", bound=Model)
Label = Annotated[Name, Field(max_length=256)]
Answer = dict[str, Any]
"""What a command did: `text` in words, beside any figures."""

_CLOCK_SLACK = 300.0


def read_body(model: type[Body], body: Any) -> Body:
    try:
        return model.model_validate(body)
    except ValidationError as error:
        raise refusal(first_problem(error)) from None


def fields_of(body: Any, *keys: str) -> dict[str, Any]:
    """A command's body as an object. A bare value stands for the first key."""
    fields = body if isinstance(body, dict) else {} if body in (None, "") else {keys[0]: body}
    for key in fields.keys() - set(keys):
        raise refusal(f"unknown key {reprlib.repr(key)}; {suggestion(key[:100], keys)}")
    return {key: value for key, value in fields.items() if value is not None}


def moment(written: Any) -> float:
    if isinstance(written, str) and ":" in written and not set(written[10:].upper()) & set("Z+-"):
        raise refusal(f"give the time {reprlib.repr(written)} with its zone, such as Z or +02:00")
    return parse_time(written, UTC)


def time_of_look(search: Search, written: Any, now: float) -> float:
    time = now if written is None else moment(written)
    if time > now + _CLOCK_SLACK:
        raise refusal(f"the time {iso_time(time)} is in the future")
    if (sealed := search.progress.sealed) is not None and time < sealed:
        raise refusal(f"the ledger is full, and reaches back only to {iso_time(sealed)}")
    return time


class Placed(Centred):
    """A body with a place: x and y, lat and lon, or `at` in any of the ways that a briefing writes one."""

    at: Label | None = None


def place_of(place: Placed, geometry: Geometry) -> tuple[float, float]:
    lat, lon = place.lat, place.lon
    if place.at:
        from stream.estimators.search.maps.coordinates import parse_position

        if lat is not None or place.x is not None:
            raise refusal("give its place once: as at, as x and y, or as lat and lon")
        try:
            lat, lon = parse_position(place.at)
        except ValueError as error:
            raise refusal(str(error)) from None
    if place.x is not None and place.y is not None:
        return place.x, place.y
    if lat is None or lon is None:
        raise refusal("give its place, as x and y, as lat and lon, or as at")
    if geometry.crs is None:
        raise refusal("the grid is a plane, so a place needs x and y")
    return geometry.to_plane(lat, lon)


def _as_seen(name: str) -> list[str]:
    return unicodedata.normalize("NFKC", name).casefold().split()


def known_name(name: str, names: Collection[str], what: str) -> str:
    """The name as it is spelled there. Letter case and spacing count only where they tell two apart."""
    alike = [each for each in names if _as_seen(each) == _as_seen(name)]
    if name not in names and len(alike) != 1:
        raise refusal(f"there is no {what} {name!r}; {suggestion(name, names)}")
    return name if name in names else alike[0]


def sensor_named(search: Search, name: str) -> Detector:
    return search.site.detectors[known_name(name, search.site.detectors, "sensor")]
