"""Counts, for each entity, the records on an input's topic that lack its field, and picks out the likely mistakes.

Most such records are no mistake: devices send only what changed, and other kinds of device share the topic. So one is
reported only if the entity keeps leaving the field out, and sends one with nearly the same name instead.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import islice
from typing import Any

from stream.readings.fields import paths_in
from stream.readings.messages import Readings
from stream.readings.sources import Selector
from stream.readings.unheard import Unheard

_MOST_ENTITIES = 2000
_IN_A_ROW = 3
_ALIKE = 0.8
_MOST_PATHS = 200


@dataclass(slots=True)
class _Misses:
    count: int = 0
    in_a_row: int = 0
    topic: str = ""
    lookalike: str | None = None
    lookalikes: int = 0
    """How many of those in a row had one."""


class MissingFields:
    """For diagnosis only: it is not saved, and no estimate depends on it."""

    def __init__(self, selectors: Mapping[str, Sequence[Selector]]) -> None:
        self._selectors = selectors
        self._misses: dict[str, dict[str, dict[int, _Misses]]] = {}
        self._lookalikes: dict[tuple[str, str], bool] = {}

    def follows(self, estimator: str) -> bool:
        """Whether any of its entities has lacked a field."""
        return estimator in self._misses

    def note(self, estimator: str, readings: Readings, lacking: Iterable[str]) -> int:
        """Looks at the entities in `lacking`, and those that were before. Returns how many records held no field."""
        by_entity, selectors, empty = self._misses.setdefault(estimator, {}), self._selectors[estimator], 0
        for entity in lacking:
            by_entity.setdefault(entity, {})
        for row in [row for row, name in enumerate(readings.entities) if name in by_entity] if by_entity else ():
            if not (match := readings.matches[row]).availability:
                own, record, found = by_entity[readings.entities[row]], readings.records[row], False
                for position in match.sources:
                    if getattr(selectors[position].source, "clock", None):
                        continue
                    if not selectors[position].content(record):
                        misses = own.setdefault(position, _Misses())
                        self._add(misses, selectors[position], record, readings.messages[row].topic)
                        continue
                    found = True
                    if position in own:
                        own[position].in_a_row = own[position].lookalikes = 0
                empty += not found
        for entity in list(islice(by_entity, max(0, len(by_entity) - _MOST_ENTITIES))):
            del by_entity[entity]
        return empty

    def _add(self, misses: _Misses, selector: Selector, record: Any, topic: str) -> None:
        misses.count, misses.in_a_row = misses.count + 1, misses.in_a_row + 1
        wanted = selector.values[0].path
        for path in islice(paths_in(record), _MOST_PATHS):
            if (alike := self._lookalikes.get((wanted, path := path[:200]))) is None:
                if len(self._lookalikes) > 10 * _MOST_ENTITIES:
                    self._lookalikes.clear()
                alike = self._lookalikes[wanted, path] = _looks_like(wanted, path)
            if alike:
                misses.topic, misses.lookalike, misses.lookalikes = topic, path, misses.lookalikes + 1
                return

    def counts(self, estimator: str, entity: str) -> dict[str, int]:
        """By input: how many of the entity's records on its topic have lacked its field."""
        own = self._misses.get(estimator, {}).get(entity, {})
        return {self._selectors[estimator][position].name: misses.count for position, misses in own.items()}

    def suspects(self) -> Iterator[Unheard]:
        for estimator, by_entity in self._misses.items():
            for entity, own in by_entity.items():
                for position, misses in own.items():
                    if misses.lookalikes >= _IN_A_ROW:
                        selector = self._selectors[estimator][position]
                        hint = (
                            f"the last {misses.in_a_row:,} from {entity!r} had no field {selector.values[0].path!r}; "
                            f"it sends {misses.lookalike!r}"
                        )
                        yield Unheard(estimator, selector.name, misses.topic, hint, entity=entity)


def _looks_like(wanted: str, path: str) -> bool:
    """A slip in the spelling, the letter case or the nesting. Another channel's number is none."""
    if re.sub(r"\d", "", wanted) == re.sub(r"\d", "", path):
        return False
    ours, theirs = (each.rpartition(".")[2].casefold() for each in (wanted, path))
    return SequenceMatcher(None, ours, theirs).ratio() >= _ALIKE
