"""Finds topics and fields that are valid and yet are unlikely to be meant."""

import re
from collections.abc import Iterator

from stream.config.shared_inputs import shared_inputs
from stream.config.source import EstimatorConfig, Source, captures_of
from stream.estimators.kinds import kind_of

_FOREIGN_WILDCARD = re.compile(r"\*+|<\w+>|%\w+%")


def source_warnings(config: EstimatorConfig) -> list[str]:
    """Once each, however many inputs share a topic."""
    pooled = kind_of(config).pools_devices
    shared = shared_inputs(config)
    found = (
        warning for name, source in config.sources().items() for warning in _about(source, pooled or name in shared)
    )
    return list(dict.fromkeys(found))


def _about(source: Source, pooled: bool) -> Iterator[str]:
    topic = source.topic or ""
    levels, captures = topic.split("/"), captures_of(topic)
    for level in filter(_FOREIGN_WILDCARD.fullmatch, levels):
        yield f"in {topic}, {level} is plain text and no wildcard; write {{entity}} or + to match any level"
    if not pooled and source.entity is None and "entity" not in captures and (captures or "+" in levels):
        yield (
            f"every device on {topic} feeds the one entity main; write {{entity}} for the level that names the "
            "device, or `entity: main` if that is meant"
        )
    if source.field and "{{" in source.field:
        yield f"the field {source.field!r} is a template, but only a dotted path such as ENERGY.Power is read"
