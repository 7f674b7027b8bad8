"""Finds whether one model suits every entity, and if not, gives each its own likelihoods."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from stream.inference.arrays import Floats, Ints
from stream.inference.chains.baum_welch import likeliest_matrix
from stream.inference.chains.calibration import Trial
from stream.inference.chains.smoothing import run_smoother
from stream.learning.families import Family
from stream.learning.features import Feature, LearnedFeature, learn
from stream.learning.history import TrainingHistory
from stream.learning.model import FittedModel, Progress
from stream.learning.transitions import allowed_moves, counted_moves, likeliest_prior
from stream.learning.unsupervised import fit_unlabelled
from stream.learning.validation import Validation

_LEAST_STEPS_A_STATE = 50
_PROBED = 6
_STARTS = 6
_UNSUITED = 0.05
"""The share of an entity's steps on which the shared numbers must do worse than its own."""
_BETTER_DESCRIBED = 0.1
"""Without labels, what its own numbers must also gain, in nats a step."""
_FLICKER = 0.6
"""Two states that change places this readily are one state cut in half."""


@dataclass(frozen=True)
class _Own:
    """One entity, learned alone."""

    inputs: list[LearnedFeature]
    beliefs: Floats
    evidence: Floats
    """Inputs by steps by states. With labels, each step is weighed by numbers learned from others."""
    misled: float
    """The share of its steps that the shared numbers get wrong, beyond those that its own do."""


def fit_entities(
    history: TrainingHistory,
    features: Sequence[Feature],
    shared: FittedModel,
    always: bool,
    seed: int,
    progress: Progress,
) -> FittedModel:
    """`shared` as it is if it suits them all, unless `always`. `features` are the config's own inputs."""
    size = len(history.config.names)
    edges = np.flatnonzero(np.diff(history.steps.entity, prepend=-1, append=-1))
    spans = {history.entities[history.steps.entity[first]]: np.arange(first, end) for first, end in pairwise(edges)}
    counted = (history.steps.labels >= 0) if history.collected.labels else np.ones(len(history.steps))
    enough = [name for name, own in spans.items() if counted[own].sum() >= _LEAST_STEPS_A_STATE * size]
    if len(spans) < 2 or not enough:
        lacking = [f"no entity gets numbers of its own: that takes several, with {_LEAST_STEPS_A_STATE * size} steps"]
        return replace(shared, notes=shared.notes + lacking * always)
    learner, found = _EntityLearner(history, features, shared, seed), dict[str, _Own | None]()

    def learn_each(names: Sequence[str], doing: str) -> None:
        for done, name in enumerate(names):
            progress(f"{doing} {name}", done / len(names))
            found[name] = found[name] if name in found else learner.alone(spans[name])

    learn_each(_likeliest_to_differ(features, spans, enough), "checking")
    if not (always or any(one and one.misled > _UNSUITED for one in found.values())):
        return shared
    learn_each(enough, "learning")
    own = {name: one for name, one in found.items() if one}
    if not own:
        return replace(shared, notes=[*shared.notes, "no entity showed every state, so none has numbers of its own"])
    model = _pooled(history, features, shared, {name: (spans[name], own[name]) for name in spans if name in own})
    notes = [f"{len(own):,} of {len(spans):,} entities have numbers of their own, under `entities`"]
    if (most := own[worst := max(own, key=lambda name: own[name].misled)].misled) > _UNSUITED:
        notes.insert(0, f"one model does not suit every entity: for {worst!r} it is wrong {most:.0%} more of the time")
    if rest := [name for name in spans if name not in own]:
        listed = ", ".join(map(repr, rest[:5])) + (", ..." if rest[5:] else "")
        notes.append(f"these had too little data, or did not show every state, and keep the shared numbers: {listed}")
    notes.append("a new entity gets the shared numbers; with `learn: true` it would learn its own")
    return replace(model, notes=notes + [f"with one model for all, {note}" for note in shared.notes])


