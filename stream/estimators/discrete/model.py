"""From a config to the arrays that the driver reads."""

import math
from collections.abc import Sequence

import numpy as np

from stream.config.discrete import LATENESS, DiscreteConfig, HmmConfig, PosteriorConfig
from stream.config.shared_inputs import shared_inputs
from stream.estimators.discrete.clock import QUARTER, zone_offsets
from stream.estimators.discrete.inputs import Inputs
from stream.estimators.discrete.online.models import plain_model
from stream.estimators.discrete.online.records import (
    ALERT_RULE,
    IN_CYCLE,
    ON_ABNORMAL,
    ON_STALE,
    ON_STATE,
    RESTING,
    RULES,
    Records,
    blank,
)
from stream.estimators.discrete.online.table import OnlineModel
from stream.inference.chains.durations import expand
from stream.inference.chains.survival import survival
from stream.inference.chains.transitions import dense_transitions, listed_transitions, matrix_transitions


def build_model(config: DiscreteConfig, inputs: Inputs) -> OnlineModel:
    prior, size, rules = config.prior(), len(config.inputs), rules_of(config)
    if not isinstance(config, HmmConfig):
        model = plain_model(prior, inputs=size)
    elif config.learn:
        from stream.estimators.discrete.learner.memory import LEARNED_BYTES

        model = plain_model(prior, dense_transitions(config.matrix()), size)
        model = model._replace(learner=np.zeros(LEARNED_BYTES, np.uint8))
    elif lengths := config.lengths():
        owner, spread, *moves = expand(prior, config.matrix(), lengths)
        model = plain_model(prior, listed_transitions(len(owner), *moves), size)._replace(prior=spread, owner=owner)  # type: ignore[arg-type]
    else:
        model = plain_model(prior, matrix_transitions(matrix := config.matrix()), size)
        rules["lingers"] = (matrix.diagonal() >= matrix.max(axis=1)).all()
    describe_inputs(model, config, inputs.columns)
    if isinstance(config.threshold, dict):
        model.thresholds[:] = [config.threshold.get(name, math.inf) for name in config.names]
    if isinstance(config, HmmConfig) and config.rest_states():
        model = _with_cycle(model, config)
    model = _with_alerts(model, config)
    if inputs.is_clock.any():
        model = model._replace(clock_table=inputs.clock_table, zone=np.array(zone_offsets(inputs.zone)))
    return model._replace(rules=rules, silence=inputs.silence, entropy=np.ascontiguousarray(inputs.entropy))


def timing_rules(config: DiscreteConfig) -> Records:
    """The rules that say when steps are taken. The others keep their defaults."""
    rules = blank(1, RULES)
    if any(source.time_paths() for source in config.sources().values()):
        rules["tracks"], rules["lateness"] = 3, config.lateness if isinstance(config, HmmConfig) else LATENESS
    if isinstance(config, HmmConfig):
        rules["moving"], rules["step"], rules["window"] = True, config.step or 0, min(config.window_steps(), 2**40)
    return rules


def rules_of(config: DiscreteConfig) -> Records:
    rules, prior = timing_rules(config), config.prior()
    rules["every"], rules["hysteresis"] = config.publish == "every", config.hysteresis
    rules["confidence"], rules["cycling"] = config.confidence, bool(config.rest_states())
    rules["require_all"] = config.require_all
    rules["learning"] = bool(config.learned_inputs())
    if isinstance(config, HmmConfig) and not (config.learn or config.lengths()):
        rules["cycle_certainty"] = 0.9999  # with no ages the decoder is nearly as quick, and is never contradicted
    rules["scoring"] = any(alert.abnormal for alert in config.alerts.values())
    if not isinstance(config.threshold, dict):
        rules["threshold"] = config.threshold or 0
        if (config.threshold or config.hysteresis) and np.count_nonzero(prior == prior.max()) == 1:
            rules["first_state"] = prior.argmax()
    if isinstance(config, PosteriorConfig):
        rules["decide_at"] = config.decide_at or math.inf
    return rules


def _with_cycle(model: OnlineModel, config: HmmConfig) -> OnlineModel:
    inside = ~np.isin(config.names, config.rest_states())
    model.phases[:] = np.where(inside, IN_CYCLE, RESTING)
    if config.learn:
        return model
    groups, horizons, chances = survival(config.matrix(), config.lengths(), inside, model.owner)
    return model._replace(age_groups=groups, horizons=horizons, survival=chances)


def _with_alerts(model: OnlineModel, config: DiscreteConfig) -> OnlineModel:
    rules, states = blank(len(config.alerts), ALERT_RULE), np.zeros((len(config.alerts), len(config.names)), np.bool_)
    for index, alert in enumerate(config.alerts.values()):
        subject = ON_STALE if alert.stale else ON_ABNORMAL if alert.abnormal else ON_STATE
        rules[index] = alert.wait, math.log(alert.false_alarm_every), subject
        states[index] = [name in (alert.state or ()) for name in config.names]
    return model._replace(alert_rules=rules, alert_states=states)


def describe_inputs(model: OnlineModel, config: DiscreteConfig, columns: Sequence[slice]) -> None:
    """All that says when values are weighed, and for how long."""
    shared = shared_inputs(config)
    for rule, (name, source), own in zip(model.inputs, config.sources().items(), columns, strict=True):
        rule["hold"], rule["independent_after"] = source.hold or math.inf, config.independent_after(source)
        rule["first_column"], rule["end_column"], rule["latest"] = own.start, own.stop, source.evidence == "latest"
        rule["own_time"], rule["has_silence"] = bool(source.time_paths()), source.silence is not None
        rule["shared"], rule["derived"] = name in shared, bool(source.clock)
        if source.clock:
            rule["hold"] = QUARTER
