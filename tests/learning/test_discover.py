import math
import subprocess
import sys

import numpy as np
import orjson
import pytest

from stream.config.loading import parse_config
from stream.learning.discovery import sample
from stream.readings.messages import Message
from stream.readings.times import iso_time
from tests.support import START, replay, run_command

TIMES = range(0, 36_000, 120)


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def is_on(time):
    return time % 7200 > 4800


def watts(time, size=900):
    return round((size if is_on(time) else 1) * (1 + 0.05 * math.sin(time)), 1)


def discover(messages, *arguments, status=0):
    with open("feed.jsonl", "wb") as file:
        for topic, payload, time in sorted(messages, key=lambda message: message[2]):
            file.write(orjson.dumps({"topic": topic, "payload": payload, "tst": START + time}) + b"\n")
    done = run_command("discover", "feed.jsonl", *arguments, status=status)
    return done.stderr if status else done.stdout


def only(messages):
    (estimator,) = parse_config(discover(messages)).estimators.values()
    return next(iter(estimator.sources().values()))


def test_a_home_gets_a_config_that_runs():
    rng, messages = np.random.default_rng(0), [("tele/washer/LWT", "Online", 0)]
    for time in TIMES:
        for plug, size in ("washer", 900), ("dryer", 2000), ("spare", 1):
            energy = {"Power": watts(time, size), "Current": watts(time, size) / 230, "Voltage": rng.normal(230, 2)}
            payload = {"Time": iso_time(START + time - 1), "ENERGY": energy | {"Meter": time / 100}}
            messages.append((f"tele/{plug}/SENSOR", payload, time))
        room = {
            "occupancy": is_on(time),
            "linkquality": 50 + 99 * is_on(time),
            "temperature": 20 + math.sin(time / 5e3),
        }
        messages += [("zigbee2mqtt/hall", room, time), ("hiss", rng.normal(), time)]
    text = discover(messages)
    estimators = parse_config(text).estimators
    assert list(estimators) == ["power", "occupancy"]
    power = estimators["power"]
    assert (power.topic, power.availability, power.time) == ("tele/{entity}/SENSOR", "tele/{entity}/LWT", "Time")
    assert power.learn and all(name in text for name in ("Voltage", "Meter", "Current", "linkquality", "hiss"))
    result = replay(parse_config(text), sorted(messages, key=lambda message: message[2]))
    assert not result.rejections
    assert [one["state"] for one in result.on("occupancy/hall/segments")][:4] == ["false", "true"] * 2
    assert sum(one["event"] == "finished" for one in result.on("power/dryer/events")) >= 3


def tags(time):
    listed = [
        {"id": f"Line1.{machine}.{measure}", "v": value, "q": True, "t": (START + time) * 1000}
        for machine in ("Saw", "Drill")
        for measure, value in (("Current", watts(time)), ("Temperature", 40 + time / 1e4))
    ]
    return {"values": listed[:: 1 if time % 240 else -1]}


@pytest.mark.parametrize(
    "send, wanted",
    [
        (lambda n, t: (f"plug/{n}", watts(t)), {"topic": "plug/{entity}", "field": None}),
        (lambda n, t: (f"{n}/sensor/power/state", watts(t)), {"topic": "{entity}/sensor/power/state"}),
        (lambda n, t: (f"ha/sensor/{n}_power/state", watts(t)), {"topic": "ha/sensor/{entity}_power/state"}),
        (
            lambda n, t: ("gateway", tags(t)),
            {"records": "values", "where": {"id": "Line1.{entity}.Current", "q": "true"}, "field": "v", "time": "t"},
        ),
        (lambda n, t: ("radio", {"model": "m", "id": n, "power": watts(t)}), {"topic": "radio", "entity": "{id}"}),
        (
            lambda n, t: ("senml", [{"bn": f"urn:dev:{n}:", "n": "current", "v": watts(t)}]),
            {"format": "senml", "where": {"n": "urn:dev:{entity}:current"}},
        ),
        (lambda n, t: ("telegraf", f"power,machine={n} v={watts(t)}"), {"format": "influx", "entity": "{machine}"}),
        (
            lambda n, t: (f"lora/{n}", {"samples": [{"t": START + t - ago, "amps": watts(t)} for ago in (60, 0)]}),
            {"topic": "lora/{entity}", "records": "samples", "time": "t"},
        ),
        (lambda n, t: (f"plug/{n}", {"power": watts(t), "time": START + t + 3600}), {"time": None}),
    ],
    ids=["bare", "esphome", "statestream", "gateway", "shared", "senml", "influx", "batches", "wrong clock"],
)
def test_like_devices_share_one_pattern(send, wanted):
    source = only([(*send(name, time), time) for time in TIMES for name in ("a", "b")])
    assert {key: getattr(source, key) for key in wanted} == wanted


