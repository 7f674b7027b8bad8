"""A target that moves, and corrections to the past while it does."""

import numpy as np
import pytest
from pytest import approx

from stream import SearchGrid
from stream.inference.grids import layer
from tests.estimators.search.grids import SONAR, assert_same_belief, command, config, follow, moments, square
from tests.support import START, as_messages, replay

SENSORS = {"eye": {"sweep": {"width": 30}, "never_worked": 0.1}, "sonar": SONAR | {"false_alarm": 0.1}}
BREEZE = {"wind": {"speed": 10, "from": 270}, "leeway": "person_in_water"}


def adrift(motion, sensors=SENSORS, cell=20, sigma=60):
    search = SearchGrid(grid=square(2000, cell), prior={"gaussian": {"sigma": sigma}}, sensors=sensors, motion=motion)
    search.advance(0)
    return search


@pytest.mark.parametrize("step", [1, 60, 1800])
@pytest.mark.parametrize("diffusion", [0, 1.5])
def test_small_steps_do_not_smear(step, diffusion):
    search = adrift({"current": {"east": 0.07, "north": -0.033}, "diffusion": diffusion, "step": step})
    for time in range(0, 3601, max(step, 20)):
        search.advance(time)
        search.estimate()
    means, variances = moments(search)
    assert means == approx([1000 + 0.07 * 3600, 1000 - 0.033 * 3600], abs=10)
    assert variances == approx([60**2 + 2 * diffusion * 3600] * 2, rel=2e-3)
    assert search.success == 0


def test_one_long_step_spreads_like_many_short_ones():
    long, short = (adrift({"diffusion": 3, "step": step}, cell=10) for step in (3000, 100))
    for search in long, short:
        search.advance(3000)
    np.testing.assert_allclose(long.probabilities, short.probabilities, atol=1e-9)


def test_leeway_splits_to_both_sides_of_the_wind():
    search = adrift(BREEZE)
    search.advance(6000)
    assert moments(search)[0] == approx([1000 + 0.096 * 6000, 1000], abs=10)
    assert moments(search)[1] == approx([60**2, 60**2 + (0.054 * 6000) ** 2], rel=0.03)


def test_what_leaves_the_grid_is_outside_and_not_found():
    search = adrift({"current": {"speed": 1, "toward": 0}, "step": 10})
    search.advance(1000)
    assert (search.outside, search.success) == approx((0.5, 0), abs=1e-9)
    search.advance(3e9)
    assert (search.outside, search.estimate()["peak"]["probability"]) == (1, 0)


def test_a_prior_from_days_ago_is_brought_up_to_date():
    motion = {"current": {"east": 0.001}, "diffusion": 0.02, "since": "2027-01-10T00:00:00Z"}
    search = SearchGrid(grid=square(2000, 10), prior={"gaussian": {"sigma": 60}}, sensors=SENSORS, motion=motion)
    search.advance(1_799_539_200 + 300_000)
    assert moments(search) == (approx([1300, 1000], abs=5), approx([3600 + 12_000] * 2, rel=2e-3))


def test_a_sweep_counts_relative_to_the_water():
    eye = {"eye": {"sweep": {"width": 30}}}
    carried = follow(
        adrift({"current": {"east": 0.5}}, eye), [(t, 1000 + 0.5 * t, 500 + t) for t in range(0, 1001, 50)]
    )
    still = follow(adrift({}, eye), [(t, 1000, 500 + t) for t in range(0, 1001, 50)])
    assert carried.success == approx(still.success, rel=1e-6)


def test_success_is_the_share_of_drifting_targets_found():
    rng, count = np.random.default_rng(0), 40_000
    motion = BREEZE | {"current": {"north": 0.05}, "diffusion": 1, "step": 20}
    search = adrift(motion, {"eye": {"sweep": {"width": 40, "curve": "definite"}}}, cell=10)
    targets, found = rng.normal(1000, 60, (count, 2)), np.zeros(count, bool)
    velocity = np.column_stack([np.full(count, 0.096), 0.05 + rng.choice([-0.054, 0.054], count)])
    fixes = [(20 * fix, 700 + 100 * (6 - abs(fix % 12 - 6)), 850 + 10 * fix) for fix in range(37)]
    follow(search, fixes)
    for time in range(0, 720, 2):
        searcher = [np.interp(time, *np.array(fixes)[:, [0, axis]].T) for axis in (1, 2)]
        found |= np.hypot(*(targets - searcher).T) < 20
        targets += 2 * velocity + rng.normal(0, 2, (count, 2))
    assert search.success == approx(found.mean(), abs=0.03)


def events(rng):
    """Time and fields of fixes, looks and contacts."""
    fixes = [
        (t, {"sensor": "eye", "searcher": n, "x": 700 + t / 2, "y": y})
        for t in range(0, 1200, 45)
        for n, y in (("ana", 950), ("bo", 1040))
    ]
    looks = [
        (t, {"sensor": "sonar", "x": x, "y": y, "detected": t % 400 == 7})
        for t, (x, y) in zip(range(7, 1200, 100), rng.normal(1000, 50, (12, 2)), strict=True)
    ]
    return sorted(fixes + looks, key=lambda event: event[0])


def played(motion, happenings):
    search = adrift(motion)
    for time, fields in happenings:
        search.update(time=time, **fields)
        search.estimate()
    search.advance(1500)
    return search


MOTIONS = [None, {"current": {"east": 0.2}}, BREEZE | {"diffusion": 0.5}]


