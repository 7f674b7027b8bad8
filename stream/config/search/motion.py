"""How the target of a search moves."""

import math
from contextlib import suppress
from datetime import datetime
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, ConfigDict, Field, ValidatorFunctionWrapHandler, WrapValidator, model_validator

from stream.config.base import Duration, ExistingFile, Model, Name, Positive, Problem, Speed, parse_speed
from stream.config.search.ground import Prior, given_keys
from stream.config.search.leeway import Leeway
from stream.config.search.sensors import SearchSource, refuse_input_keys

FASTEST_FLOW = 150.0
USUAL_ERROR = parse_speed("0.3kn")
_FORECAST_HORIZON = 30 * 86_400.0
_MOST_SCENARIOS = 16

Component = Annotated[float, BeforeValidator(parse_speed), Field(ge=-FASTEST_FLOW, le=FASTEST_FLOW)]
Bearing = Annotated[float, Field(ge=-360, le=360)]


class Velocity(Model):
    """By components, or by speed and a bearing in degrees clockwise from north."""

    model_config = ConfigDict(serialize_by_alias=True)

    east: Component | None = None
    north: Component | None = None
    speed: Annotated[Speed, Field(le=FASTEST_FLOW)] | None = None
    toward: Bearing | None = None
    origin: Bearing | None = Field(None, alias="from")

    @property
    def given(self) -> list[str]:
        return given_keys(self, "east", "north", "speed", "toward", "origin")

    @model_validator(mode="after")
    def _is_one_vector(self) -> Self:
        if self.given not in ([], ["east"], ["north"], ["east", "north"], ["speed", "toward"], ["speed", "origin"]):
            raise Problem("give east and north, or speed with one of toward and from")
        return self

    @property
    def vector(self) -> tuple[float, float]:
        if self.speed is None:
            return self.east or 0.0, self.north or 0.0
        bearing = math.radians(self.toward or 0.0 if self.origin is None else self.origin + 180)
        return self.speed * math.sin(bearing), self.speed * math.cos(bearing)


def _listed(files: Any) -> Any:
    return files if isinstance(files, list | tuple) else [files]


class Flow(Velocity, SearchSource):
    """A current or a wind. Files hold where they reach. Elsewhere the value given holds, until the first message."""

    file: Annotated[tuple[ExistingFile, ...], BeforeValidator(_listed)] = ()
    factor: Annotated[float, Field(ge=-100, le=100)] = 1.0
    """What the files' values are multiplied by."""

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if not (self.given or self.topic or self.file):
            raise Problem("give east and north, or speed with one of toward and from, or a file, or a topic")
        if self.factor != 1 and not self.file:
            raise Problem("a factor applies to a file, and there is none", "factor")
        refuse_input_keys(self)
        return self

    def horizon(self) -> float:
        return _FORECAST_HORIZON


def seconds_of(time: Any) -> float:
    """A time as the config gives it: with its zone, or in seconds since the epoch."""
    if type(time) in (int, float):
        return float(time if abs(time) < 1e11 else time / 1000)
    with suppress(ValueError):
        if (moment := datetime.fromisoformat(str(time))).tzinfo:
            return moment.timestamp()
    raise Problem("give a time with its zone, such as 2026-05-01T14:30:00+02:00")


def _period(times: Any) -> tuple[float, float]:
    if not isinstance(times, list | tuple):
        times = times, times
    if len(times) != 2 or (period := (seconds_of(times[0]), seconds_of(times[1])))[0] > period[1]:
        raise Problem("give one time, or the earliest and then the latest")
    return period


def _file_or_false(coast: Any, handler: ValidatorFunctionWrapHandler) -> Any:
    if coast is True:
        raise Problem("give a file of land polygons, or false for no coast; a forecast's own is used by default")
    return False if coast is False else handler(coast)


Instant = Annotated[float, Field(gt=-1e11, lt=1e11)]
Period = Annotated[tuple[Instant, Instant], BeforeValidator(_period)]


class DriftScenario(Model):
    """One account of what was lost, where and when. What it leaves out is as the search has it."""

    weight: Positive = 1.0
    leeway: Leeway | None = None
    since: Period | None = None
    prior: Prior | None = None
    visibility: Annotated[float, Field(gt=0, le=1)] = 1.0
    """A factor on every sensor's detection, like that of terrain."""


class Motion(Model):
    """What carries the target, and how well that is known."""

    current: Flow | None = None
    wind: Flow | None = None
    leeway: Leeway | None = None
    error: Annotated[Speed, Field(le=FASTEST_FLOW)] | None = None
    """The standard deviation of the error in the drift's velocity, along each axis."""
    persistence: Duration = 12 * 3600.0
    """The time in which that error's correlation falls to 1/e."""
    diffusion: Annotated[float, Field(ge=0, le=1e9)] = 0.0
    """D: the variance along each axis grows by 2 D a second."""
    coast: Annotated[ExistingFile, WrapValidator(_file_or_false)] | None = None
    """False turns off the coast that a forecast of the current implies."""
    since: Period | None = None
    """The earliest and the latest time at which the prior held."""
    scenarios: dict[Name, DriftScenario] = Field(default_factory=dict, max_length=_MOST_SCENARIOS)
    step: Annotated[Duration, Field(ge=0.01)] = 60.0
    particles: Annotated[int, Field(ge=100, le=1_000_000)] = 20_000

    @model_validator(mode="after")
    def _wind_has_a_hold(self) -> Self:
        leeways = [scenario.leeway for scenario in self.filled_scenarios().values()]
        if self.wind and not all(leeways):
            raise Problem("wind moves nothing without leeway, such as person_in_water or {downwind: 0.03}", "wind")
        if any(leeways) and not self.wind:
            key = "leeway" if self.leeway else "scenarios"
            raise Problem("leeway is a share of the wind, so it needs a wind", key)
        return self

    def check_ground(self, on_earth: bool) -> None:
        for name, flow in self.flows().items():
            if flow.file and not on_earth:
                raise Problem("a forecast needs a grid on the Earth, with lat, lon and size", "motion", name, "file")
        for name, scenario in self.scenarios.items():
            if not on_earth and any(
                (s := each.gaussian or each.rings) and s.lat is not None for each in scenario.prior or ()
            ):
                cause = "lat and lon need a grid on the Earth; on a plane give x and y"
                raise Problem(cause, "motion", "scenarios", name, "prior")

    def filled_scenarios(self) -> dict[str, DriftScenario]:
        """Each with its leeway and time. Where none is given there is one, with no name."""
        return {
            name: each.model_copy(update={"leeway": each.leeway or self.leeway, "since": each.since or self.since})
            for name, each in (self.scenarios or {"": DriftScenario()}).items()
        }

    def drift_error(self, on_earth: bool) -> float:
        """A plane has no units to choose a default in, and a target with no current or wind is not at sea."""
        usual = USUAL_ERROR if on_earth and self.flows() else 0.0
        return usual if self.error is None else self.error

    def flows(self) -> dict[str, Flow]:
        return {name: flow for name, flow in (("current", self.current), ("wind", self.wind)) if flow}

    def live_flows(self) -> dict[str, Flow]:
        return {name: flow for name, flow in self.flows().items() if flow.topic}
