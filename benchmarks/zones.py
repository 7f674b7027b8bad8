"""Which zone a Bluetooth tag is in: `fit` against logistic regression, on real walks and made-up ones.

The file is gzipped CSV with the columns time, track, receiver, rssi and zone, made from the data of Daniş and others,
IEEE Access 9 (2021). Walks are scored in three folds, by their number modulo 3.
"""

import csv
import gzip
from pathlib import Path

import numpy as np
import pandas
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.harness import options, print_table
from benchmarks.walks import walks
from stream.config.loading import parse_config
from stream.estimators.output import Output
from stream.learning.collecting import collect
from stream.learning.evaluation import Evaluator
from stream.learning.fitting import fit_estimator
from stream.learning.labels import LabelSource
from stream.readings.messages import Message

UNTOUCHED = 100
"""The first seed of halls that played no part in any choice of method."""
SMOOTHING = (1.0, 0.6, 0.4, 0.25)
"""The share of each second's mean in the smoothed strength."""


def messages(rows):
    return [Message(f"ble/{walk}/{at}", {"rssi": rssi, "zone": zone}, time) for time, walk, at, rssi, zone in rows]


def fitted(train, test, receivers):
    inputs = {f"r{one}": {"topic": f"ble/{{entity}}/{one}", "field": "rssi"} for one in receivers}
    outline = {"kind": "hmm", "states": sorted({row[4] for row in train + test}), "step": "1s", "evidence": "each"}
    outline, labels = outline | {"inputs": inputs}, LabelSource("zone")
    collected = collect(parse_config({"estimators": {"z": outline}}), ["z"], [messages(train)], labels, Output())["z"]
    model = fit_estimator(collected, outline, lambda *_: None).estimator
    evaluator = Evaluator(parse_config({"estimators": {"z": model}}), ["z"], labels)
    evaluator.process(messages(test))
    return evaluator.evaluate(evaluator.finish()["z"]).tracks["live"].scores.accuracy


def regressed(train, test, receivers, share):
    def table(rows):
        frame = pandas.DataFrame(rows, columns=["time", "walk", "at", "rssi", "zone"]).assign(
            second=lambda f: f.time // 1
        )
        means = frame.pivot_table("rssi", ["walk", "second"], "at").reindex(columns=receivers)
        smooth = means.groupby("walk").transform(lambda one: one.ewm(alpha=share).mean().ffill())
        return smooth.fillna(frame.rssi.quantile(0.05)).to_numpy(), frame.groupby(["walk", "second"]).zone.last()

    return make_pipeline(StandardScaler(), LogisticRegression(max_iter=500)).fit(*table(train)).score(*table(test))


def compare(title, halls, folds):
    scores = []
    for rows in halls:
        rows, receivers = sorted(rows), sorted({row[2] for row in rows})
        for fold in folds:
            train, test = ([row for row in rows if (row[1] % 3 == fold) == tested] for tested in (False, True))
            scores.append([fitted(train, test, receivers), *(regressed(train, test, receivers, s) for s in SMOOTHING)])
    means = np.mean(scores, axis=0)
    return [title, f"{means[0]:.1%}", f"{means[1]:.1%}", f"{means[1:].max():.1%}"]


def main():
    parser = options(__doc__)
    parser.add_argument("file", type=Path, nargs="?", help="without it, only the made-up halls")
    args, table = parser.parse_args(), []
    if args.file:
        with gzip.open(args.file, "rt") as file:
            rows = [(float(t), int(walk), at, int(rssi), zone) for t, walk, at, rssi, zone in [*csv.reader(file)][1:]]
        table.append(compare("real walks", [rows], range(3)))
    count = 1 if args.quick else 6
    table.append(compare(f"made-up halls: {count}", [walks(UNTOUCHED + seed) for seed in range(count)], [0]))
    print("The share of seconds in which the live estimate had the right zone:\n")
    print_table(["data", "fit", "logistic regression", "the same, with the best smoothing"], table)


if __name__ == "__main__":
    main()
