"""Home Assistant's MQTT discovery."""

import re
from typing import Annotated

from pydantic import Field

from stream.config.base import Model
from stream.config.source import PlainTopic

OWN_DOMAINS = ("sensor", "binary_sensor", "event")
RESERVED_PREFIX = "beliefstream_"
"""Begins the entity ids of our sensors, if an input could otherwise read them back from `mqtt_statestream`."""
OWN_SENSOR = re.compile(rf"/({'|'.join(OWN_DOMAINS)})/{RESERVED_PREFIX}[^/]*/[^/]*$")


class HomeAssistant(Model):
    """The `home_assistant` section."""

    discovery_prefix: PlainTopic = "homeassistant"
    deadband: Annotated[float, Field(ge=0, lt=1)] = 0.02
    """How far a probability must move before it is sent, since every change is a row in its database."""
    estimators: list[str] | None = None
    """Those to announce. By default, all."""
