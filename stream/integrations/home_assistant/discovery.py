"""Announces each entity to Home Assistant as a device, and keeps a calm copy of its estimate there.

Every change of a Home Assistant sensor is a row in its database. So its sensors read a topic of their own, on which
the probability is rounded and moves only by more than a deadband.
"""

from collections.abc import Container, Iterable, Mapping
from hashlib import sha256
from importlib.metadata import version
from typing import Any

import orjson
from slugify import slugify

from stream.config.home_assistant import HomeAssistant
from stream.config.root import Config
from stream.estimators.kinds import headline
from stream.estimators.output import Publication
from stream.readings.topics import decode_level, encode_level

Retained = tuple[str, bytes]

_SILENCES = ("offline", "quiet")
_ATTRIBUTES = "{{ {'offline': value_json.get('offline', []), 'quiet': value_json.get('quiet', [])} | tojson }}"


class Discovery:
    """Works out what to publish, all of it retained. It does no I/O."""

    def __init__(self, config: Config, settings: HomeAssistant) -> None:
        self._config = config
        self._settings = settings
        self._estimators = set(settings.estimators or config.estimators)
        self._state_topics = f"{config.prefix}/_home_assistant/"
        self._origin = {"name": "beliefstream", "sw_version": version("beliefstream")}
        self._sent: dict[tuple[str, str], tuple[dict[str, Any], float]] = {}
        self.birth_topic = f"{settings.discovery_prefix}/status"
        self.announcements = f"{settings.discovery_prefix}/device/+/config"

    def forget(self) -> None:
        """Has each entity announced again with its next estimate."""
        self._sent.clear()

    def follow(self, publications: Iterable[Publication]) -> list[Retained]:
        messages: list[Retained] = []
        for publication in publications:
            if publication.kind == "estimate" and publication.estimator in self._estimators:
                key = publication.estimator, publication.entity
                if publication.payload:
                    messages += self._update(key, orjson.loads(publication.payload))
                else:
                    self._sent.pop(key, None)
                    messages += self._removal(*key)
        return messages

    def clear_if_gone(self, announcement: bytes, entities: Mapping[str, Container[str]]) -> list[Retained]:
        """Removes a device that this service once announced, if its entity or estimator is no more."""
        try:
            device = orjson.loads(announcement)
            ours = device["availability_topic"] == self._config.status_topic
            estimator, level = device["state_topic"].removeprefix(self._state_topics).split("/")
        except (ValueError, KeyError, TypeError, AttributeError):
            return []  # another program's
        if not ours or (estimator in self._estimators and decode_level(level) in entities[estimator]):
            return []
        return self._removal(estimator, decode_level(level))

    def _update(self, key: tuple[str, str], estimate: dict[str, Any]) -> list[Retained]:
        states = list(estimate.get("probabilities", ()))
        words = {"state": estimate.get("state")} | {key: estimate[key] for key in _SILENCES if key in estimate}
        _, probability, label = headline(estimate)
        if _is_binary(states):
            probability = estimate["probabilities"]["on"]
        sent = self._sent.get(key)
        if sent and sent[0] == words and abs(sent[1] - probability) <= self._settings.deadband:
            return []
        self._sent[key] = words, probability
        update = self._state_topic(*key), orjson.dumps(words | {"probability": round(100 * probability)})
        if sent:
            return [update]
        return [(self._config_topic(*key), orjson.dumps(self._device(*key, states, label))), update]

    def _device(self, estimator: str, entity: str, states: list[str], label: str) -> dict[str, Any]:
        components: dict[str, dict[str, Any]] = {
            "probability": {
                "platform": "sensor",
                "name": label,
                "unit_of_measurement": "%",
                "state_class": "measurement",
            }
        }
        if _is_binary(states):
            components["state"] = {"platform": "binary_sensor", "name": None, "payload_on": "on", "payload_off": "off"}
        elif states:
            components["state"] = {"platform": "sensor", "name": None, "device_class": "enum", "options": states}
        if states:
            components["state"]["json_attributes_topic"] = self._state_topic(estimator, entity)
            components["state"]["json_attributes_template"] = _ATTRIBUTES
        identifier = self._identifier(estimator, entity)
        for name, component in components.items():
            component |= {"unique_id": f"{identifier}_{name}", "value_template": f"{{{{ value_json.{name} }}}}"}
        return {
            "device": {
                "identifiers": [identifier],
                "name": estimator if entity == "main" else f"{estimator} {entity}",
                "manufacturer": "beliefstream",
                "model": self._config.estimators[estimator].kind,
            },
            "origin": self._origin,
            "components": components,
            "state_topic": self._state_topic(estimator, entity),
            "availability_topic": self._config.status_topic,
        }

    def _removal(self, estimator: str, entity: str) -> list[Retained]:
        return [(self._config_topic(estimator, entity), b""), (self._state_topic(estimator, entity), b"")]

    def _state_topic(self, estimator: str, entity: str) -> str:
        return f"{self._state_topics}{estimator}/{encode_level(entity)}"

    def _config_topic(self, estimator: str, entity: str) -> str:
        return f"{self._settings.discovery_prefix}/device/{self._identifier(estimator, entity)}/config"

    def _identifier(self, estimator: str, entity: str) -> str:
        # The slug is for people. The digest tells apart names that it makes equal.
        digest = sha256(self._state_topic(estimator, entity).encode()).hexdigest()[:12]
        return f"beliefstream_{slugify(f'{estimator} {entity}', separator='_', max_length=60)}_{digest}"


def _is_binary(states: list[str]) -> bool:
    return sorted(states) == ["off", "on"]
