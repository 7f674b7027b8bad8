"""The interface between the engine and a kind of estimator.

Every kind keeps one contract:

- An entity's beliefs and publications depend on its own readings and their times, and not on how they were cut
  into batches, on other entities, or on how often `advance` was called. So timers are lazy: `update` first runs
  whatever fell due for that entity up to the reading's `clock`, exactly as `advance` would have.
- A restored entity continues as the saved one would have.
- A reading that is rejected changes no belief, and no input raises.
- `epoch` is the clock in whole milliseconds when the entity began or was reset, and at least one more than before.
  `revision` counts changes within the epoch, whether they were published or not.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, tzinfo
from typing import Any, Self

from stream.config.limits import Limits
from stream.config.root import Config
from stream.estimators.output import Output, Publication, PublicationKind, publication_topic
from stream.estimators.stretches import Unsettled
from stream.inference.arrays import Bools, Floats, Ints
from stream.readings.messages import Readings


@dataclass(frozen=True, slots=True)
class EstimatorContext:
    """Where an estimator stands in the config."""

    name: str
    topic: str
    """`<prefix>/<estimator>`."""
    limits: Limits
    timezone: tzinfo = UTC

    @classmethod
    def of(cls, config: Config, name: str) -> Self:
        return cls(name, f"{config.prefix}/{name}", config.limits, config.timezone)

    def publication(
        self, kind: PublicationKind, entity: str, payload: bytes, time: float, view: str = ""
    ) -> Publication:
        """On the topic that belongs to its kind. `view` is the name of a view, such as `map`."""
        topic = publication_topic(self.topic, entity, kind, view)
        return Publication(topic, payload, time, self.name, entity, kind, view)


@dataclass(frozen=True, slots=True)
class EventTotals:
    """What one entity's events have come to since its last reset."""

    cycles: int = 0
    """Those that have finished."""
    alerts: Sequence[str] = ()
    """Those that are active."""


@dataclass
class Overview:
    """Every entity in columns, to sort and page through without building estimates.

    A kind leaves out the columns that it does not have. Unless it is `slow`, it may work a column out when that is
    first read, so read them before the estimator is used again.
    """

    entities: Sequence[str]
    changed_at: Floats
    uncertainty: Floats
    """From 0 for certain to 1."""
    silent: Bools | None = None
    """Whether an input is offline, is rejecting, or has gone quiet without its silence being evidence."""
    state_names: Sequence[str] = ()
    state: Ints | None = None
    """A position in `state_names`."""
    since: Floats | None = None
    """When it entered that state."""
    stale: Bools | None = None
    learning: Bools | None = None
    alerts: Ints | None = None
    """How many of its alerts are open."""


class Estimator(ABC):
    """The beliefs of one estimator's entities. Its `EntityRegistry` decides which entities there are."""

    context: EstimatorContext
    commands: Collection[str] = ("reset",)
    """The verbs that `command` takes."""
    founding_commands: Collection[str] = ()
    """Those that may begin an entity. The others reach `command` only for an entity that exists."""
    capacity: float = math.inf
    """How many entities fit within `limits.cells`, for a kind whose entities are large."""
    discards = False
    """Whether it has `discard`. If not, a fault in it costs a rebuild of the whole engine."""

    @property
    @abstractmethod
    def entities(self) -> Collection[str]:
        """A live view of the names, with constant-time `in` and `len`."""

    @abstractmethod
    def update(self, readings: Readings, out: Output) -> Bools:
        """Returns, for each row, whether it was accepted: it held a field of ours, and was not rejected.

        An entity begins with its first accepted reading, and only accepted ones postpone its expiry.
        """

    @abstractmethod
    def advance(self, now: float, out: Output) -> None:
        """Runs every entity's timers up to `now`: steps, holds, drift and merged publications."""

    @abstractmethod
    def next_due(self) -> float:
        """No later than the first moment at which `advance` has work, or infinity. Takes constant time."""

    def dues(self, entities: Sequence[str]) -> list[float]:
        """The same for each of these entities alone. Spark leaves an entity in its store until then."""
        return [self.next_due()] * len(entities)

    @abstractmethod
    def resume(self, since: float, now: float, out: Output) -> None:
        """Nobody was listening between these times, and the backlog comes next."""

    @abstractmethod
    def shift(self, seconds: float) -> None:
        """The clock was wrong, and has been set right: every remembered moment moves by `seconds`, of either sign.

        It goes on as if the feed had always had the shifted times. Beliefs, counts, epochs and revisions stay.
        """

    @abstractmethod
    def finish(self, now: float, out: Output) -> None:
        """The feed has ended: settles what is open and publishes what has not been sent."""

    @abstractmethod
    def command(self, entity: str, verb: str, body: Any, now: float, out: Output) -> None:
        """Carries out one of `commands`. Raises `UnreadableError`, with nothing changed, if it cannot."""

    @abstractmethod
    def remove(self, entity: str, now: float, out: Output) -> None:
        """Settles and forgets an entity, and clears its retained topics. It must leave nothing behind."""

    def discard(self, entities: Collection[str]) -> None:
        """After a fault in a call that concerned only these: forgets them, and whatever that call left half done."""
        raise NotImplementedError

    @abstractmethod
    def current(self, entities: Iterable[str], now: float) -> list[Publication]:
        """These entities' estimates as they stand. Changes nothing."""

    @abstractmethod
    def detail(self, entity: str) -> dict[str, Any]:
        """What a person may want beyond the estimate, such as the undecided window, as JSON values."""

    def unsettled(self, entities: Sequence[str], now: float) -> list[Unsettled]:
        """What has not yet come out as segments or events. A kind without states has nothing."""
        return [Unsettled([]) for _ in entities]

    def event_totals(self, entities: Sequence[str]) -> list[EventTotals]:
        return [EventTotals() for _ in entities]

    @abstractmethod
    def overview(self) -> Overview: ...

    @abstractmethod
    def take_changed(self) -> Collection[str]:
        """The entities whose state has changed since the last call."""

    @abstractmethod
    def save(self, entities: Sequence[str]) -> list[bytes]:
        """Each entity's whole state, with what is needed to tell whether it fits another config. No pickles."""

    @abstractmethod
    def restore(self, saved: Mapping[str, bytes]) -> dict[str, str]:
        """Takes back what `save` gave, perhaps under another config. Returns why, for each that no longer fits."""
