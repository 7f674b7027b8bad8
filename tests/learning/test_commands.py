import os
import re
from pathlib import Path

import numpy as np
import orjson
import pytest
from sklearn import metrics

import stream
from stream.learning.editing import block
from stream.readings.times import iso_time
from stream.store.database import Store
from stream.store.durable_engine import DurableEngine
from stream.store.journal import Entry
from tests.support import START, as_messages, replay, run_command

PLUG = """\
# my plug
timezone: UTC
estimators:
  plug:
    kind: hmm
    topic: plug/{entity}
    states: [off, on]
    step: 10s
    inputs:
      power: {}  # watts
"""
ROOM = """\
estimators:
  room:
    kind: posterior
    topic: motion
    evidence: latest
    states: [out, in]
    inputs:
      motion: {}
"""


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(config, messages):
    with open("config.yaml", "w") as file:
        file.write(config if isinstance(config, str) else orjson.dumps({"estimators": {"e": config}}).decode())
    with open("feed.jsonl", "wb") as file:
        for topic, payload, time in sorted(messages, key=lambda message: message[2]):
            file.write(orjson.dumps({"topic": topic, "payload": payload, "tst": START + time}) + b"\n")


def fit(*arguments):
    run_command("fit", "config.yaml", "feed.jsonl", "-o", "fitted.yaml", *arguments)
    return next(iter(stream.load_config("fitted.yaml").estimators.values()))


def evaluate(config, *arguments):
    printed = run_command("evaluate", config, "feed.jsonl", "--json", *arguments).stdout
    return next(iter(orjson.loads(printed).values()))


def plug_feed():
    """On for five minutes in every twenty, with changes in mid-step, and chatty only while it is on."""
    rng = np.random.default_rng(0)
    runs = [(start + 903, start + 1203) for start in range(0, 12_000, 1200)]
    readings = [(0, "off"), *((time, "on") for run in runs for time in range(*run, 5)), *((b, "off") for _, b in runs)]
    powers = {"off": lambda: rng.normal(2, 0.3), "on": lambda: rng.normal(500, 40)}
    return runs, [("plug/a", {"power": powers[state](), "truth": state}, time) for time, state in readings]


@pytest.mark.parametrize("source", ["field", "topic", "file"])
def test_labels_from_anywhere_give_dwell_times(source):
    runs, messages = plug_feed()
    outline = PLUG.replace("{}", "{gaussian: {}}")
    write(outline, messages + [("truth/a", payload["truth"].upper(), time) for _, payload, time in messages])
    with open("labels.csv", "w") as file:
        file.write("Start;End;State\n" + "".join(f"{iso_time(START + a)};{iso_time(START + b)};on\n" for a, b in runs))
    labels = {
        "field": ["--label", "truth"],
        "topic": ["--label-topic", "truth/{entity}"],
        "file": ["--labels", "labels.csv", "--otherwise", "off"],
    }[source]
    fitted = fit(*labels)
    assert fitted.dwell == pytest.approx({"off": 900, "on": 300}, rel=0.04)
    assert fitted.inputs["power"].likelihood(fitted.names).moments()[0] == pytest.approx([2, 500], rel=0.1)
    with open("fitted.yaml") as file:
        assert (text := file.read()).startswith("# my plug\n") and "# watts" in text
    scores = evaluate("fitted.yaml", *labels)
    assert scores["live"]["accuracy"] > 0.98 and scores["hindsight"]["false_switches"] == 0


def test_a_posterior_of_held_values_learns_shares_of_time():
    motion = [
        (0, "off"),
        *((hour + at, word) for hour in range(0, 72_000, 3600) for at, word in [(0, "on"), (180, "off")]),
    ]
    truth = [(hour + at, word) for hour in range(0, 72_000, 3600) for at, word in [(0, "in"), (900, "out")]]
    write(ROOM, [("motion", w, t) for t, w in [*motion, (72_000, "off")]] + [("truth", w, t) for t, w in truth])
    fitted = fit("--label-topic", "truth")
    assert fitted.states["in"] == pytest.approx(0.25, abs=0.02)
    assert fitted.inputs["motion"].categorical["in"]["on"] == pytest.approx(0.2, abs=0.02)
    assert evaluate("fitted.yaml", "--label-topic", "truth")["live"]["accuracy"] == pytest.approx(0.8, abs=0.01)


