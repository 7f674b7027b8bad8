"""Throughput over mosquitto, with QoS 1 in and the store on, beside the scripts one would write instead."""

import asyncio
from importlib.util import find_spec

import numpy as np
import orjson

from benchmarks import node_peers
from benchmarks.harness import options, print_table
from benchmarks.rig import rig
from benchmarks.scripts import RESULT, SOURCE, STATES, WINDOW, estimator, hmmlearn_model, sample

ENTITIES = 500
ARRAY = 100


def record(value):
    return {"load": value, "unit": "kW", "battery": 87}


def check(answer, values):
    """Every side must give hmmlearn's answer."""
    model, column = hmmlearn_model(), np.array(values)[:, None]
    assert answer["readings"] == len(values)
    if "probabilities" in answer:
        found = answer["probabilities"]
        found = list(found.values()) if isinstance(found, dict) else found
        np.testing.assert_allclose(found, model.predict_proba(column)[-1], atol=1e-6)
    assert answer["decoded"] == STATES[model.predict(column if "probabilities" in answer else column[-WINDOW:])[-1]]


async def throughput(consumer, rounds, per_message=1):
    """Readings a second, and resident bytes before them. `consumer` is a script's name, or changes to our estimator."""
    values = sample(rounds * per_message)
    groups = [
        [record(value) for value in values[start : start + per_message]] for start in range(0, len(values), per_message)
    ]
    payloads = [orjson.dumps(group if per_message > 1 else group[0]) for group in groups]
    async with rig("m0") as setup:
        script = isinstance(consumer, str)
        await (setup.start_script(consumer) if script else setup.start_service({"machine": estimator(**consumer)}))
        await setup.drain([(SOURCE + "warm", orjson.dumps(record(0)))], RESULT + "warm")
        _, resident = setup.usage()
        feed = [(f"{SOURCE}m{entity}", payload) for payload in payloads for entity in range(ENTITIES)]
        seconds = await setup.drain([*feed, (SOURCE + "last", orjson.dumps(record(0)))], RESULT + "last")
        if consumer != "limit":
            check(await setup.answer(RESULT + "m0", len(values)), values)
    return len(values) * ENTITIES / seconds, resident


async def main(quick):
    consumers = {
        "aiomqtt and hmmlearn script": ("hmmlearn", 6),
        "paho and numpy script": ("numpy", 40),
        "Node-RED": ("Node-RED", 50),
        "Node.js script": ("Node.js script", 150),
        "beliefstream, `publish: every`": ({"publish": "every"}, 150),
        "the broker's limit: an echo that does no work": ("limit", 150),
        "beliefstream, `publish: changes`": ({}, 200),
        f"beliefstream, arrays of {ARRAY} objects": ({}, 10, ARRAY),
    }
    if not node_peers.AVAILABLE:
        del consumers["Node-RED"], consumers["Node.js script"]
    if not find_spec("aiomqtt"):
        del consumers["aiomqtt and hmmlearn script"]
    results = {
        name: await throughput(consumer, max(2, rounds // 10) if quick else rounds, *more)
        for name, (consumer, rounds, *more) in consumers.items()
    }
    ours, _ = results["beliefstream, `publish: every`"]
    print_table(
        ["over MQTT, 4 states, 500 entities", "readings a second", "`every` against it", "resident MB at the start"],
        [[name, f"{rate:,.0f}", f"{ours / rate:.2f}x", f"{used / 1e6:.0f}"] for name, (rate, used) in results.items()],
    )


if __name__ == "__main__":
    asyncio.run(main(options(__doc__).parse_args().quick))
