import random

import orjson
import pytest
from pytest import approx

from stream.integrations.home_assistant.configuration import Configuration
from tests.support import as_messages, replay, run_command

VALUES = ["on", "off", "away", "0", "5", "7.5", "10", "12", "20", "unknown", "unavailable", "broken"]


def imported(folder, text, status=0):
    (folder / "configuration.yaml").write_text(text)
    return run_command("import", "home-assistant", folder / "configuration.yaml", "--base-topic", "ha/", status=status)


def holds(observation, value, shared):
    """Home Assistant's rules, one observation at a time: True, False, or None for skipped."""
    if value in (None, "unknown", "unavailable"):
        return None
    if observation["platform"] == "state":
        result = value == observation["to_state"]
    elif not value[0].isdigit():
        return None
    else:
        low, high = observation.get("above", -1e9), observation.get("below", 1e9)
        result = low < float(value) < high or (shared and float(value) == high)
    return None if shared and not result else result


def expected_probability(sensor, states):
    on, off = sensor["prior"], 1 - sensor["prior"]
    entities = [observation["entity_id"] for observation in sensor["observations"]]
    for each in sensor["observations"]:
        result = holds(each, states.get(each["entity_id"]), entities.count(each["entity_id"]) > 1)
        if result is not None:
            on *= each["prob_given_true"] if result else 1 - each["prob_given_true"]
            off *= each["prob_given_false"] if result else 1 - each["prob_given_false"]
    return on / (on + off)


def random_sensor(rng):
    tests = [{"platform": "state", "to_state": state} for state in ("on", "off", "away", "on")]
    tests += [{"platform": "numeric_state"} | ends for ends in ({"below": 5}, {"above": 5, "below": 10}, {"above": 12})]
    observations = [
        test
        | {"entity_id": f"sensor.{name}"}
        | {key: rng.randint(1, 99) / 100 for key in ("prob_given_true", "prob_given_false")}
        for name in "abc"
        for test in rng.sample(tests, rng.choice([1, 1, 2, 4]))
    ]
    numbers = {"prior": rng.randint(1, 99) / 100, "probability_threshold": rng.choice([0.2, 0.5, 0.85])}
    return {"platform": "bayesian", "name": "Küche in use", "observations": observations} | numbers


@pytest.mark.parametrize("seed", range(25))
def test_the_same_probability_and_the_same_on_or_off(tmp_path, seed):
    rng = random.Random(seed)
    sensor = random_sensor(rng)
    config = imported(tmp_path, orjson.dumps({"binary_sensor": [sensor]}).decode()).stdout
    result, states = replay(config, [("ha/sensor/a/state", "unknown")], finish=False), {}
    for second in range(1, 40):
        name, value = rng.choice("abc"), rng.choice(VALUES)
        states[f"sensor.{name}"] = value
        result.add(result.engine.process(as_messages([(f"ha/sensor/{name}/state", value, second)])))
        estimate, expected = result.engine.estimate("kuche_in_use", "main"), expected_probability(sensor, states)
        assert estimate["probabilities"]["on"] == approx(expected)
        assert (estimate["state"] == "on") == (expected >= sensor["probability_threshold"])
        unheard = [f"sensor_{name}" for name in "bc" if f"sensor.{name}" not in states]
        assert sorted({name[: len("sensor_a")] for name in estimate.get("unheard", [])}) == unheard
        if unheard:
            assert estimate["stale"]
        elif "missing" not in estimate:
            assert "stale" not in estimate
    assert result.rejections == []


def test_a_probability_exactly_at_the_threshold_is_on(tmp_path):
    config = imported(tmp_path, SENSOR.replace("!secret prior", "0.3\n  probability_threshold: 0.3")).stdout
    assert replay(config, [("ha/light/desk/state", "unknown")]).last("bayesian_binary_sensor/main")["state"] == "on"


SENSOR = """\
- platform: bayesian
  prior: !secret prior
  observations:
    - {platform: state, entity_id: light.desk, to_state: on, prob_given_true: 0.8, prob_given_false: 0.4}
    - platform: template
      value_template: >
        {{ now().hour
           > 22 }}
      prob_given_true: 0.9
      prob_given_false: 0.1
"""


def test_includes_packages_secrets_and_templates(tmp_path):
    for folder in "sensors", "packages":
        (tmp_path / folder).mkdir()
    (tmp_path / "secrets.yaml").write_text("prior: 0.2\npassword: hunter2\n")
    (tmp_path / "sensors/desk.yaml").write_text(SENSOR + "- {platform: ping, host: !secret absent}\n")
    (tmp_path / "packages/more.yaml").write_text("binary_sensor: !include ../sensors/desk.yaml\n")
    done = imported(
        tmp_path,
        "homeassistant:\n  packages: !include_dir_named packages\n"
        "mqtt: {password: !secret password}\nautomation: !include not-copied.yaml\n"
        "binary_sensor: !include_dir_merge_list sensors\nbinary_sensor 2: !include gone.yaml\n",
    )
    result = replay(done.stdout, [("ha/light/desk/state", "on")])
    for name in "bayesian_binary_sensor", "bayesian_binary_sensor_2":
        assert result.last(f"{name}/main")["probabilities"]["on"] == approx(1 / 3)
    for text in done.stdout, done.stderr:
        assert text.count("desk.yaml:5: this template observation is not convertible: {{ now().hour > 22 }}") == 2
        assert "gone.yaml" in text
        assert "hunter2" not in text


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("sensor: []", "no bayesian sensor"),
        ("a: [", "configuration.yaml:1: not valid YAML"),
        (SENSOR, "the secret prior is in no secrets.yaml"),
        (SENSOR.replace("!secret prior", "1.5"), "not between 0 and 1"),
        ("binary_sensor: !include loop.yaml", "circle"),
    ],
    ids=range(5),
)
def test_what_cannot_be_converted_says_why(tmp_path, text, words):
    (tmp_path / "loop.yaml").write_text("!include loop.yaml")
    assert words in imported(tmp_path, text, status=2).stderr


def test_nested_merges_cost_no_more_than_their_text(tmp_path):
    levels = [f"l{n + 1}: &l{n + 1} {{<<: [{', '.join([f'*l{n}'] * 40)}], name: l{n + 1}}}\n" for n in range(12)]
    file = tmp_path / "configuration.yaml"
    file.write_text("l0: &l0 {platform: bayesian}\n" + "".join(levels) + "binary_sensor: [*l12]")
    assert list(Configuration(file).bayesian_sensors()) == [{"platform": "bayesian", "name": "l12"}]
