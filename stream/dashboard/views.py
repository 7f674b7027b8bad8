"""The data behind each screen of the page. A view takes the request's query and gives JSON values."""

import math
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any, cast

from aiohttp import web

from stream.config.dashboard import Dashboard
from stream.config.discrete import DiscreteConfig
from stream.dashboard.health import Health
from stream.dashboard.history import RecentHistory
from stream.dashboard.listing import ORDERS, list_entities
from stream.dashboard.problems import Problems
from stream.dashboard.search_maps import Box, SearchMaps
from stream.dashboard.timeline import timeline
from stream.errors import suggestion
from stream.estimators.output import Output
from stream.service.service import Service

if TYPE_CHECKING:
    from stream.estimators.search.estimator import SearchEstimator

Query = Mapping[str, str]
Truth = Callable[[str, str], Mapping[str, Any] | None]
"""What is really so for an estimator's entity, where a simulator knows."""

CARDS = 12
_PAGE, _LARGEST_PAGE = 25, 1000


class Views:
    def __init__(self, service: Service, settings: Dashboard, truth: Truth | None) -> None:
        self._service, self._settings, self._truth = service, settings, truth
        self._configs = service.config.estimators
        self._health, self._history, self._problems = (
            Health(service),
            RecentHistory(service.config),
            Problems(service.config),
        )
        self._maps = SearchMaps()

    def observe(self, out: Output) -> None:
        self._health.sample()
        self._history.observe(out)
        self._problems.observe(out)

    def health(self, _: Query) -> dict[str, Any]:
        return self._health.report() | {"demo": self._truth is not None}

    def overview(self, query: Query) -> dict[str, Any]:
        pages = math.ceil(len(self._configs) / CARDS)
        page = min(_count(query, "cards", 1), pages)
        cards = [self._card(name) for name in list(self._configs)[(page - 1) * CARDS : page * CARDS]]
        return {"cards": cards, "card_page": page, "card_pages": pages} | self.entities(query)

    def entities(self, query: Query) -> dict[str, Any]:
        names = [self._known(query["estimator"])] if query.get("estimator") else list(self._configs)
        if (order := query.get("sort", ORDERS[0])) not in ORDERS:
            raise web.HTTPBadRequest(text=f"unknown sort; {suggestion(order[:100], ORDERS)}\n")
        page, size = _count(query, "page", 1), min(_count(query, "size", _PAGE), _LARGEST_PAGE)
        listed = list_entities(self._service.engine, names, query.get("q", ""), order, page, size)
        return listed | {"estimators": list(self._configs)}

    def entity(self, query: Query) -> dict[str, Any]:
        name = self._known(query.get("estimator", ""))
        return self._about(name) | self._drawn(name, query.get("entity", ""), _box(query), preview=False)

    def problems(self, _: Query) -> dict[str, Any]:
        return self._problems.report(self._service.engine, time.time())

    def _known(self, name: str) -> str:
        if name not in self._configs:
            raise web.HTTPNotFound(text=f"unknown estimator; {suggestion(name[:100], self._configs)}\n")
        return name

    def _about(self, name: str) -> dict[str, Any]:
        config = self._configs[name]
        return {
            "estimator": name,
            "kind": cast(Any, config).kind,
            "description": config.description,
            "topics": list(dict.fromkeys(source.topic for source in config.sources().values())),
            "count": len(self._service.engine.estimators[name].entities),
        }

    def _card(self, name: str) -> dict[str, Any]:
        first = next(iter(self._service.engine.estimators[name].entities), None)
        return self._about(name) | ({} if first is None else self._drawn(name, first, None, preview=True))

    def _drawn(self, name: str, entity: str, box: Box | None, preview: bool) -> dict[str, Any]:
        """An entity that does not exist is no error: its page waits for it."""
        engine, config = self._service.engine, self._configs[name]
        if (estimate := engine.estimate(name, entity)) is None:
            return {"entity": entity}
        estimator = engine.estimators[name]
        detail, truth = estimator.detail(entity), self._truth and self._truth(name, entity)
        drawn = {"entity": entity, "estimate": estimate, "detail": detail, "truth": truth}
        if isinstance(config, DiscreteConfig):
            trail, channels = self._history.trail(name, entity), self._history.channels[name]
            return drawn | timeline(config, estimate, trail, channels, preview)
        search = cast("SearchEstimator", estimator)
        tiles = self._settings.tiles and self._settings.tiles.model_dump()
        return drawn | {"tiles": tiles, "box": box} | self._maps.draw(search, entity, estimate, detail, box, preview)


def _count(query: Query, key: str, default: int) -> int:
    with suppress(ValueError):
        if (count := int(query.get(key, default))) > 0:
            return count
    raise web.HTTPBadRequest(text=f"{key} must be a whole number from 1\n")


def _box(query: Query) -> Box | None:
    if "box" not in query:
        return None
    with suppress(ValueError):
        left, right, bottom, top = box = [float(number) for number in query["box"].split(",")]
        if all(map(math.isfinite, box)):
            return left, right, bottom, top
    raise web.HTTPBadRequest(text="box must be four numbers: left, right, bottom, top\n")
