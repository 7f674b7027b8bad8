"""How the target of a search moves."""

import math
from contextlib import suppress
from datetime import datetime
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, ConfigDict, Field, model_validator

from stream.config.base import Duration, Model, Problem, Speed, parse_speed
from stream.config.search.ground import given_keys
from stream.config.search.sensors import SearchSource, refuse_input_keys
from stream.errors import suggestion

FASTEST_FLOW = 150.0
_LEEWAYS = {"person_in_water": {"downwind": 0.0096, "crosswind": 0.0054}}  # From OpenDrift's table.

Component = Annotated[float, BeforeValidator(parse_speed), Field(ge=-FASTEST_FLOW, le=FASTEST_FLOW)]
Bearing = Annotated[float, Field(ge=-360, le=360)]
Share = Annotated[float, Field(ge=0, le=1)]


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


class Flow(Velocity, SearchSource):
    """A current or a wind. With a topic, the value given holds until the first message."""

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if not self.given and self.topic is None:
            raise Problem("give east and north, or speed with one of toward and from, or a topic")
        refuse_input_keys(self)
        return self


class Leeway(Model):
    """Shares of the wind's speed. The target slides to the left or to the right of the wind, and keeps to its side."""

    downwind: Share
    crosswind: Share = 0.0


def _named_leeway(leeway: Any) -> Any:
    if isinstance(leeway, str) and leeway not in _LEEWAYS:
        raise Problem(f"unknown leeway {leeway!r}; give downwind and crosswind, or {suggestion(leeway, _LEEWAYS)}")
    return _LEEWAYS[leeway] if isinstance(leeway, str) else leeway


def _zoned(time: Any) -> Any:
    with suppress(ValueError):
        if isinstance(time, int | float) or datetime.fromisoformat(str(time)).tzinfo:
            return time
    raise Problem("give a time with its zone, such as 2026-05-01T14:30:00+02:00")


class Motion(Model):
    current: Flow | None = None
    wind: Flow | None = None
    leeway: Annotated[Leeway, BeforeValidator(_named_leeway)] | None = None
    diffusion: Annotated[float, Field(ge=0, le=1e9)] = 0.0
    """D: the variance along each axis grows by 2 D a second."""
    step: Annotated[Duration, Field(ge=0.01)] = 60.0
    since: Annotated[datetime, BeforeValidator(_zoned)] | None = None
    """When the prior held."""

    @model_validator(mode="after")
    def _wind_has_a_hold(self) -> Self:
        if self.wind and not self.leeway:
            raise Problem("wind moves nothing without leeway, such as person_in_water or {downwind: 0.03}", "wind")
        if self.leeway and not self.wind:
            raise Problem("leeway is a share of the wind, so it needs a wind", "leeway")
        return self

    def live_flows(self) -> dict[str, Flow]:
        flows = {"current": self.current, "wind": self.wind}
        return {name: flow for name, flow in flows.items() if flow and flow.topic}
