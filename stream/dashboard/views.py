"""The data behind each screen of the page. A view takes the request's query and gives JSON values."""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import datetime
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from aiohttp import web

from stream.config.dashboard import Dashboard
from stream.config.discrete import DiscreteConfig
from stream.config.source import EstimatorConfig
from stream.dashboard.health import Health
from stream.dashboard.history import HistoryViews
from stream.dashboard.listing import Listing, open_alerts, summary
from stream.dashboard.problems import Problems
from stream.dashboard.queries import Answer, Query, chosen_estimators, count, known_estimator, resolved
from stream.dashboard.search_maps import Box, SearchMaps
from stream.estimators.kinds import headline
from stream.estimators.output import Output
from stream.service.service import Service

if TYPE_CHECKING:
    from stream.estimators.search.estimator import SearchEstimator

Truth = Callable[[str, str], Mapping[str, Any] | None]
"""What is really so for an estimator's entity, where a simulator knows."""

CARDS = 12
_ESTIMATES, _PREVIEW_ESTIMATES = 600, 100
_MOST_LINES = 8


class Views:
    def __init__(self, service: Service, settings: Dashboard, truth: Truth | None) -> None:
        self._service, self._settings, self._truth = service, settings, truth
        self._health, self._listing = Health(service), Listing()
        self.history = HistoryViews(service, self._listing)
        self.reloaded()

    @property
    def _configs(self) -> Mapping[str, EstimatorConfig]:
        return self._service.engine.config.estimators

    def reloaded(self) -> None:
        self._problems, self._maps = Problems(self._service.config), SearchMaps()

    def observe(self, out: Output) -> None:
        self._health.sample()
        self._problems.observe(out)

    def health(self, _: Query) -> dict[str, Any]:
        return self._health.report() | {"demo": self._truth is not None}

    def overview(self, query: Query) -> Answer:
        pages = math.ceil(len(self._configs) / CARDS)
        page = min(count(query, "cards", 1), pages)
        cards = [self._card(name) for name in list(self._configs)[(page - 1) * CARDS : page * CARDS]]
        rest = {"card_page": page, "card_pages": pages} | self.entities(query)
        return lambda: {"cards": list(map(resolved, cards))} | rest

    def entities(self, query: Query) -> dict[str, Any]:
        return self._listing.page(self._service.engine, query) | {"estimators": list(self._configs)}

    def summary(self, query: Query) -> dict[str, Any]:
        found = self._service.engine.estimators
        return {"estimators": {name: summary(found[name].overview()) for name in chosen_estimators(query, found)}}

    def alerts(self, query: Query) -> dict[str, Any]:
        return open_alerts(self._service.engine, query, self._service.clock.now())

    def entity(self, query: Query) -> Answer:
        name = known_estimator(query.get("estimator", ""), self._configs)
        return self._drawn(name, query.get("entity", ""), _box(query), preview=False)

    def problems(self, _: Query) -> dict[str, Any]:
        return self._problems.report(self._service.engine, self._service.clock.now())

    def _about(self, name: str) -> dict[str, Any]:
        config = self._configs[name]
        return {
            "estimator": name,
            "kind": cast(Any, config).kind,
            "description": config.description,
            "topics": list(dict.fromkeys(source.topic for source in config.sources().values())),
            "count": len(self._service.engine.estimators[name].entities),
        }

    def _card(self, name: str) -> Answer:
        first = next(iter(self._service.engine.estimators[name].entities), None)
        return self._about(name) if first is None else self._drawn(name, first, None, preview=True)

    def _drawn(self, name: str, entity: str, box: Box | None, preview: bool) -> Answer:
        """An entity that does not exist is no error: its page waits for it."""
        engine, config = self._service.engine, self._configs[name]
        if (estimate := engine.estimate(name, entity)) is None:
            return self._about(name) | {"entity": entity}
        estimator = engine.estimators[name]
        detail, truth = estimator.detail(entity), self._truth and self._truth(name, entity)
        drawn = self._about(name) | {"entity": entity, "estimate": estimate, "detail": detail, "truth": truth}
        drawn["headline"] = headline(estimate)._asdict()
        if isinstance(config, DiscreteConfig):
            latest = self.history.latest(name, entity, _PREVIEW_ESTIMATES if preview else _ESTIMATES)
            return lambda: drawn | _chart(config, estimate, latest(), 1 if preview else _MOST_LINES)
        if config.kind != "search":
            return drawn
        search = cast("SearchEstimator", estimator)
        tiles = self._settings.tiles and self._settings.tiles.model_dump()
        return drawn | {"tiles": tiles, "box": box} | self._maps.draw(search, entity, estimate, detail, box, preview)


def _chart(config: DiscreteConfig, estimate: dict[str, Any], past: dict[str, Any], channels: int) -> dict[str, Any]:
    """The past, and then the estimate as it stands, which may not have been published yet."""
    believed, now = past["estimates"], datetime.fromisoformat(estimate["time"]).timestamp()
    lines = {
        state: np.append(believed["probabilities"].get(state, np.zeros(len(believed["time"]))), last).round(4)
        for state, last in estimate["probabilities"].items()
    }
    # More lines than this cannot be told apart, so those that came closest to being true are kept.
    shown = set(sorted(lines, key=lambda state: -lines[state].max() - lines[state][-1])[:_MOST_LINES])
    return {
        "states": [state for state in lines if state in shown],
        "decide_at": getattr(config, "decide_at", None),
        "threshold": config.threshold,
        "times": np.maximum.accumulate(np.append(believed["time"], now)),
        "probabilities": [line for state, line in lines.items() if state in shown],
        "segments": past["segments"],
        "channels": [
            {"times": each.pop("time"), "values": each.pop("value")} | each
            for each in past["readings"]
            if each["input"] in config.inputs
        ][:channels],
    }


def _box(query: Query) -> Box | None:
    if "box" not in query:
        return None
    with suppress(ValueError):
        left, right, bottom, top = box = [float(number) for number in query["box"].split(",")]
        if all(map(math.isfinite, box)):
            return left, right, bottom, top
    raise web.HTTPBadRequest(text="box must be four numbers: left, right, bottom, top\n")
