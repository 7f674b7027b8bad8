"""What a searcher's track costs: one update against whole-grid numpy, and 100 searchers through the engine."""

import time
from itertools import pairwise

import numpy as np
import orjson

import stream
from benchmarks.harness import options, print_table

CELL, WIDTH, SPEED = 20.0, 40.0, 25.0
START = 1_800_000_000


def definite(squared):
    return squared <= (WIDTH / 2) ** 2


def exponential(squared):
    return np.exp(-2 / WIDTH * np.sqrt(squared))


def inverse_cube(squared):
    return -np.expm1(-(WIDTH**2) / (4 * np.pi * squared))


def lanes(count, rng, length=50):
    """Straight lanes far apart, at a speed at which every fix adds a stretch."""
    for lane in range(count):
        heading = rng.uniform(-0.05, 0.05)
        start = np.array([3000.0 + 4000 * (lane % 4), 3000.0 + 1500 * (lane // 4)])
        yield start + np.outer(SPEED * np.arange(length + 1), [np.cos(heading), np.sin(heading)])


def whole_grid(curve, lane, side):
    """The usual script: the chance of detection in every cell, Bayes' rule, and the sum. Seconds each, and success."""
    xs = CELL * np.arange(side)
    belief, unfound = np.full((side, side), 1 / side**2), 1.0
    began = time.process_time()
    for start, end in pairwise(lane):
        east, north = (end - start) / SPEED
        along = (xs - start[0]) * east + (xs[:, None] - start[1]) * north
        across = (xs[:, None] - start[1]) * east - (xs - start[0]) * north
        belief *= 1 - curve(across**2 + 1e-9) * ((along >= 0) & (along < SPEED))
        total = belief.sum()
        belief /= total
        unfound *= total
    return (time.process_time() - began) / (len(lane) - 1), 1 - unfound


def one_update(curve, side, count):
    extent = [0, CELL * (side - 1)]
    grid = stream.SearchGrid(
        grid={"x": extent, "y": extent, "cell": CELL},
        sensors={"drone": {"sweep": {"width": WIDTH, "curve": curve.__name__}}},
    )
    tracks, seconds, success = list(lanes(count, np.random.default_rng(1))), [], []
    for name, lane in enumerate(tracks):
        began = time.process_time()
        for x, y in lane.tolist():
            grid.update(searcher=str(name), x=x, y=y)
            so_far = grid.success
        seconds.append((time.process_time() - began) / (len(lane) - 1))
        success.append(so_far)
    theirs, their_success = whole_grid(curve, tracks[0], side)
    assert abs(success[0] / their_success - 1) < 0.1, (success[0], their_success)
    ours = np.median(seconds[1:])  # The first lane loads the kernels.
    return [curve.__name__, f"{ours * 1e6:.0f} µs", f"{theirs * 1e3:.1f} ms", f"{theirs / ours:.0f}x"]


def many_searchers(side, seconds, speed, publish):
    """Each searcher reports once a second, and each message is a batch of its own, as in a service that keeps up."""
    sensors = {"team": {"topic": "team/{searcher}", "sweep": {"width": WIDTH}}}
    grid = {"lat": 46, "lon": 14, "size": side * CELL, "cell": CELL}
    prior = {"gaussian": {"sigma": side * CELL / 6}}
    search = {"kind": "search", "grid": grid, "prior": prior, "sensors": sensors, "publish": publish}
    engine = stream.Engine(stream.parse_config({"estimators": {"search": search}}))
    rng = np.random.default_rng(2)
    places, headings = rng.normal(0, side * CELL / 10, (100, 2)), rng.uniform(0, 2 * np.pi, 100)
    geometry, messages = engine.estimators["search"].geometry, []
    for second in range(seconds + 20):
        headings += rng.normal(0, 0.05, 100)
        places += speed * np.column_stack([np.cos(headings), np.sin(headings)])
        lats, lons = geometry.to_earth(*places.T)
        for name, (lat, lon) in enumerate(zip(lats.tolist(), lons.tolist(), strict=True)):
            payload = orjson.dumps({"lat": lat, "lon": lon})
            messages.append(stream.Message(f"team/{name}", payload, START + second + name / 100))
    for job in engine.process(messages[:2000]).jobs:
        job.run()
    began, drawing = time.process_time(), 0.0
    for message in messages[2000:]:
        for job in engine.process([message]).jobs:
            drawing -= time.process_time()
            job.run()
            drawing += time.process_time()
    total = time.process_time() - began
    assert engine.estimate("search", "main")["skipped"] == {}
    return [f"{speed:g} m/s", publish, f"{total / seconds:.1%}", f"{drawing / seconds:.1%}"]


def main():
    quick = options(__doc__).parse_args().quick
    print("One track update with its `success`, on 1024 x 1024 cells of 20 m, with a sweep width of 40 m:\n")
    rows = [
        one_update(curve, 1024, 4 if quick else 40)
        for curve in (exponential, inverse_cube, definite)[: 1 if quick else 3]
    ]
    print_table(["curve", "beliefstream", "whole-grid numpy", "ratio"], rows)
    side, seconds = (512, 20) if quick else (2048, 90)
    print(f"100 searchers at 1 Hz on {side} x {side} cells, with estimates, the map and its regions:\n")
    cases = [(1.4, "changes"), (SPEED, "changes"), (SPEED, "every")]
    print_table(
        ["speed", "publish", "share of a core", "of which pictures"],
        [many_searchers(side, seconds, *case) for case in cases],
    )


if __name__ == "__main__":
    main()
