"""One entity's time as stretches that do not overlap: its segments, with outages and then labels laid over them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from stream.inference.arrays import Floats, Ints
from stream.store.history.schema import NO_DATA

_NOTHING = -1


@dataclass(frozen=True, slots=True)
class Timeline:
    """In order of time, in microseconds. Where there is no stretch, the entity did not exist."""

    states: tuple[str, ...]
    """`NO_DATA` is the first."""
    start: Ints
    end: Ints
    state: Ints

    @classmethod
    def of(cls, starts: Sequence[int] | Ints, ends: Sequence[int] | Ints, states: Sequence[str]) -> Self:
        """Where two overlap, the one that starts later cuts the other short."""
        names = tuple(dict.fromkeys([NO_DATA, *set(states)]))
        codes = dict(zip(names, range(len(names)), strict=True))
        start, end = np.array(starts, np.int64), np.array(ends, np.int64)
        state = np.fromiter(map(codes.__getitem__, states), np.int64, len(states))
        order = np.argsort(start, kind="stable")
        start, end, state = start[order], end[order], state[order]
        end[:-1] = np.minimum(end[:-1], start[1:])
        real = start < end
        return cls(names, start[real], end[real], state[real])

    def __len__(self) -> int:
        return len(self.start)

    def _at(self, times: Ints) -> Ints:
        if not len(self):
            return np.full(len(times), _NOTHING)
        place = np.searchsorted(self.start, times, "right") - 1
        return np.where((place >= 0) & (times < self.end[place]), self.state[place], _NOTHING)

    def under(self, top: "Timeline") -> "Timeline":
        """With `top` laid over it, and neighbours in one state joined."""
        states = tuple(dict.fromkeys([*self.states, *top.states]))
        start, end, state = self.start, self.end, self.state
        if len(top):
            edges = np.sort(np.concatenate([start, end, top.start, top.end]), kind="stable")
            real = edges[:-1] < edges[1:]
            start, end = edges[:-1][real], edges[1:][real]
            above = np.array([*map(states.index, top.states), _NOTHING])[top._at(start)]
            state = np.where(above == _NOTHING, self._at(start), above)
            start, end, state = (column[state != _NOTHING] for column in (start, end, state))
        if not len(start):
            return Timeline(states, start, end, state)
        apart = (start[1:] != end[:-1]) | (state[1:] != state[:-1])
        first, last = np.append(True, apart), np.append(apart, True)
        return Timeline(states, start[first], end[last], state[first])

    def reaching(self, start: int, end: int) -> "Timeline":
        """The stretches that reach into the period, whole."""
        inside = slice(np.searchsorted(self.end, start, "right"), np.searchsorted(self.start, end))
        return Timeline(self.states, self.start[inside], self.end[inside], self.state[inside])

    def within(self, start: int, end: int) -> "Timeline":
        part = self.reaching(start, end)
        return Timeline(self.states, np.maximum(part.start, start), np.minimum(part.end, end), part.state)

    def seconds(self, edges: Ints) -> Floats:
        """Periods by states: how long each state lasted between each edge and the next."""
        spent = np.zeros((len(edges), len(self.states)), np.int64)
        for code in np.flatnonzero(np.bincount(self.state)):
            start, end = self.start[self.state == code], self.end[self.state == code]
            begun = np.searchsorted(start, edges, "right")
            whole = np.append(0, np.cumsum(end - start))[begun]
            spent[:, code] = whole - np.where(begun, (end[begun - 1] - edges).clip(0), 0)
        return np.diff(spent, axis=0) / 1e6

    def counts(self, edges: Ints) -> Ints:
        """Periods by states: how many stays began. One that goes on after an outage is not counted again."""
        known = np.flatnonzero(self.state)
        begins = np.ones(len(self), np.bool_)
        life = np.cumsum(np.append(False, self.start[1:] != self.end[:-1]))[known] if len(self) else known
        begins[known[1:]] = (np.diff(self.state[known]) != 0) | (np.diff(life) != 0)
        period = np.searchsorted(edges, self.start, "right") - 1
        begins &= (period >= 0) & (period < len(edges) - 1)
        shape = len(edges) - 1, len(self.states)
        return np.bincount(period[begins] * shape[1] + self.state[begins], minlength=shape[0] * shape[1]).reshape(shape)
