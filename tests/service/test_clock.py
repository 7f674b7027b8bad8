"""Steps of the system clock: first the clock alone, and then the service on a real broker."""

import time
from datetime import datetime
from types import SimpleNamespace

import pytest
from pytest import approx

from stream.service import clock as module
from stream.service.clock import Clock
from tests.brokers import wait_for
from tests.service.examples import BUOY, DICE, PUMPS

NOW, HOUR, DAY = 1_800_000_000, 3600, 86_400


@pytest.fixture
def machine(monkeypatch):
    """Its system clock is `wrong_by` ahead. `wait` lets time pass, and gives the steps that a clock follows."""
    machine = SimpleNamespace(up=0.0, wrong_by=0.0)
    monkeypatch.setattr(module, "elapsed", lambda: machine.up)
    monkeypatch.setattr(module, "system_time", lambda: NOW + machine.up + machine.wrong_by)

    def wait(clock, seconds, wrong_by):
        machine.wrong_by, steps = wrong_by, []
        for _ in range(seconds):
            machine.up += 1
            steps.append(clock.check())
        return [tuple(map(round, step)) for step in steps if step]

    machine.wait = wait
    return machine


@pytest.mark.parametrize("wrong_by", [2 * HOUR, 31 * DAY, -HOUR, -NOW])
def test_a_step_that_is_soon_taken_back_changes_nothing(machine, logs, wrong_by):
    clock = Clock(NOW - 10)
    assert machine.wait(clock, 3, wrong_by) + machine.wait(clock, 60, 0) == []
    assert clock.now() == NOW + 63
    assert [each["seconds"] for each in logs("the system clock has stepped")] == [wrong_by]


def test_a_step_that_lasts_lets_no_time_pass(machine):
    clock = Clock(NOW - 10)
    machine.wait(clock, 1000, 0)
    assert machine.wait(clock, 60, 31 * DAY) + machine.wait(clock, 60, 0) == [(31 * DAY, 0), (-31 * DAY, 0)]
    assert clock.now() == NOW + machine.up


@pytest.mark.parametrize(
    ("stored", "boots_at", "set_after", "steps"),
    [
        (NOW - 8 * HOUR, NOW - 8 * HOUR, 4, [(0, 8 * HOUR)]),
        (NOW - 8 * HOUR, 0, 2000, [(0, 8 * HOUR)]),
        (NOW - 8 * HOUR, NOW - 9 * HOUR, 10, [(0, 8 * HOUR)]),
        (NOW - 8 * HOUR, NOW - 9 * HOUR, 2000, [(-HOUR, 0), (HOUR, 8 * HOUR)]),
        (0, 0, 10, [(NOW, 0)]),
        (NOW - 10, NOW + 2 * HOUR, 3, [(-2 * HOUR, 0)]),
        (NOW + 2 * HOUR, NOW, 60, [(-2 * HOUR, 0)]),
    ],
    ids=["at shutdown", "in 1970", "before shutdown", "and set late", "a new store", "ahead", "a store that is ahead"],
)
def test_booting_with_a_wrong_clock(machine, stored, boots_at, set_after, steps):
    machine.wrong_by = boots_at - NOW
    clock = Clock(stored)
    assert clock.now() >= stored
    assert machine.wait(clock, set_after, boots_at - NOW) + machine.wait(clock, 60, 0) == steps
    assert clock.now() == NOW + machine.up


def test_drift_is_followed_in_silence(machine, logs):
    clock = Clock(0)
    assert not [step for second in range(100) for step in machine.wait(clock, 1, second / 10)]
    assert clock.now() == approx(NOW + 109.9, abs=1e-3) and not logs("the system clock has stepped")


@pytest.fixture
def system(monkeypatch):
    system = SimpleNamespace(wrong_by=0.0)
    monkeypatch.setattr(module, "system_time", lambda: time.time() + system.wrong_by)
    monkeypatch.setattr(module, "_LASTING", 0.1)
    monkeypatch.setattr("stream.service.service._CLOCK_CHECKS_APART", 0.02)
    return system


def seconds(text):
    return datetime.fromisoformat(text).timestamp()


@pytest.mark.parametrize("restarted", [False, True])
def test_a_clock_that_stays_a_month_ahead_expires_and_freezes_nothing(
    mosquitto, client, start, system, logs, restarted
):
    estimators = {"dice": DICE | {"expire": "30d"}, "pumps": PUMPS | {"step": "100ms", "hold": "300ms"}}
    client.watch("beliefs/+/+")
    running = start(mosquitto, estimators)
    client.send([("dice/a", "six"), ("pumps/a", "3")])
    client.estimate("beliefs/pumps/a")
    if restarted:
        running.stop()
        start(mosquitto, estimators)
    for steps, system.wrong_by in enumerate([31 * DAY, 0], 1):
        wait_for(lambda steps=steps: len(logs("following the system clock")) == steps)
        client.send([("dice/a", "six"), ("pumps/a", "3")])
        estimate = client.estimate("beliefs/dice/a", steps + 1)
        assert seconds(estimate["time"]) == approx(time.time() + system.wrong_by, abs=60)
        wait_for(lambda steps=steps: client.estimate("beliefs/pumps/a", steps + 1).get("quiet"))


def test_a_backlog_waits_for_a_clock_that_boots_at_the_last_shutdown(mosquitto, client, start, system, logs):
    pumps = {"pumps": PUMPS | {"step": "1min", "time": "t"}}
    client.watch("beliefs/pumps/a", "beliefs/pumps/a/segments")
    system.wrong_by, shutdown = -8 * HOUR, (time.time() - 8 * HOUR) // 60 * 60
    running = start(mosquitto, pumps)
    client.send([("pumps/a", {"noise": -3, "t": shutdown})])
    client.estimate("beliefs/pumps/a")
    running.stop()
    minutes = range(2, 479)
    client.send([("pumps/a", {"noise": 6 if 120 <= n < 180 else -3, "t": shutdown + 60 * n}) for n in minutes])
    running = start(mosquitto, pumps, wait=False)
    wait_for(lambda: running.service.clock.awaited)
    system.wrong_by = 0
    (loud,) = wait_for(lambda: [each for each in client.on("beliefs/pumps/a/segments") if each["state"] == "loud"])
    assert (seconds(loud["start"]), seconds(loud["end"])) == (shutdown + 2 * HOUR, shutdown + 3 * HOUR)
    assert not running.stats.events["pumps", "bad_clock"] and not running.stats.events["pumps", "late"]


def test_a_drifting_search_begun_in_1970_comes_to_the_present_as_it_was(mosquitto, client, start, system, logs):
    system.wrong_by = 1000 - time.time()
    client.watch("beliefs/buoy/main")
    start(mosquitto, {"buoy": BUOY | {"motion": {"diffusion": 0.001, "step": "1min"}, "views": False}})
    client.send([("sonar/boat", {"x": 0, "y": 0})])
    before = client.estimate("beliefs/buoy/main")
    system.wrong_by = 0
    wait_for(lambda: logs("following the system clock"))
    client.send([("sonar/boat", {"x": 0, "y": 0})])
    after = client.estimate("beliefs/buoy/main", 2)
    assert seconds(after["time"]) == approx(time.time(), abs=60)
    assert after["success"] == approx(2 * before["success"], rel=0.1)
