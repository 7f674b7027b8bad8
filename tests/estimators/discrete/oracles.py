"""Slow, plain ways to the right answers."""

import itertools
from datetime import datetime

import numpy as np
from hmmlearn import _hmmc
from scipy.special import logsumexp

from tests.support import START


def log(values):
    with np.errstate(divide="ignore"):
        return np.log(np.asarray(values, float))


def random_chain(rng, size, stay=0.0, density=0.6):
    """A prior and a matrix, both with zeros."""
    moves = rng.random((size, size)) * (rng.random((size, size)) < density) + 0.1 * np.roll(np.eye(size), 1, axis=1)
    prior = rng.random(size) * (rng.random(size) < 0.7) + 0.1 * np.eye(size)[0]
    return prior / prior.sum(), stay * np.eye(size) + (1 - stay) * moves / moves.sum(axis=1, keepdims=True)


def sample_path(rng, prior, matrix, steps):
    path, sums = [rng.choice(len(prior), p=prior)], matrix.cumsum(axis=1)
    for draw in rng.random(steps - 1) * 0.999999:
        path.append(sums[path[-1]].searchsorted(draw, side="right"))
    return np.array(path)


def score(prior, matrix, logs, path):
    path = np.asarray(path)
    return log(prior)[path[0]] + log(matrix)[path[:-1], path[1:]].sum() + logs[np.arange(len(path)), path].sum()


def every_path(prior, matrix, logs):
    paths = np.array(list(itertools.product(range(len(prior)), repeat=len(logs))))
    return paths, np.array([score(prior, matrix, logs, path) for path in paths])


def filtered(prior, matrix, logs):
    lattice = _hmmc.forward_log(np.asarray(prior, float), np.asarray(matrix, float), np.asarray(logs))[1]
    return np.exp(lattice - logsumexp(lattice, axis=1, keepdims=True))


def best_path(prior, matrix, logs):
    return _hmmc.viterbi(np.asarray(prior, float), np.asarray(matrix, float), np.asarray(logs))[1]


def gaussian_logs(values, size, sd):
    """State i has the mean 2 i."""
    return -0.5 * ((np.asarray(values)[:, None] - 2.0 * np.arange(size)) / sd) ** 2


def hmm(prior, matrix, sd=1.5, source=None, **keys):
    """A config to match `gaussian_logs`, with states named by their numbers."""
    likelihood = {"gaussian": {state: {"mean": 2.0 * state, "sd": sd} for state in range(len(prior))}}
    estimator = {
        "kind": "hmm",
        "topic": "in/{entity}",
        "states": dict(enumerate(map(float, prior))),
        "transitions": {a: {b: float(p) for b, p in enumerate(row) if p} for a, row in enumerate(matrix)},
        "inputs": {"v": likelihood | (source or {})},
    }
    return {"estimators": {"e": estimator | keys}}


def path_of(segments):
    """Also checks that the segments tile the steps."""
    path = []
    for segment in segments:
        assert segment["first"] == len(path) + 1 and segment["last"] >= segment["first"], segment
        path += [int(segment["state"])] * (segment["last"] - segment["first"] + 1)
    return np.array(path)


def probabilities(estimate):
    return list(estimate["probabilities"].values())


def seconds(written):
    return datetime.fromisoformat(written).timestamp() - START


def press(current=None, **keys):
    """A machine that draws 10 A while it runs."""
    levels = {"down": {"mean": 0, "sd": 0.2}, "running": {"mean": 10, "sd": 0.5}}
    estimator = {
        "kind": "hmm",
        "topic": "in/{entity}",
        "states": ["down", "running"],
        "step": "10s",
        "dwell": {"down": "20min", "running": "1h"},
        "inputs": {"current": {"gaussian": levels} | (current or {})},
    }
    return {"estimators": {"e": estimator | keys}}


def current_at(time, stops):
    return 0 if any(start <= time < end for start, end in stops) else 10


def spans(items):
    return [(seconds(each["start"]), seconds(each["end"])) for each in items]
