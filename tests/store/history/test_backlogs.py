"""What history holds of readings that come all at once, long after their own times."""

import pytest

from stream.readings.times import iso_time
from stream.store.history.totals import totals
from tests.store.history.test_writer import MODELS, Kept
from tests.support import START

TIMED = MODELS["stepped"] | {"time": "t", "step": "1min", "hold": "20min"}
CYCLES = pytest.mark.parametrize("model", [TIMED, TIMED | {"cycle": {"rest": "down"}}], ids=["plain", "cycles"])


def readings(values, start, arrival):
    return [("m/a", {"amps": value, "t": START + start + 600 * n}, arrival) for n, value in enumerate(values)]


@CYCLES
@pytest.mark.parametrize("tick", [None, 1202, 1300])
def test_a_new_entity_has_its_earlier_runs_at_once(model, tick):
    kept = Kept(model)
    kept.feed(readings([10, 0, 0], 0, 1201), tick=tick)
    saved, now = kept.engine.estimators["m"].save(["a"]), tick or 1201
    assert kept.timeline() == [("up", 0, 600), ("down", 600, now)]
    rows = totals(kept.reader(), kept.config, [("m", "a")], "day")
    assert {row[3]: row[4] for row in rows} == {"up": 600, "down": now - 600}
    assert kept.engine.estimators["m"].save(["a"]) == saved


@CYCLES
def test_a_known_entity_has_the_runs_of_its_backlog_at_once(model):
    kept = Kept(model)
    kept.feed([*readings([10], 0, 0), *readings([0, 10, 0], 600, 1900)])
    assert kept.timeline() == [("up", 0, 600), ("down", 600, 1200), ("up", 1200, 1800), ("down", 1800, 1900)]


@CYCLES
@pytest.mark.parametrize("values", [[10, 0, 0], [0, 10, 10], [10, 0, 10], [10, 10, 10]])
def test_sql_dates_the_state_as_the_estimate_does(model, values):
    kept = Kept(model)
    kept.feed(readings(values, 0, 1230), tick=1300)
    estimate, ((state, since),) = kept.engine.estimate("m", "a"), kept.sql("SELECT state, since FROM entities")
    assert (state, iso_time(since)) == (estimate["state"], estimate["since"])
    changed = max((600 * n for n in (1, 2) if values[n] != values[n - 1]), default=0)
    assert changed <= since - START <= changed + 60
