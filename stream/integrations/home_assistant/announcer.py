"""Joins discovery to the running service."""

import asyncio
import time
from collections.abc import AsyncIterator, Collection, Iterable
from contextlib import ExitStack, asynccontextmanager
from functools import partial

from stream.config.home_assistant import HomeAssistant
from stream.engine.engine import Engine
from stream.estimators.base import EventTotals
from stream.estimators.output import Output, Publication
from stream.integrations.home_assistant.discovery import Discovery, Retained, layouts_of
from stream.integrations.home_assistant.echoes import Echoes, PlainIds, find_plain_ids, reads_back
from stream.integrations.home_assistant.relay import EventRelay, SavedEvents
from stream.readings.messages import Message
from stream.service.service import Service

_PLAIN_IDS, _EVENTS = "home_assistant_ids", "home_assistant_events"
_AT_ONCE = 256
"""Entities that are dealt with before the loop may do something else."""
_TRIES_APART = 0.25


@asynccontextmanager
async def announce(service: Service) -> AsyncIterator[None]:
    """Follows the service through reloads, for as long as its config has `home_assistant`."""
    announcer = Announcer(service)
    with ExitStack() as stack:
        for observers in service.observers, service.on_republish:
            observers.append(announcer.observe)
            stack.callback(observers.remove, announcer.observe)
        for callbacks, callback in (
            (service.on_connect, announcer.connected),
            (service.on_reload, announcer.reloaded),
            (service.on_estimator_stopped, announcer.estimator_stopped),
        ):
            callbacks.append(callback)
            stack.callback(callbacks.remove, callback)
        stack.callback(announcer.close)
        yield


