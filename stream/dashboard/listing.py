"""The fleet as it stands: counted, filtered, sorted and paged. That works on columns, and builds few estimates."""

from bisect import insort
from collections.abc import Sequence
from itertools import chain
from typing import Any

import msgspec
import numpy as np
from aiohttp import web
from numpy.typing import NDArray

from stream.dashboard.overviews import Overviews
from stream.dashboard.queries import Query, choice, chosen_estimators, count, flag, paging
from stream.estimators.base import Overview
from stream.estimators.kinds import headline
from stream.inference.arrays import Floats, Ints
from stream.readings.times import iso_time
from stream.service.live_engine import LiveEngine
from stream.service.service import Service
from stream.store.history.reader import natural

_FLAGS = ("stale", "learning", "alerts")
_ORDERS = ("changed", "uncertain", "name", "longest", "state", *_FLAGS)
_SHOWN = (
    *("state", "probability", "decision", "success", "readings", "since", "remaining"),
    *("stale", "learning", "rejecting", "quiet", "offline"),
)
_PAGE, _LARGEST_PAGE = 25, 1000


def summary(overview: Overview) -> dict[str, Any]:
    """A stale entity counts under no state, since its state is not known."""
    states = _column([overview], "state", -1)[~_column([overview], "stale", False)]
    counts = np.bincount(states[states >= 0], minlength=len(overview.state_names)).tolist()
    flags = {name: int(np.count_nonzero(_column([overview], name, 0))) for name in _FLAGS}
    return {"total": len(overview.entities), "states": dict(zip(overview.state_names, counts, strict=True))} | flags


def _column(overviews: Sequence[Overview], name: str, default: float) -> NDArray[Any]:
    found = ((getattr(each, name), len(each.entities)) for each in overviews)
    return np.concatenate([np.full(size, default) if column is None else column for column, size in found])


class Listing:
    """Keeps names in natural order between requests, since sorting a large fleet that way is slow."""

    def __init__(self, service: Service, overviews: Overviews) -> None:
        self._service, self._overviews = service, overviews
        self._sorted: list[str] = []

    def page(self, query: Query, default_order: str = _ORDERS[0]) -> dict[str, Any]:
        engine, now = self._service.engine, self._service.clock.now()
        estimators = chosen_estimators(query, engine.estimators)
        overviews = list(map(self._overviews.of, estimators))
        names = list(chain.from_iterable(overview.entities for overview in overviews))
        owners = np.repeat(np.arange(len(overviews)), [len(overview.entities) for overview in overviews])
        states = {name: place for place, name in enumerate(dict.fromkeys(s for o in overviews for s in o.state_names))}
        state, since = _column(overviews, "state", -1), _column(overviews, "since", np.nan)
        firsts = np.cumsum([0, *(len(each.state_names) for each in overviews)])
        places = np.array([*(states[name] for each in overviews for name in each.state_names), len(states)])
        columns = {
            "changed": np.where(np.isnan(since), _column(overviews, "changed_at", 0), since),
            "uncertain": _column(overviews, "uncertainty", 0),
            "state": places[np.where(state < 0, -1, firsts[owners] + state)],
        } | {name: _column(overviews, name, 0) for name in _FLAGS}

        wanted = np.ones(len(names), np.bool_)
        if search := query.get("q", "").strip().casefold():
            wanted &= np.array([search in name.casefold() for name in names], np.bool_)
        if (chosen := choice(query, "state", states)) is not None:
            wanted &= columns["state"] == states[chosen]
        for name in _FLAGS:
            if (value := flag(query, name)) is not None:
                wanted &= (columns[name] > 0) == value
        if query.get("for"):
            wanted &= columns["changed"] <= now - count(query, "for", 1)
        rows: Ints = np.flatnonzero(wanted)
        shown, pages = paging(query, len(rows), _PAGE, _LARGEST_PAGE)

        order = choice(query, "sort", _ORDERS) or default_order
        if order in ("changed", "uncertain", "longest"):
            values = -columns["changed"] if order == "longest" else columns[order]
        else:
            values = -self._ranks(names).astype(np.float64)
            if order != "name":
                values += columns[order] * (-1.0 if order == "state" else 1.0) * len(self._sorted)
        ranked = rows[_largest(-values[rows] if flag(query, "reverse") else values[rows], shown.stop)]

        entities, listed = [], ranked[shown].tolist()
        if held := _held(query):
            wanted_names = {entity for _, entity in held}
            found = {(estimators[owners[row]], name): row for row, name in enumerate(names) if name in wanted_names}
            listed = [found[key] for key in held if key in found]
        for row in listed:
            estimator = estimators[owners[row]]
            estimate = engine.estimate(estimator, names[row]) or {}
            entities.append(
                {"estimator": estimator, "entity": names[row], "changed": columns["changed"][row]}
                | {"uncertainty": columns["uncertain"][row], "alerts": int(columns["alerts"][row])}
                | {"headline": estimate and headline(estimate)._asdict()}
                | {key: estimate[key] for key in _SHOWN if key in estimate}
            )
            if columns["stale"][row]:
                entities[-1]["stale_since"] = engine.estimators[estimator].unsettled([names[row]], now)[0].stale_since
        return pages | {"entities": entities}

    def _ranks(self, names: list[str]) -> Ints:
        if len(self._sorted) > 4 * len(names) + 100_000:  # most of them have gone
            self._sorted = []
        new = set(names).difference(self._sorted)
        if len(new) > len(self._sorted) // 32:
            self._sorted = sorted([*self._sorted, *new], key=natural)
        else:
            for name in new:
                insort(self._sorted, name, key=natural)
        ranks = dict(zip(self._sorted, range(len(self._sorted)), strict=True))
        return np.fromiter(map(ranks.__getitem__, names), np.int64, len(names))


def _held(query: Query) -> list[tuple[str, str]]:
    """The rows that a page keeps in place while somebody points at them."""
    try:
        return msgspec.json.decode(query.get("held", "[]"), type=list[tuple[str, str]])
    except msgspec.DecodeError:
        raise web.HTTPBadRequest(text="held must be a JSON list of [estimator, entity]\n") from None


def _largest(values: Floats, count: int) -> Ints:
    """The positions of the largest values, in order. Ties keep their order, so that pages never overlap."""
    if count >= len(values):
        return np.argsort(-values, kind="stable")
    candidates = np.flatnonzero(values >= np.partition(values, -count)[-count])
    return candidates[np.argsort(-values[candidates], kind="stable")[:count]]


def open_alerts(engine: LiveEngine, overviews: Overviews, query: Query, now: float) -> dict[str, Any]:
    """The newest first."""
    alerts: list[tuple[float, str, str, str, bool]] = []
    for name in chosen_estimators(query, engine.estimators):
        overview = overviews.of(name)
        alerting = np.flatnonzero(_column([overview], "alerts", 0))
        entities = [overview.entities[row] for row in alerting.tolist()]
        flags = _column([overview], "stale", False)[alerting].tolist()
        for entity, stale, own in zip(entities, flags, engine.estimators[name].unsettled(entities, now), strict=True):
            alerts += [(-since, name, entity, alert, bool(stale)) for alert, since in own.alerts]
    shown, pages = paging(query, len(alerts), 100, _LARGEST_PAGE)
    rows = [
        {"estimator": estimator, "entity": entity, "name": alert, "since": iso_time(-since), "stale": stale}
        for since, estimator, entity, alert, stale in sorted(alerts, key=lambda row: (*row[:2], natural(row[2])))[shown]
    ]
    return pages | {"alerts": rows}
