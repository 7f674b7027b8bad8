"""The fleet as it stands: counted, filtered, sorted and paged. That works on columns, and builds few estimates."""

from bisect import bisect_right
from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate, compress, repeat
from operator import contains
from typing import Any

import msgspec
import numpy as np
from aiohttp import web
from numpy.typing import NDArray

from stream.dashboard.overviews import Overviews
from stream.dashboard.queries import Query, choice, chosen_estimators, count, flag, paging
from stream.estimators.base import Overview
from stream.estimators.kinds import headline
from stream.inference.arrays import Bools, Floats, Ints
from stream.readings.times import iso_time
from stream.service.live_engine import LiveEngine
from stream.service.service import Service
from stream.store.history.ordering import natural, natural_keys

_FLAGS = ("stale", "learning", "alerts")
_ORDERS = ("changed", "uncertain", "name", "longest", "state", *_FLAGS)
_SHOWN = (
    *("state", "probability", "decision", "success", "readings", "time", "since", "remaining", "found"),
    *("stale", "learning", "rejecting", "quiet", "offline"),
)
_PAGE, _LARGEST_PAGE = 25, 1000
_LISTS_KEPT = 16


def summary(overview: Overview) -> dict[str, Any]:
    """A stale entity counts under no state, since its state is not known."""
    known = np.where(_column(overview, "stale", False), -1, _column(overview, "state", -1))
    counts = np.bincount(known + 1, minlength=len(overview.state_names) + 1)[1:].tolist()
    flags = {name: int(np.count_nonzero(_column(overview, name, False))) for name in _FLAGS}
    return {"total": len(overview.entities), "states": dict(zip(overview.state_names, counts, strict=True))} | flags


def _column(overview: Overview, name: str, default: float = 0) -> NDArray[Any]:
    """One of its own, or `changed`: when the state began, or else when the estimate last changed."""
    if name == "changed":
        return overview.changed_at if overview.since is None else overview.since
    column = getattr(overview, name)
    return np.full(len(overview.entities), default) if column is None else column


class _Names:
    """A list of entities, with what is slow to work out for a large one."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = list(names)

    @cached_property
    def folded(self) -> list[str]:
        return list(map(str.casefold, self.names))

    @cached_property
    def ranks(self) -> Floats:
        keys, ranks = natural_keys(self.names), np.empty(len(self.names))
        ranks[np.fromiter(sorted(range(len(keys)), key=keys.__getitem__), np.int64)] = np.arange(len(keys))
        return ranks


class _Fleet:
    """The entities of some estimators, one after the other."""

    def __init__(self, estimators: Sequence[str], overviews: Sequence[Overview]) -> None:
        self.estimators, self.overviews = tuple(estimators), overviews
        self.names = overviews[0].entities if len(overviews) == 1 else [e for o in overviews for e in o.entities]
        self.states = {name: n for n, name in enumerate(dict.fromkeys(s for o in overviews for s in o.state_names))}
        self._starts = list(accumulate((len(each.entities) for each in overviews), initial=0))

    def column(self, name: str) -> NDArray[Any]:
        return np.concatenate([_column(each, name) for each in self.overviews])

    def state(self) -> Ints:
        """Positions in `states`. Those that have no state come after them all."""

        def own(overview: Overview) -> Ints:
            places = np.array([*map(self.states.__getitem__, overview.state_names), len(self.states)])
            return places.take(_column(overview, "state", -1))

        return np.concatenate(list(map(own, self.overviews)))

    def find(self, row: int) -> tuple[str, Overview, int]:
        """A row's estimator, with its overview and the row there."""
        owner = bisect_right(self._starts, row) - 1
        return self.estimators[owner], self.overviews[owner], row - self._starts[owner]


