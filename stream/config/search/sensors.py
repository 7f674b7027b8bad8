"""The sensors of a search: how they detect, and where their messages say they are."""

from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from stream.config.base import (
    Duration,
    ExistingFile,
    Model,
    Name,
    Positive,
    Probability,
    Problem,
    Speed,
    parse_distance,
)
from stream.config.search.ground import Length, given_keys
from stream.config.source import Source
from stream.inference.grids.curves import Curve

BelowOne = Annotated[float, Field(ge=0, lt=1)]
Files = Annotated[list[ExistingFile], BeforeValidator(lambda files: files if type(files) is list else [files])]


class Radial(Model):
    """Separate looks, each with the chance `p0 * decay ** (distance / per)`."""

    p0: Annotated[Probability, Field(gt=0)]
    decay: Annotated[Probability, Field(gt=0)]
    per: Length = 1.0
    reach: Length | None = None


class Sweep(Model):
    """Searching all along a track."""

    width: Length
    curve: Curve = "exponential"
    max_gap: Duration = 120.0
    max_speed: Annotated[Speed, Field(gt=0)] = 50.0
    jitter: Annotated[float, BeforeValidator(parse_distance), Field(ge=0)] | None = None
    max_accuracy: Length | None = None


class Position(Model):
    """The paths to a position's fields."""

    x: Name = "x"
    y: Name = "y"
    lat: Name = "lat"
    lon: Name = "lon"
    accuracy: Name | None = None
    scale: Positive = 1.0


class SearchSource(Source):
    """A source whose time is by default the field `time` or `tst`."""

    def time_paths(self) -> tuple[str, ...]:
        return super().time_paths() or (("payload.time",) if self.format == "meshtastic" else ("time", "tst"))


def refuse_input_keys(source: Source) -> None:
    for key in given_keys(source, "field", "evidence", "hold", "range", "availability"):
        raise Problem(f"a search has no use for {key!r}", key)


class Sensor(SearchSource):
    """One way of searching, which any number of searchers may share."""

    radial: Radial | None = None
    sweep: Sweep | None = None
    searcher: Name | None = None
    position: Position = Field(default_factory=Position)
    false_alarm: BelowOne = 0.0
    contact_error: Length | None = None
    never_worked: BelowOne = 0.0
    terrain: bool = True
    keep_out: Files = Field(default_factory=list)

    def searcher_template(self) -> str | None:
        """None if the topic names the searcher."""
        usual = "{searcher}" if "searcher" in self.captures() else "{from}" if self.format == "meshtastic" else None
        return self.searcher or usual

    def position_paths(self) -> Position:
        if self.format == "meshtastic" and not self.position.model_fields_set:
            return Position(lat="payload.latitude_i", lon="payload.longitude_i", scale=1e-7)
        return self.position

    @model_validator(mode="after")
    def _detects_one_way(self) -> Self:
        if len(given_keys(self, "radial", "sweep")) != 1:
            raise Problem("a sensor needs either radial, for separate looks, or sweep, for searching along a track")
        if 0 < self.false_alarm < 1e-12:
            raise Problem("a false alarm rate is at least 1e-12; confirm a contact to make it certain", "false_alarm")
        refuse_input_keys(self)
        return self
