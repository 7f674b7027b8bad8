"""Routes against a spiral and a greedy walk, scored on the area that they really sweep.

MAPS is an .npz file of square maps with 30 m cells and row 0 in the south, such as SAREnv's (Grøntved and others,
Drones 9(9) 628, 2025). Without it, made-up maps are used. The ceiling is the probability in the best cells of the
swath's area, which no connected route can quite reach. The spiral and the greedy walk are written here.
"""

import argparse
import json
import math
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

import numpy as np
from scipy.ndimage import gaussian_filter

from stream.inference.planning.polylines import cut, distances_along

CELL = 30.0
WIDTH = 66.274  # The footprint of SAREnv's camera.
_POINTS_A_SIDE = 6


def swept(heat, route, width=WIDTH, cell=CELL):
    """The probability within half a width of the route, on a map centred on the origin."""
    axis = (np.arange(len(heat) * _POINTS_A_SIDE) + 0.5) * cell / _POINTS_A_SIDE - len(heat) * cell / 2
    seen = np.zeros((len(axis), len(axis)), dtype=bool)
    for a, b in pairwise(route @ [1, 1j]):
        columns, rows = (
            slice(*np.searchsorted(axis, [min(ends) - width, max(ends) + width]))
            for ends in ((a.real, b.real), (a.imag, b.imag))
        )
        points = axis[columns] + 1j * axis[rows, None] - a
        nearest = np.clip((points / (b - a)).real, 0, 1) * (b - a) if a != b else 0
        seen[rows, columns] |= abs(points - nearest) <= width / 2
    return float((seen.reshape(len(heat), _POINTS_A_SIDE, -1, _POINTS_A_SIDE).mean((1, 3)) * heat).sum())


def ceiling(heat, length, width=WIDTH, cell=CELL):
    cells = (length * width + math.pi * width**2 / 4) / cell**2
    return float(np.sort(heat, axis=None)[::-1][: int(cells)].sum())


def spiral(length, width=WIDTH):
    angles = np.arange(0, math.sqrt(4 * math.pi * length / width) + 1, 0.05)
    return cut(np.column_stack([np.cos(angles), np.sin(angles)]) * angles[:, None] * width / (2 * math.pi), length)


def greedy(heat, length):
    """Steps one swath to whichever neighbouring square has most left, or towards the best if none has any."""
    side = math.ceil(len(heat) * CELL / WIDTH / 2)
    cells = np.clip((np.arange(-side, side + 1) * WIDTH / CELL + len(heat) / 2).astype(int), 0, len(heat) - 1)
    left = np.pad(gaussian_filter(heat, 0.7)[np.ix_(cells, cells)], 1, constant_values=-1)
    path = [np.array([side + 1, side + 1])]
    for _ in range(math.ceil(length / WIDTH)):
        row, column = path[-1]
        left[row, column] = 0
        around = left[row - 1 : row + 2, column - 1 : column + 2]
        best = (
            np.array(divmod(around.argmax(), 3)) - 1
            if around.max() > 0
            else divmod(left.argmax(), len(left)) - path[-1]
        )
        path.append(path[-1] + np.sign(best))
    return cut((np.array(path)[:, ::-1] - side - 1) * WIDTH, length)


def ours(heat, length):
    """The route from the command, and the seconds that its whole process took."""
    edge = (len(heat) - 1) * CELL / 2
    search = {
        "kind": "search",
        "grid": {"x": [-edge, edge], "y": [-edge, edge], "cell": CELL},
        "prior": {"raster": "map.npy"},
        "sensors": {"drone": {"topic": "drone", "sweep": {"width": WIDTH, "curve": "definite"}}},
    }
    with tempfile.TemporaryDirectory() as folder:
        np.save(Path(folder, "map.npy"), heat)
        (config := Path(folder, "config.yaml")).write_text(json.dumps({"estimators": {"lost": search}}))
        began = time.perf_counter()
        command = [sys.executable, "-m", "stream", "plan", config, "--start", "0,0", "--distance", str(length)]
        printed = subprocess.run(command, capture_output=True, check=True).stdout
        seconds = time.perf_counter() - began
    route = np.array(json.loads(printed)["features"][0]["geometry"]["coordinates"])
    assert distances_along(route)[-1] <= length + 1e-6
    return route, seconds


def made_up(seed, side=120):
    rough = gaussian_filter(np.random.default_rng(seed).normal(size=(side, side)), 4)
    bell = np.exp(-(np.linspace(-1.5, 1.5, side) ** 2) / 2)
    return np.exp(0.4 * rough / rough.std()) * np.outer(bell, bell)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("maps", nargs="?", type=Path, metavar="MAPS")
    parser.add_argument("--quick", action="store_true")
    args = parser.parse_args()
    maps = list(np.load(args.maps).values()) if args.maps else [made_up(seed) for seed in range(4)]
    maps = maps[:1] if args.quick else maps
    ours(maps[0], 500)  # so that the kernels are compiled
    print("| route | beliefstream | its worst map | spiral | greedy | slowest plan |\n|---|---|---|---|---|---|")
    for length in (20_000, 100_000):
        with ThreadPoolExecutor(2) as pool:
            routes, seconds = zip(*pool.map(ours, maps, [length] * len(maps)), strict=True)
        best = np.array([ceiling(heat, length) for heat in maps])
        found = np.array(
            [
                [swept(heat, line) for line in (route, spiral(length), greedy(heat, length))]
                for heat, route in zip(maps, routes, strict=True)
            ]
        )
        planned, spiralled, walked = found.sum(0) / best.sum()
        shares = " | ".join(f"{share:.1%}" for share in (planned, (found[:, 0] / best).min(), spiralled, walked))
        print(f"| {length // 1000} km | {shares} | {max(seconds):.1f} s |", flush=True)


if __name__ == "__main__":
    main()
