"""Hands each event to Home Assistant, and again if it may not have been listening.

Nothing is queued for Home Assistant at the broker, and it acknowledges nothing. Its will comes only some time after it
has stopped reading. So events wait here while it is away, and those sent shortly before are sent again. Each has a
rising `number`, by which its event entity passes over one that it has had.
"""

import math
from collections import deque
from itertools import chain, islice
from typing import NamedTuple

import msgspec
import orjson

LONGEST_WAIT = 3600
"""In seconds. After that an event is no news, and an automation would act at the wrong time."""
_MOST_WAITING, _MOST_SAVED = 100_000, 1000
_SUBSCRIBING = 5
"""The seconds that Home Assistant is given to subscribe to a new device's topics."""
_RECONNECTING = 15
"""The seconds that it is given to come back to a broker that may have restarted."""
_LEAVING = 120
"""The seconds that it may take to shut down, or the broker to notice that it has gone."""


class _Event(NamedTuple):
    since: float
    topic: str
    payload: bytes


class SavedEvents(msgspec.Struct):
    """The last number that was given, and the events that may not have been heard."""

    number: int = 0
    events: list[_Event] = []


class EventRelay:
    """Times are in seconds since the epoch, and must not step. It does no I/O."""

    def __init__(self, saved: SavedEvents) -> None:
        self._number = saved.number
        self._waiting = deque(saved.events, _MOST_WAITING)
        self._sent: deque[tuple[float, _Event]] = deque(maxlen=_MOST_WAITING)
        self._was_listening = False
        """Whether Home Assistant is known to have been there. It may have left before we could hear of that."""
        self._away_until = -math.inf
        self._new_until: dict[str, float] = {}
        """By topic, soonest first."""

    def __len__(self) -> int:
        return len(self._waiting) + len(self._sent)

    def save(self) -> SavedEvents:
        newest_first = chain(reversed(self._waiting), (event for _, event in reversed(self._sent)))
        return SavedEvents(self._number, list(islice(newest_first, _MOST_SAVED))[::-1])

    def add(self, topic: str, event: bytes, now: float) -> None:
        fields, self._number = orjson.loads(event), max(self._number + 1, int(now * 1000))
        payload = orjson.dumps({"event_type": fields.pop("event"), "number": self._number} | fields)
        self._waiting.append(_Event(now, topic, payload))

    def device_added(self, topic: str, now: float) -> None:
        self._new_until.pop(topic, None)
        self._new_until[topic] = now + _SUBSCRIBING

    def status_heard(self, online: bool, now: float) -> None:
        self._was_listening |= not online
        self._take_back(now)
        self._was_listening, self._away_until = True, -math.inf if online else math.inf

    def reconnected(self, now: float) -> None:
        """Home Assistant may be yet to reconnect, or may have said `online` or `offline` while we could not hear it."""
        self._take_back(now)
        self._was_listening, self._away_until = False, now + _RECONNECTING

    def _take_back(self, now: float) -> None:
        self._forget(now)
        self._waiting.extendleft(event for _, event in reversed(self._sent))
        self._sent.clear()

    def _forget(self, now: float) -> None:
        while self._sent and self._sent[0][0] < now - (_LEAVING if self._was_listening else LONGEST_WAIT):
            self._sent.popleft()
        while self._waiting and self._waiting[0].since < now - LONGEST_WAIT:
            self._waiting.popleft()

    def take_due(self, now: float) -> list[tuple[str, bytes]]:
        if self._new_until and next(iter(self._new_until.values())) < now - _SUBSCRIBING:
            self._new_until = {topic: until for topic, until in self._new_until.items() if until > now}
        self._forget(now)
        if now < self._away_until:
            return []
        due, waiting = [], list(self._waiting)
        self._waiting.clear()
        for each in waiting:
            if self._new_until.get(each.topic, now) > now:
                self._waiting.append(each)
            elif each.since >= now - LONGEST_WAIT:
                self._sent.append((now, each))
                due.append((each.topic, each.payload))
        return due
