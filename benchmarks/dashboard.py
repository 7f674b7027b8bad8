"""What an open dashboard costs the service, and how fast it lists a large fleet.

Two services take turns at the same backlogs: one with `dashboard: false`, and one with a client on the overview's
stream, as a browser would be. The browser's own work is left out, since it is usually another machine's.
"""

import asyncio
import time
from statistics import median

import aiohttp
import orjson

from benchmarks.harness import options, print_table
from benchmarks.rig import rig
from benchmarks.scripts import RESULT, SOURCE, estimator, sample
from tests.brokers import free_port

QUIET = 0.1
LISTS = {
    "Last changed": "sort=changed",
    "Most uncertain": "sort=uncertain",
    "Most uncertain, last page": "sort=uncertain&page=1000000",
    "By name": "sort=name",
    "Search that matches all": "q=M",
    "Search that matches few": "q=m77",
}


async def watch(session, views):
    async with session.get("/views/overview", headers={"Accept": "text/event-stream"}) as reply:
        async for chunk in reply.content.iter_any():
            views.append(chunk.count(b"data: {"))


async def work_off(setup, feed, name):
    """The seconds taken, on the clock and of the processor, and the answer to the last message."""
    before = setup.usage()[0]
    seconds = await setup.drain([*feed, (SOURCE + name, feed[-1][1])], RESULT + name)
    # A snapshot goes on after the last answer. It counts in the turn that began it, and must not run into the next.
    used = before
    while used < (used := setup.usage()[0]):  # noqa: ASYNC110
        await asyncio.sleep(QUIET)
    return seconds, used - before, (await setup.answer(RESULT + name))["probabilities"]


async def list_milliseconds(session, query, entities):
    seconds = []
    for _ in range(5):
        began = time.perf_counter()
        async with session.get(f"/api/estimates?{query}") as reply:
            listed = await reply.json()
        seconds.append(time.perf_counter() - began)
    assert listed["entities"]
    assert "77" in query or listed["total"] >= entities
    return f"{1000 * median(seconds):.1f}", f"{1000 * max(seconds):.1f}"


async def compare(entities, backlog, rounds):
    payloads = [orjson.dumps({"load": value}) for value in sample(997)]

    def feed(start, count):
        return [(f"{SOURCE}m{n % entities}", payloads[n % len(payloads)]) for n in range(start, start + count)]

    port, views, turns = free_port(), [], []
    async with rig() as bare, rig() as watched, aiohttp.ClientSession(f"http://127.0.0.1:{port}") as session:
        for setup, dashboard in ((bare, False), (watched, port)):
            await setup.start_service({"machine": estimator()}, dashboard=dashboard)
            await work_off(setup, feed(0, entities), "warm")
        watching = asyncio.create_task(watch(session, views))
        for turn in range(rounds):
            messages = feed(turn * backlog, backlog)
            turns.append([await work_off(setup, messages, f"last{turn}") for setup in (bare, watched)])
        watching.cancel()
        lists = [(name, *await list_milliseconds(session, query, entities)) for name, query in LISTS.items()]
    assert sum(views) > 0
    assert all(without[2] == with_it[2] for without, with_it in turns)
    rates = [f"{backlog / median(turn[side][0] for turn in turns):,.0f}" for side in (0, 1)]
    by_clock = median(1 - without[0] / with_it[0] for without, with_it in turns)
    # Processor time is counted in coarse ticks, so it is added up. A snapshot costs as much as several turns and falls
    # in one by chance, so each side's slowest quarter is left out.
    bare_time, watched_time = (sum(sorted(turn[side][1] for turn in turns)[: -rounds // 4]) for side in (0, 1))
    by_processor = 1 - bare_time / watched_time
    return (f"{entities:,}", *rates, f"{by_clock:.1%}", f"{by_processor:.1%}"), lists


async def main(quick):
    sizes, backlog, rounds = ((100, 2000), 10_000, 2) if quick else ((1000, 100_000), 25_000, 8)
    results = [await compare(entities, backlog, rounds) for entities in sizes]
    headers = ["entities", "messages/s, no dashboard", "messages/s, one open", "cost by the clock", "cost by CPU"]
    print_table(headers, [row for row, _ in results])
    headers = ["entity list, ms", *(f"{size:,}: {figure}" for size in sizes for figure in ("median", "slowest"))]
    print_table(headers, [few + many[1:] for few, many in zip(results[0][1], results[1][1], strict=True)])


if __name__ == "__main__":
    asyncio.run(main(options(__doc__).parse_args().quick))
