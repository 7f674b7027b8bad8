"""Times with no zone, in the night when the clocks go back."""

from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from stream import Engine, Message
from tests.readings.reading import config

ZONE = ZoneInfo("Europe/Helsinki")
CHANGE = datetime.fromisoformat("2026-10-25T01:00:00Z").timestamp()


@pytest.mark.parametrize("every", [60, 600, 1800])
@pytest.mark.parametrize("outage", [(0, 0), (-90, 120), (-50, 35), (-20, 10), (-1, 75), (15, 200), (-50, -10)])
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
