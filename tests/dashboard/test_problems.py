"""What the Problems screen remembers, and that it stays bounded."""

from stream import Engine, parse_config
from stream.dashboard import problems
from stream.dashboard.problems import Problems
from tests.dashboard.site import ESTIMATORS
from tests.support import START, as_messages


def observed(kind):
    config = parse_config({"estimators": {name: ESTIMATORS[name] | {"expire": "2h"} for name in ("lot", "door")}})
    engine, observer = Engine(config), kind(config)

    def feed(messages, tick=None):
        observer.observe(engine.process(as_messages(messages), tick and START + tick))

    return engine, observer, feed


def test_a_noisy_device_does_not_hide_other_rejections():
    engine, seen, feed = observed(Problems)
    feed([("lot/rare", "purple", 0), *[("lot/noisy", "{", 1)] * 1000])
    rows = seen.report(engine, START)["rejected"]
    assert [(row["topic"], row["count"]) for row in rows] == [("lot/noisy", 1000), ("lot/rare", 1)]
    feed([(f"lot/{n}", "purple", 2) for n in range(1000)])
    assert len(seen.report(engine, START)["rejected"]) == problems.SHOWN


def test_inputs_that_were_never_heard_went_quiet_or_went_offline():
    engine, seen, feed = observed(Problems)
    feed([("door/front/gap", 0, 0), ("door/back/gap", 0, 0), ("lot/a", "ok", 0), ("door/back/status", "offline", 1)])
    feed([("lot/a", "ok", 3000)], tick=3700)
    report = seen.report(engine, START + 3700)
    assert [row["input"] for row in report["unheard"]] == ["draught"]
    assert [row["input"] for row in report["quiet"]] == ["gap"]  # Long gaps are usual for the lot.
    assert [(row["entity"], row["quiet"], row["offline"]) for row in report["silent"]] == [
        ("front", ["gap"], []),
        ("back", [], ["gap"]),
    ]
    feed([("door/front/gap", 0, 3701)])
    report = seen.report(engine, START + 3701)
    assert (report["quiet"], report["silent_total"]) == ([], 1)
