"""The engine with very many entities, and over a very long gap."""

import time
import tracemalloc

import numpy as np

from benchmarks.harness import as_json, best_time, options, print_table
from stream import Engine, Message, parse_config

START = 1_800_000_000
STATES = ["off", "idle", "run", "jam"]
BATCH = 2000
MODEL = {
    "kind": "hmm",
    "topic": "plant/{entity}",
    "states": STATES,
    "inputs": {"v": {"gaussian": {state: {"mean": 2 * n, "sd": 1.5} for n, state in enumerate(STATES)}}},
}
BY_READING = MODEL | {"transitions": {a: {b: 0.91 if a == b else 0.03 for b in STATES} for a in STATES}}
STEPPED = MODEL | {"step": "10s", "dwell": {"off": "8h", "idle": "20min", "run": "1h", "jam": "5min"}}


def engine_for(model):
    return Engine(parse_config({"estimators": {"e": model}}))


def feed(rng, entities, count, start, spacing=0.0):
    """Entities take turns, in a random order."""
    owners = np.resize(rng.permutation(entities), count)
    values = (2.0 * (owners % 4) + rng.normal(0, 1.5, count)).round(3).tolist()
    return [
        Message(f"plant/{owner}", as_json({"v": value}), start + n * spacing)
        for n, (owner, value) in enumerate(zip(owners.tolist(), values, strict=True))
    ]


def process(engine, messages):
    for first in range(0, len(messages), BATCH):
        engine.process(messages[first : first + BATCH])


def timed(function):
    began = time.process_time()
    result = function()
    return time.process_time() - began, result


def throughput(rng, many):
    rates = []
    for entities in (1000, many):
        engine = engine_for(BY_READING | {"publish": "every"})
        messages = feed(rng, entities, 2 * many, START, 1e-5)
        rates.append(len(messages) / best_time(lambda: process(engine, messages), 3))  # noqa: B023
        assert engine.estimate("e", "0")["readings"] == 3 * len(messages) // entities
    yield "Readings a second, 1,000 entities", f"{rates[0]:,.0f}"
    yield f"The same with {many:,}", f"{rates[1]:,.0f} ({rates[1] / rates[0]:.2f} of it)"

    seconds, saved = timed(engine.take_changes)
    yield f"Saving {many:,}", f"{seconds:.2f} s, {sum(len(each.state) for each in saved) / many:,.0f} bytes each"
    restored = engine_for(BY_READING | {"publish": "every"})
    seconds, misfits = timed(lambda: restored.restore(saved, engine.clock))
    assert not misfits and restored.estimate("e", "7") == engine.estimate("e", "7")
    yield f"Restoring {many:,}", f"{seconds:.2f} s"


def memory(rng, many):
    """After 300 readings each, which is more than the window. They come as arrays, to keep the trial short."""
    payloads = [as_json(rng.normal(2 * (n % 4), 1.5, 300).round(2).tolist()) for n in range(97)]
    entities, engine = many // 50, engine_for(BY_READING)
    tracemalloc.start()
    for entity in range(entities):
        engine.process([Message(f"plant/{entity}", payloads[entity % 97], START)])
    used = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    yield f"Memory for each of {entities:,} entities, at the default window", f"{used / entities:,.0f} bytes"


def one_step(rng, many):
    """Beliefs go on moving while they settle under a held value, and each that moves is published."""
    engine = engine_for(STEPPED)
    process(engine, feed(rng, many, many, START))
    ticks = [timed(lambda: engine.process([], tick=START + 10 * step)) for step in (1, 2, 3, 4)]  # noqa: B023
    seconds, out = min(ticks[1:], key=lambda tick: tick[0])
    assert sum(each.kind == "estimate" for each in out.publications) == many
    yield f"One step of {many:,} entities, with a new estimate as JSON for each", f"{seconds * 1e3:.0f} ms"

    sharp = {"v": {"gaussian": {state: {"mean": 2 * n, "sd": 0.05} for n, state in enumerate(STATES)}}}
    engine, ticks = engine_for(STEPPED | {"inputs": sharp}), []
    for step in range(4):
        process(engine, [Message(f"plant/{n}", b"%d" % (n % 4 * 2), START + 10 * step + 5) for n in range(many)])
        ticks.append(timed(lambda: engine.process([], tick=START + 10 * step + 10)))  # noqa: B023
    seconds, out = min(ticks[1:], key=lambda tick: tick[0])
    assert not out.publications and engine.estimators["e"].detail("0")["steps"] == 4
    yield "The same when each has been stepped and none has moved", f"{seconds * 1e3:.0f} ms"


def downtime(rng, many):
    engine = engine_for(STEPPED)
    process(engine, feed(rng, many, many, START))
    saved, engine = engine.take_changes(), engine_for(STEPPED)
    seconds, _ = timed(lambda: (engine.restore(saved, START), engine.resume(START + 86_400)))
    assert engine.estimators["e"].detail("0")["steps"] == 8640
    yield f"Restoring {many:,} stepped entities, and stepping them through a day's downtime", f"{seconds:.2f} s"


def gaps(rng, many):
    lengths = STEPPED | {"dwell": STEPPED["dwell"] | {"run": {"mean": "1h", "sd": "10min"}}}
    cases = {
        "a held value": (STEPPED, b"0"),
        "no evidence": (STEPPED | {"hold": "10s"}, b"0"),
        "a held value and a typical length": (lengths, b"0"),
    }
    for name, (model, payload) in cases.items():
        engine = engine_for(model)
        engine.process([Message("plant/a", payload, START)])
        seconds, _ = timed(lambda: engine.process([Message("plant/a", payload, START + 180 * 86_400)]))  # noqa: B023
        assert engine.estimators["e"].detail("a")["steps"] == 180 * 8640
        yield f"A gap of six months with {name}", f"{seconds * 1e3:.1f} ms"


def main():
    many = 10_000 if options(__doc__).parse_args().quick else 100_000
    rng = np.random.default_rng(0)
    print_table(
        ["4-state HMM in the engine", ""],
        [row for part in (throughput, memory, one_step, downtime, gaps) for row in part(rng, many)],
    )


if __name__ == "__main__":
    main()
