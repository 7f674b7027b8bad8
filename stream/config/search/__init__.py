"""The config of a `search` estimator."""

from collections.abc import Mapping
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from stream.config.base import ExistingFile, Name, Problem
from stream.config.limits import Limits
from stream.config.search.ground import Ground
from stream.config.search.motion import Motion
from stream.config.search.sensors import Sensor, refuse_input_keys
from stream.config.source import EstimatorConfig, Source, captures_of

_MOST_DOUBTED = 4
_CELLS_A_PARTICLE = 10


class SearchConfig(EstimatorConfig, Ground):
    """A search: its ground, the sensors that look, and how the object moves."""

    kind: Literal["search"] = "search"
    sensors: Annotated[dict[Name, Sensor], Field(min_length=1)]
    areas: ExistingFile | None = None
    motion: Motion | None = None
    suggest: Annotated[int, Field(ge=0, le=10_000)] = 10
    ledger: Annotated[int, Field(ge=100)] = 1_000_000
    views: bool = True

    @model_validator(mode="after")
    def _sources_agree(self) -> Self:
        refuse_input_keys(self)
        if len(self.doubts()) > _MOST_DOUBTED:
            raise Problem(f"at most {_MOST_DOUBTED} sensors can have never_worked: each doubles the work", "sensors")
        if self.motion:
            self.motion.check_ground(self.grid.on_earth)
        sources = self.sources()
        searches = {sources[name].entity_template() for name in self.sensors}
        for name in self.motion.live_flows() if self.motion else ():
            if name in self.sensors:
                raise Problem(f"a sensor cannot be called {name!r} while motion.{name} has a topic", "sensors", name)
            template = sources[name].entity_template()
            if sources[name].entity and template not in searches and not captures_of(template):
                cause = f"its messages would go to the entity {template!r} and not to the sensors'; "
                raise Problem(cause + "name one of theirs, or leave `entity` out to serve them all", "motion", name)
        return self

    def sources(self) -> Mapping[str, Source]:
        sensors = {name: self.inherit(sensor, "sensors", name) for name, sensor in self.sensors.items()}
        flows = self.motion.live_flows() if self.motion else {}
        latest = {name: flow.model_copy(update={"evidence": "latest"}) for name, flow in flows.items()}
        return {**sensors, **{name: self.inherit(flow, "motion", name) for name, flow in latest.items()}}

    def doubts(self) -> dict[str, float]:
        """The chance that a sensor never worked, for those that have one."""
        return {name: sensor.never_worked for name, sensor in self.sensors.items() if sensor.never_worked}

    @property
    def layers(self) -> int:
        """The maps that one search keeps: one for each set of failed sensors."""
        return 1 << len(self.doubts())

    @property
    def cells(self) -> int:
        """What one search counts for against `limits.cells`."""
        rows, columns = self.grid.shape
        return (rows * columns + (self.motion.particles * _CELLS_A_PARTICLE if self.motion else 0)) * self.layers

    def check_limits(self, limits: Limits) -> None:
        rows, columns = self.grid.shape
        if self.cells > limits.cells:
            layers = f" in {self.layers} layers (for never_worked)" if self.layers > 1 else ""
            layers = f" and {self.motion.particles:,} particles{layers}" if self.motion else layers
            cause = f"{columns:,} by {rows:,} cells{layers} are over limits.cells, {limits.cells:,}; use larger cells"
            raise Problem(cause, "grid")
