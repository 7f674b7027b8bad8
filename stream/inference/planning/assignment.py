"""Which team searches which areas, when the chance of detection is 1 - exp(-coverage).

A team takes one area, or a few neighbours at one coverage. Teams choose in turn, each knowing the others' choices,
and then choose again in pairs, so that two can swap, until nobody gains.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations, product

import numpy as np

from stream.inference.arrays import Bools, Floats

_MOST_AREAS = 3
_WORTH_ANOTHER_AREA = 1.05
_MOST_ROUNDS = 10


@dataclass(frozen=True, slots=True)
class Capacity:
    """What one team could do in each area."""

    effort: Floats
    """The ground that it can sweep after getting there."""
    size: Floats
    """The ground that it may enter."""
    share: Floats
    """Of the area's probability, what it could find at all."""
    rate: Floats
    """The terrain's factor on its sweep width."""

    def coverage(self, areas: Sequence[int]) -> float:
        return float(self.effort[list(areas)].min() / self.size[list(areas)].sum())

    def pods(self, areas: Sequence[int]) -> Floats:
        pods, chosen = np.zeros(len(self.size)), list(areas)
        if chosen:
            pods[chosen] = self.share[chosen] * -np.expm1(-self.rate[chosen] * self.coverage(chosen))
        return pods


def assign(poa: Floats, teams: Sequence[Capacity], neighbours: Bools) -> list[list[int]]:
    """Each team's areas. It has none if nothing is within its reach."""
    chosen: list[list[int]] = [[] for _ in teams]
    misses = np.ones((len(teams), len(poa)))

    def merit(misses: Floats, chosen: list[list[int]]) -> float:
        """The chance of a find, less a little for each further area, since a plain plan is easier to carry out."""
        further = sum(max(len(areas) - 1, 0) for areas in chosen)
        return float(poa @ (1 - misses.prod(axis=0))) / (1 + (_WORTH_ANOTHER_AREA - 1) * further / len(teams))

    def choose(turns: Sequence[int], most: int) -> bool:
        trial, choices = misses.copy(), list(chosen)
        trial[list(turns)] = 1
        for team in turns:
            choices[team] = _best_areas(poa * trial.prod(axis=0), teams[team], neighbours, most)
            trial[team] = 1 - teams[team].pods(choices[team])
        if better := merit(trial, choices) > merit(misses, chosen) * (1 + 1e-9):
            misses[:], chosen[:] = trial, choices
        return better

    choose(sorted(range(len(teams)), key=lambda team: -teams[team].effort.max()), 1)
    turns = list(permutations(range(len(teams)), min(len(teams), 2)))
    for _ in range(_MOST_ROUNDS):
        if not sum(choose(pair, most) for most, pair in product((1, _MOST_AREAS), turns)):
            break
    return chosen


def _best_areas(poa: Floats, team: Capacity, neighbours: Bools, most: int) -> list[int]:
    areas: list[int] = []
    gain, allowed = 0.0, team.size > 0
    while len(areas) < most and (options := np.flatnonzero(allowed)).size:
        effort = np.minimum(team.effort[options], team.effort[areas].min(initial=np.inf))
        coverage = effort / (team.size[areas].sum() + team.size[options])
        worth = poa * team.share
        gains = worth[options] * -np.expm1(-team.rate[options] * coverage)
        gains += worth[areas] @ -np.expm1(-np.outer(team.rate[areas], coverage))
        if gains.max() <= gain * _WORTH_ANOTHER_AREA:
            break
        areas.append(int(options[gains.argmax()]))
        gain, allowed = gains.max(), neighbours[areas].any(axis=0) & (team.size > 0)
        allowed[areas] = False
    return areas
