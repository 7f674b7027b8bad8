"""The data behind each path of the API and each screen of the page. A view takes a query and gives JSON values."""

import asyncio
from collections.abc import Callable, Mapping
from datetime import datetime
from functools import partial
from typing import Any

import orjson

from stream.config.dashboard import Dashboard
from stream.config.source import captures_of
from stream.dashboard.actions import commands_of
from stream.dashboard.health import Health
from stream.dashboard.history import HistoryViews
from stream.dashboard.listing import Listing, open_alerts, summary
from stream.dashboard.overviews import Overviews
from stream.dashboard.problems import Problems
from stream.dashboard.queries import Query, chosen_estimators, known_estimator, paging
from stream.dashboard.searches import SearchViews, has_map
from stream.dashboard.work import Work, as_json, is_slow
from stream.estimators.kinds import headline
from stream.estimators.output import Output
from stream.service.service import Service

Truth = Callable[[str, str], Mapping[str, Any] | None]
"""What is really so for an estimator's entity, where a simulator knows."""

CARDS = 12
_CARD_ROWS, _CARD_POINTS, _ALERTS_ON_TOP = 4, 400, 5
_DAY, _DEMO_PERIOD = 86_400, 180
_NO_PICTURE = orjson.Fragment(b"{}")
"""None would say that it is still being drawn, and a paused page would go on waiting for it."""


