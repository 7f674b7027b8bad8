"""A year of history for 100 machines: its size and how fast it is read. Then what history costs in throughput.

Each machine reports every 10 s and changes state about 40 times a day. One day is simulated, and stored 365 times at
different dates. The last week goes in whole, and the earlier days as thinning leaves them.
"""

import asyncio
import io
import tempfile
from dataclasses import replace
from pathlib import Path
from statistics import median

import numpy as np
import orjson

from benchmarks.harness import best_time, options, print_table
from benchmarks.rig import rig
from benchmarks.scripts import RESULT, SOURCE, estimator, sample
from stream import parse_config
from stream.dashboard.history import entity_history
from stream.estimators.columns import EstimateColumns, ReadingColumns
from stream.estimators.output import Output, Publication
from stream.estimators.stretches import SettledSegment, StaleInterval
from stream.readings.times import iso_times
from stream.store.database import Store
from stream.store.history.blocks import as_block, thinned
from stream.store.history.reader import HistoryReader, Present
from stream.store.history.retention import Retention
from stream.store.history.totals import total_columns, totals, write_csv
from stream.store.history.writer import HistoryWriter, Recent

DAY, STEP, FIRST_DAY = 86_400, 10, 1_767_225_600
STEPS = DAY // STEP
STATES, LEVELS = ("down", "idle", "running"), np.array([0.0, 3.0, 10.0])
PRESS = {
    "kind": "hmm",
    "topic": "press/{entity}",
    "states": list(STATES),
    "step": STEP,
    "dwell": dict.fromkeys(STATES, "36min"),
    "inputs": {"amps": {"hold": "1min", "gaussian": {s: {"mean": LEVELS[n], "sd": 1} for n, s in enumerate(STATES)}}},
}


class Day:
    """Times are seconds from its start."""

    def __init__(self, entities):
        rng = np.random.default_rng(0)
        self.names = [f"press{number}" for number in range(entities)]
        changes = rng.random((STEPS, entities)) < 40 / STEPS
        self.state = np.cumsum(changes * rng.integers(1, 3, changes.shape), axis=0) % 3
        self.time = (np.arange(STEPS)[:, None] * STEP + rng.random(changes.shape)).ravel()
        self.amps = rng.normal(LEVELS[self.state], 1).round(2).reshape(-1, 1)
        likelihoods = np.exp(-((self.amps - LEVELS) ** 2) / 2) * np.where(self.state.reshape(-1, 1) == range(3), 400, 1)
        self.probabilities = likelihoods / likelihoods.sum(axis=1, keepdims=True)
        self.runs = [
            (name, STATES[self.state[first, column]], first, end)
            for column, name in enumerate(self.names)
            for edges in [[0, *(np.flatnonzero(changes[1:, column]) + 1).tolist(), STEPS]]
            for first, end in zip(edges, edges[1:], strict=False)  # noqa: RUF007
        ]

    def stretches(self, number):
        out, start, steps = Output(), FIRST_DAY + number * DAY, number * STEPS
        out.segments = [
            SettledSegment("p", name, 1, state, steps + a + 1, steps + b, start + a * STEP, start + b * STEP, True, 0.0)
            for name, state, a, b in self.runs
        ]
        out.stale = [StaleInterval("p", name, start + 7000.0, start + 7300.0) for name in self.names]
        cycles = [each for each in out.segments if each.state == "running"]
        begins, ends = iso_times([each.start for each in cycles]), iso_times([each.end for each in cycles])
        for each, begun, ended in zip(cycles, begins, ends, strict=True):
            started = {"event": "started", "time": begun, "epoch": FIRST_DAY * 1000, "start": begun}
            finished = started | {"event": "finished", "time": ended, "end": ended, "duration": each.end - each.start}
            for event in started, finished:
                out.publications.append(Publication("", orjson.dumps(event), each.end, "p", each.entity, "event"))
        return out

    def detail(self, number, first=0, end=STEPS):
        rows = slice(first * len(self.names), end * len(self.names))
        entities, time = self.names * (end - first), self.time[rows] + FIRST_DAY + number * DAY
        estimators, ones = ["p"] * len(time), np.ones(len(time), np.int64)
        believed = self.state.ravel()[rows], ones < 1, ones, self.probabilities[rows]
        return (
            EstimateColumns(estimators, STATES, entities, time, *believed, time),
            ReadingColumns(
                estimators, (("amps", "amps"),), entities, time, ones.astype(np.int8)[:, None], self.amps[rows]
            ),
        )


