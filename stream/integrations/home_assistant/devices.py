"""What an entity looks like in Home Assistant: a device, its components, and the topics that they read."""

from collections.abc import Container, Iterable
from hashlib import sha256
from importlib.metadata import version
from typing import Any

from slugify import slugify

from stream.config.discrete import DiscreteConfig
from stream.config.home_assistant import RESERVED_PREFIX
from stream.config.root import Config
from stream.integrations.home_assistant.relay import LONGEST_WAIT
from stream.readings.topics import encode_level

Component = dict[str, Any]

NAMED_INPUTS = ("offline", "quiet", "rejecting")
_STATE_ATTRIBUTES = ", ".join(f"'{key}': value_json.get('{key}', [])" for key in NAMED_INPUTS)
_ORIGIN = {"name": "beliefstream", "sw_version": version("beliefstream")}
_RESPELLED = {"None": "none", "unavailable": "Unavailable"}
"""Home Assistant would take these states for the lack of one."""


def slug(name: str) -> str:
    """As Home Assistant makes an entity id from a name."""
    return slugify(name, separator="_")


def state_root(config: Config) -> str:
    return f"{config.prefix}/_home_assistant/"


class DeviceLayout:
    """The same for all of one estimator's entities."""

    def __init__(self, config: Config, estimator: str) -> None:
        own = config.estimators[estimator]
        self.estimator, self._kind, self._status_topic = estimator, own.kind, config.status_topic
        self._root = f"{state_root(config)}{estimator}/"
        discrete = own if isinstance(own, DiscreteConfig) else None
        self.states = _spellings(discrete.names if discrete else ())
        """Each with the word that stands for it in Home Assistant."""
        self.is_binary = sorted(self.states) == ["off", "on"]
        self.rest_states = discrete.rest_states() if discrete else []
        self.alerts = list(discrete.alerts) if discrete else []
        self.event_types = ["started", "finished"] * bool(self.rest_states) + ["alert"] * bool(self.alerts)
        self.components = self._estimate_components() | self._event_components()
        """Their `state_topic` is what follows the entity's own."""

    def _estimate_components(self) -> dict[str, Component]:
        probability = {"name": "Probability", "unit_of_measurement": "%", "state_class": "measurement"}
        found: dict[str, Component] = {"probability": {"platform": "sensor"} | probability}
        if self.is_binary:
            found["state"] = {"platform": "binary_sensor", "name": None, "payload_on": "on", "payload_off": "off"}
        elif self.states:
            options = list(self.states.values())
            found["state"] = {"platform": "sensor", "name": None, "device_class": "enum", "options": options}
        if self.states:
            attributes = f"{{{_STATE_ATTRIBUTES}, 'learning': 'learning' in value_json}}"
            found["state"]["json_attributes_template"] = _template(f"{attributes} | tojson")
        if self.rest_states:
            found["remaining"] = {
                "platform": "sensor",
                "name": "Time remaining",
                "device_class": "duration",
                "unit_of_measurement": "min",
                "suggested_display_precision": 0,
                "json_attributes_template": _template("value_json.get('range', {}) | tojson"),
            }
        for key, component in found.items():
            component |= {"state_topic": "", "value_template": _template(f"value_json.get('{key}')")}
        return found

    def _event_components(self) -> dict[str, Component]:
        found: dict[str, Component] = {}
        if self.event_types:
            found["event"] = {"platform": "event", "name": "Event", "event_types": self.event_types}
            found["event"]["state_topic"] = "/event"
            # Only a recent number is a repeat, so a clock that was once far ahead cannot silence the entity for good.
            behind = "(state_attr(entity_id, 'number') or 0) - value_json.number"
            found["event"]["value_template"] = _template(f"'' if 0 <= {behind} <= {2000 * LONGEST_WAIT} else value")
        if self.rest_states:
            found["cycles"] = {"platform": "sensor", "name": "Cycles", "state_class": "total_increasing"}
            found["cycles"] |= {"state_topic": "/totals", "value_template": _template("value_json.cycles")}
        for name in self.alerts:
            key = alert_key(name)
            found[key] = {"platform": "binary_sensor", "name": name, "device_class": "problem"}
            test = f"'ON' if '{key}' in value_json.alerts else 'OFF'"
            found[key] |= {"state_topic": "/totals", "value_template": _template(test)}
        return found

    def state_topic(self, entity: str) -> str:
        return self._root + encode_level(entity)

    def identifier(self, entity: str) -> str:
        # The slug is for people. The digest tells apart names that it makes equal.
        digest = sha256(self.state_topic(entity).encode()).hexdigest()[:12]
        return f"beliefstream_{slugify(f'{self.estimator} {entity}', separator='_', max_length=60)}_{digest}"

    def _name(self, entity: str) -> str:
        return self.estimator if entity == "main" else f"{self.estimator} {entity}"

    def object_id(self, entity: str, key: str) -> str:
        """What Home Assistant calls a component, after the domain, unless it is told otherwise."""
        return slug(f"{self._name(entity)} {self.components[key]['name'] or ''}")

    def device(self, entity: str, identifier: str, label: str, reserved: Container[str]) -> dict[str, Any]:
        """The `reserved` components ask for entity ids that are never read back."""
        topic, components = self.state_topic(entity), {}
        online = {"topic": self._status_topic}
        informed = {"topic": topic, "value_template": "{{ 'offline' if 'stale' in value_json else 'online' }}"}
        for key, shared in self.components.items():
            own = components[key] = shared | {"unique_id": f"{identifier}_{key}"}
            own["state_topic"] = topic + shared["state_topic"]
            if "json_attributes_template" in shared:
                own["json_attributes_topic"] = topic
            if not shared["state_topic"]:
                own["availability"], own["availability_mode"] = [online, informed], "all"
            elif key != "event":  # To become available again is a change of state, which would fire automations.
                own["availability"] = [online]
            if key in reserved:
                own["default_entity_id"] = f"{shared['platform']}.{RESERVED_PREFIX}{self.object_id(entity, key)}"
        components["probability"]["name"] = label
        about = {"name": self._name(entity), "manufacturer": "beliefstream", "model": self._kind}
        device = {"identifiers": [identifier]} | about
        return {"device": device, "origin": _ORIGIN, "components": components, "state_topic": topic}


def alert_key(name: str) -> str:
    """An alert's name may be any text, which must stay out of ids and templates."""
    return f"alert_{sha256(name.encode()).hexdigest()[:12]}"


def _template(expression: str) -> str:
    return f"{{{{ {expression} }}}}"


def _spellings(states: Iterable[str]) -> dict[str, str]:
    words = {state: state for state in states}
    for state in words.keys() & _RESPELLED:
        words[state] = _RESPELLED[state]
        while words[state] in words:
            words[state] += "_"
    return words
