"""Keeps our own sensors from coming back as readings, through Home Assistant's `mqtt_statestream`.

If a config has inputs that would read them, new sensors ask for entity ids with a reserved prefix, which the router
passes over. Those that were announced before then have plain ids, and users' automations name them. So they keep
their ids, which are worked out once and kept in the store.
"""

from collections.abc import Collection, Iterable, Mapping
from itertools import count

import msgspec

from stream.config.home_assistant import OWN_DOMAINS
from stream.config.root import Config
from stream.integrations.home_assistant.devices import DeviceLayout
from stream.readings.messages import Message
from stream.readings.topics import TopicPattern


class PlainIds(msgspec.Struct):
    """What had been announced when the config first had an input that could read it back."""

    sensors: list[tuple[str, str, str, str]] = []
    """Each one's estimator, entity and component, and its `domain/object_id`."""
    phantoms: list[str] = []
    """The entities that only exist because such a sensor was read back."""


def _topics(config: Config) -> list[str]:
    return [source.topic or "" for each in config.estimators.values() for source in each.sources().values()]


def reads_back(config: Config) -> bool:
    """Whether an input would match `<base>/<domain>/<object id>/state` for sensors that it does not name."""
    for topic in _topics(config):
        levels = TopicPattern(topic).levels
        if topic.endswith("/state") and levels[-1] == "#":
            return True
        if len(levels) > 3 and levels[-3] in ("+", *OWN_DOMAINS) and levels[-2] == "+" and levels[-1] in ("+", "state"):
            return True
        if len(levels) > 2 and levels[-2] in OWN_DOMAINS and levels[-1] == "#":
            return True
    return False


def find_plain_ids(layouts: Iterable[DeviceLayout], entities: Mapping[str, Collection[str]]) -> PlainIds:
    """An entity that has the id of one of our sensors is either its echo, or a real sensor that had the id first.

    An echo is announced in its turn, and has an echo itself. If a real sensor has the id, ours has a number after it.
    """
    names = {name for each in entities.values() for name in each}
    sensors = [
        (layout.estimator, entity, key, component["platform"], layout.object_id(entity, key))
        for layout in layouts
        for entity in entities[layout.estimator]
        for key, component in layout.components.items()
    ]
    echoed = {entity for _, entity, _, _, wanted in sensors if wanted in names}
    unclaimed = names - {wanted for *_, wanted in sensors}
    found, phantoms = PlainIds(), set[str]()
    for estimator, entity, key, domain, wanted in sorted(sensors, key=lambda sensor: len(sensor[1])):
        ours = wanted
        for number in count(2):
            following = f"{wanted}_{number}"
            if ours not in names or (following not in unclaimed and (entity in phantoms or ours in echoed)):
                break
            ours = following
        phantoms |= {ours} & names
        found.sensors.append((estimator, entity, key, f"{domain}/{ours}"))
    found.phantoms = sorted(phantoms)
    return found


class Echoes:
    """For a config that `reads_back`."""

    def __init__(self, config: Config, plain: PlainIds) -> None:
        self.phantoms = set(plain.phantoms)
        self._plain = {sensor[:3] for sensor in plain.sensors}
        # An input that names one of our sensors means to read it.
        self._ids = {sensor[3] for sensor in plain.sensors} - set(map(_sensor_of, _topics(config)))

    def reserved(self, layout: DeviceLayout, entity: str) -> list[str]:
        """The components that are to have the reserved prefix."""
        return [key for key in layout.components if (layout.estimator, entity, key) not in self._plain]

    def without(self, messages: list[Message]) -> list[Message]:
        return [each for each in messages if _sensor_of(each.topic) not in self._ids] if self._ids else messages


def _sensor_of(topic: str) -> str:
    return "/".join(topic.rsplit("/", 3)[1:-1])
