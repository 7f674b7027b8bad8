"""All that the rest of the program knows about a kind of estimator.

To add a kind, subclass `Kind` and add a line to `stream.config.kinds.KINDS`. The subclass's module is imported with
the config, so it should import its estimator and its kernels inside the methods that need them.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

from stream.config.kinds import KINDS, load_kind
from stream.config.source import EstimatorConfig
from stream.estimators.base import Estimator, EstimatorContext

SomeConfig = TypeVar("SomeConfig", bound=EstimatorConfig)


class Headline(NamedTuple):
    """An estimate in brief, for a table's row or a Home Assistant sensor."""

    answer: str
    probability: float
    label: str = "Probability"
    """What the probability is called."""


class Findings(NamedTuple):
    """What `check` prints after an estimator's description."""

    notes: list[str]
    warnings: list[str]


class Kind(ABC, Generic[SomeConfig]):
    """A kind of estimator, with one estimator's config."""

    config_model: ClassVar[type[EstimatorConfig]]
    views: ClassVar[tuple[str, ...]] = ()
    """The retained topics that an entity may have below its estimate's."""
    pools_devices: ClassVar[bool] = False
    """Whether many devices usually feed one entity, as searchers do."""
    slow: ClassVar[bool] = False
    """Whether one message may take seconds. The service then gives each such estimator a thread of its own."""
    needs: ClassVar[str] = "none of the estimator's fields"
    """Ends the sentence "nothing changes, as it has", about a record that was passed over."""

    def __init__(self, config: SomeConfig) -> None:
        self.config = config

    @abstractmethod
    def build(self, context: EstimatorContext) -> Estimator:
        """Raises `ConfigError` for what only the config's files or symbols can show."""

    @abstractmethod
    def describe(self) -> Iterator[str]:
        """The config in sentences. The first follows the estimator's name, as in "weighs fixed explanations"."""

    @staticmethod
    @abstractmethod
    def headline(estimate: Mapping[str, Any]) -> Headline | None:
        """None for an estimate of another kind, since `watch` may have no config to tell them apart."""

    def check(self, context: EstimatorContext, now: float) -> Findings:
        """Looks for what is valid and yet unlikely to be meant. Raises as `build` does."""
        self.build(context)
        return Findings([], [])

    def warm_up(self) -> None:
        """Loads or compiles the kernels that messages will need, so that the first one does not wait."""


def kind_of(config: EstimatorConfig) -> Kind[Any]:
    kind: Kind[Any] = load_kind(config.kind)(config)
    return kind


def views_of(kind: str) -> tuple[str, ...]:
    """By the kind's name, which may come from a config that is no longer in use."""
    return tuple(load_kind(kind).views) if kind in KINDS else ()


def headline(estimate: Mapping[str, Any]) -> Headline:
    """Raises `ValueError` if no kind publishes anything like it."""
    for name in KINDS:
        found: Headline | None = load_kind(name).headline(estimate)
        if found:
            return found
    raise ValueError("not an estimate")
