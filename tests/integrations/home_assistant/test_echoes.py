import pytest

from stream import parse_config
from stream.integrations.home_assistant.discovery import layouts_of
from stream.integrations.home_assistant.echoes import find_plain_ids, reads_back
from tests.examples import DOOR
from tests.support import replay


def config_on(topic):
    return parse_config({"home_assistant": True, "estimators": {"door": DOOR | {"topic": topic}}})


@pytest.mark.parametrize(
    ("topic", "expected"),
    [
        ("ha/binary_sensor/{entity}/state", True),
        ("home/ha/+/{entity}/state", True),
        ("ha/{entity...}/state", True),
        ("ha/binary_sensor/front/state", False),
        ("ha/light/{entity}/state", False),
        ("{entity}/sensor/co2/state", False),
        ("zigbee2mqtt/{entity...}", False),
    ],
)
def test_which_inputs_could_read_our_sensors(topic, expected):
    assert reads_back(config_on(topic)) == expected


def test_a_reserved_id_is_read_only_by_an_input_that_names_it():
    ours = "ha/binary_sensor/beliefstream_door_front/state"
    feed = [(ours, "on"), ("ha/binary_sensor/door_front/state", "on")]
    assert list(replay(config_on(DOOR["topic"]), feed).engine.estimators["door"].entities) == ["door_front"]
    assert list(replay(config_on(ours), feed).engine.estimators["door"].entities) == ["main"]


@pytest.mark.parametrize(
    ("real", "phantoms", "front"),
    [
        (["front"], [], "door_front"),
        (["front"], ["door_door_door_front", "door_door_front", "door_front"], "door_front"),
        (["front", "front_2"], ["door_front", "door_front_2"], "door_front"),
        (["front", "door_front"], [], "door_front_2"),
        (["front", "door_front"], ["door_door_front", "door_door_front_2", "door_front_2"], "door_front_2"),
    ],
)
def test_echoes_are_told_from_real_sensors_with_such_names(real, phantoms, front):
    config = config_on(DOOR["topic"])
    echoed = phantoms + [f"door_{name}" for name in phantoms if f"door_{name}" not in phantoms]
    found = find_plain_ids(layouts_of(config, config.home_assistant).values(), {"door": real + echoed})
    assert found.phantoms == sorted(echoed)
    assert ("door", "front", "state", f"binary_sensor/{front}") in found.sensors
