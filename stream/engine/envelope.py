"""What is saved for one entity: its kind's own bytes, and what the registry knows of it.

Fields are named and have defaults, so adding one needs no new format.
"""

import msgspec

from stream.engine.standing import StandingReading
from stream.errors import BeliefstreamError
from stream.readings.repeats import RepeatMemory

STATE_FORMAT = 2
_FORMAT_1_START = b"\x95\x01"
"""Format 1 was an array of the first five fields."""


class Envelope(msgspec.Struct, omit_defaults=True, gc=False):
    """One row of saved state."""

    format: int
    kind: str
    belief: bytes | None = None
    """None where there are only standing readings, and no entity."""
    memory: RepeatMemory | None = None
    heard_at: float | None = None
    standing: list[StandingReading] | None = None


pack = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Envelope).decode
_decode_format_1 = msgspec.msgpack.Decoder(tuple[int, str, bytes, RepeatMemory | None, float | None]).decode


def unpack(state: bytes, whose: str) -> Envelope:
    try:
        envelope = Envelope(*_decode_format_1(state)) if state.startswith(_FORMAT_1_START) else _decode(state)
    except msgspec.DecodeError as error:
        raise BeliefstreamError(f"the saved state of {whose} is damaged: {error}") from None
    if envelope.format > STATE_FORMAT:
        raise BeliefstreamError(f"{whose} was saved in format {envelope.format}, by a newer release")
    return envelope
