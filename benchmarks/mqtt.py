"""Throughput and latency over mosquitto, with QoS 1 in and the store on, beside the scripts one would write instead."""

import asyncio
import time
from collections import defaultdict, deque

import numpy as np
import orjson

from benchmarks.harness import options, print_table
from benchmarks.rig import rig
from benchmarks.scripts import RESULT, SOURCE, STATES, WINDOW, estimator, hmmlearn_model, sample

ENTITIES = 500
ARRAY = 100
ESTIMATORS = 1000
RATE = 1000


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


async def throughput(consumer, rounds, per_message=1, reading=record):
    """Readings a second. `consumer` is a script's name, or changes to our estimator."""
    values = sample(rounds * per_message)
    groups = [
        [reading(value) for value in values[start : start + per_message]]
        for start in range(0, len(values), per_message)
    ]
    payloads = [orjson.dumps(group if per_message > 1 else group[0]) for group in groups]
    async with rig("m0") as setup:
        script = isinstance(consumer, str)
        await (setup.start_script(consumer) if script else setup.start_service({"machine": estimator(**consumer)}))
        await setup.drain([(SOURCE + "warm", orjson.dumps(record(0)))], RESULT + "warm")
        feed = [(f"{SOURCE}m{entity}", payload) for payload in payloads for entity in range(ENTITIES)]
        seconds = await setup.drain([*feed, (SOURCE + "last", orjson.dumps(record(0)))], RESULT + "last")
        if consumer != "limit":
            check(await setup.answer(RESULT + "m0", len(values)), values)
    return len(values) * ENTITIES / seconds


async def many_estimators(estimators, rounds):
    """The same 1,000 machines, as the entities of one estimator or with an estimator each."""
    values = sample(rounds)
    config = {f"e{n}": estimator(topic=f"plant{n}/{{entity}}") for n in range(estimators)}
    topics = [f"plant{n % estimators}/m{n // estimators}" for n in range(ESTIMATORS)]
    async with rig() as setup:
        await setup.link.listen(["beliefs/e0/m0"])
        await setup.start_service(config)
        await setup.drain([("plant0/warm", orjson.dumps(record(0)))], "beliefs/e0/warm")
        feed = [(topic, orjson.dumps(record(value))) for value in values for topic in topics]
        seconds = await setup.drain([*feed, ("plant0/last", orjson.dumps(record(0)))], "beliefs/e0/last")
        check(await setup.answer("beliefs/e0/m0", rounds), values)
    return len(feed) / seconds


async def latencies(script, seconds):
    """Milliseconds from sending each reading to hearing its answer, at a steady rate."""
    sent, delays, values = defaultdict(deque), [], sample(seconds * RATE + RATE)

    async def feed(link):
        began = time.perf_counter()
        for count, value in enumerate(values):
            await asyncio.sleep(began + count / RATE - time.perf_counter())
            sent[RESULT + (entity := f"m{count % ENTITIES}")].append(time.time())
            await link.deliver(SOURCE + entity, orjson.dumps(record(value)))

    async def hear(link):
        while len(delays) < len(values):
            delays.extend(each.time - sent[each.topic].popleft() for each in (await link.receive()).messages)

    async with rig() as setup:
        await (setup.start_script(script) if script else setup.start_service({"machine": estimator(publish="every")}))
        await setup.drain([(SOURCE + "warm", orjson.dumps(record(0)))], RESULT + "warm")
        await setup.link.listen([f"{RESULT}m{entity}" for entity in range(ENTITIES)])
        await asyncio.gather(feed(setup.link), hear(setup.link))
    return 1000 * np.array(delays[RATE:])  # The first second makes the entities.


async def main(quick):
    scale = 10 if quick else 1
    numpy, hmmlearn = await throughput("numpy", 40 // scale), await throughput("hmmlearn", max(2, 10 // scale))
    rates = {
        "aiomqtt and hmmlearn script": hmmlearn,
        "paho and numpy script": numpy,
        "beliefstream, `publish: every`": await throughput({"publish": "every"}, 150 // scale),
        "beliefstream, `publish: changes`": await throughput({}, 200 // scale),
        f"beliefstream, arrays of {ARRAY} objects": await throughput({}, 20 // scale, ARRAY),
        f"beliefstream, arrays of {ARRAY} bare numbers": await throughput({}, 20 // scale, ARRAY, float),
        "the broker's limit: an echo that does no work": await throughput("limit", 150 // scale),
    }
    print_table(
        ["over MQTT, 4 states, 500 entities", "readings a second", "against numpy", "against hmmlearn"],
        [[name, f"{rate:,.0f}", f"{rate / numpy:.1f}x", f"{rate / hmmlearn:.1f}x"] for name, rate in rates.items()],
    )
    one, many = [await many_estimators(count, 60 // scale) for count in (1, ESTIMATORS)]
    print_table(
        ["1,000 machines", "readings a second", "share"],
        [
            ["in 1 estimator", f"{one:,.0f}", "100%"],
            [f"in {ESTIMATORS:,} estimators", f"{many:,.0f}", f"{many / one:.0%}"],
        ],
    )
    delays = {
        name: await latencies(script, 1 if quick else 5)
        for name, script in (("beliefstream", None), ("a bare echo", "echo"))
    }
    print_table(
        [f"latency at {RATE:,} messages a second, ms", "median", "p99", "worst"],
        [[name, *(f"{value:.2f}" for value in np.percentile(each, [50, 99, 100]))] for name, each in delays.items()],
    )


if __name__ == "__main__":
    asyncio.run(main(options(__doc__).parse_args().quick))
