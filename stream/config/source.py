"""Where readings come from: the keys of an input or sensor, which its estimator may give as defaults."""

import re
from abc import abstractmethod
from collections.abc import Mapping
from typing import Annotated, Literal, Self, TypeVar

from pydantic import AfterValidator, model_validator

from stream.config.base import Duration, Model, Name, Problem
from stream.config.limits import Limits

PLACEHOLDER = re.compile(r"\{([^{}]+)\}")


def captures_of(pattern: str) -> list[str]:
    return PLACEHOLDER.findall(pattern)


def _topic_pattern(pattern: str) -> str:
    levels = pattern.split("/")
    if levels[0] == "$share":
        raise Problem("a shared subscription would split an entity's readings between services")
    if re.search(r"[\x00-\x1f\x7f]", pattern):
        raise Problem("a topic cannot hold control characters")
    if "#" in levels[:-1]:
        raise Problem(f"in {pattern!r}, # must be the last level")
    for level in levels:
        if level not in ("+", "#") and not re.fullmatch(r"\{\w+\}|[^{}+#]*", level):
            raise Problem(f"in {pattern!r}, the level {level!r} must be plain text, or all of it +, # or a {{name}}")
    if len(names := captures_of(pattern)) > len(set(names)):
        raise Problem(f"{pattern!r} captures the same name twice")
    return pattern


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
    topic: TopicPattern | None = None
    entity: Annotated[Name, AfterValidator(_template)] | None = None
    field: Name | None = None
    where: dict[Name, Name | list[Name]] | None = None
    time: Name | None = None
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

    def entity_template(self) -> str:
        return self.entity or ("{entity}" if "entity" in captures_of(self.topic or "") else "main")

    def time_paths(self) -> tuple[str, ...]:
        """Where a reading's own time may be. The first that is present counts."""
        return (self.time,) if self.time else ()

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
        if source.availability:
            needed = set(captures_of(source.entity_template())) & set(captures_of(source.topic))
            if lacking := needed - set(captures_of(source.availability)):
                raise Problem(f"the availability topic must capture {{{min(lacking)}}} to name the entity", *keys)
        return source
