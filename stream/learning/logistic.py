"""The discriminative model: one logistic regression over all of the inputs, whose log odds the filter weighs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from stream.config.inputs import MOST_WEIGHT
from stream.inference.arrays import Floats, Ints
from stream.inference.chains.calibration import Calibration, Trial
from stream.inference.likelihoods.logistic import Logistic
from stream.inference.likelihoods.regression import choose_knots, regress, shapes
from stream.learning.families import LogisticFamily
from stream.learning.features import Feature, LearnedFeature
from stream.learning.validation import FOLDS, LEAST_GAIN, NEGLIGIBLE_LOSS, Validation, is_clear_gain

_KNOTS = (2, 9)
_PENALTIES = (3e-3, 1e-4)
_LARGE_GAIN = 0.2
_STEPS_A_NUMBER = 20
_MOST_ROWS = 6000
_QUICKER = (2.0, 1.5)
_MOST_FACTOR = 8.0
_HOURS = np.arange(0.0, 25, 2)


@dataclass(frozen=True)
class _Settings:
    smooth: str | None = None
    rate: str | None = None
    knots: int = _KNOTS[0]
    penalty: float = _PENALTIES[0]


@dataclass(frozen=True)
class _Curve:
    """One input's part in the regression."""

    feature: Feature
    knots: Floats
    shapes: Floats
    terms: Floats
    """Steps by terms, for a step of the usual exposure."""
    exposure: float


