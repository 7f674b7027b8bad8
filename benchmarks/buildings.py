"""Made-up offices, each with its own size, ventilation, windows and habits, sampled once a minute."""

import numpy as np
from scipy.signal import lfilter

MINUTES_A_DAY = 1440


def _lagged(values, minutes):
    keep = np.exp(-1 / minutes)
    return lfilter([1 - keep], [1, -keep], values - values[0]) + values[0]


def _wander(rng, size, minutes):
    """Slow noise with a standard deviation of about 1."""
    return _lagged(np.r_[0, rng.normal(size=size - 1)], minutes) * np.sqrt(2 * minutes)


def _one_person(rng, days):
    present = np.zeros(days * MINUTES_A_DAY, bool)
    for day in range(days):
        if day % 7 < 5 and rng.random() < 0.9:
            arrive, lunch, leave = (day * MINUTES_A_DAY + 60 * rng.normal([8.3, 12.5, 17.5], 0.6)).astype(int)
            present[arrive:leave] = True
            present[lunch : lunch + rng.integers(25, 70)] = False
            for start in rng.integers(arrive, leave, rng.poisson(3)):
                present[start : start + 1 + int(rng.exponential(10))] = False
    return present


def building(seed, days):
    """Columns by name, with the truth in `Occupancy`. The first day is a Monday."""
    rng, size = np.random.default_rng(seed), days * MINUTES_A_DAY
    people = sum(_one_person(rng, days).astype(float) for _ in range(rng.integers(1, 4)))
    occupied = people > 0
    hour = np.arange(size) % MINUTES_A_DAY / 60
    sun = np.maximum(np.sin((hour - 7) / 11 * np.pi), 0) * (hour > 7) * np.exp(0.5 * _wander(rng, size, 600))
    lamp = np.convolve(occupied, np.ones(rng.integers(1, 20)))[:size] > 0
    airing = np.exp(0.5 * _wander(rng, size, 1500)) / rng.uniform(50, 180)
    breath = np.zeros(size)
    for minute in range(1, size):
        breath[minute] = breath[minute - 1] * (1 - airing[minute]) + people[minute]
    breath = _lagged(breath, rng.uniform(2, 8))
    warmth = _lagged(rng.uniform(0.3, 1) * people + rng.uniform(0, 2) * sun, rng.uniform(60, 200))
    weather = [_lagged(_wander(rng, size, 3000), 120) for _ in range(3)]
    return {
        "Light": (rng.uniform(200, 500) * lamp + rng.uniform(50, 300) * sun) * rng.normal(1, 0.02, size),
        "CO2": 430 + 15 * weather[0] + rng.uniform(2, 5) * breath + rng.normal(0, rng.uniform(3, 12), size),
        "Temperature": (20.5 + 0.8 * weather[1] + warmth + rng.normal(0, 0.02, size)).round(2),
        "Humidity": (30 + 5 * weather[2] + 0.012 * breath - 1.2 * warmth + rng.normal(0, 0.05, size)).round(2),
        "Occupancy": occupied.astype(int),
    }
