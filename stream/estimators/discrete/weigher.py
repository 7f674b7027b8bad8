"""One input: how its fields are read, and how likely a value is in each state."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from stream.config.inputs import Input
from stream.config.likelihoods import OTHERS
from stream.errors import ConfigError
from stream.inference.arrays import Floats, Ints
from stream.inference.likelihoods.base import Likelihood, log
from stream.inference.likelihoods.tables import Table
from stream.readings.columns import ColumnReader, NumberReader, SymbolReader, code_of
from stream.readings.fields import symbol

EVERY_ROW = slice(None)
_LARGEST_LEARNED = 1e30
_MOST_GUESSED = 60.0
"""The most evidence that an input gives on numbers that are only where its learning starts."""


class Weigher:
    """One input's readers and likelihood. `own` has the input as it is for entities with numbers of their own."""

    def __init__(
        self,
        name: str,
        config: Input,
        states: Sequence[str],
        place: str,
        own: Mapping[str, Input],
        learned: bool = False,
    ) -> None:
        self.learned = learned
        self.name, self.weight, self.measures = name, config.weight, config.measures()
        self.rejects = config.unreadable == "reject"
        self.remembers, self.clock = any(measure.remembers for measure in self.measures), config.clock
        self._own = {entity: Weigher(name, one, states, place, {}, learned) for entity, one in own.items()}
        self.quiet = np.array([config.silence[state] if config.silence else 0.0 for state in states])
        self._heard = log(1 - self.quiet) if config.silence else None
        self.likelihood: Likelihood | None = None
        self.readers: list[ColumnReader]
        self.lows: Floats
        self.highs: Floats
        if states and config.is_outline and not learned:
            raise ConfigError(
                f"{place} has no likelihood: give it one, or let `beliefstream fit` learn it from history"
            )
        if config.is_symbolic:
            table = config.table(states, lambda text: _matchable(text, place)) or {OTHERS: [1.0] * len(states)}
            words = [*table, *(_matchable(text, place) for one in own.values() for text in one.table(states) or ())]
            self.readers = [SymbolReader(name, self.measures[0], words if states else None)]
            self.likelihood = _table_of_codes(table, len(states)) if states else None
            return
        everything: Floats = np.full((len(self.measures), 1), np.inf)
        self.likelihood = config.likelihood(states) if states and config.family and not config.is_outline else None
        self.lows, self.highs = self.likelihood.plausible() if self.likelihood else (-everything, everything)
        if self._own:
            self.lows = np.hstack([self.lows, *(one.lows for one in self._own.values())])
            self.highs = np.hstack([self.highs, *(one.highs for one in self._own.values())])
        if config.family == "lognormal" and config.rate:
            # So that a fall counts as a jump, after which the rate recovers, and not as impossible for ever.
            self.lows = np.maximum(self.lows, math.ulp(0))
        if learned:  # its numbers are only a first guess, which must not keep the truth out
            self.lows, self.highs = np.full((1, 1), -_LARGEST_LEARNED), np.full((1, 1), _LARGEST_LEARNED)
        self.readers = [
            NumberReader(name, measure, lows, highs, config.bins is not None and not learned)
            for measure, lows, highs in zip(self.measures, self.lows, self.highs, strict=True)
        ]

    @property
    def field_names(self) -> list[str]:
        return [f"{measure.field or self.name}{' rate' if measure.rate else ''}" for measure in self.measures]

    def shown(self, values: Floats) -> Any:
        """One row of its columns, as a JSON value."""
        parts = [reader.shown(value) for reader, value in zip(self.readers, np.ravel(values).tolist(), strict=True)]
        if len(parts) == 1:
            return parts[0]
        return dict(zip(self.field_names, parts, strict=True)) if any(part is not None for part in parts) else None

    def log_likelihoods(self, values: Floats, entities: Sequence[str] = (), rows: Ints | slice = EVERY_ROW) -> Floats:
        """The values are those of these `rows` of `entities`. With no entities, the shared numbers apply."""
        result = self._shared_log_likelihoods(values)
        if self._own and len(entities):
            by_entity: dict[str, list[int]] = {}
            for position, row in enumerate(np.arange(len(entities))[rows].tolist()):
                by_entity.setdefault(entities[row], []).append(position)
            for entity, positions in by_entity.items():
                if own := self._own.get(entity):
                    # The shift is the same in every state. It keeps surprise, which uses the shared entropy, near 0.
                    shift = own.mean_entropy - self.mean_entropy
                    result[positions] = own._shared_log_likelihoods(values[positions]) + shift
        return result

    @cached_property
    def mean_entropy(self) -> float:
        return float(self.entropy().mean())

    def _shared_log_likelihoods(self, values: Floats) -> Floats:
        if self.likelihood is None or not self.weight:
            return np.zeros((len(values), len(self.quiet)))
        result = self.likelihood.log_likelihoods(values if self.likelihood.joint else values[:, 0])
        if self._heard is not None:
            result += self._heard
        if self.learned:
            result = np.nan_to_num(result)
            result = np.maximum(result - result.max(axis=1, keepdims=True), -_MOST_GUESSED)
        return result if self.weight == 1 else result * self.weight

    def entropy(self) -> Floats:
        if self.likelihood is None:
            return np.zeros(len(self.quiet))
        with np.errstate(over="ignore", invalid="ignore"):
            entropy = self.likelihood.entropy() - (0 if self._heard is None else self._heard)
        return self.weight * np.nan_to_num(entropy, posinf=0, neginf=0)


def _matchable(text: str, place: str) -> str:
    if (word := symbol(text)) is None:
        raise ConfigError(f"{place}: the symbol {text!r} can never be read, because a device sends it for 'no value'")
    return word


def _table_of_codes(table: Mapping[str, list[float]], states: int) -> Table:
    words = sorted(table.keys() - {OTHERS}, key=code_of)
    codes = np.array([code_of(word) for word in words])
    # Without "*", other codes come only from values saved under another config.
    return Table(codes, codes, np.array([*(table[word] for word in words), table.get(OTHERS, [1.0] * states)]))
