"""Finds what is valid in a posterior or an HMM and yet is unlikely to be meant."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from stream.config.discrete import DiscreteConfig, HmmConfig, PosteriorConfig
from stream.config.inputs import Input
from stream.inference.arrays import Floats, Ints
from stream.inference.likelihoods.base import log
from stream.readings.fields import symbol

_WINDOW_MARGIN = 3
"""Undecided stretches vary, and the long ones are about this many times the usual."""


@dataclass(frozen=True)
class _Outcomes:
    """What an input can report: every symbol or bin, or a fine sample of its numbers."""

    name: str
    source: Input
    labels: list[str] | None
    log_likelihoods: Floats
    """Outcomes by states, not weighted."""
    chances: Floats
    """The same shape: how often each state gives each outcome."""


def left_to_fit(config: DiscreteConfig) -> list[str]:
    if config.learned_inputs():
        return []
    sources = config.sources()
    unfinished = [f"input {name} has no numbers yet" for name, source in sources.items() if source.is_outline]
    if isinstance(config, HmmConfig) and not config.has_moves:
        unfinished.append("it has neither `transitions` nor `dwell`")
    return [f"{what}; `beliefstream fit` can learn them" for what in unfinished]


def warnings_for(config: DiscreteConfig) -> list[str]:
    """For a config with nothing left to fit."""
    learned = config.learned_inputs()
    sources = {name: source for name, source in config.sources().items() if name not in learned}
    inputs = [_with_silence(_outcomes(name, source, config.names), config.names) for name, source in sources.items()]
    found = [warning for each in inputs for warning in _about_input(each, config)]
    if learned:
        return found
    found += _about_thresholds(config, inputs)
    if isinstance(config, HmmConfig):
        found += _about_moves(config, inputs)
    return found


def _outcomes(name: str, source: Input, states: tuple[str, ...]) -> _Outcomes:
    if table := source.table(states, (lambda written: symbol(written) or written) if source.categorical else str):
        rows = np.array(list(table.values()))
        told = ~(rows == 1).all(axis=1, keepdims=True)  # what is ignored has 1 in every state
        return _Outcomes(name, source, list(table), log(rows), rows * told)
    if source.family is None:
        return _Outcomes(name, source, ["heard"], np.zeros((1, len(states))), np.ones((1, len(states))))
    likelihood = source.likelihood(states)
    mean, sd = np.atleast_2d(*likelihood.moments())
    sd = np.where(np.isfinite(sd), sd, np.abs(mean) + 1)
    # Points around every state's own mean, weighed by importance, serve any family and any number of fields.
    draws = np.random.default_rng(0).standard_t(3, (max(8, 4096 // mean.shape[1]), *mean.shape))
    values = np.concatenate((mean + sd * draws).transpose(0, 2, 1))
    if source.family == "poisson":
        values = values.round()
    proposal = np.zeros(len(values))
    for centre, spread in zip(mean.T, sd.T, strict=True):
        proposal += ((1 + ((values - centre) / spread) ** 2 / 3) ** -2 / spread).prod(axis=1)
    logs = likelihood.log_likelihoods(values if source.fields else values[:, 0])
    weights = np.exp(logs - logs.max()) / proposal[:, None]
    return _Outcomes(name, source, None, logs, weights / np.maximum(weights.sum(axis=0), 1e-300))


def _with_silence(outcomes: _Outcomes, states: tuple[str, ...]) -> _Outcomes:
    if not outcomes.source.silence:
        return outcomes
    quiet = np.array([outcomes.source.silence[name] for name in states])
    return replace(
        outcomes,
        labels=outcomes.labels and [*outcomes.labels, "silence"],
        log_likelihoods=np.vstack([outcomes.log_likelihoods + log(1 - quiet), log(quiet)]),
        chances=np.vstack([outcomes.chances * (1 - quiet), quiet]),
    )


def _about_input(outcomes: _Outcomes, config: DiscreteConfig) -> Iterator[str]:
    name, source, logs = outcomes.name, outcomes.source, outcomes.log_likelihoods
    if source.weight == 0:
        yield f"input {name} says nothing: its weight is 0"
    elif np.allclose(logs, logs[:, :1], rtol=0, atol=1e-9):
        yield f"input {name} says nothing: its likelihood is the same in every state"
    ruled_out = {}
    for label, row in zip(outcomes.labels or (), logs, strict=False):
        if np.isinf(row).any() and not np.isinf(row).all():
            ruled_out[f"{label!r} from {name}"] = config.names[int(row.argmin())]
    for_good = " for good" if isinstance(config, PosteriorConfig) and source.evidence == "each" else ""
    for event, state in list(ruled_out.items())[:3]:
        yield (
            f"a likelihood of 0 or 1: {event} rules out {state}{for_good}, whatever else is seen; "
            "if the sensor can ever be wrong, use 0.01 and 0.99"
        )


def _about_thresholds(config: DiscreteConfig, inputs: list[_Outcomes]) -> Iterator[str]:
    levels = [("threshold", config.threshold), ("decide_at", getattr(config, "decide_at", None))]
    prior = config.prior()
    for key, level in levels:
        by_state = level if isinstance(level, dict) else dict.fromkeys(config.names if level else (), level or 0)
        for state, needed in by_state.items():
            index = config.names.index(state)
            # With one threshold for all, some state has to be shown at first, and the prior picks it.
            if prior[index] >= needed and (key == "decide_at" or isinstance(level, dict)):
                yield f"the prior of {state}, {prior[index]:.3g}, is already past its {key} of {needed:g}"
            elif (most := _highest_probability(config, inputs, index)) < needed:
                yield f"{state} cannot reach its {key} of {needed:g}: the best possible readings give {most:.3g}"


def _highest_probability(config: DiscreteConfig, inputs: list[_Outcomes], state: int) -> float:
    """An upper bound, which is exact for two states."""
    log_prior = log(config.prior())
    is_hmm = isinstance(config, HmmConfig)
    if log_prior[state] == -math.inf and not is_hmm:
        return 0.0
    lead = np.zeros(len(log_prior))  # the most that the evidence can favour `state` over each other one
    for outcomes in inputs:
        best = _best_ratio(outcomes, state)
        repeats = outcomes.source.evidence == "each" and (not is_hmm or _step(config))
        if (repeats or outcomes.labels is None) and best.any():
            return 1.0
        lead += best * _weight_per_step(config, outcomes.source) if outcomes.source.weight else 0
    if not isinstance(config, HmmConfig):
        return float(1 / np.exp(log_prior - log_prior[state] - lead).sum())
    if config.lengths() or len(lead) == 1 or (odds := math.exp(min(np.delete(lead, state).max(), 700))) > 1e300:
        return 1.0
    moves = config.matrix()[:, state]
    stay, enter = moves[state], np.delete(moves, state).max()
    highest = predicted = float(config.prior()[state])
    for _ in range(100_000):
        last, highest = highest, max(highest, predicted * odds / (predicted * odds + 1 - predicted))
        before, predicted = predicted, max(enter, highest * stay + (1 - highest) * enter)
        if highest - last < 1e-12 and predicted - before < 1e-12:
            return highest
    return 1.0


def _best_ratio(outcomes: _Outcomes, state: int) -> Floats:
    """The largest log likelihood ratio of `state` against each state. A missing value gives 0, so none is less."""
    logs = outcomes.log_likelihoods
    possible = logs[np.isfinite(logs[:, state])]
    best: Floats = (possible[:, [state]] - possible).max(axis=0, initial=0)
    return best


def _step(config: DiscreteConfig) -> float | None:
    return config.step if isinstance(config, HmmConfig) else None


def _weight_per_step(config: DiscreteConfig, source: Input) -> float:
    step = _step(config)
    return source.weight * (step / config.independent_after(source) if step and source.evidence == "latest" else 1)


def _about_moves(config: HmmConfig, inputs: list[_Outcomes]) -> Iterator[str]:
    moves, names = config.matrix(), config.names
    reached = config.prior() > 0
    while not np.array_equal(reached, further := reached | (moves[reached] > 0).any(axis=0)):
        reached = further
    for state in np.flatnonzero(~reached)[:3]:
        yield f"{names[state]} can never happen: its prior is 0 and no move leads to it"

    # A switch is settled once the evidence for it outweighs the cost of the path that would have to switch later.
    sources, targets = np.nonzero((moves > 0) & ~np.eye(len(names), dtype=bool) & (np.diag(moves) > 0))
    sources, targets = sources[:2000], targets[:2000]
    per_step = sum((_divergence(each, targets, sources) * _weight_per_step(config, each.source)) for each in inputs)
    cost = -log(moves[sources, targets]) - log(np.maximum(1 - np.diag(moves)[targets], moves[sources, targets]))
    with np.errstate(divide="ignore", invalid="ignore"):
        steps = np.nan_to_num(_WINDOW_MARGIN * cost / per_step, posinf=0)  # alike states are told apart by their moves
    if len(steps) and steps.max() > config.window_steps():
        worst = int(steps.argmax())
        yield (
            f"the window of {config.window_steps():,} steps is too short: telling {names[targets[worst]]} from "
            f"{names[sources[worst]]} can take about {float(f'{steps[worst]:.2g}'):,.0f}, so segments will be inexact"
        )


def _divergence(outcomes: _Outcomes, truths: Ints, rivals: Ints) -> Floats:
    """The evidence that one reading gives on average for each true state against its rival."""
    logs, chances = np.maximum(outcomes.log_likelihoods, -1e6), outcomes.chances
    result: Floats = np.maximum((chances[:, truths] * (logs[:, truths] - logs[:, rivals])).sum(axis=0), 0)
    return result
