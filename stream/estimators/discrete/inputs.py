"""Turns readings into evidence: each input's value, and how likely it is in each state."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, tzinfo
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from stream.config.discrete import DiscreteConfig
from stream.config.inputs import Input
from stream.errors import ConfigError, UnreadableError
from stream.estimators.discrete.clock import QUARTERS_A_WEEK, clock_values, quarters_of_week
from stream.estimators.discrete.rates import Rates
from stream.estimators.discrete.weigher import EVERY_ROW, Weigher
from stream.estimators.output import Output
from stream.inference.arrays import Bools, Floats, Ints
from stream.inference.likelihoods.base import log
from stream.readings.columns import NumberReader, SymbolReader
from stream.readings.messages import Readings

ABSENT, VALUE, MISSING, OFFLINE, ONLINE = range(5)


@dataclass(slots=True)
class Evidence:
    """What a batch of readings says, a row for each reading that was kept."""

    rows: Ints
    """The readings that were kept."""
    status: NDArray[np.int8]
    """Rows by inputs."""
    values: Floats
    """Rows by columns, NaN unless the status is `VALUE`. A symbol is a code that no config changes."""
    log_likelihoods: Floats
    """Rows by inputs by states, weighted, and 0 unless the status is `VALUE`."""
    rules_out: bool = False
    """Whether any reading, kept or not, was impossible in some state."""
    rejected: list[int] = field(default_factory=list)
    """The readings that were rejected, as against those that held no field of ours."""
    whole: bool = False
    """If true, every reading was kept, and had a value for every input."""


def _runs_without_repeats(entities: Sequence[str]) -> Iterator[range]:
    start, seen = 0, set[str]()
    for row, entity in enumerate(entities):
        if entity in seen:
            yield range(start, row)
            start, seen = row, set()
        seen.add(entity)
    yield range(start, len(entities))


class Inputs:
    """The inputs of the estimator `name`. With no `states` it reads values and weighs nothing, which serves `fit`."""

    def __init__(
        self,
        inputs: Mapping[str, Input],
        states: Sequence[str],
        name: str,
        zone: tzinfo = UTC,
        by_entity: Mapping[str, Mapping[str, Input]] | None = None,
        learned: Collection[str] = (),
    ) -> None:
        self.names, self._estimator, self._states, self.zone = list(inputs), name, len(states), zone
        self._inputs = []
        for key, source in inputs.items():
            own = {entity: changed[key] for entity, changed in (by_entity or {}).items() if key in changed}
            self._inputs.append(Weigher(key, source, states, f"estimators.{name}.inputs.{key}", own, key in learned))
        self.is_clock = np.array([bool(one.clock) for one in self._inputs])
        self._clocks = [(index, one.clock) for index, one in enumerate(self._inputs) if one.clock]
        self._owners = [index for index, one in enumerate(self._inputs) for _ in one.readers]
        self.width = len(self._owners)
        starts = [self._owners.index(index) for index in range(len(inputs))]
        self.columns = [slice(start, start + len(one.readers)) for start, one in zip(starts, self._inputs, strict=True)]
        self.has_silence = np.array([bool(one.silence) for one in inputs.values()], dtype=np.bool_)
        self.silence = np.zeros((len(inputs), len(states)))
        for index, one in enumerate(self._inputs):
            if self.has_silence[index] and one.weight:
                self.silence[index] = one.weight * log(one.quiet)
        self._readers = [reader for one in self._inputs for reader in one.readers]
        measures = [measure for one in self._inputs for measure in one.measures]
        self._rate_columns = [column for column, measure in enumerate(measures) if measure.remembers]
        self.stateful = bool(self._rate_columns)
        plausible = [
            (one.lows[part], one.highs[part])
            for one in self._inputs
            for part, measure in enumerate(one.measures)
            if measure.remembers
        ]
        strict = [self._inputs[self._owners[column]].rejects for column in self._rate_columns]
        self._rates = Rates([one for one in measures if one.remembers], plausible, strict) if plausible else None
        for index, clock in self._clocks if states else ():
            if len(barred := np.flatnonzero(self.clock_table[index, :, 1:].max(axis=1) == -np.inf)):
                cause = f'no state allows the {clock} {self.clock_table[index, barred[0], 0]:g}; add a bin, or "*"'
                raise ConfigError(f"estimators.{name}.inputs.{self.names[index]}: {cause}")

    @classmethod
    def of(cls, config: DiscreteConfig, name: str, zone: tzinfo) -> Self:
        by_entity = {entity: config.own_inputs(entity) for entity in config.entities}
        return cls(config.sources(), config.names, name, zone, by_entity, config.learned_inputs())

    @cached_property
    def channels(self) -> tuple[tuple[str, str], ...]:
        """For each column of the values, its input's name and its own."""
        return tuple(
            (one.name, name) for one in self._inputs for name in (one.field_names if one.readers[1:] else [one.name])
        )

    @cached_property
    def words(self) -> dict[str, Mapping[float, str]]:
        """For each input of symbols, what its codes stand for."""
        readers = ((one.name, one.readers[0]) for one in self._inputs)
        return {name: reader._words for name, reader in readers if isinstance(reader, SymbolReader)}

    @cached_property
    def clock_table(self) -> Floats:
        """Inputs by quarters of the week: a clock's value, then its log likelihoods. Empty if there is no clock."""
        table = np.zeros((len(self._inputs), QUARTERS_A_WEEK if self._clocks else 0, 1 + self._states))
        for index, clock in self._clocks:
            table[index, :, 0] = clock_values(clock, np.arange(QUARTERS_A_WEEK))
            table[index, :, 1:] = self.log_likelihoods(index, table[index, :, 0])
        return table

    @cached_property
    def entropy(self) -> Floats:
        """Inputs by states: what minus the weighted log likelihood of a value averages when that state is true."""
        return np.array([one.entropy() for one in self._inputs])

    @np.errstate(over="ignore", invalid="ignore")
    def read(self, readings: Readings, out: Output) -> Evidence:
        """Drops the readings that hold no field of ours, and rejects whole those that cannot be weighed."""
        size, inputs = len(readings), len(self._inputs)
        found = Evidence(
            np.arange(size),
            np.zeros((size, inputs), np.int8),
            np.empty((size, self.width)),
            np.zeros((size, inputs, self._states)),
        )
        if not size:
            return found
        faults: dict[int, UnreadableError] = {}
        present = self._read_columns(readings, found, faults)
        self._weigh(readings, found, present, faults, remembered=False)
        if self._rates and present is not None:
            self._follow_rates(self._rates, readings, found.values, present, faults)
            self._weigh(readings, found, present, faults, remembered=True)
        if self._clocks:
            self._read_clocks(readings.time, found)
        if present is None and not faults:
            found.whole = True
            return found
        kept = np.asarray(found.status.any(axis=1))
        for row in sorted(faults):
            kept[row] = False
            out.reject(readings.messages[row], faults[row].code, str(faults[row]), self._estimator)
        if kept.all():
            return found
        logs = found.log_likelihoods[kept]
        return Evidence(found.rows[kept], found.status[kept], found.values[kept], logs, found.rules_out, sorted(faults))

    def read_in_turn(self, readings: Readings, out: Output) -> Iterator[tuple[Readings, Evidence]]:
        """As `read`, in pieces, so that the caller may reject readings of each and `take_back` what they did to rates.

        Only a reading that rules out a state can be rejected so late. Without one, the batch is a single piece.
        """
        rejected = len(out.rejections)
        found = self.read(readings, out)
        if not (self._rates and found.rules_out):
            yield readings, found
            return
        del out.rejections[rejected:]
        self._rates.take_back(set(readings.entities))
        for piece in map(readings.take, _runs_without_repeats(readings.entities)):
            found = self.read(piece, out)
            self._rates.take_back(set(piece.entities) - {piece.entities[row] for row in found.rows.tolist()})
            yield piece, found

    def take_back(self, entity: str) -> None:
        if self._rates:
            self._rates.take_back([entity])

    def log_likelihoods(self, input: int, values: Floats, entities: Sequence[str] = ()) -> Floats:
        """For rows of the input's own columns, by each row's entity if they are given. A row of NaN says nothing."""
        values = values.reshape(-1, len(self._inputs[input].readers))
        result, known = np.zeros((len(values), self._states)), ~np.isnan(values).all(axis=1)
        with np.errstate(over="ignore"):
            result[known] = self._inputs[input].log_likelihoods(values[known], entities, np.flatnonzero(known))
        return result

    def shown(self, input: int, values: Floats) -> Any:
        """One row of the input's own columns, as a JSON value."""
        return self._inputs[input].shown(values)

    def shift(self, seconds: float) -> None:
        if self._rates:
            self._rates.shift(seconds)

    def save(self, entity: str) -> bytes:
        return self._rates.save(entity) if self._rates else b""

    def restore(self, entity: str, saved: bytes) -> None:
        if self._rates:
            self._rates.restore(entity, saved)

    def forget(self, entity: str) -> None:
        if self._rates:
            self._rates.forget(entity)

    def _read_columns(self, readings: Readings, found: Evidence, faults: dict[int, UnreadableError]) -> Bools | None:
        """Fills in the values. Returns where a field was present, or None if each was, with a value ready to weigh."""
        present = np.ones(found.values.shape, np.bool_) if self._rates else None
        for index, rows in enumerate(self._rows_by_input(readings, found)):
            records = readings.records if isinstance(rows, slice) else [readings.records[r] for r in rows.tolist()]
            for column, reader in enumerate(self._inputs[index].readers, self.columns[index].start):
                read = reader.read(records) if records and not self._inputs[index].clock else None
                if read and read.whole and rows is EVERY_ROW:
                    found.values[:, column] = read.values
                    continue
                if present is None:
                    present = np.ones(found.values.shape, np.bool_)
                found.values[:, column], present[:, column] = np.nan, False
                if read:
                    own = found.rows[rows]
                    found.values[own, column], present[own, column] = read.values, True
                    present[own[read.absent], column] = False
                    for row, error in read.faults.items() if self._inputs[index].rejects else ():
                        faults.setdefault(int(own[row]), self._blamed(index, error))
        return present

    def _rows_by_input(self, readings: Readings, found: Evidence) -> Sequence[Ints | slice]:
        """The rows that each input should look in. Word of availability goes straight into the status."""
        sources = [() if match.availability else match.sources for match in readings.matches]
        if len(sources[0]) == len(self._inputs) and sources.count(sources[0]) == len(sources):
            return [EVERY_ROW] * len(self._inputs)
        kinds = {kind: number for number, kind in enumerate(dict.fromkeys(sources))}
        kind_of = np.fromiter(map(kinds.__getitem__, sources), np.int64, len(sources))
        concerns = np.zeros((len(self._inputs), len(kinds)), np.bool_)
        for kind, number in kinds.items():
            for index in kind:
                concerns[index, number] = True
        for row in np.flatnonzero(kind_of == kinds[()]).tolist() if () in kinds else ():
            found.status[row, list(readings.matches[row].sources)] = ONLINE if readings.records[row] else OFFLINE
        return [own.nonzero()[0] for own in concerns[:, kind_of]]

    def _read_clocks(self, times: Floats, found: Evidence) -> None:
        """The time comes with each reading that another input has a share in."""
        rows = np.flatnonzero(((found.status == VALUE) | (found.status == MISSING)).any(axis=1))
        quarters = quarters_of_week(times[rows], self.zone)
        for index, _ in self._clocks:
            now = self.clock_table[index, quarters]
            found.status[rows, index], found.values[rows, self.columns[index].start] = VALUE, now[:, 0]
            found.log_likelihoods[rows, index] = now[:, 1:]

    def _weigh(
        self,
        readings: Readings,
        found: Evidence,
        present: Bools | None,
        faults: dict[int, UnreadableError],
        remembered: bool,
    ) -> None:
        for index, (one, columns) in enumerate(zip(self._inputs, self.columns, strict=True)):
            if one.remembers != remembered:
                continue
            rows: Ints | slice = EVERY_ROW
            if present is not None:
                heard = present[:, columns].any(axis=1)
                if not heard.any():
                    continue
                found.status[heard, index] = MISSING
                rows = np.flatnonzero(~np.isnan(found.values[:, columns]).all(axis=1))
            found.status[rows, index] = VALUE
            found.log_likelihoods[rows, index] = one.log_likelihoods(
                found.values[rows, columns], readings.entities, rows
            )
        if self._states and found.log_likelihoods.item(found.log_likelihoods.argmin()) == -np.inf:  # quicker than min
            found.rules_out, ruled_out = True, found.log_likelihoods == -np.inf
            for row in np.flatnonzero(ruled_out.any(axis=1).all(axis=1)).tolist():
                causes = (
                    f"{self.names[index]} = {self.shown(index, found.values[row, self.columns[index]])}"
                    for index in ruled_out[row].any(axis=1).nonzero()[0]
                )
                faults.setdefault(row, UnreadableError("impossible", f"no state allows {' with '.join(causes)}"))

    def _follow_rates(
        self, rates: Rates, readings: Readings, values: Floats, present: Bools, faults: dict[int, UnreadableError]
    ) -> None:
        levels, heard = values.take(self._rate_columns, axis=1), present.take(self._rate_columns, axis=1)
        levels[list(faults)] = np.nan
        refused = rates.follow(readings.entities, readings.time, levels, heard)
        for row in (refused >= 0).nonzero()[0].tolist():
            column = self._rate_columns[refused[row]]
            reader = self._readers[column]
            assert isinstance(reader, NumberReader)
            error = reader.implausible(levels[row, refused[row]])
            faults[row] = self._blamed(self._owners[column], UnreadableError(error.code, f"a rate of {error}"))
        values[:, self._rate_columns], present[:, self._rate_columns] = levels, heard

    def _blamed(self, input: int, error: UnreadableError) -> UnreadableError:
        unlearnable = error.code == "not_a_number" and self._inputs[input].learned
        advice = "; `learn` needs numbers, and symbols need `categorical`" * unlearnable
        return UnreadableError(error.code, f"{self.names[input]}: {error}{advice}")
