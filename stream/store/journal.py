"""What the journal holds: every call of an engine since its last snapshot."""

from collections.abc import Container, Iterable
from dataclasses import dataclass

import msgspec
from xxhash import xxh3_64_intdigest

from stream.engine.engine import Engine
from stream.estimators.output import DELIVERED, Output, Publication
from stream.mqtt.redelivery import Receipts
from stream.readings.messages import Message

MAIN = ""
"""The partition of all the estimators that do not have one of their own, which is named after them."""
_MESSAGE_OVERHEAD, _ROW_OVERHEAD = 48, 32


def must_arrive(publication: Publication) -> bool:
    return publication.kind in DELIVERED or not publication.payload


def digests(publications: Iterable[Publication]) -> list[int]:
    return [xxh3_64_intdigest(each.topic.encode() + each.payload) for each in publications]


def unposted(out: Output, posted: Container[int]) -> Output:
    """The part of a replay's output that must arrive, and that the version which wrote the journal did not give."""
    reliable, segments, rest = list(filter(must_arrive, out.publications)), iter(out.segments), Output()
    for publication, digest in zip(reliable, digests(reliable), strict=True):
        segment = [next(segments)] if publication.kind == "segment" else []
        if digest not in posted:
            rest.publications.append(publication)
            rest.segments += segment
    return rest


class Entry(msgspec.Struct, omit_defaults=True):
    """One call of an engine, and what it adds to the record of redeliveries."""

    messages: list[Message] = []
    tick: float | None = None
    resume: float | None = None
    shift: float = 0.0
    """The clock was wrong by so many seconds, and everything that the engine remembers moves with it."""
    skipped: float = 0.0
    """So many seconds before `resume` are a step of the clock, for which no entity may expire."""
    receipts: Receipts | None = None
    repeated: bool = False
    """Its output was committed once, but it must be applied again, since it could not be replayed."""
    posted: list[int] = []
    """The digests of what it put in the outbox. Format 1 has none."""

    @property
    def idle(self) -> bool:
        """Whether there is nothing in it for the engine."""
        return not (self.messages or self.shift) and self.tick is None and self.resume is None

    def with_messages(self, messages: list[Message]) -> "Entry":
        return msgspec.structs.replace(self, messages=messages)

    def apply(self, engine: Engine) -> Output:
        out = self._call(engine)
        return unposted(out, set(self.posted)) if self.repeated else out

    def _call(self, engine: Engine) -> Output:
        if self.shift:
            engine.shift(self.shift)
        if self.skipped:
            engine.postpone_expiry(self.skipped)
        if self.resume is not None:
            return engine.resume(self.resume)
        return Output() if self.idle else engine.process(self.messages, self.tick)

    def size(self) -> int:
        """In bytes, roughly."""
        payloads = sum([len(message.payload) for message in self.messages])
        return payloads + _MESSAGE_OVERHEAD * len(self.messages) + _ROW_OVERHEAD


@dataclass(frozen=True, slots=True)
class JournalRow:
    """An entry, with its place."""

    id: int
    entry: Entry
    size: int
    partition: str = MAIN
    applied: bool = True
    """Whether its output has been committed. If not, it still waits for its engine."""
