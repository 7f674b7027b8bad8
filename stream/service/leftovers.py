"""Clears what an earlier store left retained at the broker, which would otherwise stand as if it were current."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

import structlog

from stream.config.root import Config
from stream.errors import BrokerError
from stream.mqtt.connection import connect
from stream.readings.topics import decode_level
from stream.service.live_engine import LiveEngine

log = structlog.get_logger()

_QUIET = 0.5


async def clear_leftovers(config: Config, engine: LiveEngine, publish: Callable[[str, bytes, bool], None]) -> bool:
    """Of the entities that do not exist. Returns whether that is done, or is to be tried at the next connection."""
    if config.instance:  # The other instances' entities are on the same topics.
        return True
    cleared: set[str] = set()
    try:
        # A broker may send only some of many retained messages, so we ask until nothing new comes.
        while found := [topic for topic in await _retained(config) - cleared if _is_left_over(topic, config, engine)]:
            for topic in found:
                publish(topic, b"", True)
            cleared.update(found)
    except BrokerError as error:
        log.warning("cannot look for estimates that an earlier store left retained", cause=str(error))
        return False
    if cleared:
        log.warning("estimates that an earlier store left retained are cleared", topics=len(cleared))
    return True


def _is_left_over(topic: str, config: Config, engine: LiveEngine) -> bool:
    name, *levels = topic.removeprefix(f"{config.prefix}/").split("/")
    estimator = engine.estimators.get(name)
    return bool(levels) and estimator is not None and decode_level(levels[0]) not in estimator.entities


async def _retained(config: Config) -> set[str]:
    """On a connection of its own, since the service's session must not be subscribed to its own output."""
    topics = set()
    async with connect(config.broker) as link:
        await link.request([f"{config.prefix}/{name}/#" for name in config.estimators])
        with suppress(TimeoutError):
            async with asyncio.timeout(_QUIET) as quiet:
                while True:
                    if retained := [each.topic for each in (await link.receive()).messages if each.retained]:
                        topics.update(retained)
                        quiet.reschedule(asyncio.get_running_loop().time() + _QUIET)
    return topics
