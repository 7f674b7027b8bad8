"""Messages a second per core on Spark, beside plain `replay`, on the same lines. It needs the spark extra.

The measure is CPU time, summed over the driver, the JVM and every Python worker, with all of them warm. What it takes
to get there is reported by itself.
"""

import contextlib
import os
import threading
import time
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import orjson

from benchmarks.harness import options, print_table
from benchmarks.replay import START, config
from stream import load_config
from stream.cli.main import main as command
from stream.recordings.options import ReadOptions

FILES = 4
READINGS_A_SECOND = 10


class Meter:
    """CPU seconds of this process and its descendants. It looks now and then, as some of them end."""

    def __init__(self):
        self._seconds = {}
        threading.Thread(target=self._watch, daemon=True).start()

    def _watch(self):
        while True:
            time.sleep(5)
            self.read()

    def read(self):
        import psutil

        for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
            with contextlib.suppress(psutil.Error):
                self._seconds[process.pid] = sum(process.cpu_times()[:2])
        return sum(list(self._seconds.values()))

    def cost(self, work):
        before = self.read()
        work()
        return self.read() - before


def write_log(folder, first, lines, entities):
    """As `record --folder` would: each entity in turn, with a reading that fits one of four states."""
    folder.mkdir(exist_ok=True)
    rng = np.random.default_rng(first)
    shape = lines // entities, entities
    states = np.cumsum((rng.random(shape) < 0.02) * rng.integers(4, size=shape), axis=0) % 4
    values, size = rng.normal(2.0 * states).round(3).ravel().tolist(), lines // FILES
    pace = entities * READINGS_A_SECOND
    for start in range(0, lines, size):
        with (draft := folder / ".draft").open("w") as file:
            file.writelines(
                f'{{"tst":{START + n / pace:.6f},"topic":"plant/m{n % entities}",'
                f'"payload":"{{\\"v\\":{value}}}","offset":{n}}}\n'
                for n, value in enumerate(values[start : start + size], first + start)
            )
        draft.rename(folder / f"{first + start:020}.jsonl")


def printed_to(path, work):
    with path.open("w") as file, contextlib.redirect_stdout(file):
        work()


def backfill(spark, meter, folder, lines, entities):
    """Returns the CPU seconds of plain replay and of Spark, having checked that they print the same lines."""
    from stream.integrations.spark.backfill import BackfillJob, backfill_on

    settings, log = folder / "plant.yaml", folder / f"history-{lines}-{entities}"
    write_log(log, 0, lines, entities)
    files, outputs = sorted(log.iterdir()), (folder / "alone.jsonl", folder / "spread.jsonl")
    ways = (
        lambda: command(["replay", str(settings), str(log)]),
        lambda: backfill_on(spark, load_config(settings), files, ReadOptions(), BackfillJob("", {})),
    )
    seconds = [meter.cost(lambda pair=pair: printed_to(*pair)) for pair in zip(outputs, ways, strict=True)]
    alone, spread = (sorted(path.read_bytes().splitlines()) for path in outputs)
    assert alone == spread != []
    return seconds


def live(spark, meter, folder, lines, entities, rounds):
    """CPU seconds of plain replay and of Spark for a micro-batch of so many lines, every entity being in the store."""
    from stream.spark import publications, read_log

    settings, log, tables = folder / "plant.yaml", folder / f"log-{entities}", []
    log.mkdir()
    write_log(held := folder / "held", 0, lines, entities)
    size = sum(file.stat().st_size for file in held.iterdir())
    rows = publications(read_log(spark, log, batch_bytes=2 * size), load_config(settings), shards=8, lag=None)
    writer = rows.writeStream.foreachBatch(lambda batch, _: tables.append(batch.toArrow()))
    query, costs = writer.trigger(processingTime="0.5 seconds").start(checkpointLocation=f"{log}-checkpoint"), []
    for number in range(rounds):
        write_log(held, number * lines, lines, entities)
        for file in sorted(held.iterdir()):
            file.rename(log / file.name)
        costs.append(meter.cost(query.processAllAvailable))
    query.stop()
    alone = folder / "alone.jsonl"
    plain = meter.cost(lambda: printed_to(alone, lambda: command(["replay", str(settings), str(log)])))
    expected = {orjson.dumps([*orjson.loads(line).values()]) for line in alone.read_bytes().splitlines()}
    sample = tables[-1].slice(0, 1000).to_pylist()
    assert sample and all(orjson.dumps([row["topic"], orjson.loads(row["payload"])]) in expected for row in sample)
    return plain / rounds, costs[-1]


def main():
    args = options(__doc__).parse_args()
    if not find_spec("pyspark"):
        return print("Spark is not installed; after `make test-spark`: .venv-spark/bin/python -m benchmarks.spark\n")
    from stream.integrations.spark.backfill import LIGHT_JVM
    from stream.integrations.spark.session import spark_session

    scale, cores, meter, rows = 20 if args.quick else 1, min(os.cpu_count(), FILES), Meter(), []
    settings = LIGHT_JVM | {"spark.sql.shuffle.partitions": str(cores)}
    with TemporaryDirectory() as name, spark_session(f"local[{cores}]", settings) as spark:
        folder = Path(name)
        (folder / "plant.yaml").write_text(config("changes"))
        backfill(spark, meter, folder, 200_000 // scale, 100)
        start_up = meter.read()
        cases = [
            ("backfill", 5_000_000, 1000, backfill),
            ("micro-batch", 500_000, 1000, lambda *given: live(*given, rounds=2)),
            ("micro-batch", 50_000, 50_000, lambda *given: live(*given, rounds=2)),
        ]
        for label, lines, entities, measure in cases:
            lines, entities = lines // scale, entities // scale
            plain, spread = measure(spark, meter, folder, lines, entities)
            rates = f"{lines / plain:,.0f}", f"{lines / spread:,.0f}"
            rows.append([label, f"{lines:,}", f"{entities:,}", *rates, f"{plain / spread:.2f}"])
    print(f"A 4-state HMM on local[{cores}]; starting Spark and warming up took {start_up:.0f} s of CPU\n")
    return print_table(["job", "messages", "entities", "replay, a second per core", "Spark", "share"], rows)


if __name__ == "__main__":
    main()