class Views:
    """`screens` are those that only the page asks for."""

    def __init__(self, service: Service, settings: Dashboard, truth: Truth | None) -> None:
        self._service, self._settings, self._truth = service, settings, truth
        self.is_demo = truth is not None
        self.health, self._overviews = Health(service), Overviews(service.engine)
        self._listing = Listing(service, self._overviews)
        self.history = HistoryViews(service, self._listing)
        self.searches = SearchViews(service, self.history)
        self._recent = {"recent": str(_DEMO_PERIOD if truth else _DAY)}
        self.screens = {
            "overview": self.overview,
            "fleet": self.fleet,
            "entity": self.entity,
            "alerts": self.alerts,
            "problems": self.problems,
            "frame": self.frame,
        }
        self.reloaded()

    def reloaded(self) -> None:
        config, tiles = self._service.config, self._settings.tiles
        self._problems = Problems(config)
        setup = {
            "estimators": [self._about(name) for name in config.estimators],
            "timezone": str(config.timezone),
            "shifts": list(config.shifts),
            "history": bool(config.history),
            "tiles": tiles and tiles.model_dump(),
            "read_only": self._settings.read_only,
            "demo": self.is_demo,
        }
        self.setup = orjson.Fragment(as_json(setup))
        """What the page needs to know of the config."""

    def _about(self, name: str) -> dict[str, Any]:
        config = self._service.config.estimators[name]
        sources = config.sources()
        fixed = (source.entity_template() for source in sources.values())
        return {
            "name": name,
            "kind": config.kind,
            "description": config.description,
            "topics": list(dict.fromkeys(source.topic for source in sources.values())),
            "commands": commands_of(self._service.engine.estimators[name]),
            "map": has_map(config),
            "entity": next((name for name in fixed if not captures_of(name)), None),
            "states": getattr(config, "names", ()),
            "decide_at": getattr(config, "decide_at", None),
            "threshold": getattr(config, "threshold", None),
            "rates": {key: rate.per for key, source in sources.items() if (rate := getattr(source, "rate", None))},
        }

    def observe(self, out: Output) -> None:
        self._problems.observe(out)

    def close(self) -> None:
        self._overviews.close()

    def health_report(self) -> dict[str, Any]:
        return self.health.report() | {"demo": self.is_demo}

    async def _chosen(self, query: Query) -> list[str]:
        await self._overviews.refresh(names := chosen_estimators(query, self._service.engine.estimators))
        return names

    async def service_health(self, _: Query, work: Work) -> dict[str, Any]:
        return work.timed(self.health_report)

    async def frame(self, _: Query, __: Work) -> dict[str, Any]:
        """For a screen that fetches its own data, and needs only the setup, the health and the config's date."""
        return {"today": datetime.fromtimestamp(self._service.clock.now(), self._service.config.timezone).date()}

    async def entities(self, query: Query, work: Work) -> dict[str, Any]:
        await self._chosen(query)
        return await work.answer(lambda: self._listing.page(query) | {"estimators": [*self._service.config.estimators]})

    async def summary(self, query: Query, work: Work) -> dict[str, Any]:
        names = await self._chosen(query)
        return await work.answer(lambda: {"estimators": {name: summary(self._overviews.of(name)) for name in names}})

    async def alerts(self, query: Query, work: Work) -> dict[str, Any]:
        service = self._service
        return await work.answer(lambda: open_alerts(service.engine, self._overviews, query, service.clock.now()))

    async def problems(self, _: Query, work: Work) -> dict[str, Any]:
        service, overviews = self._service, self._overviews
        return await work.answer(
            lambda: self._problems.report(service.engine, overviews, service.stats, service.clock.now())
        )

    async def fleet_history(self, query: Query, work: Work) -> dict[str, Any]:
        await self._chosen(query)
        return await work.answer(lambda: self.history.fleet(query))

    async def entity_history(self, query: Query, work: Work) -> dict[str, Any]:
        return await work.answer(lambda: self.history.entity(query))

    async def fleet(self, query: Query, work: Work) -> dict[str, Any]:
        counts = await self.summary(query, work)
        return await self._rows(query, work) | {"counts": counts["estimators"]}

    async def _rows(self, query: Query, work: Work) -> dict[str, Any]:
        if self._service.config.history:
            return await work.answer(lambda: self.history.fleet(self._recent | {**query}))
        return await work.answer(lambda: self._listing.page(query, "name"))

    async def overview(self, query: Query, work: Work) -> dict[str, Any]:
        shown, pages = paging(query, len(self._service.config.estimators), CARDS, CARDS)
        await self._overviews.refresh(names := list(self._service.config.estimators)[shown])
        view = await work.answer(lambda: {"cards": list(map(self._card, names))})
        pictures = await asyncio.gather(*(self._card_picture(card, work) for card in view["cards"]))
        view |= {f"picture/{name}": picture for name, picture in zip(names, pictures, strict=True)}
        alerting = pages["pages"] > 1 or any(card["alerts"] for card in view["cards"])
        return view | pages | {"alerts": await self.alerts({"size": str(_ALERTS_ON_TOP)}, work) if alerting else None}

    def _card(self, name: str) -> dict[str, Any]:
        overview = self._overviews.of(name)
        card = {"estimator": name} | summary(overview)
        return card | (self._standing(name, overview.entities[0]) if card["total"] == 1 else {})

    async def _card_picture(self, card: dict[str, Any], work: Work) -> orjson.Fragment | None:
        """Of its one entity, or else a few rows: all of a small fleet, and of a large one the latest changes."""
        name, query = card["estimator"], {"estimator": card["estimator"], "points": str(_CARD_POINTS)}
        if card.get("estimate"):
            return await self._picture(name, card, query, work, preview=True)
        query |= {"size": str(_CARD_ROWS), "sort": "name" if card["total"] <= _CARD_ROWS else "changed"}

        async def rows(work: Work) -> dict[str, Any]:
            listed = await self._rows(query, work)
            for row in listed["entities"]:
                row["truth"] = self._truth and self._truth(name, row["entity"])
            return listed

        return await work.picture(f"{name}/", rows) if card["total"] > 1 else _NO_PICTURE

    def _standing(self, name: str, entity: str) -> dict[str, Any]:
        estimate = self._service.engine.estimate(name, entity)
        return {
            "entity": entity,
            "estimate": estimate,
            "headline": estimate and headline(estimate)._asdict(),
            "truth": self._truth and self._truth(name, entity),
        }

    async def entity(self, query: Query, work: Work) -> dict[str, Any]:
        """One that does not exist is no error: its page shows any history, and waits for it."""
        engine = self._service.engine
        name, entity = known_estimator(query.get("estimator", ""), engine.estimators), query.get("entity", "")

        def standing() -> dict[str, Any]:
            view = self._standing(name, entity)
            if view["estimate"] and not is_slow(engine, name):
                view["detail"] = engine.estimators[name].detail(entity)
            return view

        async def lacking(work: Work) -> dict[str, int]:
            return await work.read(name, lambda engine: engine.missing_fields.counts(name, entity))

        view = await work.answer(standing)
        view["picture"] = await self._picture(name, view, query, work)
        if self._service.stats.events[name, "no_field"]:
            view["lacking"] = await work.picture("lacking", lacking)
        return view

    async def _picture(
        self, name: str, view: dict[str, Any], query: Query, work: Work, preview: bool = False
    ) -> orjson.Fragment | None:
        config, entity = self._service.config, view["entity"]
        if has_map(config.estimators[name]):
            return await self.searches.picture(name, entity, view["estimate"], query, work, preview)
        if not (config.history and hasattr(config.estimators[name], "names")):
            return _NO_PICTURE
        chart = partial(self.history.chart, name, entity, self._recent | {**query}, *[0] * preview)
        return await work.picture(f"{name}/{entity}", lambda work: work.answer(chart))
