"""What needs a person's attention: rejected messages, and inputs that were never heard or have gone quiet."""

from collections import OrderedDict
from dataclasses import asdict, dataclass
from operator import attrgetter
from typing import Any

import numpy as np

from stream.config.root import Config
from stream.estimators.output import Output, Rejection
from stream.service.live_engine import LiveEngine

SHOWN = 100
_LONGEST_TEXT = 300
_SHORTEST_SILENCE = 300.0
_USUAL_GAPS = 3
_sources = attrgetter("sources")


@dataclass(slots=True)
class _Heard:
    last: float
    longest_gap: float = 0.0


class Problems:
    def __init__(self, config: Config) -> None:
        self._inputs = {name: list(each.sources().items()) for name, each in config.estimators.items()}
        # One row for each topic and cause, so that one noisy device does not push the others out.
        self._rejected: OrderedDict[tuple[str, str], tuple[Rejection, int]] = OrderedDict()
        self._heard: dict[tuple[str, int], _Heard] = {}

    def observe(self, out: Output) -> None:
        for rejection in out.rejections:
            key = rejection.topic, rejection.code
            self._rejected[key] = rejection, self._rejected.pop(key, (None, 0))[1] + 1
            if len(self._rejected) > SHOWN:
                self._rejected.popitem(last=False)
        for estimator, readings in out.readings:
            if not readings.messages or estimator not in self._inputs:
                continue
            now, alone = readings.messages[-1].time, len(self._inputs[estimator]) == 1
            for position in (0,) if alone else set().union(*set(map(_sources, readings.matches))):
                if heard := self._heard.get((estimator, position)):
                    heard.last, heard.longest_gap = now, max(heard.longest_gap, now - heard.last)
                else:
                    self._heard[estimator, position] = _Heard(now)

    def report(self, engine: LiveEngine, now: float) -> dict[str, Any]:
        return {
            "rejected": [
                {
                    "time": rejection.time,
                    "estimator": rejection.estimator,
                    "topic": rejection.topic[:_LONGEST_TEXT],
                    "code": rejection.code,
                    "reason": rejection.reason[:_LONGEST_TEXT],
                    "payload": rejection.payload,
                    "count": count,
                }
                for rejection, count in sorted(self._rejected.values(), key=lambda each: -each[0].time)
            ],
            "unheard": [asdict(each) for each in engine.unheard()[:SHOWN]],
            "quiet": self._quiet_topics(now)[:SHOWN],
            **_silent_entities(engine),
        }

    def _quiet_topics(self, now: float) -> list[dict[str, Any]]:
        """Inputs from which no entity at all has heard for much longer than usual."""
        quiet = []
        for (estimator, position), heard in self._heard.items():
            name, source = self._inputs[estimator][position]
            if now - heard.last > max(_SHORTEST_SILENCE, _USUAL_GAPS * heard.longest_gap):
                quiet.append({"estimator": estimator, "input": name, "topic": source.topic, "last": heard.last})
        return quiet


def _silent_entities(engine: LiveEngine) -> dict[str, Any]:
    shown: list[dict[str, Any]] = []
    total = 0
    for name, estimator in engine.estimators.items():
        overview = estimator.overview()
        rows = np.flatnonzero(overview.silent) if overview.silent is not None else ()
        total += len(rows)
        for row in rows[: SHOWN - len(shown)]:
            entity = overview.entities[row]
            estimate = engine.estimate(name, entity) or {}
            inputs = {status: estimate.get(status, []) for status in ("quiet", "offline")}
            shown.append({"estimator": name, "entity": entity, **inputs})
    return {"silent": shown, "silent_total": total}
