"""Finds the values that a sensor sends in place of a measurement, such as 65535."""

import re

import numpy as np

from stream.config.inputs import Input
from stream.inference.arrays import Floats
from stream.inference.likelihoods.base import PLAUSIBLE_DEVIATIONS
from stream.learning.rounding import figures

_MOST_CODES = 3
_LEAST_OTHERS = 4
_MOST_SHARE = 0.05
_LIMITS = {str(2**bits - less) for bits in (7, 8, 15, 16, 24, 31, 32) for less in (0, 1)}


def _looks_like_a_code(sent: float) -> bool:
    """The limit of a whole number of bytes, or all nines, wherever its decimal point is."""
    digits = f"{abs(sent):.9e}".partition("e")[0].replace(".", "").rstrip("0")
    return digits in _LIMITS or bool(re.fullmatch("999+", digits)) or abs(sent) > 1e30


def sound_range(source: Input, values: Floats) -> list[float] | None:
    """A range that keeps out the error codes and nothing else, if there are any. They are rare, and far out."""
    distinct = np.unique(values)
    if len(distinct) < _LEAST_OTHERS + 2 * _MOST_CODES:
        return None
    ends = [*distinct[:_MOST_CODES], *distinct[-_MOST_CODES:]]
    suspects = [end for end in ends if _looks_like_a_code((end - source.offset) / (source.scale or 1))]
    sound = np.setdiff1d(distinct, suspects)
    reach = PLAUSIBLE_DEVIATIONS * sound.std()
    wild = (values < sound[0] - reach) | (values > sound[-1] + reach)
    if not (reach and 0 < wild.mean() < _MOST_SHARE):
        return None
    low, high = min(sound[0] - 0.9 * reach, values[~wild].min()), max(sound[-1] + 0.9 * reach, values[~wild].max())
    return [figures(low - 0.05 * reach, 3, of=reach), figures(high + 0.05 * reach, 3, of=reach)]
