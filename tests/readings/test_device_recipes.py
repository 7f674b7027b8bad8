"""Each recipe in docs/devices.md reads a message in the shape that its family sends."""

import re
from pathlib import Path

import pytest
from pytest import approx

from tests.readings.reading import MESHTASTIC
from tests.support import START, replay

PAGE = (Path(__file__).parents[2] / "docs/devices.md").read_text()
RECIPES = dict(re.findall(r"^\| ([^|]+) \| `(topic: .*?)` \|", PAGE, re.MULTILINE))
NOW = "2027-01-15T08:00:00"
SAMPLES = {
    "Zigbee2MQTT": ("zigbee2mqtt/out/porch", {"illuminance": 20, "linkquality": 0}, "out%2Fporch"),
    "Tasmota": ("tele/dryer/SENSOR", {"Time": NOW, "ENERGY": {"Power": 20}}, "dryer"),
    "ESPHome": ("attic/sensor/co2/state", "20.0", "attic"),
    "Shelly Gen1": ("shellies/plug-1/relay/0/power", "20.00", "plug-1"),
    "Shelly Gen2": ("pump/events/rpc", {"params": {"ts": START, "switch:0": {"apower": 20}}}, "pump"),
    "The Things Stack": (
        "v3/farm@ttn/devices/well/up",
        {"received_at": NOW + ".123456789Z", "uplink_message": {"f_cnt": 3, "decoded_payload": {"level_cm": 20}}},
        "well",
    ),
    "ChirpStack 4": (
        "application/1/device/00ab/event/up",
        {"deduplicationId": "u", "time": NOW, "deviceInfo": {"deviceName": "fan"}, "object": {"current_a": 20.0}},
        "fan",
    ),
    "rtl_433": ("rtl_433/pi/events", {"time": NOW, "model": "T", "channel": 2, "id": 9, "humidity": 20}, "T-2-9"),
    "OwnTracks": ("owntracks/kim/tab", {"_type": "location", "tst": START, "batt": 20}, "kim-tab"),
    "Meshtastic": ("msh/US/PA/2/e/LongFast/!01", MESHTASTIC["public"], "77"),
    "ESPresense": ("espresense/devices/watch:kim/kitchen", {"distance": 20}, "watch:kim"),
    "Home Assistant statestream": ("ha/binary_sensor/door/state", "20", "door"),
}


VARIANTS = [
    ("Tasmota", "tele/dryer/SENSOR", {"ENERGY": {"Power": [20, 900]}}, "dryer"),
    ("rtl_433", "rtl_433/pi/events", {"time": NOW, "model": "T", "id": 9, "humidity": 20}, "T-0-9"),
]


def run(family, feed):
    config = f"""
        timezone: UTC
        estimators:
          e:
            kind: posterior
            evidence: each
            states: [at, above]
            inputs:
              v: {{{RECIPES[family]}, gaussian: {{at: {{mean: 20, sd: 1}}, above: {{mean: 22, sd: 1}}}}}}
    """
    return replay(config, feed)


@pytest.mark.parametrize(
    ("family", "topic", "payload", "entity"), [(family, *SAMPLES[family]) for family in SAMPLES | RECIPES] + VARIANTS
)
def test_recipe(family, topic, payload, entity):
    result = run(family, [(topic, payload)] * (2 if " id: " in RECIPES[family] else 1))
    assert result.last(f"e/{entity}")["probabilities"]["at"] == approx(0.880797, abs=1e-6)
    assert (result.rejections, result.counts["e", "bad_clock"]) == ([], 0)


@pytest.mark.parametrize(
    ("family", "topic", "payload"),
    [
        ("Zigbee2MQTT", "zigbee2mqtt/lamp/set", {"illuminance": 20}),
        ("ESPHome", "homeassistant/status", "offline"),
        ("Meshtastic", "msh/US/2/e/LongFast/!01", MESHTASTIC["waypoint"]),
    ],
)
def test_what_is_not_a_devices_report(family, topic, payload):
    result = run(family, [(topic, payload)])
    assert (result.publications, result.rejections, result.engine.take_changes()) == ([], [], [])
