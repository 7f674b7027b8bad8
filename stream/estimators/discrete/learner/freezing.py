"""Writes what entities have learned as the numbers of an ordinary HMM, which learns no more.

The first input gets a bin for each state. A fixed model has no memory of where in a cycle it is, so a pause is written
as the share of a working state's time that is spent in the lowest bin: so much that the longest pause is outwaited.
"""

import math
from collections.abc import Mapping
from itertools import pairwise
from statistics import median
from typing import Any

from stream.config.discrete import HmmConfig
from stream.config.inputs import FAMILIES
from stream.estimators.discrete.learner.summary import LearnedValue, LearnerSummary, rounded

_MARGIN = 1.5
_STRAY = 1e-4
"""The chance of a value in another state's bin, if no pause or blip calls for more."""
_CERTAIN_ODDS = 99.0


def frozen(config: HmmConfig, written: Mapping[str, Any], learned: Mapping[str, LearnerSummary]) -> dict[str, Any]:
    """The estimator as `written`, with the numbers of these entities, which have seen every state.

    Durations are the median entity's. The first entity's likelihoods are the shared ones.
    """
    states, summaries = config.names, list(learned.values())
    step = config.step or median(each.pace for each in summaries) or 1.0
    stays = {name: max(2.0, median(each.states[name].lasts for each in summaries) / step) for name in states}
    exits = {
        name: {to: rounded(median(each.states[name].next[to] for each in summaries)) for to in state.next}
        for name, state in summaries[0].states.items()
    }
    result = {key: value for key, value in written.items() if key not in ("learn", "transitions", "dwell", "next")}
    if config.step:
        result["dwell"] = {name: f"{max(rounded(stays[name] * step), step):.12g}s" for name in states if exits[name]}
        if len(states) > 2 or config.next:
            result["next"] = exits
    else:
        result["transitions"] = {name: _row(name, stays[name], exits[name]) for name in states}
    result["cycle"] = {"rest": config.rest_states()}

    numbers = {entity: _likelihoods(config, summary, step, stays) for entity, summary in learned.items()}
    first, *others = numbers
    result["inputs"] = {
        name: {key: value for key, value in (source or {}).items() if key not in FAMILIES or name not in numbers[first]}
        | numbers[first].get(name, {})
        for name, source in written["inputs"].items()
    }
    for name, source in config.sources().items():
        if config.step and source.evidence == "latest":  # its default would follow the new durations
            result["inputs"][name]["independent_after"] = f"{config.independent_after(source):.12g}s"
    entities = dict(written.get("entities") or {})
    for entity in [*others, *entities.keys() & {first}]:
        entities[entity] = {"inputs": entities.get(entity, {}).get("inputs", {}) | numbers[entity]}
    return result | ({"entities": entities} if entities else {})


def _row(state: str, stay: float, exits: Mapping[str, float]) -> dict[str, float]:
    leaving = {to: round(share / sum(exits.values()) / stay, 9) for to, share in exits.items()}
    return {state: round(1 - sum(leaving.values()), 9)} | leaving


def _likelihoods(config: HmmConfig, summary: LearnerSummary, step: float, stays: Mapping[str, float]) -> dict[str, Any]:
    first, *others = config.learned_inputs()
    rest, *work = config.names
    source = config.sources()[first]
    weight = source.weight * (
        step / config.independent_after(source) if config.step and source.evidence == "latest" else 1
    )
    quiet = _share(summary.longest_pause / step, max(stays[name] for name in work), weight * (1 + len(others)))
    active = _share(summary.longest_blip / step, stays[rest], weight * (1 + len(others)))
    edges = [f"{summary.states[name].above:.12g}" for name in work]
    bins = [f"< {edges[0]}", *(f"[{low}, {high})" for low, high in pairwise(edges)), f">= {edges[-1]}"]
    table = {}
    for own, name in zip(bins, config.names, strict=True):
        row = {
            each: rounded(active / len(work)) if name == rest else quiet if each == bins[0] else _STRAY for each in bins
        }
        table[name] = row | {own: round(1 - sum(row.values()) + row[own], 9)}
    result: dict[str, Any] = {first: {"bins": table}}
    for name in others:
        if name not in summary.states[rest].inputs:  # it has not been heard in every state, so it says nothing
            result[name] = {"bins": {state: {"< 0": 0.5, ">= 0": 0.5} for state in config.names}}
            continue
        bells = {state: {"gaussian": _gaussian(learned.inputs[name])} for state, learned in summary.states.items()}
        mixed = dict.fromkeys(work, (bells[rest], quiet)) | {rest: (bells[work[0]], active)}
        result[name] = {
            "mixture": {
                state: [bell | {"weight": round(1 - mixed[state][1], 9)}, mixed[state][0] | {"weight": mixed[state][1]}]
                for state, bell in bells.items()
            }
        }
    return result


def _gaussian(value: LearnedValue) -> dict[str, float]:
    return {"mean": value.usual, "sd": rounded(max((value.high - value.low) / 4, 0.01 * abs(value.usual), 1e-9))}


def _share(steps: float, stay: float, weight: float) -> float:
    """The chance that a state is to give to another's values, so that it outlasts so many steps of them."""
    low, high = math.log(_STRAY), math.log(0.9)
    for _ in range(30):
        middle = (low + high) / 2
        evidence = -middle * weight
        odds = math.expm1(min(700, _MARGIN * steps * evidence)) / -math.expm1(-evidence) / stay
        low, high = (middle, high) if odds > _CERTAIN_ODDS else (low, middle)
    return rounded(math.exp(high))
