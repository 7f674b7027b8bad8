"""Learning from labels: counts give the moves, and cross-validation chooses what to weigh and how much."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np

from stream.inference.arrays import Floats, Ints
from stream.inference.chains.baum_welch import baum_welch, converged, likeliest_matrix
from stream.inference.chains.calibration import Calibration, Trial
from stream.learning.families import Family
from stream.learning.features import Feature, Learned, learn
from stream.learning.history import Steps, TrainingHistory, follows_the_present
from stream.learning.transitions import allowed_moves, counted_moves, likeliest_prior
from stream.learning.validation import Validation

Progress = Callable[[str, float], None]

_BLOCKS = 10
_LEAST_GAIN = 0.03
_NEGLIGIBLE_LOSS = 0.002
_SHORTLIST = 24
_MOST_FACTOR = 4.0
_ELABORATE = {"bins": 1, "mixture": 2}


@dataclass(frozen=True)
class FittedModel:
    prior: Floats
    matrix: Floats
    path: Ints
    """Each step's state, as labelled or as inferred."""
    inputs: list[Learned]
    weights: dict[str, float] | None = None
    """By input. None if nothing was learned about them."""
    confidence: float = 1.0
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _Candidate:
    feature: Feature
    family: Family
    evidence: Floats
    most: float
    """The greatest weight that it could deserve."""


def fit_labelled(history: TrainingHistory, features: Sequence[Feature], progress: Progress) -> FittedModel:
    config, notes = history.config, list[str]()
    size, steps = len(config.names), history.steps
    if not history.moving:
        # A posterior's truth is fixed, so where the label changes, another trial begins.
        steps = replace(steps, first=steps.first | (np.diff(steps.labels, prepend=-2) != 0))
    truth, beliefs = steps.truth(size), steps.truth(size, only_pure=True)
    beliefs = np.where(beliefs.any(axis=0), beliefs, truth)
    for name in np.array(config.names)[~truth.any(axis=0)]:
        cure = f"; if it is the state wherever there is no label, add --otherwise {name}" * bool(steps.labels.min() < 0)
        notes.append(f"no step is labelled {str(name)!r}, so it takes the likelihoods of all the values{cure}")
    prior = likeliest_prior(config, truth, steps.bounds, follows_the_present(config))
    validation = Validation(steps, beliefs)
    options = []
    for count, feature in enumerate(features):
        progress(f"trying {feature.name}", 0.5 * count / len(features))
        options.append(_candidates(history, validation, feature))
    plain = [own[0] for own in options if own[0].feature.source is None]
    learned = {one.feature.name: learn(one.feature, one.family, beliefs) for one in plain}
    matrix = _matrix(history, prior, list(learned.values()), notes) if history.moving else np.tile(prior, (size, 1))
    judged = validation.steps.truth(size).T * (prior > 0 if not history.moving else np.ones(size))[:, None]
    trial = Trial(prior, matrix, validation.steps.bounds, np.ascontiguousarray(judged / judged.sum()), history.moving)

    chosen, result = plain, trial.score(_stacked(plain), np.ones(len(plain)))
    naive = result.loss
    if tells_apart := np.count_nonzero(truth.any(axis=0)) > 1:
        alone = [_best_alone(trial, own, progress, 0.5 + 0.3 * n / len(options)) for n, own in enumerate(options)]
        given = [one for one, _ in alone if one.feature.source is None]
        # Each must clearly beat the one before: the textbook model, the config's inputs with weights, a free choice.
        rivals = (given, _calibrated(trial, given, np.full(len(given), 0.3))), _search(trial, alone, progress)
        for rival, tried in rivals:
            if tried.loss < (1 - 2 * _LEAST_GAIN) * result.loss - _NEGLIGIBLE_LOSS:
                chosen, result = rival, tried
        if result.confidence < 1:
            result = _with_shorter_memory(trial, chosen, result)
    learned |= {one.feature.name: learn(one.feature, one.family, beliefs) for one in chosen}
    weights = {one.feature.name: float(weight) for one, weight in zip(chosen, result.weights, strict=True)}
    comparison = f", against {naive:.3f} with every input at full weight" if result.loss < naive else ""
    if tells_apart:
        notes.append(f"log loss in cross-validation: {result.loss:.3f}{comparison}")
    return FittedModel(prior, matrix, steps.labels, list(learned.values()), weights, result.confidence, notes)


def _candidates(history: TrainingHistory, validation: Validation, feature: Feature) -> list[_Candidate]:
    """First the family that describes the values best, then the others that may give better estimates."""
    narrowed = validation.narrowed(feature)
    series = narrowed.series
    described = [validation.held_out(narrowed, family) for family in feature.describing]
    best = validation.best_description(narrowed, described)
    pairs = [(feature.describing[best], described[best])]
    pairs += [
        pair
        for pair in zip(feature.describing, described, strict=True)
        if pair[0] is not pairs[0][0] and pair[0].name == "gaussian"
    ]
    pairs += [(family, validation.held_out(narrowed, family)) for family in feature.separating]
    most = max(series.full_weights()) if history.step else 1.0
    return [
        _Candidate(feature, family, _prepared(validation.steps, evidence, series.cumulative), most)
        for family, evidence in pairs
    ]


