"""A connection to the broker that the config describes, for the service and for commands."""

import asyncio
import math
import os
import random
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any, NoReturn

import aiomqtt
import structlog
from aiomqtt import ProtocolVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.subscribeoptions import SubscribeOptions
from pydantic import SecretStr

from stream.config.broker import Broker
from stream.errors import ConfigError
from stream.mqtt.wire import FAILURE, Batch, BrokerError, Wire
from stream.readings.commands import COMMAND_LEVEL

log = structlog.get_logger()

_PROTOCOLS = {"5": ProtocolVersion.V5, "3.1.1": ProtocolVersion.V311}
_RECEIVE_MAXIMUM = 16_384
_FIRST_RETRY, _SLOWEST_RETRY = 0.1, 10
_MQTT_5_PATIENCE = 3


@dataclass(frozen=True, slots=True)
class Session:
    """Asks the broker to keep our subscriptions, and what arrives on them, while we are away."""

    client_id: str
    will: aiomqtt.Will | None = None
    kept: bool = True
    """If not, the broker ends whatever session it has under this id."""


class Link(Wire):
    async def listen(self, filters: Sequence[str], *, own: bool = True) -> None:
        """Subscribes at QoS 1, or raises."""
        for topic, granted in zip(filters, await self.request(filters, own=own), strict=True):
            if granted is None:
                raise BrokerError(f"the broker refused a subscription to {topic}")

    async def request(self, filters: Sequence[str], *, own: bool = True) -> list[int | None]:
        """The QoS granted to each filter, or None. Without `own`, MQTT 5 does not send our publications back."""
        # Only so is a retained command known as such when it is first published. MQTT 3.1.1 cannot tell.
        wanted: list[Any] = [
            (
                topic,
                SubscribeOptions(qos=1, noLocal=not own, retainAsPublished=COMMAND_LEVEL in topic) if self.v5 else 1,
            )
            for topic in filters
        ]
        answers = await self._answered(self.subscribe(wanted, timeout=math.inf))
        return [answer.value if answer.value < FAILURE else None for answer in answers]

    async def forget(self, filters: Sequence[str]) -> None:
        await self._answered(self.unsubscribe(list(filters), timeout=math.inf))

    async def _answered(self, call: Awaitable[Any]) -> Any:
        """aiomqtt's calls do not notice a lost connection. No timeout would do: a backlog may come first."""
        task = asyncio.ensure_future(call)
        task.add_done_callback(lambda _: self.wake())
        try:
            await self.until(task.done)
            return task.result()
        except aiomqtt.MqttError as error:
            raise BrokerError(self.lost or str(error)) from None
        finally:
            task.cancel()

    async def receive(self) -> Batch:
        """All that has arrived, acknowledged at once. For that to wait, use `take` and `acknowledge`."""
        await self.until(lambda: self.waiting)
        batch = self.take()
        self.acknowledge(batch.packet_ids)
        self.write()
        return batch

    def send(self, publications: Iterable[tuple[str, bytes]], retain: bool = False) -> None:
        """At QoS 0."""
        self.queue(publications, retain)
        self.write()

    async def drained(self) -> None:
        await self.until(lambda: not (self.congested or self.lost))

    async def deliver(self, topic: str, payload: bytes, retain: bool = False) -> None:
        """At QoS 1. Waits only for room in the broker's window."""
        await self.until(lambda: len(self.unacknowledged) < self.window and not self.lost)
        self.queue_reliably(topic, payload, retain)
        self.write()

    async def flush(self) -> None:
        """Waits until the broker has acknowledged every QoS 1 publication."""
        await self.until(lambda: not self.unacknowledged)


def _reveal(secret: SecretStr | None) -> str | None:
    return None if secret is None else secret.get_secret_value()


def _tls_context(broker: Broker) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=broker.ca)
    except OSError as error:
        raise ConfigError(f"{broker.ca}: not a PEM certificate ({error.strerror})") from None
    if not broker.verify:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    if broker.certificate:
        try:
            # With no password at all, OpenSSL would ask for one on the terminal.
            context.load_cert_chain(broker.certificate, broker.key, _reveal(broker.key_password) or "")
        except OSError as error:
            cause = "not a PEM certificate with its key, or the key_password is wrong"
            raise ConfigError(f"{broker.certificate}: {cause} ({error.strerror})") from None
    return context


