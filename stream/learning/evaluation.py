"""Runs the engine over labelled history, and lines up what it published with the truth."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import pairwise

import msgspec
import numpy as np

from stream.config.discrete import HmmConfig
from stream.config.loading import parse_config
from stream.config.root import Config
from stream.engine.engine import Engine
from stream.errors import BeliefstreamError
from stream.estimators.discrete.inputs import MISSING, VALUE
from stream.estimators.output import Output, Publication
from stream.inference.arrays import Floats, Ints
from stream.inference.chains.calibration import belief_logs, tempered
from stream.inference.chains.smoothing import run_smoother
from stream.learning.collecting import Collected, Collector
from stream.learning.history import TrainingHistory, build_history, follows_the_present
from stream.learning.labels import UNLABELLED, LabelSource
from stream.learning.scores import Scores, score
from stream.readings.messages import Message

_ROUNDING = 2e-6
"""Published times are whole microseconds."""
_TIME, _EPOCH, _READINGS, _STATE, _PROBABILITIES = range(5)
_EXPIRED = -1


class _PublishedEstimate(msgspec.Struct, gc=False):
    time: datetime
    epoch: int
    readings: int
    state: str
    probabilities: dict[str, float]


class _PublishedSegment(msgspec.Struct, gc=False):
    state: str
    first: int
    last: int
    end: datetime


_estimate, _segment = msgspec.json.Decoder(_PublishedEstimate).decode, msgspec.json.Decoder(_PublishedSegment).decode


@dataclass(frozen=True, slots=True)
class EvaluatedEntity:
    """A row for each step of the history."""

    states: Ints
    probabilities: Floats
    scores: Scores


@dataclass(frozen=True, slots=True)
class Evaluation:
    """One estimator's estimates, step by step, beside its labels."""

    history: TrainingHistory
    moments: Floats
    """Each step's time, or its number if the readings have no times."""
    unit: str
    tracks: dict[str, EvaluatedEntity]
    """The live estimate, and the one with hindsight if that can differ."""
    notes: list[str]


@dataclass(slots=True)
class _Published:
    """One entity's publications, flat."""

    estimates: "array[float]" = field(default_factory=lambda: array("d"))
    segments: "array[float]" = field(default_factory=lambda: array("d"))


