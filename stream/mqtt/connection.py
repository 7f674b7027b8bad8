"""Connects to the broker that the config describes, and stays connected."""

import asyncio
import os
import random
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from itertools import chain
from typing import NoReturn

import structlog

from stream.config.base import format_duration
from stream.config.broker import Broker
from stream.errors import BrokerError
from stream.mqtt.codec import CONNACK, Login, reason_of
from stream.mqtt.link import Link
from stream.mqtt.refusals import RefusedTopics, Sent, escaped, safe_to_repeat
from stream.mqtt.transport import open_transport

log = structlog.get_logger()

_FIRST_RETRY, _SLOWEST_RETRY = 0.1, 10
_PATIENCE, _MQTT_5_PATIENCE = 10, 3
_SHORT_LIVED = 2 * _SLOWEST_RETRY
_PROBE_AFTER, _PROBE_PATIENCE, _PROBING = 3, 3, 30
_WRONG_PROTOCOL, _NO_RETAIN, _NO_QOS = 0x84, 0x9A, 0x9B


@dataclass(frozen=True, slots=True)
class Session:
    """Asks the broker to keep our subscriptions, and what arrives on them, while we are away."""

    client_id: str
    will: tuple[str, bytes] | None = None
    """A topic and a payload. It is retained and at QoS 1, as far as the broker allows."""
    kept: bool = True
    """If not, the broker ends whatever session it has under this id."""


def new_client_id() -> str:
    """Of the 23 letters and digits that every broker must accept."""
    return f"beliefs{os.urandom(8).hex()}"


def _login(broker: Broker, session: Session) -> Login:
    username, password = (
        None if each is None else each.get_secret_value() for each in (broker.username, broker.password)
    )
    expiry = int(broker.session_expiry) if session.kept else 0
    return Login(session.client_id, int(broker.keepalive), username, password, expiry, session.will)


async def _open(broker: Broker, session: Session, refused: RefusedTopics) -> Link:
    login, v5 = _login(broker, session), broker.protocol != "3.1.1"
    while True:
        link, may_fall_back = Link(v5, refused), v5 and broker.protocol == "auto"
        try:
            async with asyncio.timeout(_PATIENCE):
                await open_transport(broker, link)
                async with asyncio.timeout(_MQTT_5_PATIENCE if may_fall_back else None):
                    await link.log_in(login)
            if not (code := link.terms.reason_code):
                return link
            cause = reason_of(CONNACK, code)
        except (OSError, BrokerError) as error:
            code, cause = 0, _cause(error)
        except BaseException:
            link.abort()
            raise
        link.abort()
        if code == _NO_RETAIN and login.will_retain:
            login = replace(login, will_retain=False)
        elif code == _NO_QOS and login.will_qos:
            login = replace(login, will_qos=0)
        elif may_fall_back and link.reached and code in (0, _WRONG_PROTOCOL):
            v5 = False  # A broker that lacks MQTT 5 says so, hangs up, or never answers.
        else:
            break
    if "certificate verify failed" in cause:
        cause += "; give its authority's certificate as `ca`, and the host name that its own certificate has"
    elif link.reached and not code and not broker.tls:
        cause += "; if that port is for TLS, use mqtts:// or wss://"
    raise BrokerError(f"cannot connect to {broker.url}: {cause}")


def _cause(error: Exception) -> str:
    if isinstance(error, ConnectionError) and error.errno:
        return os.strerror(error.errno)
    return str(error) or "no answer"


@asynccontextmanager
async def connect(
    broker: Broker, session: Session | None = None, refused: RefusedTopics | None = None
) -> AsyncIterator[Link]:
    link = await _open(broker, session or Session(new_client_id(), kept=False), refused or RefusedTopics())
    try:
        yield link
    finally:
        try:
            with suppress(OSError):
                async with asyncio.timeout(2):
                    await link.log_out()
        finally:
            link.abort()


