"""The `search` estimator: a search for each entity, and when to publish it."""

import heapq
import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
import orjson

from stream.config.search import SearchConfig
from stream.config.source import captures_of
from stream.errors import ConfigError, UnreadableError, refusal, suggestion
from stream.estimators.base import Estimator, EstimatorContext, Overview
from stream.estimators.output import Output, Publication
from stream.estimators.search.command_bodies import Answer, fields_of
from stream.estimators.search.commands import ADDITIONS, COMMANDS, carry_out
from stream.estimators.search.detail import detail_of
from stream.estimators.search.estimate import estimate_of
from stream.estimators.search.factory import SearchFactory
from stream.estimators.search.maps.snapshot import Snapshot
from stream.estimators.search.migration import from_format_1
from stream.estimators.search.reports import flag, read_velocity
from stream.estimators.search.saved import MERGE_SECONDS, SavedEntity, Timers
from stream.estimators.search.search import Search
from stream.estimators.search.taking_snapshots import snapshot_of
from stream.estimators.search.views import VIEWS, ViewPublisher
from stream.inference.arrays import Bools
from stream.readings.messages import Readings
from stream.readings.times import iso_time

_PAUSES_A_REPLAY, _LONGEST_PAUSE = 4, 30.0
_LEAST_VIEW_SECONDS = 10.0
_MOVES_A_SILENCE, _LONG_SILENCE, _MOVES_A_LONG_SILENCE = 60, 3 * 86_400.0, 4
"""The longer nobody has reported, the more rarely the drift is published, so that no gap takes long to cross."""
_VIEW_CELLS_A_SECOND = 50_000
_LEAST_CELLS = 4096
"""What even the smallest grid counts for against `limits.cells`."""


@dataclass(slots=True)
class _Entity:
    search: Search
    timers: Timers
    views: ViewPublisher
    queued: float = math.inf
    routes: bytes | None = None


_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(SavedEntity | tuple[Any, ...]).decode


