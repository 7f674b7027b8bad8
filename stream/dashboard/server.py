"""The web server: its routes, and its start and end."""

import asyncio
import errno
import logging
import time
from collections.abc import AsyncIterator, Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypeVar

import orjson
import structlog
from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Handler
from prometheus_client.aiohttp import make_aiohttp_handler

from stream.config.dashboard import Dashboard
from stream.dashboard.access import browser_headers, guard
from stream.dashboard.live import Viewers
from stream.dashboard.metrics import registry_for
from stream.dashboard.queries import Answer, Query
from stream.dashboard.views import Truth, Views
from stream.errors import BeliefstreamError
from stream.service.service import Service
from stream.store.database import StoreError

_STATIC = Path(__file__).parent / "static"
# The system's own table of types is not to be trusted: on Windows it may call a script plain text.
_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_READERS = 2

Result = TypeVar("Result")

# The error about a malformed request quotes it, and it may hold the token. Its sender is told what was wrong.
_server_log = logging.getLogger(__name__)
_server_log.addFilter(lambda record: not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError)))


@asynccontextmanager
async def serve_dashboard(service: Service, truth: Truth | None = None) -> AsyncIterator[str]:
    """Serves the dashboard where the service's config says, and gives its URL."""
    settings = service.config.dashboard or Dashboard()
    views = Views(service, settings, truth)
    application = _application(service, settings, views)
    runner = web.AppRunner(
        application, logger=_server_log, access_log=None, handler_cancellation=True, shutdown_timeout=0.5
    )
    await runner.setup()
    service.observers.append(views.observe)
    service.on_reload.append(views.reloaded)
    try:
        try:
            await web.TCPSite(runner, settings.host, settings.port).start()
        except OSError as error:
            raise BeliefstreamError(_cannot_listen(settings, error)) from None
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(settings.host, settings.host)
        url = f"http://{f'[{host}]' if ':' in host else host}:{runner.addresses[0][1]}/"
        structlog.get_logger().info("dashboard", url=url)
        yield url
    finally:
        service.observers.remove(views.observe)
        service.on_reload.remove(views.reloaded)
        await runner.cleanup()


def _cannot_listen(settings: Dashboard, error: OSError) -> str:
    way_out = "or write `dashboard: false` to run without it"
    if error.errno == errno.EADDRINUSE:
        return (
            f"the dashboard's port {settings.port} is taken, perhaps by another beliefstream. Stop that program, "
            f"choose another port in the config, such as `dashboard: {settings.port % 65_535 + 1}`, {way_out}"
        )
    return (
        f"the dashboard cannot listen on {settings.host}, port {settings.port}: {error.strerror}. "
        f"Give `dashboard` an address of this machine and a port above 1023, {way_out}"
    )


def _application(service: Service, settings: Dashboard, views: Views) -> web.Application:
    viewers, headers = Viewers(), browser_headers(settings)
    readers = ThreadPoolExecutor(_READERS, "history")

    async def healthy(_: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def ready(_: web.Request) -> web.Response:
        return web.Response(text="ready\n") if service.ready else web.Response(text="not ready\n", status=503)

    async def estimate(request: web.Request) -> web.Response:
        if found := service.engine.estimate(request.match_info["estimator"], request.match_info["entity"]):
            return web.Response(body=_json(found), content_type="application/json")
        raise web.HTTPNotFound(text="there is no such estimator or entity\n")

    def every(_: Query) -> Iterable[str]:
        return service.config.estimators

    def chosen(query: Query) -> Iterable[str]:
        return [query["estimator"]] if query.get("estimator") else every(query)

    def shown(view: Callable[[Query], Answer], looks_into: Callable[[Query], Iterable[str]] = chosen) -> Handler:
        """The estimators that it `looks_into` are kept between two batches while it does."""

        async def build(query: Query, live: bool) -> tuple[bytes, float]:
            async with service.engine.holding(looks_into(query)):
                answer, cost = _timed(lambda: view(query))
            more = {"health": views.health(query)} if live else {}
            if callable(answer):
                body, rest = await asyncio.wrap_future(readers.submit(_timed, lambda: _json(answer() | more)))
            else:
                body, rest = _timed(lambda: _json(answer | more))
            return body, cost + rest

        async def handle(request: web.Request) -> web.StreamResponse:
            query = {**request.query, **request.match_info}
            if request.method == "GET" and request.headers.get("Accept") == "text/event-stream":
                return await viewers.push(request, lambda: build(query, live=True))
            return web.Response(body=(await build(query, live=False))[0], content_type="application/json")

        return handle

    async def totals(request: web.Request) -> web.Response:
        read = await views.history.totals({**request.query, **request.match_info})
        return await asyncio.wrap_future(readers.submit(read))

    async def add_headers(_: web.Request, response: web.StreamResponse) -> None:
        response.headers.update(headers)
        response.headers.setdefault("Cache-Control", "no-store")

    async def end_streams(_: web.Application) -> None:
        viewers.close()
        readers.shutdown(wait=False, cancel_futures=True)

    application = web.Application(middlewares=[guard(settings), _explained])
    application.on_response_prepare.append(add_headers)
    application.on_shutdown.append(end_streams)
    application.add_routes(
        [
            web.get("/healthz", healthy),
            web.get("/readyz", ready),
            web.get("/metrics", make_aiohttp_handler(registry_for(service))),
            web.get("/api/health", shown(views.health, lambda _: ())),
            web.get("/api/problems", shown(views.problems, every)),
            web.get("/api/estimates", shown(views.entities)),
            web.get("/api/estimates/{estimator:[^/]+}", shown(views.entities)),
            web.get("/api/estimates/{estimator:[^/]+}/{entity:.+}", estimate),
            web.get("/api/summary", shown(views.summary)),
            web.get("/api/alerts", shown(views.alerts)),
            web.get("/api/history/{estimator:[^/]+}", shown(views.history.fleet)),
            web.get("/api/history/{estimator:[^/]+}/{entity:.+}", shown(views.history.entity)),
            web.get("/api/totals", totals),
            web.get("/api/totals/{estimator:[^/]+}", totals),
            web.get("/views/overview", shown(views.overview, every)),
            web.get("/views/entity", shown(views.entity)),
            web.get("/", _file(_STATIC / "index.html")),
            web.get("/static/plotly.js", _file(_chart_bundle())),
            *[web.get(f"/static/{path.name}", _file(path)) for path in _STATIC.iterdir() if path.suffix in _TYPES],
        ]
    )
    return application


@web.middleware
async def _explained(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except StoreError as error:
        raise web.HTTPServiceUnavailable(text=f"{error}\n") from None
    except BeliefstreamError as error:
        raise web.HTTPBadRequest(text=f"{error}\n") from None


def _timed(function: Callable[[], Result]) -> tuple[Result, float]:
    start = time.thread_time()
    return function(), time.thread_time() - start


def _json(value: Any) -> bytes:
    return orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY)


def _file(path: Path) -> Handler:
    headers = {"Content-Type": f"{_TYPES[path.suffix]}; charset=utf-8", "Cache-Control": "no-cache"}

    async def handle(_: web.Request) -> web.FileResponse:
        return web.FileResponse(path, headers=headers)

    return handle


def _chart_bundle() -> Path:
    """Found without importing plotly, of which nothing else is needed."""
    spec = find_spec("plotly")
    if spec is None or spec.origin is None:
        raise BeliefstreamError("the dashboard needs the package plotly: install it, or write `dashboard: false`")
    return Path(spec.origin).parent / "package_data" / "plotly.min.js"
