"""What goes into the engine, and what an estimator is handed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec
import numpy as np

from stream.inference.arrays import Floats


class Message(msgspec.Struct, gc=False, array_like=True):
    """One MQTT message, or a row of a file that stands for one."""

    topic: str
    payload: Any
    """Bytes or text as sent, or a JSON value that is already parsed, such as a table's row."""
    time: float
    """When it arrived, in seconds since the epoch."""
    retained: bool = False
    """Whether the broker sent it from its retained copy, at a subscription."""


class Match(msgspec.Struct, gc=False, eq=False):
    """How a topic concerns one estimator."""

    sources: tuple[int, ...]
    """The inputs or sensors that the record is for, as positions in `config.sources()`. Equal tuples are shared."""
    captures: dict[str, str]
    availability: bool = False
    """Whether this is their availability topic. The record is then True for online and False for offline."""


class Row(NamedTuple):
    """One row of `Readings`."""

    entity: str
    record: Any
    match: Match
    message: Message
    time: float
    clock: float


@dataclass(slots=True)
class Readings:
    """One estimator's share of a batch, in order, a row for each record.

    `where` is applied, and repeats by id or from a retained copy are gone. Whether a record holds any of the
    estimator's fields is for the estimator to find: one that holds none changes nothing and makes no entity.
    """

    entities: list[str]
    records: list[Any]
    """A JSON object, a bare number, boolean or text, or None for an empty payload."""
    matches: list[Match]
    messages: list[Message]
    time: Floats
    """The reading's own time where it has a plausible one, else its arrival."""
    clock: Floats
    """How far the entity's timers run before the reading applies. It is the arrival, which never goes back,
    except in a backlog, where readings with their own times set it."""

    def __len__(self) -> int:
        return len(self.entities)

    @classmethod
    def of(cls, rows: Sequence[Row]) -> "Readings":
        """There must be at least one."""
        entities, records, matches, messages, time, clock = map(list, zip(*rows, strict=True))
        return cls(entities, records, matches, messages, np.array(time, np.float64), np.array(clock, np.float64))

    def rows(self) -> Iterator[Row]:
        return map(
            Row, self.entities, self.records, self.matches, self.messages, self.time.tolist(), self.clock.tolist()
        )

    def take(self, rows: Sequence[int]) -> "Readings":
        """Only these rows, which must be in rising order."""
        if len(rows) == len(self):
            return self
        return Readings(
            [self.entities[row] for row in rows],
            [self.records[row] for row in rows],
            [self.matches[row] for row in rows],
            [self.messages[row] for row in rows],
            self.time.take(rows),
            self.clock.take(rows),
        )
