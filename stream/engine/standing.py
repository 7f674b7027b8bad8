"""What is known of an entity before it exists: that its device is offline, and what the shared inputs last said.

A new entity is handed these just before its first reading, marked as retained, since like a broker's retained copy
they tell what was last true and not that it has just happened. Of an input that takes forecasts, such as a search's
wind, each reading holds for its own time, so the whole series is kept.
"""

import math
from collections.abc import Sequence
from operator import attrgetter

import msgspec

from stream.readings.messages import Match, Message, Row
from stream.readings.sources import Selector

EVERY_ENTITY = ""
"""Stands for the entity in the readings of shared inputs. No real entity has an empty name."""

_LONGEST_SERIES = 2048
_THINNED_SHARE, _THINNED_SECONDS = 1 / 64, 600.0
"""A series that is too long keeps readings this share of their distance from now apart, with these seconds added."""

_encode = msgspec.json.Encoder(enc_hook=str).encode


class StandingReading(msgspec.Struct, gc=False):
    """The last word of some inputs. They are named, so that it outlasts a change of config."""

    inputs: list[str]
    record: bytes
    """JSON."""
    time: float
    topic: str
    captures: dict[str, str]
    availability: bool


class StandingReadings:
    """One estimator's, oldest first, by entity."""

    def __init__(self, selectors: Sequence[Selector], shared: Sequence[str]) -> None:
        self._selectors = selectors
        self._positions = {selector.name: position for position, selector in enumerate(selectors)}
        self._shared = set(shared)
        self._series = {selector.name for selector in selectors if selector.source.horizon()}
        self.by_entity: dict[str, list[StandingReading]] = {}

    def note(self, row: Row) -> bool:
        """Replaces what the row's inputs said before. Returns whether anything changed."""
        entity, record, match, message, time, clock = row
        before = self.by_entity.get(entity, [])
        names = [self._selectors[position].name for position in match.sources]
        if not match.availability and self._series.issuperset(names):
            before.append(StandingReading(names, _encode(record), time, message.topic, match.captures, False))
            full = len(before) > _LONGEST_SERIES * len(self._series)
            self.by_entity[entity] = _thinned(before, clock) if full else before
            return True
        if not match.availability:
            newer = {name for each in before if not each.availability and each.time > time for name in each.inputs}
            # A search's sensors have no `evidence`: a look is an event, and says nothing of a later search.
            speaking = (self._selectors[position] for position in match.sources)
            names = [each.name for each in speaking if each.source.evidence and each.content(record)]
            names = [name for name in names if name not in newer]
        after = [
            msgspec.structs.replace(each, inputs=left)
            for each in before
            if (left := [name for name in each.inputs if name not in names or each.availability != match.availability])
        ]
        if match.availability and record:
            # Going offline ended the value that was held, and coming back does not renew it.
            ended = {name for each in before if each.availability for name in each.inputs if name in names}
            after = [each for each in after if each.availability or not ended.issuperset(each.inputs)]
        if names and not (match.availability and record):
            after.append(
                StandingReading(names, _encode(record), time, message.topic, match.captures, match.availability)
            )
        self.by_entity.pop(entity, None)
        if after:
            self.by_entity[entity] = after
        return after != before

    def hand_over(self, entity: str, clock: float) -> list[Row]:
        """The rows to go before a new entity's first. Its own are then forgotten."""
        rows, own = [], self.by_entity.pop(entity, [])
        for readings, allowed in (self.by_entity.get(EVERY_ENTITY, []), self._shared), (own, set(self._positions)):
            for each in readings:
                if sources := tuple(sorted(self._positions[name] for name in allowed.intersection(each.inputs))):
                    match = Match(sources, each.captures, each.availability)
                    message = Message(each.topic, each.record, clock, retained=True)
                    rows.append(Row(entity, msgspec.json.decode(each.record), match, message, each.time, clock))
        return rows


def _thinned(series: list[StandingReading], now: float) -> list[StandingReading]:
    """The last of each period. Periods are longer the further they are from now."""

    def period(time: float) -> int:
        return math.floor(math.copysign(math.log1p(abs(time - now) / _THINNED_SECONDS), time - now) / _THINNED_SHARE)

    return list({(*each.inputs, period(each.time)): each for each in sorted(series, key=attrgetter("time"))}.values())