def _likeliest_to_differ(features: Sequence[Feature], spans: dict[str, Ints], names: list[str]) -> list[str]:
    """Those whose values lie highest and lowest, and a few others."""
    chosen = []
    for series in (one.series for one in features if one.series.values.ndim == 1 and not one.clock):
        values = [series.values[series.exposure[spans[name]].indices] for name in names]
        tops = [np.quantile(known, 0.9) if len(known := own[~np.isnan(own)]) else 0 for own in values]
        chosen += [names[np.argmin(tops)], names[np.argmax(tops)]]
    return [*dict.fromkeys([*chosen, *names[:: len(names) // 2 + 1]])][:_PROBED]


class _EntityLearner:
    def __init__(self, history: TrainingHistory, features: Sequence[Feature], shared: FittedModel, seed: int) -> None:
        self._history, self._features, self._shared, self._seed = history, features, shared, seed
        weights = shared.weights or {}
        unweighted = 0 if history.collected.labels else 1
        self._evidence: Floats = np.sum(
            [weights.get(one.feature.name, unweighted) * one.evidence() for one in shared.inputs], axis=0
        )
        self._families: list[Family] = []

    def alone(self, chosen: Ints) -> _Own | None:
        """None if the entity did not show every state."""
        steps, shared = self._history.steps.take(chosen), self._shared
        features = [replace(one, series=one.series.take(chosen)) for one in self._features]
        if not all(len(one.series.values) for one in features):
            return None
        history = replace(self._history, steps=steps, series={one.name: one.series for one in features})

        def decoded(evidence: Floats) -> Ints:
            path: Ints = run_smoother(shared.prior, shared.matrix, evidence, steps.bounds).probabilities.argmax(axis=1)
            return path

        by_shared = decoded(self._evidence[chosen])
        if history.collected.labels:
            return self._from_labels(history, features, by_shared, decoded)
        model = fit_unlabelled(history, features, _STARTS, self._seed, lambda _doing, _share: None)
        exchange = model.matrix + model.matrix.T
        if np.bincount(model.path, minlength=len(exchange)).min() < 2 or np.triu(exchange, 1).max() > _FLICKER:
            return None
        evidence = np.array([one.evidence() for one in model.inputs])
        pairs = zip(shared.inputs, features, strict=True)
        before = np.sum([one.evidence(feature.series) for one, feature in pairs], axis=0)
        gain = np.mean(
            evidence.sum(axis=0)[np.arange(len(steps)), model.path] - before[np.arange(len(steps)), by_shared]
        )
        exposure = max(np.mean([one.series.exposure.sum() for one in features]) / len(steps), 1e-9)
        misled = np.average(by_shared != model.path, weights=steps.importance) * (gain / exposure > _BETTER_DESCRIBED)
        return _Own(model.inputs, np.eye(len(exchange))[model.path] * steps.importance[:, None], evidence, misled)

    def _from_labels(
        self, history: TrainingHistory, features: list[Feature], by_shared: Ints, decoded: Callable[[Floats], Ints]
    ) -> _Own | None:
        steps = history.steps
        beliefs = steps.truth(len(history.config.names), only_pure=True)
        seen = beliefs.sum(axis=0) >= 2
        if seen.sum() < 2:
            return None
        validation = Validation(steps, beliefs, whole=True)
        if not self._families:
            for one in features:
                held_out = [validation.held_out(one, family) for family in one.describing]
                self._families.append(one.describing[validation.best_description(one, held_out)])
        pairs = list(zip(features, self._families, strict=True))
        evidence = np.array([validation.held_out(one, family) for one, family in pairs])
        full = np.array([min(one.series.full_weights()) if history.step else 1 for one in features])
        wrong = (by_shared != steps.labels).astype(float) - (decoded(np.tensordot(full, evidence, 1)) != steps.labels)
        misled = np.average(wrong, weights=steps.importance * (steps.labels >= 0))
        return _Own([learn(one, family, beliefs) for one, family in pairs], beliefs, evidence, misled)


def _pooled(
    history: TrainingHistory, features: Sequence[Feature], shared: FittedModel, own: dict[str, tuple[Ints, _Own]]
) -> FittedModel:
    """What stays shared is learned again, from the states that each entity's own numbers found."""
    config, chosen = history.config, np.concatenate([steps for steps, _ in own.values()])
    beliefs = np.zeros((len(history.steps), len(config.names)))
    beliefs[chosen] = np.vstack([one.beliefs for _, one in own.values()])
    first = next(iter(own.values()))[1].inputs
    inputs = [
        learn(feature, _serving_all(feature, one.family), beliefs) for feature, one in zip(features, first, strict=True)
    ]
    model = replace(shared, inputs=inputs, entities={name: one.inputs for name, (_, one) in own.items()})
    steps = history.steps.take(chosen)
    if not history.collected.labels:
        path = np.where(beliefs.any(axis=1), beliefs.argmax(axis=1), -1)
        matrix = likeliest_matrix(
            counted_moves(replace(history.steps, labels=path), len(config.names)), allowed_moves(config)
        )
        return replace(
            model, prior=likeliest_prior(config, beliefs, history.steps.bounds, False), matrix=matrix, path=path
        )
    truth = steps.truth(len(config.names)).T
    trial = Trial(shared.prior, shared.matrix, steps.bounds, np.ascontiguousarray(truth / truth.sum()), True)
    most = np.array([max(one.series.full_weights()) if history.step else 1.0 for one in features])
    result = trial.calibrate(np.hstack([one.evidence for _, one in own.values()]), most / 2, most)
    weights = dict(zip((one.name for one in features), result.weights.tolist(), strict=True))
    return replace(model, weights=weights, confidence=result.confidence)


def _serving_all(feature: Feature, family: Family) -> Family:
    """That family, unless it rules out another entity's values."""
    values = feature.series.values
    return (
        next(
            (
                one
                for one in (family, *feature.describing)
                if (one.supports(values) == Family.supports(one, values)).all()
            ),
            family,
        )
        if values.ndim == 1
        else family
    )
