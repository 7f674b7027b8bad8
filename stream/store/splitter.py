"""Which estimators share an engine, and which messages go to each engine."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import lru_cache

from stream.config.root import Config
from stream.readings.commands import command_root
from stream.readings.messages import Message
from stream.readings.router import Router
from stream.readings.topics import FilterTree
from stream.store.journal import MAIN

_CACHED_TOPICS, _CACHED_LENGTH = 1 << 18, 256


def members(estimators: Iterable[str], partition: str, separate: Collection[str]) -> list[str]:
    """The estimators of a partition, where those in `separate` have one each."""
    return [name for name in estimators if (name if name in separate else MAIN) == partition]


class Splitter:
    """A message goes to each partition that listens to its topic, and to the main one if none does."""

    def __init__(self, config: Config, separate: Collection[str]) -> None:
        self._config, self._separate = config, separate
        self._filters: FilterTree[str] = FilterTree()
        for partition in [MAIN, *separate] if separate else ():
            for topic_filter in Router(config.with_only(members(config.estimators, partition, separate))).filters:
                self._filters.add(topic_filter.split("/"), partition)
        self._partitions = lru_cache(_CACHED_TOPICS)(self._find)

    def split(self, messages: list[Message]) -> dict[str, list[Message]]:
        if not self._separate:
            return {MAIN: messages}
        shares = defaultdict(list)
        for message in messages:
            find = self._partitions if len(message.topic) <= _CACHED_LENGTH else self._find
            for partition in find(message.topic):
                shares[partition].append(message)
        return shares

    def _find(self, topic: str) -> tuple[str, ...]:
        if topic.startswith(root := command_root(self._config.prefix)):
            name = topic.removeprefix(root).partition("/")[0]
            return (name if name in self._separate else MAIN,)
        if self._config.is_own_topic(topic):
            return ()
        return tuple(set(self._filters.overlapping(topic.split("/")))) or (MAIN,)
