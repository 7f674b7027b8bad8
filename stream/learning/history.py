"""An estimator's past as arrays: its steps, their labels, and how long each value was weighed in each."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array

from stream.config.discrete import DiscreteConfig, HmmConfig
from stream.config.inputs import Input
from stream.estimators.discrete.clock import QUARTER, clock_values, quarters_of_week
from stream.estimators.discrete.inputs import MISSING, VALUE
from stream.estimators.discrete.weighings import Weighings, weighings
from stream.inference.arrays import Bools, Floats, Ints
from stream.inference.likelihoods.base import Likelihood, log
from stream.learning.collecting import NOT_CARRIED, Collected
from stream.learning.labels import UNLABELLED
from stream.learning.outages import in_outage

_MOST_SYMBOLS = 100
_MOST_WEIGHT = 250
_LEAST_SD = 1e-140  # Its square is still a float.


@dataclass(frozen=True)
class Series:
    """One input's values."""

    rows: Ints
    """The reading that each came in."""
    values: Floats
    """With a column for each field, if it has `fields`. NaN says nothing."""
    exposure: csr_array
    """Steps by values."""
    quiet: Floats
    """How long it was weighed as silent in each step."""
    cumulative: bool
    """Whether its evidence counts for ever, as `each` does in a posterior."""
    sound: list[float] | None = None
    """If error codes were left out, a range that keeps them out."""

    def take(self, steps: Ints) -> Self:
        exposure = self.exposure[steps]
        used, position = np.unique(exposure.indices, return_inverse=True)
        exposure = csr_array((exposure.data, position, exposure.indptr), shape=(len(steps), len(used)))
        return replace(self, rows=self.rows[used], values=self.values[used], exposure=exposure, quiet=self.quiet[steps])

    def weights(self, beliefs: Floats) -> Floats:
        """Values by states, from steps by states."""
        weights: Floats = beliefs if self._one_a_step else self.exposure.T @ beliefs
        return weights

    def evidence(self, likelihood: Likelihood, silence: Floats | None = None) -> Floats:
        """Each step's log likelihoods. A value that no state allows says nothing, as it would be rejected."""
        with np.errstate(all="ignore"):
            logs = likelihood.log_likelihoods(self.values)
            if not np.isfinite(logs.sum()):
                logs[~(logs.max(axis=1) > -np.inf)] = 0
                logs = np.maximum(logs, -1e6)
        return self.spread(logs, None) if silence is None else self.spread(logs + log(1 - silence), log(silence))

    def spread(self, logs: Floats, silent: Floats | None) -> Floats:
        result: Floats = logs if self._one_a_step else self.exposure @ logs
        return result if silent is None else result + np.outer(self.quiet, silent)

    def full_weights(self) -> tuple[float, float]:
        """The weights at which a held value would count once a step, and once for each time that it was sent."""
        if not self.exposure.sum():
            return 1, 1
        per_step = np.median(self.exposure.sum(axis=1)[np.diff(self.exposure.indptr) > 0])
        by_step, by_message = np.clip([1 / per_step, len(self.values) / self.exposure.sum()], 1, _MOST_WEIGHT).tolist()
        return by_step, by_message

    @cached_property
    def _one_a_step(self) -> bool:
        exposure, (steps, values) = self.exposure, self.exposure.shape
        diagonal = steps == values == exposure.nnz and (exposure.indptr == np.arange(steps + 1)).all()
        return bool(diagonal and (exposure.indices == np.arange(steps)).all() and (exposure.data == 1).all())

    @cached_property
    def least_sd(self) -> Floats:
        """The narrowest spread to believe, from the values' resolution and range. One for each field."""
        floors = []
        for column in self.values.reshape(len(self.values), -1).T:
            distinct = np.unique(column[~np.isnan(column)])
            if len(distinct) < 2:
                floors.append(max(1.0, 0.05 * np.abs(distinct).sum()))
            else:
                floors.append(max(0.4 * min(np.diff(distinct).min(), 1), 1e-3 * np.nanstd(column), _LEAST_SD))
        return np.array(floors).reshape(self.values.shape[1:])


