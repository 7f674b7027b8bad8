"""The alerts that a change of config ends or brings back. No estimator can tell of these, since it sees one config."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import msgspec

from stream.engine.engine import Engine
from stream.estimators.base import EstimatorContext
from stream.estimators.output import Publication, alert_event
from stream.readings.times import iso_time


class OpenAlert(NamedTuple):
    """An alert that is active."""

    context: EstimatorContext
    raised_at: float
    since: str
    """When its condition began, as its event gave it."""


OpenAlerts = Mapping[tuple[str, str, str, int], OpenAlert]
"""By estimator, entity, the alert's name and the entity's epoch."""


def open_alerts(engines: Iterable[Engine]) -> OpenAlerts:
    found = {}
    for engine in engines:
        for name, estimator in engine.estimators.items():
            if not getattr(engine.config.estimators[name], "alerts", None):
                continue
            entities = list(estimator.entities)
            for entity, totals in zip(entities, estimator.event_totals(entities), strict=True):
                if totals.alerts and (estimate := engine.estimate(name, entity)):
                    details = estimator.detail(entity)["alerts"]
                    for alert, raised_at in estimator.unsettled([entity], engine.clock)[0].alerts:
                        key = name, entity, alert, estimate["epoch"]
                        found[key] = OpenAlert(estimator.context, raised_at, details[alert]["since"])
    return found


def alert_changes(before: OpenAlerts, after: OpenAlerts, now: float) -> Iterator[Publication]:
    """The events that clear what is no longer open, and raise again what has come back."""
    for alerts, others, active in (before, after, False), (after, before, True):
        for key in sorted(alerts.keys() - others.keys()):
            (_, entity, name, epoch), (context, raised_at, since) = key, alerts[key]
            event = alert_event(iso_time(max(now, raised_at)), epoch, name, active, since)
            yield context.publication("event", entity, msgspec.json.encode(event), now)
