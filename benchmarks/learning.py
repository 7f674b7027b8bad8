"""What `learn: true` costs: throughput beside a fixed model of the same machines, and bytes for each entity."""

import time

import numpy as np
import orjson

from benchmarks.harness import options, print_table
from simulators.habits import APPLIANCES, record
from stream import Engine, Message, parse_config

START = 1_800_000_000
BATCH = 2000
STATES = ["down", "idle", "running"]
LEVELS = {"current": [(0.2, 0.05), (4, 0.5), (10, 1.3)], "vibration": [(0.1, 0.03), (0.9, 0.25), (2, 0.5)]}
MOVES = [[0.98, 0.02, 0], [0.01, 0.92, 0.07], [0.003, 0.037, 0.96]]
MACHINE = {"kind": "hmm", "topic": "e/{entity}", "states": STATES, "cycle": {"rest": "down"}}
PLUG = {"kind": "hmm", "topic": "e/{entity}", "states": ["off", "running"], "step": "10s", "cycle": {"rest": "off"}}
FIXED_MACHINE = MACHINE | {
    "transitions": {state: dict(zip(STATES, row, strict=True)) for state, row in zip(STATES, MOVES, strict=True)},
    "inputs": {
        name: {"gaussian": {state: {"mean": mean, "sd": sd} for state, (mean, sd) in zip(STATES, levels, strict=True)}}
        for name, levels in LEVELS.items()
    },
}
_POWER = {"off": {"mean": 1, "scale": 2, "df": 4}, "running": {"mean": 100, "scale": 150, "df": 1}}
FIXED_PLUG = PLUG | {"dwell": {"off": "12h", "running": "90min"}, "inputs": {"power": {"student_t": _POWER}}}


def machines(rng, entities, steps):
    state, messages, edges = np.ones(entities, int), [], np.cumsum(MOVES, axis=1)[:, :-1]
    for step in range(steps):
        state = (rng.random((entities, 1)) > edges[state]).sum(axis=1)
        columns = [rng.normal(*np.array(levels)[state].T).round(3).tolist() for levels in LEVELS.values()]
        messages += [
            Message(f"e/{entity}", orjson.dumps(dict(zip(LEVELS, values, strict=True))), START + 30 * step)
            for entity, values in enumerate(zip(*columns, strict=True))
        ]
    return messages


def plugs(rng, entities, cycles):
    kinds = [APPLIANCES[name] for name in ("washer", "dishwasher", "dryer")]
    messages = [
        Message(f"e/{entity}", orjson.dumps({"power": watts}), seconds)
        for entity in range(entities)
        for seconds, watts in record(kinds[entity % 3](rng), cycles, START)[0]
    ]
    return sorted(messages, key=lambda each: each.time)


def run(model, messages):
    """Messages a second of processor time, and the engine as they left it."""
    config = parse_config({"estimators": {"e": model}})
    Engine(config).process(messages[:10])
    engine, began = Engine(config), time.process_time()
    for first in range(0, len(messages), BATCH):
        assert not engine.process(messages[first : first + BATCH]).rejections
    return len(messages) / (time.process_time() - began), engine


def compare(name, fixed, outline, messages):
    learning = outline | {"learn": True, "inputs": {name: {} for name in fixed["inputs"]}}
    (theirs, _), (ours, engine) = run(fixed, messages), run(learning, messages)
    estimator = engine.estimators["e"]
    assert not any(estimator.learned(entity).learning for entity in estimator.entities)
    saved = max(len(each.state) for each in engine.take_changes())
    return name, f"{theirs:,.0f}", f"{ours:,.0f}", f"{ours / theirs:.2f}", f"{estimator.bytes_each:,}", f"{saved:,}"


def main():
    size, rng = 1 if options(__doc__).parse_args().quick else 20, np.random.default_rng(0)
    rows = [
        compare("machines, a step at each reading", FIXED_MACHINE, MACHINE, machines(rng, 5 * size, 5000)),
        compare("plugs, a step every 10 s", FIXED_PLUG, PLUG, plugs(rng, 3 * size, 16)),
    ]
    print_table(["feed", "fixed, messages a second", "learning", "share", "learner's bytes each", "most saved"], rows)


if __name__ == "__main__":
    main()
