"""What the readers make of files as the usual centres and converters write them."""

from pathlib import Path

import numpy as np
import pyproj
import pytest
from pytest import approx

from stream import ConfigError
from stream.estimators.search.drift.forecasts import read_forecast
from stream.estimators.search.geometry import Geometry
from tests.estimators.search.drift.seas import currents, write_netcdf

LAT, LON = np.linspace(57, 59, 5), np.linspace(-2, 2, 5)
AXES = {"lat": ("lat", LAT, {"units": "degree_N"}), "lon": ("lon", LON, {"units": "degree_E"})}
SIZES = {"lat": 5, "lon": 5}
HOURS = "hours since 1970-01-01"


def read(file, cause="current", lat=58.0, lon=0.0):
    return read_forecast(Path(file), cause, 1.0, Geometry(-5000, -5000, 1000, 11, 11, lat, lon))


def velocity(forecast, hours=0.0, x=0.0, y=0.0):
    found, reached = forecast.velocities.at(np.array([[x], [y]]), 3600 * hours)
    assert reached.all()
    return found[:, 0]


def winds(dimensions, east, level="10", **attributes):
    return {
        f"{name}{level}": (
            dimensions,
            values,
            {key: text.format(way) if isinstance(text, str) else text for key, text in attributes.items()},
        )
        for name, way, values in (("u", "east", east), ("v", "north", 0.0))
    }


@pytest.mark.parametrize("classic", [True, False])
@pytest.mark.parametrize(
    "water, land, attributes",
    [
        (np.int16(5000), -32767, {"scale_factor": 1e-4}),
        (np.int16(5000), -30000, {"scale_factor": 1e-4, "valid_range": np.int16([-20000, 20000])}),
        (np.int16(5000), -30000, {"scale_factor": 1e-4, "valid_min": np.int16(-20000)}),
        (np.int16(5000), -30000, {"scale_factor": 1e-4, "valid_min": np.float32(-2), "valid_max": np.float32(2)}),
        (np.float32(0.5), 9.0, {"valid_max": np.float32(5)}),
        (np.int8(-56), -1, {"_Unsigned": "true", "_FillValue": np.int8(-1), "scale_factor": 0.0025}),
    ],
)
def test_each_way_to_mark_land(tmp_path, classic, water, land, attributes):
    east = np.where(LON > 0.5, land, water).astype(water.dtype)
    forecast = read(currents(tmp_path / "c.nc", east, east, lon=LON, classic=classic, **attributes))
    assert velocity(forecast, x=20_000) == approx([0.5, 0.5], abs=0.005)
    assert forecast.land.bounds[0] == approx(29_000, abs=1000)


@pytest.mark.parametrize(
    "sizes, dimensions, clocks",
    [
        ({"time": 2}, "time", {"time": ("time", [0.0, 6]), "valid_time": ("time", [6.0, 12])}),
        ({"time": 1, "step": 2}, "time step", {"time": ("time", [0.0]), "valid_time": ("time step", [[6.0, 12]])}),
        ({"step": 2}, "step", {"valid_time": ("step", [6.0, 12])}),
    ],
)
def test_values_hold_at_their_valid_time_and_not_that_of_the_models_run(tmp_path, sizes, dimensions, clocks):
    names = {"time": "forecast_reference_time", "valid_time": "time"}
    times = {name: (*each, {"units": HOURS, "standard_name": names[name]}) for name, each in clocks.items()}
    times |= {"step": ("step", [6.0, 12], {"units": "hours"})} if "step" in sizes else {}
    wind = winds(f"{dimensions} lat lon", np.array([2.0, 4])[:, None, None])
    forecast = read(write_netcdf(tmp_path / "w.nc", sizes | SIZES, **AXES, **times, **wind), "wind")
    assert forecast.period == (6 * 3600, 12 * 3600) and velocity(forecast, 9) == approx([3, 0], abs=1e-3)


