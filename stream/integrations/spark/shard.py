"""One shard's turn in a micro-batch: restore what is needed, run the engine, save what has changed."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from stream.engine.engine import Engine, Saved
from stream.estimators.output import Job, Output, Rejection
from stream.integrations.spark.pages import Entry, Pages
from stream.integrations.spark.partitioner import CAUGHT_UP, DOWNTIME, Key, Partitioner, mark_topic
from stream.readings.messages import Message
from stream.recordings.replay import run_routes


def run_micro_batch(
    partitioner: Partitioner, shard: int, pages: Pages, batches: Sequence[list[Message]], tick: float = 0
) -> Iterator[Output]:
    """The timers run to the last message or to `tick`, whichever is later. In a backlog they wait."""
    head = pages.head
    until = max(head.clock, 0 if head.catching_up else tick, *(batch[-1].time for batch in batches if batch))
    messages = list(chain.from_iterable(batches))
    keys = partitioner.keys(messages, shard)
    # Another config may have other timers, and the engine can hold to its limit only if it sees every entity.
    most = Counter(head.entities) + Counter(estimator for estimator, _ in keys)
    everything = (
        head.settings != partitioner.digest or max(most.values(), default=0) > partitioner.config.limits.entities
    )
    marks = mark_topic(partitioner.config.prefix)
    downtime = any(message.topic == marks and message.payload == DOWNTIME for message in messages)
    shared = not partitioner.shared_keys.isdisjoint(keys)
    standing = {key for key in partitioner.shared_keys if any(name == key[0] for name, _ in keys)}
    saved = pages.find(keys | standing, math.inf if everything or downtime or shared else until)
    if saved or any(partitioner.is_heard(message.topic) for message in messages):
        engine = partitioner.engine(shard)
        misfits = engine.restore(saved, head.clock, head.catching_up)
        reports = [
            Rejection("", f"{entity} starts afresh: {reason}", "misfit", "", until, estimator)
            for estimator, entity, reason in misfits
        ]
        yield Output(rejections=reports)
        yield from with_views(run_routes(output) for output in _processed(engine, batches, until))
        pages.update(_entries(engine, saved))
        head.catching_up = engine.catching_up
    head.clock, head.settings = until, partitioner.digest


def _processed(engine: Engine, batches: Sequence[list[Message]], until: float) -> Iterator[Output]:
    marks = mark_topic(engine.config.prefix)
    for batch in batches:
        start = 0
        for place in [place for place, message in enumerate(batch) if message.topic == marks]:
            mark = batch[place]
            if mark.payload in (DOWNTIME, CAUGHT_UP):
                yield engine.process(batch[start:place], mark.time if mark.payload == CAUGHT_UP else None)
                start = place + 1
            if mark.payload == DOWNTIME:
                yield engine.resume(mark.time)
        yield engine.process(batch[start:])
    if not engine.catching_up:
        yield engine.process([], tick=until)


def with_views(outputs: Iterable[Output]) -> Iterator[Output]:
    """The outputs, and then the last map and regions of each search."""
    jobs: dict[str, Job] = {}
    for output in outputs:
        jobs |= {job.key: job for job in output.jobs}
        yield output
    for job in jobs.values():
        yield Output(job.run())


def _entries(engine: Engine, restored: list[Saved]) -> dict[Key, Entry | None]:
    """A misfit stays as it was, for a config that it fits, until a new entity of its name takes its place."""
    entries: dict[Key, Entry | None] = {}
    living: defaultdict[str, dict[str, bytes]] = defaultdict(dict)
    for (estimator, entity), state in {
        (name, entity): state for name, entity, state in restored + engine.take_changes()
    }.items():
        if state is None:
            entries[estimator, entity] = None
        elif estimator in engine.estimators and entity in engine.estimators[estimator].entities:
            living[estimator][entity] = state
        else:
            entries[estimator, entity] = math.inf, state
    for estimator, states in living.items():
        for (entity, state), due in zip(states.items(), engine.dues(estimator, list(states)), strict=True):
            entries[estimator, entity] = due, state
    return entries
