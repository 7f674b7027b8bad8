"""Are the regions, the promises and `success` right for a target at sea?

Each case draws an object, a wind, a wait and a kind of plan. The true targets drift by the stated errors, in a
simulator that shares no code with the estimator, on the demo's varying current and towards its coast. Until a find,
what the searcher does cannot depend on where the target is, so one track serves many searches.
"""

import math
from itertools import pairwise
from pathlib import Path

import numpy as np
import shapely

import simulators
import stream
from benchmarks.harness import options, print_table
from simulators import sea
from simulators.sorties import leg_exposure, metres_a_degree
from stream.config.search.leeway import pushes_of
from stream.config.search.motion import USUAL_ERROR
from stream.estimators.search.maps.geojson import regions_geojson
from stream.estimators.search.maps.planning import plan_routes
from stream.estimators.search.maps.request import read_request
from stream.inference.planning import polylines

SEARCHES, CASES = 500, 20
OBJECTS = ["person_in_water", "life_raft", "skiff", "person_in_survival_suit", "fishing_vessel"]
PATTERNS = [None, "expanding_square", "parallel_track", "sector"]
SIGMA, SPEED, SORTIE, LEVELS = 1000.0, 30.0, 3600.0, (0.5, 0.95)
_MOST_ERRORS = 3.3


def regions_hold(search, targets):
    """For each level, what its region is said to hold, and which of the targets it does."""
    degrees = (targets / metres_a_degree(sea.MIDDLE[0]) + sea.MIDDLE[::-1]).T
    return [
        (each["properties"]["probability"], shapely.intersects_xy(shapely.geometry.shape(each["geometry"]), *degrees))
        for each in regions_geojson(search.snapshot(), LEVELS)["features"]
    ]


def run_case(number, count, seed=0, particles=20_000):
    """By name: what was claimed, whether each target bore it out, and which targets the claim is about."""
    rng, files = np.random.default_rng([seed, number]), Path(simulators.__file__).parent / "configs"
    leeway, wind, width = OBJECTS[number % len(OBJECTS)], rng.normal(0, 6, 2), rng.uniform(300, 1500)
    wait, transit = 600 * rng.integers(12, 72), 1200
    motion = {
        "current": {"file": str(files / "raft-currents.nc")},
        "coast": str(files / "raft-coast.geojson"),
        "wind": dict(zip(("east", "north"), wind.tolist(), strict=True)),
        "leeway": leeway,
        "particles": particles,
    }
    search = stream.SearchGrid(
        grid={"lat": sea.MIDDLE[0], "lon": sea.MIDDLE[1], "size": "30km", "cell": 200},
        prior={"gaussian": {"sigma": SIGMA}},
        sensors={"aircraft": {"sweep": {"width": width, "curve": "inverse_cube"}}},
        motion=motion,
    )
    drifters = sea.Drifters(rng, count, pushes_of(leeway), USUAL_ERROR, 12 * 3600)
    targets, everybody = drifters.lost(SIGMA), np.ones(count, bool)

    def drifted(targets, seconds):
        for _ in range(seconds // 120):
            targets = targets + drifters.moved(targets, wind, 120)
        return targets

    search.advance(0)
    search.advance(wait)
    targets = drifted(targets, wait)
    claims = {
        f"{level:.0%} region": (*held, everybody)
        for level, held in zip(LEVELS, regions_hold(search, targets), strict=True)
    }
    claims["stranded"] = search.estimate()["drift"]["stranded"], targets[:, 0] >= sea.shore(targets[:, 1]), everybody

    wish = {"at": transit, "speed": SPEED, "distance": SPEED * SORTIE, "pattern": PATTERNS[number % 4], "care": 0.05}
    (route,) = plan_routes(snapshot := search.snapshot(), read_request(wish, snapshot)).routes
    along = np.union1d(polylines.distances_along(route.points), np.arange(0, route.length, 30 * SPEED))
    fixes = list(zip(wait + transit + along / SPEED, polylines.points_at(route.points, along), strict=True))
    targets, luck = drifted(targets, transit), rng.exponential(size=count)
    for (before, start), (after, end) in pairwise(fixes):
        earlier, targets = targets, targets + drifters.moved(targets, wind, after - before)
        luck -= leg_exposure("inverse_cube", width, start - earlier, end - targets)
    for time, (x, y) in fixes:
        search.update(time=time, x=x, y=y)
    claims["promise"], claims["`success`"] = (route.success, luck < 0, everybody), (search.success, luck < 0, everybody)
    for level, held in zip(LEVELS, regions_hold(search, targets), strict=True):
        claims[f"{level:.0%} region after the search"] = *held, luck >= 0
    return claims


def pooled(claims, count):
    """Over the first so many targets of each case: the mean claim, the share that came true, and its error."""
    said = np.concatenate([np.full(about[:count].sum(), claim) for claim, _, about in claims])
    true = np.concatenate([outcome[:count][about[:count]] for _, outcome, about in claims])
    return said.mean(), true.mean(), math.sqrt((said * (1 - said)).sum()) / len(said)


def main():
    cases, many = (2, 500) if options(__doc__).parse_args().quick else (CASES, 2000)
    results, rows, agreed = [run_case(number, many) for number in range(cases)], [], True
    for name in results[0]:
        claims = [result[name] for result in results]
        (said, true, error), (said_of_many, true_of_many, _) = pooled(claims, SEARCHES // cases), pooled(claims, many)
        worst = max(abs(claim - outcome[about].mean()) for claim, outcome, about in claims)
        agreed &= abs(said - true) <= _MOST_ERRORS * error
        rows.append(
            [
                name,
                f"{said:.3f}",
                f"{true:.3f} ± {error:.3f}",
                f"{said_of_many:.3f}",
                f"{true_of_many:.3f}",
                f"{worst:.3f}",
            ]
        )
    print_table(["claim", "said", f"true in {SEARCHES}", "said", f"true in {cases * many:,}", "worst case"], rows)
    if not agreed:
        raise SystemExit("a claim is wrong by more than sampling error")


if __name__ == "__main__":
    main()
