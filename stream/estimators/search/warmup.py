"""Takes looks through a tiny search that uses the same kernels as a real one, which then need not wait for them."""

from collections.abc import Collection
from functools import partial
from typing import Any

import numpy as np

from stream.config.limits import Limits
from stream.config.loading import parse_config
from stream.config.search import SearchConfig
from stream.estimators.base import EstimatorContext
from stream.estimators.kinds import kind_of
from stream.estimators.output import Output
from stream.inference.jit.elsewhere import warm_up_elsewhere
from stream.readings.messages import Match, Message, Readings


def warm_up(config: SearchConfig) -> None:
    motion, curves = config.motion, {sensor.sweep.curve for sensor in config.sensors.values() if sensor.sweep}
    at_sea = bool(motion and (motion.coast or any(flow.file for flow in motion.flows().values())))
    warm_up_elsewhere(partial(_take_looks, curves, bool(motion), at_sea))


def _take_looks(curves: Collection[str], moving: bool, at_sea: bool) -> None:
    if at_sea:
        _warm_up_forecast_and_coast()
    sensors: dict[str, Any] = {curve: {"sweep": {"width": 1, "curve": curve}} for curve in curves}
    tiny = {
        "kind": "search",
        "topic": "warmup",
        "publish": "every",
        "grid": {"x": [0, 3], "y": [0, 3], "cell": 1},
        "sensors": sensors or {"radial": {"radial": {"p0": 0.5, "decay": 0.5}}},
        "motion": {"diffusion": 1, "step": 1, "particles": 100} if moving else None,
    }
    kind = kind_of(parse_config({"estimators": {"warmup": tiny}}).estimators["warmup"])
    estimator = kind.build(EstimatorContext("warmup", "warmup", Limits()))
    match = Match(tuple(range(len(sensors) or 1)), {})
    for x in 0.0, 3.0:
        times = np.full(1, x)
        estimator.update(
            Readings(["main"], [{"x": x, "y": 0}], [match], [Message("warmup", b"", x)], times, times), Output()
        )


def _warm_up_forecast_and_coast() -> None:
    from stream.inference.particles.fields import VelocityField
    from stream.inference.particles.motion import ROWS
    from stream.inference.particles.shore import Shoreline

    places, values, lattice = np.zeros((2, 2)), np.zeros((1, 2, 2, 2), np.float32), np.zeros((2, 2, 6), np.float32)
    VelocityField(np.zeros(0), values, np.ones((2, 2), np.bool_), lattice, np.ones(3)).at(places, 0.0)
    Shoreline(np.array([[0.0, 0, 1, 1]])).strand(places, np.zeros((ROWS, 2), np.float32), 1.0)
