"""How soon it answers, what it costs at rest, and how soon it is back after a crash."""

import asyncio
import subprocess
import sys
import time

import orjson

from benchmarks.harness import best_time, options, print_table
from benchmarks.rig import rig
from benchmarks.scripts import RESULT, SOURCE, estimator, sample

ESTIMATORS = {"machine": estimator(window=256)}


async def time_to_answer(setup, entity):
    """Seconds from launch until `online`, and until the estimate for a new reading."""
    await setup.link.listen([RESULT + entity])
    began = time.perf_counter()
    await setup.start_service(ESTIMATORS)
    ready = time.perf_counter() - began
    await setup.send([(SOURCE + entity, b"1")])
    await setup.answer(RESULT + entity)
    return ready, time.perf_counter() - began


async def main(quick):
    command = [sys.executable, "-m", "stream", "--help"]
    rows = [["`--help`", f"{best_time(lambda: subprocess.run(command, capture_output=True, check=True)):.2f} s"]]
    entities, rest = (5000, 2) if quick else (100_000, 10)
    async with rig("m0") as setup:
        for entity in ("compiled", "first"):
            setup.kill()
            ready, answered = await time_to_answer(setup, entity)
        rows += [["ready, with the dashboard", f"{ready:.2f} s"], ["first estimate", f"{answered:.2f} s"]]
        await asyncio.sleep(2)
        before, _ = setup.usage()
        await asyncio.sleep(rest)
        rows.append(["idle", f"{(setup.usage()[0] - before) / rest:.1%} of a core"])
        feed = [(f"{SOURCE}m{entity}", orjson.dumps(value)) for value in sample(3) for entity in range(entities)]
        await setup.drain([*feed, (SOURCE + "last", b"1")], RESULT + "last")
        estimate = await setup.answer(RESULT + "m0", 3)
        setup.kill()
        del setup.latest[RESULT + "m0"]
        ready, answered = await time_to_answer(setup, "after")
        assert (await setup.answer(RESULT + "m0", 3))["probabilities"] == estimate["probabilities"]
        rows.append([f"ready after a kill, with {entities:,} entities", f"{ready:.2f} s"])
        rows.append(["first new estimate after that kill", f"{answered:.2f} s"])
    print_table(["start-up and rest", "takes"], rows)


if __name__ == "__main__":
    asyncio.run(main(options(__doc__).parse_args().quick))
