"""Turns Home Assistant's bayesian sensors into posteriors that give the same probability and the same on or off.

Its rules: an observation that holds weighs by its two probabilities, and one that does not by their complements,
unless its entity has other observations, in which case it says nothing. A lone range is open at both ends, and
ranges that share an entity include their upper end.
"""

import math
import re
from collections import Counter
from collections.abc import Container, Iterable
from dataclasses import dataclass, field
from typing import Any

from slugify import slugify

from stream.errors import BeliefstreamError
from stream.integrations.home_assistant.configuration import Configuration, YamlMapping
from stream.readings.fields import symbol, text


@dataclass
class Converted:
    """One bayesian sensor as an estimator, if it can be one, and what had to be left out."""

    name: str
    estimator: dict[str, Any] | None = None
    left_out: list[str] = field(default_factory=list)

    def observed(self) -> list[str]:
        """The ids of the entities that it reads."""
        inputs = self.estimator["inputs"].values() if self.estimator else ()
        return [".".join(each["topic"].split("/")[-3:-1]) for each in inputs]


def sending_automation(sensors: Iterable[Converted], base_topic: str, status_topic: str) -> dict[str, Any]:
    """Has Home Assistant send the present states, since `mqtt_statestream` sends only the changes after its start."""
    topic = f"{base_topic.rstrip('/')}/{{{{ repeat.item.replace('.', '/') }}}}/state"
    data = {"topic": topic, "payload": "{{ states(repeat.item) }}", "qos": 1, "retain": True}
    entities = sorted({entity for sensor in sensors for entity in sensor.observed()})
    return {
        "alias": "Send states to beliefstream",
        "mode": "queued",
        "triggers": [
            {"trigger": "mqtt", "topic": status_topic, "payload": "online"},
            {"trigger": "homeassistant", "event": "start"},
        ],
        "actions": [{"repeat": {"for_each": entities, "sequence": [{"action": "mqtt.publish", "data": data}]}}],
    }


def convert(configuration: Configuration, base_topic: str) -> list[Converted]:
    results: dict[str, Converted] = {}
    for sensor in configuration.bayesian_sensors():
        reader = _SensorReader(configuration, base_topic)
        title = reader.title(sensor)
        name = _unused(slugify(title, separator="_") or "unknown", results)
        results[name] = converted = Converted(name, left_out=reader.left_out)
        try:
            converted.estimator = {"kind": "posterior", "description": title} | reader.estimator(sensor)
        except BeliefstreamError as error:
            converted.left_out.append(f"{sensor.place}: the whole sensor is not convertible: {error}")
    return list(results.values())


def _unused(name: str, taken: Container[str], number: int = 1) -> str:
    while (candidate := name if number == 1 else f"{name}_{number}") in taken:
        number += 1
    return candidate


class _SensorReader:
    def __init__(self, configuration: Configuration, base_topic: str) -> None:
        self._configuration = configuration
        self._base_topic = base_topic.rstrip("/")
        self.left_out: list[str] = []

    def title(self, sensor: YamlMapping) -> str:
        try:
            return self._text(sensor, "name") if "name" in sensor else "Bayesian Binary Sensor"
        except BeliefstreamError as error:
            self.left_out.append(f"{sensor.place}: the name is left out: {error}")
            return "Bayesian Binary Sensor"

    def estimator(self, sensor: YamlMapping) -> dict[str, Any]:
        prior = self._probability(sensor, "prior")
        threshold = self._probability(sensor, "probability_threshold") if "probability_threshold" in sensor else 0.5
        observations = [each for each in self._configuration.items(sensor.get("observations")) if self._usable(each)]
        entities = [self._entity(observation) for observation in observations]
        sharing, inputs = Counter(entities), dict[str, dict[str, Any]]()
        for observation, entity in zip(observations, entities, strict=True):
            self._add_input(inputs, observation, entity, alone=sharing[entity] == 1)
        if not inputs:
            raise BeliefstreamError("it has no observation of a state or a number")
        return {
            "evidence": "latest",
            "require_all": True,
            "states": {"on": prior, "off": _complement(prior)},
            "threshold": {"on": threshold},
            "inputs": inputs,
        }

    def _usable(self, observation: Any) -> bool:
        if not isinstance(observation, YamlMapping):
            raise BeliefstreamError("an observation is not a mapping")
        if observation.get("platform") not in ("state", "numeric_state"):
            written = " ".join(str(observation.get("value_template", "")).split())
            why = f"this {observation.get('platform')} observation is not convertible: {written}"
        elif "prob_given_false" not in observation:
            why = f"the observation of {self._entity(observation)} has no prob_given_false, so Home Assistant skips it"
        else:
            return True
        self.left_out.append(f"{observation.place}: {why}")
        return False

    def _add_input(self, inputs: dict[str, dict[str, Any]], observation: YamlMapping, entity: str, alone: bool) -> None:
        if observation["platform"] == "state":
            family, outcome = "categorical", self._text(observation, "to_state")
            if symbol(outcome) is None or outcome == "*":
                self.left_out.append(f"{observation.place}: to_state {outcome!r} of {entity} is not convertible")
                return
        else:
            family, outcome = "bins", self._bin(observation, alone)
        chances = {
            "on": self._probability(observation, "prob_given_true"),
            "off": self._probability(observation, "prob_given_false"),
        }
        name = entity.replace(".", "_")
        # Observations of one entity share an input. Home Assistant refuses ranges that overlap.
        shared = inputs.get(name, {}).get(family)
        if not shared or symbol(outcome) in map(symbol, shared["on"]):
            shared = {"on": {}, "off": {}}
            keys: dict[str, Any] = {"topic": f"{self._base_topic}/{entity.replace('.', '/')}/state", family: shared}
            keys |= {} if alone else {"ignore": ["*"]}
            inputs[_unused(name, inputs)] = keys | {"unreadable": "missing"}
        for state, chance in chances.items():
            shared[state] |= {outcome: chance} | ({"*": _complement(chance)} if alone else {})

    def _bin(self, observation: YamlMapping, alone: bool) -> str:
        above, below = (
            text(self._number(observation, key)) if key in observation else "" for key in ("above", "below")
        )
        if above and below:
            return f"({above}, {below}{')' if alone else ']'}"
        if not (above or below):
            raise BeliefstreamError(f"the range at {observation.place} has neither above nor below")
        return f"> {above}" if above else f"{'<' if alone else '<='} {below}"

    def _entity(self, observation: YamlMapping) -> str:
        entity = self._text(observation, "entity_id").lower()
        if not re.fullmatch(r"\w+\.\w+", entity):
            raise BeliefstreamError(f"{entity!r} at {observation.place} is not an entity id")
        return entity

    def _text(self, block: YamlMapping, key: str) -> str:
        value = self._configuration.resolve(block.get(key))
        if not isinstance(value, str | int | float):
            raise BeliefstreamError(f"{key} at {block.place} is missing or is not a plain value")
        return str(value)

    def _number(self, block: YamlMapping, key: str) -> float:
        try:
            if math.isfinite(value := float(self._text(block, key))):
                return value
        except ValueError:
            pass
        raise BeliefstreamError(f"{key} at {block.place} is not a number")

    def _probability(self, block: YamlMapping, key: str) -> float:
        if not 0 <= (value := self._number(block, key)) <= 1:
            raise BeliefstreamError(f"{key} at {block.place} is not between 0 and 1")
        return value


def _complement(probability: float) -> float:
    return round(1 - probability, 15)
