"""Random models through random days: late readings, silences, resets, restarts and edits of the config."""

import random
from collections import defaultdict

import orjson
import pytest
from pytest import approx

from stream import Engine, Message, parse_config
from tests.support import START, Result

STATES = ["a", "b", "c"]


def random_model(rng):
    level = {"gaussian": {state: {"mean": 2 * n, "sd": rng.choice([0.3, 2])} for n, state in enumerate(STATES)}}
    switch = {"categorical": {"a": {"x": 1}, "b": {"x": 0.5, "y": 0.5}, "c": {"y": 0.9, "z": 0.1}}}
    silence = {"hold": 7, "silence": {"a": 0.9, "b": 0.5, "c": rng.choice([0, 0.1])}}
    inputs = {
        name: source | {"evidence": rng.choice(["each", "latest"])} | rng.choice([{}, {"hold": 3}, silence])
        for name, source in rng.sample([("level", level), ("switch", switch)], rng.choice([1, 2, 2]))
    }
    model = {
        "kind": "hmm",
        "topic": "in/{entity}",
        "availability": "up/{entity}",
        "states": rng.sample(STATES, 3),
        "inputs": inputs,
        "publish": rng.choice(["changes", "every"]),
        "window": rng.choice([1, 4, None]),
        "confidence": rng.choice([1, 0.5]),
        "cycle": {"rest": "a"},
        "alerts": {"in b": {"state": "b", "for": 3}, "silent": {"stale": True}, "odd": {"abnormal": True}},
    } | rng.choice([{}, {"time": "t", "lateness": rng.choice([0, 4])}])
    if rng.random() < 0.3:
        moves = {"a": {"a": 0.5, "b": 0.5}, "b": {"c": 1}, "c": rng.choice([{"c": 1}, {"a": 0.2, "c": 0.8}])}
        return model | {"transitions": moves, "step": rng.choice([None, 2])}
    dwell = {state: rng.choice([9, 400, {"mean": 8, "sd": 2}]) for state in STATES}
    return model | {"step": rng.choice([0.7, 2]), "dwell": dwell, "next": rng.choice([{}, {"a": ["b"], "b": ["c"]}])}


def random_message(rng, now):
    entity, draw = rng.choice("pq"), rng.random()
    if draw < 0.02:
        return Message(f"beliefs/_command/e/{entity}/reset", b"", now)
    if draw < 0.1:
        return Message(f"up/{entity}", rng.choice([b"online", b"offline"]), now)
    values = [("level", rng.choice([None, rng.uniform(-1, 5), 2])), ("switch", rng.choice([None, *"xxyyz"]))]
    record = dict(rng.sample(values, rng.choice([1, 2]))) | {"t": now + rng.choice([0, 0, -1, -3, -30, 20])}
    return Message(f"in/{entity}", orjson.dumps(record), now)


@pytest.mark.parametrize("seed", [*range(20), 46, 49, 102, 154])
def test_segments_tile_probabilities_sum_and_nothing_leaks(seed):
    rng, now, store = random.Random(seed), float(START), {}
    result = Result(None)
    for _ in range(5):
        engine = Engine(parse_config({"estimators": {"e": random_model(rng)}}))
        assert engine.restore(store.values(), result.engine.clock if result.engine else 0) == []
        result.engine, now = engine, now + rng.choice([0.1, 30, 2000])
        result.add(engine.resume(now))
        for _ in range(12):
            batch = []
            for _ in range(rng.randrange(8)):
                now += rng.choice([0, 0.2, 1, 1, 5, 5, 5, 200])
                batch.append(random_message(rng, now))
            result.add(engine.process(batch, tick=rng.choice([now, now, None])))
        store |= {saved.entity: saved for saved in engine.take_changes()}
    result.add(engine.finish())

    lasts, versions, begun = defaultdict(int), defaultdict(lambda: (0, 0)), set()
    for each in result.publications:
        payload = orjson.loads(each.payload)
        if each.kind == "segment":
            key = each.entity, payload["epoch"]
            assert lasts[key] + 1 == payload["first"] <= payload["last"] and payload["state"] in STATES
            lasts[key] = payload["last"]
        elif each.kind == "event":
            key, begins = (
                (each.entity, payload["epoch"], payload.get("name")),
                payload.get("active", "end" not in payload),
            )
            assert begins != (key in begun) and payload.get("duration", 0) >= 0
            begun ^= {key}
        else:
            assert sum(payload["probabilities"].values()) == approx(1)
            assert None not in (payload["surprise"], *payload["evidence"].values())
            version = payload["epoch"], payload["revision"]
            assert versions[each.entity] < version
            versions[each.entity] = version
    estimator = engine.estimators["e"]
    for entity in list(estimator.entities):
        assert lasts[entity, versions[entity][0]] == estimator.detail(entity)["steps"]
        estimator.remove(entity, now, engine.finish())
    assert lasts and estimator._store.tally[["live_runs", "live_entries"]].item() == (0, 0)
