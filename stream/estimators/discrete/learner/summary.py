"""What an entity has learned, as plain numbers and in words."""

import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from stream.config.discrete import HmmConfig
from stream.estimators.discrete.learner.memory import BLIP, CYCLES_TO_TRUST, Learned

_ANOTHER_PROGRAMME = 1.3
"""Cycles fall into separate lengths where one is this much longer than the next shorter."""


@dataclass(frozen=True)
class LearnedValue:
    """An input in one state: its usual value, and the range of nearly all its values."""

    usual: float
    low: float
    high: float


@dataclass(frozen=True)
class LearnedState:
    """`above` is the first input's boundary with the state below, and `lasts` a mean stay in seconds."""

    above: float | None
    lasts: float
    next: dict[str, float]
    inputs: dict[str, LearnedValue]


@dataclass(frozen=True)
class LearnerSummary:
    """States that have not been seen are left out. Lengths are in seconds, and `cycles` the newest, in order."""

    learning: bool
    abnormal: bool
    unseen: list[str]
    states: dict[str, LearnedState]
    cycles: list[float]
    longest_pause: float
    longest_blip: float
    pace: float

    def as_json(self) -> dict[str, Any]:
        return asdict(self) | {"words": list(self.words())}

    def words(self) -> Iterator[str]:
        if self.unseen:
            yield f"Still learning: it has yet to tell {' or '.join(self.unseen)} from what it has seen."
            if self.states:
                yield from self._why_unseen()
        elif self.learning:
            yield f"Still learning: it needs to see {CYCLES_TO_TRUST} whole cycles."
        for name, state in self.states.items():
            values = [f"{source} {_about(value)}" for source, value in state.inputs.items()]
            begins = "" if state.above is None else f" It begins above {state.above:.12g}."
            lasts = f" It lasts about {_roughly(state.lasts)}." if state.lasts and not self.unseen else ""
            yield f"{name} has {', and '.join(values)}.{begins}{lasts}"
        if self.cycles:
            yield f"A cycle takes {_lengths(self.cycles)}, going by the last {len(self.cycles)}."
        if self.longest_pause:
            yield f"A cycle may pause for up to {_roughly(self.longest_pause)}."
        if self.longest_blip:
            yield f"Bursts of up to {_roughly(self.longest_blip)} come between cycles, and are not counted."
        if self.abnormal:
            yield "Its readings have left these ranges, so it has stopped learning. If that is normal, send `relearn`."

    def _why_unseen(self) -> Iterator[str]:
        source, found = next(iter(next(iter(self.states.values())).inputs)), len(self.states)
        levels = "one level" if found == 1 else f"{found} levels"
        yield f"It has found only {levels} of {source}, so the state that it shows is a guess."
        yield f"If it has been in every state, {source} does not tell them apart: give labels to `beliefstream fit`."


def summarise(own: Learned, slot: int, config: HmmConfig) -> LearnerSummary:
    habits, levels, learned, states = own.habits[slot], own.levels[slot], config.learned_inputs(), {}
    bursts, cycles = own.bursts[slot, : habits["bursts"]], own.cycles[slot, : habits["cycles"]]
    stays, span = levels["stay"] * habits["pace"], float(habits["span"])
    if len(levels) == 2 and len(cycles) and not own.custom[0]:
        stays[1] = cycles["length"].mean()  # these are revised in hindsight, and leave out what was not seen whole
    for index in np.flatnonzero(levels["seen"]).tolist():
        level, chances = levels[index], own.moves[slot, 0, index]
        inputs = {learned[0]: LearnedValue(*(rounded(level[field], span) for field in ("usual", "low", "high")))}
        for name, (mean, sd, _) in zip(learned[1:], own.spreads[slot, :, index], strict=True):
            if sd:
                inputs[name] = LearnedValue(*(rounded(r * abs(r)) for r in (mean, mean - 2 * sd, mean + 2 * sd)))
        exits = {name: chance for name, chance in zip(config.names, chances, strict=True) if chance}
        exits.pop(config.names[index], None)
        states[config.names[index]] = LearnedState(
            rounded(level["boundary"], span) if level["slope"] else None,
            rounded(stays[index]),
            {name: rounded(chance / sum(exits.values())) for name, chance in exits.items()},
            inputs,
        )
    return LearnerSummary(
        learning=bool(len(states) < len(levels) or habits["cycles_seen"] < CYCLES_TO_TRUST),
        abnormal=bool(habits["faulty"]),
        unseen=[name for name in config.names if name not in states],
        states=states,
        cycles=[round(length, 3) for length in cycles["length"][cycles["start"].argsort()].tolist()],
        longest_pause=rounded(bursts["pause"].max(initial=0)),
        longest_blip=rounded(bursts["active"][bursts["pause"] == BLIP].max(initial=0) if habits["blips"] else 0),
        pace=float(habits["pace"]),
    )


def rounded(value: float, span: float = 0.0) -> float:
    """To three figures, or more if it is one of several values that lie within a narrow `span`."""
    more = int(math.log10(abs(value) / span) + 0.5) if 0 < span < abs(value) < span * 1e9 else 0
    return float(f"{value:.{3 + more}g}") + 0.0


def _about(value: LearnedValue) -> str:
    return f"{value.usual:.12g}" + (f" ({value.low:.12g} to {value.high:.12g})" if value.low < value.high else "")


def _roughly(seconds: float) -> str:
    if seconds >= 4 * 3600:
        return f"{seconds / 3600:.0f}h"
    return f"{seconds / 60:.0f}min" if seconds >= 120 else f"{seconds:.3g}s"


def _lengths(cycles: list[float]) -> str:
    lengths = np.sort(cycles)
    groups = np.split(lengths, np.flatnonzero(lengths[1:] > _ANOTHER_PROGRAMME * lengths[:-1]) + 1)
    if len(groups) <= 3 and all(group[-1] < _ANOTHER_PROGRAMME * group[0] for group in groups):
        return "about " + " or ".join(_roughly(float(np.median(group))) for group in groups)
    return f"from {_roughly(lengths[0])} to {_roughly(lengths[-1])}"
