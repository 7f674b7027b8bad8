"""History over HTTP. What only the engine knows is taken on the event loop, and the store is read on another thread."""

import asyncio
import io
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import orjson
from aiohttp import web

from stream.config.root import Config
from stream.dashboard.listing import Listing
from stream.dashboard.queries import Answer, Query, choice, chosen_estimators, count, known_estimator, paging
from stream.dashboard.timeline import bands, estimate_columns, reading_columns, with_latest
from stream.estimators.stretches import Unsettled
from stream.service.service import Service
from stream.store.database import Store
from stream.store.history.buffer import DetailKind
from stream.store.history.export import iso_moments
from stream.store.history.periods import parse_span
from stream.store.history.reader import HistoryReader, Present, Span, unsettled_of
from stream.store.history.schema import ALWAYS, microseconds
from stream.store.history.timeline import Timeline
from stream.store.history.totals import ordered_states, total_columns, totals, write_csv

_POINTS, _MOST_POINTS = 2000, 20_000
_FLEET_POINTS, _MOST_FLEET_POINTS = 500, 500_000
_PAGE, _LARGEST_PAGE = 1000, 10_000
_MOST_TOTALS = 250_000
_ENTITIES_AT_ONCE = 500
_MOST_LISTED = 500
_DETAIL: tuple[DetailKind, ...] = ("estimates", "readings")


