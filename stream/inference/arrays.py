"""Short names for the array types that cross function boundaries."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]

_CACHE_LINE = 64


def aligned(array: NDArray[Any]) -> NDArray[Any]:
    """A copy that starts at a cache line. Vectors that straddle two lines can take twice as long to load and store."""
    room = np.empty(array.nbytes + _CACHE_LINE, np.uint8)
    copy: NDArray[Any] = np.ndarray(array.shape, array.dtype, room, -room.ctypes.data % _CACHE_LINE)
    copy[...] = array
    return copy
