"""The demo's scenarios run faster than life. This gives the config that keeps pace with them, and their truth."""

import time
from collections import defaultdict, deque
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from simulators.base import Scenario
from simulators.feed import steps
from stream.cli.playing import answered
from stream.config.base import Problem, parse_duration, parse_speed
from stream.config.loading import load_config
from stream.estimators.discrete import warm

_CHANGES_KEPT = 200
_RATES = ("diffusion", "factor")


def rehearse(kinds: Sequence[type[Scenario]]) -> None:
    """Gets the kernels compiled, or else the scenarios would run on while the first batches waited for them."""
    warm()
    for kind in kinds:
        if kind.listens:
            list(answered(scenario := kind(np.random.default_rng(0), 1), steps(scenario, 10 * kind.interval)))


def demo_estimators(scenarios: Sequence[Scenario]) -> dict[str, Any]:
    return {
        name: hastened(estimator, scenario.demo_speed)
        for scenario in scenarios
        for name, estimator in load_config(scenario.config_file()).portable()["estimators"].items()
    }


def hastened(value: Any, speed: float) -> Any:
    """Part of a config, for a world that runs `speed` times faster: its rates, and what is written with a unit."""
    if isinstance(value, dict):
        return {key: child * speed if key in _RATES else hastened(child, speed) for key, child in value.items()}
    if isinstance(value, list):
        return [hastened(child, speed) for child in value]
    if isinstance(value, str) and value[-1:].isalpha():
        with suppress(Problem):
            return parse_duration(value) / speed
        with suppress(Problem):
            return parse_speed(value) * speed
    return value


class Truth:
    """Called with an estimator and an entity, it gives what was true at the last `look`."""

    def __init__(self, scenarios: Sequence[Scenario]) -> None:
        self._scenarios = scenarios
        self._now: dict[tuple[str, str], dict[str, Any]] = {}
        self._changes: defaultdict[tuple[str, str], deque[tuple[float, str]]] = defaultdict(
            lambda: deque(maxlen=_CHANGES_KEPT)
        )

    def look(self) -> None:
        for scenario in self._scenarios:
            for entity, truth in scenario.truth().items():
                key = scenario.name, entity
                if "state" in truth and truth["state"] != self._now.get(key, {}).get("state"):
                    self._changes[key].append((time.time(), truth["state"]))
                self._now[key] = dict(truth)

    def __call__(self, estimator: str, entity: str) -> dict[str, Any] | None:
        truth, changes = self._now.get((estimator, entity)), self._changes.get((estimator, entity))
        return truth | {"history": list(changes)} if truth and changes else truth
