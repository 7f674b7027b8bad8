"""A fourth kind, as small as one can be: what share of an entity's answers are yes?"""

import math
from typing import Literal

import numpy as np
import orjson
from pydantic import PositiveFloat

from stream.config.source import EstimatorConfig, Source
from stream.estimators.base import Estimator, Overview
from stream.estimators.kinds import Headline, Kind
from stream.readings.times import iso_time


class TallyConfig(EstimatorConfig):
    kind: Literal["tally"]
    prior: PositiveFloat = 1

    def sources(self):
        return {"answer": self.inherit(Source())}


class TallyEstimator(Estimator):
    def __init__(self, config, context):
        self.context, self._prior = context, config.prior
        self._tallies, self._changed = {}, set()

    @property
    def entities(self):
        return self._tallies.keys()

    def update(self, readings, out):
        accepted = np.array([record in ("yes", "no") for record in readings.records])
        for row in readings.take(accepted.nonzero()[0].tolist()).rows():
            tally = self._tallies.setdefault(row.entity, {"yes": 0, "no": 0, "epoch": int(row.clock * 1000)})
            tally[row.record] += 1
            out.count(self.context.name, "readings")
            self._publish(row.entity, row.clock, out)
        return accepted

    def command(self, entity, verb, body, now, out):
        self._tallies[entity] = {"yes": 0, "no": 0, "epoch": max(int(now * 1000), self._tallies[entity]["epoch"] + 1)}
        self._publish(entity, now, out)

    def _publish(self, entity, now, out):
        self._tallies[entity]["time"] = now
        self._changed.add(entity)
        out.publications += self.current([entity], now)

    def current(self, entities, now):
        return [
            self.context.publication("estimate", name, orjson.dumps(self._estimate(name)), now) for name in entities
        ]

    def _estimate(self, entity):
        tally = self._tallies[entity]
        count = tally["yes"] + tally["no"]
        share = (tally["yes"] + self._prior) / (count + 2 * self._prior)
        return {
            "time": iso_time(tally["time"]),
            "readings": count,
            "revision": count,
            "epoch": tally["epoch"],
            "share": share,
        }

    def remove(self, entity, now, out):
        del self._tallies[entity]
        out.publications.append(self.context.publication("estimate", entity, b"", now))

    def detail(self, entity):
        return self._tallies[entity]

    def overview(self):
        times = np.array([tally["time"] for tally in self._tallies.values()])
        return Overview(list(self._tallies), times, np.ones(len(times)))

    def take_changed(self):
        changed, self._changed = self._changed, set()
        return changed

    def save(self, entities):
        return [orjson.dumps(self._tallies[name]) for name in entities]

    def restore(self, saved):
        self._tallies |= {name: orjson.loads(state) for name, state in saved.items()}
        return {}

    def shift(self, seconds):
        for tally in self._tallies.values():
            tally["time"] += seconds

    def next_due(self):
        return math.inf

    def advance(self, now, out):
        """It has no timers."""

    def resume(self, since, now, out):
        """Silence means nothing to it."""

    def finish(self, now, out):
        """It leaves nothing open."""


class TallyKind(Kind):
    config_model = TallyConfig

    def build(self, context):
        return TallyEstimator(self.config, context)

    def describe(self):
        yield "counts yes and no."

    @staticmethod
    def headline(estimate):
        return Headline("say yes", estimate["share"], "Share") if "share" in estimate else None
