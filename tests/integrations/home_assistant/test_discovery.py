import re
from itertools import groupby

import orjson
import pytest

from stream import parse_config
from stream.integrations.home_assistant.discovery import Discovery
from tests.brokers import ServiceProcess, wait_for
from tests.examples import LOT, OVEN, PRESS, WRECK, config_of
from tests.support import replay

LAMP = LOT | {
    "states": ["off", "on"],
    "publish": "every",
    "inputs": {"glow": {"categorical": {"on": {"yes": 0.505, "no": 0.495}, "off": {"yes": 0.495, "no": 0.505}}}},
}


def discovered(estimator, feed):
    config = parse_config(config_of(estimator, home_assistant=True))
    messages = Discovery(config, config.home_assistant).follow(replay(config, feed).publications)
    return [(topic, payload and orjson.loads(payload)) for topic, payload in messages]


def test_an_hmm_is_a_device_with_an_enum_sensor_and_a_probability():
    (topic, device), (state_topic, state) = discovered(PRESS, [("press/Küche 1+", 6)])
    assert re.fullmatch(r"homeassistant/device/beliefstream_e_kuche_1_[0-9a-f]{12}/config", topic)
    assert (device["origin"]["name"], device["device"]["name"]) == ("beliefstream", "e Küche 1+")
    enum, probability = device["components"]["state"], device["components"]["probability"]
    assert (enum["platform"], enum["device_class"], enum["options"]) == ("sensor", "enum", ["idle", "warm", "run"])
    assert [each["topic"] for each in enum["availability"]] == ["beliefs/_status", state_topic]
    assert "default_entity_id" not in enum
    assert "unit_of_measurement" not in enum
    assert enum["unique_id"] != probability["unique_id"]
    assert state == {"state": "run", "probability": 75}


def test_an_input_that_goes_offline_is_named_though_the_estimate_hardly_moves():
    lamp = LAMP | {"evidence": "latest", "availability": "lot/{entity}/status"}
    *_, (_, before), (_, after) = discovered(lamp, [("lot/a", "yes"), ("lot/a/status", "offline")])
    assert ("offline" in before, after["offline"]) == (False, ["glow"])


def test_names_with_one_slug_are_different_devices():
    assert len({topic for topic, _ in discovered(PRESS, [("press/a b", 6), ("press/A-B", 6)])}) == 4


def test_a_search_shows_its_success():
    (_, device), (_, state) = discovered(WRECK, [("wreck/main", {"x": 0, "y": 0})])
    assert list(device["components"]) == ["probability"]
    assert 0 < state["probability"] < 50


def test_on_and_off_make_a_binary_sensor_whose_probability_has_a_deadband():
    (_, device), *updates = discovered(LAMP, [("lot/a", "no")] * 12 + [("lot/a", "yes")] * 14)
    assert device["components"]["state"]["platform"] == "binary_sensor"
    probabilities = [update["probability"] for _, update in updates]
    assert probabilities[:3] == [50, 47, 45]
    assert len(updates) <= 7
    assert updates[-1][1]["state"] == "on"


def test_an_expired_entity_is_removed():
    messages = discovered(PRESS | {"expire": "1min"}, [("press/a", 6), ("other", "", 100)])
    assert messages[2:] == [(topic, b"") for topic, _ in messages[:2]]


def test_a_stale_estimate_is_sent_once_though_its_belief_drifts():
    _, *updates = discovered(OVEN | {"publish": "every"}, [("oven/a", 6), ("other", "", 300)])
    assert ["stale" in update for _, update in updates].count(True) == 1
    assert updates[-1][1]["stale"]


@pytest.mark.parametrize(
    ("states", "options"),
    [(["None", "some"], ["none", "some"]), (["None", "none"], ["none_", "none"])],
)
def test_a_state_named_none_is_respelled(states, options):
    likelihood = {name: {"mean": mean, "sd": 1} for mean, name in enumerate(states)}
    estimator = LOT | {"states": states, "inputs": {"x": {"gaussian": likelihood}}}
    (_, device), (_, update) = discovered(estimator, [("lot/a", -3)])
    assert (device["components"]["state"]["options"], update["state"]) == (options, options[0])


def test_the_time_remaining_counts_down_in_few_steps():
    washer = PRESS | {"states": ["idle", "run"], "transitions": None, "window": None, "step": "30s"}
    washer |= {"dwell": {"idle": "10h", "run": {"mean": "2h", "sd": "5min"}}, "cycle": {"rest": "idle"}}
    washer["inputs"] = {"load": {"gaussian": {"idle": {"mean": 0, "sd": 1}, "run": {"mean": 6, "sd": 1}}}}
    feed = [("press/a", 6 * (600 <= second < 7800), second) for second in range(0, 8400, 10)]
    minutes = [key for key, _ in groupby(update["remaining"] for _, update in discovered(washer, feed)[1:])]
    assert minutes[0] == minutes[-1] == 0
    assert minutes[1] == pytest.approx(120, abs=3)
    assert minutes[1:] == sorted(minutes[1:], reverse=True)
    assert 15 < len(minutes) < 35


def test_a_device_of_the_last_release_is_removed_with_its_entity():
    config = parse_config(config_of(PRESS, home_assistant=True))
    old = {"availability_topic": "beliefs/_status", "state_topic": "beliefs/_home_assistant/e/a"}
    old = orjson.dumps(old | {"components": {"state": {"platform": "sensor"}}})
    discovery = Discovery(config, config.home_assistant)
    assert discovery.tidy("config", old, {"e": ["a"]}) == []
    assert discovery.tidy("config", old, {"e": []})[0] == ("config", b"")


def test_live_it_is_resent_at_birth_and_removed_with_its_estimator(tmp_path, mosquitto, client):
    def announcements():
        return [seen for topic, seen in list(client.seen.items()) if "/device/beliefstream_" in topic]

    foreign = "homeassistant/device/other/config"
    client.watch("homeassistant/device/+/config")
    client.send([(foreign, {"availability_topic": "x", "state_topic": "y/z"})], retain=True)
    top = {"broker": mosquitto.url, "home_assistant": True}
    with ServiceProcess(tmp_path, config_of(PRESS, **top)):
        client.send([("press/a", 6)])
        (seen,) = wait_for(announcements)
        before = len(seen)
        client.send([("homeassistant/status", "online")])
        wait_for(lambda: len(seen) > before)
        assert len(set(seen)) == 1
    with ServiceProcess(tmp_path, {"estimators": {"other": LOT}} | top):
        wait_for(lambda: seen[-1] == b"")
    assert len(client.seen[foreign]) == 1
