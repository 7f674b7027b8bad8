"""Learning without labels: Baum-Welch from several seeded starts, with the states named in rising order."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from stream.config.inputs import Input
from stream.errors import BeliefstreamError
from stream.estimators.discrete.inputs import Inputs
from stream.inference.arrays import Bools, Floats, Ints
from stream.inference.chains.baum_welch import Iteration, baum_welch, converged, likeliest_matrix
from stream.inference.chains.smoothing import filter_sequences
from stream.learning.families import Family, MixtureFamily
from stream.learning.features import Feature, LearnedFeature, learn
from stream.learning.history import Steps, TrainingHistory, follows_the_present
from stream.learning.model import FittedModel, Progress
from stream.learning.transitions import allowed_moves, likeliest_prior
from stream.learning.validation import Validation, excerpt
from stream.readings.columns import code_of

_TRIAL_ITERATIONS = 25
_MOST_ITERATIONS = 500
_FINALISTS = 3
_ENOUGH_OF_THE_GAIN = 0.98
_BRIEF_STAY = 600.0
_NO_EVIDENCE = 0.05


@dataclass(frozen=True)
class _Run:
    result: Iteration
    inputs: list[LearnedFeature]

    @property
    def families(self) -> list[Family]:
        return [one.family for one in self.inputs]


@dataclass(frozen=True)
class _Problem:
    steps: Steps
    features: Sequence[Feature]
    weights: Sequence[float]
    possible: Bools
    allowed: Bools

    def take(self, chosen: Ints) -> "_Problem":
        features = [replace(one, series=one.series.take(chosen)) for one in self.features]
        return replace(self, steps=self.steps.take(chosen), features=features)

    def evidence(self, inputs: Sequence[LearnedFeature]) -> Floats:
        parts = [one.evidence(feature.series) for one, feature in zip(inputs, self.features, strict=True)]
        weighed = [part if weight == 1 else weight * part for part, weight in zip(parts, self.weights, strict=True)]
        return sum(weighed[1:], weighed[0])

    def start(self, beliefs: Floats, families: Sequence[Family], iterations: int, stay: float = 0.9) -> _Run:
        """From a guess at each step's state."""
        matrix = likeliest_matrix(np.eye(len(self.allowed)) * 0.5 * stay / (1 - stay), self.allowed)
        inputs = [learn(one, family, beliefs) for one, family in zip(self.features, families, strict=True)]
        return self.improve(self.possible / self.possible.sum(), matrix, inputs, iterations)

    def improve(self, initial: Floats, matrix: Floats, inputs: Sequence[LearnedFeature], iterations: int) -> _Run:
        inputs, repeats = list(inputs), (self.steps.importance != 1).any()

        def relearn(smoothed: Floats) -> Floats:
            beliefs = smoothed * self.steps.importance[:, None] if repeats else smoothed
            inputs[:] = [learn(own, one.family, beliefs) for own, one in zip(self.features, inputs, strict=True)]
            return self.evidence(inputs)

        result = converged(baum_welch(initial, matrix, self.evidence(inputs), self.steps.bounds, relearn), iterations)
        return _Run(result, inputs)

    def resume(self, run: _Run, iterations: int = _MOST_ITERATIONS) -> _Run:
        return self.improve(run.result.initial, run.result.matrix, run.inputs, iterations)


def _problem(history: TrainingHistory, features: Sequence[Feature], possible: Bools, allowed: Bools) -> _Problem:
    steps = history.steps
    if follows_the_present(history.config):
        steps = replace(steps, first=np.ones(len(steps), np.bool_))
    features = [_without_mixtures(one) for one in features]
    sources = history.config.sources()
    weights = [_learning_weight(history, one, sources[one.name]) for one in features]
    if not history.moving:
        # A held value counts once in a posterior, however many steps it stands through.
        features = [one if one.series.cumulative or steps.first.all() else _at_ends(one, steps) for one in features]
    return _Problem(steps, features, weights, possible, allowed)


def _learning_weight(history: TrainingHistory, feature: Feature, source: Input) -> float:
    """By default a held value counts once a minute, which is so faint that brief states would merge into one."""
    if not history.step or source.model_fields_set & {"weight", "independent_after"}:
        return source.weight
    return min(feature.series.full_weights())


def _without_mixtures(feature: Feature) -> Feature:
    """Unless one was asked for: without labels, nothing says which parts belong to one state."""
    single = [family for family in feature.describing if not isinstance(family, MixtureFamily)]
    return replace(feature, describing=single or feature.describing[:1])


def _at_ends(feature: Feature, steps: Steps) -> Feature:
    last, series = np.append(steps.first[1:], True), feature.series
    exposure = series.exposure.multiply(last[:, None]).tocsr()
    return replace(feature, series=replace(series, exposure=exposure, quiet=series.quiet * last))


def _columns(history: TrainingHistory, name: str, values: Floats) -> Floats:
    """Values by columns: each field, or whether it differs from each of the commonest symbols."""
    columns = values.reshape(len(values), -1)
    if name not in history.collected.symbolic:
        return columns
    common = history.symbols(name)
    # The first column names the states: off before on, and false before true, whichever is commoner in these files.
    words = sorted(common[:2]) + common[2:20]
    return np.asarray(columns != [code_of(word) for word in words], np.float64)


