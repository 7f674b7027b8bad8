"""Appliances without labels. Their cycles pause, which Baum-Welch takes for an end, so the online learner is asked."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from stream.config.discrete import HmmConfig
from stream.config.loading import parse_config
from stream.engine.engine import Engine
from stream.estimators.discrete.learner.estimator import LearningEstimator
from stream.estimators.discrete.learner.freezing import frozen
from stream.inference.arrays import Ints
from stream.learning.features import Feature
from stream.learning.history import TrainingHistory
from stream.readings.messages import Message

_AT_REST = 0.25
"""An appliance at rest draws less than this share of what it does at work."""
_DISAGREEMENT = 0.1
_BATCH = 8192
_TIMING = {"evidence", "hold", "weight", "independent_after"}


def fit_cycles(
    history: TrainingHistory, feature: Feature, written: Mapping[str, Any], path: Ints
) -> tuple[dict[str, Any] | None, list[str]]:
    """The estimator with the learner's numbers, if that counts other cycles than `path` has, and notes."""
    config, collected, series = history.config, history.collected, feature.series
    assert isinstance(config, HmmConfig)
    known = ~np.isnan(series.values)
    if series.values[known].min() < 0:
        return None, []
    source = config.sources()[feature.name].model_dump(include=_TIMING, exclude_unset=True, exclude_none=True)
    outline: dict[str, object] = {
        "kind": "hmm",
        "topic": "values",
        "entity": "{entity}",
        "states": [*config.names],
        "step": config.step,
    }
    outline |= {"learn": True, "inputs": {feature.name: source | {"field": "value"}}}
    limits = {"entities": len(history.entities), "entity_name": max(map(len, history.entities))}
    engine = Engine(parse_config({"limits": limits, "estimators": {"learner": outline}}))
    rows, cycles = series.rows[known], 0
    order = np.argsort(collected.time[rows], kind="stable")
    for part in np.array_split(order, len(order) // _BATCH + 1):
        readings = zip(rows[part].tolist(), series.values[known][part].tolist(), strict=True)
        batch = [
            Message("values", {"entity": collected.entities[row], "value": value}, float(collected.time[row]))
            for row, value in readings
        ]
        cycles += sum(one.kind == "event" and b'"started"' in one.payload for one in engine.process(batch).publications)
    estimator, own = engine.estimators["learner"], engine.config.estimators["learner"]
    assert isinstance(estimator, LearningEstimator) and isinstance(own, HmmConfig)
    learned = {entity: estimator.learned(entity) for entity in sorted(estimator.entities) if "${" not in entity}
    ready = {entity: summary for entity, summary in learned.items() if not summary.learning}
    stays = int(np.count_nonzero((path > 0) & (history.steps.first | (np.roll(path, 1) <= 0))))
    counted = f"it has {stays:,} stays in {config.names[1]}"
    if not ready:
        return None, [f"{counted}; if there were fewer cycles than that, give labels, or use `learn: true`"]
    levels = [[state.inputs[feature.name].usual for state in one.states.values()] for one in ready.values()]
    if abs(stays - cycles) <= _DISAGREEMENT * cycles or any(rest > _AT_REST * work for rest, work in levels):
        return None, [counted]
    result = frozen(own, written, ready)
    if series.sound:
        result["inputs"][feature.name]["range"] = series.sound
    note = f"its cycles have pauses: by level alone {counted}, but they make about {cycles:,} cycles"
    return result, [note, "the numbers are those that `learn: true` finds, which does better still if it is left on"]