@pytest.mark.parametrize("labels", [["--label", "place"], []])
def test_a_posterior_learns_from_many_entities(labels):
    rng = np.random.default_rng(1)
    places = ["bog" if basket % 4 else "lake" for basket in range(120)]
    messages = [
        (f"berries/{basket}", {"size": rng.normal(place == "lake"), "place": place}, basket)
        for basket, place in enumerate(places)
        for _ in range(20)
    ]
    keys = {"kind": "posterior", "topic": "berries/{entity}", "evidence": "each", "states": ["bog", "lake"]}
    write(keys | {"inputs": {"size": {}}}, messages)
    fitted = fit(*labels)
    assert fitted.states["lake"] == pytest.approx(0.25, abs=0.03)
    assert fitted.inputs["size"].gaussian["lake"].mean == pytest.approx(1, abs=0.1)
    scores = evaluate("fitted.yaml", "--label", "place")
    assert scores["hindsight"]["accuracy"] > 0.96 > scores["live"]["accuracy"] > 0.85


def test_silence_and_typical_lengths_are_learned():
    heard = [("tag", -60, start + at) for start in range(0, 36_000, 1800) for at in range(0, 600, 10)]
    truth = [
        ("truth", word, start + at) for start in range(0, 36_000, 1800) for at, word in [(0, "home"), (600, "away")]
    ]
    keys = {"kind": "hmm", "topic": "tag", "states": ["away", "home"], "step": "10s", "hold": "30s"}
    dwell = {"away": "1h", "home": {"mean": "1min", "sd": "1min"}}
    write(keys | {"dwell": dwell, "inputs": {"rssi": {"silence": {}}}}, heard + truth)
    fitted = fit("--label-topic", "truth")
    assert fitted.inputs["rssi"].silence == pytest.approx({"away": 0.98, "home": 0}, abs=0.01)
    assert (fitted.dwell["home"].mean, fitted.dwell["home"].sd) == (600, 30)


def test_scores_are_those_worked_out_by_hand():
    sure = {"a": {"a": 0.8, "b": 0.2}, "b": {"a": 0.2, "b": 0.8}}
    keys = {"kind": "hmm", "topic": "t", "states": ["a", "b"], "transitions": {s: {"a": 0.5, "b": 0.5} for s in "ab"}}
    pairs = zip("aabaaabbbbaa", "aaaabbbbaa??", strict=True)
    messages = [("t", {"v": v, "truth": None if truth == "?" else truth}, 10 * n) for n, (v, truth) in enumerate(pairs)]
    write(keys | {"inputs": {"v": {"categorical": sure}}}, messages)
    scores = evaluate("config.yaml", "--label", "truth", "--plot", "plots.html")
    assert (scores["steps"], scores["labelled"]) == (12, 10)
    for track in scores["live"], scores["hindsight"]:
        assert track["confusion"] == {"a": {"a": 3, "b": 3}, "b": {"a": 2, "b": 2}}
        assert (track["accuracy"], track["brier"], track["log_loss"]) == pytest.approx((0.5, 0.34, -np.log(0.16) / 2))
        assert [track[key] for key in ("changes", "missed_changes", "false_switches", "mean_delay")] == [2, 1, 2, 20]
    assert "50.00%" in run_command("evaluate", "config.yaml", "feed.jsonl", "--label", "truth").stdout
    with open("plots.html") as file:
        assert (page := file.read()).count("<svg") == 2 and "<script" not in page


def test_the_number_of_states_is_suggested():
    rng = np.random.default_rng(2)
    values = rng.normal(4 * (np.cumsum(rng.random(1500) < 0.1) % 3))
    keys = {"kind": "hmm", "topic": "t", "states": ["a", "b"], "inputs": {"v": {}}}
    write(keys, [("t", value, time) for time, value in enumerate(values.tolist())])
    printed = run_command("fit", "config.yaml", "feed.jsonl", "--suggest-states", 4, "--starts", 3).stdout
    assert printed.endswith("suggested number of states: 3\n")


