"""Where readings come from: the keys of an input or sensor, which its estimator may give as defaults."""

import re
from abc import abstractmethod
from collections.abc import Mapping
from datetime import UTC, datetime
from importlib.util import find_spec
from typing import Annotated, Literal, Self, TypeVar

from pydantic import AfterValidator, model_validator

from stream.config.base import Duration, Model, Name, Problem
from stream.config.limits import Limits

PLACEHOLDER = re.compile(r"\{([^{}]+)\}")
SPARKPLUG = "spBv1.0"
SPARKPLUG_STATUS = "$online/"
"""Before a Sparkplug data topic, where its births and deaths are routed. No broker sees it."""
MANY_LEVELS = "..."
"""Ends the name of a capture that may span several levels of a topic."""
DEFAULT = ":-"
"""In a template, comes before the text that stands in for an absent field."""

_CAPTURE = re.compile(r"\{\w+\}")
_SPARKPLUG_DATA = re.escape(SPARKPLUG) + r"/(#|[^/]+/(#|(\+|[ND]DATA|\{\w+\})/[^/]+(/[^/]+)?))"
_OWN_TIMES = {
    "sparkplug": ("timestamp",),
    "senml": ("t",),
    "influx": ("time",),
    "meshtastic": ("payload.time", "timestamp"),
}


def captures_of(pattern: str) -> list[str]:
    """The names that a pattern captures, or that a template needs."""
    return [name.removesuffix(MANY_LEVELS).partition(DEFAULT)[0] for name in PLACEHOLDER.findall(pattern)]


def is_capturing(value: str) -> bool:
    """Whether a value of `where` is a pattern. With any other braces it is plain text."""
    return (rest := _CAPTURE.sub("", value)) != value and not set(rest) & set("{}")


def _check_captures(pattern: str) -> None:
    if len(names := captures_of(pattern)) > len(set(names)):
        raise Problem(f"{pattern!r} captures the same name twice")
    if "}{" in pattern:
        raise Problem(f"in {pattern!r}, nothing says where one capture ends and the next begins")


def _topic_pattern(pattern: str) -> str:
    levels = pattern.split("/")
    if levels[0] == "$share":
        raise Problem("a shared subscription would split an entity's readings between services")
    if re.search(r"[\x00-\x1f\x7f]", pattern):
        raise Problem("a topic cannot hold control characters")
    if "#" in levels[:-1]:
        raise Problem(f"in {pattern!r}, # must be the last level")
    spanning = [level for level in levels if re.fullmatch(r"#|\{\w+\.\.\.\}", level)]
    if len(spanning) > 1:
        raise Problem(f"in {pattern!r}, only one of {' and '.join(spanning)} can span several levels")
    for level in levels:
        if level not in ("+", *spanning) and set(_CAPTURE.sub("", level)) & set("{}+#"):
            raise Problem(
                f"in {pattern!r}, the level {level!r} must be all of it + or #, or text that may hold a {{name}}"
            )
    _check_captures(pattern)
    return pattern


def _time_format(written: str) -> str:
    moment = datetime(2001, 2, 3, 4, 5, 6, tzinfo=UTC)
    try:
        again = datetime.strptime(moment.strftime(written), written)
    except (ValueError, re.error) as error:
        raise Problem(f"{written!r} is not a format such as '%d.%m.%Y %H:%M:%S': {error}") from None
    if again.timetuple()[:5] != moment.timetuple()[:5]:
        raise Problem(f"{written!r} needs the year, month, day, hour and minute, as in '%d.%m.%Y %H:%M:%S'")
    return written


def _template(template: str) -> str:
    if set(PLACEHOLDER.sub("", template)) & set("{}"):
        raise Problem(f"the braces in {template!r} do not pair up")
    return template


def _plain_topic(topic: str) -> str:
    if re.search(r"[+#\x00-\x1f\x7f-\x9f]|^[/$]|/$", topic):
        raise Problem(f"{topic!r} goes into topics, so it cannot hold + or #, start with $ or /, or end with /")
    return topic


def _topic_level(name: str) -> str:
    if "/" in name or name.startswith("_"):
        raise Problem(f"{name!r} becomes one level of a topic, so it cannot hold / or start with _")
    return _plain_topic(name)


TopicPattern = Annotated[Name, AfterValidator(_topic_pattern)]
PlainTopic = Annotated[Name, AfterValidator(_plain_topic)]
TopicLevel = Annotated[Name, AfterValidator(_topic_level)]