class Regression:
    """Chooses its settings by cross-validation. Inputs whose family is settled take part with a weight alone."""

    def __init__(
        self, validation: Validation, trial: Trial, features: Sequence[Feature], settled: Mapping[str, Floats]
    ) -> None:
        """`settled` has the held-out log likelihoods of those inputs, by name."""
        self._validation, self._trial, self._features = validation, trial, features
        self._truth = validation.truth
        self._offset = np.log(self._truth.sum(axis=0) / self._truth.sum() + 1e-6)
        self._rows, self._counted = _thinned(self._truth)
        scores = np.array(list(settled.values())).reshape(len(settled), *self._truth.shape)
        scores = np.maximum(scores - scores.max(axis=2, keepdims=True), -1e4)
        self._sizes = np.sqrt(np.square(scores).mean(axis=(1, 2))) + 1e-9
        self._settled, self._scores = list(settled), scores / self._sizes[:, None, None]
        self._curve = cache(self._make_curve)
        # Readings that come at their own pace are best averaged, and then held.
        smooth = next((one.span for one in features if "hold" in one.keys), None)
        numbers = _KNOTS[1] * len({one.name for one in features}) * (self._truth.shape[1] - 1)
        can_bend = np.count_nonzero(validation.beliefs.any(axis=1)) >= _STEPS_A_NUMBER * numbers
        self._start = _Settings(smooth, knots=_KNOTS[bool(can_bend)])
        self._settings = self._start

    def choose(self, progress: Callable[[float], None]) -> Calibration:
        """Changes one setting at a time, wherever that clearly helps. Of the rates' spans, it takes the best."""
        judge, spans = cache(self._judge), self._spans
        rounds = {"rate": spans("rate"), "knots": _KNOTS, "penalty": _PENALTIES, "smooth": (None, *spans("smooth"))}
        for done, (key, options) in enumerate(rounds.items()):
            progress(done / len(rounds))
            changes = [replace(self._settings, **{key: option}) for option in options]  # type: ignore[arg-type]
            best = min([self._settings, *changes], key=lambda one: judge(one).loss)
            if key == "rate" or _is_better(judge(best), judge(self._settings)):
                self._settings = best
        return self._quickened(judge(self._settings))

    def _quickened(self, result: Calibration) -> Calibration:
        """Greater weights at a lower confidence follow a change sooner. They are taken if they cost next to nothing."""
        if result.confidence == 1:
            return result
        evidence = self._held_out(self._settings)
        together = np.tensordot(np.broadcast_to(result.weights, len(evidence)), evidence, 1)[None]

        def at(factor: float) -> Calibration:
            bound = np.array([factor])
            return self._trial.calibrate(together, bound, bound, result.confidence / factor, bound)

        before = at(1)
        for factor in _QUICKER:
            if (tried := at(factor)).loss < (1 + LEAST_GAIN) * before.loss:
                confidence = result.confidence * tried.confidence / before.confidence
                return result._replace(weights=factor * result.weights, confidence=min(confidence, 1))
        return result

    def learn(self, factors: Floats) -> tuple[list[LearnedFeature], dict[str, float]]:
        """The inputs that it gives a likelihood, and every input's weight given the `factors` that `choose` found."""
        curves = self._curves(self._settings)
        coefficients, scaled = self._regress(curves, self._settings.penalty, np.arange(len(self._rows)))
        factors = np.broadcast_to(factors, len(curves) + len(scaled))
        scaled = np.minimum(factors[len(curves) :] * scaled / self._sizes, MOST_WEIGHT)
        weights, learned = dict(zip(self._settled, scaled.tolist(), strict=True)), []
        for curve, factor in zip(curves, factors.tolist(), strict=False):
            own, coefficients = np.split(coefficients, [curve.terms.shape[1]])
            wanted = factor / curve.exposure
            weights[curve.feature.name] = weight = min(wanted, MOST_WEIGHT)
            likelihood = Logistic(curve.knots, curve.shapes @ own * wanted / weight)
            learned.append(LearnedFeature(curve.feature, LogisticFamily(), likelihood, None))
        return learned, weights

    def _spans(self, key: str) -> list[str | None]:
        return [*dict.fromkeys(one.span for one in self._features if key in one.keys)]

    def _curves(self, settings: _Settings) -> list[_Curve]:
        """A smoothed input takes the place of the plain one, whose name it has."""
        wanted = {"smooth": settings.smooth, "rate": settings.rate}
        by_name = {
            one.name: index
            for index, one in enumerate(self._features)
            if all(one.span == span for key, span in wanted.items() if key in one.keys)
        }
        return [self._curve(index, settings.knots) for index in by_name.values()]

    def _make_curve(self, index: int, count: int) -> _Curve:
        feature = self._features[index]
        series = self._validation.narrowed(feature).series
        knots = choose_knots(series.values, series.weights(self._validation.beliefs), count)
        forms = shapes(knots)
        if feature.clock == "hour":
            # The day ends as it began, and a habit is no straight line.
            knots, forms = _HOURS, 2 * np.eye(len(_HOURS) - 1)[np.r_[: len(_HOURS) - 1, 0]]
        at_values = np.nan_to_num(np.array([np.interp(series.values, knots, form) for form in forms.T]).T)
        totals = series.exposure.sum(axis=1)
        exposure = float(np.median(totals[totals > 0])) if totals.any() else 1.0
        return _Curve(feature, knots, forms, series.exposure @ at_values / exposure, exposure)

    def _regress(self, curves: Sequence[_Curve], penalty: float, chosen: Ints) -> tuple[Floats, Floats]:
        rows = self._rows[chosen]
        terms = np.hstack([one.terms[rows] for one in curves])
        return regress(terms, self._scores[:, rows], self._offset, self._counted[chosen], penalty)

    def _held_out(self, settings: _Settings) -> Floats:
        """Each input's share of the log odds, learned without the step's own fold: inputs by steps by states."""
        curves, folds = self._curves(settings), self._validation.folds
        evidence = np.zeros((len(curves) + len(self._scores), *self._truth.shape))
        ends = np.cumsum([one.terms.shape[1] for one in curves])
        for fold in range(FOLDS):
            inside, others = folds == fold, np.flatnonzero(folds[self._rows] != fold)
            if inside.any() and len(others):
                coefficients, weights = self._regress(curves, settings.penalty, others)
                for index, (curve, own) in enumerate(zip(curves, np.split(coefficients, ends[:-1]), strict=True)):
                    evidence[index, inside] = curve.terms[inside] @ own
                evidence[len(curves) :, inside] = weights[:, None, None] * self._scores[:, inside]
        return evidence

    def _judge(self, settings: _Settings) -> Calibration:
        """With one factor for all of the log odds, or one for each input: that exposes a sensor that drifts."""
        evidence, trial = self._held_out(settings), self._trial
        elaborations = (
            bool(settings.rate) + (settings.smooth != self._start.smooth) + (settings.knots > self._start.knots)
        )
        choices = (elaborations + _PENALTIES.index(settings.penalty)) * len(self._curves(_Settings())) / 4
        discounted = partial(self._validation.discounted, choices=choices)
        one = trial.calibrate(evidence.sum(axis=0, keepdims=True), np.ones(1), np.array([_MOST_FACTOR]), 0.5)
        if len(evidence) == 1:
            return discounted(one)
        each = trial.calibrate(evidence, np.ones(len(evidence)), np.full(len(evidence), _MOST_FACTOR), 0.5)
        one, each = discounted(one), discounted(each)
        return min(one, each, key=lambda result: result.loss)


def _is_better(rival: Calibration, best: Calibration) -> bool:
    return is_clear_gain(best, rival, 1) or rival.loss < (1 - _LARGE_GAIN) * best.loss - NEGLIGIBLE_LOSS


def _thinned(truth: Floats) -> tuple[Ints, Floats]:
    """Enough rows of each state, from across the history, and how much each then counts."""
    labelled, kept, counted = truth.any(axis=1), [], []
    for state in range(truth.shape[1]):
        own = np.flatnonzero(labelled & (truth.argmax(axis=1) == state))
        stride = len(own) * truth.shape[1] // _MOST_ROWS + 1
        kept.append(own[::stride])
        counted.append(truth[own[::stride]] * stride)
    return np.concatenate(kept), np.concatenate(counted)
