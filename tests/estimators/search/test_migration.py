"""Searches that 0.1.0 saved, with the figures that it gave for them."""

import json
import zlib
from base64 import b64decode
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

from stream import Engine, parse_config

SAVED = json.loads(Path(__file__).with_name("format_1.json").read_text())


def opened(search, state):
    estimator = Engine(parse_config({"estimators": {"s": search}})).estimators["s"]
    assert not estimator.restore({"main": state})
    return estimator


@pytest.mark.parametrize("name", SAVED)
def test_a_search_of_format_1_opens_whole_and_is_saved_anew(name):
    saved = SAVED[name]
    estimator = opened(saved["search"], zlib.decompress(b64decode(saved["state"])))
    snapshot = estimator.snapshot("main")
    assert snapshot.success == approx(saved["success"], abs=0.02 if "adrift" in name else 1e-9)
    shares = [snapshot.probability.sum(axis) for axis in (0, 1)]
    cells = np.array([np.average(np.arange(len(each)), weights=each) for each in shares])
    assert cells * 12 + [snapshot.x, snapshot.y] == approx(saved["mean"], abs=12)  # Grids moved by whole cells.
    assert (estimator.detail("main")["ledger"]["sealed_before"] is not None) == ("sealed" in name)
    again = opened(saved["search"], *estimator.save(["main"]))
    np.testing.assert_array_equal(again.snapshot("main").probability, snapshot.probability)