class Source(Model):
    """Which messages an input or a sensor reads, and what it takes from them."""

    topic: TopicPattern | None = None
    format: Literal["json", "sparkplug", "senml", "influx", "meshtastic"] = "json"
    rebirth: bool = True
    records: Name | None = None
    entity: Annotated[Name, AfterValidator(_template)] | None = None
    field: Name | None = None
    where: dict[Name, Name | list[Name]] | None = None
    time: Name | None = None
    time_format: Annotated[Name, AfterValidator(_time_format)] | None = None
    id: Name | None = None
    evidence: Literal["each", "latest"] | None = None
    hold: Duration | None = None
    availability: TopicPattern | None = None
    range: tuple[float, float] | None = None

    @model_validator(mode="after")
    def _range_rises(self) -> Self:
        if self.range and self.range[0] > self.range[1]:
            raise Problem(f"the low end {self.range[0]:g} is above the high end {self.range[1]:g}", "range")
        return self

    def conditions(self) -> dict[str, list[str]]:
        """`where`, with the values of each path in a list."""
        return {path: wanted if isinstance(wanted, list) else [wanted] for path, wanted in (self.where or {}).items()}

    def where_captures(self) -> set[str]:
        values = (value for wanted in self.conditions().values() for value in wanted)
        return {name for value in filter(is_capturing, values) for name in captures_of(value)}

    def captures(self) -> set[str]:
        """The names that the topic and `where` capture."""
        return {*captures_of(self.topic or ""), *self.where_captures()}

    def entity_template(self) -> str:
        return self.entity or ("{entity}" if "entity" in self.captures() else "main")

    def time_paths(self) -> tuple[str, ...]:
        """Where a reading's own time may be. The first that is present counts."""
        return (self.time,) if self.time else _OWN_TIMES.get(self.format, ())

    def check_keys(self) -> None:
        """Raises a `Problem` if keys disagree. It waits until the estimator's defaults are in."""
        topic = self.topic or ""
        for wanted in self.conditions().values():
            for value in filter(is_capturing, wanted):
                _check_captures(value)
        if twice := self.where_captures() & set(captures_of(topic)):
            raise Problem(f"both the topic and `where` capture {{{min(twice)}}}")
        if self.time_format and not self.time_paths():
            raise Problem("`time_format` needs `time`, the field that holds the time")
        if self.format == "sparkplug" and not re.fullmatch(_SPARKPLUG_DATA, topic):
            example = f"{SPARKPLUG}/GROUP/+/NODE/{{entity}} for devices, or {SPARKPLUG}/GROUP/+/{{entity}} for nodes"
            raise Problem(f"a Sparkplug topic is written for data, as {example}")
        if self.format == "meshtastic" and not find_spec("cryptography"):
            raise Problem("Meshtastic needs an extra; in the project's folder, run: pip install '.[meshtastic]'")
        if self.availability:
            needed = set(captures_of(self.entity_template())) & set(captures_of(topic))
            if lacking := needed - set(captures_of(self.availability)):
                raise Problem(f"the availability topic must capture {{{min(lacking)}}} to name the entity")

    def horizon(self) -> float:
        """How far ahead of its arrival a reading may rightly be dated, as a forecast is."""
        return 0.0

    def value_paths(self, name: str) -> tuple[str, ...]:
        """The fields that make up a reading's content. None at all stands for the whole record."""
        return ()


SomeSource = TypeVar("SomeSource", bound=Source)


class EstimatorConfig(Source):
    """What the three kinds share. A subclass fixes `kind` and says what its sources are."""

    kind: str
    description: str = ""
    publish: Literal["changes", "every"] = "changes"
    expire: Duration | None = None

    @abstractmethod
    def sources(self) -> Mapping[str, Source]:
        """Its inputs or sensors by name, in a fixed order, each through `inherit`."""

    def check_limits(self, limits: Limits) -> None:
        """Raises a `Problem` if the model is larger than `limits` allow."""

    def inherit(self, source: SomeSource, *keys: str) -> SomeSource:
        """Fills in the keys that `source`, found at `keys`, leaves to the estimator. Call it from a validator too."""
        unset = Source.model_fields.keys() - source.model_fields_set
        source = source.model_copy(update={key: getattr(self, key) for key in unset & self.model_fields_set})
        if source.topic is None:
            raise Problem("no topic: give one here or on the estimator", *keys)
        try:
            source.check_keys()
        except Problem as problem:
            raise Problem(str(problem), *keys) from None
        return source
