"""From an estimator's history to its config with the numbers learned."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from stream.config.base import format_duration
from stream.config.discrete import MINUTE, SAMPLES_IN_A_STAY, HmmConfig
from stream.config.inputs import FAMILIES
from stream.errors import BeliefstreamError
from stream.estimators.discrete.inputs import VALUE
from stream.inference.arrays import Floats
from stream.learning.collecting import Collected
from stream.learning.coverage import covering, refused
from stream.learning.editing import Keys
from stream.learning.entities import fit_entities
from stream.learning.features import Feature, LearnedFeature, copied_keys, levels, rates_of
from stream.learning.history import TrainingHistory, build_history
from stream.learning.model import FittedModel, Progress
from stream.learning.rounding import figures, shares
from stream.learning.supervised import fit_labelled
from stream.learning.transitions import written_moves
from stream.learning.unsupervised import fit_unlabelled

STARTS = 8
_LEAST_STEPS = 10
_MOST_STATES = 64


@dataclass(frozen=True)
class Fitted:
    """An estimator's config with its numbers learned, and what to tell the user about them."""

    estimator: dict[str, Any]
    comments: dict[Keys, str]
    """By their keys within the estimator."""
    notes: list[str]


def usable_history(collected: Collected) -> tuple[TrainingHistory, list[str]]:
    """Raises if there is too little to learn from."""
    name, states = collected.name, len(collected.config.names)
    if states > _MOST_STATES:
        raise BeliefstreamError(f"{name}: it has {states:,} states, and fit learns at most {_MOST_STATES}")
    notes = collected.labels.check(set(collected.entities)) if collected.labels else []
    history, least = build_history(collected).while_heard(), max(_LEAST_STEPS, 2 * states)
    counts = {"readings": len(collected.time), "steps": len(history.steps)}
    if collected.labels:
        counts["labelled steps"] = int(np.count_nonzero(history.steps.labels >= 0))
    for what, count in counts.items():
        if count < least:
            hint = "; do the labels' times and entities match the readings'?" if what == "labelled steps" else ""
            raise BeliefstreamError(f"{name}: too little data: {count} {what}, and fit needs at least {least}{hint}")
    return history, [*notes, f"{name}: " + ", ".join(f"{count:,} {what}" for what, count in counts.items())]


def fit_estimator(
    collected: Collected,
    written: Mapping[str, Any],
    progress: Progress,
    starts: int = STARTS,
    seed: int = 0,
    per_entity: bool | None = None,
) -> Fitted:
    """`written` is the estimator as its config has it. `per_entity` is None to leave that to the data."""
    history, notes = usable_history(collected)
    features = levels(history, notes)
    # The products are small, and threads only fight over them: ten times slower on a busy machine.
    with threadpool_limits(1):
        if collected.labels:
            model = fit_labelled(history, [*features, *rates_of(history, features, written["inputs"])], progress)
        else:
            model = fit_unlabelled(history, features, starts, seed, progress)
            if _may_be_an_appliance(history, features):
                from stream.learning.cycles import fit_cycles

                estimator, said = fit_cycles(history, features[0], written, model.path)
                if estimator:
                    return Fitted(estimator, {}, notes + [f"{collected.name}: {note}" for note in said])
                notes += [f"{collected.name}: {note}" for note in said]
        if history.moving and per_entity is not False:
            model = fit_entities(history, features, model, bool(per_entity), seed, progress)
    estimator, comments = _written(history, model, written)
    return Fitted(estimator, comments, notes + [f"{collected.name}: {note}" for note in model.notes])


def _may_be_an_appliance(history: TrainingHistory, features: Sequence[Feature]) -> bool:
    """Two states in time, told apart by one number about which the config says nothing."""
    (source, *others), states = history.config.sources().values(), history.config.names
    return bool(history.step and len(states) == 2 and not others and features[0].is_open and not source.family)


