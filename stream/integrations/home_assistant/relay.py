"""Hands each event to Home Assistant once, when it is listening.

`/events` may repeat an event after a crash, and Home Assistant would fire its automations again. So its event entity
reads a topic of its own, on which nothing is ever sent twice. Nothing is queued for it at the broker while it is away,
so events wait here.
"""

import math
from collections import deque
from typing import NamedTuple

import orjson

_LONGEST_WAIT = 3600
"""In seconds. After that an event is no news, and an automation would act at the wrong time."""
_MOST_WAITING = 100_000
_SUBSCRIBING = 5
"""The seconds that Home Assistant is given to subscribe to a new device's topics."""
_RECONNECTING = 15
"""The seconds that it is given to come back to a broker that may have restarted."""


class _Waiting(NamedTuple):
    since: float
    topic: str
    payload: bytes


class EventRelay:
    """Times are on the monotonic clock. It does no I/O."""

    def __init__(self) -> None:
        self.waiting: deque[_Waiting] = deque(maxlen=_MOST_WAITING)
        self._away_until = -math.inf
        self._new_until: dict[str, float] = {}
        """By topic, soonest first."""

    def add(self, topic: str, event: bytes, now: float) -> None:
        fields = orjson.loads(event)
        self.waiting.append(_Waiting(now, topic, orjson.dumps({"event_type": fields.pop("event")} | fields)))

    def device_added(self, topic: str, now: float) -> None:
        self._new_until.pop(topic, None)
        self._new_until[topic] = now + _SUBSCRIBING

    def status_heard(self, online: bool) -> None:
        self._away_until = -math.inf if online else math.inf

    def reconnected(self, now: float) -> None:
        """Home Assistant may be yet to reconnect, or may have said `online` while we could not hear it."""
        self._away_until = now + _RECONNECTING

    def take_due(self, now: float) -> list[tuple[str, bytes]]:
        if self._new_until and next(iter(self._new_until.values())) < now - _SUBSCRIBING:
            self._new_until = {topic: until for topic, until in self._new_until.items() if until > now}
        while self.waiting and self.waiting[0].since < now - _LONGEST_WAIT:
            self.waiting.popleft()
        if now < self._away_until:
            return []
        due, waiting = [], list(self.waiting)
        self.waiting.clear()
        for each in waiting:
            if self._new_until.get(each.topic, now) > now:
                self.waiting.append(each)
            else:
                due.append((each.topic, each.payload))
        return due
