"""Estimates and readings in columns, so that history can keep them without an object for each.

The rows of one piece may be of several estimators, so that many estimators cost history little more than one.
"""

from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from stream.inference.arrays import Bools, Floats, Ints


class EstimateColumns(msgspec.Struct, gc=False):
    """The estimates that were sent, and those that a backlog passed through, in order. The arrays never change."""

    estimators: list[str]
    states: tuple[str, ...]
    entities: list[str]
    time: Floats
    state: NDArray[np.integer[Any]]
    """Positions in `states`."""
    stale: Bools
    epoch: Ints
    probabilities: Floats
    """Rows by states."""
    since: Floats
    """When the state began, as the estimate gives it."""


class ReadingColumns(msgspec.Struct, gc=False):
    """The readings that were accepted, and word of availability, in order. Nothing changes the arrays afterwards."""

    estimators: list[str]
    channels: tuple[tuple[str, str], ...]
    """For each column of `values`, its input's name and its own. Most inputs have one, under their own name."""
    entities: list[str]
    time: Floats
    status: NDArray[np.int8]
    """Rows by inputs: absent, a value, missing, offline or online, numbered from 0."""
    values: Floats
    """Rows by channels, as the model weighs them: scaled, a rate, or the code of a symbol."""
    words: Mapping[str, Mapping[float, str]] = {}
    """For each channel of symbols, what its codes stand for."""