async def stay_connected(
    broker: Broker, session: Session | None, use: Callable[[Link], Awaitable[None]], *, patient: bool = True
) -> NoReturn:
    """Calls `use` with one connection after another, backing off while they fail, until it is cancelled.

    Unless it is `patient`, a failure of the very first attempt is raised.
    """
    loop, refused = asyncio.get_running_loop(), RefusedTopics()
    delay, last_cause, short_lived, known_limits = _FIRST_RETRY, "", 0, list[str]()
    while True:
        connected_at, cause = None, "the connection was closed"
        try:
            async with connect(broker, session, refused) as link:
                connected_at = loop.time()
                if session and (limits := _limits(link, broker)) != known_limits:
                    known_limits = limits
                    for limit in limits:
                        log.warning("the broker limits the guarantee", limit=limit)
                await use(link)
        except BrokerError as error:
            cause = str(error)
        if connected_at is not None:
            patient = True
            short_lived = short_lived + 1 if loop.time() - connected_at < _SHORT_LIVED else 0
            hint = {"hint": "does another client, such as a copy of this store, use our id?"}
            log.warning("connection lost", cause=cause, **(hint if short_lived > 3 or "taken over" in cause else {}))
            if short_lived >= _PROBE_AFTER and await _find_refused(broker, link):
                short_lived = _PROBE_AFTER - 1
            delay = delay if short_lived > 3 else _FIRST_RETRY
        elif not patient:
            raise BrokerError(cause)
        elif cause != last_cause:
            log.error("no connection; still trying", cause=cause)
        last_cause = cause
        await asyncio.sleep(delay * random.uniform(0.7, 1))
        delay = min(2 * delay, _SLOWEST_RETRY)


def _limits(link: Link, broker: Broker) -> list[str]:
    """What follows from the terms that the broker has set."""
    terms, limits = link.terms, []
    if not terms.retain:
        limits.append("it retains nothing, so a new subscriber gets an estimate only when it next changes")
    if not terms.qos:
        limits.append("it allows only QoS 0, so readings, segments and events in transit can be lost")
    if terms.session_expiry is not None and terms.session_expiry < int(broker.session_expiry):
        limits.append(f"it keeps readings for only {format_duration(terms.session_expiry)} while we are away")
    return limits


async def _find_refused(broker: Broker, lost: Link) -> bool:
    """Tries what a lost connection last published, on connections of its own. True if any of it was to blame."""
    suspects, refused, found = safe_to_repeat(chain.from_iterable(lost.unproven)), lost.refused, False
    with suppress(BrokerError, TimeoutError):
        async with asyncio.timeout(_PROBING):
            while (place := await _first_fatal(broker, suspects)) is not None:
                suspect, suspects = suspects[place], suspects[place + 1 :]
                if await _first_fatal(broker, [suspect]) is None:
                    continue
                ((topic, payload),), found = suspect.publications, True
                other = suspect._replace(publications=[(escaped(topic), payload)])
                if escaped(topic) != topic and await _first_fatal(broker, [other]) is None:
                    refused.escaping = True
                    log.warning(
                        "the broker hangs up on spaces or dots, so topics are now escaped", such_as=escaped(topic)
                    )
                    break
                refused.barred.add(topic)
                log.error(
                    "the broker hangs up on a topic, which is left out from now on", topic=topic, hint="see its ACL"
                )
    return found


async def _first_fatal(broker: Broker, suspects: list[Sent]) -> int | None:
    """Raises if the broker fails for some other reason, so that no topic is blamed for that."""
    if not suspects:
        return None
    async with connect(broker) as link:
        async with asyncio.timeout(_PROBE_PATIENCE):
            await link.round_trip()
        for place, (((topic, payload),), retain, reliable) in enumerate(suspects):
            try:
                async with asyncio.timeout(_PROBE_PATIENCE):
                    if reliable:
                        await link.deliver(topic, payload, retain)
                        await link.flush()
                    else:  # At QoS 1, a subscriber might get this estimate again after newer ones.
                        link.send([(topic, payload)], retain)
                    await link.round_trip()
            except BrokerError:
                return place
    return None
