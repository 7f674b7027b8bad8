"""A stream of bytes to the broker, over TCP, TLS or a websocket, as an asyncio transport."""

import asyncio
import ssl
from collections import deque
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from stream.config.broker import Broker
from stream.errors import ConfigError

if TYPE_CHECKING:
    import aiohttp

WRITE_AHEAD = 1024 * 1024
"""With more than this unsent, the protocol is told to pause."""


async def open_transport(broker: Broker, protocol: asyncio.Protocol) -> None:
    """Raises `OSError` if the broker cannot be reached."""
    context = _tls_context(broker) if broker.tls else None
    if broker.websocket_path:
        await _open_websocket(broker, context, protocol)
    else:
        loop = asyncio.get_running_loop()
        transport, _ = await loop.create_connection(lambda: protocol, broker.host, broker.port, ssl=context)
        transport.set_write_buffer_limits(WRITE_AHEAD)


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
            password = broker.key_password.get_secret_value() if broker.key_password else ""
            context.load_cert_chain(broker.certificate, broker.key, password)
        except OSError as error:
            cause = "not a PEM certificate with its key, or the key_password is wrong"
            raise ConfigError(f"{broker.certificate}: {cause} ({error.strerror})") from None
    return context


async def _open_websocket(broker: Broker, context: ssl.SSLContext | None, protocol: asyncio.Protocol) -> None:
    import aiohttp
    from yarl import URL

    url = URL(f"{URL(broker.url).origin()}{broker.websocket_path}", encoded=True)
    session = aiohttp.ClientSession()
    try:
        socket = await session.ws_connect(url, protocols=["mqtt"], ssl=context or True, max_msg_size=0)
    except BaseException as error:
        await session.close()
        if isinstance(error, aiohttp.ClientError) and not isinstance(error, OSError):
            # Its own words hold the URL, whose query may be a token.
            raise OSError(f"no websocket there ({getattr(error, 'status', type(error).__name__)})") from None
        raise
    protocol.connection_made(_Websocket(session, socket, protocol))


class _Websocket(asyncio.Transport):
    def __init__(
        self,
        session: "aiohttp.ClientSession",
        socket: "aiohttp.ClientWebSocketResponse[Any]",
        protocol: asyncio.Protocol,
    ) -> None:
        super().__init__()
        self._socket, self._protocol = socket, protocol
        self._unsent, self._unsent_bytes = deque[bytes](), 0
        self._reading, self._written = asyncio.Event(), asyncio.Event()
        self._reading.set()
        self._pumps = [asyncio.create_task(self._read()), asyncio.create_task(self._write())]
        self._ending = asyncio.create_task(self._end(session))

    def write(self, data: bytes | bytearray | memoryview) -> None:
        self._unsent.append(bytes(data))
        self._unsent_bytes += len(data)
        self._written.set()
        if self._unsent_bytes > WRITE_AHEAD:
            self._protocol.pause_writing()

    def pause_reading(self) -> None:
        self._reading.clear()

    def resume_reading(self) -> None:
        self._reading.set()

    def can_write_eof(self) -> bool:
        return False

    def abort(self) -> None:
        for pump in self._pumps:
            pump.cancel()

    async def _read(self) -> None:
        async for frame in self._socket:
            if isinstance(frame.data, bytes):
                self._protocol.data_received(frame.data)
            await self._reading.wait()

    async def _write(self) -> None:
        with suppress(OSError):
            while await self._written.wait():
                self._written.clear()
                while self._unsent:
                    await self._socket.send_bytes(data := self._unsent.popleft())
                    self._unsent_bytes -= len(data)
                self._protocol.resume_writing()

    async def _end(self, session: "aiohttp.ClientSession") -> None:
        try:
            await asyncio.wait(self._pumps, return_when=asyncio.FIRST_COMPLETED)
        finally:
            self.abort()
            await session.close()
            self._protocol.connection_lost(None)
