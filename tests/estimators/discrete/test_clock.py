from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest

import stream
from stream.config.loading import parse_config
from stream.estimators.discrete.clock import clock_values, quarters_of_week
from stream.readings.messages import Message
from tests.support import replay

HOURS = {"asleep": {"< 7": 0.9, ">= 7": 0.1}, "up": {"< 7": 0.1, ">= 7": 0.9}}
NOTHING = {"categorical": {state: {"*": 1} for state in HOURS}}


def bedroom(clock=None, **keys):
    inputs = {"motion": NOTHING, "hour": clock or {"clock": "hour", "bins": HOURS}}
    estimator = {"topic": "room/{entity}", "evidence": "latest", "states": [*HOURS], "inputs": inputs} | keys
    return {"timezone": "Europe/Berlin", "estimators": {"e": estimator}}


@pytest.mark.parametrize("name", ["Europe/Berlin", "Asia/Kathmandu", "Australia/Lord_Howe", "America/St_Johns"])
def test_the_clock_is_that_of_the_zone(name):
    zone, times = ZoneInfo(name), np.random.default_rng(0).uniform(1e9, 3e9, 3000)
    moments, quarters = [datetime.fromtimestamp(time, zone) for time in times], quarters_of_week(times, zone)
    assert clock_values("hour", quarters).tolist() == [one.hour + one.minute // 15 / 4 for one in moments]
    assert clock_values("weekday", quarters).tolist() == [one.isoweekday() for one in moments]


@pytest.mark.parametrize(
    "keys", [{"kind": "posterior"}, {"kind": "hmm", "step": "1min", "dwell": dict.fromkeys(HOURS, "8h")}]
)
def test_time_goes_on_while_the_devices_are_silent_and_the_clocks_change(keys):
    zone = ZoneInfo("Europe/Berlin")
    start = datetime(2027, 3, 27, 3, 7, tzinfo=zone).timestamp()
    result = replay(bedroom(**keys), [Message("room/a", b"off", start), Message("other", b"", start + 32 * 3600)])
    changes = {one["since"]: one["state"] for one in result.on("e/a")}
    local = [datetime.fromisoformat(since).astimezone(zone) for since in changes]
    assert list(changes.values()) == ["asleep", "up", "asleep", "up"]
    assert [one.hour for one in local] == [3, 7, 0, 7] and max(one.minute for one in local[1:]) < 10
    assert result.last("e/a")["readings"] == 1 and not list(result.engine.unheard())


@pytest.mark.parametrize(
    "clock, cause",
    [
        ({"clock": "hour", "topic": "t", "bins": HOURS}, "takes no topic"),
        ({"clock": "hour", "bins": {state: {"< 7": 1} for state in HOURS}}, "no state allows the hour 7"),
    ],
)
def test_a_clock_that_cannot_work_is_refused(clock, cause):
    with pytest.raises(stream.ConfigError, match=cause):
        stream.Engine(parse_config(bedroom(clock, kind="posterior")))
