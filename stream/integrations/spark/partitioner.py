"""Which shards a message goes to, and an engine for one of them.

A message that concerns entities on several shards goes to the first as it is, and to the others as a `ShardCopy`. Each
engine passes over the entities that it does not own, and reports what cannot be read only from originals.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain
from operator import attrgetter

import numpy as np
import orjson
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from stream.config.root import Config
from stream.config.shared_inputs import shared_inputs
from stream.engine.engine import Engine
from stream.engine.standing import EVERY_ENTITY
from stream.estimators.output import Output
from stream.inference.arrays import Ints
from stream.readings.commands import command_root
from stream.readings.messages import Match, Message, Readings
from stream.readings.reporter import Reporter
from stream.readings.router import Router
from stream.readings.topics import decode_level

Key = tuple[str, str]
"""An estimator and an entity."""

DOWNTIME, CAUGHT_UP = b"deaf", b"caught up"
"""The marks that nobody was listening until now, and that the backlog from then has ended."""

_CACHED = 1 << 19
_topic = attrgetter("topic")


class ShardCopy(Message, gc=False):
    """A message whose original went to another shard."""


def mark_topic(prefix: str) -> str:
    """It reaches every shard. The wildcard keeps clients from publishing there."""
    return f"{prefix}/_recorder/#"


def key_hash(estimator: str, entity: str) -> int:
    """The same in every process and release: checkpoints depend on it."""
    return xxh3_64_intdigest(f"{estimator}/{entity}".encode(errors="surrogatepass"))


class _ShardRouter(Router):
    def read(self, messages: Sequence[Message], clock: float, backlog: bool, out: Reporter) -> dict[str, Readings]:
        if ShardCopy not in map(type, messages):
            return super().read(messages, clock, backlog, out)
        readings = super().read(messages, clock, backlog, trouble := Output())
        if trouble.rejections or trouble.counts:
            super().read([message for message in messages if type(message) is not ShardCopy], clock, backlog, out)
        return readings


class Partitioner:
    """Divides one config's entities among a fixed number of shards."""

    def __init__(self, config: Config, shards: int) -> None:
        self.config, self.shards = config, shards
        self.digest = xxh3_64_intdigest(orjson.dumps(config.portable()))
        self.router = _ShardRouter(config)
        self._commands = command_root(config.prefix)
        self._shared = {
            name: [selector.name in shared_inputs(each) for selector in self.router.selectors[name]]
            for name, each in config.estimators.items()
        }
        self.shared_keys = {(name, EVERY_ENTITY) for name, shared in self._shared.items() if any(shared)}
        """Every shard gets these messages, and keeps its own copy of what they last said."""
        self._shard_of = lru_cache(_CACHED)(lambda estimator, entity: key_hash(estimator, entity) % shards)
        self._topic_shards = lru_cache(_CACHED)(self._find_topic_shards)

    def engine(self, shard: int) -> Engine:
        return Engine(self.config, lambda estimator, entity: self._shard_of(estimator, entity) == shard, self.router)

    def destinations(
        self, messages: Sequence[Message], topics: Sequence[str], numbers: Ints
    ) -> tuple[Ints, NDArray[np.uint16]]:
        """Pairs of a row and one of its shards, in order of row. `numbers` are the rows' places in `topics`."""
        found = list(map(self._topic_shards, topics))
        if None in found:
            undecided = np.flatnonzero(np.array([shards is None for shards in found])[numbers])
            keys = self._payload_keys(asking := [messages[row] for row in undecided.tolist()])
            numbers = numbers.copy()
            numbers[undecided] = len(found) + np.arange(len(asking))
            # With no entity a message still goes somewhere, to be rejected.
            found += [self._shards_of(keys[id(message)] or [("", message.topic)]) for message in asking]
        sizes = np.array([len(shards or ()) for shards in found])
        listed = np.fromiter(chain.from_iterable(filter(None, found)), np.uint16)
        counts = sizes[numbers]
        rows = np.repeat(np.arange(len(messages)), counts)
        return rows, listed[np.arange(len(rows)) + (sizes.cumsum()[numbers] - counts.cumsum())[rows]]

    def is_heard(self, topic: str) -> bool:
        return self._topic_shards(topic) != ()

    def keys(self, messages: Sequence[Message], shard: int) -> set[Key]:
        """The entities of this shard that the messages may change."""
        by_topic = {topic: self._topic_keys(topic) for topic in set(map(_topic, messages))}
        by_payload = self._payload_keys([message for message in messages if by_topic[message.topic] is None])
        every = {key for keys in (*by_topic.values(), *by_payload.values()) for key in keys or ()}
        return {key for key in every if key in self.shared_keys or self._shard_of(*key) == shard}

    def _topic_keys(self, topic: str) -> list[Key] | None:
        """None if the payload has a say."""
        if topic.startswith(self._commands):
            estimator, entity, *_ = *topic.removeprefix(self._commands).split("/"), ""
            return [(estimator, decode_level(entity) or "?")]
        routes = self.router.routes(topic)
        if any(route.template for route in routes):
            return None
        return [self._key(route.estimator, route.entity, route.match) for route in routes]

    def _key(self, estimator: str, entity: str, match: Match) -> Key:
        return estimator, EVERY_ENTITY if self._shared[estimator][match.sources[0]] else entity

    def _payload_keys(self, messages: Sequence[Message]) -> defaultdict[int, list[Key]]:
        """By the message's `id`."""
        keys = defaultdict(list)
        for estimator, readings in Router.read(self.router, messages, 0, False, Output()).items():
            for message, entity, match in zip(readings.messages, readings.entities, readings.matches, strict=True):
                keys[id(message)].append(self._key(estimator, entity, match))
        return keys

    def _find_topic_shards(self, topic: str) -> tuple[int, ...] | None:
        if topic == mark_topic(self.config.prefix):
            return tuple(range(self.shards))
        keys = self._topic_keys(topic)
        return None if keys is None else self._shards_of(keys)

    def _shards_of(self, keys: Sequence[Key]) -> tuple[int, ...]:
        if not self.shared_keys.isdisjoint(keys):
            return tuple(range(self.shards))
        return tuple(sorted({self._shard_of(*key) for key in keys}))