@pytest.mark.parametrize(
    "config, size, arguments, cause",
    [
        (PLUG, 3, ["fit"], "too little data: 3 readings"),
        (PLUG.replace("plug/", "other/"), 99, ["fit"], "no readings for it; it reads power on other/{entity}"),
        (PLUG + "      volts: {}\n", 99, ["fit"], "'volts' has no values"),
        (PLUG.replace("on]", "running]"), 99, ["fit", "--label", "truth"], "match no state: 'on' (97)"),
        (PLUG, 99, ["fit", "--label", "state"], "no labels in a field 'state'"),
        (PLUG, 99, ["fit", "--estimator", "plugg"], "did you mean 'plug'"),
        (PLUG, 99, ["fit", "--labels", "feed.jsonl"], "feed.jsonl"),
        (PLUG, 99, ["fit", "--labels", os.devnull], "it is empty"),
        (PLUG, 99, ["fit", "--label", "labels.csv"], "use --labels labels.csv"),
        (PLUG, 99, ["evaluate"], "needs the true states"),
        (PLUG, 99, ["evaluate", "--label", "truth"], "beliefstream fit"),
    ],
    ids=range(11),
)
def test_what_cannot_be_learned_is_explained(config, size, arguments, cause):
    write(config, sorted(plug_feed()[1], key=lambda message: message[2])[:size])
    assert cause in run_command(arguments[0], "config.yaml", "feed.jsonl", *arguments[1:], status=2).stderr


TELLING = {"categorical": {"a": {"a": 0.8, "b": 0.2}, "b": {"a": 0.2, "b": 0.8}}}
STICKY = {"kind": "hmm", "transitions": {"a": {"a": 0.999, "b": 0.001}, "b": {"a": 0.001, "b": 0.999}}}


