"""Estimates and segments as JSON, a column at a time."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import msgspec
import numpy as np
from numpy.typing import NDArray

from stream.estimators.discrete.json_template import Blank, JsonTemplate
from stream.estimators.discrete.online.memory import MISSING, OFFLINE, QUIET, Records
from stream.inference.arrays import Floats
from stream.readings.times import as_moments, iso_times

_NAMED_STATUSES = {"offline": OFFLINE, "quiet": QUIET, "missing": MISSING}
_TIMES, _COUNTS, _NUMBERS = range(3)
_encode = msgspec.json.Encoder().encode


class _Segment(msgspec.Struct, gc=False, omit_defaults=True, rename={"broken": "break"}):
    state: str
    first: int
    last: int
    start: str
    end: str
    exact: bool
    epoch: int
    broken: bool = False


def _members(opening: bytes, keys: Sequence[str]) -> Iterator[Blank]:
    return (Blank([(b"," if index else opening) + _encode(key) + b":"], _NUMBERS) for index, key in enumerate(keys))


class Payloads:
    def __init__(self, states: Sequence[str], inputs: Sequence[str], moving: bool) -> None:
        self._states, self._inputs, self._verdict = states, inputs, "decoded" if moving else "decision"

    @cached_property
    def _form(self) -> JsonTemplate:
        names = [_encode(name) for name in self._states]
        return JsonTemplate(
            [
                Blank([b'{"time":'], _TIMES),
                Blank([b',"readings":'], _COUNTS),
                Blank([b',"revision":'], _COUNTS),
                Blank([b',"epoch":'], _COUNTS),
                Blank([b',"state":%b,"probability":' % name for name in names], _NUMBERS, chooser=0),
                *_members(b',"probabilities":{', self._states),
                Blank([b'},"since":'], _TIMES),
                *_members(b',"evidence":{', self._inputs),
                Blank([b'},"surprise":'], _NUMBERS),
                Blank([b",%b:%b}" % (_encode(self._verdict), name) for name in (b"null", *names)], chooser=1),
            ]
        )

    def estimates(self, estimates: Records, figures: Floats, statuses: NDArray[np.int8]) -> list[bytes]:
        size, states = len(estimates), estimates["state"]
        times, numbers = np.empty((size, 2)), np.empty((size, figures.shape[1] + 2))
        counts, choices = np.empty((size, 3), np.int64), np.empty((size, 2), np.int64)
        times[:, 0], times[:, 1] = estimates["time"], estimates["since"]
        counts[:, 0], counts[:, 1], counts[:, 2] = estimates["readings"], estimates["revision"], estimates["epoch"]
        numbers[:, 0], numbers[:, 1:-1] = figures[np.arange(size), states], figures
        numbers[:, -1] = np.maximum(np.rint(estimates["surprise"] * 1000), 0.0) / 1000
        choices[:, 0], choices[:, 1] = states, estimates[self._verdict] + 1
        payloads = self._form.fill((as_moments(times), counts, numbers), choices)

        endings: dict[bytes, bytes] = {}
        for row in estimates["unwell"].nonzero()[0].tolist():
            if (own := statuses[row].tobytes()) not in endings:
                endings[own] = self._ending(own)
            payloads[row] = payloads[row][:-1] + endings[own]
        return payloads

    def _ending(self, statuses: bytes) -> bytes:
        """Names the inputs that are offline, quiet or missing, and closes the object."""
        unwell = {
            key: [name for name, has in zip(self._inputs, statuses, strict=True) if has == status]
            for key, status in _NAMED_STATUSES.items()
            if status in statuses
        }
        return b"," + _encode(unwell)[1:] if unwell else b"}"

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
