"""What somebody asks the planner for, over MQTT or on the command line."""

import math
from dataclasses import dataclass, replace
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BeforeValidator, Field, ValidationError, model_validator

from stream.config.base import Distance, Model, Name, Problem, Speed, first_problem
from stream.errors import refusal, suggestion
from stream.estimators.search.maps.snapshot import Searcher, Snapshot, Sweeper
from stream.inference.arrays import Floats
from stream.inference.grids.curves import Curve

MOST_SEARCHERS = 32
MOST_WIDTHS = 100_000
"""The length of all routes together, in sweep widths."""
_MOST_GRIDS_A_WIDTH = 1000


class _Start(Model):
    x: float | None = None
    y: float | None = None
    lat: Annotated[float, Field(ge=-90, le=90)] | None = None
    lon: Annotated[float, Field(ge=-360, le=360)] | None = None

    @model_validator(mode="before")
    @classmethod
    def _is_named(cls, start: Any) -> Any:
        if not isinstance(start, dict):
            raise Problem('write it as {"x": ..., "y": ...} or {"lat": ..., "lon": ...}')
        return start

    @model_validator(mode="after")
    def _is_one_pair(self) -> Self:
        if self.model_dump(exclude_none=True).keys() not in ({"x", "y"}, {"lat", "lon"}):
            raise Problem("give x and y, or lat and lon")
        return self


class _Wish(Model):
    name: Name | None = None
    sensor: Name | None = None
    start: _Start | None = None
    distance: Distance | None = None
    speed: Speed | None = None
    returns: bool = Field(False, alias="return")
    width: Distance | None = None
    curve: Curve | None = None


def _counted(searchers: Any) -> Any:
    count = len(searchers) if isinstance(searchers, list) else searchers
    if type(count) is not int or not 1 <= count <= MOST_SEARCHERS:
        raise Problem(f"give a number or a list of 1 to {MOST_SEARCHERS} searchers")
    if not isinstance(searchers, list):
        return [{}] * count
    return [{"name": searcher} if isinstance(searcher, str) else searcher for searcher in searchers]


class _Body(_Wish):
    """Its own keys are the defaults for each searcher."""

    searchers: Annotated[list[_Wish], BeforeValidator(_counted)] | None = None
    care: Annotated[float, Field(ge=0.001, le=10)] = 1.0
    id: Name | None = None


@dataclass(frozen=True, slots=True)
class Assignment:
    name: str
    sensor: str | None
    sweeper: Sweeper
    start: Floats
    distance: float
    speed: float | None
    returns: bool

    @property
    def pace(self) -> float:
        """The speed to plan with."""
        return self.speed or self.sweeper.max_speed


@dataclass(frozen=True, slots=True)
class RouteRequest:
    assignments: tuple[Assignment, ...]
    care: float
    id: str | None


def read_request(body: Any, snapshot: Snapshot) -> RouteRequest:
    if not isinstance(body, dict):
        raise refusal('a plan is asked for with an object such as {"start": {"x": 0, "y": 0}, "distance": "5km"}')
    try:
        asked = _Body.model_validate(body)
    except ValidationError as error:
        raise refusal(first_problem(error)) from None
    wishes = [
        asked.model_copy(update={key: getattr(own, key) for key in own.model_fields_set})
        for own in asked.searchers or [_Wish()]
    ]
    assignments = tuple(_assignment(wish, str(number), snapshot) for number, wish in enumerate(wishes, 1))
    if (widths := sum(each.distance / each.sweeper.width for each in assignments)) > MOST_WIDTHS:
        raise refusal(f"the routes would be {widths:.3g} sweep widths long in all, and the limit is {MOST_WIDTHS:,}")
    return RouteRequest(assignments, asked.care, asked.id)


def choose_sweeper(
    snapshot: Snapshot, sensor: str | None, width: float | None = None, curve: Curve | None = None
) -> tuple[str | None, Sweeper]:
    """The named sweep sensor or the only one, with any other width and curve that were asked for."""
    known = snapshot.sweepers
    if sensor is None and len(known) == 1:
        (sensor,) = known
    if sensor is None:
        if width:
            return None, Sweeper(width, curve or "exponential", math.inf)
        if known:
            raise refusal(f"say which sensor to plan for: {', '.join(known)}")
        raise refusal("this search has no sensor with a sweep, so give a width to plan with")
    if sensor not in known:
        raise refusal(f"there is no sweep sensor {sensor!r}; {suggestion(sensor, known)}")
    return sensor, replace(known[sensor], width=width or known[sensor].width, curve=curve or known[sensor].curve)


def _assignment(wish: _Wish, number: str, snapshot: Snapshot) -> Assignment:
    if wish.distance is None:
        raise refusal("give the distance that each searcher can travel")
    seen = [each for each in snapshot.searchers if each.name == wish.name and wish.sensor in (None, each.sensor)]
    sensors = [each.sensor for each in seen if each.sensor in snapshot.sweepers]
    sensor, sweeper = choose_sweeper(snapshot, sensors[0] if len(sensors) == 1 else wish.sensor, wish.width, wish.curve)
    start = _start(wish, [each for each in seen if each.sensor == sensor] or seen, snapshot)
    if sweeper.width > (most := _MOST_GRIDS_A_WIDTH * snapshot.cell * max(snapshot.grid.shape)):
        raise refusal(f"a sweep wider than {most:g} covers the grid many times over, and needs no route")
    beyond = math.hypot(*(start - snapshot.grid.clip(start)))
    if not beyond * (1 + wish.returns) < wish.distance:
        unit, hint = (" m", "; are lat and lon swapped?" * (beyond > 1e5)) if snapshot.crs else ("", "")
        cause = f"the start is {beyond:,.7g}{unit} from the grid: out of reach with a distance of {wish.distance:,.7g}"
        raise refusal(cause + unit + hint)
    assignment = Assignment(wish.name or number, sensor, sweeper, start, wish.distance, wish.speed, wish.returns)
    if assignment.pace > sweeper.max_speed:
        raise refusal(f"at a speed of {assignment.pace:g}, above its max_speed, {sensor!r} would earn nothing")
    if assignment.pace <= (drift := math.hypot(*snapshot.drift)):
        raise refusal(f"a speed of {assignment.pace:g} cannot keep up with the target's drift of {drift:.3g}")
    return assignment


def _start(wish: _Wish, seen: list[Searcher], snapshot: Snapshot) -> Floats:
    if wish.start is None:
        if seen:
            return np.array([seen[0].x, seen[0].y])
        if wish.name is None:
            raise refusal("give a start, or the name of a searcher who has reported a position")
        names = [each.name for each in snapshot.searchers]
        raise refusal(f"give a start, as no searcher {wish.name!r} has a position; {suggestion(wish.name, names)}")
    if wish.start.lat is None:
        return np.array([wish.start.x, wish.start.y])
    if snapshot.crs is None:
        raise refusal("the grid is not on the Earth, so the start needs x and y")
    start: Floats = snapshot.from_world(np.array([wish.start.lon, wish.start.lat]))[0]
    return start
