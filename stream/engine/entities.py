"""The one owner of an estimator's entities: it admits, expires and saves them, and carries commands to them.

An entity begins with the first message of which its kind accepts a reading. Nothing is remembered of the messages
before that one, but for standing readings, so it makes no difference where a feed is cut into batches. Only the kind
can tell what it accepts. Usually that is a stranger's first message, which is therefore handed over at once. In the
other cases the kind is asked by a trial, whose entities and output are thrown away.
"""

import math
from collections import OrderedDict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, compress
from operator import itemgetter
from typing import Any

from stream.config.shared_inputs import shared_inputs
from stream.config.source import EstimatorConfig
from stream.engine.changes import UnsavedChanges
from stream.engine.envelope import STATE_FORMAT, Envelope, pack, unpack
from stream.engine.standing import EVERY_ENTITY, StandingReadings
from stream.errors import UnreadableError, refusal, suggestion
from stream.estimators.base import EstimatorContext
from stream.estimators.kinds import kind_of
from stream.estimators.output import Output, Rejection
from stream.readings.messages import Message, Readings, Row
from stream.readings.repeats import Repeats
from stream.readings.router import latest_arrival
from stream.readings.sources import Selector

_ROWS_AT_ONCE = 50_000
"""A shared reading becomes a row for each entity, and a batch of them must not all be in memory together."""
_TRIALS_AT_ONCE = 256


