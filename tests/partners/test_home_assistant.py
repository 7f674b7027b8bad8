"""One real Home Assistant, broker and service for the module. The tests follow on from each other.

HOME_ASSISTANT_PYTHON names the Python that has Home Assistant. `make home-assistant` installs one.
"""

import json
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest
import yaml

from tests.brokers import Client, Mosquitto, Running, ServiceProcess, wait_for
from tests.examples import DOOR
from tests.support import run_command

PYTHON = Path(os.environ.get("HOME_ASSISTANT_PYTHON") or Path(__file__).parents[2] / ".venv-home-assistant/bin/python")
pytestmark = [
    pytest.mark.skipif(not PYTHON.exists(), reason="Home Assistant is not installed: run `make home-assistant`"),
    pytest.mark.xdist_group("HomeAssistant"),
]

WASHER = {
    "kind": "hmm",
    "topic": "plug/{entity}",
    "availability": "plug/{entity}/status",
    "states": ["None", "running"],
    "step": "0.2s",
    "dwell": {"None": "1h", "running": "30min"},
    "inputs": {
        "power": {
            "independent_after": "0.2s",
            "gaussian": {"None": {"mean": 0, "sd": 30}, "running": {"mean": 500, "sd": 30}},
        }
    },
    "cycle": {"rest": "None"},
    "alerts": {"silent": {"stale": True}, "it's {{ on }}": {"state": "running"}},
}
CHANCES = {"prob_given_true": 0.95, "prob_given_false": 0.05}
BAYESIAN = {
    "platform": "bayesian",
    "name": "In bed",
    "prior": 0.3,
    "observations": [
        {"platform": "state", "entity_id": "switch.lamp", "to_state": "off"} | CHANCES,
        {"platform": "numeric_state", "entity_id": "sensor.weight", "above": 40} | CHANCES,
        {"platform": "state", "entity_id": "switch.charger", "to_state": "on"} | CHANCES,
    ],
}
AT_START = {"switch.lamp": "off", "sensor.weight": "70", "switch.charger": "on"}
NOTE_EVENTS = {
    "triggers": [
        {
            "trigger": "event.received",
            "target": {"entity_id": "event.beliefstream_washer_a_event"},
            "options": {"event_type": ["started", "finished"]},
        }
    ],
    "mode": "queued",
    "actions": [{"event": "noted", "event_data": {"type": "{{ trigger.to_state.attributes.event_type }}"}}],
}


class Home(Running):
    """Calling it calls a method of `home_assistant_core.Core`."""

    def __init__(self, folder, port):
        self.log = folder / "core.log"
        (folder / "configuration.yaml").write_text("{}")
        with self.log.open("w") as log:
            command = [PYTHON, "-P", Path(__file__).with_name("home_assistant_core.py"), folder, str(port)]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            self.process = subprocess.Popen(command, stderr=log, text=True, **pipes)

    def __call__(self, *request):
        print(json.dumps(request), file=self.process.stdin, flush=True)
        answer = self.process.stdout.readline()
        assert answer, self.log.read_text()[-3000:]
        return json.loads(answer)

    def shows(self, **expected):
        """Waits for these states of our sensors, each named without its domain and prefix. None is for no sensor."""

        def found():
            time.sleep(0.05)
            states = self("states").items()
            ours = {name.partition(".beliefstream_")[2]: each["state"] for name, each in states}
            return {name: ours.get(name) for name in expected}

        try:
            wait_for(lambda: found() == expected)
        except TimeoutError:
            assert found() == expected, (self("states"), self("complaints"))

    def has_noted(self, *types):
        wait_for(lambda: time.sleep(0.05) or len(self("noted")) >= len(types), what=f"the events {types}")
        assert [each["type"] for each in self("noted")] == list(types)

    def stop(self):
        self.process.kill()
        self.process.communicate()


class Site:
    def __init__(self, folder, broker, client, home):
        self.client, self.home = client, home
        (file := folder / "bayesian.yaml").write_text(json.dumps([BAYESIAN]))
        command = "import", "home-assistant", file, "--base-topic", "ha"
        self.imported = yaml.load(run_command(*command).stdout, yaml.BaseLoader)["estimators"]
        (automation,) = yaml.safe_load(run_command(*command, "--automation").stdout)
        self.settings = {
            "mqtt_statestream": {"base_topic": "ha"},
            "binary_sensor": [BAYESIAN],
            "event": {},
            "automation": [NOTE_EVENTS, automation | {"initial_state": False}],
        }
        client.watch("beliefs/#", "ha/#", "homeassistant/status")
        # At first no input could read our sensors back, so the door gets a plain id, as the last release gave it.
        self.config = {"broker": broker.url, "dashboard": False, "home_assistant": True}
        door = DOOR | {"topic": "ha/binary_sensor/front/state", "entity": "front"}
        self.service = ServiceProcess(folder, self.config | {"estimators": {"door": door}})

    def start_home(self):
        births = self.client.seen["homeassistant/status"].count(b"online")
        self.home("start", self.settings, AT_START)
        wait_for(lambda: self.client.seen["homeassistant/status"].count(b"online") > births, what="its birth")

    def reload(self, washer=WASHER):
        estimators = {"door": DOOR, "washer": washer} | self.imported
        self.service.file.write_text(json.dumps(self.config | {"estimators": estimators}))
        before = len(self.service.logged("config reloaded"))
        self.service.process.send_signal(signal.SIGHUP)
        wait_for(lambda: self.service.logged("config reloaded")[before:], what="the reload")

    def power(self, watts, event):
        def events():
            return [each["event"] for each in self.client.on("beliefs/washer/a/events")].count(event)

        before = events()
        self.client.send([("plug/a", watts)])
        wait_for(lambda: events() > before, what=event)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    with Mosquitto(folder) as broker, Client(broker.port) as client, Home(folder, broker.port) as home:
        site = Site(folder, broker, client, home)
        with site.service:
            site.start_home()
            yield site


