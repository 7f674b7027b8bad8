"""Learning from labels: counts give the moves, and cross-validation chooses what to weigh and how much."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from stream.inference.arrays import Floats
from stream.inference.chains.baum_welch import baum_welch, converged, likeliest_matrix
from stream.inference.chains.calibration import Calibration, Trial
from stream.learning.families import Family
from stream.learning.features import Feature, LearnedFeature, learn, smoothed
from stream.learning.history import Steps, TrainingHistory, follows_the_present
from stream.learning.logistic import Regression
from stream.learning.model import FittedModel, Progress
from stream.learning.transitions import allowed_moves, counted_moves, likeliest_prior
from stream.learning.validation import LEAST_GAIN, NEGLIGIBLE_LOSS, Validation, is_clear_gain

_MOST_FACTOR = 4.0
_ELABORATE = {"bins": 1, "mixture": 2}


@dataclass(frozen=True)
class _Candidate:
    feature: Feature
    family: Family
    evidence: Floats
    most: float
    """The greatest weight that it could deserve."""


@dataclass(frozen=True)
class _Rival:
    chosen: Sequence[_Candidate]
    result: Calibration
    regression: Regression | None = None
    """It supplies the inputs that are not among `chosen`."""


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
    remembers = any(one.series.cumulative for one in features)
    sensors = [] if remembers else [*dict.fromkeys(one.sensor for one in features if one.sensor)]
    validation = Validation(steps, beliefs, sensors)
    options = []
    for count, feature in enumerate(one for one in features if one.source is None):
        progress(f"trying {feature.name}", 0.3 * count / len(features))
        options.append(_candidates(history, validation, feature))
    plain = [own[0] for own in options]
    learned = {one.feature.name: learn(one.feature, one.family, beliefs) for one in plain}
    matrix = _matrix(history, prior, list(learned.values()), notes) if history.moving else np.tile(prior, (size, 1))
    judged = validation.truth.T * (prior > 0 if not history.moving else np.ones(size))[:, None]
    judged = np.ascontiguousarray(judged / judged.sum())
    trial = Trial(prior, matrix, validation.steps.bounds, judged, history.moving, validation.copies)

    textbook = trial.score(_stacked(plain), np.ones(len(plain)))
    best = _Rival(plain, textbook)
    if np.count_nonzero(truth.any(axis=0)) > 1:
        rivals = list(_rivals(history, features, options, validation, trial, progress))
        if _displaces((rival := min(rivals, key=lambda one: one.result.loss)).result, textbook):
            best = rival
        comparison = f", against {textbook.loss:.3f} with every input at full weight" * (best is rival)
        notes.append(f"log loss in cross-validation: {best.result.loss:.3f}{comparison}")
    learned |= {one.feature.name: learn(one.feature, one.family, beliefs) for one in best.chosen}
    if best.regression:
        curves, weights = best.regression.learn(best.result.weights)
        learned |= {one.feature.name: one for one in curves}
    else:
        weights = dict(zip((one.feature.name for one in best.chosen), best.result.weights.tolist(), strict=True))
    return FittedModel(prior, matrix, steps.labels, list(learned.values()), weights, best.result.confidence, notes)


def _rivals(
    history: TrainingHistory,
    features: Sequence[Feature],
    options: Sequence[Sequence[_Candidate]],
    validation: Validation,
    trial: Trial,
    progress: Progress,
) -> Iterator[_Rival]:
    """The config's inputs with weights, and a logistic regression."""
    given = [_best_alone(trial, own, progress, 0.3 + 0.2 * n / len(options)) for n, own in enumerate(options)]
    weighted = _with_shorter_memory(trial, given, _calibrated(trial, given, np.full(len(given), 0.3)))
    yield _Rival(given, validation.discounted(weighted, 2 * len(given)))
    if any(one.is_open for one in features) and not any(one.series.cumulative for one in features):
        settled = [one for one in given if not one.feature.is_open]
        curved = [one for one in features if one.is_open] + [*smoothed(history, [one.feature for one in given])]
        regression = Regression(validation, trial, curved, {one.feature.name: one.evidence for one in settled})
        result = regression.choose(lambda share: progress("trying a logistic model", 0.5 + share / 2))
        yield _Rival(settled, result, regression)


def _displaces(rival: Calibration, best: Calibration) -> bool:
    return rival.loss < (1 - 2 * LEAST_GAIN) * best.loss - NEGLIGIBLE_LOSS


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
    if result.confidence == 1:
        return result
    together = np.tensordot(result.weights, _stacked(chosen), 1)[None]
    tried = trial.calibrate(together, np.ones(1), np.array([_MOST_FACTOR]), result.confidence)
    return tried._replace(weights=tried.weights * result.weights) if is_clear_gain(result, tried, 1) else result


def _best_alone(trial: Trial, candidates: Sequence[_Candidate], progress: Progress, done: float) -> _Candidate:
    """The simplest family that no other clearly beats. Elaborate ones fit the days seen, and fail on others."""
    progress(f"weighing {candidates[0].feature.name}", done)
    simplest_first = sorted(candidates, key=lambda one: _ELABORATE.get(one.family.name, 0))
    scored = [(one, _calibrated(trial, [one], np.array([0.2]))) for one in simplest_first]
    best = min((result for _, result in scored), key=lambda result: result.loss)
    return next(one for one, result in scored if not is_clear_gain(result, best, 1))


def _matrix(history: TrainingHistory, prior: Floats, inputs: Sequence[LearnedFeature], notes: list[str]) -> Floats:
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
