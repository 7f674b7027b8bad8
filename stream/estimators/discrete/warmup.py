"""Takes a reading through a small model that uses every kernel, so that no real one has to wait for a compiler."""

import numpy as np

from stream.config.discrete import PosteriorConfig
from stream.config.limits import Limits
from stream.estimators.base import EstimatorContext
from stream.estimators.discrete.estimator import DiscreteEstimator
from stream.estimators.output import Output
from stream.readings.messages import Match, Message, Readings

_MODEL = {
    "kind": "posterior",
    "topic": "rehearsal",
    "evidence": "each",
    "states": ["only"],
    "inputs": {
        "level": {"gaussian": {"only": {"mean": 0, "sd": 1}}},
        "change": {"field": "level", "rate": {"over": 1, "per": 1}, "gaussian": {"only": {"mean": 0, "sd": 1}}},
    },
}


def warm_up() -> None:
    estimator = DiscreteEstimator(
        PosteriorConfig.model_validate(_MODEL), EstimatorContext("rehearsal", "rehearsal", Limits())
    )
    readings = Readings(
        entities=["main"],
        records=[{"level": 0}],
        matches=[Match((0, 1), {})],
        messages=[Message("rehearsal", b"", 0.0)],
        time=np.zeros(1),
        clock=np.zeros(1),
    )
    estimator.update(readings, Output())
