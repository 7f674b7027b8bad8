"""What the dashboard remembers, and that it stays bounded."""

import tracemalloc

import orjson

from stream import Engine, parse_config
from stream.dashboard import history, problems
from stream.dashboard.history import RecentHistory
from stream.dashboard.problems import Problems
from tests.dashboard.site import ESTIMATORS
from tests.support import START, as_messages


def observed(kind):
    config = parse_config({"estimators": {name: ESTIMATORS[name] | {"expire": "2h"} for name in ("lot", "door")}})
    engine, observer = Engine(config), kind(config)

    def feed(messages, tick=None):
        observer.observe(engine.process(as_messages(messages), tick and START + tick))

    return engine, observer, feed


def counts(trail):
    return [orjson.loads(payload)["readings"] for payload in trail.estimates]


def test_an_entity_opened_for_the_first_time_already_has_a_history():
    _, kept, feed = observed(RecentHistory)
    for second in range(3):
        feed([(f"lot/{n}", "ok", second) for n in range(500)])
    assert counts(kept.trail("lot", "0")) == counts(kept.trail("lot", "499")) == [1, 2, 3]
    assert (len(kept.trail("lot", "0").readings), len(kept.trail("lot", "499").readings)) == (3, 0)
    feed([("lot/499", "scrap", 4)])
    assert counts(kept.trail("lot", "499")) == [1, 2, 3, 4]
    assert list(kept.trail("lot", "499").readings) == [(START + 4, (0,), "scrap")]


def test_a_quiet_entity_keeps_its_history_beside_a_busy_one(monkeypatch):
    monkeypatch.setattr(history, "SHARED_BYTES", 10_000)
    _, kept, feed = observed(RecentHistory)
    feed([("lot/quiet", "ok", 0), *[("lot/busy", "ok", 1)] * 5000])
    assert counts(kept.trail("lot", "quiet")) == [1]
    assert counts(kept.trail("lot", "busy")) == list(range(5001 - history.TRAIL_ESTIMATES, 5001))


def test_an_expired_entity_starts_afresh():
    _, kept, feed = observed(RecentHistory)
    feed([(f"lot/{n}", "ok", 0) for n in range(100)] * 2)
    feed([], tick=8000)
    feed([(f"lot/{n}", "ok", 9000) for n in range(100)])
    assert counts(kept.trail("lot", "0")) == counts(kept.trail("lot", "99")) == [1]


def test_memory_does_not_grow_with_entities_openings_or_payloads(monkeypatch):
    monkeypatch.setattr(history, "SHARED_BYTES", 200_000)
    engine, kept, feed = observed(RecentHistory)
    engine.process(as_messages([(f"lot/{n}", "ok", 0) for n in range(5000)]))
    tracemalloc.start()
    try:
        for start in range(0, 5000, 100):
            feed([(f"lot/{n}", {"part": "ok" + " " * 5000}, 1) for n in range(start, start + 100)])
            feed([("lot/0", {"part": "ok" + " " * 100_000}, 1)])
            for n in range(start, start + 20):
                kept.trail("lot", str(n))
        held = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert held < 2_500_000  # Keeping every estimate takes 4 MB, a trail for each opened entity 3, and the payloads 5.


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
