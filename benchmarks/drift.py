"""What a search at sea costs: a day's drift against OpenDrift, ten searchers, a late wind, and restarts.

OpenDrift is compared if --opendrift, or the variable OPENDRIFT_PYTHON, names a Python that has it.
"""

import json
import os
import subprocess
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import orjson
import shapely
from scipy.io import netcdf_file

import stream
from benchmarks.harness import best_time, options, print_table
from stream.estimators.search.maps.geojson import regions_geojson

START, LAT, LON, WIND = 1_454_328_000, 69.9, 16.0, (-4.0, 7.0)
GRID = {"lat": LAT, "lon": LON, "size": "100km", "cell": 400}
AIRCRAFT = {"sweep": {"width": 1500, "curve": "inverse_cube"}}


def write_currents(path):
    """Two days of eddies and a tide, hourly, on nodes about 4 km apart."""
    axes = {"time": np.arange(49.0), "lat": LAT + np.linspace(-2, 2, 101), "lon": LON + np.linspace(-5, 5, 101)}
    units = {"time": "hours since 2016-02-01 12:00:00", "lat": "degrees_north", "lon": "degrees_east"}
    hours, lat, lon = np.meshgrid(*axes.values(), indexing="ij")
    tide = 0.15 * np.exp(2j * np.pi * hours / 12.42)
    with netcdf_file(path, "w") as file:
        for (name, values), standard_name in zip(axes.items(), ("time", "latitude", "longitude"), strict=True):
            file.createDimension(name, len(values))
            variable = file.createVariable(name, "d", (name,))
            variable[:], variable.units, variable.standard_name = values, units[name], standard_name
        for way, values in (
            ("east", 0.1 + 0.2 * np.sin(8 * lat) + tide.real),
            ("north", 0.2 * np.cos(3 * lon) + tide.imag),
        ):
            variable = file.createVariable(way, "f", tuple(axes))
            variable[:], variable.units, variable.standard_name = values, "m s-1", f"{way}ward_sea_water_velocity"


def settings(file, **motion):
    wind = {"east": WIND[0], "north": WIND[1]} | motion.pop("wind", {})
    motion |= {"since": START, "current": {"file": str(file)}, "wind": wind, "leeway": "life_raft"}
    return {"grid": GRID, "prior": {"gaussian": {"sigma": 1000}}, "motion": motion}


def days_drift(file, count, hours, python):
    """Each side reads the file and takes steps of ten minutes, with no coast. Imports are not timed."""

    def ours():
        search = stream.SearchGrid(sensors={"a": AIRCRAFT}, **settings(file, particles=count, error=0, coast=False))
        search.advance(START + 3600 * hours)
        return search.snapshot()

    seconds = best_time(ours, 3)
    row = [f"{count:,} objects, {hours} h", f"{seconds:.2f} s"]
    if not python:
        return [*row, "not installed", "", ""]
    case = {"file": str(file), "start": START, "lat": LAT, "lon": LON, "wind": WIND, "count": count, "hours": hours}
    command = [python, Path(__file__).with_name("opendrift_peer.py"), json.dumps(case)]
    theirs = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.splitlines()[-1])
    regions = regions_geojson(ours(), (0.5, 0.95))["features"]
    held = [shapely.contains_xy(shapely.geometry.shape(each["geometry"]), *theirs["places"]).mean() for each in regions]
    assert abs(held[0] - 0.5) < 0.1 and abs(held[1] - 0.95) < 0.05, held
    return [*row, f"{theirs['seconds']:.1f} s", f"{theirs['seconds'] / seconds:.0f}x", f"{held[0]:.2f}, {held[1]:.2f}"]


def fixes(seconds, first):
    """Ten aircraft at 1 Hz, which circle over the target, each fix far enough on to add a stretch."""
    radii = np.linspace(2000, 9000, 10)
    for second in range(seconds):
        places = radii * np.exp(25j * second / radii) + 5000j
        for name, place in enumerate(places.tolist()):
            payload = orjson.dumps({"x": place.real, "y": place.imag})
            yield stream.Message(f"aircraft/{name}", payload, first + second + name / 10)


