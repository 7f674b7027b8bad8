"""`fit` on a history in which a device fell silent."""

import numpy as np
import pytest
from pytest import approx

from stream import parse_config
from tests.support import START, run_command

CONFIG = """\
estimators:
  e: {kind: hmm, topic: 'p/{entity}', states: [down, idle, running], step: 10s, inputs: {current: {}}}
"""


def fit(folder, rows, *options):
    (folder / "config.yaml").write_text(CONFIG)
    (folder / "rows.csv").write_text("time,current\n" + "".join(f"{START + at},{value:.2f}\n" for at, value in rows))
    return run_command("fit", folder / "config.yaml", folder / "rows.csv", "--topic", "p/a", *options)


def fitted(*arguments):
    return parse_config(fit(*arguments).stdout).estimators["e"]


@pytest.mark.parametrize("labelled", [False, True])
def test_a_value_that_is_held_through_an_outage_is_not_learned_from(tmp_path, labelled):
    states = np.tile(np.repeat([0, 1, 2], [60, 30, 120]), 8)
    values = np.random.default_rng(0).normal(np.array([0.2, 4, 10])[states], np.array([0.05, 0.4, 1])[states])
    times = 10 * np.arange(len(states)) + 36_000 * (np.arange(len(states)) > 780)
    changes = np.flatnonzero(np.diff(states, prepend=-1))
    labels = (f"{START + times[row]},{('down', 'idle', 'running')[states[row]]}\n" for row in changes)
    (tmp_path / "labels.csv").write_text("start,state\n" + "".join(labels))
    model = fitted(tmp_path, zip(times, values, strict=True), *["--labels", tmp_path / "labels.csv"] * labelled)
    assert [model.mean_dwell(state) for state in model.names] == approx([600, 300, 1200], rel=0.2)


def test_the_silences_of_a_device_that_reports_on_change_are_no_outages(tmp_path):
    rng, rows = np.random.default_rng(0), []
    for start in range(0, 4 * 9000, 9000):
        values = [*rng.normal(4, 0.4, 30), *rng.normal(10, 1, 120), 0]
        rows += [(start + 10 * row, value) for row, value in enumerate(values)]
    assert fitted(tmp_path, rows).mean_dwell("down") == approx(7500, rel=0.2)


def test_the_nights_of_a_sensor_that_is_busy_by_day_are_no_outages(tmp_path):
    rng, rows = np.random.default_rng(0), []
    for day in range(3):
        times = 86_400 * day + np.cumsum(10 + rng.exponential(40, 121).round())
        rows += zip(times, [0, *[4, 10, 0] * 40], strict=True)
    every_step = int(rows[-1][0] // 10 - rows[0][0] // 10) + 1
    assert f"{every_step:,} steps" in fit(tmp_path, rows).stderr