def _prepared(steps: Steps, evidence: Floats, cumulative: bool) -> Floats:
    return steps.accumulated(evidence) if cumulative else evidence


def _stacked(candidates: Sequence[_Candidate]) -> Floats:
    return np.array([one.evidence for one in candidates])


def _calibrated(trial: Trial, candidates: Sequence[_Candidate], weights: Floats, confidence: float = 1) -> Calibration:
    return trial.calibrate(_stacked(candidates), weights, np.array([one.most for one in candidates]), confidence)


def _with_shorter_memory(trial: Trial, chosen: Sequence[_Candidate], result: Calibration) -> Calibration:
    """Greater weights with a lower confidence make the past count for less, which suits errors that persist.

    All rise by one factor. Left free, an input that drifts, and agreed with the labels by luck, can drown the rest.
    """
    together = np.tensordot(result.weights, _stacked(chosen), 1)[None]
    tried = trial.calibrate(together, np.ones(1), np.array([_MOST_FACTOR]), result.confidence)
    return tried._replace(weights=tried.weights * result.weights) if _is_clear_gain(result, tried, 1) else result


def _is_clear_gain(before: Calibration, after: Calibration, standard_errors: float) -> bool:
    """Whether the loss falls by enough to matter, and by so many of its standard errors across stretches of time."""
    gains = np.array([block.sum() for block in np.array_split(before.losses - after.losses, _BLOCKS)])
    standard_error = gains.std(ddof=1) * np.sqrt(_BLOCKS)
    return bool(gains.sum() > max(standard_errors * standard_error, _LEAST_GAIN * before.loss, _NEGLIGIBLE_LOSS / 2))


def _best_alone(
    trial: Trial, candidates: Sequence[_Candidate], progress: Progress, done: float
) -> tuple[_Candidate, Calibration]:
    """The simplest family that no other clearly beats. Elaborate ones fit the days seen, and fail on others."""
    progress(f"weighing {candidates[0].feature.name}", done)
    simplest_first = sorted(candidates, key=lambda one: _ELABORATE.get(one.family.name, 0))
    scored = [(one, _calibrated(trial, [one], np.array([0.2]))) for one in simplest_first]
    best = min((result for _, result in scored), key=lambda result: result.loss)
    return next(pair for pair in scored if not _is_clear_gain(pair[1], best, 1))


def _search(
    trial: Trial, alone: Sequence[tuple[_Candidate, Calibration]], progress: Progress
) -> tuple[list[_Candidate], Calibration]:
    """Starts from the feature that does best alone, and adds others for as long as each clearly helps."""
    alone = sorted(alone, key=lambda pair: pair[1].loss)
    chosen, result = [alone[0][0]], alone[0][1]
    while True:
        progress(f"choosing input {len(chosen) + 1}", 1 - 0.2 / len(chosen))
        additions = _additions(trial, chosen, result, [one for one, _ in alone])
        if (best := min(additions, key=lambda pair: pair[1].loss, default=None)) is None:
            return chosen, result
        chosen, result = [*chosen, best[0]], best[1]


def _additions(
    trial: Trial, chosen: list[_Candidate], result: Calibration, candidates: Sequence[_Candidate]
) -> Iterator[tuple[_Candidate, Calibration]]:
    names = {one.feature.name for one in chosen}
    for one in islice((one for one in candidates if one.feature.name not in names), _SHORTLIST):
        tried = _calibrated(trial, [*chosen, one], np.append(result.weights, 0.1), result.confidence)
        # Among so many, one will always seem to help by a standard error or two.
        if _is_clear_gain(result, tried, 3):
            yield one, tried


def _matrix(history: TrainingHistory, prior: Floats, inputs: Sequence[Learned], notes: list[str]) -> Floats:
    names, steps, allowed = history.config.names, history.steps, allowed_moves(history.config)
    counts = counted_moves(steps, len(names))
    for source, target in np.argwhere((counts > 0) & ~allowed)[:5]:
        times = f"{counts[source, target]:,.0f} times"
        notes.append(f"the labels go from {names[source]} to {names[target]} {times}, which stays forbidden")
    known = steps.labels >= 0
    changes = np.count_nonzero(np.diff(steps.labels[known])[np.diff(steps.entity[known]) == 0])
    if counts.sum() - np.trace(counts) >= 0.8 * changes:
        return likeliest_matrix(counts, allowed)
    # Many changes fell where there are no labels, so the readings must say when.
    evidence = sum(one.evidence() for one in inputs) + np.zeros((len(steps), len(names)))
    evidence[known] = np.where(np.eye(len(names))[steps.labels[known]], 0, -100)
    start = likeliest_matrix(counts + 10 * np.eye(len(names)), allowed)
    return converged(baum_welch(prior, start, evidence, steps.bounds, lambda _: evidence), 50).matrix
