"""What comes out of the engine."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

import msgspec

from stream.estimators.columns import EstimateColumns, ReadingColumns
from stream.estimators.stretches import Correction, Decision, SettledSegment, StaleInterval
from stream.readings.messages import Message, Readings
from stream.readings.times import iso_time
from stream.readings.topics import encode_level

_PAYLOAD_SHOWN = 200

PublicationKind = Literal["estimate", "segment", "event", "view"]
RETAINED = frozenset({"estimate", "view"})
"""State, of which only the newest matters. Views are maps, regions and routes."""
DELIVERED = frozenset({"segment", "event"})
"""What happened. Each is kept until the broker has acknowledged it, and is identical when repeated."""

_LEVELS = {"estimate": "", "segment": "/segments", "event": "/events", "view": "/"}


def publication_topic(estimator_topic: str, entity: str, kind: PublicationKind = "estimate", view: str = "") -> str:
    return f"{estimator_topic}/{encode_level(entity)}{_LEVELS[kind]}{view}"


def alert_event(time: str, epoch: int, name: str, active: bool, since: str) -> dict[str, Any]:
    return {"event": "alert", "time": time, "epoch": epoch, "name": name, "active": active, "since": since}


class Publication(msgspec.Struct, gc=False):
    """One message to publish. Tell them apart by `kind`, never by the topic."""

    topic: str
    payload: bytes
    """JSON, or a PNG for a map. Empty clears a retained topic."""
    time: float
    """The engine's clock when it became due."""
    estimator: str
    entity: str
    kind: PublicationKind = "estimate"
    view: str = ""
    """Which one, such as `map`."""


class Rejection(msgspec.Struct, gc=False):
    """A message, or one record of it, that changed nothing, and why."""

    topic: str
    reason: str
    code: str
    payload: str
    """Only its start."""
    time: float
    estimator: str | None

    def report(self) -> dict[str, Any]:
        """As it is published on `<prefix>/_rejected`."""
        return msgspec.structs.asdict(self) | {"time": iso_time(self.time)}


class Request(msgspec.Struct, gc=False):
    """A message to a device, such as Sparkplug's request for a rebirth. It is sent once, or not at all."""

    topic: str
    payload: bytes


@dataclass(slots=True)
class Job:
    """Slow work, such as a route or a picture, that must not hold up messages.

    `run` works on its own copy of what it needs, so another thread may call it. A job that has not started is
    replaced by a newer one with the same key.
    """

    key: str
    run: Callable[[], list[Publication]]
    kept_by: str | None = None
    """A command's topic. The service hands it the first publication's payload, through the journal, to be saved."""


class Deferred(Protocol):
    """Results of any number of estimators, which cost little more to write together than those of one."""

    def write(self, out: "Output") -> None: ...


@dataclass(slots=True)
class Output:
    """All that one call of the engine gave."""

    publications: list[Publication] = field(default_factory=list)
    rejections: list[Rejection] = field(default_factory=list)
    requests: list[Request] = field(default_factory=list)
    jobs: list[Job] = field(default_factory=list)
    readings: list[tuple[str, Readings]] = field(default_factory=list)
    """What each estimator was handed, for those who chart it."""
    estimates: list[EstimateColumns] = field(default_factory=list)
    accepted: list[ReadingColumns] = field(default_factory=list)
    segments: list[SettledSegment] = field(default_factory=list)
    stale: list[StaleInterval] = field(default_factory=list)
    labels: list[Correction] = field(default_factory=list)
    decisions: list[Decision] = field(default_factory=list)
    lacking: list[str] = field(default_factory=list)
    """The entities of which a record lacked an input's field. The engine takes these after each estimator's turn."""
    counts: Counter[tuple[str, str]] = field(default_factory=Counter)
    """Events by estimator and name: readings, duplicates, late, bad_clock, no_field, lost, forced, expired."""
    deferred: dict[object, Any] | None = None
    """Within `deferring`, an estimator may leave a `Deferred` here, under a key that it shares with those like it."""

    @contextmanager
    def deferring(self) -> Iterator[None]:
        """For a round of turns in which no entity is removed. What is deferred is written at the end."""
        deferred: dict[object, Deferred] = {}
        self.deferred = deferred
        yield
        self.deferred = None
        for each in deferred.values():
            each.write(self)

    def count(self, estimator: str, event: str, times: int = 1) -> None:
        if times:
            key = estimator, event
            self.counts[key] = self.counts.get(key, 0) + times  # A Counter is slow to miss.

    def request(self, topic: str, payload: bytes) -> None:
        self.requests.append(Request(topic, payload))

    def reject(self, message: Message, code: str, reason: str, estimator: str | None = None) -> None:
        payload = message.payload
        if not isinstance(payload, bytes | str):
            payload = msgspec.json.encode(payload, enc_hook=str)
        start = payload[:_PAYLOAD_SHOWN]
        shown = (start if isinstance(start, bytes) else start.encode(errors="replace")).decode(errors="replace")
        self.rejections.append(Rejection(message.topic, reason, code, shown, message.time, estimator))
