"""An estimator's config in words."""

from collections.abc import Iterator

from stream.config.base import format_duration
from stream.config.root import Config
from stream.estimators.kinds import kind_of


def describe(name: str, config: Config) -> Iterator[str]:
    estimator = config.estimators[name]
    lines = kind_of(estimator).describe()
    yield f"{name}: {next(lines)}"
    if estimator.description:
        yield f"  {estimator.description}"
    yield from (f"  {line}" for line in lines)
    when = "with every reading or step" if estimator.publish == "every" else "when it changes"
    yield f"  It publishes on {config.prefix}/{name}/<entity> {when}."
    if estimator.expire:
        yield f"  An entity is forgotten after {format_duration(estimator.expire)} without a reading."
