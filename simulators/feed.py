"""Runs a scenario step by step, through a network that may lose, repeat, hold up and mangle its readings."""

import heapq
import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count

import numpy as np

from simulators.base import Scenario, Sent

Step = tuple[float, list[Sent]]
"""Seconds from the start, and what arrives then."""


@dataclass(frozen=True, slots=True)
class Faults:
    """The chance of each mishap for one reading."""

    drop: float = 0.0
    duplicate: float = 0.0
    delay: float = 0.0
    garbage: float = 0.0
    """A mangled copy arrives too."""
    longest_delay: float = 10.0


def steps(scenario: Scenario, seconds: float = math.inf, label: str | None = None) -> Iterator[Step]:
    """Lazy, so that the scenario can hear the answer to one step before it takes the next.

    With `label`, that field of each JSON object holds the entity's true state.
    """
    for number in count():
        if (elapsed := number * scenario.interval) >= seconds:
            return
        sent = scenario.step(elapsed)
        if label and sent:
            states = {entity: truth["state"] for entity, truth in scenario.truth().items() if "state" in truth}
            sent = [
                each._replace(payload={**each.payload, label: states[each.entity]})
                if each.entity in states and isinstance(each.payload, dict)
                else each
                for each in sent
            ]
        yield elapsed, sent


def spoilt(clean: Iterator[Step], faults: Faults, rng: np.random.Generator) -> Iterator[Step]:
    """`rng` is not the scenario's, so the same world lies behind a clean feed and a spoilt one."""
    chances = (faults.drop, faults.duplicate, faults.delay, faults.garbage)
    held: list[tuple[float, int, Sent]] = []
    order = count()
    for elapsed, sent in clean:
        arriving = []
        while held and held[0][0] <= elapsed:
            arriving.append(heapq.heappop(held)[2])
        for each, mishaps in zip(sent, (rng.random((len(sent), 4)) < chances).tolist(), strict=True):
            dropped, repeated, delayed, mangled = mishaps if each.entity else [False] * 4
            for _ in range(0 if dropped else 1 + repeated):
                if delayed:
                    heapq.heappush(held, (elapsed + rng.uniform(0, faults.longest_delay), next(order), each))
                else:
                    arriving.append(each)
            if mangled:
                arriving.append(each._replace(payload=_mangled(each, rng), encode=None))
        yield elapsed, arriving
    for due, _, each in sorted(held):
        yield due, [each]


def _mangled(sent: Sent, rng: np.random.Generator) -> str:
    whole = json.dumps(sent.payload)
    torn = whole[: rng.integers(1, len(whole))] if isinstance(sent.payload, dict) else "{"
    choices = (torn, '{"\ufffd\x07', '{"error": E_SENSOR}')
    return choices[rng.integers(len(choices))]


def paced(feed: Iterator[Step], speed: float = 1.0, rate: float | None = None) -> Iterator[Step]:
    """The same readings `speed` times sooner, or else evenly spaced at `rate` a second."""
    number = count()
    for elapsed, sent in feed:
        if rate:
            yield from ((next(number) / rate, [each]) for each in sent)
        else:
            yield elapsed / speed, sent