def test_unlike_measures_are_not_taken_for_devices():
    messages = [(f"saw/{name}", value, t) for t in TIMES for name, value in (("power", watts(t)), ("voltage", 230))]
    assert only(messages).topic == "saw/power"


def test_an_idle_plug_is_chosen_by_name_and_nothing_else_is_guessed():
    assert "by its name alone" in discover([("tele/a/SENSOR", {"Power": 0, "Current": 0, "Voltage": 231}, 0)])
    refusal = discover([("attic", {"humidity": 50 + time / 1e4, "list": [1, 2]}, time) for time in TIMES], status=2)
    assert "nothing in 300 messages behaves like a state" in refusal and "attic list" in refusal


def test_what_devices_send_stays_text(monkeypatch):
    monkeypatch.setenv("SECRET", "sesame")
    odd = "a: ${SECRET}\n#b"
    text = discover([("t", {odd: watts(t), "x\ny: 1": 3, "mode": [odd, "[b"][is_on(t)]}, t) for t in TIMES])
    first, second = parse_config(text).estimators.values()
    assert next(iter(first.inputs.values())).field == odd and second.names == ("[b", odd.casefold())


def test_a_busy_broker_takes_bounded_memory(monkeypatch):
    monkeypatch.setattr(sample, "MOST_BYTES", 200_000)
    monkeypatch.setattr(sample, "MOST_TOPICS", 50)
    kept = sample.Sample("beliefs")
    for second in range(2000):
        quiet = [Message("quiet", b"1", second)] * (second % 100 == 0)
        kept.add([*quiet, *[Message("busy", b"1", second)] * 20, Message(f"new/{second}", b"1", second)])
    assert len(kept.topics) == 50 and sum(sum(own.sizes) for own in kept.topics.values()) <= 200_000
    assert len(kept.topics["quiet"].messages) == 20
    assert np.histogram([one.time for one in kept.topics["busy"].messages], 4, (0, 2000))[0].min() > 50


def test_it_listens_to_a_broker_and_writes_no_password(mosquitto, client):
    client.send([("tele/washer/SENSOR", {"Power": 0}), ("tele/washer/LWT", "Online")], retain=True)
    command = [sys.executable, "-m", "stream", "discover", "--broker", mosquitto.url.replace("//", "//me:sesame@")]
    text = subprocess.run([*command, "--seconds", "2"], capture_output=True, text=True, check=True).stdout
    assert "tele/{entity}/LWT" in text and "me:${MQTT_PASSWORD}@" in text and "sesame" not in text


@pytest.mark.parametrize(("spare", "column"), [(0, "machine"), (40, "Kone")])
def test_a_table_gets_a_config_for_its_columns(tmp_path, spare, column):
    rows = [["Time", column, *(f"spare{n}" for n in range(spare)), "Amps"]]
    for time in TIMES:
        for machine, size in ("saw", 900), ("drill", 300):
            rows.append([iso_time(START + time), machine, *["1"] * spare, str(watts(time, size)).replace(".", ",")])
    (tmp_path / "line.csv").write_text("Line 1\n" + "".join(";".join(row) + "\n" for row in rows))
    text = run_command("discover", "line.csv").stdout
    (estimator,) = parse_config(text).estimators.values()
    assert list(estimator.inputs) == ["Amps"]
    assert estimator.sources()["Amps"].entity == f"{{{column}}}"


def test_a_table_whose_times_are_not_found_names_the_option(tmp_path):
    (tmp_path / "line.csv").write_text("when,amps\n" + "".join(f"{START + time},{watts(time)}\n" for time in TIMES))
    assert "--time-column" in run_command("discover", "line.csv", status=2).stderr
    assert "amps" in parse_config(run_command("discover", "line.csv", "--time-column", "when").stdout).estimators


def test_home_assistants_history_is_read_as_statestream_would_send_it(tmp_path):
    rows = (f"sensor.{name}_power,{watts(t)},{iso_time(START + t)}\n" for name in ("washer", "dryer") for t in TIMES)
    (tmp_path / "history.csv").write_text("entity_id,state,last_changed\n" + "".join(rows))
    (estimator,) = parse_config(run_command("discover", "history.csv").stdout).estimators.values()
    assert [source.topic for source in estimator.sources().values()] == ["ha/sensor/{entity}_power/state"]


def test_dates_and_the_estimates_of_a_service_under_any_prefix_are_passed_over():
    messages = []
    for time in TIMES:
        started, state = iso_time(START + time // 7200 * 7200), ["off", "on"][is_on(time)]
        estimate = {"time": iso_time(START + time), "readings": 1, "revision": 1, "epoch": 1, "state": state}
        messages += [
            ("site/plugs/a/events", {"event": state}, time),
            ("site/_home_assistant/plugs/a", {"state": state}, time),
            ("site/plugs/a", estimate, time + 1),
            ("site/meter/a", {"power": watts(time), "started": started}, time),
        ]
    assert only(messages).topic == "site/meter/a"
