"""Small searches that the tests share."""

import numpy as np

from stream import SearchGrid

SONAR = {"radial": {"p0": 0.975, "decay": 0.925}}
WRECK = {"grid": {"x": [-30, 30], "y": [-30, 30], "cell": 1}, "prior": {"gaussian": {"x": 0, "y": 0, "sigma": 10}}}
FIELD = {"lat": 46, "lon": 14, "size": "4km", "cell": "20m"}


def wreck(sensor=None, **settings):
    return SearchGrid(**(WRECK | {"sensors": {"sonar": SONAR | (sensor or {})}} | settings))


def square(side, cell=1):
    """From 0 to `side` along each axis."""
    return {"x": [cell / 2, side - cell / 2], "y": [cell / 2, side - cell / 2], "cell": cell}


def field(sweep=None, **settings):
    team = {"sweep": {"width": 40, "max_speed": 3} | (sweep or {})}
    return SearchGrid(**({"grid": FIELD, "sensors": {"team": team}} | settings))


def swept_metres(search):
    return search.success * 4000**2 / 40


def walk(every=10, seconds=2000):
    """Fixes of time, x and y along a diagonal at 1 m/s."""
    return [(time, 0.6 * time - 600, 0.8 * time - 800) for time in range(0, seconds + 1, every)]


def follow(search, fixes, **fields):
    for time, x, y in fixes:
        search.update(time=time, x=x, y=y, **fields)
    return search


def centres(search):
    return np.meshgrid(search.geometry.xs, search.geometry.ys)


def moments(search):
    """The mean and the variance along x and y."""
    weights = search.probabilities / search.probabilities.sum()
    means = [(weights * axis).sum() for axis in centres(search)]
    return means, [(weights * (axis - mean) ** 2).sum() for axis, mean in zip(centres(search), means, strict=True)]


def assert_same_belief(search, other, tolerance=0.0):
    np.testing.assert_allclose(search.probabilities, other.probabilities, rtol=tolerance, atol=tolerance * 1e-6)
    np.testing.assert_allclose([search.success, search.outside], [other.success, other.outside], atol=tolerance)


def config(**settings):
    """For the engine: the wreck, with a sonar and a diver who sweeps."""
    sensors = {
        "sonar": SONAR | {"topic": "sonar/{entity}/{searcher}", "false_alarm": 0.01},
        "diver": {"topic": "diver/{entity}/{searcher}", "sweep": {"width": 2}},
    }
    return {"estimators": {"s": {"kind": "search", **WRECK, "sensors": sensors, **settings}}}


def command(verb, body=b"", entity="a"):
    return f"beliefs/_command/s/{entity}/{verb}", body
