"""A forecast as any kind of file gives it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from stream.inference.arrays import Floats, Ints


@dataclass(frozen=True, slots=True)
class Mesh:
    """Nodes on the Earth, and a way to read the velocities at some of them."""

    lat: Floats
    lon: Floats
    """Rows by columns. Where each depends on one axis only, they are one column and one row."""
    times: Floats
    axes: tuple[float, float] | None
    """None if the components are east and north. Else they lie along the mesh, with these signs."""
    read: Callable[[Ints, Ints], Floats]
    """For some rows and columns: times by rows by columns by the two components, in m/s, with NaN for no value."""
    doubt: str = ""
    """Something odd about the file, for `check` to tell."""


def nodes_of(values: Floats, rows: Ints, columns: Ints) -> Floats:
    return values[..., rows[:, None], columns].astype(np.float32)
