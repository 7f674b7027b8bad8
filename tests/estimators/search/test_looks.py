"""Separate looks and contacts, against published answers and Bayes' rule written out."""

import numpy as np
import pytest
from pytest import approx
from scipy.signal import fftconvolve

from stream import BeliefstreamError, SearchGrid
from tests.estimators.search.grids import SONAR, assert_same_belief, centres, square, wreck


def detection(search, x, y):
    xs, ys = centres(search)
    return 0.975 * 0.925 ** np.hypot(xs - x, ys - y)


def test_the_published_sonar_search():
    search = wreck()
    search.update(x=10, y=5, searching=False)
    assert search.success == 0
    assert search.estimate()["suggested"][0] == {"x": 7, "y": 3, "value": approx(0.000876600, abs=1e-9)}
    search.update(x=10, y=5, top=100)
    assert (search.success, search.outside) == approx((0.0755957, 0.0049246), abs=1e-7)
    assert [search.estimate()["suggested"][0][axis] for axis in "xy"] == [10, 0]
    for rounds, success in (9, 0.3569), (90, 0.8172):
        for _ in range(rounds):
            search.update(x=10, y=5, top=100)
        assert search.success == approx(success, abs=1e-4)
    assert search.probabilities.sum() + search.outside == approx(1, abs=1e-12)


def test_misses_and_contacts_follow_bayes_rule():
    rng, search = np.random.default_rng(0), wreck({"false_alarm": 0.05})
    cells, outside = search.probabilities, search.outside
    unfound = cells.copy()
    prior_outside = outside
    for x, y in rng.uniform(-35, 35, (30, 2)):
        detected = rng.random(1)[0] < 0.2
        search.update(x=x, y=y, detected=detected)
        quiet = (1 - detection(search, x, y)) * 0.95
        cells, outside = (cells * (1 - quiet), outside * 0.05) if detected else (cells * quiet, outside * 0.95)
        unfound *= 1 if detected else quiet / 0.95
    total = cells.sum() + outside
    np.testing.assert_allclose(search.probabilities, cells / total, rtol=1e-9)
    assert (search.outside, search.success) == approx((outside / total, 1 - unfound.sum() - prior_outside))


def test_a_partial_look_touches_only_its_cells_and_each_once():
    search = wreck()
    before = search.probabilities
    search.update(x=10, y=5, cells=[[7, 3], [7, 3], {"x": -2.2, "y": 0.4}, [500, 0]])
    found = before * detection(search, 10, 5)
    assert search.success == approx(found[33, 37] + found[30, 28])
    assert np.count_nonzero(search.probabilities < before) == 2


@pytest.mark.parametrize("decay, shape", [(0.925, (61, 61)), (0.3, (150, 97)), (0.8, (3, 400)), (1, (20, 30))])
def test_next_is_the_best_place_of_all(tmp_path, decay, shape):
    rng = np.random.default_rng(1)
    np.save(tmp_path / "prior.npy", rng.random(shape) ** 8)
    np.save(tmp_path / "terrain.npy", terrain := rng.uniform(0.2, 1, shape))
    search = SearchGrid(
        grid={"x": [0, shape[1] - 1], "y": [0, shape[0] - 1], "cell": 1},
        prior={"raster": str(tmp_path / "prior.npy")},
        terrain=str(tmp_path / "terrain.npy"),
        sensors={"sonar": {"radial": {"p0": 0.9, "decay": decay}, "false_alarm": 0.1}},
    )
    rows, columns = (np.arange(1 - side, side) for side in shape)
    footprint = 0.9 * decay ** np.hypot(columns, rows[:, None])
    for turn in range(25):
        values, estimate = fftconvolve(search.probabilities * terrain, footprint, "same"), search.estimate()
        best, peak = estimate["next"], estimate["peak"]
        assert best["value"] == approx(values.max(), rel=1e-4)
        assert best["value"] == approx(values[int(best["y"]), int(best["x"])], rel=1e-4)
        assert peak["probability"] == approx(search.probabilities.max())
        assert peak["probability"] == approx(search.probabilities[int(peak["y"]), int(peak["x"])])
        look = search.update(x=best["x"], y=best["y"], detected=turn % 7 == 3)
        if turn % 5 == 4:
            search.withdraw(look - 2)


def test_thousands_of_misses_do_not_underflow():
    search = SearchGrid(grid=square(4), sensors={"eye": {"radial": {"p0": 0.99, "decay": 1}}})
    first = search.update(x=0, y=0, cells=[[0.5, 0.5]])
    for _ in range(2000):
        search.update(x=0, y=0)
    assert search.success == 1
    assert search.probabilities[0, 0] == approx(0.01 / 15.01)
    search.withdraw(first)
    np.testing.assert_allclose(search.probabilities, 1 / 16)


def test_a_look_that_could_not_have_missed_is_rejected():
    search = SearchGrid(grid=square(4), sensors={"eye": {"radial": {"p0": 1, "decay": 1}}})
    with pytest.raises(BeliefstreamError, match="could not have missed"):
        search.update(x=0, y=0)
    assert search.success == 0


