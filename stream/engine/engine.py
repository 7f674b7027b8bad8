"""Messages and clock ticks in; publications and changed state out. No socket, disk or clock of its own.

The engine is deterministic: the same calls on the same state give the same output. A service can therefore write a
batch to a journal, acknowledge it, and save `take_changes()` only now and then. Each arrival also counts as a tick,
so where a feed is cut into batches makes no difference.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import orjson

from stream.config.root import Config
from stream.engine.entities import EntityRegistry
from stream.engine.standing import EVERY_ENTITY
from stream.errors import UnreadableError, refusal, suggestion
from stream.estimators.base import EstimatorContext
from stream.estimators.output import Output, Publication
from stream.readings.commands import command_filter, command_root
from stream.readings.messages import Message
from stream.readings.missing_fields import MissingFields
from stream.readings.payloads import parse_payload
from stream.readings.router import Router, latest_arrival
from stream.readings.topics import decode_level, disjoint_filters
from stream.readings.unheard import Unheard, UnheardInputs

_CURRENT_CHUNK = 2048
_SAVING_CHUNK = 1024
_ESTIMATOR_WEIGHT = 32  # To save anything of an estimator costs as much as so many entities.
EDGE_NODES = "_sparkplug"
"""Stands in for an estimator's name in the saved state of Sparkplug's edge nodes."""


class Saved(NamedTuple):
    """One row of saved state. Most are entities; the others hold what is known ahead of an entity's first reading."""

    estimator: str
    entity: str
    state: bytes | None
    """None once nothing is left to keep."""


class Mismatch(NamedTuple):
    """A saved entity that does not fit the config, and why."""

    estimator: str
    entity: str
    reason: str


class TimerError(RuntimeError):
    """One estimator's timers have failed, which is a fault of ours. The others are sound, but the output is lost."""

    def __init__(self, estimator: str) -> None:
        super().__init__(f"the timers of {estimator} failed")
        self.estimator = estimator


