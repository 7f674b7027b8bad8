"""Times with no zone, in the night when the clocks go back."""

from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from stream import Engine, Message
from tests.readings.reading import config

ZONE = ZoneInfo("Europe/Helsinki")
CHANGE = datetime.fromisoformat("2026-10-25T01:00:00Z").timestamp()
OUTAGES = [(0, 0), (-90, 120), (-50, 35), (-20, 10), (-1, 75), (15, 200), (-50, -10)]
OUTAGES += [(-30, 30.5), (-30, 29), (-60, 1.5), (-90, 0.5), (-90, 0)]  # the backlog looks like the present


@pytest.mark.parametrize("every", [60, 600, 1800])
@pytest.mark.parametrize("outage", OUTAGES)
@pytest.mark.parametrize("restoring", [False, True])
def test_each_reading_gets_its_true_time(every, outage, restoring):
    settings = config(topic="t", time="at", timezone=str(ZONE))
    engine, found, (down, up) = Engine(settings), [], (CHANGE + 60 * minutes for minutes in outage)
    truth = [CHANGE + seconds for seconds in range(-7200, 7200, every)]
    for time in truth:
        record = {"v": 20, "at": datetime.fromtimestamp(time, ZONE).replace(tzinfo=None).isoformat()}
        out = engine.process([Message("t", record, (up if down <= time < up else time) + 1)])
        found += [each for _, readings in out.readings for each in readings.time.tolist()]
        if restoring:
            saved, clock, engine = engine.take_changes(), engine.clock, Engine(settings)
            engine.restore(saved, clock)
    assert found == truth


@pytest.mark.parametrize("batch", [10, 100])
@pytest.mark.parametrize("ahead", [0, 40])
@pytest.mark.parametrize("lost", [(-1800, 1800), (-1800, 2000), (-7200, 600)])
def test_readings_after_an_hour_that_was_lost_are_of_the_present(lost, ahead, batch):
    engine = Engine(config(topic="t", time="at", timezone=str(ZONE)))
    truth, messages = [time for time in range(-7200, 5000, 10) if not lost[0] <= time < lost[1]], []
    for time in truth:
        record = {"v": 20, "at": datetime.fromtimestamp(CHANGE + time, ZONE).replace(tzinfo=None).isoformat()}
        messages.append(Message("t", record, CHANGE + time // batch * batch + batch - 9 - ahead))
    assert [each - CHANGE for _, rows in engine.process(messages).readings for each in rows.time.tolist()] == truth
