"""Topics on which a broker hangs up: NATS on a space or a dot, and RabbitMQ on what its ACL bars.

We publish every estimate again after reconnecting, so one such topic would end every connection. `connection` finds
them, and links then escape or leave out what is listed here.
"""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

_RESERVED = re.compile(r"[ .*>]")


class Sent(NamedTuple):
    """Publications that went out together."""

    publications: Sequence[tuple[str, bytes]]
    retain: bool
    reliable: bool


def escaped(topic: str) -> str:
    return _RESERVED.sub(lambda found: f"%{ord(found[0]):02X}", topic)


class RefusedTopics:
    """What has been learned of one broker. It outlasts connections, and not the process."""

    def __init__(self) -> None:
        self.escaping = False
        self.barred: set[str] = set()

    def allowed(self, publications: Sequence[tuple[str, bytes]]) -> Sequence[tuple[str, bytes]]:
        if self.escaping:
            publications = [(escaped(topic), payload) for topic, payload in publications]
        return [each for each in publications if each[0] not in self.barred] if self.barred else publications


def safe_to_repeat(sent: Iterable[Sent]) -> list[Sent]:
    """One publication for each topic: the newest of a state, or the oldest of those that must arrive in order."""
    chosen: dict[str, Sent] = {}
    for publications, retain, reliable in sent:
        for each in publications:
            if retain or not reliable or each[0] not in chosen:
                chosen[each[0]] = Sent([each], retain, reliable)
    return list(chosen.values())