def _link(broker: Broker, session: Session | None, protocol: ProtocolVersion) -> Link:
    kept = session is not None and session.kept
    options: dict[str, Any] = {"clean_session": not kept}
    if protocol == ProtocolVersion.V5:
        properties: Any = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
        properties.ReceiveMaximum = _RECEIVE_MAXIMUM
        properties.SessionExpiryInterval = int(broker.session_expiry) if kept else 0
        options = {"clean_start": not kept, "properties": properties}
    return Link(
        broker.host,
        broker.port,
        protocol=protocol,
        identifier=session.client_id if session else new_client_id(),
        will=session.will if session else None,
        username=_reveal(broker.username),
        password=_reveal(broker.password),
        keepalive=int(broker.keepalive),
        tls_context=_tls_context(broker) if broker.tls else None,
        transport="websockets" if broker.websocket_path else "tcp",
        websocket_path=broker.websocket_path,
        **options,
    )


def new_client_id() -> str:
    """Of the 23 letters and digits that every broker must accept."""
    return f"beliefs{os.urandom(8).hex()}"


async def _open(broker: Broker, session: Session | None) -> Link:
    for name in _PROTOCOLS if broker.protocol == "auto" else [broker.protocol]:
        link = _link(broker, session, _PROTOCOLS[name])
        if broker.protocol == "auto" and link.v5:
            link.timeout = _MQTT_5_PATIENCE
        try:
            return await link.__aenter__()
        except aiomqtt.MqttError as error:
            # A broker that lacks MQTT 5 says so, hangs up, or never answers.
            answer = getattr(error, "rc", None)
            worth_another = link.reached if answer is None else answer == "Unsupported protocol version"
            cause = str(answer or error)
            link.abort()
            if not worth_another:
                break
        except BaseException:
            link.abort()
            raise
    if "certificate verify failed" in cause:
        cause += "; give its authority's certificate as `ca`, and the host name that its own certificate has"
    elif link.reached and answer is None and not broker.tls:
        cause += "; if that port is for TLS, use mqtts:// or wss://"
    raise BrokerError(f"cannot connect to {broker.url}: {cause}")


@asynccontextmanager
async def connect(broker: Broker, session: Session | None = None) -> AsyncIterator[Link]:
    link = await _open(broker, session)
    try:
        yield link
    finally:
        try:
            with suppress(TimeoutError, aiomqtt.MqttError):
                async with asyncio.timeout(2):
                    await link.__aexit__(None, None, None)
        finally:
            link.abort()


def _heed_cancellation() -> None:
    """aiomqtt waits with `asyncio.wait_for`, which in Python 3.11 loses a cancellation that comes with the answer."""
    if (task := asyncio.current_task()) and task.cancelling():
        raise asyncio.CancelledError


async def stay_connected(
    broker: Broker, session: Session | None, use: Callable[[Link], Awaitable[None]], *, patient: bool = True
) -> NoReturn:
    """Calls `use` with one connection after another, backing off while they fail, until it is cancelled.

    Unless it is `patient`, a failure of the very first attempt is raised.
    """
    loop = asyncio.get_running_loop()
    delay, last_cause, short_lived = _FIRST_RETRY, "", 0
    while True:
        connected_at = None
        try:
            async with connect(broker, session) as link:
                _heed_cancellation()
                connected_at = loop.time()
                await use(link)
        except BrokerError as error:
            cause = str(error)
        _heed_cancellation()
        if connected_at is not None:
            patient = True
            short_lived = short_lived + 1 if loop.time() - connected_at < 2 * _SLOWEST_RETRY else 0
            delay = delay if short_lived > 3 else _FIRST_RETRY
            hint = {"hint": "does another client, such as a copy of this store, use our id? Does an ACL bar a topic?"}
            log.warning("connection lost", cause=cause, **(hint if short_lived > 3 or "taken over" in cause else {}))
        elif not patient:
            raise BrokerError(cause)
        elif cause != last_cause:
            log.error("no connection; still trying", cause=cause)
        last_cause = cause
        await asyncio.sleep(delay * random.uniform(0.7, 1))
        delay = min(2 * delay, _SLOWEST_RETRY)
