"""Clears what an earlier store left retained at the broker, which would otherwise stand as if it were current.

A stopped estimator may not know its newest entities, which are only in its journal. Theirs are marked stale instead.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress

import orjson
import structlog

from stream.config.root import Config
from stream.errors import BrokerError
from stream.mqtt.connection import connect
from stream.readings.topics import decode_level
from stream.service.live_engine import LiveEngine
from stream.service.worker import as_stale

log = structlog.get_logger()

_QUIET, _MOST_LIVE = 0.5, 1000
"""The retained messages have all come after so many seconds, or new messages, without one.

Until then the broker sends us all that we publish, which doubles its work in a backlog.
"""


async def clear_leftovers(config: Config, engine: LiveEngine, publish: Callable[[str, bytes, bool], None]) -> bool:
    """Of the entities that do not exist. Returns whether that is done, or is to be tried at the next connection."""
    if config.instance:  # The other instances' entities are on the same topics.
        return True
    cleared: set[str] = set()
    kept: set[str] = set()
    try:
        # A broker may send only some of many retained messages, so we ask until nothing new comes.
        while found := _left_over(await _retained(config), cleared | kept, config, engine):
            for topic, payload in found.items():
                name, _, *view = topic.removeprefix(f"{config.prefix}/").split("/")
                if name not in engine.stopped:
                    cleared.add(topic)
                    publish(topic, b"", True)
                    continue
                kept.add(topic)
                if not view:
                    with suppress(orjson.JSONDecodeError, TypeError):  # It is no estimate.
                        publish(topic, as_stale(payload), True)
    except BrokerError as error:
        log.warning("cannot look for estimates that an earlier store left retained", cause=str(error))
        return False
    if cleared:
        log.warning("estimates that an earlier store left retained are cleared", topics=len(cleared))
    return not kept


def _left_over(retained: dict[str, bytes], done: set[str], config: Config, engine: LiveEngine) -> dict[str, bytes]:
    return {topic: retained[topic] for topic in retained.keys() - done if _is_left_over(topic, config, engine)}


def _is_left_over(topic: str, config: Config, engine: LiveEngine) -> bool:
    name, *levels = topic.removeprefix(f"{config.prefix}/").split("/")
    estimator = engine.estimators.get(name)
    return bool(levels) and estimator is not None and decode_level(levels[0]) not in estimator.entities


async def _retained(config: Config) -> dict[str, bytes]:
    """On a connection of its own, since the service's session must not be subscribed to its own output."""
    topics: dict[str, bytes] = {}
    live = 0
    async with connect(config.broker) as link:
        await link.request([f"{config.prefix}/{name}/#" for name in config.estimators])
        with suppress(TimeoutError):
            async with asyncio.timeout(_QUIET) as quiet:
                while live < _MOST_LIVE:
                    messages = (await link.receive()).messages
                    live += len(messages)
                    if retained := [each for each in messages if each.retained]:
                        topics |= {each.topic: each.payload for each in retained}
                        live = 0
                        quiet.reschedule(asyncio.get_running_loop().time() + _QUIET)
    return topics
