"""The top level of the config file."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import tzinfo
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo, available_timezones

from pydantic import BeforeValidator, Field, PlainValidator, PrivateAttr, ValidationInfo, model_validator
from tzlocal import get_localzone

from stream.config.base import Model, Problem, RelativePath
from stream.config.broker import Broker
from stream.config.dashboard import Dashboard
from stream.config.history import History, Shifts
from stream.config.home_assistant import HomeAssistant
from stream.config.kinds import KINDS, load_kind
from stream.config.limits import Limits
from stream.config.source import EstimatorConfig, PlainTopic, TopicLevel
from stream.errors import ConfigError, suggestion

_ZONE_EXAMPLE = "name a place, such as Europe/Berlin or America/New_York"
_AFFECTING_RESULTS = ("prefix", "timezone", "limits", "estimators")


def _estimator(data: Any, info: ValidationInfo) -> Any:
    if not isinstance(data, Mapping) or data.get("kind") is None:
        raise Problem(f"an estimator needs a `kind`; {suggestion('', KINDS)}")
    if (kind := str(data["kind"])) not in KINDS:
        raise Problem(f"unknown kind {kind!r}; {suggestion(kind, KINDS)}", "kind")
    return load_kind(kind).config_model.model_validate(data, context=info.context)


def _zone(name: Any) -> ZoneInfo:
    try:
        return ZoneInfo(str(name))
    except (KeyError, ValueError, OSError):
        places = {zone.rpartition("/")[2].casefold(): zone for zone in sorted(available_timezones()) if "/" in zone}
        # The nearest spelling of an abbreviation is another zone, hours away.
        near = get_close_matches(str(name).rpartition("/")[2].casefold(), places, n=1, cutoff=0.8)
        hint = f"did you mean {places[near[0]]!r}?" if near and not str(name).isupper() else _ZONE_EXAMPLE
        raise Problem(f"unknown time zone {name!r}; {hint}") from None


def _switch(model: type[Model]) -> PlainValidator:
    """For a section that may also be written `true`, for its defaults, or `false`."""

    def validate(data: Any, info: ValidationInfo) -> Any:
        if data is False or data in ("off", "no", "false"):
            return False
        return model.model_validate({} if data is True or data in ("on", "yes", "true") else data, context=info.context)

    return PlainValidator(validate)


def _not_empty(estimators: Any) -> Any:
    if not estimators:
        raise Problem("there must be at least one estimator")
    return estimators


class Config(Model):
    """A whole deployment. `load_config` and `parse_config` make one."""

    broker: Broker = Field(default="mqtt://localhost:1883", validate_default=True)
    prefix: PlainTopic = "beliefs"
    instance: TopicLevel | None = None
    store: RelativePath = Field(default=Path("beliefstream.db"), validate_default=True)
    dashboard: Annotated[Dashboard | Literal[False], _switch(Dashboard)] = Field(default_factory=Dashboard)
    home_assistant: Annotated[HomeAssistant | Literal[False], _switch(HomeAssistant)] = False
    history: Annotated[History | Literal[False], _switch(History)] = Field(default_factory=History)
    shifts: Shifts = Field(default_factory=dict)
    timezone: Annotated[tzinfo, PlainValidator(_zone)] = Field(default_factory=get_localzone)
    limits: Limits = Field(default_factory=Limits)
    estimators: Annotated[
        dict[TopicLevel, Annotated[EstimatorConfig, PlainValidator(_estimator)]], BeforeValidator(_not_empty)
    ]

    _context: dict[str, Any] = PrivateAttr()
    _whole: "Config | None" = PrivateAttr(None)

    @model_validator(mode="after")
    def _check_across_sections(self, info: ValidationInfo) -> Self:
        self._context = info.context or {}
        for name, estimator in self.estimators.items():
            try:
                estimator.check_limits(self.limits)
            except Problem as problem:
                raise Problem(str(problem), "estimators", name, *problem.keys) from None
            for source_name, source in estimator.sources().items():
                if self.is_own_topic(source.topic or ""):
                    cause = f"{source_name} listens on {source.topic}, but our own publications are never read back"
                    raise Problem(cause, "estimators", name)
        for name in (self.home_assistant and self.home_assistant.estimators) or ():
            if name not in self.estimators:
                cause = f"unknown estimator {name!r}; {suggestion(name, self.estimators)}"
                raise Problem(cause, "home_assistant", "estimators")
        return self

    @property
    def folder(self) -> Path:
        """What the config's paths are relative to."""
        return Path(self._context["folder"])

    @property
    def files(self) -> list[Path]:
        """The files that the config names."""
        return list(dict.fromkeys(self._context["files"]))

    @property
    def status_topic(self) -> str:
        return f"{self.prefix}/_status" + (f"/{self.instance}" if self.instance else "")

    @property
    def whole(self) -> "Config":
        """The config that `with_only` took this one from, or else itself."""
        return self._whole or self

    def with_only(self, estimators: Iterable[str]) -> Self:
        """For an engine that runs only these estimators."""
        part = self.model_copy(update={"estimators": {name: self.estimators[name] for name in estimators}})
        part._whole = self.whole
        return part

    @contextmanager
    def naming_its_file(self) -> Iterator[None]:
        """For the mistakes that show only when an estimator is built."""
        try:
            yield
        except ConfigError as error:
            raise ConfigError(f"{self._context['name']}: {error}") from None

    def portable(self) -> dict[str, Any]:
        """All that affects results, as JSON values that `parse_config` takes back. It holds no secret."""
        written = self._context["written"]
        # The machine's zone is pinned where it has a name, so that another machine reads times alike.
        zone = {} if str(self.timezone) == "local" else {"timezone": str(self.timezone)}
        return zone | {key: written[key] for key in _AFFECTING_RESULTS if key in written}

    def is_own_topic(self, topic: str) -> bool:
        if topic.startswith(self.prefix + "/"):
            level = topic[len(self.prefix) + 1 :].partition("/")[0]
            return level.startswith("_") or level in self.estimators
        return "/device/beliefstream_" in topic and topic.endswith("/config")
