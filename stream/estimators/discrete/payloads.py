"""Estimates and segments as JSON, a column at a time."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from stream.inference.arrays import Floats
from stream.inference.online.memory import MISSING, OFFLINE, QUIET, Records
from stream.readings.times import iso_times

_NAMED_STATUSES = {"offline": OFFLINE, "quiet": QUIET, "missing": MISSING}
_encode = msgspec.json.Encoder().encode


class _Estimate(msgspec.Struct, gc=False, omit_defaults=True):
    time: str
    readings: int
    revision: int
    epoch: int
    state: str
    probability: float
    probabilities: Any
    since: str
    evidence: Any
    surprise: float


class _Posterior(_Estimate, gc=False):
    decision: str | None
    offline: list[str] | None = None
    quiet: list[str] | None = None
    missing: list[str] | None = None


class _Hmm(_Estimate, gc=False):
    decoded: str
    offline: list[str] | None = None
    quiet: list[str] | None = None
    missing: list[str] | None = None


class _Segment(msgspec.Struct, gc=False, omit_defaults=True, rename={"broken": "break"}):
    state: str
    first: int
    last: int
    start: str
    end: str
    exact: bool
    epoch: int
    broken: bool = False


@lru_cache(maxsize=256)
def _object_with(keys: tuple[str, ...]) -> Callable[..., Any]:
    """Makes a JSON object from its values. A struct is several times quicker than a dict, but refuses some keys."""
    fields = [f"field{index}" for index in range(len(keys))]
    try:
        return msgspec.defstruct("Object", fields, rename=dict(zip(fields, keys, strict=True)), gc=False)
    except ValueError:
        return lambda *values: dict(zip(keys, values, strict=True))


class Payloads:
    def __init__(self, states: Sequence[str], inputs: Sequence[str], moving: bool) -> None:
        self._states, self._inputs, self._moving = [*states, None], inputs, moving
        self._probabilities, self._evidence = _object_with(tuple(states)), _object_with(tuple(inputs))

    def estimates(self, estimates: Records, figures: Floats, statuses: NDArray[np.int8]) -> list[bytes]:
        size, name = len(self._states) - 1, self._states.__getitem__
        states, columns = estimates["state"], figures.T.tolist()
        times = iso_times(np.concatenate((estimates["time"], estimates["since"])))
        built: list[Any] = list(
            map(
                _Hmm if self._moving else _Posterior,
                times,
                estimates["readings"].tolist(),
                estimates["revision"].tolist(),
                estimates["epoch"].tolist(),
                map(name, states.tolist()),
                figures[np.arange(len(states)), states].tolist(),
                map(self._probabilities, *columns[:size]),
                times[len(states) :],
                map(self._evidence, *columns[size:]),
                (np.maximum(np.rint(estimates["surprise"] * 1000), 0.0) / 1000).tolist(),
                map(name, estimates["decoded" if self._moving else "decision"].tolist()),
            )
        )
        for row in estimates["unwell"].nonzero()[0].tolist():
            own = statuses[row].tolist()
            for key, status in _NAMED_STATUSES.items():
                if status in own:
                    setattr(
                        built[row], key, [name for name, has in zip(self._inputs, own, strict=True) if has == status]
                    )
        return list(map(_encode, built))

    def segments(self, segments: Records) -> list[bytes]:
        built = map(
            _Segment,
            map(self._states.__getitem__, segments["state"].tolist()),
            segments["first"].tolist(),
            segments["last"].tolist(),
            iso_times(segments["start"]),
            iso_times(segments["end"]),
            segments["exact"].tolist(),
            segments["epoch"].tolist(),
            segments["broken"].tolist(),
        )
        return list(map(_encode, built))