@contextmanager
def _blaming(estimator: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise TimerError(estimator) from error


class Engine:
    """Runs a config's estimators on batches of messages. It is not safe to use from two threads at once."""

    def __init__(
        self, config: Config, owns: Callable[[str, str], bool] | None = None, router: Router | None = None
    ) -> None:
        """`owns(estimator, entity)` makes it one shard of many, which passes over the other shards' entities.

        A `router` that has already met the topics saves time. It may be of a config with more estimators.
        """
        self.config = config
        self.router = router or Router(config)
        self.clock = 0.0
        """The latest arrival or tick. It never goes back."""
        self.catching_up = False
        """Whether messages are a backlog, during which the timers wait."""
        self._commands = command_root(config.prefix)
        self._listener = UnheardInputs(self.router)
        self.missing_fields = MissingFields(self.router.selectors)
        self._touched: list[tuple[str, Collection[str]]] = []
        """The estimators and entities that the latest batch has reached."""
        self._feeding = False
        selectors = self.router.selectors
        with config.naming_its_file():
            self._registries = {
                name: EntityRegistry(estimator, EstimatorContext.of(config, name), selectors[name], self._touched, owns)
                for name, estimator in config.estimators.items()
            }
        self.estimators = {name: registry.estimator for name, registry in self._registries.items()}
        self._expiring = [registry for registry in self._registries.values() if registry.expire]
        self._due = dict.fromkeys(self._registries, math.inf)

    def subscriptions(self) -> list[str]:
        return disjoint_filters([*self.router.filters, command_filter(self.config.prefix)])

    def process(self, messages: Sequence[Message], tick: float | None = None) -> Output:
        """Takes in a batch and runs the timers up to its last arrival. A `tick` runs them on, and ends a backlog."""
        out, start, self._feeding = Output(), 0, True
        self._touched.clear()
        for position in self._command_positions(messages):
            self._feed(messages[start:position], out)
            self._end_waits(messages[position].time, out)
            self._obey(messages[position], out)
            start = position + 1
        self._feed(messages[start:], out)
        self._end_waits(tick or 0.0, out)
        self._feeding = False
        if tick is not None:
            self.clock, self.catching_up = max(self.clock, tick), False
        if not self.catching_up:
            self._expire(self.clock, out)
            for name in [name for name, due in self._due.items() if due <= self.clock]:
                with _blaming(name):
                    self.estimators[name].advance(self.clock, out)
                self._note_due(name)
        return out

    def resume(self, now: float) -> Output:
        """Nobody has listened since `clock`. What comes next is backlog, until the next tick."""
        out, since = Output(), self.clock
        self.clock, self.catching_up = max(since, now), True
        for name, estimator in self.estimators.items():
            self._registries[name].unsaved.keep()
            with _blaming(name):
                estimator.resume(since, self.clock, out)
            self._note_due(name)
        return out

    def shift(self, seconds: float) -> None:
        """The clock was wrong by this much, and has been set right. See `Estimator.shift`."""
        self.clock += seconds
        if self.router.sparkplug:
            self.router.sparkplug.shift(seconds)
        for name, registry in self._registries.items():
            with _blaming(name):
                registry.shift(seconds)
            self._note_due(name)

    def postpone_expiry(self, seconds: float) -> None:
        """The clock has jumped by this much, which makes no entity any more idle."""
        for registry in self._expiring:
            registry.postpone_expiry(seconds)

    def finish(self) -> Output:
        """The feed has ended: settles open segments and gives every estimate not yet sent."""
        out = Output()
        self._end_waits(math.inf, out)
        for name, estimator in self.estimators.items():
            estimator.finish(self.clock, out)
            self._note_due(name)
        return out

    def next_due(self) -> float:
        """When a tick next has work to do, or infinity."""
        waits = self.router.sparkplug.due if self.router.sparkplug else math.inf
        return min([waits, *self._due.values(), *(registry.next_expiry() for registry in self._expiring)])

    def dues(self, estimator: str, entities: Sequence[str]) -> list[float]:
        """The same for each of these entities alone."""
        return self._registries[estimator].dues(entities)

    def estimate(self, estimator: str, entity: str) -> dict[str, Any] | None:
        found = self.estimators.get(estimator)
        if found is None or entity not in found.entities:
            return None
        estimates = [each for each in found.current([entity], self.clock) if each.kind == "estimate"]
        return orjson.loads(estimates[0].payload) if estimates else None

    def suppose(self, estimator: str, entity: str) -> None:
        """Begins an entity from what the shared inputs have said, if anything. It is for an engine that is not kept."""
        self._registries[estimator].begin(entity, self.clock)

    def current(self) -> Iterator[list[Publication]]:
        """Every estimate as it stands, in chunks, between which the engine may be used."""
        for estimator in self.estimators.values():
            names = list(estimator.entities)
            for start in range(0, len(names), _CURRENT_CHUNK):
                chunk = [name for name in names[start : start + _CURRENT_CHUNK] if name in estimator.entities]
                yield estimator.current(chunk, self.clock)

    def unheard(self) -> list[Unheard]:
        """The inputs that nothing has matched since the engine was built, then those that one entity misspells."""
        unheard = list(self._listener.unheard())
        known = {(each.estimator, each.input) for each in unheard}
        return unheard + [each for each in self.missing_fields.suspects() if (each.estimator, each.input) not in known]

    def take_changes(self) -> list[Saved]:
        """The state of each entity that has changed since the last call."""
        nodes = self.router.sparkplug.take_changes() if self.router.sparkplug else {}
        saved = [Saved(EDGE_NODES, *each) for each in nodes.items()]
        for name, registry in self._registries.items():
            registry.begin_snapshot()
            saved += [Saved(name, *each) for each in registry.unsaved.take().items()]
        return saved

    def changes_in_chunks(self) -> Iterator[list[Saved]]:
        """What `take_changes` would give at the first chunk, though the engine is used between the chunks."""
        nodes = self.router.sparkplug.take_changes() if self.router.sparkplug else {}
        chunk, weight = [Saved(EDGE_NODES, *each) for each in nodes.items()], 0
        for registry in self._registries.values():
            registry.begin_snapshot()
        for name, registry in self._registries.items():
            while states := registry.unsaved.take(_SAVING_CHUNK):
                chunk += [Saved(name, *each) for each in states.items()]
                if (weight := weight + len(states) + _ESTIMATOR_WEIGHT) > _SAVING_CHUNK:
                    yield chunk
                    chunk, weight = [], 0
        yield chunk

    def copy(self, messages: Sequence[Message] | None = None) -> "Engine":
        """To try things on. Given messages, it has only the estimators and entities that they concern."""
        if messages is None:
            wanted = {name: set(estimator.entities) for name, estimator in self.estimators.items()}
        else:
            wanted = self._concerned(messages)
        copy = Engine(self.config.with_only(wanted))
        nodes = self.router.sparkplug.save_all() if self.router.sparkplug else {}
        saved = [Saved(EDGE_NODES, *each) for each in nodes.items()]
        for name, entities in wanted.items():
            saved += [Saved(name, *each) for each in self._registries[name].save([EVERY_ENTITY, *entities]).items()]
        copy.restore(saved, self.clock, self.catching_up)
        return copy

    def _concerned(self, messages: Sequence[Message]) -> dict[str, set[str]]:
        router, wanted = self.router, defaultdict[str, set[str]](set)
        if self.router.sparkplug and (router := Router(self.config)).sparkplug:  # Reading changes its state.
            router.sparkplug.restore(self.router.sparkplug.save_all())
        try:
            for name, readings in router.read(messages, self.clock, self.catching_up, Output()).items():
                wanted[name].update(readings.entities)
        except Exception:  # A fault in decoding, which the copy will show too.
            return {name: set() for name in self.estimators}
        for position in self._command_positions(messages):
            name, *rest = messages[position].topic.removeprefix(self._commands).split("/")
            if name in self.estimators:
                wanted[name].update(map(decode_level, rest[:1]))
        return wanted

    def damaged(self) -> dict[str, set[str]] | None:
        """After `process` has raised: the entities that it may have changed, by estimator.

        None unless the rest are known to be sound, and these can be worked out again without the rest.
        """
        found = defaultdict[str, set[str]](set)
        for name, entities in self._touched:
            found[name].update(entities)
        apart = all(
            self.estimators[name].discards and not self._registries[name].was_full and EVERY_ENTITY not in entities
            for name, entities in found.items()
        )
        return dict(found) if apart and self._feeding and not self.router.sparkplug else None

    def mend(self, sound: "Engine") -> None:
        """Undoes the call that raised. `sound` has the `damaged` entities, and the clock, as they were before it."""
        damaged = self.damaged()
        assert damaged is not None
        self.clock, self._feeding = sound.clock, False
        for name, entities in damaged.items():
            self._registries[name].put_back(entities, sound._registries[name].save(entities), self.clock)
            self._note_due(name)

    def restore(self, saved: Iterable[Saved], clock: float, catching_up: bool = False) -> list[Mismatch]:
        """Takes back saved state, which another config may have written, and returns what does not fit this one."""
        self.clock, self.catching_up = max(self.clock, clock), catching_up
        states: defaultdict[str, dict[str, bytes]] = defaultdict(dict)
        for estimator, entity, state in saved:
            if state is not None:
                states[estimator][entity] = state
        if (nodes := states.pop(EDGE_NODES, None)) and self.router.sparkplug:
            self.router.sparkplug.restore(nodes)
        misfits = []
        for name, entities in states.items():
            if name in self._registries:
                reasons = self._registries[name].restore(entities, self.clock)
                self._note_due(name)
            else:
                reasons = dict.fromkeys(entities, f"the config has no estimator {name}")
            misfits += [Mismatch(name, entity, reason) for entity, reason in reasons.items()]
        return misfits

    def _command_positions(self, messages: Sequence[Message]) -> list[int]:
        topics = [message.topic for message in messages]
        if self._commands not in "".join(topics):
            return []
        return [position for position, topic in enumerate(topics) if topic.startswith(self._commands)]

    def _note_due(self, name: str) -> None:
        self._due[name] = self.estimators[name].next_due()

    def _feed(self, messages: Sequence[Message], out: Output) -> None:
        start = 0
        while start < len(messages):
            end = self._before_next_expiry(messages, start, out) if self._expiring else len(messages)
            batch, start = messages[start:end], end
            with out.deferring():
                for name, readings in self.router.read(batch, self.clock, self.catching_up, out).items():
                    if name not in self._registries:
                        continue
                    self._listener.note(name, readings)
                    self._registries[name].update(readings, out)
                    if out.lacking or self.missing_fields.follows(name):
                        out.count(name, "no_field", self.missing_fields.note(name, readings, out.lacking))
                        out.lacking.clear()
                    self._note_due(name)
            self.clock = latest_arrival(batch, self.clock)

    def _end_waits(self, now: float, out: Output) -> None:
        """Takes the Sparkplug records that have waited long enough for a rebirth."""
        if (host := self.router.sparkplug) and host.due <= now:
            try:
                self._feed(list(host.overdue(now)), out)
            except Exception as error:  # No message is left to blame.
                if not self._touched:
                    raise
                raise TimerError(self._touched[-1][0]) from error

    def _before_next_expiry(self, messages: Sequence[Message], start: int, out: Output) -> int:
        """Expires what is due at the first message, and finds where the batch must be cut for the next expiry."""
        if self.catching_up:
            return len(messages)
        self._end_waits(messages[start].time, out)
        now = latest_arrival(messages[start : start + 1], self.clock)
        self._expire(now, out)
        horizon = min(min(registry.next_expiry(), now + (registry.expire or 0)) for registry in self._expiring)
        return next((n for n in range(start + 1, len(messages)) if messages[n].time >= horizon), len(messages))

    def _expire(self, now: float, out: Output) -> None:
        for registry in self._expiring:
            if registry.next_expiry() <= now:
                with _blaming(registry.estimator.context.name):
                    registry.expire_until(now, out)

    def _obey(self, message: Message, out: Output) -> None:
        self.clock = latest_arrival([message], self.clock)
        if not self.catching_up:
            self._expire(self.clock, out)
        levels = message.topic.removeprefix(self._commands).split("/")
        name = levels[0] if levels[0] in self.estimators else None
        try:
            if name is None and self.config.instance:
                return  # it is for another instance under the same prefix
            if message.retained:
                raise refusal("a retained command is ignored, or it would run at every start")
            if len(levels) != 3:
                raise refusal(f"a command's topic is {self._commands}ESTIMATOR/ENTITY/VERB")
            if name is None:
                hint = suggestion(levels[0][:100], self.config.whole.estimators)
                raise refusal(f"unknown estimator {levels[0][:100]!r}; {hint}")
            body = parse_payload(message.payload, self.config.limits)
            self._registries[name].command(decode_level(levels[1]), levels[2], body, self.clock, out)
            self._note_due(name)
        except UnreadableError as error:
            out.reject(message, error.code, str(error), name)
