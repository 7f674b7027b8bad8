"""Topic patterns: matching them, subscribing to them without overlap, and putting names into topics."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest
from typing import Generic, TypeVar
from urllib.parse import quote, unquote

from stream.config.source import MANY_LEVELS
from stream.readings.captures import TextPattern

Value = TypeVar("Value")

# Brokers close the connection on control characters and on Unicode's noncharacters.
_NONCHARACTERS = "".join(chr(plane << 16 | low) for plane in range(17) for low in (0xFFFE, 0xFFFF))
_UNSAFE = re.compile(f"[/+#%\x00-\x1f\x7f-\x9f\ud800-\udfff\ufdd0-\ufdef{_NONCHARACTERS}]")


def encode_level(name: str) -> str:
    return _UNSAFE.sub(lambda found: quote(found[0], safe="", errors="surrogatepass"), name)


def decode_level(level: str) -> str:
    return unquote(level)


class TopicPattern:
    """An MQTT filter in which `{name}` captures a level or a part of one, and `{name...}` one level or more."""

    def __init__(self, pattern: str) -> None:
        self._written = written = pattern.split("/")
        self._span = next((depth for depth, level in enumerate(written) if level.endswith(MANY_LEVELS + "}")), None)
        self._capturing = {
            depth: TextPattern(level.replace(MANY_LEVELS + "}", "}"))
            for depth, level in enumerate(written)
            if "{" in level
        }
        self.levels = ["+" if "{" in level else level for level in written]
        if self._span is not None:
            self.levels[self._span :] = ["#"]
        self.filter = "/".join(self.levels)

    def captures(self, levels: Sequence[str]) -> dict[str, str] | None:
        """What it captures from a topic that matches `filter`. None if the rest of the pattern does not match."""
        if self._span is not None:
            end = self._span + 1 + len(levels) - len(self._written)
            if end <= self._span:
                return None
            levels = [*levels[: self._span], "/".join(levels[self._span : end]), *levels[end:]]
            if any(
                ours not in ("+", theirs) and "{" not in ours
                for ours, theirs in zip(self._written, levels, strict=True)
            ):
                return None
        captures = {}
        for depth, pattern in self._capturing.items():
            if self._written[depth] == "{" + pattern.names[0] + "}":  # a whole level, which may be empty
                captures[pattern.names[0]] = levels[depth]
            elif found := pattern.captures(levels[depth]):
                captures |= found
            else:
                return None
        return captures

    def match(self, topic: str) -> dict[str, str] | None:
        tree: FilterTree[bool] = FilterTree()
        tree.add(self.levels, True)
        levels = topic.split("/")
        return self.captures(levels) if any(tree.overlapping(levels)) else None


class FilterTree(Generic[Value]):
    """Filters by level, so that a look-up costs the topic's depth and not the number of filters."""

    def __init__(self) -> None:
        self._values: list[Value] = []
        self._children: dict[str, FilterTree[Value]] = {}

    def add(self, levels: Sequence[str], value: Value) -> None:
        node = self
        for level in levels:
            node = node._children.setdefault(level, FilterTree())
        node._values.append(value)

    def overlapping(self, levels: Sequence[str], depth: int = 0) -> Iterator[Value]:
        """The values of the filters that match this topic, or that share some topic with this filter."""
        level = levels[depth] if depth < len(levels) else None
        if level is None or level == "#":
            yield from self._values
        # Wildcards at the first level do not reach a broker's own `$` topics.
        if level in ("+", "#"):
            keys = [key for key in self._children if depth or not key.startswith("$")]
        elif level is None:
            keys = ["#"]
        else:
            keys = [level] if depth == 0 and level.startswith("$") else [level, "+", "#"]
        for key in keys:
            if child := self._children.get(key):
                if key == "#":
                    yield from child._values
                else:
                    yield from child.overlapping(["#"] * (depth + 2) if level == "#" else levels, depth + 1)


def disjoint_filters(filters: Iterable[str]) -> list[str]:
    """Filters that cover these and of which no two match one topic, since a broker may then deliver it twice."""
    tree: FilterTree[str] = FilterTree()
    kept: set[str] = set()
    for candidate in sorted(set(filters)):
        while others := kept.intersection(tree.overlapping(candidate.split("/"))):
            kept -= others
            for other in others:
                candidate = _cover(candidate, other)
        kept.add(candidate)
        tree.add(candidate.split("/"), candidate)
    return sorted(kept)


def _cover(first: str, second: str) -> str:
    levels: list[str] = []
    for ours, theirs in zip_longest(first.split("/"), second.split("/"), fillvalue="#"):
        if "#" in (ours, theirs):
            return "/".join([*levels, "#"])
        levels.append(ours if ours == theirs else "+")
    return "/".join(levels)