def config_of(search, **more):
    sensors = {"aircraft": AIRCRAFT | {"topic": "aircraft/{searcher}"} | more.pop("sensor", {})}
    return stream.parse_config({"estimators": {"s": search | {"kind": "search", "sensors": sensors} | more}})


def restart_seconds(config, engine):
    saved, began = engine.take_changes(), time.perf_counter()
    (restarted := stream.Engine(config)).restore(saved, engine.clock)
    estimate, seconds = restarted.estimate("s", "main"), time.perf_counter() - began
    assert abs(estimate["success"] - engine.estimate("s", "main")["success"]) < 1e-9
    return seconds


def filled(config, seconds):
    """An engine whose searchers have just uploaded so many seconds of track."""
    engine, now = stream.Engine(config), START + 3 * 3600 + seconds
    tracks = {}
    for message in fixes(seconds, START + 3 * 3600):
        tracks.setdefault(message.topic, []).append(orjson.loads(message.payload) | {"time": message.time})
    batches = [(topic, track[n : n + 1000]) for topic, track in tracks.items() for n in range(0, seconds, 1000)]
    engine.process([stream.Message(topic, orjson.dumps(part), now) for topic, part in batches])
    engine.estimate("s", "main")
    return engine, now


def in_a_search(file, live, past):
    config = config_of(settings(file, wind={"topic": "wind"}))
    engine, now = filled(config, past)
    for job in engine.process(list(fixes(40, now + 600))).jobs:
        job.run()
    messages, began = list(fixes(live, now + 1200)), time.process_time()
    for message in messages:
        for job in engine.process([message]).jobs:
            job.run()
    rows = [["Ten searchers at 1 Hz, with estimates and maps", f"{(time.process_time() - began) / live:.1%} of a core"]]
    for minutes in 10, 60:
        payload, began = orjson.dumps({"east": 5, "time": engine.clock - 60 * minutes}), time.perf_counter()
        engine.process([stream.Message("wind", payload, engine.clock)])
        engine.estimate("s", "main")
        rows.append([f"A wind that is {minutes} minutes late", f"{time.perf_counter() - began:.2f} s"])
    still = config_of({"grid": GRID, "prior": {"gaussian": {"sigma": 5000}}}, sensor={"sweep": {"width": 100}})
    for name, each, used in ("adrift", config, engine), ("still", still, filled(still, past)[0]):
        ledger = used.estimators["s"].detail("main")["ledger"]
        share = ledger["size"] / ledger["limit"]
        rows.append([f"A restart, {name}, with the ledger {share:.0%} full", f"{restart_seconds(each, used):.2f} s"])
    return rows


def radial_looks(side, count):
    extent = [0, side - 1]
    search = stream.SearchGrid(
        grid={"x": extent, "y": extent, "cell": 1}, sensors={"a": {"radial": {"p0": 0.5, "decay": 0.995}}}
    )
    search.update(x=0, y=0)
    search.estimate()
    seconds = best_time(lambda: [search.update(x=n, y=7 * n % side) for n in range(count)], 1)
    return [f"A radial look over all of {side} x {side} cells", f"{seconds / count * 1e3:.1f} ms"]


def main():
    parser = options(__doc__)
    parser.add_argument("--opendrift", metavar="PYTHON", default=os.environ.get("OPENDRIFT_PYTHON"))
    parser.add_argument("--file", type=Path, help=f"currents around {LAT}, {LON} from 2016-02-01 12:00 UTC")
    args = parser.parse_args()
    with TemporaryDirectory() as folder:
        if not args.file:
            write_currents(Path(folder, "currents.nc"))
        file = (args.file or Path(folder, "currents.nc")).resolve()
        row = days_drift(file, *((1000, 3) if args.quick else (10_000, 24)), args.opendrift)
        print_table(["drift", "beliefstream", "OpenDrift", "ratio", "its objects in our 50% and 95% regions"], [row])
        rows = in_a_search(file, *((10, 60) if args.quick else (120, 14_000)))
    print_table(["job", "cost"], [*rows, radial_looks(*((128, 10) if args.quick else (1024, 200)))])


if __name__ == "__main__":
    main()