@dataclass(frozen=True)
class Steps:
    """By entity, and then by time."""

    entity: Ints
    start: Floats
    end: Floats
    row: Ints
    """The reading that made the step, or -1."""
    labels: Ints
    """As each step ends."""
    pure: Bools
    """Whether that was the label throughout."""
    importance: Floats
    """How many ordinary steps each stands for."""
    first: Bools
    """Where a sequence begins."""

    def __len__(self) -> int:
        return len(self.end)

    @cached_property
    def bounds(self) -> Ints:
        return np.append(np.flatnonzero(self.first), len(self))

    def take(self, steps: Ints) -> Self:
        columns = {name: getattr(self, name)[steps] for name in self.__dataclass_fields__}
        columns["first"] |= np.diff(steps, prepend=-2) != 1
        return type(self)(**columns)

    def truth(self, states: int, only_pure: bool = False) -> Floats:
        """Steps by states: each step's importance in the column of its label."""
        counted = self.importance * self.pure if only_pure else self.importance
        return np.eye(states + 1, states)[self.labels] * counted[:, None]

    def accumulated(self, evidence: Floats) -> Floats:
        """Running sums within each sequence."""
        sums = np.cumsum(evidence - evidence.max(axis=1, keepdims=True), axis=0)
        before = np.vstack([np.zeros(sums.shape[1]), sums])[self.bounds[:-1]]
        result: Floats = sums - np.repeat(before, np.diff(self.bounds), axis=0)
        return result


@dataclass(frozen=True)
class TrainingHistory:
    """All that one estimator is fitted to, or evaluated on."""

    collected: Collected
    entities: list[str]
    steps: Steps
    series: dict[str, Series]

    @property
    def config(self) -> DiscreteConfig:
        return self.collected.config

    @property
    def moving(self) -> bool:
        return isinstance(self.config, HmmConfig)

    @property
    def step(self) -> float | None:
        return self.config.step if isinstance(self.config, HmmConfig) else None

    def while_heard(self) -> "TrainingHistory":
        """Without the steps in an outage, or from an entity's last reading to the end of the files if unlabelled."""
        steps, collected = self.steps, self.collected
        if self.step is None or any(one.silence is not None for one in self.config.sources().values()):
            return self
        last = dict(zip(collected.entities, np.maximum(collected.time, collected.clock).tolist(), strict=True))
        until = np.array([last[name] for name in self.entities])[steps.entity]
        unheard = in_outage(collected, self.entities, steps.entity, steps.start)
        if collected.labels:
            unheard &= steps.labels >= 0  # the others teach no likelihood anyway
        kept = np.flatnonzero(((steps.start <= until) | (steps.labels >= 0)) & ~unheard)
        if len(kept) == len(steps):
            return self
        return replace(self, steps=steps.take(kept), series={name: one.take(kept) for name, one in self.series.items()})

    def with_inputs(self, changes: Mapping[str, Mapping[str, Any]]) -> dict[str, Series]:
        """Inputs over the same steps, as they would be weighed if they had these keys."""
        inputs = dict(self.config.inputs)
        for name, keys in changes.items():
            inputs[name] = Input.model_validate(inputs[name].model_dump(exclude_unset=True) | dict(keys))
        other = build_history(replace(self.collected, config=self.config.model_copy(update={"inputs": inputs})))
        # Complex numbers sort by their real part first. Only a long silence may be cut into other steps.
        theirs, ours = (one.entity + 1j * one.end for one in (other.steps, self.steps))
        same = np.minimum(theirs.searchsorted(ours), len(theirs) - 1)
        return {
            name: replace(one, exposure=one.exposure[same], quiet=one.quiet[same])
            for name, one in other.series.items()
            if name in changes
        }

    def symbols(self, name: str) -> list[str]:
        """Those that an input sent, commonest first."""
        inputs = self.collected.inputs
        codes, counts = np.unique(self.series[name].values, return_counts=True)
        common = codes[np.argsort(-counts, kind="stable")[:_MOST_SYMBOLS]]
        return [inputs.shown(inputs.names.index(name), np.array([code])) for code in common]

    def weighed(self) -> list[Floats]:
        """Each input's log likelihoods by step, under the config's own numbers."""
        inputs, least, weighed = self.collected.inputs, -1e6, []
        for index, (one, silence) in enumerate(zip(self.series.values(), inputs.silence, strict=True)):
            entities = [self.collected.entities[row] for row in one.rows.tolist()] if self.config.entities else ()
            logs = inputs.log_likelihoods(index, one.values, entities)
            weighed.append(one.spread(np.maximum(logs, least), np.maximum(silence, least)))
        return weighed


def follows_the_present(config: DiscreteConfig) -> bool:
    """Whether it is a posterior with no memory, whose truth may change from moment to moment."""
    return not isinstance(config, HmmConfig) and all(one.evidence == "latest" for one in config.sources().values())


