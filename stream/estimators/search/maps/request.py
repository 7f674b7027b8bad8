"""What somebody asks the planner for, over MQTT or on the command line."""

import math
from dataclasses import dataclass, replace
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BeforeValidator, Field, ValidationError, model_validator

from stream.config.base import Distance, Model, Name, Problem, Speed, first_problem, format_duration, parse_duration
from stream.config.search.motion import seconds_of
from stream.errors import refusal, suggestion
from stream.estimators.search.maps.snapshot import Searcher, Snapshot, Sweeper
from stream.inference.arrays import Floats
from stream.inference.grids.curves import Curve
from stream.inference.planning.patterns import PatternName
from stream.readings.times import iso_time

MOST_SEARCHERS = 32
MOST_WIDTHS = 100_000
"""The length of all routes together, in sweep widths."""
_MOST_GRIDS_A_WIDTH = 1000
_FARTHEST_AHEAD, _CLOCK_SLACK = 7 * 86_400.0, 300.0
_ON_FOOT = 4.0
"""In m/s. Whoever is no faster than this gets a simple route."""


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
        if start.keys() == {"at"}:
            from stream.estimators.search.maps.coordinates import parse_position

            try:
                return dict(zip(("lat", "lon"), parse_position(str(start["at"])[:256]), strict=True))
            except ValueError as error:
                raise Problem(str(error)) from None
        return start

    @model_validator(mode="after")
    def _is_one_pair(self) -> Self:
        if self.model_dump(exclude_none=True).keys() not in ({"x", "y"}, {"lat", "lon"}):
            raise Problem("give x and y, or lat and lon")
        return self


def _hours(written: Any) -> Any:
    """A bare number is hours."""
    return parse_duration(written) / 3600 if isinstance(written, str) and written.strip()[-1:].isalpha() else written


def _pattern_name(written: Any) -> Any:
    """With spaces or hyphens, or by its letters in the IAMSAR Manual."""
    name = "_".join(str(written).lower().replace("-", " ").split())
    return {"ss": "expanding_square", "vs": "sector", "ps": "parallel_track"}.get(name, name)


class _Wish(Model):
    name: Name | None = None
    sensor: Name | None = None
    start: _Start | None = None
    distance: Distance | None = None
    speed: Speed | None = None
    returns: bool = Field(False, alias="return")
    width: Distance | None = None
    curve: Curve | None = None
    hours: Annotated[float, BeforeValidator(_hours), Field(gt=0, le=48)] | None = None
    simple: bool | None = None
    pattern: Annotated[PatternName, BeforeValidator(_pattern_name)] | None = None
    at: float | str | None = None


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
    """A searcher who wants a route."""

    name: str
    sensor: str | None
    sweeper: Sweeper
    start: Floats
    distance: float
    speed: float | None
    returns: bool
    simple: bool = False
    pattern: PatternName | None = None
    delay: float = 0.0
    """Seconds until it is at its start."""
    anywhere: bool = False
    """Whether it arrives on scene wherever is best. `start` is then only a first guess."""

    @property
    def pace(self) -> float:
        """The speed to plan with."""
        return self.speed or self.sweeper.max_speed


@dataclass(frozen=True, slots=True)
class Team:
    """A searcher who wants areas. Without a start, it is taken to be driven there."""

    name: str
    sensor: str | None
    sweeper: Sweeper
    start: Floats | None
    hours: float
    speed: float


@dataclass(frozen=True, slots=True)
class RouteRequest:
    """A checked request for a plan."""

    assignments: tuple[Assignment, ...]
    care: float
    id: str | None
    teams: tuple[Team, ...] = ()


def read_request(body: Any, snapshot: Snapshot) -> RouteRequest:
    if not isinstance(body, dict):
        raise refusal('a plan is asked for with an object such as {"start": {"x": 0, "y": 0}, "distance": "5km"}')
    try:
        asked = _Body.model_validate(body)
    except ValidationError as error:
        raise refusal(first_problem(error)) from None
    wishes = [asked.model_copy(update=_own_keys(own)) for own in asked.searchers or [_Wish()]]
    numbered = [(wish, str(number), snapshot) for number, wish in enumerate(wishes, 1)]
    assignments = tuple(_assignment(*each) for each in numbered if each[0].hours is None)
    teams = tuple(_team(*each) for each in numbered if each[0].hours is not None)
    if (widths := sum(each.distance / each.sweeper.width for each in assignments)) > MOST_WIDTHS:
        raise refusal(f"the routes would be {widths:.3g} sweep widths long in all, and the limit is {MOST_WIDTHS:,}")
    return RouteRequest(assignments, asked.care, asked.id, teams)


def _own_keys(wish: _Wish) -> dict[str, Any]:
    """A searcher's own distance or hours sets aside the other, if that is given for all."""
    neither = {"distance": None, "hours": None} if wish.distance or wish.hours else {}
    return neither | {key: getattr(wish, key) for key in wish.model_fields_set}


def choose_sweeper(
    snapshot: Snapshot, sensor: str | None, width: float | None = None, curve: Curve | None = None
) -> tuple[str | None, Sweeper]:
    """The named sweep sensor or the only one, with any other width and curve that were asked for."""
    known = snapshot.sweepers
    if sensor is None and len(known) == 1:
        (sensor,) = known
    if sensor is None:
        if width:
            barriers = tuple(barrier.shape for barrier in snapshot.barriers.values())
            return None, Sweeper(width, curve or "exponential", math.inf, keep_out=barriers)
        if known:
            raise refusal(f"say which sensor to plan for: {', '.join(known)}")
        raise refusal("this search has no sensor with a sweep, so give a width to plan with")
    if sensor not in known:
        raise refusal(f"there is no sweep sensor {sensor!r}; {suggestion(sensor, known)}")
    return sensor, replace(known[sensor], width=width or known[sensor].width, curve=curve or known[sensor].curve)


