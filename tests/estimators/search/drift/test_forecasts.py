"""Forecast files of each shape, what lies beyond them, and coasts."""

import json
from pathlib import Path

import numpy as np
import pyproj
import pytest
import shapely
from pytest import approx

from simulators import sea
from stream import ConfigError, parse_config
from stream.config.limits import Limits
from stream.estimators.base import EstimatorContext
from stream.estimators.kinds import kind_of
from tests.estimators.search.drift.seas import BOAT, FEW, NORTH_SEA, at_sea, currents, restarted, write_netcdf
from tests.estimators.search.grids import centres, follow, moments
from tests.support import START, replay


def drifted(file, seconds=18_000, cause="current", **more):
    leeway = {"leeway": {"downwind": 0.05}} if cause == "wind" else {}
    return moments(at_sea({cause: {"file": file}} | leeway, seconds, particles=200, **more))[0]


@pytest.mark.parametrize("classic", [True, False])
@pytest.mark.parametrize(
    "shape",
    [
        {},
        {"lat": np.linspace(59, 57, 21)},
        {"lat": np.arange(-90, 91, 2.0), "lon": np.arange(0, 360, 2.0)},
        {"start": "1969-12-31 22:00:00 -02:00"},
        {"east": np.int16(400), "north": np.int16(-600), "scale_factor": 0.05, "add_offset": 10.0, "units": "cm/s"},
    ],
)
def test_files_on_latitudes_and_longitudes(tmp_path, shape, classic):
    file = currents(tmp_path / "c.nc", **{"east": 0.3, "north": -0.2} | shape, classic=classic)
    assert drifted(file) == approx([5400, -3600], abs=40)


def test_values_are_interpolated_in_time_and_an_eddy_is_followed(tmp_path):
    rising = currents(tmp_path / "rising.nc", np.array([0.0, 1.0])[:, None, None], hours=(0, 5))
    assert drifted(rising) == approx([9000, 0], abs=40)
    lon, lat = np.meshgrid(np.linspace(-2, 2, 41), np.linspace(57, 59, 21))
    x, y = pyproj.Proj("+proj=aeqd +lat_0=58 +lon_0=0 +datum=WGS84")(lon, lat)
    turning = 2 * np.pi / 86_400
    eddy = currents(tmp_path / "eddy.nc", -turning * (y - 5000), turning * x)
    assert drifted(eddy, 43_200) == approx([0, 10_000], abs=100)


@pytest.mark.parametrize("placed_by", ["degrees", "projection", "both"])
def test_a_projected_file_with_depths_and_vectors_along_its_axes(tmp_path, placed_by):
    """Here its x axis points north and its y axis west. A projection goes first."""
    crs = pyproj.CRS("+proj=stere +lat_0=90 +lat_ts=60 +lon_0=90 +R=6371000")
    x, y = (middle / 1000 + np.arange(-100, 101, 20.0) for middle in pyproj.Proj(crs)(0, 58))
    y = y[::-1]
    lon, lat = pyproj.Proj(crs)(*np.meshgrid(1000 * x, 1000 * y), inverse=True)
    degrees = (
        {"lat": ("Y X", lat + 5 * (placed_by == "both"), {}), "lon": ("Y X", lon, {})}
        if placed_by != "projection"
        else {}
    )
    by_depth = np.array([9.0, 0.2])[:, None, None]
    file = write_netcdf(
        tmp_path / "p.nc",
        {"time": 2, "depth": 2, "Y": 11, "X": 11, "one": 1},
        time=("time", [0.0, 1.0], {"units": "days since 1970-1-1T00:00:00Z"}),
        depth=("depth", [50.0, 0.5], {}),
        X=("X", x, {"standard_name": "projection_x_coordinate", "units": "km"}),
        Y=("Y", y, {"standard_name": "projection_y_coordinate", "units": "km"}),
        **{"unused" if placed_by == "degrees" else "crs": ("one", np.int32(0), crs.to_cf())},
        u=("time depth Y X", by_depth, {"standard_name": "x_sea_water_velocity", "grid_mapping": "crs"}),
        v=("time depth Y X", by_depth / 2, {"standard_name": "y_sea_water_velocity", "grid_mapping": "crs"}),
        **degrees,
    )
    assert drifted(file) == approx([-1800, 3600], abs=40)