@pytest.mark.parametrize("motion", MOTIONS)
def test_late_readings_give_the_same_belief(motion):
    rng = np.random.default_rng(1)
    happenings = events(rng)
    late = [happenings[index] for index in rng.permutation(len(happenings))]
    assert_same_belief(played(motion, late), played(motion, happenings), 1e-5)


@pytest.mark.parametrize("motion", MOTIONS)
@pytest.mark.parametrize(
    "which", [{"searcher": "ana"}, {"sensor": "sonar"}, {"sensor": "sonar", "start": 300, "end": 500}]
)
def test_after_a_withdrawal_the_map_is_what_it_would_have_been(motion, which):
    def withdrawn(time, fields):
        named = all(fields.get(key) == which[key] for key in which.keys() & {"searcher", "sensor"})
        return named and which.get("start", 0) <= time <= which.get("end", 1e9)

    happenings = events(np.random.default_rng(2))
    search, never = played(motion, happenings), played(motion, [each for each in happenings if not withdrawn(*each)])
    assert search.success > never.success
    search.withdraw(**which)
    assert_same_belief(search, never)
    assert search.estimate()["next"] == never.estimate()["next"]


def test_live_wind_counts_from_its_own_time_and_the_map_moves_between_messages():
    motion = {"wind": {"topic": "wind/{entity}"}, "leeway": {"downwind": 0.01}, "step": 10}
    look = ("sonar/a/boat", {"x": 25, "y": 25}, 0)
    wind, calm = {"speed": 5, "from": 180, "time": START + 100}, {"east": 0, "time": START + 300}
    for feed in [("wind/a", wind, 100), ("wind/a", calm, 300)], [("wind/a", calm, 300), ("wind/a", wind, 900)]:
        result = replay(config(motion=motion), [look, *feed], finish=False)
        result.add(result.engine.process([], tick=START + 1000))
        assert (result.last("s/a")["peak"]["x"], result.last("s/a")["peak"]["y"]) == (0, 10)
        assert result.engine.next_due() == np.inf

    result = replay(config(motion={"current": {"east": 0.1}, "step": 10}), [look], finish=False)
    result.add(result.engine.process([], tick=START + 50))
    assert [estimate["peak"]["x"] for estimate in result.on("s/a")] == [0, 1, 2, 3, 4, 5]
    result.add(result.engine.process([], tick=START + 1e9))
    assert result.last("s/a")["outside"] == 1 and result.engine.next_due() == np.inf
    again = replay(config(motion={"current": {"east": 0.1}}), [look, (*command("reset"), 5000)], finish=False)
    assert again.last("s/a")["peak"]["x"] == 0 and again.engine.next_due() < np.inf


@pytest.mark.parametrize("since, north", [(None, 6), ("2027-01-15T08:00:00Z", 16)])
def test_a_reset_keeps_the_weather(since, north):
    motion = {"wind": {"topic": "wind/{entity}"}, "leeway": {"downwind": 0.01}, "step": 10, "since": since}
    feed = [("wind/a", {"north": 10}, 0), ("wind/a", {"north": 2}, 100), (*command("reset"), 100)]
    result = replay(config(motion=motion), feed, finish=False)
    result.add(result.engine.process([], tick=START + 400))
    assert result.last("s/a")["peak"]["y"] == north


def test_flows_in_any_order_give_one_course():
    flows = [{"east": 0.01 * (time % 7), "time": START + time} for time in range(500)]
    settings, look = config(motion={"current": {"topic": "flow/{entity}"}}), ("sonar/a/boat", {"x": 25, "y": 25}, 0)
    for order in flows, flows[::-1]:
        assert replay(settings, [look, ("flow/a", order, 540)]).last("s/a")["peak"]["x"] == 16


def test_a_retained_position_from_yesterday_does_not_date_the_prior():
    (message,) = as_messages([("diver/a/ana", {"x": 0, "y": 0, "time": START - 86_400}, 0)])
    message.retained = True
    assert replay(config(motion={"current": {"east": 0.1}}), [message]).last("s/a")["peak"]["x"] == 0


def test_months_of_downtime_cost_few_moves_and_one_estimate(monkeypatch):
    result = replay(config(motion={"diffusion": 0.001}), [("sonar/a/boat", {"x": 0, "y": 0}, 0)], finish=False)
    moves, spread, later = [], layer.diffused, START + 90 * 86_400
    monkeypatch.setattr(layer, "diffused", lambda *arguments: moves.append(1) or spread(*arguments))
    result.add(result.engine.resume(later)).add(result.engine.process([], tick=later))
    assert len(result.on("s/a")) == 2 and len(moves) < 2000  # of 129,600 steps
    assert result.last("s/a")["outside"] > 0.999


def test_a_trickle_of_late_fixes_shares_its_replays():
    settings = config(grid=square(600), motion={"current": {"east": 0.001}}, views=False)
    fixes = [{"x": time / 30, "y": 0, "time": START + time} for time in range(0, 7200, 60)]
    prompt = [("diver/a/ana", fix, fix["time"] - START) for fix in fixes]
    late = prompt[:1] + [(topic, fix, 30_000 + count / 2) for count, (topic, fix, _) in enumerate(prompt[1:])]
    result = replay(settings, late, finish=False)
    result.add(result.engine.process([], tick=START + 30_100))
    assert 3 < len([estimate for estimate in result.on("s/a") if estimate["readings"] > 1]) < 15  # in 60 seconds
    assert result.last("s/a")["readings"] == 120
    assert result.last("s/a")["success"] == approx(replay(settings, prompt).last("s/a")["success"], rel=1e-4)
