"""Compiles or loads kernels ahead of need, so that no message has to wait for a compiler."""

from functools import cache, partial
from typing import Any

import numpy as np

from stream.config.discrete import DiscreteConfig, PosteriorConfig
from stream.config.limits import Limits
from stream.estimators.base import EstimatorContext
from stream.estimators.discrete.estimator import DiscreteEstimator
from stream.estimators.discrete.model import rules_of
from stream.estimators.discrete.online.driver import TICK, drive, install_memory, install_rows, load_kernels
from stream.estimators.discrete.online.memory import MEMORY_BYTES, ROWS_BYTES, Rows
from stream.estimators.discrete.online.models import plain_model
from stream.estimators.discrete.online.records import RULES, Records
from stream.estimators.discrete.online.table import EntityTable
from stream.estimators.output import Output
from stream.inference.jit.elsewhere import warm_up_elsewhere
from stream.inference.likelihoods.densities import Gaussian
from stream.readings.messages import Match, Message, Readings


def warm_up(config: DiscreteConfig | None = None) -> None:
    """Those that this config needs, or all."""
    with_rate = config is None or any(each.remembers for one in config.inputs.values() for each in one.measures())
    if config is None:
        rules = np.ones(1, RULES)
        rules["tracks"], rules["confidence"], rules["learning"] = 3, 0.5, False
        rest = partial(_load_the_rest, rules, alerts=1, learner=True)
    else:
        rest = partial(_load_the_rest, rules_of(config), len(config.alerts), bool(config.learned_inputs()))
    warm_up_elsewhere(partial(_load_driver, with_rate), rest)


def _load_the_rest(rules: Records, alerts: int, learner: bool) -> None:
    """All that can be compiled while another process compiles the driver, which takes longest."""
    _load_small_kernels()
    if learner:
        from stream.estimators.discrete.learner.table import warm_up_learner

        warm_up_learner()
    load_kernels(rules[0], alerts)


@cache
def _load_small_kernels() -> None:
    install_memory(np.zeros(MEMORY_BYTES, np.uint8), EntityTable(plain_model(np.ones(1)), lambda: None).memory)
    install_rows(np.zeros(ROWS_BYTES, np.uint8), *Rows(np.zeros(0, np.int64), np.zeros(0)))
    Gaussian(np.zeros(1), np.ones(1)).log_likelihoods(np.zeros(1))


@cache
def _load_driver(with_rate: bool) -> None:
    drive(np.zeros(MEMORY_BYTES, np.uint8), np.zeros(ROWS_BYTES, np.uint8), TICK, 0)  # with no rows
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
