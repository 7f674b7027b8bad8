"""1,000 machines over MQTT, as the entities of one estimator and with an estimator each."""

import asyncio

from benchmarks.harness import as_json, options, print_table
from benchmarks.mqtt import check, record
from benchmarks.rig import rig
from benchmarks.scripts import estimator, sample

MACHINES = 1000


async def throughput(estimators, rounds):
    values = sample(rounds + 1)
    config = {f"e{n}": estimator(topic=f"plant{n}/{{entity}}", publish="every") for n in range(estimators)}
    topics = [f"plant{n % estimators}/m{n // estimators}" for n in range(MACHINES)]
    feed = [(topic, as_json(record(value))) for value in values for topic in topics]
    async with rig() as setup:
        await setup.link.listen(["beliefs/e0/m0"])
        await setup.start_service(config)
        await setup.drain([*feed[:MACHINES], ("plant0/warm", as_json(record(0)))], "beliefs/e0/warm")
        seconds = await setup.drain([*feed[MACHINES:], ("plant0/last", as_json(record(0)))], "beliefs/e0/last")
        check(await setup.answer("beliefs/e0/m0", len(values)), values)
    return rounds * MACHINES / seconds


async def main(quick):
    one, many = [await throughput(count, 6 if quick else 100) for count in (1, MACHINES)]
    print_table(
        [f"{MACHINES:,} machines, `publish: every`", "readings a second", "share"],
        [
            ["in 1 estimator", f"{one:,.0f}", "100%"],
            [f"in {MACHINES:,} estimators", f"{many:,.0f}", f"{many / one:.0%}"],
        ],
    )


if __name__ == "__main__":
    asyncio.run(main(options(__doc__).parse_args().quick))