def _step_means(history: TrainingHistory, feature: Feature) -> Floats:
    """Steps by columns, with NaN where nothing was weighed."""
    series = feature.series
    columns = _columns(history, feature.name, series.values)
    known = ~np.isnan(columns)
    with np.errstate(invalid="ignore"):
        means: Floats = series.exposure @ np.where(known, columns, 0) / (series.exposure @ known.astype(float))
    return means


def _guess(points: Floats, states: int, number: int, rng: np.random.Generator) -> Ints:
    """A state for each step: by equal shares of the first column, or by k-means on values or their running means."""
    if number == 0:
        return np.argsort(np.argsort(points[:, 0], kind="stable")) * states // len(points)
    if number % 3 == 0:
        sums, reach = np.cumsum(points, axis=0), min(int(rng.choice([5, 15, 40])), len(points) // 2)
        points = np.pad((sums[reach:] - sums[:-reach]) / reach, ((reach // 2, reach - reach // 2), (0, 0)), "edge")
    sample = points[rng.integers(len(points), size=2000)]
    centres = sample[:1]
    while len(centres) < states:
        chances = _distances(sample, centres).min(axis=1) + 1e-12
        centres = np.vstack([centres, rng.choice(sample, p=chances / chances.sum())])
    for _ in range(10):
        members = np.eye(states)[_distances(sample, centres).argmin(axis=1)] + 1e-9
        centres = members.T @ sample / members.sum(axis=0)[:, None]
    nearest: Ints = _distances(points, centres[np.argsort(centres[:, 0])]).argmin(axis=1)
    return nearest


def _distances(points: Floats, centres: Floats) -> Floats:
    squares: Floats = np.square(points).sum(axis=1)[:, None] - 2 * points @ centres.T + np.square(centres).sum(axis=1)
    return np.maximum(squares, 0)


class _Learner:
    def __init__(self, history: TrainingHistory, starts: int, seed: int) -> None:
        self._history, self._starts, self._seed = history, starts, seed

    def _points(self, problem: _Problem) -> Floats:
        """Standardised, with the first numeric input first."""
        symbolic = self._history.collected.symbolic
        features = sorted(problem.features, key=lambda one: (bool(one.clock), one.name in symbolic))
        points = np.ma.masked_invalid(np.hstack([_step_means(self._history, one) for one in features]))
        filled: Floats = ((points - points.mean(axis=0)) / (points.std(axis=0) + 1e-300)).filled(0)
        return filled

    def best_run(self, problem: _Problem, ranks: Ints, progress: Progress) -> tuple[_Run, bool]:
        """Also says whether each state's place in the order of the first input is its entry in `ranks`."""
        rng, size = np.random.default_rng(self._seed), len(ranks)
        points, runs = self._points(problem), []
        for number in range(self._starts):
            progress(f"start {number + 1} of {self._starts}", 0.7 * number / self._starts)
            guess = np.eye(size)[:, ranks][_guess(points, size, number, rng)]
            families = [self._first_family(one, number) for one in problem.features]
            blur = 0.3 if any(one.name in ("categorical", "bins") for one in families) else 1e-3
            runs.append(problem.start((1 - blur) * guess + blur / size, families, _TRIAL_ITERATIONS))
        progress("converging", 0.7)
        runs.sort(key=lambda run: -run.result.log_likelihood)
        finalists = [self._ordered(problem, problem.resume(run), points, ranks) for run in runs[:_FINALISTS]]
        best = max((run for run, _ in finalists), key=lambda run: run.result.log_likelihood)
        progress("choosing families", 0.85)
        validation = Validation(problem.steps, best.result.smoothed)
        families = []
        for one in map(validation.narrowed, problem.features):
            evidence = [validation.held_out(one, family) for family in one.describing]
            families.append(one.describing[validation.best_description(one, evidence)])
        inputs = [
            learn(one, family, best.result.smoothed) for one, family in zip(problem.features, families, strict=True)
        ]
        return self._ordered(problem, problem.resume(replace(best, inputs=inputs)), points, ranks)

    @staticmethod
    def _first_family(feature: Feature, number: int) -> Family:
        """Every other start is Gaussian if it can be, and the rest take the other families in turn."""
        families = [family for family in feature.describing if family.name != "student_t"] or feature.describing
        usual = [family for family in families if family.name == "gaussian"]
        others = [family for family in families if family.name != "gaussian"]
        choices = (usual if number % 2 == 0 else others) or families
        return choices[number // 2 % len(choices)]

    def _ordered(self, problem: _Problem, run: _Run, points: Floats, ranks: Ints) -> tuple[_Run, bool]:
        """Renames the states. If the allowed moves do not fit the new names, it learns again under them."""
        order = _rising(run.result.smoothed, points)[ranks]
        if (order == np.arange(len(order))).all():
            return run, True
        smoothed = run.result.smoothed[:, order]
        matrix = likeliest_matrix(1e4 * run.result.matrix[np.ix_(order, order)], problem.allowed)
        inputs = [learn(one.feature, one.family, smoothed) for one in run.inputs]
        renamed = problem.improve(problem.possible / problem.possible.sum(), matrix, inputs, _MOST_ITERATIONS)
        return renamed, bool((_rising(renamed.result.smoothed, points)[ranks] == np.arange(len(order))).all())


def _rising(smoothed: Floats, points: Floats) -> Ints:
    return np.argsort(points[:, 0] @ smoothed / (smoothed.sum(axis=0) + 1e-300), kind="stable")


def _ranks(history: TrainingHistory) -> Ints:
    """Each state's place in rising order: as the config's own numbers have it, or else as the states are listed."""
    config, symbolic = history.config, history.collected.symbolic
    name, source = min(config.sources().items(), key=lambda pair: (bool(pair[1].clock), pair[0] in symbolic))
    means = np.zeros(len(config.names))
    if source.family and not source.is_outline:
        series, inputs = history.series[name], Inputs({name: source}, config.names, history.collected.name)
        logs = np.maximum(inputs.log_likelihoods(0, series.values), -1e6)
        owed = np.exp(logs - logs.max(axis=1, keepdims=True)) + 1e-12
        owed /= owed.sum(axis=1, keepdims=True)
        first = np.nan_to_num(_columns(history, name, series.values)[:, 0])
        means = np.round(first @ owed / owed.sum(axis=0) / (first.std() or 1), 6)
    return np.argsort(np.argsort(means, kind="stable"))


def fit_unlabelled(
    history: TrainingHistory, features: Sequence[Feature], starts: int, seed: int, progress: Progress
) -> FittedModel:
    config = history.config
    for name in (name for name, source in config.sources().items() if source.family == "logistic"):
        cause = "a logistic likelihood is learned from labels; give some, or write the input as {}"
        raise BeliefstreamError(f"{history.collected.name}: {name}: {cause}")
    whole = _problem(history, features, config.prior() > 0, allowed_moves(config))
    chosen = excerpt(np.ones((len(whole.steps), len(config.names))))
    run, in_order = _Learner(history, starts, seed).best_run(whole.take(chosen), _ranks(history), progress)
    progress("converging on all of the data", 0.9)
    run = whole.resume(run)
    beliefs = run.result.smoothed * whole.steps.importance[:, None]
    prior = likeliest_prior(config, beliefs, whole.steps.bounds, follows_the_present(config))
    notes = [f"log likelihood: {run.result.log_likelihood / len(whole.steps):.4f} a step"]
    if not in_order:
        notes.append("the allowed moves do not let the states be named in rising order; check which is which")
    notes += _alike(config.names, whole.evidence(run.inputs))
    weights = dict(zip(config.inputs, whole.weights, strict=True))
    # The cautious default is kept, unless some state would be over before it was noticed.
    is_brief = history.step and history.step < _BRIEF_STAY * (1 - run.result.matrix.diagonal().min())
    path = run.result.smoothed.argmax(axis=1)
    return FittedModel(
        prior, run.result.matrix, path, run.inputs, weights if is_brief else None, config.confidence, notes
    )


def _alike(states: Sequence[str], evidence: Floats) -> list[str]:
    sample = evidence[:: len(evidence) // 10_000 + 1]
    for first, second in combinations(range(len(states)), 2):
        if np.allclose(sample[:, first], sample[:, second], rtol=0, atol=_NO_EVIDENCE):
            advice = "give it more data in which each of them occurs, or labels"
            return [f"{states[first]} and {states[second]} came out alike, so it cannot tell them apart; {advice}"]
    return []


def compare_state_counts(
    history: TrainingHistory, features: Sequence[Feature], most: int, starts: int, seed: int, progress: Progress
) -> tuple[list[float], int]:
    """The log likelihood a step of the last third of the data, for 1 to `most` states, and the count to suggest."""
    scores = []
    for size in range(1, most + 1):
        allowed = np.ones((size, size), np.bool_) if history.moving else np.eye(size, dtype=np.bool_)
        whole = _problem(history, features, np.ones(size, np.bool_), allowed)
        chosen = excerpt(np.ones((len(whole.steps), most)))
        early, late = (whole.take(part) for part in np.split(chosen, [2 * len(chosen) // 3]))

        def report(_: str, share: float, size: int = size) -> None:
            progress(f"trying {size} states", (size - 1 + share) / most)

        run, _ = _Learner(history, starts, seed).best_run(early, np.arange(size), report)
        initial = run.result.smoothed.mean(axis=0)
        _, log_likelihood = filter_sequences(initial, run.result.matrix, late.evidence(run.inputs), late.steps.bounds)
        scores.append(log_likelihood / len(late.steps))
    enough = max(scores) - max((1 - _ENOUGH_OF_THE_GAIN) * (max(scores) - scores[0]), 0.003)
    return scores, next(size for size, score in enumerate(scores, 1) if score >= enough)