def test_a_single_time_that_is_no_axis_does_not_hold_for_ever(tmp_path):
    time, wind = ("", 6.0, {"units": HOURS}), winds("lat lon", 3.0, coordinates="time")
    forecast = read(write_netcdf(tmp_path / "w.nc", SIZES, False, **AXES, time=time, **wind), "wind")
    assert forecast.period == (6 * 3600, 6 * 3600)


@pytest.mark.parametrize(
    "name, values, attributes, chosen",
    [
        ("height", [2.0, 10, 100], {"units": "m"}, 1),
        ("height", [0.002, 0.01, 0.1], {"units": "km"}, 1),
        ("number", [0.0, 1, 2], {"standard_name": "realization", "units": "1"}, 0),
        ("ensemble_member", [0.0, 1, 2], {}, 0),
        ("hybrid", [135.0, 136, 137], {"positive": "down"}, 2),
        ("step", [0.0, 6, 12], {"units": "hours"}, None),
        ("level", [1000.0, 850, 500], {"units": "mb"}, None),
        ("level", [1.0, 2, 3], {}, None),
    ],
)
def test_a_further_axis_is_a_height_or_an_ensemble_or_is_refused(tmp_path, name, values, attributes, chosen):
    variables = AXES | {name: (name, values, attributes)} | winds(f"{name} lat lon", np.arange(3.0)[:, None, None])
    file = write_netcdf(tmp_path / "w.nc", SIZES | {name: 3}, **variables)
    if chosen is None:
        with pytest.raises(ConfigError, match=f"cannot tell which '{name}'"):
            read(file, "wind")
    else:
        assert velocity(read(file, "wind")) == approx([chosen, 0], abs=1e-3)


@pytest.mark.parametrize("name_at_ten", ["{}ward_wind", "unknown"])
def test_the_wind_at_100_m_is_not_taken_for_that_at_10(tmp_path, name_at_ten):
    high, low = (
        winds("lat lon", 9.0, "100", standard_name="{}ward_wind"),
        winds("lat lon", 6.0, standard_name=name_at_ten),
    )
    forecast = read(write_netcdf(tmp_path / "w.nc", SIZES, **AXES, **high, **low), "wind")
    assert velocity(forecast) == approx([6, 0], abs=1e-3)


@pytest.mark.parametrize("units, metres", [("km", 1e3), ("100 km", 1e5), ("meters", 1)])
def test_a_false_easting_is_in_the_units_of_the_axes(tmp_path, units, metres):
    mapping = {
        "grid_mapping_name": "lambert_conformal_conic",
        "standard_parallel": 58.0,
        "latitude_of_projection_origin": 58.0,
        "longitude_of_central_meridian": 0.0,
        "false_easting": 2e5 / metres,
        "false_northing": 2e5 / metres,
    }
    along = np.linspace(0, 4e5, 5)
    axes = {
        name: (name, along / metres, {"standard_name": f"projection_{name}_coordinate", "units": units})
        for name in "xy"
    }
    wind = winds("y x", along / 1e5, grid_mapping="crs")
    file = write_netcdf(tmp_path / "w.nc", {"x": 5, "y": 5, "one": 1}, crs=("one", 0.0, mapping), **axes, **wind)
    assert velocity(read(file, "wind"), x=50_000) == approx([2.5, 0], abs=0.05)