def _equipment(wish: _Wish, snapshot: Snapshot) -> tuple[str | None, Sweeper, list[Searcher]]:
    """The sensor, its numbers, and where a searcher of this name has reported from."""
    seen = [each for each in snapshot.searchers if each.name == wish.name and wish.sensor in (None, each.sensor)]
    sensors = [each.sensor for each in seen if each.sensor in snapshot.sweepers]
    sensor, sweeper = choose_sweeper(snapshot, sensors[0] if len(sensors) == 1 else wish.sensor, wish.width, wish.curve)
    return sensor, sweeper, [each for each in seen if each.sensor == sensor] or seen


def _check_outside(start: Floats, sweeper: Sweeper, snapshot: Snapshot) -> None:
    import shapely

    for name, barrier in snapshot.barriers.items():
        if barrier.shape in sweeper.keep_out and shapely.intersects_xy(shapely.from_wkb(barrier.shape), *start):
            raise refusal(f"the start is inside the barrier {name!r}; give a start outside it")


def _team(wish: _Wish, number: str, snapshot: Snapshot) -> Team:
    if wish.distance:
        raise refusal("give a searcher either a distance, for a route, or hours, for an area")
    if wish.pattern:
        raise refusal("a pattern is a route, so give a distance and not hours")
    if snapshot.moves:
        raise refusal("the target moves, so fixed areas cannot be assigned; give a distance, for a route")
    if not (wish.speed and wish.hours):
        raise refusal("with hours, give the speed at which the team searches, such as 2km/h")
    sensor, sweeper, seen = _equipment(wish, snapshot)
    if wish.speed > sweeper.max_speed:
        raise refusal(f"at a speed of {wish.speed:g}, above its max_speed, {sensor!r} would earn nothing")
    start = _start(wish, seen, snapshot) if wish.start else None
    if start is not None:
        _check_outside(start, sweeper, snapshot)
    return Team(wish.name or number, sensor, sweeper, start, wish.hours, wish.speed)


def _assignment(wish: _Wish, number: str, snapshot: Snapshot) -> Assignment:
    if wish.distance is None:
        raise refusal("give the distance that each searcher can travel, for a route, or its hours, for an area")
    if snapshot.moves and not snapshot.probability.any():
        raise refusal("the target has drifted off the map, so there is nowhere to plan for; is motion.since right?")
    sensor, sweeper, seen = _equipment(wish, snapshot)
    if anywhere := wish.start is None and (wish.at is not None or bool(wish.pattern and not seen)):
        start = snapshot.grid.from_pixels(
            np.add(np.unravel_index(snapshot.probability.argmax(), snapshot.grid.shape)[::-1], 0.5)
        )
    else:
        start = _start(wish, seen, snapshot)
        _check_outside(start, sweeper, snapshot)
    if sweeper.width > (most := _MOST_GRIDS_A_WIDTH * snapshot.cell * max(snapshot.grid.shape)):
        raise refusal(f"a sweep wider than {most:g} covers the grid many times over, and needs no route")
    beyond = math.hypot(*(start - snapshot.grid.clip(start)))
    if not beyond * (1 + wish.returns) < wish.distance:
        unit, hint = (" m", "; are lat and lon swapped?" * (beyond > 1e5)) if snapshot.crs else ("", "")
        cause = f"the start is {beyond:,.7g}{unit} from the grid: out of reach with a distance of {wish.distance:,.7g}"
        raise refusal(cause + unit + hint)
    on_foot = sweeper.max_speed <= _ON_FOOT or bool(snapshot.crs and 0 < (wish.speed or 0) <= _ON_FOOT / 2)
    simple = on_foot if wish.simple is None else wish.simple
    name = wish.name or number
    assignment = Assignment(name, sensor, sweeper, start, wish.distance, wish.speed, wish.returns, simple)
    assignment = replace(assignment, pattern=wish.pattern, delay=_delay(wish.at, snapshot.time), anywhere=anywhere)
    if assignment.pace > sweeper.max_speed:
        raise refusal(f"at a speed of {assignment.pace:g}, above its max_speed, {sensor!r} would earn nothing")
    if assignment.pace <= (drift := math.hypot(*snapshot.drift)):
        raise refusal(f"a speed of {assignment.pace:g} cannot keep up with the target's drift of {drift:.3g}")
    if snapshot.moves and assignment.delay + wish.distance / assignment.pace > _FARTHEST_AHEAD:
        raise refusal("the route would end over a week from now, which is too far ahead to plan a drift for")
    return assignment


def _delay(at: float | str | None, now: float) -> float:
    """From a duration or a time. A number is seconds, since the epoch if it is too large for a wait."""
    try:
        delay = seconds_of(at) - now if ":" in str(at) else parse_duration(at or 0)
    except Problem as problem:
        raise refusal(f"at: {problem}") from None
    delay -= now if ":" not in str(at) and delay > 1e8 else 0
    if delay < -_CLOCK_SLACK:
        raise refusal(f"at: that is {format_duration(-delay)} before the belief's time, {iso_time(now)}")
    return max(delay, 0.0)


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
