"""Joins discovery to the running service."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager

from stream.config.home_assistant import HomeAssistant
from stream.integrations.home_assistant.discovery import Discovery, Retained
from stream.readings.messages import Message
from stream.service.service import Service


@asynccontextmanager
async def announce(service: Service, settings: HomeAssistant) -> AsyncIterator[None]:
    """Enter it before the service runs."""
    discovery, wanted_again = Discovery(service.config, settings), asyncio.Event()

    def send(messages: Iterable[Retained]) -> None:
        for topic, payload in messages:
            service.publish(topic, payload, retain=True)

    def on_status(message: Message) -> None:
        if message.payload == b"online":
            wanted_again.set()

    def on_announcement(message: Message) -> None:
        if message.retained:
            entities = {name: estimator.entities for name, estimator in service.engine.estimators.items()}
            send(discovery.clear_if_gone(message.payload, entities))

    async def announce_all() -> None:
        while await wanted_again.wait():
            wanted_again.clear()
            discovery.forget()
            for chunk in service.engine.current():
                send(discovery.follow(chunk))
                await service.drained()

    service.observers.append(lambda out: send(discovery.follow(out.publications)))
    service.on_connect.append(wanted_again.set)
    service.listen(discovery.birth_topic, on_status)
    service.listen(discovery.announcements, on_announcement)
    task = asyncio.create_task(announce_all())
    try:
        yield
    finally:
        task.cancel()