@pytest.mark.parametrize("listed", ["axes", "nodes", "nodes with a halo"])
@pytest.mark.parametrize("first, lat, lon", [(0, 50, 0.1), (-180, -20, 179.9), (0, 60, -179.5), (0, 87, 10)])
def test_a_file_of_the_whole_world_has_no_seam(tmp_path, listed, first, lat, lon):
    """Its wind turns with the Earth about an axis through the equator, so it is smooth at the pole too."""
    lons, lats = np.meshgrid(first + np.arange(360.0 + 2 * ("halo" in listed)), np.arange(-89.0, 90))

    def wind_at(lat, lon):
        lat, lon = np.radians(lat), np.radians(lon + 45)
        return 10 * np.sin(lat) * np.cos(lon), -10 * np.sin(lon)

    places = {"lat": ("y x", lats, {}), "lon": ("y x", lons, {})}
    places = {"lat": ("y", lats[:, 0], {}), "lon": ("x", lons[0], {})} if listed == "axes" else places
    wind = {name: ("y x", values, {}) for name, values in zip(("u10", "v10"), wind_at(lats, lons), strict=True)}
    file = write_netcdf(tmp_path / "w.nc", dict(zip("yx", lats.shape, strict=True)), **places, **wind)
    forecast, plane = read(file, "wind", lat, lon), pyproj.Proj(proj="aeqd", lat_0=lat, lon_0=lon)
    for x in -100_000.0, -20_000.0, 0.0, 100_000.0:
        there = plane(x, 0, inverse=True)
        north = complex(*plane(there[0], there[1] + 1e-4)) - x
        wanted = complex(*wind_at(*there[::-1])) * north / abs(north) / 1j
        assert velocity(forecast, x=x) == approx([wanted.real, wanted.imag], abs=0.1)


def wind_message(part, values, sample="regular_ll_sfc_grib2", **keys):
    eccodes = pytest.importorskip("eccodes")
    message = eccodes.codes_grib_new_from_samples(sample)
    settings = {"centre": 7, "dataDate": 19700101, "dataTime": 0, "Ni": 5, "Nj": 3}
    for axis, step, first, last in ("latitude", "j", 59, 57), ("longitude", "i", 358, 2):
        settings |= {f"{axis}Of{end}GridPointInDegrees": at for end, at in (("First", first), ("Last", last))}
        settings[f"{step}DirectionIncrementInDegrees"] = 1
    settings |= {"parameterCategory": 2, "parameterNumber": 2 + part, "typeOfLevel": "heightAboveGround", "level": 10}
    for key, setting in (settings | keys).items():
        eccodes.codes_set(message, key, setting)
    eccodes.codes_set_values(message, np.broadcast_to(values, (3, 5)).astype(float).ravel())
    return eccodes.codes_get_message(message)


def grib(path, *messages):
    path.write_bytes(b"".join(messages))
    return read(path, "wind")


def test_of_two_runs_in_one_grib_file_the_later_counts(tmp_path):
    earlier = [wind_message(part, 1, step=6) for part in (0, 1)]
    later = [wind_message(part, 2, dataTime=600) for part in (0, 1)]
    for messages in earlier + later, later + earlier:
        assert velocity(grib(tmp_path / "w.grb", *messages), 6) == approx([2, 2], abs=1e-3)


def test_grib_rows_that_run_to_and_fro(tmp_path):
    values = np.array([np.arange(5), np.arange(5)[::-1], np.arange(5)])
    forecast = grib(tmp_path / "w.grb", *(wind_message(part, values, alternativeRowScanning=1) for part in (0, 1)))
    assert np.hypot(*velocity(forecast, x=59_100)) == approx(3 * 2**0.5, abs=0.05)


def test_both_components_in_one_grib_message(tmp_path):
    """As NCEP packs them: the second field repeats sections 4 to 7."""
    first, second = wind_message(0, 3), wind_message(1, 4)
    at = 16
    while second[at + 4] != 4:
        at += int.from_bytes(second[at : at + 4])
    body = first[16:-4] + second[at:]
    forecast = grib(tmp_path / "w.grb", first[:8] + (16 + len(body)).to_bytes(8) + body)
    assert velocity(forecast) == approx([3, 4], abs=1e-3)


def test_a_grib_file_whose_grid_moves_is_refused(tmp_path):
    moved = {"step": 6, "latitudeOfFirstGridPointInDegrees": 60, "latitudeOfLastGridPointInDegrees": 58}
    with pytest.raises(ConfigError, match="not all on one grid"):
        grib(tmp_path / "w.grb", *(wind_message(part, 1, **keys) for keys in ({}, moved) for part in (0, 1)))
