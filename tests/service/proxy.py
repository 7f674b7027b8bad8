"""A TCP relay on loopback that can be made to fail."""

import asyncio
import threading

from tests.brokers import Running, wait_for


class Proxy(Running):
    def __init__(self, target_port, tls=None):
        self.target_port, self.tls, self.port = target_port, tls, None
        self.swallow_upstream = False  # The broker hears nothing, as when a link fails in one direction first.
        self.stall_upstream = False  # The client's writes back up, as with a slow broker.
        self.stall_downstream = False
        self.writers = set()
        self.thread = threading.Thread(target=asyncio.run, args=[self._serve()], daemon=True)
        self.thread.start()
        self.url = f"mqtt://127.0.0.1:{wait_for(lambda: self.port)}"

    async def _serve(self):
        self.loop, self.stopping = asyncio.get_running_loop(), asyncio.Event()
        server = await asyncio.start_server(self._relay, "127.0.0.1", 0, ssl=self.tls)
        self.port = server.sockets[0].getsockname()[1]
        await self.stopping.wait()
        server.close()
        await self._cut()

    async def _relay(self, near_reader, near_writer):
        try:
            far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self.target_port)
        except OSError:
            near_writer.close()
            return
        self.writers |= {near_writer, far_writer}
        await asyncio.gather(self._copy(near_reader, far_writer, True), self._copy(far_reader, near_writer, False))
        self.writers -= {near_writer, far_writer}

    async def _copy(self, reader, writer, upstream):
        try:
            while data := await reader.read(65536):
                while self.stall_upstream if upstream else self.stall_downstream:  # noqa: ASYNC110
                    await asyncio.sleep(0.01)
                if not (upstream and self.swallow_upstream):
                    writer.write(data)
                    await writer.drain()
        except OSError:
            pass
        writer.close()

    async def _cut(self):
        for writer in list(self.writers):
            writer.transport.abort()
        await asyncio.sleep(0.01)
        self.swallow_upstream = self.stall_upstream = self.stall_downstream = False

    def cut(self):
        asyncio.run_coroutine_threadsafe(self._cut(), self.loop).result()

    def stop(self):
        self.loop.call_soon_threadsafe(self.stopping.set)
        self.thread.join()
