"""Estimators whose payloads have one form share the work of a batch, and none of its results."""

import numpy as np
import pytest

from stream.store.history.reader import HistoryReader, Present
from stream.store.history.schema import ALWAYS
from tests.store.history.test_writer import MODELS, Kept
from tests.support import as_messages


def numbers(up):
    return {"inputs": {"amps": {"gaussian": {"down": {"mean": 0, "sd": 3}, "up": {"mean": up, "sd": 3}}}}}


def symbols(low, high):
    return {"inputs": {"amps": {"categorical": {"down": {low: 0.9, high: 0.1}, "up": {low: 0.2, high: 0.8}}}}}


STEPPED = MODELS["stepped"] | {"dwell": {"down": "2min", "up": "2min"}}
EVENTS = {"window": 4, "hold": "30s", "publish": "every", "cycle": {"rest": "down"}}
ESTIMATORS = {
    "a": STEPPED | EVENTS | numbers(10),
    "b": STEPPED | EVENTS | numbers(7),
    "c": STEPPED | EVENTS | symbols("shut", "open"),
    "d": STEPPED | EVENTS | symbols("cold", "hot"),
    "e": MODELS["posterior"] | numbers(10),
}
VALUES = {"c": ["shut", "open"], "d": ["cold", "hot"]}


def results(names, batch):
    """By estimator: what it published, by topic, and what history has of it."""
    rng = np.random.default_rng(0)
    times = np.cumsum(rng.choice([0, 1, 50], 600, p=[0.195, 0.8, 0.005])).tolist()
    feed = [
        (f"{name}/{rng.integers(2)}", VALUES.get(name, [0, 10])[time // 150 % 2], time)
        for name, time in zip(rng.choice(list(ESTIMATORS), len(times)), times, strict=True)
    ]
    kept = Kept(estimators={name: ESTIMATORS[name] | {"topic": name + "/{entity}"} for name in names})
    messages, found = as_messages(feed), {name: {} for name in names}
    for number, start in enumerate(range(0, len(messages), batch)):
        kept.keep(out := kept.engine.process(messages[start : start + batch]), flush=number == 2)
        for each in out.publications:
            found[each.estimator].setdefault((each.topic, each.entity, each.kind), []).append(each.payload)
    reader = HistoryReader(kept.database, Present(kept.engine.clock), kept.writer.recent())
    for name, own in found.items():
        for table in "history_spans", "history_entities":
            own[table] = kept.sql(f"SELECT * FROM {table} WHERE estimator = '{name}'")
        for kind in "estimates", "readings":
            block = reader.detail(name, kind, "0", 0, ALWAYS).block
            own[kind] = block.columns, block.time.tolist(), np.nan_to_num(block.values).tolist()
        own["words"] = {block.words.get("amps", {}).get(code) for code in block.values[:, -1].tolist()}
    return found


@pytest.mark.parametrize("batch", [7, 150])
def test_each_publishes_and_keeps_what_it_would_alone(batch):
    together = results(list(ESTIMATORS), batch)
    assert together == {name: results([name], batch)[name] for name in ESTIMATORS}
    assert (together["a"]["words"], together["d"]["words"]) == ({None}, {"cold", "hot"})
    assert together["a"]["beliefs/a/0/events", "0", "event"]
    assert together["b"]["beliefs/b/1/segments", "1", "segment"]
