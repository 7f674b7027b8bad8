"""What `learn: true` costs: throughput beside a fixed model of the same machines, and bytes for each entity.

And what it gains, on machines that differ and drift.
"""

import time

import numpy as np

from benchmarks.harness import as_json, options, print_table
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


def machines(rng, sizes):
    """The messages, and the true states. `sizes` multiplies the readings, and is steps by entities."""
    states, messages, edges = [np.ones(sizes.shape[1], int)], [], np.cumsum(MOVES, axis=1)[:, :-1]
    for step, size in enumerate(sizes):
        states.append((rng.random((len(size), 1)) > edges[states[-1]]).sum(axis=1))
        columns = [(size * rng.normal(*np.array(each)[states[-1]].T)).round(3).tolist() for each in LEVELS.values()]
        messages += [
            Message(f"e/{entity}", as_json(dict(zip(LEVELS, values, strict=True))), START + 30 * step)
            for entity, values in enumerate(zip(*columns, strict=True))
        ]
    return messages, np.array(states[1:])


def accuracy(name, model, messages, states):
    """The share of steps that the segments have right, after the first thousand."""
    engine, decoded = Engine(parse_config({"estimators": {"e": model}})), np.full(states.shape, -1)
    for each in engine.process(messages).segments + engine.finish().segments:
        first, last = (round((moment - START) / 30) for moment in (each.start, each.end))
        decoded[first : last + 1, int(each.entity)] = STATES.index(each.state)
    right = (decoded == states)[1000:].mean(axis=0)
    return name, f"{right.mean():.2%}", f"{right.min():.2%}"


def learning(fixed):
    shared = {key: value for key, value in fixed.items() if key not in ("transitions", "dwell")}
    return shared | {"learn": True, "inputs": {name: {} for name in fixed["inputs"]}}


def plugs(rng, entities, cycles):
    kinds = [APPLIANCES[name] for name in ("washer", "dishwasher", "dryer")]
    messages = [
        Message(f"e/{entity}", as_json({"power": watts}), seconds)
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


def compare(name, fixed, messages):
    (theirs, _), (ours, engine) = run(fixed, messages), run(learning(fixed), messages)
    estimator = engine.estimators["e"]
    assert not any(estimator.learned(entity).learning for entity in estimator.entities)
    saved = max(len(each.state) for each in engine.take_changes())
    return name, f"{theirs:,.0f}", f"{ours:,.0f}", f"{ours / theirs:.2f}", f"{estimator.bytes_each:,}", f"{saved:,}"


def main():
    size, rng = 1 if options(__doc__).parse_args().quick else 20, np.random.default_rng(0)
    rows = [
        compare("machines, a step at each reading", FIXED_MACHINE, machines(rng, np.ones((5000, 5 * size)))[0]),
        compare("plugs, a step every 10 s", FIXED_PLUG, plugs(rng, 3 * size, 16)),
    ]
    print_table(["feed", "fixed, messages a second", "learning", "share", "learner's bytes each", "most saved"], rows)

    rng = np.random.default_rng(1)
    fleet = machines(rng, 20 ** rng.uniform(-0.5, 0.5, 20) * np.geomspace(1, rng.uniform(0.6, 1.6, 20), 5000))
    rows = [
        accuracy("learn: true", learning(FIXED_MACHINE), *fleet),
        accuracy("the middle size's", FIXED_MACHINE, *fleet),
    ]
    print_table(["unequal, drifting machines: model", "steps right", "in the worst"], rows)


if __name__ == "__main__":
    main()
