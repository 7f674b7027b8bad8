"""Priors and transitions: learned from counts, and written in the form that the config uses."""

from typing import Any

import numpy as np

from stream.config.discrete import DiscreteConfig, HmmConfig, Length
from stream.inference.arrays import Bools, Floats, Ints
from stream.learning.history import Steps
from stream.learning.rounding import duration, shares

_MANY_STARTS = 20


def allowed_moves(config: DiscreteConfig) -> Bools:
    size = len(config.names)
    if not isinstance(config, HmmConfig):
        return np.eye(size, dtype=np.bool_)
    if config.transitions:
        return config.matrix() > 0
    allowed = np.ones((size, size), np.bool_)
    for state, targets in (config.next or {}).items():
        open_ = [target for target in targets if not isinstance(targets, dict) or targets[target]]
        allowed[config.names.index(state)] = [name == state or name in open_ for name in config.names]
    return allowed


def counted_moves(steps: Steps, size: int) -> Floats:
    """Between neighbouring steps that both have a label."""
    labels = steps.labels
    pairs = (labels[:-1] >= 0) & (labels[1:] >= 0) & ~steps.first[1:]
    counts = np.bincount(labels[:-1][pairs] * size + labels[1:][pairs], minlength=size * size).reshape(size, size)
    repeats = np.bincount(labels[labels >= 0], steps.importance[labels >= 0] - 1, size)
    return np.asarray(counts + np.diag(repeats), np.float64)


def likeliest_prior(config: DiscreteConfig, beliefs: Floats, bounds: Ints, by_time: bool) -> Floats:
    """How sequences begin, if there are enough of them to tell, and otherwise how time is shared. Zeros stay."""
    starts = beliefs[bounds[:-1]]
    starts = starts[starts.any(axis=1)]
    counts = beliefs.sum(axis=0)
    if not by_time and (len(starts) >= _MANY_STARTS or not isinstance(config, HmmConfig)) and len(starts):
        counts = (starts / starts.sum(axis=1, keepdims=True)).sum(axis=0)
    prior: Floats = (counts + 0.5) * (config.prior() > 0)
    prior /= prior.sum()
    return prior


def written_moves(config: HmmConfig, matrix: Floats, steps: Steps, path: Ints) -> dict[str, Any]:
    """`path` has each step's state, or -1. It gives the spread of a state that has a typical length."""
    names = np.array(config.names, object)
    if config.step is None or config.transitions:
        rows = {name: shares(names[row > 0], row[row > 0]) for name, row in zip(names, matrix, strict=True)}
        for name, row in (config.transitions or {}).items():
            rows[name] = dict.fromkeys(row, 0) | rows[name]
        return {"transitions": rows} | ({"next": None} if config.next is not None else {})
    dwell: dict[str, Any] = {}
    following: dict[str, Any] = {}
    for state, (name, exits) in enumerate(zip(names, matrix * (1 - np.eye(len(names))), strict=True)):
        if exits.any():
            mean = max(config.step / exits.sum(), 1.01 * config.step)
            dwell[name] = duration(mean)
            if isinstance(length := (config.dwell or {}).get(name), Length):
                stays = _whole_stays(steps, path, state)
                mean, sd = (stays.mean(), stays.std(ddof=1)) if len(stays) > 1 else (length.mean, length.sd)
                mean = max(stays.mean() if len(stays) else mean, 1.01 * config.step)
                dwell[name] = {"mean": duration(mean), "sd": duration(max(sd, config.step, mean / 20))}
        if np.count_nonzero(exits) > 1:
            following[name] = shares(names[exits > 0], exits[exits > 0] / exits.sum())
        elif name in (config.next or {}):
            following[name] = (config.next or {})[name]
    return {"dwell": dwell} | ({"next": following} if following else {})


def _whole_stays(steps: Steps, path: Ints, state: int) -> Floats:
    """The lengths in seconds of those whose start and end were both seen."""
    begins = np.flatnonzero(steps.first | (np.diff(path, prepend=-2) != 0))
    start, end = begins[:-1], begins[1:]
    whole = (path[start] == state) & ~steps.first[start] & ~steps.first[end] & (path[start - 1] >= 0) & (path[end] >= 0)
    lengths: Floats = steps.start[end[whole]] - steps.start[start[whole]]
    return lengths
