"""Estimates, segments and events as JSON, a column at a time."""

from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from stream.config.discrete import DiscreteConfig, HmmConfig, PosteriorConfig
from stream.estimators.discrete.json_template import Blank, JsonTemplate
from stream.estimators.discrete.online.records import (
    FINISHED,
    MISSING,
    OFFLINE,
    QUIET,
    RAISED,
    REJECTING,
    STARTED,
    UNHEARD,
    Records,
)
from stream.estimators.output import alert_event
from stream.inference.arrays import Floats
from stream.readings.times import as_moments, iso_times

_NAMED_STATUSES = {"offline": OFFLINE, "quiet": QUIET, "missing": MISSING}
_TIMES, _COUNTS, _NUMBERS = range(3)
_STATE, _VERDICT, _FLAGS, _EXTRA = range(4)
_FLAG_TEXTS = [b"}", b',"stale":true}', b',"learning":true}', b',"stale":true,"learning":true}']
_REMAINING = ("median", "low", "high")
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
    unobserved: float | None = None


def _members(opening: bytes, keys: Sequence[str]) -> Iterator[Blank]:
    return (Blank([(b"," if index else opening) + _encode(key) + b":"], _NUMBERS) for index, key in enumerate(keys))


def _optional_object(name: str, members: Sequence[tuple[str, int]]) -> Iterator[Blank]:
    for index, (key, array) in enumerate(members):
        yield Blank([b"", (b"," if index else b",%b:{" % _encode(name)) + _encode(key) + b":"], array, _EXTRA)
    yield Blank([b"", b"}"], chooser=_EXTRA)


class PayloadForm(NamedTuple):
    """All of a config that its payloads depend on."""

    states: tuple[str, ...]
    inputs: tuple[str, ...]
    alerts: tuple[str, ...]
    verdict: str
    decides: bool
    cycles: bool
    requires_all: bool

    @classmethod
    def of(cls, config: DiscreteConfig) -> Self:
        return cls(
            config.names,
            tuple(config.inputs),
            tuple(config.alerts),
            verdict="decoded" if isinstance(config, HmmConfig) else "decision",
            decides=isinstance(config, PosteriorConfig) and config.decide_at is not None,
            cycles=bool(config.rest_states()),
            requires_all=config.require_all,
        )


