"""Released stores must stay readable, so this reads a saved entity with nothing but docs/saved-state.md."""

import re
import struct
from pathlib import Path

import msgspec
import numpy as np
import pytest
import xxhash
from pytest import approx

from stream import Engine, parse_config
from stream.estimators.discrete.migration import Shape
from stream.estimators.discrete.online.snapshots import BY_ENTRY, BY_SLOT
from stream.estimators.discrete.saving import row_type
from tests.estimators.discrete.oracles import hmm, probabilities
from tests.support import START, replay

MANUAL = Path(__file__).parents[3].joinpath("docs", "saved-state.md").read_text()
CONFIG = hmm([0.5, 0.5], [[0.9, 0.1], [0.2, 0.8]], step=10, time="t", lateness=15)
FEED = [("in/a", {"v": time % 3, "t": START + time}, time) for time in range(0, 70, 7)]


def documented(part):
    """The arrays in one part's table: name, then fields or type, then dimensions."""
    table = MANUAL.split(f"### `{part}`")[1].split("\n#")[0]
    return re.findall(r"^\| `(\w+)` \| (.*?) \| (.*?) ?\|", table, re.MULTILINE)


def documented_type(part, sizes):
    arrays = []
    for name, fields, dimensions in documented(part):
        groups = [group.replace("`", "").split() for group in fields.split("; ")]
        kind = [(field, f"<{code}") for code, *names in groups for field in names] or f"<{groups[0][0]}"
        arrays.append((name, kind, tuple(sizes[each] for each in dimensions.split(" by ") if each)))
    return np.dtype(arrays)


@pytest.fixture
def estimator():
    return replay(CONFIG, FEED, finish=False).engine.estimators["e"]


def test_the_manual_gives_the_very_layout():
    shape = Shape(["a", "b", "c"], [1, 4, 2], ["u"] * 5, [1, 1, 2, 1, 1], [True] * 5, 10, 2, 0)
    sizes = {"2": 2, "tracks": 2, "states": 3, "substates": 7, "inputs": 5, "columns": 6, "figures": 8}
    for part, names in (("row", BY_SLOT), ("runs", ["runs"]), ("entries", BY_ENTRY)):
        assert row_type(shape, names).descr == documented_type(part, sizes).descr


def test_an_entity_can_be_read_from_the_manual(estimator):
    (saved,), estimate = estimator.save(["a"]), msgspec.json.decode(estimator.current(["a"], 0)[0].payload)
    assert struct.unpack_from(">BQ", saved) == (1, xxhash.xxh3_64_intdigest(saved[9:]))
    shape, row, runs, entries, rates, downtime = msgspec.msgpack.decode(saved[9:])
    assert msgspec.msgpack.decode(shape)[:7] == [["0", "1"], [1, 1], ["v"], [1], [True], 10, 2]
    assert (rates, downtime) == (b"", [0, 0])
    sizes = {"2": 2, "tracks": 2, "states": 2, "substates": 2, "inputs": 1, "columns": 1, "figures": 3}
    (row,) = np.frombuffer(row, documented_type("row", sizes))
    assert row["figures"][:2] == approx(probabilities(estimate)) and row["estimates"]["readings"] == len(FEED)
    assert len(np.frombuffer(runs, documented_type("runs", sizes))) == row["entities"]["runs"] > 0
    queue = np.frombuffer(entries, documented_type("entries", sizes))
    assert (queue["entries"]["time"] - START).tolist() == [42, 49, 56, 63]


def test_damage_anywhere_sets_the_entity_aside(estimator):
    (saved,), fresh = estimator.save(["a"]), Engine(parse_config(CONFIG)).estimators["e"]
    damaged = {f"cut {at}": saved[:at] for at in range(len(saved))}
    damaged |= {f"bit {at}": saved[:at] + bytes([saved[at] ^ 64]) + saved[at + 1 :] for at in range(len(saved))}
    assert fresh.restore(damaged | {"a": saved}).keys() == damaged.keys()
    assert fresh.save(list(fresh.entities)) == [saved]
