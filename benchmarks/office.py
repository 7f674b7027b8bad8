"""Occupancy from room sensors: `fit` against simple rules, on real days and on made-up buildings.

The folder holds datatraining.txt and datatest*.txt from Candanedo and Feldheim, "Accurate occupancy detection of an
office room from light, temperature, humidity and CO2 measurements", Energy and Buildings 112 (2016).
"""

import csv
from pathlib import Path

import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import stream
from benchmarks.buildings import MINUTES_A_DAY, building
from benchmarks.harness import options, print_table

SENSORS = {"all": ["Light", "CO2", "Temperature", "Humidity"], "no light": ["CO2", "Temperature", "Humidity"]}
UNTOUCHED = 100
"""The first seed of buildings that played no part in any choice of method."""
BANDS = {"50% to 85%": 0.5, "85% to 95%": 0.85, "95% up": 0.95}


def read_office(path):
    header, *rows = csv.reader(path.read_text().splitlines())
    columns = dict(zip(header, list(zip(*rows, strict=True))[-len(header) :], strict=True))
    data = {name: np.array(columns[name], float) for name in [*SENSORS["all"], "Occupancy"]}
    return data | {"time": np.array(columns["date"], "datetime64[s]").astype(float)}


def rows_of(data, rows):
    return {name: column[rows] for name, column in data.items()}


def fitted(train, test, sensors, inputs=None):
    inputs = inputs or {name: {} for name in sensors}
    model = stream.fit(train, [0, 1], labels="Occupancy", times="time", inputs=inputs)
    filtered, _ = stream.forward(*stream.model_arrays(model, test, times="time"))
    shown = filtered ** model.get("confidence", 1)
    return shown[:, 1] / shown.sum(axis=1)


def fitted_with_clock(train, test, sensors):
    inputs = {name: {} for name in sensors} | {clock: {"clock": clock} for clock in ("hour", "weekday")}
    return fitted(train, test, sensors, inputs)


def logistic_regression(train, test, sensors):
    known, asked = (np.column_stack([data[name] for name in sensors]) for data in (train, test))
    return (
        make_pipeline(StandardScaler(), LogisticRegression()).fit(known, train["Occupancy"]).predict_proba(asked)[:, 1]
    )


def naive_hmm(train, test, sensors):
    labels = train["Occupancy"].astype(int)
    counts = np.bincount(2 * labels[:-1] + labels[1:]).reshape(2, 2)
    logs = np.zeros((len(test["time"]), 2))
    for name in sensors:
        mean, sd = np.array([(own.mean(), own.std()) for own in (train[name][labels == k] for k in (0, 1))]).T
        logs -= np.square((test[name][:, None] - mean) / sd) / 2 + np.log(sd)
    return stream.forward(counts.sum(axis=1) / counts.sum(), counts / counts.sum(axis=1)[:, None], logs)[0][:, 1]


def discriminant(train, test, sensors):
    known, asked = (np.column_stack([data[name] for name in sensors]) for data in (train, test))
    return LinearDiscriminantAnalysis().fit(known, train["Occupancy"]).predict_proba(asked)[:, 1]


def light_threshold(train, test, sensors):
    """The threshold that is right most often on the training days."""
    offered = np.arange(5, 1000, 5)
    right = ((train["Light"][:, None] > offered) == train["Occupancy"][:, None]).sum(axis=0)
    return (test["Light"] > offered[right.argmax()]).astype(float)


METHODS = {
    "fit": fitted,
    "with clocks": fitted_with_clock,
    "logistic regression": logistic_regression,
    "naive HMM": naive_hmm,
    "LDA": discriminant,
    "light threshold": light_threshold,
}


def bands(chances, truth):
    """For each band of the probability given to the state shown: its mean, how often it came true, and its share."""
    stated, right = np.maximum(chances, 1 - chances), (chances > 0.5) == truth
    band = np.digitize(stated, list(BANDS.values()))
    for own in (band == number + 1 for number in range(len(BANDS))):
        yield f"{stated[own].mean():.1%}, {right[own].mean():.1%} ({own.mean():.1%})" if own.any() else ""


def compare(title, splits, calibration):
    truth = np.concatenate([test["Occupancy"] for _, test in splits])
    for which, sensors in SENSORS.items():
        row = [title, which]
        for method in METHODS.values():
            if method is light_threshold and "Light" not in sensors:
                row.append("")
                continue
            chances = np.concatenate([method(train, test, sensors) for train, test in splits])
            row.append(f"{np.mean((chances > 0.5) == truth):.2%}, {np.mean(np.square(chances - truth)):.4f}")
            if method is fitted:
                calibration.append([title, which, *bands(chances, truth)])
        yield row


def held_out_days(data):
    """Each working day with the days off that follow it."""
    day = (data["time"] // 86_400).astype(int)
    working = np.unique(day[data["Occupancy"] > 0])[1:]  # the first is only a few minutes
    group = np.maximum(working.searchsorted(day, "right"), 1)
    return [(rows_of(data, group != one), rows_of(data, group == one)) for one in np.unique(group)]


def made_up(count, first=0):
    """Six days to learn from, a weekend among them, and the next twelve to estimate."""
    minutes = np.arange(20 * MINUTES_A_DAY)
    wholes = [building(seed, 20) | {"time": 60.0 * minutes} for seed in range(first, first + count)]
    early, late = slice(2 * MINUTES_A_DAY, 8 * MINUTES_A_DAY), slice(8 * MINUTES_A_DAY, None)
    return [(rows_of(whole, early), rows_of(whole, late)) for whole in wholes]


def main():
    parser = options(__doc__)
    parser.add_argument("folder", type=Path, nargs="?", help="without it, only the made-up buildings")
    args, rows, calibration = parser.parse_args(), [], []
    if args.folder:
        training = read_office(args.folder / "datatraining.txt")
        for path in sorted(args.folder.glob("datatest*.txt")):
            rows += compare(path.name, [(training, read_office(path))], calibration)
        if not args.quick:
            rows += compare("training days, each held out", held_out_days(training), calibration)
    count = 1 if args.quick else 8
    rows += compare(f"made-up buildings: {count}", made_up(count, UNTOUCHED), calibration)
    print("Accuracy and Brier score of causal estimates:\n")
    print_table(["data", "sensors", *METHODS], rows)
    print("The probability that `fit` stated, how often it came true, and the share of the steps:\n")
    print_table(["data", "sensors", *BANDS], calibration)


if __name__ == "__main__":
    main()
