"""How long a message waits for its estimate while the service plans routes, and while it does not."""

import asyncio
import time

import numpy as np
import orjson

from benchmarks.harness import options, print_table
from benchmarks.rig import rig

SEARCH = {
    "kind": "search",
    "grid": {"lat": 46, "lon": 14, "size": "10km", "cell": "20m"},
    "prior": {"rings": {"quantiles": {0.25: "700m", 0.5: "1.6km", 0.95: "6km"}}},
    "sensors": {"team": {"topic": "team/{searcher}", "sweep": {"width": "40m"}}},
    "publish": "every",
}
ESTIMATE = "beliefs/walker/main"
PLAN = {"start": {"x": 0, "y": 0}, "distance": "20km", "searchers": 3}


async def waits_until(setup, done):
    """Milliseconds from each fix to the estimate that counts it."""
    waits = []
    while not done(waits):
        readings = orjson.loads(setup.latest.get(ESTIMATE, b"{}")).get("readings", 0) + 1
        began = time.perf_counter()
        await setup.send([("team/ana", orjson.dumps({"x": readings / 5, "y": 0}))])
        await setup.answer(ESTIMATE, readings)
        waits.append(1000 * (time.perf_counter() - began))
        await asyncio.sleep(0.01)
    return waits


async def measure(care):
    async with rig() as setup:
        await setup.link.listen([ESTIMATE, f"{ESTIMATE}/routes"])
        await setup.start_service({"walker": SEARCH})
        await waits_until(setup, lambda waits: len(waits) == 200)  # loads the kernels, and draws the first map
        cases = {"no plan": await waits_until(setup, lambda waits: len(waits) == 300)}
        for case in "the first plan", "a later plan":
            setup.latest.pop(f"{ESTIMATE}/routes", None)
            await setup.send([("beliefs/_command/walker/main/plan", orjson.dumps(PLAN | {"care": care}))])
            cases[case] = await waits_until(setup, lambda _: f"{ESTIMATE}/routes" in setup.latest)
    return cases


def main():
    cases = asyncio.run(measure(0.05 if options(__doc__).parse_args().quick else 1))
    rows = [
        [case, len(waits), *(f"{wait:.1f} ms" for wait in np.percentile(waits, [50, 99, 100]))]
        for case, waits in cases.items()
    ]
    print_table(["during", "fixes", "median", "99%", "longest"], rows)


if __name__ == "__main__":
    main()
