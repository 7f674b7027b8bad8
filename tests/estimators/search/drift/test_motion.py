"""The particles against closed forms and independent simulations."""

import numpy as np
import pytest
from pytest import approx

from stream import ConfigError
from tests.estimators.search.drift.seas import BOAT, BREEZE, NORTH_SEA, adrift, at_sea
from tests.estimators.search.grids import centres, follow, moments

EYE = {"eye": {"sweep": {"width": 30}}}


@pytest.mark.parametrize("step", [5, 60, 1800])
@pytest.mark.parametrize("diffusion", [0, 1.5])
def test_a_current_carries_and_diffusion_spreads_whatever_the_step(step, diffusion):
    search = adrift({"current": {"east": 0.07, "north": -0.033}, "diffusion": diffusion, "step": step})
    search.advance(3600)
    means, variances = moments(search)
    assert means == approx([1000 + 0.07 * 3600, 1000 - 0.033 * 3600], abs=5)
    assert variances == approx([60**2 + 2 * diffusion * 3600] * 2, rel=0.13)
    assert search.success == 0


@pytest.mark.parametrize("hours", [1, 12, 48])
def test_the_default_error_persists_for_hours(hours):
    search = at_sea({"current": {"east": 0}, "error": None}, hours * 3600, sigma=1, particles=4000)
    error, persistence = 0.3 * 1852 / 3600, 12 * 3600
    expected = 2 * (error * persistence) ** 2 * (hours / 12 - 1 + np.exp(-hours / 12))
    assert moments(search)[1] == approx([expected + 500**2 / 12] * 2, rel=0.15)


def test_leeway_has_its_scatter_and_changes_sides():
    """Against the Coast Guard's rule for a person in the water, followed with plain random numbers."""
    rng, count = np.random.default_rng(0), 20_000
    along = rng.normal(0, 12, 2 * count)
    along, across, side = along[along > -19.2][:count], rng.normal(0, 9.4, count), rng.choice([-1, 1], count)
    north, east = ((0.96 + along / 20) * 10 + along / 2) * 864, np.zeros(count)
    for _ in range(24):
        east += ((0.54 * side + across / 20) * 10 + across / 2) * 36
        side *= np.where(rng.random(count) < 0.04, -1, 1)
    search = at_sea({"wind": {"north": 10}, "leeway": "Person in water"}, 86_400, sigma=1, particles=4000)
    means, variances = moments(search)
    assert means == approx([east.mean(), north.mean()], abs=300)
    assert variances == approx([east.var(), north.var()], rel=0.12)


def test_a_sweep_counts_relative_to_the_water():
    carried = follow(adrift({"current": {"east": 0.5}}, EYE), [(t, 1000 + t / 2, 500 + t) for t in range(0, 1001, 50)])
    still = follow(adrift(None, EYE), [(t, 1000, 500 + t) for t in range(0, 1001, 50)])
    assert carried.success == approx(still.success, abs=0.002)


def test_success_is_the_share_of_drifting_targets_found():
    rng, count = np.random.default_rng(0), 20_000
    motion = BREEZE | {"current": {"north": 0.05}, "diffusion": 1, "step": 2}
    search = adrift(motion, {"eye": {"sweep": {"width": 40, "curve": "definite"}}}, particles=10_000)
    targets, found = rng.normal(1000, 60, (count, 2)), np.zeros(count, bool)
    velocity = np.column_stack([np.full(count, 0.096), 0.05 + rng.choice([-0.054, 0.054], count)])
    fixes = [(20 * fix, 700 + 100 * (6 - abs(fix % 12 - 6)), 850 + 10 * fix) for fix in range(37)]
    follow(search, fixes)
    for time in range(0, 720, 2):
        searcher = [np.interp(time, *np.array(fixes)[:, [0, axis]].T) for axis in (1, 2)]
        found |= np.hypot(*(targets - searcher).T) < 20
        targets += 2 * velocity + rng.normal(0, 2, (count, 2))
    assert search.success == approx(found.mean(), abs=0.02)


def test_the_map_stays_smooth_and_right_when_95_percent_has_been_searched_away():
    sonar = {"sonar": {"radial": {"p0": 0.5, "decay": 0.99}}}
    exact, drawn = (adrift(motion, sonar, sigma=150, particles=20_000) for motion in (None, {}))
    while exact.success < 0.95:
        for search in exact, drawn:
            search.update(x=1030, y=1000, time=0)
    assert drawn.success == approx(exact.success, abs=0.001)
    assert np.abs(drawn.probabilities - exact.probabilities).sum() / 2 < 0.07
    roughness = [np.abs(np.diff(search.probabilities, 2)).sum() for search in (drawn, exact)]
    assert roughness[0] < 1.5 * roughness[1]


def test_the_map_follows_the_target_and_grows_with_it():
    search = at_sea({"current": {"east": 1}, "error": 0.3}, 2 * 86_400)
    estimate = search.estimate()
    assert estimate["drift"]["left_grid"] > 0.99 and estimate["outside"] < 0.005
    assert moments(search)[0][0] == approx(172_800, abs=5000) and search.probabilities.sum() > 0.995


