"""The web server: its routes, and its start and end."""

import asyncio
import errno
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, closing
from pathlib import Path
from typing import Any

import structlog
from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Handler
from prometheus_client.aiohttp import make_aiohttp_handler

from stream.config.dashboard import Dashboard
from stream.dashboard.access import MAY_LOOK, browser_headers, guard
from stream.dashboard.actions import Actions
from stream.dashboard.live import Changes, Viewers
from stream.dashboard.metrics import registry_for
from stream.dashboard.operators import Operators, operator_token
from stream.dashboard.queries import Query
from stream.dashboard.searches import position
from stream.dashboard.views import Truth, Views
from stream.dashboard.work import Work, as_json
from stream.errors import BeliefstreamError
from stream.service.service import Service
from stream.store.database import StoreError

_STATIC = Path(__file__).parent / "static"
# The system's own table of types is not to be trusted: on Windows it may call a script plain text.
_TYPES = {
    ".html": "text/html",
    ".js": "text/javascript",
    ".css": "text/css",
    ".svg": "image/svg+xml",
    ".txt": "text/plain",
}
_READERS = 2
_DEMO_HASTE = 6
"""The demo runs faster than life, and has nothing better to do than to draw."""

View = Callable[[Query, Work], Awaitable[dict[str, Any]]]

# The error about a malformed request quotes it, and it may hold the token. Its sender is told what was wrong.
_server_log = logging.getLogger(__name__)
_server_log.addFilter(lambda record: not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError)))


@asynccontextmanager
async def serve_dashboard(service: Service, truth: Truth | None = None) -> AsyncIterator[str]:
    """Serves the dashboard where the service's config says, and gives its URL.

    `truth` makes it the demo, in which nothing is real and everybody is signed in.
    """
    settings = service.config.dashboard or Dashboard()
    views = Views(service, settings, truth)
    operators = Operators(operator_token(service.config, create=True), everybody=truth is not None)
    application = _application(service, settings, views, operators)
    runner = web.AppRunner(
        application, logger=_server_log, access_log=None, handler_cancellation=True, shutdown_timeout=0.5
    )
    await runner.setup()
    sampling = asyncio.create_task(views.health.keep_sampling())
    service.observers.append(views.observe)
    service.on_reload.append(views.reloaded)
    try:
        try:
            await web.TCPSite(runner, settings.host, settings.port).start()
        except OSError as error:
            raise BeliefstreamError(_cannot_listen(settings, error)) from None
        url = settings.url(runner.addresses[0][1])
        structlog.get_logger().info("dashboard", url=url)
        yield url
    finally:
        service.observers.remove(views.observe)
        service.on_reload.remove(views.reloaded)
        sampling.cancel()
        await runner.cleanup()
        views.close()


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


def _application(service: Service, settings: Dashboard, views: Views, operators: Operators) -> web.Application:
    viewers, headers, actions = Viewers(), browser_headers(settings), Actions(service, operators)
    readers = ThreadPoolExecutor(_READERS, "history")

    def sharing() -> float:
        return len(viewers) / (_DEMO_HASTE if views.is_demo else 1)

    async def healthy(_: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def ready(request: web.Request) -> web.Response:
        if service.ready:
            return web.Response(text="ready\n")
        cause = ""
        if service.denied:
            cause = f": the broker denies access to {', '.join(service.denied) if request[MAY_LOOK] else 'some topics'}"
        return web.Response(text=f"not ready{cause}\n", status=503)

    async def estimate(request: web.Request) -> web.Response:
        if found := service.engine.estimate(request.match_info["estimator"], request.match_info["entity"]):
            return web.Response(body=as_json(found), content_type="application/json")
        raise web.HTTPNotFound(text="there is no such estimator or entity\n")

    def shown(view: View, screen: bool = False) -> Handler:
        """As JSON, or as a stream. A `screen` is the page's own, and its stream repeats no part that is unchanged."""

        async def handle(request: web.Request) -> web.StreamResponse:
            query = {**request.query, **request.match_info}
            live = request.method == "GET" and request.headers.get("Accept") == "text/event-stream"
            encode = Changes().encode if screen and live else as_json

            async def build() -> tuple[bytes, float]:
                work.cost = 0.0
                answer = await view(query, work)
                answer |= {"health": work.timed(views.health_report)} if live else {}
                answer |= {"setup": views.setup} if screen else {}
                return work.timed(lambda: encode(answer)), work.cost

            with closing(work := Work(service.engine, readers, sharing if live else None)):
                if live:
                    return await viewers.push(request, build)
                return web.Response(body=(await build())[0], content_type="application/json")

        return handle

    async def totals(request: web.Request) -> web.Response:
        read = await views.history.totals({**request.query, **request.match_info})
        return await asyncio.wrap_future(readers.submit(read))

    async def export(request: web.Request) -> web.Response:
        return await views.searches.export(request.query, Work(service.engine, readers))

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
            web.get("/api/health", shown(views.service_health)),
            web.get("/api/problems", shown(views.problems)),
            web.get("/api/estimates", shown(views.entities)),
            web.get("/api/estimates/{estimator:[^/]+}", shown(views.entities)),
            web.get("/api/estimates/{estimator:[^/]+}/{entity:.+}", estimate),
            web.get("/api/summary", shown(views.summary)),
            web.get("/api/alerts", shown(views.alerts)),
            web.get("/api/history/{estimator:[^/]+}", shown(views.fleet_history)),
            web.get("/api/history/{estimator:[^/]+}/{entity:.+}", shown(views.entity_history)),
            web.get("/api/totals", totals),
            web.get("/api/totals/{estimator:[^/]+}", totals),
            web.get("/api/export", export),
            web.post("/api/session", actions.sign_in),
            web.post("/api/command", actions.command),
            web.post("/api/tracks", actions.upload),
            web.get("/views/position", position),
            *[web.get(f"/views/{name}", shown(view, screen=True)) for name, view in views.screens.items()],
            web.get("/", _file(_STATIC / "index.html")),
            *[
                web.get(f"/static/{path.relative_to(_STATIC).as_posix()}", _file(path))
                for path in _STATIC.rglob("*")
                if path.suffix in _TYPES
            ],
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


def _file(path: Path) -> Handler:
    headers = {"Content-Type": f"{_TYPES[path.suffix]}; charset=utf-8", "Cache-Control": "no-cache"}

    async def handle(_: web.Request) -> web.FileResponse:
        return web.FileResponse(path, headers=headers)

    return handle
