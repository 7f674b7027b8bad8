"""How well `learn: true` finds appliances' cycles, beside rules of a threshold and a wait.

With no folder, the appliances are simulated. A folder has a NAME.csv.gz of times and watts for each appliance, and a
cycles.csv with the columns entity, start and end. Each appliance's first two cycles are not scored.
"""

import csv
import json
from datetime import datetime
from itertools import pairwise
from pathlib import Path

import numpy as np

from benchmarks.harness import options, print_table
from simulators.habits import APPLIANCES, record
from stream import Engine, Message, parse_config

START = 1_800_000_000
LEARNING = {
    "kind": "hmm",
    "topic": "plug/{entity}",
    "states": ["off", "running"],
    "step": "10s",
    "learn": True,
    "alerts": {"odd": {"abnormal": True}},
    "inputs": {"power": {}},
}
RULES = {"5 W, 5 min": (5, 300), "25 W, 10 min": (25, 600)}
LATEST_START, LATEST_END = 600, 2700


def published(rows, model=LEARNING):
    """The estimates, with their times in seconds, and the events."""
    engine = Engine(parse_config({"estimators": {"e": model}}))
    out = engine.process([Message("plug/a", str(watts), float(time)) for time, watts in rows])
    estimates, events = (
        [json.loads(p.payload) for p in out.publications if p.kind == k] for k in ("estimate", "event")
    )
    return [each | {"time": datetime.fromisoformat(each["time"]).timestamp()} for each in estimates], events


def shown_runs(estimates):
    times, on = [each["time"] for each in estimates], [each["state"] != "off" for each in estimates]
    changes = np.flatnonzero(np.diff([0, *on, 0]))
    return np.array([*times, times[-1]])[changes].reshape(-1, 2)


def rule_runs(rows, threshold, wait):
    runs = []
    for (time, watts), (until, _) in pairwise(rows):
        if watts > threshold and runs and time <= runs[-1][1]:
            runs[-1][1] = until + wait
        elif watts > threshold:
            runs.append([time, until + wait])
    return np.reshape(runs, (-1, 2))


def score(runs, cycles):
    """The share of cycles that were reported once and in time, each false run counting as a miss; and the delays."""
    cycles = np.array(cycles)
    overlap = (runs[:, :1] < cycles[:, 1]) & (runs[:, 1:] > cycles[:, 0])
    since, delays = cycles[1, 1] + LATEST_END, []
    for index in np.flatnonzero(cycles[:, 0] >= since):
        mine, (start, end) = np.flatnonzero(overlap[:, index]), cycles[index]
        if len(mine) == 1 and overlap[mine[0]].sum() == 1:
            began, ended = runs[mine[0]]
            if abs(began - start) <= LATEST_START and start + end <= 2 * ended and ended <= end + LATEST_END:
                delays.append(ended - end)
    false = (~overlap.any(axis=1) & (runs[:, 0] >= since)).sum()
    return len(delays) / ((cycles[:, 0] >= since).sum() + false), np.median(delays) if delays else np.nan


def remaining(estimates, cycles):
    """At each minute from the sixth cycle on: our error, that of the median length so far, and whether in range."""
    times, rows = np.array([each["time"] for each in estimates]), []
    for index, (start, end) in list(enumerate(cycles))[5:]:
        usual = np.median(np.diff(cycles[:index]))
        for at in times.searchsorted(range(start + 180, end, 60), "right") - 1:
            if left := estimates[at].get("remaining"):
                truth, plain = end - times[at], max(0, start + usual - times[at])
                rows.append((abs(left["median"] - truth), abs(plain - truth), left["low"] <= truth <= left["high"]))
    return rows


def measure(rows, cycles):
    estimates, events = published(rows)
    runs = shown_runs(estimates), *(rule_runs(rows, *rule) for rule in RULES.values())
    alarms, days = sum(each.get("active", 0) for each in events), (rows[-1][0] - rows[0][0]) / 86400
    return [score(each, cycles) for each in runs], remaining(estimates, cycles), alarms, days


def table_row(name, measured):
    scores, errors, alarms, days = zip(*measured, strict=True)
    errors, alarms, days = [row for rows in errors for row in rows], sum(alarms), sum(days)
    cells = []
    for shares, delays in np.transpose(scores, (1, 2, 0)):
        cells.append(f"{shares.mean():.2f}" + (f"; {np.nanmean(delays):.0f} s" if shares.any() else ""))
    left = "too few"
    if errors:
        ours, plain, inside = np.transpose(errors)
        left = f"{np.median(ours):.0f} s ({np.median(plain):.0f} s); {inside.mean():.0%}"
    return name, *cells, left, f"{alarms} in {days:.0f} days"


def recorded(folder):
    with (folder / "cycles.csv").open() as file:
        marks = list(csv.DictReader(file))
    for path in sorted(folder.glob("*.csv.gz")):
        name = path.name.removesuffix(".csv.gz")
        cycles = [(int(mark["start"]), int(mark["end"])) for mark in marks if mark["entity"] == name]
        yield name, [(np.loadtxt(path, delimiter=",", skiprows=1).tolist(), cycles)]


def simulated(seeds):
    for name, appliance in APPLIANCES.items():
        cycles = 40 if name in ("fridge", "press") else 12
        yield name, [record(appliance(np.random.default_rng(seed)), cycles, START) for seed in seeds]


def main():
    parser = options(__doc__)
    parser.add_argument("folder", type=Path, nargs="?")
    args = parser.parse_args()
    found = recorded(args.folder) if args.folder else simulated(range(1000, 1001 if args.quick else 1020))
    groups = {name: [measure(*each) for each in appliances] for name, appliances in found}
    groups["all"] = [each for group in groups.values() for each in group]
    headers = ["appliance", "learn: true", *RULES, "error of `remaining` (plain); in range", "`abnormal`"]
    print_table(headers, [table_row(*group) for group in groups.items()])


if __name__ == "__main__":
    main()
