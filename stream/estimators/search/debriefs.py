"""The commands by which people give evidence in place of a sensor: a searched area, a clue and a contact."""

import math
from contextlib import suppress
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from stream.config.base import Model, Problem
from stream.config.search.ground import Length
from stream.errors import refusal
from stream.estimators.search.command_bodies import (
    Answer,
    Label,
    Placed,
    known_name,
    place_of,
    read_body,
    sensor_named,
    time_of_look,
)
from stream.estimators.search.corrections import check_same_target
from stream.estimators.search.looks import CERTAIN, UNAIDED, Kind, Look
from stream.estimators.search.search import Search

_LEAST_CHANCE = 1e-9
_CLUE_ERROR, _CONTACT_ERROR = 300.0, 20.0
"""On the Earth, in metres, unless the cells are larger."""


def _fraction(written: Any) -> Any:
    with suppress(ValueError):
        if isinstance(written, str) and written.strip().endswith("%"):
            return float(written.strip()[:-1]) / 100
    if isinstance(written, bool):
        raise Problem("it is a share such as 0.6 or 60%")
    if isinstance(written, int | float) and 1 < written <= 100:
        raise Problem(f'it is a share: write {written / 100:g} or "{written:g}%"')
    return written


Fraction = Annotated[float, BeforeValidator(_fraction), Field(gt=0, le=1)]


class _Debrief(Model):
    area: Label
    pod: Fraction
    searcher: Label | None = None
    sensor: Label | None = None
    time: Any = None


class _Clue(Placed):
    credibility: Fraction
    error: Length | None = None
    note: Label | None = None
    searcher: Label | None = None
    time: Any = None


class _Contact(_Clue):
    credibility: Fraction = 0.5
    confirmed: bool = False


def searched(search: Search, body: Any, now: float) -> Answer:
    """Credits an area with the chance that a search of it would have found a target there."""
    import shapely

    debrief, areas = read_body(_Debrief, body), search.areas
    if debrief.pod == 1:
        raise refusal("no search is certain, and a POD of 1 would rule the area out for good; give at most 0.99")
    name, time = known_name(debrief.area, areas, "area"), time_of_look(search, debrief.time, now)
    detector = sensor_named(search, debrief.sensor) if debrief.sensor else UNAIDED
    ((x, y),) = shapely.get_coordinates(shapely.from_wkb(areas[name]).centroid).tolist()
    look = Look("searched", 0, debrief.searcher or "", time, x, y, None, 0, None, 0, debrief.pod, name, areas[name])
    chance = search.chance_of(look, detector)
    look_id, search.progress.drawings.areas_used = search.add_look(look, detector), True
    text = f"Area {name} is credited with a POD of {debrief.pod:.0%}, which had a {chance:.1%} chance of a find."
    if any(key[1] == debrief.searcher and track.tally["swept"] for key, track in search.tracks.items()):
        text += f" The track of {debrief.searcher} counts as well: withdraw one if they are the same search."
    return {"text": text, "look": look_id, "area": name, "pod": debrief.pod, "success": chance}


def clue(search: Search, body: Any, now: float) -> Answer:
    """Draws probability to a place. With the chance `credibility`, the target is about `error` from it."""
    given = read_body(_Clue, body)
    look = _lead(search, "clue", given, _CLUE_ERROR, now)
    if not look.strength:
        raise refusal("the map gives no chance near this clue; check its place, or widen its error or the prior")
    look_id = search.add_look(look, UNAIDED)
    text = f"Clue {look_id} is on the map, with a credibility of {given.credibility:.0%} and an error of {look.error:g}"
    return {"text": text + (" m." if search.scene.geometry.crs else "."), "clue": look_id}


def contact(search: Search, body: Any, now: float) -> Answer:
    """Something that may be the target itself or, if it is `confirmed`, the find."""
    given = read_body(_Contact, body)
    look = _lead(search, "confirmed" if given.confirmed else "open", given, _CONTACT_ERROR, now)
    if given.confirmed:
        check_same_target(search, look, UNAIDED)
    look_id = search.add_look(look, UNAIDED)
    outcome = "is the target" if given.confirmed else "is open until it is confirmed or dismissed"
    return {"text": f"Contact {look_id} {outcome}.", "contact": look_id}


def _lead(search: Search, kind: Kind, given: _Clue, usual_error: float, now: float) -> Look:
    """Its strength is set so that, on the map as it stands, it is true with the chance of its credibility."""
    grid = search.scene.geometry
    usual = max(usual_error, grid.cell / 2) if grid.crs else grid.cell * math.sqrt(usual_error / _CONTACT_ERROR)
    look = Look(kind, 0, given.searcher or "", time_of_look(search, given.time, now), *place_of(given, grid))
    look.error, look.name = max(given.error or usual, grid.cell / 100), given.note or ""
    look.probability = min(given.credibility, CERTAIN)
    if (chance := search.chance_of(look, UNAIDED)) > _LEAST_CHANCE:
        look.strength = look.probability / (1 - look.probability) / chance
    return look