def _written(
    history: TrainingHistory, model: FittedModel, written: Mapping[str, Any]
) -> tuple[dict[str, Any], dict[Keys, str]]:
    config, comments = history.config, dict[Keys, str]()
    estimator: dict[str, Any] = dict(written) | {"states": shares(config.names, model.prior)}
    if isinstance(config, HmmConfig):
        estimator |= written_moves(config, model.matrix, history.steps, model.path)
    if model.weights is not None:
        estimator["confidence"] = _unless_one(model.confidence, "confidence" in written)
        comments["confidence",] = "below 1 if its mistakes come in runs"
    estimator["inputs"], estimator["entities"] = {}, _own_numbers(history, model) or None
    for one in model.inputs:
        name, source = one.feature.name, one.feature.source
        keys = dict(written["inputs"][name] or {}) if source is None else copied_keys(written["inputs"][source])
        keys.update(one.feature.keys)
        if source is None and not one.feature.clock:
            values = _real_values(history, one)
            one = covering(one, values, len(config.names))
            keys = {key: value for key, value in keys.items() if key not in FAMILIES or key == one.family.name}
            if one.family.name in ("poisson", "mixture", "joint_gaussian") and refused(one.likelihood, values).any():
                keys["unreadable"] = "missing"
        if source is None and one.feature.series.sound:
            keys["range"], comments["inputs", name, "range"] = one.feature.series.sound, "keeps out its error codes"
        if source is not None:
            comments["inputs", name] = "added by fit"
        if model.weights is not None:
            keys["weight"] = _unless_one(model.weights.get(name, 0), "weight" in keys)
            if name not in model.weights:
                comments["inputs", name, "weight"] = "0 if it added nothing to the others"
        if source is not None or (keys.get("weight") == 0 and not one.feature.clock):
            # What the user did not ask for, or what counts for nothing, must not get a reading rejected.
            keys["unreadable"] = "missing"
        if _is_brief(history, model) and (held := config.sources()[source or name]).evidence == "latest":
            # The weights were found under the old default, and the new durations may give another.
            keys.setdefault("independent_after", format_duration(config.independent_after(held)))
        estimator["inputs"][name] = _without_blanks(keys | _likelihood(one, config.names))
    return _without_blanks(estimator), comments


def _is_brief(history: TrainingHistory, model: FittedModel) -> bool:
    """Whether the default of `independent_after` may be other than a minute or the step, before the fit or after."""
    config, step = history.config, history.step
    if not (isinstance(config, HmmConfig) and step and step < MINUTE and model.weights is not None):
        return False
    stay = min(1.0, *model.matrix.diagonal(), *(config.matrix().diagonal() if config.has_moves else ()))
    return config.learn or step < (1 - stay) * 2 * SAMPLES_IN_A_STAY * MINUTE


def _real_values(history: TrainingHistory, one: LearnedFeature) -> Floats:
    """All that an input sent but its error codes, also the values that no step weighed."""
    collected = history.collected
    index = collected.inputs.names.index(one.feature.name)
    values = collected.values[collected.status[:, index] == VALUE, collected.inputs.columns[index]]
    if one.likelihood.joint:
        return values
    low, high = one.feature.series.sound or (-np.inf, np.inf)
    return np.extract((low <= values) & (values <= high), values)


def _own_numbers(history: TrainingHistory, model: FittedModel) -> dict[str, Any]:
    """An entity's name comes from a message, and must not put a reference to the environment into the config."""
    states, entities = history.config.names, {}
    for entity, inputs in model.entities.items():
        own = [one for one in inputs if one.family.name and not one.feature.clock]
        own = [covering(one, one.feature.series.values, len(states)) for one in own]
        if "${" not in entity:
            entities[entity] = {
                "inputs": {one.feature.name: _likelihood(replace(one, silence=None), states) for one in own}
            }
    return entities


def _likelihood(one: LearnedFeature, states: tuple[str, ...]) -> dict[str, Any]:
    keys: dict[str, Any] = {}
    if one.silence is not None:
        chances = [shares("qh", [chance, 1 - chance])["q"] for chance in one.silence]
        keys["silence"] = dict(zip(states, chances, strict=True))
    if one.family.name:
        keys[one.family.name] = dict(zip(states, one.family.write(one.likelihood), strict=True))
    return keys


def _unless_one(value: float, is_written: bool) -> float | None:
    return None if figures(value, 2) == 1 and not is_written else figures(value, 2)


def _without_blanks(keys: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in keys.items() if value is not None}
