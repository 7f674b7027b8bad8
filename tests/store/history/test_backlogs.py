"""What history holds of readings that come all at once, long after their own times."""

import numpy as np
import pytest

from benchmarks import plugs
from stream.readings.times import iso_time
from stream.store.history.totals import totals
from tests.store.history.test_writer import MODELS, Kept
from tests.support import START, as_messages

HOUR = 3600
TIMED = MODELS["stepped"] | {"time": "t", "step": "1min", "hold": "20min"}
RARE = {"states": {"down": 0.9, "up": 0.1}}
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


WASHING = {time: time % (3 * HOUR) >= 2 * HOUR for time in range(0, 24 * HOUR, 30)}


def washed(times, arrival=None):
    engine = Kept(plugs.LEARNING | {"topic": "m/{entity}", "time": "t"}).engine
    feed = [("m/a", {"power": 2000 if WASHING[time] else 0.5, "t": START + time}, arrival or time) for time in times]
    return engine.process(as_messages(feed), tick=START + 24 * HOUR + 60)


@pytest.mark.parametrize("jitter", [0, 100], ids=["in order", "a little out of order"])
def test_a_learner_believes_of_its_first_backlog_what_it_would_have_live(jitter):
    asked = [hour * HOUR + past for hour in range(24) for past in (600, 3000)]

    def beliefs(out):
        times = np.concatenate([piece.time for piece in out.estimates]) - START
        running = np.concatenate([piece.probabilities[:, piece.states.index("running")] for piece in out.estimates])
        return [running[times <= time][-1] for time in asked]

    rng = np.random.default_rng(0)
    late = beliefs(washed(sorted(WASHING, key=lambda time: time + jitter * rng.random()), 24 * HOUR))
    assert late == pytest.approx(beliefs(washed(WASHING)), abs=0.02)
    assert [belief > 0.95 for belief in late] == [WASHING[time] for time in asked]


def test_a_learner_still_waits_for_the_whole_of_a_backlog_that_comes_newest_first():
    times = list(WASHING)[-900:]
    forwards, backwards = (
        [(each.state, each.start, each.end) for each in washed(order, 24 * HOUR).segments]
        for order in (times, times[::-1])
    )
    assert backwards == forwards and [state for state, *_ in forwards].count("running") == 2


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("hold", [None, "1min"])
@pytest.mark.parametrize(
    "arrival", [lambda t: 1500 if 400 < t < 1500 else t, lambda t: (t // 300 + 1) * 300], ids=["backlog", "batches"]
)
def test_every_model_has_late_readings_at_their_own_times(model, hold, arrival):
    kept, times = Kept(MODELS[model] | {"time": "t", "hold": hold} | RARE), sorted(range(0, 1800, 10), key=arrival)
    kept.feed([("m/a", {"amps": 0 if 420 <= t < 600 else 10, "t": START + t}, arrival(t)) for t in times], tick=1810)
    assert kept.timeline() == [("up", 0, 420), ("down", 420, 600), ("up", 600, 1810)]