class Evaluator:
    """Feeds an engine, and collects both what it publishes and the labels."""

    def __init__(self, config: Config, names: Sequence[str], source: LabelSource) -> None:
        written = config.portable()
        estimators = {name: written["estimators"][name] | {"publish": "every"} for name in names}
        self.engine = Engine(parse_config(written | {"estimators": estimators}, config.folder))
        self._collectors = {name: Collector(config, name, source, weighs=True) for name in names}
        self._states = {name: one.config.names for name, one in self._collectors.items()}
        self._codes = {name: {state: code for code, state in enumerate(own)} for name, own in self._states.items()}
        self._published: defaultdict[tuple[str, str], _Published] = defaultdict(_Published)

    def process(self, messages: Sequence[Message]) -> Output:
        out = self.engine.process(messages)
        for collector in self._collectors.values():
            assert collector.labels
            collector.labels.hear(messages)
        for name, readings in out.readings:
            self._collectors[name].add(readings, Output())
        self._keep(out.publications)
        return out

    def finish(self) -> dict[str, Collected | None]:
        """None for an estimator that had no readings."""
        self._keep(self.engine.finish().publications)
        return {name: collector.finish(Output()) for name, collector in self._collectors.items()}

    def _keep(self, publications: Iterable[Publication]) -> None:
        for one in (one for one in publications if one.kind in ("estimate", "segment")):
            own, codes = self._published[one.estimator, one.entity], self._codes[one.estimator]
            if one.kind == "segment":
                segment = _segment(one.payload)
                own.segments.extend((segment.end.timestamp(), segment.last - segment.first + 1, codes[segment.state]))
            elif one.payload:
                sent = _estimate(one.payload)
                own.estimates.extend((sent.time.timestamp(), sent.epoch, sent.readings, codes[sent.state]))
                own.estimates.extend(sent.probabilities.values())
            else:
                own.estimates.extend((one.time, _EXPIRED, 0, _EXPIRED, *[0] * len(codes)))

    def evaluate(self, collected: Collected) -> Evaluation:
        history = build_history(collected)
        live, path = self._lined_up(history)
        history = _cut_into_epochs(history, live[:, _EPOCH])
        name, steps, labels = collected.name, history.steps, collected.labels
        assert labels
        notes = labels.check(set(collected.entities), every_state=False)
        if not steps.importance[steps.labels >= 0].any():
            raise BeliefstreamError(f"{name}: no step has a label; do their times and entities match the readings'?")
        timed = steps.end.max() > steps.end.min()
        moments = steps.end if timed else np.arange(float(len(steps)))
        found = {"live": (live[:, _STATE].astype(np.int64), live[:, _PROBABILITIES:])}
        if isinstance(history.config, HmmConfig):
            found["hindsight"] = (
                np.where(live[:, _EPOCH] == _EXPIRED, _EXPIRED, path),
                found["live"][1] if history.config.learn else _smoothed(history, history.config),
            )
        elif not follows_the_present(history.config):
            last = np.repeat(steps.bounds[1:] - 1, np.diff(steps.bounds))
            found["hindsight"] = found["live"][0][last], found["live"][1][last]
        tracks = {kind: EvaluatedEntity(*pair, score(steps, *pair, moments)) for kind, pair in found.items()}
        return Evaluation(history, moments, "seconds" if timed else "steps", tracks, notes)

    def _lined_up(self, history: TrainingHistory) -> tuple[Floats, Ints]:
        """For each step, the estimate that stood as it ended, and the state of the segment that covers it."""
        steps, collected, width = history.steps, history.collected, _PROBABILITIES + len(history.config.names)
        counted, ordinals = defaultdict[str, int](int), np.zeros(len(collected.entities))
        for row in np.flatnonzero(np.isin(collected.status, (VALUE, MISSING)).any(axis=1)).tolist():
            counted[collected.entities[row]] += 1
            ordinals[row] = counted[collected.entities[row]]
        live, path = np.zeros((len(steps), width)), np.zeros(len(steps), np.int64)
        for first, last in pairwise(steps.bounds):
            entity, own = history.entities[steps.entity[first]], slice(first, last)
            published = self._published[collected.name, entity]
            estimates = np.frombuffer(published.estimates).reshape(-1, width)
            if not len(estimates):
                raise BeliefstreamError(f"{collected.name}: the service would reject every reading of {entity!r}")
            times, ends = estimates[:, _TIME], steps.end[own]
            if history.step:
                chosen = times.searchsorted(ends - _ROUNDING)
                chosen -= estimates[np.maximum(chosen - 1, 0), _EPOCH] == _EXPIRED
            else:
                chosen = np.maximum(times.searchsorted(ends + _ROUNDING, "right") - 1, 0)
                # The count starts again with each epoch.
                readings = np.cumsum(np.maximum(np.diff(estimates[:, _READINGS], prepend=0), 0))
                if readings[-1] == counted[entity]:
                    # Readings can share a time, so where none was rejected, they are matched by number.
                    chosen = np.where(steps.row[own] >= 0, readings.searchsorted(ordinals[steps.row[own]]), chosen)
            live[own] = estimates.take(chosen, axis=0, mode="clip")
            if published.segments:
                path[own] = _covering(np.frombuffer(published.segments).reshape(-1, 3), ends)
        return live, path


def _covering(segments: Floats, ends: Floats) -> Floats:
    """Each step's state. Only times stay in line past a rejected reading or an expiry, but readings can share one."""
    until, lengths, states = segments.T
    if (np.diff(ends) > 2 * _ROUNDING).all():
        return np.asarray(states.take(until.searchsorted(ends - _ROUNDING), mode="clip"))
    return np.asarray(states.take(np.cumsum(lengths).searchsorted(np.arange(len(ends)), "right"), mode="clip"))


def _cut_into_epochs(history: TrainingHistory, epochs: Floats) -> TrainingHistory:
    """A reset or an expiry begins a new sequence. While an entity is gone, there is no estimate to score."""
    steps = history.steps
    first = steps.first | (np.diff(epochs, prepend=0) != 0)
    labels = np.where(epochs == _EXPIRED, UNLABELLED, steps.labels)
    return replace(history, steps=replace(steps, first=first, labels=labels))


def _smoothed(history: TrainingHistory, config: HmmConfig) -> Floats:
    evidence = np.sum(history.weighed(), axis=0)
    smoothed = run_smoother(config.prior(), config.matrix(), evidence, history.steps.bounds).probabilities
    return np.exp(tempered(belief_logs(smoothed), config.confidence)).T
