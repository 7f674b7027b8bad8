"""The service's memory and the size of its store over one and a half million messages."""

import asyncio

import orjson

from benchmarks.harness import options, print_table
from benchmarks.rig import rig
from benchmarks.scripts import RESULT, SOURCE, estimator, sample

ENTITIES = 1000
STAGES = 5
BURST = 20


async def main(quick):
    rounds, rows = 40 if quick else 300, []
    values = sample(STAGES * rounds)
    async with rig("m0") as setup:
        await setup.start_service({"machine": estimator(window=256, id="n")})
        for start in range(0, len(values), BURST):
            payloads = [orjson.dumps({"load": values[n], "n": n}) for n in range(start, start + BURST)]
            await setup.send([(f"{SOURCE}m{entity}", payload) for payload in payloads for entity in range(ENTITIES)])
            done = start + BURST
            if done % rounds:
                # Keeps the broker's queue short, without waiting for an estimate that is held back.
                await setup.answer(RESULT + "m0", done - 5 * BURST)
                continue
            assert (await setup.answer(RESULT + "m0", done))["readings"] == done
            stored = sum(file.stat().st_size for file in setup.folder.glob("beliefstream.db*"))
            rows.append([f"{done * ENTITIES:,}", f"{setup.usage()[1] / 1e6:.0f}", f"{stored / 1e6:.0f}"])
    print_table([f"messages, with ids, to {ENTITIES:,} entities", "resident MB", "store MB"], rows)


if __name__ == "__main__":
    asyncio.run(main(options(__doc__).parse_args().quick))
