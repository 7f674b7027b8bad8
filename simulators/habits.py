"""Made-up appliances, each with habits of its own drawn by chance, as watts every ten seconds.

An appliance is an endless series of stretches. Each is the watts of one cycle, or of the time between two.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

TICK = 10
Watts = NDArray[np.float64]
Generator = np.random.Generator


class Stretch(NamedTuple):
    """The watts of one cycle, or of what lies between two."""

    running: bool
    watts: Watts


def _level(rng: Generator, watts: float, minutes: float, noise: float = 0.02) -> Watts:
    ticks = max(1, round(minutes * 60 / TICK * rng.normal(1, 0.04)))
    return watts * rng.lognormal(0, noise, ticks)


def _pulses(rng: Generator, high: float, low: float, minutes: float, on: int, off: int, noise: float = 0.25) -> Watts:
    """`on` ticks high in every `on + off`. It ends on a high one."""
    watts = _level(rng, high, minutes, noise)
    watts[(len(watts) - 1 - np.arange(len(watts))) % (on + off) >= on] = low
    return watts


def _hours_off(rng: Generator, standby: float, usual: float) -> Watts:
    return np.full(round(usual * rng.lognormal(0, 0.5) * 3600 / TICK), standby)


def washer(rng: Generator, hours_off: float | None = None) -> Iterator[Stretch]:
    """One or two programmes, with soaks. It may wait for a delayed start, and tumble afterwards."""
    drum, heater, standby = rng.uniform(70, 220), rng.uniform(1700, 2400), rng.choice([0, 0.5, 2])
    on, off, soak, idle = int(rng.integers(1, 5)), int(rng.integers(1, 3)), rng.uniform(0.5, 5), rng.uniform(2, 12)
    programmes = [(rng.uniform(10, 22), rng.uniform(25, 55), 3), (rng.uniform(3, 6), rng.uniform(5, 12), 2)]
    short, waits, tumbles = rng.choice([0, 0.4]), rng.choice([0, 0.3]), rng.choice([0, 0.7])
    usual_off, after = hours_off or rng.uniform(10, 40), np.zeros(0)
    while True:
        waiting = rng.uniform(2, 20, rng.integers(360, 1800)) if rng.random() < waits and not hours_off else np.zeros(0)
        yield Stretch(False, np.concatenate([after, _hours_off(rng, standby, usual_off), waiting]))
        heat, wash, rinses = programmes[int(rng.random() < short)]
        parts = [_level(rng, drum, 0.3), _pulses(rng, drum, idle, 5, on, off), _level(rng, heater, heat)]
        parts.append(_pulses(rng, drum, idle, wash, on, off))
        for _ in range(rinses):
            parts += [_level(rng, 2.5 * drum, 2, 0.2), _level(rng, idle, soak), _pulses(rng, drum, idle, 5, on, off)]
        yield Stretch(True, np.concatenate([*parts, _level(rng, 3 * drum, 7, 0.15)]))
        tumbling = rng.random() < tumbles and not hours_off
        after = _pulses(rng, drum, idle, 8 * int(rng.integers(2, 8)), 1, 47) if tumbling else np.zeros(0)


def dishwasher(rng: Generator) -> Iterator[Stretch]:
    """It may be quiet for up to half an hour in mid-cycle, and drains once more long after it has dried."""
    pump, heater, standby = rng.uniform(45, 150), rng.uniform(1800, 2300), rng.choice([0, 1, 3])
    pause, wash, last = rng.choice([2, rng.uniform(8, 30)]), rng.uniform(15, 60), rng.uniform(3, 25)
    short, usual_off, after = rng.choice([0, 0.35]), rng.uniform(14, 40), np.zeros(0)
    while True:
        yield Stretch(False, np.concatenate([after, _hours_off(rng, standby, usual_off)]))
        share = 0.4 if rng.random() < short else 1.0
        parts = [(pump, 6), (4, 1.5), (pump, 3), (heater, 16 * share), (pump, wash * share), (4, 2), (pump, 6)]
        parts += [(heater, 12), (4, pause), (pump, last)]
        yield Stretch(True, np.concatenate([_level(rng, *part) for part in parts]))
        after = np.concatenate([_level(rng, 4, 25), _level(rng, rng.uniform(15, 40), 0.7)])


def dryer(rng: Generator) -> Iterator[Stretch]:
    """It runs until the load is dry, with a heater that pulses or a heat pump, and then tumbles now and then."""
    drum, pumped, usual_off = rng.uniform(130, 260), rng.random() < 0.4, rng.uniform(12, 50)
    heat, tumbles, after = (
        rng.uniform(450, 900) if pumped else rng.uniform(2000, 2800),
        rng.choice([0, 0.6]),
        np.zeros(0),
    )
    while True:
        yield Stretch(False, np.concatenate([after, _hours_off(rng, 0, usual_off)]))
        drying = _pulses(rng, heat, drum, rng.uniform(30, 80) * (1 + pumped), 20, 1 if pumped else 4, 0.02)
        drying[60::61] = 3  # the drum stops to turn the other way
        yield Stretch(True, np.concatenate([drying, _level(rng, drum, 8)]))
        after = _pulses(rng, drum, 3, 10 * int(rng.integers(2, 9)), 1, 59) if rng.random() < tumbles else np.zeros(0)


def fridge(rng: Generator) -> Iterator[Stretch]:
    """It rests for about as long as it runs. It starts with a surge, and its door is opened now and then."""
    motor, idle, surge = rng.uniform(50, 160), rng.choice([0, 0, 2, 15]), rng.uniform(1, 9)
    on, off, lamp = rng.uniform(6, 40), rng.uniform(12, 60), rng.choice([2, 15, 25])
    while True:
        rest = _level(rng, idle, off * rng.lognormal(0, 0.2), 0.03)
        for start in rng.integers(0, len(rest), rng.poisson(0.6)):
            rest[start : start + 1 + int(rng.exponential(2))] += lamp
        yield Stretch(False, rest)
        run = idle + _level(rng, motor, on * rng.lognormal(0, 0.2))
        run *= np.linspace(1.12, 0.96, len(run))
        run[0] *= surge if rng.random() < 0.4 else 1
        yield Stretch(True, run)


def kettle(rng: Generator) -> Iterator[Stretch]:
    """A few minutes, a few times a day."""
    watts, usual_off = rng.uniform(900, 2800), rng.uniform(3, 8)
    while True:
        yield Stretch(False, _hours_off(rng, 0, usual_off))
        yield Stretch(True, _level(rng, watts, rng.uniform(1.5, 4.5)))


def press(rng: Generator) -> Iterator[Stretch]:
    """A machine that stops at random through a shift, and is off for the night."""
    watts, standby = rng.uniform(2000, 20_000), rng.uniform(0, 0.1)
    while True:
        yield Stretch(False, _level(rng, watts * standby, 14 * 60, 0.05))
        for stop in range(10):
            if stop:
                yield Stretch(False, _level(rng, watts * standby, 5 + rng.exponential(10), 0.05))
            yield Stretch(True, _level(rng, watts, 10 + rng.exponential(35), 0.1))


APPLIANCES: dict[str, Callable[[Generator], Iterator[Stretch]]] = {
    each.__name__: each for each in (washer, dishwasher, dryer, fridge, kettle, press)
}


class Plug:
    """Reports when the power has changed by a tenth, and every five minutes anyway."""

    def __init__(self) -> None:
        self._reported, self._ticks = -np.inf, 0

    def report(self, watts: float) -> float | None:
        watts, self._ticks = round(watts, 1), self._ticks + 1
        if abs(watts - self._reported) < max(1, 0.1 * watts) and self._ticks * TICK < 300:
            return None
        self._reported, self._ticks = watts, 0
        return watts


def record(
    appliance: Iterator[Stretch], cycles: int, start: int
) -> tuple[list[tuple[int, float]], list[tuple[int, int]]]:
    """What a plug reports up to the rest after so many cycles, as times and watts; and each cycle's start and end."""
    plug, time, rows, spans = Plug(), start, [], list[tuple[int, int]]()
    for running, watts in appliance:
        if running and len(spans) == cycles:
            break
        reports = enumerate(map(plug.report, watts.tolist()))
        rows += [(time + TICK * tick, value) for tick, value in reports if value is not None]
        spans += [(time, time + TICK * len(watts))] * running
        time += TICK * len(watts)
    return rows, spans
