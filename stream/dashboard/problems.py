"""What needs a person's attention: rejected messages, and inputs that were never heard or have gone quiet."""

import re
from collections import Counter, OrderedDict
from dataclasses import asdict, dataclass
from operator import attrgetter
from typing import Any

import numpy as np

from stream.config.root import Config
from stream.dashboard.overviews import Overviews
from stream.estimators.output import Output, Rejection
from stream.service.live_engine import LiveEngine
from stream.service.stats import Stats

SHOWN = 100
_LONGEST_TEXT = 300
_SHORTEST_SILENCE = 300.0
_USUAL_GAPS = 3
_CAUSES_A_TOPIC = 10
_VALUES = re.compile(r"""'[^']*'|"[^"]*"|(?<![\w.])[-+]?\d[\w.,:+-]*""")
_sources = attrgetter("sources")


@dataclass(slots=True)
class _Heard:
    last: float
    longest_gap: float = 0.0


class Problems:
    """Follows the engine's output, and keeps a bounded part of it."""

    def __init__(self, config: Config) -> None:
        self._inputs = {name: list(each.sources().items()) for name, each in config.estimators.items()}
        # One row for each topic and cause, so that one noisy device does not push the others out.
        self._rejected: OrderedDict[tuple[str, str | None, str], tuple[Rejection, int]] = OrderedDict()
        self._causes, self._unlisted = Counter[str](), 0
        named = [(name, str(source.field)) for inputs in self._inputs.values() for name, source in inputs]
        self._names = {repr(name) for pair in named for name in pair}
        self._heard: dict[tuple[str, int], _Heard] = {}

    def _note(self, rejection: Rejection) -> None:
        """Reasons that differ only in a value are one cause. Those that name different inputs are two."""
        cause = _VALUES.sub(lambda found: found[0] * (found[0] in self._names), rejection.reason[:_LONGEST_TEXT])
        key = rejection.topic, rejection.estimator, cause
        if key not in self._rejected:
            self._causes[rejection.topic] += 1
        self._rejected[key] = rejection, self._rejected.pop(key, (None, 0))[1] + 1
        crowded = self._causes[rejection.topic] > _CAUSES_A_TOPIC
        if crowded or len(self._rejected) > SHOWN:
            oldest = next(each for each in self._rejected if not crowded or each[0] == rejection.topic)
            self._unlisted += self._rejected.pop(oldest)[1]
            self._causes[oldest[0]] -= 1
            if not self._causes[oldest[0]]:
                del self._causes[oldest[0]]

    def observe(self, out: Output) -> None:
        for rejection in out.rejections:
            self._note(rejection)
        for estimator, readings in out.readings:
            if not readings.messages or estimator not in self._inputs:
                continue
            now, alone = readings.messages[-1].time, len(self._inputs[estimator]) == 1
            for position in (0,) if alone else set().union(*set(map(_sources, readings.matches))):
                if heard := self._heard.get((estimator, position)):
                    heard.last, heard.longest_gap = now, max(heard.longest_gap, now - heard.last)
                else:
                    self._heard[estimator, position] = _Heard(now)

    def report(self, engine: LiveEngine, overviews: Overviews, stats: Stats, now: float) -> dict[str, Any]:
        unheard, quiet = engine.unheard(), self._quiet_topics(now)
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
            "rejected_unlisted": self._unlisted,
            "unheard": [asdict(each) for each in unheard[:SHOWN]],
            "unheard_total": len(unheard),
            "quiet": quiet[:SHOWN],
            "quiet_total": len(quiet),
            "at_qos_0": [{"estimator": estimator, "input": name} for estimator, name in sorted(stats.at_qos_0)],
            "no_field": {name: times for (name, event), times in stats.events.items() if event == "no_field"},
            **_silent_entities(engine, overviews),
        }

    def _quiet_topics(self, now: float) -> list[dict[str, Any]]:
        """Inputs from which no entity at all has heard for much longer than usual."""
        quiet = []
        for (estimator, position), heard in self._heard.items():
            name, source = self._inputs[estimator][position]
            if now - heard.last > max(_SHORTEST_SILENCE, _USUAL_GAPS * heard.longest_gap):
                quiet.append({"estimator": estimator, "input": name, "topic": source.topic, "last": heard.last})
        return quiet


def _silent_entities(engine: LiveEngine, overviews: Overviews) -> dict[str, Any]:
    shown: list[dict[str, Any]] = []
    total = 0
    for name in engine.estimators:
        overview = overviews.of(name)
        rows = np.flatnonzero(overview.silent) if overview.silent is not None else ()
        total += len(rows)
        for row in rows[: SHOWN - len(shown)]:
            entity = overview.entities[row]
            estimate = engine.estimate(name, entity) or {}
            inputs = {status: estimate.get(status, []) for status in ("quiet", "offline", "rejecting")}
            shown.append({"estimator": name, "entity": entity, **inputs})
    return {"silent": shown, "silent_total": total}
