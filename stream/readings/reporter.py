"""Where reading tells of anything but readings."""

from typing import Protocol

from stream.readings.messages import Message


class Reporter(Protocol):
    """The part of the engine's output that reading writes to."""

    def reject(self, message: Message, code: str, reason: str, estimator: str | None = None) -> None: ...

    def count(self, estimator: str, event: str, times: int = 1) -> None: ...

    def request(self, topic: str, payload: bytes) -> None: ...
