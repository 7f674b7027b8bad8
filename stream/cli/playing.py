"""Plays a scenario's feed, and lets the scenario hear what is published in answer."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

import orjson

from simulators.base import Scenario, Sent
from simulators.feed import Step
from stream.config.broker import Broker
from stream.config.loading import load_config
from stream.engine.engine import Engine
from stream.estimators.output import Publication, Request
from stream.mqtt.connection import stay_connected
from stream.mqtt.link import Link
from stream.readings.messages import Message
from stream.readings.topics import TopicPattern
from stream.recordings.replay import run_routes

START = 1_767_225_600.0
"""2026-01-01 UTC, so that a seed fixes a recording's every byte."""
_MOST_IN_FLIGHT = 40
_GIVEN_UP_AFTER = 5.0


def as_bytes(sent: Sent) -> bytes:
    if sent.encode:
        return sent.encode(sent.payload)
    if isinstance(sent.payload, str):
        return sent.payload.encode()
    return orjson.dumps(sent.payload, option=orjson.OPT_SERIALIZE_NUMPY)


def _tell(scenario: Scenario, topic: str, payload: bytes) -> None:
    with suppress(orjson.JSONDecodeError):  # a cleared topic, or a picture
        scenario.hear(topic, payload if scenario.binary else orjson.loads(payload))


def answered(scenario: Scenario, feed: Iterable[Step], start: float = START) -> Iterator[Step]:
    """The feed until the scenario has finished. One that listens is answered by an engine in this process."""
    engine = Engine(load_config(scenario.config_file())) if scenario.listens else None
    patterns = [TopicPattern(pattern) for pattern in scenario.listens]
    for elapsed, sent in feed:
        yield elapsed, sent
        if engine:
            now = start + elapsed
            output = engine.process([Message(each.topic, as_bytes(each), now) for each in sent], tick=now)
            answers: list[Publication | Request] = [*run_routes(output).publications, *output.requests]
            for publication in answers:
                if any(pattern.match(publication.topic) is not None for pattern in patterns):
                    _tell(scenario, publication.topic, publication.payload)
        if scenario.finished:
            return


class Brake:
    """Holds up the scenarios that share it while their consumer is behind, so that the truth cannot run ahead."""

    def __init__(self, received: Callable[[], int]) -> None:
        self._received = received
        self._sent = 0

    async def after_sending(self, count: int) -> float:
        """Waits if need be, and returns for how many seconds."""
        self._sent += count
        began = time.monotonic()
        while self._sent - self._received() > _MOST_IN_FLIGHT:
            await asyncio.sleep(0.02)
            if time.monotonic() - began > _GIVEN_UP_AFTER:
                self._sent = self._received()
        return time.monotonic() - began


class _Finished(Exception):
    """The feed has all been sent."""


async def play(scenario: Scenario, feed: Iterable[Step], broker: Broker, brake: Brake | None = None) -> None:
    """Sends each step when it is due, at QoS 1. After a lost connection it sends again what was not acknowledged."""
    clock, steps = asyncio.get_running_loop().time, iter(feed)
    began, previous = clock(), 0.0
    unsent: deque[Sent] = deque()
    in_flight: dict[int, Sent] = {}

    async def send(link: Link) -> None:
        while unsent:
            await link.until(lambda: len(link.unacknowledged) < link.window and not link.lost)
            each = unsent.popleft()
            in_flight[link.queue_reliably(each.topic, as_bytes(each), retain=False)] = each
            link.write_soon()

    async def use(link: Link) -> None:
        nonlocal began, previous
        unsent.extendleft(reversed(in_flight.values()))
        in_flight.clear()
        link.on_acknowledged = lambda packet_id, _: in_flight.pop(packet_id)
        if scenario.listens:
            await link.listen(scenario.listens)
        await send(link)
        began = clock() - previous  # The scenario stands still while there is no connection.
        for elapsed, sent in steps:
            await asyncio.sleep(began + elapsed - clock())
            interval, previous = elapsed - previous, elapsed
            unsent.extend(sent)
            await send(link)
            if brake:
                began += await brake.after_sending(len(sent))
            if scenario.listens:
                # The next step is taken as soon as this one is sent, so give the answer time to come.
                await asyncio.sleep(0.8 * interval)
                if link.waiting:
                    for message in (await link.receive()).messages:
                        _tell(scenario, message.topic, message.payload)
        await link.flush()
        raise _Finished

    with suppress(_Finished):
        await stay_connected(broker, None, use, patient=False)
