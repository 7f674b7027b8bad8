"""Detection along tracks: the known coverage answers, wherever tracks lie among the cells."""

import numpy as np
import pytest
from pytest import approx

from stream import SearchGrid
from stream.inference.grids.curves import lateral
from tests.estimators.search.grids import centres, square

CURVES = ["exponential", "inverse_cube", "definite"]


def sweeper(width, curve, side, **settings):
    sweep = {"width": width, "curve": curve, "max_speed": 1e6, "jitter": 0}
    return SearchGrid(grid=square(side), sensors={"eye": {"sweep": sweep}}, **settings)


def cross(search, degrees, offset, searcher="", pieces=1):
    """A straight pass right across the grid, `offset` from its middle."""
    along = np.array([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))])
    middle = np.array(search.geometry.middle) + offset * np.array([-along[1], along[0]])
    for distance in np.linspace(-300, 300, pieces + 1):
        x, y = middle + distance * along
        search.update(x=x, y=y, searcher=searcher)


@pytest.mark.parametrize("curve, detection", list(zip(CURVES, (0.763, 0.789909, 1), strict=True)))
@pytest.mark.parametrize("width", [0.3, 1, 2])
@pytest.mark.parametrize("degrees, offset", [(0, 0), (0, 0.37), (90, 0.5), (45, 0), (17, 0.2)])
def test_parallel_tracks_one_width_apart(curve, detection, width, degrees, offset):
    search = sweeper(width, curve, 24)
    lanes = int(18 / width) + 9
    for lane in range(-lanes, lanes + 1):
        cross(search, degrees, lane * width + offset, str(lane))
    assert search.success == approx(detection, abs=1.5e-3)


@pytest.mark.parametrize("curve, twice", list(zip(CURVES, (1.5, 2**0.5, 1), strict=True)))
@pytest.mark.parametrize("width", [0.05, 0.5, 2, 7])
@pytest.mark.parametrize("offset", [0, 0.37, 0.5])
def test_one_pass_covers_its_width_and_retracing_finds_only_what_is_left(curve, twice, width, offset):
    search = sweeper(width, curve, 200)
    cross(search, 0, offset)
    assert search.success * 200 == approx(width, rel=3e-3)
    cross(search, 180, -offset, "again")
    assert search.success * 200 == approx(twice * width, rel=6e-3)


@pytest.mark.parametrize("curve", CURVES)
def test_the_map_shows_the_lateral_range_curve_however_the_pass_is_cut(curve):
    whole, cut = sweeper(20, curve, 160), sweeper(20, curve, 160)
    cross(whole, 0, 0)
    cross(cut, 0, 0, pieces=337)
    np.testing.assert_allclose(cut.probabilities, whole.probabilities, atol=1e-3 / 160**2)
    found = 1 - whole.probabilities.mean(axis=1) * (1 - whole.success) * 160**2
    np.testing.assert_allclose(found, lateral(curve, (whole.geometry.ys - 80) / 20), atol=7e-3)


@pytest.mark.parametrize("curve", CURVES)
def test_terrain_scales_the_width(tmp_path, curve):
    np.save(tmp_path / "terrain.npy", np.tile(np.repeat([1, 0.5, 0.1, 0], 25), (100, 1)))
    search = sweeper(3, curve, 100, terrain=str(tmp_path / "terrain.npy"))
    cross(search, 0, 0.2)
    found = 1 - search.probabilities * (1 - search.success) * 100**2
    assert found.sum(axis=0).reshape(4, 25).mean(axis=1) == approx([3, 1.5, 0.3, 0], abs=0.02)


def test_a_winding_track_covers_the_area_within_its_definite_range():
    import shapely

    path = np.cumsum(np.random.default_rng(0).normal(0, 3, (60, 2)), axis=0) + 50
    search = sweeper(0.8, "definite", 100)
    for x, y in path:
        search.update(x=x, y=y)
    assert search.success * 100**2 == approx(shapely.LineString(path).buffer(0.4).area, rel=0.01)


def test_a_belief_survives_a_certain_search_of_everywhere():
    search = sweeper(50, "definite", 10, prior={"gaussian": {"sigma": 0.6}})
    for turn in range(100):
        cross(search, 0, 0, str(turn))
    assert search.success == 1
    assert search.probabilities.sum() + search.outside == approx(1)
    assert np.isfinite(search.probabilities * centres(search)[0]).all()