def test_a_sensor_that_may_never_have_worked_cannot_be_made_certain():
    search, doubted = wreck(), wreck({"never_worked": 0.3})
    prior, prior_outside = search.probabilities, search.outside
    for _ in range(40):
        search.update(x=0, y=0)
        doubted.update(x=0, y=0)
    unfound = 1 - 0.7 * search.success
    assert doubted.success == approx(0.7 * search.success)
    expected = (0.3 * prior + 0.7 * search.probabilities * (1 - search.success)) / unfound
    np.testing.assert_allclose(doubted.probabilities, expected)
    assert doubted.outside == approx(prior_outside / unfound)
    working = 0.7 * (1 - search.success) / unfound
    assert doubted.detail()["sensors"]["sonar"]["working"] == approx(working)
    assert doubted.estimate()["next"]["value"] == approx(search.estimate()["next"]["value"] * working)


def test_doubts_about_two_sensors_are_independent():
    search = wreck(sensors={"a": SONAR | {"never_worked": 0.2}, "b": SONAR | {"never_worked": 0.5}, "c": SONAR})
    cells = search.probabilities
    for sensor, doubt, x in ("a", 0.2, -5), ("b", 0.5, 3), ("c", 0, 9):
        search.estimate()
        search.update(sensor, x=x, y=0)
        search.update(sensor, x=x, y=0)
        cells = cells * (doubt + (1 - doubt) * (1 - detection(search, x, 0)) ** 2)
    np.testing.assert_allclose(search.probabilities * (1 - search.success), cells)


def test_a_contact_is_a_lead_until_it_is_confirmed_or_dismissed():
    search, without = wreck({"false_alarm": 0.2}), wreck()
    search.update(x=0, y=0)
    without.update(x=0, y=0)
    lead = search.update(x=12, y=-7, detected=True, error=1.5)
    estimate = search.estimate()
    assert (estimate["peak"]["x"], estimate["peak"]["y"], estimate["contacts"]) == (12, -7, 1)
    assert search.success == without.success
    real = search.detail()["contacts"][0]["probability"]

    open_lead = search.probabilities
    search.confirm(lead)
    xs, ys = centres(search)
    assert search.probabilities[np.hypot(xs - 12, ys + 7) < 6].sum() > 0.999
    assert search.estimate()["found"] and search.outside < 1e-20
    # An open lead is the mixture of its being real and of the look having told nothing.
    weight = real * 0.8
    np.testing.assert_allclose(open_lead, weight * search.probabilities + (1 - weight) * without.probabilities)

    search.dismiss(lead)
    assert_same_belief(search, without)
    assert not search.estimate()["found"]


def test_two_contacts_far_apart_cannot_both_be_confirmed():
    search = wreck({"false_alarm": 0.2, "contact_error": 0.5})
    near, far = (search.update(x=x, y=0, detected=True) for x in (0, 20))
    search.confirm(near)
    with pytest.raises(BeliefstreamError, match="cannot be the same target"):
        search.confirm(far)


def test_a_find_beyond_the_grid_can_be_confirmed_and_taken_back():
    search = wreck({"false_alarm": 0.2, "contact_error": 0.5})
    search.confirm(search.update(x=90, y=0, detected=True))
    assert search.estimate()["found"] and search.outside == approx(1)
    search.dismiss()
    assert not search.estimate()["found"]
    assert_same_belief(search, wreck())


def test_a_contact_that_is_delivered_twice_counts_once():
    once, twice = wreck({"false_alarm": 0.2}), wreck({"false_alarm": 0.2})
    ids = [search.update(x=3, y=0, detected=True, time=7) for search in (once, twice, twice)]
    assert ids == [1, 1, 1] and twice.estimate()["last"]["status"] == "repeated"
    assert_same_belief(twice, once)


def test_a_contact_is_no_better_placed_than_its_fix():
    search = wreck({"false_alarm": 0.2, "contact_error": 3})
    search.update(x=3, y=0, detected=True, acc=4)
    assert search.detail()["contacts"][0]["error"] == 5


def test_top_may_stand_for_a_whole_small_grid_but_not_for_a_large_one():
    topped, plain = wreck(), wreck()
    topped.update(x=0, y=0, top=10**9)
    plain.update(x=0, y=0)
    assert_same_belief(topped, plain, 1e-12)
    with pytest.raises(BeliefstreamError, match="at most 100,000"):
        wreck(grid={"x": [-200, 200], "y": [-200, 200], "cell": 1}).update(x=0, y=0, top=10**9)


def test_success_is_the_share_of_targets_found():
    rng, search = np.random.default_rng(2), wreck({"never_worked": 0.25})
    targets, works = rng.normal(0, 10, (20_000, 2)), rng.random(20_000) > 0.25
    found = np.zeros(20_000, bool)
    for _ in range(6):
        best = search.estimate()["next"]
        search.update(x=best["x"], y=best["y"])
        chance = 0.975 * 0.925 ** np.hypot(*(targets - (best["x"], best["y"])).T)
        found |= works & (rng.random(20_000) < chance)
    assert found.mean() == approx(search.success, abs=0.01)
