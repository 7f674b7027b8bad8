"""An estimator with what every kind needs around it: repeats, the entity limit, expiry and saved state."""

import math
from collections import OrderedDict
from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from typing import Any

import msgspec

from stream.config.source import EstimatorConfig
from stream.errors import BeliefstreamError, UnreadableError, refusal, suggestion
from stream.estimators.base import EstimatorContext
from stream.estimators.kinds import kind_of
from stream.estimators.output import Output
from stream.readings.messages import Readings
from stream.readings.repeats import RepeatMemory, Repeats
from stream.readings.router import latest_arrival
from stream.readings.sources import Selector

STATE_FORMAT = 1


class _Envelope(msgspec.Struct, array_like=True, gc=False):
    format: int
    kind: str
    belief: bytes
    memory: RepeatMemory | None
    heard_at: float | None


_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(_Envelope).decode


class EntityRegistry:
    def __init__(self, config: EstimatorConfig, context: EstimatorContext, selectors: Sequence[Selector]) -> None:
        self.estimator = kind_of(config).build(context)
        self.expire = config.expire
        self._kind = config.kind
        self._name = context.name
        self._longest_name = context.limits.entity_name
        self._most_entities = int(min(context.limits.entities, self.estimator.capacity))
        limit = (
            "entities as limits.entities" if self._most_entities == context.limits.entities else "grids as limits.cells"
        )
        self._why_full = f"{self._name} has as many {limit} allows, {self._most_entities:,}"
        self._repeats = Repeats(selectors, context.limits.recent_ids)
        self._heard_at: OrderedDict[str, float] = OrderedDict()  # longest idle first; kept only with `expire`
        self._changed: set[str] = set()

    def update(self, readings: Readings, out: Output) -> None:
        entities = self.estimator.entities
        names = set(readings.entities)
        strangers = [name for name in names if name not in entities]
        if len(entities) + len(strangers) <= self._most_entities:
            self._update(readings, names, strangers, out)
            return
        for part in self._within_limit(readings, out):
            names = set(part.entities)
            self._update(part, names, [name for name in names if name not in entities], out)

    def _update(self, readings: Readings, names: set[str], strangers: list[str], out: Output) -> None:
        entities = self.estimator.entities
        fresh = self._repeats.drop(readings)
        out.count(self._name, "duplicates", len(readings) - len(fresh))
        if fresh:
            accepted = self.estimator.update(fresh, out)
            out.readings.append((self._name, fresh))
            if self.expire and not accepted.all():
                fresh = fresh.take(accepted.nonzero()[0].tolist())
        for name in strangers:
            if name not in entities:
                names.remove(name)
                self._repeats.memories.pop(name, None)
        self._changed |= names
        if self.expire:
            newest = dict(zip(fresh.entities, count(), strict=False))
            for row in sorted(newest.values()):
                if (name := fresh.entities[row]) in names:
                    # By arrival, even in a backlog, or the longest idle would not stay first.
                    self._heard_at.pop(name, None)
                    self._heard_at[name] = latest_arrival([fresh.messages[row]], float(fresh.clock[row]))

    def _within_limit(self, readings: Readings, out: Output) -> Iterator[Readings]:
        """Parts to take in one after another, since a stranger whose reading is rejected leaves its place free."""
        entities, admitted, rows = self.estimator.entities, set[str](), list[int]()
        for row, name in enumerate(readings.entities):
            if name not in entities and name not in admitted:
                if admitted and len(entities) + len(admitted) >= self._most_entities:
                    yield readings.take(rows)
                    admitted, rows = set(), []
                if len(entities) >= self._most_entities:
                    out.reject(readings.messages[row], "too_many_entities", self._why_full, self._name)
                    continue
                admitted.add(name)
            rows.append(row)
        yield readings.take(rows)

    def command(self, entity: str, verb: str, body: Any, now: float, out: Output) -> None:
        """Raises `UnreadableError`, with nothing changed, if it cannot be carried out."""
        estimator = self.estimator
        if verb not in estimator.commands:
            raise refusal(f"unknown command {verb[:100]!r}; {suggestion(verb[:100], estimator.commands)}")
        if new := entity not in estimator.entities:
            if verb not in estimator.founding_commands:
                raise refusal(f"{self._name} has no entity {entity[:100]!r}")
            if len(entity) > self._longest_name:
                raise refusal("the entity's name is longer than limits.entity_name")
            if len(estimator.entities) >= self._most_entities:
                raise UnreadableError("too_many_entities", self._why_full)
        estimator.command(entity, verb, body, now, out)
        self._changed.add(entity)
        if new and self.expire:
            self._heard_at[entity] = now

    def next_expiry(self) -> float:
        if not (self.expire and self._heard_at):
            return math.inf
        return math.ceil(next(iter(self._heard_at.values())) + self.expire)

    def dues(self, entities: Sequence[str]) -> list[float]:
        dues = self.estimator.dues(entities)
        if not self.expire:
            return dues
        expiries = [self._heard_at.get(entity, math.inf) + self.expire for entity in entities]
        return list(map(min, dues, expiries))

    def expire_until(self, now: float, out: Output) -> None:
        while (due := self.next_expiry()) <= now:
            entity, _ = self._heard_at.popitem(last=False)
            self._repeats.memories.pop(entity, None)
            self._changed.add(entity)
            if entity in self.estimator.entities:
                self.estimator.remove(entity, due, out)
                out.count(self._name, "expired")

    def take_changes(self) -> dict[str, bytes | None]:
        changed = sorted(self._changed.union(self.estimator.take_changed()))
        self._changed.clear()
        entities = self.estimator.entities
        return dict.fromkeys(changed) | self.save([entity for entity in changed if entity in entities])

    def save(self, entities: Sequence[str]) -> dict[str, bytes]:
        memories, heard_at = self._repeats.memories, self._heard_at
        return {
            entity: _encode(_Envelope(STATE_FORMAT, self._kind, belief, memories.get(entity), heard_at.get(entity)))
            for entity, belief in zip(entities, self.estimator.save(entities), strict=True)
        }

    def restore(self, saved: Mapping[str, bytes], clock: float) -> dict[str, str]:
        """Returns why, for each entity that does not fit."""
        envelopes, misfits = {}, {}
        for entity, state in saved.items():
            try:
                envelope = _decode(state)
            except msgspec.DecodeError as error:
                raise BeliefstreamError(f"the saved state of {self._name}/{entity} is damaged: {error}") from None
            if envelope.format != STATE_FORMAT:
                raise BeliefstreamError(
                    f"{self._name}/{entity} was saved in format {envelope.format}, by a newer release"
                )
            if envelope.kind == self._kind:
                envelopes[entity] = envelope
            else:
                misfits[entity] = f"it was saved by a {envelope.kind}, and {self._name} is now a {self._kind}"
        misfits |= self.estimator.restore({entity: envelope.belief for entity, envelope in envelopes.items()})
        fitting = {entity: envelope for entity, envelope in envelopes.items() if entity not in misfits}
        self._repeats.memories |= {entity: envelope.memory for entity, envelope in fitting.items() if envelope.memory}
        if self.expire:
            heard_at = self._heard_at | {entity: envelope.heard_at or clock for entity, envelope in fitting.items()}
            self._heard_at = OrderedDict(sorted(heard_at.items(), key=lambda pair: pair[1]))
        return misfits
