"""What an operator does on the page. Each action is a command that goes through the journal, as one from MQTT does."""

import asyncio
from typing import Any

import orjson
from aiohttp import web

from stream.dashboard.operators import Operators
from stream.dashboard.queries import Query, flag, known_estimator
from stream.errors import BeliefstreamError, suggestion
from stream.estimators.base import Estimator
from stream.readings.commands import command_topic
from stream.service.service import Service

MOST_UPLOAD_BYTES = 16 << 20
MOST_UPLOAD_POINTS, MOST_UPLOAD_TRACKS = 100_000, 200
_UPLOAD_SECONDS = 120
_INTERNAL = ("keep_routes",)
_DONE = {
    "reset": "{entity} begins again from the prior.",
    "label": "The label is in the history of {entity}.",
    "relearn": "{entity} has forgotten what it had learned, and learns afresh.",
}


def commands_of(estimator: Estimator) -> list[str]:
    return [verb for verb in estimator.commands if verb not in _INTERNAL]


class Actions:
    """The handlers that change something. Each checks the operator before it reads a body."""

    def __init__(self, service: Service, operators: Operators) -> None:
        self._service, self._operators = service, operators
        self._uploading = asyncio.Lock()

    async def sign_in(self, request: web.Request) -> web.Response:
        return web.json_response({"session": self._operators.sign_in(request)})

    async def command(self, request: web.Request) -> web.Response:
        self._operators.check(request)
        target = self._target(request.query, request.query.get("verb", ""))
        body = await _body(request, self._service.config.limits.payload_bytes)
        return web.json_response(await self._submit(*target, body))

    async def upload(self, request: web.Request) -> web.Response:
        """A GPX, KML or KMZ file. Its tracks load one by one, and the answer speaks of each."""
        self._operators.check(request)
        # A browser that hangs up must not leave half a file loaded, or let a second one be read beside it.
        return await asyncio.shield(self._load(request, self._target(request.query, "track")))

    async def _load(self, request: web.Request, target: tuple[str, str, str]) -> web.Response:
        if self._uploading.locked():
            raise web.HTTPTooManyRequests(text="Another file is being loaded. Try again when it is done.\n")
        async with self._uploading:
            bodies = await asyncio.to_thread(_track_commands, await _body(request, MOST_UPLOAD_BYTES), request.query)
            loaded, refused = [], []
            for body in bodies:
                try:
                    loaded.append(await self._submit(*target, body))
                except BeliefstreamError as error:
                    refused.append(str(error).replace("(--untimed)", "(tick “Ignore its times”)"))
        if not loaded:
            raise BeliefstreamError(refused[0])
        sentences = [*(each["text"] for each in loaded), *(f"Left out: {why}." for why in dict.fromkeys(refused))]
        return web.json_response({"text": " ".join(sentences), "loaded": loaded})

    def _target(self, query: Query, verb: str) -> tuple[str, str, str]:
        engine = self._service.engine
        name = known_estimator(query.get("estimator", ""), engine.estimators)
        if verb not in (commands := commands_of(engine.estimators[name])):
            raise BeliefstreamError(f"{name} has no command {verb[:100]!r}; {suggestion(verb[:100], commands)}")
        if not query.get("entity"):
            raise BeliefstreamError("say which entity")
        if name in engine.stopped:
            raise web.HTTPServiceUnavailable(text=f"{name} is stopped by a fault, and takes no command now.\n")
        return name, query["entity"], verb

    async def _submit(self, estimator: str, entity: str, verb: str, body: bytes) -> dict[str, Any]:
        """What happened, once it is in the store. It is carried out even if the browser hangs up meanwhile."""
        topic = command_topic(self._service.config.prefix, estimator, entity, verb)
        out = await asyncio.shield(self._service.submit(topic, body))
        for rejection in out.rejections:
            if rejection.topic == topic:
                raise BeliefstreamError(rejection.reason)
        own = (
            each
            for each in out.publications
            if (each.kind, each.estimator, each.entity) == ("event", estimator, entity)
        )
        answers = [event for event in (orjson.loads(each.payload) for each in own) if event.get("event") == verb]
        text = _DONE.get(verb, "{entity} has taken the command.").format(entity=entity)
        return {"event": verb, "text": text} | (answers[-1] if answers else {})


async def _body(request: web.Request, most: int) -> bytes:
    too_large = web.HTTPRequestEntityTooLarge(
        most, 0, text=f"That is larger than the limit of {most / 2**20:.3g} MB.\n"
    )
    if (request.content_length or 0) > most:
        raise too_large
    body = bytearray()
    try:
        async with asyncio.timeout(_UPLOAD_SECONDS):
            async for chunk in request.content.iter_any():
                body += chunk
                if len(body) > most:
                    raise too_large
    except TimeoutError:
        raise web.HTTPRequestTimeout(text=f"It did not arrive within {_UPLOAD_SECONDS} s.\n") from None
    return bytes(body)


def _track_commands(content: bytes, query: Query) -> list[bytes]:
    from stream.recordings.track_files import TooManyPointsError, read_tracks
    from stream.recordings.track_messages import track_commands

    too_many = BeliefstreamError(
        f"an upload may hold {MOST_UPLOAD_TRACKS} tracks and {MOST_UPLOAD_POINTS:,} points; "
        "split the file, or use `beliefstream send`"
    )
    try:
        tracks = read_tracks(content, MOST_UPLOAD_BYTES, MOST_UPLOAD_POINTS)
    except TooManyPointsError:
        raise too_many from None
    except ValueError as error:
        raise BeliefstreamError(f"the file cannot be loaded: {error}") from None
    if len(tracks) > MOST_UPLOAD_TRACKS:
        raise too_many
    sensor, searcher, untimed = query.get("sensor", ""), query.get("searcher"), bool(flag(query, "untimed"))
    return [
        orjson.dumps(body | {"sensor": sensor or None})
        for track in tracks
        for body in track_commands(track, sensor, searcher or track.name[:256], untimed)
    ]
