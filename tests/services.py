import asyncio
import threading

import pytest
from structlog.testing import capture_logs

from stream import parse_config
from stream.service.service import Service
from tests.brokers import PATIENCE, wait_for


class Threaded:
    """The service on a thread of this process, which starts far sooner than a new one."""

    def __init__(self, config, prepare):
        self.service = self.error = None
        self.thread = threading.Thread(target=asyncio.run, args=[self._run(config, prepare)], daemon=True)
        self.thread.start()
        wait_for(lambda: self.service or self.error)

    async def _run(self, config, prepare):
        self.loop = asyncio.get_running_loop()
        try:
            service = Service(config)
            prepare(service)
            self.stats, self.service = service.stats, service
            await service.run()
        except Exception as error:
            self.error = error

    def call(self, function):
        """Runs it on the service's loop, and awaits it if need be."""

        async def call():
            result = function(self.service)
            return await result if asyncio.iscoroutine(result) else result

        return asyncio.run_coroutine_threadsafe(call(), self.loop).result(PATIENCE)

    def wait_ready(self):
        wait_for(lambda: self.error or (self.service.ready and not self.service.engine.catching_up), what="the service")
        if self.error:
            raise self.error

    def stop(self):
        if self.thread.is_alive():
            self.loop.call_soon_threadsafe(self.service.stop)
            self.thread.join(PATIENCE)


@pytest.fixture
def logs():
    """Gives the entries so far with an event's name."""
    with capture_logs() as entries:
        yield lambda event: [entry for entry in entries[:] if entry["event"] == event]


@pytest.fixture
def start(tmp_path, logs):
    started = []

    def start(broker, estimators, *, wait=True, prepare=lambda service: None, **settings):
        settings |= {"broker": getattr(broker, "url", broker), "dashboard": False, "estimators": estimators}
        started.append(Threaded(parse_config(settings, tmp_path), prepare))
        if wait:
            started[-1].wait_ready()
        return started[-1]

    yield start
    for each in started:
        each.stop()