def fill(store, config, day, days):
    now = FIRST_DAY + days * DAY
    writer, retention = HistoryWriter(store.database, config, lambda: now), Retention(store.database, lambda: now)
    thin = dict(zip(("estimates", "readings"), (thinned(as_block(each)) for each in day.detail(0)), strict=True))

    def commit(out=None):
        with store.transaction():
            writer.write([writer.prepare(out)] if out else [])
            writer.flush()
        writer.written()

    store.database.execute("PRAGMA synchronous = OFF")
    commit(Output(estimates=[day.detail(0, 0, 1)[0]]))  # by which history knows the entities
    for number in range(days):
        commit(day.stretches(number))
        if number < days - 7:
            with store.transaction():
                for kind, block in thin.items():
                    retention.keep(("p", kind), replace(block, time=block.time + number * DAY * 10**6), thin=True)
            continue
        for first in range(0, STEPS, STEPS // 24):
            writer.replayed(day.detail(number, first, first + STEPS // 24))
            commit()
    return now


def a_year(entities, days):
    with tempfile.TemporaryDirectory(prefix=".benchmark-", dir=Path.cwd()) as folder:
        config, day = parse_config({"timezone": "Europe/Helsinki", "estimators": {"p": PRESS}}, folder), Day(entities)
        with Store.writing(config.store) as store:
            now = fill(store, config, day, days)
            size = store.size()

        def read(function):
            with Store.reading(config.store) as store:
                return function(HistoryReader(store.database, Present(now), Recent()))

        def chart(start, end):
            span, name = (int(start * 1e6), int(end * 1e6)), day.names[entities // 2]
            found = read(lambda reader: entity_history(reader, config, "p", name, span, {}))
            assert found["segments"] and len(found["readings"][0]["value"]) and len(found["estimates"]["time"])
            return orjson.dumps(found, option=orjson.OPT_SERIALIZE_NUMPY)

        def by_day(reader):
            rows = list(totals(reader, config, [("p", name) for name in reader.entities("p")], "day"))
            write_csv(io.StringIO(), total_columns("day"), rows)
            assert abs(sum(row[4] for row in rows) - entities * days * DAY) < 1

        spans = {"the last hour": 3600, "the last day": DAY, "the last week": 7 * DAY, "the last month": 30 * DAY}
        periods = {name: (now - length, now) for name, length in spans.items()}
        periods |= {"the second day": (FIRST_DAY + DAY, FIRST_DAY + 2 * DAY), "all of it": (FIRST_DAY, now)}
        rows = [
            (f"One entity's chart of {name}", f"{1000 * best_time(lambda period=period: chart(*period), 3):.0f} ms")
            for name, period in periods.items()
        ]
        rows.append(("The fleet's totals by day", f"{best_time(lambda: read(by_day), 2):.2f} s"))
    print_table([f"{entities} entities, {days} days", ""], [*rows, ("The store", f"{size / 1e6:.0f} MB")])


async def throughput(entities, backlog, rounds):
    """Two services take turns at the same backlogs."""
    payloads = [orjson.dumps({"load": value}) for value in sample(entities + rounds * backlog // entities)]
    turns = []
    async with rig() as bare, rig() as keeping:
        for setup, history in (bare, False), (keeping, True):
            await setup.start_service({"machine": estimator(publish="every")}, history=history)
            await setup.drain([(SOURCE + "warm", payloads[0])], RESULT + "warm")
        for turn in range(rounds):
            numbers = range(turn * backlog, (turn + 1) * backlog)
            feed = [(f"{SOURCE}m{n % entities}", payloads[n // entities + n % entities]) for n in numbers]
            feed.append((f"{SOURCE}last{turn}", payloads[0]))
            turns.append([await setup.drain(feed, f"{RESULT}last{turn}") for setup in (bare, keeping)])
    # Sums, since a snapshot falls in some turns and not in others.
    without, with_it = (sum(turn[side] for turn in turns) for side in (0, 1))
    typical = median(1 - turn[0] / turn[1] for turn in turns)
    rates = (f"{rounds * backlog / seconds:,.0f}" for seconds in (without, with_it))
    headers = ["entities", "messages/s, history: false", "messages/s, with history", "cost", "cost in the median turn"]
    print_table(headers, [(f"{entities:,}", *rates, f"{1 - without / with_it:.1%}", f"{typical:.1%}")])


if __name__ == "__main__":
    quick = options(__doc__).parse_args().quick
    a_year(*((3, 10) if quick else (100, 365)))
    asyncio.run(throughput(*((100, 2000, 2) if quick else (1000, 60_000, 4))))