def test_our_sensors_are_not_read_back_and_those_with_plain_ids_keep_them(site):
    home, client = site.home, site.client
    home("set", "binary_sensor.front", "on")
    wait_for(lambda: b"on" in client.seen["ha/binary_sensor/door_front/state"])
    site.reload()
    home("set", "binary_sensor.back", "on")
    home("set", "binary_sensor.front", "off")
    wait_for(lambda: b"on" in client.seen["ha/binary_sensor/beliefstream_door_back/state"])
    wait_for(lambda: b"off" in client.seen["ha/binary_sensor/door_front/state"])
    home("set", "binary_sensor.back", "off")  # It queues behind those echoes.
    home.shows(door_back="off", door_back_probability="10")
    assert doors(client) == {"front", "back"}


def doors(client):
    """Home Assistant's own bayesian sensor is a binary sensor too."""
    return {topic.split("/")[2] for topic in list(client.seen) if topic.startswith("beliefs/door/")} - {"in_bed"}


def test_an_import_gives_no_answer_until_it_has_heard_every_input(site):
    home = site.home
    home("set", "switch.lamp", "on")
    estimate = site.client.estimate("beliefs/in_bed/main")
    assert (estimate["stale"], estimate["unheard"]) == (True, ["sensor_weight", "switch_charger"])
    home.shows(in_bed="unavailable", in_bed_probability="unavailable")
    home("service", "automation", "turn_on", {"entity_id": "automation.send_states_to_beliefstream"})
    site.service.stop()
    site.service.start()
    theirs = home("states")["binary_sensor.in_bed"]
    assert theirs["state"] == "on"
    home.shows(in_bed="on", in_bed_probability=str(round(100 * theirs["probability"])))


def test_a_cycle_with_its_events_alert_time_and_count(site):
    home = site.home
    site.power(500, "started")  # The first event comes with the device itself.
    home.shows(washer_a="running", washer_a_it_s_on="on", washer_a_time_remaining="21", washer_a_cycles="0")
    home.has_noted("started")
    site.power(0, "finished")
    home.shows(washer_a="none", washer_a_it_s_on="off", washer_a_time_remaining="0", washer_a_cycles="1")
    home.has_noted("started", "finished")


def test_a_stale_entity_is_unavailable_but_for_its_alerts(site):
    site.client.send([("plug/a/status", "offline")])
    site.home.shows(washer_a="unavailable", washer_a_probability="unavailable", washer_a_silent="on")
    site.client.send([("plug/a/status", "online"), ("plug/a", 0)])
    site.home.shows(washer_a="none", washer_a_silent="off")


def test_all_is_right_after_the_service_is_killed_and_events_are_repeated(site):
    site.power(500, "started")
    site.home.has_noted("started", "finished", "started")
    site.service.kill()
    site.home.shows(washer_a="unavailable", washer_a_cycles="unavailable")
    site.client.send([("beliefs/washer/a/events", each) for each in site.client.on("beliefs/washer/a/events")])
    site.service.start()
    site.home.shows(washer_a="running", washer_a_it_s_on="on", washer_a_cycles="1")
    site.home.has_noted("started", "finished", "started")


def test_a_cycle_that_ends_while_home_assistant_restarts_fires_once(site):
    site.home("stop")
    wait_for(lambda: site.client.seen["homeassistant/status"][-1] == b"offline")
    site.power(0, "finished")
    site.start_home()
    site.home.shows(washer_a="none", washer_a_it_s_on="off", washer_a_cycles="2")
    site.home.has_noted("started", "finished", "started", "finished")


def test_an_event_that_comes_as_it_shuts_down_fires_once_though_the_service_restarts_too(site):
    site.home("stop", False)
    site.power(500, "started")
    site.home("hang_up")
    wait_for(lambda: site.client.seen["homeassistant/status"][-1] == b"offline")
    site.service.stop()
    site.service.start()
    site.start_home()
    site.home.has_noted(*["started", "finished"] * 2, "started")


def test_an_alert_that_leaves_the_config_leaves_home_assistant(site):
    site.reload(WASHER | {"alerts": {"silent": {"stale": True}}})
    site.home.shows(washer_a_it_s_on=None, washer_a_silent="off", washer_a_cycles="2")


def test_in_the_end_nothing_was_read_back_or_complained_of(site):
    assert doors(site.client) == {"front", "back"}
    assert "binary_sensor.door_front" in site.home("states")
    at_its_restart = "Error returned from MQTT server: The connection was lost."
    assert set(site.home("complaints")) <= {at_its_restart}
