"""Takes looks through a tiny search that uses the same kernels as a real one, which then need not wait for them."""

from typing import Any

import numpy as np

from stream.config.limits import Limits
from stream.config.loading import parse_config
from stream.config.search import SearchConfig
from stream.estimators.base import EstimatorContext
from stream.estimators.kinds import kind_of
from stream.estimators.output import Output
from stream.readings.messages import Match, Message, Readings


def warm_up(config: SearchConfig) -> None:
    curves = {sensor.sweep.curve for sensor in config.sensors.values() if sensor.sweep}
    sensors: dict[str, Any] = {curve: {"sweep": {"width": 1, "curve": curve}} for curve in curves}
    tiny = {
        "kind": "search",
        "topic": "warmup",
        "publish": "every",
        "grid": {"x": [0, 3], "y": [0, 3], "cell": 1},
        "sensors": sensors or {"radial": {"radial": {"p0": 0.5, "decay": 0.5}}},
        "motion": {"diffusion": 1, "step": 1} if config.motion else None,
    }
    kind = kind_of(parse_config({"estimators": {"warmup": tiny}}).estimators["warmup"])
    estimator = kind.build(EstimatorContext("warmup", "warmup", Limits()))
    match = Match(tuple(range(len(sensors) or 1)), {})
    for x in 0.0, 3.0:
        times = np.full(1, x)
        estimator.update(
            Readings(["main"], [{"x": x, "y": 0}], [match], [Message("warmup", b"", x)], times, times), Output()
        )