class EntityRegistry:
    """An estimator, with all that is kept about its entities. It depends on no other registry."""

    def __init__(
        self,
        config: EstimatorConfig,
        context: EstimatorContext,
        selectors: Sequence[Selector],
        touched: list[tuple[str, Collection[str]]],
        owns: Callable[[str, str], bool] | None = None,
    ) -> None:
        """It adds to `touched` its name with the entities that are about to change, but for the work of timers.

        `owns(estimator, entity)` makes it one shard of many, which passes over the other shards' entities.
        """
        self.estimator = kind_of(config).build(context)
        self.expire = config.expire
        self._kind, self._name, self._limits, self._owns = config.kind, context.name, context.limits, owns
        self._capacity = int(min(context.limits.entities, self.estimator.capacity))
        shared = shared_inputs(config)
        self._shared = {position for position, selector in enumerate(selectors) if selector.name in shared}
        self._repeats = Repeats(selectors, context.limits.recent_ids)
        self._standing = StandingReadings(selectors, shared)
        self._heard_at: OrderedDict[str, float] = OrderedDict()  # longest idle first; kept only with `expire`
        self._heard_now: dict[str, float] = {}
        self.unsaved, self._touched = UnsavedChanges(self.save), touched
        self.was_full = False
        """Whether a name has been turned away or forgotten for want of room, so that it depended on the others."""

    def update(self, readings: Readings, out: Output) -> None:
        if self._shared:
            named = zip(readings.entities, readings.matches, strict=True)
            names = [EVERY_ENTITY if match.sources[0] in self._shared else name for name, match in named]
            readings = replace(readings, entities=names)
        if self._owns:
            foreign = {name for name in set(readings.entities) - {EVERY_ENTITY} if not self._owns(self._name, name)}
            if foreign:
                readings = readings.take([row for row, name in enumerate(readings.entities) if name not in foreign])
        if not (present := set(readings.entities)):
            return
        known = self.estimator.entities
        self._before_change(present)
        if strangers := [name for name in present if name not in known]:
            for part in (
                [readings] if len(known) + len(strangers) <= self._capacity else self._within_limit(readings, out)
            ):
                self._admit(part, out)
            present = {name for name in present if name in known}
        else:
            self._weigh(self._without_repeats(readings, out), out)
        self.unsaved.names |= present
        if self._heard_now:
            for name, time in sorted(self._heard_now.items(), key=itemgetter(1)):
                self._heard_at[name] = time
                self._heard_at.move_to_end(name)
            self._heard_now.clear()

    def _without_repeats(self, readings: Readings, out: Output) -> Readings:
        if (fresh := self._repeats.drop(readings)) is not readings:
            out.count(self._name, "duplicates", len(readings) - len(fresh))
        return fresh

    def _weigh(self, readings: Readings, out: Output, own: Sequence[bool] | None = None) -> None:
        """Rows that are not the entity's `own` do not postpone its expiry."""
        if not readings.entities:
            return
        accepted = self.estimator.update(readings, out)
        out.readings.append((self._name, readings))
        if self.expire:
            rows = (accepted if own is None else accepted & own).nonzero()[0].tolist()
            for name, row in dict(zip(map(readings.entities.__getitem__, rows), rows, strict=True)).items():
                if name in self.estimator.entities:
                    # By arrival, even in a backlog, or the longest idle would not stay first.
                    self._heard_now[name] = latest_arrival([readings.messages[row]], float(readings.clock[row]))

    def _within_limit(self, readings: Readings, out: Output) -> Iterator[Readings]:
        """Parts to admit one after another, since a stranger whose reading is rejected leaves its place free."""
        known, admitted, rows = self.estimator.entities, set[str](), list[int]()
        for row, name in enumerate(readings.entities):
            if name not in known and name not in admitted and name != EVERY_ENTITY and _may_begin(readings, row):
                if admitted and len(known) + len(admitted) >= self._capacity:
                    yield readings.take(rows)
                    admitted, rows = set(), []
                if len(known) >= self._capacity:
                    self.was_full = True
                    out.reject(readings.messages[row], "too_many_entities", self._why_full(), self._name)
                    continue
                admitted.add(name)
            rows.append(row)
        yield readings.take(rows)

    def _why_full(self) -> str:
        limit = "entities as limits.entities" if self._capacity == self._limits.entities else "grids as limits.cells"
        return f"{self._name} has as many {limit} allows, {self._capacity:,}"

    def _admit(self, readings: Readings, out: Output) -> None:
        """Takes in readings among which are strangers', with room for them all."""
        known, names = self.estimator.entities, readings.entities
        unknown = [row for row, name in enumerate(names) if name not in known]
        shared = bool(self._shared) and EVERY_ENTITY in names
        done = set() if shared else self._try_first_messages(readings, unknown, out)
        unsure = [row for row in unknown if row not in done and names[row] not in known and names[row] != EVERY_ENTITY]
        starts = self._find_starts(readings, unsure)
        if early := [row for row in unsure if row < starts.get(names[row], math.inf)]:
            self._pass_over(readings.take(early), out)
            done.update(early)
        if len(done) < len(readings):
            rest = self._without_repeats(readings.take([row for row in range(len(names)) if row not in done]), out)
            if shared or (starts and self._standing.by_entity):
                self._weigh_with_standing(rest, out)
            else:
                self._weigh(rest, out)
            self._forget_repeats(starts)

    def _forget_repeats(self, names: Iterable[str]) -> None:
        """Of those that have not become entities."""
        known = self.estimator.entities
        for name in names:
            if name not in known:
                self._repeats.memories.pop(name, None)

    def _try_first_messages(self, readings: Readings, rows: list[int], out: Output) -> set[int]:
        """Hands over the first message of each stranger that has no standing readings. Returns the rows dealt with."""
        standing, names, messages = self._standing.by_entity, readings.entities, readings.messages
        if EVERY_ENTITY in standing:
            return set()
        firsts, left_out, tried, online = dict[str, Message](), set[str](), list[int](), list[int]()
        for row in rows:
            name, message = names[row], messages[row]
            if name not in firsts and readings.matches[row].availability and readings.records[row]:
                online.append(row)
            elif firsts.setdefault(name, message) is message:
                tried.append(row)
                if name in standing or not _may_begin(readings, row):
                    left_out.add(name)
        if tried := [row for row in tried if names[row] not in left_out]:
            self._weigh(self._without_repeats(readings.take(tried), out), out)
            self._forget_repeats(firsts)
        known = self.estimator.entities
        return {*tried, *(row for row in online if names[row] in known)}

    def _find_starts(self, readings: Readings, rows: list[int]) -> dict[str, int]:
        """For each stranger with an acceptable reading among `rows`, where the first message that has one starts."""
        names, messages, starts = readings.entities, readings.messages, dict[str, int]()
        candidates = [row for row in rows if _may_begin(readings, row)]
        for row in compress(candidates, self._trial(readings.take(candidates), Output())):
            if names[row] not in starts:
                start = row
                while start and messages[start - 1] is messages[row]:
                    start -= 1
                starts[names[row]] = start
        return starts

    def _trial(self, readings: Readings, out: Output) -> list[bool]:
        """Which of these strangers' readings the kind accepts. It leaves no entity behind."""
        if not readings:
            return []
        accepted: list[bool] = self.estimator.update(readings, out).tolist()
        for name in set(readings.entities):
            if name in self.estimator.entities:
                self.estimator.remove(name, 0.0, Output())
        return accepted

    def _pass_over(self, readings: Readings, out: Output) -> None:
        """Readings that begin no entity. The kind says what is wrong with them."""
        self._trial(readings.take([row for row in range(len(readings)) if _may_begin(readings, row)]), out)
        out.readings.append((self._name, readings))
        for row in readings.rows():
            if row.match.availability:
                self._note_standing(row)

    def _note_standing(self, row: Row) -> None:
        if self._standing.note(row):
            self.unsaved.names.add(row.entity)
        standing = self._standing.by_entity
        if len(standing) - (EVERY_ENTITY in standing) > self._limits.entities:
            oldest = next(name for name in standing if name != EVERY_ENTITY)
            self.was_full = True
            self._before_change([oldest])
            del standing[oldest]
            self.unsaved.names.add(oldest)

    def _weigh_with_standing(self, readings: Readings, out: Output) -> None:
        """Hands each new entity its standing readings first, and each shared reading to every entity."""
        rows = list(readings.rows())
        shared = [row for row in rows if row.entity == EVERY_ENTITY]
        verdicts, refused = self._try_shared(shared)
        if shared and (self._owns is None or self._owns(self._name, EVERY_ENTITY)):
            out.rejections += refused
            out.readings.append((self._name, Readings.of(shared)))
        reported, acceptable = len(out.rejections), iter(verdicts)
        known, begun = self.estimator.entities, dict[str, None]()
        ready, own = list[Row](), list[bool]()
        for position, row in enumerate(rows, 1):
            if row.entity == EVERY_ENTITY:
                if next(acceptable) or row.match.availability:
                    self._note_standing(row)
                ready += [Row(name, *row[1:]) for name in (*known, *begun)]
            else:
                if row.entity not in known and row.entity not in begun:
                    begun[row.entity] = None
                    ready += self._standing.hand_over(row.entity, row.clock)
                own += [False] * (len(ready) - len(own)) + [True]
                ready.append(row)
            if len(ready) >= _ROWS_AT_ONCE or (ready and position == len(rows)):
                self._weigh(Readings.of(ready), out, own + [False] * (len(ready) - len(own)))
                ready, own, begun = [], [], {}
        if shared:
            self.unsaved.names.update(known, [EVERY_ENTITY])
            # What is wrong with a shared reading is said once, and not again for each entity.
            said = {(each.topic, each.time, each.reason) for each in refused}
            later = out.rejections[reported:]
            out.rejections[reported:] = [each for each in later if (each.topic, each.time, each.reason) not in said]

    def _try_shared(self, rows: Sequence[Row]) -> tuple[list[bool], list[Rejection]]:
        """Which shared readings a new entity would accept, and what is wrong with the others."""
        verdicts, out = [False] * len(rows), Output()
        values = [position for position, row in enumerate(rows) if not row.match.availability]
        for start in range(0, len(values), size := min(self._capacity, _TRIALS_AT_ONCE)):
            part = values[start : start + size]
            # The names are too long for any real entity.
            tried = Readings.of([Row(str(n).rjust(self._limits.entity_name + 1), *rows[n][1:]) for n in part])
            for position, verdict in zip(part, self._trial(tried, out), strict=True):
                verdicts[position] = verdict
        return verdicts, out.rejections

    def command(self, entity: str, verb: str, body: Any, now: float, out: Output) -> None:
        """Raises `UnreadableError`, with nothing changed, if it cannot be carried out."""
        estimator = self.estimator
        if verb not in estimator.commands:
            raise refusal(f"unknown command {verb[:100]!r}; {suggestion(verb[:100], estimator.commands)}")
        if new := entity not in estimator.entities:
            if verb not in estimator.founding_commands or entity == EVERY_ENTITY:
                raise refusal(f"{self._name} has no entity {entity[:100]!r}")
            if len(entity) > self._limits.entity_name:
                raise refusal("the entity's name is longer than limits.entity_name")
            if len(estimator.entities) >= self._capacity:
                self.was_full = True
                raise UnreadableError("too_many_entities", self._why_full())
        self._before_change([entity])
        if new:
            self.begin(entity, now)
        try:
            estimator.command(entity, verb, body, now, out)
        except UnreadableError:
            if new and entity in estimator.entities:
                estimator.remove(entity, now, Output())
            raise
        self.unsaved.names.add(entity)
        if new and self.expire:
            self._heard_at[entity] = now

    def begin(self, entity: str, now: float) -> None:
        """Makes a new entity of its standing readings, if there are any. Their faults have been reported before."""
        if standing := self._standing.hand_over(entity, now):
            self._weigh(Readings.of(standing), Output(), [False] * len(standing))

    def next_expiry(self) -> float:
        return self._expiry(next(iter(self._heard_at))) if self._heard_at else math.inf

    def _expiry(self, entity: str) -> float:
        return math.ceil(self._heard_at[entity] + self.expire) if self.expire and entity in self._heard_at else math.inf

    def dues(self, entities: Sequence[str]) -> list[float]:
        dues = self.estimator.dues(entities)
        return list(map(min, dues, map(self._expiry, entities))) if self.expire else dues

    def expire_until(self, now: float, out: Output) -> None:
        while (due := self.next_expiry()) <= now:
            self._before_change([next(iter(self._heard_at))])
            entity, _ = self._heard_at.popitem(last=False)
            self._repeats.memories.pop(entity, None)
            self.unsaved.names.add(entity)
            self.estimator.remove(entity, due, out)
            out.count(self._name, "expired")

    def postpone_expiry(self, seconds: float) -> None:
        self.unsaved.keep()
        self._heard_at = OrderedDict((entity, time + seconds) for entity, time in self._heard_at.items())
        self.unsaved.names.update(self._heard_at)

    def shift(self, seconds: float) -> None:
        """See `Estimator.shift`."""
        self.postpone_expiry(seconds)
        self.estimator.shift(seconds)
        for memory in self._repeats.memories.values():
            for recent in (memory.ids or {}).values():
                recent.began += seconds
        for reading in chain.from_iterable(self._standing.by_entity.values()):
            reading.time += seconds
        self.unsaved.names.update(self.estimator.entities, self._standing.by_entity)

    def begin_snapshot(self) -> None:
        """Of the names that have changed since the last. Take it from `unsaved`."""
        self.unsaved.names.update(filter(self.estimator.entities.__contains__, self.estimator.take_changed()))
        self.unsaved.begin_snapshot()

    def _before_change(self, names: Collection[str]) -> None:
        self._touched.append((self._name, names))
        self.unsaved.keep(None if EVERY_ENTITY in names else names)

    def put_back(self, names: Collection[str], saved: Mapping[str, bytes], clock: float) -> None:
        """After a fault: drops all that is known of these names, and takes back what was saved of them."""
        self.estimator.discard(names)
        self._heard_now.clear()
        for kept in self._repeats.memories, self._standing.by_entity, self._heard_at:
            for name in names:
                kept.pop(name, None)
        self.restore(saved, clock)
        self.unsaved.names.update(names)

    def save(self, names: Collection[str]) -> dict[str, bytes]:
        """Leaves out the names of which nothing is known."""
        known, memories, standing = self.estimator.entities, self._repeats.memories, self._standing.by_entity
        entities = [name for name in names if name in known]
        beliefs = dict(zip(entities, self.estimator.save(entities), strict=True))
        kind, heard_at = self._kind, self._heard_at
        return {
            name: pack(
                Envelope(
                    STATE_FORMAT, kind, beliefs.get(name), memories.get(name), heard_at.get(name), standing.get(name)
                )
            )
            for name in names
            if name in known or name in standing or name in memories
        }

    def restore(self, saved: Mapping[str, bytes], clock: float) -> dict[str, str]:
        """Returns why, for each entity that does not fit."""
        envelopes = {name: unpack(state, f"{self._name}/{name}") for name, state in saved.items()}
        others = {name: envelopes.pop(name) for name, each in list(envelopes.items()) if each.kind != self._kind}
        misfits = {
            name: f"it was saved by a {each.kind}, and {self._name} is now a {self._kind}"
            for name, each in others.items()
            if each.belief is not None
        }
        beliefs = {name: each.belief for name, each in envelopes.items() if each.belief is not None}
        misfits |= self.estimator.restore(beliefs)
        fitting = {name: each for name, each in envelopes.items() if name not in misfits}
        self._repeats.memories |= {name: each.memory for name, each in fitting.items() if each.memory}
        standing = {name: each.standing for name, each in fitting.items() if each.standing}
        self._standing.by_entity |= sorted(standing.items(), key=lambda pair: pair[1][-1].time)
        if self.expire:
            heard_at = {name: each.heard_at or clock for name, each in fitting.items() if name in beliefs}
            self._heard_at = OrderedDict(sorted((self._heard_at | heard_at).items(), key=itemgetter(1)))
            # Saved without `expire`. Their idle time starts now, and must not start again at the next restore.
            self.unsaved.names.update(name for name in heard_at if fitting[name].heard_at is None)
        return misfits


def _may_begin(readings: Readings, row: int) -> bool:
    """Neither word of availability nor an empty payload, which clears a retained topic, makes an entity."""
    return readings.records[row] is not None and not readings.matches[row].availability
