"""A day of OpenDrift's leeway model, for `benchmarks.drift`. It runs in an environment that has OpenDrift."""

import json
import sys
import time
from datetime import UTC, datetime, timedelta

from opendrift.models.leeway import Leeway
from opendrift.readers.reader_netCDF_CF_generic import Reader

LIFE_RAFT = 7


def drift(file, start, lat, lon, wind, count, hours):
    model = Leeway(loglevel=50)
    model.add_reader(Reader(file))
    model.set_config("general:use_auto_landmask", False)
    for name, value in {"land_binary_mask": 0, "x_wind": wind[0], "y_wind": wind[1]}.items():
        model.set_config(f"environment:constant:{name}", value)
    since = datetime.fromtimestamp(start, UTC).replace(tzinfo=None)
    model.seed_elements(lon=lon, lat=lat, radius=1000, number=count, time=since, object_type=LIFE_RAFT)
    model.run(duration=timedelta(hours=hours), time_step=600, time_step_output=3600 * hours)
    return [model.elements.lon.tolist(), model.elements.lat.tolist()]


case = json.loads(sys.argv[1])
drift(**case | {"count": 10, "hours": 1})
began = time.perf_counter()
places = drift(**case)
print(json.dumps({"seconds": time.perf_counter() - began, "places": places}))
