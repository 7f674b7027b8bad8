"""Announces each entity to Home Assistant as a device, and keeps a calm copy of its estimate there.

Every change of a Home Assistant sensor is a row in its database. So its sensors read a topic of their own, on which
the probability and the time remaining are rounded, and each moves only by more than a deadband.
"""

from collections.abc import Container, Iterable, Iterator, Mapping
from typing import Any

import msgspec
import orjson

from stream.config.home_assistant import HomeAssistant
from stream.config.root import Config
from stream.estimators.base import EventTotals
from stream.estimators.kinds import headline
from stream.estimators.output import Publication
from stream.integrations.home_assistant.devices import NAMED_INPUTS, DeviceLayout, alert_key, state_root
from stream.integrations.home_assistant.echoes import Echoes
from stream.readings.topics import decode_level

Retained = tuple[str, bytes]

_LEAST_SECONDS, _LEAST_SHARE = 60, 0.1
"""The time remaining must move by both of these."""


class _Remaining(msgspec.Struct, gc=False):
    median: float
    low: float
    high: float | None


class _Estimate(msgspec.Struct, gc=False):
    """All that Home Assistant is shown."""

    probability: float
    state: str | None = None
    epoch: int = 0
    remaining: _Remaining | None = None
    stale: bool = False
    learning: bool = False
    offline: tuple[str, ...] = ()
    quiet: tuple[str, ...] = ()
    rejecting: tuple[str, ...] = ()


_decode = msgspec.json.Decoder(_Estimate).decode


def layouts_of(config: Config, settings: HomeAssistant) -> dict[str, DeviceLayout]:
    return {name: DeviceLayout(config, name) for name in settings.estimators or config.estimators}


