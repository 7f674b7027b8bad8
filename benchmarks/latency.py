"""How long a message waits for its estimate at a steady rate, beside a bare echo through the same broker."""

import asyncio
import time
from collections import defaultdict, deque

import numpy as np
import orjson

from benchmarks.harness import options, print_table
from benchmarks.mqtt import ENTITIES, record
from benchmarks.rig import rig
from benchmarks.scripts import RESULT, SOURCE, estimator, sample

RATE = 1000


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
    delays = {
        name: await latencies(script, 1 if quick else 4)
        for name, script in (("beliefstream", None), ("a bare echo", "echo"))
    }
    print_table(
        [f"latency at {RATE:,} messages a second, ms", "median", "p99", "worst"],
        [[name, *(f"{value:.2f}" for value in np.percentile(each, [50, 99, 100]))] for name, each in delays.items()],
    )


if __name__ == "__main__":
    asyncio.run(main(options(__doc__).parse_args().quick))
