"""Small drifting searches that the tests share."""

import numpy as np
from scipy.io import netcdf_file

from stream import Engine, SearchGrid, parse_config
from tests.estimators.search.grids import SONAR, square
from tests.support import Result

FEW = {"particles": 200}
SENSORS = {"eye": {"sweep": {"width": 30}, "never_worked": 0.1}, "sonar": SONAR | {"false_alarm": 0.1}}
BREEZE = {"wind": {"speed": 10, "from": 270}, "leeway": {"downwind": 0.0096, "crosswind": 0.0054}}
NORTH_SEA = {"lat": 58, "lon": 0, "size": "60km", "cell": 500}
BOAT = {"boat": {"sweep": {"width": 500, "curve": "inverse_cube"}, "false_alarm": 0.001}}


def adrift(motion, sensors=SENSORS, sigma=60, grid=None, particles=4000, **settings):
    motion = None if motion is None else motion | {"particles": particles}
    settings = {"grid": grid or square(2000, 20), "prior": {"gaussian": {"sigma": sigma}}} | settings
    search = SearchGrid(sensors=sensors, motion=motion, **settings)
    search.advance(0)
    return search


def at_sea(motion, seconds, sigma=500, grid=NORTH_SEA, particles=1000, **settings):
    search = adrift({"error": 0} | motion, BOAT, sigma, grid, particles, **settings)
    search.advance(seconds)
    return search


def restarted(result, settings):
    engine = Engine(parse_config(settings))
    assert not engine.restore(result.engine.take_changes(), result.engine.clock)
    return Result(engine)


def write_netcdf(path, sizes, classic=True, **variables):
    """Each variable is its dimensions, its values and its attributes."""
    import h5netcdf.legacyapi

    with (netcdf_file if classic else h5netcdf.legacyapi.Dataset)(path, "w") as file:
        for name, size in sizes.items():
            file.createDimension(name, size)
        for name, (dimensions, values, attributes) in variables.items():
            values = np.asarray(values)
            variable = file.createVariable(name, values.dtype, tuple(dimensions.split()))
            variable[...] = np.broadcast_to(values, variable.shape)
            for key, value in attributes.items():
                setattr(variable, key, value)
    return str(path)


def currents(path, east, north=0.0, hours=(0, 24), lat=None, lon=None, start="1970-01-01", classic=True, **attributes):
    """A file on latitudes and longitudes. Components are broadcast to times by rows by columns."""
    lat, lon = np.linspace(57, 59, 21) if lat is None else lat, np.linspace(-2, 2, 41) if lon is None else lon
    components = {
        name: (
            "time lat lon",
            values,
            {"standard_name": f"{way}ward_sea_water_velocity", "units": "m s-1"} | attributes,
        )
        for name, way, values in (("u", "east", east), ("v", "north", north))
    }
    return write_netcdf(
        path,
        {"time": len(hours), "lat": len(lat), "lon": len(lon)},
        classic,
        time=("time", np.array(hours, float), {"units": f"hours since {start}"}),
        lat=("lat", lat, {"units": "degrees_north"}),
        lon=("lon", lon, {"units": "degrees_east"}),
        **components,
    )
