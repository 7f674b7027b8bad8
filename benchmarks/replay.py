"""`replay` of a million lines, against a loop that does one numpy filter and Viterbi step a line.

Each side is a process that reads the same file and writes its lines to a file, so start-up is included. The loop
prints what we print, less the settled segments and `surprise`. It is timed on the first tenth of the lines.
"""

import csv
import json
import math
import subprocess
import sys
import time
from collections import deque
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.harness import options, print_table

STATES = ["s0", "s1", "s2", "s3"]
MEANS, SD = 2.0 * np.arange(4), 1.0
TRANSITIONS = 0.98 * np.eye(4) + 0.005
ENTITIES, READINGS_A_SECOND = 100, 1000
START = 1_767_225_600


def config(publish):
    estimator = {
        "kind": "hmm",
        "topic": "plant/{entity}",
        "publish": publish,
        "states": STATES,
        "transitions": {a: dict(zip(STATES, row, strict=True)) for a, row in zip(STATES, TRANSITIONS, strict=True)},
        "inputs": {"v": {"gaussian": {s: {"mean": m, "sd": SD} for s, m in zip(STATES, MEANS, strict=True)}}},
    }
    return json.dumps({"timezone": "UTC", "estimators": {"plant": estimator}})


def write_feeds(folder, lines):
    rng = np.random.default_rng(0)
    shape = lines // ENTITIES, ENTITIES
    states = np.cumsum((rng.random(shape) < 0.02) * rng.integers(4, size=shape), axis=0) % 4
    values = rng.normal(MEANS[states], SD).round(3).ravel().tolist()
    milliseconds = START * 1000 + np.arange(lines) * 1000 // READINGS_A_SECOND
    with (folder / "feed.jsonl").open("w") as file:
        file.writelines(
            f'{{"tst":{time},"topic":"plant/m{n % ENTITIES}","payload":"{{\\"v\\":{value}}}"}}\n'
            for n, (time, value) in enumerate(zip((milliseconds / 1000).tolist(), values, strict=True))
        )
    with (folder / "feed.csv").open("w") as file:
        written = np.datetime_as_string(milliseconds.astype("datetime64[ms]"), timezone="UTC").tolist()
        file.write("time,entity,v\n")
        file.writelines(f"{written[n]},m{n % ENTITIES},{value}\n" for n, value in enumerate(values))


def readings(path):
    with open(path) as file:
        if path.endswith(".csv"):
            for row in csv.DictReader(file):
                yield datetime.fromisoformat(row["time"]).timestamp(), row["entity"], float(row["v"])
        else:
            for line in map(json.loads, file):
                yield line["tst"], line["topic"].removeprefix("plant/"), json.loads(line["payload"])["v"]


def iso(seconds):
    return datetime.fromtimestamp(seconds, UTC).isoformat()


def numpy_loop(path, publish, lines):
    log_transitions, entities = np.log(TRANSITIONS), {}

    def send(name, entity):
        belief, fit, state = entity["belief"], entity["fit"], entity["state"]
        estimate = {
            "time": iso(entity["time"]),
            "readings": entity["readings"],
            "revision": entity["readings"],
            "epoch": entity["epoch"],
            "state": STATES[state],
            "probability": float(belief[state]),
            "probabilities": dict(zip(STATES, belief.tolist(), strict=True)),
            "since": entity["since"],
            "evidence": {"v": float(fit[state] - fit[belief.argsort()[-2]])},
            "decoded": STATES[entity["best"].argmax()],
        }
        print(json.dumps({"topic": f"beliefs/plant/{name}", "payload": estimate}))
        entity["sent"] = entity["time"]

    for now, name, value in islice(readings(path), lines):
        if name not in entities:
            entities[name] = {"belief": np.full(4, 0.25), "best": np.zeros(4), "pointers": deque(maxlen=256)}
            entities[name] |= {"readings": 0, "state": None, "sent": -math.inf, "epoch": int(now * 1000)}
        entity = entities[name]
        fit = -0.5 * ((value - MEANS) / SD) ** 2
        belief = (entity["belief"] @ TRANSITIONS) * np.exp(fit)
        belief /= belief.sum()
        scores = entity["best"][:, None] + log_transitions
        entity["pointers"].append(scores.argmax(0))
        state = belief.argmax()
        if changed := state != entity["state"]:
            entity["since"] = iso(now)
        entity.update(belief=belief, best=scores.max(0) + fit, fit=fit, state=state, time=now)
        entity["readings"] += 1
        if publish == "every" or changed or now >= entity["sent"] + 1:
            send(name, entity)
    for name, entity in entities.items():
        if entity["sent"] < entity["time"]:
            send(name, entity)


def timed(output, *arguments):
    with output.open("wb") as file:
        began = time.perf_counter()
        subprocess.run([sys.executable, "-m", *map(str, arguments)], stdout=file, check=True)
        return time.perf_counter() - began


def beliefs(path, up_to):
    """By topic and count of readings."""
    found = {}
    with path.open() as file:
        for line in map(json.loads, file):
            if (count := line["payload"].get("readings")) is not None:
                if count > up_to:
                    break
                found[line["topic"], count] = list(line["payload"]["probabilities"].values())
    return found


def main():
    parser = options(__doc__)
    parser.add_argument("--loop", nargs=3, metavar=("FILE", "PUBLISH", "LINES"), help="be the numpy loop")
    args = parser.parse_args()
    if args.loop:
        return numpy_loop(args.loop[0], args.loop[1], int(args.loop[2]))
    lines, rows = 20_000 if args.quick else 1_000_000, []
    with TemporaryDirectory() as name:
        folder = Path(name)
        settings, ours, theirs = folder / "plant.yaml", folder / "ours.jsonl", folder / "theirs.jsonl"
        write_feeds(folder, ENTITIES)
        settings.write_text(config("every"))
        timed(ours, "stream", "replay", settings, folder / "feed.jsonl")  # compiles the kernels
        loop_start_up = timed(theirs, "benchmarks.replay", "--loop", folder / "feed.jsonl", "every", 0)
        write_feeds(folder, lines)
        for publish in ("changes", "every"):
            settings.write_text(config(publish))
            digests = set()
            for kind, file in ("recording", folder / "feed.jsonl"), ("CSV", folder / "feed.csv"):
                our_time = timed(ours, "stream", "replay", settings, file)
                with ours.open("rb") as printed:
                    digests.add(sum(map(hash, printed)))
                assert len(digests) == 1, "the recording and the table hold the same readings"
                tenth = timed(theirs, "benchmarks.replay", "--loop", file, publish, lines // 10)
                their_time = loop_start_up + 10 * max(tenth - loop_start_up, 0)
                a, b = beliefs(ours, 20), beliefs(theirs, 20)
                shared = a.keys() & b.keys()
                assert len(shared) >= ENTITIES and all(np.allclose(a[key], b[key], atol=1e-6) for key in shared)
                rows.append([kind, publish, f"{our_time:.2f}", f"{their_time:.1f}", f"{their_time / our_time:.1f}x"])
    print(f"Replay of {lines:,} lines: a 4-state HMM, {ENTITIES} entities\n")
    return print_table(["file", "publish", "beliefstream, s", "numpy loop, s", "times faster"], rows)


if __name__ == "__main__":
    main()
