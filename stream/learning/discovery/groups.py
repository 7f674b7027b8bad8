"""Puts the series of like devices under one pattern, in which a capture names the entity."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from stream.config.source import SPARKPLUG
from stream.learning.discovery import words
from stream.learning.discovery.behaviour import Behaviour, Verdict
from stream.learning.discovery.series import DeviceSeries

_ANY = "\0"
"""Stands for a capture until it is given a name."""
_CAPTURES = ("entity", "place")
_LEAVES_OPEN = (Verdict.STATES, Verdict.CONSTANT, Verdict.TOO_FEW)

Member = tuple[DeviceSeries, Behaviour]


@dataclass(frozen=True)
class Group:
    """`parts` are the levels of the topic, and then those of the tag."""

    parts: tuple[str, ...]
    levels: int
    separator: str
    members: list[Member]

    @property
    def series(self) -> DeviceSeries:
        return self.best[0]

    @cached_property
    def best(self) -> Member:
        return min(self.members, key=lambda member: (member[1].verdict, -len(member[0].values)))

    @cached_property
    def captures(self) -> tuple[str, ...]:
        """Their names, in order."""
        return _CAPTURES[: sum(_ANY in part for part in self.parts)][::-1]

    @cached_property
    def _named_parts(self) -> list[str]:
        names = iter(self.captures)
        return [part.replace(_ANY, f"{{{next(names)}}}") if _ANY in part else part for part in self.parts]

    @property
    def topic(self) -> str:
        return "/".join(self._named_parts[: self.levels])

    @property
    def tag(self) -> str:
        return self.separator.join(self._named_parts[self.levels :])

    @cached_property
    def measure(self) -> int | None:
        """The part that says what is measured, unless the field does."""
        if words.last_key(self.series.path) not in words.UNNAMED:
            return None
        telling = (
            n for n, part in enumerate(self.parts) if part.casefold() not in words.UNNAMED and not part.isdigit()
        )
        return max(telling, default=None)

    @property
    def name(self) -> str:
        """What is measured, in the device's own words."""
        own = "" if self.measure is None else self.parts[self.measure].replace(_ANY, "")
        return own.strip("_-. ") or self.series.path.rpartition(".")[2] or "value"


def grouped(members: Sequence[Member]) -> list[Group]:
    """Only series that are read alike, and are all numbers or all the same symbols, can share a group."""
    alike: defaultdict[object, dict[tuple[str, ...], Group]] = defaultdict(dict)
    for series, behaviour in members:
        levels = series.topic.split("/")
        separator = next((mark for mark in "./:" if mark in series.tag), ".")
        parts = (*levels, *(series.tag.split(separator) if series.reading.tag else ()))
        kind = behaviour.symbols if behaviour.symbols in words.SWITCHES else bool(behaviour.symbols)
        own = alike[series.reading, series.path, len(levels), len(parts), separator, kind]
        own.setdefault(parts, Group(parts, len(levels), separator, [])).members.append((series, behaviour))
    found: list[Group] = []
    for own in alike.values():
        groups = list(own.values())
        for _ in _CAPTURES:
            groups = list(_merged(groups))
        found += map(_open_to_others, groups)
    return found


def _merged(groups: list[Group]) -> Iterator[Group]:
    """Joins those that differ in one part, the largest families first."""
    families: defaultdict[tuple[str, ...], list[int]] = defaultdict(list)
    for number, group in enumerate(groups):
        for position, part in enumerate(group.parts):
            if _ANY not in part and (pattern := _pattern(group, position)):
                families[(*group.parts[:position], pattern, *group.parts[position + 1 :])].append(number)
    left = dict(enumerate(groups))
    for parts, numbers in sorted(families.items(), key=lambda pair: -len(pair[1])):
        # A pattern takes in every topic that matches, so a family is joined whole or not at all.
        if len(numbers) > 1 and all(number in left for number in numbers):
            joined = replace(groups[numbers[0]], parts=parts, members=[m for n in numbers for m in groups[n].members])
            is_unnamed = joined.measure is not None and parts[joined.measure] == _ANY
            if not is_unnamed or all(groups[number].best[1].verdict in _LEAVES_OPEN for number in numbers):
                yield joined
                for number in numbers:
                    del left[number]
    yield from left.values()


def _pattern(group: Group, position: int) -> str | None:
    """What a part becomes if it names a device. `washer_power` keeps its `_power`, and `power` names no device."""
    part = group.parts[position]
    if not part or (group.series.reading.format == "sparkplug" and position < 3):
        return None
    if position == 0 and part in words.DEVICE_AFTER:
        return None
    if position != group.measure or not set(words.words_of(part)) & words.MEASURES:
        return _ANY
    device = re.fullmatch(r".+([_ -][^\W_]+)", part)
    return _ANY + device[1] if device and device[1][1:].casefold() in words.MEASURES else None


def _open_to_others(group: Group) -> Group:
    """A lone device gets a capture too, where it is known which level is its name."""
    first = group.parts[0]
    position = 1 if first in words.DEVICE_AFTER else group.levels - 1 if first == SPARKPLUG else 0
    if not 0 < position < group.levels or any(_ANY in part for part in group.parts):
        return group
    return replace(group, parts=(*group.parts[:position], _ANY, *group.parts[position + 1 :]))