class HistoryViews:
    """Of posteriors and HMMs. A search keeps its own past, in its ledger."""

    def __init__(self, service: Service, listing: Listing) -> None:
        self._service, self._listing = service, listing

    def _present(self, estimator: str, entities: Sequence[str]) -> Present:
        engine = self._service.engine
        now = max(self._service.clock.now(), engine.clock) if self._service.connected else engine.clock
        return Present(now, unsettled_of(engine.estimators, estimator, entities, now))

    @contextmanager
    def _reading(self, present: Present) -> Iterator[HistoryReader]:
        recent = self._service.history.recent()
        with Store.reading(self._service.config.store) as store:
            yield HistoryReader(store.database, present, recent)

    def _span(self, query: Query) -> tuple[int, int]:
        if not self._service.config.history:
            raise web.HTTPNotFound(text="the config says `history: false`, so none is kept\n")
        return parse_span(query.get("from"), query.get("to"), self._service.config.timezone)

    def entity(self, query: Query) -> Answer:
        config, span, entity = self._service.config, self._span(query), query["entity"]
        estimator = known_estimator(query["estimator"], config.estimators)
        present = self._present(estimator, [entity])

        def read() -> dict[str, Any]:
            with self._reading(present) as reader:
                return entity_history(reader, config, estimator, entity, span, query)

        return read

    def chart(self, estimator: str, entity: str, query: Query, listed: int = _MOST_LISTED) -> Answer:
        """All that the page draws of one period, with its newest runs and events."""
        config, key, present = self._service.config, (estimator, entity), self._present(estimator, [entity])
        (first, last), points = self._period(query, present), count(query, "points", _POINTS, _MOST_POINTS)
        estimate = self._service.engine.estimate(estimator, entity)

        def read() -> dict[str, Any]:
            with self._reading(present) as reader:
                if (beginning := reader.beginning(*key)) is None:
                    return {}
                start, end = _drawn_span(query, first, last, beginning, reader.now)
                timeline = reader.timeline(*key, start, end)
                runs = timeline.reaching(start, end)
                gaps = reader.gaps(*key, start, end).reaching(start, end)
                believed, read = (reader.detail(estimator, kind, entity, first, end) for kind in _DETAIL)
                skipped = max(0, reader.count_segments(*key, start, end) - _MOST_LISTED)
                forced = [each for each in reader.segments(*key, start, end, skipped, _MOST_LISTED) if not each.exact]
                decisions = reader.decisions(*key, start, end, _MOST_LISTED)
                return {
                    "from": start / 1e6,
                    "to": end / 1e6,
                    "now": reader.now / 1e6,
                    "timeline": bands(timeline, ordered_states(config, estimator, timeline.states), start, end, points),
                    "estimates": with_latest(estimate_columns(believed, first, points), estimate, end),
                    "readings": reading_columns(read, config.estimators.get(estimator), first, end, points),
                    "gaps": [row[1:] for row in _rows(gaps, _MOST_POINTS)],
                    "forced": [(each.start / 1e6, each.end / 1e6) for each in forced if each.exact is not None],
                    "labels": _rows(reader.labels(*key, start, end), _MOST_LISTED),
                    "resets": [at / 1e6 for at in reader.resets(*key, start, end)[-_MOST_LISTED:]],
                    "decisions": [(state, at / 1e6, readings) for state, at, readings in decisions],
                    "runs": _rows(runs, listed),
                    "runs_total": len(runs),
                } | _newest_events(reader, key, start, end, 2 * listed)

        return read

    def log(self, estimator: str, entity: str) -> dict[str, Any]:
        """The newest events of any kind of entity. It reads only the store."""
        with self._reading(Present()) as reader:
            return _newest_events(reader, (estimator, entity), 0, ALWAYS, _MOST_LISTED)

    def _period(self, query: Query, present: Present) -> tuple[int, int]:
        """`last` is seconds up to now. So is `recent`, but that begins no sooner than the history does."""
        for key in "last", "recent":
            if query.get(key) and not query.get("from"):
                return max(1, microseconds(present.now - count(query, key, 1))), ALWAYS
        return self._span(query)

    def fleet(self, query: Query) -> Answer:
        """The timelines of one page of the entity list."""
        config, listed, present = self._service.config, self._listing.page(query, "name"), self._present("", [])
        (first, last), rows = self._period(query, present), listed["entities"]
        points = count(query, "points", _FLEET_POINTS, _MOST_FLEET_POINTS // max(len(rows), 25))
        keys, unsettled = [(row["estimator"], row["entity"]) for row in rows], dict[tuple[str, str], Unsettled]()
        for estimator in {name for name, _ in keys}:
            unsettled |= self._present(estimator, [entity for name, entity in keys if name == estimator]).unsettled

        def read() -> dict[str, Any]:
            with self._reading(Present(present.now, unsettled)) as reader:
                beginning = min((at for key in keys if (at := reader.beginning(*key)) is not None), default=reader.now)
                start, end = _drawn_span(query, first, last, beginning, reader.now)
                for row, key in zip(rows, keys, strict=True):
                    timeline = reader.timeline(*key, start, end)
                    states = ordered_states(config, key[0], timeline.states)
                    row["timeline"] = bands(timeline, states, start, end, points)
            return listed | dict(zip(("from", "to"), iso_moments([start, end]), strict=True))

        return read

    async def totals(self, query: Query) -> Callable[[], web.Response]:
        config, span, by = self._service.config, self._span(query), query.get("by", "day")
        estimators, only = chosen_estimators(query, config.estimators), query.get("entity")
        as_csv = choice(query, "format", ("json", "csv")) == "csv"
        now, unsettled = self._present("", []).now, dict[tuple[str, str], Unsettled]()
        for estimator in estimators:
            held = self._service.engine.estimators.get(estimator)  # A reload may come between two parts.
            names = [only] if only else list(held.entities if held else ())
            for start in range(0, len(names), _ENTITIES_AT_ONCE):
                unsettled |= self._present(estimator, names[start : start + _ENTITIES_AT_ONCE]).unsettled
                await asyncio.sleep(0)

        def read() -> web.Response:
            with self._reading(Present(now, unsettled)) as reader:
                keys = [(name, entity) for name in estimators for entity in ([only] if only else reader.entities(name))]
                rows = totals(reader, config, keys, by, *span, for_spreadsheet=as_csv, most=_MOST_TOTALS)
                if not as_csv:
                    body = orjson.dumps({"columns": total_columns(by), "rows": list(rows)})
                    return web.Response(body=body, content_type="application/json")
                write_csv(text := io.StringIO(), total_columns(by), rows)
            headers = {"Content-Disposition": f'attachment; filename="totals-by-{by}.csv"'}
            return web.Response(text=text.getvalue(), content_type="text/csv", headers=headers)

        return read


def _drawn_span(query: Query, first: int, last: int, beginning: int, now: int) -> tuple[int, int]:
    chosen = query.get("from") or query.get("last")
    start = first if first and chosen else max(first, beginning)
    return start, max(start, min(last, now))


def _rows(timeline: Timeline, most: int) -> list[tuple[str, float, float]]:
    """The newest stretches: state, start and end."""
    newest = slice(max(0, len(timeline) - most), None)
    states = [timeline.states[code] for code in timeline.state[newest].tolist()]
    return list(
        zip(states, (timeline.start[newest] / 1e6).tolist(), (timeline.end[newest] / 1e6).tolist(), strict=True)
    )


def _newest_events(reader: HistoryReader, key: tuple[str, str], start: int, end: int, most: int) -> dict[str, Any]:
    total = reader.count_events(*key, start, end)
    events = reader.events(*key, start, end, max(0, total - most), most)
    return {"events": list(map(orjson.Fragment, events)), "events_total": total}


def entity_history(
    reader: HistoryReader, config: Config, estimator: str, entity: str, span: tuple[int, int], query: Query
) -> dict[str, Any]:
    """Lists come a page at a time. What is drawn covers the whole period, and comes with the first page."""
    key = estimator, entity
    if (beginning := reader.beginning(*key)) is None:
        raise web.HTTPNotFound(text="there is no history of such an entity\n")
    start, last = span[0] or min(beginning, span[1]), span[1]
    end = max(start, min(last, reader.now))
    settled = reader.count_segments(*key, start, last)
    runs = [run for run in reader.open_runs(*key) if run.end >= start and run.start <= last]
    gaps, labels = reader.gaps(*key, start, last).reaching(start, last), reader.labels(*key, start, last)
    resets = reader.resets(*key, start, last)
    longest = max(settled + len(runs), reader.count_events(*key, start, last), len(gaps), len(labels), len(resets))
    shown, pages = paging(query, longest, _PAGE, _LARGEST_PAGE)
    size = shown.stop - shown.start
    segments = reader.segments(*key, start, last, shown.start, size)
    segments += runs[max(0, shown.start - settled) : max(0, shown.stop - settled)]
    answer = {
        "estimator": estimator,
        "entity": entity,
        **dict(zip(("from", "to", "beginning"), iso_moments([start, end, beginning]), strict=True)),
        "page": pages["page"],
        "pages": pages["pages"],
        "segments": _shown(segments, labels),
        "events": [orjson.Fragment(event) for event in reader.events(*key, start, last, shown.start, size)],
        "gaps": [{"start": gap["start"], "end": gap["end"]} for gap in _stretches(gaps, shown)],
        "labels": _stretches(labels, shown),
        "resets": iso_moments(resets[shown]),
    }
    if shown.start:
        return answer
    points, timeline = count(query, "points", _POINTS, _MOST_POINTS), reader.timeline(*key, start, end)
    # Without a start, it takes in readings from before the first step too.
    believed, read = (reader.detail(estimator, kind, entity, span[0], last) for kind in _DETAIL)
    return answer | {
        "timeline": bands(timeline, ordered_states(config, estimator, timeline.states), start, end, points),
        "estimates": estimate_columns(believed, span[0], points),
        "readings": reading_columns(read, config.estimators.get(estimator), span[0], end, points),
    }


def _stretches(timeline: Timeline, shown: slice) -> list[Mapping[str, str]]:
    columns = timeline.state[shown].tolist(), iso_moments(timeline.start[shown]), iso_moments(timeline.end[shown])
    return [{"state": timeline.states[code], "start": a, "end": b} for code, a, b in zip(*columns, strict=True)]


def _shown(spans: Sequence[Span], labels: Timeline | None = None) -> list[dict[str, Any]]:
    """Where a label disagrees with a segment, that part of it takes the label's state."""
    rows: list[dict[str, Any]] = []
    for span in spans:
        row: dict[str, Any] = {"state": span.state, "start": span.start, "end": span.end}
        row |= {"open": True} if span.exact is None else {"exact": bool(span.exact), "epoch": span.epoch}
        row |= {"first": span.first or None, "last": span.last or None}
        if labels and (over := labels.within(span.start, span.end)) and span.start < span.end:
            parts = Timeline.of([span.start], [span.end], [span.state]).under(over)
            for start, end, code in np.column_stack([parts.start, parts.end, parts.state]).tolist():
                state = parts.states[code]
                corrected = {} if state == span.state else {"labelled": True, "decoded": span.state}
                rows.append(row | {"state": state, "start": start, "end": end} | corrected)
        else:
            rows.append(row | ({"unobserved": span.unobserved} if span.unobserved else {}))
    for key in "start", "end":
        for row, moment in zip(rows, iso_moments([row[key] for row in rows]), strict=True):
            row[key] = moment
    return rows
