"""Released stores must stay readable: the list of saved fields only grows, and format 1 is still read."""

import base64
import json
import struct
from pathlib import Path

import msgspec
import numpy as np
import pytest
import xxhash
from pytest import approx

from stream import Engine, parse_config
from stream.estimators.discrete import saving
from stream.estimators.discrete.online.memory import LAYOUT
from stream.estimators.discrete.saved_fields import FIELDS
from tests.estimators.discrete.oracles import hmm, probabilities
from tests.support import START, Result, as_messages, replay

CONFIG = hmm([0.5, 0.5], [[0.9, 0.1], [0.2, 0.8]], step=10, time="t", lateness=15)
FEED = [("in/a", {"v": time % 3, "t": START + time}, time) for time in range(0, 70, 7)]
FORMAT_1 = json.loads(Path(__file__).with_name("format-1.json").read_text())
"""What release 0.1.0 saved halfway through each feed, and what it published for the rest."""
NOT_SAVED = {"cleared", "changed", "closing_due", "front", "back", "waiting", "slot", "row", "next"}
NOT_SAVED |= {"child_sum", "references", "twin"}


@pytest.fixture
def estimator():
    return replay(CONFIG, FEED, finish=False).engine.estimators["e"]


def test_fields_keep_their_positions():
    assert xxhash.xxh3_64_hexdigest(repr([field[:3] for field in FIELDS[:118]]).encode()) == "5c847d00b9ec634a"


def test_all_that_an_entity_has_is_saved():
    owned = {
        name: kind for name, (kind, (along, *_)) in LAYOUT.items() if along in ("slots", "tracks", "runs", "entries")
    }
    fields = {(name, field) for name, kind in owned.items() for field in kind.names or [""] if field not in NOT_SAVED}
    assert fields <= {field[:2] for field in FIELDS}


def test_an_entity_is_saved_as_the_manual_says(estimator):
    (saved,), estimate = estimator.save(["a"]), msgspec.json.decode(estimator.current(["a"], 0)[0].payload)
    assert struct.unpack_from(">BQ", saved) == (2, xxhash.xxh3_64_intdigest(saved[9:]))
    shape, row, *_ = msgspec.msgpack.decode(saved[9:])
    *shape, bits = msgspec.msgpack.decode(shape)
    assert shape[:7] == [["0", "1"], [1, 1], ["v"], [1], [True], 10, 3]
    present = [field for field, bit in zip(FIELDS, np.unpackbits(np.frombuffer(bits, np.uint8)), strict=False) if bit]
    before = present[: [field.array for field in present].index("figures")]
    at = sum(np.dtype(field.kind).itemsize for field in before)
    assert struct.unpack_from("<2d", row, at) == approx(probabilities(estimate))


def test_a_field_that_was_not_saved_takes_its_default(monkeypatch):
    with monkeypatch.context() as older:
        older.setattr(saving, "FIELDS", FIELDS[: [field.needs for field in FIELDS].index("cycle")])
        config = {"estimators": {"e": CONFIG["estimators"]["e"] | {"alerts": {"on": {"state": "1", "for": 60}}}}}
        first = replay(config, FEED, finish=False).engine
        saved = first.take_changes()
    engine = Engine(parse_config(config))
    assert engine.restore(saved, first.clock) == [] and engine.estimate("e", "a") == first.estimate("e", "a")
    assert engine.estimators["e"].detail("a")["alerts"] == {"on": {"active": False, "since": None}}


@pytest.mark.parametrize("name", FORMAT_1)
def test_format_1_carries_on(name):
    case = FORMAT_1[name]
    result = Result(engine := Engine(parse_config({"estimators": {"e": case["estimator"]}})))
    assert engine.estimators["e"].restore({"a": base64.b64decode(case["saved"])}) == {}
    assert engine.estimate("e", "a") == case["estimate"]
    engine.restore([], case["clock"])
    result.add(engine.process(as_messages(case["rest"]))).add(engine.finish())
    assert [each | {"unobserved": 0} for each in result.on("e/a/segments")] == [
        each | {"unobserved": 0} for each in case["segments"]
    ]
    assert result.last("e/a")["probabilities"] == approx(case["probabilities"])


def test_damage_anywhere_sets_the_entity_aside(estimator):
    (saved,), fresh = estimator.save(["a"]), Engine(parse_config(CONFIG)).estimators["e"]
    damaged = {f"cut {at}": saved[:at] for at in range(len(saved))}
    damaged |= {f"bit {at}": saved[:at] + bytes([saved[at] ^ 64]) + saved[at + 1 :] for at in range(len(saved))}
    assert fresh.restore(damaged | {"a": saved}).keys() == damaged.keys()
    assert fresh.save(list(fresh.entities)) == [saved]
