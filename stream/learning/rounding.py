"""Learned numbers with as many digits as they deserve."""

import math
from collections.abc import Iterable, Sequence

from stream.inference.arrays import Floats


def to_places(value: float, places: int) -> float:
    rounded = round(float(value), places)
    return int(rounded) if rounded.is_integer() and abs(rounded) < 1e15 else rounded


def figures(value: float, count: int = 3, of: float | None = None) -> float:
    """To `count` significant figures of itself, or `of` another number such as its spread."""
    size = abs(value if of is None else of)
    return to_places(value, count - 1 - math.floor(math.log10(size))) if size else 0


def shares(names: Iterable[str], probabilities: Floats | Sequence[float]) -> dict[str, float]:
    """Probabilities that still sum to 1. Zeros stay zeros, and nothing else becomes one."""
    rounded = [figures(probability) for probability in probabilities]
    largest = rounded.index(max(rounded))
    rest = math.fsum(rounded[:largest] + rounded[largest + 1 :])
    rounded[largest] = figures(1 - rest, of=min(rest, 0.5)) if rest else 1
    return dict(zip(names, rounded, strict=True))


def duration(seconds: float) -> str:
    units = (("d", 86_400), ("h", 3600), ("min", 60))
    unit, size = next(((unit, size) for unit, size in units if seconds >= 2 * size), ("s", 1))
    return f"{figures(seconds / size)}{unit}"
