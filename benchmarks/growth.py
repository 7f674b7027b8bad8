"""Each job at a usual size and at ten times that, in this process, once the kernels are loaded."""

import contextlib
import io
import math
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import orjson

import stream
from benchmarks.harness import as_json, best_time, options, print_table
from stream.cli.main import main as command
from stream.readings.commands import command_topic

START, ENTITIES, BATCH = 1_767_225_600, 300, 4096
STATES = {"low": 3, "high": 6}
FAMILIES = {
    "categorical": lambda level: {str(level): 0.3, str(9 - level): 0.1, "*": 0.6},
    "bins": lambda level: {"< 5": 1 - level / 9, ">= 5": level / 9},
    "gaussian": lambda level: {"mean": level, "sd": 2},
    "student_t": lambda level: {"mean": level, "scale": 2, "df": 4},
    "lognormal": lambda level: {"median": level, "sigma": 0.5},
    "poisson": lambda level: {"mean": level},
    "mixture": lambda level: [{"weight": 0.5, "gaussian": {"mean": level, "sd": sd}} for sd in (1, 3)],
    "joint_gaussian": lambda level: {"mean": [level, level], "sd": [2, 2], "correlation": [[1, 0.5], [0.5, 1]]},
}
STEPPED = {"kind": "hmm", "evidence": "latest", "step": "1s", "dwell": {"low": "1min", "high": "1min"}}
LEARNING = STEPPED | {"learn": True, "inputs": {"v": {}}}


def levels(count):
    rng = np.random.default_rng(0)
    truth = np.cumsum(rng.random(count) < 0.02) % 2
    return truth, 1 + rng.poisson(2 + 3 * truth)


def run_engine(estimator, messages):
    config = stream.parse_config({"estimators": {"e": estimator}})

    def run():
        engine = stream.Engine(config)
        outputs = (engine.process(messages[at : at + BATCH]) for at in range(0, len(messages), BATCH))
        assert sum(out.counts["e", "readings"] for out in outputs) == len(messages)

    return run


def readings(count, family="gaussian", source=None, **keys):
    source = {family: {state: FAMILIES[family](level) for state, level in STATES.items()}} | (source or {})
    source |= {"fields": ["v", "w"]} if family == "joint_gaussian" else {}
    estimator = {"kind": "posterior", "topic": "t/{entity}", "evidence": "each", "states": list(STATES)}
    messages = []
    for n, value in enumerate(levels(count)[1].tolist()):
        record = {"v": value, "w": 4, "n": n // ENTITIES, "at": START + n / 1000, "name": f"m{n % ENTITIES}"}
        messages.append(stream.Message(f"t/{record['name']}", as_json(record), record["at"]))
    return run_engine(estimator | {"inputs": {"v": source}} | keys, messages)


def search(sensor, cells=250_000):
    grid = {"x": [0, 5000], "y": [0, 5000], "cell": 5000 / cells**0.5}
    prior = {"gaussian": {"sigma": 1200}}
    return {"kind": "search", "grid": grid, "prior": prior, "sensors": {"s": {"topic": "s/{searcher}"} | sensor}}


def looks(count, sensor, cells=250_000, **keys):
    turns = np.arange(count) / 300
    places = (2500 + (300 + 20 * turns) * np.array([np.cos(turns), np.sin(turns)])).T.tolist()
    messages = [stream.Message("s/a", as_json({"x": x, "y": y}), START + n) for n, (x, y) in enumerate(places)]
    return run_engine(search(sensor, cells) | keys, messages)


def areas(count):
    """So many areas are drawn and twenty are debriefed. Then the map, the regions and the areas' figures are made."""
    side = 5000 / (across := math.ceil(count**0.5))
    corners = side * np.array([[0, 0], [1, 0], [1, 1], [0, 1], [0, 0]])
    rings = [(corners + side * np.array(divmod(n, across))).tolist() for n in range(count)]
    commands = [
        *(
            ("add_area", {"name": f"a{n}", "geometry": {"type": "Polygon", "coordinates": [ring]}})
            for n, ring in enumerate(rings)
        ),
        *(("searched", {"area": f"a{n % count}", "pod": 0.5}) for n in range(20)),
    ]
    config = stream.parse_config({"estimators": {"e": search(SWEEP)}})
    messages = [
        stream.Message(command_topic(config.prefix, "e", "main", verb), as_json(body), START) for verb, body in commands
    ]

    def run():
        out = stream.Engine(config).process(messages, tick=START + 60)
        views = {each.view: each.payload for job in out.jobs for each in job.run()}
        assert not out.rejections and len(orjson.loads(views["areas"])["areas"]) == count

    return run


def fitting(count, labelled):
    truth, values = levels(count)
    labels = np.array(list(STATES))[truth] if labelled else None
    return lambda: stream.fit({"v": values}, list(STATES), labels=labels)


def planning(metres):
    def run():
        unseen = io.TextIOWrapper(io.BytesIO())
        with TemporaryDirectory() as folder, contextlib.redirect_stdout(unseen), contextlib.redirect_stderr(unseen):
            file = Path(folder, "search.yaml")
            file.write_bytes(as_json({"estimators": {"e": search(SWEEP)}}))
            assert command(["plan", str(file), "--start", "2500,2500", "--distance", str(metres)]) == 0

    return run


SWEEP, RADIAL = {"sweep": {"width": 40}}, {"radial": {"p0": 0.5, "decay": 0.97}}
DRIFT = {"current": {"east": 0.05}, "diffusion": 1}
JOBS = [
    *((f"posterior, `{family}`", "readings", 30_000, partial(readings, family=family)) for family in FAMILIES),
    ("posterior, `latest` with `hold`", "readings", 30_000, partial(readings, evidence="latest", hold="2s")),
    (
        "posterior, a rate of change",
        "readings",
        30_000,
        partial(readings, source={"rate": {"over": "2s", "per": "1s"}}),
    ),
    ("posterior, with `id`", "readings", 30_000, partial(readings, id="n")),
    ("posterior, entity in the payload", "readings", 30_000, partial(readings, entity="{name}")),
    ("stepped HMM", "readings", 30_000, partial(readings, **STEPPED)),
    ("stepped HMM, own times", "readings", 30_000, partial(readings, time="at", **STEPPED)),
    ("stepped HMM, `learn: true`", "readings", 30_000, partial(readings, **LEARNING)),
    ("search, a track", "fixes", 1000, partial(looks, sensor=SWEEP)),
    ("search, a track, drifting target", "fixes", 200, partial(looks, sensor=SWEEP, motion=DRIFT)),
    ("search, radial looks", "looks", 100, partial(looks, sensor=RADIAL)),
    ("search, 1,000 fixes on a finer grid", "cells", 250_000, partial(looks, 1000, SWEEP)),
    ("search, areas and debriefs", "areas", 50, areas),
    ("`fit` with labels", "rows", 10_000, partial(fitting, labelled=True)),
    ("`fit` without labels", "rows", 10_000, partial(fitting, labelled=False)),
    ("`plan`", "m", 10_000, planning),
]


def main():
    scale, rows = 10 if options(__doc__).parse_args().quick else 1, []
    for name, unit, size, prepare in JOBS:
        usual, large = (best_time(prepare(each // scale), repeats) for each, repeats in ((size, 2), (10 * size, 1)))
        rows.append([name, f"{size // scale:,} {unit}", f"{usual:.3f}", f"{large:.2f}", f"{large / usual:.1f}x"])
    print_table(["job", "usual size", "seconds", "at ten times that", "growth"], rows)


if __name__ == "__main__":
    main()
