"""No topic or payload raises, puts a NaN in a belief, or touches another entity."""

import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream import Engine, Message, parse_config
from tests.examples import EXAMPLES
from tests.support import START

ESTIMATORS = {
    name.replace("-", "_"): estimator | {"id": "n", "publish": "every"} for name, (estimator, _) in EXAMPLES.items()
}
CONFIG = parse_config({"estimators": ESTIMATORS})
ROOTS = ["lot", "room", "press", "oven", "wreck", "raft"]
KEYS = ["part", "motion", "noise", "load", "at", "n"]
KEYS += ["x", "y", "lat", "lon", "top", "cells", "detected", "searching", "time", "acc", "id", "searcher", "look"]
VERBS = ["reset", "withdraw", "confirm", "dismiss", "plan", "other"]

scalars = st.one_of(
    st.sampled_from(["ok", "on", "nan", "1e999", "-inf", "", "2027-01-15T08:00:00", START, 1e308, -1e308, 5e-324]),
    st.integers(-12, 12),
    st.integers(-(2**63), 2**64 - 1),
    st.floats(),
    st.text(max_size=6),
    st.booleans(),
    st.none(),
)
values = st.recursive(
    scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS), inner), max_leaves=8
)
records = st.builds(
    lambda extra: {"x": 1, "y": 2, "load": 3, "part": "ok", "noise": 40} | extra,
    st.dictionaries(st.sampled_from(KEYS), scalars | values, max_size=3),
)
payloads = st.one_of(st.binary(max_size=20), values.map(orjson.dumps), records.map(orjson.dumps))
names = st.sampled_from(["a", "a", "a", "", "+", "%2F", "\x00", "\uffff", "x" * 300]) | st.text(max_size=4)
topics = st.one_of(
    st.builds("{}/{}".format, st.sampled_from(ROOTS), names),
    st.builds("beliefs/_command/{}/{}/{}".format, st.sampled_from(list(ESTIMATORS)), names, st.sampled_from(VERBS)),
    st.text(max_size=10),
)
NULLABLE = {"decision", "since", "next", "decoded", "last", "look"}


def nulls(value, key=""):
    """JSON writers turn NaN into null."""
    if isinstance(value, dict):
        return [found for inner_key, inner in value.items() for found in nulls(inner, inner_key)]
    if isinstance(value, list):
        return [found for inner in value for found in nulls(inner, key)]
    return [key] if value is None and key not in NULLABLE else []


def bystanders():
    engine = Engine(CONFIG)
    payload = b'{"x": 1, "y": 2, "load": 3, "part": "ok", "noise": 40}'
    engine.process([Message(f"{root}/bystander", payload, START) for root in ROOTS])
    return engine


@pytest.fixture(scope="module")
def undisturbed():
    engine = bystanders()
    engine.process([], tick=START + 20)
    return {name: engine.estimate(name, "bystander") for name in ESTIMATORS}


@settings(max_examples=150)
@given(feed=st.lists(st.tuples(topics, payloads, st.booleans()), min_size=5, max_size=20))
def test_anything_may_arrive(undisturbed, feed):
    engine = bystanders()
    messages = [Message(topic, payload, START + n, retained) for n, (topic, payload, retained) in enumerate(feed)]
    out = engine.process(messages, tick=START + 20)
    for publication in out.publications:
        assert not set(publication.topic) & set("+#\x00\uffff")
        if publication.payload and publication.kind != "view":
            assert nulls(orjson.loads(publication.payload)) == []
    assert all(rejection.reason for rejection in out.rejections)
    assert {name: engine.estimate(name, "bystander") for name in ESTIMATORS} == undisturbed
    assert Engine(CONFIG).restore(engine.take_changes(), engine.clock) == []