@pytest.mark.parametrize("ended_by", ["reset", "expire"])
@pytest.mark.parametrize(
    "keys",
    [{"kind": "posterior"}, STICKY, STICKY | {"step": "10s"}],
    ids=["posterior", "hmm", "stepped"],
)
def test_a_reset_or_an_expiry_starts_the_estimate_afresh(keys, ended_by):
    lots = [(0, "a"), (1000, "b"), (2000, "a")]
    messages = [("t", {"v": lot, "truth": lot}, start + 10 * n + 5) for start, lot in lots for n in range(4)]
    if ended_by == "reset":
        messages = [(topic, payload, time - 960 * (time // 1000)) for topic, payload, time in messages]
        messages += [("beliefs/_command/e/main/reset", "", time) for time in (41, 81)]
    common = {"topic": "t", "evidence": "each", "states": ["a", "b"], "inputs": {"v": TELLING}, "expire": "15s"}
    write(keys | common, messages)
    scores = evaluate("config.yaml", "--label", "truth", "--plot", "plots.html")
    assert scores["entities"] == 1 and 11 <= scores["labelled"] <= 14
    assert scores["live"]["accuracy"] == scores["hindsight"]["accuracy"] == 1
    assert scores["hindsight"]["log_loss"] == pytest.approx(np.log1p(0.25**4), abs=0.006)


def test_hindsight_stays_in_line_past_a_rejected_reading():
    rows = {"a": {"a": 0.9, "early": 0.1}, "b": {"b": 0.9, "c": 0.1}, "c": {"c": 1}}
    moves = {"a": {"a": 0.5, "b": 0.5}, "b": {"b": 0.5, "c": 0.5}, "c": {"c": 1}}
    keys = {"kind": "hmm", "topic": "t", "states": [*"abc"], "transitions": moves}
    pairs = zip(["a", "b", "early", "early", "b", "b", "c", "c"], "abbbbbcc", strict=True)
    messages = [("t", {"v": v, "truth": truth}, n) for n, (v, truth) in enumerate(pairs)]
    write(keys | {"inputs": {"v": {"categorical": rows}}}, messages)
    assert evaluate("config.yaml", "--label", "truth")["hindsight"]["accuracy"] == 1


def test_scores_are_those_of_scikit_learn():
    rng = np.random.default_rng(3)
    path = np.cumsum(rng.random(400) < 0.1) % 3
    messages = [("t", {"v": rng.normal(state), "truth": state}, n) for n, state in enumerate(path.tolist())]
    write({"kind": "hmm", "topic": "t", "states": [0, 1, 2], "publish": "every", "inputs": {"v": {}}}, messages)
    fit("--label", "truth")
    estimates = replay(stream.load_config("fitted.yaml"), messages).on("e/main")
    states, chances = [int(one["state"]) for one in estimates], [[*one["probabilities"].values()] for one in estimates]
    live = evaluate("fitted.yaml", "--label", "truth")["live"]
    assert [[*row.values()] for row in live["confusion"].values()] == metrics.confusion_matrix(path, states).tolist()
    assert live["log_loss"] == pytest.approx(metrics.log_loss(path, chances))
    assert live["brier"] == pytest.approx(metrics.brier_score_loss(path, chances, scale_by_half=True))


def test_names_from_the_environment_are_not_written_out(monkeypatch):
    for name, value in {"NAME": "plug", "STATE": "running", "INPUT": "badge", "CODE": "sesame"}.items():
        monkeypatch.setenv(name, value)
    rows = {state: {"${CODE}": 0.5, "*": 0.5} for state in ("off", "${STATE}")}
    keys = {"kind": "hmm", "topic": "t", "states": ["off", "${STATE}"], "inputs": {"${INPUT}": {"categorical": rows}}}
    payloads = [{"badge": "x", "truth": "off"}] * 20 + [{"badge": "sesame", "truth": "running"}] * 20
    write(block({"estimators": {"${NAME}": keys}}), [("t", payload, n) for n, payload in enumerate(payloads * 3)])
    assert fit("--label", "truth").inputs["badge"].categorical["running"]["sesame"] > 0.98
    assert not re.search("plug|running|badge|sesame", Path("fitted.yaml").read_text())


def test_odd_symbols_and_names_stay_text():
    words = ["a: b", "#x", "*", "${HOME}", '"', "a\u2028b", "~", "1e3", "\x7f", "a\x85b", "<<", "007", "x" * 2000]
    markup = "<img src=x onerror=alert(1)>"
    messages = [(f"t/{markup}", {"v": word, "truth": markup}, n) for n, word in enumerate(words * 2)]
    messages += [(f"t/{markup}", {"v": "plain", "truth": "b"}, 100 + n) for n in range(20)]
    write({"kind": "hmm", "topic": "t/{entity}", "states": [markup, "b"], "inputs": {"v": {}}}, messages)
    assert set(fit("--label", "truth").inputs["v"].categorical["b"]) == {*words, "plain"} - {"${HOME}", "x" * 2000}
    evaluate("fitted.yaml", "--label", "truth", "--plot", "plots.html")
    assert markup not in Path("plots.html").read_text()


@pytest.mark.parametrize("command", ["fit", "evaluate"])
@pytest.mark.parametrize(
    "entity, shift, cause",
    [("washer", 0, "labels are for 'washer', and the readings are for 'main'"), ("main", -4e7, "labels run from 2025")],
)
def test_labels_for_another_entity_or_year_are_refused(command, entity, shift, cause):
    write(STICKY | {"topic": "t", "states": ["a", "b"], "inputs": {"v": TELLING}}, [("t", "a", n) for n in range(40)])
    start = START + shift
    Path("labels.csv").write_text(f"start,end,state,entity\n{iso_time(start)},{iso_time(start + 20)},b,{entity}\n")
    arguments = "config.yaml", "feed.jsonl", "--labels", "labels.csv", "--otherwise", "a"
    assert cause in run_command(command, *arguments, status=2).stderr


def test_an_estimator_with_no_labels_of_its_own_is_passed_over():
    _, messages = plug_feed()
    others = [("truth/a", payload["truth"], time) for _, payload, time in messages] + [("motion", "on", 5)]
    write(PLUG + ROOM.removeprefix("estimators:\n"), messages + others)
    done = run_command("fit", "config.yaml", "feed.jsonl", "--label-topic", "truth/{entity}")
    assert "passed over room: the labels are for 'a'" in done.stderr
    assert "dwell" in done.stdout and done.stdout.endswith("      motion: {}\n")


def test_labels_for_one_state_alone_bring_a_hint():
    _, messages = plug_feed()
    write(PLUG, [(topic, payload if payload["truth"] == "on" else {"power": 2}, t) for topic, payload, t in messages])
    assert "add --otherwise off" in run_command("fit", "config.yaml", "feed.jsonl", "--label", "truth").stderr


def test_a_label_in_a_field_ends_with_its_entitys_readings():
    visits = [("a", 0), ("b", 86_400), ("a", 200_000)]
    messages = [
        (f"t/{name}", {"v": "a", "truth": "a"}, start + t) for name, start in visits for t in range(0, 1200, 10)
    ]
    write(STICKY | {"topic": "t/{entity}", "step": "10s", "states": ["a", "b"], "inputs": {"v": TELLING}}, messages)
    assert evaluate("config.yaml", "--label", "truth")["labelled"] == pytest.approx(360, abs=3)


def test_readings_and_labels_come_from_the_store():
    runs, messages = plug_feed()
    rough = {"scale": 2, "field": "power", "gaussian": {"off": {"mean": 0, "sd": 900}, "on": {"mean": 99, "sd": 900}}}
    keys = {"kind": "hmm", "topic": "plug/{entity}", "states": ["off", "on"], "step": "10s"}
    write(keys | {"dwell": {"off": "1h", "on": "1h"}, "inputs": {"watts": rough}}, [])
    spans = [("off", 0, runs[-1][1]), *(("on", *run) for run in runs)]
    said = [{"state": state, "from": iso_time(START + a), "to": iso_time(START + b)} for state, a, b in spans]
    feed = sorted(messages, key=lambda one: one[2]) + [("beliefs/_command/e/a/label", one, 12_100) for one in said]
    with Store.writing(Path("beliefstream.db")) as store:
        DurableEngine(store, stream.load_config("config.yaml")).run(Entry(as_messages(feed)))
    run_command("fit", "config.yaml", "--to", iso_time(START + 6100), "-o", "fitted.yaml")
    fitted = stream.load_config("fitted.yaml").estimators["e"]
    assert fitted.topic == "plug/{entity}" and fitted.inputs["watts"].gaussian["on"].mean == pytest.approx(1000, 0.02)
    scores = orjson.loads(run_command("evaluate", "fitted.yaml", "--from", iso_time(START + 6100), "--json").stdout)
    assert scores["e"]["live"]["accuracy"] > 0.98 and scores["e"]["labelled"] == pytest.approx(510, abs=5)
    write(keys | {"inputs": {"volts": {}}}, [])
    assert "the store has no volts" in run_command("fit", "config.yaml", status=2).stderr


def test_a_shared_input_is_learned_for_every_entity():
    day = [(n // 20 % 2, 10 * n) for n in range(200)]
    messages = [("sun", ["down", "up"][up], time) for up, time in day[::20]]
    messages += [(f"t/{name}", {"v": 1, "truth": "ab"[up]}, time + 1) for up, time in day for name in "xy"]
    inputs = {"v": {}, "sun": {"topic": "sun", "evidence": "latest"}}
    write({"kind": "hmm", "topic": "t/{entity}", "step": "10s", "states": ["a", "b"], "inputs": inputs}, messages)
    assert fit("--label", "truth").inputs["sun"].categorical["b"]["up"] > 0.8
    scores = evaluate("fitted.yaml", "--label", "truth")
    assert scores["entities"] == 2 and scores["live"]["accuracy"] > 0.94


def test_a_model_that_learns_can_be_scored():
    write(PLUG.replace("    inputs:", "    learn: true\n    inputs:"), plug_feed()[1])
    assert evaluate("config.yaml", "--label", "truth")["live"]["accuracy"] > 0.8


def test_hindsight_weighs_each_entity_by_its_own_numbers():
    def levels(size):
        return {"gaussian": {"a": {"mean": size, "sd": size / 10}, "b": {"mean": 3 * size, "sd": size / 10}}}

    own = {"inputs": {"v": levels(1)}, "entities": {"big": {"inputs": {"v": levels(10)}}}}
    messages = [("t/big", {"v": [10, 30][n // 20], "truth": "ab"[n // 20]}, n) for n in range(40)]
    write(STICKY | {"topic": "t/{entity}", "states": ["a", "b"]} | own, messages)
    assert evaluate("config.yaml", "--label", "truth")["hindsight"]["log_loss"] < 0.01


@pytest.mark.parametrize(("high", "alike"), [(0, True), (12, False)])
def test_states_that_come_out_alike_are_named(tmp_path, high, alike):
    outline = "estimators: {saw: {kind: hmm, topic: saw, states: [down, running], inputs: {amps: {}}}}"
    (tmp_path / "saw.yaml").write_text(outline)
    (tmp_path / "saw.csv").write_text("amps\n" + "".join(f"{high * (n // 10 % 2)}\n" for n in range(60)))
    done = run_command("fit", tmp_path / "saw.yaml", tmp_path / "saw.csv", "--starts", "2")
    assert ("down and running came out alike" in done.stderr) == alike


def test_what_is_said_of_the_shared_model_is_still_said_when_entities_get_their_own():
    rng, on = np.random.default_rng(0), np.arange(400) // 50 % 2
    powers = {name: (size * rng.normal(1 + 9 * on, 0.3)).tolist() for name, size in (("a", 1), ("b", 30))}
    write(PLUG, [(f"plug/{name}", {"power": own[n]}, 10 * n) for name, own in powers.items() for n in range(400)])
    said = run_command("fit", "config.yaml", "feed.jsonl", "-o", "fitted.yaml").stderr
    assert "2 of 2 entities have numbers of their own" in said
    assert "with one model for all, log likelihood" in said
