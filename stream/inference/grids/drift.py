"""Moves a grid without smearing it. What leaves the grid is lost.

Interpolating a small shift blurs a little at every step. So the caller keeps the exact displacement and variance
since the start, and moves the grid only by whole cells, and by kernels with exactly the variance that is due.
"""

import math
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from stream.inference.arrays import Floats

Value = TypeVar("Value", bound=np.generic)
_LONGEST_DIRECT_KERNEL = 65


def shifted(values: NDArray[Value], rows: int, columns: int) -> NDArray[Value]:
    moved = np.zeros(values.shape, values.dtype)
    height, width = values.shape[0] - abs(rows), values.shape[1] - abs(columns)
    if height > 0 and width > 0:
        kept = values[max(-rows, 0) :, max(-columns, 0) :][:height, :width]
        moved[max(rows, 0) :, max(columns, 0) :][:height, :width] = kept
    return moved


def diffused(weights: Floats, variance: float) -> Floats:
    """Adds `variance`, in squared cells, along each axis."""
    from scipy import ndimage, special

    # The random walk's own kernel: its variance is exact however small, and two steps equal one of their sum.
    radius = min(math.ceil(7 * math.sqrt(variance)) + 4, max(weights.shape))
    taps = special.ive(np.arange(-radius, radius + 1), min(variance, 1e9))
    if len(taps) <= _LONGEST_DIRECT_KERNEL:
        along_rows = ndimage.convolve1d(weights, taps, axis=1, mode="constant")
        return np.ascontiguousarray(ndimage.convolve1d(along_rows, taps, axis=0, mode="constant"))
    for _ in range(2):
        size = weights.shape[1] + len(taps)
        spread = np.fft.irfft(np.fft.rfft(weights, size) * np.fft.rfft(taps, size), size)
        weights = spread[:, radius : radius + weights.shape[1]].T
    return np.ascontiguousarray(np.maximum(weights, 0))