class Announcer:
    """Keeps Home Assistant's devices in step with the service's entities."""

    def __init__(self, service: Service) -> None:
        self._service, self._relay = service, EventRelay(service.kept(_EVENTS, SavedEvents) or SavedEvents())
        self._monotonic_began = time.time() - time.monotonic()
        self._wanted_again, self._events_came = asyncio.Event(), asyncio.Event()
        self._listening = ExitStack()
        self._connections = service.stats.connections or 1
        assert service.config.home_assistant
        self._configure(service.config.home_assistant)
        self._tasks = [asyncio.create_task(each) for each in (self._announce_all(), self._follow_events())]

    def _configure(self, settings: HomeAssistant) -> None:
        service, echoes = self._service, self._find_echoes(settings)
        service.sift = echoes.without if echoes else None
        self._discovery = discovery = Discovery(service.config, settings, echoes)
        self._known = {name: set(self._entities()[name]) for name in discovery.totals_due}
        """The entities whose events Home Assistant is subscribed to."""
        self._listening.close()
        self._listening.callback(service.listen(discovery.birth_topic, self._on_status))
        self._listening.callback(service.listen(discovery.announcements, self._on_announcement))
        if service.ready:
            self._wanted_again.set()

    def _find_echoes(self, settings: HomeAssistant) -> Echoes | None:
        service = self._service
        kept = service.kept(_PLAIN_IDS, list[PlainIds]) or []
        plain = []
        if reads_back(service.config):
            plain = kept or [find_plain_ids(layouts_of(service.config, settings).values(), self._entities())]
        if plain != kept:
            service.keep(_PLAIN_IDS, plain)
        return Echoes(service.config, *plain) if plain else None

    def _entities(self) -> dict[str, Collection[str]]:
        return {name: estimator.entities for name, estimator in self._service.engine.estimators.items()}

    def _now(self) -> float:
        return self._monotonic_began + time.monotonic()

    def close(self) -> None:
        self._service.sift = None
        self._listening.close()
        for task in self._tasks:
            task.cancel()

    def reloaded(self) -> None:
        if settings := self._service.config.home_assistant:
            earlier, entities = self._discovery, self._entities()
            self._configure(settings)
            for topic, announcement in earlier.superseded_by(self._discovery):
                self._send(self._discovery.tidy(topic, announcement, entities))

    def connected(self) -> None:
        self._notice_reconnection()
        self._wanted_again.set()
        self._events_came.set()

    def estimator_stopped(self) -> None:
        for name in self._service.engine.stopped:
            self._send(self._discovery.mark_stale(name))

    def _notice_reconnection(self) -> None:
        if self._service.stats.connections > self._connections:
            self._connections = self._service.stats.connections
            self._relay.reconnected(self._now())

    def observe(self, out: Output) -> None:
        discovery, now, held = self._discovery, self._now(), len(self._relay)
        self._send(discovery.follow(out.publications))
        for each in out.publications if self._known else ():
            if (known := self._known.get(each.estimator)) is None:
                continue
            if not each.payload:
                known.discard(each.entity)
            elif each.entity not in known:
                known.add(each.entity)
                self._relay.device_added(self._event_topic(each), now)
            if each.kind == "event" and discovery.shows(each.estimator, each.entity):
                self._relay.add(self._event_topic(each), each.payload, now)
        self._keep_events(held)
        if any(discovery.totals_due.values()):
            self._events_came.set()

    def _keep_events(self, held_before: int) -> None:
        if len(self._relay) != held_before:
            self._service.keep(_EVENTS, self._relay.save())

    def _event_topic(self, publication: Publication) -> str:
        return f"{self._discovery.layouts[publication.estimator].state_topic(publication.entity)}/event"

    def _send(self, messages: Iterable[Retained], retain: bool = True) -> None:
        for topic, payload in messages:
            self._service.publish(topic, payload, retain)

    def _on_status(self, message: Message) -> None:
        self._notice_reconnection()
        if message.payload in (b"online", b"offline"):
            self._relay.status_heard(message.payload == b"online", self._now())
        if message.payload == b"online":
            self._wanted_again.set()

    def _on_announcement(self, message: Message) -> None:
        if message.retained:
            self._send(self._discovery.tidy(message.topic, message.payload, self._entities()))

    async def _announce_all(self) -> None:
        service = self._service
        while await self._wanted_again.wait():
            self._wanted_again.clear()
            self._discovery.forget()
            for chunk in service.engine.current():
                for start in range(0, len(chunk), _AT_ONCE):
                    # Since the chunk was made, an entity may have gone, or been announced with a newer estimate.
                    discovery, entities = self._discovery, self._entities()
                    due = [
                        each
                        for each in chunk[start : start + _AT_ONCE]
                        if each.entity in entities.get(each.estimator, ())
                        and not discovery.is_announced(each.estimator, each.entity)
                    ]
                    self._send(discovery.follow(due))
                    self._events_came.set()
                    await service.drained()

    async def _follow_events(self) -> None:
        """The totals go first, so that an automation that an event fires finds them up to date."""
        while await self._events_came.wait():
            self._events_came.clear()
            await self._send_totals()
            self._notice_reconnection()
            if self._service.connected:
                held = len(self._relay)
                self._send(self._relay.take_due(self._now()), retain=False)
                self._keep_events(held)
            if self._relay:
                await asyncio.sleep(_TRIES_APART)
                self._events_came.set()

    async def _send_totals(self) -> None:
        discovery = self._discovery
        for name, waiting in discovery.totals_due.items():
            due, discovery.totals_due[name] = list(waiting), set()
            for start in range(0, len(due), _AT_ONCE):
                found = await self._service.engine.read(name, partial(_totals, name, due[start : start + _AT_ONCE]))
                self._send(discovery.totals(name, *each) for each in found if discovery.is_announced(name, each[0]))
                await self._service.drained()


def _totals(name: str, entities: list[str], engine: Engine) -> list[tuple[str, EventTotals]]:
    if (estimator := engine.estimators.get(name)) is None:
        return []
    entities = [entity for entity in entities if entity in estimator.entities]
    return list(zip(entities, estimator.event_totals(entities), strict=True))