class SearchEstimator(Estimator):
    """A search for each entity."""

    commands = ("reset", "plan", "keep_routes", *COMMANDS)
    founding_commands = ("plan", *ADDITIONS)

    def __init__(self, config: SearchConfig, context: EstimatorContext) -> None:
        self.config = config
        self.context = context
        try:
            self._factory = SearchFactory(config)
        except ConfigError as error:
            raise ConfigError(f"estimators.{context.name}: {error}") from None
        self.geometry = self._factory.scene.geometry
        self._detectors = [reader.detector for reader in self._factory.readers]
        self._flows = list(config.sources())[len(config.sensors) :]
        self.capacity = max(context.limits.cells // max(config.cells, _LEAST_CELLS), 1)
        self._view_seconds = max(_LEAST_VIEW_SECONDS, self.geometry.whole.cells / _VIEW_CELLS_A_SECOND)
        self._entities: dict[str, _Entity] = {}
        self._queue: list[tuple[float, str]] = []
        self._changed: set[str] = set()
        self.publishes = True
        """A replay that wants only the final belief turns this off, since estimates are most of the work."""

    @property
    def entities(self) -> Collection[str]:
        return self._entities.keys()

    def update(self, readings: Readings, out: Output) -> Bools:
        accepted = np.zeros(len(readings), np.bool_)
        for row, (time, clock) in enumerate(zip(readings.time.tolist(), readings.clock.tolist(), strict=True)):
            try:
                accepted[row] = self._take(readings, row, time, clock, out)
            except UnreadableError as error:
                out.reject(readings.messages[row], error.code, str(error), self.context.name)
        return accepted

    def _take(self, readings: Readings, row: int, time: float, clock: float, out: Output) -> bool:
        name, record, match = readings.entities[row], readings.records[row], readings.matches[row]
        readers, reports, flows = self._factory.readers, [], []
        for source in match.sources:
            if source >= len(readers):
                if velocity := read_velocity(record):
                    flows.append((self._flows[source - len(readers)], velocity))
            elif report := readers[source].read(record, readings.messages[row].topic, match.captures):
                reports.append(report)
        if not (reports or flows):
            return False
        # Neither an old weather report nor a position that the broker has kept since last week dates the prior.
        began = min(time, clock) if reports and not readings.messages[row].retained else clock
        entity = self._up_to_date(name, clock, out) or self._newcomer(name, clock, began)
        search = entity.search
        for report in reports:
            search.check(report, time)
        for cause, velocity in flows:
            search.set_flow(cause, velocity, time)
        for report in reports:
            search.take(report, time)
        search.count_reading(time if reports else min(time, clock))
        out.count(self.context.name, "readings")
        ledger, timers = search.ledger, entity.timers
        self._plan_move(entity, clock)
        timers.pause = max(timers.pause, min(_PAUSES_A_REPLAY * ledger.replay_seconds(time), _LONGEST_PAUSE))
        urgent = clock > timers.published and any(report.detected for report in reports)
        # A new search is handed a whole series of winds at once, and a part of it would give the wrong map.
        self._note_change(name, entity, clock, urgent, out, more_to_come=not reports and timers.unannounced)
        return True

    def advance(self, now: float, out: Output) -> None:
        while self._queue and self._queue[0][0] <= now:
            due, name = heapq.heappop(self._queue)
            if (entity := self._entities.get(name)) and entity.queued == due:
                entity.queued = math.inf
                self._run_timers(name, entity, due, out)

    def next_due(self) -> float:
        return self._queue[0][0] if self._queue else math.inf

    def dues(self, entities: Sequence[str]) -> list[float]:
        return [self._entities[name].timers.due for name in entities]

    def resume(self, since: float, now: float, out: Output) -> None:
        """The target drifted whether or not anybody listened, but only where it is now is news."""
        for name, entity in self._entities.items():
            if entity.timers.move < now:
                entity.timers.move = now
                self._changed.add(name)

    def finish(self, now: float, out: Output) -> None:
        self.advance(now, out)
        for name, entity in self._entities.items():
            if entity.timers.publish < math.inf:
                self._publish(name, entity, now, out)
            if entity.timers.draw < math.inf:
                self._draw(name, entity, now, out)

    def command(self, entity: str, verb: str, body: Any, now: float, out: Output) -> None:
        known = self._up_to_date(entity, now, out)
        if not known or known.timers.unannounced:
            self._check_possible(entity)
        found = known or self._newcomer(entity, now, now)
        if verb == "keep_routes":
            self._keep_routes(entity, found, body)
            return
        request = body.get("id") if isinstance(body, dict) else None
        if verb == "plan":
            snapshot = snapshot_of(found.search, self._detectors, now)
            found.views.plan(snapshot, body, found.search.progress.epoch, out)
            answer: Answer = {"text": "A plan is being made."}
        else:
            body = {key: value for key, value in body.items() if key != "id"} if isinstance(body, dict) else body
            answer = self._reset(found, body, now, out) if verb == "reset" else carry_out(found.search, verb, body, now)
        progress = found.search.progress
        event = {"event": verb, "time": iso_time(now), "epoch": progress.epoch, "revision": progress.revision} | answer
        event |= {"id": request} if type(request) in (str, int) else {}
        if verb != "plan" or not known:
            self._plan_move(found, now)
            self._note_change(entity, found, now, True, out)
        out.publications.append(self.context.publication("event", entity, orjson.dumps(event), now))

    def _keep_routes(self, name: str, entity: _Entity, plan: Any) -> None:
        """A plan that was overtaken by a reset is dropped."""
        if not (isinstance(plan, dict) and isinstance(plan.get("features"), list) and "epoch" in plan):
            raise refusal("keep_routes takes a plan as it was published on /routes")
        if plan["epoch"] == entity.search.progress.epoch:
            entity.routes = orjson.dumps(plan)
            self._changed.add(name)

    def _check_possible(self, entity: str) -> None:
        """A slip in the name must not be answered with routes over the prior, or begin a second search."""
        names = {source.entity_template() for source in self.config.sources().values()}
        if entity not in names and not any(map(captures_of, names)):
            raise refusal(f"{self.context.name} has no entity {entity[:100]!r}; {suggestion(entity[:100], names)}")

    def _reset(self, entity: _Entity, body: Any, now: float, out: Output) -> Answer:
        search = entity.search
        epoch = max(int(now * 1000), search.progress.epoch + 1)
        if not (isinstance(body, dict) and flag(fields_of(body, "keep_looks"), "keep_looks", False)):
            entity.search = self._factory.begin(epoch, now, search)
            entity.views.close(["routes"], now, out)
            entity.views, entity.routes = ViewPublisher(self.context, entity.views.entity), None
            return {"text": "The search begins again from the prior. Its areas and barriers are kept."}
        if search.progress.sealed is not None:
            raise refusal("the ledger is full, and its oldest looks are sealed into the old prior")
        entity.search = self._factory.begin_again(search, epoch)
        return {"text": "The same looks now weigh the config's prior."}

    def remove(self, entity: str, now: float, out: Output) -> None:
        if found := self._up_to_date(entity, now, out):
            if found.timers.publish < math.inf and not found.timers.unannounced:
                self._publish(entity, found, now, out)
            out.publications.append(self.context.publication("estimate", entity, b"", now))
            views = [*VIEWS, *["areas"] * found.search.uses_areas] if self.config.views else []
            found.views.close([*views, "routes"], now, out)
            del self._entities[entity]

    def current(self, entities: Iterable[str], now: float) -> list[Publication]:
        return [self._publication(self._entities[name], now)[0] for name in entities]

    def snapshot(self, entity: str, now: float | None = None) -> Snapshot:
        """The belief as it stands, or the prior if there is no such entity, drifted to `now` from `motion.since`."""
        if found := self._entities.get(entity):
            return snapshot_of(found.search, self._detectors, found.search.progress.time if now is None else now)
        return snapshot_of(self._factory.begin(0, now or 0.0), self._detectors, now or 0.0)

    def prior(self) -> Search:
        """A search that nobody has reported to, before any drift."""
        return self._factory.begin(0, 0.0)

    def detail(self, entity: str) -> dict[str, Any]:
        found = self._entities[entity]
        return detail_of(found.search, self._detectors) | {"routes": orjson.loads(found.routes or b"null")}

    def overview(self) -> Overview:
        searches = [entity.search for entity in self._entities.values()]
        unfound = [0.0 if s.found else 1 - (s.progress.curve[-1][1] if s.progress.curve else 0) for s in searches]
        return Overview(
            list(self._entities), np.array([search.progress.time for search in searches]), np.array(unfound)
        )

    def take_changed(self) -> Collection[str]:
        changed, self._changed = self._changed, set()
        return changed

    def save(self, entities: Sequence[str]) -> list[bytes]:
        found = [self._entities[name] for name in entities]
        return [_encode(SavedEntity(self._factory.save(each.search), each.timers, each.routes)) for each in found]

    def restore(self, saved: Mapping[str, bytes]) -> dict[str, str]:
        misfits = {}
        for name, state in saved.items():
            try:
                decoded = _decode(state)
                found = decoded if isinstance(decoded, SavedEntity) else from_format_1(*decoded)
            except (msgspec.DecodeError, LookupError, TypeError) as error:
                misfits[name] = f"its saved state cannot be read: {error}"
                continue
            search, timers, routes = found.search, found.timers, found.routes
            if search.geometry != self.geometry:
                misfits[name] = "the grid has changed"
                continue
            entity = _Entity(self._factory.restore(search), timers, ViewPublisher(self.context, name), routes=routes)
            self._entities[name] = entity
            if timers.move == math.inf:  # A new config may have set it moving.
                self._plan_move(entity)
            self._enqueue(name, entity)
        return misfits

    def shift(self, seconds: float) -> None:
        self._queue.clear()
        for name, entity in self._entities.items():
            entity.search, entity.queued = self._factory.shifted(entity.search, seconds), math.inf
            for timer in ("published", "publish", "drawn", "draw", "heard"):
                setattr(entity.timers, timer, getattr(entity.timers, timer) + seconds)
            self._plan_move(entity)
            self._changed.add(name)
            self._enqueue(name, entity)

    def _newcomer(self, name: str, clock: float, time: float) -> _Entity:
        """An entity that joins the others at its first change."""
        search = self._factory.begin(int(clock * 1000), time)
        search.ledger.advance(clock)
        return _Entity(search, Timers(), ViewPublisher(self.context, name))

    def _up_to_date(self, name: str, now: float, out: Output) -> _Entity | None:
        if entity := self._entities.get(name):
            if entity.timers.due <= now:
                self._run_timers(name, entity, now, out)
            entity.search.ledger.advance(now)
        return entity

    def _run_timers(self, name: str, entity: _Entity, now: float, out: Output) -> None:
        timers = entity.timers
        while (due := timers.due) <= now:
            if due == timers.move:
                self._move(name, entity, due, out)
            elif due == timers.publish:
                self._publish(name, entity, due, out)
            else:
                self._draw(name, entity, due, out)
        self._enqueue(name, entity)

    def _move(self, name: str, entity: _Entity, now: float, out: Output) -> None:
        entity.search.ledger.advance(now)
        entity.search.count_change(now)
        self._plan_move(entity)
        self._note_change(name, entity, now, False, out)

    def _plan_move(self, entity: _Entity, heard: float = -math.inf) -> None:
        timers, drift = entity.timers, entity.search.drift
        timers.heard, timers.move = max(timers.heard, heard), math.inf
        if drift and not timers.gone:
            silence = max(drift.now - timers.heard, 0.0)
            timers.move = drift.next_move(
                silence / (_MOVES_A_SILENCE if silence < _LONG_SILENCE else _MOVES_A_LONG_SILENCE)
            )

    def _note_change(
        self, name: str, entity: _Entity, now: float, urgent: bool, out: Output, more_to_come: bool = False
    ) -> None:
        timers = entity.timers
        self._entities[name] = entity
        self._changed.add(name)
        if not self.publishes:
            self._enqueue(name, entity)
            return
        if more_to_come:
            timers.publish = min(timers.publish, now + MERGE_SECONDS)
        elif urgent or self.config.publish == "every" or now >= timers.published + timers.pause:
            self._publish(name, entity, now, out)
        else:
            timers.publish = timers.published + timers.pause
        if self.config.views:
            timers.draw = max(timers.drawn + self._view_seconds, now if timers.publish == math.inf else timers.publish)
            if timers.draw <= now:
                self._draw(name, entity, now, out)
        self._enqueue(name, entity)

    def _enqueue(self, name: str, entity: _Entity) -> None:
        if (due := entity.timers.due) < entity.queued:
            entity.queued = due
            heapq.heappush(self._queue, (due, name))

    def _publication(self, entity: _Entity, now: float) -> tuple[Publication, dict[str, Any]]:
        estimate = estimate_of(entity.search, self._detectors, self.config.suggest)
        return self.context.publication("estimate", entity.views.entity, orjson.dumps(estimate), now), estimate

    def _publish(self, name: str, entity: _Entity, now: float, out: Output) -> None:
        publication, estimate = self._publication(entity, now)
        out.publications.append(publication)
        entity.search.note_success(estimate["success"])
        entity.timers.published, entity.timers.publish, entity.timers.pause = now, math.inf, MERGE_SECONDS
        entity.timers.gone = estimate["peak"] is None
        self._plan_move(entity)
        self._changed.add(name)

    def _draw(self, name: str, entity: _Entity, now: float, out: Output) -> None:
        with_areas = entity.search.uses_areas
        entity.views.draw(snapshot_of(entity.search, self._detectors, now, with_pod=with_areas), with_areas, out)
        entity.timers.drawn, entity.timers.draw = now, math.inf
        self._changed.add(name)