class Discovery:
    """Works out what to publish, all of it retained. It does no I/O."""

    def __init__(self, config: Config, settings: HomeAssistant, echoes: Echoes | None = None) -> None:
        self._config, self._settings, self._echoes = config, settings, echoes
        self.layouts = layouts_of(config, settings)
        self._phantoms = echoes.phantoms if echoes else set()
        self._sent: dict[str, dict[str, _Estimate]] = {name: {} for name in self.layouts}
        self.totals_due: dict[str, set[str]] = {name: set() for name, each in self.layouts.items() if each.event_types}
        """The entities to call `totals` for."""
        self.birth_topic = f"{settings.discovery_prefix}/status"
        self.announcements = f"{settings.discovery_prefix}/device/+/config"

    def forget(self) -> None:
        """Has each entity announced again with its next estimate."""
        for sent in self._sent.values():
            sent.clear()

    def is_announced(self, estimator: str, entity: str) -> bool:
        return entity in self._sent.get(estimator, ())

    def shows(self, estimator: str, entity: str) -> bool:
        return estimator in self.layouts and entity not in self._phantoms

    def follow(self, publications: Iterable[Publication]) -> list[Retained]:
        messages: list[Retained] = []
        for each in publications:
            if each.kind == "estimate":
                if (layout := self.layouts.get(each.estimator)) is None:
                    continue
                if each.payload:
                    messages += self._update(layout, each.entity, each.payload)
                else:
                    self._sent[each.estimator].pop(each.entity, None)
                    messages += _removal(self._config_topic(layout.identifier(each.entity)), layout, each.entity)
            elif each.kind == "event" and each.estimator in self.totals_due:
                self.totals_due[each.estimator].add(each.entity)
        return messages

    def mark_stale(self, estimator: str) -> Iterator[Retained]:
        """For one that is stopped, and may have lost sight of some of the entities that were announced."""
        for entity, estimate in self._sent.get(estimator, {}).items():
            layout, estimate.stale = self.layouts[estimator], True
            yield layout.state_topic(entity), orjson.dumps(_shown(layout, estimate))

    def totals(self, estimator: str, entity: str, totals: EventTotals) -> Retained:
        payload = orjson.dumps({"cycles": totals.cycles, "alerts": list(map(alert_key, totals.alerts))})
        return f"{self.layouts[estimator].state_topic(entity)}/totals", payload

    def tidy(self, topic: str, announcement: bytes, entities: Mapping[str, Container[str]]) -> list[Retained]:
        """Removes a device that this service once announced, or those of its components that are no more."""
        try:
            device = orjson.loads(announcement)
            components, state_topic = device["components"], device["state_topic"]
            status_topic = device.get("availability_topic") or components["probability"]["availability"][0]["topic"]
            estimator, level = state_topic.removeprefix(state_root(self._config)).split("/")
            platforms = {key: component["platform"] for key, component in components.items()}
        except (ValueError, LookupError, TypeError, AttributeError):
            return []  # another program's
        if status_topic != self._config.status_topic:
            return []
        if not (self.shows(estimator, entity := decode_level(level)) and entity in entities[estimator]):
            return [(topic, b""), (state_topic, b""), (f"{state_topic}/totals", b"")]
        layout = self.layouts[estimator]
        wanted = {key: component["platform"] for key, component in layout.components.items()}
        if not (gone := platforms.items() - wanted.items()):
            return []
        # Home Assistant keeps a component that is only left out. It removes one that has nothing but its platform.
        components |= {key: {"platform": platform} for key, platform in gone}
        return [(topic, orjson.dumps(device)), self._announcement(layout, entity, components["probability"]["name"])]

    def superseded_by(self, newer: "Discovery") -> Iterator[Retained]:
        """The announcements of the estimators that have components which a reloaded config lacks."""
        for name, layout in self.layouts.items():
            if name in newer.layouts and layout.components != newer.layouts[name].components:
                yield from (self._announcement(layout, entity, "Probability") for entity in self._sent[name])

    def _update(self, layout: DeviceLayout, entity: str, payload: bytes) -> list[Retained]:
        if layout.states:
            estimate, label = _decode(payload), "Probability"
            if layout.is_binary and estimate.state == "off":
                estimate.probability = 1 - estimate.probability
        else:
            whole = orjson.loads(payload)
            _, probability, label = headline(whole)
            estimate = _Estimate(probability, stale=whole.get("stale", False))
        sent = self._sent[layout.estimator]
        if before := sent.get(entity):
            if abs(estimate.probability - before.probability) <= self._settings.deadband:
                estimate.probability = before.probability if estimate.state == before.state else estimate.probability
            if estimate.remaining and before.remaining and _is_near(estimate.remaining.median, before.remaining.median):
                estimate.remaining = before.remaining
            if estimate.epoch != before.epoch and layout.event_types:  # A reset, which need not come with an event.
                self.totals_due[layout.estimator].add(entity)
            if estimate == before or (estimate.stale and before.stale):
                return []
        elif entity in self._phantoms:
            return []
        sent[entity] = estimate
        update = layout.state_topic(entity), orjson.dumps(_shown(layout, estimate))
        if before:
            return [update]
        if layout.event_types:
            self.totals_due[layout.estimator].add(entity)
        return [self._announcement(layout, entity, label), update]

    def _announcement(self, layout: DeviceLayout, entity: str, label: str) -> Retained:
        identifier, reserved = layout.identifier(entity), self._echoes.reserved(layout, entity) if self._echoes else ()
        return self._config_topic(identifier), orjson.dumps(layout.device(entity, identifier, label, reserved))

    def _config_topic(self, identifier: str) -> str:
        return f"{self._settings.discovery_prefix}/device/{identifier}/config"


def _removal(config_topic: str, layout: DeviceLayout, entity: str) -> list[Retained]:
    topic = layout.state_topic(entity)
    return [(config_topic, b""), (topic, b"")] + [(f"{topic}/totals", b"")] * bool(layout.event_types)


def _is_near(seconds: float, shown: float) -> bool:
    return abs(seconds - shown) < max(_LEAST_SECONDS, _LEAST_SHARE * shown)


def _shown(layout: DeviceLayout, estimate: _Estimate) -> dict[str, Any]:
    shown: dict[str, Any] = {"state": layout.states.get(estimate.state or "")}
    shown["probability"] = round(100 * estimate.probability)
    shown |= {key: value for key in (*NAMED_INPUTS, "stale", "learning") if (value := getattr(estimate, key))}
    if remaining := estimate.remaining:
        shown["remaining"] = max(1, round(remaining.median / 60))
        shown["range"] = {"low": round(remaining.low / 60), "high": remaining.high and round(remaining.high / 60)}
    elif estimate.state in layout.rest_states:
        shown["remaining"] = 0
    return shown