class Listing:
    """Pages of the entity list. Only the columns that a query needs are worked out."""

    def __init__(self, service: Service, overviews: Overviews) -> None:
        self._service, self._overviews = service, overviews
        self._names: dict[tuple[str, ...], _Names] = {}

    def page(self, query: Query, default_order: str = _ORDERS[0]) -> dict[str, Any]:
        estimators = chosen_estimators(query, self._service.engine.estimators)
        fleet, now = _Fleet(estimators, list(map(self._overviews.of, estimators))), self._service.clock.now()
        rows = np.flatnonzero(self._wanted(fleet, query, now))
        shown, pages = paging(query, len(rows), _PAGE, _LARGEST_PAGE)
        values = self._sort_values(fleet, choice(query, "sort", _ORDERS) or default_order)[rows]
        listed = rows[_largest(-values if flag(query, "reverse") else values, shown)].tolist()
        if held := _held(query):
            rows_held = compress(range(len(fleet.names)), map({name for _, name in held}.__contains__, fleet.names))
            found = {(fleet.find(row)[0], fleet.names[row]): row for row in rows_held}
            listed = [found[key] for key in held if key in found]
        return pages | {"entities": [self._row(*fleet.find(row), now) for row in listed]}

    def _wanted(self, fleet: _Fleet, query: Query, now: float) -> Bools:
        wanted = np.ones(len(fleet.names), np.bool_)
        if search := query.get("q", "").strip().casefold():
            wanted &= np.fromiter(map(contains, self._names_of(fleet).folded, repeat(search)), np.bool_)
        if (chosen := choice(query, "state", fleet.states)) is not None:
            wanted &= fleet.state() == fleet.states[chosen]
        for name in _FLAGS:
            if (value := flag(query, name)) is not None:
                wanted &= (fleet.column(name) > 0) == value
        if query.get("for"):
            wanted &= fleet.column("changed") <= now - count(query, "for", 1)
        return wanted

    def _sort_values(self, fleet: _Fleet, order: str) -> Floats:
        """The largest comes first."""
        if order in ("changed", "longest"):
            return fleet.column("changed") if order == "changed" else -fleet.column("changed")
        if order == "uncertain":
            return fleet.column("uncertainty")
        before_name = 0 if order == "name" else -fleet.state() if order == "state" else fleet.column(order)
        return before_name * float(len(fleet.names)) - self._names_of(fleet).ranks

    def _names_of(self, fleet: _Fleet) -> _Names:
        """They are kept between requests, for as long as no entity comes or goes."""
        kept = self._names.pop(fleet.estimators, None)
        self._names[fleet.estimators] = names = kept if kept and kept.names == fleet.names else _Names(fleet.names)
        if len(self._names) > _LISTS_KEPT:
            del self._names[next(iter(self._names))]
        return names

    def _row(self, estimator: str, overview: Overview, row: int, now: float) -> dict[str, Any]:
        engine, entity = self._service.engine, overview.entities[row]
        estimate = engine.estimate(estimator, entity) or {}
        shown = (
            {"estimator": estimator, "entity": entity, "changed": _column(overview, "changed")[row]}
            | {"uncertainty": overview.uncertainty[row], "alerts": int(_column(overview, "alerts")[row])}
            | {"headline": estimate and headline(estimate)._asdict()}
            | {key: estimate[key] for key in _SHOWN if key in estimate}
        )
        if _column(overview, "stale")[row]:
            shown["stale_since"] = engine.estimators[estimator].unsettled([entity], now)[0].stale_since
        return shown


def _held(query: Query) -> list[tuple[str, str]]:
    """The rows that a page keeps in place while somebody points at them."""
    try:
        return msgspec.json.decode(query.get("held", "[]"), type=list[tuple[str, str]])
    except msgspec.DecodeError:
        raise web.HTTPBadRequest(text="held must be a JSON list of [estimator, entity]\n") from None


def _largest(values: Floats, places: slice) -> Ints:
    """The positions of the values that take these places, largest first. Ties keep their order, as pages must."""
    if not len(values):
        return np.zeros(0, np.int64)
    ends = [places.start, min(places.stop, len(values)) - 1]
    highest, lowest = -np.partition(-values, ends)[ends]
    candidates, before = np.flatnonzero((values <= highest) & (values >= lowest)), np.count_nonzero(values > highest)
    return candidates[np.argsort(-values[candidates], kind="stable")[places.start - before : places.stop - before]]


def open_alerts(engine: LiveEngine, overviews: Overviews, query: Query, now: float) -> dict[str, Any]:
    """The newest first."""
    alerts: list[tuple[float, str, str, str, bool]] = []
    for name in chosen_estimators(query, engine.estimators):
        overview = overviews.of(name)
        alerting = np.flatnonzero(_column(overview, "alerts"))
        entities = [overview.entities[row] for row in alerting.tolist()]
        flags = _column(overview, "stale")[alerting].tolist()
        for entity, stale, own in zip(entities, flags, engine.estimators[name].unsettled(entities, now), strict=True):
            alerts += [(-since, name, entity, alert, bool(stale)) for alert, since in own.alerts]
    shown, pages = paging(query, len(alerts), 100, _LARGEST_PAGE)
    rows = [
        {"estimator": estimator, "entity": entity, "name": alert, "since": iso_time(-since), "stale": stale}
        for since, estimator, entity, alert, stale in sorted(alerts, key=lambda row: (*row[:2], natural(row[2])))[shown]
    ]
    return pages | {"alerts": rows}