def build_history(collected: Collected) -> TrainingHistory:
    config = collected.config
    timed = follows_the_present(config) and collected.time.max() > collected.time.min()
    columns = collected.time, collected.clock, collected.status, collected.values, collected.retained
    found = _with_markers(collected) if timed else weighings(config, collected.entities, *columns)
    series = {}
    for index, (name, source) in enumerate(config.sources().items()):
        own, size = found.input == index, len(found.end)
        heard, silent = own & (found.row >= 0), own & (found.row < 0)
        rows = np.flatnonzero(collected.status[:, index] == VALUE)
        cells = found.step[heard], rows.searchsorted(found.row[heard])
        values = collected.values[rows, collected.inputs.columns[index]]
        series[name] = Series(
            rows,
            values if source.fields else values[:, 0].copy(),
            csr_array((found.weight[heard], cells), shape=(size, len(rows))),
            np.bincount(found.step[silent], found.weight[silent], size).astype(float),
            source.evidence == "each" and not isinstance(config, HmmConfig),
        )
        if source.clock and (timed or getattr(config, "step", None)):
            # Time moves on between readings, so each step has its own value.
            now = clock_values(
                source.clock, quarters_of_week(found.end if timed else found.start, collected.inputs.zone)
            )
            exposure = csr_array((series[name].exposure.sum(axis=1), np.arange(size), np.arange(size + 1)))
            series[name] = replace(series[name], rows=np.full(size, -1), values=now, exposure=exposure)
    return TrainingHistory(collected, found.entities, _steps(collected, found, timed), series)


def _steps(collected: Collected, found: Weighings, timed: bool) -> Steps:
    size, config = len(found.end), collected.config
    first = np.diff(found.entity, prepend=-1) != 0
    row, importance = np.full(size, -1), found.repeats.astype(float)
    stepped = isinstance(config, HmmConfig) and config.step is not None
    if not stepped:
        np.maximum.at(row, found.step, found.row)
        row[(np.diff(row, prepend=-1) <= 0) & ~first] = -1
    if timed:
        # A value that stood for an hour matters more than one that stood for a second.
        held = np.where(np.append(first[1:], True), np.nan, np.diff(found.end, append=0))
        if (held > 0).any() and np.mean(held == 0) < 0.5:
            held = np.nan_to_num(held, nan=float(np.median(held[held > 0])))
            importance = held / held.mean()
    labels, pure = np.full(size, UNLABELLED), np.ones(size, np.bool_)
    for start, end in pairwise([*np.flatnonzero(first), size]) if collected.labels else ():
        assert collected.labels
        times, codes = collected.labels.changes(found.entities[found.entity[start]])
        last = times.searchsorted(found.end[start:end], "left" if stepped else "right")
        labels[start:end] = codes[last - 1]
        pure[start:end] = not stepped or last == times.searchsorted(found.start[start:end], "right")
    own = np.where(row >= 0, collected.own_labels[row], NOT_CARRIED)
    labels = np.where(own == NOT_CARRIED, labels, own)
    return Steps(found.entity, found.start, found.end, row, labels, pure, importance, first)


def _with_markers(collected: Collected) -> Weighings:
    """Gives a posterior a step whenever a label changes, a held value ends or a clock moves on."""
    config, last = collected.config, collected.clock.max()
    sources = list(config.sources().values())
    names, entity = np.unique(np.array(collected.entities, object), return_inverse=True)
    order = np.argsort(entity, kind="stable")
    marked, times = list[str](), list[float]()
    for name, rows in zip(names, np.split(order, np.flatnonzero(np.diff(entity[order])) + 1), strict=True):
        moments = [collected.labels.changes(name)[0] if collected.labels else np.empty(0)]
        for index, source in enumerate(sources):
            heard = collected.time[rows[np.isin(collected.status[rows, index], (VALUE, MISSING))]]
            ends = heard + (source.hold or np.inf)
            moments.append(ends[ends < np.append(heard[1:], np.inf)])
        if any(source.clock for source in sources):
            moments.append(np.arange(collected.clock[rows[0]] // QUARTER * QUARTER, last, QUARTER))
        new = np.setdiff1d(np.concatenate(moments), collected.time[rows])
        times += (new := new[(collected.clock[rows[0]] < new) & (new <= last)]).tolist()
        marked += [name] * len(new)
    count = len(times)
    status, values = np.pad(collected.status, ((0, count), (0, 0))), np.pad(collected.values, ((0, count), (0, 0)))
    clock, time = np.append(collected.clock, times), np.append(collected.time, times)
    order = np.argsort(clock, kind="stable")
    entities, retained = collected.entities + marked, np.pad(collected.retained, (0, count))
    columns = time[order], clock[order], status[order], values[order], retained[order]
    found = weighings(config, [entities[row] for row in order.tolist()], *columns)
    return replace(found, row=np.where(found.row < 0, -1, order[found.row]))
