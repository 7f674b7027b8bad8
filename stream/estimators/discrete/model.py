"""From a config to the arrays that the driver reads."""

import math
from collections.abc import Sequence

import numpy as np

from stream.config.discrete import DiscreteConfig, HmmConfig, PosteriorConfig
from stream.estimators.discrete.inputs import Inputs
from stream.estimators.discrete.online.models import plain_model
from stream.estimators.discrete.online.table import OnlineModel
from stream.inference.chains.durations import expand
from stream.inference.chains.transitions import listed_transitions, matrix_transitions


def build_model(config: DiscreteConfig, inputs: Inputs) -> OnlineModel:
    prior, size = config.prior(), len(config.inputs)
    if not isinstance(config, HmmConfig):
        model = plain_model(prior, inputs=size)
    elif lengths := config.lengths():
        owner, spread, *moves = expand(prior, config.matrix(), lengths)
        model = plain_model(prior, listed_transitions(len(owner), *moves), size)._replace(prior=spread, owner=owner)  # type: ignore[arg-type]
    else:
        model = plain_model(prior, matrix_transitions(matrix := config.matrix()), size)
        model.rules["lingers"] = (matrix.diagonal() >= matrix.max(axis=1)).all()
    set_timing(model, config, inputs.columns)
    rules = model.rules[0]
    rules["every"], rules["hysteresis"] = config.publish == "every", config.hysteresis
    rules["confidence"] = config.confidence
    if isinstance(config.threshold, dict):
        model.thresholds[:] = [config.threshold.get(name, math.inf) for name in config.names]
    else:
        rules["threshold"] = config.threshold or 0
        if (config.threshold or config.hysteresis) and np.count_nonzero(prior == prior.max()) == 1:
            rules["first_state"] = prior.argmax()
    if isinstance(config, PosteriorConfig):
        rules["decide_at"] = config.decide_at or math.inf
    return model._replace(silence=inputs.silence, entropy=np.ascontiguousarray(inputs.entropy))


def set_timing(model: OnlineModel, config: DiscreteConfig, columns: Sequence[slice]) -> None:
    """All that says when values are weighed, and for how long."""
    for index, (source, own) in enumerate(zip(config.sources().values(), columns, strict=True)):
        hold, pace, latest = source.hold or math.inf, config.independent_after(source), source.evidence == "latest"
        model.inputs[index] = hold, pace, own.start, own.stop, latest, bool(source.time), source.silence is not None
    if isinstance(config, HmmConfig):
        rules = model.rules[0]
        rules["step"], rules["window"] = config.step or 0, min(config.window_steps(), 2**40)
        if config.step and model.inputs["own_time"].any():
            rules["tracks"], rules["lateness"] = 2, config.lateness
