"""What the Problems screen remembers, and that it stays bounded."""

from types import SimpleNamespace

from stream import Engine, parse_config
from stream.dashboard import problems
from stream.dashboard.problems import Problems
from stream.service.stats import Stats
from tests.dashboard.site import ESTIMATORS
from tests.support import START, as_messages

TWO = ESTIMATORS["pump"] | {"inputs": dict.fromkeys(("amps", "volts"), ESTIMATORS["pump"]["inputs"]["amps"])}


def observed():
    config = parse_config(
        {"estimators": {name: ESTIMATORS[name] | {"expire": "2h"} for name in ("lot", "door")} | {"two": TWO}}
    )
    engine, observer = Engine(config), Problems(config)

    def feed(messages, tick=None):
        observer.observe(engine.process(as_messages(messages), tick and START + tick))

    overviews = SimpleNamespace(of=lambda name: engine.estimators[name].overview())
    return lambda now: observer.report(engine, overviews, Stats(), now), feed


def test_a_noisy_device_does_not_hide_other_rejections():
    report_at, feed = observed()
    feed([("lot/rare", "purple", 0), *[("lot/noisy", "{", 1)] * 1000])
    rows = report_at(START)["rejected"]
    assert [(row["topic"], row["count"]) for row in rows] == [("lot/noisy", 1000), ("lot/rare", 1)]
    feed([(f"lot/{n}", "purple", 2) for n in range(1000)])
    assert len(report_at(START)["rejected"]) == problems.SHOWN
    assert report_at(START)["rejected_unlisted"] == 2001 - problems.SHOWN


def test_causes_on_one_topic_stay_apart_but_their_values_do_not():
    report_at, feed = observed()
    feed([("pump/p", {name: word}, 0) for name in ("amps", "volts") for word in ("high", "low", "12 A")])
    rows = report_at(START)["rejected"]
    assert sorted(("amps" in row["reason"], row["count"]) for row in rows) == [(False, 3), (True, 3)]
    assert [row["entity"] for row in report_at(START)["silent"]] == []
    feed([("pump/p", {"amps": 1, "volts": 1}, 1), *[("pump/p", {"volts": "high"}, 2 + n) for n in range(9)]])
    assert [(row["entity"], row["rejecting"]) for row in report_at(START)["silent"]] == [("p", ["volts"])]


def test_inputs_that_were_never_heard_went_quiet_or_went_offline():
    report_at, feed = observed()
    feed([("door/front/gap", 0, 0), ("door/back/gap", 0, 0), ("lot/a", "ok", 0), ("door/back/status", "offline", 1)])
    feed([("lot/a", "ok", 3000)], tick=3700)
    report = report_at(START + 3700)
    assert [row["input"] for row in report["unheard"] if row["estimator"] == "door"] == ["draught"]
    assert [row["input"] for row in report["quiet"]] == ["gap"]  # Long gaps are usual for the lot.
    assert [(row["entity"], row["quiet"], row["offline"]) for row in report["silent"]] == [
        ("front", ["gap"], []),
        ("back", [], ["gap"]),
    ]
    feed([("door/front/gap", 0, 3701)])
    report = report_at(START + 3701)
    assert (report["quiet"], report["silent_total"]) == ([], 1)