class Payloads:
    """Writes what the estimators of one form publish. It keeps nothing of them, so any engine may share it."""

    def __init__(self, form: PayloadForm) -> None:
        self.states, self._inputs, self._alerts, self._verdict, self.decides, self._cycles, self._requires_all = form
        self._named_statuses = _NAMED_STATUSES | ({"unheard": UNHEARD} if form.requires_all else {})

    @cached_property
    def _template(self) -> JsonTemplate:
        names = [_encode(name) for name in self.states]
        return JsonTemplate(
            [
                Blank([b'{"time":'], _TIMES),
                Blank([b',"readings":'], _COUNTS),
                Blank([b',"revision":'], _COUNTS),
                Blank([b',"epoch":'], _COUNTS),
                Blank([b',"state":%b,"probability":' % name for name in names], _NUMBERS, chooser=_STATE),
                *_members(b',"probabilities":{', self.states),
                Blank([b'},"since":'], _TIMES),
                *_members(b',"evidence":{', self._inputs),
                Blank([b'},"surprise":'], _NUMBERS),
                Blank([b",%b:%b" % (_encode(self._verdict), name) for name in (b"null", *names)], chooser=_VERDICT),
                *(_optional_object("decided", [("time", _TIMES), ("readings", _COUNTS)]) if self.decides else ()),
                *(_optional_object("remaining", [(key, _NUMBERS) for key in _REMAINING]) if self._cycles else ()),
                Blank(_FLAG_TEXTS, chooser=_FLAGS),
            ]
        )

    def estimates(self, estimates: Records, figures: Floats, statuses: NDArray[np.int8]) -> list[bytes]:
        size, states, surprise = len(estimates), estimates["state"], figures.shape[1] + 1
        times, numbers = np.empty((size, 2 + self.decides)), np.empty((size, surprise + 1 + 3 * self._cycles))
        counts, choices = np.empty((size, 3 + self.decides), np.int64), np.empty((size, 4), np.int64)
        times[:, 0], times[:, 1] = estimates["time"], estimates["since"]
        counts[:, 0], counts[:, 1], counts[:, 2] = estimates["readings"], estimates["revision"], estimates["epoch"]
        numbers[:, 0], numbers[:, 1:surprise] = figures[np.arange(size), states], figures
        numbers[:, surprise] = np.maximum(np.rint(estimates["surprise"] * 1000), 0.0) / 1000
        choices[:, _STATE], choices[:, _VERDICT] = states, estimates[self._verdict] + 1
        choices[:, _FLAGS] = estimates["stale"] + 2 * estimates["learning"]
        if self.decides:
            times[:, 2], counts[:, 3] = np.maximum(estimates["decided_at"], 0), estimates["decided_readings"]
            choices[:, _EXTRA] = (estimates["decision"] >= 0) & (estimates["decided_readings"] > 0)
        if self._cycles:
            for column, key in enumerate(_REMAINING, surprise + 1):
                numbers[:, column] = estimates[f"remaining_{key}"]
            choices[:, _EXTRA] = (estimates["remaining_median"] >= 0) & (estimates["remaining_median"] < np.inf)
        payloads = self._template.fill((as_moments(times), counts, numbers), choices)

        endings: dict[bytes, bytes] = {}
        for row in (estimates["unwell"] + (estimates["stale"] & self._requires_all)).nonzero()[0].tolist():
            if (own := statuses[row].tobytes()) not in endings:
                endings[own] = self._ending(own)
            payloads[row] = payloads[row][:-1] + endings[own]
        return payloads

    def _ending(self, statuses: bytes) -> bytes:
        """Names the inputs that are offline, quiet, missing, unheard or rejecting, and closes the object."""
        named = list(zip(self._inputs, statuses, strict=True))
        wanted = self._named_statuses.items()
        unwell = {key: [name for name, has in named if has % REJECTING == one] for key, one in wanted}
        unwell["rejecting"] = [name for name, has in named if has >= REJECTING]
        unwell = {key: names for key, names in unwell.items() if names}
        return b"," + _encode(unwell)[1:] if unwell else b"}"

    def segments(self, segments: Records) -> list[bytes]:
        built = map(
            _Segment,
            map(self.states.__getitem__, segments["state"].tolist()),
            segments["first"].tolist(),
            segments["last"].tolist(),
            iso_times(segments["start"]),
            iso_times(segments["end"]),
            segments["exact"].tolist(),
            segments["epoch"].tolist(),
            segments["broken"].tolist(),
            [seconds or None for seconds in segments["unobserved"].round(3).tolist()],
        )
        return list(map(_encode, built))

    def events(self, events: Records) -> list[bytes]:
        times = (iso_times(events[name]) for name in ("time", "start", "end"))
        numbers = (events[name].tolist() for name in ("kind", "epoch", "alert"))
        durations = events["end"] - events["start"]
        seconds = (each.round(3).tolist() for each in (durations, events["unobserved"].clip(0, durations)))
        return list(map(self._event, *numbers, *times, *seconds))

    def _event(
        self, kind: int, epoch: int, alert: int, time: str, start: str, end: str, duration: float, unobserved: float
    ) -> bytes:
        event: dict[str, Any] = {"event": "started", "time": time, "epoch": epoch}
        if kind == STARTED:
            return _encode(event | {"start": start})
        if kind == FINISHED:
            event |= {"event": "finished", "start": start, "end": end, "duration": duration}
            return _encode(event | {"unobserved": unobserved} if unobserved else event)
        return _encode(alert_event(time, epoch, self._alerts[alert], kind == RAISED, start))


shared_payloads = lru_cache(maxsize=1024)(Payloads)