@pytest.mark.parametrize("edition, cause", [(1, "wind"), (2, "wind"), (1, "current"), (2, "current")])
def test_grib(tmp_path, edition, cause):
    eccodes = pytest.importorskip("eccodes")
    with (path := tmp_path / "forecast.grb").open("wb") as file:
        for hours, part, value in [(hours, *each) for hours in (0, 6) for each in enumerate((0.3, -0.2))]:
            message = eccodes.codes_grib_new_from_samples(f"regular_ll_sfc_grib{edition}")
            keys = {"centre": 7, "dataDate": 19700101, "dataTime": 0, "step": hours, "Ni": 5, "Nj": 3}
            for axis, step, first, last in ("latitude", "j", 59, 57), ("longitude", "i", 358, 2):
                keys |= {f"{axis}Of{end}GridPointInDegrees": at for end, at in (("First", first), ("Last", last))}
                keys[f"{step}DirectionIncrementInDegrees"] = 1
            if edition == 1:
                keys |= {"table2Version": 2, "indicatorOfParameter": part + (33 if cause == "wind" else 49)}
            else:
                keys |= (
                    {"discipline": 0, "parameterCategory": 2}
                    if cause == "wind"
                    else {"discipline": 10, "parameterCategory": 1}
                )
                keys["parameterNumber"] = 2 + part
            keys |= {"typeOfLevel": "heightAboveGround", "level": 10} if cause == "wind" else {}
            for key, setting in keys.items():
                eccodes.codes_set(message, key, setting)
            eccodes.codes_set_values(message, np.full(15, value * (20 if cause == "wind" else 1)))
            eccodes.codes_write(message, file)
    assert drifted(str(path), cause=cause) == approx([5400, -3600], abs=40)


def test_a_newer_file_takes_over_from_its_first_time(tmp_path):
    newer, older = currents(tmp_path / "b.nc", 0.0, 0.5, hours=(2, 30)), currents(tmp_path / "a.nc", 0.5)
    assert drifted([newer, older]) == approx([3600, 5400], abs=40)


@pytest.mark.parametrize("limits", [{"hours": (0, 2)}, {"lon": np.linspace(-1, 0.056, 101)}])
def test_beyond_a_forecast_the_estimate_says_so_and_doubts_more(tmp_path, limits):
    file = currents(tmp_path / "short.nc", 0.5, **limits)
    assert "beyond_forecast" not in at_sea({"current": {"file": file}}, 1800).estimate()["drift"]
    held = at_sea({"current": {"file": file}, "error": 0.05}, 18_000, sigma=1)
    assert held.estimate()["drift"]["beyond_forecast"] == {"current": approx(1)}
    assert moments(held)[0][0] == approx(9000, abs=100) and moments(held)[1][1] > 2 * (0.05 * 18_000) ** 2
    given = at_sea({"current": {"file": file, "north": 1}}, 18_000, sigma=1)
    assert moments(given)[0] == approx([3600, 10_800], abs=700)


def test_a_replaced_file_leaves_the_past_as_it_was(tmp_path):
    file = currents(tmp_path / "c.nc", 0.5, start="2027-01-15 08:00")
    sensors = {"boat": {"topic": "boat", "radial": {"p0": 0.9, "decay": 0.5, "per": 500}}}
    motion = {"current": {"file": file}, "error": 0, "particles": 300, "step": 600}
    search = {"kind": "search", "grid": NORTH_SEA, "prior": {"gaussian": {"sigma": 300}}, "motion": motion}
    settings = {"estimators": {"s": search | {"sensors": sensors, "views": False}}}
    first = replay(settings, [("boat", {"x": time / 2, "y": 0}, time) for time in (0, 3600, 7200)], finish=False)
    currents(file, 0.0, 0.5, start="2027-01-15 10:00")
    second = restarted(first, settings)
    assert second.engine.estimate("s", "main")["success"] == approx(first.engine.estimate("s", "main")["success"])
    second.add(second.engine.process([], tick=START + 14_400))
    third = restarted(second, settings)
    now = third.engine.estimators["s"].detail("main")["drift"]["scenarios"][0]["now"]
    assert (now["x"], now["y"]) == approx((3600, 3600), abs=60)


def test_check_says_what_the_forecasts_cover(tmp_path):
    motion = FEW | {
        "since": "1969-12-31T00:00Z",
        "current": {"file": currents(tmp_path / "c.nc", 0.1, lon=np.arange(0.5, 3))},
    }
    search = {"kind": "search", "grid": NORTH_SEA, "motion": motion, "sensors": BOAT, "topic": "t"}
    kind = kind_of(parse_config({"estimators": {"s": search}}).estimators["s"])
    notes, warnings = kind.check(EstimatorContext("s", "s", Limits()), START)
    assert "c.nc gives the current from 1970-01-01T00:00:00Z to 1970-01-02T00:00:00Z." in notes
    for cause in "begins at 1970-01-01", "ended at 1970-01-02", "of the prior lies beyond the current's":
        assert cause in " ".join(warnings)


