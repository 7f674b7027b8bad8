"""How long messages wait: during snapshots, beside a heavy search, after a fault, and at the very first start."""

import asyncio
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import count
from pathlib import Path
from unittest.mock import patch

import orjson

from benchmarks.harness import options, print_table
from benchmarks.rig import rig
from benchmarks.scripts import RESULT, SOURCE, estimator, sample
from stream import Message, parse_config
from stream.estimators.discrete.estimator import DiscreteEstimator
from stream.store.database import Store
from stream.store.durable_engine import DurableEngine
from stream.store.journal import Entry
from stream.store.snapshots import Checkpoint

ESTIMATORS = {"machine": estimator(publish="every")}
ROUND = 500


async def round_trip(setup, readings, messages=()):
    """Seconds until the answer to a message that is sent behind these."""
    began = time.perf_counter()
    await setup.send([*messages, (SOURCE + "probe", b"1")])
    await setup.answer(RESULT + "probe", readings)
    return time.perf_counter() - began


def last_snapshot(setup):
    with Store.reading(setup.folder / "beliefstream.db") as store:
        return store.fact("checkpoint", Checkpoint).last_id


async def through_snapshots(entities):
    """Every entity changes between two snapshots, or as many as can."""
    values, waits = [orjson.dumps(value) for value in sample(997)], []
    async with rig("probe") as setup:
        await setup.start_service(ESTIMATORS)
        snapshots = set()
        for number in count():
            rows = range(number * ROUND, (number + 1) * ROUND)
            messages = [(f"{SOURCE}m{row % entities}", values[row % 997]) for row in rows]
            waits.append(await round_trip(setup, number + 1, messages))
            if rows[0] >= entities and number % 20 == 0:
                snapshots.add(last_snapshot(setup))
                if len(snapshots) > 3 and rows[0] >= 3 * entities:
                    break
    growing, waits = waits[1 : entities // ROUND], waits[entities // ROUND :]
    yield f"longest wait behind {ROUND} messages, while {entities:,} entities first appear", max(growing)
    yield f"longest wait behind {ROUND} messages, {entities:,} entities, through snapshots", max(waits)
    yield "the median of those waits", statistics.median(waits)


async def beside_a_search(side, looks):
    sonar = {"topic": "sonar", "radial": {"p0": 0.5, "decay": 0.995}}
    wreck = {"kind": "search", "grid": {"x": [1, side], "y": [1, side], "cell": 1}, "sensors": {"sonar": sonar}}
    async with rig("probe") as setup:
        await setup.start_service(ESTIMATORS | {"wreck": wreck})
        await setup.send([("sonar", orjson.dumps([{"x": n % side, "y": n * 7 % side} for n in range(looks)]))] * 5)
        waits = []
        for number in range(50):
            waits.append(await round_trip(setup, number + 1))
            await asyncio.sleep(0.02)
        yield f"longest wait while a search takes {5 * looks:,} looks on {side} x {side} cells", max(waits)
        began = time.perf_counter()
        setup.process.terminate()
        assert setup.process.wait() == 0
        yield "from SIGTERM to the exit, just then", time.perf_counter() - began


async def first_start():
    async with rig() as setup:
        config = {"broker": setup.broker.url, "dashboard": "127.0.0.1:0", "estimators": ESTIMATORS}
        (path := setup.folder / "config.yaml").write_text(json.dumps(config))
        command, cold = [sys.executable, "-m", "stream", "run", path], {"NUMBA_CACHE_DIR": str(setup.folder / "cache")}
        began = time.perf_counter()
        setup.process = subprocess.Popen(command, env=os.environ | cold, stderr=subprocess.PIPE)  # noqa: ASYNC220
        assert any(b"subscribed; messages are kept" in line for line in setup.process.stderr)
        yield "from the first start, with nothing compiled, until messages are kept", time.perf_counter() - began


async def faults(entities, journaled=0):
    """With so many messages in the journal since the last snapshot."""

    def update(of, readings, out):
        accepted = sound(of, readings, out)
        return 1 / 0 if -1 in readings.records else accepted

    sound, seconds = DiscreteEstimator.update, []
    with tempfile.TemporaryDirectory() as folder, Store.writing(Path(folder, "beliefstream.db")) as store:
        durable = DurableEngine(store, parse_config({"estimators": ESTIMATORS}, folder))
        durable.run(Entry([Message(f"{SOURCE}m{number}", b"1", 1.8e9) for number in range(entities)]))
        durable.snapshot()
        for start in range(0, journaled, ROUND):
            rows = range(start, start + ROUND)
            durable.run(Entry([Message(f"{SOURCE}m{1 + row % (entities - 1)}", b"1", 1.8e9) for row in rows]))
        with patch.object(DiscreteEstimator, "update", update):
            for number in range(200):
                began = time.process_time()
                (out,) = durable.run(Entry([Message(f"{SOURCE}m{number}", b"-1", 1.8e9 + number)]))
                seconds.append(time.process_time() - began)
                assert [each.code for each in out.rejections] == ["fault"]
        assert durable.partition_of("machine").engine.estimate("machine", "m0")["readings"] == 1
    yield f"the first message that faults the engine, {entities:,} entities, {journaled:,} journaled", seconds[0]
    if journaled:
        return
    yield "each of the next hundred, from other entities", statistics.mean(seconds[1:101])
    yield "each of those after that", statistics.mean(seconds[101:])


async def main(quick):
    parts = [
        through_snapshots(5000 if quick else 100_000),
        beside_a_search(*((128, 100) if quick else (1024, 1000))),
        first_start(),
        faults(1000 if quick else 10_000),
        faults(*((1000, 5000) if quick else (10_000, 100_000))),
    ]
    rows = [[name, f"{seconds * 1e3:,.1f} ms"] for part in parts async for name, seconds in part]
    print_table(["pauses", "takes"], rows)


if __name__ == "__main__":
    asyncio.run(main(options(__doc__).parse_args().quick))
