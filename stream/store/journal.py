"""What the journal holds: every call of an engine since its last snapshot."""

from dataclasses import dataclass

import msgspec

from stream.engine.engine import Engine
from stream.estimators.output import Output
from stream.mqtt.redelivery import Receipts
from stream.readings.messages import Message

MAIN = ""
"""The partition of all the estimators that do not have one of their own, which is named after them."""
_MESSAGE_OVERHEAD, _ROW_OVERHEAD = 48, 32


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

    @property
    def idle(self) -> bool:
        """Whether there is nothing in it for the engine."""
        return not (self.messages or self.shift) and self.tick is None and self.resume is None

    def with_messages(self, messages: list[Message]) -> "Entry":
        return msgspec.structs.replace(self, messages=messages)

    def apply(self, engine: Engine) -> Output:
        out = self._call(engine)
        return Output() if self.repeated else out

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
