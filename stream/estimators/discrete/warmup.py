"""Compiles or loads kernels ahead of need, so that no message has to wait for a compiler."""

from functools import cache, partial
from typing import Any

import numpy as np

from stream.config.discrete import DiscreteConfig, PosteriorConfig
from stream.config.limits import Limits
from stream.estimators.base import EstimatorContext
from stream.estimators.discrete.estimator import DiscreteEstimator
from stream.estimators.discrete.model import rules_of
from stream.estimators.discrete.online.driver import load_kernels
from stream.estimators.discrete.online.records import RULES
from stream.estimators.output import Output
from stream.inference.jit.elsewhere import WarmUp, warm_up_elsewhere
from stream.readings.messages import Match, Message, Readings


def warm_up(config: DiscreteConfig | None = None) -> None:
    """Those that this config needs, or all."""
    with_rate = config is None or any(each.remembers for one in config.inputs.values() for each in one.measures())
    largest: list[WarmUp] = [partial(_take_a_reading, with_rate)]
    if config is None or config.learned_inputs():
        from stream.estimators.discrete.learner.table import warm_up_learner

        largest.append(warm_up_learner)
    warm_up_elsewhere(*largest)
    if config is None:
        rules = np.ones(1, RULES)[0]
        rules["tracks"], rules["confidence"], rules["learning"] = 3, 0.5, False
        load_kernels(rules, alerts=1)
    else:
        load_kernels(rules_of(config)[0], len(config.alerts))


@cache
def _take_a_reading(with_rate: bool) -> None:
    level: dict[str, Any] = {"field": "level", "gaussian": {"only": {"mean": 0, "sd": 1}}}
    inputs = {"level": level, "change": level | ({"rate": {"over": 1, "per": 1}} if with_rate else {})}
    model = {"kind": "posterior", "topic": "warmup", "evidence": "each", "states": ["only"], "inputs": inputs}
    estimator = DiscreteEstimator(PosteriorConfig.model_validate(model), EstimatorContext("warmup", "warmup", Limits()))
    readings = Readings(
        entities=["main"],
        records=[{"level": 0}],
        matches=[Match((0, 1), {})],
        messages=[Message("warmup", b"", 0.0)],
        time=np.zeros(1),
        clock=np.zeros(1),
    )
    estimator.update(readings, Output())
