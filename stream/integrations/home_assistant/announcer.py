"""Joins discovery to the running service."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from contextlib import ExitStack, asynccontextmanager

from stream.config.home_assistant import HomeAssistant
from stream.estimators.output import Output
from stream.integrations.home_assistant.discovery import Discovery, Retained
from stream.readings.messages import Message
from stream.service.service import Service


@asynccontextmanager
async def announce(service: Service, settings: HomeAssistant) -> AsyncIterator[None]:
    """For the service's present config. After a reload, leave it and enter it again."""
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

    def observe(out: Output) -> None:
        send(discovery.follow(out.publications))

    with ExitStack() as stack:
        service.observers.append(observe)
        stack.callback(service.observers.remove, observe)
        service.on_connect.append(wanted_again.set)
        stack.callback(service.on_connect.remove, wanted_again.set)
        stack.callback(service.listen(discovery.birth_topic, on_status))
        stack.callback(service.listen(discovery.announcements, on_announcement))
        stack.callback(asyncio.create_task(announce_all()).cancel)
        if service.ready:
            wanted_again.set()
        yield