def test_no_place_is_made_up_once_the_target_is_off_every_map():
    estimate = at_sea({"current": {"north": -2}}, 20 * 86_400, particles=100).estimate()
    assert (estimate["outside"], estimate["peak"], estimate["next"], estimate["suggested"]) == (
        approx(1),
        None,
        None,
        [],
    )


def test_scenarios_drift_apart_and_a_search_of_one_makes_the_other_likelier():
    scenarios = {
        "raft": {"weight": 3, "leeway": {"downwind": 0.04}},
        "swimmer": {"leeway": {"downwind": 0.01}, "visibility": 0.1},
    }
    search = at_sea({"wind": {"east": 10}, "scenarios": scenarios}, 36_000, sigma=200)
    assert search.estimate()["drift"]["scenarios"] == approx({"raft": 0.75, "swimmer": 0.25})
    assert search.estimate()["peak"]["x"] == approx(14_400, abs=500)
    follow(search, [(36_000, 14_400, -2000), (36_100, 14_400, 2000)])
    raft = search.success / 0.75
    assert search.estimate()["drift"]["scenarios"]["swimmer"] == approx(0.25 / (1 - search.success), abs=0.001)
    follow(search, [(36_100, 3600, -2000), (36_200, 3600, 2000)], searcher="other")
    assert raft > 0.6 and (search.success - 0.75 * raft) / 0.25 == approx(50 / 200 / np.sqrt(2 * np.pi), abs=0.02)


def test_a_scenario_may_have_its_own_place_and_an_uncertain_time():
    late = {"since": [0, 20_000], "prior": {"gaussian": {"x": 0, "y": -10_000, "sigma": 100}}}
    search = at_sea({"current": {"east": 1}, "scenarios": {"late": late}}, 20_000)
    means, variances = moments(search)
    assert means == approx([10_000, -10_000], abs=200) and variances[0] == approx(20_000**2 / 12, rel=0.05)


@pytest.mark.parametrize("x", [3000, 90_000])
def test_a_confirmed_contact_is_the_new_datum_however_few_particles_were_near(x):
    search = at_sea({"current": {"north": 0.2}, "error": 0.15}, 43_200, particles=2000)
    before = search.probabilities
    search.update(time=43_200, x=x, y=9000, detected=True, error=30)
    search.confirm()
    peak = search.estimate()["peak"]
    assert (peak["x"], peak["y"]) == approx((x, 9000), abs=300) and search.success == 0
    search.advance(43_200 + 3600)
    assert moments(search)[0] == approx([x, 9700], abs=900) and 200 < np.sqrt(moments(search)[1][1]) < 700
    search.dismiss()
    untouched = at_sea({"current": {"north": 0.2}, "error": 0.15}, 43_200 + 3600, particles=2000)
    np.testing.assert_array_equal(search.probabilities, untouched.probabilities)
    assert before.max() < 0.01


def test_an_open_contact_gets_the_weight_that_an_exact_grid_gives_it():
    shares = []
    for motion in None, {}:
        search = adrift(motion, BOAT, 5000, NORTH_SEA, 10_000)
        search.update(x=4000, y=2000, detected=True, error=100)
        x, y = centres(search)
        shares.append(search.probabilities[np.hypot(x - 4000, y - 2000) < 1200].sum())
        assert search.detail()["contacts"][0]["probability"] == approx(0.516, abs=0.02)
    assert shares[1] == approx(shares[0], abs=0.02)


def test_a_flood_of_contacts_does_not_multiply_the_particles():
    search = at_sea({}, 0, sigma=5000, particles=300)
    for x in range(0, 9000, 300):
        search.update(x=x, y=0, detected=True, error=10)
    assert search.probabilities.sum() == approx(1, abs=0.003)
    assert len(search._search.drift.belief.particles.parents) <= 600


@pytest.mark.parametrize(
    "motion, cause",
    [
        ({"wind": {"east": 1}, "leeway": "life_rafft"}, "did you mean 'life_raft'"),
        ({"wind": {"east": 1}, "leeway": {"downwind": 3}}, "downwind"),
        ({"wind": {"east": 1}, "scenarios": {"a": {"leeway": "skiff"}, "b": {}}}, "without leeway"),
        ({"since": ["2027-01-02T00:00Z", "2027-01-01T00:00Z"]}, "the earliest and then the latest"),
        ({"coast": True}, "file of land polygons"),
        ({"current": {"file": __file__}}, "needs a grid on the Earth"),
    ],
)
def test_mistakes_in_the_config_are_named(motion, cause):
    with pytest.raises(ConfigError, match=cause):
        adrift(motion)


def test_a_wind_that_nobody_has_sent_yet_is_not_passed_off_as_a_calm():
    search = at_sea({"wind": {"topic": "wind"}, "leeway": "life_raft", "error": 0.1}, 7200, sigma=10)
    unsure = search.estimate()
    assert unsure["drift"]["beyond_forecast"] == {"wind": approx(1)}
    search.advance(0, wind={"east": 0})
    assert "beyond_forecast" not in search.estimate()["drift"]
    assert search.estimate()["peak"]["probability"] > 2 * unsure["peak"]["probability"]