def test_the_demos_files_are_those_of_its_sea(tmp_path):
    sea.write_files(tmp_path)
    for file in tmp_path.iterdir():
        assert file.read_bytes() == (Path(sea.__file__).parent / "configs" / file.name).read_bytes()


def land(path, *boxes):
    Path(path).write_text(json.dumps(shapely.MultiPolygon([shapely.box(*box) for box in boxes]).__geo_interface__))
    return str(path)


def test_what_strands_stays_on_the_shore_and_can_be_found_there(tmp_path):
    spit = land(tmp_path / "land.geojson", (0.1, 58, 0.1001, 59))  # 6 m wide, 5.9 km east, and north of the middle
    search = at_sea({"current": {"east": 1}, "coast": spit}, 18_000)
    assert search.estimate()["drift"]["stranded"] == approx(0.5, abs=0.02)
    x, _ = centres(search)
    assert search.probabilities[abs(x - 5900) < 250].sum() == approx(0.5, abs=0.02)
    follow(search, [(18_000, 5912, -1000), (18_100, 5912, 3000)])
    assert search.success == approx(0.5, abs=0.02) and search.estimate()["drift"]["stranded"] < 0.01
    assert len(search.detail()["drift"]["coast"]) == 1


@pytest.mark.parametrize("lat, lon, far", [(75, 0, (-180, -90, 180, -70)), (20, -157, (10, -30, 35, 10))])
def test_land_on_the_far_side_of_the_earth_is_not_here(tmp_path, lat, lon, far):
    world = shapely.MultiPolygon([shapely.box(lon + 0.1, lat - 1, lon + 1, lat + 1), shapely.box(*far).segmentize(1)])
    (file := tmp_path / "world.geojson").write_text(shapely.to_geojson(world))
    search = at_sea({"current": {"east": 1}, "coast": str(file)}, 18_000, grid=NORTH_SEA | {"lat": lat, "lon": lon})
    assert search.estimate()["drift"]["stranded"] == approx(1)
    assert search.estimate()["peak"]["lon"] == approx(lon + 0.1, abs=0.02)


def test_nothing_begins_on_land(tmp_path):
    search = at_sea({"current": {"east": -0.1}, "coast": land(tmp_path / "land.geojson", (0, 57, 1, 59))}, 0)
    assert search.probabilities[centres(search)[0] < 0].sum() > 0.94 and search.success == 0
    with pytest.raises(ConfigError, match="lies on the land"):
        at_sea({"coast": land(tmp_path / "sea.geojson", (-1, 57, 1, 59))}, 0)


def test_a_forecast_without_values_over_land_is_a_coast(tmp_path):
    east = np.where(np.linspace(-2, 2, 41) > 0.15, -999.0, 1.0)
    motion = {"current": {"file": currents(tmp_path / "c.nc", east, _FillValue=-999.0)}}
    search = at_sea(motion, 18_000)
    assert search.estimate()["drift"]["stranded"] == approx(1)
    assert search.estimate()["peak"]["lon"] == approx(0.15, abs=0.005)
    assert moments(at_sea(motion | {"coast": False}, 18_000))[0][0] == approx(18_000, abs=100)


@pytest.mark.parametrize(
    "changes, cause",
    [
        ({"lat": np.linspace(10, 12, 21)}, "latitudes 10 to 12 .* km from the grid"),
        ({"units": "furlongs"}, "not a known unit of speed"),
        ({"east": 40.0}, "are its units or its fill value wrong"),
        ({"east": np.nan}, "no values near the grid"),
        ({"start": "the flood"}, "cannot read times"),
        ({"standard_name": "sea_water_temperature"}, "eastward_sea_water_velocity .* it has"),
    ],
)
def test_a_file_that_cannot_serve_is_refused_with_the_cause(tmp_path, changes, cause):
    with pytest.raises(ConfigError, match=f"c.nc: .*{cause}"):
        drifted(currents(tmp_path / "c.nc", **{"east": 0.1} | changes))


@pytest.mark.parametrize("classic", [True, False])
@pytest.mark.parametrize("kept", [0, 3, 50, 5000])
def test_a_download_that_was_cut_short_is_refused(tmp_path, classic, kept):
    path = Path(currents(tmp_path / "c.nc", 0.1, classic=classic))
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(ConfigError, match=r"neither NetCDF nor GRIB|damaged or incomplete"):
        drifted(str(path))


@pytest.mark.parametrize("lat", [89, -88.5])
def test_latitudes_and_longitudes_are_refused_beside_a_pole(tmp_path, lat):
    file = currents(tmp_path / "c.nc", 0.3, lat=np.arange(-90, 91, 2.0), lon=np.arange(0, 360, 2.0))
    with pytest.raises(ConfigError, match="near a pole; use a projected file"):
        drifted(file, grid=NORTH_SEA | {"lat": lat})
